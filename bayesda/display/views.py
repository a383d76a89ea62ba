"""Choose the axes on which a regression's rows fall on one curve, if there are any."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes

from bayesda.data.table import Table
from bayesda.dimensions.groups import PiGroup, pi_groups
from bayesda.display import canvas
from bayesda.graph.arrays import Arrays
from bayesda.models.means.power_terms import PowerTerms
from bayesda.results.fit import Fit

_STEPS = 120


@dataclass(frozen=True)
class View:
    """The fitted rows on a pair of axes, and a path of new rows from one end to the other.

    Attributes
    ----------
    x, y
        The fitted rows' places.
    path
        The places of the new rows along the horizontal axis.
    rows
        The new rows, encoded.
    height
        Turns values of the response in SI, one for each new row, into places on the vertical axis.
    """

    x: np.ndarray
    y: np.ndarray
    labels: tuple[str, str]
    logs: tuple[bool, bool]
    path: np.ndarray
    rows: Arrays
    height: Callable[[np.ndarray], np.ndarray]

    def label(self, ax: Axes) -> None:
        """Name and scale both axes."""
        for axis, label, log in zip((ax.xaxis, ax.yaxis), self.labels, self.logs, strict=True):
            canvas.label_axis(axis, label, log=log)


def single_curve(fit: Fit) -> View | None:
    """Return the view against the one predictor, or else the one Pi group, that varies."""
    table, response = fit.data, fit.problem.response
    varying = [name for name in fit.problem.columns if table.varies(name)]
    if any(name not in table.numeric for name in varying):
        return None
    if not varying:
        return _row_view(fit)
    if len(varying) > 1:
        return _pi_view(fit, varying)
    (name,) = varying
    x, tall = table[name], wants_log(table, response)
    # A power law is straight on logarithmic axes, however narrow its predictor's range.
    is_power = (
        isinstance(law := getattr(fit.problem, "mean", None), PowerTerms) and name in law.predictors
    )
    log = wants_log(table, name) or (tall and is_power and canvas.is_ratio(table, name))
    path = _between(fit, x, geometric=log)
    return View(
        x,
        table[response],
        (table.header(name), table.header(response)),
        (log, tall and (log or canvas.spans_decades(table[response], 100))),
        path[name],
        fit.problem.encode(path, observed=False),
        table.units[response].from_si,
    )


def _row_view(fit: Fit) -> View:
    """Return the view against the row number, for a law that is the same in every row."""
    table, response = fit.data, fit.problem.response
    labels, log = ("row", table.header(response)), wants_log(table, response)
    rows = fit.problem.encode(_between(fit, table.rows, geometric=False), observed=False)
    path = np.linspace(table.rows.min(), table.rows.max(), _STEPS)
    from_si = table.units[response].from_si
    return View(table.rows, table[response], labels, (False, log), path, rows, from_si)


def wants_log(table: Table, name: str) -> bool:
    """Return whether a column reads better on a logarithmic axis."""
    return canvas.is_ratio(table, name) and canvas.spans_decades(table[name])


def _pi_view(fit: Fit, varying: list[str]) -> View | None:
    problem, table = fit.problem, fit.data
    if not isinstance(law := getattr(problem, "mean", None), PowerTerms):
        return None
    # Only then are the law and its band functions of the groups alone.
    collapses = law.constraint == "hard" and law.noise.scale == "log" and not problem.spec.errors
    if not collapses or problem.spec.blend.known or not set(varying) <= set(law.predictors):
        return None
    first, *others = pi_groups(table, problem.response, law.predictors)
    moving = [(g, x) for g in others if np.ptp(np.log(x := g.values(table))) > 1e-9]
    if len(moving) != 1:
        return None
    (group, x), y = moving[0], first.values(table)
    path = _between(fit, x, geometric=True)
    rest = {name: power for name, power in first.exponents.items() if name != problem.response}
    divisor = PiGroup(rest).values(path) if rest else 1.0
    return View(
        x,
        y,
        (group.label, first.label),
        (canvas.spans_decades(x), canvas.spans_decades(y)),
        group.values(path),
        problem.encode(path, observed=False),
        lambda values: values * divisor,
    )


def _between(fit: Fit, x: np.ndarray, *, geometric: bool) -> Table:
    """Return new rows, evenly spaced between the fitted rows with the least and the greatest x."""
    table, ends = fit.data, [np.argmin(x), np.argmax(x)]
    space = np.geomspace if geometric else np.linspace
    path, columns = table.take(np.full(_STEPS, ends[0])), {}
    for name in fit.problem.columns:
        if table.varies(name):
            low, high = table.si(name)[ends]
            columns[name] = table.units[name].from_si(space(low, high, _STEPS))
        elif name in table.columns:
            columns[name] = path[name]
    units = {
        name: table.units[name] for name in (*columns, *table.constants) if name in table.units
    }
    return fit.problem.new_rows(replace(path, columns=columns, units=units, recipes={}))
