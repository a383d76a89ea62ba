from itertools import product

import numpy as np
import pytest
from scipy import integrate, linalg, stats

from bayesda.formula.expression import Expression
from bayesda.studies.discover.constants import broad_density, match_constants
from bayesda.studies.discover.evidence import score
from bayesda.studies.discover.factors import tabulate
from bayesda.studies.discover.lattice import exponent_cost, simple_points
from bayesda.studies.discover.problem import Noise, Problem
from bayesda.studies.discover.proposals import single_term


def test_the_beam_agrees_with_brute_force():
    allowed = linalg.null_space([[1.0, 1.0, 2.0]])
    spread = allowed @ [[0.3, 0.1], [0.0, 0.2]]
    mean = np.array([0.8, -1.4, 0.8])  # On the plane a + b + 2 c = 1.
    grid = np.arange(-36, 37) / 12
    points = np.array([(a, b, (1 - a - b) / 2) for a, b in product(grid, grid)])
    misses = (points - mean) @ np.linalg.pinv(spread).T
    costs = 0.5 * (misses**2).sum(axis=1) + exponent_cost(points).sum(axis=1)
    found = simple_points(mean[None], spread, allowed, width=50)[:3, 0]
    np.testing.assert_allclose(found, points[np.argsort(costs)[:3]])


@pytest.mark.parametrize(
    ("value", "error", "named"),
    [(1 / (4 * np.pi), 1e-3, True), (1.002, 1e-3, True), (1.004, 1e-3, False), (0.5, 0.3, False)],
)
def test_a_constant_is_named_only_when_its_interval_supports_it(value, error, named):
    _, found = match_constants(np.log([value]), np.array([[error]]), np.eye(1))
    assert (found.named[0] is not None) == named


def test_the_coefficient_prior_is_normalised():
    grid = np.arange(-12, 12, 0.02)
    density = [np.exp(match_constants(x[None], np.array([[0.05]]), np.eye(1))[0]) for x in grid]
    tails = stats.cauchy(scale=2.5).sf(12)  # Both tails of half the mass.
    assert integrate.trapezoid(density, grid) + tails == pytest.approx(1, abs=1e-3)


def test_differences_of_evidence_match_the_closed_form_of_a_linear_model():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, (15, 2))
    y = x[:, 0] ** 0.7 * np.exp(rng.normal(0, 0.05, 15))
    gaps = []
    for size in (1, 2):
        problem = Problem(y, x, np.ones(2, bool), np.zeros(2), np.eye(2)[:, :size])
        law = problem.fit([single_term(problem)], Noise(True))[0]
        design, target = problem.design.T, np.log(problem.y)
        variances = np.r_[1e4, np.ones(size)]  # The level's prior is locally flat.

        def density(log_sigma, design=design, target=target, variances=variances):
            cov = design * variances @ design.T + np.exp(2 * log_sigma) * np.eye(15)
            return stats.multivariate_normal(cov=cov, allow_singular=False).pdf(target)

        evidence = integrate.quad(density, -4.5, -1, epsabs=0)[0] * broad_density(law.levels[0])
        gaps.append(score(problem, law, Noise(True)).score + np.log(evidence))
    assert gaps[0] == pytest.approx(gaps[1], abs=0.05)


def test_every_factor_is_spelt_as_it_is_computed():
    columns = np.random.default_rng(0).uniform([0.1, -1], [0.9, 1], (30, 2))
    library = Problem(columns[:, 0], columns, np.ones(2, bool), np.zeros(1), np.eye(1)).library
    factors = library.of_terms + library.of_products[::5] + library.binomials
    named = dict(zip("ab", columns.T, strict=True))
    spelt = [Expression(factor.text("ab")).evaluate_plain(named) for factor in factors]
    np.testing.assert_allclose(spelt, tabulate(factors, columns), rtol=1e-6)


def test_a_few_valued_or_huge_argument_gets_no_sine():
    rng = np.random.default_rng(0)
    columns = np.column_stack([rng.choice([1.0, 2, 3], 50), rng.uniform(1e4, 1e5, 50)])
    library = Problem(columns[:, 0], columns, np.ones(2, bool), np.zeros(2), np.eye(2)).library
    assert library.of_products
    assert not any("sin(" in factor.function for factor in library.of_products + library.of_terms)
