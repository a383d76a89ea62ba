"""Bad input, signals, pipes and locales."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import bayesda
from bayesda.cli.console import in_options

TREES = "fit --example trees --response volume"
COMMAND = [sys.executable, "-m", "bayesda"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit", "--response"),
        ("fit --response y", "--example"),
        ("fit absent.csv --response y", "absent.csv"),
        ("fit --example oaks --response y", "'trees'"),
        ("fit --example trees --response volum", "Did you mean 'volume'"),
        ("fit --example trinity --response radius --constraint hard", "--constraint free"),
        ("fit data.csv --response y --noise-scale log", "--noise-scale linear"),
        ("fit data.csv --response y --save ./data.csv", "an input"),
        ("fit data.csv --response y --report link.csv", "an input"),
        (f"{TREES} --save no/fit.nc", "folder does not exist"),
        (f"{TREES} --save data.csv", "not a saved fit"),
        (f"{TREES} --report data.csv", "not an HTML page"),
        (f"{TREES} --report .", "is a folder"),
        (f"{TREES} --save same --report same", "also the file of --save"),
        (f"{TREES} --by height --save fit.nc", "--where"),
        (f"{TREES} --constant g", "NAME=VALUE"),
        (f"{TREES} --constant g=1m --constant g=2m", "two different values"),
        (f"{TREES} --fixed height=1/0", "a number"),
        (f"{TREES} --seed -1", "whole number"),
        (f"{TREES} --ci-prob 95", "probability"),
        (f"{TREES} --terms 2 --components 2", "one kind"),
        (f"{TREES} --terms 3 --signs +,-", "3 terms"),
        (f"{TREES} --baseline 'height +'", "height +"),
        (f"{TREES} --leave-out plot", "'plot'"),
        ("boxcox --example wool", "--formula"),
        ("distribution --example trees", "--column"),
        ("distribution --example trees --column height --families gama", "gamma"),
        ("predict data.csv x=1", "not a saved bayesda fit"),
        ("predict {trees}", "diameter [inch]"),
        ("predict {trees} diameter=1kg height=2m", "kg"),
        ("predict {trees} diameter=1 height=2 heigth=3", "Did you mean"),
        ("predict {trees} diameter=40 cm height=24 m", "Quote"),
        ("predict {trees} data.csv --output data.csv", "an input"),
        ("suggest {trees} diameter=1 height=2", "ranges"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(run, trees, line, cause):
    text = "x,y\n1,2\n2,-4\n3,6\n4,9\n"
    Path("data.csv").write_text(text)
    os.link("data.csv", "link.csv")
    outcome = run(line.format(trees=trees))
    (message,) = outcome.err.splitlines()
    assert outcome.status in (1, 2) and outcome.out == ""
    assert message.startswith("bayesda: error: ") and cause in message
    assert sorted(os.listdir()) == ["data.csv", "link.csv"] and Path("data.csv").read_text() == text


def test_advice_is_given_in_options():
    advice = "Raise `draws`, use linear= or noise_scale='linear', or say decimal=','."
    assert (
        in_options(advice)
        == "Raise --draws, use --linear or --noise-scale linear, or say --decimal ','."
    )
    assert in_options("`drag force` = 2 * power") == "`drag force` = 2 * power"


@pytest.mark.parametrize("command", ["", "fit", "predict", "boxcox", "distribution", "suggest"])
def test_help_imports_no_numerical_library(command):
    line = [sys.executable, "-X", "importtime", "-m", "bayesda", *command.split(), "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("usage: bayesda") and "numpy" not in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_stops_the_work_and_leaves_no_file(tmp_path):
    # The warning about draws shows that the command has started.
    line = f"{TREES} --terms 3 --draws 99 --sampler nuts --save fit.nc --report page.html"
    process = subprocess.Popen(
        [*COMMAND, *line.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[1].strip() == b"Interrupted."
    assert process.returncode == 130 and not os.listdir(tmp_path)


def test_ctrl_c_while_writing_keeps_the_old_file(run, monkeypatch):
    def interrupted(descriptor):
        raise KeyboardInterrupt

    Path("page.html").write_text("old")
    monkeypatch.setattr(os, "fsync", interrupted)
    assert run(f"{TREES} --report page.html").status == 130
    assert os.listdir() == ["page.html"] and Path("page.html").read_text() == "old"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_sigterm_while_saving_leaves_nothing(run, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: signal.raise_signal(signal.SIGTERM))
    outcome = run(f"{TREES} --save fit.nc")
    assert outcome.status == 1 and len(outcome.err.splitlines()) == 1 and not os.listdir()


def test_a_closed_pipe_and_an_ascii_locale_do_not_crash(tmp_path):
    (tmp_path / "data.csv").write_text("λ,y\n1,2.1\n2,3.9\n,1\n3,6.2\n4,7.9\n5,9.8\n", "utf-8")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, *["fit", "data.csv", "--response", "y", "--save", "fit.nc"]],
        cwd=tmp_path,
        stdout=writer,
        stderr=subprocess.PIPE,
        env=os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"},
    )
    os.close(writer)
    (warning,) = done.stderr.splitlines()
    assert done.returncode == 141 and rb"\u03bb" in warning
    assert bayesda.load(tmp_path / "fit.nc").problem.columns == ("λ",)
