import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import bayesda as bd


@pytest.fixture(scope="module")
def pipes():
    return bd.analyse(bd.example("pipe_flow"), "tau", random_seed=0)


def test_one_power_law_is_the_whole_answer_where_it_is_right(trees):
    found = bd.analyse(trees, "volume", random_seed=0)
    assert found.fit is found.law and list(found.fits) == ["power law"]
    assert (found.check.verdict, found.comparison.best) == ("consistent", "power law")
    assert str(found).startswith("One power law describes volume")
    # Least squares has a closed form for leaving out each row.
    design = np.column_stack([np.ones(31), np.log(trees.si("height") / trees.si("diameter"))])
    hat = design @ np.linalg.pinv(design)
    y = np.log(trees.si("volume") / trees.si("diameter") ** 3)
    expected = np.sqrt(np.mean(((y - hat @ y) / (1 - np.diag(hat))) ** 2))
    assert found.held_out.loc["power law", "rms_log_error"] == pytest.approx(expected, rel=0.03)


def test_pipe_flow_is_predicted_to_near_its_noise_and_no_sound_row_is_blamed(pipes):
    truth = bd.example("pipe_flow", noise=0)
    misses = np.log(pipes.predict(truth)["median"] / truth["tau"])
    assert np.sqrt(np.mean(misses**2)) < 0.03
    assert pipes.check.verdict != "violated" and pipes.formula == "switch"
    assert len(pipes.fit.outliers()) <= 1 and not pipes.fit.problems
    errors = pipes.held_out["rms_log_error"]
    assert 0.028 < errors[pipes.best] < 0.05 and errors["power law"] > 0.3


def test_a_larger_pipe_in_other_units_has_the_same_friction(pipes):
    small = {"D": 0.02, "roughness": 2e-5, "U": 1.0, "rho": 1000, "mu": 1e-3}
    large = {"mu [cP]": 1, "rho [g/cm^3]": 1, "U [cm/s]": 1, "roughness [mm]": 2, "D [km]": 0.002}
    first, second = pipes.predict(small).iloc[0], pipes.predict(large).iloc[0]
    assert second["median"] * 100**2 == pytest.approx(first["median"], rel=1e-6)


def test_the_report_leads_with_the_finding_and_has_the_charts(pipes, tmp_path):
    text = str(pipes)
    marks = ["tau does not follow one power law", "Re^", "On rows left out", "Next:"]
    assert sorted(marks, key=text.index) == marks and "WARNING" not in text
    assert "Power law times a smooth curve, on 240 rows" in text and ", otherwise" in text
    assert "very strong evidence that the law obeys its units" in text
    assert json.loads(json.dumps(pipes.to_dict()))["law"]["shape"] == "switch"
    pipes.report(tmp_path / "pipes.html")
    page = (tmp_path / "pipes.html").read_text("utf-8")
    assert "coloured by the next" in page and "miss against each group" in page


def test_a_sum_is_preferred_to_a_curve_that_does_no_better():
    x = np.geomspace(0.1, 1e4, 80)
    y = (24 / x + 0.4) * np.random.default_rng(0).lognormal(0, 0.05, 80)
    found = bd.analyse({"Re": x, "drag": y}, "drag", random_seed=0)
    assert found.best == "sum" and found.fit is found.law
    with ThreadPoolExecutor(2) as executor:
        again = bd.analyse({"Re": x, "drag": y}, "drag", random_seed=0, executor=executor)
    pd.testing.assert_frame_equal(again.comparison.table, found.comparison.table)


def test_predictors_with_no_logarithm_enter_linearly_in_any_units():
    rng = np.random.default_rng(0)
    size, offset = rng.uniform(1, 5, 80), rng.uniform(-1, 1, 80)
    angle, warming = np.tile([0, 10, 20, 30], 20), rng.uniform(-20, 20, 80)

    def law(size, offset, angle, warming):
        return 2 * size * np.exp(0.5 * offset / size + 0.01 * angle - 0.02 * warming)

    data = {"L [m]": size, "e [mm]": 1000 * offset, "angle [deg]": angle, "dT [K]": warming}
    data["y [m]"] = law(size, offset, angle, warming) * rng.lognormal(0, 0.01, 80)
    found = bd.analyse(data, "y", random_seed=0)
    assert (found.best, found.fit.settled.constraint) == ("power law", "hard")
    new = {"L [ft]": 100, "e [ft]": -20, "angle [rad]": 0, "dT [mK]": 5000}
    assert found.predict(new)["median"][0] == pytest.approx(law(30.48, -6.096, 0, 5), rel=0.01)


@pytest.mark.parametrize("shift", [0, -6, -40])
def test_a_response_may_be_zero_or_negative(shift):
    x = np.linspace(1, 10, 60)
    truth = {0: 0.02 * x**3, -6: 2 * x - 6, -40: -3 * x**0.5}[shift]
    y = truth + np.random.default_rng(0).normal(0, 0.1, 60)
    found = bd.analyse({"x": x, "y": np.round(y, 1)}, "y", random_seed=0)
    assert np.abs(found.predict({"x": x})["median"] - truth).max() < 0.2
    assert found.held_out.loc[found.best, "rms_error"] == pytest.approx(0.1, abs=0.03)


def test_decibels_error_columns_and_labels_are_taken_as_they_come():
    rng = np.random.default_rng(0)
    speed, rig = rng.uniform(10, 80, 60), np.repeat(list("abcd"), 15)
    level = 50 * np.log10(speed) + np.repeat([0, 1, -1, 2], 15) + rng.normal(0, 0.3, 60)
    data = {"Mach": speed / 340, "SPL [dB]": level, "rig": rig, "day": ["Mon", "Tue"] * 30}
    found = bd.analyse(data | {"Mach_err": rng.uniform(1e-4, 2e-4, 60)}, "SPL", random_seed=0)
    assert found.fit.settled.predictors == ("Mach",) and "Mach" in found.fit.settled.errors
    assert " dB" in found.finding()
    assert "group='rig'" in str(found) and "group='day'" not in str(found)


def test_a_violated_constraint_is_freed_unless_it_is_asked_for():
    x = np.geomspace(1, 100, 40)
    data = {"x [m]": x, "y [m]": x**2 * np.random.default_rng(0).lognormal(0, 0.05, 40)}
    found = bd.analyse(data, "y", random_seed=0)
    assert found.finding().startswith("Dimension check: violated")
    assert found.fit.settled.constraint == "free"
    with pytest.warns(bd.BayesdaWarning, match="contradict"):
        assert bd.analyse(data, "y", constraint="hard").fit.settled.constraint == "hard"


def test_laminar_flow_of_oil_is_no_blunder(reference):
    found = bd.analyse(reference / "pipes.csv", "tau", ["D", "U", "rho", "mu"], random_seed=0)
    oil = found.predict({"D": 0.1013, "U": 0.1, "rho": 930, "mu": 0.46}).iloc[0]
    assert oil["median"] == pytest.approx(8 * 0.46 * 0.1 / 0.1013, rel=0.08)
    assert found.check.verdict != "violated"


def test_a_bend_along_a_ratio_of_many_predictors_is_followed():
    rng = np.random.default_rng(0)
    logs = rng.uniform(0, 3, (400, 6))
    log_y = logs.mean(axis=1) + 0.5 * np.sin(1.5 * (logs[:, 0] - logs[:, 3]))
    data = {f"x{i} [m]": np.exp(column) for i, column in enumerate(logs.T)}
    data["y [m]"] = np.exp(log_y + rng.normal(0, 0.05, 400))
    found = bd.analyse(data, "y", random_seed=0)
    assert found.best == "curve"
    assert np.std(np.log(found.predict(data)["median"]) - log_y) < 0.03


def test_water_and_oil_predict_air_though_each_pipe_has_a_slight_bias(reference):
    pipes = bd.read(reference / "pipes.csv")
    air = pipes["fluid"] == "Air"
    found = bd.analyse(pipes.take(~air), "tau", ["D", "U", "rho", "mu"], random_seed=0)
    misses = np.log(found.predict(pipes.take(air))["median"].to_numpy() / pipes["tau"][air])
    assert found.fit.settled.constraint == "hard" and np.sqrt(np.mean(misses**2)) < 0.2


def test_airfoils_without_the_speed_of_sound_are_freed_and_followed_in_detail(reference):
    # scikit-learn's process errs by 0.24 on the columns, and by 0.38 on the Pi groups.
    airfoil = bd.read(reference / "airfoil.csv")
    new = np.random.default_rng(1).random(len(airfoil)) < 0.2
    names = ["frequency", "angle", "chord", "U", "thickness"]
    found = bd.analyse(airfoil.take(~new), "SPL", names, random_seed=0)
    decibels = found.predict(airfoil.take(new))["median"].to_numpy() - airfoil["SPL"][new]
    assert np.sqrt(np.mean(decibels**2)) * np.log(10) / 10 < 1.1 * 0.24


@pytest.mark.parametrize("seed", range(3))
def test_a_peak_in_one_short_sweep_is_no_drift(seed):
    def law(x):
        return x**0.8 * np.exp(0.4 * np.exp(-(np.log(x / 11) ** 2) / 0.12))

    x, between = np.geomspace(1, 30, 25), np.geomspace(1.1, 28, 40)
    y = law(x) * np.random.default_rng(seed).lognormal(0, 0.005, 25)
    found = bd.analyse({"x": x, "y": y}, "y", random_seed=seed)
    np.testing.assert_allclose(found.predict({"x": between})["median"], law(between), rtol=0.03)


def test_a_response_that_changes_sign_is_followed_through_zero():
    rng = np.random.default_rng(0)
    time = np.sort(rng.uniform(2, 60, 80))
    data = {"time [ms]": time, "signal": 50 * np.sin(time / 6) + rng.normal(0, 5, 80)}
    found = bd.analyse(data, "signal", random_seed=0)
    new = np.linspace(5, 55, 20)
    misses = found.predict({"time [ms]": new})["median"] - 50 * np.sin(new / 6)
    assert np.sqrt(np.mean(misses**2)) < 5
    with pytest.raises(bd.BayesdaError, match="changes sign"):
        bd.fit(bd.PowerLaw("signal", curve=True, constraint="free"), data)


def test_a_peak_in_a_column_that_the_units_would_shut_out_is_followed():
    rng = np.random.default_rng(0)
    logs = rng.uniform(-1, 1, 80)
    data = {"time [s]": np.exp(logs), "gain": np.exp(-2 * logs**2 + rng.normal(0, 0.05, 80))}
    found = bd.analyse(data, "gain", random_seed=0)
    new = np.linspace(-0.9, 0.9, 20)
    predicted = found.predict({"time [s]": np.exp(new)})["median"]
    np.testing.assert_allclose(predicted, np.exp(-2 * new**2), rtol=0.06)
    assert "a quantity is probably missing" in " ".join(str(found).split())


def test_large_errors_shared_by_repeats_are_no_bend():
    x, shapes = np.repeat(np.geomspace(1, 30, 6), 10), []
    for rng in np.random.default_rng(0).spawn(10):
        errors = np.repeat(rng.normal(0, 0.25, 6), 10) + rng.normal(0, 0.02, 60)
        shapes.append(bd.analyse({"x": x, "y": x**0.8 * np.exp(errors)}, "y", random_seed=rng).best)
    assert shapes.count("power law") >= 8
