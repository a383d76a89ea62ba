"""A unit is understood as its field means it, or refused."""

from fractions import Fraction
from pathlib import Path

import pytest

import bayesda as bd
from bayesda.data.dimension import BASES, Dimension
from bayesda.data.units import parse_unit

LINES = Path(__file__).with_name("spellings.txt").read_text("utf-8").splitlines()
TABLE = [line.split(" | ") for line in LINES if line and not line.startswith("#")]


def test_the_table_is_wide():
    assert len({text for _, _, texts in TABLE for text in texts.split("; ")}) >= 400


@pytest.mark.parametrize(("size", "powers", "texts"), TABLE, ids=[row[2][:20] for row in TABLE])
def test_spellings(size, powers, texts):
    dimension = Dimension(dict(zip(BASES, map(Fraction, powers.split()), strict=False)))
    for text in texts.split("; "):
        unit = parse_unit(text)
        assert unit.dimension == dimension, text
        assert unit.to_si(1.0) == pytest.approx(float(size), rel=3e-6, abs=0), text


UNCLEAR = """cms; Kn; kgs; mt; MT; Gs; Nn; mh; kgh; gs; pts; cwt; mmho s x; kton; Mbbl; MBtu; D
G; Gal; ppt; bpm; ms-2; g/ms; mK/W; lb/in; lb/ft; lb/ft2; lb ft/s; kg-cm; kg m; kgm; t/m2; kg/m-3
mg N/L; kg P/ha; mg K/L; nm3/h; Mpc/h; C/W; J/C; F/m; kcal/mhC; statvolt; emu; Np; dBV; IU; mag
API; NTU; mEq/L; kilobarrel; Pam; Jm; Vm"""


@pytest.mark.parametrize("text", UNCLEAR.replace("\n", "; ").split("; "))
def test_unclear_spellings_are_refused(text):
    with pytest.raises(bd.BayesdaError, match=r"ambiguous|not a known unit|negative power"):
        parse_unit(text)


@pytest.mark.parametrize("text", ["barg", "bar g", "bar(g)", "BARG", "bar gauge", "bar (G)"])
def test_gauge_pressures(text):
    assert parse_unit(text).to_si(2) == 301325
    assert parse_unit(text.lower().replace("bar", "kg/cm2")).to_si(1) == 98066.5 + 101325


def test_gas_counted_at_different_states_is_not_converted():
    normal = parse_unit("Nm3/h")
    assert parse_unit("slpm").convert(1000, normal) == pytest.approx(60)
    with pytest.raises(bd.BayesdaError, match="60 °F"):
        parse_unit("scfm").convert(1, normal)
