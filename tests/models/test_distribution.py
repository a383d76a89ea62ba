import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import bayesda as bd
from bayesda.graph.target import Target
from bayesda.models import densities
from bayesda.models.distribution.problem import at_points
from bayesda.models.recording import lattice_step

pytestmark = pytest.mark.filterwarnings("ignore:.*fails the predictive checks")

rng = np.random.default_rng
G = rng(3).gamma(3, 2, 300)
SCIPY = {
    "normal": ({"mu": 5, "sigma": 2}, stats.norm(5, 2)),
    "lognormal": ({"mu": 1, "sigma": 0.6}, stats.lognorm(0.6, scale=np.e)),
    "gamma": ({"shape": 3, "scale": 2}, stats.gamma(3, scale=2)),
    "weibull": ({"shape": 1.7, "scale": 6}, stats.weibull_min(1.7, scale=6)),
    "exponential": ({"scale": 4}, stats.expon(scale=4)),
    "pareto": ({"shape": 2, "scale": 0.5}, stats.pareto(2, scale=0.5)),
    "lomax": ({"shape": 3, "scale": 9}, stats.lomax(3, scale=9)),
    "loglogistic": ({"shape": 3, "scale": 5}, stats.fisk(3, scale=5)),
    "burr": ({"tail": 2, "shape": 3, "scale": 5}, stats.burr12(3, 2, scale=5)),
    "inverse_gamma": ({"shape": 3, "scale": 9}, stats.invgamma(3, scale=9)),
    "inverse_gaussian": ({"mu": 6, "shape": 12}, stats.invgauss(0.5, scale=12)),
    "student_t": ({"nu": 4, "mu": 5, "sigma": 2}, stats.t(4, 5, 2)),
    "laplace": ({"mu": 5, "scale": 2}, stats.laplace(5, 2)),
    "logistic": ({"mu": 5, "scale": 2}, stats.logistic(5, 2)),
    "gumbel": ({"mu": 5, "scale": 2}, stats.gumbel_r(5, 2)),
    "gev": ({"shape": -0.2, "mu": 5, "scale": 2}, stats.genextreme(0.2, 5, 2)),
}


def one_draw(values):
    return {name: np.array([float(value)]) for name, value in values.items()}


def likelihood(model, data, values):
    problem = model.prepare(data)
    return Target(problem).pointwise(one_draw(values), problem.rows)[:, 0]


def fitted(family, values, header="x", **options):
    return bd.fit(bd.Distribution("x", family, **options), {header: values}, random_seed=1)


def medians(fit, *names):
    return [np.median(fit.variables[name]) for name in names]


@pytest.mark.parametrize("family", SCIPY)
def test_density_and_survival_match_scipy_in_si(family):
    values, truth = SCIPY[family]
    x = np.array([0.2, 0.7, 3, 5, 9, 14, 40])
    target = Target(bd.Distribution("x", family).prepare({"x [mm]": G}))
    outputs = target.outputs(one_draw(values), at_points(x / 1000))
    np.testing.assert_allclose(outputs["logp"][0], truth.logpdf(x) + np.log(1000), rtol=1e-9)
    np.testing.assert_allclose(outputs["logsf"][0], truth.logsf(x), rtol=1e-8, atol=1e-13)


@pytest.mark.parametrize("family", ["normal_mixture", "lognormal_mixture", "polynomial"])
def test_flexible_densities_are_normalised_and_agree_with_their_cdf(family):
    fit = fitted(family, G)
    x = np.linspace(-30, 150, 36001)
    draw = {name: draws[:1] for name, draws in fit.draws.values.items()}
    density = np.exp(fit.target.outputs(draw, at_points(x))["logp"][0])
    areas = integrate.cumulative_trapezoid(density, x, initial=0)
    survival = np.exp(fit.target.outputs(draw, at_points(x[::200]))["logsf"][0])
    assert areas[-1] == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(survival, 1 - areas[::200], atol=3e-4)


@pytest.mark.parametrize("family", ["normal", "gamma", "inverse_gaussian", "gumbel"])
def test_rounded_probabilities_keep_their_digits_in_both_tails(family):
    values, truth = SCIPY[family]
    x = np.array([0.25, 0.25, 3.25, 5.25, 20.25, 60.25])
    expected = [integrate.quad(truth.pdf, v - 0.25, v + 0.25, epsabs=0)[0] / 0.5 for v in x]
    found = likelihood(bd.Distribution("x", family, rounding=0.5), {"x": x}, values)
    np.testing.assert_allclose(found, np.log(expected), rtol=1e-7)


def test_censored_and_truncated_likelihood_matches_scipy():
    values, truth = SCIPY["weibull"]
    data = {"x": ["<2", "3", "4.5", "7", ">9", "8"], "running": [0, 0, 0, 0, 0, 1]}
    model = bd.Distribution("x", "weibull", censored="running", truncated_below=1)
    expected = [truth.cdf(2) - truth.cdf(1), *truth.pdf([3, 4.5, 7]), *truth.sf([9, 8])]
    np.testing.assert_allclose(likelihood(model, data, values), np.log(expected / truth.sf(1)))


def test_tail_likelihood_counts_the_rest():
    x, tail = np.array([1, 2, 6, 7.5, 11]), stats.genpareto(0.3, 5, 2)
    model = bd.Distribution("x", "generalised_pareto", threshold="500 cm")
    found = likelihood(model, {"x [m]": x}, {"share": 0.6, "shape": 0.3, "scale": 2})
    np.testing.assert_allclose(found, np.log([0.4, 0.4, *0.6 * tail.pdf(x[2:])]))


@pytest.mark.parametrize("size", [1000, 200_000])
@pytest.mark.parametrize("family", ["lognormal", "gev", "laplace", "normal_mixture"])
def test_nodes_reproduce_the_log_likelihood(family, size):
    fit = fitted(family, rng(0).lognormal(0, 0.7, size))
    draws = {name: values[::400] for name, values in fit.draws.values.items()}
    nodes, weights = fit.problem.condensed()
    pointwise = fit.target.pointwise(draws, fit.problem.rows)
    at_nodes = fit.target.pointwise(draws, nodes)
    assert len(weights) < 100 + 6 * size**0.5
    assert np.abs(weights @ at_nodes - pointwise.sum(axis=0)).max() < 0.1
    scored = fit.target.pointwise(draws, fit.problem.scored_rows())
    assert np.abs(fit.problem.to_rows(scored[:, 0]) - pointwise[:, 0]).max() < 0.03


@pytest.mark.parametrize(
    ("family", "values"),
    [
        ("student_t", rng(1).standard_t(2, 20_000).round(1)),
        ("lognormal", rng(1).lognormal(0, 2, 20_000).round(1)),
        ("negative_binomial", rng(1).negative_binomial(0.2, 0.005, 20_000)),
        ("beta", rng(1).beta(0.2, 0.3, 20_000).round(3)),
    ],
)
def test_nodes_follow_the_rows_where_most_are_tied(family, values):
    fit = fitted(family, values)
    draws = {name: values[::1000] for name, values in fit.draws.values.items()}
    nodes, weights = fit.problem.condensed()
    total = fit.target.pointwise(draws, fit.problem.rows).sum(axis=0)
    assert np.abs(weights @ fit.target.pointwise(draws, nodes) - total).max() < 0.1


@pytest.mark.parametrize("options", [{"upper": "top"}, {"truncated_below": "entry"}], ids=str)
def test_nodes_serve_limits_that_differ_by_row(options):
    life, share, width = 10 * rng(0).weibull(2, 20_000), *rng(1).uniform(0, 1, (2, 20_000))
    data = {"x": life, "top": life + 3 * width, "entry": life * share}
    fit = bd.fit(bd.Distribution("x", "weibull", **options), data, random_seed=1)
    draws = {name: values[::400] for name, values in fit.draws.values.items()}
    nodes, weights = fit.problem.condensed()
    pointwise = fit.target.pointwise(draws, fit.problem.rows)
    errors = weights @ fit.target.pointwise(draws, nodes) - pointwise.sum(axis=0)
    assert len(weights) < 500 and np.ptp(errors) < 0.1 and np.abs(errors).max() < 1
    scored = fit.target.pointwise(draws, fit.problem.scored_rows())
    assert np.abs(fit.problem.to_rows(scored[:, 0]) - pointwise[:, 0]).mean() < 0.01


@pytest.mark.parametrize("rounding", [1, None])
@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize(
    ("family", "values", "truth"),
    [
        ("poisson", {"mu": 2.5}, stats.poisson(2.5)),
        ("negative_binomial", {"mu": 2, "size": 1.2}, stats.nbinom(1.2, 1.2 / 3.2)),
    ],
)
def test_count_likelihoods_match_scipy(family, values, truth, share, rounding):
    counts = np.array([0, 0, 1, 2, 3, 9, 40])
    model = bd.Distribution("n", f"zero_inflated_{family}" if share else family, rounding=rounding)
    found = likelihood(
        model, {"n": [*map(str, counts), "<2", ">5"]}, values | {"zero_share": share}
    )
    chances = np.append(truth.pmf(counts), [truth.cdf(1), truth.sf(5)])
    holds_zero = np.append(counts == 0, [True, False])
    np.testing.assert_allclose(found, np.log((1 - share) * chances + share * holds_zero))


def test_truncated_counts_keep_their_limit():
    model, counts = bd.Distribution("n", "poisson", truncated_below=1), np.array([1, 1, 2, 4])
    expected = stats.poisson(1.5).logpmf(counts) - stats.poisson(1.5).logsf(0)
    np.testing.assert_allclose(likelihood(model, {"n": counts}, {"mu": 1.5}), expected)


@pytest.mark.parametrize(
    ("family", "values", "truth"),
    [
        ("beta", {"alpha": 0.6, "beta": 2}, stats.beta(0.6, 2)),
        ("logit_normal", {"mu": 0.4, "sigma": 2}, stats.johnsonsb(-0.2, 0.5)),
        ("normal", {"mu": 30, "sigma": 40}, stats.truncnorm(-0.75, 1.75, 0.3, 0.4)),
    ],
)
def test_piles_at_both_ends_have_probabilities_whether_rounded_or_not(family, values, truth):
    x = np.array([0, 0, 0, 3, 40, 97, 100, 100])
    values, inner = values | {"zero_share": 0.2, "full_share": 0.25}, x[3:6] / 100
    exact = bd.Distribution("x", family, support="fraction", rounding=None)
    expected = [0.2] * 3 + [*0.6 * truth.pdf(inner)] + [0.2] * 2
    np.testing.assert_allclose(likelihood(exact, {"x [%]": x}, values), np.log(expected))
    problem = exact.prepare({"x [%]": x})
    assert problem.is_density(problem.rows).tolist() == (x % 100 > 0).tolist()
    rounded = bd.Distribution("x", family, support="fraction", rounding=1)
    cells = 0.6 * (truth.cdf(x / 100 + 0.005) - truth.cdf(x / 100 - 0.005)) + 0.2 * (x % 100 == 0)
    np.testing.assert_allclose(likelihood(rounded, {"x [%]": x}, values), np.log(cells / 0.01))


def test_intervals_and_limits_by_row_match_scipy():
    values, truth = SCIPY["weibull"]
    data = {
        "x [h]": [np.nan, 1, 3, 4, 9, np.nan],
        "top [min]": [120, 300, 180, 360, np.nan, np.nan],
        "entry [h]": [0.5, np.nan, 2, 4, 5, 1],
    }
    model = bd.Distribution("x", "weibull", upper="top", truncated_below="entry")
    with pytest.warns(bd.BayesdaWarning, match="Left out 1 row"):
        found = likelihood(model, data, values)
    sf = truth.sf
    chances = [sf(0.5) - sf(2), sf(1) - sf(5), truth.pdf(3) / 3600, sf(4) - sf(6), sf(9)]
    np.testing.assert_allclose(found, np.log(chances / sf([0.5, 0, 2, 4, 5])))


@pytest.mark.parametrize(
    ("dist", "kinds", "support", "values", "truth"),
    [
        (
            pm.Weibull.dist,
            {"alpha": "shape", "beta": "scale"},
            "positive",
            {"alpha": 1.7, "beta": 6},
            stats.weibull_min(1.7, scale=6),
        ),
        (
            pm.ExGaussian.dist,
            {"mu": "location", "sigma": "scale", "nu": "scale"},
            "real",
            {"mu": 3, "sigma": 1.5, "nu": 3},
            stats.exponnorm(2, 3, 1.5),
        ),
        (
            lambda mu, sigma: pm.Truncated.dist(pm.Logistic.dist(mu, sigma), lower=0),
            {"mu": "location", "sigma": "scale"},
            "positive",
            {"mu": 5, "sigma": 2},
            stats.truncate(stats.make_distribution(stats.logistic)() * 2 + 5, lb=0),
        ),
    ],
    ids=["Weibull", "ExGaussian", "Truncated"],
)
def test_pymc_distributions_register(dist, kinds, support, values, truth):
    bd.register_family("own", dist, kinds, support=support)
    try:
        model = bd.Distribution("x", "own", censored_above=12)
        found, fit = likelihood(model, {"x": G}, values), bd.fit(model, {"x": G}, random_seed=1)
    finally:
        bd.unregister_family("own")
    expected = np.where(G < 12, truth.logpdf(G), np.log1p(-truth.cdf(12)))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    median = bd.FittedDistribution(fit).quantile(0.5)["median"].item()
    assert fit.converged and median == pytest.approx(np.median(G), rel=0.08)


def test_posterior_matches_the_conjugate_one():
    prior = {"scale": {"dist": "InverseGamma", "alpha": 3, "beta": 4}}
    draws = fitted("exponential", G[:20], "x [h]", priors=prior).variables["scale"]
    exact = stats.invgamma(23, scale=4 + G[:20].sum())
    np.testing.assert_allclose(
        np.quantile(draws, [0.1, 0.5, 0.9]), exact.ppf([0.1, 0.5, 0.9]), 0.02
    )


@pytest.mark.parametrize("lowest", [1.98, 1.2])
def test_pareto_loo_at_the_lowest_value_matches_quadrature(lowest):
    x = np.append(lowest, stats.pareto(3, scale=2).rvs(40, random_state=rng(1)))
    fit = fitted("pareto", x)
    known = fit.problem.inputs

    def log_evidence(values):
        shape = np.linspace(0.3, 9, 600)[:, None]
        log_scale = np.log(values.min()) - (np.arange(3000) + 0.5) * 1e-4
        prior = stats.lognorm(1.5, scale=1 / known["log_sd"]).logpdf(shape)
        prior = prior + stats.norm(known["log_mean"], 5).logpdf(log_scale)
        fits = len(values) * (np.log(shape) + shape * log_scale)
        return special.logsumexp(prior + fits - (shape + 1) * np.log(values).sum())

    assert fit.loo().elpd_i[0] == pytest.approx(log_evidence(x) - log_evidence(x[1:]), abs=0.15)


def test_weibull_starts_at_zero():
    x = [0.31, 0.55, 0.66, 0.72, 0.76, 0.79, 0.81, 0.83, 0.85, 0.86, 0.88, 0.90]
    fit = fitted("weibull", x)
    shapes, scales = np.geomspace(1, 20, 300), np.geomspace(0.5, 1.3, 300)
    heights = np.exp(stats.weibull_min.logpdf(np.c_[x][:, None], shapes[:, None], 0, scales).sum(0))
    assert shapes[heights.max(axis=1).argmax()] == pytest.approx(6.6, abs=0.05)
    flat_prior_mean = np.average(shapes, weights=heights.sum(axis=1))
    assert fit.variables["shape"].mean() == pytest.approx(flat_prior_mean, abs=0.15)
    assert medians(fit, "scale") == pytest.approx([0.80], abs=0.01)


def test_rounding_is_found_and_allowed_for():
    fit = fitted("weibull", (np.floor(2 * rng(1).weibull(1.3, 500) / 0.5) + 0.5) * 0.5)
    assert fit.settled.rounding == 0.5
    assert medians(fit, "shape", "scale") == pytest.approx([1.26, 1.94], abs=0.015)


@pytest.mark.parametrize(
    ("readings", "step"),
    [
        (np.round(G, 1), 0.1),
        (np.round(G * 4) * 0.25e-9, 0.25e-9),
        (np.round(G, 1).astype("float32").astype(float), 0.1),
        ([0.3, 0.1 + 0.2, 0.7, 1.3], 0.2),
        (np.maximum(G, 2), 0),
        ([1.0, 2, 3, 5], 0),
    ],
)
def test_lattice_step(readings, step):
    assert lattice_step(np.array(readings)) == pytest.approx(step, rel=1e-6)


def test_a_floor_may_be_declared_or_written():
    x = np.maximum(rng(2).lognormal(0, 1, 300), 0.6)
    written = ["<0.6" if value == 0.6 else str(value) for value in x]
    for fit in (fitted("lognormal", x, censored_below=0.6), fitted("lognormal", written)):
        assert medians(fit, "sigma", "median") == pytest.approx([1.04, 0.93], abs=0.015)
        assert bd.FittedDistribution(fit).adequate


def test_truncation_recovers_the_whole_population():
    x = rng(4).normal(10, 2, 6000)
    fit = fitted("normal", x[x > 10], truncated_below=10)
    assert medians(fit, "mu", "sigma") == pytest.approx([10, 2], abs=0.3)
    assert bd.FittedDistribution(fit).adequate


def test_celsius_is_reported_in_celsius_and_positive_families_start_at_absolute_zero():
    x = rng(5).normal(-2, 3, 200)
    assert medians(fitted("normal", x, "x [degC]"), "mu", "sigma") == pytest.approx(
        [x.mean(), x.std()], abs=0.05
    )
    celsius, kelvin = fitted("gamma", x, "x [degC]"), fitted("gamma", x + 273.15, "x [K]")
    assert celsius.loo().elpd == pytest.approx(kelvin.loo().elpd, abs=0.2)


def test_normal_decibels_are_lognormal_powers():
    x = rng(5).normal(-20, 6, 200)
    normal, lognormal = fitted("normal", x, "x [dB]"), fitted("lognormal", x, "x [dB]")
    assert medians(normal, "mu", "sigma") == pytest.approx([x.mean(), x.std()], abs=0.1)
    assert normal.loo().elpd == pytest.approx(lognormal.loo().elpd, abs=0.3)


def test_beta_takes_percentages():
    x = rng(7).beta(2, 5, 500)
    expected = stats.beta.fit(x, floc=0, fscale=1)[:2]
    assert medians(fitted("beta", 100 * x, "x [%]"), "alpha", "beta") == pytest.approx(
        expected, 0.02
    )


def test_mixture_components_are_ordered_and_never_narrow():
    x = np.append(rng(8).normal(0, 1, 150), np.full(50, 0.123))
    found = fitted("normal_mixture", x).variables
    assert (found["mu_1"] < found["mu_2"]).all()
    assert min(found["sigma_1"].min(), found["sigma_2"].min()) >= 0.1 * x.std()


def test_predictive_draws_follow_the_fit():
    fit = fitted("gamma", G)
    truth = stats.gamma(medians(fit, "shape")[0], scale=medians(fit, "scale")[0])
    assert (
        stats.kstest(fit.idata.posterior_predictive["response"].values.ravel(), truth.cdf)[0]
        < 0.005
    )
    assert fit.predict({"any": [0]})["mean"][0] == pytest.approx(G.mean(), rel=0.01)
    assert np.isnan(fitted("pareto", rng(0).pareto(0.7, 200) + 1).predict({"any": [0]})["mean"][0])


def test_the_built_model_is_an_ordinary_pymc_model():
    model, data = bd.Distribution("x", "weibull", censored_above=10), {"x": G}
    built, target = model.build(data), Target(model.prepare(data))
    point = dict(zip([v.name for v in built.value_vars], np.array([0.1, -0.05]), strict=True))
    found = built.compile_logp(mode="FAST_COMPILE")(point)
    assert found == pytest.approx(target.log_density(np.array([[0.1, -0.05]]))[0], abs=0.01)
    assert np.isfinite(built.compile_dlogp(mode="FAST_COMPILE")(point)).all()
    fixed = pm.do(built, {"shape": 2.0, "scale": 5.0})
    draws = pm.draw(fixed["response"], 10, random_seed=1, mode="FAST_COMPILE")
    assert stats.kstest(draws.ravel(), stats.weibull_min(2, scale=5).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("family", "data", "options"),
    [
        ("beta", {"x [%]": np.clip(rng(0).normal(50, 40, 60), 0, 100)}, {}),
        ("normal", {"x": rng(0).poisson(3, 60)}, {"support": "auto"}),
        (
            "gamma",
            {"x": G, "top": G + 1, "entry": G / 2},
            {"upper": "top", "truncated_below": "entry"},
        ),
    ],
)
def test_ranges_and_intervals_are_saved(family, data, options, tmp_path):
    fit = bd.fit(bd.Distribution("x", family, **options), data, draws=200, random_seed=1)
    fit.save(tmp_path / "fit.nc")
    assert str(bd.load(tmp_path / "fit.nc")) == str(fit)


def test_a_built_model_takes_new_observations():
    built = bd.Distribution("x", "gamma").build({"x [h]": G})
    bd.set_rows(built, {"x [min]": [60, 150]})
    np.testing.assert_allclose(built["observed_response"].get_value(), [1, 2.5])
    with pytest.raises(bd.BayesdaError):
        bd.set_rows(built, {"x [min]": ["60", ">150"]})


def test_a_saved_fit_names_its_family_and_refits(tmp_path):
    fit = fitted("gamma", np.round(G), "x [h]", censored_above="900 min")
    fit.save(tmp_path / "label.nc")
    loaded = bd.load(tmp_path / "label.nc")
    assert str(loaded) == str(fit)
    again = bd.fit(loaded.model, {"x [h]": rng(9).gamma(6, 1, 400)}, random_seed=1)
    assert (again.model.family, again.settled.rounding) == ("gamma", None)
    assert medians(again, "shape") == pytest.approx([6], abs=1)


def test_a_registered_family_competes_and_is_needed_to_load(tmp_path):
    x = stats.cauchy(4, 2).rvs(300, random_state=rng(1))
    bd.register_family("cauchy", pm.Cauchy.dist, {"alpha": "location", "beta": "scale"})
    try:
        found = bd.select_distribution({"x": x}, "x", families=["cauchy", "normal"], random_seed=1)
        found.fit.save(tmp_path / "own.nc")
    finally:
        bd.unregister_family("cauchy")
    assert (found.best, found.adequate) == ("cauchy", True)
    expected = stats.cauchy.fit(x)
    assert medians(found.fit, "alpha", "beta") == pytest.approx(expected, abs=0.05)
    with pytest.raises(bd.BayesdaError, match=r"no family 'cauchy'.*register_family"):
        bd.load(tmp_path / "own.nc")


@pytest.mark.parametrize(
    ("family", "options", "values", "message"),
    [
        ("weibul", {}, G, "no family 'weibul'"),
        ("gamma", {}, [1.5, -2.25, 3], "zero or negative at row 1"),
        ("beta", {}, G, "below 100%"),
        ("normal", {}, [7.5] * 8, "constant"),
        ("normal", {}, [1, 2], "at least 3"),
        ("normal", {"censored_above": 0}, G, "neither censored"),
        ("normal", {"truncated_below": 2}, G, "values beyond that"),
        ("poisson", {}, G, "not a whole number"),
        ("normal", {"support": "positive"}, G - 2, "cannot hold 'x', which is negative"),
        ("normal", {"support": "percent"}, G, "fraction"),
        ("normal", {"upper": "top"}, G, "no column or constant 'top'"),
        ("normal", {"truncated_below": "entry"}, G, "no column or constant 'entry'"),
        ("gamma", {}, [0, 0, 0, 1.5, 2.25], "nor in a pile"),
        ("normal", {"rounding": -1}, G, "step above zero"),
        ("normal", {"threshold": "3 kg"}, G, "cannot be converted"),
        ("generalised_pareto", {}, G, "threshold="),
        ("gamma", {"priors": {"rate": ("HalfNormal", {})}}, G, "shape, scale"),
    ],
)
def test_bad_input_is_refused(family, options, values, message):
    with pytest.raises(bd.BayesdaError, match=message):
        fitted(family, values, **options)


def test_a_student_cut_off_far_in_its_tail_is_a_pareto():
    x, nu = np.array([0.1, 1.0, 7.0]), pt.as_tensor(np.float64(5))
    cut = densities.student(nu).at(np.float64(-1), np.float64(1e-100)).within(np.zeros(1), None)
    found = cut.logp(pt.as_tensor(x)).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(found, stats.lomax(5).logpdf(x), rtol=1e-6)
