"""Turn raw columns into a Table, and tell which of them hold the errors of others."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesda.data import cells as typed
from bayesda.data.table import Table
from bayesda.data.units import Unit, parse_unit
from bayesda.errors import BayesdaError
from bayesda.reading.headers import BARE_ERROR, read_headers
from bayesda.reading.layout import Columns

_ERROR = r"(?:err(?:or)?|unc(?:ert(?:ainty)?)?|sd|std|st(?:d[ _]?)?dev|sem?|std[ _]?err|sigma|σ|±)"
_ERROR_NAMES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(.+?)(?:[ _.]{_ERROR}| ?\({_ERROR}\)|err|±)",
        rf"(?:{_ERROR}|[us]|(?-i:δ))\((.+)\)",
        rf"(?:{_ERROR}[ _.]|(?-i:[σδ])|±)(.+)",
    )
]


def interpret(
    raw: Columns, given: Mapping[str, Any], dimensions: tuple[str, ...], decimal: str | None
) -> Table:
    """Make a table that shares no memory with the raw columns. `given` overrides their units."""
    if not raw.columns:
        raise BayesdaError("The data have no columns. Give some, as in {'time [s]': [1, 2]}.")
    rows = np.arange(len(raw.columns[0].cells))
    table = Table({}, {}, {}, rows, raw.lines, tuple(raw.notes), dimensions=dimensions)
    usual = typed.decimal_mark(column.cells for column in raw.columns)
    style = typed.Style(decimal, usual, raw.points, dimensions, table.describe_rows)
    headers = read_headers(raw.columns, given, dimensions)
    columns, units, errors = {}, {}, {}
    for (name, stated), column in zip(headers, raw.columns, strict=True):
        clear = None if stated and stated.fault else stated
        columns[name], unit, spreads = _column(name, column.cells, clear, style)
        if unit is None:
            continue
        units[name] = unit if unit.text else stated or unit
        if spreads:
            error = errors[name] = f"{name}_err"
            if any(error == other for other, _ in headers):
                raise BayesdaError(f"{name!r} has errors in its cells and in {error!r}. Keep one.")
            columns[error] = _spreads(error, spreads, columns[name], unit, style)
            units[error] = units[name]
    table = _with_errors(replace(table, columns=columns, units=units), errors)
    return replace(table, notes=(*table.notes, *_sum_notes(table)))


def _column(
    name: str, cells: Any, unit: Unit | None, style: typed.Style
) -> tuple[np.ndarray, Unit | None, list[str | None]]:
    """Return a column's values, its unit (None for labels), and any errors typed in its cells."""
    kind = cells.dtype.kind
    if kind in "iufb":
        return cells.astype(float), unit or Unit(), []
    if kind == "m":
        second, seconds = parse_unit("s"), cells / np.timedelta64(1, "s")
        return second.convert(seconds, unit or second, f"Column {name!r}"), unit or second, []
    if kind == "M":
        return typed.as_text(np.datetime_as_string(cells, unit="auto").tolist()), None, []
    cells = cells.astype(str).astype(object) if kind in "SUT" else cells
    if (values := typed.plain_numbers(cells, style)) is not None:
        return values, unit or Unit(), []
    if typed.holds_labels(cells, unit, style):
        return typed.as_text(cells), None, []
    numbers, spreads = zip(*map(typed.split_error, cells.tolist()), strict=True)
    return *typed.read_cells(numbers, name, unit, style), list(spreads) if any(spreads) else []


def _spreads(
    name: str, cells: list[str | None], values: np.ndarray, unit: Unit, style: typed.Style
) -> np.ndarray:
    """Read the errors that were typed beside values. One in % is a share of its value."""
    shares = np.array([unit.scale != 0.01 and str(cell).endswith("%") for cell in cells])
    bare = [cell and cell.removesuffix("%") for cell in cells]
    errors = typed.read_cells(bare, name, unit, style)[0]
    if errors.dtype == object or (values.dtype == object and shares.any()):
        raise BayesdaError(f"Cannot read the errors {name!r}. Write each cell like 12.3 ± 0.2.")
    errors[shares] *= np.abs(values[shares].astype(float)) / 100
    return errors


def spread_unit(unit: Unit) -> Unit:
    """The unit of a difference between two values in `unit`."""
    if unit.offset and "temperature" in unit.dimension:
        return replace(unit.step, note="")
    text = re.sub(r"(?i) ?\(?(?:g|gauge)\)?$", "", unit.text) if unit.offset else unit.text
    return replace(unit, text=text, offset=0.0, note="")


def _owner(table: Table, name: str, before: str) -> str | None:
    """Find the column whose errors `name` holds, going by its header, its unit and its values."""
    named = (m[1] for pattern in _ERROR_NAMES if (m := pattern.fullmatch(name)) and m[1] in table)
    owner = before if re.fullmatch(BARE_ERROR, name) else next(named, "")
    if owner not in table.units or object in (table[name].dtype, table[owner].dtype):
        return None
    own, unit, errors = table.units[owner], table.units[name], table[name]
    if unit.fault or (errors < 0).any() or (unit.text and unit.decibel != own.decibel):
        return None
    if unit.dimension or unit.scale == 0.01:
        return owner if unit.dimension == own.dimension or not unit.dimension else None
    # With no unit to go by, it must be small: "error" beside a step size may be the response.
    is_small = np.nansum(errors * unit.scale) <= np.nansum(np.abs(table[owner])) / 2
    is_vague = name.lower() in ("err", "error") or (unit.text and own.dimension)
    return owner if not is_vague and (is_small or name.endswith(("_err", "_sd"))) else None


def _with_errors(table: Table, in_cells: Mapping[str, str]) -> Table:
    """Record the columns of errors, and give each the unit of a difference."""
    errors, names = dict(in_cells), list(table.columns)
    for before, name in zip(["", *names], names, strict=False):
        if name in table.units and (owner := _owner(table, name, before)):
            errors.setdefault(owner, name)
    columns, units = dict(table.columns), dict(table.units)
    for owner, name in errors.items():
        units[name] = spread_unit(units[name] if units[name].text else units[owner])
        if units[name].scale == units[owner].scale == 0.01 and not units[name].dimension:
            # Errors in % are relative ones, and these are percentage points.
            columns[name], units[name] = columns[name] / 100, parse_unit("-")
    notes = [f"{name!r} holds the errors of {owner!r}." for owner, name in errors.items()]
    return replace(table, columns=columns, units=units, errors=errors, notes=(*table.notes, *notes))


def _sum_notes(table: Table) -> list[str]:
    """Point out a file's last row if it could be an unlabelled total of the others."""
    if table.lines is None or len(table) < 5:
        return []
    columns = [c for c in table.columns.values() if c.dtype != object and np.isfinite(c[-1])]
    if len(columns) < 2 or not all(np.isclose(np.nansum(c[:-1]), c[-1], 1e-6, 0) for c in columns):
        return []
    place = table.describe_rows([-1])
    return [f"The last row ({place}) is the sum of the others. Delete it if it is a total."]
