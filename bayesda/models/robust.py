"""Quick linear fits that resist outliers, and the choice of noise that they inform."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import gammaln, stdtr

from bayesda.graph.arrays import group_sums, thinned
from bayesda.models.noise import BLUNDER_SCALE, NOISE_FLOOR

_DEGREES = (2.0, 4.0, 10.0)
# Student-t must win by this many nats, and by this much a row, to count as clearly better.
_CLEAR, _CLEAR_PER_ROW = 4.0, 0.002
_OVERFIT = 2.0
# A blunder misses by this many median misses (8 sd of normal noise), in under this share of rows.
_GROSS, _MOST_BLUNDERS = 12.0, 0.2
_SHORT, _LONE_CHANCE = 200, 0.01


def group_means(values: np.ndarray, index: np.ndarray, groups: int) -> np.ndarray:
    """Return each group's mean of a vector, or of each column of a matrix; zero if it is empty."""
    return (group_sums(values, index, groups).T / np.bincount(index, None, groups).clip(1)).T


def robust_fit(
    design: np.ndarray, target: np.ndarray, nu: float = 4.0, first: np.ndarray | None = None
) -> tuple[np.ndarray, float, np.ndarray]:
    """Regress with Student-t errors by EM; return coefficients, scale and each row's weight.

    `first` gives the rows' weights to start from.
    """
    roots, scale = np.ones(len(target)) if first is None else np.sqrt(first), np.inf
    for _ in range(50):
        coefficients = np.linalg.lstsq(design * roots[:, None], target * roots, rcond=1e-10)[0]
        squares = (target - design @ coefficients) ** 2 + NOISE_FLOOR**2
        last, scale = scale, np.sqrt(roots**2 @ squares / (roots @ roots))
        roots = np.sqrt((nu + 1) / (nu + squares / scale**2))
        if abs(np.log(scale / last if np.isfinite(last) else 2)) < 2e-3:
            break
    return coefficients, float(scale), roots**2


def lone_blunder(design: np.ndarray, target: np.ndarray) -> int | None:
    """Return the one row of a short table that the others miss grossly, if there is such a row.

    With few rows, or much leverage, such a row can capture even a robust fit.
    """
    if len(target) > _SHORT:
        return None
    left, singular, _ = np.linalg.svd(design, full_matrices=False)
    basis = left[:, singular > 1e-10 * singular.max(initial=0)]
    spare, free = len(target) - basis.shape[1] - 1, 1 - np.sum(basis**2, axis=1)
    residuals = target - basis @ (basis.T @ target)
    deleted = np.where(free > 1e-8, residuals / np.maximum(free, 1e-8), 0)
    row = int(np.argmax(deleted * residuals))
    if spare < 2 or abs(deleted[row]) < np.log(2):
        return None
    explained = deleted[row] * residuals[row]
    score = np.sqrt(
        explained * spare / (max(residuals @ residuals - explained, 0) + NOISE_FLOOR**2)
    )
    return row if score > 8 and 2 * len(target) * stdtr(spare, -score) < _LONE_CHANCE else None


def bulk_misses(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return each row's miss of a robust fit, which rows of great leverage cannot capture."""
    some = thinned(len(target))
    leverage = np.sum(np.linalg.qr(design[some])[0] ** 2, axis=1)
    first = np.where(leverage > min(4 * leverage.mean(), 0.9), 1e-8, 1)
    if (lone := lone_blunder(design, target)) is not None:
        first[lone] = 1e-8
    return target - design @ robust_fit(design[some], target[some], first=first)[0]


def gross_rows(misses: np.ndarray) -> np.ndarray:
    """Return the positions of a few misses that dwarf the rest, and are by a factor of 2."""
    gross = np.abs(misses) > max(_GROSS * np.quantile(np.abs(misses), 0.7), np.log(2))
    return np.flatnonzero(gross & (gross.mean() < _MOST_BLUNDERS))


def choose_noise(design: np.ndarray, target: np.ndarray, weight: float = 1.0) -> tuple[str, bool]:
    """Return the `noise` and `blunders` options that a linear model's residuals call for.

    The noise is Student-t where heavy tails fit clearly better. Blunders are added where a few
    gross errors, one by a factor of 2 or more, fit better still: those alone would fatten the
    tails of every interval. Coefficients come from some of the rows, but all are scored,
    each as `weight` of an independent row.
    """
    if lone_blunder(design, target) is not None:
        return "student", True
    count, some = len(target), thinned(len(target))
    plain, _, rank, _ = np.linalg.lstsq(design[some], target[some], rcond=1e-10)
    normal = "normal", False
    if count < 2 * rank + 3:
        return normal  # Student-t would fit a few rows exactly and call the rest outliers.
    variance = np.mean((target - design @ plain) ** 2) + NOISE_FLOOR**2
    needed = -count / 2 * (np.log(2 * np.pi * variance) + 1) + max(_CLEAR, _CLEAR_PER_ROW * count)
    needed += _OVERFIT * rank**2 / count  # With few rows a column, heavy tails overfit.

    def student(nu: float, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """Fit some rows; return every row's absolute residual and log density."""
        coefficients, scale, _ = robust_fit(design[rows], target[rows], nu)
        misses = np.hypot(target - design @ coefficients, NOISE_FLOOR)
        constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(nu * np.pi * scale**2) / 2
        return misses, constant - (nu + 1) / 2 * np.log(1 + (misses / scale) ** 2 / nu)

    trials = [student(nu, some) for nu in _DEGREES]
    best, misses = max(densities.sum() for _, densities in trials), trials[0][0]
    if best < needed:
        return normal
    gross = misses > _GROSS * np.median(misses)
    if not 0 < gross.mean() < _MOST_BLUNDERS or misses.max() < np.log(2):
        return normal if best < needed + _CLEAR * (1 / weight - 1) else ("student", False)
    sound = np.flatnonzero(~gross)
    misses, densities = student(_DEGREES[-1], sound[thinned(len(sound))])
    wrong = np.log(gross.mean() / (2 * BLUNDER_SCALE)) - misses / BLUNDER_SCALE
    mixed = np.logaddexp(densities + np.log(1 - gross.mean()), wrong).sum()
    return "student", bool(mixed > best)
