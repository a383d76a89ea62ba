import sys

import numpy as np
import pytest

import bayesda as bd
from bayesda.formula import fluids

pytest.importorskip("CoolProp")


@pytest.mark.parametrize(
    ("call", "unit", "tabulated"),
    [  # Steam tables, and tables of air at 300 K.
        ("density('water', 20 [degC], 1 [atm])", "kg/m3", 998.2),
        ("viscosity('Water', 68 [degF], 0 [psig])", "cP", 1.002),
        ("conductivity('water', 20 [degC], 1 [bar])", "W/mK", 0.598),
        ("heat_capacity('air', 300 [K], 1 [atm])", "kJ/kgK", 1.007),
        ("expansion('air', 300 [K], 1 [atm])", "1/K", 1 / 300),
        ("density('carbon dioxide', 300 [K], 0.01 [bar])", "kg/m3", 44.01 / 8.314 / 300),
        ("saturation_pressure('water', 100 [degC])", "kPa", 101.42),
        ("saturation_temperature('water', 10 [bar])", "degC", 179.88),
        ("latent_heat('water', 100 [degC])", "kJ/kg", 2256.4),
        ("surface_tension('water', 100 [degC])", "mN/m", 58.9),
        ("liquid_density('water', 100 [degC])", "kg/m3", 958.35),
        ("vapour_density('water', 100 [degC])", "kg/m3", 0.5982),
        ("density('INCOMP::MEG-50%', 20 [degC], 1 [atm])", "kg/m3", 1065),
    ],
)
def test_properties_match_published_tables(call, unit, tabulated):
    table = bd.read({"x": [1, 2]}, derive={f"y [{unit}]": call})
    np.testing.assert_allclose(table["y"], tabulated, rtol=4e-3)


def test_the_fluid_may_be_a_column_and_gaps_stay_gaps():
    data = {"fluid": ["Water", "air", None, "water"], "T [degC]": [4, 15, 20, np.nan]}
    table = bd.read(data, derive={"rho": "density(fluid, T, 1 [atm])"})
    np.testing.assert_allclose(table.si("rho"), [1000, 1.225, np.nan, np.nan], rtol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("density('water', p, T)", "needs a temperature"),
        ("density('water', T, 1)", "needs a pressure"),
        ("density('water', T - 5 [degC], p)", "a difference"),
        ("density(T, T, p)", "a fluid first"),
        ("density('water', T)", "3 arguments"),
        ("density(fluid, 300 [K], p)", "row 1.*no fluid 'watr'. Did you mean 'Water'"),
        ("density('water', T, p)", "row 2.*233.15 K and 100000 Pa is outside"),
        ("density('water', 9000 [K], p)", "rows 0, 1, 2.*outside"),
        ("latent_heat('water', 700 [K])", "outside"),
    ],
)
def test_bad_calls_name_their_cause(call, message):
    data = {"fluid": ["air", "watr", "air"], "T [degC]": [20, 30, -40], "p [bar]": 1}
    with pytest.raises(bd.BayesdaError, match=message):
        bd.read(data, derive={"y": call})


def test_without_coolprop_the_message_says_how_to_install_it(monkeypatch):
    fluids._names.cache_clear()
    monkeypatch.setitem(sys.modules, "CoolProp", None)
    with pytest.raises(bd.BayesdaError, match="pip install coolprop"):
        bd.read({"T [K]": 300}, derive={"p": "saturation_pressure('water', T)"})


def test_a_saved_fit_derives_the_properties_of_new_rows(tmp_path):
    derive = {"mu": "viscosity('water', T, 1 [atm])"}
    celsius = np.linspace(5, 90, 20)
    mu = bd.read({"T [degC]": celsius}, derive=derive).si("mu")
    stress = 100 * mu * np.random.default_rng(0).lognormal(0, 0.005, 20)
    table = bd.read(
        {"T [degC]": celsius, "tau [Pa]": stress}, constants={"rate": "100 1/s"}, derive=derive
    )
    bd.fit(bd.PowerLaw("tau", ["mu", "rate"]), table, random_seed=1).save(tmp_path / "fit.nc")
    predicted = bd.load(tmp_path / "fit.nc").predict({"T [degF]": [68]})
    assert predicted["median"][0] == pytest.approx(0.1002, rel=0.01)


def test_the_water_of_stanton_and_pannell(reference):
    derive = {"derived": "density(fluid, T, 1 [atm])"}
    table = bd.read(reference / "pipes.csv", derive=derive, where="fluid == 'Water'")
    assert np.median(np.abs(table.si("derived") / table.si("rho") - 1)) < 0.01
