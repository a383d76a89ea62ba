"""Cells as people type them: decimal commas, thousands separators, gaps, limits and units."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesda.data.foreign import is_quantity, split_quantity
from bayesda.data.units import Unit, UnitError, parse_unit
from bayesda.errors import BayesdaError

MISSING = frozenset(
    {"", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "n.a.", "nan", "null", "none", "<na>"}
    | {"missing", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)
_GAPS = pa.array(MISSING | {mark.upper() for mark in MISSING})
# "none" and "-" are fair names for a category, so among labels only plainer marks are gaps.
_NO_LABEL = ("", "NA", "N/A", "#N/A", "NaN", "nan")
_SAMPLE = 200
#: Drops invisible marks, and turns full-width characters into ASCII.
PLAIN = {0xFEFF: None, 0x200B: None, 0xA0: 0x20} | {n + 0xFEE0: n for n in range(0x21, 0x7F)}
_TIMES_TEN = r" ?[x×*·] ?10(?:\^|(?=[-⁻⁰¹²³⁴-⁹]))"
_CELL = re.compile(
    r"'?(?P<side>[<>≤≥]=?)? ?(?P<sign>[-+]?)(?P<money>[$€£]?) ?"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[ '’](?=\d{3}(?!\d)))*)"
    rf"(?:(?:[eED]|d(?=[-+])|{_TIMES_TEN})(?P<power>[-+⁻]?[\d⁰¹²³⁴-⁹]+))?"
    r" ?(?P<unit>(?!x ?\d)(?:[^\W\d_]|[%‰°$€£]).*|(?<= )1/\D.*)?"  # not 2x10, 1 1/4 or 01/02/20
)
_PLUS_MINUS = re.compile(r"(\()?(.+?) ?(?:±|\+/?-) ?([\d.,][^()]*?)(?(1)\)(.*))")
_CONCISE = re.compile(r"([-+]?\d+(?:[.,](\d*))?)\((\d+(?:[.,]\d+)?)\)(.*)")
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # a decimal fraction, or thousands
_SPELLING = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}(?:(?:{group}\d\d)*{group}\d{{3}})+)(?:[{mark}]\d*)?")
    for mark, group in ((".", "[, '’]"), (",", "[. '’]"))
}


@dataclass(frozen=True)
class Style:
    """How a source writes its cells."""

    decimal: str | None  # the decimal mark that the user gave
    usual: str | None  # the one that the source's cells prove
    points: bool  # whether 1.234 is a decimal fraction if nothing shows the mark
    dimensions: tuple[str, ...]
    place: Callable[[int], str]  # names a row, for messages


def split_error(cell: Any) -> tuple[Any, str | None]:
    """Split ``12.3 ± 0.2`` or ``12.3(2)`` into two cells. Any other cell has no error."""
    if not isinstance(cell, str) or len(cell) > 100:
        return cell, None
    text = " ".join(cell.replace("−", "-").split())
    if match := _CONCISE.fullmatch(text):
        value, decimals, error, rest = match.groups("")
        if decimals and error.isdigit():
            error = error.zfill(len(decimals) + 1)
            error = error[: -len(decimals)] + value[-len(decimals) - 1] + error[-len(decimals) :]
        return value + rest, error + rest
    if match := _PLUS_MINUS.fullmatch(text):
        _, value, error, rest = match.groups("")
        first, second = _CELL.fullmatch(value), _CELL.fullmatch(error)
        if first and second and not first["unit"] and second["unit"] not in (None, "%"):
            value += f" {second['unit']}"
        return value + rest, error + rest
    return cell, None


def _match(cell: Any) -> re.Match[str] | None:
    if not isinstance(cell, str) or len(cell) > 100:
        return None
    if not cell.isascii():
        cell = " ".join(cell.translate(PLAIN).replace("−", "-").replace("–", "-").split())
    return _CELL.fullmatch(cell.strip()) or _CELL.fullmatch(split_error(cell)[0])


def is_missing(cell: Any) -> bool:
    """Whether a cell is empty or holds a mark for no value."""
    if isinstance(cell, str):
        return cell.strip().lower() in MISSING
    return cell is None or cell is pd.NA or cell is pd.NaT or (np.isscalar(cell) and cell != cell)


def is_number(cell: Any, dimensions: tuple[str, ...] = ()) -> bool:
    """Whether a cell holds a number, perhaps with a limit's sign, an error or a unit."""
    if not isinstance(cell, str):
        return is_quantity(cell) or isinstance(cell, Real | Decimal)
    if not (match := _match(cell)) or not _marks(match["digits"]):
        return cell.strip().lower() in ("inf", "-inf")
    try:
        _cell_unit(match, None, dimensions)
    except UnitError as error:  # 2theta is a name
        return bool(error.ambiguous)
    return True


def _marks(digits: str) -> str:
    """The decimal marks under which these digits are a well-formed number."""
    return "".join(mark for mark, spelling in _SPELLING.items() if spelling.fullmatch(digits))


def decimal_mark(columns: Iterable[Any]) -> str | None:
    """The decimal mark that a sample of the cells proves to be in use, if there is just one."""
    cells = [cell for cells in columns if cells.dtype.kind in "OU" for cell in _sample(cells)]
    marks = [mark for mark in ".," if any(_proves(cell, mark) for cell in cells)]
    return marks[0] if len(marks) == 1 else None


def _proves(cell: Any, mark: str) -> bool:
    is_marked = isinstance(cell, str) and ("," in cell or mark == "." or cell.count(".") > 1)
    return is_marked and (match := _match(cell)) is not None and _marks(match["digits"]) == mark


def _sample(cells: Any) -> list[Any]:
    return cells[:: len(cells) // _SAMPLE + 1].tolist()


def as_text(cells: Any) -> np.ndarray:
    """Keep cells as labels, with None for an empty one."""
    codes, levels = pd.Series(cells, dtype=getattr(cells, "dtype", object)).factorize()
    labels = pd.Index(levels if levels.dtype == "str" else [*map(label, levels)], dtype="str")
    if not labels.str.isascii().all():
        labels = labels.str.normalize("NFC").str.translate(PLAIN)
    labels = labels.str.strip()
    return np.append(np.where(labels.isin(_NO_LABEL), np.array(None), labels), [None])[codes]


def label(value: Any) -> str:
    """Write a category's name, with 2.0 as ``2``."""
    if isinstance(value, float | np.floating):
        return repr(float(value)).removesuffix(".0")
    return str(value).strip()


def plain_numbers(cells: Any, style: Style) -> np.ndarray | None:
    """Convert a column of bare numbers and gaps at once; None if it holds anything else."""
    mark = style.decimal or style.usual or ("." if style.points else None)
    try:
        text = pa.array(cells, pa.large_string(), from_pandas=True)
        if mark != "." and pc.any(pc.match_substring(text, ".")).as_py():
            return None
        if mark == ",":
            text = pc.replace_substring(text, ",", ".")
        pc.cast(_without_gaps(text[:_SAMPLE]), pa.float64())  # failing often is slow, so fail early
        with suppress(pa.ArrowInvalid):
            is_empty = pc.equal(text, "")
            filled = pc.if_else(is_empty, None, text) if pc.any(is_empty).as_py() else text
            return np.array(pc.cast(filled, pa.float64()))
        return np.array(pc.cast(_without_gaps(text), pa.float64()))
    except (pa.ArrowException, UnicodeError):
        return None


def _without_gaps(text: Any) -> Any:
    text = pc.ascii_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, _GAPS), None, text)


def holds_labels(cells: Any, unit: Unit | None, style: Style) -> bool:
    """Whether a column is one of labels: it has no unit, and few of its cells are numbers."""
    sample = [cell for cell in _sample(cells) if not is_missing(cell)]
    numbers = sum(is_number(cell, style.dimensions) for cell in sample)
    return not (unit and unit.text not in ("", "-")) and 2 * numbers < len(sample)


def read_cells(
    cells: Sequence[Any], name: str, unit: Unit | None, style: Style
) -> tuple[np.ndarray, Unit]:
    """Read a column of numbers in any spelling, given the unit that its source states, if any.

    Returns floats and their unit, which is an empty one if none is stated. A column in which some
    cells are limits or are unreadable stays text.
    """
    decimal, usual, place = style.decimal, style.usual, style.place
    matches = list(map(_match, cells))
    proven = {_marks(digits) for digits in {match["digits"] for match in matches if match}}
    proven &= {".", ","}
    mark = decimal or (usual if not proven else min(proven) if len(proven) == 1 else None)
    # Whether 1.234 and 1,234 can be read. A stray 8,3 among points must not make 1.234 thousands.
    settled = {
        ".": mark == "." or mark == usual == "," or (style.points and not mark and len(proven) < 2),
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
                own = _cell_unit(match, unit, style.dimensions)
            except UnitError:
                unread[row] = cell.strip()
                continue
            values[row] = _value(match, marks if len(marks) == 1 else mark or ".")
            if match["side"]:
                sides[row] = {"≤": "<=", "≥": ">="}.get(match["side"][0], match["side"])
        elif is_quantity(cell):
            values[row], carried = split_quantity(cell)
            own = parse_unit(carried, style.dimensions)
        elif not is_missing(cell):
            try:
                values[row] = float(cell if not isinstance(cell, str) else "")
            except (TypeError, ValueError, OverflowError):
                unread[row] = label(cell)
        if own:
            by_unit.setdefault(own, []).append(row)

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
    return as_text([unread.get(row, text) for row, text in enumerate(texts)]), unit


def _value(match: re.Match[str], mark: str) -> float:
    digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
    power = (match["power"] or "0").translate(str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789"))
    return float(f"{match['sign']}{digits}e{power}")


def _cell_unit(match: re.Match[str], stated: Unit | None, known: tuple[str, ...]) -> Unit | None:
    text = (match["money"] + (match["unit"] or "")).strip()
    if not text or (stated and text == stated.text):
        return None
    if stated is None and re.search(r"\d(?:[A-Z]\d*|[a-z]+(?:\d\d|[014-9]))$", match[0]):
        raise UnitError  # 1A, 1A2 and 2h30 are labels, not currents and powers
    return parse_unit(text, known)
