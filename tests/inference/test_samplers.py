"""The three samplers, held to each other and to PyMC on the built model."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import bayesda as bd
from bayesda.inference.draws import diagnose
from bayesda.inference.proposal import fit_proposal
from bayesda.inference.straighten import Straightener

NAMES = ["exponent", "intercept", "sigma"]


@pytest.fixture(scope="module")
def soft(trees):
    return bd.fit(bd.PowerLaw("volume", constraint="soft"), trees, random_seed=1)


def test_pymc_on_the_built_model_agrees_with_the_exact_sampler(trees, soft, assert_same_posterior):
    with soft.model.build(trees):
        trace = pm.sample(chains=4, random_seed=1, progressbar=False)
        pm.compute_log_likelihood(trace, progressbar=False)
        replicas = pm.sample_posterior_predictive(trace, random_seed=1, progressbar=False)
        prior = pm.sample_prior_predictive(200, random_seed=1)
    wrapped = bd.Fit(soft.model, trees, trace)
    assert_same_posterior(soft, wrapped, NAMES)
    assert wrapped.converged and wrapped.log_evidence is None
    np.testing.assert_allclose(
        wrapped.idata.log_likelihood["response"], trace.log_likelihood["response"], atol=1e-9
    )
    for summary in (np.mean, np.std):
        theirs, ours = (
            summary(np.log(tree.posterior_predictive["response"].values), axis=(0, 1))
            for tree in (replicas, soft.idata)
        )
        np.testing.assert_allclose(theirs, ours, atol=0.01)
    assert (prior.prior_predictive["response"] > 0).all()
    assert float(prior.prior["dimension_gap"].std()) == pytest.approx(0.05, rel=0.2)


def test_draws_of_other_data_are_refused(trees, soft):
    with pytest.raises(bd.BayesdaError, match="that were sampled"):
        bd.Fit(soft.model, trees.take(slice(2, None)), soft.idata)


@pytest.mark.parametrize("sampler", ["population", "nuts"])
def test_the_samplers_agree(trees, soft, sampler, assert_same_posterior):
    other = bd.fit(soft.model, trees, sampler=sampler, random_seed=1)
    assert other.sampler == sampler and other.converged
    assert_same_posterior(soft, other, NAMES)
    if sampler == "population":
        assert other.log_evidence == pytest.approx(soft.log_evidence, abs=0.1)
    else:
        assert other.log_evidence is None and "diverging" in other.idata.sample_stats


def test_the_exact_evidence_is_the_integral_of_a_multivariate_normal(trees, soft):
    logs = np.log([trees.si("diameter"), trees.si("height")]).T
    z, y = logs - logs.mean(axis=0), np.log(trees.si("volume"))
    prior = 0.05**2 * np.full((2, 2), 0.25) + 25 * np.array([[0.5, -0.5], [-0.5, 0.5]])

    def joint(sigma):
        covariance = 25 + z @ prior @ z.T + sigma**2 * np.eye(31)
        likelihood = stats.multivariate_normal(z @ [1.5, 1.5], covariance).logpdf(y - y.mean())
        return np.exp(likelihood - y.sum()) * stats.gamma.pdf(sigma, 0.25)

    in_cubic_feet = np.log(integrate.quad(joint, 0.03, 0.3)[0]) + 31 * np.log(0.3048**3)
    assert soft.log_evidence == pytest.approx(in_cubic_feet, abs=1e-3)


def test_the_population_sampler_agrees_with_pymc_on_a_sum(assert_same_posterior):
    x, rng = np.geomspace(0.01, 100, 80), np.random.default_rng(0)
    data = {"x": x, "y": (3 * x**0.5 + 0.2 * x**2) * np.exp(rng.normal(0, 0.05, 80))}
    model = bd.AdditivePowerLaw("y", power="infer")
    with model.build(data):
        trace = pm.sample(2500, chains=4, random_seed=1, progressbar=False)
        prior = pm.sample_prior_predictive(200, random_seed=1).prior
    ours = bd.fit(model, data, sampler="population", random_seed=1)
    assert_same_posterior(ours, bd.Fit(model, data, trace), [*NAMES, "power"])
    assert (prior["exponent"].diff("term") > 0).all()


def test_a_seed_repeats_a_fit(trees):
    model = bd.PowerLaw("volume", noise="laplace")
    first, again, other = (
        bd.fit(model, trees, random_seed=s).variables["sigma"] for s in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize("noise", ["normal", "laplace"])
def test_draws_and_chains_set_the_shape(trees, noise):
    model = bd.PowerLaw("volume", noise=noise)
    fit = bd.fit(model, trees, draws=700, chains=1, random_seed=1)
    assert fit.idata.posterior["sigma"].shape == (1, 700) and fit.converged
    with pytest.warns(bd.BayesdaWarning, match="too few"):
        assert not bd.fit(model, trees, draws=20, random_seed=1).converged


def test_the_exact_sampler_refuses_what_is_not_gaussian(trees):
    with pytest.raises(bd.BayesdaError, match="sampler='auto'"):
        bd.fit(bd.PowerLaw("volume", noise="laplace"), trees, sampler="exact")


def test_diagnostics_match_arviz_and_see_repeated_draws(trees):
    fit = bd.fit(bd.PowerLaw("volume", noise="laplace"), trees, random_seed=1)
    names = list(fit.draws.values)
    assert fit.diagnostics.r_hat == pytest.approx(
        az.rhat(fit.idata, var_names=names).dataset.to_dataarray().max()
    )
    repeated = np.repeat(np.random.default_rng(0).normal(size=200), 20)
    assert diagnose([repeated], 4).ess < 300


def banana(rng, count=3000):
    a, b, c = rng.standard_normal((3, count))
    return np.column_stack([3 * a, a**2 + 0.05 * b, 0.01 * c + 0.1 * a**3])


def test_a_banana_is_straightened_and_restored():
    points = banana(np.random.default_rng(0))
    straightener = Straightener(points, np.eye(3))
    np.testing.assert_allclose(
        straightener.restore(straightener.straighten(points)), points, atol=1e-8
    )
    steps = points[0] + 1e-6 * np.vstack([np.zeros(3), np.eye(3)])
    jacobian = (straightener.straighten(steps)[1:] - straightener.straighten(steps)[0]) / 1e-6
    assert np.linalg.slogdet(jacobian)[1] == pytest.approx(straightener.log_jacobian, abs=1e-3)
    assert straightener.log_jacobian > np.log(1 / (3 * 0.05 * 0.01)) - 2


def test_a_fitted_proposal_is_the_density_of_its_own_draws():
    rng = np.random.default_rng(0)
    proposal = fit_proposal(banana(rng), np.eye(3), np.zeros((1, 3)), 4, rng)
    x = proposal.sample(40_000, rng)
    a = x[:, 0] / 3
    density = stats.norm.logpdf(x, np.column_stack([0 * a, a**2, 0.1 * a**3]), [3, 0.05, 0.01])
    assert np.exp(density.sum(axis=1) - proposal.log_density(x)).mean() == pytest.approx(
        1, abs=0.03
    )
