"""Quick linear fits that resist outliers, and the choice of noise that they inform."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln

from bayesda.models.noise import NOISE_FLOOR

_MOST_ROWS = 5000
_DEGREES = (2.0, 4.0, 10.0)
# Student-t must win by this many nats, and by this much a row, to count as clearly better.
_CLEAR, _CLEAR_PER_ROW = 4.0, 0.002


def thinned(count: int, most: int = _MOST_ROWS) -> np.ndarray | slice:
    """Return a fixed random selection of at most `most` rows."""
    return slice(None) if count <= most else np.random.default_rng(0).choice(count, most, False)


def robust_fit(
    design: np.ndarray, target: np.ndarray, nu: float = 4.0
) -> tuple[np.ndarray, float, np.ndarray]:
    """Regress with Student-t errors by EM; return coefficients, scale and each row's weight."""
    roots, scale = np.ones(len(target)), np.inf
    for _ in range(50):
        coefficients = np.linalg.lstsq(design * roots[:, None], target * roots, rcond=1e-10)[0]
        squares = (target - design @ coefficients) ** 2 + NOISE_FLOOR**2
        last, scale = scale, np.sqrt(roots**2 @ squares / (roots @ roots))
        roots = np.sqrt((nu + 1) / (nu + squares / scale**2))
        if abs(np.log(scale / last if np.isfinite(last) else 2)) < 2e-3:
            break
    return coefficients, float(scale), roots**2


def choose_noise(design: np.ndarray, target: np.ndarray) -> str:
    """Return ``"student"`` where heavy tails clearly fit a linear model better, else ``"normal"``.

    Coefficients come from a selection of the rows, but every row is scored.
    """
    count, some = len(target), thinned(len(target))
    plain, _, rank, _ = np.linalg.lstsq(design[some], target[some], rcond=1e-10)
    if count < 2 * rank + 3:
        return "normal"  # Student-t would fit a few rows exactly and call the rest outliers.
    variance = np.mean((target - design @ plain) ** 2) + NOISE_FLOOR**2
    needed = -count / 2 * (np.log(2 * np.pi * variance) + 1) + max(_CLEAR, _CLEAR_PER_ROW * count)
    for nu in _DEGREES:
        coefficients, scale, _ = robust_fit(design[some], target[some], nu)
        squares = (target - design @ coefficients) ** 2 + NOISE_FLOOR**2
        constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(nu * np.pi * scale**2) / 2
        if count * constant - (nu + 1) / 2 * np.log(1 + squares / (nu * scale**2)).sum() > needed:
            return "student"
    return "normal"
