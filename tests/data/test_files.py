import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bayesda as bd
from bayesda.reading import sources

BODY = "0.5,1100.5\n1.5,19.9\n2,25\n"
CLEAN = "time [ms],radius [m]\n" + BODY


def assert_clean(table):
    assert table.numeric == ("time", "radius")
    np.testing.assert_allclose(table.si("time"), [5e-4, 1.5e-3, 2e-3])
    np.testing.assert_allclose(table.si("radius"), [1100.5, 19.9, 25])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "time (ms),radius (m)\n" + BODY,
        "time,radius\nms,m\n" + BODY,
        "time,radius\n[ms],(m)\n" + BODY,
        '"time, ms",radius / m\n' + BODY,
        "# time [ms],radius [m]\n" + BODY,
        '"time\n[ms]",radius [m]\n' + BODY,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Blast test; July, 1945\nRig,4\n\n" + CLEAN + "\nSource: film\n",
        "Operator,nobody\nRig,4\ntime (ms),radius (m)\n" + BODY,
        "Fireball,\n" + CLEAN + "# a remark\n",
        CLEAN.replace("1.5,", "time [ms],radius [m]\n1.5,"),
        CLEAN.replace("1100.5", '"1,100.5"'),
        "time [ms];radius [m]\n0,5;1.100,5\n1,5;19,9\n2;25\n",
        "time [ms];radius [m]\n0,5;1\u202f100,5\n1,5;1,99E+01\n2;25\n",
        "time,radius\n0.5 ms,1.1005 km\n1.5 ms,19.9 m\n0.002 s,25m\n",
    ],
)
def test_files_as_people_save_them(load, text):
    assert_clean(load(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("header", ["T [°C]", "d [µm]", "A [m²]", "Höhe [m]", "k [W/m·K]"])
def test_encodings(load, encoding, header):
    for other in ("x", "xy"):  # an odd and an even number of bytes
        table = load(f"{header},{other}\n1,2\n3,4\n", encoding)
        assert table.header(table.numeric[0]) == header


@pytest.mark.parametrize("total", ["Total,4,1145.4", "Mean:,1.3,381.8"])
def test_summary_rows_are_left_out(load, total):
    text = f"film,time [ms],radius [m]\na,0.5,1100.5\nb,1.5,19.9\nc,2,25\n{total}\n"
    with pytest.warns(bd.BayesdaWarning, match="line 5"):
        assert_clean(load(text))


def test_a_doubtful_decimal_mark_is_asked_for(load):
    text = "a;b\n1,250;2\n3,500;4\n"
    with pytest.raises(bd.BayesdaError, match=r"'1,250'.*line 2.*decimal="):
        load(text)
    assert load(text, decimal=",")["a"].tolist() == [1.25, 3.5]
    assert load(text, decimal=".")["a"].tolist() == [1250, 3500]
    with pytest.raises(bd.BayesdaError, match="decimal="):
        load('a,b\n"1,250",2\n"3,500",4\n')


def test_other_cells_settle_the_decimal_mark(load):
    assert load("a;b\n1.250;2,5\n900;4\n")["a"].tolist() == [1250, 900]
    assert load('a,b\n"1,250",2.5\n900,4\n')["a"].tolist() == [1250, 900]
    assert load("a [m]\n1,250\n3,5\n2,25\n")["a"].tolist() == [1.25, 3.5, 2.25]


def test_rows_are_named_by_their_line(load):
    table = load("Title\n\na [m],b [s]\n1,2\n\nn/a,3\n4,oops\n")
    assert (table.lines.tolist(), table.rows.tolist()) == ([4, 6, 7], [0, 1, 2])
    with pytest.warns(bd.BayesdaWarning, match="line 6"):
        table.complete(["a"])
    with pytest.raises(bd.BayesdaError, match="'oops' at line 7"):
        table.si("b")


def test_limits_survive(load):
    table = load("c [mg/L];x\n<0,6;1\n1,5;2\n> 5;3\n;4\n")
    values, sides = table.bounds("c")
    np.testing.assert_allclose(values, [6e-4, 1.5e-3, 5e-3, np.nan])
    assert sides.tolist() == [-1, 0, 1, 0]
    with pytest.raises(bd.BayesdaError, match=r"'<0\.6', at lines 2, 4"):
        table.si("c")


def test_data_rows_are_not_taken_for_units_or_totals(load):
    assert load("site,n\nMean Creek,1\nB,2\nC,5\n")["n"].tolist() == [1, 2, 5]
    assert load("rig,n\nA,1\nB,2\n")["n"].tolist() == [1, 2]
    assert load(",a [m]\n0,2.5\n1,3.5\n")["a"].tolist() == [2.5, 3.5]


def test_two_tiers_of_names(load):
    table = load("Inlet,,Outlet,\nT [K],p [Pa],T [K],p [Pa]\n1,2,3,4\n5,6,7,8\n")
    assert table.numeric == ("Inlet T", "Inlet p", "Outlet T", "Outlet p")


def test_labels_stay_labels(load):
    table = load("rig,code,day,x\n1A,1_1,2024-01-02,1\n2A,1_2,2024-01-03,2\n")
    assert table.numeric == ("x",)
    assert load("fluid,wall\nwater,steel\noil,glass\n").labels("wall").tolist() == [
        "steel",
        "glass",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a [m],b [s]\n", "no rows"),
        ("1,2\n3,4\n5,6\n", "no header"),
        ("1.5,2.5\n3.5,4.5\n", "no header"),
        ("TIME [MS],X\n1,2\n", "capitals"),
        ("L [M],T [S]\n1,2\n", "capitals"),
        ("a,a\n1,2\n", "Two columns"),
        ("a,b\n1,5,2,5\n3,4\n", "Line 2 has 4 cells"),
        ("a [m,b\n1,2\n", r"name \[unit\]"),
        ("a,b\nm,blorp\n1,2\n", "'blorp' is not a known unit"),
        ('a,b\n1,2\n"3,4\n' + "5,6\n" * 9, "line 3.*quotation"),
        ("a,b\n1 m,2\n3,4\n", "line 3 has none"),
        ("a [m],b\n1 kg,2\n3,4\n", "cannot be converted"),
        (bytes(range(256)) * 4, "not CSV"),
        (b"PK\x03\x04junk", "xlsx"),
        (b"PAR1junk", "Parquet"),
    ],
)
def test_bad_files_get_a_message(load, content, message):
    with pytest.raises(bd.BayesdaError, match=message):
        load(content)


def test_bad_paths_and_large_files(load, tmp_path, monkeypatch):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(bd.BayesdaError, match="Cannot open"):
            bd.read(path)
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 10)
    with pytest.raises(bd.BayesdaError, match="limit is 10"):
        load(CLEAN)


def test_parquet(tmp_path):
    frame = pd.DataFrame({"time [ms]": [0.5, 1.5, 2], "radius [m]": [1100.5, 19.9, 25]})
    frame.to_parquet(tmp_path / "data.parquet")
    assert_clean(bd.read(tmp_path / "data.parquet"))


def test_workbooks(tmp_path):
    path, book = tmp_path / "data.xlsx", openpyxl.Workbook()
    book.active.append(["Notes on the test"])
    page = book.create_sheet("runs")
    for row in [
        ["Blast"],
        [],
        ["time", "radius"],
        ["ms", "m"],
        [0.5, 1100.5],
        ["1,5", 19.9],
        [2, 25],
    ]:
        page.append(row)
    book.save(path)
    assert_clean(bd.read(path))
    assert bd.read(path).lines.tolist() == [5, 6, 7]

    other = book.create_sheet("yield")
    for row in [["share [%]"], [0.45], [0.5], [0.55]]:
        other.append(row)
        other.cell(other.max_row, 1).number_format = "0%"
    book.save(path)
    with pytest.raises(bd.BayesdaError, match="sheet='runs'"):
        bd.read(path)
    np.testing.assert_allclose(bd.read(path, sheet="yield").si("share"), [0.45, 0.5, 0.55])


def test_reference_files_match_pandas(reference):
    for name in ("keyhole", "moons", "pulsars", "groundbeef", "sphere_drag", "tumour_koziol"):
        frame, table = pd.read_csv(reference / f"{name}.csv"), bd.read(reference / f"{name}.csv")
        numbers = frame.select_dtypes("number")
        headers = [header.replace("**", "^").removesuffix(" [-]") for header in numbers]
        assert [table.header(column) for column in table.numeric] == headers
        np.testing.assert_allclose(table.frame[list(table.numeric)], numbers, rtol=1e-12)


PIECES = [
    "a", "b", "m", "[", "]", "(", ")", "1", "2.5", "1,5", ",", ",", ";", "\"", "#", "-", "<",
    "%", "Total", "\n", "\n", "\t", " ",
]  # fmt: skip


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["", "a,b\n", CLEAN]), st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_file_is_a_table_or_a_clear_error(load, start, pieces):
    try:
        table = load(start + "".join(pieces))
        assert all(len(table.bounds(name)[0]) == len(table) for name in table.numeric)
    except bd.BayesdaError as error:
        assert str(error).strip()
