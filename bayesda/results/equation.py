"""A fit's law, written down. It needs only `Fit.expression`, whatever the kind of model."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesda.data.table import Table
from bayesda.data.units import Unit
from bayesda.errors import BayesdaError, check_choice
from bayesda.formula.functions import evaluate
from bayesda.formula.printing import PRINTERS, Text
from bayesda.formula.tree import Node, significant
from bayesda.graph.arrays import cut
from bayesda.models import options
from bayesda.models.effects.curve.effect import CurvedRegression
from bayesda.results import prediction
from bayesda.results.posterior import Posterior

_ROWS, _DRAWS, _MOST_LEVELS, _MOST_DIGITS = 100, 200, 100, 15
_WIDTH = 98
_SHARE = 0.2  # Rounding may move the law by this share of the way to the edge of its 95% band.


class _Band(NamedTuple):
    """The 95% band of the law in SI, on some of the fitted rows."""

    table: Table
    lower: np.ndarray
    upper: np.ndarray


def equation(
    fit: Posterior, units: Mapping[str, str] | str | None, digits: int, format: str
) -> str:
    """Write the law, followed by its units. See `Fit.equation`."""
    check_choice("format", format, tuple(PRINTERS))
    printer = PRINTERS[format](fit.data, _chosen_units(fit.data, units))
    sides = _sides(fit, printer.units, options.whole("digits", digits, 1, 17))
    lines = printer.equations(fit.problem.response, sides)
    statement = printer.statement(lines, [fit.problem.response, *fit.problem.columns])
    return functools.reduce(printer.remarked, _caveats(fit), statement)


def headline(fit: Posterior) -> list[str]:
    """Return the summary's lines for the law: its equations, then its units and constants."""
    table, names = fit.data, fit.problem.columns
    printer = Text(table, table.units)
    lines = []
    for side in _sides(fit, table.units, 3):
        for condition, value in _cases(printer, side):
            lines += _folded(f"{printer.equation(fit.problem.response, value)}{condition}")
    constants = [f"{n} = {table.constants[n].value:.6g}" for n in names if n in table.constants]
    remarks = [printer.legend([fit.problem.response, *names]), ", ".join(constants)]
    if any(remarks):
        lines += _folded(f"with {'; '.join(filter(None, remarks))}", r"(?<=[,;]) ")
    return [f"  {line}" for line in [*lines, *_caveats(fit)]]


def _cases(printer: Text, side: Node, other: str = "") -> list[tuple[str, Node]]:
    """Split a law that switches into its regimes, each with its condition in words."""
    if side.kind != "where":
        return [(other, side)]
    condition, value, rest = side.children
    first = f", {'else ' if other else ''}if {printer.write(condition)}"
    return [(first, value), *_cases(printer, rest, ", otherwise")]


def _folded(line: str, joints: str = r" (?=[+-] |if |else )") -> list[str]:
    """Break a long line at its joints, which by default lie between terms."""
    first, *parts = re.split(joints, line)
    lines = [first]
    for part in parts:
        fits = len(lines[-1]) + len(part) < _WIDTH
        lines[-1:] = [f"{lines[-1]} {part}"] if fits else [lines[-1], f"    {part}"]
    return lines


def _caveats(fit: Posterior) -> list[str]:
    """Return what the written law leaves out."""
    is_implicit = fit.problem.response in map(str, fit.expression.free_symbols)
    said = [f"{fit.problem.response} is on both sides: iterate to find it."] if is_implicit else []
    if not isinstance(problem := fit.problem, CurvedRegression):
        return said
    acts = "is added on the Box-Cox scale" if problem.mean.is_transformed else "multiplies this law"
    return [*said, f"A fitted curve {acts}, so use predict for values."]


def _chosen_units(table: Table, units: Mapping[str, str] | str | None) -> dict[str, Unit]:
    if units == "SI":
        return {name: Unit.si(unit.dimension) for name, unit in table.units.items()}
    if not isinstance(units, Mapping | None):
        raise BayesdaError("units must be a dict such as {'height': 'm'}, or 'SI'.")
    chosen = dict(table.units)
    for name, text in (units or {}).items():
        table.si(name)
        old, new = table.units[name], table.parse_unit(text)
        # Between revolutions and radians, one and the same SI value differs by 2π.
        turn = old.to_si(new.convert(1.0, old, repr(name))) / new.to_si(1.0)
        chosen[name] = replace(new, scale=new.scale * turn)
    return chosen


def _sides(fit: Posterior, units: Mapping[str, Unit], digits: int) -> list[Node]:
    """Return the law in some units, rounded. A mixture has several."""
    import sympy

    from bayesda.formula.conversion import Conversion

    whole, response = fit.expression, fit.problem.response
    expressions = whole.args if isinstance(whole, sympy.Tuple) else (whole,)
    band = fit.remember("band", lambda: _band(fit)) if whole.has(sympy.Float) else None
    conversion, unit = Conversion(units, fit.problem.columns), units[response]
    sides = [conversion.tree(expression, unit) for expression in expressions]
    if band:
        with np.errstate(all="ignore"):
            sides = [_rounded(side, band, units, unit, digits) for side in sides]
    return sides


def _band(fit: Posterior) -> _Band:
    """Find the band on evenly spaced rows, each column's extremes and each category."""
    table = fit.data
    chosen = [np.linspace(0, len(table) - 1, _ROWS).astype(int)]
    for name in fit.problem.columns:
        values = table[name] if name in table.units else table.labels(name)
        first = np.unique(values, return_index=True)[1]
        chosen.append(first if len(first) <= _MOST_LEVELS else first[[0, -1]])
    rows = np.unique(np.concatenate(chosen))
    parts = [(fit, 1.0, cut(fit.fitted_rows, rows))]
    ends = prediction.quantiles(parts, (0.025, 0.975), noise=False, draws=_DRAWS, unit=Unit())[0]
    return _Band(table.take(rows), *ends.T)


def _rounded(side: Node, band: _Band, units: Mapping[str, Unit], unit: Unit, digits: int) -> Node:
    """Round the exponents, refit the other fitted numbers, and round those.

    Each kind gets `digits` significant digits, or as many more as keep the law in its band.
    """
    table = band.table
    columns = {
        name: units[name].from_si(table.si(name)) if name in units else table.labels(name)
        for name in {node.text for node in side.walk() if node.kind == "name"}
    }

    def law(numbers: np.ndarray) -> np.ndarray:
        return evaluate(_with_numbers(side, iter(numbers)), columns) * np.ones(len(table))

    exact = np.array([node.value for node in side.walk() if node.fitted])
    is_exponent = np.array(list(_are_exponents(side)), dtype=bool)
    target = law(exact)
    allowed = _allowance(target, band, unit)
    rows = np.isfinite(target) & (allowed > 0)

    def misfit(numbers: np.ndarray) -> np.ndarray:
        return ((law(numbers) - target) / allowed)[..., rows]

    def fewest(attempt: Callable[[int], np.ndarray], limit: float) -> np.ndarray:
        attempts = map(attempt, range(digits, _MOST_DIGITS))
        return next((a for a in attempts if np.all(np.abs(misfit(a)) <= limit)), exact)

    def with_exponents(digits: int) -> np.ndarray:
        exponents = [round(significant(value, digits), digits) for value in exact]
        return _refit(misfit, np.where(is_exponent, exponents, exact), ~is_exponent)

    def with_others(digits: int) -> np.ndarray:
        return np.where(is_exponent, refitted, [significant(value, digits) for value in refitted])

    refitted = fewest(with_exponents, 0.7) if is_exponent.any() else exact
    return _with_numbers(side, iter(fewest(with_others, 1.0).tolist()))


def _allowance(target: np.ndarray, band: _Band, unit: Unit) -> np.ndarray:
    """Return how far rounding may move the law in each row, in the response's unit."""
    si, reach = unit.to_si(target), (band.upper - band.lower) / 2
    # A row's band may lie about another group's or component's law, so it counts as a ratio.
    ratio = np.abs(2 * si / (band.upper + band.lower))
    reach = _SHARE * reach * np.where(band.lower * band.upper > 0, ratio, 1)
    return np.abs(unit.from_si(si + np.maximum(reach, 1e-11 * np.abs(si))) - unit.from_si(si))


def _refit(
    misfit: Callable[[np.ndarray], np.ndarray], numbers: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Adjust the `free` numbers by Gauss-Newton steps, which start near their answer."""
    for _ in range(6):
        steps = np.diag(1e-7 * numbers)[free]
        misses = np.atleast_2d(misfit(np.vstack([numbers, numbers + steps]).T[..., None]))
        if not (misses.size and free.any() and np.isfinite(misses).all()):
            break
        move = np.linalg.lstsq((misses[1:] - misses[0]).T, -misses[0], rcond=1e-7)[0]
        numbers = numbers + move @ steps
        if np.abs(move @ (misses[1:] - misses[0])).max() < 0.01:
            break
    return numbers


def _are_exponents(node: Node, is_exponent: bool = False) -> Iterator[bool]:
    """Say of each fitted number whether it is an exponent."""
    if node.fitted:
        yield is_exponent
    for place, child in enumerate(node.children):
        yield from _are_exponents(child, node.kind == "^" and place == 1)


def _with_numbers(node: Node, numbers: Iterator[Any]) -> Node:
    if node.fitted:
        return node._replace(value=next(numbers))
    return node._replace(children=tuple(_with_numbers(child, numbers) for child in node.children))
