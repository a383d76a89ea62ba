"""The `discover` function."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesda.dimensions.groups import pi_groups
from bayesda.errors import BayesdaError, check_choice, warn
from bayesda.formula.expression import Expression
from bayesda.graph.blocks import working
from bayesda.inference.sampling import SAMPLERS
from bayesda.models import options
from bayesda.models.specs.correlation import Correlation
from bayesda.reading.read import read
from bayesda.results.fitting import Seed, generator
from bayesda.studies.discover import result
from bayesda.studies.discover.descent import Loss, refit
from bayesda.studies.discover.edits import plainer, single_terms
from bayesda.studies.discover.evidence import WORTH, Candidate, rough_score, settled
from bayesda.studies.discover.forms import LawForm
from bayesda.studies.discover.formulas import Writer
from bayesda.studies.discover.hypothesis import judge, stated_values
from bayesda.studies.discover.measurements import Variables
from bayesda.studies.discover.search import CLEARLY_CLOSER, CONFIDENT, LawSearch

_MOST_TERMS = 4
_MOST_LAWS = 4
_LEAST_LISTED = 1e-3


def discover(
    data: Any,
    response: str,
    predictors: Sequence[str] | None = None,
    *,
    exclude: Sequence[str] | None = None,
    hypothesis: str | None = None,
    constraint: str = "auto",
    max_terms: int = _MOST_TERMS,
    budget: float = 20.0,
    executor: Executor | None = None,
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    random_seed: Seed = None,
) -> result.Discovery:
    """Search for a simple, dimensionally valid law.

    A law is a sum of terms. Each is a coefficient times powers of the predictors, and perhaps
    times powers of brackets or common functions, which hold such sums again. Whether the noise is
    additive or multiplicative, and whether it has outliers, is judged from the data.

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
        Whether coefficients may carry units: where the data need it (``"auto"``), never
        (``"hard"``) or always (``"free"``).
    max_terms
        The most terms in any one sum, up to 4.
    budget
        The most seconds to search for. An easy law stops at once.
    executor
        Spreads the fits of each round. The result is the same.
    sampler, draws, chains
        Passed to `fit` for `Discovery.best`.
    random_seed
        Makes the result repeatable, unless the budget cuts the search short.

    Raises
    ------
    BayesdaError
        If the constraint is hard, and no product of the predictors has the response's dimension.

    Warns
    -----
    BayesdaWarning
        If the constraint is hard, and the data plainly violate it.

    Examples
    --------
    >>> import numpy as np
    >>> length = np.linspace(0.2, 2, 40)
    >>> data = {"period [s]": 2 * np.pi * np.sqrt(length / 9.81), "L [m]": length, "g [m/s2]": 9.81}
    >>> discover(data, "period", random_seed=1).laws["text"][0]
    'period = 2 * pi * sqrt(L / g)'
    """
    check_choice("constraint", constraint, ("auto", "hard", "free"))
    check_choice("sampler", sampler, SAMPLERS)
    max_terms = options.whole("max_terms", max_terms, 1, _MOST_TERMS)
    draws, chains = options.whole("draws", draws), options.whole("chains", chains)
    budget = options.positive("budget", budget)
    stated = None if hypothesis is None else Expression(hypothesis)
    rng = generator(random_seed)
    seed = int(rng.integers(2**31))
    options.name("response", response)
    predictors, exclude = options.names("predictors", predictors), options.names("exclude", exclude)
    variables = Variables.of(read(data), response, predictors, exclude or (), rng)
    if stated:
        stated_values(variables, stated)  # A mistake should not wait for the search.

    with working("Searching"), np.errstate(all="ignore"):
        search = LawSearch(variables.data, _sides(variables, constraint), max_terms, rng, executor)
        if not search.run(budget).ranked():
            raise BayesdaError(
                f"{len(variables.table)} rows are too few to judge a law in these predictors. "
                "Add rows, or name fewer predictors."
            )
        loss, listed = search.loss, _shortlist(search)
        best = next(iter(listed))
        verdict = _verdict(search, listed, constraint)
        trusted = search.pattern(best) < 0 and verdict != "violated"
        formulas, written = {}, {}
        for candidate, share in listed.items():
            # A wrong law's intervals mislead, so it names no constants.
            law = candidate if trusted and share > _LEAST_LISTED else replace(candidate, named={})
            formula = Writer(variables, settled(law, loss), law.named)
            if (text := formula.text(formula.expression)) not in written:  # Two forms may agree.
                written[text] = candidate, formula
                formulas[formula] = 0.0 if verdict == "violated" else share
        first, sound = next(iter(formulas)), result.sound_rows(best, loss)
        notes = _notes(search, list(written.values()))
        if not sound.all():
            far = variables.table.describe_rows(np.sort(variables.rows[~sound]))
            notes.append(f"Far from the law, and left out of the scatter: {far}.")
        found = result.Discovery(
            verdict,
            result.law_table(formulas, loss, sound),
            result.coefficient_table(first, best),
            result.exponent_table(variables, best, loss),
            _model(first, loss),
            variables.table,
            _noise(variables, loss),
            judge(first, search, stated, budget) if stated else None,
            (*notes, *variables.notes),
            tuple(first.text(first.product(best.form.numbers[k, 1:])) for k in best.form.terms),
            {"sampler": sampler, "draws": draws, "chains": chains, "random_seed": seed},
            partial(result.floor, variables, loss.relative, best.has_units, sound, seed),
        )
    if verdict == "violated":
        warn(found.finding())
    return found


def _sides(variables: Variables, constraint: str) -> list[bool]:
    """Whether to search with constants that are pure numbers, with units, or both."""
    data = variables.data
    if not len(data.scales.exponents):
        if constraint == "hard":
            pi_groups(variables.table, variables.response, variables.predictors)  # It says why.
            raise BayesdaError(
                f"No product with the dimension of {variables.response!r} can be computed where "
                "the predictors are zero. Leave out those rows, or use constraint='auto'."
            )
        return [True]
    if constraint == "hard" or not data.dimensions.any():
        return [False]
    return [True] if constraint == "free" else [False, True]


def _shortlist(search: LawSearch) -> dict[Candidate, float]:
    """The laws to show, with their probabilities: the likely ones, then other trades of length.

    Where evidence is divided, the plainest likely law leads, since it extrapolates best. Where no
    law is credible, evidence favours the longest, and the best trade of error for length leads.
    """
    shares, ranked = search.probabilities(), search.ranked()
    listed = [c for c in shares if shares[c] > _LEAST_LISTED][:_MOST_LAWS]
    if search.pattern(ranked[0]) > 0 or sum(shares.values()) < 1 - CONFIDENT:
        listed = []
    is_sure = listed and shares[listed[0]] >= CONFIDENT
    if not is_sure:
        listed.sort(key=lambda c: c.length / 2 - np.log(shares[c]))
    worths = (3, 8, 20) if listed else (np.clip(len(search.data) / 15, WORTH, 100), 3, 8, 20, 100)
    for worth in () if is_sure and listed[0].form.simple else worths:
        merit = partial(Candidate.merit, worth=worth)
        new = min(
            (plainer(c, search.loss, worth) for c in sorted(ranked, key=merit)[:3]), key=merit
        )
        differs = all(abs(np.log(c.form.scale / new.form.scale)) > 0.1 for c in listed)
        if not listed or (differs and _explains(search.loss, new.form)):
            listed.append(new)
    listed[1:] = sorted(listed[1:], key=lambda c: (-shares.get(c, 0.0), c.form.scale))
    return {candidate: shares.get(candidate, 0.0) for candidate in listed}


def _explains(loss: Loss, form: LawForm) -> bool:
    """Whether a form accounts for half of the response's variance."""
    constant = np.full((1, len(loss.data)), np.median(loss.data.y))
    return form.scale < np.sqrt(0.5) * loss.misses(constant).scale[0]


def _verdict(search: LawSearch, listed: dict[Candidate, float], constraint: str) -> str:
    data, loss, form, best = search.data, search.loss, search.ranked()[0].form, next(iter(listed))
    if constraint == "hard":
        starts = [data.loosened(replace(form, with_units=True)), *single_terms(data, True)[:1]]
        for loose in refit(starts, loss):
            likelier = rough_score(data, loose) < rough_score(data, form) - 5
            gap = np.abs(data.shortfall(loose)[:, None] * data.dimensions.T[data.varies]).max()
            if likelier and gap > 0.1 and form.scale > CLEARLY_CLOSER * loose.scale:
                return "violated"
    if not _explains(loss, form):
        return "unexplained"
    if search.pattern(best) > 0:
        return "approximate"
    if not any(c.form.simple and share >= listed[best] / 3 for c, share in listed.items()):
        return "free"
    return "exact" if listed[best] >= CONFIDENT else "ambiguous"


def _notes(search: LawSearch, laws: Sequence[tuple[Candidate, Writer]]) -> list[str]:
    notes = []
    if laws[0][0].has_units and False in search.sides:
        notes.append(
            "No law whose constants are pure numbers fits as well. A quantity may be missing, or a "
            "unit wrong; constraint='hard' gives the closest such law."
        )
    for place, (law, formula) in enumerate(laws, 1):
        if law.pole is not None:
            where = formula.base(law.pole)
            notes.append(f"Law {place} is infinite just past the data, where {where} = 0.")
    if search.cut_short:
        notes.append("The budget cut the search short, so another run may find another law.")
    return notes


def _model(formula: Writer, loss: Loss) -> Correlation:
    variables = formula.variables
    is_positive = (variables.table.si(variables.response) > 0).all()
    return Correlation(
        variables.response,
        *formula.with_parameters(),
        noise="auto" if loss.robust else "normal",
        noise_scale="log" if loss.relative and is_positive else "linear",
    )


def _noise(variables: Variables, loss: Loss) -> str:
    dimension, is_level = variables.unit.dimension, variables.unit.decibel
    kind = "multiplicative" if loss.relative else "additive"
    unit = "dB" if is_level else "log units" if loss.relative else result.si_name(dimension)
    kind += " with heavy tails" if loss.robust else ""
    return f"{kind}; the scatter is in {unit}" if unit else kind
