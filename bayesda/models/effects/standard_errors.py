"""The standard errors that a user declares, as a fraction and an amount for each row."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bayesda.data.table import Table
from bayesda.data.units import Unit, parse_quantity
from bayesda.errors import BayesdaError
from bayesda.models import options

_FORMS = "a column's name, a quantity such as '0.2 mm', or a fraction such as '2%'"


def check_errors(errors: Any) -> dict[str, str | float] | None:
    """Validate the `errors` option, as far as that is possible without the data."""
    if errors is None:
        return None
    if not isinstance(errors, Mapping):
        raise BayesdaError(f"errors must be a dict that gives each name {_FORMS}.")
    return {
        options.name("Each key of errors", name): (
            str(error)
            if isinstance(error, str) or hasattr(error, "units")
            else options.positive(f"The error of {name!r}", error)
        )
        for name, error in errors.items()
    }


def recorded_errors(
    table: Table, names: Collection[str], unwanted: Collection[str]
) -> dict[str, str | float]:
    """Return the columns that hold the errors of some others, unless they are empty or unwanted."""
    return {
        name: error
        for name, error in table.errors.items()
        if name in names and error not in unwanted and np.isfinite(table.si(error)).any()
    }


def _with_gaps_filled(errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Give a row with no error the typical one: as a fraction of its size, if that is steadier."""
    if (gaps := ~np.isfinite(errors)).all() or not gaps.any():
        return np.where(gaps, 0.0, errors)
    given = ~gaps & (errors > 0) & (sizes > 0)
    if given.any() and np.log(errors[given] / sizes[given]).std() < np.log(errors[given]).std():
        return np.where(gaps, sizes * np.median(errors[given] / sizes[given]), errors)
    return np.where(gaps, np.median(errors[~gaps]), errors)


def standard_error(
    table: Table, name: str, own: Unit, error: str | float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's error of `name` as a fraction and as an SI amount; one of them is zero."""
    zeros = np.zeros(len(table))
    if isinstance(error, str) and error in table:
        table.si(error)
        values, unit = np.asarray(table[error], float) + zeros, table.units[error]
        values = _with_gaps_filled(values, np.abs(table.si(name)) if name in table else zeros)
    else:
        try:
            value, unit = parse_quantity(error)
        except BayesdaError as cause:
            raise BayesdaError(f"The error of {name!r} must be {_FORMS}. {cause}") from None
        values = value + zeros
    if len(wrong := np.flatnonzero(values < 0)):
        raise BayesdaError(
            f"The error of {name!r} is negative at {table.describe_rows(wrong)}. "
            "Give standard errors, which are zero or more."
        )
    if _is_percent(unit):
        return values * unit.scale, zeros
    if not unit.text and own.text:
        raise BayesdaError(
            f"The error of {name!r}, {error!r}, has no unit, so it could be an amount or a "
            f"fraction. Give it the unit {own.text} or %."
        )
    if unit.dimension != own.dimension or unit.decibel != own.decibel:
        raise BayesdaError(
            f"The error of {name!r} is in {unit.text}, which does not match "
            f"{own.text or 'a plain number'}. Give it in a matching unit, or in %."
        )
    if unit.decibel:
        return np.log(unit.to_si(values) / unit.to_si(zeros)), zeros
    return zeros, values * unit.scale


def _is_percent(unit: Unit) -> bool:
    return not unit.dimension and unit.scale == 0.01
