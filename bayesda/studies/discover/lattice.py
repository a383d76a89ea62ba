"""Simple exponents and constants: their prior cost, and the likeliest ones near an estimate."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from itertools import product
from math import gcd, log, pi
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

_STEPS = 2520  # Every denominator up to 10 divides this.
_LARGEST = 16
_OFF_LATTICE = 14.0
SIMPLE = np.unique(
    [
        top / bottom
        for bottom, limit in {1: 12, 2: 6, 3: 3, 4: 3, 5: 1}.items()
        for top in range(-limit * bottom, limit * bottom + 1)
    ]
)


@cache
def _fractions() -> tuple[np.ndarray, np.ndarray]:
    """For each multiple of 1/2520, the cost of its numerator and size, and its denominator."""
    steps = np.arange(1, _LARGEST * _STEPS + 1)
    common = np.gcd(steps, _STEPS)
    cost = 1.2 + 1.3 * np.log(steps // common) + 0.3 * np.maximum(steps / _STEPS - 2, 0)
    return np.r_[0, cost + 0.3 * (common < _STEPS), _OFF_LATTICE], np.r_[1, _STEPS // common, 1]


def _split(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    index = np.rint(np.abs(values).clip(0, 2 * _LARGEST) * _STEPS).astype(int)
    cost, denominator = _fractions()
    return cost.take(index, mode="clip"), denominator.take(index, mode="clip")


def _denominator_cost(denominator: np.ndarray) -> np.ndarray:
    return np.where(denominator == 2, 2.0, 2.6) * np.log(denominator)


def exponent_cost(values: np.ndarray) -> np.ndarray:
    """Nats by which each exponent is less likely than 0: 1.2 for ±1, 2.1 for ±2, 2.9 for ±1/2."""
    cost, denominator = _split(values)
    return np.minimum(cost + _denominator_cost(denominator), _OFF_LATTICE)


def product_cost(exponents: np.ndarray) -> np.ndarray:
    """The cost of a product of powers, spelt out or as the square of a simpler one.

    The exponents share a denominator, which is paid for once.
    """
    cost, denominator = _split(np.stack([exponents, exponents / 2]))
    shared = np.lcm.reduce(denominator, axis=-1, initial=1)
    spelt, squared = cost.sum(axis=-1) + _denominator_cost(shared)
    return np.minimum(spelt, squared + 1.0)


def snap(values: np.ndarray) -> np.ndarray:
    """Clear the rounding error from exponents that are simple fractions."""
    nearest = np.rint(values * _STEPS) / _STEPS + 0.0
    return np.where(np.abs(nearest - values) < 1e-6, nearest, values)


def simple_points(
    mean: np.ndarray, spread: np.ndarray, allowed: np.ndarray, wanted: np.ndarray, width: int
) -> np.ndarray:
    """Return the likeliest points near ``mean + spread @ z`` whose `wanted` entries are simple.

    A beam of `width` points rounds the best-known entry first, and conditions the rest on each
    choice. `allowed` spans the same directions as `spread`, and is well conditioned.
    """
    points, cost = mean[None], np.zeros(1)
    left = wanted & (np.linalg.norm(allowed, axis=1) > 1e-8)
    while left.any():
        variance = (spread**2).sum(axis=1) + 1e-300
        index = int(np.where(left, variance, np.inf).argmin())
        miss = SIMPLE - points[:, [index]]
        total = cost[:, None] + 0.5 * miss**2 / variance[index] + exponent_cost(SIMPLE)
        kept = _lowest(total.ravel(), 4 * width)
        gain = spread @ spread[index] / variance[index]
        points = points[kept // len(SIMPLE)] + miss.ravel()[kept, None] * gain
        spread = spread - np.outer(gain, spread[index])
        allowed = held(allowed, index)
        forced = left & (np.linalg.norm(allowed, axis=1) < 1e-8)
        left &= ~forced
        forced[index] = False
        cost = total.ravel()[kept] + exponent_cost(points[:, forced]).sum(axis=1)
        kept = _lowest(cost, width)
        points, cost = points[kept], cost[kept]
    return np.where(wanted, snap(points), points)


def held(spread: np.ndarray, index: int) -> np.ndarray:
    """Return what is left of ``spread @ z`` once one of its entries is known."""
    unit = spread[index] / np.linalg.norm(spread[index])
    return spread - np.outer(spread @ unit, unit)


def _lowest(values: np.ndarray, count: int) -> np.ndarray:
    """Positions of the lowest values, in order."""
    kept = np.argpartition(values, count)[:count] if len(values) > count else np.arange(len(values))
    return kept[np.argsort(values[kept], kind="stable")]


class Products(NamedTuple):
    """The simplest products of powers of some kind, simplest first."""

    exponents: np.ndarray  # (count, p)
    log_mass: float  # Normalises their prior.

    @classmethod
    def solving(
        cls, matrix: np.ndarray, target: np.ndarray, accept: Callable[[np.ndarray], np.ndarray]
    ) -> "Products":
        """Return the accepted ones for which ``matrix @ exponents = target``."""
        start, basis = np.linalg.lstsq(matrix, target)[0], null_space(matrix)
        points = simple_points(start, 1e3 * basis, basis, np.ones(len(start), dtype=bool), 400)
        if not target.any():
            points = np.unique(np.vstack([points, 2 * points[:60]]), axis=0)
        points = points[accept(points) & np.allclose(matrix @ start, target)]
        cost = product_cost(points)
        order = np.argsort(cost.round(9), kind="stable")
        return cls(points[order], float(np.logaddexp.reduce(-cost)))


class SimpleNumber(NamedTuple):
    """``(ratio * pi**pi_power)**root``."""

    ratio: Fraction
    pi_power: int
    root: Fraction

    @property
    def log(self) -> float:
        """Its natural logarithm."""
        return float(self.root) * (log(self.ratio) + self.pi_power * log(pi))


@cache
def _catalogue() -> tuple[list[SimpleNumber], np.ndarray, np.ndarray]:
    """Simple constants, their logs and their prior probabilities."""
    whole = {1: 0, 2: 1.3, 3: 2.3, 4: 2.1, 5: 3.6, 6: 3.3, 8: 3.1, 9: 4.3, 12: 4.3, 16: 4.1}
    whole |= dict.fromkeys((7, 10, 15, 18, 20, 24, 27, 32, 48, 60, 64, 128), 5.3)
    pis = {0: 0.0, 1: 2.5, -1: 2.5, 2: 4.0, -2: 4.0, 3: 6.5, -3: 6.5}
    roots = {Fraction(1): 0.0, Fraction(1, 2): 3.0}
    cheapest: dict[float, tuple[float, SimpleNumber]] = {}
    for root, top, bottom, power in product(roots, whole, whole, pis):
        cost = roots[root] + whole[top] + whole[bottom] + pis[power]
        cost += 0.7 * (min(top, bottom) > 1)
        if power and Fraction(top, bottom) in (Fraction(2) ** power, Fraction(4) ** power):
            cost -= 2.3  # Powers of 2π and 4π.
        if gcd(top, bottom) == 1 and cost < 10.5:
            constant = SimpleNumber(Fraction(top, bottom), power, root)
            cheapest.setdefault(round(constant.log, 10), (cost, constant))
    costs, constants = zip(*cheapest.values(), strict=True)
    weights = np.exp(-np.array(costs))
    weights[0] *= 3  # The constant 1.
    return list(constants), np.array([c.log for c in constants]), weights / weights.sum()


def simple_constant(estimate: float, sd: float, root: bool) -> tuple[float, float, SimpleNumber]:
    """Weigh the simple constants, or beside a root their roots, against an estimate of a log.

    Return the likeliest one's share of the prior density there, the whole density, and that one.
    """
    (constants, known, weights), power = _catalogue(), Fraction(1, 1 + root)
    density = weights * np.exp(-0.5 * ((float(power) * known - estimate) / sd) ** 2)
    density /= sd * np.sqrt(2 * np.pi)
    best = constants[density.argmax()]
    return density.max(), density.sum(), best._replace(root=best.root * power)
