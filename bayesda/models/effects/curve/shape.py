"""What a fitted curve looks like: how far it bends, and which groups carry it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from bayesda.graph.arrays import Arrays
from bayesda.models.effects.curve.learning import expand

_STEP = 0.1  # In standard deviations of a Pi group; finer wiggles are passed over.
_MOST_SLOPES = 3200
_CARRIED, _SLIGHT = 0.9, 0.12
_TOO_FEW = 0.4  # With more of the kernel's settings a spare row, its directions are chance's.


@dataclass(frozen=True)
class Shape:
    """A curve's bend, which is what a straight line in the log Pi groups leaves of it."""

    bend: float
    """Its root mean square over the rows; 0 if the data do not clearly show one."""
    groups: np.ndarray
    """Learnt groups by features: none, one or two, along which the slope does its changing."""


def shape_of(place: np.ndarray, weights: np.ndarray, inputs: Arrays) -> Shape:
    """Describe the curve at some rows, from draws of its weights."""
    axes, mean = inputs["curve_axes"], weights.mean(axis=0)
    line, basis = np.column_stack([np.ones(len(place)), place]), expand(place, inputs)
    basis -= line @ np.linalg.lstsq(line, basis)[0]
    bend = float(np.std(basis @ mean))
    if bend < 2 * np.std(basis @ (weights - mean).T) + 1e-6:
        return Shape(0.0, axes.T[:0])
    steps, place = _STEP * np.eye(place.shape[1]), place[: _MOST_SLOPES // place.shape[1]]
    slopes = np.array(
        [(expand(place + s, inputs) - expand(place - s, inputs)) @ mean for s in steps]
    )
    strengths, directions = np.linalg.eigh(np.atleast_2d(np.cov(slopes)))
    needed = np.searchsorted(np.cumsum(strengths[::-1]), _CARRIED * strengths.sum()) + 1
    if needed > 2 or (len(steps) > 1 and inputs["curve_overfit"] > _TOO_FEW):
        return Shape(bend, axes.T[:0])
    # Each learnt group holds one Pi group to the power 1, and none of the other's.
    span = directions[:, -needed:].T
    pivots = np.sort(qr(span, pivoting=True)[2][:needed])
    mixes = np.linalg.solve(span[:, pivots], span)
    mixes[np.abs(mixes) < _SLIGHT] = 0
    units = np.where(np.abs(axes) > 1e-12, np.abs(axes), np.inf).min(axis=0)
    powers = mixes * units / units[pivots, None]
    return Shape(bend, np.vectorize(lambda p: float(f"{p:.2g}"))(powers) @ (axes / units).T)
