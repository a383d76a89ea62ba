"""The power that a Gaussian Box-Cox regression would choose without its outliers."""

from __future__ import annotations

import numpy as np
from scipy.special import stdtrit

from bayesda.graph.conjugate import whitening
from bayesda.models.profile import Profile, maximise
from bayesda.models.transform import boxcox

_ALARM = 0.002  # The chance that any row of clean data is taken for an outlier.
_ROUNDS = 5
_LEAST_SPARE = 4


def without_outliers(
    design: np.ndarray, logs: np.ndarray, power: float
) -> tuple[np.ndarray, float]:
    """Return the outliers' positions, and the likeliest power once they are left out.

    The design is orthonormal per row, and `power` is the one fitted to all rows.
    """
    kept, basis = np.ones(len(logs), bool), design / np.sqrt(len(logs))
    for _ in range(_ROUNDS):
        if not (far := _outliers(basis, boxcox(logs[kept], power))).any():
            break
        kept[np.flatnonzero(kept)[far]] = False
        centre, whiten = whitening(design[kept])
        profile = Profile((design[kept] - centre) @ whiten, logs[kept])
        power, basis = maximise(profile.log_likelihood, profile.bounds, 1e-4), profile.basis
    return np.flatnonzero(~kept), power


def _outliers(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Mark the rows that fail the t test of their deleted residual, with Bonferroni's bound."""
    rows, spare = len(values), len(values) - basis.shape[1] - 1
    if spare < _LEAST_SPARE:
        return np.zeros(rows, bool)
    residuals = values - basis @ (values @ basis)
    saved = residuals**2 / np.maximum(1 - np.einsum("ij,ij->i", basis, basis), 1e-9)
    limit = stdtrit(spare, _ALARM / rows / 2) ** 2 / spare
    return saved > limit * (residuals @ residuals - saved)
