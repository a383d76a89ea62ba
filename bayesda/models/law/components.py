"""Multi-start EM for a mixture of power laws, to start the sampler at its modes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayesda.graph.arrays import thinned
from bayesda.models.modes import Term
from bayesda.models.noise import NOISE_FLOOR

_STARTS, _STEPS, _MOST_ROWS, _MOST_MODES = 48, 50, 400, 3
_NU = 4.0


def find_components(
    features: np.ndarray,
    y: np.ndarray,
    terms: Sequence[Term],
    log_noise: bool,
    rng: np.random.Generator,
) -> list[tuple[Any, ...]]:
    """Return the best distinct ``(levels, coefficients, scales, weights, loss)``, best first.

    The search is on the log scale with Student-t errors, among the rows with a positive response.
    """
    positive = np.flatnonzero(y > 0)
    rows = positive[thinned(len(positive), _MOST_ROWS)]
    features, y, count = features[rows], y[rows], len(rows)
    designs = [np.column_stack([np.full(count, 10.0), features @ term.basis]) for term in terms]
    targets = [np.log(y) - features @ term.offset for term in terms]

    # Each component starts through a few random rows. Arrays are terms by starts by rows.
    few = max(design.shape[1] for design in designs) + 1
    shares = (rng.random((len(terms), _STARTS, count)).argsort(axis=2) < few) + 1e-6
    trust, variances = shares, np.full((len(terms), _STARTS, 1), 1e-4)
    for step in range(_STEPS):
        solutions = [
            np.linalg.solve(
                (x.T * w[:, None]) @ x + (v[:, :, None] + 1e-10) * np.eye(x.shape[1]),
                ((w * t) @ x)[:, :, None],
            )[:, :, 0]
            for x, t, w, v in zip(designs, targets, trust, variances, strict=True)
        ]
        residuals = np.array(
            [t - z @ x.T for x, t, z in zip(designs, targets, solutions, strict=True)]
        )
        squares, sizes = residuals**2 + NOISE_FLOOR**2, shares.sum(axis=2, keepdims=True)
        # A few rows' worth of the pooled variance keeps a component from collapsing.
        pooled = np.median(squares.min(axis=0), axis=1, keepdims=True)
        own = (trust * squares).sum(axis=2, keepdims=True) * (step > 0)
        variances = (own + few * pooled) / (sizes * (step > 0) + few)
        weights = (sizes + 1) / (sizes + 1).sum(axis=0)
        kernel = 1 + squares / (_NU * variances)
        joint = np.log(weights) - np.log(variances) / 2 - (_NU + 1) / 2 * np.log(kernel)
        total = logsumexp(joint, axis=0)
        shares = np.exp(joint - total)
        trust = shares * (_NU + 1) / (_NU * kernel)

    losses = -total.sum(axis=1)
    found: list[tuple[Any, ...]] = []
    for i in np.argsort(losses):
        if len(found) == _MOST_MODES or losses[i] > losses.min() + 15:
            break
        if not found or losses[i] > found[-1][-1] + 0.5:
            scales = np.sqrt(variances[:, i, 0])
            if not log_noise:
                scales = scales * np.sqrt(shares[:, i] @ y**2 / shares[:, i].sum(axis=1))
            levels = np.array([10.0 * z[i, 0] for z in solutions])
            slopes = [t.offset + t.basis @ z[i, 1:] for t, z in zip(terms, solutions, strict=True)]
            found.append((levels, np.array(slopes), scales, weights[:, i, 0], float(losses[i])))
    return found
