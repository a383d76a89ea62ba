"""A few weighted rows that stand for many in any sum of a smooth function.

The rows are cut into cells, which shrink towards the extremes. In each cell, non-negative least
squares finds a few rows whose weights sum every polynomial of low degree exactly.
"""

from __future__ import annotations

from itertools import product

import numpy as np
import pandas as pd
from scipy import linalg, optimize, sparse
from scipy.special import logit

_FEW = 48
_RANK_WIDTH = 1.5  # A panel's width in the log odds of rank.
_MANY = 5000  # Beyond this many rows, errors add up enough to need a higher degree.


class Nodes:
    """The nodes of some rows, given each row's `kind` and the `coordinates` that locate it.

    Rows of one kind have finite values in the same columns. `logged` says that the coordinates are
    logarithms. A function that bends sharply needs narrow panels: there are at least `fineness`
    times the square root of the number of rows, which keeps the error at a corner the same.

    Attributes
    ----------
    summed, weights
        The rows whose weighted sum stands for the sum over all.
    scored
        The rows from which `interpolate` gives every row's value.
    """

    def __init__(
        self, kind: np.ndarray, coordinates: np.ndarray, logged: bool, fineness: float
    ) -> None:
        places = np.nan_to_num(coordinates, nan=0, posinf=0, neginf=0)
        _, first, self._copies, counts = np.unique(
            _labels([kind, *places.T]), return_index=True, return_inverse=True, return_counts=True
        )
        order, summed, weights, scored, blocks = [], [], [], [], []
        for own in _groups(kind[first]):
            x = places[first[own]]
            x = x[:, np.ptp(x, axis=0) > 0]
            for members, basis in _cells(x, counts[own], logged, fineness):
                rows, own_counts = first[own[members]], counts[own[members]].astype(float)
                pivots, block = np.arange(len(rows)), np.eye(min(len(rows), _FEW))
                if basis is not None:
                    own_counts = optimize.nnls(basis.T, basis.T @ own_counts)[0]
                    pivots = linalg.qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]
                    block = basis @ np.linalg.pinv(basis[pivots], 1e-10)
                order.append(own[members])
                summed.append(rows[own_counts > 0])
                weights.append(own_counts[own_counts > 0])
                scored.append(rows[pivots])
                blocks.append(block)
        self.summed, self.weights, self.scored = map(np.concatenate, (summed, weights, scored))
        self._copies = np.argsort(np.concatenate(order))[self._copies]
        self._shares = sparse.block_diag(list(map(sparse.coo_array, blocks)), "csr")
        starts = np.cumsum([0, *map(len, scored)])
        self._nearest = np.concatenate(
            [start + block.argmax(axis=1) for start, block in zip(starts, blocks, strict=False)]
        )

    def interpolate(self, scores: np.ndarray, smooth: bool) -> np.ndarray:
        """Carry scores from the `scored` rows to all: by polynomial, or from the nearest."""
        nearest = scores[self._nearest]
        fitted = self._shares @ scores if smooth else nearest
        return np.where(np.isfinite(fitted), fitted, nearest)[self._copies]


def _labels(columns: list[np.ndarray]) -> np.ndarray:
    """Number the distinct rows of some columns."""
    labels = np.zeros(len(columns[0]), int)
    for column in columns:
        if np.ptp(column):
            labels = pd.factorize(labels * len(column) + pd.factorize(column)[0])[0]
    return labels


def _groups(labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _cells(
    x: np.ndarray, counts: np.ndarray, logged: bool, fineness: float
) -> list[tuple[np.ndarray, np.ndarray | None]]:
    """Return each cell's members, with polynomials at them unless they are few enough to keep."""
    size, columns = x.shape
    if size <= _FEW:
        return [(np.arange(size), None)]
    many = counts.sum() > _MANY
    if columns == 1:
        width = 1.0 if many or fineness else 1.4
        degree = 3 if fineness > 1 else 6 if many and not fineness else 4
    else:  # The nodes multiply with each coordinate, so make do with less.
        width, degree, fineness = 1.25 * columns, 3 + many if columns == 2 else 2, 0.0
    powers = np.array([p for p in product(range(degree + 1), repeat=columns) if sum(p) <= degree])
    panels = [_panels(column, counts, logged, fineness) // width for column in x.T]
    extreme = ((x == x.min(axis=0)) & (np.sum(x == x.min(axis=0), axis=0) == 1)).any(axis=1)
    extreme[x.argmax(axis=0)] = True
    cells: list[tuple[np.ndarray, np.ndarray | None]] = []
    for members in _groups(_labels([*panels, np.cumsum(extreme) * extreme])):
        z, basis = x[members], None
        if len(z) > len(powers):
            z = 2 * (z - z.min(axis=0)) / np.maximum(np.ptp(z, axis=0), 1e-300) - 1
            terms = np.polynomial.chebyshev.chebvander(z, degree)
            basis = terms[:, np.arange(columns), powers].prod(axis=2)
        cells.append((members, basis))
    return cells


def _panels(column: np.ndarray, counts: np.ndarray, logged: bool, fineness: float) -> np.ndarray:
    """Return each value's distance from the least, in the narrowest of several panel widths."""
    values, places = np.unique(column, return_inverse=True)
    counts, size = np.bincount(places, counts), counts.sum()
    ranks = (np.cumsum(counts) - counts / 2) / size
    low, middle, high = np.interp([0.25, 0.5, 0.75], ranks, values)
    stretched = np.arcsinh((values - middle) / (high - low))
    axes = [logit(ranks) / _RANK_WIDTH, ranks * fineness * size**0.5]
    axes += [axis * (2 if fineness else 1) for axis in (stretched, values * logged)]
    return np.append(0, np.diff(axes).max(axis=0).cumsum())[places]
