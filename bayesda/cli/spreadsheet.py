"""Rows as CSV that is safe to open in a spreadsheet, or as JSON."""

from __future__ import annotations

import io
import json
import sys
from argparse import Namespace
from typing import Any

import pandas as pd

from bayesda.cli.files import write_text
from bayesda.results.summary import jsonable

# What a spreadsheet would run as a formula, also after a character at which some split cells.
_FORMULA = r"(^|[;\t\r])(?=\s*[=+\-@])(?![+-]?[\d.]+(?:[eE][+-]?\d+)?$)"


def _as_text(cells: pd.Series) -> pd.Series:
    return cells.astype(object).str.replace(_FORMULA, r"\1'", regex=True)


def to_csv(frame: pd.DataFrame) -> str:
    """Return CSV in which an apostrophe marks as text each cell that looks like a formula."""
    safe = frame.set_axis(_as_text(frame.columns.to_series()), axis=1)
    for place, (_, cells) in enumerate(frame.items()):
        if not pd.api.types.is_numeric_dtype(cells):
            safe.isetitem(place, _as_text(cells))
    return safe.to_csv(index=False, float_format="%.15g", lineterminator="\n")


def write_rows(frame: pd.DataFrame, facts: dict[str, Any], arguments: Namespace) -> None:
    """Write rows to --output or standard output: as CSV, or with --json as JSON beside `facts`."""
    if arguments.json:
        text = json.dumps(jsonable(facts | {"rows": frame.to_dict("records")}), indent=2) + "\n"
    else:
        text = to_csv(frame)
    if arguments.output:
        write_text(arguments.output, text)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):  # This is data, so no locale may alter it.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.stdout.write(text)
