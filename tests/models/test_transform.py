"""The Box-Cox transform, its range, and its use as a power law's noise scale."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayesda as bd
from bayesda.graph.interpreter import Program
from bayesda.graph.predictive import Chance
from bayesda.models.noise import Noise
from bayesda.models.transform import boxcox, boxcox_tensor, inverse_boxcox


@pytest.fixture(scope="module")
def symbolic():
    log_value, power = pt.dscalars("log_value", "power")
    value = boxcox_tensor(log_value, power)
    program = Program([log_value, power], [value, pytensor.grad(value, power)])
    return lambda y, at: program(np.log(y), np.float64(at))


@pytest.mark.parametrize("power", [0, 1e-17, 1e-12, 1e-9, -1e-9])
def test_value_and_gradient_near_zero(symbolic, power):
    assert symbolic(9.0, power) == pytest.approx([2.197225, 2.413898], abs=1e-6)
    assert boxcox(np.log(9.0), power) == pytest.approx(2.197225, abs=1e-6)


@pytest.mark.parametrize("power", [-2, -0.5, -1.1e-5, 0, 0.9e-5, 1.1e-5, 1 / 3, 1, 3])
@pytest.mark.parametrize("y", [0.02, 1.0, 40.0])
def test_transform_and_inverse_match_scipy(symbolic, y, power):
    expected = special.boxcox(y, power)
    slope = (special.boxcox(y, power + 1e-5) - special.boxcox(y, power - 1e-5)) / 2e-5
    assert symbolic(y, power) == pytest.approx([expected, slope], rel=1e-7)
    assert boxcox(np.log(y), power) == pytest.approx(expected, rel=1e-12)
    assert inverse_boxcox(expected, np.float64(power)) == pytest.approx(y, rel=1e-9)


def test_inverse_beyond_the_range_is_its_end():
    assert inverse_boxcox(np.array([-3.0, 3.0]), np.array([0.5, -0.5])).tolist() == [0, np.inf]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("stratified", [True, False])
@pytest.mark.parametrize(
    ("law", "noise"),
    [("normal", stats.norm()), ("laplace", stats.laplace()), ("student", stats.t(4))],
)
def test_predictions_are_conditioned_on_the_range(law, noise, stratified, side):
    """λ = -0.5 with Normal(1.5, 0.4) loses 10.6%, and so does its mirror image."""
    shape = (40_000, 1)
    values = {"location": 1.5 * side, "spread": 0.4, "size": 1.0, "boxcox_lambda": -0.5 * side}
    values |= {"nu": 4.0} if law == "student" else {}
    outputs = {f"{name}:0": np.full(shape, value) for name, value in values.items()}
    chance = Chance(np.random.default_rng(0), shape, stratified)
    made = Noise(law, "boxcox").predictive(outputs, chance)

    assert made.lost.mean() == pytest.approx(noise.sf(1.25), abs=0.005)
    assert np.all(np.isfinite(made.draws) & (made.draws > 0))
    z = (side * special.boxcox(made.draws.ravel(), -0.5 * side) - 1.5) / 0.4
    assert stats.kstest(noise.cdf(z) / noise.cdf(1.25), "uniform").pvalue > 0.001


def law_with_noise(power, unit="m", size=1.0):
    x = np.geomspace(1, 30, 200)
    noise = np.random.default_rng(1).normal(0, 0.08, len(x))
    y = special.inv_boxcox(special.boxcox(0.5 * x, power) + noise, power)
    return {f"x [{unit}]": x / size, f"y [{unit}]": y / size}


@pytest.mark.parametrize("power", [0.0, 0.5, 1.0])
def test_power_law_finds_the_scale_of_its_noise(power):
    model = bd.PowerLaw("y", ["x"], noise="normal", noise_scale="boxcox")
    fit = bd.fit(model, law_with_noise(power), random_seed=0)
    draws = fit.variables["boxcox_lambda"]
    assert fit.converged
    assert abs(draws.mean() - power) < 3 * draws.std() < 0.2
    assert fit.predict({"x": [10.0]})["median"][0] == pytest.approx(5, rel=0.02)
    assert bd.power_probabilities(fit)["plausible"][power]


def test_power_law_noise_scale_is_the_same_in_any_units():
    model = bd.PowerLaw("y", ["x"], noise="normal", noise_scale="boxcox")
    metres = bd.fit(model, law_with_noise(0.5), random_seed=0)
    feet = bd.fit(model, law_with_noise(0.5, "ft", 0.3048), random_seed=0)
    means = [fit.variables["boxcox_lambda"].mean() for fit in (metres, feet)]
    assert means[0] == pytest.approx(means[1], abs=0.005)
    assert metres.loo().elpd == pytest.approx(
        feet.loo().elpd - len(feet.data) * np.log(0.3048), abs=0.2
    )
