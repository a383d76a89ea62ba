import numpy as np
import pytest
from scipy import special, stats

import bayesda as bd

KEYHOLE = ["etaP", "Vs", "r0", "alpha", "rho", "cp", "Tl_minus_T0"]


def two_terms(power=1.0, noise=0.05, seed=0):
    x = np.geomspace(0.01, 100, 80)
    law = ((3 * x**0.5) ** power + (0.2 * x**2) ** power) ** (1 / power)
    return {"x": x, "y": law * np.exp(np.random.default_rng(seed).normal(0, noise, 80))}


def covers(draws, truth):
    low, high = np.quantile(draws, [0.002, 0.998], axis=0)
    return np.all((low <= truth) & (truth <= high))


def test_every_chain_has_each_exponent_with_its_own_coefficient():
    fit = bd.fit(bd.AdditivePowerLaw("y"), two_terms(), random_seed=1)
    assert fit.converged and fit.sampler == "population"
    chains = fit.idata.posterior.mean("draw")
    np.testing.assert_allclose(chains["exponent"][:, :, 0], [[0.5, 2]] * 4, atol=0.04)
    np.testing.assert_allclose(chains["coefficient"], [[3, 0.2]] * 4, rtol=0.15)
    np.testing.assert_allclose(fit.variables["weight"].sum(axis=1), 1)
    crossing = bd.crossovers(fit).iloc[0]
    assert crossing["lower"] < 15 ** (2 / 3) < crossing["upper"] and crossing["in_data"]


def test_the_joint_prior_integrates_to_one():
    target = bd.fit(bd.AdditivePowerLaw("y"), two_terms(), random_seed=1).target
    axis = np.linspace(-6, 6, 400)
    grid = np.stack(np.meshgrid(axis, axis + 0.015), axis=-1).reshape(-1, 2)
    density = np.exp(target.log_prior({"term_coordinates": grid}))
    assert density.sum() * (axis[1] - axis[0]) ** 2 == pytest.approx(1, abs=0.01)


def test_a_negative_blending_power_is_found():
    fit = bd.fit(bd.AdditivePowerLaw("y", power="infer"), two_terms(-2, 0.02), random_seed=1)
    assert fit.converged and covers(fit.variables["power"], -2)
    assert covers(fit.variables["exponent"][:, :, 0], [0.5, 2])


def test_pins_may_differ_by_term():
    fit = bd.fit(bd.AdditivePowerLaw("y", fixed=[{"x": 2}, None]), two_terms(), random_seed=1)
    assert (fit.variables["exponent"][:, 0] == 2).all()
    assert covers(fit.variables["exponent"][:, 1, 0], 0.5)
    assert fit.model == bd.AdditivePowerLaw("y", fixed={"x": [2, None]})


def test_noise_free_sums_are_exact():
    fit = bd.fit(bd.AdditivePowerLaw("y"), two_terms(noise=0), random_seed=1)
    assert fit.converged
    np.testing.assert_allclose(fit.variables["coefficient"], [[3, 0.2]] * 4000, rtol=1e-5)


def test_a_difference_may_cross_zero():
    x, rng = np.linspace(0.2, 5, 100), np.random.default_rng(0)
    data = {"x": x, "y": 2 * x**1.5 - 3 / x + rng.normal(0, 0.2, 100)}
    model = bd.AdditivePowerLaw("y", signs="+-", noise_scale="linear")
    fit = bd.fit(model, data, random_seed=1)
    assert fit.converged and covers(fit.variables["exponent"][:, :, 0], [1.5, -1])
    assert fit.predict({"x": [0.5]})["median"][0] == pytest.approx(2 * 0.5**1.5 - 6, abs=0.2)


def test_one_term_is_the_power_law(trees, trees_fit):
    fit = bd.fit(bd.AdditivePowerLaw("volume", terms=1, noise="normal"), trees, random_seed=1)
    np.testing.assert_allclose(fit.variables["exponent"][:, 0], trees_fit.variables["exponent"])
    assert fit.log_evidence == pytest.approx(trees_fit.log_evidence)


def test_precise_waves_give_the_dispersion_law(precise_waves_fit):
    fit, variables = precise_waves_fit, precise_waves_fit.variables
    assert covers(variables["power"], 2) and variables["power"].std() < 0.1
    squared = np.median(variables["coefficient"], axis=0) ** 2
    np.testing.assert_allclose(squared, [2 * np.pi, 1 / (2 * np.pi)], rtol=0.03)
    assert bd.crossovers(fit)["median"][0] == pytest.approx(0.0171, abs=0.0004)
    shares = bd.term_shares(fit, {"wavelength [cm]": [0.1, 1.71, 100]})
    np.testing.assert_allclose(shares[0], [1, 0.5, 0], atol=0.02)


def test_precise_waves_predict_mercury_on_the_moon(precise_waves_fit):
    g, rho, gamma, length = 1.62, 13534, 0.487, np.array([0.005, 0.03, 1, 30])
    new = {"wavelength": length, "g": g, "rho": rho, "gamma": gamma}
    truth = np.sqrt(g * length / (2 * np.pi) + 2 * np.pi * gamma / (rho * length))
    band = precise_waves_fit.predict(new)
    assert ((band["lower"] < truth) & (truth < band["upper"])).all()
    assert (band["upper"] / band["lower"] < 1.07).all() and not band["extrapolated"].any()


def test_the_wave_study_calls_for_two_terms():
    waves = bd.example("waves")
    result = bd.compare_terms(bd.AdditivePowerLaw("speed"), waves, max_terms=3, random_seed=1)
    assert result.best == 2 and set(result.fits) == {1, 2, 3} and result.fits[2].converged
    assert "With 3: not identified" in str(result)
    np.testing.assert_allclose(
        result.predict(waves)["median"], result.fits[2].predict(waves)["median"], rtol=0.1
    )


def test_a_spare_term_is_reported():
    x, rng = np.geomspace(0.1, 10, 60), np.random.default_rng(0)
    data = {"x": x, "y": x**0.8 * np.exp(rng.normal(0, 0.1, 60))}
    with pytest.warns(bd.BayesdaWarning) as caught:
        fit = bd.fit(bd.AdditivePowerLaw("y"), data, sampler="population", random_seed=1)
    written = [float(fit.expression.subs("x", value)) for value in x]
    np.testing.assert_allclose(written, fit.predict(data, kind="law")["median"], rtol=0.02)
    assert any("not identified" in str(warning.message) for warning in caught)


def test_terms_that_cannot_differ_are_refused_and_skipped(trees):
    with pytest.raises(bd.BayesdaError, match="cannot differ"):
        bd.fit(bd.AdditivePowerLaw("volume", ["diameter"]), trees)
    with pytest.warns(bd.BayesdaWarning, match="contradict"):
        result = bd.compare_terms(bd.PowerLaw("volume", ["diameter"]), trees, random_seed=1)
    assert list(result.fits) == [1] and "With 2: not fitted" in str(result)


def test_sphere_drag_needs_two_terms(reference):
    data = bd.read(reference / "sphere_drag.csv")
    model = bd.AdditivePowerLaw("drag_coefficient")
    result = bd.compare_terms(model, data, max_terms=3, random_seed=1)
    rows = result.fits[2].residuals()
    assert result.best == 2
    assert np.sqrt(np.mean(np.log(rows["observed"] / rows["median"]) ** 2)) <= 0.055


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
def test_keyhole_depth_is_a_difference_of_two_terms(reference):
    data = bd.read(reference / "keyhole.csv")
    model = bd.AdditivePowerLaw("e", KEYHOLE, signs=(1, -1))
    fit = bd.fit(model, data, sampler="population", random_seed=1)
    observed, fitted = data["e"] / data["r0"], fit.predict(data)["median"] / data["r0"]
    assert 1 - np.mean((observed - fitted) ** 2) / observed.var() >= 0.975


@pytest.mark.parametrize(("slopes", "levels"), [((-1, 0.5), (1, 2)), ((1, 1), (1, 3))])
def test_a_mixture_recovers_its_laws_and_its_rows(slopes, levels):
    rng = np.random.default_rng(0)
    x, label = np.exp(rng.uniform(0, 2, 200)), (rng.random(200) < 0.35).astype(int)
    y = np.take(levels, label) * x ** np.take(slopes, label) * np.exp(rng.laplace(0, 0.06, 200))
    fit = bd.fit(bd.PowerLawMixture("y"), {"x": x, "y": y}, random_seed=1)
    assert fit.converged and covers(fit.variables["exponent"][:, :, 0], slopes)
    assert covers(fit.variables["coefficient"], levels)
    assert covers(fit.variables["weight"][:, 1], label.mean())
    assert (bd.membership(fit).idxmax(axis=1) == label).mean() > 0.98

    draw = {name: value[0] for name, value in fit.variables.items()}
    centres = np.log(draw["coefficient"] * x[:, None] ** draw["exponent"][:, 0])
    parts = stats.laplace.logpdf(np.log(y)[:, None], centres, draw["sigma"])
    expected = special.logsumexp(parts, b=draw["weight"], axis=1) - np.log(y)
    np.testing.assert_allclose(fit.idata.log_likelihood["response"][0, 0], expected, atol=1e-7)
    assert fit.summary().to_dict()["percent_error"]["max"] < 60
    upper = fit.predict({"x": [3.0]})["upper"][0]
    assert upper == pytest.approx(levels[1] * 3 ** slopes[1] * 1.12, rel=0.06)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": 0}, "whole number"),
        ({"power": 0}, "singular"),
        ({"signs": (1,)}, "one entry for each"),
        ({"signs": (1, 2)}, "1 or -1"),
        ({"factors": [None, "__import__('os')"]}, "__import__"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(bd.BayesdaError, match=message):
        bd.AdditivePowerLaw("y", **options)


def test_log_noise_acts_on_the_size_of_a_response_whose_sign_is_known():
    rng = np.random.default_rng(0)
    x, angle = np.exp(rng.uniform(0, 3, 80)), rng.uniform(0, 3, 80)
    y = -2 * x * np.cos(angle) * rng.lognormal(0, 0.1, 80)
    model = bd.AdditivePowerLaw("y", ["x"], terms=1, multiplier="-cos(angle)", noise="normal")
    fit = bd.fit(model, {"x": x, "angle": angle, "y": y}, random_seed=1)
    sizes = bd.fit(bd.PowerLaw("y"), {"x": x, "y": np.abs(y / np.cos(angle))}, random_seed=1)
    assert fit.loo().elpd == pytest.approx(
        sizes.loo().elpd - np.log(np.abs(np.cos(angle))).sum(), abs=0.2
    )
    ours, theirs = fit.predict({"x": [5], "angle": [0]}), sizes.predict({"x": [5]})
    assert ours["lower"][0] == pytest.approx(-theirs["upper"][0], rel=0.01)
    assert fit.outliers().empty and fit.residuals()["score"].std() == pytest.approx(1, abs=0.15)
