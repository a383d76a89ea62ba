"""The curve: what it learns, what it leaves alone, and that its results are honest."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesda as bd
from bayesda.graph.target import Target
from bayesda.inference.hamiltonian import sample_hamiltonian
from bayesda.models.effects.curve.kernel import Kernel, Misses, Search, _inverse
from bayesda.results.fitting import fit_problem

PREDICTORS = ["D", "U", "rho", "mu"]
MODEL = bd.PowerLaw("F", PREDICTORS, curve=True)


def drag(reynolds):
    return 24 / reynolds + 4 / np.sqrt(reynolds) + 0.4


def spheres(rows, seed, noise=0.03):
    rng = np.random.default_rng(seed)
    size, density, viscosity = np.exp(rng.uniform([-5, 0, -7], [-2, 7, -1], (rows, 3))).T
    reynolds = np.exp(rng.uniform(-1, 10, rows))
    speed = reynolds * viscosity / (density * size)
    force = drag(reynolds) * density * speed**2 * size**2 * np.exp(rng.normal(0, noise, rows))
    headers = ["D [m]", "U [m/s]", "rho [kg/m3]", "mu [Pa s]", "F [N]"]
    return pd.DataFrame(dict(zip(headers, [size, speed, density, viscosity, force], strict=True)))


def wavy(rows=100, seed=0):
    rng = np.random.default_rng(seed)
    x = np.exp(rng.uniform(0, 4, rows))
    truth = x**0.7 * np.exp(0.3 * np.sin(2 * np.log(x)))
    return {"x": x, "y": truth * np.exp(rng.normal(0, 0.03, rows))}, truth


def log_error(fit, rows, truth):
    return np.sqrt(np.mean(np.log(fit.predict(rows)["median"] / truth) ** 2))


@pytest.fixture(scope="module")
def fitted():
    return bd.fit(MODEL, spheres(120, 0), random_seed=0)


def test_predicts_new_rows_with_an_honest_band(fitted):
    new = spheres(500, 1)
    found = fitted.predict(new)
    assert log_error(fitted, new, new["F [N]"]) < 0.035
    assert 0.9 < new["F [N]"].between(found["lower"], found["upper"]).mean() < 0.99
    assert fitted.sampler == "exact"
    assert fitted.outliers().empty


def test_units_column_order_and_scale_change_nothing(fitted):
    data, new = spheres(120, 0), spheres(20, 1)
    data["D [m]"], data["F [N]"] = data["D [m]"] / 0.0254, data["F [N]"] / 1000
    data = data.rename(columns={"D [m]": "D [inch]", "F [N]": "F [kN]"}).iloc[:, ::-1]
    other = bd.fit(bd.PowerLaw("F", PREDICTORS[::-1], curve=True), data, random_seed=0)
    bands = ["median", "lower", "upper"]
    expected = fitted.predict(new)[bands]
    np.testing.assert_allclose(1000 * other.predict(new)[bands], expected, rtol=1e-5)
    larger = new * [1000, 1e-3, 1, 1, 1]  # The same Reynolds number, and so the same force.
    np.testing.assert_allclose(fitted.predict(larger)[bands], expected, rtol=1e-6)


def test_far_away_it_returns_to_the_law_and_the_band_widens():
    fit = bd.fit(bd.PowerLaw("y", curve=True), wavy()[0], random_seed=0)
    near, far = np.log(fit.predict({"x": [7.0, 1e12]})[["median", "lower", "upper"]].to_numpy())
    assert far[2] - far[1] > 20 * (near[2] - near[1])
    assert far[0] == pytest.approx(np.log(float(fit.expression.subs("x", 1e12))), abs=0.3)


def test_local_exponents_follow_the_true_slope(fitted):
    new = spheres(200, 2)
    reynolds = new["rho [kg/m3]"] * new["U [m/s]"] * new["D [m]"] / new["mu [Pa s]"]
    truth = 2 - (24 / reynolds + 2 / np.sqrt(reynolds)) / drag(reynolds)
    slopes = bd.local_exponents(fitted, new)
    speed, viscosity = (slopes.xs(name, level="predictor") for name in ("U", "mu"))
    assert np.abs(speed["median"] - truth).mean() < 0.02
    assert truth.between(speed["lower"], speed["upper"]).mean() > 0.9
    np.testing.assert_allclose(speed["median"] + viscosity["median"], 2, atol=1e-3)


def test_local_exponents_of_laws_without_a_curve():
    x = np.geomspace(0.1, 10, 60)
    data = {"x": x, "t": np.sin(7 * x)}
    data["y"] = (x + 1 / x) * np.exp(data["t"] + np.random.default_rng(0).normal(0, 0.005, 60))
    fit = bd.fit(bd.AdditivePowerLaw("y", ["x"], linear=["t"]), data, random_seed=0)
    slopes = bd.local_exponents(fit)["median"].unstack()
    np.testing.assert_allclose(slopes["x"], (x - 1 / x) / (x + 1 / x), atol=0.02)
    np.testing.assert_allclose(slopes["t"], data["t"], atol=0.02)
    with pytest.raises(bd.BayesdaError, match="regression"):
        bd.local_exponents(bd.fit(bd.Distribution("y", "lognormal"), data, random_seed=0))


def test_learns_an_oblique_group_among_idle_ones():
    rng = np.random.default_rng(0)
    logs = rng.uniform(-1.5, 1.5, (200, 4))
    y = np.exp(np.tanh(2 * logs[:, 0] - logs[:, 1]) + rng.normal(0, 0.02, 200))
    data = dict(zip("abcd", np.exp(logs).T, strict=True)) | {"y": y}
    summary = bd.fit(bd.PowerLaw("y", curve=True), data, random_seed=0).summary()
    assert summary.to_dict()["learnt_groups"] == [pytest.approx({"a": 1, "b": -0.5}, abs=0.03)]
    assert "a * b^-0." in summary


def test_a_plain_power_law_gets_no_bend():
    fit = bd.fit(bd.PowerLaw("volume", curve=True), bd.example("trees"), random_seed=0)
    assert "no clear bend" in fit.summary()


def test_without_a_varying_group_there_is_no_curve():
    length = np.linspace(0.2, 2, 12)
    period = 2 * np.sqrt(length) * np.exp(0.01 * np.sin(9 * length))
    data = {"L [m]": length, "g [m/s2]": 9.8 + 0 * length, "T [s]": period}
    fit = bd.fit(bd.PowerLaw("T", ["L", "g"], curve=True), data, random_seed=0)
    assert not fit.settled.curve
    assert "no Pi group" in fit.summary()


def test_typos_are_named_and_do_not_bend_it():
    data, truth = wavy()
    data["y"][[5, 70]] *= [10, 0.1]
    data["x"][30] *= 10
    fit = bd.fit(bd.PowerLaw("y", curve=True), data, random_seed=0)
    assert log_error(fit, wavy()[0], truth) < 0.02
    assert {5, 70} <= set(fit.outliers().index) <= {5, 30, 70}


def test_additive_noise_is_found_beside_the_curve():
    data, truth = wavy()
    data["y"] = truth + np.random.default_rng(1).normal(0, 0.2, len(truth))
    model = bd.PowerLaw("y", curve=True)
    assert model.prepare(data).spec.noise_scale == "linear"
    assert model.prepare(wavy()[0]).spec.noise_scale == "log"


def test_repeated_rows_do_not_make_it_chase_the_noise():
    data, _ = wavy(40)
    pasted = {name: np.tile(column, 5) for name, column in data.items()}
    once, often = (
        bd.fit(bd.PowerLaw("y", curve=True), rows, random_seed=0) for rows in (data, pasted)
    )
    assert log_error(often, *wavy(seed=1)) < 1.3 * log_error(once, *wavy(seed=1))


def test_rows_at_a_kink_or_in_a_noisy_range_are_no_outliers():
    rng = np.random.default_rng(0)
    x = np.geomspace(100, 1e5, 200)
    scatter = np.where((x > 2000) & (x < 4000), 0.08, 0.01)
    y = np.where(x < 2500, 64 / x, 0.316 * x**-0.25) * np.exp(rng.normal(0, scatter))
    assert bd.fit(bd.PowerLaw("y", curve=True), {"x": x, "y": y}, random_seed=0).outliers().empty


@pytest.mark.parametrize(
    "model",
    [
        bd.PowerLaw("y", ["x"], curve=True, constraint="free"),
        bd.PowerLaw("y", ["x"], curve=True, group="rig"),
        bd.BoxCox("y ~ log(x)", curve=True),
        bd.Correlation("y", "A * x / (1 + x / B)", parameters=["A", "B"], curve=True),
    ],
    ids=repr,
)
def test_every_regression_takes_a_curve(model):
    data, truth = wavy()
    data["rig"] = list("abcd") * 25
    fit = bd.fit(model, data, random_seed=0)
    assert log_error(fit, data, truth) < 0.02
    assert "A fitted curve" in fit.equation()


def test_saved_fit_predicts_the_same(fitted, tmp_path):
    fitted.save(tmp_path / "fit.nc")
    loaded, new = bd.load(tmp_path / "fit.nc"), spheres(20, 1)
    pd.testing.assert_frame_equal(loaded.predict(new), fitted.predict(new))
    assert loaded.summary() == fitted.summary()


def test_written_forms_say_that_a_curve_is_missing(fitted):
    for form in ("text", "latex", "python", "spreadsheet"):
        assert "A fitted curve multiplies this law" in fitted.equation(format=form)
    compile(fitted.equation(format="python"), "law", "exec")


def test_loo_is_a_little_below_refits_that_keep_the_basis():
    fit = bd.fit(bd.PowerLaw("y", curve=True, noise="normal"), wavy(40)[0], random_seed=0)
    rng, each = np.random.default_rng(0), np.arange(40)
    refits = [fit_problem(fit.problem.take(each != row), rng, draws=2) for row in each]
    exact = np.array([fit.log_evidence - refit.log_evidence for refit in refits])
    found = fit.loo().elpd_i.to_numpy()
    assert np.corrcoef(found, exact)[0, 1] > 0.98
    assert 0 < exact.sum() - found.sum() < 8


def test_hamiltonian_draws_agree_with_exact_ones(fitted):
    found = sample_hamiltonian(Target(fitted.problem), 1000, 4, np.random.default_rng(0))
    assert found.converged
    for name, exact in fitted.draws.values.items():
        ours, theirs = (draws.reshape(4000, -1)[::4, :5] for draws in (found.values[name], exact))
        assert stats.ks_2samp(ours, theirs).pvalue.min() > 1e-4


@pytest.mark.parametrize(
    "model",
    [
        bd.AdditivePowerLaw("y", ["x"], noise="student", group="rig", errors={"x": "2%"}),
        bd.PowerLawMixture("y", ["x"], noise="normal", blunders=True),
    ],
    ids=repr,
)
def test_gradient_matches_differences_of_the_density(model):
    rng = np.random.default_rng(0)
    problem = model.prepare(wavy(40)[0] | {"rig": list("abcd") * 10})
    target = Target(problem)
    theta = target.start(problem.starts(rng)[0]) + rng.normal(0, 0.002, (3, target.size))
    height, slope = target.log_density_and_slope(theta)
    steps = 1e-6 * np.eye(target.size)
    expected = [target.log_density(theta + s) - target.log_density(theta - s) for s in steps]
    np.testing.assert_allclose(height, target.log_density(theta))
    np.testing.assert_allclose(slope, np.transpose(expected) / 2e-6, rtol=1e-4, atol=1e-4)


def test_search_has_the_gradient_of_its_cost():
    rng = np.random.default_rng(0)
    place = rng.normal(size=(40, 3))
    law, groups = np.c_[np.ones(40), place], np.arange(40) % 4
    misses = Misses(place, np.sin(place.sum(axis=1)), law, rng.uniform(0.5, 2, 40), groups)
    search = Search(misses, mixed=True)
    settings = search.mean + rng.normal(0, 0.2, len(search.mean))
    steps = 1e-4 * np.eye(len(settings))
    expected = [
        (search._cost(settings + s)[0] - search._cost(settings - s)[0]) / 2e-4 for s in steps
    ]
    found = search._expand(settings, _inverse(search._cost(settings)[1]))[0]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_kernel_is_the_sum_of_two_materns():
    from scipy.special import gamma, kv

    gap = np.linspace(0.1, 5, 9)
    expected = sum(2 ** (1 - nu) / gamma(nu) * gap**nu * kv(nu, gap) for nu in (1.5, 2.5))
    found = Kernel(np.ones((2, 1, 1)), np.ones(2))(gap[:, None], np.zeros((1, 1)))
    np.testing.assert_allclose(found[:, 0], expected)
