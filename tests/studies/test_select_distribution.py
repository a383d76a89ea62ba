import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pytest
from scipy import stats

import bayesda as bd
from bayesda.studies.distributions.stacking import stack

rng = np.random.default_rng
G = rng(3).gamma(3, 2, 300)
FEW = ["normal", "lognormal", "gamma", "weibull", "exponential"]


def select(values, **options):
    return bd.select_distribution({"x": values}, "x", random_seed=1, **options)


@pytest.fixture(scope="module")
def gamma():
    return select(G)


def test_gamma_data_choose_gamma(gamma):
    assert (gamma.best, gamma.adequate) == ("gamma", True)
    assert len(gamma.table) + len(gamma.excluded) == 19
    assert set(gamma.excluded) <= {"normal_mixture", "lognormal_mixture", "polynomial"}
    assert gamma.table.loc[FEW, "elpd"].idxmax() == "gamma"
    assert all(fit.converged for fit in gamma.fits.values())
    row = gamma.quantile(0.99).iloc[0]
    assert row["lower"] < stats.gamma(3, scale=2).ppf(0.99) < row["upper"]
    assert gamma.table.loc["pareto", "weight"] == 0
    far = gamma.quantile(0.999).iloc[0]
    assert far["lower"] < far["predictive"] < far["upper"]
    assert str(gamma).startswith("Best by LOO: gamma")
    assert json.loads(json.dumps(gamma.to_dict()))["adequate"] is True
    assert gamma.model == bd.Distribution("x", "gamma")


def test_scores_on_nodes_equal_arviz_on_every_row(gamma):
    plain = az.loo(gamma.fit.idata)
    np.testing.assert_allclose(gamma.fit.loo().elpd_i, plain.elpd_i, atol=0.005)
    assert gamma.table.loc["gamma", "elpd"] == pytest.approx(plain.elpd, abs=0.05)


@pytest.mark.parametrize("values", [G, 10 + rng(6).standard_t(3, 400)], ids=["gamma", "t"])
def test_the_ranking_is_the_same_at_every_scale(values):
    small, large = select(values * 1e-9), select(values * 1e9)
    assert list(small.table.index) == list(large.table.index)
    assert small.best == large.best
    assert small.table.index[0] == ("gamma" if values is G else "student_t")
    np.testing.assert_allclose(small.table["elpd_diff"], large.table["elpd_diff"], atol=0.3)


def test_no_family_wins_by_spikes_on_ties():
    x = (np.floor(2 * rng(1).weibull(1.3, 500) / 0.5) + 0.5) * 0.5
    found = select(x, families=[*FEW, "pareto", "normal_mixture", "lognormal_mixture"])
    assert (found.best, found.adequate) == ("weibull", True)


def test_an_undeclared_floor_is_named():
    x = np.maximum(rng(2).lognormal(0, 1, 300), 0.6)
    found = select(x)
    assert not found.adequate
    assert "pile up at 0.6" in found.finding()
    assert "censored_below=0.6" in found.finding()
    declared = select(x, families=FEW, censored_below=0.6)
    assert (declared.best, declared.adequate) == ("lognormal", True)


def test_families_that_cannot_be_fitted_are_listed_with_their_reasons():
    impossible = {"gev": {"scale": ("Uniform", {"lower": -2, "upper": -1})}}
    found = select(G - 2, families=["normal", "gumbel", "gamma", "gev"], priors=impossible)
    assert list(found.table.index) == ["gumbel", "normal"]
    assert "zero or negative" in found.excluded["gamma"]
    assert "has no mass" in found.excluded["gev"]
    assert "Left out gamma" in str(found)
    with pytest.raises(bd.BayesdaError, match="None of the families"):
        select(G - 2, families=["gamma"])


def test_the_simpler_of_tied_families_is_best():
    found = select(rng(0).exponential(2, 200), families=["weibull", "gamma", "exponential"])
    assert set(found.tied) == {"weibull", "gamma", "exponential"}
    assert found.best == "exponential"


def test_a_noisy_gap_does_not_make_a_tie():
    found = select(rng(3).standard_t(4, 5000), threshold=2)
    row = found.table.loc["exponential_tail"]
    assert 4 < -row["elpd_diff"] < 2 * row["dse"]
    assert found.tied == ("generalised_pareto",)


def test_flexible_families_gain_nothing_from_what_truncation_hides():
    names = ["gamma", "polynomial", "normal_mixture"]
    found = select(G[(G > 3) & (G < 12)], families=names, truncated_below=3, truncated_above=12)
    assert (found.best, found.adequate) == ("gamma", True)
    assert found.table["elpd_diff"].min() > -5


def test_a_threshold_gives_the_tail_of_the_whole_column():
    truth = stats.t(3)
    x = truth.rvs(20_000, random_state=rng(0))
    found = select(x, threshold=2.5)
    assert (found.best, found.adequate) == ("generalised_pareto", True)
    shape, _, scale = stats.genpareto.fit(x[x > 2.5], floc=2.5)
    assert np.median(found.fit.variables["shape"]) == pytest.approx(shape, abs=0.015)
    assert np.median(found.fit.variables["scale"]) == pytest.approx(scale, rel=0.02)
    row = found.quantile(0.999).iloc[0]
    assert row["lower"] < truth.ppf(0.999) < row["upper"]
    assert "Only the" in str(found)


def test_waic_and_an_executor_change_nothing_that_matters():
    plain = select(G, families=FEW)
    with ThreadPoolExecutor(2) as pool:
        assert select(G, families=FEW, executor=pool).table.equals(plain.table)
    waic = select(G, families=FEW, criterion="waic")
    np.testing.assert_allclose(waic.table["elpd"], plain.table["elpd"], atol=0.1)
    assert pickle.loads(pickle.dumps(plain.fit)).loo().elpd == plain.fit.loo().elpd


def test_stacking_finds_the_weights_of_a_true_mixture():
    x = np.append(rng(0).normal(0, 1, 70_000), rng(1).normal(2, 1, 30_000))
    weights = stack([stats.norm(mu).logpdf(x) for mu in (0, 2, 9)], [0, 0, 0], np.argsort(x))
    assert weights == pytest.approx([0.7, 0.3, 0], abs=0.005)


def test_pulsar_periods(reference):
    whole = bd.select_distribution(reference / "pulsars.csv", "period", random_seed=1)
    assert whole.table.index[0] == whole.best == "lognormal_mixture"
    slow = bd.read(reference / "pulsars.csv", where="period > 25 [ms]")
    found = bd.select_distribution(
        slow, "period", families=["normal", "lognormal", "pareto"], random_seed=1
    )
    assert (found.tied, found.adequate) == (("lognormal",), False)
    means = [found.fit.variables[name].mean() for name in ("mu", "sigma")]
    assert means == pytest.approx([-0.54, 0.99], abs=0.006)


def test_ground_beef_agrees_with_the_published_aic(reference):
    names = ["gamma", "weibull", "lognormal"]
    found = bd.select_distribution(
        reference / "groundbeef.csv", "serving", families=names, rounding=None, random_seed=1
    )
    assert list(found.table.index) == names
    np.testing.assert_allclose(-2 * found.table["elpd"], [2511.25, 2514.45, 2526.64], atol=1.2)
    assert "pile up" in found.finding()


def test_a_pile_of_calms_gets_its_own_share():
    rng = np.random.default_rng(0)
    wind = np.where(rng.random(1000) < 0.08, 0, 7 * rng.weibull(2, 1000)).round(1)
    families = ["weibull", "lognormal"]
    found = bd.select_distribution({"wind [m/s]": wind}, "wind", families=families, random_seed=1)
    assert (found.best, found.adequate) == ("weibull", True)
    assert found.fit.variables["zero_share"].mean() == pytest.approx(np.mean(wind == 0), abs=0.003)
