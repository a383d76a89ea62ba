"""Ways to scatter starting values of power laws over the data.

A term is ``exp(theta @ design)``. Arrays are starts by terms by coordinates by rows, with length 1
on the first axis where the starts share them. The first coordinate is the term's level.
"""

from __future__ import annotations

import numpy as np


def extremes_first(columns: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the rows in random order, after each column's extremes, where a small term shows."""
    last = np.ones(len(columns), dtype=bool)
    last[columns.argmin(axis=0)] = last[columns.argmax(axis=0)] = False
    order = rng.permutation(len(columns))
    return order[np.argsort(last[order], kind="stable")]


def regress(design: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return weighted least squares, leaning to zero wherever the rows say nothing."""
    weighted = design * (weights / (weights.sum(axis=2, keepdims=True) + 1e-300))[:, :, None]
    normal = weighted @ design.swapaxes(2, 3) + 1e-4 * np.eye(design.shape[2])
    return np.linalg.solve(normal, weighted @ target[..., None])[..., 0]


def through_few_rows(
    design: np.ndarray, target: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return terms that each pass through a few rows of the log `target`."""
    _, terms, width, rows = design.shape
    usable = np.isfinite(target)
    # Rows near each other more often follow one regime, and rows far apart fix its slope better.
    centres = design[0, 0].T[rng.integers(rows, size=(count, terms))]
    distances = np.linalg.norm(design[0, 0].T - centres[:, :, None], axis=3)
    nearness = distances.argsort(axis=2).argsort(axis=2) / rows
    draws = rng.random((count, terms, rows)) + nearness * rng.choice([0, 0.3, 2], (count, terms, 1))
    chosen = np.where(usable, draws, np.inf).argsort(axis=2).argsort(axis=2) <= width
    return regress(design, np.where(usable, target, 0), (chosen + 1e-9) * usable)


@np.errstate(all="ignore")
def touching_terms(
    design: np.ndarray,
    target: np.ndarray,
    factor: np.ndarray,
    power: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the terms of a sum for each blending `power`, touching the data in different places.

    Each term is fitted to the log `target` at one end of a random direction, tilted at random, and
    then lowered until it stays beneath the data. `factor` multiplies it, and is negative where it
    takes away from the response.
    """
    count, (_, terms, width, rows) = len(power), design.shape
    usable = np.isfinite(target)
    target = np.where(usable, target, 0.0)
    gram = design @ design.swapaxes(2, 3) / rows + 0.01 * np.eye(width)
    whiten = np.linalg.inv(np.linalg.cholesky(gram))
    draws = rng.standard_normal((2, count, terms, 1, width))
    if terms > 1:
        draws[0, ::2, 1] = -draws[0, ::2, 0]
    draws[..., 0] = 0
    direction, tilt = draws @ whiten / np.sqrt(max(width - 1, 1))
    position = (direction @ design)[:, :, 0]
    focus = np.exp(np.clip(position * rng.uniform(0, 3, (count, terms, 1)), -30, 30)) * usable
    theta = regress(design, target, focus)
    theta += tilt[:, :, 0] * np.exp(rng.uniform(np.log(0.1), np.log(3), (count, terms, 1)))

    excess = power[:, None, None] * ((theta[:, :, None] @ design)[:, :, 0] - target)
    ranked = np.sort(np.where(usable, excess + np.log(np.abs(factor) + 1e-12), -50), axis=2)
    # Where terms can cancel, the data dip beneath them, so the deepest dips are no guide.
    signed = (factor < 0).any(axis=(1, 2))[:, None]
    touch = np.where(signed, ranked[:, :, int(0.7 * rows)], ranked[:, :, int(0.97 * rows)])
    share = np.where(factor.mean(axis=2) >= 0, 0.7, 0.3) * rng.uniform(0.3, 1.4, (count, terms))
    theta[:, :, 0] += (np.log(share * np.where(signed, 2.0, 1.0)) - touch) / power[:, None]
    return theta
