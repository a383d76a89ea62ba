"""The Box-Cox power beside the classical criteria, and the data before and after the transform."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from bayesda.classical.criteria import TITLES, BoxCoxCriteria, boxcox_criteria
from bayesda.display import canvas
from bayesda.errors import BayesdaError
from bayesda.graph.blocks import working
from bayesda.graph.problem import Problem
from bayesda.models.means.transform import shift_and_size
from bayesda.models.profile import Profile
from bayesda.results.boxcox import design_of
from bayesda.results.fit import Fit

_LINES = {"likelihood": "-", "integrated": "--", "fraser": ":"}


def _problem(fit: Fit, function: str) -> Problem:
    if not design_of(fit):
        raise BayesdaError(f"{function} needs a fit of BoxCox, as from fit(BoxCox('y ~ x'), data).")
    fit.data.refuse_limits(fit.problem.response, function)
    return fit.problem


def fitted_criteria(fit: Fit) -> BoxCoxCriteria:
    """Return the classical criteria for a fit's formula and rows, at its median shift."""
    problem = _problem(fit, "This")
    shift = (
        shift_and_size(fit.variables, problem.inputs)[0] / fit.data.units[problem.response].scale
    )
    return boxcox_criteria(problem.spec.formula, fit.data, shift=shift)


@working("Plotting")
def plot_boxcox(
    fit: Fit, *, criteria: BoxCoxCriteria | None = None, figure: Figure | None = None
) -> Figure:
    """Plot the posterior of the power with the classical likelihoods, and the R² criterion.

    Each likelihood is scaled to an area of 1, so that it compares with the posterior's density.

    Parameters
    ----------
    fit
        A fit of `BoxCox`. If its power was fixed, a line marks it.
    criteria
        What `boxcox_criteria` gave for the same data. By default it is worked out here.
    figure
        The figure to draw on. By default, a new one.

    Examples
    --------
    >>> import bayesda as bd
    >>> wool = bd.fit(bd.BoxCox("cycles ~ ."), bd.example("wool"), random_seed=1)
    >>> bd.plot_boxcox(wool).axes[0].get_xlabel()
    'Box-Cox power λ'
    """
    problem = _problem(fit, "plot_boxcox")
    criteria, draws = criteria or fitted_criteria(fit), fit.variables["boxcox_lambda"]
    powers, has_r_squared = criteria.curves.index.to_numpy(), criteria.maxima.notna().all()
    figure = canvas.new_figure(figure, 9 if has_r_squared else 6.4, 4)
    axes = figure.subplots(1, 1 + has_r_squared, sharex=True, squeeze=False)[0]
    if problem.spec.power is None:
        shading = {"color": canvas.LAW, "alpha": 0.3, "histtype": "stepfilled"}
        axes[0].hist(draws, 40, density=True, label=f"posterior: {draws.mean():.3g}", **shading)
    else:
        axes[0].axvline(draws[0], color=canvas.LAW, label=f"fixed: {draws[0]:.3g}")
    for (name, style), colour in zip(_LINES.items(), canvas.COLOURS[1:], strict=False):
        height = np.exp(criteria.curves[name].to_numpy())
        label = f"{TITLES[name]}: {criteria.maxima[name]:.3g}"
        axes[0].plot(powers, height / np.trapezoid(height, powers), style, c=colour, label=label)
    canvas.label_axis(axes[0].yaxis, "density")
    if has_r_squared:
        best, title = criteria.maxima["r_squared"], TITLES["r_squared"].replace("^2", "²")
        axes[1].plot(criteria.curves["r_squared"], color=canvas.DATA, label=f"{title}: {best:.3g}")
        axes[1].axvline(best, color=canvas.GUIDE, linewidth=0.8, linestyle=":")
        canvas.label_axis(axes[1].yaxis, "R² of the transformed response")
    for ax in axes:
        canvas.label_axis(ax.xaxis, "Box-Cox power λ")
        canvas.legend(ax, 1, width=60)
    return figure


def plot_transformation(fit: Fit, *, figure: Figure | None = None) -> Figure:
    """Plot least-squares residuals before the transform (above) and after it (below).

    The left panels show them against the fitted values, and the right against normal quantiles.
    The transformed response is scaled to keep the response's unit.

    Examples
    --------
    >>> import bayesda as bd
    >>> wool = bd.fit(bd.BoxCox("cycles ~ ."), bd.example("wool"), random_seed=1)
    >>> len(bd.plot_transformation(wool).axes)
    4
    """
    problem, table = _problem(fit, "plot_transformation"), fit.data
    unit, power = table.units[problem.response], float(np.median(fit.variables["boxcox_lambda"]))
    shift, size = shift_and_size(fit.variables, problem.inputs)
    profile = Profile(problem.rows["design"], np.log((problem.rows["y"] + shift) / size))
    along, residuals = profile.regress(np.array([1.0, power]))
    # A level in decibels is a logarithm already, so it is shown in SI.
    scale, suffix = (1.0, " [SI]") if unit.decibel else (unit.scale, f" [{unit}]")
    origin = 0.0 if unit.decibel else unit.offset
    fitted = (size * (1 + along @ profile.basis.T) - shift - origin) / scale
    suffix = suffix if str(unit) else ""

    figure = canvas.new_figure(figure, 9, 5.6)
    titles = ("before", f"after, with λ = {power:.2g}")
    for (left, right), title, x, misses in zip(
        figure.subplots(2, 2), titles, fitted, residuals * size / scale, strict=True
    ):
        name = problem.response if title == "before" else f"transformed {problem.response}"
        left.set_title(title, loc="left", fontsize="medium", fontweight="bold")
        if profile.width > 1:
            canvas.dots(left, x, misses)
            left.axhline(0, color=canvas.LAW, linewidth=1)
            canvas.label_axis(left.xaxis, f"fitted {name}{suffix}")
            canvas.label_axis(left.yaxis, f"residual{suffix}")
        else:  # With no predictors, every row has the same fitted value.
            left.hist(x + misses, int(np.clip(np.sqrt(len(x)), 5, 60)), color=canvas.GUIDE)
            canvas.label_axis(left.xaxis, f"{name}{suffix}")
            canvas.label_axis(left.yaxis, "rows")
        _draw_normal_quantiles(right, misses)
        canvas.label_axis(right.yaxis, f"residual{suffix}")
    return figure


def _draw_normal_quantiles(ax: Axes, misses: np.ndarray) -> None:
    ranks = canvas.spread_ranks(len(misses))
    normal = ndtri((ranks + 0.5) / len(misses))
    canvas.dots(ax, normal, np.sort(misses)[ranks])
    ax.plot(normal[[0, -1]], normal[[0, -1]] * misses.std(), color=canvas.LAW, linewidth=1)
    canvas.label_axis(ax.xaxis, "normal quantile")
