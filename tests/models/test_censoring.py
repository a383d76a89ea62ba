"""Regressions whose response holds limits."""

import json

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bayesda as bd
from bayesda.cli import main
from bayesda.graph.arrays import cut

STOP = 2.1e6


def specimens(seed, rows=40):
    rng = np.random.default_rng(seed)
    stress = np.exp(rng.uniform(np.log(200), np.log(480), rows)) / 300
    life = 1e6 * stress**-5 * rng.lognormal(0, 0.5, rows)
    return pd.DataFrame({"stress": stress, "life": np.minimum(life, STOP), "runout": life > STOP})


def as_cells(y, low=-np.inf, high=np.inf):
    return [f"<{low}" if v < low else f">{high}" if v > high else str(v) for v in y]


@pytest.fixture(scope="module")
def assays():
    rng = np.random.default_rng(0)
    x = np.exp(rng.uniform(-1, 1, 200))
    y = 2 * x**1.5 * rng.lognormal(0, 0.3, 200)
    return {"x [mm]": x, "c [mm]": np.ones(200), "y [mm]": as_cells(y, 0.8, 5)}


@pytest.fixture(scope="module")
def assayed(assays):
    return bd.fit(bd.PowerLaw("y"), assays, random_seed=1)


def test_limits_on_both_sides_give_the_tobit_fit(assays, assayed):
    x, logs = np.log(assays["x [mm]"]), np.log(assayed.data["y"])
    side = np.array([{"<": -1, ">": 1}.get(cell[0], 0) for cell in assays["y [mm]"]])

    def terms(a, b, sigma):
        law = stats.norm(a + b * x, sigma)
        return np.choose(side + 1, [law.logcdf(logs), law.logpdf(logs) - logs, law.logsf(logs)])

    best = optimize.minimize(lambda p: -terms(p[0], p[1], np.exp(p[2])).sum(), [0, 1, 0])
    exponent, error = assayed.variables["exponent"][:, 0], np.sqrt(best.hess_inv[1, 1])
    assert (assayed.settled.noise, assayed.settled.noise_scale) == ("normal", "log")
    assert exponent.mean() == pytest.approx(best.x[1], abs=0.2 * error)
    assert exponent.std() == pytest.approx(error, rel=0.1)
    assert assayed.variables["sigma"].mean() == pytest.approx(np.exp(best.x[2]), rel=0.03)
    # In millimetres, and a limit's probability has no unit.
    assert assayed.loo().elpd == pytest.approx(-best.fun - 3, abs=1)


@pytest.mark.parametrize(
    "options",
    [
        {"noise": "student", "blunders": True},
        {"noise": "laplace", "noise_scale": "linear"},
        {"noise": "normal", "noise_scale": "boxcox"},
    ],
)
def test_a_limit_has_the_probability_of_the_simulated_values_beyond_it(assays, options):
    fit = bd.fit(bd.PowerLaw("y", **options), assays, draws=100, random_seed=1)
    rows = cut(fit.problem.rows, np.flatnonzero(fit.problem.rows["side"])[:20])
    point = cut(fit.draws.values, np.zeros(40_000, int))
    chance = bd.graph.predictive.Chance(np.random.default_rng(0), (40_000, 20))
    draws = fit.problem.predictive(fit.target.outputs(point, rows), chance).draws
    found = np.exp(fit.target.pointwise(cut(point, slice(1)), rows)[:, 0])
    assert found == pytest.approx(np.mean(rows["side"] * (draws - rows["y"]) > 0, 0), abs=0.01)


def test_gradients_pass_through_the_tail_of_students_t(assays):
    target = bd.graph.target.Target(bd.PowerLaw("y", noise="student").prepare(assays))
    theta = target.start(target.problem.starts(None)[0])[None] + 0.1
    steps = 1e-5 * np.eye(target.size)
    slopes = (target.log_density(theta + steps) - target.log_density(theta - steps)) / 2e-5
    assert target.log_density_and_slope(theta)[1][0] == pytest.approx(slopes, rel=1e-4)


def test_run_outs_leave_the_exponent_unbiased():
    model = bd.PowerLaw("life", censored="runout")
    fits = [bd.fit(model, specimens(seed), random_seed=seed) for seed in range(20)]
    low, middle, high = np.quantile(
        [fit.variables["exponent"][:, 0] for fit in fits], [0.025, 0.5, 0.975], axis=1
    )
    assert np.sum((low < -5) & (high > -5)) >= 17
    assert middle.mean() == pytest.approx(-5, abs=0.3)


def test_flags_and_cells_agree():
    data = specimens(0)
    cells = data[["stress"]].assign(life=as_cells(data["life"] + data["runout"], high=STOP))
    words = data.assign(runout=data["runout"].map({True: "Yes", False: "no"}))
    first = bd.fit(bd.PowerLaw("life"), cells, random_seed=1)
    second = bd.fit(bd.PowerLaw("life", censored="runout"), words, random_seed=1)
    assert first.variables["exponent"] == pytest.approx(second.variables["exponent"])
    with pytest.raises(bd.BayesdaError, match="different rows for limits"):
        bd.compare({"a": first, "b": bd.fit(bd.PowerLaw("life"), data, random_seed=1)})


def test_a_negative_response_mirrors_a_positive_one(assays, assayed):
    mirrored = [{"<": ">-", ">": "<-"}.get(c[0], f"-{c[0]}") + c[1:] for c in assays["y [mm]"]]
    fit = bd.analyse(assays | {"y [mm]": mirrored}, "y", noise="normal", random_seed=1).fit
    assert fit.loo().elpd == pytest.approx(assayed.loo().elpd, abs=0.5)


def test_predictive_draws_are_recorded_as_the_data_were(assayed):
    tree, side = assayed.idata, assayed.residuals()["side"]
    draws = tree.posterior_predictive["response"]
    assert [draws.min(), draws.max()] == pytest.approx([0.8, 5])
    assert (tree.constant_data["response"] == (side < 1)).all()
    assert stats.kstest(az.loo_pit(tree)["response"], "uniform").pvalue > 0.01


def test_only_a_limit_that_contradicts_the_law_is_an_outlier():
    data = specimens(1, 60)
    data.loc[0], data.loc[1] = (0.2, STOP, True), (3.0, STOP, True)
    fit = bd.fit(bd.PowerLaw("life", censored="runout"), data, random_seed=1)
    assert fit.outliers().index.tolist() == [1]
    assert fit.residuals()["score"][0] == 0
    assert "row 1: >2.1e+06" in fit.summary()


def test_limits_neither_make_nor_hide_a_bend(assays, assayed):
    assert not assayed.problem.bend.curved
    assert bd.check_dimensions(assayed, random_seed=1).verdict in ("consistent", "untestable")
    x = assays["x [mm]"]
    y = (x**-0.3 + x**3) * np.random.default_rng(1).lognormal(0, 0.05, 200)
    assert bd.PowerLaw("y").prepare({"x": x, "y": as_cells(y, high=5)}).bend.curved


def test_saving_refitting_and_building_keep_the_limits(assays, assayed, tmp_path):
    assayed.save(tmp_path / "fit.nc")
    loaded = bd.load(tmp_path / "fit.nc")
    assert loaded.summary() == assayed.summary()
    assert (loaded.model.prepare(loaded.data).rows["side"] == assayed.problem.rows["side"]).all()
    model, draw = assayed.model.build(assays), cut(assayed.draws.values, 0)
    term = bd.graph.problem.OBSERVED
    logp = model.logp(model[term], sum=False, jacobian=False)[0]
    point = {model[k]: v for k, v in draw.items() if k != "sigma"}
    point = {model.rvs_to_values[rv]: v for rv, v in point.items()}
    point[model.rvs_to_values[model["sigma"]]] = np.log(draw["sigma"])
    expected = assayed.idata.log_likelihood[term][0, 0]
    (found,) = bd.graph.interpreter.Program(list(point), [logp])(*point.values())
    assert found == pytest.approx(expected.to_numpy())


def test_validation_scores_the_measured_rows(assayed):
    row = bd.validate(assayed, folds=3, random_seed=1).table.loc["fit"]
    assert row["rows"] == (assayed.residuals()["side"] == 0).sum()
    assert row["rms_log_error"] == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize(
    "command", [["fit", "--response", "life"], ["boxcox", "--formula", "life ~ log(stress)"]]
)
def test_the_command_line_takes_run_outs(command, tmp_path, capsys):
    (data := specimens(2)).to_csv(path := tmp_path / "lives.csv", index=False)
    main([command[0], str(path), *command[1:], "--censored", "runout", "--json"])
    assert json.loads(capsys.readouterr().out)["censored_rows"] == data["runout"].sum()


def test_what_cannot_use_limits_says_so(assays):
    with pytest.raises(bd.BayesdaError, match="cannot use the limits"):
        bd.boxcox_criteria("y ~ x", assays)
    with pytest.raises(bd.BayesdaError, match="cannot use the limits"):
        bd.discover(assays, "y")
    with pytest.raises(bd.BayesdaError, match="Only a model's response"):
        bd.fit(bd.PowerLaw("x", ["y", "c"]), assays)
    with pytest.raises(bd.BayesdaError, match="at least 3 values of 'life' that are not limits"):
        bd.fit(bd.PowerLaw("life", censored="runout"), specimens(0).assign(runout=1))
