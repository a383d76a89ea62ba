"""Whether undeclared errors in the predictors would explain a free law's miss of the units."""

from __future__ import annotations

import numpy as np
from scipy.optimize import nnls

from bayesda.graph.arrays import thinned
from bayesda.results.law.linearised import Linearised
from bayesda.results.law.offset import ALARM, Constraints, Offset
from bayesda.results.posterior import Posterior, regression_of

_MOST_SHARE, _LARGEST = 0.5, 0.25  # Of a predictor's variance, and of its value.


def explaining_errors(
    free: Posterior, term: Constraints, offset: Offset, ball: np.ndarray
) -> dict[str, float]:
    """Return relative errors of predictors that would bring δ to the `ball`, if plausible.

    Such errors flatten the exponents, and make scatter. The reverse regressions, each of which
    blames all the scatter on one predictor, bound their effect (Klepper and Leamer, 1984).
    """
    line = Linearised(free, thinned(len(free.data)))
    law, declared = line.law, regression_of(free).spec.errors or {}
    columns = line.columns([term.movable], line.ratio) / np.median(np.abs(line.slope))
    rows, misses = len(columns), columns[:, -1]
    misses = np.minimum(np.abs(misses), 6 * np.median(np.abs(misses)))  # Typos are no such error.
    inverse = rows * np.linalg.pinv(columns[:, :-1].T @ columns[:, :-1], 1e-12)[1:, 1:]
    inverse, exponents = term.movable @ inverse @ term.movable.T, line.terms.coefficients[0, 0]
    names = [
        n for n in law.predictors if law.table.varies(n) and n not in {*declared, *law.pins[0]}
    ]
    if not (places := [law.features.index(name) for name in names]):
        return {}
    # An error of variance v moves the exponents by reach * exponent * inverse, where
    # reach = v / (1 - v * precision).
    precision = inverse.diagonal()[places] + 1e-300
    reverse = np.mean(misses**2) / (exponents[places] ** 2 + 1e-300)
    largest = np.minimum(_LARGEST**2, _MOST_SHARE / precision)
    reach = np.minimum(reverse, largest / (1 - largest * precision))
    moves = term.tested.T @ (inverse[:, places] * exponents[places] * reach)
    used = nnls(np.vstack([moves, np.full(len(places), 1e-3)]), np.r_[offset.mean, 0])[0]
    used /= max(used.max(), used @ (reach / reverse), 1)
    if Offset(offset.draws - moves @ used).misses(ball, ALARM):
        return {}
    errors = np.sqrt(used * reach / (1 + used * reach * precision))
    return {name: float(error) for name, error in zip(names, errors, strict=True) if error}
