"""An immutable table of measurements with units."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesda.data.cells import label
from bayesda.data.units import Unit, parse_unit
from bayesda.errors import BayesdaError, warn

_ROUNDING = 1e-12  # relative spread that arithmetic alone can leave in a constant column
_LISTED = 8


def _plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


@dataclass(frozen=True)
class Constant:
    """A quantity that is the same in every row, with its value in its own unit."""

    value: float
    unit: Unit

    @property
    def si(self) -> float:
        """The value in SI."""
        return float(self.unit.to_si(self.value))

    def __str__(self) -> str:
        return f"{self.value:.12g} {self.unit}".strip()


@dataclass(frozen=True)
class Lookup:
    """A constant with one value, in its column's unit, for each category of the column `by`."""

    by: str
    values: Mapping[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Measurements with units. Make one with `read`.

    Attributes
    ----------
    columns
        Read-only arrays by name: floats in the units as read, or text with None for a gap.
    units
        The unit of every numeric column and constant.
    constants
        The quantities that are the same in every row.
    rows
        Each row's position, from 0, among the source's data rows.
    lines
        Each row's line in the file, from 1; None if the source has no lines.
    notes
        How the source was understood.
    recipes
        How each derived column was made: an expression, or a `Lookup`.
    dimensions
        The base dimensions that the user declared.
    errors
        For each column whose standard errors the source gives, the column that holds them. That
        one has the same dimension; if it is in %, the errors are relative.
    sides
        For the response of a fitted regression, if it has limits: each row's side, as in `bounds`.
    """

    columns: Mapping[str, np.ndarray]
    units: Mapping[str, Unit]
    constants: Mapping[str, Constant]
    rows: np.ndarray
    lines: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    recipes: Mapping[str, str | Lookup] = field(default_factory=dict)
    dimensions: tuple[str, ...] = ()
    errors: Mapping[str, str] = field(default_factory=dict)
    sides: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for array in (*self.columns.values(), self.rows, self.lines):
            if array is not None:
                array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (name in self.columns or name in self.constants)

    def __getitem__(self, name: str) -> np.ndarray:
        """A column or a constant, one value a row, in its unit as read."""
        self.require(name)
        if name in self.constants:
            return np.broadcast_to(self.constants[name].value, len(self))
        return self.columns[name]

    def __repr__(self) -> str:
        frame = self.frame.rename(columns=self.header).set_axis(self.rows)
        constants = [f"{name} = {constant}" for name, constant in self.constants.items()]
        title = f"Table of {len(self):,} {_plural('row', len(self))}"
        return "\n".join([title, frame.to_string(max_rows=10), *constants, *self.notes])

    @property
    def frame(self) -> pd.DataFrame:
        """A copy of the columns, under plain names and in the units as read."""
        return pd.DataFrame(dict(self.columns), index=pd.RangeIndex(len(self)))

    @property
    def numeric(self) -> tuple[str, ...]:
        """The names of the numeric columns, without the constants."""
        return tuple(name for name in self.columns if name in self.units)

    def header(self, name: str) -> str:
        """Write ``name [unit]``, or the name alone if there is no unit."""
        text = str(self.units.get(name, ""))
        return f"{name} [{text}]" if text and not name.endswith("]") else name

    def parse_unit(self, text: Any) -> Unit:
        """Read a unit that may use this table's declared dimensions."""
        return parse_unit(text, self.dimensions)

    def require(self, name: str) -> None:
        """Refuse a name that is neither a column nor a constant."""
        if name in self:
            return
        known = [*self.columns, *self.constants]
        folded = {other.lower(): other for other in known}
        wanted = str(name).lower()
        close = difflib.get_close_matches(wanted.partition("[")[0].strip(), folded, n=2)
        close = close or [other for other in folded if other.startswith(wanted + " ")][:2]
        hint = f" Did you mean {' or '.join(repr(folded[c]) for c in close)}?" if close else ""
        listed = ", ".join(map(repr, known[:40])) + (", ..." if len(known) > 40 else "")
        raise BayesdaError(
            f"There is no column or constant {name!r}.{hint} The data have {listed}."
        )

    def si(self, name: str) -> np.ndarray:
        """A column or a constant in SI, as floats, with NaN for a gap. Do not write to it."""
        if name in self and name in self.constants:
            return np.broadcast_to(self.constants[name].si, len(self))
        if self[name].dtype != object:
            return self.units[name].to_si(self.columns[name])
        values, sides = self.bounds(name)
        if sides.any():
            raise BayesdaError(
                f"Column {name!r} holds limits such as {self[name][sides != 0][0]!r}, at "
                f"{self.describe_rows(sides != 0)}. Only a model's response may hold limits: "
                "remove those rows or leave the column out."
            )
        return values

    def bounds(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A column in SI, with -1 for each cell like ``<0.6``, +1 for ``>5``, and 0 otherwise."""
        cells = self[name]
        if cells.dtype != object:
            return self.si(name), self.sides.get(name, np.zeros(len(self), dtype=np.int8))
        text = pd.Series(cells, dtype="str")
        numbers = text.str.replace(r"^[<>]=?", "", regex=True)
        unread = (pd.to_numeric(numbers, errors="coerce").isna() & text.notna()).to_numpy()
        if unread.any():
            raise BayesdaError(
                f"Column {name!r} must hold numbers, but has {cells[unread][0]!r:.60} at "
                f"{self.describe_rows(np.flatnonzero(unread)[:1])}. Correct or empty the cell, "
                "or leave the column out."
            )
        if name not in self.units:
            raise BayesdaError(f"Column {name!r} holds labels, not numbers. Leave it out.")
        sides = text.str[:1].map({"<": -1, ">": 1}).fillna(0).to_numpy(np.int8)
        return self.units[name].to_si(numbers.to_numpy(object).astype(float)), sides

    def measured(self, name: str) -> np.ndarray:
        """A fitted response as read, with NaN for each limit."""
        return np.where(self.bounds(name)[1], np.nan, self[name])

    def refuse_limits(self, name: str, method: str) -> None:
        """Refuse a column that holds limits, for a method that needs measurements."""
        if (sides := self.bounds(name)[1]).any():
            raise BayesdaError(
                f"{method} cannot use the limits that {name!r} holds at "
                f"{self.describe_rows(sides != 0)}. Use `fit` or `analyse`, which can."
            )

    def labels(self, name: str) -> np.ndarray:
        """A column as the names of categories: 2.0 is ``"2"``, and a gap is ``""``."""
        codes, levels = pd.factorize(self[name])
        return np.array([*map(label, levels), ""], dtype=str)[codes]

    def take(self, positions: Any) -> "Table":
        """Select rows by position or by a mask. They keep their `rows` and `lines`."""
        if not isinstance(positions, slice):
            positions = np.asarray(positions)
            positions = np.flatnonzero(positions) if positions.dtype == bool else positions
            positions = positions.astype(np.intp, copy=False)
        return replace(
            self,
            columns={name: values[positions] for name, values in self.columns.items()},
            sides={name: sides[positions] for name, sides in self.sides.items()},
            rows=self.rows[positions],
            lines=None if self.lines is None else self.lines[positions],
        )

    def complete(self, names: Iterable[str]) -> "Table":
        """Leave out, with a warning, the rows in which any of `names` is missing or infinite."""
        gaps = {}
        for name in names:
            values = self[name]
            if name not in self.constants:
                present = pd.notna(values) if values.dtype == object else np.isfinite(values)
                if not present.all():
                    gaps[name] = ~present
        if not gaps:
            return self
        missing = np.logical_or.reduce(list(gaps.values()))
        listed = " or ".join(map(repr, gaps))
        if missing.all():
            raise BayesdaError(f"Every row lacks a value of {listed}. Leave out the empty columns.")
        count = int(missing.sum())
        warn(
            f"Left out {count:,} {_plural('row', count)} with no finite value of {listed}: "
            f"{self.describe_rows(missing)}."
        )
        return self.take(~missing)

    def describe_rows(self, positions: Any) -> str:
        """Name rows, given by position or by a mask: by line for a file, else by `rows`."""
        positions = np.atleast_1d(positions)
        numbers = self.rows if self.lines is None else self.lines
        numbers = numbers[positions if positions.size else []]
        noun = _plural("row" if self.lines is None else "line", len(numbers))
        more = f" and {len(numbers) - _LISTED:,} more" if len(numbers) > _LISTED else ""
        return f"{noun} {', '.join(map(str, numbers[:_LISTED]))}{more}"

    def require_positive(self, name: str, remedy: str) -> None:
        """Refuse zero and negative values in SI, where a logarithm is needed."""
        bad = self.si(name) <= 0
        if bad.any():
            first = f"{label(self[name][bad.argmax()])} {self.units[name]}".strip()
            where = "" if name in self.constants else f" at {self.describe_rows(bad)}"
            raise BayesdaError(
                f"{name!r} must be positive to take its logarithm, but is zero or negative"
                f"{where} ({first}). {remedy}"
            )

    def varies(self, name: str) -> bool:
        """Whether a column's values differ by more than floating-point rounding."""
        values = self[name]
        if name in self.constants or not len(self):
            return False
        if values.dtype == object:
            return len(set(values) - {None}) > 1
        for part in (values[:64], values):  # the first rows nearly always settle it
            low, high = np.fmin.reduce(part), np.fmax.reduce(part)
            if high > low and high - low >= _ROUNDING * max(abs(low), abs(high)):
                return True
        return False

    def refuse_misspelt(self, new: "Table", names: Iterable[str]) -> None:
        """Refuse new rows that lack one of some optional names, but have it in another case."""
        strangers = {n.casefold(): n for n in (*new.columns, *new.constants) if n not in self}
        for name in names:
            if name not in new and (stranger := strangers.get(name.casefold())):
                raise BayesdaError(
                    f"The new data have {stranger!r}, which the fit does not know. Did you mean "
                    f"{name!r}? Rename it, or leave it out."
                )
