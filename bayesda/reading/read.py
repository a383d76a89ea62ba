"""Read any source into a Table, and add constants, derived columns and a filter."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from bayesda.data.cells import label
from bayesda.data.dimension import BASES
from bayesda.data.table import Constant, Lookup, Table
from bayesda.data.units import Unit, parse_quantity
from bayesda.errors import BayesdaError, check_choice, warn
from bayesda.formula.arithmetic import is_truth
from bayesda.formula.expression import Expression
from bayesda.reading.columns import interpret, spread_unit
from bayesda.reading.headers import Column, read_headers
from bayesda.reading.layout import Choices
from bayesda.reading.sources import load_columns

_NO_UNIT = "No unit is given, so taken as dimensionless: "


def read(
    source: Any,
    *,
    units: Mapping[str, Any] | None = None,
    constants: Mapping[str, Any] | None = None,
    derive: Mapping[str, str] | None = None,
    where: str | None = None,
    dimensions: Iterable[str] = (),
    decimal: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    unit_row: int | None = None,
) -> Table:
    """Read measurements with their units.

    Parameters
    ----------
    source
        A path (delimited text, xlsx, Parquet, JSON or netCDF, perhaps compressed; ``"-"`` is
        standard input), a pandas, Polars or Arrow table, an xarray Dataset, a dict of arrays or
        quantities, or a Table. Headers are ``name [unit]`` or ``name (unit)``.
    units
        Units by column. They replace the source's; the numbers are not converted.
    constants
        Quantities by name, as in ``{"g": "9.81 m/s^2"}``, or with a value for each category:
        ``{"rho": {"fluid": {"water": "998 kg/m^3", "oil": "870 kg/m^3"}}}``.
    derive
        New columns, in order, as in ``{"dT": "T_wall - T_fluid"}``. Units are checked. They
        may use properties of fluids, as in ``{"rho": "density('water', T, p)"}``.
    where
        A condition on the rows to keep, as in ``"Re > 4000 and fluid == 'water'"``.
    dimensions
        Words to take as new base dimensions, such as ``["sheep"]``.
    decimal
        ``"."`` or ``","``, for a file whose numbers leave the decimal mark in doubt.
    sheet
        The name or position of a workbook's sheet, if several hold data.
    header, unit_row
        The lines of a file, from 1, that hold the names and the units, where its layout is in
        doubt. ``unit_row=0`` says that there is no row of units.

    Examples
    --------
    >>> table = read({"time [ms]": [1, 2]}, constants={"rho": "1.25 kg/m^3"})
    >>> table.si("time")
    array([0.001, 0.002])
    """
    for option, value in (("units", units), ("constants", constants), ("derive", derive)):
        if not isinstance(value, Mapping | None):
            raise BayesdaError(f"{option} must be a dict keyed by name, not {value!r:.60}.")
    units, constants, derive = units or {}, constants or {}, derive or {}
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    for option, line, least in (("header", header, 1), ("unit_row", unit_row, 0)):
        if line is not None and (not isinstance(line, Integral) or line < least):
            raise BayesdaError(f"{option} must be a line's number, counted from 1, not {line!r}.")
    declared = _declared(dimensions)
    if isinstance(source, Table):
        if not (units or constants or derive or declared or where is not None):
            return source
        table = replace(source, dimensions=tuple(dict.fromkeys(source.dimensions + declared)))
        table = _relabel(table, units)
    else:
        raw = load_columns(source, Choices(declared, sheet, header, unit_row))
        table = interpret(raw, units, declared, decimal)
    if not len(table):
        raise BayesdaError("The data have no rows. Add rows of measurements under the header.")
    for key, value in constants.items():
        table = _add_constant(table, key, value)
    condition = None if where is None else Expression(where)
    if condition and all(name in table for name in condition.names):
        table, condition = _select(table, condition), None  # so that other rows raise no error
    for key, text in derive.items():
        name, unit = _new_name(table, key, "derived column")
        table = _derive(table, name, Expression(text).text, unit)
        table = replace(table, notes=(*table.notes, f"{table.header(name)} = {text}"))
    if condition:
        table = _select(table, condition)
    return _with_unit_notes(table)


def _declared(dimensions: Iterable[str]) -> tuple[str, ...]:
    names = (dimensions,) if isinstance(dimensions, str) else tuple(dimensions or ())
    taken = {*BASES, *(unit for _, unit in BASES.values())}
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"[^\W\d]+", name) or name in taken:
            raise BayesdaError(
                f"Cannot declare the dimension {name!r}. Use one word of letters that is not an "
                "SI base unit or dimension, such as 'sheep'."
            )
    return names


def _unit_note(table: Table, name: str) -> str:
    return f"{table.header(name)}: {table.units[name].note}."


def _with_unit_notes(table: Table) -> Table:
    notes = [note for note in table.notes if not note.startswith(_NO_UNIT)]
    notes += [_unit_note(table, name) for name, unit in table.units.items() if unit.note]
    notes += [unit.fault for unit in table.units.values() if unit.fault]
    bare = [n for n, unit in table.units.items() if unit == Unit() and n not in table.recipes]
    if bare:
        notes.append(f"{_NO_UNIT}{', '.join(bare)}.")
    return replace(table, notes=tuple(dict.fromkeys(notes)))


def _relabel(table: Table, units: Mapping[str, Any]) -> Table:
    for name, text in units.items():
        table.require(name)
        if name not in table.numeric or name in table.recipes:
            raise BayesdaError(f"units= applies to measured numeric columns; {name!r} is not one.")
        old, unit = table.units[name], table.parse_unit(text or "-")
        notes = tuple(n for n in table.notes if n not in (_unit_note(table, name), old.fault))
        changed = {name: unit}
        if (error := table.errors.get(name)) and table.units[error].text == spread_unit(old).text:
            changed[error] = spread_unit(unit)
        table = _replay(replace(table, units={**table.units, **changed}, notes=notes), name)
    return table


def _replay(table: Table, changed: str) -> Table:
    """Bring the derived columns up to date with a changed unit or constant."""
    stale = {changed}
    for name, recipe in table.recipes.items():
        if isinstance(recipe, str) and stale & set(Expression(recipe).names):
            table = _derive(table, name, recipe, None)
            stale.add(name)
    return table


def _new_name(table: Table, header: str, kind: str) -> tuple[str, Unit | None]:
    [(name, unit)] = read_headers([Column(str(header))], {}, table.dimensions)
    if not name or name in table.columns or (name in table and kind != "constant"):
        raise BayesdaError(f"The {kind} {name!r} needs a name that no column has. Rename it.")
    return name, None if unit and unit.fault else unit


def _with_column(
    table: Table, name: str, values: np.ndarray, unit: Unit, recipe: str | Lookup | None = None
) -> Table:
    return replace(
        table,
        columns={**table.columns, name: values},
        units={**table.units, name: unit},
        constants={key: value for key, value in table.constants.items() if key != name},
        recipes=table.recipes if recipe is None else {**table.recipes, name: recipe},
    )


def _with_constant(table: Table, name: str, constant: Constant) -> Table:
    units = {**table.units, name: constant.unit}
    return replace(table, constants={**table.constants, name: constant}, units=units)


def _add_constant(table: Table, header: str, given: Any) -> Table:
    name, stated = _new_name(table, header, "constant")

    def quantity(value: Any, target: Unit | None) -> Constant:
        try:
            number, unit = parse_quantity(value, table.dimensions)
            if target is None or (stated and not unit.text):
                return Constant(number, target or unit)
            return Constant(float(unit.convert(number, target, f"{value}")), target)
        except BayesdaError as error:
            raise BayesdaError(f"Constant {name!r}: {error}") from None

    if not isinstance(given, Mapping):
        return _replay(_with_constant(table, name, quantity(given, stated)), name)
    by, levels = next(iter(given.items()), (None, None))
    if len(given) != 1 or not isinstance(levels, Mapping) or not levels:
        raise BayesdaError(
            f"Give the constant {name!r} one quantity, or one for each category of a column, as "
            "in {'fluid': {'water': '998 kg/m^3', 'oil': '870 kg/m^3'}}."
        )
    unit = quantity(next(iter(levels.values())), stated).unit
    values = {label(level): quantity(value, unit).value for level, value in levels.items()}
    return _replay(_look_up(table, name, Lookup(str(by), values), unit), name)


def _look_up(table: Table, name: str, lookup: Lookup, unit: Unit) -> Table:
    levels, codes = np.unique(table.labels(lookup.by), return_inverse=True)
    if unknown := [str(level) for level in levels if level and level not in lookup.values]:
        raise BayesdaError(
            f"The constant {name!r} has no value for {lookup.by} = {unknown[0]!r}, only for "
            f"{', '.join(map(repr, lookup.values))}. Give one, or a column {name!r}."
        )
    values = np.array([lookup.values.get(level, np.nan) for level in levels], dtype=float)
    return _with_column(table, name, values[codes], unit, lookup)


def _derive(table: Table, name: str, text: str, unit: Unit | None) -> Table:
    value = Expression(text).compute(table)
    natural = value.unit or Unit.si(value.dimension)
    values = natural.from_si(np.broadcast_to(value.si, len(table)))
    if unit and unit.offset and natural.is_difference:
        unit = unit.step
    values = natural.convert(values, unit or natural, f"The derived column {name!r}")
    return _with_column(table, name, np.array(values, dtype=float), unit or natural, text)


def _select(table: Table, condition: Expression) -> Table:
    value = condition.compute(table)
    if not is_truth(value):
        raise BayesdaError(f"where must be a condition, as 'Re > 4000' is, not {condition.text!r}.")
    holds = np.broadcast_to(value.si, len(table))
    kept = table.take(holds == 1)
    if not len(kept):
        raise BayesdaError(
            f"No row meets the condition {condition.text!r}. Check its labels and units: a bare "
            "number is in the unit of the column that it is compared with."
        )
    if (unknown := np.isnan(holds)).any():
        warn(f"Left out {table.describe_rows(unknown)}, where {condition.text!r} lacks a value.")
    note = f"Kept {len(kept):,} of {len(table):,} rows, where {condition}."
    return replace(kept, notes=(*table.notes, note))


def conform(reference: Table, source: Any, names: Iterable[str]) -> Table:
    """Read new rows for prediction, with `names` converted to the units of `reference`.

    A column with no unit is taken in the reference's, whose constants and derivations supply what
    the source does not. No row is dropped.
    """
    new = source
    if not isinstance(source, Table):
        raw = load_columns(source, Choices(reference.dimensions))
        new = interpret(raw, {}, reference.dimensions, None)
    new = replace(new, dimensions=tuple(dict.fromkeys(reference.dimensions + new.dimensions)))
    done: set[str] = set()

    def supply(table: Table, name: str, purpose: str) -> Table:
        if name in done:
            return table
        done.add(name)
        if name in table:
            return _in_unit(table, name, reference.units.get(name))
        reference.refuse_misspelt(table, [name])
        if name in reference.constants:
            return _with_constant(table, name, reference.constants[name])
        recipe = reference.recipes.get(name)
        if recipe is None:
            raise BayesdaError(
                f"The new data need a column {reference.header(name)!r}{purpose}. They have "
                f"{', '.join(map(repr, [*new.columns, *new.constants]))}."
            )
        inputs = [recipe.by] if isinstance(recipe, Lookup) else Expression(recipe).names
        for other in inputs:
            table = supply(table, other, f", or else {name!r}, which is derived from it")
        if isinstance(recipe, Lookup):
            return _look_up(table, name, recipe, reference.units[name])
        return _derive(table, name, recipe, reference.units[name])

    for name in names:
        new = supply(new, name, "")
    return new


def _in_unit(table: Table, name: str, target: Unit | None) -> Table:
    unit = table.units.get(name)
    if target is None or unit == target:
        return table
    values = table[name]
    if values.dtype == object:
        if unit is None or not unit.text:  # `si` names any cell that is not a number
            return replace(table, units={**table.units, name: target})
        values = unit.from_si(table.si(name))
    if unit and (unit.text or unit.fault):
        values = unit.convert(values, target, f"The new {name!r}")
    if name in table.constants and len(table):
        return _with_constant(table, name, Constant(float(values[0]), target))
    return _with_column(table, name, values, target)
