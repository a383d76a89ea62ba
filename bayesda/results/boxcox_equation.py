"""A Box-Cox fit as a formula for the response's median."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from bayesda.models.boxcox.problem import BoxCoxProblem

if TYPE_CHECKING:
    from bayesda.results.fit import Fit

_NEARLY_ZERO = 0.01  # A smaller power is written as a logarithm, if zero is within two sd.


def shift_and_size(fit: Fit) -> tuple[float, float]:
    """Return the median shift and the geometric mean that goes with it, in SI."""
    inputs = fit.problem.inputs
    if "shift" not in fit.variables:
        return float(inputs["first_shift"]), float(inputs["size"])
    shift = float(np.median(fit.variables["shift"]) / inputs["gain"])
    return shift, float(np.exp(np.log(inputs["typical"] + shift).mean()))


def _coefficients(fit: Fit, power: float) -> np.ndarray:
    """Return each column's coefficient in ``(y + shift)^power``, or in its log.

    They are the posterior's mean given that power and the median shift.
    """
    problem, values = cast(BoxCoxProblem, fit.problem), fit.draws.values
    offsets = [values["boxcox_lambda"] - power] if "boxcox_lambda" in values else []
    if "margin" in values:
        offsets.append(np.log(values["margin"] / np.median(values["margin"])))
    offsets = [offset / np.abs(offset).max() for offset in offsets]
    effects = fit.variables["effect"]
    products = [a * b for i, a in enumerate(offsets) for b in offsets[i:]]
    surface = np.column_stack([np.ones(len(effects)), *offsets, *products])
    effect, size = np.linalg.lstsq(surface, effects)[0][0], shift_and_size(fit)[1]
    slopes = problem.uncentre(problem.inputs["whiten"] @ effect)
    slopes *= problem.inputs["effect_scale"] / size
    intercept = np.eye(len(slopes))[0]
    if power == 0:
        return slopes + intercept * np.log(size)
    return (intercept + power * slopes) * size**power


def expression(fit: Fit) -> Any:
    """Return the median in SI, as a SymPy expression."""
    import sympy

    from bayesda.formula.symbolic import exact

    problem, powers = cast(BoxCoxProblem, fit.problem), fit.variables["boxcox_lambda"]
    power, shift = float(np.median(powers)), shift_and_size(fit)[0]
    if abs(power) < min(2 * powers.std(), _NEARLY_ZERO):
        power = 0.0
    coefficients, columns = _coefficients(fit, power), problem.design.to_sympy(fit.data)
    terms = [sympy.Float(coefficients[j]) * columns[j] for j in problem.fitted_columns]
    total = sympy.Add(*terms, evaluate=False)
    if not power:
        total = sympy.exp(total, evaluate=False)
    elif power != 1:
        total = total ** (1 / (power if problem.spec.power is None else exact(power)))
    if not shift:
        return total
    return sympy.Add(total, -(shift if "shift" in fit.variables else exact(shift)), evaluate=False)
