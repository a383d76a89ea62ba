"""Units as engineers type them. The text is parsed here and is never run as code."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bayesda.data import foreign, phrases, symbols
from bayesda.data.dimension import Dimension, as_fraction
from bayesda.errors import BayesdaError

MAX_UNIT_LENGTH = 200
MAX_POWER = 100
MAX_NESTING = 10
_NO_UNIT = {*"-−–—/#1", "--", "dimensionless", "unitless", "none"}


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
    gas_state
        For a normal or standard volume of gas, the temperature at which it is counted.
    fault
        Why the column's unit is unknown, if it is. Its values then have no size in SI.
    """

    text: str = ""
    dimension: Dimension = Dimension()  # noqa: RUF009 (immutable)
    scale: float = 1.0
    offset: float = 0.0
    decibel: bool = False
    radians: Fraction = Fraction(0)
    turns: Fraction = Fraction(0)
    note: str = ""
    gas_state: str = ""
    fault: str = ""

    def __str__(self) -> str:
        """The unit for a reader: with ``^`` for powers, and empty for a mark that means none."""
        return "" if self.text.lower() in _NO_UNIT else re.sub(r" ?\*\* ?", "^", self.text)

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
        if self.fault:
            raise BayesdaError(self.fault)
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
        if self.fault:
            raise BayesdaError(self.fault)
        start = f"{name} is in {str(self) or 'no unit'}"
        wanted = str(target) or "a plain number"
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
        if self.gas_state and target.gas_state and self.gas_state != target.gas_state:
            raise BayesdaError(
                f"{start}, which counts gas at {self.gas_state}, but {wanted} counts it at "
                f"{target.gas_state}. Give it in {wanted}."
            )
        si = self.to_si(values)
        if self.radians + self.turns == target.radians + target.turns:
            si = si * math.tau ** float(self.turns - target.turns)
        return target.from_si(si)


_DECIMAL = r"\d+(?:\.\d+)?"
_SIGNED = rf"[-+]?{_DECIMAL}"
_OVER = r"(?:/[2-9](?![\w.]))?"  # m1/3 is a cube root, but m3/100 km is a ratio
_WORD = re.compile(r"g_?0\b|[%‰°$€£]|[^\W\d]+")
_NUMBER = re.compile(rf"{_DECIMAL}(?:[eE][-+]?\d{{1,3}})?")
_POWER = re.compile(
    rf" ?\^ ?(?:\( ?({_SIGNED}(?:/[1-9]\d*)?) ?\)|({_SIGNED}{_OVER}))|(-?{_DECIMAL}{_OVER})"
)
_SEPARATORS = re.compile(r"(?:[ *]|[.-](?!\d))*")
_DECIBELS = {"dB": "", "dBm": "mW", "dBW": "W"}
_ZEROS = {"delta_degC": 273.15, "delta_degF": 459.67 * 5 / 9}


class _Factor(NamedTuple):
    base: str | float
    power: Fraction


class UnitError(BayesdaError):
    """A unit that cannot be read. `ambiguous` is the part with several meanings, if any."""

    ambiguous = ""


def _ambiguous(word: str, choices: str) -> UnitError:
    error = UnitError(f"{word!r} is ambiguous. Write {choices}.")
    error.ambiguous = word
    return error


def _split(text: str, position: int = 0, depth: int = 0) -> tuple[list[_Factor], int]:
    """Read factors up to the closing bracket. Everything after a slash is the denominator."""
    factors: list[_Factor] = []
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
        if mark == "(" and depth < MAX_NESTING:
            inner, position = _split(text, position + 1, depth + 1)
        elif word := _WORD.match(text, position):
            inner, position = [_Factor(word[0].replace("g_0", "g0"), Fraction(1))], word.end()
        elif (number := _NUMBER.match(text, position)) and (dangling or not factors):
            inner, position = [_Factor(float(number[0]), Fraction(1))], number.end()
        else:
            raise UnitError(f"{text[position:]!r} is not understood. Write it like kg/(m s^2).")
        power = Fraction(1)
        if raised := _POWER.match(text, position):
            top, _, bottom = "".join(filter(None, raised.groups())).partition("/")
            power, position = as_fraction(top) / int(bottom or 1), raised.end()
        if sign < 0 and power < 0:
            raise UnitError("it has both a slash and a negative power. Keep one of them.")
        pairs = symbols.RUN_TOGETHER | symbols.RATIOS if power < 0 else symbols.RUN_TOGETHER
        if mark != "(" and (pair := pairs.get(str(inner[0].base))):
            factors.append(_Factor(pair[0], Fraction(sign)))  # in kgm-3, the power is the metre's
            inner = [_Factor(pair[1], Fraction(1))]
        factors += [_Factor(base, own * power * sign) for base, own in inner]
        dangling = False


def _multiply(factors: list[_Factor], dimensions: tuple[str, ...]) -> Unit:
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
            gas_state=product.gas_state or unit.gas_state,
        )
    if not 0 < product.scale < math.inf:
        raise UnitError("its size is zero or beyond floating-point numbers.")
    return product


def _defined(size: float, text: str) -> Unit:
    return _multiply([_Factor(float(size), Fraction(1)), *_split(text)[0]], ())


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
    if state := symbols.GAS_STATES.get(word):
        note = "a volume of gas at its reference state, not at the actual pressure and temperature"
        return replace(_defined(*symbols.DEFINITIONS[word]), gas_state=state, note=note)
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
    if text.endswith(" gauge"):
        note = "a gauge pressure, made absolute by adding 101.325 kPa"
        unit = _interpret(text.removesuffix(" gauge"), dimensions)
        return replace(unit, offset=symbols.ATMOSPHERE, note=note)
    factors = _split(text)[0]
    written, note = " ".join(f"{base}^{power}" for base, power in factors), ""
    for pattern, meaning, said in phrases.IDIOMS:
        if re.search(pattern, written):
            written, note = re.sub(pattern, meaning, written), f"read as {said}"
    for pattern, choices in phrases.UNCLEAR.items():
        if re.search(pattern, written):
            raise _ambiguous(text, choices)
    if note:
        parts = (part.partition("^") for part in written.split())
        factors = [_Factor(float(b) if b[0].isdigit() else b, Fraction(p)) for b, _, p in parts]
        return replace(_multiply(factors, dimensions), note=note)
    unit = _multiply(factors, dimensions)
    if len(factors) == 1 and factors[0].power == 1:
        word = str(factors[0].base)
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
        return replace(_interpret(phrases.normalise(text), dimensions), text=text)
    except UnitError as error:
        error.args = (f"Cannot read the unit {text!r}: {error}",)
        raise


def parse_unit(text: Any, dimensions: tuple[str, ...] = ()) -> Unit:
    """Read a unit as an engineer means it.

    Parameters
    ----------
    text
        Such as ``"kg/m3"``, ``"W/m K"`` or ``"Pa s^0.7"``; or a unit of Pint, astropy or unyt.
    dimensions
        Words that are base dimensions of their own, such as ``("sheep",)``.

    Examples
    --------
    >>> str(parse_unit("W/m K").dimension)
    'L M T^-3 Θ^-1'
    """
    if isinstance(text, Unit):
        return text
    if not isinstance(text, str):
        if foreign.is_quantity(text) or not (meaning := foreign.meaning(text)):
            raise UnitError(f"A unit must be text such as 'm/s', not {text!r}.")
        return _from_meaning(meaning, tuple(dimensions))
    if len(text) > MAX_UNIT_LENGTH:
        raise UnitError(
            f"The unit {text[:20]!r}... has {len(text):,} characters; the limit is "
            f"{MAX_UNIT_LENGTH}."
        )
    return _parse(text.strip(), tuple(dimensions))


def unit_words(unit: Unit, dimensions: tuple[str, ...] = ()) -> dict[Unit, Fraction]:
    """Split a unit into powers of its words; or of SI's, if it is not simply their product."""
    with suppress(UnitError):
        words: dict[Unit, Fraction] = {}
        text = phrases.normalise(unit.text).removesuffix(" gauge")
        for base, power in _split(_DECIBELS.get(text, text))[0]:
            if isinstance(base, float):
                continue
            word = _parse(base, dimensions)
            word = _parse("K" if word.scale == 1 else "degR", ()) if word.offset else word
            words[word] = words.get(word, Fraction(0)) + power
        scale = math.prod(word.scale ** float(power) for word, power in words.items())
        if math.isclose(scale, unit.scale):
            return words
    return {Unit.si(Dimension({base: 1})): power for base, power in unit.dimension.items()}


def _from_meaning(meaning: foreign.Meaning, dimensions: tuple[str, ...]) -> Unit:
    """Take another package's unit as it is meant there, spelt its way if that agrees here."""
    powers = {base: p for base, p in meaning.powers.items() if p and base not in foreign.COUNTS}
    bases = " ".join(f"{base}^({as_fraction(power)})" for base, power in powers.items())
    root = _parse(bases, (*dimensions, *meaning.own_bases))
    zero, one, two = levels = root.scale * np.array(meaning.levels)
    # Gaussian units have half powers of the mass, and are taken for their counterparts in SI.
    is_gaussian = root.dimension.get("mass", Fraction(0)).denominator == 2
    for spelling in meaning.spellings:
        with suppress(UnitError):
            unit = _parse(spelling or "-", dimensions)
            own = unit.to_si(np.arange(3.0)) - (unit.offset if "deg_" in bases else 0)
            turned = own * math.tau ** float(unit.turns)
            agrees = any(np.allclose(values, levels, 1e-6, 0) for values in (own, turned))
            if agrees if unit.dimension == root.dimension else is_gaussian:
                return unit
    if zero or not math.isclose(two, 2 * one) or is_gaussian:
        raise UnitError(f"Cannot use the unit {meaning.spellings[-1]!r}. Convert it to SI first.")
    size = "" if math.isclose(one, 1, rel_tol=1e-12) else f"{one:.12g} "
    text = f"{size}{root.dimension.si_unit}".replace(" 1/", "/").strip() or "-"
    return replace(root, text=text, scale=float(one), note=f"given as {meaning.spellings[-1]}")


_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![\d,.]) *(.*)", re.DOTALL)


def parse_quantity(quantity: Any, dimensions: tuple[str, ...] = ()) -> tuple[float, Unit]:
    """Split ``"1.25 kg/m^3"``, a plain number or a quantity object into its value and its unit."""
    value, unit = math.nan, Unit()
    if foreign.is_quantity(quantity):
        number, own = foreign.split_quantity(quantity)
        if np.ndim(number) == 0:
            value, unit = float(number), parse_unit(own, dimensions)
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
