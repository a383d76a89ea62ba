"""The terms of a sum and the components of a mixture: shares, crossovers and identification."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesda.errors import BayesdaError
from bayesda.graph.arrays import count, cut, spaced, thinned
from bayesda.graph.blocks import run_blocks, slices, working
from bayesda.models import options
from bayesda.models.law.problem import LawProblem
from bayesda.results.law.equation import law_problem, term_draws
from bayesda.results.prediction import affordable

if TYPE_CHECKING:
    from bayesda.results.fit import Fit

_CROSSOVER_COLUMNS = ["first", "second", "predictor", "unit", "median", "lower", "upper", "in_data"]


def _several(fit: Fit) -> LawProblem:
    problem = law_problem(fit)
    if problem.spec.size == 1:
        raise BayesdaError("This fit has one term. Fit an AdditivePowerLaw or a PowerLawMixture.")
    return problem


def term_shares(fit: Fit, new: Any = None) -> pd.DataFrame:
    """Return each term's posterior mean share of a sum, for the fitted rows or for `new` ones.

    There is a column for each term. Rows add up to 1, and a subtracted term's share is negative.
    """
    problem, target = _several(fit), fit.target
    if problem.is_mixture and new is not None:
        raise BayesdaError(
            "A row's component depends on its response, so only fitted rows have one."
        )
    table = fit.data if new is None else problem.new_rows(new)
    rows = problem.rows if new is None else problem.encode(table, observed=False)
    values = spaced(fit.draws.values, affordable(1000, len(table), 10**7, least=100))

    def average(block: slice) -> np.ndarray:
        outputs = target.outputs(values, cut(rows, block))
        return np.column_stack([outputs[f"share_{j}"].mean(0) for j in range(problem.spec.size)])

    with working("Sharing rows out"):
        shares = np.vstack(run_blocks(average, slices(count(rows), 256)))
    frame = pd.DataFrame(shares, index=pd.Index(table.rows, name="row"))
    return frame.rename_axis(columns=problem.spec.axis)


def membership(fit: Fit) -> pd.DataFrame:
    """Return the probability that each fitted row follows each component of a mixture."""
    if not _several(fit).is_mixture:
        raise BayesdaError("Rows belong to components only in a PowerLawMixture. See term_shares.")
    return term_shares(fit)


def crossovers(fit: Fit, *, ci_prob: float = 0.95) -> pd.DataFrame:
    """Return where each pair of terms is equal in size, along each predictor that varies.

    The other predictors stay at their geometric means. A predictor is listed where the two
    exponents clearly differ. Values are in its unit as read, and ``in_data`` says whether the
    median lies within the data.
    """
    problem, tail = _several(fit), options.tail(ci_prob)
    levels, coefficients, _ = term_draws(fit)
    found = []
    for i, j in itertools.combinations(range(problem.spec.size), 2):
        for k, name in enumerate(problem.predictors):
            slope, logs = coefficients[:, i, k] - coefficients[:, j, k], problem.centred[:, k]
            if not logs.any() or abs(slope.mean()) <= 2.5 * slope.std() + 1e-9:
                continue
            where = np.quantile((levels[:, j] - levels[:, i]) / slope, [0.5, tail, 1 - tail])
            unit = fit.data.units[name]
            with np.errstate(over="ignore"):
                values = unit.from_si(np.exp(where + problem.inputs["centre"][k]))
            point = where[0] * np.eye(len(problem.features))[[k]]
            found.append((i, j, name, unit.text, *values, not problem.beyond_data(point)[0]))
    return pd.DataFrame(found, columns=_CROSSOVER_COLUMNS)


def unidentified(fit: Fit) -> list[str]:
    """Return a phrase for each term that the data barely see, and each pair they confuse."""
    problem = law_problem(fit)
    if (terms := problem.spec.size) == 1:
        return []
    word, features = problem.spec.axis, problem.centred[thinned(len(fit.data), 300)]
    step = max(count(fit.draws.values) // 400, 1)
    levels, coefficients, power = (draws[::step] for draws in term_draws(fit))
    logs = levels[:, :, None] + coefficients @ features.T
    if problem.is_mixture:
        peaks = np.log(fit.variables["weight"][::step])
    else:
        scaled = power[:, None, None] * logs
        peaks = (scaled - np.logaddexp.reduce(scaled, axis=1, keepdims=True)).max(axis=2)
    found = [f"{word} {j} may be negligible" for j in range(terms) if peaks[:, j].std() > 0.6]
    for i, j in itertools.combinations(range(terms), 2):
        gap = logs[:, i] - logs[:, j]
        gap = gap if problem.is_mixture else gap - gap.mean(axis=1, keepdims=True)
        blurred = np.mean(gap.mean(axis=0) ** 2) < 2.5**2 * np.mean(gap.var(axis=0))
        if blurred and problem.factors[i] == problem.factors[j]:
            found.append(f"{word}s {i} and {j} cannot be told apart")
    return found
