import dataclasses
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesda as bd


def exponents(fit):
    return fit.variables["exponent"]


def line(seed=0, rows=60, noise=0.05):
    rng = np.random.default_rng(seed)
    x = np.exp(rng.uniform(-1, 2, rows))
    return {"x": x, "y": 2 * x**0.75 * np.exp(rng.normal(0, noise, rows))}


def test_trees_under_the_hard_constraint(trees_fit):
    assert trees_fit.sampler == "exact"
    np.testing.assert_allclose(exponents(trees_fit).mean(axis=0), [1.9907, 1.0093], atol=0.005)
    # Least squares gives 0.0728, and Student-t tails widen that by sqrt(29 / 27).
    np.testing.assert_allclose(exponents(trees_fit).std(axis=0), 0.0754, atol=0.004)
    np.testing.assert_allclose(exponents(trees_fit).sum(axis=1), 3, rtol=1e-12)
    assert not trees_fit.variables["dimension_gap"].any()


def test_trees_without_the_constraint_match_r(trees):
    fit = bd.fit(bd.PowerLaw("volume", constraint="free"), trees, random_seed=1)
    np.testing.assert_allclose(exponents(fit).mean(axis=0), [1.98265, 1.11712], atol=0.015)
    np.testing.assert_allclose(fit.variables["dimension_gap"][:, 0], 3 - exponents(fit).sum(axis=1))


def test_the_wide_prior_leaves_large_exponents_alone():
    fit = bd.fit(bd.PowerLaw("cycles", constraint="free"), bd.example("wool"), random_seed=1)
    np.testing.assert_allclose(exponents(fit).mean(axis=0), [4.95, -5.65, -3.50], rtol=0.015)


def test_a_soft_constraint_weighs_prior_and_data_by_precision(trees):
    soft = bd.PowerLaw("volume", constraint="soft", tolerance={"length": 0.1})
    gap = bd.fit(soft, trees, random_seed=1).variables["dimension_gap"]
    free = bd.fit(dataclasses.replace(soft, constraint="free"), trees, random_seed=1)
    data = free.variables["dimension_gap"]
    share = 0.1**2 / (0.1**2 + data.var())
    assert gap.mean() == pytest.approx(share * data.mean(), abs=0.008)
    assert gap.std() == pytest.approx(np.sqrt(share) * data.std(), rel=0.06)


LENGTHS = {"m": 1.0, "mm": 1e-3, "ft": 0.3048, "km": 1e3, "angstrom": 1e-10}


@settings(max_examples=12)
@given(
    units=st.tuples(*[st.sampled_from(list(LENGTHS))] * 3),
    order=st.permutations(["diameter", "height", "volume"]),
    constraint=st.sampled_from(["hard", "soft", "free"]),
)
def test_units_and_column_order_change_nothing(trees, units, order, constraint):
    powers, texts = {"diameter": 1, "height": 1, "volume": 3}, dict(zip(order, units, strict=True))
    other = {
        f"{n} [{u}^{powers[n]}]": trees.si(n) / LENGTHS[u] ** powers[n] for n, u in texts.items()
    }
    model = bd.PowerLaw("volume", constraint=constraint)
    first, second = (bd.fit(model, data, random_seed=3) for data in (trees, other))
    one, two = (fit.idata.posterior["exponent"].sortby("predictor") for fit in (first, second))
    np.testing.assert_allclose(one, two, rtol=1e-6)
    jacobian = 31 * 3 * np.log(LENGTHS[texts["volume"]] / 0.3048)
    assert second.loo().elpd == pytest.approx(first.loo().elpd + jacobian, abs=1e-5)
    new = {"diameter [cm]": [30, 60], "height [yd]": [25, 28]}
    np.testing.assert_allclose(
        second.predict(new)["upper"] * LENGTHS[texts["volume"]] ** 3,
        first.predict(new)["upper"] * 0.3048**3,
        rtol=1e-6,
    )


@pytest.mark.parametrize("noise", ["normal", "laplace", "student"])
@pytest.mark.parametrize("scale", ["log", "linear"])
def test_the_likelihood_is_scipys_density_of_the_response_as_read(trees, noise, scale):
    fit = bd.fit(bd.PowerLaw("volume", noise=noise, noise_scale=scale), trees, random_seed=1)
    draw, y = {name: value[7] for name, value in fit.variables.items()}, trees.si("volume")
    law = draw["coefficient"] * trees.si("diameter") ** draw["exponent"][0]
    law = law * trees.si("height") ** draw["exponent"][1]
    family = {"normal": stats.norm, "laplace": stats.laplace, "student": stats.t(draw.get("nu", 1))}
    z = (np.log(y / law) if scale == "log" else y - law) / draw["sigma"]
    expected = family[noise].logpdf(z) - np.log(draw["sigma"] * (y if scale == "log" else 1))
    expected += np.log(0.3048**3)
    np.testing.assert_allclose(fit.idata.log_likelihood["response"][0, 7], expected, atol=1e-8)
    assert fit.converged


def test_celsius_enters_as_absolute_temperature():
    t = np.array([10.0, 20, 40, 80, 160, 320])
    data = {"T [degC]": t, "q [W]": (t + 273.15) ** 4}
    fit = bd.fit(bd.PowerLaw("q", constraint="free"), data, random_seed=1)
    np.testing.assert_allclose(exponents(fit), 4, atol=1e-5)
    assert "(T + 273.15)^4" in fit.equation()


@pytest.mark.parametrize("noise", ["auto", "laplace", "student"])
def test_noise_free_data_give_the_exact_exponents(noise):
    fit = bd.fit(bd.PowerLaw("y", noise=noise), line(noise=0), random_seed=1)
    np.testing.assert_allclose(exponents(fit), 0.75, atol=1e-6)
    assert fit.converged and np.isfinite(fit.loo().elpd) and fit.outliers().empty
    assert "nan" not in str(fit)


def test_typos_change_little_and_are_named():
    clean = line(rows=172, noise=0.03)
    dirty = {"x": clean["x"], "y": clean["y"].copy()}
    dirty["y"][[5, 60, 140]] *= [10, 1e3, 0.1]
    before, after = (bd.fit(bd.PowerLaw("y"), data, random_seed=1) for data in (clean, dirty))
    assert (before.settled.noise, after.settled.noise) == ("normal", "student")
    assert exponents(after).mean() == pytest.approx(exponents(before).mean(), abs=0.004)
    bands = [fit.predict({"x": [2]}).iloc[0] for fit in (before, after)]
    clean_width, dirty_width = (np.log(band["upper"] / band["lower"]) for band in bands)
    assert dirty_width == pytest.approx(clean_width, rel=0.1)
    assert sorted(after.outliers().index) == [5, 60, 140]


def test_blunders_are_a_mixture_and_heavy_tails_alone_do_not_call_for_them():
    data = line(rows=300, noise=0)
    data["y"] *= np.exp(0.05 * np.random.default_rng(0).standard_t(2.5, 300))
    settled = bd.PowerLaw("y").prepare(data).spec
    assert (settled.noise, settled.blunders) == ("student", False)
    fit = bd.fit(bd.PowerLaw("y", noise="normal", blunders=True), data, random_seed=1)
    v = {name: value[0] for name, value in fit.variables.items()}
    miss = np.log(data["y"] / v["coefficient"] / data["x"] ** v["exponent"])
    parts = [stats.norm.pdf(miss, 0, v["sigma"]), stats.laplace.pdf(miss, 0, 3)]
    expected = np.dot([1 - v["blunder_rate"], v["blunder_rate"]], parts) / data["y"]
    np.testing.assert_allclose(
        fit.idata.log_likelihood["response"][0, 0], np.log(expected), atol=1e-7
    )


def test_many_predictors_on_few_rows_do_not_pass_for_heavy_tails():
    rng, names = np.random.default_rng(0), [*"abcdefghijkl", "y"]
    tables = (dict(zip(names, rng.lognormal(0, 0.2, (13, 30)), strict=True)) for _ in range(40))
    assert [bd.PowerLaw("y").prepare(t).spec.noise for t in tables].count("student") <= 1


def test_normal_noise_is_rarely_taken_for_heavy_tails():
    chosen = [bd.PowerLaw("y").prepare(line(seed, rows=25)).spec.noise for seed in range(100)]
    assert chosen.count("student") <= 2


@pytest.mark.parametrize("sign", [1, -1])
def test_linear_noise_takes_zero_and_negative_responses(sign):
    rng = np.random.default_rng(2)
    x = np.linspace(0.1, 5, 80)
    y = sign * 3 * x**2 + rng.normal(0, 2, 80)
    y[0] = 0
    fit = bd.fit(bd.PowerLaw("y", noise_scale="linear"), {"x": x, "y": y}, random_seed=1)
    assert exponents(fit).mean() == pytest.approx(2, abs=0.1)
    assert fit.variables["coefficient"].mean() == pytest.approx(3 * sign, rel=0.12)
    assert fit.variables["sigma"].mean() == pytest.approx(2, rel=0.2)


def test_a_pinned_exponent_leaves_the_rest_to_the_units(trees):
    fit = bd.fit(bd.PowerLaw("volume", fixed={"diameter": 2}), trees, random_seed=1)
    np.testing.assert_allclose(exponents(fit), np.tile([2, 1], (4000, 1)))
    shape = trees.si("volume") / trees.si("diameter") ** 2 / trees.si("height")
    assert np.median(fit.variables["coefficient"]) == pytest.approx(stats.gmean(shape), rel=0.002)
    remarks = fit.summary().parameters["remark"]
    assert list(remarks[:2]) == ["pinned", "fixed by the units"]


def test_linear_columns_may_be_zero_or_negative():
    data, angle = line(), np.linspace(-30, 30, 60)
    data |= {"angle [deg]": angle, "y": data["y"] * np.exp(1.2 * np.radians(angle))}
    fit = bd.fit(bd.PowerLaw("y", linear=["angle"]), data, random_seed=1)
    design = np.column_stack([np.ones(60), np.log(data["x"]), np.radians(angle)])
    level, _, slope = np.linalg.lstsq(design, np.log(data["y"]))[0]
    assert fit.variables["slope"].mean() == pytest.approx(slope, abs=0.002)
    assert np.log(fit.variables["coefficient"]).mean() == pytest.approx(level, abs=0.002)


def test_a_prior_on_one_exponent_is_honoured_under_the_constraint(trees):
    priors = {"exponent[height]": {"dist": "Normal", "mu": 1.2, "sigma": 0.05}}
    fit = bd.fit(bd.PowerLaw("volume", priors=priors), trees, random_seed=1)
    expected = np.average([1.2, 1.0093], weights=[0.05**-2, 0.078**-2])
    assert exponents(fit)[:, 1].mean() == pytest.approx(expected, abs=0.01)
    np.testing.assert_allclose(exponents(fit).sum(axis=1), 3)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("sigma", 0.2, 0.3), ("coefficient", 0.5, 0.6), ("lambda_free", 0.0, 0.1), ("nu", 2, 3)],
)
def test_a_bounded_prior_bounds_its_parameter(trees, name, low, high):
    priors = {name: ("Uniform", {"lower": low, "upper": high})}
    fit = bd.fit(bd.PowerLaw("volume", noise="student", priors=priors), trees, random_seed=1)
    assert low <= fit.variables[name].min() < fit.variables[name].max() <= high


def test_constants_take_their_exponents_from_the_units_or_the_prior():
    data = bd.read(bd.example("trinity"), constants={"E": "7.1e13 J", "rho": "1.25 kg/m^3"})
    hard = bd.fit(bd.PowerLaw("radius", noise="normal"), data, random_seed=1)
    np.testing.assert_allclose(exponents(hard)[0], [0.4, 0.2, -0.2])
    assert hard.variables["coefficient"].mean() == pytest.approx(1.025, abs=0.003)
    free = bd.fit(bd.PowerLaw("radius", constraint="free"), data, random_seed=1)
    remarks = free.summary().parameters["remark"]
    assert list(remarks[:3]) == ["from data", *["fixed only by the prior"] * 2]
    assert {symbol.name for symbol in free.expression.free_symbols} == {"time"}


def test_a_contradicted_constraint_warns_and_leads_the_summary():
    rng = np.random.default_rng(0)
    a, b = np.exp(rng.normal(size=(2, 40)))
    data = {"a [m]": a, "b [m]": b, "y [m]": a * b * np.exp(rng.normal(0, 0.1, 40))}
    with pytest.warns(bd.BayesdaWarning, match="contradict the hard"):
        fit = bd.fit(bd.PowerLaw("y"), data, random_seed=1)
    assert str(fit).startswith("WARNING: The data contradict")
    with warnings.catch_warnings(action="error"):
        bd.fit(bd.PowerLaw("y", constraint="free"), data, random_seed=1)


def test_only_gaps_in_used_columns_drop_rows():
    frame = pd.DataFrame(line()).assign(other=1.5)
    frame.loc[3, "x"] = frame.loc[[7, 9], "other"] = np.nan
    with pytest.warns(bd.BayesdaWarning, match="row 3"):
        fit = bd.fit(bd.PowerLaw("y", ["x"]), frame, random_seed=1)
    assert len(fit.data) == 59


def test_specifications_are_frozen_values():
    model = bd.PowerLaw("y", ["x"], fixed={"x": 2})
    assert model == bd.PowerLaw(**model.to_dict()) and len({model, dataclasses.replace(model)}) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.noise = "normal"


DRAG = {
    "F [N]": [1, 2, 4, 7],
    "v [m/s]": [1, 2, 3, 5],
    "D [m]": [2, 1, 3, 1],
    "nu [m^2/s]": [1, 3, 2, 4],
}


@pytest.mark.parametrize(
    ("arguments", "data", "message"),
    [
        ({"response": "F"}, DRAG, "no predictor carries mass"),
        ({"response": "D", "predictors": ["v"]}, DRAG, "no product of the predictors"),
        ({"response": "nu", "predictors": ["v", "D"], "fixed": {"v": 2}}, DRAG, "`fixed`"),
        ({"response": "D", "linear": ["v"]}, DRAG, "must be dimensionless"),
        ({"response": "y"}, {"x": [1, 3, 2, 5], "y": [7.5] * 4}, "constant"),
        ({"response": "y"}, {"x": [1, 3, 2, 5], "y": [0.3, 0.3, 0.3, 0.1 + 0.2]}, "constant"),
        (
            {"response": "y", "noise_scale": "log"},
            {"x": [1, 3, 2, 5], "y": [1, 0, 2, 3]},
            "row 1.*noise_scale='linear'",
        ),
        ({"response": "y"}, {"x": [1, 3, -2, 5], "y": [1, 4, 2, 3]}, "'x'.*row 2.*linear="),
        ({"response": "y"}, {"x": [1.5, 3], "y": [1, 4]}, "at least 3"),
        ({"response": "y", "predictors": ["z"]}, line(), "no column"),
        ({"response": "y", "predictors": ["y"]}, line(), "is the response"),
        ({"response": "y", "constraint": "strict"}, line(), "must be one of"),
        ({"response": "y", "tolerance": -1}, line(), "above zero"),
        ({"response": "y", "tolerance": {"mass": 1}}, line(), "does not match"),
        ({"response": "y", "priors": {"sigmaa": ("Normal", {})}}, line(), "no parameter 'sigmaa'"),
        ({"response": "y", "priors": {"sigma": ("Model", {})}}, line(), "must name a distribution"),
        ({"response": "y", "priors": {"sigma": ("Normal", {"sd": 1})}}, line(), "no parameter sd"),
        (
            {"response": "y", "priors": {"nu": ("Normal", {})}, "noise": "normal"},
            line(),
            "not a free",
        ),
    ],
)
def test_bad_input_names_its_cause(arguments, data, message):
    with pytest.raises(bd.BayesdaError, match=message):
        bd.fit(bd.PowerLaw(**arguments), data)


@pytest.mark.parametrize("rows", [6, 8, 40])
@pytest.mark.parametrize("column", ["x", "y"])
def test_one_typo_is_named_and_vouches_for_no_range(rows, column):
    data = line(rows=rows, noise=0.03)
    data[column][2] *= 1000
    fit = bd.fit(bd.PowerLaw("y"), data, random_seed=1)
    assert list(fit.outliers().index) == [2]
    assert np.median(exponents(fit)) == pytest.approx(0.75, abs=0.06)
    assert fit.predict({"x": [100]})["extrapolated"][0]


def test_a_misspelt_constant_in_new_rows_is_refused(precise_waves_fit):
    with pytest.raises(bd.BayesdaError, match="Did you mean 'rho'"):
        precise_waves_fit.predict({"wavelength": [1], "Rho": [13534]})
