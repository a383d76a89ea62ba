import json
import re

import numpy as np
import pytest
import sympy

import bayesda as bd


def evaluate(equation, **values):
    return eval(equation.partition("=")[2].strip(), {"np": np}, values)


def test_the_summary_reports_the_law_its_range_and_its_errors(trees, trees_fit):
    summary, rows = trees_fit.summary(), trees_fit.predict(trees)
    assert "volume = 0.00206 * diameter^1.99 * height^1.01" in summary
    assert "height / diameter: 50.7 to 101" in summary
    facts = json.loads(json.dumps(summary.to_dict(), allow_nan=False))
    errors = np.abs(trees["volume"] / rows["median"] - 1)
    assert facts["percent_error"]["max"] == pytest.approx(100 * errors.max())
    assert facts["rows_in_band"] == np.sum(
        (rows["lower"] < trees["volume"]) & (trees["volume"] < rows["upper"])
    )
    assert f"line {errors.argmax() + 2}:" in summary


@pytest.mark.parametrize("digits", [2, 3, 6])
def test_the_coefficient_is_refitted_after_rounding(trees, trees_fit, digits):
    units = {"diameter": "nm", "height": "km", "volume": "L"}
    text = trees_fit.equation(units=units, digits=digits, format="python")
    found = evaluate(text, diameter=1e9 * trees.si("diameter"), height=trees.si("height") / 1e3)
    assert abs(np.log(found / (1e3 * trees.si("volume"))).mean()) < max(5 * 10.0**-digits, 1e-3)


def test_every_format_says_the_same(trees_fit):
    assert trees_fit.equation(format="spreadsheet") == "=0.00206*A2^1.99*B2^1.01"
    assert trees_fit.equation(format="latex").startswith(
        r"\text{volume} = 0.00206 \, {\text{diameter}}^{1.99} \, {\text{height}}^{1.01}"
    )
    value = trees_fit.expression.subs({"diameter": 0.3, "height": 22})
    assert evaluate(
        trees_fit.equation(units="SI", digits=8, format="python"), diameter=0.3, height=22
    ) == pytest.approx(float(value))


def test_a_blend_is_written_as_it_predicts(precise_waves_fit):
    fit, length = precise_waves_fit, np.array([0.002, 0.017, 5])
    expected = fit.predict({"wavelength": length}, kind="law")["median"]
    constants = {"g": 9.8, "rho": 1025, "gamma": 0.074}
    text = fit.equation(units={"speed": "km/h", "wavelength": "cm"}, format="python")
    np.testing.assert_allclose(
        evaluate(text, wavelength=100 * length, **constants) / 3.6, expected, rtol=0.006
    )
    law = sympy.lambdify("wavelength", fit.expression.subs(constants))
    np.testing.assert_allclose(law(length), expected, rtol=0.002)
    sheet = fit.equation(format="spreadsheet").replace("^", "**")
    np.testing.assert_allclose(evaluate(sheet, A2=length), expected, rtol=0.006)


def test_offsets_angles_and_factors_are_written_in_the_units_read():
    rng = np.random.default_rng(0)
    t, angle, tilt = rng.uniform(10, 200, 60), rng.uniform(5, 80, 60), rng.uniform(-20, 20, 60)
    kelvin = 1.3 * (t + 273.15) * np.cos(np.radians(angle)) * np.exp(0.01 * tilt)
    data = {
        "in T [degC]": t,
        "angle [deg]": angle,
        "tilt [%]": tilt,
        "out [degF]": kelvin * 1.8 - 459.67,
    }
    model = bd.AdditivePowerLaw("out", ["in T"], linear=["tilt"], terms=1, multiplier="cos(angle)")
    text = bd.fit(model, data, random_seed=1).equation(digits=7, format="python")
    np.testing.assert_allclose(
        evaluate(text, in_T=t, angle=angle, tilt=tilt), data["out [degF]"], atol=0.01
    )


def test_names_stay_text_in_a_notebook_and_in_latex():
    x = np.geomspace(1, 9, 12)
    fit = bd.fit(bd.PowerLaw("<b>"), {"$x_1$": x, "<b>": x**2}, random_seed=1)
    assert not re.search("<b>", fit._repr_html_()) and "&lt;b&gt;" in fit._repr_html_()
    assert r"\text{\$x\_1\$}" in fit.equation(format="latex")


def test_a_unit_of_another_dimension_is_refused(trees_fit):
    with pytest.raises(bd.BayesdaError, match="cannot be converted"):
        trees_fit.equation(units={"height": "kg"})


def test_the_python_form_of_a_mixture_keeps_every_law():
    x = np.geomspace(1, 10, 60)
    y = np.where(np.arange(60) % 2, 20 * x, x**0.5)
    y *= np.random.default_rng(0).lognormal(0, 0.01, 60)
    fit = bd.fit(bd.PowerLawMixture("y"), {"x": x, "y": y}, random_seed=0)
    scope = {"x": 4.0}
    exec(fit.equation(format="python"), scope)
    assert sorted(scope["y"]) == pytest.approx([2, 80], rel=0.02)


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
def test_a_regime_with_no_rows_claims_nothing_from_data():
    x = np.geomspace(1, 10, 40)
    y = x**2 * np.random.default_rng(0).lognormal(0, 0.02, 40)
    model = bd.PowerLawMixture("y", switch=True)
    fit = bd.fit(model, {"x": x, "y": y}, sampler="population", draws=200, random_seed=0)
    remarks = fit.summary().parameters.filter(like="exponent", axis=0)["remark"]
    assert sorted(remarks) == ["fixed only by the prior", "from data"]
