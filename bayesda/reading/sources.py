"""Get raw columns out of files and in-memory objects."""

import bz2
import gzip
import io
import json
import lzma
import math
import os
import re
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesda.data.cells import is_missing, is_number
from bayesda.data.foreign import is_quantity, split_quantity
from bayesda.errors import BayesdaError
from bayesda.reading import grid
from bayesda.reading.headers import Column, is_unit
from bayesda.reading.layout import Choices, Columns, find_table, unit_text

MAX_FILE_BYTES = 1_000_000_000

_ENCODINGS = ["utf-8", "windows-1252"]
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_FORMATS = {
    "xlsx": rb"PK\x03\x04",
    "Parquet": rb"PAR1",
    "netCDF": rb"\x89HDF|CDF[\x01\x02]",
    "JSON": rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*"',
}


def load_columns(source: Any, choices: Choices) -> Columns:
    """Get the columns of a path, a table of another package, an xarray Dataset or a mapping."""
    if isinstance(source, str | os.PathLike):
        return _from_file(source, choices)
    _refuse_layout(choices, "data in memory")
    is_records = isinstance(source, list) and all(isinstance(row, Mapping) for row in source)
    is_structured = isinstance(source, np.ndarray) and source.dtype.names
    if is_records or is_structured or isinstance(source, pd.Series):
        source = pd.DataFrame(source)
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    if _is_xarray(source, "Dataset"):
        return _from_dataset(source)
    if isinstance(source, Mapping) or hasattr(source, "colnames"):  # the latter is astropy's
        return _from_mapping(source)
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        return _from_frame(pa.table(source).to_pandas())
    raise BayesdaError(
        f"Cannot read data from a {type(source).__name__}. Give a path, a DataFrame, an xarray "
        "Dataset, or a dict such as {'time [s]': [1, 2]}."
    )


def _refuse_layout(choices: Choices, kind: str) -> None:
    if choices.sheet is not None:
        raise BayesdaError(f"sheet= applies only to an xlsx file, not to {kind}.")
    if kind != "text" and (choices.header or choices.unit_row):
        raise BayesdaError(f"header= and unit_row= apply only to text and xlsx, not to {kind}.")


def _is_xarray(value: Any, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("xarray"), kind, ()))


def _from_mapping(source: Any) -> Columns:
    """Match the rows of labelled arrays by their labels, as pandas does."""
    columns, indexes = [], {}
    for key in list(source.keys()):
        header, values = str(key), source[key]
        unit = getattr(values, "attrs", {}).get("units")
        if isinstance(values, pd.Series):
            indexes[header] = values.index
        elif _is_xarray(values, "DataArray"):
            if values.ndim == 1 and values.dims[0] in values.indexes:
                indexes[header] = values.indexes[values.dims[0]]
            values = values.data
        columns.append(_column(header, values, unit))
    first, *others = indexes.values() or [pd.Index([])]
    if all(first.equals(other) for other in others):
        return _broadcast(columns)
    is_labelled = all(column.header in indexes for column in columns if column.cells.ndim)
    if not (is_labelled and all(i.is_unique and i.isin(first).any() for i in indexes.values())):
        raise BayesdaError(
            f"The indexes of {', '.join(map(repr, indexes))} differ, and the rows cannot all be "
            "matched by label. Give every column the same index, or pass plain arrays."
        )
    labels = first.append(others).unique()
    for at, (header, cells, unit) in enumerate(columns):
        if header in indexes:
            columns[at] = _column(header, pd.Series(cells, indexes[header]).reindex(labels), unit)
    return _broadcast(columns)


def _broadcast(columns: list[Column]) -> Columns:
    """Repeat each single value down its column."""
    lengths = {header: len(cells) for header, cells, _ in columns if cells.ndim}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{header!r} has {count}" for header, count in lengths.items())
        raise BayesdaError(f"The columns differ in length: {listed}. Give each one value a row.")
    count = max(lengths.values(), default=1)
    return Columns([c._replace(cells=np.broadcast_to(c.cells, count)) for c in columns])


def _column(header: str, values: Any, unit: Any) -> Column:
    """Take any kind of array, with the unit that it carries or else `unit`."""
    if isinstance(values, pd.Series) and hasattr(values.dtype, "units"):
        values = values.array.quantity  # pint-pandas
    if is_quantity(values):
        values, unit = split_quantity(values)
    if isinstance(values, pd.Series | pd.Index):
        nullable = not isinstance(values.dtype, np.dtype) and values.dtype.kind in "iufb"
        array = values.to_numpy(float, na_value=np.nan) if nullable else values.to_numpy()
    elif isinstance(values, list | tuple) and not set(map(type, values)) <= {int, float}:
        array = np.fromiter(values, dtype=object, count=len(values))
    elif isinstance(values, np.ndarray) and hasattr(values, "mask"):
        gap: Any = np.nan if values.dtype.kind in "iuf" else None
        array = np.where(values.mask, gap, np.asarray(getattr(values, "unmasked", values)))
    else:
        array = np.asarray(values)
    first: Any = array.flat[0] if array.size else None
    nested = isinstance(first, list | tuple | set | Mapping) or np.ndim(first) > 0
    if array.ndim > 1 or array.dtype.kind in "cV" or nested:
        raise BayesdaError(f"Column {header!r} must hold one real number or label a row.")
    return Column(header, array, unit)


def _from_frame(frame: pd.DataFrame) -> Columns:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    units: list[str | None] = [None] * frame.shape[1]
    if len(frame) > 1:  # pandas reads a file's row of units as the first row of data
        found = [
            unit_text(top) if is_number(under) and not is_missing(top) else None
            for top, under in zip(frame.iloc[0], frame.iloc[1], strict=True)
        ]
        if any(found) and all(is_unit(text) and not is_number(text) for text in found if text):
            units, frame = found, frame.iloc[1:]
    columns = []
    for (header, values), unit in zip(frame.items(), units, strict=True):
        if isinstance(header, tuple):  # (name, unit), from header=[0, 1] or pint-pandas
            *names, unit = (re.sub(r"^Unnamed: .*|^No Unit$", "", str(part)) for part in header)
            header, unit = " ".join(names), unit_text(unit) or None
        columns.append(_column(str(header), values, unit))
    return _broadcast(columns)


def _from_dataset(dataset: Any) -> Columns:
    """Make a row of each point of the grid. Coordinates are columns too, but not their bounds."""
    bounds = [variable.attrs.get("bounds", "") for variable in dataset.variables.values()]
    dataset = dataset.drop_vars(bounds, errors="ignore")
    sizes = dict(dataset.sizes)
    grid.check_size(math.prod(sizes.values()) * len(dataset.variables), grid.MAX_CELLS, "cells")
    columns = []
    for name, variable in dataset.variables.items():
        if variable.ndim:
            variable = variable.set_dims(sizes).transpose(*sizes)
        values = variable.data if is_quantity(variable.data) else variable.values
        values = values.reshape(-1) if variable.ndim else values
        columns.append(_column(str(name), values, variable.attrs.get("units")))
    return _broadcast(columns)


def _read_all(stream: IO[bytes]) -> bytes:
    """Read a stream in pieces, because a pipe or a compressed file does not tell its size."""
    content = io.BytesIO()
    while content.write(stream.read(1 << 20)):
        grid.check_size(content.tell(), MAX_FILE_BYTES, "bytes")
    return content.getvalue()


def _from_file(path: str | os.PathLike[str], choices: Choices) -> Columns:
    kind, name = "a file", "standard input" if path == "-" else repr(os.fspath(path)[:300])
    try:
        if path == "-":
            content = _read_all(sys.stdin.buffer)
        else:
            with Path(path).expanduser().open("rb") as file:
                content = _read_all(file)
        for start, module in _COMPRESSIONS.items():
            if content.startswith(start):
                kind = module.__name__
                content = _read_all(module.open(io.BytesIO(content)))
        kind = next((key for key, start in _FORMATS.items() if re.match(start, content)), "text")
        kind = "JSON" if str(path).lower().endswith(".json") else kind
        if kind != "xlsx":
            _refuse_layout(choices, kind)
        if kind in ("text", "JSON"):
            content = _as_utf8(content, name)
        found = _parse(content, kind, choices)
    except (BayesdaError, MemoryError):
        raise
    except Exception as error:  # damaged files raise errors of many unrelated types
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        if kind == "a file":
            raise BayesdaError(f"Cannot open {name}: {reason}. Check the path.") from None
        raise BayesdaError(f"Cannot read {name} as {kind} ({reason}). Save it again.") from error
    del content
    return find_table(found, choices) if isinstance(found, grid.Grid) else found


def _as_utf8(content: bytes, name: str) -> bytes:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(content or b"\n", user_encodings=_ENCODINGS).unicode_markup or ""
    if "\0" in text:
        raise BayesdaError(
            f"{name} holds a NUL byte, so it is not CSV text, nor is it xlsx, Parquet, JSON or "
            "netCDF. Save it as one of these, with text in UTF-8."
        )
    return (text.rstrip("\x1a") or "\n").encode()


def _parse(content: bytes, kind: str, choices: Choices) -> grid.Grid | Columns:
    if kind == "text":
        return grid.from_text(content)
    if kind == "xlsx":
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        if not any(part.filename.startswith("xl/") for part in parts):
            raise BayesdaError("The file is a zip archive or ods. Unpack it, or save it as xlsx.")
        grid.check_size(sum(part.file_size for part in parts), MAX_FILE_BYTES, "bytes unpacked")
        return grid.from_workbook(content, choices.sheet)
    if kind == "Parquet":
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(io.BytesIO(content))
        grid.check_size(file.metadata.num_rows * file.metadata.num_columns, grid.MAX_CELLS, "cells")
        return _from_frame(file.read().to_pandas())
    if kind == "netCDF":
        import xarray as xr

        engine = "scipy" if content.startswith(b"CDF") else "h5netcdf"
        with xr.open_dataset(io.BytesIO(content), engine=engine, decode_timedelta=False) as dataset:
            return _from_dataset(dataset)
    return _from_json(content)


def _from_json(content: bytes) -> Columns:
    """Read a list of records, a record on each line, or an object of columns."""
    if re.match(rb"\s*\{.*\}\s*\n\s*\{", content):
        content = b"[%s]" % b",".join(line for line in content.splitlines() if line.strip())
    found = json.loads(content)
    if isinstance(found, dict):
        tables = [v for v in found.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        if {"columns", "data"} <= found.keys():
            return _from_frame(pd.DataFrame(found["data"], columns=found["columns"]))
        if all(key.isdigit() and isinstance(row, dict) for key, row in found.items()):
            tables = [list(found.values())]  # records under their numbers
        if len(tables) != 1:
            return _from_frame(pd.DataFrame(found))
        found = tables[0]
    return _from_frame(pd.json_normalize(found))
