"""The `discover` function."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesda.errors import BayesdaError, check_choice, warn
from bayesda.formula.expression import Expression
from bayesda.graph.blocks import working
from bayesda.inference.sampling import SAMPLERS
from bayesda.models import options
from bayesda.models.specs.laws import PowerLaw
from bayesda.reading.read import read
from bayesda.results.fitting import Seed, generator
from bayesda.studies.discover.constants import Z_99, Coefficients
from bayesda.studies.discover.evidence import Scored, log_coefficients, score
from bayesda.studies.discover.formulas import Writer
from bayesda.studies.discover.hypothesis import judge, stated_values
from bayesda.studies.discover.marquardt import misfit
from bayesda.studies.discover.proposals import single_term
from bayesda.studies.discover.result import PATTERNED, Discovery
from bayesda.studies.discover.search import CONFIDENT, Search
from bayesda.studies.discover.setting import Setting

_MOST_TERMS = 4
_MOST_LAWS = 5
_LEAST_LISTED = 1e-3
_Z_95 = 1.96


def discover(
    data: Any,
    response: str,
    predictors: Sequence[str] | None = None,
    *,
    exclude: Sequence[str] | None = None,
    hypothesis: str | None = None,
    constraint: str = "hard",
    max_terms: int = _MOST_TERMS,
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    random_seed: Seed = None,
) -> Discovery:
    """Search for a simple, dimensionally valid law.

    The laws have the form ``y = F_0 * (sum of s_j * F_j * T_j^m)^(1/m)``. Each ``T_j`` is a
    product of simple rational powers of the predictors with the response's dimension,
    ``s_j`` is a sign, and the optional ``F_j`` are common functions (sine, exponential,
    logarithm, ...) of dimensionless columns or simple groups. Whether the noise is additive or
    multiplicative, and whether it has outliers, is judged from the data.

    Parameters
    ----------
    data
        A `Table`, or any source that `read` takes.
    response
        The column to explain. It may be negative.
    predictors, exclude
        Columns and constants. The default is all of them, less `exclude`, row numbers and flags.
    hypothesis
        An expression to test. If dimensionless, it is a group on which alone the response, over a
        simple scale, is said to depend. Otherwise it is a law, up to a constant factor.
    constraint
        ``"free"`` lets coefficients carry units, for data that lack a physical constant.
    max_terms
        The most terms in a law, up to 4.
    sampler, draws, chains
        Passed to `fit` for `Discovery.best`.
    random_seed
        Makes the result repeatable.

    Raises
    ------
    BayesdaError
        If no product of the predictors has the response's dimension.

    Warns
    -----
    BayesdaWarning
        If the data plainly violate the dimensional constraint.

    Examples
    --------
    >>> import numpy as np
    >>> length = np.linspace(0.2, 2, 40)
    >>> data = {"period [s]": 2 * np.pi * np.sqrt(length / 9.81), "L [m]": length, "g [m/s2]": 9.81}
    >>> discover(data, "period", random_seed=1).laws["text"][0]
    'period = 2*pi*sqrt(L/g)'
    """
    check_choice("constraint", constraint, ("hard", "free"))
    check_choice("sampler", sampler, SAMPLERS)
    max_terms = options.whole("max_terms", max_terms, 1, _MOST_TERMS)
    draws, chains = options.whole("draws", draws), options.whole("chains", chains)
    stated = None if hypothesis is None else Expression(hypothesis)
    rng = generator(random_seed)
    seed = int(rng.integers(2**31))
    asked = PowerLaw(
        response,
        predictors,
        exclude=exclude,
        constraint=constraint,
        noise="normal",
        noise_scale="linear",
        independent=True,
    )
    setting = Setting.build(read(data), asked, rng)
    if stated:
        stated_values(setting, stated)  # A mistake should not wait for the search.
    writer = Writer(setting)

    with working("Searching", False):
        search = Search(setting.problem, rng).run(max_terms)
        if not search.ranked():
            raise BayesdaError(
                f"{len(setting.table)} rows are too few to judge a law in these predictors. "
                "Add rows, or name fewer predictors."
            )
        ranked = search.verdict()
        verdict = _verdict(search, *ranked[0])
        best = _sparse(search, ranked[0][0])
        ranked[0] = best, ranked[0][1]
        listed = _shortlist(search, ranked)
        if verdict == "violated":  # Nearly all the probability lies outside the valid laws.
            listed = [(scored, 0.0) for scored, _ in listed]
        notes = setting.notes
        if verdict == "free" and _patterned(search):
            notes = (PATTERNED, *notes)
        found = Discovery(
            verdict,
            _laws(writer, search, listed),
            _coefficients(writer, best),
            _exponents(setting, search, best),
            setting.specify(best.law, search.noise),
            setting.table,
            _noise(setting, search),
            judge(writer, search, stated) if stated else None,
            notes,
            {"sampler": sampler, "draws": draws, "chains": chains, "random_seed": seed},
        )
    if verdict == "violated":
        warn(found.finding())
    return found


def _verdict(search: Search, best: Scored, probability: float) -> str:
    problem, noise = search.problem, search.noise
    if problem.constrained and _violated(search, best):
        return "violated"
    y = np.log(np.abs(problem.y)) if noise.log else problem.y
    if best.law.scale > np.sqrt(0.5) * misfit(y - np.median(y), noise.robust)[1]:
        return "unexplained"
    if not best.law.simple:
        return "free"
    if _patterned(search):
        return "approximate"
    return "exact" if probability >= CONFIDENT else "ambiguous"


def _violated(search: Search, best: Scored) -> bool:
    """Whether exponents far outside the constraint are much likelier, and cut the scatter."""
    problem = search.problem
    size = len(problem.offset)
    loose = replace(problem, offset=np.zeros(size), basis=np.eye(size), constrained=False)
    varies = problem.logs.std(axis=0) > 1e-9
    allowed = np.linalg.pinv(problem.basis[varies])
    for law in loose.fit([best.law.loosened(), single_term(loose)], search.noise):
        moves = (law.exponents - problem.offset)[:, varies]
        gap = np.abs(moves - moves @ (problem.basis[varies] @ allowed)).max(initial=0)
        scored = score(loose, law, search.noise)
        likelier = scored is not None and scored.score < best.score - 5
        if likelier and gap > 0.1 and best.law.scale > 1.15 * law.scale:
            return True
    return False


def _sparse(search: Search, best: Scored) -> Scored:
    """Drop from a law's free terms each column that none of them needs."""
    problem = search.problem
    for column in range(len(problem.offset)):
        free = np.flatnonzero(best.law.free)
        spread = np.sqrt(best.cov[free, 1 + column, free, 1 + column])
        idle = (np.abs(best.law.exponents[free, column]) < Z_99 * spread).all()
        if len(free) and idle and np.linalg.norm(problem.basis[column]) > 1e-9:
            fewer = problem.pinning_zero(column)
            for law in fewer.fit([best.law], search.noise):
                scored = score(fewer, law, search.noise)
                if scored and law.loss < best.law.loss + 2 + len(free):
                    problem, best = fewer, replace(scored, score=best.score)
    return best


def _patterned(search: Search) -> bool:
    return search.pattern(search.verdict()[0][0]) > 0


def _shortlist(search: Search, ranked: list[tuple[Scored, float]]) -> list[tuple[Scored, float]]:
    """The likeliest laws, then the best simple one of each length, however unlikely."""
    listed = ranked[:1] + [entry for entry in ranked[1:_MOST_LAWS] if entry[1] > _LEAST_LISTED]
    if not ranked[0][0].law.simple or ranked[0][1] < CONFIDENT:
        for terms in range(1, len(ranked[0][0].law) + 1):
            alike = [
                entry for entry in ranked if entry[0].law.simple and len(entry[0].law) == terms
            ]
            listed += [entry for entry in alike[:1] if entry not in listed]
    return sorted(listed, key=lambda entry: (-entry[1], entry[0].score))


def _laws(writer: Writer, search: Search, listed: list[tuple[Scored, float]]) -> pd.DataFrame:
    rows = []
    for scored, probability in listed:
        if probability < _LEAST_LISTED or _patterned(search):  # A wrong law's intervals mislead.
            fitted = Coefficients.unnamed(log_coefficients(search.problem, scored.law))
            scored = replace(scored, coefficients=fitted)
        expression, groups = writer.expression(scored), writer.in_groups(scored)
        rows.append(
            {
                "expression": expression,
                "probability": probability,
                "simple": scored.law.simple,
                "terms": len(scored.law),
                "scatter": scored.law.scale * (1 if search.noise.log else abs(search.problem.size)),
                "text": writer.write([(writer.response, expression)], "text"),
                "latex": writer.write([(writer.response, expression)], "latex"),
                "groups": writer.write(groups, "text"),
                "groups_latex": writer.write(groups, "latex"),
            }
        )
    return pd.DataFrame(rows)


@np.errstate(over="ignore")
def _coefficients(writer: Writer, best: Scored) -> pd.DataFrame:
    problem = writer.setting.problem
    logs, slopes = log_coefficients(problem, best.law), np.r_[1, -problem.centre]
    reach = Z_99 * np.sqrt(np.einsum("a,kakb,b->k", slopes, best.cov, slopes).clip(0))
    table = np.exp(
        pd.DataFrame({"coefficient": logs, "lower": logs - reach, "upper": logs + reach})
    )
    table.insert(0, "product", list(map(writer.monomial, best.law.exponents)))
    return table.rename_axis("term")


def _exponents(setting: Setting, search: Search, best: Scored) -> pd.DataFrame:
    """Free each pinned term in turn, to show how closely the data fix its exponents."""
    problem, law, tables = setting.problem, best.law, {}
    for term in range(len(law)):
        freed = law.loosened([free or k == term for k, free in enumerate(law.free)])
        refits = [score(problem, f, search.noise) for f in problem.fit([freed], search.noise)]
        estimate = reach = np.full(len(setting.names), np.nan)
        for refit in filter(None, refits):
            estimate = refit.law.exponents[term]
            reach = _Z_95 * np.sqrt(refit.cov[term, 1:, term, 1:].diagonal())
        reach = np.where(np.linalg.norm(problem.basis, axis=1) < 1e-9, 0, reach)
        columns = {"exponent": law.exponents[term], "estimate": estimate}
        columns |= {"lower": estimate - reach, "upper": estimate + reach}
        tables[term] = pd.DataFrame(columns, index=list(setting.names))
    return pd.concat(tables, names=["term", "predictor"])


def _noise(setting: Setting, search: Search) -> str:
    unit = setting.table.units[setting.model.response].dimension
    where = f" in {unit.si_unit}" if unit else ""
    kind = "multiplicative, with the scatter in log units" if search.noise.log else None
    return (kind or f"additive{where}") + (", and heavy tails" if search.noise.robust else "")
