"""What all plots share: figures, colours, labels that stay text, and readable axes."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from bayesda.data.table import Table
from bayesda.errors import BayesdaError

# Okabe and Ito's colours, which stay distinct under colour blindness, and two more.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7b3294", "#8c510a")
LAW, DATA, ALARM, GUIDE = COLOURS[0], "#222222", "#d7191c", "#888888"

_WIDE_RANGE = 8.0  # The ratio of largest to smallest from which a logarithmic axis reads better.
_MOST_VECTOR_POINTS = 1500
_DECISIVE = 10.0  # A difference in log score beyond which the exact size hardly matters.
_LABEL_WIDTH = 44
_LEGEND_WIDTH = 36


def new_figure(figure: Figure | None, width: float, height: float) -> Figure:
    """Return the caller's figure, or a new one of this size in inches."""
    if figure is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=(width, height), layout="constrained")
    if figure.get_layout_engine() is None:
        figure.set_layout_engine("constrained")
    return figure


def new_axes(ax: Axes | None, height: float = 4.2) -> Axes:
    """Return the caller's axes, or those of a new figure."""
    return ax or new_figure(None, 6.4, height).subplots()


def require(value: Any, kind: type, function: str, maker: str) -> None:
    """Refuse to plot the wrong kind of result."""
    if not isinstance(value, kind):
        raise BayesdaError(f"{function} needs the result of {maker}, not a {type(value).__name__}.")


def plain(text: Any, width: int = _LABEL_WIDTH) -> str:
    """Wrap text, and keep Matplotlib from reading what lies between dollar signs as mathematics."""
    lines = textwrap.wrap(
        str(text).strip(), width, max_lines=3, placeholder="…", break_on_hyphens=False
    )
    return "\n".join(lines).replace("$", r"\$")


def is_ratio(table: Table, name: str) -> bool:
    """Return whether a column's unit has a true zero, unlike degrees Celsius and decibels."""
    unit = table.units[name]
    return not (unit.offset or unit.decibel)


def spans_decades(values: np.ndarray, ratio: float = _WIDE_RANGE) -> bool:
    """Return whether values are positive, and range widely enough for a logarithmic axis."""
    low, high = np.nanmin(values), np.nanmax(values)
    return bool(low > 0 and high > ratio * low)


class _LogTicks(ticker.LogLocator):
    """Ticks at 1, 2 and 5, or evenly spaced, where the axis is too short for powers of ten."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        decades = np.log10(max(vmax, vmin) / max(min(vmax, vmin), 1e-300))
        if decades < 0.7:
            return ticker.MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(vmin, vmax)
        self.set_params(subs=(1, 2, 5) if decades < 2.3 else (1,))
        return super().tick_values(vmin, vmax)


def _linear_label(axis: Axis, value: float, position: int | None) -> str:
    """Write a tick's value in full, without the rounding error of its position."""
    size = np.abs(axis.get_view_interval()).max()
    text = f"{0 if abs(value) < 1e-12 * size else value:.11g}"
    if size >= 1e6 and float(f"{value:.3g}") == value:
        text = f"{value:.3g}"
    return ticker.Formatter.fix_minus(re.sub(r"e\+?(-?)0?", r"e\1", text))


def _log_label(axis: Axis, value: float, position: int | None) -> str:
    """Write all of an axis's ticks in full, or else all as powers of ten."""
    low, high = sorted(axis.get_view_interval())
    if (low > 1e-4 and high < 1e5) or high < 10**0.7 * low:
        return _linear_label(axis, value, position)
    digit, _, power = f"{value:.0e}".partition("e")
    return f"${'' if digit == '1' else digit + r'{\times}'}10^{{{int(power)}}}$"


def _setter(axis: Axis, what: str) -> Any:
    return getattr(axis.axes, f"set_{'x' if axis is axis.axes.xaxis else 'y'}{what}")


def label_axis(axis: Axis, label: str, *, log: bool = False, width: int = _LABEL_WIDTH) -> None:
    """Name an axis, and choose its scale."""
    axis.set_label_text(plain(label, width))
    if log:
        _setter(axis, "scale")("log")
        axis.set_major_locator(_LogTicks())
        axis.set_major_formatter(partial(_log_label, axis))
        axis.set_minor_formatter(ticker.NullFormatter())
    else:  # Whole labels, since a common factor or offset would stand where the legend does.
        most = 5 if axis is axis.axes.xaxis else 7
        axis.set_major_locator(ticker.MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=3))
        axis.set_major_formatter(partial(_linear_label, axis))
    axis.axes.spines[["top", "right"]].set_visible(False)


def compress(axis: Axis, differences: np.ndarray) -> None:
    """Put log scores on an axis that is linear near zero, if some are hopelessly far behind."""
    if np.min(differences, where=np.isfinite(differences), initial=0) < -20 * _DECISIVE:
        _setter(axis, "scale")("symlog", linthresh=_DECISIVE)
        axis.set_major_formatter(ticker.EngFormatter(sep=""))
        axis.axes.autoscale()


def limit_view(axis: Axis, values: np.ndarray, margin: float = 0.08) -> None:
    """Show these values with a margin, however far the curves and bands run beyond them."""
    scale = axis.get_transform()
    places = scale.transform(np.ravel(values).astype(float))
    low, high = places[np.isfinite(places)].min(), places[np.isfinite(places)].max()
    if room := margin * (high - low):
        limits = scale.inverted().transform(np.array([low - room, high + room]))
        _setter(axis, "lim")(limits)


def dots(ax: Axes, x: Any, y: Any, *, among: int | None = None, **style: Any) -> None:
    """Plot rows as points, smaller and fainter the more there are (`among`, or as many as `x`)."""
    count = among or len(x)
    defaults: dict[str, Any] = {
        "color": DATA,
        "markersize": np.interp(np.log10(count), [1.5, 4], [4.5, 1.5]),
        "alpha": np.interp(np.log10(count), [2, 5], [0.85, 0.08]),
        "rasterized": count > _MOST_VECTOR_POINTS,
    }
    ax.plot(x, y, "o", markeredgewidth=0, **defaults | style)


def spread_ranks(count: int, most: int = 600) -> np.ndarray:
    """Return the ranks to show of many sorted values: all near the ends, and some between."""
    if count <= most:
        return np.arange(count)
    ends = np.geomspace(1, count / 2, most // 4).astype(int) - 1
    middle = np.linspace(0, count - 1, most // 2).astype(int)
    return np.unique([*ends, *middle, *(count - 1 - ends)])


def band(ax: Axes, x: Any, lower: Any, upper: Any, **style: Any) -> None:
    """Shade an interval."""
    style = {"color": LAW, "alpha": 0.16, **style}
    ax.fill_between(x, lower, upper, linewidth=0, **style)


def legend(ax: Axes, columns: int = 3, *, width: int = _LEGEND_WIDTH) -> None:
    """Put the legend above the axes, where it cannot hide data."""
    handles, labels = ax.get_legend_handles_labels()
    box = ax.legend(
        handles,
        [plain(label, width) for label in labels],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns if max(map(len, labels)) < 26 else min(columns, 2),
        frameon=False,
        fontsize="small",
        borderaxespad=0.1,
        columnspacing=1.2,
        handlelength=1.6,
    )
    for handle in box.legend_handles:
        if getattr(handle, "get_marker", str)() == "o":  # Faint dots would vanish here.
            handle.set(alpha=1, markersize=5)  # type: ignore[union-attr]


def percent(probability: float) -> str:
    """Write a probability as a percentage."""
    return f"{100 * probability:g}%"
