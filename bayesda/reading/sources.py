"""Get raw columns out of files and in-memory objects."""

import csv
import io
import os
import re
import sys
import warnings
import zipfile
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesda.data.cells import is_missing, is_number, label
from bayesda.data.units import is_quantity
from bayesda.errors import BayesdaError
from bayesda.reading.headers import is_unit
from bayesda.reading.layout import HEAD, Columns, Row, find_table, is_wordy

MAX_FILE_BYTES = 250_000_000
MAX_CELLS = 100_000_000

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SPACED_CELL = re.compile(
    r'"[^"]*"|[^\s\[(]+(?: ?[\[(][^\])]{0,200}[\])])?|[\[(][^\])]{0,200}[\])]'
)


def load_columns(source: Any, sheet: str | int | None, dimensions: tuple[str, ...]) -> Columns:
    """Get the columns of a path, a DataFrame, an xarray Dataset or a mapping."""
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source).expanduser(), sheet, dimensions)
    if sheet is not None:
        raise BayesdaError("sheet= applies only to an xlsx file.")
    if isinstance(source, pd.Series):
        source = source.to_frame()
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    if "xarray" in sys.modules and isinstance(source, sys.modules["xarray"].Dataset):
        return _from_dataset(source)
    if isinstance(source, Mapping):
        return _from_pairs([(str(name), values, None) for name, values in source.items()])
    raise BayesdaError(
        f"Cannot read data from a {type(source).__name__}. Give a path, a DataFrame, an xarray "
        "Dataset, or a dict such as {'time [s]': [1, 2]}."
    )


def _from_pairs(entries: list[tuple[str, Any, Any]]) -> Columns:
    """Take (header, values, unit) triples, and broadcast the single values."""
    columns = Columns([], [], [])
    for header, values, unit in entries:
        if isinstance(values, pd.Series) and hasattr(values.dtype, "units"):
            values = values.array.quantity  # pint-pandas
        if is_quantity(values):
            values, unit = values.magnitude, values.units
        columns.headers.append(header)
        columns.cells.append(_as_array(header, values))
        columns.units.append(unit)
    lengths = {h: len(c) for h, c in zip(columns.headers, columns.cells, strict=True) if c.ndim}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{header!r} has {count}" for header, count in lengths.items())
        raise BayesdaError(f"The columns differ in length: {listed}. Give each one value a row.")
    count = max(lengths.values(), default=1)
    columns.cells = [np.broadcast_to(cells, count) for cells in columns.cells]
    return columns


def _as_array(header: str, values: Any) -> np.ndarray:
    if isinstance(values, pd.Series | pd.Index):
        nullable = not isinstance(values.dtype, np.dtype) and values.dtype.kind in "iufb"
        array = values.to_numpy(float, na_value=np.nan) if nullable else values.to_numpy()
    elif isinstance(values, list | tuple) and not set(map(type, values)) <= {int, float}:
        array = np.fromiter(values, dtype=object, count=len(values))
    elif np.ma.isMaskedArray(values):
        gap: Any = np.nan if values.dtype.kind in "iuf" else None
        array = np.where(values.mask, gap, values.data)
    else:
        array = np.asarray(values)
    first: Any = array.flat[0] if array.size else None
    nested = isinstance(first, list | tuple | set | Mapping) or np.ndim(first) > 0
    if array.ndim > 1 or array.dtype.kind in "cV" or nested:
        raise BayesdaError(f"Column {header!r} must hold one real number or label a row.")
    return array


def _from_frame(frame: pd.DataFrame) -> Columns:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    units: list[str | None] = [None] * frame.shape[1]
    if len(frame) > 1:  # pandas reads a file's row of units as the first row of data
        first, second = ([label(c) * (not is_missing(c)) for c in frame.iloc[at]] for at in (0, 1))
        numeric = [is_number(cell) for cell in second]
        over = [cell for cell, keep in zip(first, numeric, strict=True) if keep and cell]
        if over and is_wordy(first) and all(is_unit(cell.strip("[]")) for cell in over):
            units = [
                c.strip("[]") if c and n else None for c, n in zip(first, numeric, strict=True)
            ]
            frame = frame.iloc[1:]
    entries = []
    for (header, values), unit in zip(frame.items(), units, strict=True):
        if isinstance(header, tuple):  # (name, unit), from header=[0, 1] or pint-pandas
            *names, unit = (re.sub(r"^Unnamed: .*|^No Unit$", "", str(part)) for part in header)
            header, unit = " ".join(names), unit.strip("[] ") or None
        entries.append((str(header), values, unit))
    return _from_pairs(entries)


def _from_dataset(dataset: Any) -> Columns:
    """Make a row of each point of the grid. Coordinates are columns too."""
    sizes = dict(dataset.sizes)
    entries = []
    for name, variable in dataset.variables.items():
        if variable.ndim:
            variable = variable.set_dims(sizes).transpose(*sizes)
        values = variable.data if is_quantity(variable.data) else variable.values
        values = values.reshape(-1) if variable.ndim else values
        entries.append((str(name), values, variable.attrs.get("units")))
    return _from_pairs(entries)


def _check_size(path: Path, size: int, limit: int, what: str) -> None:
    if size > limit:
        raise BayesdaError(
            f"{path} holds {size:,} {what}; the limit is {limit:,}. Load the columns that you need "
            "yourself, and pass the DataFrame."
        )


def _from_file(path: Path, sheet: str | int | None, dimensions: tuple[str, ...]) -> Columns:
    try:
        _check_size(path, path.stat().st_size, MAX_FILE_BYTES, "bytes")
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        if isinstance(error, BayesdaError):
            raise
        reason = getattr(error, "strerror", error)
        raise BayesdaError(f"Cannot open {str(path)[:300]!r}: {reason}. Check the path.") from None
    _check_size(path, len(content), MAX_FILE_BYTES, "bytes")  # a pipe has no size beforehand
    if content.startswith(b"PK\x03\x04"):
        return _from_workbook(path, content, sheet, dimensions)
    if sheet is not None:
        raise BayesdaError(f"sheet= applies only to an xlsx file, which {path} is not.")
    if content.startswith(b"PAR1"):
        return _from_parquet(path, content)
    return _from_text(path, content, dimensions)


def _from_parquet(path: Path, content: bytes) -> Columns:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        _check_size(path, file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS, "cells")
        frame = file.read().to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise BayesdaError(f"Cannot read {path} as Parquet: {error} Save it again.") from None
    return _from_frame(frame)


def _from_workbook(
    path: Path, content: bytes, sheet: str | int | None, dimensions: tuple[str, ...]
) -> Columns:
    sheets = _read_sheets(path, content)
    if isinstance(sheet, int) and 0 <= sheet < len(sheets):
        sheet = list(sheets)[sheet]
    listed = ", ".join(map(repr, sheets))
    if sheet is not None and sheet not in sheets:
        raise BayesdaError(f"{path} has no sheet {sheet!r}. Its sheets are {listed}.")
    if sheet is None:
        # A cover or a page of notes has few numbers, or none.
        counts = {
            name: sum(any(map(is_number, row)) for row in rows[:HEAD])
            for name, rows in sheets.items()
        }
        enough = max(1, min(3, max(counts.values())))
        tables = [name for name, count in counts.items() if count >= enough] or list(sheets)[:1]
        if len(tables) > 1:
            raise BayesdaError(
                f"{path} has data on several sheets: {', '.join(map(repr, tables))}. Choose one, "
                f"as in sheet={tables[0]!r}."
            )
        sheet = tables[0]
    rows = sheets[str(sheet)]
    columns = find_table(rows, list(range(1, len(rows) + 1)), dimensions)
    if len(sheets) > 1:
        columns.notes.append(f"Read the sheet {sheet!r}, of {listed}.")
    return columns


def _read_sheets(path: Path, content: bytes) -> dict[str, list[Row]]:
    import openpyxl

    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        _check_size(path, unpacked, MAX_FILE_BYTES, "bytes unpacked")
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not used
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets: dict[str, list[Row]] = {}
            for page in book.worksheets:
                page.reset_dimensions()  # some writers state the extent wrongly
                rows = [list(map(_sheet_cell, row)) for row in page.iter_rows()]
                width = max(map(len, rows), default=0)
                _check_size(path, width * len(rows), MAX_CELLS, "cells")
                sheets[page.title] = [row + [""] * (width - len(row)) for row in rows]
            return sheets
    except BayesdaError:
        raise
    except Exception as error:  # a damaged workbook raises errors of many unrelated types
        raise BayesdaError(
            f"Cannot read {path} as xlsx ({error}). Save it as xlsx or CSV."
        ) from None


def _sheet_cell(cell: Any) -> Any:
    """Take a cell's value. One shown as 45% is stored as 0.45, and must not be scaled twice."""
    if isinstance(cell.value, int | float) and re.search(r'(?<!["\\])%', cell.number_format or ""):
        return f"{cell.value * 100:.14e}%"
    return "" if cell.value is None else cell.value


def _from_text(path: Path, content: bytes, dimensions: tuple[str, ...]) -> Columns:
    from charset_normalizer import from_bytes

    decoded = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0).best()
    text = str(decoded).lstrip("\ufeff").rstrip("\x1a")
    if decoded is None or "\0" in text:
        raise BayesdaError(f"{path} is not CSV text, xlsx or Parquet. Save it as one of these.")
    lines: list[int] = []
    rows: list[Row] = []
    try:
        delimiter = _delimiter(text)
        if delimiter == " ":
            rows = [[c.strip('"') for c in _SPACED_CELL.findall(x)] for x in text.splitlines()]
            rows = [row[1:] if row[:1] == ["#"] and len(row) > 1 else row for row in rows]
            lines = list(range(1, len(rows) + 1))
        else:
            reader, line = _reader(text, delimiter), 1
            for row in reader:
                rows.append(row)
                lines.append(line)
                line = reader.line_num + 1
                if line > lines[-1] + 5:
                    raise csv.Error("a quotation mark is not closed")
    except csv.Error as error:
        place = lines[-1] if lines else 1
        raise BayesdaError(f"Cannot read {path} from line {place}: {error}. Correct it.") from None
    columns = find_table(rows, lines, dimensions)
    columns.points = delimiter != ";"
    return columns


def _reader(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _delimiter(text: str) -> str:
    """Choose the separator that splits both a header and most rows. Commas come last."""
    start = text[:200_000]
    for delimiter in "\t;|,":
        rows = [row for row in islice(_reader(start, delimiter), HEAD) if any(row)]
        split = [row for row in rows if len(row) > 1]
        unsplit = [row for row in rows if len(row) == 1 and re.match(r"\s*[-+.\d]", row[0])]
        if len(split) <= max(len(unsplit), len(rows) > 1) or not any(map(is_wordy, split)):
            continue
        if delimiter == "," or any(map(is_number, split[-1])) or len(split) == len(rows):
            return delimiter
    spaced = [line.split() for line in start.splitlines()[:HEAD]]
    several = sum(len(cells) > 1 and not is_number(" ".join(cells)) for cells in spaced)
    numbers = sum(sum(map(is_number, cells)) > 1 for cells in spaced)
    if several > 1 and 2 * numbers >= several:
        return " "
    # One column, in which a comma is part of the number; or several with no header.
    return "\t" if all(is_number(" ".join(cells)) for cells in spaced[1:][-2:] if cells) else ","
