import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesda as bd


def test_the_band_is_the_classical_prediction_interval(trees, trees_fit):
    ratio = np.log(trees.si("height") / trees.si("diameter"))
    design = np.column_stack([np.ones(31), ratio])
    solution, (rss,), *_ = np.linalg.lstsq(
        design, np.log(trees.si("volume") / trees.si("diameter") ** 3)
    )
    row = np.array([1, np.log(18 / 0.5)])
    leverage = row @ np.linalg.solve(design.T @ design, row)
    for kind, extra in (("observation", 1), ("law", 0)):
        logs = stats.t(29, row @ solution, np.sqrt(rss / 29 * (leverage + extra))).ppf(
            [0.05, 0.5, 0.95]
        )
        found = trees_fit.predict(
            {"diameter [m]": [0.5], "height [m]": [18]}, ci_prob=0.9, kind=kind
        )
        expected = np.exp(logs) * (0.5 / 0.3048) ** 3
        np.testing.assert_allclose(
            found[["lower", "median", "upper"]].iloc[0], expected, rtol=0.008
        )


def test_median_mean_and_interval_of_a_lognormal():
    rng = np.random.default_rng(0)
    x = np.exp(rng.normal(size=200_000))
    data = {"x": x, "y": 2 * x**0.75 * np.exp(rng.normal(size=len(x)))}
    fit = bd.fit(bd.PowerLaw("y"), data, random_seed=1)
    found = fit.predict({"x": [1]}, ci_prob=0.9).iloc[0, :4].to_numpy(float)
    np.testing.assert_allclose(found, [2, 3.297, 0.386, 10.36], rtol=0.015)
    assert "log_likelihood" not in fit.idata and "posterior" in fit.idata


def test_the_mean_is_given_unless_the_far_tail_decides_it(trees):
    found = bd.fit(bd.PowerLaw("volume", noise="student"), trees, random_seed=1).predict(trees)
    np.testing.assert_allclose(found["mean"], found["median"], rtol=0.015)
    three = bd.fit(bd.PowerLaw("y"), {"x": [1, 3, 9], "y": [2.0, 6.1, 9.5]}, random_seed=1)
    assert np.isnan(three.predict({"x": [9]})["mean"][0])
    rng, x = np.random.default_rng(0), np.geomspace(1, 30, 400)
    data = {"x": x, "y": x * rng.lognormal(0, 0.6, 400)}
    found = bd.fit(bd.BoxCox("y ~ log(x)"), data, random_seed=1).predict({"x": [5]})
    assert found["mean"][0] == pytest.approx(5 * np.exp(0.18), rel=0.08)


def test_rows_keep_their_order_and_index_and_do_not_affect_each_other(trees_fit):
    new = pd.DataFrame({"height": [80, np.nan, 66], "diameter": [18, 12, 9]}, index=["c", "a", "b"])
    with pytest.warns(bd.BayesdaWarning, match="row 1"):
        together = trees_fit.predict(new)
    assert list(together.index) == ["c", "a", "b"] and np.isnan(together["median"]["a"])
    pd.testing.assert_frame_equal(trees_fit.predict(new[2:]), together[2:])


def test_a_similar_specimen_is_no_extrapolation_under_a_hard_constraint(trees, trees_fit):
    new = {"diameter": [13, 130, 13], "height": [76, 760, 200]}
    free = bd.fit(bd.PowerLaw("volume", constraint="free"), trees, random_seed=1)
    assert list(trees_fit.predict(new)["extrapolated"]) == [False, False, True]
    assert list(free.predict(new)["extrapolated"]) == [False, True, True]
    assert not free.predict(trees)["extrapolated"].any()
    # Each value is within its own range, but no tree is both this thick and this short.
    assert free.predict({"diameter": [20], "height": [64]})["extrapolated"][0]


def test_revolutions_are_not_radians():
    speed = np.array([5.0, 10, 15, 25, 40])
    data = {"n [Hz]": speed, "P [W]": 2 * speed**3}
    fit = bd.fit(bd.PowerLaw("P", constraint="free"), data, random_seed=1)
    assert fit.predict({"n [rpm]": [1200]})["median"][0] == pytest.approx(16000, rel=1e-5)


def test_a_level_is_predicted_in_decibels():
    speed, rng = np.geomspace(10, 100, 50), np.random.default_rng(0)
    data = {"v [m/s]": speed, "L [dB]": 60 * np.log10(speed) + rng.normal(0, 1, 50)}
    found = bd.fit(bd.PowerLaw("L", constraint="free"), data, random_seed=1).predict(
        {"v": [10**1.5]}
    )
    np.testing.assert_allclose(found.iloc[0, :4].to_numpy(float), [90, 90, 88.1, 91.9], atol=0.4)


def test_derived_columns_are_replayed(trees):
    data = bd.read(trees, derive={"area": "pi / 4 * diameter^2"})
    fit = bd.fit(bd.PowerLaw("volume", ["area", "height"]), data, random_seed=1)
    direct = fit.predict({"area [m^2]": [np.pi / 4 * 0.09], "height": [70]})
    pd.testing.assert_frame_equal(fit.predict({"diameter [cm]": [30], "height": [70]}), direct)


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        ({"diameter": [10]}, {}, "height"),
        ({"diameter [kg]": [10], "height": [70]}, {}, "cannot be converted"),
        ({"diameter": [-1], "height": [70]}, {}, "positive"),
        ({"diameter": [10], "height": [70]}, {"ci_prob": 95}, "between 0 and 1"),
        ({"diameter": [10], "height": [70]}, {"kind": "mean"}, "must be one of"),
    ],
)
def test_bad_input_names_its_cause(trees_fit, new, options, message):
    with pytest.raises(bd.BayesdaError, match=message):
        trees_fit.predict(new, **options)
