"""The covariance of a curve, learnt from the rows' misses with the curve itself integrated out.

It is a smooth Matérn 5/2 part plus a rough 3/2 part. They share their directions, which are
mixtures of the Pi groups, and each has its own length along every direction.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.spatial.distance import cdist

from bayesda.graph.blocks import slices
from bayesda.models.noise import NOISE_FLOOR

_FLAT = 1e4  # A variance that leaves the law's own coefficients free.
_MIXING = 0.5  # The prior sd of one group's share in the direction of another.
_WILD = 6.0  # A row that the others miss by this many sd is set aside.
_STEPS, _LEAST_GAIN = 30, 0.1
_HEDGE = 0.6  # A mean of kernels is rougher than any one, so the draws are kept this close.
_TILE_CELLS = 2**14


@dataclass(frozen=True)
class Kernel:
    """A sum of parts, smooth and rough in turn along the first axis."""

    turns: np.ndarray
    """Matrices that take the Pi groups to coordinates in which a part has unit length."""
    variances: np.ndarray

    def __call__(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        total = np.zeros((len(left), len(right)))
        for i, (turn, variance) in enumerate(zip(self.turns, self.variances, strict=True)):
            here, there = left @ turn, right @ turn
            for tile in slices(len(left), max(_TILE_CELLS // len(right), 1)):
                total[tile] += _matern(cdist(here[tile], there), variance, smooth=i % 2 == 0)[0]
        return total

    def change(self, steps: np.ndarray) -> np.ndarray:
        """Return the variance of the curve's change over each of some very short steps."""
        steepness = self.variances * np.resize([1 / 3, 1], len(self.variances))
        return steepness @ np.sum((steps @ self.turns) ** 2, axis=2)


def _matern(distance: np.ndarray, variance: float, smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return a covariance, and its derivative by minus half the squared distance."""
    decay = np.exp(np.log(variance) - distance)
    rough = decay * (1 + distance)
    return (rough + decay * distance**2 / 3, rough / 3) if smooth else (rough, decay)


@dataclass(frozen=True)
class Misses:
    """How far some rows lie from a law, on the scale on which the curve adds to it."""

    place: np.ndarray
    """The standardised Pi groups."""
    value: np.ndarray
    law: np.ndarray
    """The ways in which the law's own parameters can move the rows."""
    variance: np.ndarray
    """Of each row's noise, up to a common factor."""
    group: np.ndarray
    """Rows with the same number share an effect."""

    def __getitem__(self, index: np.ndarray) -> Misses:
        return Misses(*(array[index] for array in vars(self).values()))

    def __len__(self) -> int:
        return len(self.value)


class Search:
    """Climbs the posterior of a kernel's settings, by Newton steps on the average information.

    The settings are the log sd of the noise, of the group effects and of both parts, the smooth
    part's log inverse lengths, the rough part's relative to those, and the mixing of directions.
    Standard deviations are in units of `scale`, and `cost` is minus the log posterior.
    """

    settings: np.ndarray

    def __init__(self, misses: Misses, mixed: bool = False) -> None:
        self.misses, size = misses, misses.place.shape[1]
        self.mixing = ~np.eye(size, dtype=bool) & mixed
        counts = [1, 1, 1, 1, size, size, int(self.mixing.sum())]
        self.mean = np.repeat([-1.5, -1.0, 0.5, -1.5, -2.0, 1.0, 0.0], counts)
        self.sd = np.repeat([3.0, 2.0, 2.0, 2.0, 2.5, 1.5, _MIXING], counts)
        axes, strengths, _ = np.linalg.svd(misses.law, full_matrices=False)
        axes = axes[:, strengths > 1e-6 * strengths.max(initial=0)]
        self.free = _FLAT * len(misses) * axes @ axes.T
        self.together = (misses.group[:, None] == misses.group) * float(np.ptp(misses.group) > 0)
        weights = np.minimum(1 / misses.variance, 1)[:, None]
        rest = (
            misses.value - axes @ np.linalg.lstsq(weights * axes, weights[:, 0] * misses.value)[0]
        )
        self.scale = float(np.sqrt(np.average(rest**2, weights=weights[:, 0]))) + NOISE_FLOOR
        self.value, self.aside = rest / self.scale, np.zeros(len(misses))

    def kernel(self, settings: np.ndarray) -> Kernel:
        """Return the kernel at some settings, in units of `scale`."""
        directions = np.eye(len(self.mixing))
        directions[self.mixing] = settings[4 + 2 * len(directions) :]
        return Kernel(directions * self._rates(settings)[:, None], np.exp(2 * settings[2:4]))

    def _rates(self, settings: np.ndarray) -> np.ndarray:
        return np.exp(settings[4 : 4 + 2 * len(self.mixing)].reshape(2, -1).cumsum(axis=0))

    def _cost(self, settings: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the cost, and the Cholesky factor of the rows' covariance."""
        noise, effects = np.exp(2 * settings[:2])
        total = self.kernel(settings)(self.misses.place, self.misses.place)
        total += self.free + effects * self.together
        diagonal = np.einsum("ii->i", total)
        diagonal += noise * self.misses.variance + self.aside + 1e-12 * diagonal
        root, failed = lapack.dpotrf(total.T, lower=True, overwrite_a=True)
        if failed:
            return np.inf, root
        white = solve_triangular(root, self.value, lower=True, check_finite=False)
        prior = (settings - self.mean) / self.sd
        return (white @ white + prior @ prior) / 2 + np.log(root.diagonal()).sum(), root

    def _expand(self, settings: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cost's gradient and curvature.

        Each derivative D of the covariance gives a column: D times `pull`, then tr(D precision).
        """
        place, pull = self.misses.place, precision @ self.value
        kernel, (noise, effects) = self.kernel(settings), np.exp(2 * settings[:2])

        def column(change: np.ndarray) -> np.ndarray:
            return 2 * np.r_[change @ pull, np.vdot(change, precision)]

        own = 2 * noise * self.misses.variance
        scales = [np.r_[own * pull, own @ precision.diagonal()], effects * column(self.together)]
        by_turn = []
        for turn, variance, smooth in zip(
            kernel.turns, kernel.variances, (True, False), strict=True
        ):
            turned = place @ turn
            part, slope = _matern(cdist(turned, turned), variance, smooth)
            scales.append(column(part))
            # An entry of the turn changes the part by -slope * (gaps in place) * (gaps in turned).
            pulled, weighted = slope * pull, slope * precision
            both = place[:, :, None] * turned[:, None]
            product = place[:, :, None] * (pulled @ turned)[:, None]
            product += (pulled @ place)[:, :, None] * turned[:, None]
            product -= both * pulled.sum(axis=1)[:, None, None]
            product -= np.tensordot(pulled, both, 1)
            trace = 2 * (place.T @ weighted - place.T * weighted.sum(axis=1)) @ turned
            by_turn.append(np.concatenate([product, trace[None]]))
        by_rate = np.einsum("prab,pab->prb", by_turn, kernel.turns)
        by_mixing = np.einsum("prab,pb->rab", by_turn, self._rates(settings))[:, self.mixing]
        columns = np.column_stack([*scales, by_rate.sum(axis=0), by_rate[1], by_mixing])
        products, traces = columns[:-1], columns[-1]
        gradient = (traces - pull @ products) / 2 + (settings - self.mean) / self.sd**2
        return gradient, products.T @ precision @ products / 2 + np.diag(self.sd**-2)

    def _set_aside(self, settings: np.ndarray, precision: np.ndarray) -> bool:
        """Take the weight off rows that the others miss wildly; return whether those changed."""
        noise = np.exp(2 * settings[0]) * self.misses.variance
        self.left_out = left_out = precision @ self.value / precision.diagonal()
        self.doubt = np.maximum(1 / precision.diagonal() - self.aside, noise)
        scores = np.abs(left_out) / np.sqrt(self.doubt)
        wild = scores > _WILD * (1 + 15 / len(scores)) * max(1, np.median(scores) / 0.67)
        if changed := bool(np.any(wild != (self.aside > 0))):
            self.aside = np.where(wild, 10 * left_out**2, 0)
        return changed

    def climb(self, start: Search | None = None, steps: int = _STEPS) -> Search:
        """Find the best `settings`, from the prior's mean or a search on the first of the rows."""
        settings, damping = self.mean.copy(), 1.0
        if start is not None:
            ratio = start.scale / self.scale
            settings[: len(start.settings)] = start.settings
            settings[:4] += np.log(ratio)
            self.aside[: len(start.aside)] = start.aside * ratio**2
        cost, root = self._cost(settings)
        for step in range(steps):
            precision = _inverse(root)
            if changed := step < 2 * steps / 3 and self._set_aside(settings, precision):
                cost, root = self._cost(settings)
                precision = _inverse(root)
            gradient, self.curvature = self._expand(settings, precision)
            gain = 0.0
            while not gain and damping < 1e4:
                stiffness = np.diag(damping / np.minimum(self.sd, 1) ** 2)
                move = np.linalg.solve(self.curvature + stiffness, -gradient)
                move /= max(1, np.abs(move).max() / 1.5)
                new_cost, new_root = self._cost(settings + move)
                if new_cost < cost:
                    gain, settings, cost, root = (
                        cost - new_cost,
                        settings + move,
                        new_cost,
                        new_root,
                    )
                damping = damping / 3 if gain else 5 * damping + 1
            if gain < _LEAST_GAIN and not changed:
                break
        self.settings, self.cost = settings, cost
        self.noise = np.exp(2 * settings[0]) * self.scale**2
        narrowing = np.linalg.eigvalsh(self.curvature * np.outer(self.sd, self.sd)).clip(1)
        self.evidence = -cost - np.log(narrowing).sum() / 2 - len(self.value) * np.log(self.scale)
        self.freedom = float(np.sum(1 - 1 / narrowing))
        return self

    def hedged(self, pairs: int) -> Kernel:
        """Return the mean of the kernels at some draws of the settings, in the misses' units.

        A draw from the Laplace approximation is pulled in where the posterior falls off faster.
        """
        normal = np.random.default_rng(0).standard_normal((pairs, len(self.settings)))
        strengths, axes = np.linalg.eigh(self.curvature * np.outer(self.sd, self.sd))
        moves = normal @ (axes / np.sqrt(strengths.clip(1))) @ axes.T * self.sd
        kernels = []
        for move, expected in zip(moves, np.sum(normal**2, axis=1) / 2, strict=True):
            for side in (move, -move):
                found = max(self._cost(self.settings + side)[0] - self.cost, expected)
                kernels.append(
                    self.kernel(self.settings + _HEDGE * side * np.sqrt(expected / found))
                )
        variances = np.concatenate([kernel.variances for kernel in kernels])
        turns = np.concatenate([kernel.turns for kernel in kernels])
        return Kernel(turns, variances * self.scale**2 / len(kernels))


def _inverse(root: np.ndarray) -> np.ndarray:
    lower = lapack.dpotri(root, lower=True)[0]
    both = lower.T + lower
    both.flat[:: len(both) + 1] /= 2
    return both
