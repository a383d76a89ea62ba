"""Find the table in a grid of cells: past titles, under a row of units, and short of totals."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np

from bayesda.data.cells import is_missing, is_number, label
from bayesda.errors import BayesdaError, warn
from bayesda.reading.headers import is_unit, split_header, tidy

MAX_COLUMNS = 2_000
HEAD = 200  # the header is looked for in this many rows

_SUMMARY = re.compile(
    r"(?:sub-?|.{0,30} )?totals?(?:[ :(].{0,30})?|(?:sum|summe|gesamt|mean|average|avg|median"
    r"|std|stdev|std\.? ?dev|standard deviation)[ :.]*(?:\(.*\)|of .*)?",
    re.IGNORECASE,
)

type Row = Sequence[Any]


@dataclass
class Columns:
    """A source's columns, before their headers and cells are interpreted."""

    headers: list[str]
    cells: list[Any]
    units: list[Any]
    lines: np.ndarray | None = None
    points: bool = True  # whether 1.234 is a decimal fraction if nothing shows the mark
    notes: list[str] = field(default_factory=list)


def _filled(row: Row) -> list[Any]:
    return [cell for cell in row if not isinstance(cell, str) or cell.strip()]


def is_wordy(row: Row) -> bool:
    """Whether a row has words and no numbers, as a header does."""
    return not any(map(_is_value, row)) and not all(map(is_missing, row))


def _is_value(cell: Any) -> bool:
    """Whether a cell is a measurement. ``2theta`` and ``1/T`` are names."""
    if not is_number(cell):
        return False
    words = re.search(r"[^\W\d_]{2,}.*|[^\W\d_eE].*", cell) if isinstance(cell, str) else None
    return not words or is_unit(words[0])


def _is_unit_row(names: Row, row: Row, below: Row, dimensions: tuple[str, ...]) -> bool:
    """Judge a row by its cells that stand over numbers. Alone, 1 and - are data."""
    if any(_is_value(cell) and label(cell) != "1" for cell in row):
        return False
    cells = [label(cell) for cell, under in zip(row, below, strict=False) if not is_wordy([under])]
    cells = _filled(cells)
    if set(cells) <= {"-", "1"} or len(_filled(names)) < len(cells) - 1:
        return set(cells) == {"-"}
    known = [cell[0] in "[(" or is_unit(cell, dimensions) for cell in cells if cell != "1"]
    return 2 * sum(known) >= len(known)


def _find_header(rows: list[Row], dimensions: tuple[str, ...]) -> tuple[int, bool]:
    """Give the header's position, and whether a row of units follows it."""
    head = rows[:HEAD]
    sizes = [len(_filled(row)) for row in head]
    numeric = [size for size, row in zip(sizes, head, strict=True) if not is_wordy(row)]
    width = max(Counter(numeric or sizes).most_common(), key=lambda item: item[::-1])[0]
    enough = max(min(width, 2), (width + 1) // 2)
    # pandas leaves the first name blank, over its index.
    named = [size + (row[0] == "") for size, row in zip(sizes, head, strict=True)]
    wide = [at for at, row in enumerate(head) if named[at] >= enough and is_wordy(row)]
    if not wide or 2 * sum(not is_wordy(row) for row in head[: wide[0]]) > len(numeric) + 8:
        raise BayesdaError(
            "Found no header row. Put a row of names above the numbers, as in: time [s],radius [m]"
        )

    def has_units(at: int) -> bool:
        return at + 2 < len(head) and _is_unit_row(head[at], head[at + 1], head[at + 2], dimensions)

    def starts_data(at: int) -> bool:
        return not is_wordy(head[at]) and sizes[at] >= enough

    # The data start at the first two full rows of numbers; one alone may be "Rig,4" in a preamble.
    after = range(wide[0] + 1, len(head))
    runs = (at for at in after if all(map(starts_data, range(at, min(at + 2, len(head))))))
    first = next(runs, next(filter(starts_data, after), wide[0] + 1))
    candidates = [at for at in wide if at < first and head[at] not in head[:at]]
    for at in reversed(candidates):
        if any(re.search(r"\S.*\[.*\]", label(cell)) for cell in head[at]):
            return at, has_units(at)
    at = candidates[-1]
    if at - 1 in candidates and has_units(at - 1):
        return at - 1, True
    return at, has_units(at)


def _names(header: Row, above: Row) -> list[str]:
    """Take the names, completing blank or repeated ones from the tier above."""
    names = [tidy(label(cell)) for cell in header]
    if names[0].startswith("#") and len(names[0]) > 1:
        names[0] = names[0][1:].strip()
    if len(_filled(above)) < 2 or not is_wordy(above):
        return names
    counts, group, joined = Counter(names), "", []
    for name, upper in zip_longest(names, map(label, above), fillvalue=""):
        group = upper or group
        joined.append(upper if not name else f"{group} {name}" if counts[name] > 1 else name)
    return joined


def _is_remark(row: Row, width: int) -> bool:
    cells = _filled(row)
    return width > 1 and len(cells) == 1 and is_wordy(cells)


def find_table(rows: list[Row], lines: list[int], dimensions: tuple[str, ...]) -> Columns:
    """Pick the header and the data out of a file's rows, given each row's line number."""
    kept = [at for at, row in enumerate(rows) if row and (str(row[0]).strip() or _filled(row))]
    rows, lines = [rows[at] for at in kept], [lines[at] for at in kept]
    if not rows:
        raise BayesdaError("The file is empty. It needs a header row and rows of data.")
    if max(map(len, rows)) > MAX_COLUMNS:
        raise BayesdaError(f"The file has more than the limit of {MAX_COLUMNS:,} columns.")
    top, has_units = _find_header(rows, dimensions)
    header = rows[top]
    names = _names(header, rows[top - 1] if top else [])
    notes = [f"The header is on line {lines[top]}; the text above it is skipped."] if top else []
    start, stop = top + 1 + has_units, len(rows)

    width = len(_filled(header))
    while stop > start and _is_remark(rows[stop - 1], width):
        stop -= 1
    if stop < len(rows):
        notes.append(f"The text from line {lines[stop]} on is skipped.")
    body = _data_rows(rows, lines, range(start, stop), rows[top:start], notes)
    for at in body:
        if len(rows[at]) > len(names) and _filled(rows[at][len(names) :]):
            if all(len(rows[other]) == len(names) + 1 for other in body) and _counts(rows, body):
                names.insert(0, "")  # R writes row names with no header
                break
            raise BayesdaError(
                f"Line {lines[at]} has {len(rows[at])} cells, but the header has {len(names)}. "
                "Name every column, and quote any cell that holds the separator."
            )
    short = [lines[at] for at in body if len(rows[at]) < width]
    if short:
        warn(f"Line {short[0]} has fewer cells than the header; the last ones count as missing.")

    cells: list[Row] = list(zip_longest(*(rows[at] for at in body), fillvalue=""))
    cells += [("",) * len(body)] * (len(names) - len(cells))
    units = [label(cell) for cell in rows[top + 1]] if has_units else []
    units += [""] * len(names)
    used = [at for at, name in enumerate(names) if name or _filled(cells[at])]
    return Columns(
        [names[at] or f"column {at + 1}" for at in used],
        [cells[at] for at in used],
        [_row_unit(units[at], names[at], cells[at], dimensions) for at in used],
        np.array([lines[at] for at in body], dtype=np.int64),
        notes=notes,
    )


def _counts(rows: list[Row], body: list[int]) -> bool:
    return all(str(rows[at][0]) == str(count) for count, at in enumerate(body, 1))


def _row_unit(text: str, name: str, cells: Row, dimensions: tuple[str, ...]) -> str | None:
    """Take a cell of the row of units. Over a column of labels it is a caption, such as Units."""
    if re.fullmatch(r"\[.*\]|\([^()]*(?:\([^()]*\)[^()]*)*\)", text):
        text = text[1:-1].strip()
    if not text or (len(cells) and not any(map(is_number, cells[:HEAD]))):
        return None
    return None if text == "-" and split_header(name, dimensions)[1] else text


def _data_rows(
    rows: list[Row], lines: list[int], span: range, heading: list[Row], notes: list[str]
) -> list[int]:
    """Leave out comments, repeats of the header, and totals."""
    body, totals = [], []
    for at in span:
        row = rows[at]
        first = _filled(row)[0] if row[0] == "" else row[0]
        if isinstance(first, str) and not first[0].isdigit():
            if row in heading or (first[0] == "#" and len(_filled(row)) == 1 and is_wordy(row)):
                continue
            if _SUMMARY.fullmatch(first.strip()):
                totals.append(at)
        body.append(at)
    if 2 * len(totals) > len(body):
        return body  # then "mean" is a label of the data
    if totals:
        listed = ", ".join(f"{lines[at]} ({label(_filled(rows[at])[0])!r})" for at in totals[:5])
        notes.append(f"Left out as a summary of other rows: line {listed}.")
        warn(notes[-1])
    return sorted(set(body) - set(totals))
