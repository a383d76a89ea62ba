"""A fit along a path of tolerances."""

from __future__ import annotations

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesda.display import canvas
from bayesda.errors import BayesdaError

_STYLES = ("-", "--", ":", "-.")


def plot_sensitivity(path: xr.Dataset, *, figure: Figure | None = None) -> Figure:
    """Plot the exponents, the dimension gap, LOO and the evidence against the tolerance.

    The constraint is hard on the left and free on the right. `path` is what `sensitivity` returns.

    Examples
    --------
    >>> import bayesda as bd
    >>> path = bd.sensitivity(bd.PowerLaw("volume"), bd.example("trees"), tolerances=[0.01, 1])
    >>> bd.plot_sensitivity(path).axes[0].get_ylabel()
    'exponent, with 95% interval'
    """
    if not isinstance(path, xr.Dataset) or "elpd_diff" not in path:
        raise BayesdaError("plot_sensitivity needs the Dataset that sensitivity returns.")
    shown = [name for name in ("exponent", "slope", "dimension_gap") if name in path]
    scores = ["elpd_diff", *["log_evidence"] * bool(path["log_evidence"].notnull().any())]
    figure = canvas.new_figure(figure, 9, 6)
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=[3, 2])[:, 0]
    tolerance, level = path["tolerance"].to_numpy(), canvas.percent(path.attrs["ci_prob"])
    marker = "o" if len(tolerance) < 8 else ""

    for ax, name in zip(above.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        _draw_parameter(ax, path, name, marker)
        canvas.label_axis(ax.yaxis, f"{name.replace('_', ' ')}, with {level} interval")
    for ax, name in zip(below.subplots(1, len(scores), squeeze=False)[0], scores, strict=True):
        behind = (path[name] - path[name].max()).to_numpy()
        ax.plot(tolerance, behind, color=canvas.DATA, marker=marker)
        if name == "elpd_diff":
            reach = 2 * path["elpd_diff_se"].to_numpy()
            canvas.band(ax, tolerance, behind - reach, behind + reach, color=canvas.DATA)
        title = "LOO score" if name == "elpd_diff" else "log evidence"
        canvas.label_axis(ax.yaxis, f"{title} against the top", width=18)
        canvas.compress(ax.yaxis, behind)
    for ax in figure.axes:
        canvas.label_axis(ax.xaxis, "tolerance (hard to free)", log=True)
    return figure


def _draw_parameter(ax: Axes, path: xr.Dataset, name: str, marker: str) -> None:
    """Draw a line for each label on the last dimension, in one style for each term."""
    dims = [str(dim) for dim in path[name].dims]
    labels = path[dims[-1]].to_numpy()
    mean, lower, upper = (
        path[name + suffix].to_numpy().reshape(path.sizes["tolerance"], -1, len(labels))
        for suffix in ("", "_lower", "_upper")
    )
    for j, k in np.ndindex(mean.shape[1:]):
        colour = canvas.COLOURS[k % len(canvas.COLOURS)]
        style = _STYLES[(j + k // len(canvas.COLOURS)) % len(_STYLES)]
        # The space keeps Matplotlib from hiding a name that starts with an underscore.
        label = f" {labels[k]} [{j}]" if mean.shape[1] > 1 else f" {labels[k]}"
        ax.plot(path["tolerance"], mean[:, j, k], style, c=colour, marker=marker, label=label)
        canvas.band(ax, path["tolerance"], lower[:, j, k], upper[:, j, k], color=colour)
    canvas.legend(ax, 3, width=20)
