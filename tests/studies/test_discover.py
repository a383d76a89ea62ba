import inspect
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import wraps

import numpy as np
import pytest
import sympy
from scipy import stats

import bayesda as bd
from bayesda.formula.expression import Expression
from bayesda.studies.discover import search, study

KEYHOLE_NUMBER = "etaP / (Tl_minus_T0 * rho * cp * sqrt(alpha * Vs * r0^3))"


@pytest.fixture(scope="module", autouse=True)
def stopped_clock():
    """On a busy machine too, only the count of rounds ends a search."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "clock", lambda: 0.0)
        yield


def usually(test):
    """Require a claim on noisy data to hold for two seeds of three, as intervals can miss."""

    @wraps(test)
    def repeated(**arguments):
        failed = False
        for seed in range(3):
            try:
                if seed < 2 or failed:
                    test(seed=seed, **arguments)
            except AssertionError:
                if failed:
                    raise
                failed = True

    others = list(inspect.signature(test).parameters.values())[1:]
    repeated.__signature__ = inspect.Signature(others)
    return repeated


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


def wave_speeds(seed):
    length = np.geomspace(1e-3, 1, 80)
    speed = np.sqrt(9.8 * length / (2 * np.pi) + 2 * np.pi * 0.074 / (1025 * length))
    speed *= np.random.default_rng(seed).normal(1, 0.01, 80)
    constants = {"g": "9.8 m/s^2", "rho": "1025 kg/m^3", "gamma": "0.074 N/m"}
    return bd.read({"v [m/s]": speed, "L [m]": length}, constants=constants)


@pytest.fixture(scope="module")
def waves():
    return wave_speeds(0)


@pytest.fixture(scope="module")
def wave_law(waves):
    return bd.discover(waves, "v", random_seed=0)


@usually
def test_the_wave_law_is_found_with_its_constants(seed):
    wave_law = bd.discover(wave_speeds(seed), "v", random_seed=seed)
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
    expected = wave_law.coefficients.loc[0, ["lower", "upper"]].to_numpy(float)
    ends = np.quantile(fit.variables["c0"], [0.005, 0.995])
    np.testing.assert_allclose(ends, np.sqrt(expected), rtol=3e-3)  # It is under the root.
    predicted = fit.predict({"L [m]": [100.0]})["median"][0]
    assert predicted == pytest.approx(np.sqrt(9.8 * 100 / (2 * np.pi)), rel=0.01)


def test_the_result_is_repeatable_and_serialises(waves, wave_law):
    with ThreadPoolExecutor(2) as executor:
        again = bd.discover(waves, "v", executor=executor, random_seed=0)
    again = pickle.loads(pickle.dumps(again))
    assert json.dumps(again.to_dict(), allow_nan=False) == json.dumps(wave_law.to_dict())
    assert 0.9 < wave_law.laws["probability"].sum() <= 1


def test_other_units_give_the_same_law(waves, wave_law):
    data = {"v [mile/hour]": waves.si("v") / 0.44704, "L [inch]": waves.si("L") / 0.0254}
    constants = {"g": "980 cm/s^2", "rho": "1.025 g/cm^3", "gamma": "74 dyn/cm"}
    found = bd.discover(bd.read(data, constants=constants), "v", random_seed=0)
    assert found.laws["text"][0] == wave_law.laws["text"][0]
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
        ("w*log(1 + a/b)", "m/s", "w 2 4 m/s; a 1 30 kg; b 1 9 kg", {}),
        ("h*tanh(sqrt(a/b))", "m", "h 1 5 m; a .1 3 kg; b .5 5 kg", {}),
        ("(u + v)/(1 + u*v/c**2)", "m/s", "u 1 5 m/s; v 1 5 m/s; c 1 5 m/s", {}),
    ],
)
@usually
def test_known_laws_are_recovered_and_fitted(seed, formula, unit, columns, options):
    data, truth = simulate(formula, unit, columns, seed=seed, **options)
    found = bd.discover(data, "y", budget=8, draws=300, random_seed=seed)
    assert found.exact
    assert same(found.laws["expression"][0], truth, data)
    y = data.pop(f"y [{unit}]")
    miss = found.best.predict(data, kind="law")["median"] - y
    assert np.sqrt(np.mean(miss**2) / np.mean(y**2)) < 0.015


@usually
def test_typos_do_not_hide_the_law(seed):
    data, truth = simulate(
        "r*S/(K + S)", "mol/s", "r 1 5 mol/s; S .1 9 mol/L; K 1 3 mol/L", seed=seed
    )
    data["y [mol/s]"][:4] *= [10, 100, 0.1, 10]
    found = bd.discover(data, "y", random_seed=seed)
    assert found.exact and same(found.laws["expression"][0], truth, data)
    assert "heavy tails" in found.noise
    assert found.best.variables["sigma"].mean() < 0.015


@usually
def test_an_arbitrary_coefficient_is_not_shown_as_a_constant(seed):
    data, _ = simulate("0.51*m*v**2", "J", "m 1 5 kg; v 1 5 m/s", seed=seed)
    found = bd.discover(data, "y", random_seed=seed)
    (number,) = found.laws["expression"][0].atoms(sympy.Float)
    assert found.exact and float(number) == pytest.approx(0.51, abs=0.002)


@usually
def test_odd_exponents_come_back_free_with_idle_columns_dropped(seed):
    data, _ = simulate(
        "0.85*u*r**0.63*s**0.54", "m/s", "u 1 5 m/s; r .1 2 1; s .1 5 1; z 1 9 1", seed=seed
    )
    found = bd.discover(data, "y", random_seed=seed)
    assert found.verdict == "free" and not found.exact
    assert sympy.Symbol("z") not in found.laws["expression"][0].free_symbols
    assert found.laws["probability"][found.laws["simple"]].sum() < 0.01
    exponents = [found.best.variables[name].mean() for name in ("b0_0", "b0_1")]
    np.testing.assert_allclose(exponents, [0.63, 0.54], atol=0.005)
    interval = found.exponents.loc[0, "r"]
    assert interval["lower"] < 0.63 < interval["upper"]


@pytest.mark.parametrize(("formula", "seed"), [("A*gamma(1 + t/s)", 0), ("A*besselj(0, t/s)", 1)])
def test_laws_outside_the_grammar_are_not_called_exact(formula, seed):
    columns = "A 1 5 V; t .2 3 s; s 1 3 s"
    data, _ = simulate(formula, "V", columns, noise=1e-3, additive=True, seed=seed)
    assert not bd.discover(data, "y", budget=3, random_seed=seed).exact


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("9*(1 + 0.2*x**2)**-3.5", "x .1 3 m"),
        ("3*exp(-5.5*exp(-x/1.7))", "x .1 9 s"),
        ("3/x**5/(exp(9/(x*z)) - 1)", "x .5 4 m; z 1 4 K"),
    ],
)
@usually
def test_numbers_inside_functions_are_fitted_and_hold_beyond_the_data(seed, formula, columns):
    data, truth = simulate(formula, "W", columns, rows=400, seed=seed)
    found = bd.discover(data, "y", random_seed=seed).laws["expression"][0]
    beyond = {key[0]: 2 * values.max() for key, values in data.items()}
    assert float(found.subs(beyond)) == pytest.approx(float(truth.subs(beyond)), rel=0.03)


@usually
def test_arrhenius_law_is_found_with_the_units_of_its_constants(seed):
    data, _ = simulate("4e10*exp(-9600/T)", "1/s", "T 290 380 K", seed=seed)
    data["T [degC]"] = data.pop("T [K]") - 273.15
    found = bd.discover(data, "y", draws=300, random_seed=seed)
    assert found.exponents["exponent"].tolist() == [0, -1]
    assert found.coefficients["unit"].tolist() == ["1/s", "K"]
    assert found.coefficients["name"][1] == "temperature"
    assert found.coefficients["coefficient"][1] == pytest.approx(9600, rel=0.005)
    predicted = found.best.predict({"T [K]": [450.0]})["median"][0]
    assert predicted == pytest.approx(4e10 * np.exp(-9600 / 450), rel=0.02)


@usually
def test_a_column_with_zeros_enters_a_function(seed):
    t = np.linspace(0, 10, 120)
    y = 5 * np.exp(-t / 3) * np.random.default_rng(seed).normal(1, 0.01, 120)
    found = bd.discover({"t [s]": t, "y [V]": y}, "y", draws=300, random_seed=seed)
    np.testing.assert_allclose(found.coefficients["coefficient"], [5, 1 / 3], rtol=0.01)
    assert found.best.predict({"t [s]": [0.0]})["median"][0] == pytest.approx(5, rel=0.01)


@pytest.mark.parametrize(
    ("formula", "truths"),
    [
        ("12*t/(27 + t)", {"m": 12, "s": 27}),
        ("23 + 1.7*t", {"m": 23, "m/s": 1.7}),
    ],
)
@usually
def test_the_coefficients_are_the_numbers_in_the_printed_law(seed, formula, truths):
    found = bd.discover(simulate(formula, "m", "t 1 100 s", seed=seed)[0], "y", random_seed=seed)
    table = found.coefficients.set_index("unit")
    written = sorted(abs(float(x)) for x in found.laws["expression"][0].atoms(sympy.Float))
    np.testing.assert_allclose(sorted(table["coefficient"]), written, rtol=1e-4)
    for unit, truth in truths.items():
        assert table["lower"][unit] < truth < table["upper"][unit]


def test_two_forms_that_are_written_alike_are_listed_once(monkeypatch):
    def twice(search):
        return {search.ranked()[0]: 0.95, copy(search.ranked()[0]): 0.04}

    monkeypatch.setattr(study, "_shortlist", twice)
    found = bd.discover(simulate("7.3*x", "N", "x 1 9 m")[0], "y", random_seed=0)
    assert found.laws["probability"].tolist() == [0.95]


def test_the_interval_from_a_few_rows_is_students():
    data, _ = simulate("7.3*x", "N", "x 1 9 m", rows=8)
    logs = np.log(data["y [N]"] / data["x [m]"])
    expected = np.exp(stats.t.interval(0.99, 7, logs.mean(), stats.sem(logs)))
    found = bd.discover(data, "y", random_seed=0)
    np.testing.assert_allclose(
        found.coefficients.loc[0, ["lower", "upper"]].tolist(), expected, 1e-4
    )


def test_the_law_names_its_units_where_the_table_has_others_and_the_row_that_it_ignores():
    data, _ = simulate("0.34*(T + 273.15)/V", "kPa", "T 0 200 degC; V 1 5 m3", rows=60)
    data["y [kPa]"][7] *= 10
    found = bd.discover(data, "y", random_seed=0)
    assert found.finding().endswith("T / V   (in SI: T in K, y in Pa)")
    assert "(in SI: T in K, y in Pa)" in str(found)
    assert "left out of the scatter: row 7." in str(found)


@usually
def test_a_straight_line_with_a_small_offset_is_not_taken_for_a_power(seed):
    data, _ = simulate("0.39*T - 6.5", "ohm", "T 250 400 K", noise=3e-4, seed=seed)
    law = bd.discover(data, "y", budget=2, random_seed=seed).laws["expression"][0]
    assert float(law.subs("T", 0)) == pytest.approx(-6.5, rel=0.05)


def test_the_clock_cuts_a_search_short_and_says_so(waves, monkeypatch):
    monkeypatch.setattr(search, "clock", iter(range(0, 10**6, 30)).__next__)
    found = bd.discover(waves, "v", random_seed=0)
    assert not found.exact and "budget cut the search short" in found.notes[0]


def printed_misses(found):
    """The log ratio of each printed law to the response, from the text alone."""
    response, table = found.model.response, found.data
    for text in found.laws["text"]:
        written = Expression(text.removeprefix(f"{response} = ")).evaluate(table)[0]
        yield np.log(written / table.si(response))


def test_real_data_get_short_laws_whose_text_reproduces_their_scatter(reference):
    table = bd.read(reference / "nikuradse.csv", where="rel_roughness > 0.001")
    found = bd.discover(table, "f", ["Re", "rel_roughness"], budget=3, random_seed=0)
    assert found.verdict == "approximate" and found.noise.startswith("multiplicative")
    scatters = [np.sqrt(np.mean(miss**2)) for miss in printed_misses(found)]
    np.testing.assert_allclose(scatters, found.laws["scatter"], rtol=0.1)
    assert found.floor == pytest.approx(0.011, rel=0.3)
    assert scatters[0] < 0.03 and found.laws["length"].min() < 6


def test_two_regimes_are_not_called_a_violation_and_every_sound_row_counts(reference):
    table = bd.read(reference / "pipes.csv")
    found = bd.discover(table, "tau", ["D", "U", "rho", "mu"], budget=4, random_seed=0)
    assert found.verdict == "approximate"
    misses = list(printed_misses(found))
    assert np.median(np.abs(misses[0][table.si("Re") < 1500])) < 0.1
    assert np.median(np.abs(misses[0][table.si("Re") > 5000])) < 0.05
    single = found.laws["terms"].idxmin()  # Blasius's law, which misses the laminar rows.
    assert found.laws["scatter"][single] == pytest.approx(np.mean(misses[single] ** 2) ** 0.5, 0.1)
    assert found.laws["scatter"][single] > 4 * found.laws["scatter"][0]


def test_a_law_of_slow_yachts_has_no_pole_among_faster_ones(reference):
    slow, fast = (bd.read(reference / "yacht.csv", where=f"Fr {s} 0.39") for s in "<>")
    found = bd.discover(slow, "resistance", budget=3, random_seed=0)
    written = Expression(found.laws["text"][0].removeprefix("resistance = ")).evaluate(fast)[0]
    assert np.abs(np.log(written / fast.si("resistance"))).max() < np.log(5)


@usually
def test_a_pole_that_the_data_demand_is_named(seed):
    data, _ = simulate("1/(1 - x/2.3)", "1", "x .2 2 1", seed=seed)
    note = bd.discover(data, "y", budget=2, random_seed=seed).notes[0]
    divisor = note.removeprefix("Law 1 is infinite just past the data, where ").split(" = ")[0]
    assert float(sympy.solve(divisor)[0]) == pytest.approx(2.3, rel=0.01)


def test_a_level_is_written_and_scattered_in_decibels():
    data, _ = simulate("3e9*U**5/r**2", "1", "U 1 9 m/s; r 1 9 m", noise=0.2)
    level = 10 * np.log10(data.pop("y [1]"))
    found = bd.discover(data | {"SPL [dB]": level}, "SPL", budget=2, random_seed=0)
    assert found.laws["text"][0].startswith("SPL = 10 * log10(") and "in dB" in found.noise
    assert found.laws["scatter"][0] == pytest.approx(0.2 * 10 / np.log(10), rel=0.2)


@usually
def test_pure_noise_establishes_nothing(seed):
    data, _ = simulate("1 + 0*x", "1", "x 1 5 1; z 1 5 1", noise=0.3, seed=seed)
    assert bd.discover(data, "y", random_seed=seed).verdict == "unexplained"


@usually
def test_a_missing_constant_is_found_unless_the_constraint_is_hard(seed):
    data, _ = simulate("0.3*t*sqrt(L)", "s", "L 1 30 m; t 1 3 s; d 1 2 m", seed=seed)
    with pytest.warns(bd.BayesdaWarning, match="violate the dimensional constraint"):
        assert not bd.discover(data, "y", constraint="hard", budget=2, random_seed=seed).exact
    for constraint in ("auto", "free"):
        found = bd.discover(data, "y", constraint=constraint, random_seed=seed)
        assert found.exact and found.coefficients["unit"][0] == "1/m^(1/2)"
        np.testing.assert_array_equal(found.exponents["exponent"], [0.5, 1, 0])


@pytest.mark.parametrize(
    ("hypothesis", "verdict"),
    [
        ("rho*v*d/mu", "supported"),
        ("rho*v*h/mu", "rejected"),
        ("mu*v*d*(24 + 0.4*rho*v*d/mu)", "supported"),
        ("rho*v^2*d^2", "rejected"),
    ],
)
@usually
def test_hypotheses(seed, hypothesis, verdict):
    columns = "rho 1 9 kg/m3; v .1 9 m/s; d 1 3 m; mu .1 2 Pa*s; h 1 3 m"
    data, _ = simulate(
        "24*mu*v*d + 0.4*rho*v**2*d**2", "N", columns, rows=100, noise=0.03, seed=seed
    )
    found = bd.discover(data, "y", hypothesis=hypothesis, max_terms=2, budget=4, random_seed=seed)
    assert found.hypothesis.verdict == verdict
    assert verdict in str(found)


@pytest.mark.parametrize("seed", range(2))
def test_the_keyhole_law_carries_over_to_a_new_material(reference, seed):
    path = reference / "keyhole.csv"
    seen, held = (bd.read(path, where=f"material {sign} 'Mat3'") for sign in ("!=", "=="))
    inputs = ["etaP", "Vs", "r0", "alpha", "rho", "cp", "Tl_minus_T0"]
    found = bd.discover(seen, "e", inputs, hypothesis=KEYHOLE_NUMBER, budget=8, random_seed=seed)
    ratio = held.si("e") / held.si("r0")
    miss = found.best.predict(held)["median"] / held.si("r0") - ratio
    assert 1 - np.mean(miss**2) / ratio.var() > 0.93
    assert found.hypothesis.in_best_law


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"predictors": ["L"], "constraint": "hard"}, "no predictor carries time"),
        ({}, {"predictors": ["L", "gg"]}, "gg"),
        ({}, {"hypothesis": "L*g"}, "State a dimensionless group"),
        ({}, {"hypothesis": "y*2"}, "contains the response"),
        ({}, {"max_terms": 9}, "max_terms"),
        ({}, {"budget": 0}, "budget"),
        ({}, {"executor": 2}, "executor must be"),
        ({"y [s]": np.ones(20)}, {}, "constant"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    data, _ = simulate("sqrt(L/g)", "s", "L 1 3 m; g 2 12 m/s2", rows=20)
    with pytest.raises(bd.BayesdaError, match=message):
        bd.discover(data | change, "y", **options)
