"""The small grammars of option values, such as ``NAME=QUANTITY``."""

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from bayesda.errors import BayesdaError

type Pair = tuple[str, str]

ANSWERS: dict[str, bool | str] = {"auto": "auto", "yes": True, "no": False}
_CATEGORY = re.compile(r"(.+?)\s+for\s+([^=]+?)\s*=\s*(.+)")
_CALL = re.compile(r"(\w+)\s*\((.*)\)")


def pair(text: str) -> Pair:
    """Read ``NAME=VALUE``."""
    name, _, value = map(str.strip, text.partition("="))
    if not name or not value:
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def items(text: str) -> list[str]:
    """Split a list at its commas."""
    return [item for item in map(str.strip, text.split(",")) if item]


def number(text: str) -> float:
    """Read a decimal number, or a fraction such as ``2/5``."""
    try:
        value = float(Fraction(text)) if "/" in text else float(text)
    except (ValueError, ArithmeticError):
        value = math.nan
    if not math.isfinite(value):
        raise ArgumentTypeError(f"expected a number such as 0.4 or 2/5, not {text!r}")
    return value


def amount(text: str) -> float | str:
    """Read a number, or leave a quantity or a keyword as it is."""
    try:
        return number(text)
    except ArgumentTypeError:
        return text


def probability(text: str) -> float:
    """Read a number strictly between 0 and 1."""
    if not 0 < (value := number(text)) < 1:
        raise ArgumentTypeError(f"expected a probability such as 0.95, not {text!r}")
    return value


def whole(text: str, least: int = 0) -> int:
    """Read a whole number."""
    if not text.isdecimal() or int(text) < least:
        raise ArgumentTypeError(f"expected a whole number of at least {least}, not {text!r}")
    return int(text)


def count(text: str) -> int:
    """Read a whole number above zero."""
    return whole(text, 1)


def terms(text: str) -> int | str:
    """Read a number of terms, or ``auto``."""
    return text if text == "auto" else count(text)


def power(text: str) -> float | str:
    """Read a blending power, or how to infer it."""
    return text if text in ("infer", "positive", "negative") else number(text)


def signs(text: str) -> list[str]:
    """Read ``+,-``, ``+-`` or ``1,-1``."""
    if not re.fullmatch(r"(?:(?:[+-]1?|1)[, ]*)+", text):
        raise ArgumentTypeError(f"expected one sign a term, as in +,- and not {text!r}")
    return ["-" if sign[0] == "-" else "+" for sign in re.findall(r"[+-]1?|1", text)]


def tolerance(text: str) -> float | dict[str, float]:
    """Read one tolerance, or some by dimension as in ``length=0.1,time=0.02``."""
    if "=" not in text:
        return number(text)
    return {name: number(value) for name, value in map(pair, items(text))}


def pin(text: str) -> tuple[str, float | list[float | None]]:
    """Read ``NAME=EXPONENT``, or one exponent a term as in ``NAME=1/2,free``."""
    name, value = pair(text)
    if "," not in value:
        return name, number(value)
    return name, [None if item == "free" else number(item) for item in items(value)]


def prior(text: str) -> tuple[str, dict[str, Any]]:
    """Read ``NAME=Distribution(parameter=value, ...)``."""
    name, value = pair(text)
    if not (call := _CALL.fullmatch(value)) or not all("=" in item for item in items(call[2])):
        raise ArgumentTypeError(f"expected a form like sigma=HalfNormal(sigma=0.1), not {text!r}")
    return name, {"dist": call[1], **{k: number(v) for k, v in map(pair, items(call[2]))}}


def by_name[Value](option: str, pairs: Iterable[tuple[str, Value]]) -> dict[str, Value] | None:
    """Collect a repeated option, refusing to let one value silently replace another."""
    found: dict[str, Value] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise BayesdaError(f"{option} gives {name!r} two different values. Keep one.")
    return found or None


def constants(pairs: Iterable[Pair]) -> dict[str, Any] | None:
    """Collect ``NAME=QUANTITY`` and ``NAME=QUANTITY for COLUMN=CATEGORY``."""
    plain: list[tuple[str, Any]] = []
    lookups: dict[tuple[str, str], list[Pair]] = {}
    for name, value in pairs:
        if match := _CATEGORY.fullmatch(value):
            lookups.setdefault((name, match[2]), []).append((match[3], match[1]))
        else:
            plain.append((name, value))
    for (name, column), levels in lookups.items():
        plain.append((name, {column: by_name(f"--constant {name}", levels)}))
    return by_name("--constant", plain)
