"""The operations of an expression, on SI values that carry their dimension."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from bayesda.data.dimension import Dimension
from bayesda.data.units import MAX_POWER, Unit, parse_unit
from bayesda.errors import BayesdaError

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sqrt": np.sqrt, "cbrt": np.cbrt, "abs": np.abs, "min": np.minimum, "max": np.maximum,
    "exp": np.exp, "log": np.log, "ln": np.log, "log10": np.log10, "log2": np.log2,
    "sin": np.sin, "cos": np.cos, "tan": np.tan,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "arcsin": np.arcsin, "arccos": np.arccos, "arctan": np.arctan,
    "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
}  # fmt: skip

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
# The signs of left - right for which each comparison holds.
_COMPARISONS = {"<": [-1], "<=": [-1, 0], ">": [1], ">=": [0, 1], "==": [0], "!=": [-1, 1]}
_EQUAL = 1e-13  # so that 25.4 [mm] equals 1 [inch]


@dataclass(frozen=True)
class Value:
    """A part of an expression, evaluated.

    Attributes
    ----------
    si
        Its values, or None if it is text.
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
    dimension: Dimension = Dimension()  # noqa: RUF009 (immutable)
    unit: Unit | None = None
    exact: Fraction | None = None
    labels: Callable[[], np.ndarray] | None = None
    name: str = ""
    is_condition: bool = False
    half_unit: Unit | None = None


def numeric(value: Value) -> Value:
    """Refuse text."""
    if value.si is None:
        raise BayesdaError(f"{value.name!r} is text, which can only be compared with == or !=.")
    return value


def apply(operation: str, operands: list[Value]) -> Value:
    """Apply an operator or a function."""
    if operation in ("==", "!=") and any(operand.si is None for operand in operands):
        return _compare_labels(operation, *operands)
    first, *rest = map(numeric, operands)
    if operation in _COMPARISONS:
        return _compare(operation, first, *rest)
    if operation in ("and", "or", "not"):
        return _logic(operation, operands)
    if operation == "negate":
        return _multiply("*", Value(np.float64(-1), exact=Fraction(-1)), first)
    if operation in ("+", "-"):
        return _add(operation, first, *rest)
    if operation in ("*", "/"):
        return _multiply(operation, first, *rest)
    if operation == "^":
        return _power(first, *rest)
    function = FUNCTIONS[operation]
    if operation in ("min", "max"):
        pairs = (_align(first, other)[1].si for other in rest)
        start = _align(first, rest[0])[0]
        return Value(reduce(function, pairs, start.si), start.dimension, start.unit)
    if operation == "abs":
        return Value(function(first.si), first.dimension, _linear(first.unit))
    if operation in ("sqrt", "cbrt"):
        return Value(function(first.si), first.dimension ** Fraction(1, 2 + (operation == "cbrt")))
    if first.dimension:
        raise BayesdaError(
            f"{operation} needs a dimensionless argument, not {first.dimension}. Divide it by a "
            f"quantity such as 1 [{first.dimension.si_unit}]."
        )
    if operation in ("sin", "cos", "tan") and first.unit:
        return Value(function(first.unit.convert(first.unit.from_si(first.si), parse_unit("rad"))))
    return Value(function(first.si))


def _linear(unit: Unit | None) -> Unit | None:
    return unit if unit and not unit.offset and not unit.decibel else None


def _exact(operation: str, left: Value, right: Value) -> Fraction | None:
    if left.exact is None or right.exact is None or (operation == "/" and not right.exact):
        return None
    return _ARITHMETIC[operation](left.exact, right.exact)


def _multiply(operation: str, left: Value, right: Value) -> Value:
    function = _ARITHMETIC[operation]
    unit = None  # a multiple of a column stays in its unit
    if right.exact is not None or (left.exact is not None and operation == "*"):
        unit = _linear(left.unit or right.unit)
        if (left.exact or right.exact) == (2 if operation == "/" else 0.5):
            unit = unit or left.half_unit or right.half_unit
    dimension = function(left.dimension, right.dimension)
    unit = unit if dimension or (unit and unit.radians) else None
    return Value(function(left.si, right.si), dimension, unit, _exact(operation, left, right))


def _in_terms_of(value: Value, unit: Unit | None) -> Value:
    """Put 2π between revolutions and radians, where two such values meet."""
    if not (unit and value.unit and unit.turns != value.unit.turns):
        return value
    return replace(value, si=unit.to_si(value.unit.convert(value.unit.from_si(value.si), unit)))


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
    si, unit = _ARITHMETIC[operation](left.si, right.si), None
    if operation == "+" and all(offsets) and np.ndim(right.si) == 0:
        si, unit = si - offsets[1], left.unit  # in T + 5 [degC], the 5 degrees are a step
    elif operation == "+" and all(offsets):
        return Value(si, left.dimension, half_unit=left.unit)
    elif operation == "-" and all(offsets) and left.unit and "temperature" in left.dimension:
        unit = left.unit.step
    elif left.unit and right.unit:
        unit = left.unit if right.unit.is_difference else _linear(left.unit)
    return Value(si, left.dimension, unit, _exact(operation, left, right))


def _power(base: Value, power: Value) -> Value:
    if power.dimension:
        raise BayesdaError(f"a power must be dimensionless, not {power.dimension}.")
    si = np.power(base.si, power.si)
    if not base.dimension:
        bare = base.exact is not None and power.exact is not None and np.isfinite(si)
        return Value(si, exact=Fraction(repr(float(si))) if bare else None)
    if power.exact is None or abs(power.exact) > MAX_POWER:
        raise BayesdaError(
            f"a quantity of dimension {base.dimension} can only be raised to a plain number "
            f"within ±{MAX_POWER}, such as 2 or (1/3)."
        )
    return Value(si, base.dimension**power.exact)


def _align(left: Value, right: Value) -> tuple[Value, Value]:
    """Make two values comparable. A bare number is in the unit of what it is compared with."""

    def adopt(number: Value, other: Value) -> Value:
        if number.exact is not None and other.unit:
            return Value(other.unit.to_si(number.si), other.dimension, other.unit)
        return replace(number, dimension=other.dimension) if number.exact == 0 else number

    left, right = adopt(left, right), adopt(right, left)
    _check_same(left, right)
    if left.unit and right.unit and left.unit.is_difference and np.ndim(right.si) == 0:
        right = replace(right, si=right.si - right.unit.offset)  # dT > 5 [degC]
    return left, _in_terms_of(right, left.unit)


def _condition(holds: Any, unknown: Any) -> Value:
    return Value(np.where(unknown, np.nan, holds), is_condition=True)


def _compare(operation: str, left: Value, right: Value) -> Value:
    left, right = _align(left, right)
    equal = np.isclose(left.si, right.si, rtol=_EQUAL, atol=0)
    sign = np.where(equal, 0, np.sign(left.si - right.si))
    return _condition(np.isin(sign, _COMPARISONS[operation]), np.isnan(sign))


def _compare_labels(operation: str, left: Value, right: Value) -> Value:
    def labels(value: Value) -> np.ndarray:
        if value.labels:
            return value.labels()
        if value.exact is None:
            raise BayesdaError("text can only be compared with a column or a quoted label.")
        return np.array(f"{float(value.si):.15g}")

    first, second = labels(left), labels(right)
    return _condition((first == second) == (operation == "=="), (first == "") | (second == ""))


def _logic(operation: str, operands: list[Value]) -> Value:
    """Three-valued logic, in which NaN is unknown."""
    if not all(map(is_truth, operands)):
        raise BayesdaError(f"{operation!r} joins conditions, such as x > 0, not other numbers.")
    if operation == "not":
        return Value(1 - operands[0].si, is_condition=True)
    values = np.array(np.broadcast_arrays(*(operand.si for operand in operands)))
    decisive = operation == "or"
    settled = (values == decisive).any(axis=0)
    return _condition(settled == decisive, ~settled & np.isnan(values).any(axis=0))


def is_truth(value: Value) -> bool:
    """Whether a value is a condition or a 0/1 flag."""
    if value.is_condition:
        return True
    return not value.dimension and bool(np.all(np.isin(value.si, (0, 1)) | np.isnan(value.si)))
