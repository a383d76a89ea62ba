"""Units as engineers type them. The text is parsed here and is never run as code."""

import math
import re
import unicodedata
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from bayesda.data import symbols
from bayesda.data.dimension import Dimension, as_fraction
from bayesda.errors import BayesdaError

MAX_UNIT_LENGTH = 200
MAX_POWER = 100
MAX_NESTING = 10


@dataclass(frozen=True)
class Unit:
    """A unit, with ``SI = scale * value + offset``.

    Attributes
    ----------
    text
        As typed; empty if there is none.
    decibel
        If true, ``SI = scale * 10 ** (value / 10)``.
    radians, turns
        The powers of the radian and of the revolution. Both count as 1 in SI, so 1200 rpm is
        20 Hz, and `convert` puts 2π between rad/s and Hz.
    note
        How a doubtful spelling was understood; empty if there was no doubt.
    """

    text: str = ""
    dimension: Dimension = Dimension()  # noqa: RUF009 (immutable)
    scale: float = 1.0
    offset: float = 0.0
    decibel: bool = False
    radians: Fraction = Fraction(0)
    turns: Fraction = Fraction(0)
    note: str = ""

    def __str__(self) -> str:
        return self.text

    @classmethod
    def si(cls, dimension: Dimension) -> "Unit":
        """The coherent SI unit of a dimension."""
        return cls(dimension.si_unit, dimension)

    @property
    def is_difference(self) -> bool:
        """Whether this is a temperature difference, such as ``delta_degC``."""
        return self.text.lower().startswith(("delta", "δ"))

    @property
    def step(self) -> "Unit":
        """For Celsius or Fahrenheit, the unit of a difference between two temperatures."""
        return parse_unit("delta_degC" if self.scale == 1 else "delta_degF")

    def to_si(self, values: Any) -> Any:
        """Convert values in this unit to SI. They come back as they are if nothing changes."""
        if self.decibel:
            with np.errstate(over="ignore"):
                values = np.power(10.0, values / 10)
        if self.scale != 1:
            values = values * self.scale
        return values + self.offset if self.offset else values

    def from_si(self, values: Any) -> Any:
        """Convert values in SI to this unit."""
        if self.offset:
            values = values - self.offset
        if self.scale != 1:
            values = values / self.scale
        if self.decibel:
            with np.errstate(divide="ignore", invalid="ignore"):
                return 10 * np.log10(values)
        return values

    def convert(self, values: Any, target: "Unit", name: str = "The value") -> Any:
        """Convert values to another unit of the same quantity, which `name` names in errors."""
        if self == target:
            return values
        start = f"{name} is in {self.text or 'no unit'}"
        wanted = target.text or "a plain number"
        if self.dimension != target.dimension:
            raise BayesdaError(
                f"{start} ({self.dimension}), which cannot be converted to {wanted} "
                f"({target.dimension}). Correct the unit."
            )
        if (self.offset and target.is_difference) or (target.offset and self.is_difference):
            raise BayesdaError(
                f"{start}, but {wanted} is needed: one is a temperature and the other a "
                f"temperature difference. Give it in {wanted}."
            )
        si = self.to_si(values)
        if self.radians + self.turns == target.radians + target.turns:
            si = si * math.tau ** float(self.turns - target.turns)
        return target.from_si(si)


_SUPERSCRIPTS = re.compile("[⁺⁻]?[⁰¹²³⁴-⁹]+")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[−–—‐]", "-"),
        (r"[⁄∕]|\bper\b", "/"),
        (r"\*\*", "^"),
        (r"[·⋅∙•×]", "*"),
        (r"[\[{]", "("),
        (r"[\]}]", ")"),
        ("∆", "Δ"),
        (r"(?:°|\b(?i:deg(?:rees?)?)[ ._]?) ?(?i:(c)(?:elsius)?|(f)(?:ahrenheit)?|([kr]))\b",
         lambda match: " deg" + "".join(filter(None, match.groups())).upper()),
        (r"\boC\b", "degC"),
        (r"(?:\bdelta[ _]*|Δ ?)(?:deg)?([CF])\b", r"delta_deg\1"),
        (r"(?:\bdelta[ _]*|Δ ?)(?:deg)?K\b", "K"),
        (r"\b(mm|cm|m|in|ft)\.?[ _]?(?:H2O|Aq|(?i:w\.?[cg]\b\.?))", r"(\1 Aq)"),
        (r"\b(?:square |sq[. ]*+)([a-z]+)", r"\1^2"),
        (r"\b(?:cu[. ]|cubic) ?([a-z]+)", r"\1^3"),
        (r"\b(?:wt|vol|mol|at|mass)\.? ?-?%|% ?(?:RH|wt|vol|w/w|v/v)\b", "%"),
        (r"\b(psi|bar|kPa|MPa) ?\(([ag])\)", r"\1\2"),
        (r"^dB ?\(?(?:[ACZ]|SPL)\)?$|^decibel$", "dB"),
        (r"√ ?(\w+)|\bsqrt\((\w+)\)", r" \1\2^0.5"),
        (r"^[x*] ?(?=10)", ""),
    ]
]  # fmt: skip
_DECIMAL = r"\d+(?:\.\d+)?"
_FRACTION = rf"[-+]?{_DECIMAL}(?:/[1-9]\d*(?![\w.]))?"
_WORD = re.compile(r"g_?0\b|[%‰°$€£]|[^\W\d]+")
_NUMBER = re.compile(rf"{_DECIMAL}(?:[eE][-+]?\d{{1,3}})?")
_POWER = re.compile(rf" ?\^ ?(?:\( ?({_FRACTION}) ?\)|({_FRACTION}))|(-?{_DECIMAL})")
_SEPARATORS = re.compile(r"(?:[ *]|[.-](?!\d))*")

# Whole units that do not mean what their parts say: factors -> (meaning, or None; the choices).
_IDIOMS = {
    "lb^1 in^-2": ("lbf/in2", "pounds of force per square inch"),
    "kg^1 cm^-2": ("kgf/cm2", "kilograms of force per square centimetre"),
    "ft^1 lb^1": ("ft lbf", "foot pounds of force"),
    "lb^1 ft^1": ("ft lbf", "foot pounds of force"),
    "in^1 lb^1": ("in lbf", "inch pounds of force"),
    "lb^1 in^1": ("in lbf", "inch pounds of force"),
    "W^1 mK^-1": ("W/(m K)", "W/(m K)"),
    "mW^1 mK^-1": ("mW/(m K)", "mW/(m K)"),
    "kW^1 mK^-1": ("kW/(m K)", "kW/(m K)"),
    "kg^1 ms^-1": (None, "kg/(m s), kg m/s or kg/millisecond"),
    "kg^1 ms^-2": (None, "kg/(m s^2) or kg m/s^2"),
    "ms^-1": (None, "m/s or 1/millisecond"),
    "ms^-2": (None, "m/s^2 or 1/millisecond^2"),
    "lb^1 ft^-2": (None, "lbf/ft^2 (a pressure) or lbm/ft^2"),
}
_GAUGE = {"psig": "psi", "barg": "bar", "mbarg": "mbar", "kpag": "kPa", "mpag": "MPa"}
_DECIBELS = {"dB": "", "dBm": "mW", "dBW": "W"}
_ZEROS = {"delta_degC": 273.15, "delta_degF": 459.67 * 5 / 9}

type _Factors = list[tuple[str | float, Fraction]]


class UnitError(BayesdaError):
    """A unit that cannot be read. `ambiguous` is true if it is a unit with several meanings."""

    ambiguous = False


def _ambiguous(word: str, choices: str) -> UnitError:
    error = UnitError(f"{word!r} is ambiguous. Write {choices}.")
    error.ambiguous = True
    return error


def _normalise(text: str) -> str:
    text = _SUPERSCRIPTS.sub(r"^\g<0>", text.replace("º", "°").replace("˚", "°"))
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)  # type: ignore[call-overload]
    return text.strip()


def _split(text: str, position: int = 0, depth: int = 0) -> tuple[_Factors, int]:
    """Read factors up to the closing bracket. Everything after a slash is the denominator."""
    factors: _Factors = []
    sign, dangling = 1, False
    while True:
        position = _SEPARATORS.match(text, position).end()  # type: ignore[union-attr]
        mark = text[position : position + 1]
        if mark in ("", ")"):
            if dangling or bool(mark) != bool(depth):
                raise UnitError("a bracket or a slash has nothing to match it.")
            return factors, position + 1
        if mark == "/" and not dangling:
            sign, dangling, position = -1, True, position + 1
            continue
        inner: _Factors
        if mark == "(" and depth < MAX_NESTING:
            inner, position = _split(text, position + 1, depth + 1)
        elif word := _WORD.match(text, position):
            inner, position = [(word[0].replace("g_0", "g0"), Fraction(1))], word.end()
        elif (number := _NUMBER.match(text, position)) and (dangling or not factors):
            inner, position = [(float(number[0]), Fraction(1))], number.end()
        else:
            raise UnitError(f"{text[position:]!r} is not understood. Write it like kg/(m s^2).")
        power = Fraction(1)
        if raised := _POWER.match(text, position):
            top, _, bottom = "".join(filter(None, raised.groups())).partition("/")
            power, position = as_fraction(top) / int(bottom or 1), raised.end()
        if len(inner) == 1 and mark != "(" and (pair := _run_together(inner[0][0])):
            factors.append((pair[0], Fraction(sign)))  # in kgm-3, the power is the metre's alone
            inner = [(pair[1], Fraction(1))]
        factors += [(base, own * power * sign) for base, own in inner]
        dangling = False


def _run_together(word: str | float) -> tuple[str, str] | None:
    if not isinstance(word, str) or word in symbols.DEFINITIONS or word in symbols.AMBIGUOUS:
        return None
    return None if word.lower() in symbols.SPELLINGS else symbols.RUN_TOGETHER.get(word)


def _multiply(factors: _Factors, dimensions: tuple[str, ...]) -> Unit:
    product = Unit()
    for base, power in factors:
        if abs(power) > MAX_POWER:
            raise UnitError(f"powers are limited to ±{MAX_POWER}.")
        unit = Unit(scale=base) if isinstance(base, float) else _word(base, dimensions)
        with np.errstate(all="ignore"):
            scale = float(product.scale * np.float64(unit.scale) ** float(power))
        product = Unit(
            dimension=product.dimension * unit.dimension**power,
            scale=scale,
            radians=product.radians + unit.radians * power,
            turns=product.turns + unit.turns * power,
            note=product.note or unit.note,
        )
    if not 0 < product.scale < math.inf:
        raise UnitError("its size is zero or beyond floating-point numbers.")
    return product


def _defined(size: float, text: str) -> Unit:
    return _multiply([(float(size), Fraction(1)), *_split(text)[0]], ())


@lru_cache(maxsize=1024)
def _word(word: str, dimensions: tuple[str, ...]) -> Unit:
    if word in dimensions or word in symbols.CURRENCIES:
        return Unit(dimension=Dimension({word: 1}))
    if word in symbols.ROOTS:
        return Unit(dimension=Dimension({symbols.ROOTS[word]: 1}))
    if word == "radian":
        return Unit(radians=Fraction(1))
    if word == "rev":
        return Unit(turns=Fraction(1))
    if word in symbols.AMBIGUOUS:
        raise _ambiguous(word, symbols.AMBIGUOUS[word])
    if word in symbols.DEFINITIONS:
        return _defined(*symbols.DEFINITIONS[word])
    if word in symbols.ASSUMED:
        meaning, said = symbols.ASSUMED[word]
        return replace(_defined(1, meaning), note=f"{word} is read as {said}")
    spelling = symbols.EXACT_SPELLINGS.get(word, symbols.SPELLINGS.get(word.lower()))
    if spelling is not None:
        return _defined(1, spelling)
    if word[0] in "kM" and (word[1:] in dimensions or word[1:] in symbols.CURRENCIES):
        return replace(_word(word[1:], dimensions), scale=1e3 if word[0] == "k" else 1e6)
    if found := symbols.look_up(word):
        scale, dimension, radians = found
        turns = Fraction(word.lower().endswith("hertz"))
        return Unit(dimension=dimension, scale=scale, radians=radians, turns=turns)
    raise UnitError(
        f"{word!r} is not a known unit. Check its spelling and case, write - for no unit, or "
        f"declare a new base dimension with read(..., dimensions=[{word!r}])."
    )


def _interpret(text: str, dimensions: tuple[str, ...]) -> Unit:
    if text in ("", "-", "--", "/", "#"):
        return Unit()
    if text in _DECIBELS:
        note = "decibels are a logarithm already, so the law is for the ratio 10^(dB/10)"
        return replace(_defined(1, _DECIBELS[text]), decibel=True, note=note)
    if text.lower() in _GAUGE:
        note = "a gauge pressure, made absolute by adding 101.325 kPa"
        return replace(_defined(1, _GAUGE[text.lower()]), offset=symbols.ATMOSPHERE, note=note)
    factors = _split(text)[0]
    if idiom := _IDIOMS.get(" ".join(f"{base}^{power}" for base, power in factors)):
        if idiom[0] is None:
            raise _ambiguous(text, idiom[1])
        return replace(_defined(1, idiom[0]), note=f"read as {idiom[1]}")
    unit = _multiply(factors, dimensions)
    if len(factors) == 1 and factors[0][1] == 1:
        word = str(factors[0][0])
        step = symbols.SPELLINGS.get(word.lower(), word)
        if step in _ZEROS and word.startswith("delta"):
            return replace(unit, note="a temperature difference")
        if step in _ZEROS:
            note = f"an absolute temperature, converted to kelvin (write {step} for a difference)"
            return replace(unit, offset=_ZEROS[step], note=note)
    if unit.turns and "hz" not in text.lower() and unit.dimension:
        return replace(unit, note="counts revolutions, not radians (60 rpm is 1 Hz)")
    return unit


@lru_cache(maxsize=1024)
def _parse(text: str, dimensions: tuple[str, ...]) -> Unit:
    try:
        return replace(_interpret(_normalise(text), dimensions), text=text)
    except UnitError as error:
        error.args = (f"Cannot read the unit {text!r}: {error}",)
        raise


def parse_unit(text: Any, dimensions: tuple[str, ...] = ()) -> Unit:
    """Read a unit as an engineer means it.

    Parameters
    ----------
    text
        Such as ``"kg/m3"``, ``"W/m K"`` or ``"Pa s^0.7"``; or a Pint unit.
    dimensions
        Words that are base dimensions of their own, such as ``("sheep",)``.

    Examples
    --------
    >>> str(parse_unit("W/m K").dimension)
    'L M T^-3 Θ^-1'
    """
    if isinstance(text, Unit):
        return text
    if type(text).__module__.startswith("pint") and hasattr(text, "dimensionality"):
        return _from_pint(text, dimensions)
    if not isinstance(text, str):
        raise UnitError(f"A unit must be text such as 'm/s', not {text!r}.")
    if len(text) > MAX_UNIT_LENGTH:
        raise UnitError(
            f"The unit {text[:20]!r}... has {len(text):,} characters; the limit is "
            f"{MAX_UNIT_LENGTH}."
        )
    return _parse(text.strip(), tuple(dimensions))


def _from_pint(unit: Any, dimensions: tuple[str, ...]) -> Unit:
    """Go by Pint's full names, and show its symbols wherever they mean the same here."""
    full = parse_unit(format(unit, "C"), dimensions)
    try:
        short = parse_unit(format(unit, "~C") or "-", dimensions)
    except UnitError:
        return full
    same = short.dimension == full.dimension and math.isclose(short.scale, full.scale)
    return short if same else full


def is_quantity(value: Any) -> bool:
    """Whether a value is a Pint quantity, without importing Pint."""
    return hasattr(type(value), "magnitude") and hasattr(type(value), "units")


_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![\d,.]) *(.*)", re.DOTALL)


def parse_quantity(quantity: Any, dimensions: tuple[str, ...] = ()) -> tuple[float, Unit]:
    """Split ``"1.25 kg/m^3"``, a plain number or a Pint quantity into its value and its unit."""
    value, unit = math.nan, Unit()
    if is_quantity(quantity) and np.ndim(quantity.magnitude) == 0:
        value, unit = float(quantity.magnitude), parse_unit(quantity.units, dimensions)
    elif isinstance(quantity, Real):
        value = float(quantity)
    elif isinstance(quantity, str):
        match = _QUANTITY.match(quantity.strip().replace("−", "-"))
        if match and not re.match(r"\d{3}\b|\^|/ ?\d", match[2]):
            text = match[2][1:-1] if re.fullmatch(r"\[.*\]", match[2]) else match[2]
            value, unit = float(match[1]), parse_unit(text, dimensions)
    if not math.isfinite(value):
        raise BayesdaError(
            f"Cannot read {quantity!r:.80} as a quantity. Write one finite number, with a decimal "
            "point and no separators, and then its unit, as in '1.25 kg/m^3'."
        )
    return value, unit
