import numpy as np
import pytest
from scipy import optimize, special, stats

import bayesda as bd


def columns(logs, y):
    return {f"x{k}": np.exp(column) for k, column in enumerate(logs.T)} | {"y": y}


def modes(model, data):
    problem = model.prepare(data)
    terms = problem.mean.terms(problem.modes.variables)
    return terms, problem.mean.log_coefficients(terms, problem.inputs)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("signs", "size", "power", "infer"),
    [
        ((1,), 2, 1, False),
        ((1, 1), 1, 2, True),
        ((1, 1), 3, -1, True),
        ((1, 1, 1), 4, 1, False),
        ((1, -1), 2, 0.5, False),
        ((-1, 1, 1), 3, 1, False),
    ],
)
def test_noise_free_sums_are_recovered(signs, size, power, infer, seed):
    rng = np.random.default_rng(seed)
    logs = rng.uniform(-1.5, 1.5, (150, size))
    logs, exponents = logs - logs.mean(axis=0), rng.normal(size=(len(signs), size))
    y = (np.exp(power * logs @ exponents.T) @ signs) ** (1 / power)
    model = bd.AdditivePowerLaw(
        "y",
        terms=len(signs),
        signs=signs,
        power=("positive" if power > 0 else "negative") if infer else power,
        noise="normal",
        noise_scale="log" if min(signs) > 0 else "linear",
    )
    best, _ = modes(model, columns(logs, y))
    found, true = np.argsort(best.coefficients[0, :, 0]), np.argsort(exponents[:, 0])
    np.testing.assert_allclose(best.coefficients[0, found], exponents[true], atol=1e-3)
    if power != 0.5:  # A square hides which term is subtracted.
        np.testing.assert_array_equal(np.array(signs)[found], np.array(signs)[true])
    assert best.power[0] == pytest.approx(power, abs=1e-3)


def test_a_term_seen_only_at_one_end_matches_scipy_started_at_the_truth():
    rng = np.random.default_rng(0)
    x, truth = rng.uniform(-1.5, 1.5, (5000, 1)), np.array([0.0, 0.5, -7.0, -4.0])

    def log_mean(p):
        return np.logaddexp(p[0] + p[1] * x[:, 0], p[2] + p[3] * x[:, 0])

    y = np.exp(log_mean(truth) + rng.normal(0, 0.05, len(x)))
    expected = optimize.least_squares(lambda p: np.log(y) - log_mean(p), truth).x
    terms, logs = modes(bd.AdditivePowerLaw("y", noise="normal"), columns(x, y))
    found = np.column_stack([logs[0], terms.coefficients[0]])
    np.testing.assert_allclose(found[np.argsort(-found[:, 0])].ravel(), expected, atol=0.02)
    assert len(logs) == 1


def test_robust_search_ignores_typos_and_constant_columns():
    rng = np.random.default_rng(0)
    logs = np.column_stack([rng.uniform(-1.5, 1.5, 120), np.zeros(120)])
    y = 2 * np.cosh(logs[:, 0]) * np.exp(rng.normal(0, 0.01, 120))
    y[:4] *= 100
    best = modes(bd.AdditivePowerLaw("y", ["x0", "x1"], noise="student"), columns(logs, y))[0]
    np.testing.assert_allclose(np.sort(best.coefficients[0, :, 0]), [-1, 1], atol=0.05)
    np.testing.assert_allclose(best.coefficients[0, :, 1], 0, atol=1e-3)


def test_pinned_terms_factors_and_a_multiplier():
    rng = np.random.default_rng(0)
    x, angle = np.exp(rng.uniform(-1.5, 1.5, 80)), rng.uniform(0, 6, 80)
    model = bd.AdditivePowerLaw(
        "y",
        ["x"],
        fixed=[{"x": 1}, None],
        factors=[None, "cos(angle)"],
        multiplier="-1",
        noise_scale="linear",
    )
    terms, logs = modes(model, {"x": x, "angle": angle, "y": -2 * x - 3 * np.cos(angle) / x**2})
    np.testing.assert_allclose(np.exp(logs[0]), [2, 3], rtol=1e-6)
    np.testing.assert_allclose(terms.coefficients[0, :, 0], [1, -2], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
def test_every_seed_finds_the_best_mode_of_stanton_and_pannells_pipes(reference):
    model = bd.PowerLaw(
        "tau", ["D", "U", "rho", "mu"], constraint="free", noise="student", blunders=True
    )
    fits = [bd.fit(model, reference / "pipes.csv", random_seed=seed) for seed in range(5)]
    evidences = [fit.log_evidence for fit in fits]
    assert min(evidences) > -172 and np.ptp(evidences) < 1


@pytest.mark.parametrize("sampler", ["population", "nuts"])
def test_a_prior_that_disagrees_with_the_data_keeps_its_mode(sampler):
    """The answer is a sum over a grid, with the intercept integrated out in closed form."""
    x = np.linspace(1, 20, 30)
    y = x**2 * np.exp(np.random.default_rng(0).normal(0, 0.005, 30))
    priors = {"exponent[x]": ("Normal", {"mu": 1.5, "sigma": 0.025})}
    fit = bd.fit(bd.PowerLaw("y", priors=priors), {"x": x, "y": y}, sampler=sampler, random_seed=0)

    u, v = np.log(x) - np.log(x).mean(), np.log(y) - np.log(y).mean()
    b, log_sigma = np.linspace(1.3, 2.1, 4001)[:, None], np.linspace(-7, 1, 801)
    squares, sigma, span = np.sum((v - b * u) ** 2, axis=1)[:, None], np.exp(log_sigma), v.std()
    heights = (
        -29 * log_sigma - squares / (2 * sigma**2) - np.log(sigma**2 + 30 * (5 * span) ** 2) / 2
    )
    heights += stats.norm.logpdf(b, 1.5, 0.025) + stats.gamma.logpdf(sigma, 0.25, scale=span)
    heights += log_sigma + np.log(0.0002 * 0.01) - 15 * np.log(2 * np.pi) - np.log(y).sum()
    expected = np.sum(special.softmax(heights) * b)
    assert expected < 1.6
    assert fit.variables["exponent"].mean() == pytest.approx(expected, abs=0.003)
    if sampler == "population":
        assert fit.log_evidence == pytest.approx(special.logsumexp(heights), abs=0.05)


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_faint_term_is_as_likely_on_either_side_of_mirrored_rows(seed):
    # Swapping x for 1/x leaves these rows as they are, and so the posterior too.
    half = np.geomspace(1.05, 10, 30)
    y = np.exp(0.006 * np.log(half) ** 2 + np.random.default_rng(seed).laplace(0, 0.05, 30))
    model = bd.AdditivePowerLaw("y", independent=True, noise_scale="log")
    fit = bd.fit(
        model, {"x": np.r_[half, 1 / half], "y": np.r_[y, y]}, sampler="population", random_seed=1
    )
    first, second = fit.variables["intercept"].T
    assert np.mean(first > second) == pytest.approx(0.5, abs=0.15)
