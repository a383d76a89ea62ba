"""Which columns are predictors when the user names none."""

import re
from collections.abc import Collection

import numpy as np

from bayesda.data.table import Lookup, Table
from bayesda.formula.expression import Expression

_IDENTIFIER = re.compile(
    r"(?:.*[ _])?(?:id|idx)|(?:row|run|test|trial|sample|specimen|case|obs|index|serial|#|no|nr)"
    r"(?:[ _]?(?:no|nr|num|number|#))?\.?|unnamed: \d+|column 1",
    re.IGNORECASE,
)
_DATE = re.compile(r"(?i)(?<![a-z])(?:date|datum|fecha|date.?time|time.?stamp)(?![a-z])")
_SAMPLE = 400
_IDENTITY = 1e-3  # unexplained share of the response's spread; about what rounding leaves


def default_predictors(
    table: Table, response: str, exclude: Collection[str] = (), *, flags: bool = False
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Give the names of the predictors, and notes on what was left out or looks circular."""
    exclude = [exclude] if isinstance(exclude, str) else exclude
    for name in (response, *exclude):
        table.require(name)
    others = [name for name in table.numeric if name != response and name not in exclude]
    names, notes = [], []
    for name in others:
        if name in table.errors.values():  # The table has a note on it.
            continue
        if reason := _reason_to_skip(table, name, response, len(others) == 1, flags):
            notes.append(f"{name!r} is left out: {reason}. Name it as a predictor to use it.")
        else:
            names.append(name)
            if _may_number_categories(table, name):
                notes.append(f"{name!r} is taken as a quantity. If it is a label, make it a group.")
    if involved := _identity(table, response, names):
        notes.append(
            f"{response!r} is a near-exact function of {', '.join(map(repr, involved))}. If one of "
            f"these was computed from {response!r}, the law is only that identity: exclude it."
        )
    names += [name for name in table.constants if name != response and name not in exclude]
    return tuple(names), tuple(notes)


def _reason_to_skip(table: Table, name: str, response: str, alone: bool, flags: bool) -> str | None:
    values = table[name]
    if _derives_from(table, name, response):
        return f"it is derived from {response!r}"
    if values.dtype == object:
        return None
    if np.isnan(values[0]) and np.isnan(values).all():
        return "it is empty"
    if table.units[name].text not in ("", "-") or name in table.recipes:
        return None
    if _DATE.search(name) and np.nanmin(values) > 10_000:  # 45123.5 or 20230716
        return "it is a date"
    if np.any(values[:_SAMPLE] % 1 > 0):
        return None
    if np.nanmax(values) <= 1 and not np.any((values < 1) & (values != 0)):
        return None if flags else "it is a 0/1 flag"
    if _IDENTIFIER.fullmatch(name):
        return "it numbers the rows"
    # 1, 2, 3, ... may be real data, and surely is if nothing else could be.
    if not alone and len(table) > 3 and not table.units[name].text:
        start = np.nanmin(values)
        in_order = start - table.rows[0] in (0, 1) and np.all(
            values - table.rows == start - table.rows[0]
        )
        if in_order or (start in (0, 1) and np.all(np.diff(np.sort(values)) == 1)):
            return "it numbers the rows"
    return None


def _may_number_categories(table: Table, name: str) -> bool:
    """Return whether a column with no unit holds only 1, 2, 3 and so on, several times each."""
    if table.units[name].text or name in table.recipes or table[name].dtype == object:
        return False
    levels = np.unique(table[name])
    return 1 < len(levels) <= len(table) / 3 and np.array_equal(levels - 1, range(len(levels)))


def _derives_from(table: Table, name: str, source: str) -> bool:
    recipe = table.recipes.get(name)
    if recipe is None or isinstance(recipe, Lookup):
        return False
    inputs = Expression(recipe).names
    return source in inputs or any(_derives_from(table, other, source) for other in inputs)


def _identity(table: Table, response: str, names: list[str]) -> list[str]:
    """Find the columns of which the response is almost exactly a product of powers, or a sum."""
    names = [name for name in names if table[name].dtype != object and not table.units[name].fault]
    if table[response].dtype == object or not names:
        return []
    sample = table.take(slice(None, None, len(table) // _SAMPLE + 1))
    values = np.column_stack([sample.si(name) for name in (response, *names)])
    values = values[np.isfinite(values).all(axis=1)]
    positive = (values > 0).all(axis=0)
    # A column with no logarithm takes no part in a product.
    for data in (np.log(np.where(positive, values, 1)), values):
        if len(data) < len(names) + 5:
            break
        data = data / np.maximum(np.abs(data).max(axis=0), 1e-300)
        spread = data.std(axis=0)
        data = (data - data.mean(axis=0)) / np.where(spread > 1e-12, spread, np.inf)
        slopes = np.linalg.lstsq(data[:, 1:], data[:, 0])[0]
        if data[:, 0].any() and np.std(data[:, 0] - data[:, 1:] @ slopes) < _IDENTITY:
            return [name for name, slope in zip(names, slopes, strict=True) if abs(slope) > 0.01]
    return []
