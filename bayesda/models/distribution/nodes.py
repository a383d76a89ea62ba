"""A few weighted nodes that stand for many values in any sum of a smooth function.

The sorted values are cut into panels, and each panel is replaced by the Gauss quadrature rule of
its own values: k nodes that sum every polynomial of degree under 2k exactly. Panels shrink towards
both ends, where the values are kept as they are.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_EXACT_ENDS = 4
_GROWTH = 3.0
_WIDEST = 1.0  # In the logarithm of positive values, and in asinh of the standardised value.
_FEW = 48


@dataclass(frozen=True)
class _Panel:
    """Some distinct values, and the nodes that stand for them, scaled to run from -1 to 1."""

    members: slice
    places: np.ndarray
    nodes: np.ndarray | None  # None where the values are their own nodes.


class Nodes:
    """The nodes of some sorted, distinct values that occur `counts` times.

    A function that bends sharply needs narrow panels: there are at least `fineness` times the
    square root of the number of values, which keeps the error at a kink the same for any number.
    """

    def __init__(self, values: np.ndarray, counts: np.ndarray, fineness: float) -> None:
        logged = values[0] > 0
        axis = np.log(values / values[len(values) // 2]) if logged else values
        order = 3 if fineness else 4 if len(values) <= 5000 else 6
        self._panels: list[_Panel] = []
        points, weights = [], []
        edges = _edges(axis, logged, fineness)
        for members in map(slice, edges[:-1], edges[1:]):
            x, rule = axis[members], None
            middle, reach = (x[-1] + x[0]) / 2, (x[-1] - x[0]) / 2
            if len(x) > order + 1 and len(values) > _FEW and reach > 0:
                x = (x - middle) / reach
                rule = _gauss(x, counts[members], order)
            self._panels.append(_Panel(members, x, None if rule is None else rule[0]))
            if rule is None:
                points.append(values[members])
                weights.append(counts[members])
            else:
                nodes = middle + reach * rule[0]
                points.append(values[len(values) // 2] * np.exp(nodes) if logged else nodes)
                weights.append(rule[1])
        self.points: np.ndarray = np.concatenate(points)
        self.weights: np.ndarray = np.concatenate(weights).astype(float)

    def interpolate(self, scores: np.ndarray, smooth: bool) -> np.ndarray:
        """Carry scores from the nodes to the values: by polynomial, or from the nearest node."""
        parts, used = [], 0
        for panel in self._panels:
            nodes = panel.nodes
            known = scores[used : used + len(panel.places if nodes is None else nodes)]
            used += len(known)
            if nodes is None:
                parts.append(known)
            elif smooth and np.isfinite(known).all():
                parts.append(np.polyval(np.linalg.solve(np.vander(nodes), known), panel.places))
            else:
                parts.append(known[np.searchsorted((nodes[1:] + nodes[:-1]) / 2, panel.places)])
        return np.concatenate(parts)


def _edges(axis: np.ndarray, logged: bool, fineness: float) -> np.ndarray:
    """Return the index at which each panel starts, and the number of values."""
    size = len(axis)
    ends = _EXACT_ENDS * _GROWTH ** np.arange(30)
    ends = ends[ends < size / 5]
    even = np.linspace(0, size, max(int(fineness * np.sqrt(size)) + 2, 4))
    low, middle, high = axis[[size // 4, size // 2, 3 * size // 4]]
    widest = _WIDEST / 3 if fineness else _WIDEST
    cuts = [ends, size - ends, even]
    stretched = np.arcsinh((axis - middle) / (high - low or 1.0))
    for x in (stretched, axis) if logged else (stretched,):
        cuts.append(np.flatnonzero(np.diff(np.floor((x - x[0]) / widest))) + 1)
    return np.unique(np.concatenate(cuts).astype(int))


def _gauss(x: np.ndarray, counts: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a Gauss rule by the Lanczos recurrence; None if the values are too bunched for one."""
    jacobi, total = np.zeros((order, order)), counts.sum()
    previous, current, length = np.zeros(len(x)), np.sqrt(counts / total), 0.0
    for i in range(order):
        jacobi[i, i] = current @ (x * current)
        if i + 1 < order:
            following = (x - jacobi[i, i]) * current - length * previous
            jacobi[i + 1, i] = length = float(np.sqrt(following @ following))
            if length < 1e-7:
                return None
            previous, current = current, following / length
    nodes, vectors = np.linalg.eigh(jacobi)
    return nodes, total * vectors[0] ** 2
