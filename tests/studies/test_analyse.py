from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import bayesda as bd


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


def test_a_violated_constraint_is_freed_unless_it_is_asked_for():
    x = np.geomspace(1, 100, 40)
    data = {"x [m]": x, "y [m]": x**2 * np.random.default_rng(0).lognormal(0, 0.05, 40)}
    found = bd.analyse(data, "y", random_seed=0)
    assert found.finding().startswith("Dimension check: violated")
    assert found.fit.settled.constraint == "free"
    with pytest.warns(bd.BayesdaWarning, match="contradict"):
        assert bd.analyse(data, "y", constraint="hard").fit.settled.constraint == "hard"
