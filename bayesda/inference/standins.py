"""A few weighted rows that stand in for a long table, near some parameter vectors."""

from __future__ import annotations

import copy

import numpy as np

from bayesda.graph.arrays import Arrays, count, cut
from bayesda.graph.blocks import run_blocks, slices
from bayesda.graph.target import Target

PROBES = 400
_NEAR = 20.0  # Probes further than this many nats below the median matter less.
_RIDGE = 3.0  # The squared misfit, in nats, that would justify doubling one weight.
_BLOCK, _PASSES = 2048, 6


def stand_in(target: Target, theta: np.ndarray, wanted: int) -> Target:
    """Return the target on about `wanted` rows, weighted to have the same likelihood at `theta`.

    Rows are picked by how much their likelihoods vary there. Their weights then change as little
    as they can. The densities differ by a constant.
    """
    values, (rows, weights) = target.constrain(theta)[0], target.condensed

    def terms(some: Arrays) -> np.ndarray:
        found = target.pointwise(values, some, target.graph.likelihoods)
        return found.clip(-1e12)

    first = np.arange(0, len(weights), max(len(weights) // wanted, 1))
    rough = weights[first] @ terms(cut(rows, first))
    usual = rough >= np.median(rough)

    def survey(block: slice) -> tuple[np.ndarray, np.ndarray]:
        found = terms(cut(rows, block))
        return weights[block] @ found, weights[block] * found[:, usual].std(axis=1)

    parts = run_blocks(survey, slices(count(rows), _BLOCK))
    total, sway = sum(part[0] for part in parts), np.concatenate([part[1] for part in parts])
    chance = np.minimum(wanted * (0.8 * sway / (sway.sum() + 1e-300) + 0.2 / len(sway)), 1)
    kept = np.flatnonzero(np.diff(np.floor(np.r_[0, chance.cumsum()] + 0.5)))
    own, found = weights[kept] / chance[kept], terms(cut(rows, kept))

    care = 1 / (1 + (np.maximum(np.median(total) - total, 0) / _NEAR) ** 2)
    shares, scale = care**2 / np.sum(care**2), own.copy()
    design, wanted_total = ((a - (a @ shares)[..., None]) * care for a in (found, total))
    for _ in range(_PASSES):  # A negative weight would reward a miss, so such rows drop out.
        scaled = design * scale[:, None]
        gram = scaled.T @ scaled
        gram += np.eye(len(gram)) * (_RIDGE + 1e-13 * gram.trace())
        own = own + scale * (scaled @ np.linalg.solve(gram, wanted_total - own @ design))
        if own.min() >= 0:
            break
        scale[own < 0], own = 0, own.clip(0)
    short = copy.copy(target)
    short.condensed = cut(rows, kept), own
    return short
