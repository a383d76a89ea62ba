import itertools
import math
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pint
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesda import BayesdaError
from bayesda.data import symbols
from bayesda.data.dimension import BASES, Dimension, ordered
from bayesda.data.units import parse_quantity, parse_unit
from bayesda.reading.headers import split_header

PINT = pint.get_application_registry()

# as typed: the same unit in Pint's unambiguous words
SPELLINGS = {
    "kg/m**3": ["kg/m3", "kg/m³", "kg m-3", "kgm-3", "kg·m⁻³", "Kg/m^3", "kg.m^-3", "kg m^{-3}"],
    "m/s**2": ["m/s2", "m/s/s", "m s^-2", "m/sec2", "m s−2"],
    "m/s": ["m s-1", "m.s-1", "meters per second", "m / s"],
    "Pa*s": ["Pa.s", "Pas", "Pa-s", "Ns/m2", "kg/m.s", "kg/m-s", "kg/(m s)"],
    "N*m": ["N-m", "Nm", "N.m", "N·m"],
    "W/(m*K)": ["W/m K", "W/m·K", "W/mK", "W/m-K", "W/(m degC)", "W/m°C", "W/m/K", "Wm-1K-1"],
    "W/(m**2*K)": ["W/m2K", "W/m²K", "W/m^2 K", "W/m2.K", "W/m2-K", "W/(m2 deg C)"],
    "J/(kg*K)": ["J/kg K", "J/kgK", "J/kg*K", "Jkg-1K-1"],
    "Btu/(hour*ft**2*delta_degF)": ["Btu/hr-ft2-°F", "BTU/h ft2 degF"],
    "1/minute": ["RPM", "rpm", "rev/min", "min-1", "/min"],
    "dimensionless": ["-", "", "1", "–", "count", "pH", "m/m"],
    "percent": ["%", "wt%", "% RH"],
    "micrometer": ["µm", "μm", "um", "microns"],
    "m**2": ["m²", "sq m", "m2", "square meters"],
    "ft**3/minute": ["cfm", "CFM", "cu ft/min"],
    "psi": ["psia", "PSI", "lb/in2", "lbf/in^2"],
    "centipoise": ["cp", "cP", "mPa.s", "mPas"],
    "thou": ["mil"],
    "ft*lbf": ["ft-lb", "ft·lbf"],
    "mmHg": ["mm Hg", "mmHg"],
    "inch_H2O": ["inH2O", "in H2O", "in. w.c."],
    "delta_degC": ["delta_degC", "Δ°C", "delta degC"],
    "delta_degC/minute": ["°C/min"],
    "Pa*m**0.5": ["Pa√m", "Pa m^1/2", "Pa m^(1/2)", "Pa m^0.5"],
    "centiliter/km": ["L/100km", "l/(100 km)"],
    "mPa": ["1e-3 Pa", "10^-3 Pa", "x10⁻³ Pa"],
    "decahour": ["decahour"],
    "1/ms": ["1/ms"],
}


@pytest.mark.parametrize(
    ("typed", "meaning"), [(text, key) for key, texts in SPELLINGS.items() for text in texts]
)
def test_units_are_read_as_an_engineer_means_them(typed, meaning):
    unit = parse_unit(typed)
    assert unit.text == typed
    assert unit.offset == 0
    converted = PINT.Quantity(1, meaning).to_base_units()
    assert unit.scale == pytest.approx(converted.magnitude, rel=1e-9)
    powers = {symbols.ROOTS[name]: power for name, power in converted.unit_items()}
    assert unit.dimension == Dimension(powers)


def test_every_symbol_agrees_with_pint():
    renamed = {
        "Torr": "torr",
        "mTorr": "mtorr",
        "Pa": "pascal",
        "mcd": "millicandela",
        "mHg": "meter_Hg",
    }
    ours = {"C", "F", "dB", "MMBtu", "ppb", "Aq", "Hg"}
    ours |= {"bbl", "gauss", "Oe", "kOe", "mOe", "kG", "mG", "Mx", "PS", "tsf", "mD"}
    for symbol in symbols.DEFINITIONS.keys() - ours:
        if renamed.get(symbol, symbol) not in PINT:
            continue
        expected = PINT.Quantity(1.0, renamed.get(symbol, symbol)).to_base_units()
        powers = {symbols.ROOTS[n]: p for n, p in expected.unit_items() if n in symbols.ROOTS}
        unit = parse_unit(symbol)
        assert unit.scale == pytest.approx(expected.magnitude, rel=1e-8), symbol
        assert unit.dimension == Dimension(powers), symbol


def test_everyday_units_do_not_load_pint():
    script = "import sys, bayesda; bayesda.example('trees'); sys.exit('pint' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("C", "degC.*coulomb"),
        ("F", "degF.*farad"),
        ("ms-1", "m/s"),
        ("kg/ms", r"kg/\(m s\)"),
        ("ton", "tonne"),
        ("Re", "no unit"),
        ("Ma", "no unit"),
        ("sheep", "dimensions="),
        ("kg/", "slash"),
        ("(m", "bracket"),
        ("m^1000", "limited"),
        ("m" * 201, "limit is 200"),
        ("__import__('os')", "Cannot read"),
    ],
)
def test_doubtful_units_are_refused_with_a_remedy(typed, offered):
    with pytest.raises(BayesdaError, match=offered):
        parse_unit(typed)


@pytest.mark.parametrize("typed", ["W/mK", "cp", "mil", "psig", "degC", "delta_degC", "rpm", "dB"])
def test_an_interpretation_is_stated(typed):
    assert parse_unit(typed).note


@pytest.mark.parametrize(
    ("typed", "value", "si"),
    [
        *[(text, 20, 293.15) for text in ("degC", "°C", "ºC", "℃", "deg C", "oC", "Celsius")],
        ("°F", 212, 373.15),
        ("psig", 10, 170272.573),
        ("bar(g)", 1, 201325),
        ("dB", 20, 100),
        ("dB(A)", 20, 100),
        ("dBm", 30, 1),
        ("rpm", 1200, 20),
        ("°", 180, math.pi),
    ],
)
def test_conversion_to_si_and_back(typed, value, si):
    unit = parse_unit(typed)
    assert unit.to_si(value) == pytest.approx(si)
    assert unit.from_si(si) == pytest.approx(value)


def test_radians_and_revolutions_differ_by_two_pi():
    rpm, hertz, angular = map(parse_unit, ["rpm", "Hz", "rad/s"])
    assert rpm.convert(1200, hertz) == pytest.approx(20)
    assert rpm.convert(1200, angular) == pytest.approx(40 * math.pi)
    assert angular.convert(40 * math.pi, hertz) == pytest.approx(20)
    assert parse_unit(PINT.Unit("rpm")).convert(1200, hertz) == pytest.approx(20)


def test_pint_units_keep_pints_meaning():
    assert parse_unit(PINT.Unit("coulomb")).dimension == {"current": 1, "time": 1}
    assert parse_unit(PINT.Unit("cup")).dimension == {"length": 3}
    assert parse_unit(PINT.Unit("W/millikelvin")).scale == pytest.approx(1000)
    assert parse_unit(PINT.Unit("degC")).offset == 273.15
    assert parse_unit(PINT.Unit("delta_degC")).is_difference
    assert parse_unit(PINT.Unit("m") ** (1 / 3)).dimension == {"length": Fraction(1, 3)}


def test_fractional_powers_are_exact():
    assert parse_unit("Pa s^0.7").dimension["time"] == Fraction(-13, 10)


def test_a_declared_dimension_does_not_outlive_its_call():
    assert parse_unit("sheep/ha", ("sheep",)).dimension == {"sheep": 1, "length": -2}
    with pytest.raises(BayesdaError):
        parse_unit("sheep/ha")
    assert parse_unit("$/kg").dimension == parse_unit("USD/kg").dimension
    assert parse_unit("EUR").dimension != parse_unit("USD").dimension


def test_quantities():
    assert parse_quantity("1.25 kg/m^3") == (1.25, parse_unit("kg/m^3"))
    assert parse_quantity("-5°C")[1].offset == 273.15
    assert parse_quantity("2 1/s")[1].dimension == {"time": -1}
    assert parse_quantity(np.float32(2)) == (2, parse_unit(""))
    value, unit = parse_quantity("6.67 x 10^-11 m3/(kg s2)")
    assert unit.to_si(value) == pytest.approx(6.67e-11)
    value, unit = parse_quantity(PINT.Quantity(3, "km"))
    assert unit.to_si(value) == 3000


@pytest.mark.parametrize("text", ["kg", "1,25 kg", "101 325 Pa", "nan", math.inf, None, [1]])
def test_bad_quantities_are_refused(text):
    with pytest.raises(BayesdaError, match="quantity"):
        parse_quantity(text)


def test_dimension_algebra():
    blast = Dimension({"time": -2, "length": 5, "mass": 0})
    assert (str(blast), blast.si_unit) == ("L^5 T^-2", "m^5/s^2")
    assert not blast / blast
    assert {blast: 1}[pickle.loads(pickle.dumps(blast**0.5 * blast**0.5))] == 1
    assert ordered(["USD", "time", "length", "time"]) == ("length", "time", "USD")


@given(st.dictionaries(st.sampled_from([*BASES, "USD"]), st.fractions(-4, 4, max_denominator=6)))
def test_si_units_read_back(powers):
    unit = parse_unit(Dimension(powers).si_unit)
    assert (unit.dimension, unit.scale) == (Dimension(powers), 1)


PIECES = [
    "m", "s", "kg", "K", "°", "C", "dB", "psig", "rev", "e", "pi", "delta_", "0", "1", "9",
    "1e999", ".5", "^", "**", "/", "(", ")", "[", "]", "-", ".", "²", "⁻", "%", "√", ",",
]  # fmt: skip
FUZZ = st.lists(st.sampled_from([*PIECES, " "]), max_size=12).map("".join) | st.text(max_size=30)


@settings(max_examples=500, deadline=5000)
@given(FUZZ)
def test_any_text_is_a_unit_or_a_clear_error(text):
    for header in (text, f"x ({text})", f"x [{text}]"):
        try:
            name, found = split_header(header)
            unit = parse_unit(found or text)
        except BayesdaError:
            continue
        assert name == name.strip()
        assert 0 < unit.scale < math.inf


def test_every_si_unit_that_is_written_reads_back():
    bases = ("length", "mass", "time", "temperature", "current", "substance")
    for powers in itertools.product((-1, 0, 1), repeat=len(bases)):
        dimension = Dimension(dict(zip(bases, powers, strict=True)))
        unit = parse_unit(dimension.si_unit)
        assert (unit.dimension, unit.scale) == (dimension, pytest.approx(1)), dimension.si_unit
