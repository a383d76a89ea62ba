"""The terms of a sum with their shares, and the components of a mixture with their rows."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesda.display import canvas
from bayesda.display.fits import term_curves
from bayesda.display.views import View, single_curve, wants_log
from bayesda.graph.arrays import spaced
from bayesda.models.means.power_sum import PowerSum
from bayesda.results.fit import Fit
from bayesda.results.law.terms import law_of, term_shares

_TAIL = 0.025


def plot_terms(fit: Fit, *, figure: Figure | None = None) -> Figure:
    """Plot each term of a sum over the data, and below that its share, with 95% intervals.

    For a mixture, the rows are coloured by their likeliest component, and the lower panel has
    the chance that each follows it. Where no single predictor or Pi group orders the rows, one
    panel shows each row's shares against its response.

    Examples
    --------
    >>> import bayesda as bd
    >>> model = bd.AdditivePowerLaw("speed", power=2)
    >>> waves = bd.fit(model, bd.example("waves", noise=0.05), random_seed=1)
    >>> bd.plot_terms(waves).axes[1].get_ylabel()
    'share of the sum'
    """
    law, shares = law_of(fit), term_shares(fit).to_numpy()
    names = [f"{law.axis} {j}" for j in range(law.count)]
    meaning = "chance of its component" if law.axis == "component" else "share of the sum"
    if law.axis == "component":  # Each row appears once, under its likeliest component.
        shares = np.where(shares == shares.max(axis=1, keepdims=True), shares, np.nan)
    view = single_curve(fit)
    figure = canvas.new_figure(figure, 6.4, 4.2 if view is None else 5.8)
    if view is None:
        table, below = fit.data, figure.subplots()
        _draw_row_shares(below, table[law.response], shares, names)
        log = wants_log(table, law.response)
        canvas.label_axis(below.xaxis, table.header(law.response), log=log)
        canvas.legend(below)
    else:
        above, below = figure.subplots(2, 1, sharex=True, height_ratios=[2, 1])
        view.label(above)
        above.set_xlabel("")
        _draw_terms(above, fit, view, names)
        if law.axis == "component":
            for j, colour in zip(range(len(names)), canvas.COLOURS, strict=False):
                own = np.isfinite(shares[:, j])
                canvas.dots(above, view.x[own], view.y[own], among=len(own), color=colour)
            _draw_row_shares(below, view.x, shares, names)
        else:
            canvas.dots(above, view.x, view.y, label="data")
            _draw_share_curves(below, fit, view)
        canvas.label_axis(below.xaxis, view.labels[0], log=view.logs[0])
        canvas.limit_view(above.yaxis, view.y, margin=0.25)
        canvas.legend(above, 4)
    canvas.label_axis(below.yaxis, meaning)
    below.axhline(0.5, color=canvas.GUIDE, linewidth=0.8, linestyle=":")
    return figure


def _draw_terms(ax: Axes, fit: Fit, view: View, names: list[str]) -> None:
    law = law_of(fit)
    signs = law.blend.signs if isinstance(law, PowerSum) else [1] * law.count
    parts = zip(term_curves(fit, view, _TAIL), names, signs, canvas.COLOURS, strict=False)
    for curves, name, sign, colour in parts:
        median, lower, upper = law.sign * curves
        label = name if sign > 0 else f"{name} (subtracted)"
        ax.plot(view.path, median, "-" if sign > 0 else "--", color=colour, label=label, zorder=3)
        canvas.band(ax, view.path, lower, upper, color=colour)


def _draw_row_shares(ax: Axes, x: np.ndarray, shares: np.ndarray, names: list[str]) -> None:
    for share, name, colour in zip(shares.T, names, canvas.COLOURS, strict=False):
        canvas.dots(ax, x, share, color=colour, label=name)


def _draw_share_curves(ax: Axes, fit: Fit, view: View) -> None:
    outputs = fit.target.outputs(spaced(fit.draws.values, 1000), view.rows)
    for j, colour in zip(range(law_of(fit).count), canvas.COLOURS, strict=False):
        median, lower, upper = np.quantile(outputs[f"share_{j}"], [0.5, _TAIL, 1 - _TAIL], axis=0)
        ax.plot(view.path, median, color=colour)
        canvas.band(ax, view.path, lower, upper, color=colour)
    if max(map(abs, ax.get_ylim())) > 5:  # Signed shares have a pole where the sum is zero.
        ax.set_ylim(-4, 5)
