"""A file as a grid of cells, from delimited text or from a workbook."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from bayesda.data.cells import is_number, label
from bayesda.errors import BayesdaError
from bayesda.reading.headers import is_unit

MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000
HEAD = 1_000  # the header is looked for in this many rows

_ENDS = 300_000  # bytes at each end of a text that decide its separator
_TWO_WORDS = re.compile(r" (?<=[^\W\d] )[^\W\d]")
_SPACED_CELL = re.compile(
    r'"[^"]*"|[^\s\[(]+(?: ?[\[(][^\])]{0,200}[\])])?|[\[(][^\])]{0,200}[\])]'
)


@dataclass(frozen=True)
class Grid:
    """A file's cells, with ``""`` for a blank, and the line and number of cells of each row."""

    cells: pd.DataFrame
    lines: np.ndarray
    sizes: np.ndarray
    delimiter: str | None = None
    notes: tuple[str, ...] = ()

    def rows(self, positions: Any) -> list[list[Any]]:
        """Return some rows as lists of cells."""
        wanted = np.asarray(positions, dtype=int)
        start, stop = wanted.min(initial=len(self.cells)), wanted.max(initial=0) + 1
        # Picking from a slice spares Arrow joining the pieces of whole columns.
        return self.cells.iloc[start:stop].iloc[wanted - start].to_numpy(object).tolist()

    def show(self, positions: Iterable[Any]) -> str:
        """Quote the first few of some rows, for a message."""
        shown = list(positions)[:5]
        texts = (" | ".join(map(label, row)).rstrip(" |") for row in self.rows(shown))
        pairs = zip(self.lines[shown], texts, strict=True)
        return ", ".join(f"line {line} ({text[:70]!r})" for line, text in pairs)


def check_size(size: int, limit: int, what: str) -> None:
    """Refuse a source that is too large."""
    if size > limit:
        raise BayesdaError(
            f"The data hold {size:,} {what} or more; the limit is {limit:,}. Load the columns that "
            "you need yourself, and pass the DataFrame."
        )


def _from_rows(rows: list[list[Any]], dtype: Any) -> pd.DataFrame:
    width = max(map(len, rows), default=0)
    check_size(width, MAX_COLUMNS, "columns")
    check_size(width * len(rows), MAX_CELLS, "cells")
    return pd.DataFrame([row + [""] * (width - len(row)) for row in rows], dtype=dtype)


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = re.sub(" *± *", "±", line) if "±" in line else line
        if "  " in line and _TWO_WORDS.search(line):
            return re.split(r"\s{2,}", line.strip())
        return _SPACED_CELL.findall(line) if '"' in line else line.split()
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _delimiter(content: bytes) -> tuple[str, int]:
    """Choose the separator that splits both a header and the last rows; count their cells."""
    first = str(content[:_ENDS], "utf-8", "ignore").splitlines()[:HEAD]
    last = [x.strip(" ") for x in str(content[-_ENDS:], "utf-8", "ignore").splitlines()[-HEAD:]]
    last = [x for x in last if re.search(r"\d", x) and not x.startswith(("# ", "% "))][-20:] or last
    for delimiter in "\t;|, ":
        rows = [_cells(line, delimiter) for line in last]
        split = [row for row in rows if len(row) > 1]
        if delimiter == " ":  # "8.3 in" and "1 200" are one cell
            split = [row for row in split if not is_number(" ".join(row))]
        numbers = [row for row in split if any(map(is_number, row))]
        whole = [row for row in rows if len(row) == 1 and re.match(r"[-+.]?\d", row[0])]
        headed = any(delimiter in line and re.search(r"[^\W\deE]", line) for line in first)
        fits = len(numbers) > len(whole) and not (len(whole) > 1 and rows[-2:] == whole[-2:])
        if headed and (fits or (split and len(split) == len(rows))):
            if delimiter == " " and 2 * len(numbers) < len(rows):
                break
            return delimiter, Counter(map(len, reversed(numbers or split))).most_common(1)[0][0]
    # One column, in which a comma is part of the number; or several with no header.
    return "\t" if all(map(is_number, last[-2:])) else ",", 1


def _aligned(line: str, width: int) -> str:
    """Put tabs between the cells of a line that is laid out with spaces."""
    cells = _cells(line, " ")
    if len(cells) == width and not re.search(r'^\s*[#%!/]|["(\[]', line):
        return "\t".join(cells)
    line = re.sub(r"^\s*(?:#+|//|[%!]+(?=\s*\S{2}|\s+\S))\s*", "#", re.sub(" *± *", "±", line))
    ways = [_SPACED_CELL.findall(line), re.split(r"\s{2,}", line.strip())]
    if not re.search(r"[^\W\d] [(\[]", line):  # a name is never parted from its unit
        ways.append(line.split())
    return "\t".join(next((way for way in ways if len(way) == width), ways[0]))


def from_text(content: bytes) -> Grid:
    """Split UTF-8 text into cells."""
    delimiter, width = _delimiter(content)
    check_size(width, MAX_COLUMNS, "columns")
    separator = delimiter.replace(" ", "\t")
    if delimiter == " ":
        content = "\n".join(_aligned(str(x, "utf-8"), width) for x in content.splitlines()).encode()
    ragged: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number - 1] = _cells(row.text, separator)
        return "skip"

    has_quotes, types = b'"' in content, dict.fromkeys(map(str, range(width)), pa.large_string())
    cells = arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(use_threads=False, column_names=list(types), block_size=1 << 21),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=types, check_utf8=False),
    ).to_pandas()
    cells.columns = pd.RangeIndex(width)
    sizes = np.full(len(cells) + len(ragged), width)
    if ragged:
        others = _from_rows(list(ragged.values()), "str").set_axis(list(ragged))
        check_size(others.shape[1] * len(sizes), MAX_CELLS, "cells")
        sizes[others.index] = list(map(len, ragged.values()))
        cells.index = np.delete(np.arange(len(sizes)), others.index)
        cells = pd.concat([cells, others]).sort_index(ignore_index=True).fillna("").astype("str")
    if has_quotes and re.search(b'"(?<=[,;|\t] ")', content):  # Arrow keeps quotes after a space
        cells = cells.apply(lambda column: column.str.replace(r'^ +"(.*)" *$', r"\1", regex=True))
    lines = np.arange(1, len(cells) + 1)
    if has_quotes and len(cells) != content.count(b"\n", 0, -1) + 1:
        for _, column in cells.items():
            breaks = column.str.count("\r\n|\r|\n").to_numpy()
            lines[1:] += breaks.cumsum()[:-1]
            holds_row = column.str.contains(rf"[\r\n][^\r\n]*[{separator}] *[-+.]?\d")
            if len(open_on := lines[holds_row | (breaks > 20)]):
                raise BayesdaError(f"On line {open_on[0]}, a quotation mark is open. Close it.")
    return Grid(cells, lines, sizes, delimiter)


def from_workbook(content: bytes, sheet: str | int | None) -> Grid:
    """Return the cells of one sheet of an xlsx file."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about styles, which are not used
        book = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
        page = _choose_sheet({page.title: page for page in book.worksheets}, sheet)
        check_size(page.max_row * page.max_column, MAX_CELLS, "cells")
        rows = [list(map(_sheet_cell, row)) for row in page.iter_rows()]
        typed = openpyxl.load_workbook(io.BytesIO(content), read_only=True)[page.title]
        typed.reset_dimensions()  # some writers state the extent wrongly
        for cell in (cell for row in typed.iter_rows() for cell in row if cell.data_type == "f"):
            stored = page[cell.coordinate]
            if stored.value is None and stored.data_type == "n":
                raise BayesdaError(
                    f"Cell {cell.coordinate} holds a formula with no stored value. Open the "
                    "workbook in a spreadsheet program and save it, so that it is calculated."
                )
    for block in page.merged_cells.ranges:
        value = rows[block.min_row - 1][block.min_col - 1]
        across = is_number(value) or is_unit(label(value).strip("[]"))  # a title stays in one cell
        for row, column in block.cells if across else block.left:
            rows[row - 1][column - 1] = value
    cells = _from_rows(rows, object)
    note = f"Read the sheet {page.title!r}, of {', '.join(map(repr, book.sheetnames))}."
    lines, sizes = np.arange(1, len(rows) + 1), np.full(len(rows), cells.shape[1])
    return Grid(cells, lines, sizes, notes=(note,) if len(book.worksheets) > 1 else ())


def _choose_sheet(pages: dict[str, Any], sheet: str | int | None) -> Any:
    if isinstance(sheet, int) and 0 <= sheet < len(pages):
        sheet = list(pages)[sheet]
    if sheet is not None:
        if sheet not in pages:
            listed = ", ".join(map(repr, pages))
            raise BayesdaError(f"The workbook has no sheet {sheet!r}. Its sheets are {listed}.")
        return pages[str(sheet)]
    counts = {}  # A cover or a page of notes has few numbers, or none.
    for name, page in pages.items():
        rows = page.iter_rows(max_row=min(page.max_row, HEAD), values_only=True)
        counts[name] = sum(any(map(is_number, row)) for row in rows)
    enough = max(1, min(3, max(counts.values())))
    tables = [name for name, count in counts.items() if count >= enough] or list(pages)[:1]
    if len(tables) > 1:
        raise BayesdaError(
            f"The workbook has data on several sheets: {', '.join(map(repr, tables))}. Choose "
            f"one, as in sheet={tables[0]!r}."
        )
    return pages[tables[0]]


def _sheet_cell(cell: Any) -> Any:
    """Take a cell's value. One shown as 45% is stored as 0.45, unless that % is only text."""
    if isinstance(cell.value, int | float) and "%" in cell.number_format:
        is_scaled = "%" in re.sub(r'"[^"]*"|[\\_*].|\[.*?\]', "", cell.number_format)
        return f"{cell.value * 100:.14e}%" if is_scaled else cell.value
    return "" if cell.value is None else cell.value
