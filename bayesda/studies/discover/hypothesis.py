"""Whether the data support a group or a law that the user states."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.results.summary import evidence_for
from bayesda.studies.discover.descent import Loss, orthonormal, refit
from bayesda.studies.discover.evidence import prior_cost
from bayesda.studies.discover.forms import TOP, LawForm
from bayesda.studies.discover.formulas import Writer
from bayesda.studies.discover.lattice import product_cost
from bayesda.studies.discover.measurements import Measurements, Variables, waves
from bayesda.studies.discover.search import LawSearch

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
        odds = evidence_for(self.log_bayes_factor, "it holds", "one of the laws searched holds")
        return (
            f"The hypothesis {self.text} is {self.verdict}.{part} It says that {self.claim}, which "
            f"leaves {self.scatter_ratio:.3g} times the scatter of the best law. {odds}"
        )


def stated_values(variables: Variables, expression: Expression) -> tuple[np.ndarray, bool]:
    """An expression's values in the rows searched, and whether it is a dimensionless group."""
    table, response = variables.table, variables.response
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
    return values[variables.rows], not dimension


@np.errstate(all="ignore")
def judge(best: Writer, search: LawSearch, expression: Expression, budget: float) -> Hypothesis:
    """Weigh a stated group or law, which pays nothing for its spelling, against a search."""
    values, is_group = stated_values(best.variables, expression)
    data, response, inside = search.data, best.text(best.response), False
    if is_group:
        evidence, rival, scale = max(_collapses(search, values, budget), key=lambda entry: entry[0])
        form = rival.ranked()[0].form
        over = f" over {best.text(best.product(scale))}" if scale.any() else ""
        claim = f"{response}{over} depends on this group alone"
        inside = _contains(data, best.form, scale, values)
    else:
        alone = Measurements(data.response, values[:, None], np.ones((1, 1)), np.ones(1))
        rival = LawSearch(alone, [False], 1, search.rng).run(0)
        form = rival.ranked()[0].form
        evidence = rival.log_evidence() + prior_cost(alone, form)
        multiple = np.exp(alone.log_coefficients(form)[0]) * form.signs[0]
        claim = f"{response} is a multiple of it (best fitted by {multiple:.4g})"
    factor = evidence - search.log_evidence()
    refits = refit([form], Loss(rival.data, search.loss.relative, search.loss.robust))
    ratio = refits[0].scale / best.form.scale if refits else np.inf
    verdict = "inconclusive"
    if factor > _LIKELY or (factor > -_CLEAR and ratio < 1 + 3 / len(data)):  # Or it is the best.
        verdict = "supported"
    elif inside:
        verdict = "partly supported"
    elif factor < -_CLEAR:
        verdict = "rejected"
    return Hypothesis(expression.text, claim, verdict, float(factor), float(ratio), inside)


def _collapses(search: LawSearch, values: np.ndarray, budget: float) -> Iterator[tuple]:
    """Search for the response as a scale times a function of the group, on the likeliest scales."""
    data = search.data
    among = data.scales if len(data.scales.exponents) else data.products
    scales = among.exponents[: 40 if data.target.any() else 1]
    weight = np.abs(data.y) ** (not search.loss.relative)
    span = orthonormal(waves(values, 4) * weight)
    miss = weight * (np.log(np.abs(data.y) + 1e-300) - scales @ data.design[1:])
    miss -= miss @ span.T @ span
    costs = product_cost(scales) + among.log_mass * data.target.any()
    for index in np.argsort(len(data) * np.log(miss.std(axis=1) + 1e-12) + costs)[:2]:
        columns = np.column_stack([np.prod(data.columns ** scales[index], axis=1), values])
        pair = Measurements(data.response, columns, np.eye(2)[:1], np.ones(1))
        rival = LawSearch(pair, [False], 2, search.rng).run(min(budget / 8, 2))
        yield rival.log_evidence() - costs[index], rival, scales[index]


def _contains(data: Measurements, form: LawForm, scale: np.ndarray, values: np.ndarray) -> bool:
    """Whether a simple law's product, alone or over another or `scale`, is a power of a group."""
    if not form.simple or (values <= 0).any() or np.ptp(np.log(values)) < 1e-9:
        return False
    whole = form.numbers[:, 1:].copy()  # Each product with all that multiplies it.
    for node, parent in enumerate(form.parents):
        whole[node] += whole[parent] * (parent != TOP)
    products = [form.numbers[form.terms, 1:], whole[form.terms], scale, 0 * scale]
    logs = np.vstack(products) @ data.design[1:]
    ratios = (logs[:, None] - logs).reshape(-1, len(values))
    ratios = ratios[ratios.std(axis=1) > 1e-9]
    return any(abs(np.corrcoef(ratio, np.log(values))[0, 1]) > 1 - 1e-6 for ratio in ratios)
