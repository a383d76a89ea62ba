"""``bayesda predict``: a saved fit's predictions for new rows."""

from __future__ import annotations

import re
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

import bayesda
from bayesda.cli import files
from bayesda.cli.spreadsheet import write_rows
from bayesda.cli.values import Pair
from bayesda.data.table import Table
from bayesda.errors import BayesdaError, warn
from bayesda.reading.headers import split_header
from bayesda.results.fit import Fit

_DIGITS = "{:.8g}".format
_BEFORE_UNIT = re.compile(r"^([-+]?[\d.]++(?:[eE][-+]?\d++)?+)(?=[^\W\d])")


def run(arguments: Namespace) -> None:
    """Write the input columns, followed by the predictions."""
    fit, path, given = load_inputs(arguments)
    if path is None:
        table = read_new(_typed_rows(given, fit), fit, arguments, [])
    else:
        table = read_new(path, fit, arguments, given)
    result = fit.predict(table, ci_prob=arguments.ci_prob, kind=arguments.kind)
    if (outside := result["extrapolated"].to_numpy()).any():
        warn(f"Outside the fitted data, so extrapolated: {table.describe_rows(outside)}.")

    unit = result.attrs["unit"]
    columns = {_header(table, fit, n): table[n] for n in (*table.columns, *table.constants)}
    prefix = "predicted " if any(name in table for name in result) else ""
    for name, column in result.items():
        if column.dtype == bool:
            columns[f"{prefix}{name}"] = column
        else:
            header = (
                f"{prefix}{name} [{unit}]" if unit and not arguments.json else f"{prefix}{name}"
            )
            columns[header] = column.map(_DIGITS).astype(float)
    facts = {"response": fit.problem.response, "unit": unit}
    facts |= {"kind": arguments.kind, "ci_prob": arguments.ci_prob}
    write_rows(pd.DataFrame(columns), facts, arguments)


def load_inputs(arguments: Namespace) -> tuple[Fit, str | None, list[Pair]]:
    """Return the saved fit, the file of new rows if there is one, and each ``NAME=VALUE``."""
    paths = [word for word in arguments.inputs if "=" not in word or Path(word).is_file()]
    if len(paths) > 1:
        raise BayesdaError(
            f"Expected one file or NAME=VALUE, but got {paths[0]!r} and {paths[1]!r}. "
            "Quote a value that has a space, as in 'height=24 m'."
        )
    files.check_outputs({"--output": arguments.output}, [arguments.fit, *paths])
    fit, given = bayesda.load(arguments.fit), []
    for word in arguments.inputs:
        if word not in paths:
            name, _, value = map(str.strip, word.partition("="))
            fit.data.require(name if name in fit.data else split_header(name)[0])
            if not value:
                raise BayesdaError(f"{word!r} has no value. Write it as NAME=VALUE.")
            given.append((name, value))
    return fit, next(iter(paths), None), given


def read_new(source: object, fit: Fit, arguments: Namespace, given: list[Pair]) -> Table:
    """Read new rows. Each value that is `given` beside them holds for all, as a constant does."""
    options = Namespace(**vars(arguments) | {"constant": [*arguments.constant, *given]})
    table = files.read_table(source, options, dimensions=fit.data.dimensions)
    for name in table.constants:  # A misspelt constant would silently keep its fitted value.
        fit.data.require(name)
    return table


def _typed_rows(given: list[Pair], fit: Fit) -> dict[str, np.ndarray]:
    """Make rows of values from the line. A name given once holds for every row."""
    cells: dict[str, list[str]] = {}
    for name, value in given:  # Without a space, 10N would read as a label.
        spaced = _BEFORE_UNIT.sub(r"\1 ", value) if name in fit.data.units else value
        cells.setdefault(name, []).append(spaced)
    if not cells:
        needed = [fit.data.header(n) for n in fit.problem.columns if n not in fit.data.constants]
        if not needed:  # A distribution has one prediction.
            return {"column": np.array([fit.problem.response])}
        raise BayesdaError(f"Give a file of new rows, or NAME=VALUE for {', '.join(needed)}.")
    lengths = {len(column) for column in cells.values()}
    if len(lengths - {1}) > 1:
        raise BayesdaError("Give each name either once, or as many times as there are rows.")
    return {name: np.resize(column, max(lengths)) for name, column in cells.items()}


def _header(table: Table, fit: Fit, name: str) -> str:
    """Head a column by the unit that it was taken in: its own, or else the fitted one."""
    return (fit.data if table.header(name) == name else table).header(name)
