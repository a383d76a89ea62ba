"""A Box-Cox fit as a formula for the response's median."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.formula.design import Category, Numeric
from bayesda.formula.expression import Expression
from bayesda.models.boxcox.problem import BoxCoxProblem
from bayesda.results.notation import Notation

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


def _coefficients(fit: Fit, power: float, unit_scale: float) -> np.ndarray:
    """Return each column's coefficient in ``((y + shift) / unit_scale)^power``, or in its log.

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
        return slopes + intercept * np.log(size / unit_scale)
    return (intercept + power * slopes) * (size / unit_scale) ** power


def _median_power(fit: Fit) -> float:
    return float(np.median(fit.variables["boxcox_lambda"]))


def _rounded_power(fit: Fit, notation: Notation) -> float:
    """Round the power to the digits asked for, or to more if the data fix it more closely."""
    median, reach = _median_power(fit), np.std(fit.variables["boxcox_lambda"]) / 2
    if abs(median) < min(4 * reach, _NEARLY_ZERO):
        return 0.0
    candidates = (notation.round(median), *(round(median, d) for d in range(notation.digits, 16)))
    return next((power for power in candidates if abs(power - median) <= reach), median)


def _require_plain(factor: Numeric, table: Table) -> None:
    """Refuse a factor that compares text, or whose bare numbers stand in a column's unit."""
    si = {name: table.si(name) for name in factor.checked.names if name in table.units}
    if len(si) < len(factor.checked.names) or not np.allclose(
        factor.checked.evaluate_plain(si), factor.evaluate(table), 1e-9, 0
    ):
        raise BayesdaError(
            f"The term {factor.text!r} cannot be written as an equation. Derive it as a column "
            "first, or if it compares with a number, give that a unit, as in 'x > 2 [ft]'."
        )


def _numeric(notation: Notation, factor: Numeric) -> tuple[str, float]:
    """Return a factor as a piece of a formula, and what to multiply it by to get SI."""
    if factor.name and not notation.table.units[factor.name].decibel:
        return notation.ratio_scale(factor.name)
    if factor.name and (unit := notation.units[factor.name]).decibel:
        symbol, origin = notation.name(factor.name), notation.number(10 * np.log10(unit.scale), 8)
        return symbol if unit.scale == 1 else notation.group(notation.total([symbol, origin])), 1.0
    _require_plain(factor, notation.table)
    scale = factor.scale(notation.table, notation.units)
    if scale is not None:
        notation = copy.copy(notation)
        notation.units = {
            name: replace(unit, scale=1.0, offset=0.0, decibel=False)
            for name, unit in notation.units.items()
        }
    piece = notation.expression(factor.text)
    bracket = factor.checked.compute(notation.table).is_condition or piece[0] == "-"
    return notation.group(piece) if bracket else piece, scale or 1.0


def _indicator(notation: Notation, category: Category, level: int) -> str:
    """Return the piece that is 1 at a level and 0 elsewhere."""
    name, label = notation.name(category.name), category.levels[level]
    if category.name in notation.table.numeric:
        si = notation.table.units[category.name].to_si(category.values[level])
        label = notation.number(notation.units[category.name].from_si(si), 12)
    elif notation.format == "spreadsheet":
        label = '"{}"'.format(label.replace('"', '""'))
    else:
        label = notation.name(label) if notation.format == "latex" else repr(label)
    return notation.group(
        f"{name} {'==' if notation.format in ('text', 'python') else '='} {label}"
    )


def equation(fit: Fit, units: Mapping[str, str] | None, digits: int, format: str) -> str:
    """Write the median. Coefficients get more digits where their terms nearly cancel."""
    problem, notation = cast(BoxCoxProblem, fit.problem), Notation(fit.data, units, digits, format)
    design, kept = problem.design, problem.fitted_columns
    power = _rounded_power(fit, notation)
    numeric = {
        k: _numeric(notation, f) for k, f in design.factors.items() if isinstance(f, Numeric)
    }
    pieces = [
        [
            numeric[label]
            if level is None
            else (_indicator(notation, cast(Category, design.factors[label]), level), 1.0)
            for label, level in design.columns[j]
        ]
        for j in kept
    ]
    scales = np.array([np.prod([scale for _, scale in column]) for column in pieces])
    unit_scale = notation.units[problem.response].scale
    exact = _coefficients(fit, power, unit_scale)[kept] * scales
    matrix = design.matrix(fit.data)[:, kept] / scales
    shift, y = shift_and_size(fit)[0], problem.rows["y"]
    relative = 10.0 ** (1 - digits) / 2 * np.ptp(y) / (y.max() + shift)
    allowed = relative * (np.abs(power * matrix @ exact) if power else 1.0)
    for needed in range(digits, 18):
        rounded = np.array([float(f"{value:.{needed}g}") for value in exact])
        if np.all(np.abs(matrix @ (rounded - exact)) <= allowed):
            break
    side = notation.total(
        [
            notation.product([notation.number(value, needed), *(piece for piece, _ in column)])
            for value, column in zip(exact, pieces, strict=True)
        ]
    )
    if power != 1:
        side = notation.root(side, power) if power else notation.call("exp", side)
    if shift:
        side = notation.total([side, notation.number(-shift / unit_scale, max(needed, 6))])
    return notation.statement(
        problem.response, [side], [n for n in problem.columns if n in fit.data.units]
    )


def expression(fit: Fit) -> Any:
    """Return the median in SI, as a SymPy expression."""
    import sympy

    problem, power = cast(BoxCoxProblem, fit.problem), _median_power(fit)

    def piece(label: str, level: int | None) -> Any:
        factor = problem.design.factors[label]
        if isinstance(factor, Numeric):
            _require_plain(factor, fit.data)
            value = Expression(factor.text).to_sympy(fit.data.dimensions)
            if not factor.checked.compute(fit.data).is_condition:
                return value
        elif factor.name in fit.data.numeric:
            si = fit.data.units[factor.name].to_si(factor.values[level])
            value = abs(sympy.Symbol(factor.name) - si) <= 1e-12 * abs(si)
        else:
            value = sympy.Eq(sympy.Symbol(factor.name), sympy.Symbol(repr(factor.values[level])))
        return sympy.Piecewise((1, value), (0, True))

    coefficients = _coefficients(fit, power, 1.0)
    total = sympy.Add(
        *(
            float(coefficients[j])
            * sympy.Mul(*(piece(*part) for part in problem.design.columns[j]))
            for j in problem.fitted_columns
        )
    )
    return (total ** (1 / power) if power else sympy.exp(total)) - shift_and_size(fit)[0]
