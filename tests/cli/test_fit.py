import re

import numpy as np
import pandas as pd
import pytest

import bayesda as bd
from bayesda.inference import sampling
from bayesda.results import fitting


def mean(facts, name):
    return facts["parameters"][name]["mean"]


def test_trees_give_the_published_exponents_and_a_consistent_check(run):
    outcome = run("fit --example trees --response volume")
    assert (outcome.status, outcome.err) == (0, "")
    assert "diameter^1.99 * height^1.01" in outcome.out
    assert "Dimension check: consistent" in outcome.out
    assert run("fit --example trees --response volume").out == outcome.out


def test_the_blast_leads_with_what_is_missing_and_the_free_fit(run):
    text = run("fit --example trinity --response radius --save blast.nc").out
    first, *_ = text.split("\n\n")
    assert all(part in first for part in ("violated", "energy / density", "time^(2/5)"))
    assert 6e13 < float(first.split("= ")[-2].split()[0]) < 7.5e13
    assert "free constraint" in text
    assert bd.load("blast.nc").settled.constraint == "free"


def test_a_violated_constraint_is_kept_only_if_asked_for(run):
    x = np.geomspace(1, 100, 40)
    y = x**2 * np.random.default_rng(0).lognormal(0, 0.05, 40)
    pd.DataFrame({"x [m]": x, "y [m]": y}).to_csv("square.csv", index=False)
    default = run("fit square.csv --response y --json")
    assert (default.json["constraint"], default.err) == ("free", "")
    assert mean(default.json, "exponent[x]") == pytest.approx(2, abs=0.03)
    asked = run("fit square.csv --response y --json --constraint hard")
    assert (asked.json["constraint"], asked.json["check"]["verdict"]) == ("hard", "violated")
    assert asked.err.count("contradict") == 1


@pytest.mark.parametrize("options", ["", "--constraint hard", "--constraint soft --check full"])
def test_no_model_is_fitted_twice(run, monkeypatch, options):
    fitted = []

    def sample(target, *arguments):
        fitted.append((target.problem.spec.constraint, len(target.problem.table)))
        return sampling.sample(target, *arguments)

    monkeypatch.setattr(fitting, "sample", sample)
    assert run(f"fit --example trees --response volume {options}").status == 0
    whole = [constraint for constraint, rows in fitted if rows == 31]
    assert len(whole) == len(set(whole)) >= 2


def test_constants_by_category_derived_columns_and_a_filter(run, drag):
    facts = run(
        f"fit {drag} --derive 'A=pi/4*D^2' --where 'v > 2' --where 'D < 80 or v > 100' "
        "--predictors v,A rho --json --save drag.nc"
    ).json
    rows = pd.read_csv("drag.csv")
    assert facts["rows"] == ((rows["v [m/s]"] > 2) & (rows["D [mm]"] < 80)).sum()
    assert mean(facts, "coefficient") == pytest.approx(0.4 * 4 / np.pi, rel=0.02)
    (row,) = run("predict drag.nc fluid=air v=5 D=5cm --json").json["rows"]
    assert row["median"] == pytest.approx(0.4 * 1.2 * 25 * 0.05**2, rel=0.02)


def test_baselines_rank_against_the_fit(run, drag):
    facts = run(f"fit {drag} --baseline '0.5*rho*v^2*D^2' --leave-out fluid --json").json
    assert facts["baselines"]["best"] == "fitted law"
    fit, baseline = facts["validation"]["table"]
    assert fit["rms_log_error"] < 0.05 and fit["within_20"] == 1
    assert baseline["bias"] == pytest.approx(np.log(0.5 / 0.4), abs=0.015)


def test_leaving_out_keeps_a_predictor_but_not_a_numbered_label(run):
    rng = np.random.default_rng(0)
    x, ratio = rng.uniform(1, 10, 36), np.tile([0.01, 0.02, 0.05], 12)
    y = x * ratio**0.3 * rng.lognormal(0, 0.02, 36)
    columns = {"x": x, "ratio": ratio, "rig": np.repeat([1, 2, 3], 12), "y": y}
    pd.DataFrame(columns).to_csv("a.csv", index=False)
    line = "fit a.csv --response y --json --leave-out"
    assert run(f"{line} rig").json["predictors"] == ["x", "ratio"]
    facts = run(f"{line} ratio --exclude rig").json
    assert facts["predictors"] == ["x", "ratio"] and len(facts["validation"]["by_category"]) == 3


def test_a_constant_joins_the_named_predictors_unless_it_has_another_use(run, drag):
    facts = run(f"fit {drag} --constant k=0.785 --derive 'A=k*D^2' --predictors v A --json").json
    assert (facts["predictors"], facts["constraint"]) == (["v", "A", "rho"], "hard")


def test_categories_side_by_side(run, drag):
    with open("drag.csv", "a") as file:
        file.write("oil,1,10,0.03\n")
    line = "fit drag.csv --response F --by fluid"
    outcome = run(f"{line} --json")
    assert list(outcome.json["fits"]) == ["water", "air"]
    assert list(outcome.json["failed"]) == ["oil"]
    assert outcome.err.count("oil was not fitted") == 1
    for facts in outcome.json["fits"].values():
        assert mean(facts, "exponent[v]") == pytest.approx(2, abs=0.05)
    assert ["water", "air"] in [row.split() for row in run(line).out.splitlines()]


def test_the_options_reach_the_model(run, drag):
    run(
        f"fit {drag} --constraint soft --tolerance length=0.1,mass=0.2,time=0.3 --noise laplace "
        "--fixed v=4/2 --error F=1% --group fluid --prior 'sigma=HalfNormal(sigma=0.5)' "
        "--predictors v D rho --draws 50 --chains 2 --check none --sampler population --save f.nc"
    )
    fit = bd.load("f.nc")
    assert fit.model == bd.PowerLaw(
        "F",
        ["v", "D", "rho"],
        constraint="soft",
        tolerance={"length": 0.1, "mass": 0.2, "time": 0.3},
        noise="laplace",
        fixed={"v": 2},
        errors={"F": "1%"},
        group="fluid",
        priors={"sigma": {"dist": "HalfNormal", "sigma": 0.5}},
    )
    assert fit.idata.posterior["sigma"].shape == (2, 50)


def test_the_number_of_terms_is_found(run):
    line = "fit --example waves --response speed --terms auto --max-terms 2 --power 2 --json"
    facts = run(line).json
    assert (facts["terms"]["best"], facts["check"]["verdict"]) == (2, "untestable")


def test_signs_and_pins_by_term(run):
    x = np.geomspace(1, 10, 40)
    y = (30 * x - 2 * x**2) * np.random.default_rng(0).lognormal(0, 0.01, 40)
    pd.DataFrame({"x": x, "y": y}).to_csv("signed.csv", index=False)
    facts = run("fit signed.csv --response y --signs +,- --fixed x=1,free --json").json
    assert mean(facts, "coefficient[0]") == pytest.approx(30, rel=0.03)
    assert mean(facts, "exponent[1, x]") == pytest.approx(2, abs=0.1)


def test_the_full_check_the_sensitivity_and_the_equation(run):
    facts = run(
        "fit --example trees --response volume --check full --sensitivity --equation python "
        "--equation-unit diameter=ft --json"
    ).json
    assert next(iter(facts["simple_exponents"])) == "diameter^2 height"
    assert facts["check"]["comparison"]["best"] == "hard"
    assert np.shape(facts["sensitivity"]["exponent"]) == (25, 2)
    assert float(facts["equation"].split()[2]) == pytest.approx(0.29, abs=0.02)


def test_a_warning_is_one_plain_line_on_standard_error(run, drag):
    with open("drag.csv", "a") as file:
        file.write("air,,10,0.03\n")
    outcome = run(f"fit {drag} --json")
    (line,) = outcome.err.splitlines()
    assert line.startswith("bayesda: warning: Left out 1 row") and "line 62" in line
    assert outcome.json["warnings"] == [line.removeprefix("bayesda: warning: ")]


@pytest.mark.parametrize("command", ["fit", "fit --formula 'c * x^n' --parameters c n", "boxcox"])
def test_a_report_gives_the_law_once_and_spells_units_for_a_reader(run, command):
    rng = np.random.default_rng(0)
    x, a = rng.uniform(1, 9, 40), rng.uniform(-1, 1, 40)
    y = x**2 * np.exp(0.1 * a + rng.normal(0, 0.05, 40))
    columns = {"x [ft**3]": x, "a [-]": a, "y [ft**6]": y, "y_err": 0.01 * y}
    pd.DataFrame(columns).to_csv("a.csv", index=False)
    text = run(f"{command} --response y -- a.csv").out
    marks = ["held-out error of", "The law:", "On rows left out", "Next:", "The fit\n"]
    assert sorted(marks, key=text.index) == marks and text.count("y in ft^6") == 1
    assert not re.search(r"\*\*|\b(in|per) -|\[-]", text)
    assert text.count("'y_err'") == 1
    assert ("Predictors taken: x, a." in text) == (command == "fit")


def test_an_unlisted_quantity_completes_no_law(run):
    rng = np.random.default_rng(0)
    mass = np.geomspace(0.5, 1000, 40)
    rate = 3.4 * mass**0.72 * rng.lognormal(0, 0.05, 40)
    pd.DataFrame({"mass [kg]": mass, "rate [W]": rate}).to_csv("animals.csv", index=False)
    text = run("fit animals.csv --response rate").out
    assert "not identified" in text
    assert "only one law" not in text


def test_a_named_switch_is_fitted_as_it_stands(run):
    facts = run("fit --example pipe_flow --response tau --switch --check none --json").json
    assert "switch=True" in facts["model"] and "shapes" not in facts
    assert 1500 < facts["crossovers"][0]["median"] < 3000
