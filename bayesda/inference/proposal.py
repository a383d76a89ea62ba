"""A mixture of multivariate Student-t distributions: the population sampler's proposal."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

_CORE_DOF, _GUARD_DOF = 10.0, 3.0
_GUARD_WEIGHT, _GUARD_WIDTH = 0.08, 1.6


class Proposal:
    """Each component is a centre and a factor of its scale matrix.

    Every one is backed by a wider, heavier-tailed copy, which keeps importance weights bounded.
    """

    def __init__(self, weights: np.ndarray, centres: np.ndarray, factors: np.ndarray) -> None:
        weights = weights / weights.sum()
        self.weights = np.concatenate([weights * (1 - _GUARD_WEIGHT), weights * _GUARD_WEIGHT])
        self.centres = np.concatenate([centres, centres])
        self.factors = np.concatenate([factors, factors * _GUARD_WIDTH])
        self.dof = np.repeat([_CORE_DOF, _GUARD_DOF], len(weights))
        self.size = centres.shape[1]
        self._inverses = np.linalg.inv(factors)
        self._constants = (
            np.log(self.weights)
            + gammaln((self.dof + self.size) / 2)
            - gammaln(self.dof / 2)
            - self.size / 2 * np.log(self.dof * np.pi)
            - np.linalg.slogdet(self.factors)[1]
        )

    def _parts(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return squared distances and weighted log densities, components by points."""
        core = _distances(points, self.centres[: len(self._inverses)], self._inverses)
        distances, dof = np.vstack([core, core / _GUARD_WIDTH**2]), self.dof[:, None]
        kernels = (dof + self.size) / 2 * np.log(1 + distances / dof)
        return distances, self._constants[:, None] - kernels

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the mixture's log density."""
        parts = self._parts(points)[1]
        top = parts.max(axis=0)
        return top + np.log(np.exp(parts - top).sum(axis=0))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw independent points."""
        which = rng.choice(len(self.weights), count, p=self.weights)
        width = np.sqrt(self.dof[which] / rng.chisquare(self.dof[which]))
        return self.centres[which] + width[:, None] * self._normal(which, rng)

    def move(self, points: np.ndarray, steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Take Crank-Nicolson steps, of sizes in (0, 1], that are reversible for the mixture.

        Metropolis accepts such a step by the ratio of importance weights alone.
        """
        distances, parts = self._parts(points)
        shares = np.exp(parts - parts.max(axis=0)).cumsum(axis=0)
        which = (shares < rng.random(len(points)) * shares[-1]).sum(axis=0)
        dof, centres = self.dof[which], self.centres[which]
        distance = distances[which, np.arange(len(points))]
        width = steps * np.sqrt((dof + distance) / rng.chisquare(dof + self.size))
        kept = np.sqrt(1 - steps**2)[:, None] * (points - centres)
        return centres + kept + width[:, None] * self._normal(which, rng)

    def _normal(self, which: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((len(which), self.size))
        for index, factor in enumerate(self.factors):
            noise[which == index] = noise[which == index] @ factor.T
        return noise


def fit_proposal(
    points: np.ndarray, components: int, rng: np.random.Generator, seeds: Sequence[np.ndarray] = ()
) -> Proposal:
    """Fit a mixture to equally weighted points by EM, with a component started at each seed."""
    count, size = points.shape
    middle = points.mean(axis=0)
    whiten = np.linalg.qr((points - middle) / np.sqrt(count), mode="r")
    whiten += 1e-9 * np.diag(np.where(np.diag(whiten) < 0, -1.0, 1.0))
    unwhiten = np.linalg.inv(whiten)
    x = (points - middle) @ unwhiten
    centres = x[rng.choice(count, max(components, len(seeds)), replace=False)]
    for index, seed in enumerate(seeds):
        centres[index] = (seed - middle) @ unwhiten
    factors = np.tile(np.eye(size), (len(centres), 1, 1))
    weights = np.ones(len(centres))
    for _ in range(20 if len(centres) > 1 else 1):
        parts = -0.5 * _distances(x, centres, np.linalg.inv(factors))
        parts += (np.log(weights) - np.linalg.slogdet(factors)[1])[:, None]
        shares = np.exp(parts - parts.max(axis=0))
        shares /= shares.sum(axis=0)
        shares = shares[shares.sum(axis=1) > min(4 * size, count / (2 * len(shares)))]
        weights = shares.sum(axis=1)
        centres = shares @ x / weights[:, None]
        offsets = x - centres[:, None]
        scatter = (offsets * shares[:, :, None]).transpose(0, 2, 1) @ offsets
        # Shrink to the pooled shape, so that no component collapses on repeated points.
        pooled = scatter.sum(axis=0) / count + 1e-10 * np.eye(size)
        factors = np.linalg.cholesky((scatter + size * pooled) / (weights + size)[:, None, None])
    return Proposal(weights, middle + centres @ whiten, whiten.T @ factors)


def _distances(points: np.ndarray, centres: np.ndarray, inverses: np.ndarray) -> np.ndarray:
    whitened = (points - centres[:, None]) @ inverses.transpose(0, 2, 1)
    return np.einsum("kij,kij->ki", whitened, whitened)
