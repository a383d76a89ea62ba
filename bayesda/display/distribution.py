"""A column's data against its fitted distribution, and the ranking of the families."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv

from bayesda.display import canvas
from bayesda.display.comparison import plot_comparison
from bayesda.models.distribution.sample import Sample
from bayesda.results.distribution.curves import Curves, problem_of
from bayesda.results.fit import Fit
from bayesda.studies.distributions.selection import DistributionSelection

_DRAWS = 400
_MOST_QUANTILES = 100
_SKEWED = 12.0  # Use a log axis if the largest value is this many medians.
_TAILS = np.array([0.025, 0.975])


def plot_distribution(
    result: DistributionSelection | Fit, *, figure: Figure | None = None
) -> Figure:
    """Plot a histogram and a Q-Q plot with 95% predictive bands, and the ranking of families.

    The bands hold what a new sample of the same size would show. Censored rows count by
    Kaplan and Meier's estimate, and with a threshold only the tail is drawn. Values that are known
    only within intervals get the fitted CDF instead, over the range that the intervals allow.

    Parameters
    ----------
    result
        What `select_distribution` returns, whose best family is drawn; or a `Distribution` fit,
        which has no ranking.
    figure
        The figure to draw on. By default, a new one.

    Examples
    --------
    >>> import bayesda as bd
    >>> fit = bd.fit(bd.Distribution("height", "normal"), bd.example("trees"), random_seed=1)
    >>> bd.plot_distribution(fit).axes[0].get_xlabel()
    'height [ft]'
    """
    fit = result.fit if isinstance(result, DistributionSelection) else result
    problem = problem_of(fit)
    sample, curves = problem.recording, Curves([(fit, 1.0)], _DRAWS)
    vague = (~sample.measured & (sample.sides == 0)).any() or not sample.measured.any()
    if isinstance(result, DistributionSelection):
        figure = canvas.new_figure(figure, 10, 6.4)
        axes = figure.subplot_mosaic("HR" if vague else "HR;QR", width_ratios=[3, 2])
        plot_comparison(result, ax=axes["R"])
    else:
        figure = canvas.new_figure(figure, 9, 3.8)
        axes = figure.subplot_mosaic("H" if vague else "HQ")
    values = sample.unit.from_si(sample.points[np.isin(sample.points, sample.known)])
    log = canvas.is_ratio(fit.data, sample.column) and values.min() > 0
    log = log and values.max() > _SKEWED * np.median(np.unique(values))
    header = fit.data.header(sample.column)
    if vague:
        _draw_intervals(axes["H"], curves, sample, problem.family.name, log)
    else:
        _draw_histogram(axes["H"], curves, sample, _edges(values, sample, log), problem.family.name)
        _draw_quantiles(axes["Q"], curves, sample, header, log)
    canvas.label_axis(axes["H"].xaxis, header, log=log)
    canvas.label_axis(axes["H"].yaxis, "share at or below" if vague else "rows")
    canvas.legend(axes["H"])
    return figure


def _draw_intervals(ax: Axes, curves: Curves, sample: Sample, family: str, log: bool) -> None:
    ends = sample.unit.from_si(np.sort([sample.low, sample.high]))
    seen = ends[np.isfinite(ends) & (ends > (0 if log else -np.inf))]
    x = (np.geomspace if log else np.linspace)(seen.min(), seen.max(), 400)
    fitted = curves.bands(x)
    most, least = (np.searchsorted(end, x, "right") / len(end) for end in ends)
    ax.fill_between(x, least, most, color=canvas.DATA, alpha=0.25, label="what the data allow")
    canvas.band(ax, x, fitted["cdf_lower"], fitted["cdf_upper"], label="95% interval")
    ax.plot(x, fitted["cdf"], color=canvas.LAW, label=family)


def _edges(values: np.ndarray, sample: Sample, log: bool) -> np.ndarray:
    """Return the edges of bins that hold every value, and fall between rounded readings."""
    count, step = int(np.clip(2 * len(values) ** (1 / 3) + 4, 6, 60)), sample.resolution
    low, high = values.min(), values.max()
    high += 1e-9 * (high - low)
    if log:
        edges = np.geomspace(low * (1 - 1e-9), high, count + 1)
    elif step:
        width = step * np.ceil((high - low) / count / step)
        edges = np.arange(low - step / 2, high + width, width)
    else:
        edges = np.linspace(low - 1e-9 * (high - low), high, count + 1)
    if step and log:
        edges = np.unique(low + step * (np.floor((edges - low) / step) + 0.5))
        edges = np.clip([*edges[edges < high], high + step / 2], low / 2, None)
    return np.maximum(edges, sample.unit.from_si(max(sample.threshold, -1e300)))


def _draw_histogram(
    ax: Axes, curves: Curves, sample: Sample, edges: np.ndarray, family: str
) -> None:
    rows, rng = len(sample.points), np.random.default_rng(0)
    observed = rows * np.diff(curves.bands(edges)["observed_cdf"].to_numpy())
    chances = -np.diff(curves.evaluate("logsf", sample.unit.to_si(edges))).clip(-1, 0)
    lower, upper = np.quantile(rng.binomial(rows, chances, (5, *chances.shape)), _TAILS, (0, 1))
    ax.stairs(
        upper, edges, baseline=lower, fill=True, color=canvas.LAW, alpha=0.2, label="95% band"
    )
    ax.stairs(rows * chances.mean(axis=0), edges, baseline=None, color=canvas.LAW, label=family)
    ax.stairs(observed, edges, color=canvas.DATA, linewidth=1.5, label="data")


def _draw_quantiles(ax: Axes, curves: Curves, sample: Sample, header: str, log: bool) -> None:
    rows, body = len(sample.points), int(np.sum(sample.points <= sample.threshold))
    ranks = body + canvas.spread_ranks(rows - body, _MOST_QUANTILES)
    # The share of the population below the k-th of n values has a beta distribution.
    shares = np.vstack([(ranks + 0.5) / rows, betaincinv(ranks + 1, rows - ranks, _TAILS[:, None])])
    table = curves.plain_quantile(shares.clip((body + 1e-3) / rows, 1 - 1e-12).ravel())
    fitted, lower, upper = table["predictive"].to_numpy().reshape(shares.shape)
    observed = table["observed"].to_numpy()[: len(ranks)]
    seen = np.isfinite(observed)
    canvas.band(ax, fitted[seen], lower[seen], upper[seen], label="95% band")
    ax.plot(fitted[seen], fitted[seen], color=canvas.LAW, linewidth=1, label="exact agreement")
    canvas.dots(ax, fitted, observed, label="data")
    log = log and fitted.min() > 0
    canvas.label_axis(ax.xaxis, f"fitted quantile of {header}", log=log)
    canvas.label_axis(ax.yaxis, f"observed {header}", log=log, width=30)
    canvas.limit_view(ax.yaxis, np.r_[fitted[seen], observed[seen]], margin=0.12)
    canvas.legend(ax)
