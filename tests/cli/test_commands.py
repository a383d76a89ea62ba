import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesda as bd


def test_predictions_match_the_library_in_any_units(run, trees):
    Path("new.csv").write_text("plot;diameter (cm);height\nA;40,5;80\nB;25;66\n")
    outcome = run(f"predict {trees} new.csv --output out.csv --ci-prob 0.8")
    assert (outcome.status, outcome.out) == (0, "")
    written = pd.read_csv("out.csv")
    assert list(written)[:4] == ["plot", "diameter [cm]", "height [ft]", "median [ft^3]"]
    new = {"diameter [m]": [0.405, 0.25], "height [ft]": [80, 66]}
    expected = bd.load(trees).predict(new, ci_prob=0.8)
    np.testing.assert_allclose(written.iloc[:, 3:7], expected.iloc[:, :4], rtol=1e-7)


def test_values_on_the_line_make_rows_and_flag_extrapolation(run, trees):
    outcome = run(f"predict {trees} diameter=1ft --json diameter=12inch diameter=2m 'height=24 m'")
    first, second, third = outcome.json["rows"]
    assert first == pytest.approx(second) and not first["extrapolated"]
    assert third["extrapolated"] and "extrapolated: row 2" in outcome.err


def test_no_cell_of_the_output_is_a_formula(run, trees):
    notes = ["=1+1", "+A1", "-A1", "@SUM(A1)", "a;=B1", "-5", "<b>"]
    pd.DataFrame({"=note": notes, "diameter": 12, "height": 70, "mean": -1.5}).to_csv(
        "new.csv", index=False
    )
    header, *rows = csv.reader(io.StringIO(run(f"predict {trees} new.csv").out))
    assert header[0] == "'=note" and header[3:5] == ["mean", "predicted median [ft^3]"]
    assert [row[0] for row in rows] == ["'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "a;'=B1", "-5", "<b>"]
    assert {row[3] for row in rows} == {"-1.5"}


def test_suggestions_from_ranges_and_from_a_file(run, trees):
    outcome = run(f"suggest {trees} diameter=8..30inch 'height=60 ft..90 ft'")
    assert outcome.out == "diameter [inch],height [ft]\n30,60\n"
    assert "narrow" in outcome.err
    Path("runs.csv").write_text("tree,diameter,height\nusual,13,76\nstout,30,60\nthin,6,90\n")
    rows = run(f"suggest {trees} runs.csv -n 2 --json").json["rows"]
    assert {row["tree"] for row in rows} == {"stout", "thin"}


def test_boxcox_gives_the_published_power(run):
    line = "boxcox --example poisons --formula 'time ~ poison + treatment' --json --save p.nc"
    facts = run(line).json
    assert facts["classical"]["likelihood"] == pytest.approx(-0.75, abs=0.001)
    assert facts["parameters"]["boxcox_lambda"]["mean"] == pytest.approx(-0.75, abs=0.03)
    (row,) = run("predict p.nc poison=3 treatment=A --json").json["rows"]
    assert row["lower"] < 0.21 < row["upper"]  # The mean of that cell.


def test_boxcox_takes_a_response_in_place_of_a_formula(run):
    facts = run("boxcox --example wool --response cycles --power 0 --json").json
    assert facts["parameters"]["boxcox_lambda"]["mean"] == 0
    assert "coefficient[load]" in facts["parameters"]


def test_distribution_reports_quantiles_and_exceedances(run):
    truth = stats.gamma(3, scale=2)
    pd.DataFrame({"life [h]": truth.ppf(np.arange(0.5, 300) / 300)}).to_csv("g.csv", index=False)
    facts = run(
        "distribution g.csv --families normal,gamma --quantile 0.9 --exceedance '600 min' "
        "--json --save g.nc"
    ).json
    assert (facts["best"], facts["adequate"]) == ("gamma", True)
    assert facts["quantiles"][0]["median"] == pytest.approx(truth.ppf(0.9), rel=0.02)
    assert facts["exceedances"][0]["probability"] == pytest.approx(truth.sf(10), rel=0.05)
    (row,) = run("predict g.nc --json").json["rows"]
    assert row["median"] == pytest.approx(truth.median(), rel=0.03)


def test_discover_finds_the_drag_law_and_saves_it(run, drag):
    facts = run(f"discover {drag} --json --save law.nc").json
    assert facts["verdict"] == "exact"
    assert {row["predictor"]: row["exponent"] for row in facts["exponents"]} == pytest.approx(
        {"v": 2, "D": 2, "rho": 1}
    )
    (row,) = run("predict law.nc v=2 D=1m rho=1 --json").json["rows"]
    assert row["median"] == pytest.approx(1.6, rel=0.02)


def test_a_capital_unit_on_the_line_needs_no_space(run):
    force = np.geomspace(1, 30, 12)
    data = {"F [N]": force, "x [m]": force * np.random.default_rng(0).lognormal(0, 0.01, 12)}
    bd.fit(bd.PowerLaw("x", constraint="free"), data, random_seed=1).save("spring.nc")
    for value in ("10N", "1e1N"):
        (row,) = run(f"predict spring.nc F={value} --json").json["rows"]
        assert row["median"] == pytest.approx(10, rel=0.02)
