"""Find the table in a grid of cells: past titles, under a row of units, and short of totals."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice, takewhile, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from bayesda.data.cells import is_missing, is_number, label
from bayesda.errors import BayesdaError, warn
from bayesda.reading.grid import HEAD, Grid
from bayesda.reading.headers import Column, is_unit, split_header, tidy

_RUN = 50  # this many rows of data in a row show what the data are like
_VARIABLES = set("HLMPSTty")  # units too, but more often names
_COMMENT = r"(?:#+|//|% )"
_RULE = r"[-=_+*|:\s]{3,}"
_SUMMARY = re.compile(
    r"(?i)(?:sub-?|.{0,30} )?totals?(?:[ :(].{0,30})?|(?:sum|summe|gesamt|mean|average|avg"
    r"|mittelwert|median|std|stdev|std\.? ?dev|standard deviation)[ :.]*(?:\(.*\)|of .*)?"
)
# These may label data too, so they count only beside one of the above, at the end of a table.
_STATISTIC = re.compile(
    r"(?i)(?:s\.? ?[de]|sem|st(?:d|andard)?\.? ?(?:err(?:or)?|deviation)|var(?:iance)?|cov|cv|rsd"
    r"|(?:min|max)(?:imum)?|range|count|n|σ)[ :.%]*(?:\(.*\))?"
)
# A quick test that passes the first cell of every row that may be no data.
_ODD = r"(?i)^(?:$|[#%/]|[-=_+*|:]{2}|sum|gesamt|me[ad]|mittel|av|std|standard)|total"
_ASK = "Give the line of the names with header=, and any line of units with unit_row=."


@dataclass(frozen=True)
class Choices:
    """What the user says of a source's layout. `read` describes each."""

    dimensions: tuple[str, ...] = ()
    sheet: str | int | None = None
    header: int | None = None
    unit_row: int | None = None


@dataclass
class Columns:
    """A source's columns, before their headers and cells are interpreted."""

    columns: list[Column]
    lines: np.ndarray | None = None
    points: bool = True  # whether 1.234 is a decimal fraction if nothing shows the mark
    notes: list[str] = field(default_factory=list)


def _filled(row: Iterable[Any]) -> list[str]:
    return [text for text in map(label, row) if text]


def _uncommented(cell: Any) -> str:
    return re.sub(r"^(?:#+|//|%(?= .*[\])]$))\s*(?=\S)", "", tidy(label(cell)))


def unit_text(cell: Any) -> str:
    """Take a cell of a row of units out of its brackets."""
    text = _uncommented(cell)
    is_enclosed = re.fullmatch(r"\[.*\]|\([^()]*(?:\([^()]*\)[^()]*)*\)", text)
    return text[1:-1].strip() if is_enclosed else text


class _Top:
    """The first rows of a grid, each judged by its cells in the columns that hold numbers."""

    def __init__(self, grid: Grid, choices: Choices) -> None:
        self.grid, self.choices = grid, choices
        every = np.arange(len(grid.lines))
        self.rows = grid.rows(every[: HEAD + max(choices.header or 0, choices.unit_row or 0)])
        self.is_number = cache(lambda cell: is_number(cell, choices.dimensions))
        # The last rows show which columns hold numbers, as no preamble can mislead there.
        ending = reversed(self.rows + grid.rows(every[len(self.rows) :][-2 * _RUN :]))
        sample = list(islice((row for row in ending if any(map(self.is_number, row))), _RUN))
        numbers = np.array([list(map(self.is_number, row)) for row in sample], ndmin=2)
        present = np.array([[not is_missing(cell) for cell in row] for row in sample], ndmin=2)
        full = 2 * numbers.sum(axis=1) > numbers.sum(axis=1).max()
        self.numeric = np.flatnonzero(2 * numbers[full].sum(0) > present[full].sum(0)).tolist()
        self.width = int(np.sum(present[full].any(axis=0)))

    def count(self, at: int) -> tuple[int, int]:
        """Count the numbers and the words that a row has in the numeric columns."""
        cells = [self.rows[at][c] for c in self.numeric if not is_missing(self.rows[at][c])]
        numbers = sum(map(self.is_number, cells))
        return numbers, len(cells) - numbers

    def size(self, at: int) -> int:
        """Count a row's cells. pandas leaves the first name blank, over its index."""
        return 1 + len(_filled(self.rows[at][1:]))

    def is_blank(self, at: int) -> bool:
        return all(re.fullmatch(_RULE, cell) for cell in _filled(self.rows[at]))

    def is_comment(self, at: int) -> bool:
        first = label(self.rows[at][0])
        return bool(re.match(_COMMENT, first)) and first != "#" and not is_missing(first)

    def is_units(self, at: int) -> bool:
        """Whether most of a row's cells over the numbers are units. Alone, 1 and - are data."""
        cells = _filled(self.rows[at][column] for column in self.numeric)
        if set(cells) <= {"-", "1"} or any(self.is_number(c) and c != "1" for c in cells):
            return set(cells) == {"-"} and len(cells) == len(self.numeric)
        words = [cell for cell in cells if cell not in ("-", "1")]
        likely = [cell for cell in words if cell not in _VARIABLES]
        known = [c[0] in "[(" or is_unit(unit_text(c), self.choices.dimensions) for c in likely]
        return 2 * sum(known) >= len(words)

    def stated_units(self, at: int) -> int:
        """Count the names in a row that carry a unit."""
        cells = [label(self.rows[at][column])[:300] for column in self.numeric]
        plain = [cell for cell in cells if "[" not in cell and "]" not in cell]
        bracketed = sum(bool(re.match(r"[^\[]+\[.*\]", cell)) for cell in cells)
        return bracketed + sum(bool(split_header(c, self.choices.dimensions).unit) for c in plain)

    def below(self, at: int) -> Iterator[int]:
        """The rows under a row that are not blank."""
        return (other for other in range(at + 1, len(self.rows)) if not self.is_blank(other))

    def units_of(self, at: int) -> int | None:
        """Find the row of units that belongs to a row of names."""
        under = list(takewhile(self.is_units, islice(self.below(at), 2)))
        # Of two such rows, the upper is names, such as "t, V", that only look like units.
        return under[0] if len(under) == 1 and self.size(under[0]) <= self.size(at) + 1 else None

    def doubt(self, positions: Iterable[int]) -> BayesdaError:
        return BayesdaError(f"The header is in doubt: see {self.grid.show(positions)}. {_ASK}")

    def find_names(self) -> int:
        """Find the one row that could be the header, or that clearly outranks the others."""
        if not self.numeric:
            return max(self.below(-1), key=self.size)
        candidates: list[int] = []
        data, run = [], 0
        for at in self.below(-1):
            numbers, words = self.count(at)
            is_units = bool(candidates) and at == self.units_of(candidates[-1])
            run = run + 1 if numbers > words and not is_units and not self.is_comment(at) else 0
            if run:
                data.append(at)
            elif words > numbers and not is_units and self._could_name(at, candidates):
                candidates.append(at)
            if run > _RUN and self.size(at) >= self.width:
                break
        candidates = [at for at in candidates if not data or at < data[-1]]
        if not candidates:
            shown = self.grid.show(islice(self.below(-1), 3))
            raise BayesdaError(
                f"Found no header row above the numbers: see {shown}. Add a row of names, as in "
                "'time [s],radius [m]', or give its line with header=."
            )
        ranks = {at: self._rank(at) for at in candidates}
        best = [at for at in candidates if ranks[at] == max(ranks.values())]
        at = best[-1]
        # Of names, descriptions and units, the descriptions would be taken for the names.
        if at - 1 in ranks and self.size(at - 1) == self.size(at) and not self.stated_units(at):
            best += [] if self.is_comment(at - 1) else [at - 1]
        passed = [row for row in data if row < at and self.size(row) >= max(self.width, 3)]
        if len(best) > 1 or len(passed) > 2:
            raise self.doubt(sorted({*best, *passed[:2]}))
        return at

    def _could_name(self, at: int, earlier: list[int]) -> bool:
        is_setting = label(self.rows[at][0]).endswith((":", "="))
        is_repeat = any(self.rows[at] == self.rows[other] for other in earlier)
        is_repeat |= bool(earlier) and len(set(_filled(self.rows[at]))) == 1 < self.width
        is_wide = self.size(at) >= max(min(self.width, 2), (self.width + 1) // 2)
        return is_wide and not is_setting and not is_repeat

    def _rank(self, at: int) -> tuple[bool, int, bool, bool]:
        """Rank by having units, by width, by being no comment, and by heading what follows."""
        has_units = bool(self.stated_units(at)) or self.units_of(at) is not None
        under = next(self.below(at), at)
        stands_apart = under > at + 1 and not self.count(under)[0] and not self.is_units(under)
        return has_units, min(self.size(at), self.width), not self.is_comment(at), not stands_apart

    def position(self, option: str, line: int) -> int:
        """Find the row on a line that the user gave."""
        at = int(np.searchsorted(self.grid.lines, line, "right")) - 1
        if line > self.grid.lines[-1] or self.is_blank(at):
            raise BayesdaError(f"{option}={line} names an empty line. Lines count from 1.")
        return at


def find_table(grid: Grid, choices: Choices) -> Columns:
    """Pick the header and the data out of a file's cells."""
    top = _Top(grid, choices)
    if next(top.below(-1), None) is None:
        raise BayesdaError("The file is empty. It needs a header row and rows of data.")
    names_at = top.position("header", choices.header) if choices.header else top.find_names()
    units_at = top.units_of(names_at) if choices.unit_row is None else None
    if choices.unit_row:
        units_at = top.position("unit_row", choices.unit_row)
    heading = [names_at] if units_at is None else [names_at, units_at]

    notes = list(grid.notes)
    if any(not top.is_blank(at) for at in range(min(heading))):
        notes.append(f"The header is on line {grid.lines[names_at]}; the text above it is skipped.")
    wordy = takewhile(lambda at: top.count(at)[1] and not top.count(at)[0], top.below(max(heading)))
    if remarks := [at for at in wordy if not top.is_comment(at)]:
        is_settled = choices.header or units_at or top.stated_units(names_at) == len(top.numeric)
        if not is_settled or (not choices.header and any(map(top.is_units, remarks))):
            raise top.doubt(heading + remarks)
        notes.append(f"Skipped as remarks under the header: {grid.show(remarks)}.")
    body = _data_rows(top, heading, max(heading + remarks) + 1, notes)

    names = _names(top, names_at)
    units = [] if units_at is None else list(map(unit_text, top.rows[units_at]))
    is_unbroken = len(body) and body[-1] - body[0] == len(body) - 1  # then nothing is copied
    frame = grid.cells.iloc[slice(body[0], body[-1] + 1) if is_unbroken else body]
    cells = [column for _, column in frame.items()]
    used = [at for at, name in enumerate(names) if name or _texts(cells[at]).any()]
    is_wider = units_at is None and (grid.sizes[body] == grid.sizes[names_at] + 1).all()
    if is_wider and _counts_rows(cells[0]) and not names[used[-1]]:  # as R and pandas print
        names = ["", *names[:-1]]
    else:
        _check_cells(grid, heading, body, {at: names[at] for at in used})
    columns = [
        Column(
            names[at] or f"column {at + 1}",
            cells[at].array if grid.delimiter else cells[at].to_numpy(),
            _row_unit(units[at], names[at], cells[at], top) if units else None,
        )
        for at in used
    ]
    return Columns(columns, grid.lines[body], grid.delimiter != ";", notes)


def _texts(cells: pd.Series) -> pd.Series:
    return cells.astype("str").str.strip()


def _counts_rows(cells: pd.Series) -> bool:
    counts = [str(count) for count in range(len(cells) + 1)]
    return list(_texts(cells)) in (counts[:-1], counts[1:])


def _check_cells(grid: Grid, heading: list[int], body: np.ndarray, names: dict[int, str]) -> None:
    """Refuse rows whose cells could stand under the wrong names."""
    width, needed = grid.sizes[heading[0]], max(names, default=-1) + 1
    rows = np.append(heading[1:], body).astype(int)
    extra = grid.cells.iloc[:, width:needed].iloc[rows].apply(_texts)
    long, short = rows[(extra != "").any(axis=1).to_numpy(bool)], rows[grid.sizes[rows] < needed]
    # Spaces, or runs of tabs, do not show which of a row's cells is the blank one.
    has_gaps = "" in list(names.values())[1:]
    is_aligned = grid.delimiter == " " or (grid.delimiter == "\t" and has_gaps)
    if len(wrong := long if len(long) or not is_aligned else short):
        raise BayesdaError(
            f"Line {grid.lines[wrong[0]]} has {grid.sizes[wrong[0]]} cells, but the header has "
            f"{width}: see {grid.show([heading[0], wrong[0]])}. Name every column, write NA in a "
            "blank cell, and quote any cell that holds the separator. If that is not the header, "
            "give its line with header=."
        )
    if len(short := np.setdiff1d(short, heading)):
        line = grid.lines[short[0]]
        warn(f"Line {line} has fewer cells than the header; the last ones count as missing.")


def _names(top: _Top, at: int) -> list[str]:
    """Take the names, completing blank or repeated ones from the tier above."""
    names = [_uncommented(top.rows[at][0]), *(tidy(label(cell)) for cell in top.rows[at][1:])]
    tier = [label(cell) for cell in top.rows[at - 1][: top.grid.sizes[at]]] if at else []
    if len(_filled(tier)) < 2 or top.count(at - 1)[0] or top.is_comment(at - 1):
        return names
    counts, group, joined = Counter(names), "", []
    for name, upper in zip_longest(names, tier, fillvalue=""):
        group = upper or group
        joined.append(upper if not name else f"{group} {name}" if counts[name] > 1 else name)
    return joined if len(set(joined)) > len(counts) else names


def _row_unit(text: str, name: str, cells: pd.Series, top: _Top) -> str | None:
    """Take a cell of the row of units. Over a column of labels it is a caption, such as Units."""
    is_name = text == name and not is_unit(text)  # a name merged over both rows
    if not text or is_name or not any(map(top.is_number, cells.iloc[:HEAD])):
        return None
    return None if text == "-" and split_header(name, top.choices.dimensions).unit else text


def _data_rows(top: _Top, heading: list[int], start: int, notes: list[str]) -> np.ndarray:
    """Leave out blank rows, comments, repeats of the header, totals and footnotes."""
    grid = top.grid
    leads = _texts(grid.cells[0])  # each row's first cell that is not blank
    for column in grid.cells.columns[1:]:
        if (blank := leads == "").sum() < _RUN:
            break
        leads = leads.mask(blank, _texts(grid.cells[column]))
    repeats = [top.rows[at] for at in heading]
    is_odd = (leads.str.contains(_ODD) | leads.isin(_filled(repeats[0] + repeats[-1]))).to_numpy()
    kept = np.arange(len(leads)) >= start
    odd, totals = np.flatnonzero(is_odd & kept), []
    for at, row in zip(odd, grid.rows(odd), strict=True):
        cells = [cell for cell in _filled(row) if not re.fullmatch(_RULE, cell)]
        if not cells or row in repeats:
            kept[at] = False
        elif re.match(_COMMENT, cells[0]) and not is_missing(cells[0]):
            # Among labels, "#3" is a label.
            kept[at] = 0 not in top.numeric and any(top.is_number(row[c]) for c in top.numeric)
        elif _SUMMARY.fullmatch(cells[0]):
            totals.append(at)

    body = np.flatnonzero(kept)
    if footer := list(takewhile(lambda at: _is_footnote(top, at), body[::-1])):
        notes.append(f"The text from line {grid.lines[footer[-1]]} on is skipped.")
        body = body[: -len(footer)]
    if any(cell.lower() == "total" for row in grid.rows(body[-1:]) for cell in _filled(row)):
        totals.append(body[-1])
    totals = sorted(set(totals) - set(footer))
    block = list(takewhile(lambda at: at in totals or _STATISTIC.fullmatch(leads[at]), body[::-1]))
    if not totals or 2 * len(totals) > len(body) or len(block) == len(body):
        return body  # then "mean" is a label of the data
    if totals[-1] in block:
        totals = sorted({*totals, *block})
    notes.append(f"Left out as a summary of other rows: {grid.show(totals)}.")
    warn(notes[-1])
    return body[~np.isin(body, totals)]


def _is_footnote(top: _Top, at: int) -> bool:
    """Whether a row has words in one place, and no measurement."""
    [row] = top.grid.rows([at])
    words = [cell for cell in _filled(row) if not is_missing(cell) and not top.is_number(cell)]
    is_short = top.grid.sizes[at] < top.width
    has_value = any(top.is_number(row[column]) for column in top.numeric)
    if is_short and top.numeric[0] == 0:
        return label(row[0]) in words
    return top.width > 1 and bool(words) and (is_short or len(_filled(row)) == 1) and not has_value
