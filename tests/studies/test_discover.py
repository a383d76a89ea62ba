import json
import pickle

import numpy as np
import pytest
import sympy

import bayesda as bd

KEYHOLE_NUMBER = "etaP / (Tl_minus_T0 * rho * cp * sqrt(alpha * Vs * r0^3))"


def simulate(formula, unit, columns, *, rows=200, noise=0.01, additive=False, seed=0):
    """`columns` reads "name low high unit; ...". Returns the data and the SymPy truth."""
    rng = np.random.default_rng(seed)
    parts = [part.split() for part in columns.split(";")]
    symbols = {name: sympy.Symbol(name) for name, *_ in parts}
    truth = sympy.sympify(formula, symbols)
    data = {f"{n} [{u}]": rng.uniform(float(a), float(b), rows) for n, a, b, u in parts}
    y = sympy.lambdify(list(symbols.values()), truth)(*data.values())
    error = noise * rng.standard_normal(rows)
    y = y + error * np.sqrt(np.mean(y**2)) if additive else y * np.exp(error)
    return data | {f"y [{unit}]": y}, truth


def same(found, truth, data):
    """Whether two expressions agree to rounding, on rows shuffled column by column."""
    rng = np.random.default_rng(0)
    columns = {key.split()[0]: rng.permutation(values) for key, values in data.items()}
    symbols = list(map(sympy.Symbol, columns))
    first, second = (sympy.lambdify(symbols, e)(*columns.values()) for e in (found, truth))
    return np.allclose(first, second, rtol=1e-9, atol=1e-12)


@pytest.fixture(scope="module")
def waves():
    length = np.geomspace(1e-3, 1, 80)
    speed = np.sqrt(9.8 * length / (2 * np.pi) + 2 * np.pi * 0.074 / (1025 * length))
    speed *= np.random.default_rng(0).normal(1, 0.01, 80)
    constants = {"g": "9.8 m/s^2", "rho": "1025 kg/m^3", "gamma": "0.074 N/m"}
    return bd.read({"v [m/s]": speed, "L [m]": length}, constants=constants)


@pytest.fixture(scope="module")
def wave_law(waves):
    return bd.discover(waves, "v", random_seed=0)


def test_the_wave_law_is_found_with_its_constants(wave_law):
    g, length, rho, gamma = sympy.symbols("g L rho gamma")
    truth = g * length / (2 * sympy.pi) + 2 * sympy.pi * gamma / (rho * length)
    assert wave_law.exact
    assert sympy.simplify(wave_law.laws["expression"][0] ** 2 - truth) == 0
    assert "Froude" in wave_law.laws["groups"][0] and "Bond" in wave_law.laws["groups"][0]
    assert r"\sqrt" in wave_law.laws["latex"][0]
    assert str(wave_law).startswith("A simple law fits")
    assert wave_law.noise.startswith("multiplicative")


def test_the_best_law_is_a_fit_whose_intervals_match_the_search(wave_law):
    fit = wave_law.best
    assert fit is wave_law.best and fit.converged
    draws = fit.variables["coefficient"].reshape(-1, 2)
    expected = wave_law.coefficients[["lower", "upper"]].to_numpy().T
    np.testing.assert_allclose(np.quantile(draws, [0.005, 0.995], axis=0), expected, rtol=2e-3)
    predicted = fit.predict({"L [m]": [100.0]})["median"][0]
    assert predicted == pytest.approx(np.sqrt(9.8 * 100 / (2 * np.pi)), rel=0.01)


def test_the_result_is_repeatable_and_serialises(waves, wave_law):
    again = pickle.loads(pickle.dumps(bd.discover(waves, "v", random_seed=0)))
    assert json.dumps(again.to_dict(), allow_nan=False) == json.dumps(wave_law.to_dict())
    assert 0.9 < wave_law.laws["probability"].sum() <= 1


def test_other_units_give_the_same_law(waves, wave_law):
    data = {"v [mile/hour]": waves.si("v") / 0.44704, "L [inch]": waves.si("L") / 0.0254}
    constants = {"g": "980 cm/s^2", "rho": "1.025 g/cm^3", "gamma": "74 dyn/cm"}
    found = bd.discover(bd.read(data, constants=constants), "v", random_seed=0)
    assert found.laws["expression"][0] == wave_law.laws["expression"][0]
    np.testing.assert_allclose(found.coefficients["lower"], wave_law.coefficients["lower"], 1e-5)


@pytest.mark.parametrize(
    ("formula", "unit", "columns", "options"),
    [
        ("2*pi*sqrt(L/g)", "s", "L 1 3 m; g 2 12 m/s2; m 1 5 kg; d 1 3 m; k 1 2 1", {}),
        ("h + v*t - g*t**2/2", "m", "h 1 20 m; v 1 9 m/s; t .5 3 s; g 2 12 m/s2", {"additive": 1}),
        ("-m*B*cos(a)", "J", "m 1 5 J/tesla; B 1 5 tesla; a -3 3 rad", {"additive": 1}),
        ("-q/r/2", "J", "q 1 50 J*m; r 1 9 m; s 1 2 m", {}),
        ("p/(1 + e*cos(a))", "m", "p 1 9 m; e .1 .8 1; a 0 6 rad", {"noise": 0}),
        ("U*(1 - exp(-t/s))", "V", "U 1 9 V; t .5 5 s; s 1 3 s", {}),
        ("-k*x - c*v", "N", "k 1 5 N/m; x -2 2 m; c 1 3 kg/s; v -2 2 m/s", {"additive": 1}),
        ("sin(a)", "1", "a -3 3 rad", {"additive": 1}),
        ("(u + v)/(1 + u*v/c**2)", "m/s", "u 1 5 m/s; v 1 5 m/s; c 1 5 m/s", {}),
    ],
)
def test_known_laws_are_recovered_and_fitted(formula, unit, columns, options):
    data, truth = simulate(formula, unit, columns, **options)
    found = bd.discover(data, "y", draws=300, random_seed=0)
    assert found.exact
    assert same(found.laws["expression"][0], truth, data)
    y = data.pop(f"y [{unit}]")
    miss = found.best.predict(data, kind="law")["median"] - y
    assert np.sqrt(np.mean(miss**2) / np.mean(y**2)) < 0.015


def test_typos_do_not_hide_the_law():
    data, truth = simulate("r*S/(K + S)", "mol/s", "r 1 5 mol/s; S .1 9 mol/L; K 1 3 mol/L")
    data["y [mol/s]"][:4] *= [10, 100, 0.1, 10]
    found = bd.discover(data, "y", random_seed=0)
    assert found.exact and same(found.laws["expression"][0], truth, data)
    assert "heavy tails" in found.noise
    assert found.best.variables["sigma"].mean() < 0.015


def test_an_arbitrary_coefficient_is_not_shown_as_a_constant():
    data, _ = simulate("0.51*m*v**2", "J", "m 1 5 kg; v 1 5 m/s")
    found = bd.discover(data, "y", random_seed=0)
    (number,) = found.laws["expression"][0].atoms(sympy.Float)
    assert found.exact and float(number) == pytest.approx(0.51, abs=0.002)


def test_odd_exponents_come_back_free_with_idle_columns_dropped():
    data, _ = simulate("0.85*u*r**0.63*s**0.54", "m/s", "u 1 5 m/s; r .1 2 1; s .1 5 1; z 1 9 1")
    found = bd.discover(data, "y", random_seed=0)
    assert found.verdict == "free" and not found.exact
    assert sympy.Symbol("z") not in found.laws["expression"][0].free_symbols
    assert found.laws["probability"][found.laws["simple"]].sum() < 0.01
    exponents = found.best.variables["exponent"].reshape(-1, 4).mean(axis=0)
    np.testing.assert_allclose(exponents, [1, 0.63, 0.54, 0], atol=0.005)
    interval = found.exponents.loc[0, "r"]
    assert interval["lower"] < 0.63 < interval["upper"]


@pytest.mark.parametrize("formula", ["A*erfc(t/s)", "A*exp(-0.93*t/s)", "A*besselj(0, t/s)"])
def test_laws_outside_the_family_are_not_called_exact(formula):
    data, _ = simulate(formula, "V", "A 1 5 V; t .2 3 s; s 1 3 s", noise=1e-3, additive=True)
    assert not bd.discover(data, "y", random_seed=0).exact


def test_pure_noise_establishes_nothing():
    data, _ = simulate("1 + 0*x", "1", "x 1 5 1; z 1 5 1", noise=0.3)
    assert bd.discover(data, "y", random_seed=0).verdict == "unexplained"


def test_a_missing_constant_is_a_violation_and_the_free_search_finds_the_law():
    data, _ = simulate("0.3*t*sqrt(L)", "s", "L 1 30 m; t 1 3 s; d 1 2 m")
    with pytest.warns(bd.BayesdaWarning, match="violate the dimensional constraint"):
        assert not bd.discover(data, "y", max_terms=2, random_seed=0).exact
    free = bd.discover(data, "y", constraint="free", random_seed=0)
    assert free.exact
    np.testing.assert_array_equal(free.exponents["exponent"], [0.5, 1, 0])


@pytest.mark.parametrize(
    ("hypothesis", "verdict"),
    [
        ("rho*v*d/mu", "supported"),
        ("rho*v*h/mu", "rejected"),
        ("mu*v*d*(24 + 0.4*rho*v*d/mu)", "supported"),
        ("rho*v^2*d^2", "rejected"),
    ],
)
def test_hypotheses(hypothesis, verdict):
    columns = "rho 1 9 kg/m3; v .1 9 m/s; d 1 3 m; mu .1 2 Pa*s; h 1 3 m"
    data, _ = simulate("24*mu*v*d + 0.4*rho*v**2*d**2", "N", columns, rows=100, noise=0.03)
    found = bd.discover(data, "y", hypothesis=hypothesis, max_terms=2, random_seed=0)
    assert found.hypothesis.verdict == verdict
    assert verdict in str(found)


def test_the_keyhole_law_carries_over_to_a_new_material(reference):
    path = reference / "keyhole.csv"
    seen, held = (bd.read(path, where=f"material {sign} 'Mat3'") for sign in ("!=", "=="))
    inputs = ["etaP", "Vs", "r0", "alpha", "rho", "cp", "Tl_minus_T0"]
    found = bd.discover(seen, "e", inputs, hypothesis=KEYHOLE_NUMBER, random_seed=0)
    ratio = held.si("e") / held.si("r0")
    miss = found.best.predict(held)["median"] / held.si("r0") - ratio
    assert 1 - np.mean(miss**2) / ratio.var() > 0.93
    assert found.hypothesis.in_best_law


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"predictors": ["L"]}, "no predictor carries time"),
        ({}, {"predictors": ["L", "gg"]}, "gg"),
        ({}, {"hypothesis": "L*g"}, "State a dimensionless group"),
        ({}, {"hypothesis": "y*2"}, "contains the response"),
        ({}, {"max_terms": 9}, "max_terms"),
        ({"L [m]": np.arange(20.0) / 7}, {}, "is zero at"),
        ({"y [s]": np.ones(20)}, {}, "constant"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    data, _ = simulate("sqrt(L/g)", "s", "L 1 3 m; g 2 12 m/s2", rows=20)
    with pytest.raises(bd.BayesdaError, match=message):
        bd.discover(data | change, "y", **options)
