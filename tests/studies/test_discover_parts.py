from itertools import product

import numpy as np
import pytest
from scipy import constants, integrate, linalg, optimize, stats

from bayesda.data.units import parse_unit
from bayesda.dimensions.catalogue import name_constant
from bayesda.formula.expression import Expression
from bayesda.studies.discover.descent import Loss, refit
from bayesda.studies.discover.evidence import prior_cost, weigh
from bayesda.studies.discover.forms import BRACKET, EXP, OUTERS, TOP, LawForm, evaluate
from bayesda.studies.discover.lattice import exponent_cost, simple_constant, simple_points
from bayesda.studies.discover.measurements import Measurements


def plain(y, *columns):
    return Measurements(y, np.column_stack(columns), np.zeros((0, len(columns))), np.zeros(0))


def weighed(form, data):
    loss = Loss(data, relative=True)
    return weigh(refit([form], loss, steps=50)[0], loss)


def test_the_beam_agrees_with_brute_force():
    allowed = linalg.null_space([[1.0, 1.0, 2.0]])
    spread = allowed @ [[0.3, 0.1], [0.0, 0.2]]
    mean = np.array([0.8, -1.4, 0.8])  # On the plane a + b + 2 c = 1.
    grid = np.arange(-36, 37) / 12
    points = np.array([(a, b, (1 - a - b) / 2) for a, b in product(grid, grid)])
    misses = (points - mean) @ np.linalg.pinv(spread).T
    costs = 0.5 * (misses**2).sum(axis=1) + exponent_cost(points).sum(axis=1)
    found = simple_points(mean, spread, allowed, np.ones(3, bool), 50)[:3]
    np.testing.assert_allclose(found, points[np.argsort(costs)[:3]])


@pytest.mark.parametrize("kind", OUTERS)
def test_a_function_is_computed_as_it_is_spelt_and_has_the_right_slopes(kind):
    x = np.linspace(0.1, 0.8, 9)
    form = (
        LawForm.product(np.array([0.3, 2.0]), -1, False).times(0, kind, -2).of(np.array([0.1, 1]))
    )
    numbers, signs, design = form.numbers[:, None], form.signs[:, None, None], [x**0, np.log(x)]
    values = evaluate(form, numbers, signs, np.array(design))
    spelt = Expression(f"-exp(0.3) * x^2 / ({kind.format('(exp(0.1) * x)')})^2")
    np.testing.assert_allclose(values.total[0], spelt.evaluate_plain({"x": x}))
    for node in (0, 2):
        moved = numbers.copy()
        moved[node, 0, 0] += 1e-7
        change = evaluate(form, moved, signs, np.array(design)).total - values.total
        np.testing.assert_allclose(values.pulls[node], change / 1e-7, rtol=1e-4)


def test_the_descent_agrees_with_scipy():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, 60)
    y = 2 + 5 * np.exp(-x / 3) + rng.normal(0, 0.05, 60)
    data, one = plain(y, x), np.zeros(2)
    form = LawForm.product(one, 1, False).plus(TOP, one).times(1, EXP, 1).of(np.array([0, 1.0]), -1)
    fitted = refit([form], Loss(data, relative=False), steps=50)[0]
    expected = optimize.curve_fit(lambda x, a, b, c: a + b * np.exp(-c * x), x, y)[0]
    np.testing.assert_allclose(np.exp(data.log_coefficients(fitted)[[0, 1, 3]]), expected, 5e-3)


@pytest.mark.parametrize(
    ("value", "error", "named"),
    [(1 / (4 * np.pi), 1e-3, True), (1.002, 1e-3, True), (1.004, 1e-3, False), (0.5, 0.3, False)],
)
def test_a_constant_is_named_only_when_its_interval_supports_it(value, error, named):
    x = np.linspace(1, 2, 100)
    y = value * x * np.exp(10 * error * (-1) ** np.arange(100))
    assert bool(weighed(LawForm.product(np.array([0, 1.0]), 1, False), plain(y, x)).named) == named


def test_the_prior_on_simple_constants_is_normalised():
    grid = np.arange(-12, 12, 0.02)
    density = [simple_constant(x, 0.05, False)[1] for x in grid]
    assert integrate.trapezoid(density, grid) == pytest.approx(1, abs=1e-3)


def test_differences_of_evidence_match_the_closed_form_of_a_linear_model():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, (15, 2))
    data, gaps = plain(x[:, 0] ** 0.7 * np.exp(rng.normal(0, 0.05, 15)), *x.T), []
    for size in (1, 2):
        form = LawForm.product(np.zeros(3), 1, False)
        form.free[0, 1 : 1 + size] = True
        design, target = data.design[: 1 + size].T, np.log(data.y)
        variances = np.r_[1e4, np.full(size, 4)]  # The level's prior is locally flat.

        def density(log_sigma, design=design, target=target, variances=variances):
            cov = design * variances @ design.T + np.exp(2 * log_sigma) * np.eye(15)
            return stats.multivariate_normal(cov=cov, allow_singular=False).pdf(target)

        evidence = integrate.quad(density, -4.5, -1, epsabs=0)[0]
        gaps.append(weighed(form, data).score - prior_cost(data, form) + np.log(evidence))
    assert gaps[0] == pytest.approx(gaps[1], abs=0.05)


@pytest.mark.parametrize(
    ("x", "kept"),
    [(np.linspace(0.3, 2.8, 60), True), (np.tile([0.5, 1, 2.5], 20), False)],
)
def test_the_sine_of_a_few_values_is_no_law(x, kept):
    y = np.sin(x) * np.random.default_rng(0).normal(1, 0.01, 60)
    inner = np.array([np.log(x).mean(), 1])
    form = LawForm.product(np.zeros(2), 1, False).times(0, "sin({})", 1).of(inner)
    assert (weighed(form, plain(y, x)) is not None) == kept


@pytest.mark.parametrize(("second", "kept"), [(0.3, True), (0.999, False)])
def test_terms_that_nearly_cancel_are_no_law(second, kept):
    x = np.linspace(1, 1.002, 60) if second > 0.5 else np.linspace(1, 2, 60)
    y = (x**2 - second * x) * np.random.default_rng(0).normal(1, 1e-4, 60)
    data = plain(y, x)
    sizes = np.log([1, second]) + data.centre * [2, 1] - np.log(data.size)
    form = LawForm.product(np.array([sizes[0], 2]), 1, False).plus(TOP, np.array([sizes[1], 1]), -1)
    found = weighed(form, data)
    assert (found is not None) == kept


@pytest.mark.parametrize(("limit", "pole"), [(2.1, 1), (4.3, None)])
def test_a_pole_just_beyond_the_data_is_seen(limit, pole):
    x = np.linspace(1, 2, 60)
    y = np.random.default_rng(0).normal(1, 1e-4, 60) / (1 - x / limit)
    inner = np.array([np.log(x / limit).mean(), 1])
    form = LawForm.product(np.zeros(2), 1, False).times(0, BRACKET, -1).of(inner, -1)
    assert weighed(form, plain(y, x)).pole == pole


@pytest.mark.parametrize(
    ("value", "unit", "name"),
    [
        (constants.h * constants.c / constants.k, "m K", "(h c / k)"),
        (constants.e / constants.k, "K/V", "1 / (k / e)"),
        (constants.R, "J/(mol K)", "molar gas constant"),
        (9600, "K", "temperature"),
        (2e-3, "1/kg", "1 / mass"),
        (3, "m^5/K", ""),
    ],
)
def test_constants_are_named_from_the_catalogue(value, unit, name):
    assert name_constant(parse_unit(unit).dimension, 0.99 * value, 1.01 * value) == name
