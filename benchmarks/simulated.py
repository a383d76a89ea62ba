"""Simulated data that several benchmarks share."""

import itertools

import numpy as np


def wave_speed(wavelength, g=9.8, rho=1025.0, gamma=0.074):
    """The phase speed of deep-water waves, in SI."""
    return np.sqrt(g * wavelength / (2 * np.pi) + 2 * np.pi * gamma / (rho * wavelength))


def random_sum(seed, rows=None):
    """Return data from a sum of two or three terms on one to four groups, and its exponents.

    Well separated means: the exponents of any two terms lie at least 1 apart, and each term is
    the largest in at least a tenth of the rows. Groups span two decades; noise is 2% to 10%.
    """
    rng = np.random.default_rng(seed)
    terms, groups = rng.integers(2, 4), rng.integers(1, 5)
    rows = rows or int(rng.integers(100, 300))
    logs = rng.uniform(-2.3, 2.3, (rows, groups))
    while True:
        exponents = rng.uniform(-2, 2, (terms, groups))
        parts = logs @ exponents.T + rng.normal(0, 1, terms)
        apart = min(np.linalg.norm(a - b) for a, b in itertools.combinations(exponents, 2))
        if apart >= 1 and np.bincount(parts.argmax(axis=1), minlength=terms).min() >= rows / 10:
            break
    y = np.exp(parts).sum(axis=1) * np.exp(rng.normal(0, rng.uniform(0.02, 0.1), rows))
    return {"y": y, **{f"x{i}": np.exp(logs[:, i]) for i in range(groups)}}, exponents
