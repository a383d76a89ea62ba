"""The terms of a sum and the components of a mixture: shares, crossovers and identification."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesda.data.units import Unit
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import count, thinned
from bayesda.graph.blocks import working
from bayesda.models import options
from bayesda.models.means.power_sum import PowerSum
from bayesda.models.means.power_terms import PowerTerms, Terms
from bayesda.models.means.switch import PowerSwitch
from bayesda.results.posterior import Posterior

_CROSSOVER_COLUMNS = ["first", "second", "predictor", "unit", "median", "lower", "upper", "in_data"]


class _Way(NamedTuple):
    """A quantity to cross over in: its powers of the features, and what raises it alone."""

    name: str
    unit: Unit
    axis: np.ndarray
    move: np.ndarray


def law_of(fit: Posterior) -> PowerTerms:
    """Return a fit's mean, refusing any fit that is not of a power-law model."""
    if not isinstance(mean := getattr(getattr(fit, "problem", None), "mean", None), PowerTerms):
        kind = type(getattr(fit, "model", fit)).__name__
        raise BayesdaError(f"This needs a fit of a power-law model, not a {kind}.")
    return mean


def term_draws(fit: Posterior) -> Terms:
    """Return the draws of a power-law fit's terms."""
    return law_of(fit).terms(fit.variables)


def _several(fit: Posterior) -> PowerTerms:
    if (law := law_of(fit)).count == 1:
        raise BayesdaError("This fit has one term. Fit an AdditivePowerLaw or a PowerLawMixture.")
    return law


def term_shares(fit: Posterior, new: Any = None) -> pd.DataFrame:
    """Return each term's posterior mean share of a sum, for the fitted rows or for `new` ones.

    There is a column for each term. Rows add up to 1, and a subtracted term's share is negative.
    """
    law, problem = _several(fit), fit.problem
    output = "share_" if law.axis == "term" else "claim_" if new is None else "weight:"
    if output == "weight:" and not isinstance(law, PowerSwitch):
        raise BayesdaError(
            "A row's component depends on its response, so only fitted rows have one."
        )
    table = fit.data if new is None else problem.new_rows(new)
    rows = problem.rows if new is None else problem.encode(table, observed=False)
    with working("Sharing rows out"):
        shares = fit.row_means([f"{output}{j}" for j in range(law.count)], rows)
    frame = pd.DataFrame(shares, index=pd.Index(table.rows, name="row"))
    return frame.rename_axis(columns=law.axis)


def membership(fit: Posterior) -> pd.DataFrame:
    """Return the probability that each fitted row follows each component of a mixture."""
    if _several(fit).axis != "component":
        raise BayesdaError("Rows belong to components only in a PowerLawMixture. See term_shares.")
    return term_shares(fit)


def crossovers(fit: Posterior, *, ci_prob: float = 0.95) -> pd.DataFrame:
    """Return where each pair of terms is equal in size, or where each regime of a switch ends.

    There is a row for each predictor along which that clearly happens, with the others at their
    geometric means, and under a hard constraint one for each such Pi group. A switch lists the
    groups first. Values are in the unit as read, and ``in_data`` says whether the median lies
    within the data.
    """
    law, tail, inputs = _several(fit), options.tail(ci_prob), fit.problem.inputs
    axes = np.eye(len(law.features))
    ways = [_Way(n, fit.data.units[n], axes[k], axes[k]) for k, n in enumerate(law.features)]
    if law.constraint == "hard" and law.predictors:
        parts = (
            law.groups[1:],
            law.groups.symbols[1:],
            law.group_axes.T,
            np.linalg.pinv(law.group_axes),
        )
        groups = [
            _Way(s, Unit(), a, m)
            for g, s, a, m in zip(*parts, strict=False)
            if len(g.exponents) > 1
        ]
        ways = groups + ways if isinstance(law, PowerSwitch) else ways + groups
    found = []
    for first, second, gap, slopes in law.boundaries(fit.variables, inputs):
        for name, unit, axis, move in ways:
            slope = slopes @ move
            if np.ptp(law.centred @ axis) < 1e-9 or abs(slope.mean()) <= 2.5 * slope.std() + 1e-9:
                continue
            where = np.quantile(-gap / slope, [0.5, tail, 1 - tail])
            features = where + inputs["centre"] @ axis
            with np.errstate(over="ignore"):
                values = unit.from_si(features if name in law.linear else np.exp(features))
            in_data = not law.beyond(law.centred, where[0] * move[None])[0]
            found.append((first, second, name, str(unit), *values, in_data))
    return pd.DataFrame(found, columns=_CROSSOVER_COLUMNS)


def empty_regimes(fit: Posterior) -> list[int]:
    """Return the regimes of a switch that rule no row."""
    if not isinstance(law := law_of(fit), PowerSwitch):
        return []
    return [j for j in range(law.count) if j not in fit.fitted_rows["component"]]


def unidentified(fit: Posterior) -> list[str]:
    """Return a phrase for each term that the data barely see, and each pair they confuse."""
    law = law_of(fit)
    if (terms := law.count) == 1:
        return []
    word, features = law.axis, law.centred[thinned(len(fit.data), 300)]
    factors = law.blend.factors if isinstance(law, PowerSum) else [None] * terms
    step = max(count(fit.draws.values) // 400, 1)
    levels, coefficients, power = (draws[::step] for draws in term_draws(fit))
    logs = levels[:, :, None] + coefficients @ features.T
    if empty := empty_regimes(fit):
        return [f"component {j} rules no row" for j in empty]
    if word == "component":
        peaks = np.log(fit.variables.get("weight", np.ones_like(fit.variables["sigma"]))[::step])
    else:
        scaled = power[:, None, None] * logs
        peaks = (scaled - np.logaddexp.reduce(scaled, axis=1, keepdims=True)).max(axis=2)
    found = [f"{word} {j} may be negligible" for j in range(terms) if peaks[:, j].std() > 0.6]
    for i, j in itertools.combinations(range(terms), 2):
        gap = logs[:, i] - logs[:, j]
        gap = gap if word == "component" else gap - gap.mean(axis=1, keepdims=True)
        blurred = np.mean(gap.mean(axis=0) ** 2) < 2.5**2 * np.mean(gap.var(axis=0))
        if blurred and factors[i] == factors[j]:
            found.append(f"{word}s {i} and {j} cannot be told apart")
    return found
