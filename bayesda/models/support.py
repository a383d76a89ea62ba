"""Whether new points lie outside the data."""

from __future__ import annotations

import numpy as np

_ROUNDING = 1e-6


def outside(seen: np.ndarray, new: np.ndarray, directions: np.ndarray | None = None) -> np.ndarray:
    """Flag the rows of `new` that are certainly outside the convex hull of the rows of `seen`.

    A row is flagged if it passes the data along a principal axis or along one of the columns of
    `directions` (by default the coordinates), or if it has more leverage than any row seen.
    """
    if not seen.shape[1]:
        return np.zeros(len(new), bool)
    centre = seen.mean(axis=0)
    seen, new = seen - centre, new - centre
    variances, principal = np.linalg.eigh(seen.T @ seen / len(seen))
    axes = np.hstack([principal, np.eye(len(centre)) if directions is None else directions])
    along, positions = seen @ axes, new @ axes
    beyond = (positions < along.min(axis=0) - _ROUNDING) | (
        positions > along.max(axis=0) + _ROUNDING
    )
    whiten = principal / np.sqrt(np.maximum(variances, 0) + _ROUNDING**2)
    most = np.sum((seen @ whiten) ** 2, axis=1).max()
    return beyond.any(axis=1) | (
        np.sum((new @ whiten) ** 2, axis=1) > most * (1 + _ROUNDING) + 1e-3
    )
