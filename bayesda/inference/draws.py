"""What a sampler returns, and the diagnostics that say whether to trust it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from bayesda.graph.arrays import Arrays

MAX_R_HAT = 1.01
MIN_ESS = 400
_MOST_ELEMENTS = 60


@dataclass(frozen=True)
class Diagnostics:
    """The worst rank-normalised R-hat and effective sample size over all parameters."""

    r_hat: float
    ess: float
    """The smaller of the bulk and tail effective sample sizes."""
    divergences: int = 0

    @property
    def passed(self) -> bool:
        """Whether R-hat is below 1.01 and ESS above 400, with no divergent transitions."""
        return bool(self.r_hat < MAX_R_HAT and self.ess > MIN_ESS and not self.divergences)

    def __str__(self) -> str:
        text = f"R-hat {self.r_hat:.3f}, ESS {self.ess:.0f}"
        return f"{text}, {self.divergences} divergences" if self.divergences else text


@dataclass(frozen=True)
class Draws:
    """Posterior draws of the free variables, chain after chain along the first axis."""

    values: Arrays
    chains: int
    sampler: str
    converged: bool
    log_evidence: float | None = None
    sample_stats: Arrays = field(default_factory=dict)
    extended: bool = False
    """Whether they come from a model that the user added variables or observations to."""


def _some(length: int) -> np.ndarray:
    """Return every position of a short variable; of a long one, the first few and some others."""
    if length <= _MOST_ELEMENTS:
        return np.arange(length)
    return np.unique(np.geomspace(1, length, _MOST_ELEMENTS).astype(int)) - 1


def diagnose(variables: Iterable[np.ndarray], chains: int, divergences: int = 0) -> Diagnostics:
    """Diagnose some variables' elements, skipping those that never change."""
    from arviz_stats.base import array_stats

    columns = [variable.reshape(len(variable), -1) for variable in variables]
    flat = np.hstack([own[:, _some(own.shape[1])] for own in columns]).T
    flat = flat[np.ptp(flat, axis=1) > 1e-12 * np.abs(flat).max(axis=1, initial=1e-3)]
    series = flat.reshape(len(flat), chains, flat.shape[1] // chains)
    if not len(series) or series.shape[2] < 8:
        return Diagnostics(np.inf, 0.0, divergences)
    if chains == 1:  # ArviZ compares chains, so offer it the two halves.
        half = series.shape[2] // 2
        series = series[:, 0, : 2 * half].reshape(-1, 2, half)
    bulk = array_stats.ess(series, method="bulk")
    tail = array_stats.ess(series, method="tail", prob=(0.05, 0.95))
    r_hat = array_stats.rhat(series)
    return Diagnostics(float(r_hat.max()), float(np.minimum(bulk, tail).min()), divergences)
