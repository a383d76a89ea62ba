import numpy as np
import pytest
from scipy import optimize

from bayesda.models.modes import Term, find_modes


def free(size, sign=1, factor=None):
    return Term(np.zeros(size), 3 * np.eye(size), sign, factor)


def logs(rng, rows, size):
    features = rng.uniform(-1.5, 1.5, (rows, size))
    return features - features.mean(axis=0)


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
    features, exponents = logs(rng, 150, size), rng.normal(size=(len(signs), size))
    y = (np.exp(power * features @ exponents.T) @ signs) ** (1 / power)
    best = find_modes(
        features,
        y,
        [free(size, sign) for sign in signs],
        power=np.sign(power) if infer else power,
        infer_power=infer,
        log_noise=min(signs) > 0,
        rng=rng,
    )[0]
    found, true = np.argsort(best.exponents[:, 0]), np.argsort(exponents[:, 0])
    np.testing.assert_allclose(best.exponents[found], exponents[true], atol=1e-3)
    if power != 0.5:  # A square hides which term is subtracted.
        np.testing.assert_array_equal(np.array(signs)[found], np.array(signs)[true])
    assert best.power == pytest.approx(power, abs=1e-3)


def test_a_term_seen_only_at_one_end_matches_scipy_started_at_the_truth():
    rng = np.random.default_rng(0)
    x = logs(rng, 5000, 1)
    truth = np.array([0.0, 0.5, -7.0, -4.0])

    def log_mean(p):
        return np.logaddexp(p[0] + p[1] * x[:, 0], p[2] + p[3] * x[:, 0])

    y = np.exp(log_mean(truth) + rng.normal(0, 0.05, len(x)))
    expected = optimize.least_squares(lambda p: np.log(y) - log_mean(p), truth).x
    modes = find_modes(x, y, [free(1), free(1)], rng=rng)
    found = np.column_stack([modes[0].levels, modes[0].exponents])
    np.testing.assert_allclose(found[np.argsort(-found[:, 0])].ravel(), expected, atol=0.02)
    assert len(modes) == 1


def test_robust_search_ignores_typos_and_constant_columns():
    rng = np.random.default_rng(0)
    features = np.column_stack([logs(rng, 120, 1), np.zeros(120)])
    y = 2 * np.cosh(features[:, 0]) * np.exp(rng.normal(0, 0.01, 120))
    y[:4] *= 100
    best = find_modes(features, y, [free(2), free(2)], robust=True, rng=rng)[0]
    np.testing.assert_allclose(np.sort(best.exponents[:, 0]), [-1, 1], atol=0.05)
    np.testing.assert_allclose(best.exponents[:, 1], 0, atol=1e-6)


def test_pinned_terms_factors_and_a_multiplier():
    rng = np.random.default_rng(0)
    x, factor = logs(rng, 80, 1), np.cos(rng.uniform(0, 6, 80))
    y = -(2 * np.exp(x[:, 0]) + 3 * factor * np.exp(-2 * x[:, 0]))
    terms = [Term(np.ones(1), np.zeros((1, 0))), free(1, factor=factor)]
    best = find_modes(x, y, terms, log_noise=False, multiplier=-np.ones(80), rng=rng)[0]
    np.testing.assert_allclose(np.exp(best.levels), [2, 3], rtol=1e-6)
    np.testing.assert_allclose(best.exponents[:, 0], [1, -2], rtol=1e-6)
