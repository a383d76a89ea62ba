"""``bayesda suggest``: the runs most worth measuring next."""

from __future__ import annotations

import sys
from argparse import Namespace
from typing import Any

import bayesda
from bayesda.cli import values
from bayesda.cli.predict import load_inputs, read_new
from bayesda.cli.spreadsheet import write_rows
from bayesda.errors import BayesdaError


def run(arguments: Namespace) -> None:
    """Write the chosen runs, best first, and on standard error what they should gain."""
    fit, path, given = load_inputs(arguments)
    candidates: Any
    if path is not None:
        candidates = read_new(path, fit, arguments, given)
    else:
        settings = values.by_name("The command", [*given, *arguments.constant]) or {}
        candidates = {k: tuple(v.split("..", 1)) if ".." in v else v for k, v in settings.items()}
        if arguments.unit or not any(isinstance(value, tuple) for value in candidates.values()):
            raise BayesdaError(
                "Give a file of feasible runs, or ranges with their units, as in 'height=20..30 m'."
            )
    runs = bayesda.suggest(
        fit,
        candidates,
        n=arguments.runs,
        goal=arguments.goal,
        repeat=arguments.repeat or None,
        random_seed=arguments.seed,
    )
    facts = dict(runs.attrs)
    if path is None:  # Points inside a range have more digits than any rig can set.
        runs = runs.map(lambda cell: float(f"{cell:.6g}") if isinstance(cell, float) else cell)
    write_rows(runs, facts, arguments)
    if not arguments.json:
        sys.stdout.flush()
        print(facts["finding"], file=sys.stderr)
