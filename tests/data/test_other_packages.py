"""Arrays and quantities of other packages are taken as those packages mean them."""

import astropy.units as u
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pytest
import unyt
import xarray as xr
from astropy.table import MaskedColumn, QTable, Table

import bayesda as bd
from bayesda.reading.read import conform

Q = pint.get_application_registry().Quantity
CM = np.array([18.0, 20.0])


@pytest.mark.parametrize(
    "source",
    [
        {"d": CM * u.cm},
        {"d": [18 * u.cm, 0.2 * u.m]},
        {"d": CM * unyt.cm},
        {"d": xr.DataArray(CM, attrs={"units": "cm"})},
        {"d": xr.DataArray(Q(CM, "cm"))},
        QTable({"d": CM * u.cm}),
        Table({"d": CM * u.cm}),
        pl.DataFrame({"d [cm]": CM}),
        {"d [cm]": pl.Series(CM)},
        pa.table({"d [cm]": CM}),
    ],
    ids=range(10),
)
def test_units_travel_with_their_values(source):
    fitted = bd.read({"d [in]": [1]})
    np.testing.assert_allclose(conform(fitted, source, ["d"])["d"], CM / 2.54)


@pytest.mark.parametrize(
    ("quantity", "si", "unit"),
    [
        (18 * u.cm, 0.18, "m"),
        (20 * u.deg_C, 293.15, "K"),
        (2 * u.solMass / u.pc**3, 1.35358e-19, "kg/m3"),
        (3 * u.C, 3, "A s"),
        (50 * u.percent, 0.5, ""),
        (6 * u.ct / u.min, 0.1, "1/s"),
        (2 * u.G, 2e-4, "T"),
        (unyt.unyt_quantity(68, "degF"), 293.15, "K"),
        (unyt.unyt_quantity(2, "g/cm**3"), 2000, "kg/m3"),
        (unyt.unyt_quantity(2, "mmol"), 0.002, "mol"),
        (Q(2, "inH2O"), 498.178, "Pa"),
        (Q(2, "sq_ft"), 0.185806, "m2"),
        (Q(2, "barrel"), 0.238481, "m3"),
        (Q(2, "kg m"), 2, "m kg"),
        (Q(2, "lb/in**2"), 1406.14, "kg/m2"),
        (Q(2, "gauss"), 2e-4, "T"),
        (Q(68, "degF"), 293.15, "K"),
    ],
    ids=str,
)
def test_a_quantity_is_taken_by_its_meaning(quantity, si, unit):
    table = bd.read({"x": quantity}, constants={"c": quantity})
    for name in "xc":
        assert table.si(name)[0] == pytest.approx(si, rel=1e-5, abs=0)
        assert table.parse_unit(table.units[name].text).to_si(table[name]) == pytest.approx(
            si, 1e-5
        )
        assert table.units[name].dimension == table.parse_unit(unit).dimension


def test_a_registry_of_ones_own():
    own = pint.UnitRegistry(system="cgs", on_redefinition="ignore")
    for definition in ("smoot = 1.7018 m", "sheep = [flock]"):
        own.define(definition)
    table = bd.read({"a": own.Quantity(2, "smoot"), "b": own.Quantity(3, "sheep/hectare")})
    assert (table.si("a")[0], table.si("b")[0]) == pytest.approx((3.4036, 3e-4))
    assert table.units["b"].dimension == {"sheep": 1, "length": -2}


def test_masked_values_are_gaps():
    column = MaskedColumn([1, 2], mask=[False, True], unit="km")
    np.testing.assert_array_equal(bd.read({"x": column}).si("x"), [1000, np.nan])


def test_labelled_arrays_are_aligned():
    x = pd.Series([1, 2, 3], ["a", "b", "c"])
    z = xr.DataArray([200, 100], {"run": ["b", "a"]}, attrs={"units": "cm"})
    table = bd.read({"x": x, "y": 10 * x[::-1], "z": z, "k": 5})
    assert table["y"].tolist() == [10, 20, 30]
    np.testing.assert_array_equal(table.si("z"), [1, 2, np.nan])
    for other in ({"y": x[::-1], "z": [1, 2, 3]}, {"y": x.reset_index(drop=True)}):
        with pytest.raises(bd.BayesdaError, match="indexes"):
            bd.read({"x": x, **other})
