"""Levenberg-Marquardt ascent of a regression's log posterior, from many starts at once.

Heights and slopes are the graph's own, by finite differences. The curvature is Gauss-Newton's,
from the outputs that a regression has for each component j of its noise: ``miss_j`` (a row's
residual), ``spread:j``, ``trust_j`` (its weight in reweighted least squares) and ``claim_j`` (the
probability that it follows that component).
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from bayesda.graph.arrays import Arrays, count, cut
from bayesda.graph.target import Target

MOST_ELEMENTS = 100
"""A variable with more elements than this stays at its start."""
HOPELESS = 25.0
"""Modes this many nats behind the best carry no posterior mass."""
_UNDEFINED = -1e4  # The log likelihood of a row at which the model has none.
_LONGEST_STEP = 3.0  # Of the noise's own parameters, which are logarithms and logits.
_SAME = 3.0  # Points are one mode if their squared distance in standard deviations is less.


@dataclass(frozen=True)
class Points:
    """Unconstrained parameters, with the log posterior and each row's log likelihood at each."""

    theta: np.ndarray
    height: np.ndarray
    pointwise: np.ndarray

    def __getitem__(self, index: np.ndarray | slice | list[int]) -> Points:
        return Points(self.theta[index], self.height[index], self.pointwise[index])

    def __add__(self, other: Points) -> Points:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Points(*(np.concatenate(pair) for pair in pairs))

    def leaders(self, most: int, margin: float = 1e300) -> Points:
        """Return the highest distinct points, within `margin` nats of the best.

        Squared differences of the rows' log likelihoods add up to a squared distance in posterior
        standard deviations, and are blind to how terms are labelled.
        """
        kept: list[int] = []
        for i in np.argsort(-self.height):
            if len(kept) == most or self.height[i] < self.height.max() - margin:
                break
            if np.all(np.sum((self.pointwise[kept] - self.pointwise[i]) ** 2, axis=1) > _SAME):
                kept.append(int(i))
        return self[kept]


@dataclass
class _Model:
    """The quadratic picture of the log posterior around each of some points."""

    theta: np.ndarray
    height: np.ndarray
    pointwise: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray
    stiffness: np.ndarray
    """What damping adds to each diagonal entry of the curvature."""
    moves_mean: np.ndarray
    is_scale: np.ndarray


class Optimiser:
    """Climbs the posterior as some of the rows show it, each standing for its share of them all."""

    def __init__(self, target: Target, positions: np.ndarray, held: Collection[str] = ()) -> None:
        self.target, self.rows = target, cut(target.problem.rows, positions)
        self.weight = count(target.problem.rows) / len(positions)
        places = [
            np.arange(place.start, place.stop)
            for name, place in target.graph.slices.items()
            if name not in held and place.stop - place.start <= MOST_ELEMENTS
        ]
        moving = np.concatenate([np.zeros(0, int), *places])
        self.axes = (moving[:, None] == np.arange(target.size)).astype(float)
        self.components = range(sum(name.startswith("miss_") for name in target.graph.outputs))

    def outputs(self, values: Arrays, *prefixes: str) -> list[np.ndarray]:
        """Return each named output as points by components by rows (or 1)."""
        keys = [("output", f"{prefix}{j}") for prefix in prefixes for j in self.components]
        return self._stack(self.target.evaluate(keys, values, self.rows), count(values))

    def _stack(self, results: list[np.ndarray], points: int) -> list[np.ndarray]:
        flat = [result.reshape(len(result), -1) for result in results]
        flat = [np.broadcast_to(result, (points, result.shape[1])) for result in flat]
        step = len(self.components)
        return [np.stack(flat[i : i + step], axis=1) for i in range(0, len(flat), step)]

    def _evaluate(self, theta: np.ndarray) -> tuple[Arrays, np.ndarray, list[np.ndarray]]:
        """Return the values, log prior, and [likelihood terms, misses, spreads] at some points."""
        values, jacobian = self.target.constrain(theta)
        observed = self.target.graph.likelihoods
        keys = [("output", f"{name}{j}") for name in ("miss_", "spread:") for j in self.components]
        results = self.target.evaluate([*observed, *keys], values, self.rows)
        terms = np.stack(np.broadcast_arrays(*results[: len(observed)]), axis=1)
        terms[~np.isfinite(terms)] = _UNDEFINED
        prior = np.nan_to_num(jacobian + self.target.log_prior(values), nan=-1e300, neginf=-1e300)
        return values, prior, [terms, *self._stack(results[len(observed) :], len(theta))]

    @np.errstate(all="ignore")
    def score(self, theta: np.ndarray) -> Points:
        """Return some points as they stand."""
        _, prior, (terms, *_) = self._evaluate(theta)
        return Points(theta, prior + self.weight * terms.sum(axis=(1, 2)), terms.sum(axis=1))

    def jacobian(self, theta: np.ndarray) -> np.ndarray:
        """Return an orthonormal basis of the ways in which one point's misses can change."""
        values = self.target.constrain(theta + 1e-7 * np.vstack([0 * theta, self.axes]))[0]
        misses = np.nan_to_num(self.outputs(values, "miss_")[0][:, 0])
        left, singular, _ = np.linalg.svd((misses[1:] - misses[0]).T, full_matrices=False)
        return left[:, singular > 1e-5 * singular.max(initial=0)]

    def _prior_curvature(self, theta: np.ndarray, step: float = 0.05) -> np.ndarray:
        points = theta[:, None] + step * np.vstack([self.axes, -self.axes, 0 * theta[:1]])
        values, jacobian = self.target.constrain(points.reshape(-1, theta.shape[1]))
        prior = (jacobian + self.target.log_prior(values)).reshape(len(theta), -1)
        up, down = np.hsplit(prior[:, :-1] - prior[:, -1:], 2)
        return np.maximum(np.nan_to_num(-(up + down) / step**2, posinf=0), 1e-4)

    def _expand(self, theta: np.ndarray, steps: np.ndarray, prior_bend: np.ndarray) -> _Model:
        """Measure the log posterior around each point, with one difference along each axis."""
        starts, size = steps.shape
        points = np.repeat(theta[:, None], size + 1, axis=1)
        points[:, 1:] += steps[:, :, None] * self.axes
        values, prior, (terms, misses, spreads) = self._evaluate(points.reshape(-1, theta.shape[1]))
        trust, claim = self.outputs(cut(values, slice(None, None, size + 1)), "trust_", "claim_")

        def slopes(array: np.ndarray) -> np.ndarray:
            array = array.reshape(starts, size + 1, -1)
            change = (array[:, 1:] - array[:, :1]) / steps[:, :, None]
            change[~np.isfinite(change)] = 0
            return change

        def gram(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
            weights = np.where(weights > 0, self.weight * weights, 0).reshape(starts, 1, -1)
            return (columns * weights) @ columns.swapaxes(1, 2)

        claim = np.broadcast_to(claim, trust.shape)
        of_mean = gram(slopes(misses), trust)
        of_spread = gram(
            slopes(np.log(spreads)), 2 * (claim if spreads.shape[2] > 1 else claim.sum(axis=2))
        )
        mean_diagonal = np.einsum("skk->sk", of_mean)
        moves_mean = mean_diagonal > 0
        is_scale = ~moves_mean & (np.einsum("skk->sk", of_spread) > 0)
        # What neither of those explains is measured by the outer product of the rows' scores.
        scores, rows = slopes(terms), terms.shape[2]
        gradient = self.weight * scores.sum(axis=2) + slopes(prior)[:, :, 0]
        scores[:, :, :rows] *= ~(moves_mean | is_scale)[:, :, None]
        curvature = of_mean + of_spread + self.weight * scores @ scores.swapaxes(1, 2)
        diagonal = np.einsum("skk->sk", curvature)
        diagonal += prior_bend + 1e-13 * diagonal
        base = terms[:: size + 1]
        height = prior[:: size + 1] + self.weight * base.sum(axis=(1, 2))
        broken = ~np.isfinite(diagonal.sum(axis=1) + gradient.sum(axis=1))
        height[broken], gradient[broken], curvature[broken] = -np.inf, 0, np.eye(size)
        # All of the mean's parameters are damped alike, so that a small term moves no more wildly
        # than a large one.
        stiffness = np.where(moves_mean, mean_diagonal.max(axis=1, keepdims=True), diagonal)
        stiffness[broken] = 1
        gradient += steps * diagonal / 2  # A forward difference measures half a step ahead.
        pointwise = base.sum(axis=1)
        return _Model(
            theta, height, pointwise, gradient, curvature, stiffness, moves_mean, is_scale
        )

    @np.errstate(all="ignore")
    def ascend(self, theta: np.ndarray, steps: int, tolerance: float = 0.05) -> Points:
        """Raise each point, until a step promises under `tolerance` nats or `steps` are up."""
        prior_bend, identity = self._prior_curvature(theta), np.eye(len(self.axes))
        here = self._expand(theta.copy(), np.full(prior_bend.shape, 1e-8), prior_bend)
        damping, active = np.full(len(theta), 1e-3), np.arange(len(theta))
        for taken in range(steps):
            curvature, gradient = here.curvature[active], here.gradient[active]
            damped = curvature + (damping[:, None] * here.stiffness)[active, None] * identity
            step = np.linalg.solve(damped, gradient[:, :, None])[:, :, 0]
            # What an undamped step promises, since damping alone can make a step small.
            promised = np.sum(
                np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0] * gradient, axis=1
            )
            going = (promised > tolerance * self.weight) & (damping[active] < 1e4)
            # Drop the points that have run into a higher one, or that cannot catch the highest.
            heights, near = (
                here.height[active],
                cdist(here.pointwise[active], here.pointwise) ** 2 < _SAME,
            )
            merged = np.any(near & (here.height > heights[:, None]), axis=1)
            going &= (
                heights + promised * (steps - taken) > here.height.max() - HOPELESS * self.weight
            )
            going[merged], here.height[active[merged]] = False, -np.inf
            if not going.any():
                break
            active, step, curvature = active[going], step[going], curvature[going]
            # Fisher scoring moves a variance by 2 * step, which is this move of a log scale.
            step = np.where(here.is_scale[active], np.log1p(np.maximum(2 * step, -0.999)) / 2, step)
            step = np.where(here.moves_mean[active], step, step.clip(-_LONGEST_STEP, _LONGEST_STEP))
            reach = np.sqrt(self.weight * count(self.rows) / np.einsum("skk->sk", curvature))
            there = self._expand(
                here.theta[active] + step @ self.axes,
                np.clip(1e-5 * reach, 1e-10, 1e-6),
                prior_bend[active],
            )
            better = there.height > here.height[active]
            for kept, new in zip(vars(here).values(), vars(there).values(), strict=True):
                kept[active[better]] = new[better]
            damping[active] *= np.where(better, 0.1, 20.0)
            active = active[better | (np.sum(step * here.gradient[active], axis=1) > tolerance)]
            if not len(active):
                break
        return Points(here.theta, here.height, here.pointwise)


def best_point(target: Target, values: Arrays) -> Arrays:
    """Return the least-squares fit that lies beneath the best of some draws."""
    from scipy.optimize import least_squares

    def misses(theta: np.ndarray) -> np.ndarray:
        values = target.constrain(np.atleast_2d(theta))[0]
        return target.evaluate([("output", "miss_0")], values, target.problem.rows)[0][0]

    theta = target.unconstrain(values)
    start, close = theta[target.log_density(theta).argmax()], dict.fromkeys(("xtol", "ftol"), 1e-14)
    best = least_squares(
        misses, start, x_scale=theta.std(axis=0) + 1e-12, gtol=None, max_nfev=60, **close
    )
    found, before = target.log_density(np.stack([best.x, start]))
    # Parameters that the data cannot separate may run off along their ridge.
    return target.constrain((best.x if found > before - HOPELESS else start)[None])[0]


def central_point(target: Target, values: Arrays, rows: Arrays) -> Arrays:
    """Return one draw's worth of values, near the posterior mean, that gives the median curve.

    Where the draws lie along a curved ridge, their mean lies off it.
    """
    from scipy.optimize import least_squares

    def curves(theta: np.ndarray) -> np.ndarray:
        values = target.constrain(theta)[0]
        return np.nan_to_num(target.evaluate([("output", "location:0")], values, rows)[0])

    theta = target.unconstrain(values)
    mean, (middle, low, high) = theta.mean(0), np.quantile(curves(theta), [0.5, 0.16, 0.84], axis=0)
    _, spreads, axes = np.linalg.svd(theta - mean, full_matrices=False)
    moves = axes * spreads[:, None] / np.sqrt(len(theta))
    # Leaving the mean by one standard deviation costs as much as missing by a tenth of the band.
    band, spring = (high - low + 1e-12) * np.sqrt(len(middle)), 0.05

    def misfits(z: np.ndarray) -> np.ndarray:
        return np.hstack([(curves(mean + z @ moves) - middle) / band, spring * z])

    def jacobian(z: np.ndarray) -> np.ndarray:
        around = misfits(z + 1e-4 * np.eye(len(z) + 1, len(z)))
        return (around[:-1] - around[-1]).T / 1e-4

    best = least_squares(lambda z: misfits(z[None])[0], np.zeros(len(moves)), jacobian, max_nfev=60)
    return target.constrain((mean + best.x @ moves)[None])[0]
