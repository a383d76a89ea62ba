"""Cells as people type them: decimal commas, thousands separators, gaps, limits and units."""

import re
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesda.data.units import Unit, UnitError, is_quantity, parse_unit
from bayesda.errors import BayesdaError

MISSING = frozenset(
    {"", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "n.a.", "nan", "null", "none", "<na>"}
    | {"missing", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)
_GAPS = MISSING | {mark.upper() for mark in MISSING}
_SAMPLE = 200
_CELL = re.compile(
    r"'?(?P<side>[<>≤≥]=?)? ?(?P<sign>[-+]?)(?P<money>[$€£]?) ?"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[ '’](?=\d{3}(?!\d)))*)"
    r"(?:(?:[eED]| ?[x×*] ?10\^)(?P<power>[-+]?\d+))? ?(?P<unit>(?:[^\W\d_]|[%‰°$€£]).*|1/.+)?"
)
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # a decimal fraction, or thousands
_SPELLING = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}(?:(?:{group}\d\d)*{group}\d{{3}})+)(?:[{mark}]\d*)?")
    for mark, group in ((".", "[, '’]"), (",", "[. '’]"))
}


def _match(cell: str) -> re.Match[str] | None:
    if len(cell) > 100:
        return None
    if not cell.isascii():
        cell = " ".join(cell.replace("−", "-").replace("–", "-").replace("\u200b", "").split())
    return _CELL.fullmatch(cell.strip())


def is_missing(cell: Any) -> bool:
    """Whether a cell is empty or holds a mark for no value."""
    if isinstance(cell, str):
        return cell.strip().lower() in MISSING
    return cell is None or cell is pd.NA or cell is pd.NaT or (np.isscalar(cell) and cell != cell)


def is_number(cell: Any) -> bool:
    """Whether a cell holds a number in any spelling, perhaps with a limit's sign or a unit."""
    if not isinstance(cell, str):
        return isinstance(cell, Real) or is_quantity(cell)
    match = _match(cell)
    return match is not None and bool(_marks(match["digits"])) and "[" not in cell


def _marks(digits: str) -> str:
    """The decimal marks under which these digits are a well-formed number."""
    return "".join(mark for mark, spelling in _SPELLING.items() if spelling.fullmatch(digits))


def decimal_mark(columns: Iterable[Sequence[Any]]) -> str | None:
    """The decimal mark that a sample of the cells proves to be in use, if there is just one."""
    cells = (cell for column in columns for cell in _sample(column) if isinstance(cell, str))
    marks = {_marks(match["digits"]) for match in map(_match, cells) if match} & {".", ","}
    return marks.pop() if len(marks) == 1 else None


def _sample(cells: Sequence[Any]) -> Sequence[Any]:
    return cells[:: len(cells) // _SAMPLE + 1]


def as_text(cells: Iterable[Any]) -> np.ndarray:
    """Keep cells as labels, with None for an empty one."""
    codes, levels = pd.factorize(pd.Series(cells, dtype=object))
    labels = [label(level) for level in levels]
    # "none" and "-" are fair names for a category, so only plainer marks count as gaps.
    kept = [None if text in ("", "NA", "N/A", "#N/A", "NaN", "nan") else text for text in labels]
    return np.array([*kept, None], dtype=object)[codes]


def label(value: Any) -> str:
    """Write a category's name, with 2.0 as ``2``."""
    if isinstance(value, float | np.floating):
        return repr(float(value)).removesuffix(".0")
    return str(value).strip()


def _plain(cells: Sequence[Any], mark: str | None) -> np.ndarray | None:
    """Convert a column of bare numbers and blanks at once; None if it holds anything else."""
    if mark is None:
        return None
    try:
        text = "\0".join(cells)
        if "_" in text or (mark == "," and "." in text):
            return None
        parts = text.replace(",", ".").split("\0") if mark == "," else cells
        return np.array(["nan" if part in _GAPS else part for part in parts], dtype=float).reshape(
            len(cells)
        )
    except (TypeError, ValueError):
        return None


def read_cells(
    cells: Sequence[Any],
    name: str,
    unit: Unit | None,
    *,
    decimal: str | None,
    usual: str | None,
    points: bool,
    dimensions: tuple[str, ...],
    place: Callable[[int], str],
) -> tuple[np.ndarray, Unit | None]:
    """Read a column of cells as numbers, if that is what it holds.

    Parameters
    ----------
    unit
        The column's unit, if the source states one.
    decimal, usual
        The decimal mark that the user gave, and the one that the rest of the source uses.
    points
        Whether 1.234 is a decimal fraction if nothing shows the mark.
    place
        Names a row by its position, for messages.

    Returns
    -------
    values, unit
        Floats and their unit (an empty one if none is stated), or labels and None. A column of
        numbers in which some cells are limits or are unreadable stays text, but has a unit.
    """
    if (values := _plain(cells, decimal or usual or ("." if points else None))) is not None:
        return values, unit or Unit()
    sample = [cell for cell in _sample(cells) if not is_missing(cell)]
    if not (unit and unit.text != "-") and 2 * sum(map(is_number, sample)) < len(sample):
        return as_text(cells), None

    matches = [_match(cell) if isinstance(cell, str) else None for cell in cells]
    proven = {_marks(digits) for digits in {match["digits"] for match in matches if match}}
    proven &= {".", ","}
    mark = decimal or (usual if not proven else min(proven) if len(proven) == 1 else None)
    # Whether 1.234 and 1,234 can be read. A stray 8,3 among points must not make 1.234 thousands.
    settled = {
        ".": mark == "." or mark == usual == "," or (points and not mark and len(proven) < 2),
        ",": mark is not None,
    }
    values = np.full(len(cells), np.nan)
    sides: dict[int, str] = {}
    unread: dict[int, str] = {}
    by_unit: dict[Unit, list[int]] = {}
    for row, (cell, match) in enumerate(zip(cells, matches, strict=True)):
        own = None
        if match and (marks := _marks(match["digits"])) and (decimal or marks[0]) in marks:
            if _EITHER.fullmatch(match["digits"]) and not (decimal or settled[match["digits"][-4]]):
                raise BayesdaError(
                    f"{cell!r} in column {name!r} ({place(row)}) may be a decimal fraction or "
                    "thousands. Say which mark is the decimal one with decimal='.' or decimal=','."
                )
            try:
                own = _cell_unit(match, unit, dimensions)
            except UnitError:
                unread[row] = cell.strip()
                continue
            values[row] = _value(match, marks if len(marks) == 1 else mark or ".")
            if match["side"]:
                sides[row] = "<" if match["side"][0] in "<≤" else ">"
        elif is_quantity(cell):
            values[row], own = cell.magnitude, parse_unit(cell.units, dimensions)
        elif not is_missing(cell):
            try:
                values[row] = float(cell if not isinstance(cell, str) else "")
            except (TypeError, ValueError, OverflowError):
                unread[row] = label(cell)
        if own:
            by_unit.setdefault(own, []).append(row)

    if unit is None and 2 * len(unread) > len(unread) + np.isfinite(values).sum():
        return as_text(cells), None
    if unit is None and by_unit:
        unit = next(iter(by_unit))
        bare = np.isfinite(values)
        bare[np.concatenate(list(by_unit.values()))] = False
        if bare.any():
            raise BayesdaError(
                f"Some cells of column {name!r} have a unit, but {place(int(bare.argmax()))} has "
                f"none. Put the unit of the bare numbers in the header, as in '{name} [{unit}]'."
            )
    unit = unit or Unit()
    for own, rows in by_unit.items():
        values[rows] = own.convert(values[rows], unit, f"Column {name!r} at {place(rows[0])}")
    if not sides and not unread:
        return values, unit
    texts = [sides.get(row, "") + label(value) for row, value in enumerate(values)]
    return as_text(unread.get(row, text) for row, text in enumerate(texts)), unit


def _value(match: re.Match[str], mark: str) -> float:
    digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
    return float(f"{match['sign']}{digits}e{match['power'] or 0}")


def _cell_unit(match: re.Match[str], stated: Unit | None, known: tuple[str, ...]) -> Unit | None:
    text = (match["money"] + (match["unit"] or "")).strip()
    if not text or (stated and text == stated.text):
        return None
    if stated is None and re.search(r"\d[A-Z]$", match[0]):
        raise UnitError  # 1A and 2A are labels, not currents
    return parse_unit(text, known)
