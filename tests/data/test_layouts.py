"""Files that could be misread without a word: each is read rightly, or refused with its cause."""

import bz2
import gzip
import io
import json
import lzma
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

import bayesda as bd
from bayesda.cli import main
from bayesda.reading.screening import default_predictors

ROWS = "1,2,3\n4,5,6\n7,8,9.5\n"
NAMES = "t,v,F\nms,m/s,kN\n"
SI = {"t": [1e-3, 4e-3, 7e-3], "v": [2, 5, 8], "F": [3e3, 6e3, 9.5e3]}
PREAMBLE = "".join(f"Setting {n},{n}.5\n" for n in range(300))


def assert_right(table):
    assert table.numeric == tuple(SI)
    for name, values in SI.items():
        np.testing.assert_allclose(table.si(name), values)
    assert table.units["v"].dimension == {"length": 1, "time": -1}


@pytest.mark.parametrize(
    ("header", "name", "si"),
    [("Δp [Pa]", "Δp", -2), ("d (μm)", "d", -2e-6), ("ΔT [°C]", "ΔT", -2), ("x", "x", -2)],
)
def test_short_utf8_files(load, header, name, si):
    assert load(f"{header},y\n−2,1\n").si(name)[0] == pytest.approx(si)


@pytest.mark.parametrize(
    "text",
    [
        "% t (ms)  v (m/s)  F (kN)\n" + ROWS.replace(",", "   "),
        "%t(ms) v(m/s) F(kN)\n" + ROWS.replace(",", " "),
        "# Run of 3 May\n# t v F\n# ms m/s kN\n" + ROWS.replace(",", " ") + "# 1 2 3\n",
        "  t     v     F\n ms   m/s    kN\n-----------------\n" + ROWS.replace(",", "     "),
        "% t (ms),v (m/s),F (kN)\n" + ROWS,
        NAMES + "since release,of the sled,on the hook\n" + ROWS,
        NAMES + "Smp,Avg,Avg\n" + ROWS,
        '"TOA5","rig","logger","7","os","prog"\n' + NAMES + "Smp,Avg,Avg\n" + ROWS,
        PREAMBLE + NAMES + ROWS,
        PREAMBLE.replace(",", "\t") + "\n" + NAMES + ROWS * 1,
        "Operator,nobody\nSite,shed\n" + NAMES + ROWS,
        NAMES + ROWS.replace("9.5", "0.95D+01").replace("6", "6.0d+00"),
        NAMES + ROWS + "\nMeasured in 2019, by day\n",
    ],
    ids=lambda text: repr(text[:50]),
)
def test_layouts_that_are_clear(load, text):
    assert_right(load(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t  v  F\n1  2  3\n4     6\n7  8  9\n", r"Line 3 has 2 cells.*write NA"),
        ("t  v  F\nms    kN\n1  2  3\n7  8  9\n", r"Line 2 has 2 cells"),
        ("flow rate head\n1 2\n3 4\n", r"Line 2 has 2 cells, but the header has 3"),
        ("t\t\tv\n1\t\t2\n1000000.5\t3\n4\t\t5\n", r"Line 3 has 2 cells"),
        ("t,v,F\nsince release,of the sled,on the hook\n" + ROWS, r"line 1.*line 2.*header="),
        ("t,v,F\ntime,speed,force\nms,m/s,kN\n" + ROWS, r"line 1.*'time \| speed.*unit_row="),
        ("Name,Bob\nL,T\n1,2\n3,4\n", r"line 1.*line 2.*header="),
        (NAMES + ROWS + "t,v,F\ns,m/s,N\n" + ROWS, r"line 7"),
        (PREAMBLE * 4 + NAMES + ROWS * 40, r"header="),
        ("2019,2020,2021\n" + ROWS, r"no header.*line 1.*header="),
    ],
    ids=lambda text: repr(text[:40]),
)
def test_layouts_in_doubt_are_refused(load, text, message):
    with pytest.raises(bd.BayesdaError, match=message):
        load(text).si("t")


def test_the_user_names_the_lines(load, tmp_path, capsys):
    assert_right(load(PREAMBLE * 4 + NAMES + ROWS, header=1201))
    assert load("2019,2020,2021\n" + ROWS, header=1).numeric == ("2019", "2020", "2021")
    assert load("a,b\n-,-\n1,2\n", unit_row=0).lines.tolist() == [2, 3]
    text = "t,v,F\ntime,speed,force\nms,m/s,kN\n" + ROWS
    assert_right(load(text, header=1, unit_row=3))
    for options, message in [({"header": 0}, "from 1"), ({"header": 99}, "empty line")]:
        with pytest.raises(bd.BayesdaError, match=message):
            load(text, **options)
    line = ["fit", str(tmp_path / "data.csv"), "--response", "absent"]
    assert (
        main(line) == 1
        and "--header, and any line of units with --unit-row" in capsys.readouterr().err
    )
    assert main([*line, "--header", "1", "--unit-row", "3"]) == 1
    assert "The data have 't', 'v', 'F'" in capsys.readouterr().err


def test_only_a_labelled_total_is_dropped(load):
    assert load("m [g]\n10\n20\n20\n50\n100\n")["m"].tolist() == [10, 20, 20, 50, 100]
    table = load("m [g],x [mm]\n10,1\n20,2\n20,2\n50,5\n100,10\n")
    assert len(table) == 5 and "sum of the others" in table.notes[0]
    with pytest.warns(bd.BayesdaWarning, match="line 4"):
        assert len(load("m [g],remark\n10,\n20,\n30,Total\n")) == 2


@pytest.mark.parametrize(
    ("cell", "value", "error"),
    [
        ("12.3 ± 0.2", 12.3, 0.2),
        ("12.3+/-0.2", 12.3, 0.2),
        ("12,3 ± 0,2", 12.3, 0.2),
        ("12.3(2)", 12.3, 0.2),
        ("12.34(125)", 12.34, 1.25),
        ("12.3(1.5)", 12.3, 1.5),
        ("123(4)", 123, 4),
        ("-1.234(5)e-3", -1.234e-3, 5e-6),
        ("(1.2 ± 0.1)e3", 1200, 100),
        ("12.3 ± 0.2 cm", 123, 2),
        ("1.23 cm ± 0.2 mm", 12.3, 0.2),
        ("50 ± 2%", 50, 1),
    ],
)
def test_cells_bring_their_errors(load, cell, value, error):
    table = load(
        f"x [mm];y\n{cell};1.5\n7;2.5\n".replace(".5\n", ",5\n" if "," in cell else ".5\n")
    )
    assert table.errors == {"x": "x_err"}
    np.testing.assert_allclose(table.si("x"), [value / 1000, 0.007])
    np.testing.assert_allclose(table.si("x_err"), [error / 1000, np.nan])


@pytest.mark.parametrize(
    "header",
    ["T_err [s]", "T_sd", "u(T)", "u(T) [s]", "±", "+/- (s)", "T err (s)", "σ_T [s]", "sd(T)"],
)
def test_a_column_of_errors_is_no_predictor(load, header):
    table = load(f"L [m],T [s],{header},g [m/s2]\n1,2,0.02,9.8\n4,4,0.03,9.81\n")
    np.testing.assert_allclose(table.si(table.errors["T"]), [0.02, 0.03])
    assert table.units[table.errors["T"]].dimension == {"time": 1}
    assert default_predictors(table, "T")[0] == ("L", "g")


def test_errors_are_differences_of_their_own_column(load):
    table = load("T [°C],±,p [barg],±,eta [%],eta_sd [%],L [m],u(L)\n20,0.5,2,0.1,45,2,3,0.01\n")
    found = {name: table.si(error)[0] for name, error in table.errors.items()}
    assert found == pytest.approx({"T": 0.5, "p": 1e4, "eta": 0.02, "L": 0.01})
    assert bd.read(table, units={"L": "mm"}).si("u(L)")[0] == pytest.approx(1e-5)
    unrelated = "x [m],sigma_x [MPa],u(x) [m/s],h,error\n1,2,0.1,0.1,0.001\n"
    assert not load(unrelated).errors


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_files(load, module):
    assert_right(load(module.compress((NAMES + ROWS).encode())))
    with pytest.raises(bd.BayesdaError, match=f"as {module.__name__}"):
        load(module.compress((NAMES + ROWS).encode())[:-9])


def test_json_netcdf_and_standard_input(load, monkeypatch):
    frame = pd.read_csv(io.StringIO("t [ms],v [m/s],F [kN]\n" + ROWS))
    for orient in ("records", "columns", "split", "table"):
        assert_right(load(frame.to_json(orient=orient, index=orient == "columns")))
    assert_right(load(frame.to_json(orient="records", lines=True)))
    assert_right(load(json.dumps(frame.to_dict("list"), indent=1)))
    variables = {key[0]: ("row", frame[key], {"units": key[3:-1]}) for key in frame}
    for engine in ("h5netcdf", "scipy"):
        assert_right(load(bytes(xr.Dataset(variables).to_netcdf(engine=engine))))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO((NAMES + ROWS).encode())))
    assert_right(bd.read("-"))


def test_workbook_formats_merged_cells_and_formulas(tmp_path):
    path, book = tmp_path / "data.xlsx", openpyxl.Workbook()
    page = book.active
    for row in [["run", "a", "b", "salt"], [None, "mm", None, "%"], [1, 1, 2, 45], [2, 3, 4, 0.5]]:
        page.append(row)
    page.merge_cells("B2:C2")
    page.merge_cells("A1:A2")
    page["D3"].number_format, page["D4"].number_format = '0.0" wt%"', "0%"
    book.save(path)
    table = bd.read(path)
    assert table["salt"].tolist() == [45, 50] and table.si("b").tolist() == [0.002, 0.004]
    page["C4"] = "=B4*2"
    book.save(path)
    with pytest.raises(bd.BayesdaError, match="C4 holds a formula with no stored value"):
        bd.read(path)


@pytest.mark.parametrize(
    "header", ["k (W/qq)", "k (mEq)", "k (smoots)", "k (milimeter)", "k (kg dry)", "k (qq2) top"]
)
def test_an_unknown_unit_stops_only_what_uses_its_column(load, header):
    text = f"y [m],x [m],{header}\n1,1,3\n2.1,2,1\n2.9,3,2\n4.2,4,5\n"
    table = load(text)
    assert table.si("x").tolist() == [1, 2, 3, 4]
    with pytest.raises(bd.BayesdaError, match=r"not a known unit.*units="):
        bd.fit(bd.PowerLaw("y"), table)
    assert load(text, units={header: "mm"}).si(header)[0] == 0.003
    assert bd.read(table, units={header: "mm"}).si(header)[0] == 0.003


def test_full_width_and_decomposed_characters(load):
    table = load("d （mm）,fluid\n１．５,Öl\n2,O\u0308l\n")
    assert table.si("d").tolist() == [0.0015, 0.002] and table["fluid"].tolist() == ["Öl", "Öl"]


def test_a_unit_may_stand_inside_a_header(load):
    assert load("v (cm/s) inlet,Cd (exp)\n1,2\n").si("v inlet")[0] == 0.01


def test_labels_with_spaces_in_aligned_columns(load):
    assert load('fluid x\n"light oil" 1\n"sea water" 2\n')["fluid"][0] == "light oil"
    assert load("fluid name   x\nlight oil   1\nair   2\nice   3\n")["fluid name"][0] == "light oil"


def test_names_with_spaces_in_aligned_columns(load):
    assert load("fluid  head loss\nlight oil  1\nsea water  2\n")["head loss"].tolist() == [1, 2]


def test_lines_are_counted_through_quoted_breaks(load):
    assert load('x,"a\nb"\n1,"two\nlines"\n\n2, "c"\n').lines.tolist() == [3, 6]


def test_a_small_file_takes_little_memory(load):
    load(NAMES + ROWS)
    tracemalloc.start()
    load(NAMES + ROWS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize(
    "cells",
    [
        ["01/02/2020", "01/03/2020"],
        ["1 1/4", "2 1/4"],
        ["11/16", "11/16"],
        ["50x100", "20x100"],
        ["1A1", "1A2"],
        ["2h30", "3h30"],
    ],
)
def test_dates_fractions_and_sizes_are_not_numbers_with_a_unit(cells):
    assert bd.read({"x": cells})["x"].tolist() == cells


def test_powers_of_ten_and_reciprocal_units_in_cells():
    table = bd.read({"x": ["1.2×10⁻³", "1.2x10-3", "3·10²", "4"], "f": ["2 1/min"] * 4})
    assert table.si("x").tolist() == [1.2e-3, 1.2e-3, 300, 4] and table.si("f")[0] == 2 / 60


def test_what_pandas_writes_keeps_its_columns(load):
    frame = pd.DataFrame({"x [m]": [1.5, 2.5], "y": [3, 4]})
    records = (frame.to_dict("records"), frame.to_records(index=False))
    for table in (
        *map(load, (frame.to_string(), frame.to_json(orient="index"))),
        *map(bd.read, records),
    ):
        assert (table.header("x"), table["x"].tolist(), table["y"].tolist()) == (
            "x [m]",
            [1.5, 2.5],
            [3, 4],
        )


def test_statistics_are_summaries_only_beside_a_labelled_one(load):
    rows = "state,x\nMN,1\nND,2\nSD,3\n"
    assert len(load(rows)) == len(load("level,x\nmin,1\nmean,2\nmax,3\n")) == 3
    with pytest.warns(bd.BayesdaWarning, match="line 6.*line 7.*line 8.*line 9"):
        assert len(load(rows + "IA,2\nMin,1\nMittelwert,2\nS.D.,0.8\nCV (%),40\n")) == 4


@pytest.mark.parametrize("dates", [[45123.5, 45124.25, 45130], [20230716, 20230717, 20230801]])
def test_a_date_is_no_default_predictor(dates):
    table = bd.read({"Test date": dates, "update": dates, "y": [1, 2, 4]})
    assert default_predictors(table, "y")[0] == ("update",)


@pytest.mark.parametrize(
    ("header", "name", "si"),
    [
        ("Concentration (M)", "Concentration", 2000),
        ("B (T)", "B", 2),
        ("age (y)", "age", 2 * 365.25 * 86400),
        ("F (y)", "F (y)", 2),
        ("cp (T)", "cp (T)", 2),
        *((f"{n} [°C]", n, 2) for n in ("Tw - Tf", "T1-T2", "wall superheat", "LMTD", "T_diff")),
        *((f"{n} [°C]", n, 275.15) for n in ("drop temperature", "Temp-Tank", "superheated T")),
    ],
)
def test_a_name_settles_what_its_unit_means(header, name, si):
    assert bd.read({header: [2]}).si(name)[0] == pytest.approx(si)


def test_g_is_gravity_only_for_an_acceleration():
    table = bd.read({"ax [g]": [1], "mass [g]": [1]})
    assert (table.si("ax")[0], table.si("mass")[0]) == (9.80665, 1e-3)
    with pytest.raises(bd.BayesdaError, match="g0"):
        bd.read({"psd [g2/Hz]": [1]})


def test_an_archive_is_named_as_one(load):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("data.csv", NAMES + ROWS)
    with pytest.raises(bd.BayesdaError, match="zip archive"):
        load(content.getvalue())
