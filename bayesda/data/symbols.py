"""What one word of a unit means.

Short symbols are defined here, because Pint gives nearly every pair of letters a meaning that
an engineer does not intend (``cp`` is a cup, ``Ma`` a million years). Longer names go to Pint,
which is loaded only then.
"""

import math
from fractions import Fraction
from functools import cache
from typing import Any

from bayesda.data.dimension import BASES, Dimension

ATMOSPHERE = 101325.0
CURRENCIES = frozenset(
    {"USD", "EUR", "GBP", "JPY", "CNY", "CHF", "CAD", "AUD", "INR", "KRW", "BRL", "SEK", "NOK"}
)

_PREFIXES = {
    "P": 1e15, "T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3, "h": 1e2, "d": 1e-1, "c": 1e-2,
    "m": 1e-3, "u": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15,
}  # fmt: skip
_USUAL = "GMkmuμnp"

# symbol: (its size, in these other units, the prefixes that it takes)
_SYMBOLS: dict[str, tuple[float, str, str]] = {
    "m": (1, "meter", _USUAL + "dcf"),
    "g": (1e-3, "kilogram", _USUAL + "c"),
    "s": (1, "second", "kmuμnpf"),
    "K": (1, "kelvin", "kmuμn"),
    "A": (1, "ampere", _USUAL + "f"),
    "mol": (1, "mole", "kmuμnp"),
    "cd": (1, "candela", "m"),
    "rad": (1, "radian", "muμ"),
    "N": (1, "kg m/s2", _USUAL + "c"),
    "Pa": (1, "N/m2", _USUAL + "hT"),
    "J": (1, "N m", _USUAL + "TPf"),
    "W": (1, "J/s", _USUAL + "TP"),
    "C": (1, "A s", "kmuμnpf"),
    "V": (1, "W/A", _USUAL),
    "F": (1, "A s/V", "muμnpf"),
    "Ω": (1, "V/A", _USUAL),
    "ohm": (1, "V/A", _USUAL),
    "S": (1, "A/V", "Mkmuμnp"),
    "Wb": (1, "V s", "muμ"),
    "T": (1, "Wb/m2", "muμnp"),
    "H": (1, "Wb/A", "muμn"),
    "Hz": (1, "rev/s", "TGMkm"),
    "Bq": (1, "1/s", "TGMkm"),
    "Gy": (1, "J/kg", "kcmuμ"),
    "Sv": (1, "J/kg", "muμ"),
    "lm": (1, "cd", "k"),
    "lx": (1, "cd/m2", "k"),
    "L": (1e-3, "m3", "Mkhdcmuμnp"),
    "l": (1e-3, "m3", "hdcmuμnp"),
    "M": (1, "mol/L", "muμnp"),
    "t": (1e3, "kg", "MG"),
    "Da": (1.66053906892e-27, "kg", "k"),
    "bar": (1e5, "Pa", "km"),
    "Torr": (ATMOSPHERE / 760, "Pa", "m"),
    "P": (0.1, "Pa s", "cm"),
    "St": (1e-4, "m2/s", "c"),
    "eV": (1.602176634e-19, "J", "TGMkm"),
    "cal": (4.184, "J", "Mk"),
    "Wh": (3600, "J", "TGMkm"),
    "Ah": (3600, "A s", "m"),
    "VA": (1, "W", "Mk"),
    "gf": (9.80665e-3, "N", "k"),
    "yr": (365.25, "day", "GMk"),
    "pc": (3.085677581491367e16, "m", "GMk"),
    "min": (60, "s", ""),
    "h": (3600, "s", ""),
    "hour": (3600, "s", ""),
    "day": (86400, "s", ""),
    "inch": (0.0254, "m", ""),
    "ft": (0.3048, "m", ""),
    "yd": (0.9144, "m", ""),
    "mi": (1609.344, "m", ""),
    "thou": (2.54e-5, "m", ""),
    "Å": (1e-10, "m", ""),
    "au": (149597870700, "m", ""),
    "ly": (9460730472580800, "m", ""),
    "ha": (1e4, "m2", ""),
    "lb": (0.45359237, "kg", ""),
    "oz": (1 / 16, "lb", ""),
    "g0": (9.80665, "m/s2", ""),
    "lbf": (1, "lb g0", "k"),
    "psi": (1, "lbf/inch2", "Mk"),
    "atm": (ATMOSPHERE, "Pa", ""),
    "Hg": (13595.1, "g0 kg/m3", ""),
    "mHg": (1, "m Hg", "cm"),
    "Aq": (1000, "g0 kg/m3", ""),  # as in mmAq, a column of water
    "hp": (550, "ft lbf/s", ""),
    "kn": (1852, "m/h", ""),
    "sr": (1, "", ""),
    "deg": (math.pi / 180, "rad", ""),
    "%": (1e-2, "", ""),
    "‰": (1e-3, "", ""),
    "ppm": (1e-6, "", ""),
    "ppb": (1e-9, "", ""),
    "MMBtu": (1e6, "Btu", ""),
    "delta_degC": (1, "K", ""),
    "delta_degF": (5 / 9, "K", ""),
    "degR": (5 / 9, "K", ""),
    # Inside a compound unit, such as dB/km, a decibel is a step in the natural logarithm.
    "dB": (math.log(10) / 10, "", ""),
}

DEFINITIONS = {
    prefix + symbol: (_PREFIXES[prefix] * size, unit)
    for symbol, (size, unit, prefixes) in _SYMBOLS.items()
    for prefix in prefixes
} | {symbol: (size, unit) for symbol, (size, unit, _) in _SYMBOLS.items()}
DEFINITIONS["kg"] = (1, "kilogram")

ROOTS = dict(
    zip(("meter", "kilogram", "second", "kelvin", "ampere", "mole", "candela"), BASES, strict=True)
)

_SPELLINGS = {
    "": "count counts pcs ea each unitless dimensionless nondimensional nd none ratio fraction "
    "ph px pixel pixels",
    "rev": "rev revs revolution revolutions cycle cycles cyc turn turns",
    "rev/min": "rpm cpm revolutions_per_minute",
    "rev/s": "rps revolutions_per_second hz hertz",
    "s": "sec secs seconds",
    "ms": "msec",
    "us": "usec μsec",
    "min": "min mins minute minutes",
    "h": "hr hrs hours",
    "day": "days",
    "inch": "in inches",
    "ft": "ft foot feet",
    "kg": "kg",
    "km": "km",
    "cm": "cm",
    "g": "gm gms",
    "lb": "lb lbm lbs",
    "lbf": "lbf",
    "cm3": "cc",
    "mi/h": "mph",
    "km/h": "kph kmh kmph",
    "ft/s": "fps",
    "ft/min": "fpm",
    "ft3/min": "cfm acfm",
    "ft3/s": "cfs",
    "gal/min": "gpm",
    "gal/h": "gph",
    "L/min": "lpm",
    "mi/gal": "mpg",
    "psi": "psi psia psid",
    "lbf/ft2": "psf",
    "lb/ft3": "pcf",
    "bar": "bar bara",
    "Pa": "pa",
    "kPa": "kpa",
    "hPa": "hpa",
    "GPa": "gpa",
    "kW": "kw",
    "kJ": "kj",
    "kV": "kv",
    "kWh": "kwh",
    "kHz": "khz",
    "cSt": "cst",
    "hp": "hp bhp",
    "ohm": "ohm ohms",
    "kohm": "kohm",
    "deg": "deg degs degree degrees °",
    "K": "degk",
    "degR": "rankine",
    "%": "percent pct",
    "delta_degC": "degc celsius centigrade degree_celsius delta_degree_celsius δdegc",
    "delta_degF": "degf fahrenheit degree_fahrenheit delta_degree_fahrenheit δdegf",
    "USD": "$",
    "EUR": "€",
    "GBP": "£",
}
# Other spellings, in lower case: they match in any case once the exact symbols have not.
SPELLINGS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
EXACT_SPELLINGS = {"Mpa": "MPa", "MPA": "MPa", "KN": "kN", "AU": "au", "d": "day", "y": "yr"}

# word: (the engineer's meaning, how the output states it)
ASSUMED = {
    "cp": ("cP", "centipoise"),
    "mil": ("thou", "a thousandth of an inch"),
    "mils": ("thou", "a thousandth of an inch"),
    "MM": ("mm", "millimetres"),
    "gal": ("gallon", "the US gallon"),
}

AMBIGUOUS = {
    "C": "degC (a temperature), delta_degC (a difference) or coulomb",
    "F": "degF (a temperature), delta_degF (a difference) or farad",
    "R": "degR",
    "G": "g (gram), g0 (standard gravity) or gauss",
    "ton": "tonne, short_ton or long_ton",
    "tons": "tonne, short_ton or long_ton",
    "kt": "knot or kilotonne",
    "kgs": "kg, or kg s",
    "cps": "cP (viscosity) or Hz",
    "mpa": "MPa or mPa",
    "Re": "- (a Reynolds number has no unit)",
    "Ma": "- (a Mach number has no unit) or Myr",
}

_LEFT = ("N", "kN", "mN", "MN", "Pa", "mPa", "uPa", "μPa", "kPa", "J", "kJ", "W", "kW", "V", "A",
         "kg", "g", "m", "cm", "mol", "kmol", "ft", "in", "lb", "lbf", "Ω", "ohm")  # fmt: skip
_RIGHT = ("m", "mm", "cm", "s", "K", "kg", "mol", "ft", "lb", "lbf")
# Two symbols typed with nothing between them, as in Nm, Pas and J/kgK.
RUN_TOGETHER = {left + right: (left, right) for left in _LEFT for right in _RIGHT}


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def look_up(word: str) -> tuple[float, Dimension, Fraction] | None:
    """Ask Pint for a name's size in SI, its dimension and its power of the radian."""
    if len(word) < 3 or (len(word) == 3 and word.endswith("s")):
        return None  # Pint would take "pts" for pints
    registry = _registry()
    for spelling in (word, word.lower()):
        for prefix, name, _ in registry.parse_unit_name(spelling):
            plain = spelling.startswith(prefix) or (spelling[0] in "kmM" and len(word) > 3)
            if not plain or name.startswith(("decibel", "decade")):
                continue  # a one-letter prefix on an obscure unit, or a logarithm
            try:
                root = registry.Quantity(1.0, prefix + name).to_base_units()
                if registry.Quantity(0.0, prefix + name).to_base_units().magnitude != 0:
                    continue
            except (TypeError, ValueError, AttributeError):
                continue
            powers = dict(root.unit_items())
            dimension = Dimension({ROOTS[unit]: p for unit, p in powers.items() if unit in ROOTS})
            return float(root.magnitude), dimension, Fraction(powers.get("radian", 0))
    return None
