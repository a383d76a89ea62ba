from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import bayesda as bd


def rigs(noise="normal", unit="m", scale=1, **options):
    rng = np.random.default_rng(0)
    x, rig = rng.uniform(1, 30, 60), np.repeat(list("abc"), 20)
    y = 2 * x**0.8 * np.repeat([1, 1, 1.3], 20) * rng.lognormal(0, 0.05, 60)
    data = {"x": x, "rig": rig, f"y [{unit}]": y * scale}
    model = bd.PowerLaw("y", ["x"], constraint="free", noise=noise, noise_scale="log", **options)
    return bd.fit(model, data, random_seed=0), x, y, rig


def test_each_category_matches_least_squares_without_it():
    fit, x, y, rig = rigs()
    found, misses = bd.validate(fit, by="rig", random_seed=0), np.empty(60)
    for level in "abc":
        out = rig == level
        line = np.polyfit(np.log(x[~out]), np.log(y[~out]), 1)
        misses[out] = np.polyval(line, np.log(x[out])) - np.log(y[out])
        row = found.by_category.loc[level, "fit"]
        assert row["bias"] == pytest.approx(misses[out].mean(), abs=0.01)
    total = found.table.loc["fit"]
    assert total["rms_log_error"] == pytest.approx(np.sqrt(np.mean(misses**2)), rel=0.03)
    assert total["within_20"] == pytest.approx(np.mean(abs(np.expm1(misses)) <= 0.2), abs=0.06)
    assert found.by_category.loc[("c", "fit"), "coverage"] < 0.2
    assert "one rig at a time" in str(found)


def test_the_unit_and_the_executor_change_nothing():
    metres = bd.validate(rigs()[0], random_seed=1).table
    with ThreadPoolExecutor(2) as executor:
        other = bd.validate(rigs(unit="mm", scale=1000)[0], random_seed=1, executor=executor).table
    pd.testing.assert_frame_equal(metres, other.assign(rms_error=other.rms_error / 1000), atol=1e-3)


def test_a_left_out_group_is_predicted_as_a_new_one():
    found = bd.validate(rigs(group="rig")[0], by="rig", random_seed=0)
    assert found.by_category.loc[("c", "fit"), "bias"] == pytest.approx(-np.log(1.3), abs=0.04)


@pytest.mark.filterwarnings("ignore:The data bend")
def test_ranges_show_where_a_baseline_fails():
    fit = bd.fit(bd.PowerLaw("tau", noise="normal"), bd.example("pipe_flow"), random_seed=0)
    found = bd.validate(fit, baselines={"laminar": "8 * mu * U / D"}, random_seed=0)
    laminar = found.by_range.loc["rho U D / mu (Reynolds number)"].xs("laminar", level="model")
    assert laminar["rows"].sum() == 240
    assert laminar["rms_log_error"].iloc[0] == pytest.approx(0.03, abs=0.01)
    assert laminar["within_20"].iloc[[0, -1]].tolist() == [1, 0]


def test_pasted_rows_are_left_out_together():
    x = np.geomspace(1, 30, 8)
    y = x * np.random.default_rng(0).lognormal(0, 0.1, 8)
    fit = bd.fit(bd.PowerLaw("y"), {"x": np.tile(x, 4), "y": np.tile(y, 4)}, random_seed=0)
    medians = bd.validate(fit, random_seed=0).predictions["median"].to_numpy().reshape(4, 8)
    assert np.ptp(medians, axis=0).max() < 1e-12


def test_a_response_that_changes_sign_is_scored_in_its_unit():
    x = np.linspace(0.1, 10, 40)
    y = 0.5 * x + np.random.default_rng(0).normal(0, 1, 40)
    model = bd.PowerLaw("y", constraint="free", noise_scale="linear")
    found = bd.validate(bd.fit(model, {"x": x, "y [V]": y}, random_seed=0), folds=3, random_seed=0)
    assert y.min() < 0 and np.isnan(found.table.loc["fit", "rms_log_error"])
    assert found.table.loc["fit", "rms_error"] == pytest.approx(0.85, abs=0.2)
    assert " V (root mean square)" in found.finding()


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"folds": 1}, "folds"), ({"by": "plot"}, "'plot'"), ({"baselines": {"fit": "1"}}, "name")],
)
def test_bad_options_are_refused(trees_fit, options, cause):
    with pytest.raises(bd.BayesdaError, match=cause):
        bd.validate(trees_fit, **options)


def test_repeats_that_share_an_error_are_left_out_together():
    rng = np.random.default_rng(0)
    x, shared = np.geomspace(1, 30, 5), rng.normal(0, 0.08, 5)
    data = {"x": x.repeat(8), "y": (x * np.exp(shared)).repeat(8) * rng.lognormal(0, 0.002, 40)}
    found = bd.validate(bd.fit(bd.PowerLaw("y"), data, random_seed=0), random_seed=0)
    lines = [np.polyfit(np.delete(np.log(x), i), np.delete(shared, i), 1) for i in range(5)]
    misses = [np.polyval(line, np.log(at)) for line, at in zip(lines, x, strict=True)] - shared
    assert found.table.loc["fit", "rms_log_error"] == pytest.approx(
        np.hypot.reduce(misses) / 5**0.5, rel=0.1
    )
