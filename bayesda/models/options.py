"""Checks of the plain options that specifications and functions take."""

from __future__ import annotations

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from bayesda.errors import BayesdaError


def name(option: str, value: Any) -> str:
    """Return a column's name."""
    if not isinstance(value, str) or not value:
        raise BayesdaError(f"{option} must be a column's name, not {value!r}.")
    return value


def names(option: str, values: Any) -> tuple[str, ...] | None:
    """Return distinct column names from a list, or from one name."""
    if values is None:
        return None
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    listed = tuple(str(name(f"Each of {option}", value)) for value in values)
    if repeated := [value for value in listed if listed.count(value) > 1]:
        raise BayesdaError(f"{option} lists {repeated[0]!r} more than once. List it once.")
    return listed


def number(option: str, value: Any) -> float:
    """Return a finite number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise BayesdaError(f"{option} must be a finite number, not {value!r}.")
    return float(value)


def positive(option: str, value: Any) -> float:
    """Return a number above zero."""
    if number(option, value) <= 0:
        raise BayesdaError(f"{option} must be above zero, not {value!r}.")
    return float(value)


def probability(option: str, value: Any) -> float:
    """Return a number strictly between zero and one."""
    if not 0 < number(option, value) < 1:
        raise BayesdaError(f"{option} must lie between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def tail(ci_prob: Any) -> float:
    """Return the probability on each side of an equal-tailed interval."""
    return (1 - probability("ci_prob", ci_prob)) / 2


def whole(option: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """Return a whole number in a range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise BayesdaError(f"{option} must be a whole number {span}, not {value!r}.")
    return int(value)
