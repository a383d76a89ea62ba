import arviz as az
import numpy as np
import pytest
from scipy import stats

import bayesda as bd
from bayesda.results import criteria


def power_law(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = np.exp(rng.normal(size=rows))
    return {"x": x, "y": x**1.3 * np.exp(rng.normal(0, 0.2, rows))}


def test_loo_is_arvizs(trees_fit):
    ours, theirs = trees_fit.loo(), az.loo(trees_fit.idata)
    np.testing.assert_allclose(ours.elpd_i, theirs.elpd_i, atol=1e-3)
    np.testing.assert_allclose(ours.pareto_k, theirs.pareto_k, atol=0.05)
    np.testing.assert_allclose([ours.se, ours.p], [theirs.se, theirs.p], atol=0.01)


def test_loo_in_blocks_without_needless_smoothing_is_arvizs():
    fit = bd.fit(bd.PowerLaw("y"), power_law(400), random_seed=1)
    ours, theirs = fit.loo(), az.loo(fit.idata)
    assert (ours.pareto_k == 0).sum() > 300
    np.testing.assert_allclose(ours.elpd_i, theirs.elpd_i, atol=2e-3)
    assert ours.elpd == pytest.approx(theirs.elpd, abs=0.03)


def test_an_influential_row_is_refitted():
    data = power_law(20)
    data["x"][0], data["y"][0] = np.exp(9), np.exp(1.3 * 9 + 1)
    fit = bd.fit(bd.PowerLaw("y", noise="normal"), data, random_seed=1)
    with pytest.warns(UserWarning, match="Pareto"):
        assert az.loo(fit.idata).pareto_k[0] > 0.7
    design, logs = np.column_stack([np.ones(20), np.log(data["x"])]), np.log(data["y"])
    solution, (rss,), *_ = np.linalg.lstsq(design[1:], logs[1:])
    leverage = design[0] @ np.linalg.solve(design[1:].T @ design[1:], design[0])
    exact = stats.t(17, design[0] @ solution, np.sqrt(rss / 17 * (1 + leverage))).logpdf(logs[0])
    assert fit.loo().elpd_i[0] == pytest.approx(exact - logs[0], abs=0.15)
    assert not fit.loo().warning


def test_waic_follows_its_definition(trees_fit):
    assert criteria.waic_terms(np.array([[-1.0, -3.0]]))[0, 0] == pytest.approx(-3.5662, abs=1e-4)
    assert trees_fit.waic().elpd == pytest.approx(trees_fit.loo().elpd, abs=0.1)
    assert trees_fit.waic().kind == "waic"


def test_arviz_takes_the_idata_as_it_is(trees, trees_fit):
    soft = bd.fit(bd.PowerLaw("volume", constraint="soft"), trees, random_seed=1)
    assert az.summary(soft.idata, round_to="none")["mean"]["exponent[height]"] == pytest.approx(
        1, abs=0.05
    )
    theirs = az.compare({"hard": trees_fit.idata, "soft": soft.idata}, round_to="none")
    ours = bd.compare({"hard": trees_fit, "soft": soft}).table
    np.testing.assert_allclose(
        ours[["elpd", "se", "dse"]], theirs[["elpd", "se", "dse"]], atol=0.01
    )
    assert az.psense_summary(soft.idata, var_names=["sigma"]).loc["sigma", "likelihood"] > 0.05
    assert az.loo_pit(soft.idata)["response"].shape == (31,)


@pytest.mark.parametrize("criterion", ["loo", "waic"])
@pytest.mark.parametrize(("unit", "seed"), [("m", 0), ("nm", 1), ("ft", 2)])
def test_noise_scales_compare_through_the_jacobian(criterion, unit, seed):
    """The answer is least squares' own leave-one-out density, which is Student's t."""

    def left_out(column, target):
        design = np.column_stack([np.ones(60), column])
        hat = design @ np.linalg.pinv(design)
        misses, free = target - hat @ target, 1 - np.diag(hat)
        scale = np.sqrt((misses @ misses - misses**2 / free) / 57 / free)
        return stats.t.logpdf(misses / free, 57, scale=scale).sum()

    x = np.linspace(1, 10, 60)
    y = 20 + 5 * x + np.random.default_rng(seed).normal(0, 2, 60)
    data = {"x": x, f"y [{unit}]": y}
    options = {"constraint": "free", "noise": "normal"}
    straight = bd.AdditivePowerLaw("y", fixed={"x": [0, 1]}, noise_scale="linear", **options)
    fits = {"line": bd.fit(straight, data, random_seed=1)}
    fits["power"] = bd.fit(bd.PowerLaw("y", **options), data, random_seed=1)
    result = bd.compare(fits, criterion=criterion)
    expected = [left_out(x, y), left_out(np.log(x), np.log(y)) - np.log(y).sum()]
    np.testing.assert_allclose(result.table["elpd"][["line", "power"]], expected, atol=0.6)
    assert result.best == "line" and result.tied == ("line",)


def test_stacked_predictions_mix_the_fits_by_weight(trees, trees_fit):
    result = bd.compare({"law": trees_fit, "cone": "pi / 12 * diameter^2 * height"}, random_seed=1)
    result.table["weight"] = [0.25, 0.75]
    new = {"diameter": [14], "height": [80]}
    means = [fit.predict(new)["mean"][0] for fit in result.fits.values()]
    assert result.predict(new)["mean"][0] == pytest.approx(np.dot([0.25, 0.75], means), rel=0.003)


def test_a_correlation_fits_only_its_noise(trees):
    fit = bd.fit(bd.Correlation("volume", "0.3 * diameter^2 * height"), trees, random_seed=1)
    misses = np.log(trees.si("volume") / (0.3 * trees.si("diameter") ** 2 * trees.si("height")))
    assert list(fit.variables) == ["sigma"]
    assert np.median(fit.variables["sigma"]) == pytest.approx(np.sqrt(np.mean(misses**2)), rel=0.03)
    with pytest.raises(bd.BayesdaError, match="has the dimension"):
        bd.fit(bd.Correlation("volume", "diameter * height"), trees)


@pytest.mark.parametrize(
    ("rows", "message"), [(slice(1, None), "31 and 30 rows"), (slice(None, None, -1), "order")]
)
def test_fits_of_different_rows_are_refused(trees, trees_fit, rows, message):
    other = bd.fit(trees_fit.model, trees.take(rows), random_seed=1)
    with pytest.raises(bd.BayesdaError, match=message):
        bd.compare({"all": trees_fit, "other": other})
