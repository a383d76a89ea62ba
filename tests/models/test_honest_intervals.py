"""The automatic choices: on simulated rows, and against closed forms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import bayesda as bd
from bayesda.studies.compare import rank

X = np.geomspace(1, 30, 60)
SIX = np.repeat(np.geomspace(1, 30, 6), 10)
LAW = bd.PowerLaw("y", ["x"])


def rows(x, errors, **more):
    return pd.DataFrame({"x": x, "y": 2 * x**0.8 * np.exp(errors), **more})


def drift(rng, count, rho, sd=0.05):
    steps = rng.normal(0, sd * np.sqrt(1 - rho**2), count + 200)
    return signal.lfilter([1], [1, -rho], steps)[200:]


def repeats(rng, settings=6, each=10):
    return np.repeat(rng.normal(0, 0.05, settings), each) + rng.normal(0, 0.01, settings * each)


def rigs(rng, sd):
    rig, x = np.repeat(list("ABCDEFGH"), 25), np.exp(rng.uniform(0, np.log(30), 200))
    factors, slopes = (np.repeat(rng.normal(0, s, 8), 25) for s in (0.1, sd))
    return rows(x, factors + slopes * np.log(x) + rng.normal(0, 0.05, 200), rig=rig)


def settled(data, model=LAW):
    return model.settle(bd.read(data))[0]


def generators(count):
    return map(np.random.default_rng, range(count))


@pytest.mark.parametrize(
    ("make", "least"),
    [
        (lambda rng: rows(np.linspace(1, 30, 200), drift(rng, 200, 0.9)), 16),
        (lambda rng: rows(SIX, repeats(rng)).sample(frac=1, random_state=rng), 16),
        (lambda rng: pd.concat([rows(X[::5], rng.normal(0, 0.05, 12))] * 5), 16),
        (lambda rng: rows(X, rng.normal(0, 0.01, 60).cumsum() + rng.normal(0, 0.01, 60)), 12),
    ],
    ids=["sweep", "repeats", "pasted", "walk"],
)
def test_intervals_cover_when_rows_share_errors(make, least):
    fits = [bd.fit(LAW, make(rng), draws=250, random_seed=rng) for rng in generators(20)]
    ends = np.array([np.quantile(fit.variables["exponent"], [0.025, 0.975]) for fit in fits])
    assert np.sum((ends[:, 0] < 0.8) & (ends[:, 1] > 0.8)) >= least
    assert any("share errors" in note for note in fits[0].problem.notes)


@pytest.mark.parametrize(("x", "by"), [(X, "x"), (X, "y"), (SIX, "y"), (X, "ratio")])
def test_independent_rows_are_left_alone_however_they_are_sorted(x, by):
    frames = (rows(x, rng.normal(0, 0.3, 60)).eval("ratio = y / x") for rng in generators(20))
    specs = [settled(frame.sort_values(by)) for frame in frames]
    assert sum(s.independent < 1 or s.noise_scale != "log" for s in specs) <= 2


def test_a_label_counts_only_where_it_could_tilt_the_law():
    rng = np.random.default_rng(0)
    x, noise = np.repeat(rng.permutation(X[::2]), 2), rng.normal(0, 0.02, 60)
    for upper, is_fewer in ((x > 8, True), (np.arange(60) % 2 == 0, False)):
        data = rows(x, noise + 0.15 * upper, meter=np.where(upper, "high", "low"))
        assert (settled(data).independent < 0.5) == is_fewer


def test_a_bend_is_neither_shared_errors_nor_another_scale():
    bend = np.logaddexp(0, 2 * np.log(X / 8))
    specs = [settled(rows(X, bend + rng.normal(0, 0.02, 60))) for rng in generators(10)]
    assert {(s.independent, s.noise_scale, s.noise) for s in specs} == {(True, "log", "normal")}


@pytest.mark.parametrize(
    "model",
    [
        lambda **more: bd.PowerLaw("y", ["x"], **more),
        lambda **more: bd.PowerLaw("y", ["x"], group="rig", group_exponents=False, **more),
        lambda **more: bd.BoxCox("y ~ log(x)", **more),
    ],
)
@pytest.mark.parametrize("sampler", ["exact", "population"])
def test_five_copies_at_a_fifth_each_give_the_posterior_of_one(model, sampler):
    once = rigs(np.random.default_rng(0), 0.0)[:100:4]
    plain = bd.fit(model(noise="normal", independent=True), once, random_seed=1)
    copies = bd.fit(
        model(noise="normal", independent=0.2),
        pd.concat([once] * 5),
        sampler=sampler,
        random_seed=2,
    )
    for name in {"exponent", "sigma", "group_sigma", "boxcox_lambda"} & set(plain.variables):
        one, five = (np.quantile(f.variables[name], [0.1, 0.5, 0.9]) for f in (plain, copies))
        np.testing.assert_allclose(five, one, atol=0.25 * plain.variables[name].std())
    assert copies.draws.log_evidence == pytest.approx(plain.draws.log_evidence, abs=0.15)


def test_repeats_give_the_interval_of_their_means_and_survive_saving(tmp_path):
    data = rows(SIX, repeats(np.random.default_rng(1)))
    fit = bd.fit(LAW, data, draws=4000, random_seed=1)
    line = stats.linregress(*np.log(data).groupby("x").mean().reset_index().to_numpy().T)
    width = np.ptp(np.quantile(fit.variables["exponent"], [0.025, 0.975]))
    assert 0.95 < width / (2 * stats.t.ppf(0.975, 4) * line.stderr) < 1.5
    assert not fit.problems and "shared_errors" in LAW.build(data).named_vars
    fit.save(tmp_path / "fit.nc")
    assert bd.load(tmp_path / "fit.nc").problem.weight == fit.problem.weight < 0.15
    assert settled(data, bd.PowerLaw("y", independent=True)).independent is True


def test_additive_noise_gets_its_own_band():
    rng, x = np.random.default_rng(0), np.linspace(1.6, 40, 60)
    fit = bd.fit(LAW, {"x": x, "y": 2 * x**1.5 + rng.normal(0, 1.5, 60)}, random_seed=1)
    band = fit.predict({"x": [40]}).iloc[0]
    assert [band["lower"], band["upper"]] == pytest.approx([503, 509], abs=1.5)
    assert fit.outliers().empty


def test_a_scale_between_is_inferred_and_a_negative_response_rules_the_log_out():
    rng, x = np.random.default_rng(0), np.geomspace(1, 1000, 200)
    fit = bd.fit(LAW, {"x": x, "y": x + rng.normal(0, 0.1 * np.sqrt(x))}, random_seed=1)
    assert fit.variables["boxcox_lambda"].mean() == pytest.approx(0.5, abs=0.08)
    assert settled({"x": x, "y": x + rng.normal(0, 2, 200)}).noise_scale == "linear"


def test_exponents_vary_by_group_only_where_they_differ():
    model = bd.PowerLaw("y", ["x"], group="rig")
    assert sum(settled(rigs(rng, 0.0), model).group_exponents for rng in generators(10)) <= 1
    data = rigs(np.random.default_rng(0), 0.1)
    fit = bd.fit(model, data, random_seed=1)
    own = [np.polyfit(np.log(rig["x"]), np.log(rig["y"]), 1)[0] for _, rig in data.groupby("rig")]
    # A flat prior on the scatter costs one more degree of freedom.
    ends = stats.t.interval(0.95, 6, np.mean(own), stats.sem(own) * np.sqrt(7 / 6))
    assert fit.converged
    assert np.quantile(fit.variables["exponent"], [0.025, 0.975]) == pytest.approx(ends, abs=0.02)
    facts = fit.summary().to_dict()
    assert facts["equation_percent_error"]["median"] > 2 * facts["percent_error"]["median"]
    with pytest.raises(bd.BayesdaError, match="Did you mean 'C'"):
        fit.predict({"x": [2], "rig": ["c"]})
    with pytest.warns(bd.BayesdaWarning, match="not seen rig 'Z'"):
        assert list(fit.predict({"x": [2, 2], "rig": ["C", "Z"]})["extrapolated"]) == [False, True]


def test_two_grouping_columns_each_get_their_scatter():
    rng = np.random.default_rng(0)
    rig, day = np.arange(240) % 10, np.arange(240) // 20
    by_rig, by_day = rng.normal(0, 0.2, 10), rng.normal(0, 0.05, 12)
    errors = by_rig[rig] + by_day[day] + rng.normal(0, 0.02, 240)
    data = rows(rng.uniform(1, 30, 240), errors, rig=rig, day=day)
    fit = bd.fit(bd.PowerLaw("y", group=["rig", "day"]), data, random_seed=1)
    found = [np.median(fit.variables[name]) for name in ("group_sigma", "group2_sigma", "sigma")]
    assert fit.converged
    assert found == pytest.approx([by_rig.std(ddof=1), by_day.std(ddof=1), 0.02], rel=0.2)
    assert bd.BoxCox("y ~ x + (1 | rig) + (1 | day)").groups == ("rig", "day")


def test_an_error_column_weighs_the_rows_despite_its_gaps():
    rng, sd = np.random.default_rng(0), np.tile([0.002, 0.1], 30)
    data = rows(X, rng.normal(0, sd)).assign(y_err=lambda frame: sd * frame["y"])
    data.loc[[1, 3], "y_err"] = np.nan
    fit = bd.fit(bd.PowerLaw("y"), data, random_seed=1)
    assert (fit.settled.predictors, fit.settled.errors) == (("x",), {"y": "y_err"})
    assert len(fit.data) == 60 and fit.variables["exponent"].std() < 0.001
    assert not settled(data, bd.PowerLaw("y", errors={})).errors


def test_a_dot_takes_a_flag():
    data = rows(X, np.random.default_rng(0).normal(0, 0.1, 60), wet=np.arange(60) % 2)
    assert "wet" in settled(data, bd.BoxCox("y ~ .")).formula


def pendulum(length, errors, recorded=1.0):
    period = 2 * np.pi * np.sqrt(length / 9.81) * np.exp(errors)
    return bd.read({"T [s]": period, "L [m]": length * recorded}, constants={"g": "9.81 m/s^2"})


def test_shared_errors_do_not_make_a_violation():
    lengths = np.repeat(np.linspace(0.5, 1.5, 5), 12)
    tables = [pendulum(lengths, repeats(rng, 5, 12)) for rng in generators(10)]
    checks = [bd.check_dimensions(bd.PowerLaw("T"), table, random_seed=1) for table in tables]
    assert sum(check.verdict == "violated" for check in checks) <= 1


def test_an_undeclared_error_is_named_only_where_the_scatter_allows_it():
    rng = np.random.default_rng(0)
    length, errors = rng.uniform(0.7, 1.3, 200), rng.normal(0, 0.01, 200)
    noisy = pendulum(length, errors, rng.normal(1, 0.1, 200))
    check = bd.check_dimensions(bd.PowerLaw("T"), noisy, random_seed=1)
    assert check.verdict == "inconclusive" and "% in L would explain" in check.finding()
    assert check.errors == pytest.approx({"L": 0.1}, abs=0.02)
    flattened = pendulum(length, errors - 0.12 * np.log(length))
    assert bd.check_dimensions(bd.PowerLaw("T"), flattened, random_seed=1).verdict == "violated"


def test_a_constraint_that_is_clearly_missed_is_never_consistent():
    for rng in generators(8):
        length = rng.uniform(0.5, 1.5, 30)
        table = pendulum(length, rng.normal(0, 0.07, 30) + 0.16 * np.log(length))
        check = bd.check_dimensions(bd.PowerLaw("T"), table, random_seed=1)
        if check.likelihood_ratio.p_value < 0.01:
            assert check.verdict != "consistent" and check.fit is check.fits["free"]


def test_a_junk_predictor_does_not_win_on_repeats():
    wins = 0
    for rng in generators(8):
        junk = np.repeat(rng.lognormal(0, 1, 12), 5)
        data = rows(np.repeat(X[::5], 5), repeats(rng, 12, 5), junk=junk)
        fits = {
            len(p): bd.fit(bd.PowerLaw("y", p), data, random_seed=1) for p in (["x"], ["x", "junk"])
        }
        wins += 1 not in bd.compare(fits).tied
    assert wins <= 1


def test_a_model_that_rules_a_row_out_comes_last():
    fit = bd.fit(LAW, rows(X, np.random.default_rng(0).normal(0, 0.05, 60)), random_seed=1)
    good = fit.loo()
    bad = replace(good, elpd=-np.inf, elpd_i=good.elpd_i.where(good.elpd_i.row > 0, -np.inf))
    found = rank({"bad": fit, "good": fit}, scores={"bad": bad, "good": good})
    assert (list(found.table.index), found.tied) == (["good", "bad"], ("good",))
    assert found.table["weight"].tolist() == pytest.approx([1, 0], abs=0.01)


def test_a_series_counts_as_fewer_values_but_a_sorted_column_does_not(trees):
    rng, model = np.random.default_rng(0), bd.Distribution("y", "normal")
    fit = bd.fit(model, {"y": drift(rng, 2000, 0.9, 1.0)}, random_seed=1)
    assert fit.variables["mu"].std() == pytest.approx(np.sqrt(19 / 2000), rel=0.3)
    values = np.r_[rng.normal(0, 1, 300), rng.normal(5, 1, 200)]
    for column in (values, np.sort(values), rng.permutation(values), trees["volume"]):
        assert settled({"y": column}, model).independent is True


def test_a_label_with_its_own_exponents_widens_the_interval_without_a_group():
    model = bd.PowerLaw("y", ["x"], noise="normal", noise_scale="log")
    data = rigs(np.random.default_rng(0), 0.1)
    own = [np.polyfit(np.log(rig["x"]), np.log(rig["y"]), 1)[0] for _, rig in data.groupby("rig")]
    sd = bd.fit(model, data, random_seed=1).variables["exponent"].std()
    assert 0.7 < sd / stats.sem(own) < 1.5


def test_heavy_tails_in_small_groups_are_no_other_scale():
    rng = np.random.default_rng([149, 3, 90])
    logs, exponents = rng.uniform(0, 2.5, (149, 3)), rng.normal(0, 0.8, 3)
    log_y = logs @ (exponents + (1 - exponents.sum()) / 3) + 0.05 * rng.standard_t(3, 149)
    rig = rng.integers(90, size=149)
    data = pd.DataFrame(np.exp(logs), columns=list("abc"))
    data = data.assign(rig=rig, y=np.exp(log_y + rng.normal(0, 0.2, 90)[rig]))
    spec = bd.PowerLaw("y", group="rig").prepare(data).spec
    assert (spec.noise_scale, spec.noise) == ("log", "student")


def test_a_predictor_that_may_number_rigs_is_pointed_out():
    data = rows(X, np.random.default_rng(0).normal(0, 0.05, 60), rig=np.arange(60) % 4 + 1)
    (note,) = [n for n in bd.PowerLaw("y").prepare(data).notes if "If it is a label" in n]
    assert "'rig'" in note
