"""Shen and Lin's projection pursuit."""

import numpy as np
import pytest

import bayesda as bd

LENGTH = np.geomspace(1e-3, 100, 100)
SPEED = np.sqrt(9.8 * LENGTH / (2 * np.pi) + 2 * np.pi * 0.074 / (1025 * LENGTH))


def waves(seed):
    noise = np.exp(np.random.default_rng(seed).normal(0, 0.3, 100))
    constants = {"g": "9.8 m/s^2", "rho": "1025 kg/m^3", "gamma": "0.074 kg/s^2"}
    return bd.read({"length [m]": LENGTH, "v [m/s]": SPEED * noise}, constants=constants)


def test_wave_study():
    errors = []
    for seed in range(10):
        law = bd.projection_pursuit(waves(seed), "v")
        errors.append(np.sqrt(np.mean((law.predict({"length": LENGTH}) / SPEED - 1) ** 2)))
        length, g, rho, gamma = law.exponents.to_numpy().T  # The paper's equation (11).
        np.testing.assert_allclose([g, rho, -gamma], length / 2 + [[0.25], [-0.25], [-0.25]])
        assert length[0] > 0 > length[1]
        assert law.deviations.is_monotonic_decreasing
    assert np.median(errors) == pytest.approx(0.12, abs=0.04)


def test_one_term_is_exact_despite_outliers():
    a, b, c = np.random.default_rng(0).uniform(1, 5, (3, 40))
    y = 3 * a**1.5 * b**-0.75 * c**0.25
    y[:3] *= 4
    law = bd.projection_pursuit(
        {"a [ft]": a, "b [ft]": b, "c [ft]": c, "y [ft]": y}, "y", max_terms=1
    )
    np.testing.assert_allclose(law.exponents, [[1.5, -0.75, 0.25]], atol=1e-5)
    assert law.coefficients[0] == pytest.approx(3, rel=1e-5)
    assert law.predict({"a [inch]": [12], "b": [1], "c": [1]}) == pytest.approx([3], rel=1e-5)
    assert "+3 * a^1.5 * b^-0.75 * c^0.25" in str(law)


def test_units_alone_can_fix_the_exponents():
    law = bd.projection_pursuit({"side [m]": [1, 2, 3], "area [m^2]": [6, 24, 54]}, "area")
    assert law.exponents.to_numpy().tolist() == [[pytest.approx(2)]]
    assert law.coefficients.tolist() == [pytest.approx(6)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x [m]": [1, 2, 4], "y [kg]": [1, 3, 4]}, "has the dimension of 'y'"),
        ({"x [m]": [1, 0, 4], "y [m]": [1, 3, 4]}, "must be positive"),
        ({"y [m]": [1, 3, 4]}, "predictor"),
    ],
)
def test_unsuitable_data_are_refused(data, message):
    with pytest.raises(bd.BayesdaError, match=message):
        bd.projection_pursuit(data, "y")
