"""Which constraints the data can test, and how far a free fit's exponents lie from them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from bayesda.dimensions.basis import dual_basis
from bayesda.graph.conjugate import triangular
from bayesda.models.means.power_terms import PowerTerms, Terms

ALARM = 0.01
"""The posterior mass outside the credible ellipsoid, shared among the terms."""
_STILL = 1e-5  # A product of columns whose logarithm varies less than this is a constant.
_PARALLEL = 1e-4
_FEW_DRAWS = 10


def complement(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of whatever is perpendicular to some columns."""
    left, singular, _ = np.linalg.svd(columns)
    return left[:, np.sum(singular > _PARALLEL) :]


@dataclass(frozen=True)
class Constraints:
    """One term's constraints, sorted by what can be known of them. Each matrix is of columns."""

    movable: np.ndarray
    """The coefficients that are not pinned, in the space of the features."""
    allowed: np.ndarray
    """The moves among those that keep the law's dimension."""
    tested: np.ndarray
    """The moves that change the dimension and that the data can see, orthonormal."""
    weights: np.ndarray
    """Turns a dimension gap into the offset δ along `tested`."""
    rigid: np.ndarray
    """The directions of the gap that no movable exponent changes, orthonormal."""
    shortfall: np.ndarray
    """The gap along those, as a dimension. Anything but zero puts the response out of reach."""


def constraints(law: PowerTerms, features: np.ndarray | None = None) -> list[Constraints]:
    """Return each term's constraints. ``rank(Z) - rank(Z B_f)`` of them are testable.

    Z is the fitted rows' centred features, or the given `features`.
    """
    features = law.centred if features is None else features
    spread = triangular(features) / np.sqrt(len(features))
    split, width = len(law.predictors), len(law.features)
    spread[:, split:] /= np.linalg.norm(spread[:, split:], axis=0)
    matrix = np.eye(width, split) @ law.space.dual.matrix
    found = []
    for j in range(law.count):
        pins = law.pins[j]
        movable = np.eye(width)[:, [name not in pins for name in law.features]]
        rest = {n: law.table.units[n].dimension for n in law.predictors if n not in pins}
        dual = dual_basis(rest, law.space.bases)
        allowed = np.hstack([movable[:, : len(rest)] @ dual.free, movable[:, len(rest) :]])
        _, singular, axes = np.linalg.svd(spread @ movable)
        unseen = axes[np.sum(singular > _STILL) :].T
        tested = movable @ complement(np.hstack([movable.T @ allowed, unseen]))
        weights = dual.rotation @ dual.constrained.T @ (movable.T @ tested)[: len(rest)]
        pinned = np.array([pins.get(name, 0.0) for name in law.features])
        shortfall = dual.unreachable(law.space.target - pinned @ matrix)
        found.append(
            Constraints(movable, allowed, tested, weights, complement(dual.rotation), shortfall)
        )
    return found


def gaps_of(law: PowerTerms, terms: Terms) -> np.ndarray:
    """Return the dimension that each term's coefficient carries: draws by terms by dimensions."""
    return (
        law.space.target - terms.coefficients[:, :, : len(law.predictors)] @ law.space.dual.matrix
    )


@dataclass(frozen=True)
class Offset:
    """Draws of δ: the step from the exponents to the allowed set, in the tested directions."""

    draws: np.ndarray

    @cached_property
    def mean(self) -> np.ndarray:
        """The posterior mean."""
        return self.draws.mean(axis=0)

    @cached_property
    def root(self) -> np.ndarray:
        """A square root of the covariance, taken from the draws to keep very narrow directions."""
        _, singular, axes = np.linalg.svd(self.draws - self.mean, full_matrices=False)
        return axes.T * np.maximum(singular / np.sqrt(len(self.draws)), 1e-14)

    def squared_distance(self, points: np.ndarray) -> np.ndarray:
        """Return the squared Mahalanobis distance of each point from the mean."""
        return np.sum(np.linalg.solve(self.root, (points - self.mean).T) ** 2, axis=0)

    def tail(self, squared_distance: float) -> float:
        """Return the posterior mass farther out than some distance; from χ² beyond the draws."""
        beyond = np.sum(self.squared_distance(self.draws) >= squared_distance)
        far = min(chdtrc(len(self.mean), squared_distance), _FEW_DRAWS / len(self.draws))
        return float(max(beyond / len(self.draws), far))

    def log_density_ratio(self, prior_root: np.ndarray) -> float:
        """Return the log of δ's density at zero, over that of ``prior_root.T @ normal``."""
        prior = np.linalg.slogdet(prior_root.T @ prior_root)[1] / 2
        return float(
            prior - np.linalg.slogdet(self.root)[1] - self.squared_distance(0 * self.mean) / 2
        )

    def misses(self, ball: np.ndarray, alarm: float) -> bool:
        """Whether the credible ellipsoid misses the set ``ball @ u`` with ``|u| <= 1``."""
        axes, scales, _ = np.linalg.svd(np.linalg.solve(ball, self.root))
        centre = axes.T @ np.linalg.solve(ball, self.mean)
        if centre @ centre <= 1:
            return False
        low, high = -50.0, 100.0  # The log of the Lagrange multiplier at the ball's nearest point.
        for _ in range(60):
            nearest = centre / (1 + np.exp(middle := (low + high) / 2) * scales**2)
            low, high = (middle, high) if nearest @ nearest > 1 else (low, middle)
        return self.tail(np.sum(((nearest - centre) / scales) ** 2)) < alarm


def tolerated(law: PowerTerms, term: Constraints) -> np.ndarray:
    """Return the ball of radius `tolerance`, stretched where dimensions have their own."""
    left, _, right = np.linalg.svd(term.weights, full_matrices=False)
    scaled = law.space.tolerance[:, None] * (left @ right)
    return np.linalg.cholesky(scaled.T @ scaled)
