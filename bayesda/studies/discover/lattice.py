"""Simple rational exponents: their prior cost, and the likeliest ones near an estimate."""

from dataclasses import dataclass
from functools import cache

import numpy as np

_STEPS = 2520  # Every denominator up to 10 divides this.
_LARGEST = 16
_OFF_LATTICE = 14.0
_CHOICES = np.unique(
    [
        top / bottom
        for bottom, limit in {1: 10, 2: 6, 3: 3, 4: 3, 5: 1}.items()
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
    index = np.rint(np.abs(values) * _STEPS).astype(int)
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
    mean: np.ndarray, spread: np.ndarray, allowed: np.ndarray, *, power: float = 1.0, width: int
) -> np.ndarray:
    """The likeliest simple exponents, given the normal estimate ``mean + spread @ z``.

    A beam search rounds the best-known exponent first, and conditions the rest on each choice,
    so every result stays in ``mean + span(allowed)``.

    Parameters
    ----------
    mean
        Exponents of shape (K, p).
    spread, allowed
        Matrices of K * p rows that span the same directions; `allowed` is well conditioned.
    power
        The blending power, under which a term may be simpler than it looks.
    width
        The number of partial choices kept.
    """
    terms, size = mean.shape
    points, cost = mean.reshape(1, -1), np.zeros(1)
    open_ = np.linalg.norm(allowed, axis=1) > 1e-8

    def price(values: np.ndarray, index: int) -> np.ndarray:
        """The cost of an exponent by itself, or as a step from one settled in another term."""
        least = exponent_cost(values)
        if terms > 1:
            least = np.minimum(least, exponent_cost(power * values))
        for other in range(index % size, terms * size, size):
            if not open_[other]:
                least = np.minimum(least, exponent_cost(power * (values - points[:, [other]])))
        return least

    while open_.any():
        variance = (spread**2).sum(axis=1)
        index = int(np.where(open_, variance, np.inf).argmin())
        miss = _CHOICES - points[:, [index]]
        total = cost[:, None] + 0.5 * miss**2 / variance[index] + price(_CHOICES, index)
        kept = lowest(total.ravel(), 4 * width)
        gain = spread @ spread[index] / variance[index]
        points = points[kept // len(_CHOICES)] + miss.ravel()[kept, None] * gain
        cost = total.ravel()[kept]
        spread = spread - np.outer(gain, spread[index])
        unit = allowed[index] / np.linalg.norm(allowed[index])
        allowed = allowed - np.outer(allowed @ unit, unit)
        open_[index] = False
        for forced in np.flatnonzero(open_ & (np.linalg.norm(allowed, axis=1) < 1e-8)):
            cost += price(points[:, [forced]], int(forced))[:, 0]
            open_[forced] = False
        kept = lowest(cost, width)
        points, cost = points[kept], cost[kept]
    return snap(points).reshape(len(points), terms, size)


def lowest(values: np.ndarray, count: int) -> np.ndarray:
    """Positions of the lowest values, in order."""
    kept = np.argpartition(values, count)[:count] if len(values) > count else np.arange(len(values))
    return kept[np.argsort(values[kept], kind="stable")]


@dataclass(frozen=True)
class Monomials:
    """The simplest products of powers that have one dimension, simplest first."""

    exponents: np.ndarray  # (count, p)
    log_mass: float  # Normalises their prior.

    @classmethod
    def through(cls, offset: np.ndarray, basis: np.ndarray) -> "Monomials":
        """Those whose exponents lie in ``offset + span(basis)``, other than the empty group."""
        points = simple_points(offset[None], 1e3 * basis, basis, width=400)[:, 0]
        if not offset.any():
            points = np.unique(np.vstack([points, 2 * points[:60]]), axis=0)
        cost = product_cost(points)
        order = np.argsort(cost.round(9), kind="stable")
        order = order[cost[order] > 0]
        return cls(points[order], float(np.logaddexp.reduce(-cost[order])))

    def cost(self, exponents: np.ndarray, *, or_one: bool = False) -> np.ndarray:
        """Minus the log prior probability; `or_one` admits all-zero exponents to the choice."""
        mass = np.logaddexp(self.log_mass, 0) if or_one else self.log_mass
        return product_cost(exponents) + mass
