"""Box-Cox regression against published results, closed forms and other samplers."""

import re

import numpy as np
import pytest
import sympy
from scipy import special, stats

import bayesda as bd

pytestmark = pytest.mark.filterwarnings("ignore:.*out of the model's range")

RAW = "volume ~ diameter + height"
X = np.linspace(1, 10, 60)
NOISE = np.random.default_rng(0).normal(0, 1, 60)


def fit(formula, data, sampler="auto", **options):
    data = bd.example(data) if isinstance(data, str) else data
    return bd.fit(bd.BoxCox(formula, **options), data, sampler=sampler, random_seed=1)


def power(result):
    return result.variables["boxcox_lambda"]


def metric_trees():
    trees = bd.example("trees")
    return {
        f"{name} [{trees.units[name].dimension.si_unit}]": trees.si(name) for name in trees.numeric
    }


@pytest.fixture(scope="module")
def trees():
    return fit(RAW, "trees")


@pytest.fixture(scope="module")
def poisons():
    return fit("time ~ C(poison) + treatment", "poisons")


@pytest.mark.parametrize(
    ("data", "formula", "mean", "sd"),
    [
        ("poisons", "time ~ C(poison) + treatment", -0.747, 0.215),
        ("wool", "cycles ~ length + amplitude + load", -0.059, 0.070),
        ("trees", "volume ~ log(diameter) + log(height)", -0.067, 0.097),
        ("trees", RAW, 0.305, 0.103),
        ("cars_stopping", "distance ~ speed", 0.442, 0.118),
    ],
)
def test_posterior_matches_the_flat_prior_reference(data, formula, mean, sd):
    result = fit(formula, data)
    assert result.sampler == "exact"
    assert power(result).mean() == pytest.approx(mean, abs=0.015)
    assert power(result).std() == pytest.approx(sd, rel=0.05)


@pytest.mark.parametrize(
    ("noise", "law"), [("normal", stats.norm), ("laplace", stats.laplace), ("student", stats.t)]
)
def test_likelihood_is_a_density_of_the_response_as_read(noise, law):
    result = fit(RAW, "trees", noise=noise, shift="2 ft^3")
    table, draw = result.data, {name: value[7] for name, value in result.variables.items()}
    shifted = table["volume"] + 2
    size, lam = stats.gmean(shifted), draw["boxcox_lambda"]
    line = draw["coefficient"] @ [np.ones(31), table["diameter"], table["height"]]
    shape = [draw["nu"]] if noise == "student" else []
    transformed = special.boxcox(shifted / size, lam)
    expected = law.logpdf(transformed, *shape, (line + 2) / size - 1, draw["sigma"])
    expected += (lam - 1) * np.log(shifted / size) - np.log(size)
    np.testing.assert_allclose(result.idata.log_likelihood["response"][0, 7], expected, atol=1e-8)


@pytest.mark.parametrize("sampler", ["population", "nuts"])
def test_samplers_agree(trees, sampler):
    other = fit(RAW, "trees", sampler)
    assert other.converged
    for name in ("boxcox_lambda", "sigma", "coefficient"):
        exact, theirs = trees.variables[name], other.variables[name]
        assert np.all(np.abs(theirs.mean(0) - exact.mean(0)) < 0.12 * exact.std(0))
        np.testing.assert_allclose(theirs.std(0), exact.std(0), rtol=0.1)
    if sampler == "population":
        assert other.log_evidence == pytest.approx(trees.log_evidence, abs=0.06)


@pytest.mark.parametrize("level", [0, 1e9])
def test_power_one_is_least_squares_however_little_the_response_varies(level):
    data = {"x [ft]": X, "y [inch]": level + 20 + 5 * X + 2 * NOISE}
    result, line = fit("y ~ x", data, power=1), stats.linregress(X, data["y [inch]"])
    draws, errors = result.variables["coefficient"], [line.intercept_stderr, line.stderr]
    assert np.all(result.idata.posterior["boxcox_lambda"] == 1)
    assert np.all(np.abs(draws.mean(0) - [line.intercept, line.slope]) < 0.06 * draws.std(0))
    np.testing.assert_allclose(draws.std(0), errors, rtol=0.06)
    population = fit("y ~ x", data, "population", power=1)
    assert population.log_evidence == pytest.approx(result.log_evidence, abs=0.06)


def test_results_are_the_same_in_any_units(trees):
    metric = fit(RAW, metric_trees())
    np.testing.assert_allclose(power(metric), power(trees), atol=1e-7)
    assert metric.loo().elpd == pytest.approx(trees.loo().elpd - 31 * np.log(0.3048**3), abs=1e-6)
    new = {"diameter [cm]": [30], "height [m]": [24]}
    for column in ("median", "lower", "upper"):
        assert metric.predict(new)[column][0] == pytest.approx(
            trees.predict(new)[column][0] * 0.3048**3
        )
    per_foot = trees.variables["coefficient"][:, 2]
    np.testing.assert_allclose(metric.variables["coefficient"][:, 2], per_foot * 0.3048**2, 1e-6)


def test_trees_prefer_the_dimensional_law_in_feet_and_metres():
    gaps = []
    for data in (bd.example("trees"), metric_trees()):
        law = bd.fit(bd.PowerLaw("volume"), data, random_seed=1)
        comparison = bd.compare({"law": law, "boxcox": fit(RAW, data)})
        assert comparison.best == "law"
        gaps.append(comparison.table.loc["boxcox", "elpd_diff"])
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-4)


@pytest.mark.parametrize("size", [1, 1e6, 1e-9])
def test_straight_line_beats_a_power_law_by_the_same_margin(size):
    data = {"x": X, "y": size * (20 + 5 * X + 2 * NOISE)}
    law = bd.fit(bd.PowerLaw("y", noise="normal"), data, random_seed=1)
    assert fit("y ~ x", data, power=1).loo().elpd - law.loo().elpd == pytest.approx(32, abs=2)


def test_barely_identified_power_is_flagged_at_every_scale():
    y, draws = np.array([20.1, 20.2, 20.3, 20.5, 20.6, 20.9, 21.3, 22.0, 23.4]), []
    for size in (1, 1e6, 1e-9):
        with pytest.warns(bd.BayesdaWarning, match="barely identified"):
            draws.append(power(fit("y ~ 1", {"y": y * size})))
    np.testing.assert_allclose(draws[1:], [draws[0]] * 2, atol=1e-6)


@pytest.mark.parametrize("true", [-2, 0, 2, 6])
def test_extreme_powers_and_responses_are_recovered(true):
    line = 3 + 7 * X + 0.5 * NOISE
    draws = power(fit("y ~ x", {"x": X, "y": line ** (1 / true) if true else np.exp(line)}))
    assert abs(draws.mean() - true) < 3 * draws.std() < 0.05 * abs(true) + 0.003


def test_data_without_noise_give_the_exact_law():
    result = fit("y ~ x", {"x": X, "y": (1 + 2 * X) ** 3})
    assert power(result).mean() == pytest.approx(1 / 3, abs=1e-6)
    written = eval(result.equation(format="python").partition("=")[2], {"x": X})
    np.testing.assert_allclose(written, (1 + 2 * X) ** 3, rtol=0.005)


def test_a_power_near_zero_is_written_as_a_logarithm():
    result = fit("y ~ x", {"x": X, "y": np.exp(1 + 2 * X + 0.02 * np.sin(40 * X))})
    line = stats.linregress(X, np.log(result.data["y"]))
    written = re.fullmatch(r"y = exp\((\S+) \+ (\S+) \* x\)", result.equation()).groups()
    assert list(map(float, written)) == pytest.approx([line.intercept, line.slope], abs=0.002)


def test_predictions_carry_the_uncertainty_of_the_power(trees):
    new = {"diameter": [40], "height": [90]}
    free = trees.predict(new, kind="law")
    fixed = fit(RAW, "trees", power=0.305).predict(new, kind="law")
    assert free["extrapolated"][0]
    assert free["median"][0] == pytest.approx(fixed["median"][0], rel=0.03)
    assert (free["upper"] - free["lower"])[0] > 2 * (fixed["upper"] - fixed["lower"])[0]


def test_mass_out_of_range_is_reported():
    result = fit("distance ~ speed", "cars_stopping", power=1)
    with pytest.warns(bd.BayesdaWarning, match="out of the model's range"):
        assert result.predict({"speed": [4]})["lower"][0] > 0


def test_loo_matches_refitting_by_the_closed_form():
    data = {"x": X[::4], "y": np.exp(X[::4] / 3 + 0.2 * NOISE[::4])}
    design, logs, total = np.column_stack([np.ones(15), data["x"]]), np.log(data["y"]), 0
    for i in range(15):
        others = np.delete(design, i, axis=0)
        slopes, squares = np.linalg.lstsq(others, np.delete(logs, i))[:2]
        leverage = design[i] @ np.linalg.solve(others.T @ others, design[i])
        degrees = 12 - 0.25  # The prior of sigma takes a quarter of a degree of freedom.
        scale = np.sqrt(squares[0] / degrees * (1 + leverage))
        total += stats.t.logpdf(logs[i], degrees, design[i] @ slopes, scale) - logs[i]
    assert fit("y ~ x", data, power=0).loo().elpd == pytest.approx(total, abs=0.15)


def test_student_noise_resists_typos():
    y = (2 + X + 0.3 * NOISE) ** 2
    y[[3, 20]] *= 1000
    result = fit("y ~ x", {"x": X, "y": y}, noise="student")
    assert power(result).mean() == pytest.approx(0.5, abs=0.1)
    assert set(result.outliers().index[:2]) == {3, 20}


def test_inferred_shift_matches_integration_on_a_grid():
    y = np.exp(X / 2 + 0.1 * NOISE) - 20
    result = fit("y ~ x", {"x": X, "y [mm]": y}, shift="infer")
    lowest, second = np.sort(y)[:2]
    least, reach = 0.05 * (second - lowest) - lowest, np.median(np.sort(y)[1:] - lowest)
    powers, shifts = np.meshgrid(np.linspace(-0.3, 0.5, 150), np.linspace(least + 1e-3, 24, 300))
    shifted = y[:, None] + shifts.ravel()
    size = stats.gmean(shifted)
    transformed = size * special.boxcox(shifted / size, powers.ravel())
    squares = np.linalg.lstsq(np.column_stack([np.ones(60), X]), transformed)[1]
    prior = stats.lognorm.logpdf(shifts.ravel() - least, 2, scale=reach / np.e)
    weights = special.softmax(prior - (58 - 0.25) / 2 * np.log(squares))
    assert result.converged
    for name, grid in (("shift", shifts.ravel()), ("boxcox_lambda", powers.ravel())):
        draws, mean = result.variables[name], weights @ grid
        assert draws.mean() == pytest.approx(mean, abs=0.1 * draws.std())
        assert draws.std() == pytest.approx(np.sqrt(weights @ (grid - mean) ** 2), rel=0.1)


def test_inferred_shift_keeps_clear_of_a_pile_of_zeros():
    y = np.round(np.exp(X / 2 + NOISE)) * (np.arange(60) % 3 > 0)
    with pytest.warns(bd.BayesdaWarning, match="pressed against its least value"):
        result = fit("y ~ x", {"x": X, "y": y}, shift="infer")
    assert result.variables["shift"].min() >= y[y > 0].min() / 2


def test_a_shift_is_a_number_in_the_unit_or_a_quantity():
    data = {"x": X, "y [cm]": (1 + X + 0.2 * NOISE) ** 2 - 10}
    by_number, by_quantity = (fit("y ~ x", data, shift=shift) for shift in (10, "0.1 m"))
    np.testing.assert_allclose(power(by_number), power(by_quantity), atol=1e-7)
    assert by_number.predict({"x": [1]})["median"][0] == pytest.approx(-6, abs=0.5)
    for shift, message in ((0, "shift='infer'"), (1, "larger shift"), ("1 kg", "converted")):
        with pytest.raises(bd.BayesdaError, match=message):
            fit("y ~ x", data, shift=shift)


def test_priors_act_on_the_reported_parameters():
    priors = {
        "boxcox_lambda": {"dist": "Uniform", "lower": 0.3, "upper": 0.4},
        "coefficient": {"dist": "Normal", "mu": [0, 0, 0.2], "sigma": [500, 50, 0.001]},
    }
    result = fit(RAW, "trees", priors=priors)
    assert 0.3 <= power(result).min() < power(result).max() <= 0.4
    assert result.variables["coefficient"][:, 2].mean() == pytest.approx(0.2, abs=0.001)
    assert bd.power_probabilities(result)["probability"][1 / 3] == pytest.approx(1)


def test_dependent_columns_are_left_out(trees):
    with pytest.warns(bd.BayesdaWarning, match=r"Left out I\(2 \* height\)"):
        result = fit(f"{RAW} + I(2 * height)", "trees")
    np.testing.assert_allclose(power(result), power(trees), atol=1e-7)


def test_new_rows_use_the_fitted_levels(poisons):
    last = poisons.predict({"poison": [3], "treatment": ["D"]})
    assert last["median"][0] == pytest.approx(poisons.predict(poisons.data)["median"].iloc[-1])
    with pytest.raises(bd.BayesdaError, match=r"'E'.*The levels are A, B, C, D"):
        poisons.predict({"poison": [3], "treatment": ["E"]})


@pytest.mark.parametrize("options", [{}, {"power": 0, "shift": "infer"}])
def test_save_and_load(tmp_path, options):
    data = {"drag force [N]": np.exp(X / 3 + 0.1 * NOISE), "L/D": X, "sigma": list("abc") * 20}
    result = fit("`drag force` ~ `L/D` * sigma", data, **options)
    result.save(tmp_path / "fit.nc")
    loaded, new = bd.load(tmp_path / "fit.nc"), {"L/D": [2.0], "sigma": ["c"]}
    assert loaded.predict(new).equals(result.predict(new))
    assert str(loaded) == str(result)


def test_power_probabilities_match_the_evidence_of_fixed_powers(trees):
    table = bd.power_probabilities(trees)
    evidence = [fit(RAW, "trees", power=at, independent=True).log_evidence for at in table.index]
    np.testing.assert_allclose(table["probability"], special.softmax(evidence), atol=0.01)
    model = bd.BoxCox(RAW, priors={"boxcox_lambda": ("Normal", {"mu": 0, "sigma": 0.3})})
    from_draws = bd.power_probabilities(bd.fit(model, trees.data, draws=10_000, random_seed=1))
    np.testing.assert_allclose(from_draws["probability"], table["probability"], atol=0.04)


def test_power_probabilities_say_when_none_fits():
    result = fit("y ~ x", {"x": X, "y": (1 + X + 0.05 * NOISE) ** (1 / 0.75)})
    with pytest.warns(bd.BayesdaWarning, match="None of the usual powers fits"):
        assert not bd.power_probabilities(result)["plausible"].any()
    assert "None of the usual powers fits" in str(result)
    with pytest.raises(bd.BayesdaError, match="inferred Box-Cox power"):
        bd.power_probabilities(fit("y ~ x", result.data, power=1))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ log(d) + T", {}),
        ("y ~ I(d^2) * g + level", {"power": 0}),
        ("y ~ d + C(k) + I(d > 5 [inch])", {"shift": "infer", "power": 0.5}),
    ],
)
def test_equation_and_expression_give_the_median(formula, options):
    columns = {"d": X, "T": 20 + 9 * np.sin(X), "level": 10 * np.cos(X), "k": np.arange(60) % 2}
    columns |= {"g": np.array(list("abc") * 20), "y": (3 + X + 0.1 * NOISE) ** 2}
    data = bd.read(columns, units={"d": "inch", "T": "degC", "level": "dBm", "y": "lbf"})
    result = fit(formula, data, independent=True, **options)
    median = result.predict(data, kind="law")["median"]

    def evaluate(values, units):
        text = result.equation(units=units, format="python")
        return eval(text.partition("=")[2], {"np": np, **values})

    si = columns | {name: data.si(name) for name in data.numeric}
    np.testing.assert_allclose(evaluate(columns, None), median, rtol=0.01)
    np.testing.assert_allclose(evaluate(si, "SI"), data.units["y"].to_si(median), rtol=0.01)
    row = {sympy.Symbol(name): si[name][40] for name in data.numeric}
    row |= {sympy.Symbol("g"): 1, sympy.Symbol("'b'"): 1, sympy.Symbol("'c'"): 2}
    value = float(result.expression.subs(row))
    assert value == pytest.approx(data.units["y"].to_si(median[40]), rel=0.005)


@pytest.mark.parametrize("factor", [10, 1000, 0.1])
@pytest.mark.parametrize("column", ["x", "y"])
def test_a_typo_is_named_and_does_not_decide_the_power(column, factor):
    data = {"x": X.copy(), "y": 20 + 5 * X + 2 * NOISE}
    clean = fit("y ~ x", {name: np.delete(values, 37) for name, values in data.items()})
    data[column][37] *= factor
    result = fit("y ~ x", data)
    powers = [each.variables["boxcox_lambda"] for each in (clean, result)]
    assert powers[1].mean() == pytest.approx(powers[0].mean(), abs=powers[0].std() / 2)
    assert result.outliers().index[0] == 37


def test_an_unusual_power_gets_the_probability_of_none():
    def none(power):
        result = fit("y ~ x", {"x": X, "y": (1 + X + 0.03 * NOISE) ** (1 / power)})
        return bd.power_probabilities(result).attrs["none"]

    with pytest.warns(bd.BayesdaWarning, match="None of the usual"):
        assert none(0.2) > 0.95
    assert none(0.5) < 0.1
