"""The line that shows long work going on."""

import threading
import time

import pytest

from bayesda.graph import blocks


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(blocks, "_QUIET_SECONDS", 0.01)
    monkeypatch.setattr(blocks, "_TICK_SECONDS", 0.01)


def test_a_step_that_reports_nothing_is_still_shown(capsys):
    shown = ""
    with blocks.working("Fitting", progressbar=True), blocks.working("Sampling"):
        for _ in range(500):
            if "Fitting: sampling [" in (shown := shown + capsys.readouterr().err):
                break
            time.sleep(0.01)
    assert "Fitting: sampling [" in shown


def test_nothing_is_shown_outside_a_terminal(capsys):
    with blocks.working("Fitting"), blocks.working("Sampling", progressbar=True):
        time.sleep(0.05)
    assert not capsys.readouterr().err


def test_an_error_stops_the_clock():
    with pytest.raises(ZeroDivisionError), blocks.working("Fitting", progressbar=True):
        _ = 1 / 0
    assert not [thread for thread in threading.enumerate() if "(show)" in thread.name]
