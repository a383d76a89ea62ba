"""Gauss-Newton's picture of a regression's posterior, for any number of parameters."""

from __future__ import annotations

import numpy as np
from pytensor.graph.traversal import ancestors
from scipy.linalg import eigh

from bayesda.graph.arrays import Arrays, count, cut
from bayesda.graph.blocks import slices
from bayesda.graph.target import Target

_STEP, _BLOCK_CELLS = 1e-5, 2**19


class Quadratic:
    """The curvature at `centre`, with each row's median weight over the points `around` it.

    Attributes
    ----------
    is_noise
        Whether a coordinate of `theta` changes no row's miss.
    noise_share
        The share of the noise's variance that each of those is the log sd of.
    axes
        Over the other coordinates: independent directions, each one posterior sd long.
    prior_share
        The share of the precision along each axis that is the prior's.
    """

    def __init__(self, target: Target, centre: np.ndarray, around: np.ndarray) -> None:
        self.target, self._around = target, target.constrain(around)[0]
        self.components = range(sum(name.startswith("miss_") for name in target.graph.outputs))
        moved = centre + _STEP * np.eye(target.size + 1, target.size, -1)
        self._moved = target.constrain(moved)[0]
        rows, weights = target.condensed
        self.blocks = slices(count(rows), max(_BLOCK_CELLS // target.size, 1))
        gram, self.slope = np.zeros((target.size, target.size)), np.zeros(target.size)
        for block in self.blocks:
            misses, slopes, trust = self.linearise(cut(rows, block))
            roots = np.sqrt(trust * weights[block])
            scaled = (slopes * roots).reshape(target.size, -1)
            gram += scaled @ scaled.T
            self.slope -= scaled @ (misses * roots).ravel()
            # The densities of measured predictors have no misses, so their scores stand in.
            for key in target.graph.likelihoods[1:]:
                scores = _differences(target.evaluate([key], self._moved, cut(rows, block))[0])
                gram += scores @ scores.T

        few = cut(rows, slice(None, None, max(count(rows) // 50, 1)))
        spreads = np.log(self.outputs("spread:", self._moved, few)).mean(axis=(1, 2))
        graph, self.is_noise = target.graph, np.ones(target.size, bool)
        read = set(
            ancestors([graph.outputs[f"miss_{j}"] for j in self.components], graph.free.values())
        )
        for name, variable in graph.free.items():
            self.is_noise[graph.slices[name]] = variable not in read
        self.noise_share, kept = _differences(spreads)[self.is_noise].clip(0, 1), ~self.is_noise
        prior_slopes = target.prior_slope(moved)
        bend = np.abs(np.nan_to_num(_differences(prior_slopes).diagonal())).clip(1e-4)[kept]
        self.prior_slope = prior_slopes[0, kept]
        self.slope = self.slope[kept] + self.prior_slope
        gram = gram[np.ix_(kept, kept)]
        total = gram + np.diag(bend + 1e-13 * gram.diagonal())
        share, self.axes = eigh(np.diag(bend), total, check_finite=False)
        self.prior_share = share.clip(0, 1)

    def prior_slope_at(self, centre: np.ndarray) -> np.ndarray:
        """Return the prior's gradient at another point, over the coordinates of `axes`."""
        return self.target.prior_slope(centre[None])[0, ~self.is_noise]

    def outputs(self, prefix: str, values: Arrays, rows: Arrays) -> np.ndarray:
        """Return an output as points by components by rows."""
        keys = [("output", f"{prefix}{j}") for j in self.components]
        shape = (count(values), count(rows))
        found = self.target.evaluate(keys, values, rows)
        return np.stack([np.broadcast_to(a.reshape(len(a), -1), shape) for a in found], axis=1)

    def linearise(self, rows: Arrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the misses (components by rows), their derivatives, and their weights."""
        misses = self.outputs("miss_", self._moved, rows)
        trust = np.median(np.nan_to_num(self.outputs("trust_", self._around, rows)), axis=0)
        working = self.outputs("working_", cut(self._moved, slice(1)), rows)[0]
        return np.nan_to_num(working), _differences(misses), trust


def _differences(values: np.ndarray) -> np.ndarray:
    slopes = (values[1:] - values[0]) / _STEP
    slopes[~np.isfinite(slopes)] = 0
    return slopes
