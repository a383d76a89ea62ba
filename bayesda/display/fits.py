"""Plots of one fit: the data with the law and its band, and a posterior predictive check."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesda.data.units import Unit
from bayesda.dimensions.groups import PiGroup, group_axis
from bayesda.display import canvas
from bayesda.display.charts import draw_chart, fitted_groups, leading_groups
from bayesda.display.views import View, single_curve, wants_log
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import spaced, thinned
from bayesda.models import options
from bayesda.results import prediction
from bayesda.results.fit import Fit

_MOST_BAND_ROWS = 600
_REPLICATES = 200
_MOST_REPLICATED_CELLS = 4_000_000


def plot_fit(
    fit: Fit,
    *,
    against: str | PiGroup = "auto",
    colour: str | PiGroup | None = None,
    ci_prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot the data, the fitted law and the band for a new measurement, and ring the outliers.

    Parameters
    ----------
    fit
        A fit of any regression model.
    against
        ``"auto"`` plots against the predictor if only one varies, and otherwise one Pi group
        against the other if the law has just two. Failing that, and for ``"prediction"``, it plots
        the observed response against the predicted one. It may also be a column, or a Pi group:
        itself, or its symbol such as ``"Re"``. The other groups then stay at typical values.
    colour
        A second column or Pi group. Each of its values, or ranges, gets a colour and a line.
    ci_prob
        The probability inside the band.
    ax
        The axes to draw on. By default, those of a new figure.

    Examples
    --------
    >>> import bayesda as bd
    >>> trees = bd.fit(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)
    >>> bd.plot_fit(trees).get_xlabel()
    'height / diameter'
    """
    canvas.require(fit, Fit, "plot_fit", "fit")
    tail = options.tail(ci_prob)
    if not fit.description.has_band:
        raise BayesdaError("plot_fit is for regressions. For this fit, use plot_distribution.")
    if against == "auto" and colour is not None:
        against = next(iter(leading_groups(fit)), "prediction")
    if against not in ("auto", "prediction"):
        ax = canvas.new_axes(ax)
        _mark_rows(ax, fit, *draw_chart(ax, fit, against, colour, ci_prob))
        canvas.legend(ax, 4)
        return ax
    view, ax = single_curve(fit) if against == "auto" else None, canvas.new_axes(ax)
    if view is None:
        x, y = _draw_agreement(ax, fit, tail)
    else:
        x, y = view.x, view.y
        _draw_law(ax, fit, view, tail)
    draw_rows(ax, fit, x, y)
    canvas.legend(ax, 4)
    return ax


def _group(fit: Fit) -> str | None:
    return next(iter(getattr(fit.settled, "groups", ())), None)


def draw_rows(ax: Axes, fit: Fit, x: np.ndarray, y: np.ndarray) -> None:
    """Plot the fitted rows, coloured by group if there are few groups, and ring the outliers."""
    group = _group(fit)
    codes, levels = pd.factorize(fit.data.labels(group)) if group else (None, ())
    if 0 < len(levels) < len(canvas.COLOURS):
        for code, (level, colour) in enumerate(zip(levels, canvas.COLOURS[1:], strict=False)):
            own = codes == code
            canvas.dots(ax, x[own], y[own], among=len(x), color=colour, label=f"{group} {level}")
    else:
        canvas.dots(ax, x, y, label="data")
    _mark_rows(ax, fit, x, y)


def _mark_rows(ax: Axes, fit: Fit, x: np.ndarray, y: np.ndarray) -> None:
    sides = fit.data.bounds(fit.problem.response)[1]
    for side, marker, label in ((-1, "v", "upper limit"), (1, "^", "lower limit")):
        if (own := sides == side).any():
            ax.plot(x[own], y[own], marker, ms=7, mfc="white", c=canvas.DATA, label=label)
    if len(missed := np.flatnonzero(np.isin(fit.data.rows, fit.outliers().index))):
        named = fit.data.describe_rows(missed) if len(missed) <= 3 else f"{len(missed):,} rows"
        label = f"outliers: {named}"
        ax.plot(x[missed], y[missed], "o", ms=9, fillstyle="none", c=canvas.ALARM, label=label)


def term_curves(fit: Fit, view: View, tail: float) -> list[np.ndarray]:
    """Return the median and interval of each term or component along a view's path."""
    outputs = fit.target.outputs(spaced(fit.draws.values, 1000), view.rows)
    terms = [values for name, values in outputs.items() if name.startswith("log_term_")]
    logs = [np.quantile(term, [0.5, tail, 1 - tail], axis=0) for term in terms]
    return [view.height(fit.problem.inputs["size"] * np.exp(log)) for log in logs]


def _draw_law(ax: Axes, fit: Fit, view: View, tail: float) -> None:
    def curves(noise: bool) -> np.ndarray:
        parts = [(fit, 1.0, view.rows)]
        levels = prediction.quantiles(parts, (0.5, tail, 1 - tail), noise=noise, unit=Unit())[0]
        return view.height(levels.T)

    view.label(ax)
    level, (_, lower, upper) = canvas.percent(1 - 2 * tail), curves(noise=True)
    if getattr(fit.problem, "is_mixture", False):
        for j, (median, *_) in enumerate(term_curves(fit, view, tail)):
            ax.plot(view.path, median, color=canvas.COLOURS[j], label=f"component {j}", zorder=3)
    else:
        median, *interval = curves(noise=False)
        ax.plot(view.path, median, color=canvas.LAW, label=f"law, with {level} interval", zorder=3)
        canvas.band(ax, view.path, *interval, alpha=0.25)
    whose = f" for a new {_group(fit)}" if _group(fit) else ""
    canvas.band(ax, view.path, lower, upper, label=f"{level} band{whose}")
    _limit_height(ax, view.y, lower, upper)


def _limit_height(ax: Axes, y: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
    """Show the data and the band, unless the band would dwarf the data."""
    canvas.limit_view(ax.yaxis, y, margin=0.5)
    canvas.limit_view(ax.yaxis, np.clip(np.r_[y, lower, upper], *ax.get_ylim()), margin=0.04)


def _draw_agreement(ax: Axes, fit: Fit, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """Draw the diagonal and the band of observed against predicted; return the rows' places."""
    table, response = fit.data, fit.problem.response
    x, y = fit.residuals()["median"].to_numpy(), table[response]
    log = wants_log(table, response) and np.nanmin(x) > 0
    canvas.label_axis(ax.xaxis, f"predicted {table.header(response)}", log=log)
    canvas.label_axis(ax.yaxis, f"observed {table.header(response)}", log=log)

    # Each row has a band of its own. Those of neighbouring rows are averaged, to give one outline.
    known = np.flatnonzero(np.isfinite(x))
    some = known[thinned(len(known), _MOST_BAND_ROWS)]
    some = some[np.argsort(x[some])]
    rows = {name: values[some] for name, values in fit.problem.rows.items()}
    levels = prediction.quantiles([(fit, 1.0, rows)], (0.5, tail, 1 - tail), draws=2000)[0]
    scale = ax.yaxis.get_transform()
    places = scale.transform(levels.ravel()).reshape(levels.shape)
    bins = np.array_split(places, np.clip(len(some) // 8, 2, 20))
    centres = [np.median(part[:, 0]) for part in bins]
    reaches = np.array([np.median(part[:, 1:] - part[:, :1], axis=0) for part in bins])
    first, last = scale.transform(np.array([np.nanmin(x), np.nanmax(x)]))
    path = np.linspace(first, last, 100)
    diagonal, lower, upper = (
        scale.inverted().transform(path + reach)
        for reach in (0 * path, *(np.interp(path, centres, side) for side in reaches.T))
    )
    ax.plot(diagonal, diagonal, color=canvas.LAW, label="law", zorder=3)
    canvas.band(ax, diagonal, lower, upper, label=f"typical {canvas.percent(1 - 2 * tail)} band")
    _limit_height(ax, y, lower, upper)
    return x, y


def plot_predictive_check(fit: Fit, *, figure: Figure | None = None) -> Figure:
    """Compare a regression's data with data sets simulated from it.

    The left panel has the cumulative distribution of the response, over the range of the simulated
    ones. The right has each row's miss against its prediction: a trend there is a law of the wrong
    shape, and a funnel is noise on the wrong scale.

    Examples
    --------
    >>> import bayesda as bd
    >>> trees = bd.fit(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)
    >>> len(bd.plot_predictive_check(trees).axes)
    2
    """
    canvas.require(fit, Fit, "plot_predictive_check", "fit")
    if not fit.description.has_band:
        raise BayesdaError("This check is for regressions. For this fit, use plot_distribution.")
    figure = canvas.new_figure(figure, 9, 3.8)
    left, right = figure.subplots(1, 2)
    table, response = fit.data, fit.problem.response
    y, header, log = table[response], table.header(response), wants_log(table, response)

    draws = prediction.affordable(_REPLICATES, len(y), _MOST_REPLICATED_CELLS, least=40)
    recorded = fit.problem.as_recorded(prediction.replicate(fit, draws), np.random.default_rng(0))
    simulated = table.units[response].from_si(recorded)
    grid = np.unique(np.quantile(y, np.linspace(0, 1, 300), method="nearest"))
    shares = [np.searchsorted(np.sort(row), grid, "right") / len(y) for row in (y, *simulated)]
    lower, upper = np.quantile(shares[1:], [0.025, 0.975], axis=0)
    left.step(grid, shares[0], where="post", color=canvas.DATA, label="data")
    canvas.band(left, grid, lower, upper, step="post", alpha=0.3, label="95% of simulations")
    canvas.label_axis(left.xaxis, header, log=log)
    canvas.label_axis(left.yaxis, "share of rows at or below")
    canvas.legend(left)

    median = fit.residuals()["median"].to_numpy()
    _draw_misses(right, fit, median, f"predicted {header}", log and np.nanmin(median) > 0)
    canvas.legend(right)
    return figure


def plot_residuals(fit: Fit, *, figure: Figure | None = None) -> Figure:
    """Plot each row's miss against each Pi group, where a trend shows the law's shape to be wrong.

    Examples
    --------
    >>> import bayesda as bd
    >>> trees = bd.fit(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)
    >>> bd.plot_residuals(trees).axes[0].get_xlabel()
    'height / diameter'
    """
    canvas.require(fit, Fit, "plot_residuals", "fit")
    if not fit.description.has_band:
        raise BayesdaError("Residuals are for regressions. For this fit, use plot_distribution.")
    axes = dict(group_axis(group, fit.data) for group in fitted_groups(fit))
    axes = axes or {"row": fit.data.rows}
    across, down = min(len(axes), 3), (len(axes) + 2) // 3
    figure = canvas.new_figure(figure, 9, 3.2 * down)
    for place, (label, x) in enumerate(axes.items(), 1):
        ax = figure.add_subplot(down, across, place)
        _draw_misses(ax, fit, x, label, canvas.spans_decades(x))
    canvas.legend(figure.axes[0], 1 if across == 3 else 3)
    return figure


def _draw_misses(ax: Axes, fit: Fit, x: np.ndarray, label: str, log: bool) -> None:
    score = fit.residuals()["score"].to_numpy()
    ax.axhspan(-1.96, 1.96, color=canvas.LAW, alpha=0.16, linewidth=0, label="95% if normal")
    ax.axhline(0, color=canvas.LAW, linewidth=1)
    draw_rows(ax, fit, x, score)
    canvas.label_axis(ax.xaxis, label, log=log)
    canvas.label_axis(ax.yaxis, "miss, in standard deviations")
    canvas.limit_view(ax.yaxis, np.r_[score, -2.6, 2.6], margin=0.05)
