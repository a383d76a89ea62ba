"""Shortcuts for large or slow models, against the exact sampler and against refits."""

import numpy as np
import pytest

import bayesda as bd
from bayesda.graph.target import Target
from bayesda.inference import population
from bayesda.inference.hamiltonian import sample_hamiltonian
from bayesda.models.specs import boxcox
from bayesda.results import leaving_out

PLAIN = {"noise": "normal", "noise_scale": "log", "independent": True, "group_exponents": False}


def lengths(rows, size, groups=2, scatter=0.0, excess=0.0):
    rng = np.random.default_rng(rows)
    logs, index = rng.uniform(0, 2, (size, rows)), rng.integers(groups, size=rows)
    log_y = logs.mean(axis=0) * (1 + excess) + rng.normal(0, scatter, groups)[index]
    data = {f"x{i} [m]": np.exp(x) for i, x in enumerate(logs)}
    return data | {
        "y [m]": np.exp(log_y + rng.normal(0, 0.05, rows)),
        "rig": [f"r{i}" for i in index],
    }


@pytest.mark.parametrize(
    ("rows", "groups", "scatter"), [(40, 4, 0.3), (60, 20, 0.01), (700, 260, 0.2)], ids=str
)
def test_hamiltonian_draws_of_few_weak_or_many_groups_are_the_exact_ones(rows, groups, scatter):
    model = bd.PowerLaw("y", group="rig", **PLAIN)
    exact = bd.fit(model, lengths(rows, 2, groups, scatter), random_seed=0)
    found = sample_hamiltonian(Target(exact.problem), 1000, 4, np.random.default_rng(0))
    assert found.converged
    for name, theirs in exact.draws.values.items():
        edges = np.quantile(theirs, [0.05, 0.5, 0.95], axis=0)
        below = np.mean(found.values[name][:, None] < edges, axis=0).reshape(3, -1)
        assert np.abs(below.T - [0.05, 0.5, 0.95]).max() < 0.07, name


def test_rows_that_stand_in_for_a_long_table_give_its_posterior(monkeypatch):
    monkeypatch.setattr(population, "_STAND_INS", 100)
    model, data = bd.PowerLaw("y", **PLAIN), lengths(2000, 3)
    exact, found = (bd.fit(model, data, sampler=s, random_seed=0) for s in ("exact", "population"))
    assert found.converged
    assert found.log_evidence == pytest.approx(exact.log_evidence, abs=0.05)
    for name, theirs in exact.draws.values.items():
        ours = (found.draws.values[name] - theirs.mean(axis=0)) / theirs.std(axis=0)
        np.testing.assert_allclose([ours.mean(axis=0), ours.std(axis=0) - 1], 0, atol=0.1)


def test_small_groups_are_left_out_as_refits_leave_them():
    model = bd.PowerLaw("y", group="rig", **PLAIN)
    fit = bd.fit(model, lengths(50, 2, 25, 0.3), random_seed=0)
    index, jacobian = fit.problem.rows["group_index"], fit.problem.unit_jacobian()
    by_row, by_group = fit.loo(), fit.loo(by="rig")
    assert not by_row.warning and not jacobian.any()
    for i in range(8):
        assert by_row.elpd_i[i] == pytest.approx(leaving_out.by_refit(fit, np.array([i])), abs=0.12)
        refit = leaving_out.by_refit(fit, np.flatnonzero(index == i))
        assert by_group.elpd_i[i] == pytest.approx(refit, abs=0.12)


def test_moved_draws_leave_a_lone_row_out_as_a_refit_does():
    data = lengths(20, 3)
    data["x0 [m]"][0] *= 30
    data["y [m]"][0] *= 30 ** (1 / 3) * 1.2
    fit, row = bd.fit(bd.PowerLaw("y", **PLAIN), data, random_seed=0), np.array([0])
    assert leaving_out.by_moving(fit, row) == pytest.approx(
        leaving_out.by_refit(fit, row), abs=0.15
    )


@pytest.mark.parametrize("excess", [0.0, 0.3])
def test_a_reweighted_path_is_the_exact_one(excess):
    model, data = bd.PowerLaw("y", **PLAIN), lengths(30, 3, excess=excess)
    exact, carried = (
        bd.sensitivity(
            model, data, tolerances=np.geomspace(1e-4, 5, 9), sampler=name, random_seed=0
        )
        for name in ("exact", "population")
    )
    assert (abs(carried["exponent"] - exact["exponent"]) < 0.15 * exact["exponent_sd"]).all()
    for name, close in (("log_evidence", 0.12), ("elpd_loo", 0.5)):
        np.testing.assert_allclose(carried[name], exact[name], atol=close)
    np.testing.assert_allclose(carried["dimension_gap_sd"], exact["dimension_gap_sd"], rtol=0.12)


def test_a_category_of_many_levels_gives_the_same_slopes_as_a_group(monkeypatch, tmp_path):
    data, model = lengths(120, 2, 30, 0.3), bd.BoxCox("y ~ log(x0) + log(x1) + rig")
    offsets = np.array([int(label[1:]) for label in data["rig"]]) / 30
    data["x0 [m]"], data["y [m]"] = (
        data["x0 [m]"] * np.exp(offsets),
        data["y [m]"] / np.exp(offsets),
    )
    dense = bd.fit(model, data, random_seed=0)
    monkeypatch.setattr(boxcox, "_MOST_LEVELS", 20)
    bd.fit(model, data, random_seed=0).save(tmp_path / "fit.nc")
    sparse = bd.load(tmp_path / "fit.nc")
    assert sparse.settled.group == "rig" and "rig" not in sparse.settled.formula
    names = ["boxcox_lambda", "coefficient[log(x0)]", "coefficient[log(x1)]", "sigma"]
    ours, theirs = (fit.summary().parameters.loc[names] for fit in (sparse, dense))
    assert (abs(ours["mean"] - theirs["mean"]) < 0.25 * theirs["sd"]).all()


@pytest.mark.parametrize(("rows", "groups"), [(300, 150), (20_000, 4000)])
def test_small_groups_show_no_false_bend(rows, groups):
    problem = bd.PowerLaw("y", group="rig", **PLAIN).prepare(lengths(rows, 4, groups, 0.2))
    assert problem.bend.p_value > 0.01


def test_heavy_tails_in_small_groups_do_not_collapse_the_noise():
    model = bd.PowerLaw("y", group="rig", **PLAIN | {"noise": "student"})
    fit = bd.fit(model, lengths(50, 2, 22, 0.2), random_seed=0)
    assert fit.sampler == "hamiltonian" and fit.converged
    assert np.median(fit.variables["sigma"]) == pytest.approx(0.05, rel=0.35)
