import warnings

import arviz as az
import numpy as np
import pytest
from arviz_stats.survival import kaplan_meier
from scipy import stats

import bayesda as bd
from bayesda.models.recording import record

rng = np.random.default_rng
LIFE, STOP, ENTRY = 10 * rng(1).weibull(2, 250), *rng(2).uniform([[2], [0]], [[20], [8]], (2, 250))
CHECKED = np.array([0, 3, 6, 12, 20, np.inf])
AFTER = np.searchsorted(CHECKED, LIFE)
RECORDINGS = {
    "rounded": ({"x [mm]": 3 * np.round(LIFE / 3)}, {}),
    "floor and ceiling": (
        {"x [mm]": LIFE.clip(5, 11)},
        {"censored_below": 5, "censored_above": 11},
    ),
    "running": ({"x [h]": np.minimum(LIFE, STOP), "on": LIFE > STOP}, {"censored": "on"}),
    "truncated": ({"x [h]": LIFE[LIFE > 6]}, {"truncated_below": 6}),
    "entry": (
        {"x [h]": LIFE[LIFE > ENTRY], "entry [h]": ENTRY[LIFE > ENTRY]},
        {"truncated_below": "entry"},
    ),
    "inspected": ({"x [h]": CHECKED[AFTER - 1], "top [h]": CHECKED[AFTER]}, {"upper": "top"}),
}


def fitted(name):
    data, options = RECORDINGS[name]
    return bd.fit(bd.Distribution("x", "weibull", **options), data, draws=250, random_seed=1)


@pytest.mark.parametrize("name", RECORDINGS)
def test_predictive_draws_are_recorded_as_the_data_were(name):
    idata = fitted(name).idata
    assert stats.kstest(az.loo_pit(idata)["response"], "uniform").pvalue > 0.01
    seen, draws = (
        idata[g]["response"].to_numpy() for g in ("observed_data", "posterior_predictive")
    )
    levels = np.quantile(seen, [0.2, 0.5, 0.8, 1], method="lower")
    shares = [np.mean(values.reshape(-1, 1) <= levels, axis=0) for values in (seen, draws)]
    np.testing.assert_allclose(*shares, atol=0.05)


def test_arviz_finds_the_censoring_status():
    idata = fitted("running").idata
    assert idata.constant_data["response"].values.tolist() == (LIFE <= STOP).tolist()
    with warnings.catch_warnings(action="error", category=UserWarning):
        times, survival = kaplan_meier(idata, "response")["response"].to_numpy()
    draws = idata["uncensored_predictive"]["response"].to_numpy().ravel()
    np.testing.assert_allclose(
        survival[:-20], stats.ecdf(draws).sf.evaluate(times[:-20]), atol=0.07
    )


def test_intervals_come_from_cells_flags_and_limits_by_row():
    table = bd.read(
        {
            "x [mm]": ["<2", "3", ">9", "4", "5"],
            "on": [0, 0, 0, 1, 0],
            "floor [cm]": [0.1, 0.1, 0.1, 0.1, 0.6],
        }
    )
    found = record(table, "x", censored="on", censored_below="floor")
    np.testing.assert_allclose(1000 * found.low, [-np.inf, 3, 9, 4, -np.inf])
    np.testing.assert_allclose(1000 * found.high, [2, 3, np.inf, np.inf, 6])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"upper": "less"}, "'less' is less than 'x' at rows 0, 1"),
        ({"upper": "mass"}, "cannot be converted"),
        ({"truncated_below": "more"}, "values beyond that"),
        ({"upper": "more", "censored_below": 1.5}, "on which side"),
    ],
)
def test_impossible_limits_are_refused(options, message):
    data = {"x [m]": [1, 2], "less [m]": [0, 1], "more [m]": [2, 3], "mass [kg]": [2, 3]}
    with pytest.raises(bd.BayesdaError, match=message):
        record(bd.read(data), "x", **options)


@pytest.mark.parametrize(
    ("cell", "ends"),
    [("≥5", (4.5, np.inf)), (">=5", (4.5, np.inf)), (">5", (5.5, np.inf)), ("≤1", (-np.inf, 1.5))],
)
def test_a_count_may_equal_its_limit_if_the_cell_says_so(cell, ends):
    counts = record(bd.read({"n": [cell, "2", "3"]}), "n", counts=True)
    assert (counts.low[0], counts.high[0]) == ends


@pytest.mark.parametrize("marks", [("Run-out", "failed"), ("Y", "N"), ("yes", None), (1, np.nan)])
def test_flags_may_be_words_or_mark_only_the_limits(marks):
    running = LIFE > STOP
    data = {"x": np.minimum(LIFE, STOP), "z": ENTRY, "on": [marks[not on] for on in running]}
    for model in (bd.Distribution("x", "weibull", censored="on"), bd.PowerLaw("x", censored="on")):
        assert (model.prepare(data).status() == ~running).all()
