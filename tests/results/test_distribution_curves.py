import numpy as np
import pytest
from scipy import stats

import bayesda as bd

pytestmark = pytest.mark.filterwarnings("ignore:.*fails the predictive checks")

rng = np.random.default_rng
X = rng(0).normal(20, 3, 40)


def fitted(family, data, **options):
    data = data if isinstance(data, dict) else {"x [mm]": data}
    model = bd.Distribution("x", family, **options)
    return bd.FittedDistribution(bd.fit(model, data, random_seed=1))


@pytest.fixture(scope="module")
def normal():
    return fitted("normal", X)


def test_normal_quantile_has_the_noncentral_t_interval(normal):
    n, mean, sd = len(X), X.mean(), X.std(ddof=1)
    factors = stats.nct(n - 1, stats.norm.ppf(0.99) * n**0.5).ppf([0.5, 0.025, 0.975]) / n**0.5
    row = normal.quantile(0.99).iloc[0]
    assert list(row[["median", "lower", "upper"]]) == pytest.approx(mean + sd * factors, abs=0.2)
    predictive = stats.t(n - 1, mean, sd * (1 + 1 / n) ** 0.5)
    assert row["predictive"] == pytest.approx(predictive.ppf(0.99), abs=0.1)
    assert (row["observed"], row["extrapolated"]) == (pytest.approx(X.max()), True)


def test_exceedance_inverts_the_quantile_and_counts_the_rows(normal):
    level = normal.quantile([1e-6, 0.8])["predictive"]
    found = normal.exceedance([level.iloc[0], f"{level.iloc[1] / 10} cm"])
    assert list(1 - found["probability"]) == pytest.approx([1e-6, 0.8], rel=1e-4)
    assert list(found["exceeded"]) == [40, np.sum(level.iloc[1] < X)]
    assert list(found["observed"]) == pytest.approx(found["exceeded"] / 40)


def test_the_density_is_per_unit_of_the_column(normal):
    bands = normal.bands(np.linspace(0, 40, 201))
    assert np.trapezoid(bands["density"], bands.index) == pytest.approx(1, abs=1e-4)
    assert (bands["cdf_lower"] <= bands["cdf_upper"]).all()


def test_observed_shares_of_censored_lives_are_kaplan_meier():
    life, stop = 10 * rng(1).weibull(2, 400), rng(2).uniform(2, 20, 400)
    seen = np.minimum(life, stop)
    found = fitted("weibull", {"x": seen, "running": life > stop}, censored="running")
    reference = stats.ecdf(stats.CensoredData.right_censored(seen, life > stop)).sf
    assert list(found.exceedance([5, 12])["observed"]) == pytest.approx(reference.evaluate([5, 12]))
    assert found.exceedance([1, 12])["exceeded"].isna().tolist() == [False, True]
    assert "Kaplan-Meier" in str(found.fit)
    assert found.adequate
    wrong = fitted("exponential", {"x": seen, "running": life > stop}, censored="running")
    assert not wrong.adequate


def test_true_models_are_rarely_called_inadequate():
    samples = [rng(seed).gamma(3, 2, 200) for seed in range(40)]
    samples = [np.round(x) if i % 2 else x for i, x in enumerate(samples)]
    assert sum(not fitted("gamma", x).adequate for x in samples) <= 2


def test_significant_digits_are_not_heaps():
    x = [float(f"{value:.2g}") for value in rng(0).lognormal(2, 1, 5000)]
    assert fitted("lognormal", x).adequate


@pytest.mark.parametrize(
    ("values", "check"),
    [
        (rng(1).gamma(6, 1, 500), "skewness"),
        (rng(1).uniform(0, 1, 500), "kurtosis"),
        (np.append(rng(1).normal(0, 1, 500), 7), "upper_tail"),
        (np.append(rng(1).normal(0, 1, 500), -7), "lower_tail"),
        (rng(1).normal(0, 1, 500) + 5 * (np.arange(500) % 2), "kl_divergence"),
    ],
)
def test_each_kind_of_misfit_is_named(values, check):
    with pytest.warns(bd.BayesdaWarning, match="fails the predictive checks"):
        found = fitted("normal", values)
    assert not found.adequate
    assert found.check.discrepancies.loc[check, "p_value"] < 0.004


def test_bad_questions_are_refused(normal):
    tail = fitted("exponential_tail", X, threshold=20)
    for ask in (
        lambda: normal.quantile(99),
        lambda: normal.quantile([]),
        lambda: normal.exceedance("3 kg"),
        lambda: tail.quantile(0.1),
        lambda: tail.exceedance(15),
        lambda: bd.FittedDistribution("normal"),
    ):
        with pytest.raises(bd.BayesdaError):
            ask()


def test_rounded_rows_are_expected_as_they_are_written():
    readings = np.random.default_rng(4).normal(10, 2, 2000).round()
    fit = bd.fit(bd.Distribution("x", "normal"), {"x [mm]": readings}, random_seed=1)
    curves = bd.FittedDistribution(fit)
    table = curves.exceedance([10, 10.3, 10.9])
    assert table["probability"].iloc[0] == pytest.approx(0.5, abs=0.03)
    assert table["expected"].to_numpy() == pytest.approx(2000 * stats.norm.sf(10.5, 10, 2), abs=60)
    table = curves.quantile([0.1, 0.5, 0.9])
    assert table["expected"].to_numpy() == pytest.approx(table["exceeded"].to_numpy(), abs=40)


def test_counts_exceed_as_they_are_written():
    data = {"n": np.random.default_rng(0).poisson(6, 600)}
    fit = bd.fit(bd.Distribution("n", "gamma"), data, random_seed=1)
    found = bd.FittedDistribution(fit).exceedance([4, 6])["probability"]
    fitted = stats.gamma(fit.variables["shape"][:, None], scale=fit.variables["scale"][:, None])
    np.testing.assert_allclose(found, fitted.sf([4.5, 6.5]).mean(axis=0), atol=0.002)
