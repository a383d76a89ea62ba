import itertools

import numpy as np
import pandas as pd
import pytest

import bayesda as bd


def runs(count, seed):
    logs = np.random.default_rng(seed).uniform(-1, 1, (count, 2))
    return pd.DataFrame(np.exp(logs), columns=["a", "b"], index=range(100, 100 + count))


@pytest.fixture(scope="module")
def pilot():
    done = runs(25, 0)
    noise = np.exp(np.random.default_rng(1).normal(0, 0.1, 25))
    return bd.fit(
        bd.PowerLaw("y", noise="normal"), done.assign(y=done.a / done.b * noise), random_seed=1
    )


def test_the_runs_are_the_best_subset_by_least_squares(pilot):
    candidates = runs(14, 2)

    def variance(index):
        logs = np.log(np.vstack([pilot.data.frame[["a", "b"]], candidates.loc[list(index)]]))
        return np.trace(np.linalg.inv(np.cov(logs.T) * (len(logs) - 1)))

    chosen = bd.suggest(pilot, candidates, n=3)
    best = min(map(variance, itertools.combinations(candidates.index, 3)))
    assert variance(chosen.index) == pytest.approx(best, rel=0.005)
    pd.testing.assert_frame_equal(chosen, candidates.loc[chosen.index])
    sigma = np.sqrt(np.mean(pilot.variables["sigma"] ** 2))
    assert chosen.attrs["sd"][-1] == pytest.approx(sigma * np.sqrt(best / 2), rel=0.04)


def test_ranges_give_runs_in_their_own_units(trees_fit):
    chosen = bd.suggest(trees_fit, {"diameter": ("20 cm", "0.8 m"), "height": "22 m"})
    assert chosen.to_dict("records") == [{"diameter [cm]": pytest.approx(80), "height [m]": 22}]


def test_runs_can_make_a_constraint_testable():
    fit = bd.fit(bd.PowerLaw("speed", noise="normal"), bd.example("waves"), random_seed=1)
    candidates = pd.DataFrame({"wavelength": [1e-3, 1, 100, 1], "g": [9.8, 9.8, 9.8, 1.62]})
    chosen = bd.suggest(fit, candidates, goal="constraint", random_seed=1)
    assert list(chosen.index) == [3] and chosen.attrs["testable"] == (0, 1)
    with pytest.warns(bd.BayesdaWarning, match="No constraint is testable"):
        bd.suggest(fit, candidates[:3], goal="constraint", random_seed=1)


def test_a_sum_is_measured_where_its_weak_term_shows(precise_waves_fit):
    chosen = bd.suggest(precise_waves_fit, {"wavelength": ("1 mm", "100 m")})
    assert chosen["wavelength [mm]"][0] < 17


def test_too_few_candidates_are_refused_unless_runs_may_repeat(pilot):
    with pytest.raises(bd.BayesdaError, match="repeat=True"):
        bd.suggest(pilot, runs(2, 0), n=3)
    assert len(bd.suggest(pilot, runs(2, 0), n=3, repeat=True)) == 3


def test_ranges_mix_with_choices_and_skip_impossible_runs():
    rng = np.random.default_rng(0)
    hot, cold, size = rng.uniform(60, 90, 20), rng.uniform(10, 30, 20), rng.uniform(1, 2, 20)
    runs = {
        "hot": hot,
        "cold": cold,
        "size": size,
        "y": size * (hot - cold) * rng.lognormal(0, 0.05, 20),
    }
    data = bd.read(runs, derive={"rise": "hot - cold"})
    fit = bd.fit(bd.PowerLaw("y", ["rise", "size"]), data, random_seed=1)
    chosen = bd.suggest(fit, {"hot": (20, 90), "cold": (10, 50), "size": [0.5, 1, 8]}, n=3)
    assert (chosen["hot"] > chosen["cold"]).all() and set(chosen["size"]) <= {0.5, 8}


def test_a_numbered_group_keeps_its_label():
    done = runs(24, 0).assign(rig=np.arange(24) % 3 + 1)
    done["y"] = done.a / done.b * np.random.default_rng(1).lognormal(0, 0.1, 24)
    fit = bd.fit(bd.PowerLaw("y", group="rig"), done, random_seed=1)
    assert bd.suggest(fit, {"a": (1, 2), "b": (1, 2), "rig": "2"})["rig"].astype(str)[0] == "2"
