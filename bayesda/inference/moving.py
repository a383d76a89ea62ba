"""Make draws from one posterior stand for a nearby one: move them, and weight what is left."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

_MOST_COLUMNS = 150
_TURNS, _LEAST_SHARE, _GOOD, _WIDER = 6, 0.03, 0.5, 1.1


class Moved(NamedTuple):
    """Draws after a map, their whitened features, and the map's log Jacobian."""

    points: np.ndarray
    white: np.ndarray
    log_jacobian: float


class Mover:
    """Affine maps of some draws, which give a few `features` of them any mean and covariance.

    Everything else follows by its regression on the features, as it would in a normal posterior.

    Attributes
    ----------
    white
        The features' linear part for each draw, with mean 0 and covariance 1.
    """

    def __init__(self, points: np.ndarray, features: np.ndarray, most: int = 12) -> None:
        self.points = points
        # Of very many parameters, the law's come first and the noise's last.
        ends = np.r_[:_MOST_COLUMNS, -4:0] if points.shape[1] > _MOST_COLUMNS + 4 else slice(None)
        basis = _principal(points[:, ends])
        linear = basis @ (basis.T @ (features - features.mean(axis=0)))
        self.white = _principal(linear)[:, :most] * np.sqrt(len(points))
        self._follow = self.white.T @ (points - points.mean(axis=0)) / len(points)

    def moved(self, mean: np.ndarray, covariance: np.ndarray) -> Moved:
        """Return the draws with those moments of `white`."""
        variances, axes = np.linalg.eigh(covariance)
        spreads = np.sqrt(variances.clip(1e-300))
        white = self.white @ (axes * spreads @ axes.T) + mean
        return Moved(
            self.points + (white - self.white) @ self._follow, white, np.log(spreads).sum()
        )

    def matched(self, log_ratio: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Move the draws to their weighted moments, in turns; return the evenest log weights.

        `log_ratio` gives the new log density at the moved draws, less the old where they were.
        This is the moment matching of Paananen and others (2021), in a few dimensions.
        """
        best = log_weights = log_ratio(self.points)
        white = self.white
        for _ in range(_TURNS):
            if efficiency(best) > _GOOD or not np.isfinite(log_weights).any():
                break
            while efficiency(log_weights) < _LEAST_SHARE < np.isfinite(log_weights).mean() / 2:
                log_weights = log_weights / 1.5
            weights = softmax(log_weights)
            mean = weights @ white
            covariance = _WIDER**2 * (white - mean).T * weights @ (white - mean)
            points, white, log_jacobian = self.moved(mean, covariance)
            log_weights = log_ratio(points) + log_jacobian
            best = max(best, log_weights, key=efficiency)
        return best


def _principal(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the ways in which some columns vary, strongest first."""
    centred = columns - columns.mean(axis=0)
    sizes = np.linalg.norm(centred, axis=0)
    varies = sizes > 1e-12 * np.linalg.norm(columns, axis=0)
    left, singular, _ = np.linalg.svd(centred[:, varies] / sizes[varies], full_matrices=False)
    return left[:, singular > 1e-6]


def efficiency(log_weights: np.ndarray) -> float:
    """Return the effective size of an importance sample, as a share of its length."""
    if not np.isfinite(log_weights).any():
        return 1 / len(log_weights)
    return float(1 / (len(log_weights) * (softmax(log_weights) ** 2).sum()))


def resampled(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return positions in order, each repeated about in proportion to its weight."""
    levels = (np.arange(len(log_weights)) + rng.random()) / len(log_weights)
    return np.searchsorted(softmax(log_weights).cumsum()[:-1], levels)
