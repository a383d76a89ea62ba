"""Gauss-Newton's picture of a regression's posterior, for any number of parameters."""

from __future__ import annotations

from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors
from scipy import sparse
from scipy.linalg import eigh

from bayesda.graph.arrays import Arrays, count, cut, group_sums
from bayesda.graph.blocks import slices
from bayesda.graph.target import Target

_STEP, _BLOCK_CELLS = 1e-5, 2**19
_BY_GROUP = ("group_sigma", "group_exponent_sigma")  # Their pools go by a row's `group_index`.
_MOST_DENSE = 200  # Of the effects in those pools.


class Quadratic:
    """The curvature at `centre`, with each row's median weight over the points `around` it.

    A row depends on one group alone, so where groups are many, one difference measures them all.

    Attributes
    ----------
    is_noise
        Whether a coordinate of `theta` changes no row's miss, or is a scatter between groups.
    is_scatter
        Whether it is the latter.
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
        self.is_noise, self.is_scatter, pools, own = _roles(target)
        self._own, shared = own, np.setdiff1d(np.arange(target.size), own)
        # Each coordinate's difference: one for each that is shared, then one for each kind of own.
        self._measured_by = np.empty(target.size, int)
        self._measured_by[shared] = np.arange(len(shared))
        self._measured_by[own] = len(shared) + np.arange(own.shape[1])
        width = len(shared) + own.shape[1]
        moved = centre + _STEP * (np.arange(-1, width)[:, None] == self._measured_by)
        self._moved = target.constrain(moved)[0]

        rows, weights = target.condensed
        gram, slope = np.zeros((width, width)), np.zeros(width)
        by_group = np.zeros((*own.shape, width + 1))  # The groups' own rows of those two.
        for block in slices(count(rows), max(_BLOCK_CELLS // width, 1)):
            some = cut(rows, block)
            misses, slopes, trust = self.linearise(some)
            scaled = np.concatenate([slopes, -misses[None]]) * np.sqrt(trust * weights[block])
            flat = scaled.reshape(width + 1, -1)
            gram += flat[:-1] @ flat[:-1].T
            slope += flat[:-1] @ flat[-1]
            for j, kind in enumerate(scaled[len(shared) : -1]):
                products = np.einsum("cr,wcr->rw", kind, scaled)
                by_group[:, j] += group_sums(products, some["group_index"], len(own))
            # The densities of measured predictors have no misses, so their scores stand in.
            for key in target.graph.likelihoods[1:]:
                scores = _differences(target.evaluate([key], self._moved, some)[0])
                gram += scores @ scores.T

        few = cut(rows, slice(None, None, max(count(rows) // 50, 1)))
        spreads = np.log(self.outputs("spread:", self._moved, few)).mean(axis=(1, 2))
        self.noise_share = _differences(spreads)[self._measured_by[self.is_noise]].clip(0, 1)
        prior_slopes, kept = target.prior_slope(moved), ~self.is_noise
        bend = np.abs(_differences(prior_slopes)[self._measured_by, range(target.size)])
        bend = np.maximum(bend, np.where(pools > 0, 1e-12, 1e-4))
        slope = slope[self._measured_by]
        slope[own] = by_group[:, :, -1]
        self.prior_slope = prior_slopes[0, kept]
        self.slope = slope[kept] + self.prior_slope
        used = kept[shared]
        order = np.r_[shared[used], own.ravel()]
        self.prior_share, axes = _axes(
            gram[: len(shared), : len(shared)][np.ix_(used, used)],
            by_group[:, :, : len(shared)][:, :, used],
            by_group[:, :, len(shared) : -1],
            bend[order],
            pools[order],
        )
        self.axes = axes[np.argsort(order)]

    def prior_slope_at(self, centre: np.ndarray) -> np.ndarray:
        """Return the prior's gradient at another point, over the coordinates of `axes`."""
        return self.target.prior_slope(centre[None])[0, ~self.is_noise]

    def outputs(self, prefix: str, values: Arrays, rows: Arrays) -> np.ndarray:
        """Return an output as points by components by rows."""
        keys = [("output", f"{prefix}{j}") for j in self.components]
        shape = (count(values), count(rows))
        found = self.target.evaluate(keys, values, rows)
        return np.stack([np.broadcast_to(a.reshape(len(a), -1), shape) for a in found], axis=1)

    def whitened(self, slopes: np.ndarray, rows: Arrays) -> np.ndarray:
        """Turn some rows' differences into their derivatives along `axes`, as rows by axes."""
        each = slopes[self._measured_by].T
        if len(self._own):
            each[:, self._own] *= (rows["group_index"][:, None] == range(len(self._own)))[..., None]
        return each[:, ~self.is_noise] @ self.axes

    def linearise(self, rows: Arrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the misses (components by rows), their differences, and their weights."""
        misses = self.outputs("miss_", self._moved, rows)
        trust = np.median(np.nan_to_num(self.outputs("trust_", self._around, rows)), axis=0)
        working = self.outputs("working_", cut(self._moved, slice(1)), rows)[0]
        return np.nan_to_num(working), _differences(misses), trust


def _roles(target: Target) -> tuple[np.ndarray, ...]:
    """Return `is_noise`, `is_scatter`, each coordinate's pool, and the groups' own if many.

    A pool is the effects that share a scatter. Pools are numbered from 1.
    """
    graph, (is_noise, is_scatter) = target.graph, np.zeros((2, target.size), bool)
    misses = [output for name, output in graph.outputs.items() if name.startswith("miss_")]
    read, pools, own = set(ancestors(misses, graph.free.values())), np.zeros(target.size), []
    for name, place in graph.slices.items():
        is_noise[place] = graph.free[name] not in read
        if effects := graph.slices.get(f"{name.removesuffix('_sigma')}_coordinates"):
            members = np.arange(target.size)[effects].reshape(-1, place.stop - place.start)
            is_scatter[place], pools[members] = True, pools.max() + 1 + np.arange(members.shape[1])
            own += [members] if name in _BY_GROUP else []
    are_many = sum(part.size for part in own) > _MOST_DENSE
    by_group = np.hstack(own) if are_many else np.zeros((0, 0), int)
    return is_noise | is_scatter, is_scatter, pools, by_group


def _axes(
    shared: np.ndarray, cross: np.ndarray, own: np.ndarray, bend: np.ndarray, pools: np.ndarray
) -> tuple[np.ndarray, Any]:
    """Return `prior_share` and `axes`, from the blocks of the data's curvature and the prior's.

    The shared coordinates come first. Along their axes, the groups' own follow as the data ask.
    """
    size, (groups, kinds, _) = len(shared), own.shape
    marked = bend / (1 + pools / 8)  # So that no axis mixes the ridges of two pools.
    total = shared + np.diag(bend[:size] + 1e-13 * shared.diagonal())
    if not groups:
        axes = eigh(np.diag(marked), total, check_finite=False)[1]
        return (bend @ axes**2).clip(0, 1), axes
    own_bend, own_marked = (
        a[size:].reshape(groups, kinds, 1) * np.eye(kinds) for a in (bend, marked)
    )
    root = np.linalg.inv(np.linalg.cholesky(own * (1 + 1e-13 * np.eye(kinds)) + own_bend))
    own_axes = root.mT @ np.linalg.eigh(root @ own_marked @ root.mT)[1]
    follow = -(root.mT @ root @ cross).reshape(-1, size)
    total += cross.reshape(-1, size).T @ follow
    prior = np.diag(marked[:size]) + follow.T * marked[size:] @ follow
    first = eigh(prior, total, check_finite=False)[1]
    blocks = sparse.bsr_array((own_axes, np.arange(groups), np.arange(groups + 1)))
    layout = [[sparse.coo_array(first), None], [sparse.coo_array(follow @ first), blocks]]
    axes = sparse.block_array(layout, format="csr")
    return (bend @ axes**2).clip(0, 1), axes


def _differences(values: np.ndarray) -> np.ndarray:
    slopes = (values[1:] - values[0]) / _STEP
    slopes[~np.isfinite(slopes)] = 0
    return slopes
