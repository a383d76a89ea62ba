"""The standard streams: messages in the command line's own terms, warnings, and Ctrl-C."""

import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from bayesda.errors import BayesdaError, BayesdaWarning, warn

# The library's advice names its keywords. Each has an option of the same name, in the singular
# where the option is repeated.
_REPEATED = "units constants errors priors factors dimensions baselines"
_SAME = """constraint tolerance noise noise_scale fixed linear group exclude predictors terms signs
power components derive where decimal sheet header sampler draws chains shift families ci_prob
max_terms goal threshold rounding censored_below censored_above truncated_below truncated_above
censored unit_row upper repeat hypothesis blunders curve switch independent group_exponents
parameters by_group"""
_OPTIONS = {name: f"--{name[:-1]}" for name in _REPEATED.split()}
_OPTIONS |= {name: f"--{name.replace('_', '-')}" for name in _SAME.split()}
_KEYWORD = re.compile(
    r"`(?P<quoted>{0})`|(?<![\w\"-])(?P<name>{0})="
    r"(?:'(?P<value>\w+)'|(?P<other>'[^']*'|\d)|True|(?=[\s.,;]|$))".format("|".join(_OPTIONS))
)


def in_options(text: str) -> str:
    """Rewrite advice such as ``noise_scale='linear'`` as ``--noise-scale linear``."""

    def option(match: re.Match[str]) -> str:
        value = match["value"] or match["other"] or ""
        return f"{_OPTIONS[match['quoted'] or match['name']]} {value}".rstrip()

    text = _KEYWORD.sub(option, text).replace("Run check_dimensions", "Run the dimension check")
    return text.replace("Run analyse", "Name no model")


def complain(kind: str, message: str) -> None:
    """Write one line to standard error."""
    print(f"bayesda: {kind}: {' '.join(in_options(message).split())}", file=sys.stderr)


def show_warnings() -> None:
    """Show each of the package's warnings once, as a plain line, and no other library's."""
    seen = set()

    def show(message: Any, *place: Any, **more: Any) -> None:
        if isinstance(message, BayesdaWarning) and str(message) not in seen:
            seen.add(str(message))
            complain("warning", str(message))

    warnings.simplefilter("ignore")
    warnings.simplefilter("always", BayesdaWarning)
    warnings.showwarning = show


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect the warnings of a block in a list. If the block fails, they are shown after all."""
    held: list[str] = []

    def hold(message: Any, *place: Any, **more: Any) -> None:
        if isinstance(message, BayesdaWarning):
            held.append(str(message))

    try:
        with warnings.catch_warnings():
            warnings.showwarning = hold
            yield held
    except BayesdaError:
        for message in held:
            warn(message)
        raise


def streams_are_merged() -> bool:
    """Return whether standard output and standard error reach the same reader."""
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except OSError:  # One of them is not a file.
        return False


@contextmanager
def interruption(handler: Callable[..., Any]) -> Iterator[None]:
    """Answer Ctrl-C with `handler` for a while, unless the process is meant to ignore it."""
    previous = signal.getsignal(signal.SIGINT)
    if not callable(previous) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
