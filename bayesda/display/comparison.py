"""The ranking of several fits."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from bayesda.display import canvas
from bayesda.studies.compare import Comparison


def plot_comparison(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Plot each fit's expected log predictive density against the top one's, ± 2 standard errors.

    Filled points are the fits that the data cannot tell from the top one, and the star is the one
    to use. Stacking weights stand on the right.

    Examples
    --------
    >>> import bayesda as bd
    >>> law = bd.fit(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)
    >>> ranking = bd.compare({"law": law, "cone": "pi / 12 * diameter^2 * height"})
    >>> [label.get_text() for label in bd.plot_comparison(ranking).get_yticklabels()]
    ['law', 'cone']
    """
    canvas.require(comparison, Comparison, "plot_comparison", "compare")
    table = comparison.table
    ax = canvas.new_axes(ax, 1.5 + 0.32 * len(table))
    for place, (name, row) in enumerate(table.iterrows()):
        if not np.isfinite(row["elpd_diff"]):
            ax.text(0.01, place, "rules out a row", transform=ax.get_yaxis_transform(), va="center")
            continue
        best, tied = name == comparison.best, name in comparison.tied
        ax.errorbar(
            row["elpd_diff"],
            place,
            xerr=2 * np.nan_to_num(row["dse"]),
            marker="*" if best else "o",
            markersize=12 if best else 6,
            color=canvas.LAW if tied else canvas.GUIDE,
            markerfacecolor=canvas.LAW if tied else "white",
        )
    ax.axvline(0, color=canvas.GUIDE, linewidth=0.8, linestyle=":")
    canvas.label_axis(ax.xaxis, f"score against the top, by {comparison.criterion}", width=60)
    canvas.compress(ax.xaxis, table["elpd_diff"].to_numpy())
    places = range(len(table))
    ax.set_yticks(places, [canvas.plain(name, 28) for name in table.index])
    ax.set_ylim(len(table) - 0.4, -0.6)
    weights = ax.secondary_yaxis("right")
    weights.set_yticks(places, [f"{weight:.2f}" for weight in table["weight"]])
    weights.set_ylabel("stacking weight")
    weights.tick_params(length=0)
    weights.spines["right"].set_visible(False)
    return ax
