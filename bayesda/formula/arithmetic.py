"""The operations of an expression, on SI values that carry their dimension."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from bayesda.data.dimension import Dimension
from bayesda.data.units import MAX_POWER, Unit, parse_unit
from bayesda.errors import BayesdaError
from bayesda.formula.tree import ARITHMETIC, COMPARISONS, Node, number, significant

_EQUAL = 1e-13  # so that 25.4 [mm] equals 1 [inch]


@dataclass(frozen=True)
class Value:
    """A part of an expression, evaluated.

    Attributes
    ----------
    si
        Its values, or None if it is text.
    tree
        How they are computed from the columns in SI, with every unit settled.
    unit
        The unit of the columns that it comes from, where that still applies.
    exact
        Its value, if it is arithmetic on bare numbers.
    labels
        Gives it as text, if it is a column or a quoted label.
    half_unit
        The unit of half of it: the mean of two Celsius columns is in Celsius, unlike their sum.
    """

    si: Any
    tree: Node
    dimension: Dimension = Dimension()  # noqa: RUF009 (immutable)
    unit: Unit | None = None
    exact: Fraction | None = None
    labels: Callable[[], np.ndarray] | None = None
    half_unit: Unit | None = None


class Checked(NamedTuple):
    """A function's arguments, made ready, and the dimension and unit of its result."""

    arguments: list[Value]
    dimension: Dimension = Dimension()
    unit: Unit | None = None


type Rule = Callable[[str, list[Value]], Checked]
"""Checks the arguments of the function of some name."""


def constant(value: float, unit: Unit | None = None) -> Value:
    """Return a bare number, or a quantity."""
    if unit is None:
        return Value(np.float64(value), number(value), exact=Fraction(repr(float(value))))
    si = unit.to_si(np.float64(value))
    return Value(si, number(si), unit.dimension, unit)


def numeric(value: Value) -> Value:
    """Refuse text."""
    if value.si is None:
        raise BayesdaError(f"{value.tree.text!r} is text, which only == and != can compare.")
    return value


def apply(operation: str, operands: list[Value]) -> Value:
    """Apply an operator."""
    if operation in ("==", "!=") and any(operand.si is None for operand in operands):
        return _compare_labels(operation, *operands)
    first, *rest = map(numeric, operands)
    if operation in COMPARISONS:
        return _compare(operation, first, *rest)
    if operation in ("and", "or", "not"):
        return _logic(operation, operands)
    if operation == "negate":
        return _multiply("*", constant(-1), first)
    if operation in ("+", "-"):
        return _add(operation, first, *rest)
    if operation in ("*", "/"):
        return _multiply(operation, first, *rest)
    return _power(first, *rest)


def dimensionless(name: str, operands: list[Value]) -> Checked:
    """The rule of a function of pure numbers."""
    for operand in map(numeric, operands):
        if operand.dimension:
            raise BayesdaError(
                f"{name} needs a dimensionless argument, not {operand.dimension}. Divide it by a "
                f"quantity such as 1 [{operand.dimension.si_unit}]."
            )
    return Checked(operands)


def angle(name: str, operands: list[Value]) -> Checked:
    """The rule of a function of radians."""
    return Checked([_in_terms_of(dimensionless(name, operands).arguments[0], parse_unit("rad"))])


def root(order: int) -> Rule:
    """Return the rule of a root."""
    return lambda _, values: Checked(values, numeric(values[0]).dimension ** Fraction(1, order))


def magnitude(name: str, operands: list[Value]) -> Checked:
    """The rule of a function that keeps its argument's dimension."""
    return Checked(operands, numeric(operands[0]).dimension, _linear(operands[0].unit))


def alike(name: str, operands: list[Value]) -> Checked:
    """The rule of a function that picks one of its arguments."""
    lead = max(map(numeric, operands), key=lambda value: (value.exact is None, bool(value.unit)))
    return Checked([_align(lead, value)[1] for value in operands], lead.dimension, lead.unit)


def choice(name: str, operands: list[Value]) -> Checked:
    """The rule of a function whose first argument picks one of the others."""
    if not is_truth(numeric(operands[0])):
        raise BayesdaError(f"{name} starts with a condition, as in {name}(x > 0, a, b).")
    picked = alike(name, operands[1:])
    return picked._replace(arguments=[operands[0], *picked.arguments])


def _combine(operation: str, left: Value, right: Value) -> Value:
    """Do the arithmetic alone."""
    si = ARITHMETIC[operation](left.si, right.si)
    return Value(si, Node(operation, (left.tree, right.tree)))


def _adjust(value: Value, operation: str, amount: float) -> Value:
    changed = _combine(operation, value, constant(amount))
    return replace(value, si=changed.si, tree=changed.tree)


def _linear(unit: Unit | None) -> Unit | None:
    return unit if unit and not unit.offset and not unit.decibel else None


def _exact(operation: str, left: Value, right: Value) -> Fraction | None:
    if left.exact is None or right.exact is None or (operation == "/" and not right.exact):
        return None
    return ARITHMETIC[operation](left.exact, right.exact)


def _multiply(operation: str, left: Value, right: Value) -> Value:
    unit = None  # a multiple of a column stays in its unit
    if right.exact is not None or (left.exact is not None and operation == "*"):
        unit = _linear(left.unit or right.unit)
        if (left.exact or right.exact) == (2 if operation == "/" else 0.5):
            unit = unit or left.half_unit or right.half_unit
    dimension = ARITHMETIC[operation](left.dimension, right.dimension)
    unit = unit if dimension or (unit and unit.radians) else None
    result, exact = _combine(operation, left, right), _exact(operation, left, right)
    return replace(result, dimension=dimension, unit=unit, exact=exact)


def _in_terms_of(value: Value, unit: Unit | None) -> Value:
    """Put 2π between revolutions and radians, where two such values meet."""
    if not (unit and value.unit and unit.turns != value.unit.turns):
        return value
    factor = unit.to_si(value.unit.convert(value.unit.from_si(1.0), unit))
    return _adjust(value, "*", significant(factor, 15))


def _check_same(left: Value, right: Value) -> None:
    if left.dimension != right.dimension:
        example = (left.dimension or right.dimension).si_unit
        bare = left.exact is not None or right.exact is not None
        remedy = f"Give the number a unit, as in 2 [{example}]." if bare else "Check the units."
        raise BayesdaError(
            f"cannot add, subtract or compare {left.dimension} and {right.dimension}. {remedy}"
        )


def _add(operation: str, left: Value, right: Value) -> Value:
    if left.unit and right.unit and left.unit.decibel and right.unit.decibel:
        level = _multiply("*" if operation == "+" else "/", left, right)  # levels add as logarithms
        if not level.dimension:
            return replace(level, unit=parse_unit("dB"))
        return replace(level, unit=left.unit if level.dimension == left.dimension else None)
    _check_same(left, right)
    right = _in_terms_of(right, left.unit)
    offsets = [value.unit.offset if value.unit else 0 for value in (left, right)]
    result, unit = replace(_combine(operation, left, right), dimension=left.dimension), None
    if operation == "+" and all(offsets) and np.ndim(right.si) == 0:
        result, unit = _adjust(result, "-", offsets[1]), left.unit  # T + 5 [degC] is a step
    elif operation == "+" and all(offsets):
        return replace(result, half_unit=left.unit)
    elif operation == "-" and all(offsets) and left.unit and "temperature" in left.dimension:
        unit = left.unit.step
    elif left.unit and right.unit:
        unit = left.unit if right.unit.is_difference else _linear(left.unit)
    return replace(result, unit=unit, exact=_exact(operation, left, right))


def _power(base: Value, power: Value) -> Value:
    if power.dimension:
        raise BayesdaError(f"a power must be dimensionless, not {power.dimension}.")
    result = _combine("^", base, power)
    if not base.dimension:
        bare = base.exact is not None and power.exact is not None and np.isfinite(result.si)
        return replace(result, exact=constant(result.si).exact if bare else None)
    if power.exact is None or abs(power.exact) > MAX_POWER:
        raise BayesdaError(
            f"a quantity of dimension {base.dimension} can only be raised to a plain number "
            f"within ±{MAX_POWER}, such as 2 or (1/3)."
        )
    return replace(result, dimension=base.dimension**power.exact)


def _align(left: Value, right: Value) -> tuple[Value, Value]:
    """Make two values comparable. A bare number is in the unit of what it is compared with."""

    def adopt(bare: Value, other: Value) -> Value:
        if bare.exact is not None and other.unit:
            return constant(bare.si, other.unit)
        return replace(bare, dimension=other.dimension) if bare.exact == 0 else bare

    left, right = adopt(left, right), adopt(right, left)
    _check_same(left, right)
    if left.unit and right.unit and left.unit.is_difference and np.ndim(right.si) == 0:
        right = _adjust(right, "-", right.unit.offset)  # dT > 5 [degC]
    return left, _in_terms_of(right, left.unit)


def _condition(operation: str, operands: list[Value], holds: Any, unknown: Any) -> Value:
    tree = Node(operation, tuple(operand.tree for operand in operands))
    return Value(np.where(unknown, np.nan, holds), tree)


def _as_read(limit: Value, other: Value) -> Value:
    """Give a limit the very bits of a cell that equals it, since SymPy compares exactly."""
    if np.ndim(limit.si) or not (other.unit and other.tree.kind == "name"):
        return limit
    cell = significant(other.unit.from_si(limit.si), 14)
    return constant(cell, other.unit) if np.isfinite(cell) else limit


def _compare(operation: str, left: Value, right: Value) -> Value:
    left, right = _align(left, right)
    equal = np.isclose(left.si, right.si, rtol=_EQUAL, atol=0)
    sign = np.where(equal, 0, np.sign(left.si - right.si))
    sides = [_as_read(left, right), _as_read(right, left)]
    return _condition(operation, sides, COMPARISONS[operation](sign, 0), np.isnan(sign))


def _compare_labels(operation: str, left: Value, right: Value) -> Value:
    def labels(value: Value) -> np.ndarray:
        if value.labels:
            return value.labels()
        if value.exact is None:
            raise BayesdaError("text can only be compared with a column or a quoted label.")
        return np.array(f"{float(value.si):.15g}")

    def comparable(value: Value, other: Value) -> Value:
        """Make a number a label beside text, and a label a number beside a column of numbers."""
        if value.exact is not None:
            return replace(value, tree=Node("text", text=str(labels(value))))
        if value.tree.kind == "text" and other.unit:
            with suppress(ValueError):
                return constant(float(value.tree.text), other.unit)
        return value

    first, second = labels(left), labels(right)
    holds, unknown = (first == second) == (operation == "=="), (first == "") | (second == "")
    return _condition(operation, [comparable(left, right), comparable(right, left)], holds, unknown)


def _logic(operation: str, operands: list[Value]) -> Value:
    """Three-valued logic, in which NaN is unknown."""
    if not all(map(is_truth, operands)):
        raise BayesdaError(f"{operation!r} joins conditions, such as x > 0, not other numbers.")
    if operation == "not":
        return _condition(operation, operands, 1 - operands[0].si, False)
    values = np.array(np.broadcast_arrays(*(operand.si for operand in operands)))
    decisive = operation == "or"
    settled = (values == decisive).any(axis=0)
    unknown = ~settled & np.isnan(values).any(axis=0)
    return _condition(operation, operands, settled == decisive, unknown)


def is_truth(value: Value) -> bool:
    """Whether a value is a condition or a 0/1 flag."""
    return not value.dimension and bool(np.all(np.isin(value.si, (0, 1)) | np.isnan(value.si)))
