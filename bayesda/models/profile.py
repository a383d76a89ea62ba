"""Least squares of a transformed response on a fixed design, at many powers at once."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from bayesda.graph.conjugate import triangular
from bayesda.models.transform import boxcox

# This many nodes interpolate exp(λw) to rounding while |w| times half λ's range is below 1.
_NODES = 15
_BLOCK_CELLS = 2**20
_WIDEST = 30.0
_LARGEST_EXPONENT = 300.0  # The square of exp(λw) must not overflow.


class Profile:
    """Regressions of ``boxcox(logs, power)`` on `design`, with ``design = basis @ root``."""

    def __init__(self, design: np.ndarray, logs: np.ndarray) -> None:
        self.rows, self.width = design.shape
        lacking = max(self.width - self.rows, 0)  # Blank rows keep `root` square.
        self.basis, self.root = np.linalg.qr(np.pad(design, ((0, lacking), (0, 0))))
        self.logs = np.pad(logs, (0, lacking))
        self._reach = float(np.abs(logs).max())
        limit = min(_WIDEST, _LARGEST_EXPONENT / self._reach)
        #: The powers that can be computed.
        self.bounds = (-limit, limit)

    def regress(self, powers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coordinates in `basis` and the residuals, one row for each power."""
        transformed = boxcox(self.logs, powers[:, None])
        along = transformed @ self.basis
        return along, transformed - along @ self.basis.T

    def solve(self, powers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coordinates in `basis` and the residual sum of squares, for each power.

        Powers that lie close together cost only a few passes over the rows.
        """
        middle, half = (powers.max() + powers.min()) / 2, np.ptp(powers) / 2
        if len(powers) > _NODES and 0 < half * self._reach <= 1:
            nodes = chebyshev.chebpts1(_NODES)
            along, residuals = self.regress(middle + half * nodes)
            weights = chebyshev.chebvander((powers - middle) / half, _NODES - 1) @ np.linalg.inv(
                chebyshev.chebvander(nodes, _NODES - 1)
            )
            return weights @ along, np.sum((weights @ triangular(residuals.T).T) ** 2, axis=1)
        blocks = np.array_split(
            powers, min(len(powers), 1 + len(powers) * self.rows // _BLOCK_CELLS)
        )
        parts = [(a, np.einsum("ij,ij->i", r, r)) for a, r in map(self.regress, blocks)]
        return np.vstack([a for a, _ in parts]), np.concatenate([s for _, s in parts])

    def log_likelihood(self, powers: np.ndarray) -> np.ndarray:
        """Return Box and Cox's maximised log likelihood, up to a constant."""
        squares = np.maximum(self.solve(powers)[1], np.finfo(float).tiny)
        return powers * self.logs.sum() - self.rows / 2 * np.log(squares)

    def integrated_log_likelihood(self, powers: np.ndarray) -> np.ndarray:
        """Return their log likelihood with the coefficients and the scale integrated out."""
        return self.log_likelihood(powers) * (1 - self.width / self.rows)

    def r_squared(self, powers: np.ndarray) -> np.ndarray:
        """Return the share of variance explained, if the design's first column is constant."""
        along, squares = self.solve(powers)
        return 1 - squares / (squares + np.sum(along[:, 1:] ** 2, axis=1))


def maximise(
    curve: Callable[[np.ndarray], np.ndarray], bounds: tuple[float, float], tolerance: float
) -> float:
    """Return where a curve is highest, by zooming in on a grid."""
    low, high = bounds
    while high - low > tolerance:
        grid = np.linspace(low, high, 25)
        best = int(np.nanargmax(curve(grid)))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float((low + high) / 2)
