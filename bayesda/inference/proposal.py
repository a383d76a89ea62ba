"""A mixture of multivariate Student-t distributions: the population sampler's proposal."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln

from bayesda.inference.straighten import Straightener

_CORE_DOF, _GUARD_DOF = 10.0, 3.0
_GUARD_WEIGHT, _GUARD_WIDTH = 0.08, 1.6
_EM_STEPS = 20


class Proposal:
    """Each component is a centre and a factor of its scale matrix, in straightened coordinates.

    Every one is backed by a wider, heavier-tailed copy, which keeps importance weights bounded.
    """

    def __init__(
        self,
        weights: np.ndarray,
        centres: np.ndarray,
        factors: np.ndarray,
        straightener: Straightener | None = None,
    ) -> None:
        self._straighten = np.asarray if straightener is None else straightener.straighten
        self._restore = np.asarray if straightener is None else straightener.restore
        weights = weights / weights.sum()
        self.weights = np.concatenate([weights * (1 - _GUARD_WEIGHT), weights * _GUARD_WEIGHT])
        self.centres = np.concatenate([centres, centres])
        self.factors = np.concatenate([factors, factors * _GUARD_WIDTH])
        self.size = centres.shape[1]
        # Heavy tails cost more in more dimensions, and only a bent posterior repays that.
        core = max(_CORE_DOF, 2.5 * self.size) if straightener is None else _CORE_DOF
        self.dof = np.repeat([core, _GUARD_DOF], len(weights))
        self._inverses = np.linalg.inv(factors)
        self._origins = (self._inverses @ centres[:, :, None]).reshape(-1, 1)
        self._constants = (
            np.log(self.weights)
            + (0 if straightener is None else straightener.log_jacobian)
            + gammaln((self.dof + self.size) / 2)
            - gammaln(self.dof / 2)
            - self.size / 2 * np.log(self.dof * np.pi)
            - np.linalg.slogdet(self.factors)[1]
        )

    def _parts(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return squared distances and weighted log densities, components by points."""
        whitened = self._inverses.reshape(-1, self.size) @ points.T - self._origins
        core = np.square(whitened, out=whitened).reshape(-1, self.size, len(points)).sum(axis=1)
        distances, dof = np.vstack([core, core / _GUARD_WIDTH**2]), self.dof[:, None]
        kernels = (dof + self.size) / 2 * np.log(1 + distances / dof)
        return distances, self._constants[:, None] - kernels

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the mixture's log density."""
        blocks = np.array_split(points, 1 + len(points) // 4096)
        return np.concatenate(
            [_log_sum(self._parts(self._straighten(block))[1]) for block in blocks]
        )

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw independent points."""
        which = rng.choice(len(self.weights), count, p=self.weights)
        width = np.sqrt(self.dof[which] / rng.chisquare(self.dof[which]))
        return self._restore(self.centres[which] + width[:, None] * self._normal(which, rng))

    def move(
        self, points: np.ndarray, steps: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take Crank-Nicolson steps, of sizes in (0, 1], that are reversible for the mixture.

        Returns the new points, and the log proposal ratio that Metropolis adds to its gain.
        """
        points = self._straighten(points)
        distances, parts = self._parts(points)
        top = parts.max(axis=0)
        shares = np.exp(parts - top).cumsum(axis=0)
        which = (shares < rng.random(len(points)) * shares[-1]).sum(axis=0)
        dof, centres = self.dof[which], self.centres[which]
        distance = distances[which, np.arange(len(points))]
        width = steps * np.sqrt((dof + distance) / rng.chisquare(dof + self.size))
        kept = np.sqrt(1 - steps**2)[:, None] * (points - centres)
        moved = centres + kept + width[:, None] * self._normal(which, rng)
        return self._restore(moved), top + np.log(shares[-1]) - _log_sum(self._parts(moved)[1])

    def _normal(self, which: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((len(which), self.size))
        return np.einsum("nij,nj->ni", self.factors[which], noise)


def _log_sum(parts: np.ndarray) -> np.ndarray:
    top = parts.max(axis=0)
    return top + np.log(np.exp(parts - top).sum(axis=0))


def fit_proposal(
    points: np.ndarray,
    frame: np.ndarray,
    seeds: np.ndarray,
    components: int,
    rng: np.random.Generator,
) -> Proposal:
    """Fit a mixture to equally weighted points by EM, with a component started at each seed.

    The other components start far from each other, so that thin tails get their own.
    """
    count, size = points.shape
    straightener = Straightener(points, frame)
    x = straightener.straighten(points)
    gaps = [np.sum((x - seed) ** 2, axis=1) for seed in straightener.straighten(seeds)]
    while len(gaps) < components:
        odds = np.min(gaps, axis=0) + 1e-12
        gaps.append(np.sum((x - x[rng.choice(count, p=odds / odds.sum())]) ** 2, axis=1))
    parts = -np.array(gaps)

    # On the products of [1, x] with itself, both steps of EM are one matrix product.
    first, second = np.triu_indices(size + 1)
    padded = np.vstack([np.ones(count), x.T])
    products = padded[first] * padded[second]
    for _ in range(_EM_STEPS):
        shares = np.exp(np.maximum(parts - parts.max(axis=0), -50))
        shares /= shares.sum(axis=0)
        shares = shares[shares.sum(axis=1) > size + 2]
        moments = np.empty((len(shares), size + 1, size + 1))
        moments[:, first, second] = moments[:, second, first] = shares @ products.T
        weights = moments[:, 0, 0]
        centres = moments[:, 0, 1:] / weights[:, None]
        scatter = moments[:, 1:, 1:] - centres[:, :, None] * moments[:, None, 0, 1:]
        # Shrink to the pooled shape, so that no component collapses on repeated points.
        pooled = scatter.sum(axis=0) / count + 1e-10 * np.eye(size)
        factors = np.linalg.cholesky((scatter + size * pooled) / (weights + size)[:, None, None])
        inverses = np.linalg.inv(factors)
        affine = np.concatenate([-inverses @ centres[:, :, None], inverses], axis=2)
        forms = (affine.transpose(0, 2, 1) @ affine)[:, first, second] * (1 + (first != second))
        forms[:, 0] -= 2 * (np.log(weights) - np.linalg.slogdet(factors)[1])
        parts = (-0.5 * forms) @ products
    return Proposal(weights, centres, factors, straightener)
