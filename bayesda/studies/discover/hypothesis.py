"""Whether the data support a group or a law that the user states."""

from dataclasses import dataclass

import numpy as np

from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.studies.discover.evidence import describe, log_coefficients
from bayesda.studies.discover.factors import Argument, Factor
from bayesda.studies.discover.formulas import Writer
from bayesda.studies.discover.problem import Law, Problem, orthonormal
from bayesda.studies.discover.search import Search
from bayesda.studies.discover.setting import Setting

_LIKELY, _CLEAR = np.log(3), np.log(20)


@dataclass(frozen=True)
class Hypothesis:
    """What the data say of a stated group or law.

    Attributes
    ----------
    text
        The expression, as given.
    claim
        What was tested: that the response over a simple scale depends on the group alone, or
        that the response is proportional to the law.
    verdict
        ``"supported"`` at odds of 3 to 1, ``"rejected"`` at 1 to 20, or else ``"inconclusive"``.
        A group is ``"partly supported"`` if it is not enough alone, but the best law contains it.
    log_bayes_factor
        Of the claim against all the laws that the search considers.
    scatter_ratio
        The scatter about the claim over the scatter about the best law.
    in_best_law
        Whether a term of the best law, over that scale or another term, is a power of the group.
    """

    text: str
    claim: str
    verdict: str
    log_bayes_factor: float
    scatter_ratio: float
    in_best_law: bool

    def __str__(self) -> str:
        part = " The group is in the best law." if self.in_best_law else ""
        return (
            f"The hypothesis {self.text} is {self.verdict}.{part} That {self.claim} has a log "
            f"Bayes factor of {self.log_bayes_factor:.1f} against the laws searched, and leaves "
            f"{self.scatter_ratio:.3g} times the scatter of the best."
        )


def stated_values(setting: Setting, expression: Expression) -> tuple[np.ndarray, bool]:
    """An expression's values in the problem's rows, and whether it is a dimensionless group."""
    table, response = setting.table, setting.model.response
    values, dimension = expression.evaluate(table)
    wanted = table.units[response].dimension
    start = f"The hypothesis {expression.text!r}"
    if response in expression.names:
        raise BayesdaError(f"{start} contains the response. State only the right-hand side.")
    if dimension and dimension != wanted:
        raise BayesdaError(
            f"{start} has the dimension {dimension}. State a dimensionless group, or a law with "
            f"the dimension of {response!r} ({wanted})."
        )
    if not np.isfinite(values).all():
        rows = table.describe_rows(~np.isfinite(values))
        raise BayesdaError(f"{start} cannot be computed at {rows}. Leave those out with `where`.")
    if not values.any():
        raise BayesdaError(f"{start} is zero in every row. State another.")
    return values[setting.rows], not dimension


def judge(writer: Writer, search: Search, expression: Expression) -> Hypothesis:
    """Weigh a stated group or law, which pays nothing for its spelling, against a search."""
    values, is_group = stated_values(writer.setting, expression)
    problem, response = search.problem, writer.text(writer.response)
    best = search.verdict()[0][0].law
    inside = False
    if is_group:
        evidence, rival, scale = max(_collapses(search, values), key=lambda entry: entry[0])
        over = f" over {writer.monomial(scale)}" if scale.any() else ""
        claim = f"{response}{over} depends on this group alone"
        inside = _contains(problem, best, scale, values)
    else:
        rival = _proportional(search, values)
        law = rival.ranked()[0].law
        evidence = rival.log_evidence(patterns=False) + describe(rival.problem, law)[0]
        factor = np.exp(log_coefficients(rival.problem, law)[0]) * law.signs[0]
        claim = (
            f"{response} is a multiple of it (best fitted by {factor * np.sign(problem.size):.4g})"
        )
    factor = evidence - search.log_evidence(patterns=False)
    refits = rival.problem.fit([rival.ranked()[0].law], search.noise)
    ratio = refits[0].scale / best.scale if refits else np.inf
    verdict = "inconclusive"
    if factor > _LIKELY or (factor > -_CLEAR and abs(ratio - 1) < 1e-4):  # Or it is the best law.
        verdict = "supported"
    elif inside:
        verdict = "partly supported"
    elif factor < -_CLEAR:
        verdict = "rejected"
    return Hypothesis(expression.text, claim, verdict, float(factor), float(ratio), inside)


def _proportional(search: Search, values: np.ndarray) -> Search:
    """A search that holds the one law ``c * values``."""
    columns = values[:, None]
    powered = int((values > 0).all())
    offset, basis = np.zeros(powered), np.zeros((powered, 0))
    problem = Problem(search.problem.response, columns, np.array([False]), offset, basis)
    return Search(problem, search.rng).hold(Factor("{}", Argument((1.0,), 0.0)))


def _collapses(search: Search, values: np.ndarray) -> list[tuple[float, Search, np.ndarray]]:
    """Search for the response as a scale times a function of the group, on the likeliest scales."""
    problem = search.problem
    scales = problem.scales.exponents[:40] if problem.offset.any() else problem.offset[None]
    rank = np.unique(values, return_inverse=True)[1]
    curves = np.polynomial.chebyshev.chebvander(np.cos(np.pi * rank / rank.max(initial=1)), 4).T
    weight = np.abs(problem.y) ** (not search.noise.log)
    span = orthonormal(curves * weight)
    miss = weight * (np.log(np.abs(problem.y) + 1e-300) - scales @ problem.logs.T)
    miss -= miss @ span.T @ span
    costs = problem.scales.cost(scales) if problem.offset.any() else np.zeros(1)
    found = []
    for index in np.argsort(len(problem) * np.log(miss.std(axis=1) + 1e-12) + costs)[:2]:
        columns = np.column_stack([np.exp((problem.logs + problem.centre) @ scales[index]), values])
        powered = 1 + (values > 0).all()
        axes = np.eye(powered)
        pure = np.array([False, True])
        rival = Search(Problem(problem.response, columns, pure, axes[0], axes[:, 1:]), search.rng)
        found.append(
            (rival.run(2).log_evidence(patterns=False) - costs[index], rival, scales[index])
        )
    return found


def _contains(problem: Problem, law: Law, scale: np.ndarray, values: np.ndarray) -> bool:
    """Whether a simple law's term, over another or over `scale`, is a power of a group."""
    if not law.simple or (values <= 0).any() or np.ptp(np.log(values)) < 1e-9:
        return False
    logs = np.vstack([law.exponents, scale]) @ problem.logs.T
    ratios = (logs[:, None] - logs).reshape(-1, len(values))
    ratios = ratios[ratios.std(axis=1) > 1e-9]
    return any(abs(np.corrcoef(ratio, np.log(values))[0, 1]) > 1 - 1e-6 for ratio in ratios)
