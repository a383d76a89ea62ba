import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesda as bd

QUICK = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}


@pytest.fixture(scope="module")
def masses():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, 40)
    return {"x": x, "m [g]": 3 * x**2 * rng.lognormal(0, 0.1, 40)}


@pytest.fixture(scope="module")
def fit(masses):
    return bd.fit(bd.PowerLaw("m", constraint="free"), masses, random_seed=0)


def by_hand(fit, masses, transform):
    """The same draws, as a model of the grams or of their logarithm would give them."""
    draws, y = fit.idata.posterior, masses["m [g]"]
    law = 1000 * draws["coefficient"].values[..., None] * masses["x"] ** draws["exponent"].values
    sigma = draws["sigma"].values[..., None]
    terms = {
        "grams": (y, stats.lognorm.logpdf(y, sigma, scale=law)),
        "ounces": (y / 28.35, stats.lognorm.logpdf(y / 28.35, sigma, scale=law / 28.35)),
        "log": (np.log(y), stats.norm.logpdf(np.log(y), np.log(law), sigma)),
    }[transform]
    groups = {"observed_data": {"m": terms[0]}, "log_likelihood": {"m": terms[1]}}
    return az.from_dict({"posterior": {"sigma": sigma[..., 0]}, **groups})


def test_arviz_compares_with_a_model_of_the_column_as_read(fit, masses):
    theirs = by_hand(fit, masses, "grams")
    np.testing.assert_allclose(fit.idata.log_likelihood["response"], theirs.log_likelihood["m"])
    assert az.loo(theirs).elpd == pytest.approx(fit.loo().elpd, abs=0.02)
    np.testing.assert_allclose(fit.idata.observed_data["response"], masses["m [g]"])
    assert fit.idata.observed_data["response"].attrs["units"] == "g"


@pytest.mark.parametrize("criterion", ["loo", "waic"])
@pytest.mark.parametrize("transform", ["grams", "ounces", "log"])
def test_compare_takes_outside_draws_on_any_scale(fit, masses, transform, criterion):
    ranked = bd.compare(
        {"theirs": by_hand(fit, masses, transform), "ours": fit}, criterion=criterion
    )
    np.testing.assert_allclose(ranked.table["elpd"], getattr(fit, criterion)().elpd, atol=0.02)


def test_compare_refuses_draws_of_other_rows(fit, masses):
    reordered = {name: column[::-1] for name, column in masses.items()}
    with pytest.raises(bd.BayesdaError, match="same order"):
        bd.compare({"ours": fit, "theirs": by_hand(fit, reordered, "grams")})


@pytest.mark.parametrize("header", ["m [kg]", "m [dB]"])
def test_compare_converts_between_units(masses, header):
    y = masses["m [g]"]
    first, values = ("m [g]", y / 1000) if "kg" in header else ("m", 10 * np.log10(y))
    model = bd.PowerLaw("m", constraint="free")
    one, two = (
        bd.fit(model, {"x": masses["x"], **c}, random_seed=0)
        for c in ({first: y}, {header: values})
    )
    assert abs(one.loo().elpd - two.loo().elpd) > 10
    np.testing.assert_allclose(
        bd.compare({1: one, 2: two}).table["elpd"], one.loo().elpd, atol=1e-4
    )


@pytest.mark.parametrize("header", ["y [g]", "y [degC]", "y [dB]"])
@pytest.mark.parametrize(
    "model", [bd.PowerLaw("y", constraint="free"), bd.Distribution("y", "normal")]
)
def test_a_built_model_observes_the_column_as_read(model, header):
    x = np.linspace(1, 3, 20)
    data = {"x": x, header: 20 + x + np.random.default_rng(0).normal(0, 0.1, 20)}
    fit = bd.fit(model, data, draws=100, random_seed=0)
    some = xr.DataTree.from_dict(
        {"posterior": fit.idata.posterior.to_dataset().isel(draw=slice(3))}
    )
    with model.build(data):
        pm.compute_log_likelihood(some, **QUICK)
        replicas = pm.sample_posterior_predictive(some, random_seed=0, **QUICK)
    expected = fit.idata.log_likelihood["response"].isel(draw=slice(3))
    np.testing.assert_allclose(some.log_likelihood["response"], expected, atol=1e-8)
    np.testing.assert_allclose(replicas.observed_data["response"], data[header])
    assert float(replicas.posterior_predictive["response"].mean()) == pytest.approx(22, abs=0.3)


def test_a_built_model_takes_new_rows(trees, trees_fit):
    built, new = trees_fit.model.build(trees), {"diameter [cm]": [30, 50], "height [m]": [22, 25]}
    bd.set_rows(built, new)
    some = trees_fit.idata.posterior.to_dataset().isel(draw=slice(100))
    with built:
        draws = pm.sample_posterior_predictive(some, predictions=True, random_seed=0, **QUICK)
    medians = draws.predictions["response"].median(["chain", "draw"])
    np.testing.assert_allclose(medians, trees_fit.predict(new)["median"], rtol=0.02)


def test_what_was_added_to_a_model_is_kept_and_never_refitted_away(tmp_path):
    x = np.r_[np.linspace(1, 2, 15), 400]
    data = {"x": x, "y": x * np.exp(np.r_[np.random.default_rng(0).normal(0, 0.1, 15), 2])}
    model = bd.PowerLaw("y", noise="normal")
    trace = bd.fit(model, data, random_seed=0).idata.copy()
    trace["posterior"]["twice"] = 2 * trace["posterior"]["sigma"]
    trace["observed_data"]["gauge"] = xr.DataArray([1.0, 1.1], dims="gauge_row")
    bd.Fit(model, data, trace).save(tmp_path / "fit.nc")
    for fit in (bd.Fit(model, data, trace), bd.load(tmp_path / "fit.nc")):
        np.testing.assert_array_equal(fit.idata.posterior["twice"], trace.posterior["twice"])
        assert fit.idata.observed_data["gauge"].values.tolist() == [1, 1.1]
        with pytest.warns(bd.BayesdaWarning, match="unreliable"):
            assert fit.loo().pareto_k[15] > 0.7
        with pytest.raises(bd.BayesdaError, match="what you added"):
            fit.loo(by="x")


def test_arviz_draws_its_regression_and_prior_plots(masses):
    fit = bd.fit(bd.PowerLaw("m", constraint="free"), masses, draws=100, random_seed=0)
    axes = az.plot_lm(fit.idata).viz["figure"].item().axes[0]
    assert axes.get_xlabel() == "x" and axes.get_xlim()[1] > 8
    fit.sample_prior(200)
    assert float(fit.idata.prior["exponent"].std()) == pytest.approx(5, rel=0.2)
    assert az.plot_prior_posterior(fit.idata, var_names=["exponent"]).viz["figure"].item().axes
