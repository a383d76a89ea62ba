import math
import pickle

import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr

import bayesda as bd
from bayesda.data.storage import from_dataset, to_dataset
from bayesda.reading.read import conform
from bayesda.reading.screening import default_predictors

Q = pint.get_application_registry().Quantity


def pint_frame():
    import pint_pandas  # noqa: F401 (registers the dtype)

    return pd.DataFrame({"t": pd.Series([1.0, 2.0], dtype="pint[ms]")})


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"t [ms]": [1, 2]},
        lambda: {"t": Q(np.array([1, 2]), "ms")},
        lambda: {"t": [Q(1, "ms"), Q(0.002, "s")]},
        lambda: {"t": ["1 ms", "2 ms"]},
        lambda: {"t": pd.to_timedelta([1, 2], unit="ms")},
        lambda: pd.DataFrame({"t (ms)": pd.array([1, 2], dtype="Int64")}, index=[7, 3]),
        lambda: pd.DataFrame({"t [ms]": [1, 2], "x": 0}).set_index("t [ms]"),
        lambda: pd.DataFrame({("t", "ms"): [1, 2]}),
        lambda: pd.DataFrame({"t": ["ms", "1", "2"], "x": ["m", "3", "4"]}),
        lambda: xr.Dataset({"t": ("run", [1, 2], {"units": "ms"})}),
        pint_frame,
    ],
)
def test_every_source(make):
    table = bd.read(make())
    np.testing.assert_allclose(table.si("t"), [1e-3, 2e-3])
    assert table.units["t"].dimension == {"time": 1}
    assert bd.read(table) is table


def test_a_grid_becomes_rows():
    grid = xr.Dataset({"z": (("y", "x"), [[11, 12], [21, 22]])}, {"x": [1, 2], "y": [10, 20]})
    table = bd.read(grid)
    np.testing.assert_array_equal(table["z"], table["x"] + table["y"])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([1, 2], {}, "Give a path"),
        ({}, {}, "no columns"),
        ({"a": [1, 2], "b": [1]}, {}, "differ in length"),
        ({"a": [[1, 2]]}, {}, "one real number"),
        ({"a": np.array([1j])}, {}, "one real number"),
        ({"a [m]": Q([1], "km")}, {}, "Remove one"),
        ({"a": [1]}, {"units": {"b": "m"}}, "not a column"),
        ({"a": [1]}, {"units": ["m"]}, "must be a dict"),
        ({"a": [1]}, {"constants": {"a": 1}}, "Rename"),
        ({"a": [1]}, {"constants": {"g": "fast"}}, "Constant 'g'"),
        ({"a": [1]}, {"dimensions": ["m"]}, "Cannot declare"),
        ({"T (C)": [1]}, {}, "degC"),
    ],
)
def test_bad_input(source, options, message):
    with pytest.raises(bd.BayesdaError, match=message):
        bd.read(source, **options)


def test_remarks_in_parentheses_are_not_units():
    names = ["x (Re)", "y (Ma)", "v (mean)", "T (min)", "T (max)", "log(d)", "x(t)", "run (2)"]
    table = bd.read(dict.fromkeys(names, 1.0))
    assert table.numeric == tuple(names)
    assert not any(unit.dimension for unit in table.units.values())
    assert "dimensionless" in table.notes[-1]


def test_celsius_is_absolute_unless_marked_as_a_difference():
    celsius = np.array([10, 20, 40, 80, 160, 320])
    table = bd.read({"T [degC]": celsius, "rise [delta_degC]": celsius, "ΔT [°C]": celsius})
    slope = np.polyfit(np.log(table.si("T")), 4 * np.log(celsius + 273.15), 1)[0]
    assert slope == pytest.approx(4)
    assert table.si("rise").tolist() == table.si("ΔT").tolist() == celsius.tolist()
    assert "absolute" in table.notes[0]
    assert "difference" in table.notes[1]


def test_units_replace_the_sources():
    table = bd.read(
        {"T [C]": [20], "n": [2]}, units={"T": "degC", "n": "sheep"}, dimensions=["sheep"]
    )
    assert table.si("T")[0] == 293.15
    assert bd.read(table, units={"T": "K"}).si("T")[0] == 20
    assert conform(table, {"n [sheep]": 3}, ["n"]).si("n")[0] == 3


def test_a_table_does_not_change():
    values = np.array([1.0, 2.0])
    table = bd.read({"a [m]": values})
    values[0] = 9
    frame = table.frame
    frame.loc[1, "a"] = 9
    assert table["a"].tolist() == [1, 2]
    assert table.si("a") is table["a"]
    with pytest.raises(ValueError, match="read-only"):
        table.si("a")[0] = 9


def test_only_gaps_in_used_columns_cost_rows():
    table = bd.read({"y": [1, 2, 3, 4], "x": [1, None, 3, 4], "spare": [np.nan, 1, np.nan, 1]})
    assert table.complete(["y"]) is table
    with pytest.warns(bd.BayesdaWarning, match="1 row .*'x': row 1"):
        assert table.complete(["y", "x"]).rows.tolist() == [0, 2, 3]


def test_messages_name_columns_and_rows():
    table = bd.read({"Drag force [N]": [1, 0, -2], "T [degC]": [-5, 0, 5]})
    table.require_positive("T", "")
    with pytest.raises(bd.BayesdaError, match=r"'Drag force'.*rows 1, 2.*Use another scale"):
        table.require_positive("Drag force", "Use another scale.")
    with pytest.raises(bd.BayesdaError, match="Did you mean 'Drag force'"):
        table.si("drag_force")


@pytest.mark.parametrize(
    ("values", "varies"),
    [
        ([7.5] * 8, False),
        ([0.3] * 5 + [0.1 + 0.2], False),
        ([0, 0], False),
        ([1e-30, 2e-30], True),
        ([1] * 99 + [np.nan, 1.000001], True),
    ],
)
def test_varies(values, varies):
    assert bd.read({"y": values}).varies("y") is varies


def test_default_predictors():
    rng = np.random.default_rng(0)
    y, x, w = rng.lognormal(size=(3, 30))
    source = {"y [N]": y, "x [m]": x, "w": w, "k": np.arange(1, 31), "wet": x > 1, "rig": "A"}
    table = bd.read(source, constants={"g": "9.8 m/s2"}, derive={"half": "y / 2"})
    names, notes = default_predictors(table, "y", exclude=["w"])
    assert names == ("x", "g")
    assert [note.split()[0] for note in notes] == ["'k'", "'wet'", "'half'"]
    _, notes = default_predictors(bd.read(source | {"Cd": np.round(y / x**2, 5)}), "y")
    assert "near-exact function of 'x', 'Cd'" in notes[-1]
    assert default_predictors(bd.read({"y": y, "n": np.arange(1, 31)}), "y") == (("n",), ())


@pytest.fixture
def rig():
    return bd.read(
        {
            "T_wall [degC]": [80, 90, 70],
            "T_fluid [degF]": [68, 86, 50],
            "f [Hz]": [10, 20, 30],
            "fluid": ["water", "oil", "water"],
        },
        constants={"D": "2 cm", "rho": {"fluid": {"water": "998 kg/m^3", "oil": "0.87 g/cm3"}}},
        derive={"dT": "T_wall - T_fluid", "flux": "rho * f * D"},
        where="f < 25",
    )


def test_derive_where_and_constants_by_category(rig):
    np.testing.assert_allclose(rig.si("dT"), [60, 60])
    np.testing.assert_allclose(rig["dT"], [60, 60])
    np.testing.assert_allclose(rig.si("flux"), [998 * 0.2, 870 * 0.4])
    assert rig.header("flux") == "flux [kg/(m^2 s)]"
    np.testing.assert_allclose(bd.read(rig, constants={"D": "4 cm"})["flux"], 2 * rig["flux"])


def test_new_rows_are_converted_and_derivations_replayed(rig):
    new = {"f [rpm]": [1200, 6000, np.nan], "fluid": "oil", "T_wall [K]": 373.15, "T_fluid": 32}
    table = conform(rig, new, ["f", "flux", "dT"])
    np.testing.assert_allclose(table.si("f"), [20, 100, np.nan])
    np.testing.assert_allclose(table.si("flux"), [870 * 0.4, 870 * 2, np.nan])
    np.testing.assert_allclose(table.si("dT"), 100)
    other = conform(rig, {"f [rad/s]": math.tau, "rho": 1000, "D": "1 m"}, ["flux"])
    assert other.si("flux")[0] == pytest.approx(1000)
    assert conform(rig, {"dT [degC]": 5}, ["dT"]).si("dT")[0] == 5


@pytest.mark.parametrize(
    ("new", "name", "message"),
    [
        ({"f [m]": 1}, "f", "cannot be converted to Hz"),
        ({"T_wall": 1}, "dT", "T_fluid.*or else 'dT'"),
        ({"fluid": "air"}, "rho", "no value for fluid = 'air'"),
        ({"T_wall [delta_degC]": 1}, "T_wall", "difference"),
    ],
)
def test_unusable_new_rows(rig, new, name, message):
    with pytest.raises(bd.BayesdaError, match=message):
        conform(rig, new, [name])


def test_tables_survive_netcdf_and_pickle(rig, tmp_path):
    odd = {"L/D": [1, np.nan], "λ [sheep/m^(1/3)]": ["<1", "2"], "draw": ["é", None], "a b [dB]": 3}
    for index, table in enumerate([rig, bd.read(odd, dimensions=["sheep"]), bd.example("trees")]):
        to_dataset(table).to_netcdf(tmp_path / f"{index}.nc", engine="h5netcdf")
        loaded = from_dataset(xr.load_dataset(tmp_path / f"{index}.nc"))
        for copy in (loaded, pickle.loads(pickle.dumps(table))):
            pd.testing.assert_frame_equal(copy.frame, table.frame)
            for part in ("units", "constants", "notes", "recipes", "dimensions"):
                assert getattr(copy, part) == getattr(table, part)
            assert copy.describe_rows([0, 1]) == table.describe_rows([0, 1])


def test_examples():
    sizes = {"trees": 31, "trinity": 25, "cars_stopping": 50, "poisons": 48, "wool": 27}
    assert {name: len(bd.example(name)) for name in sizes} == sizes
    trees = bd.example("trees")
    design = np.column_stack([np.ones(31), *(np.log(trees.si(n)) for n in ("diameter", "height"))])
    slopes = np.linalg.lstsq(design, np.log(trees.si("volume")))[0][1:]
    np.testing.assert_allclose(slopes, [1.98265, 1.11712], atol=1e-5)  # R's lm
    with pytest.raises(bd.BayesdaError, match="'trees'"):
        bd.example("tree")


def test_waves_are_slowest_at_the_capillary_length():
    exact, noisy = bd.example("waves", noise=0), bd.example("waves")
    assert exact["wavelength"][exact["speed"].argmin()] == pytest.approx(0.0171, rel=0.06)
    assert np.log(noisy["speed"] / exact["speed"]).std() == pytest.approx(0.3, abs=0.06)
    assert list(noisy.constants) == ["g", "rho", "gamma"]
