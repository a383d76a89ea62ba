"""A Table as an xarray Dataset for netCDF: numbered variables, and one attribute of JSON."""

import json
from fractions import Fraction
from typing import Any

import numpy as np
import xarray as xr

from bayesda.data.dimension import Dimension
from bayesda.data.table import Constant, Lookup, Table
from bayesda.data.units import Unit


def to_dataset(table: Table) -> xr.Dataset:
    """Store a table. Units are stored by meaning, so a later parser cannot change them."""
    arrays = {"source_row": table.rows}
    if table.lines is not None:
        arrays["source_line"] = table.lines
    for index, (name, values) in enumerate(table.columns.items()):
        arrays[f"column_{index}"] = table.labels(name) if values.dtype == object else values
    description = {
        "columns": list(table.columns),
        "units": {
            name: vars(unit) | {"dimension": dict(unit.dimension)}
            for name, unit in table.units.items()
        },
        "constants": {name: constant.value for name, constant in table.constants.items()},
        "recipes": {
            name: vars(recipe) if isinstance(recipe, Lookup) else recipe
            for name, recipe in table.recipes.items()
        },
        "notes": table.notes,
        "dimensions": table.dimensions,
        "errors": dict(table.errors),
        "sides": {name: sides.tolist() for name, sides in table.sides.items()},
    }
    return xr.Dataset(
        {name: ("table_row", values) for name, values in arrays.items()},
        attrs={"table": json.dumps(description, default=str)},
    )


def from_dataset(dataset: xr.Dataset) -> Table:
    """Rebuild a stored table."""
    description = json.loads(dataset.attrs["table"])
    units = {name: _restore_unit(**unit) for name, unit in description["units"].items()}
    return Table(
        columns={
            name: _restore_column(dataset[f"column_{index}"].values)
            for index, name in enumerate(description["columns"])
        },
        units=units,
        constants={n: Constant(float(v), units[n]) for n, v in description["constants"].items()},
        rows=np.array(dataset["source_row"].values),
        lines=np.array(dataset["source_line"].values) if "source_line" in dataset else None,
        notes=tuple(description["notes"]),
        recipes={
            name: recipe if isinstance(recipe, str) else Lookup(**recipe)
            for name, recipe in description["recipes"].items()
        },
        dimensions=tuple(description["dimensions"]),
        errors=description.get("errors", {}),
        sides={name: np.array(sides) for name, sides in description.get("sides", {}).items()},
    )


def _restore_unit(dimension: dict[str, str], radians: str, turns: str, **rest: Any) -> Unit:
    powers = Dimension({base: Fraction(power) for base, power in dimension.items()})
    return Unit(dimension=powers, radians=Fraction(radians), turns=Fraction(turns), **rest)


def _restore_column(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return values.astype(float)
    return np.array([str(text) or None for text in values], dtype=object)
