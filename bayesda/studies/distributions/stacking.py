"""Weights that combine many similar families, for any number of rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

_PRIOR_ROWS = 16.0
_STRATA = 2000
_WORST = -1e6


def stack(scores: Sequence[np.ndarray], evidence: Sequence[float], order: np.ndarray) -> np.ndarray:
    """Return the weights that maximise the mixture's score, from each family's score by row.

    Plain stacking of twenty near-identical families chases noise. So the weights have a Dirichlet
    prior, worth a few rows, whose mode is proportional to ``exp(evidence)``. `order` sorts the
    rows so that neighbours score alike, and they are averaged in strata that shrink to the ends.
    """
    size = len(order)
    starts = np.unique((size * (1 - np.cos(np.pi * np.arange(_STRATA) / _STRATA)) / 2).astype(int))
    counts = np.diff(starts, append=size)
    means = np.array([np.add.reduceat(np.fmax(s[order], _WORST), starts) for s in scores]) / counts
    prior = _PRIOR_ROWS * softmax(evidence)
    densities = np.exp(means - means.max(axis=0))

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(logits)
        mixed = weights @ densities + 1e-300
        pull = weights * (densities @ (counts / mixed)) + prior
        return -counts @ np.log(mixed) - prior @ log_softmax(logits), weights * pull.sum() - pull

    start = np.log(prior / _PRIOR_ROWS + 0.01)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-13})
    return softmax(found.x)
