import json
import os
from pathlib import Path

import numpy as np
import pytest
import sympy
from scipy import optimize, stats

import bayesda as bd
from bayesda.cli import main

NORMAL = {"noise": "normal", "noise_scale": "log"}
ARRHENIUS = bd.Correlation("rate", "A * exp(-E / (R * T))", ["A", "E"], **NORMAL)
COLEBROOK = "(a * log10(e / b + c / (Re * sqrt(f))))^-2"


def scatter(values, share, seed=0):
    return values * np.exp(share * np.random.default_rng(seed).normal(size=len(values)))


def table_of(fit):
    return fit.summary().parameters


def assert_covers(fit, **truth):
    table = table_of(fit)
    assert fit.converged
    for name, value in truth.items():
        assert abs(table["mean"][name] - value) < 3 * table.sd[name] < 0.6 * abs(value), name


@pytest.fixture(scope="module")
def kinetics():
    kelvin = np.linspace(290, 390, 25)
    rate = scatter(3e9 * np.exp(-75e3 / (8.314 * kelvin)), 0.05)
    columns = {"T [degC]": kelvin - 273.15, "rate [1/min]": 60 * rate}
    return bd.read(columns, constants={"R": "8.314 J/(mol K)"})


@pytest.fixture(scope="module")
def arrhenius(kinetics):
    return bd.fit(ARRHENIUS, kinetics, random_seed=1)


def test_the_interval_is_that_of_the_linearised_regression(arrhenius, kinetics):
    line = stats.linregress(-1 / (8.314 * kinetics.si("T")), np.log(kinetics["rate"]))
    table = table_of(arrhenius)
    ends = stats.t(23, line.slope, line.stderr).interval(0.95)
    assert [table.lower["E"], table.upper["E"]] == pytest.approx(ends, abs=0.25 * line.stderr)
    assert list(table.unit) == ["1/min", "J/mol", ""]
    assert arrhenius.idata.posterior["A"].median() == pytest.approx(
        np.exp(line.intercept), rel=0.02
    )


def test_other_units_give_the_same_posterior(arrhenius, kinetics):
    columns = {"T [K]": kinetics.si("T"), "rate [1/h]": 60 * kinetics["rate"]}
    other = bd.read(columns, constants={"R": "0.008314 kJ/(mol K)"})
    ours, theirs = table_of(arrhenius), table_of(bd.fit(ARRHENIUS, other, random_seed=1))
    assert list(theirs.unit[:2]) == ["1/h", "kJ/mol"]
    assert np.abs((theirs["mean"] * [1 / 60, 1000, 1] - ours["mean"]) / ours.sd).max() < 0.1


def test_a_saved_fit_predicts_and_suggests_as_before(arrhenius, tmp_path):
    arrhenius.save(tmp_path / "fit.nc")
    loaded, new = bd.load(tmp_path / "fit.nc"), {"T [K]": [300, 500]}
    assert loaded.predict(new).equals(arrhenius.predict(new))
    assert loaded.equation() == arrhenius.equation()
    runs = bd.suggest(loaded, {"T": ("250 K", "450 K")}, n=2)
    assert set(runs["T [K]"]) <= {250, 450} and runs.attrs["sd"][-1] < 0.85


def test_a_fitted_exponent_enters_the_coefficients_unit():
    stage = np.linspace(1.3, 3.5, 40)
    data = {"h [ft]": stage, "Q [ft^3/s]": scatter(12 * (stage - 0.8) ** 1.6, 0.04)}
    fit = bd.fit(bd.Correlation("Q", "C * (h - h0)^n", ["C", "h0", "n"]), data, random_seed=1)
    assert_covers(fit, C=12, h0=0.8, n=1.6)
    assert list(table_of(fit).unit[:3]) == ["ft^(3 - n)/s", "ft", ""]
    assert "its unit depend on n" in fit.summary()


def test_an_implicit_formula_is_solved_for_the_response():
    def friction(reynolds, roughness):
        def gap(f):
            return f**-0.5 + 2 * np.log10(roughness / 3.7 + 2.51 / (reynolds * f**0.5))

        return optimize.brentq(gap, 1e-3, 1)

    reynolds, roughness = 10 ** np.random.default_rng(1).uniform([3.7, -5], [7, -1.5], (50, 2)).T
    data = {"Re": reynolds, "e": roughness}
    data["f"] = scatter(np.vectorize(friction)(reynolds, roughness), 0.005)
    fit = bd.fit(bd.Correlation("f", COLEBROOK, ["a", "b", "c"], **NORMAL), data, random_seed=1)
    assert_covers(fit, a=2, b=3.7, c=2.51)
    new = {"Re": np.array([1e5, 1e9]), "e": np.array([1e-3, 1e-7])}
    predicted = fit.predict(new, kind="law")["median"]
    assert list(predicted) == pytest.approx([friction(1e5, 1e-3), friction(1e9, 1e-7)], rel=0.01)
    exec(fit.equation(format="python"), scope := new | {"np": np})
    assert scope["f"] == pytest.approx(predicted, rel=0.003)
    assert "both sides" in fit.equation()


def test_like_terms_come_in_one_order_and_the_equation_is_least_squares():
    def peaks(x, a, m, s, b, n, sigma):
        return a * np.exp(-(((x - m) / s) ** 2)) + b * np.exp(-(((x - n) / sigma) ** 2))

    x, truth = np.linspace(600, 700, 60), {"a": 2, "m": 635, "s": 12, "b": 5, "n": 660, "sigma": 7}
    y = peaks(x, **truth) + np.random.default_rng(0).normal(0, 0.05, 60)
    formula = "a * exp(-((x - m) / s)^2) + b * exp(-((x - n) / sigma)^2)"
    model = bd.Correlation("y", formula, list(truth), noise="normal", noise_scale="linear")
    fit = bd.fit(model, {"x": x, "y": y}, random_seed=1)
    best, covariance = optimize.curve_fit(peaks, x, y, list(truth.values()))
    table, errors = table_of(fit), np.sqrt(np.diag(covariance))
    assert list(table.index) == [*truth, "noise sigma"]
    assert np.abs((table["mean"][:6] - best) / errors).max() < 0.2
    assert list(table.sd[:6]) == pytest.approx(errors, rel=0.1)
    assert sympy.lambdify("x", fit.expression)(x) == pytest.approx(peaks(x, *best), abs=1e-5)
    assert fit.predict({"x": [0.0]})["extrapolated"].all()


@pytest.fixture(scope="module")
def decay():
    time = np.linspace(0, 10, 30)
    return {"t [min]": time, "c [mg/L]": scatter(8 * np.exp(-0.3 * time), 0.03)}


def test_parameters_that_the_data_cannot_separate_are_named(decay):
    model = bd.Correlation("c", "a * b * exp(-k * t)", ["a", "b", "k"], **NORMAL)
    fit = bd.fit(model, decay, random_seed=1)
    assert "cannot separate a, b," in fit.summary() and "b, k" not in fit.summary()
    assert_covers(fit, k=0.3)


def test_priors_bounds_and_units_are_the_users(decay):
    prior = {"k": {"dist": "Normal", "mu": 17.0, "sigma": 0.1}}
    model = bd.Correlation(
        "c", "a * exp(-k * t)", {"a": (None, 7), "k": "1/h"}, priors=prior, **NORMAL
    )
    fit = bd.fit(model, decay, random_seed=1)
    assert 6.5 < fit.variables["a"].min() < fit.variables["a"].max() <= 7
    assert table_of(fit)["mean"]["k"] == pytest.approx(17, abs=0.2)


def test_a_rough_value_chooses_between_equal_fits(decay):
    model = bd.Correlation("c", "a * exp(-k^2 * t)", {"a": (1, 100), "k": -1}, **NORMAL)
    assert_covers(bd.fit(model, decay, random_seed=1), a=8, k=-(0.3**0.5))


def test_errors_in_a_predictor_act_through_the_formulas_slope():
    rng, true = np.random.default_rng(0), np.linspace(0, 10, 120)
    data = {"t": true + rng.normal(0, 0.3, 120), "c": scatter(8 * np.exp(-0.5 * true), 0.01)}
    model = bd.Correlation("c", "a * exp(-k * t)", ["a", "k"], errors={"t": 0.3}, **NORMAL)
    fit = bd.fit(model, data, random_seed=1)
    assert_covers(fit, a=8, k=0.5)
    assert table_of(fit)["mean"]["sigma"] < 0.08  # Without the errors it is 0.15.


def test_a_parameter_may_vary_by_group():
    rates = {"a": 0.2, "b": 0.3, "c": 0.45, "d": 0.26}
    time, batch = np.tile(np.linspace(0, 10, 12), 4), np.repeat(list(rates), 12)
    amount = scatter(8 * np.exp(-np.repeat(list(rates.values()), 12) * time), 0.03)
    model = bd.Correlation(
        "c", "a * exp(-k * t)", ["a", "k"], group="batch", by_group=["k"], **NORMAL
    )
    fit = bd.fit(model, {"t [min]": time, "c": amount, "batch": batch}, random_seed=1)
    assert_covers(fit, a=8, **{f"k[{label}]": rate for label, rate in rates.items()})
    assert table_of(fit).unit["k[c]"] == "1/min"
    known, new = (fit.predict({"t": [10]} | more).iloc[0] for more in ({"batch": ["c"]}, {}))
    assert known["median"] == pytest.approx(8 * np.exp(-4.5), rel=0.05)
    assert new["lower"] < 8 * np.exp(-4.5) < 8 * np.exp(-2) < new["upper"]


@pytest.mark.parametrize(
    ("formula", "units"),
    [
        ("a * x^n / (b^n + x^n)", ["N", "mm", ""]),
        ("sqrt(a / b) * tanh(x * sqrt(a * b)) + n * t", ["N/mm", "1/(mm N)", "N/s"]),
        ("where(x < a, b * x, n) * erfc(t / 1 [s])", ["mm", "N/mm", "N"]),
        ("a * exp(-b * t^n)", ["N", "1/s^n", ""]),
    ],
)
def test_units_are_worked_out(formula, units):
    data = bd.read({"x [mm]": [1, 2, 4], "t [s]": [3, 1, 2], "y [N]": [1, 2, 3]})
    found = bd.Correlation("y", formula, ["a", "b", "n"]).bind(data).mean.units
    for (text, _), unit in zip(found.values(), units, strict=True):
        assert text == unit or data.parse_unit(text).scale == data.parse_unit(unit).scale
        assert "n" in unit or data.parse_unit(text).dimension == data.parse_unit(unit).dimension


@pytest.mark.parametrize(
    ("formula", "parameters", "message"),
    [
        ("a * exp(-kk * t)", ["a"], "no column or constant 'kk'.*list it in `parameters`"),
        ("tau * exp(-t / tua)", ["tau"], "Did you mean 'tau'"),
        ("a * t", ["a", "b"], "'b' is not in the formula"),
        ("a * t + a", ["a"], r"'a \* t' has the dimension T, but 'a' has none"),
        ("a * exp(t)", ["a"], "exp needs a"),
        ("t^n", ["n"], r"'t\^n' has the dimension T\^n, but 'c' has"),
        ("a * t", {"a": "kg"}, "cannot balance"),
        ("a * t", {"a": (2, 1)}, "lower and then a higher"),
        ("a * t", {"a": {}}, "a rough value"),
        ("a * log(t / b)", ["a", "b"], "undefined or not positive at row 0"),
        (" + ".join(f"a{i} * t" for i in range(21)), [f"a{i}" for i in range(21)], "at most 20"),
        (" + ".join(["a * t * t"] * 60), ["a"], "300 names"),
    ],
)
def test_a_fault_is_named(decay, formula, parameters, message):
    with pytest.raises(bd.BayesdaError, match=message):
        bd.fit(bd.Correlation("c", formula, parameters, **NORMAL), decay)


@pytest.mark.skipif("BAYESDA_REFERENCE_DATA" not in os.environ, reason="needs NIST's problems")
@pytest.mark.parametrize("name", ["MGH10", "Gauss3"])
def test_the_search_reaches_nists_certified_fit(name):
    problem = json.loads((Path(os.environ["BAYESDA_REFERENCE_DATA"]) / "nist.json").read_text())[
        name
    ]
    certified, noise = problem["certified"], {"noise": "normal", "noise_scale": "linear"}
    model = bd.Correlation("y", problem["formula"], list(certified), **noise)
    best = model.prepare(problem["data"]).modes.variables
    assert all(abs(best[n][0] - value) < 0.3 * sd for n, (value, sd) in certified.items())


@pytest.mark.parametrize("name", ["ENSO", "Thurber"])
def test_nists_rows_that_follow_one_another_keep_their_certified_fit(reference, name):
    problem = json.loads((reference / "nist.json").read_text())[name]
    certified, noise = problem["certified"], {"noise": "normal", "noise_scale": "linear"}
    model = bd.Correlation("y", problem["formula"], list(certified), **noise)
    fit = bd.fit(model, problem["data"], random_seed=0)
    row = fit.summary().parameters.loc["b2"]
    assert fit.converged and fit.settled.independent < 1
    assert row["lower"] < certified["b2"][0] < row["upper"]


def test_the_command_line_fits_a_formula(capsys):
    words = "fit --example trees --response volume --formula c*diameter^2*height --parameters c=0.."
    assert main([*words.split(), "--json"]) == 0
    trees = bd.example("trees")
    ratios = trees.si("volume") / trees.si("diameter") ** 2 / trees.si("height")
    fitted = json.loads(capsys.readouterr().out)["parameters"]["c"]["mean"]
    assert fitted == pytest.approx(stats.gmean(ratios), rel=0.005)
    assert main([*words.split(), "--terms", "2"]) != 0


@pytest.mark.parametrize(
    ("read", "shown"), [("psig", "mm/psi"), ("bar(g)", "mm/bar"), ("dBm", "mm/mW"), ("dB", "mm")]
)
def test_a_parameter_takes_the_plain_unit_of_a_gauge_pressure_or_a_level(read, shown):
    data = {f"p [{read}]": [1.0, 2, 3, 5], "y [mm]": [2.0, 3, 5, 6]}
    model = bd.Correlation("y", "b * p", ["b"], noise="normal", noise_scale="log", independent=True)
    assert model.prepare(data).mean.units["b"][0] == shown


@pytest.mark.parametrize("rest", ["", " + c * x"])
def test_parameters_behind_a_tiny_number_are_not_taken_for_symmetric(rest):
    x = np.geomspace(1, 20, 30)
    y = (1e6 / x**2 + (1e4 * x if rest else 0)) * np.random.default_rng(0).lognormal(0, 0.01, 30)
    names = ["L", "n", "c"] if rest else ["L", "n"]
    model = bd.Correlation("y", f"4e-10 * 10^(L / 10) * x^n{rest}", names)
    found = bd.fit(model, {"x": x, "y": y}, random_seed=0).summary().parameters["mean"]
    assert found[["L", "n"]].tolist() == pytest.approx([10 * np.log10(1e6 / 4e-10), -2], abs=0.1)


def test_the_written_law_does_not_run_off_along_a_ridge():
    x = np.geomspace(1, 50, 30)
    y = (5 + 2 * np.log(x)) * np.random.default_rng(4).lognormal(0, 0.01, 30)
    model = bd.Correlation("y", "a + b * log(x / c)", ["a", "b", "c"])
    fit = bd.fit(model, {"x [ft]": x, "y [mph]": y}, random_seed=1)
    assert fit.variables["c"].min() <= fit.central["c"] <= fit.variables["c"].max()


def test_a_wrong_form_is_said_to_bend():
    x = np.linspace(1, 30, 80)
    data = {"x": x, "y": np.sqrt(x) * np.random.default_rng(0).lognormal(0, 0.01, 80)}
    with pytest.warns(bd.BayesdaWarning, match="bend away"):
        bd.fit(bd.Correlation("y", "a + b * x", ["a", "b"]), data, random_seed=0)
    assert not bd.fit(bd.Correlation("y", "a * x^b", ["a", "b"]), data, random_seed=0).problems
