import warnings

import numpy as np
import pytest
from scipy import optimize, stats

import bayesda as bd
from bayesda.results.distribution.tails import TailDoubt

rng = np.random.default_rng
BOUNDS = ["median", "lower", "upper", "predictive"]
SHARES = [1e-6, 0.001, 0.25, 0.5, 0.999, 1 - 1e-6]


def select(values, header="x", **options):
    data = values if isinstance(values, dict) else {header: values}
    return bd.select_distribution(data, "x", random_seed=1, **options)


def medians(fit, *names):
    return [np.median(fit.variables[name]) for name in names]


@pytest.mark.parametrize(
    ("header", "values", "support"),
    [
        ("x", [0, 1, 1, 2, 7], "counts"),
        ("x", [12, 130, 47, 1, 7], "counts"),
        ("x", [0, 10, 10, 20, 70], "positive"),
        ("x [mm]", [0, 1, 1, 2, 7], "positive"),
        ("x [%]", [0, 1, 1, 2, 7], "fraction"),
        ("x [%]", [96.1, 99.3, 103.2, 98.4], "positive"),
        ("x [%]", [96.1, 99.3, 93.2, ">100"], "positive"),
        ("x [V]", [6.1, 9.3, 3.2, "<0"], "real"),
        ("x [%]", [-1.5, 3.2, 20.1, 7.7], "real"),
        ("x", [0.02, 0.4, 0.93, 0.99], "fraction"),
        ("x", [0.02, 0.04, 0.093, 0.3], "positive"),
        ("x [rad]", [0.02, 0.4, 0.93, 0.99], "positive"),
        ("x [deg]", [2, 40, 13, 9], "positive"),
        ("x [degC]", [-5.1, 0, 3.2, 8.4], "positive"),
        ("x [dB]", [5.1, 0, 3.2, 8.4], "real"),
    ],
)
def test_the_range_follows_from_the_unit_and_the_values(header, values, support):
    problem = bd.Distribution("x", "normal", support="auto").prepare({header: values})
    assert (problem.spec.support or "real") == support


def test_counts_get_count_families_and_whole_quantiles():
    truth = stats.nbinom(1.2, 1.2 / 3.2)
    x = truth.rvs(400, random_state=rng(0))
    found = select(x)
    assert (found.best, found.adequate) == ("negative_binomial", True)
    assert {"poisson", "zero_inflated_poisson", "zero_inflated_negative_binomial"} < {*found.fits}
    size = optimize.minimize_scalar(
        lambda size: -stats.nbinom.logpmf(x, size, size / (size + x.mean())).sum(), bounds=(0.1, 9)
    ).x
    assert medians(found.fit, "mu", "size") == pytest.approx([x.mean(), size], rel=0.03)
    table = found.quantile([0.25, 0.5, 0.9, 0.99])
    assert not (table[BOUNDS] % 1).any(axis=None)
    assert list(table["median"]) == pytest.approx(truth.ppf(table.index), abs=1)
    assert table["median"].iloc[0] == 0
    assert list(found.bands([0, 1, 4])["density"]) == pytest.approx(truth.pmf([0, 1, 4]), abs=0.04)
    assert found.exceedance([0, 0.7])["probability"].nunique() == 1
    assert not (found.fit.idata.posterior_predictive["response"] % 1).any()
    assert "taken to be counts" in str(found)


def test_extra_zeros_in_counts_are_found():
    x = rng(0).poisson(6, 300) * (rng(1).random(300) > 0.3)
    found = select(x, families=["poisson", "negative_binomial", "zero_inflated_poisson"])
    assert (found.best, found.adequate) == ("zero_inflated_poisson", True)
    assert medians(found.fit, "zero_share") == pytest.approx([np.mean(x == 0)], abs=0.01)


@pytest.mark.parametrize("decimals", [1, 12])
def test_dry_days_get_their_own_share(decimals):
    x = (rng(0).gamma(2, 4, 600) * (rng(1).random(600) < 0.5)).round(decimals)
    found = select(x, "x [mm]", families=["gamma", "lognormal", "exponential"])
    assert (found.best, found.adequate) == ("gamma", True)
    shape, _, scale = stats.gamma.fit(x[x > 0], floc=0)
    assert medians(found.fit, "shape", "scale") == pytest.approx([shape, scale], rel=0.02)
    wet = stats.beta(1 + np.sum(x > 0), 1 + np.sum(x == 0))
    row = found.exceedance(0).iloc[0]
    assert list(row[["lower", "probability", "upper"]]) == pytest.approx(
        wet.ppf([0.025, 0.5, 0.975]), abs=0.005
    )
    assert not found.quantile(0.25)[BOUNDS].any(axis=None)
    draws = found.fit.idata.posterior_predictive["response"]
    assert float((draws == 0).mean()) == pytest.approx(np.mean(x == 0), abs=0.005)


def test_one_zero_removes_no_family():
    truth = stats.weibull_min(1.3, scale=2)
    found = select(np.append(truth.rvs(500, random_state=rng(1)), 0), "x [m]")
    assert found.best == "weibull" and {"gamma", "lognormal", "burr"} < {*found.fits}
    table = found.quantile([0.01, 0.999])
    assert (table["lower"] >= 0).all() and (table["median"] > 0).all()
    assert table["lower"].iloc[1] < truth.ppf(0.999) < table["upper"].iloc[1]
    assert table["median"].iloc[1] == pytest.approx(truth.ppf(0.999), rel=0.1)


def test_positive_values_get_no_negative_quantile():
    x = [0.4, 1.1, 1.7, 2.05, 2.6, 3.3, 4.2, 5.31]
    found = select(x, "x [kg]", families=["normal", "student_t"])
    assert (found.quantile(SHARES)[BOUNDS] > 0).all(axis=None)
    assert found.exceedance(0)["lower"].item() == 1
    assert found.fit.predict({"any": [0]}, ci_prob=0.999)["lower"].item() >= 0
    signed = select(x, "x [kg]", families=["normal"], support="real")
    assert signed.quantile(0.01)["median"].item() < 0


def test_percentages_stay_between_0_and_100():
    low = rng(0).random(600) < 0.4
    x = 100 * np.where(low, rng(1).beta(2, 20, 600), rng(2).beta(15, 2, 600))
    found = select(x, "x [%]")
    assert (found.best, found.adequate) == ("beta_mixture", True)
    assert medians(found.fit, "weight") == pytest.approx([low.mean()], abs=0.01)
    assert found.quantile(SHARES)[BOUNDS].stack().between(0, 100).all()
    assert found.exceedance([0, 100])["probability"].tolist() == pytest.approx([1, 0])


def test_percentages_pile_up_at_their_ends():
    x = np.r_[100 * rng(0).beta(2, 3, 300), np.zeros(40), np.full(60, 100)]
    found = select(x, "x [%]", families=["beta", "logit_normal"])
    assert (found.best, found.adequate) == ("beta", True)
    table = found.quantile([0.03, 0.95])
    assert table[BOUNDS].to_numpy().tolist() == [[0] * 4, [100] * 4]
    chances = found.exceedance([0, 99.999, 100])["probability"]
    assert list(chances) == pytest.approx([0.9, 0.15, 0], abs=0.005)
    draws = found.fit.idata.posterior_predictive["response"]
    assert float((draws == draws.max()).mean()) == pytest.approx(0.15, abs=0.005)


def test_inspections_match_scipy():
    life, times = 300 * rng(5).weibull(0.7, 300), np.array([0, 1, 10, 100, 1e3, 1e4, np.inf])
    after = np.searchsorted(times, life)
    ends = np.c_[times[after - 1], times[after]]
    data = {"x [h]": ends[:, 0], "found [h]": ends[:, 1]}
    found = select(data, upper="found", families=["weibull", "exponential"])
    assert (found.best, found.adequate) == ("weibull", True)
    assert not bd.FittedDistribution(found.fits["exponential"]).adequate
    shape, _, scale = stats.weibull_min.fit(stats.CensoredData(interval=ends), 1, floc=0, scale=200)
    assert medians(found.fit, "shape", "scale") == pytest.approx([shape, scale], rel=0.015)
    seen = found.exceedance([50, 100])["observed"].tolist()
    assert seen == pytest.approx([np.nan, np.mean(life > 100)], nan_ok=True)


def test_entry_ages_that_differ_by_row():
    life, entry = 10 * rng(6).weibull(2, 700), rng(7).uniform(0, 10, 700)
    life, entry = life[life > entry], entry[life > entry]
    seen, running = np.minimum(life, entry + 8), life > entry + 8
    data = {"x [h]": seen, "entry [min]": 60 * entry, "running": running}
    options = {"truncated_below": "entry", "censored": "running"}
    found = select(data, families=["weibull", "exponential"], **options)
    assert (found.best, found.adequate) == ("weibull", True)
    assert not bd.FittedDistribution(found.fits["exponential"]).adequate

    def loss(parameters):
        law = stats.weibull_min(parameters[0], scale=parameters[1])
        return -np.sum(np.where(running, law.logsf(seen), law.logpdf(seen)) - law.logsf(entry))

    best = optimize.minimize(loss, [2, 10]).x
    assert medians(found.fit, "shape", "scale") == pytest.approx(best, rel=0.01)
    at_risk = [np.sum((entry < t) & (seen >= t)) for t in seen[~running & (seen <= 8)]]
    assert found.exceedance(8)["observed"].item() == pytest.approx(
        np.prod(1 - 1 / np.array(at_risk))
    )


def test_the_doubt_in_a_tail_is_the_conjugate_posterior_of_its_hazard():
    hazards = np.log(4) + np.array([0.2, 0.5, 1.0, -1.0])
    doubt = TailDoubt(np.exp(-hazards), np.array([True, True, False, True]), 4000, rng(0))
    distorted = doubt.distort(np.tile([0.5, 0.25 * np.exp(-2), 0], (4000, 1)))
    assert (distorted[:, 0] == 0.5).all() and not distorted[:, 2].any()
    factors = -np.log(4 * distorted[:, 1]) / 2
    assert stats.kstest(factors, stats.gamma(3 + 2, scale=1 / (3 + 1.7)).cdf).pvalue > 0.01


def test_far_quantiles_are_covered_though_no_family_has_the_tail():
    truth, covered, plainly = stats.genextreme(-0.2, 10, 2), 0, 0
    for seed in range(25):
        found = select(truth.rvs(40, random_state=rng(seed)), families=["gumbel"], support="real")
        with warnings.catch_warnings(action="ignore", category=bd.BayesdaWarning):
            plain, row = (
                c.quantile(0.99).iloc[0] for c in (bd.FittedDistribution(found.fit), found)
            )
        covered += row["lower"] < truth.ppf(0.99) < row["upper"]
        plainly += plain["lower"] < truth.ppf(0.99) < plain["upper"]
    assert plainly <= 15 and covered >= 20


def test_answers_carry_the_finding_that_nothing_fits():
    found = select(rng(0).normal(0, 1, 300) + 8 * (np.arange(300) % 2), families=["normal"])
    for curves in (found, bd.FittedDistribution(found.fit)):
        for ask in (curves.quantile, curves.exceedance):
            with pytest.warns(bd.BayesdaWarning, match="KL divergence"):
                table = ask(0.9)
            assert not table["adequate"].any() and "KL divergence" in table.attrs["finding"]
