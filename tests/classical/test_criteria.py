"""The classical criteria against reference values and their definitions."""

import numpy as np
import pytest
from scipy import stats

import bayesda as bd


@pytest.mark.parametrize(
    ("data", "formula", "likelihood", "fraser", "r_squared"),
    [
        ("poisons", "time ~ C(poison) + treatment", -0.7502, -0.8420, -1.0151),
        ("wool", "cycles ~ length + amplitude + load", -0.0591, -0.0753, -0.0605),
        ("trees", "volume ~ log(diameter) + log(height)", -0.0673, -0.0780, -0.0667),
        ("trees", "volume ~ diameter + height", 0.3066, 0.2965, 0.3402),
        ("cars_stopping", "distance ~ speed", 0.4306, 0.4209, 0.3626),
    ],
)
def test_maxima_match_the_reference(data, formula, likelihood, fraser, r_squared):
    result = bd.boxcox_criteria(formula, bd.example(data))
    expected = [likelihood, likelihood, fraser, r_squared]
    np.testing.assert_allclose(result.maxima, expected, atol=1e-4)
    np.testing.assert_allclose(result.curves.idxmax(), expected, atol=0.01)


@pytest.mark.filterwarnings("ignore:Left out lines")
def test_tumour_growth(reference):
    data = bd.read(reference / "tumour_koziol.csv", where="size > 0 and mouse != 26")
    maxima = bd.boxcox_criteria("size ~ time", data).maxima
    assert maxima["r_squared"] == pytest.approx(0.2893, abs=1e-4)


def test_curves_match_their_definitions():
    cars, powers = bd.example("cars_stopping"), np.array([-0.5, 0.25, 0.5, 1.5])
    x, y, fraser, r_squared = cars["speed"], cars["distance"], [], []
    for power in powers:
        line = stats.linregress(x, y**power / power)
        residuals = y**power / power - line.intercept - line.slope * x
        length, slopes = np.linalg.norm(residuals), y ** (power - 1)
        d = np.array([np.ones(50), x, residuals / length])
        volume = np.linalg.det(d / slopes**2 @ d.T) / np.linalg.det(d @ d.T)
        fraser.append(np.log(volume) / 2 + np.log(slopes).sum() - 47 * np.log(length))
        r_squared.append(line.rvalue**2)
    curves = bd.boxcox_criteria("distance ~ speed", cars, powers=powers).curves
    np.testing.assert_allclose(np.diff(curves["fraser"]), np.diff(fraser))
    np.testing.assert_allclose(curves["r_squared"], r_squared)
    np.testing.assert_allclose(curves["integrated"], curves["likelihood"] * 48 / 50, atol=1e-8)


@pytest.mark.parametrize("size", [1, 1e-9, 1e6])
def test_without_predictors_it_is_scipys_estimate(size):
    y = np.random.default_rng(3).gamma(3, 2, 300)
    result = bd.boxcox_criteria("y ~ 1", {"y": size * (y - 1)}, shift=size)
    assert result.maxima["likelihood"] == pytest.approx(stats.boxcox(y)[1], abs=1e-5)
    assert result.to_dict()["maxima"]["r_squared"] is None
    assert "R^2" not in str(result)


def test_a_maximum_at_the_edge_warns():
    with pytest.warns(bd.BayesdaWarning, match="edge of the range"):
        bd.boxcox_criteria("cycles ~ .", bd.example("wool"), powers=[1, 2])


@pytest.mark.parametrize("options", [{"shift": "infer"}, {"powers": [1]}, {"powers": ["a", "b"]}])
def test_bad_options_are_refused(options):
    with pytest.raises(bd.BayesdaError):
        bd.boxcox_criteria("cycles ~ .", bd.example("wool"), **options)
