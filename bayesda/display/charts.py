"""A regression against a chosen column or Pi group, coloured by another, as in a Moody chart."""

from __future__ import annotations

import warnings
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesda.data.table import Table
from bayesda.dimensions.groups import PiGroup, group_axis, pi_groups, varying_groups
from bayesda.display import canvas
from bayesda.errors import BayesdaError, BayesdaWarning
from bayesda.results.fit import Fit

_STEPS, _BINS = 120, 5


def fitted_groups(fit: Fit) -> list[PiGroup]:
    """Return the Pi groups of a fit's predictors that vary."""
    return varying_groups(fit.data, fit.problem.response, fit.problem.columns)


def _lone(name: str) -> PiGroup:
    return PiGroup({name: Fraction(1)})


def _named(fit: Fit) -> dict[str, PiGroup]:
    """Return the response's group and then the others, by symbol; nothing if there are none."""
    table = fit.data
    names = [n for n in fit.problem.columns if n in table.units and (table.si(n) > 0).all()]
    try:
        groups = pi_groups(table, fit.problem.response, names)
    except BayesdaError:
        return {}
    return dict(zip(groups.symbols, groups, strict=True))


def _find(fit: Fit, wanted: str | PiGroup) -> PiGroup:
    if isinstance(wanted, PiGroup):
        return wanted
    named = _named(fit)
    for symbol, group in named.items():
        if wanted in (symbol, group.name, str(group)):
            return group
    if wanted not in fit.data:
        known = ", ".join(dict.fromkeys([*named, *fit.data.columns]))
        raise BayesdaError(f"{wanted!r} is no column or Pi group of this fit. Choose from {known}.")
    return _lone(wanted)


def _heights(fit: Fit, across: PiGroup) -> PiGroup:
    """Return the response's group, to go against a dimensionless axis, or else the response."""
    table, response = fit.data, fit.problem.response
    has_units = len(across.exponents) == 1 and table.units[next(iter(across.exponents))].dimension
    plain = has_units or not canvas.is_ratio(table, response)
    return _lone(response) if plain else next(iter(_named(fit).values()), _lone(response))


def _classes(fit: Fit, colour: str | PiGroup | None) -> dict[str, np.ndarray]:
    """Return a mask of rows by its label: for each value if there are few, else for each range."""
    table = fit.data
    if colour is None:
        return {"data": np.ones(len(table), bool)}
    if isinstance(colour, str) and colour in table and colour not in table.units:
        labels = table.labels(colour)
        common = pd.Series(labels).value_counts().index[: len(canvas.COLOURS) - 1]
        labels = np.where(np.isin(labels, common), labels, "(others)")
        return {f"{colour} {level}": labels == level for level in pd.unique(labels)}
    name, values = group_axis(replace(_find(fit, colour), name=None), table)
    keys = np.array([float(f"{value:.3g}") for value in values])
    if len(set(keys)) > len(canvas.COLOURS):
        keys = pd.qcut(keys, _BINS, labels=False, duplicates="drop")
    classes: dict[str, np.ndarray] = {}
    for key in np.unique(keys[np.isfinite(keys)]):
        ends = dict.fromkeys(f"{end(values[keys == key]):.3g}" for end in (np.min, np.max))
        classes[f"{'' if classes else f'{name}: '}{' to '.join(ends)}"] = keys == key
    return classes


def _path(fit: Fit, across: PiGroup, rows: Table) -> Table | None:
    """Return new rows that span one group, while the others keep the values of a central row."""
    names = [n for n in fit.problem.columns if n in rows.numeric and fit.data.varies(n)]
    groups = [across, *(group for group in fitted_groups(fit) if group != across)]
    if not set(across.exponents) & set(names):
        return None
    others = np.array([pd.Series(group.values(rows)).rank() for group in groups[1:]], ndmin=2)
    central = np.abs(others - len(rows) / 2).sum(axis=0).argmin() if others.size else 0
    path, x = rows.take(np.full(_STEPS, central)), across.values(rows)
    steps = (np.geomspace if x.min() > 0 else np.linspace)(x.min(), x.max(), _STEPS)
    if across in map(_lone, names):
        moved = dict.fromkeys(across.exponents, steps)
    else:
        powers = np.array([[float(g.exponents.get(name, 0)) for name in names] for g in groups])
        direction = np.linalg.pinv(powers)[:, 0]
        direction /= direction @ powers[0]
        ratios = (steps / x[central]) ** direction[:, None]
        moved = {name: path.si(name) * ratio for name, ratio in zip(names, ratios, strict=True)}
    columns = {name: path.units[name].from_si(values) for name, values in moved.items()}
    return replace(path, columns={**path.columns, **columns})


def draw_chart(
    ax: Axes, fit: Fit, against: str | PiGroup, colour: str | PiGroup | None, ci_prob: float
) -> tuple[np.ndarray, np.ndarray]:
    """Draw each class of rows with the fit and its band, and return the rows' places."""
    table, response, across = fit.data, fit.problem.response, _find(fit, against)
    for name in across.exponents:
        table.si(name)  # Says why a column of text cannot be an axis.
    upward = _heights(fit, across)

    def height(rows: Table, predicted: pd.Series) -> np.ndarray:
        columns = {**rows.columns, response: predicted.to_numpy(copy=True)}
        return group_axis(upward, replace(rows, columns=columns))[1]

    places = [group_axis(group, table) for group in (across, upward)]
    (_, x), (_, y) = places
    for axis, group, (label, values) in zip(
        (ax.xaxis, ax.yaxis), (across, upward), places, strict=True
    ):
        ratio = len(group.exponents) > 1 or canvas.is_ratio(table, next(iter(group.exponents)))
        canvas.label_axis(axis, label, log=ratio and canvas.spans_decades(values, 3))
    for (label, own), shade in zip(_classes(fit, colour).items(), canvas.COLOURS, strict=False):
        canvas.dots(ax, x[own], y[own], among=len(x), color=shade, label=label)
        if (path := _path(fit, across, table.take(own))) is None:
            medians = height(table, fit.residuals()["median"])
            ax.plot(x[own], medians[own], "_", color=shade)
            continue
        with warnings.catch_warnings(action="ignore", category=BayesdaWarning):
            predicted = fit.predict(path, ci_prob=ci_prob)
        along = group_axis(across, path)[1]
        median, lower, upper = (height(path, predicted[k]) for k in ("median", "lower", "upper"))
        ax.plot(along, median, color=shade, linewidth=1.2, zorder=3)
        canvas.band(ax, along, lower, upper, color=shade)
    canvas.limit_view(ax.yaxis, y)
    return x, y


def leading_groups(fit: Fit) -> list[PiGroup]:
    """Return the groups that vary, starting with the one that best explains the response alone."""

    def scatter(group: PiGroup) -> float:
        x, y = (pd.Series(g.values(fit.data)) for g in (group, _heights(fit, group)))
        ranks = y.rank()
        means = ranks.groupby(pd.qcut(x, 2 * _BINS, labels=False, duplicates="drop"))
        return float((ranks - means.transform("mean")).var())

    return sorted(fitted_groups(fit), key=scatter)
