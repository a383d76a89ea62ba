import copy
import dataclasses
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesda as bd

MODELS = {
    "PowerLaw": lambda **options: bd.PowerLaw("y", ["x"], **options),
    "AdditivePowerLaw": lambda **options: bd.AdditivePowerLaw("y", ["x"], terms=1, **options),
    "PowerLawMixture": lambda **options: bd.PowerLawMixture("y", ["x"], components=1, **options),
    "BoxCox": lambda **options: bd.BoxCox("y ~ log(x)", power=0, **options),
    "Correlation": lambda **options: bd.Correlation("y", "2 * x^0.8", **options),
}
EFFECTS = np.array([-0.4, -0.1, 0.2, 0.3])


def rigs(rows=80, x_error=0.0):
    rng = np.random.default_rng(0)
    x, rig = rng.lognormal(1, 1, rows), np.arange(rows) % 4
    y = 2 * x**0.8 * np.exp(EFFECTS[rig] + rng.normal(0, 0.03, rows))
    return {"x": x * rng.lognormal(0, x_error, rows), "rig": np.array(list("abcd"))[rig], "y": y}


@pytest.mark.parametrize("kind", MODELS)
def test_groups_work_on_every_regression(kind):
    fit = bd.fit(MODELS[kind](group="rig"), rigs(), random_seed=0)
    found = fit.variables["group_effect"].mean(axis=0)
    np.testing.assert_allclose(found - found.mean(), EFFECTS, atol=0.03)
    known, new = (fit.predict({"x": [3.0], "rig": [rig]}).iloc[0] for rig in ("d", "zz"))
    assert known["median"] == pytest.approx(2 * 3**0.8 * np.exp(0.3), rel=0.04)
    assert new["upper"] / new["lower"] > 1.5 > known["upper"] / known["lower"]


@pytest.mark.parametrize("kind", ["PowerLaw", "BoxCox", "Correlation"])
def test_known_errors_explain_the_scatter_of_every_regression(kind):
    rng = np.random.default_rng(1)
    x = rng.lognormal(1, 1, 300)
    data = {"x": x * rng.lognormal(0, 0.2, 300), "y": 2 * x**0.8 * rng.lognormal(0, 0.1, 300)}
    model = MODELS[kind](errors={"x": "20%", "y": "10%"}, noise="normal")
    fit = bd.fit(model, data, random_seed=0)
    assert np.median(fit.variables["sigma"]) < 0.08 < np.hypot(0.8 * 0.2, 0.1)
    rows = fit.residuals()
    assert rows["observed"].between(rows["lower"], rows["upper"]).mean() == pytest.approx(
        0.95, abs=0.035
    )


@pytest.mark.parametrize("kind", ["BoxCox", "Correlation"])
def test_blunders_are_found_by_every_regression(kind):
    data = {name: column[::4] for name, column in rigs(240).items()}
    data["y"] = data["y"] * np.exp(0.4) * np.where(np.arange(60) == 5, 100, 1)
    fit = bd.fit(MODELS[kind](noise="auto"), data, random_seed=0)
    assert fit.settled.blunders and list(fit.outliers().index) == [5]
    assert np.median(fit.variables["sigma"]) < 0.04


def test_a_group_in_a_formula_is_the_group_option():
    inline, option = bd.BoxCox("y ~ log(x) + (1 | rig)"), bd.BoxCox("y ~ log(x)", group="rig")
    first, second = (bd.fit(model, rigs(), random_seed=0) for model in (inline, option))
    np.testing.assert_allclose(first.variables["group_effect"], second.variables["group_effect"])
    assert abs(first.variables["boxcox_lambda"].mean()) < 0.03


def test_the_effect_in_the_guide_fits_scores_predicts_and_saves(tmp_path):
    guide, scope = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", guide, re.S)[1], scope)
    fit, data = scope["fit"], scope["data"]
    design = np.column_stack([np.ones(50), np.log(data["x"]), scope["day"] / 30 - 0.5])
    solution = np.linalg.lstsq(design, np.log(data["y"]))[0]
    assert fit.summary().parameters.loc["drift", "mean"] == pytest.approx(solution[2], abs=0.002)
    assert fit.loo().elpd > bd.fit(bd.PowerLaw("y", ["x"]), data, random_seed=1).loo().elpd + 20
    new = {"x": [2.0], "day [h]": [720]}
    expected = np.exp(solution @ [1, np.log(2), 0.5])
    assert fit.predict(new)["median"][0] == pytest.approx(expected, rel=0.003)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bd.load(tmp_path / "fit.nc").predict(new), fit.predict(new))


def test_specifications_are_frozen_values():
    pins = {"a": 1, "b": 2}
    model = bd.PowerLaw("y", fixed=pins, priors={"sigma": ("HalfNormal", {"sigma": 1})})
    other = bd.PowerLaw("y", fixed={"b": 2.0, "a": 1}, priors=model.priors)
    pins["a"] = 5
    assert len({model, other, copy.deepcopy(model), pickle.loads(pickle.dumps(model))}) == 1
    for mapping in (model.fixed, model.priors, model.priors["sigma"]):
        with pytest.raises(TypeError, match="cannot change"):
            mapping["a"] = 3


@pytest.mark.parametrize(
    ("base", "arguments"),
    [
        (bd.PowerLaw, ["volume"]),
        (bd.BoxCox, ["volume ~ height"]),
        (bd.Correlation, ["volume", "0.3 * diameter^2 * height"]),
        (bd.Distribution, ["volume", "gamma"]),
    ],
)
def test_a_subclass_fits_and_loads(base, arguments, trees, tmp_path, monkeypatch):
    Mine = dataclasses.dataclass(frozen=True)(type("Mine", (base,), {}))
    fit = bd.fit(Mine(*arguments), trees, random_seed=0)
    fit.save(tmp_path / "fit.nc")
    assert bd.load(tmp_path / "fit.nc").model == Mine(*arguments)
    monkeypatch.delitem(base.kinds, "Mine")
    assert bd.load(tmp_path / "fit.nc").model == base(*arguments)


def test_a_subclass_may_have_its_own_constructor(trees, tmp_path):
    class Cone(bd.PowerLaw):
        def __init__(self, response):
            super().__init__(response, fixed={"diameter": 2})

    fit = bd.fit(Cone("volume"), trees, random_seed=0)
    fit.save(tmp_path / "fit.nc")
    assert bd.load(tmp_path / "fit.nc").model == Cone("volume")
    assert "diameter^2 * height" in fit.equation()


def test_a_mixture_with_groups_gives_the_error_of_its_equations_alone():
    data = rigs()
    data["y"] = data["y"] * np.where(np.arange(80) < 40, 1, 20)
    model = bd.PowerLawMixture("y", ["x"], group="rig", independent=True)
    facts = bd.fit(model, data, random_seed=0).summary().to_dict()
    assert facts["percent_error"]["median"] < 3
    assert facts["equation_percent_error"]["median"] == pytest.approx(26, abs=6)


@pytest.mark.parametrize(
    ("prior", "half"),
    [
        (("Normal", {"mu": 0, "sigma": 0.1}), ("HalfNormal", {"sigma": 0.1})),
        (("Cauchy", {"alpha": 0, "beta": 0.1}), ("HalfCauchy", {"beta": 0.1})),
        (("StudentT", {"nu": 4, "sigma": 0.1}), ("HalfStudentT", {"nu": 4, "sigma": 0.1})),
        (("Uniform", {"lower": -1, "upper": 1}), ("Uniform", {"lower": 0, "upper": 1})),
    ],
)
def test_a_prior_is_truncated_to_its_parameters_range(trees, prior, half):
    whole, folded = (
        bd.fit(bd.PowerLaw("volume", priors={"sigma": p}), trees, random_seed=0)
        for p in (prior, half)
    )
    assert whole.variables["sigma"].min() > 0
    assert whole.log_evidence == pytest.approx(folded.log_evidence, abs=0.05)


def test_a_prior_outside_its_parameters_range_is_refused(trees):
    with pytest.raises(bd.BayesdaError, match="has no mass"):
        bd.fit(
            bd.PowerLaw("volume", priors={"sigma": ("Uniform", {"lower": -2, "upper": -1})}), trees
        )


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_and_the_check_give_one_verdict(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.lognormal(0, 0.4, (2, 300))
    data = {"a [m]": a * rng.lognormal(0, 0.25, 300), "b [s]": b * rng.lognormal(0, 0.25, 300)}
    model = bd.PowerLaw("y", errors={"a": "25%", "b": "25%"})
    valid = data | {"y [m s]": a * b * rng.lognormal(0, 0.02, 300)}
    assert bd.check_dimensions(model, valid, random_seed=0).verdict != "violated"
    assert not bd.fit(model, valid, random_seed=0).problems
    broken = data | {"y [m s]": a**2.5 * b}
    assert bd.check_dimensions(model, broken, random_seed=0).verdict == "violated"
    with pytest.warns(bd.BayesdaWarning, match="contradict"):
        bd.fit(model, broken, random_seed=0)


def test_draws_for_new_rows_have_the_predictive_distribution(trees_fit):
    new = {"diameter [cm]": [30, 30], "height [m]": [22, 22]}
    draws, expected = trees_fit.sample(new), trees_fit.predict(new)
    assert draws.dims == ("chain", "draw", "row") and draws.attrs["units"] == "ft^3"
    found = draws.quantile([0.025, 0.5, 0.975], ["chain", "draw"]).T
    np.testing.assert_allclose(found, expected[["lower", "median", "upper"]], rtol=0.015)
    assert abs(stats.pearsonr(*draws.to_numpy().reshape(-1, 2).T).statistic) < 0.15
    law = trees_fit.sample(new, kind="law")
    assert (law.sel(row=0) == law.sel(row=1)).all() and law.std() < draws.std() / 2
