"""Groups and error bars."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesda as bd


@pytest.fixture(scope="module")
def rigs():
    rng = np.random.default_rng(0)
    rig = np.repeat(np.arange(7), [3, 5, 8, 8, 12, 1, 9])
    x = np.exp(rng.uniform(-1, 1, len(rig)))
    y = x**1.5 * np.exp(rng.normal(0, 0.3, 7)[rig] + rng.normal(0, 0.1, len(rig)))
    return {"rig": [f"R{i}" for i in rig], "x": x, "y": y}


@pytest.fixture(scope="module")
def grouped(rigs):
    return bd.fit(bd.PowerLaw("y", group="rig", noise="normal"), rigs, random_seed=1)


def test_exact_and_population_samplers_agree_on_groups(rigs, grouped, assert_same_posterior):
    other = bd.fit(grouped.model, rigs, sampler="population", random_seed=1)
    assert grouped.sampler == "exact"
    assert_same_posterior(grouped, other, ["exponent", "sigma", "group_sigma", "group_effect"])
    assert other.log_evidence == pytest.approx(grouped.log_evidence, abs=0.1)


def test_pymc_takes_a_grouped_fits_idata(rigs, grouped):
    some = grouped.idata.sel(draw=slice(0, 49))
    with grouped.model.build(rigs):
        replicas = pm.sample_posterior_predictive(
            some, random_seed=1, progressbar=False, compile_kwargs={"mode": "FAST_COMPILE"}
        )
    centres = replicas.posterior_predictive["response"].median(("chain", "draw"))
    np.testing.assert_allclose(centres, grouped.residuals()["median"], rtol=0.05)


def test_a_new_group_carries_the_scatter_between_groups(grouped):
    bands = grouped.predict({"x": [1, 1], "rig": ["R4", "elsewhere"]})
    known, new = np.log(bands["upper"] / bands["lower"])
    v, rng = grouped.variables, np.random.default_rng(0)
    draws = rng.normal(np.log(v["coefficient"]), np.hypot(v["sigma"], v["group_sigma"]), (20, 4000))
    assert new == pytest.approx(np.diff(np.quantile(draws, [0.025, 0.975]))[0], rel=0.06)
    assert known < new / 2
    assert grouped.predict({"x": [1]})["upper"][0] == pytest.approx(bands["upper"][1])


def test_leaving_a_group_out_matches_the_multivariate_normal(rigs, grouped):
    table = bd.read(rigs)
    held = table.labels("rig") == "R2"
    v = bd.fit(grouped.model, table.take(~held), random_seed=2).variables
    x, y = table["x"][held], table["y"][held]
    densities = [
        stats.multivariate_normal(np.log(c * x**b), s**2 * np.eye(8) + t**2).pdf(np.log(y))
        for c, b, s, t in zip(
            v["coefficient"][:800], v["exponent"], v["sigma"], v["group_sigma"], strict=False
        )
    ]
    found = grouped.loo(by="rig").elpd_i.sel(group="R2")
    assert found == pytest.approx(np.log(np.mean(densities) / y.prod()), abs=0.2)
    naive = bd.fit(bd.PowerLaw("y", ["x"], noise="normal"), rigs, random_seed=1)
    assert bd.compare({"naive": naive, "grouped": grouped}, by="rig").best == "grouped"


def test_groups_work_in_a_sum():
    rng = np.random.default_rng(1)
    x, rig = np.exp(rng.uniform(-3, 3, 120)), rng.integers(0, 4, 120)
    effects = np.array([-0.4, 0.1, 0.5, -0.2])
    y = (x + 2 / x) * np.exp(effects[rig] + rng.normal(0, 0.04, 120))
    fit = bd.fit(bd.AdditivePowerLaw("y", group="rig"), {"x": x, "rig": rig, "y": y}, random_seed=1)
    found = fit.idata.posterior["group_effect"].mean(("chain", "draw")).sortby("group")
    assert fit.converged
    np.testing.assert_allclose(found - found.mean(), effects, atol=0.03)
    np.testing.assert_allclose(fit.variables["exponent"].mean(axis=0)[:, 0], [-1, 1], atol=0.03)


def test_few_planets_inform_the_mass_exponent(reference):
    options = {"predictors": ["semi_major_axis", "planet_mass"], "constraint": "free"}
    naive, pooled = (
        bd.fit(
            bd.PowerLaw("period", group=group, **options), reference / "moons.csv", random_seed=1
        )
        for group in (None, "planet")
    )
    assert pooled.converged
    assert pooled.variables["exponent"][:, 1].std() > 2 * naive.variables["exponent"][:, 1].std()


def noisy_predictors(rows=400):
    rng = np.random.default_rng(0)
    true = rng.multivariate_normal([0, 0, 0], [[1, 0.5, 0.4], [0.5, 1, 0], [0.4, 0, 1]], rows)
    seen = np.exp(true + rng.normal(size=(rows, 3)) * [0.5, 0.3, 0])
    y = np.exp(true @ [1.5, -0.7, 0.5] + rng.normal(0, 0.1, rows))
    return {"a": seen[:, 0], "b": seen[:, 1], "c": seen[:, 2], "y": y}


def test_errors_in_predictors_do_not_flatten_exponents():
    data = noisy_predictors()
    naive = bd.fit(bd.PowerLaw("y"), data, random_seed=1).variables["exponent"]
    fit = bd.fit(bd.PowerLaw("y", errors={"a": "50%", "b": "30%"}), data, random_seed=1)
    draws = fit.variables["exponent"]
    assert fit.converged and naive[:, 0].mean() < 1.15
    assert (np.abs(draws.mean(axis=0) - [1.5, -0.7, 0.5]) < 3 * draws.std(axis=0)).all()
    assert draws.std(axis=0).max() < 0.1 and fit.loo().pareto_k.max() < 0.7


def test_the_likelihood_is_the_normal_conditional_on_the_measurements():
    data = noisy_predictors(60)
    model = bd.PowerLaw("y", ["a", "b"], noise="normal", errors={"a": "50%", "b": "30%", "y": "5%"})
    fit = bd.fit(model, data, random_seed=1)
    v = {name: value[0] for name, value in fit.variables.items()}
    root = np.array(
        [[v["population_sigma_0"], 0], [v["population_link_1_0"], v["population_sigma_1"]]]
    )
    population, beta = root @ root.T, v["exponent"]
    logs = np.log([data["a"], data["b"]]).T
    mean = logs.mean(axis=0) + np.r_[v["population_trend_0"], v["population_trend_1"]]
    gain = population @ np.linalg.inv(population + np.diag([0.5**2, 0.3**2]))
    centre = np.log(v["coefficient"]) + (mean + (logs - mean) @ gain.T) @ beta
    variance = v["sigma"] ** 2 + 0.05**2 + beta @ (population - gain @ population) @ beta
    expected = stats.lognorm.logpdf(data["y"], np.sqrt(variance), scale=np.exp(centre))
    np.testing.assert_allclose(fit.idata.log_likelihood["response"][0, 0], expected, atol=1e-8)


def test_response_errors_weight_the_rows_in_any_spelling():
    rng = np.random.default_rng(0)
    x, share = np.exp(rng.uniform(-1, 1, 60)), rng.choice([0.01, 0.4], 60)
    y = x**2 * np.exp(rng.normal(0, share))
    data = {"x": x, "y [m]": y, "amount [mm]": 1e3 * y * share, "share [%]": 100 * share}
    weighted = np.polyfit(np.log(x), np.log(y), 1, w=1 / share)[0]
    for column in ("amount", "share"):
        model = bd.PowerLaw("y", ["x"], constraint="free", errors={"y": column})
        fit = bd.fit(model, data, random_seed=1)
        assert fit.settled.noise == "normal"
        assert fit.variables["exponent"].mean() == pytest.approx(weighted, abs=0.001)
        assert fit.variables["exponent"].std() < 0.006 and len(fit.predict({"x": [1]})) == 1


def test_an_uncertain_constant_widens_the_coefficient_but_not_predictions_that_share_it():
    data = bd.read(bd.example("trinity"), constants={"E": "7e13 J", "rho": "1.25 kg/m^3"})
    sure, unsure = (
        bd.fit(
            bd.PowerLaw(
                "radius", noise="normal", errors=errors, independent=True, noise_scale="log"
            ),
            data,
            random_seed=1,
        )
        for errors in (None, {"E": "3.5e13 J"})
    )
    spreads = [np.log(fit.variables["coefficient"]).std() for fit in (sure, unsure)]
    assert spreads[1] == pytest.approx(np.hypot(spreads[0], 0.5 / 5), rel=0.08)
    for new, spread in (({"time": [5]}, spreads[0]), ({"time": [5], "E": [1e12]}, spreads[1])):
        band = unsure.predict(new, kind="law").iloc[0]
        assert np.log(band["upper"] / band["lower"]) / 3.92 == pytest.approx(spread, rel=0.12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": {"height": "2 kg"}}, "does not match"),
        ({"errors": {"height": 0.5}}, "amount or a fraction"),
        ({"errors": {"height": "-1 ft"}}, "negative"),
        ({"errors": {"height": "height_sd"}}, "column's name"),
        ({"errors": {"girth": "2%"}}, "not one of"),
        ({"group": "site"}, "no column"),
    ],
)
def test_bad_options_name_their_cause(trees, options, message):
    with pytest.raises(bd.BayesdaError, match=message):
        bd.fit(bd.PowerLaw("volume", **options), trees)


def test_a_new_rows_error_widens_its_band_without_moving_it():
    rng = np.random.default_rng(0)
    rig = np.arange(60) % 6
    x = 2.5**rig * np.exp(rng.normal(0, 0.1, 60))
    data = {"rig": rig, "x": x * rng.lognormal(0, 0.05, 60), "ex [%]": 5 + 0 * x, "y": 2 * x}
    data["y"] *= rng.lognormal(0, 0.03, 60)
    fit = bd.fit(bd.PowerLaw("y", ["x"], group="rig", errors={"x": "ex"}), data, random_seed=1)
    exact, noisy = (fit.predict({"x": [1.5, 80], "ex [%]": [e, e]}) for e in (0, 30))
    np.testing.assert_allclose(noisy["median"], [3, 160], rtol=0.06)
    assert (noisy["upper"] > 1.4 * exact["upper"]).all()


def test_an_absolute_error_stays_absolute_and_hides_no_typo():
    x = np.geomspace(1, 100, 100)
    y = 10 * x + np.random.default_rng(0).normal(0, 0.5, 100)
    y[20] /= 1000
    data = {"x": x, "y [N]": y, "ey [N]": np.full(100, 0.5)}
    fit = bd.fit(bd.PowerLaw("y", constraint="free", errors={"y": "ey"}), data, random_seed=1)
    band = fit.predict({"x": [1, 100]})
    low, high = (band["upper"] - band["lower"]) / 2
    # At the top, a small proportional scatter cannot be ruled out, and adds to the known 0.98.
    assert low == pytest.approx(0.98, rel=0.15) and 0.98 < high < 2
    assert list(fit.outliers().index) == [20]


def test_rows_with_one_value_share_its_error():
    rng, sizes = np.random.default_rng(0), np.array([2.0, 3, 5, 8])
    pipe = np.arange(120) % 4
    data = {
        "D [mm]": (sizes + rng.normal(0, 0.1, 4))[pipe],
        "y": sizes[pipe] ** 4 * rng.lognormal(0, 0.02, 120),
    }
    fit = bd.fit(bd.PowerLaw("y", constraint="free", errors={"D": "0.1 mm"}), data, random_seed=1)
    # The error of a weighted regression on four points, not on 120.
    expected = (
        np.polyfit(np.log(sizes), np.log(sizes), 1, w=sizes / 0.4, cov="unscaled")[1][0, 0] ** 0.5
    )
    assert fit.variables["exponent"].std() == pytest.approx(expected, rel=0.2)
    assert "share its error" in str(fit)
