"""The prior on a pure-number coefficient: half on simple constants, half on any value."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import product
from math import gcd, log, pi

import numpy as np

_BROAD_SCALE = 2.5  # Of the Cauchy prior on the log of an arbitrary coefficient.
_SHOWN_PROBABILITY = 0.8
Z_99 = 2.5758


@dataclass(frozen=True)
class Constant:
    """``(ratio * pi**pi_power)**root``."""

    ratio: Fraction
    pi_power: int
    root: Fraction

    @property
    def log(self) -> float:
        """Its natural logarithm."""
        return float(self.root) * (log(self.ratio) + self.pi_power * log(pi))


@cache
def _catalogue() -> tuple[list[Constant], np.ndarray, np.ndarray]:
    """Simple constants, their logs and their prior probabilities."""
    whole = {1: 0, 2: 1.3, 3: 2.3, 4: 2.1, 5: 3.6, 6: 3.3, 8: 3.1, 9: 4.3, 12: 4.3, 16: 4.1}
    whole |= dict.fromkeys((7, 10, 15, 18, 20, 24, 27, 32, 48, 60, 64, 128), 5.3)
    pis = {0: 0.0, 1: 2.5, -1: 2.5, 2: 4.0, -2: 4.0, 3: 6.5, -3: 6.5}
    roots = {Fraction(1): 0.0, Fraction(1, 2): 3.0}
    cheapest: dict[float, tuple[float, Constant]] = {}
    for root, top, bottom, power in product(roots, whole, whole, pis):
        cost = roots[root] + whole[top] + whole[bottom] + pis[power]
        cost += 0.7 * (min(top, bottom) > 1)
        if power and Fraction(top, bottom) in (Fraction(2) ** power, Fraction(4) ** power):
            cost -= 2.3  # Powers of 2π and 4π.
        if gcd(top, bottom) == 1 and cost < 10.5:
            constant = Constant(Fraction(top, bottom), power, root)
            cheapest.setdefault(round(constant.log, 10), (cost, constant))
    costs, constants = zip(*cheapest.values(), strict=True)
    weights = np.exp(-np.array(costs))
    weights[0] *= 3  # The constant 1.
    return list(constants), np.array([c.log for c in constants]), weights / weights.sum()


def broad_density(logs: np.ndarray) -> np.ndarray:
    """Prior density of the log of an arbitrary coefficient."""
    return _BROAD_SCALE / np.pi / (_BROAD_SCALE**2 + logs**2)


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Log coefficients as ``values = change @ log c``, some of them named as simple constants."""

    change: np.ndarray
    values: np.ndarray
    named: list[Constant | None]

    @classmethod
    def unnamed(cls, logs: np.ndarray) -> "Coefficients":
        """Coefficients as they were fitted."""
        return cls(np.eye(len(logs)), logs, [None] * len(logs))

    @property
    def logs(self) -> np.ndarray:
        """``log c``."""
        return np.linalg.solve(self.change, self.values)


def match_constants(
    logs: np.ndarray, spread: np.ndarray, change: np.ndarray, simple: float = 0.5
) -> tuple[float, Coefficients]:
    """Average the prior of ``change @ log c`` over the estimate ``logs + spread @ z``.

    Each value is a simple constant with prior probability `simple`. Returns the log of the
    average, as a density of ``log c``. A constant is named only if it is probable and lies in the
    value's own 99% interval. The best-known value is judged first, and the rest are conditioned
    on each one named.
    """
    constants, known, weights = _catalogue()
    mean, spread = change @ logs, change @ spread
    cov = spread @ spread.T + 1e-16 * np.eye(len(mean))
    reach = Z_99 * np.sqrt(cov.diagonal())
    named: list[Constant | None] = [None] * len(mean)
    total, given = np.linalg.slogdet(change)[1], mean
    for index in np.argsort(reach):
        variance = max(cov[index, index], 1e-16)
        density = weights * np.exp(-0.5 * (known - given[index]) ** 2 / variance)
        density *= simple / np.sqrt(2 * np.pi * variance)
        average = density.sum() + (1 - simple) * broad_density(given[index])
        total += np.log(average)
        best = int(density.argmax())
        inside = abs(known[best] - mean[index]) <= reach[index]
        if inside and density[best] > _SHOWN_PROBABILITY * average:
            named[index] = constants[best]
            gain = cov[index] / variance
            given = given + gain * (known[best] - given[index])
            cov = cov - np.outer(gain, cov[index])
    return float(total), Coefficients(change, given, named)
