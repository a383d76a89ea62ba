"""Log densities and both log tails as PyTensor graphs, accurate far into either tail."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesda.graph.arrays import Tensor

type Curve = Callable[[Tensor], Tensor]

_TINY = 1e-300
_LOG_ROOT_TAU = math.log(math.tau) / 2
_QUADRATURE_NODES = 192


class Density(NamedTuple):
    """A distribution as three functions of the value: log f, log F and log(1 - F)."""

    logp: Curve
    logcdf: Curve
    logsf: Curve

    def at(self, location: Tensor, scale: Tensor) -> Density:
        """Return the distribution of ``location + scale * X``."""
        return self._through(lambda x: (x - location) * (1 / scale), lambda x: -pt.log(scale))

    def exp(self) -> Density:
        """Return the distribution of ``exp(X)``."""
        return self._through(pt.log, lambda x: -pt.log(x))

    def negated(self) -> Density:
        """Return the distribution of ``-X``."""
        return Density(self.logp, self.logsf, self.logcdf)._through(pt.neg, None)

    def _through(self, inverse: Curve, log_slope: Curve | None) -> Density:
        def logp(x: Tensor) -> Tensor:
            inner = self.logp(inverse(x))
            return inner if log_slope is None else inner + log_slope(x)

        return Density(logp, lambda x: self.logcdf(inverse(x)), lambda x: self.logsf(inverse(x)))


def from_pymc(dist: Tensor) -> Density:
    """Return the density of an unnamed PyMC distribution, as made by ``.dist``."""
    return Density(
        lambda x: pm.logp(dist, x, warn_rvs=False),
        lambda x: pm.logcdf(dist, x, warn_rvs=False),
        lambda x: pm.logccdf(dist, x, warn_rvs=False),
    )


def log_add(a: Tensor, b: Tensor) -> Tensor:
    """Return ``log(exp(a) + exp(b))`` without overflow."""
    return pt.maximum(a, b) + pt.log1p(pt.exp(-abs(a - b)))


def log_subtract(a: Tensor, b: Tensor) -> Tensor:
    """Return ``log(exp(a) - exp(b))``, for ``a >= b``."""
    return a + pt.log(-pt.expm1(b - a))


def _from_survival(logp: Curve, logsf: Curve) -> Density:
    return Density(logp, lambda z: pt.log(-pt.expm1(logsf(z))), logsf)


def _symmetric(logp: Curve, log_tail: Curve) -> Density:
    def side(z: Tensor, far: Tensor) -> Tensor:
        tail = log_tail(abs(z))
        return pt.switch(far, tail, pt.log1p(-pt.exp(tail)))

    return Density(logp, lambda z: side(z, z < 0), lambda z: side(z, z > 0))


def _log_or(probability: Tensor, otherwise: Tensor) -> Tensor:
    """Return a tail's logarithm, or its asymptote where the tail itself underflows."""
    return pt.switch(probability > _TINY, pt.log(pt.maximum(probability, _TINY)), otherwise)


NORMAL = _symmetric(
    lambda z: -0.5 * z**2 - _LOG_ROOT_TAU,
    lambda z: pt.log(pt.erfcx(z / np.sqrt(2.0)) / 2) - 0.5 * z**2,
)
LAPLACE = _symmetric(lambda z: -abs(z) - np.log(2.0), lambda z: -z - np.log(2.0))
LOGISTIC = _symmetric(
    lambda z: -abs(z) - 2 * pt.log1p(pt.exp(-abs(z))), lambda z: -z - pt.log1p(pt.exp(-z))
)
SMALLEST_EXTREME = _from_survival(lambda z: z - pt.exp(z), lambda z: -pt.exp(z))
EXPONENTIAL = _from_survival(lambda z: pt.switch(z < 0, -np.inf, -z), lambda z: -pt.maximum(z, 0))


def student(nu: Tensor) -> Density:
    """Return Student's t."""
    constant = pt.gammaln((nu + 1) / 2) - pt.gammaln(nu / 2) - pt.log(nu * np.pi) / 2

    def logp(z: Tensor) -> Tensor:
        return constant - (nu + 1) / 2 * pt.log1p(z**2 / nu)

    return _symmetric(
        logp, lambda z: _log_or(pt.betainc(nu / 2, 0.5, nu / (nu + z**2)) / 2, logp(z))
    )


def log_gamma(shape: Tensor) -> Density:
    """Return the distribution of the logarithm of a gamma variable of scale 1."""
    # Measured from the mode, and with Stirling's series, so that a huge shape loses no digits.
    stirling = pt.log(shape) / 2 - _LOG_ROOT_TAU - 1 / (12 * shape)
    peak = pt.switch(shape > 1e3, stirling, shape * (pt.log(shape) - 1) - pt.gammaln(shape))

    def logp(z: Tensor) -> Tensor:
        return peak + shape * (z - pt.log(shape) - pt.expm1(z - pt.log(shape)))

    def tail(integral: Callable[[Tensor, Tensor], Tensor]) -> Curve:
        return lambda z: _log_or(
            integral(shape, pt.exp(z)), logp(z) - pt.log1p(abs(shape - pt.exp(z)))
        )

    return Density(logp, tail(pt.gammainc), tail(pt.gammaincc))


def log_burr(tail: Tensor) -> Density:
    """Return the distribution whose survival function is ``(1 + exp(z)) ** -tail``."""

    def logsf(z: Tensor) -> Tensor:
        return -tail * log_add(z, 0)

    return _from_survival(lambda z: pt.log(tail) - log_add(-z, 0) + logsf(z), logsf)


def inverse_gaussian(mu: Tensor, shape: Tensor) -> Density:
    """Return the inverse Gaussian with mean `mu`."""

    def z(x: Tensor, sign: int = -1) -> Tensor:
        return pt.sqrt(shape / x) * (x / mu + sign)

    def mirror(x: Tensor) -> Tensor:
        return pt.log(pt.erfcx(z(x, 1) / np.sqrt(2.0)) / 2) - 0.5 * z(x) ** 2

    return Density(
        lambda x: (pt.log(shape) / 2 - 1.5 * pt.log(x)) + NORMAL.logp(z(x)),
        lambda x: log_add(NORMAL.logcdf(z(x)), mirror(x)),
        lambda x: log_subtract(NORMAL.logsf(z(x)), mirror(x)),
    )


def generalised(base: Density, shape: Tensor) -> Density:
    """Return the distribution of ``expm1(shape * X) / shape``.

    This turns the Gumbel into the generalised extreme value distribution, and the exponential
    into the generalised Pareto. It is bounded below if `shape` is positive, else above.
    """
    xi = pt.switch(abs(shape) < 1e-10, shape + 2e-10, shape)

    def curve(inner: Callable[[Tensor], Tensor], below: float, above: float) -> Curve:
        def at(z: Tensor) -> Tensor:
            inside = xi * z > -1
            x = pt.log1p(pt.switch(inside, xi * z, 0)) / xi
            return pt.switch(inside, inner(x), pt.switch(xi > 0, below, above))

        return at

    return Density(
        curve(lambda x: base.logp(x) - xi * x, -np.inf, -np.inf),
        curve(base.logcdf, -np.inf, 0.0),
        curve(base.logsf, 0.0, -np.inf),
    )


def tail_only(excess: Density, share: Tensor) -> Density:
    """Return a distribution with `share` of its mass in `excess`, and the rest at its start."""
    return _from_survival(
        lambda x: pt.log(share) + excess.logp(x), lambda x: pt.log(share) + excess.logsf(x)
    )


def mixture(weight: Tensor, first: Density, second: Density) -> Density:
    """Return two components, with `weight` on the first."""

    def blend(a: Curve, b: Curve) -> Curve:
        return lambda x: log_add(pt.log(weight) + a(x), pt.log1p(-weight) + b(x))

    return Density(*map(blend, first, second))


def log_polynomial(coefficients: Sequence[Tensor], low: Tensor, high: Tensor) -> Density:
    """Return the density on (low, high) whose logarithm is ``c1 z + c2 z^2 + ...``, normalised.

    It is integrated by the midpoint rule in asinh(z), which is finest where the data are.
    """
    start, step = pt.arcsinh(low), (pt.arcsinh(high) - pt.arcsinh(low)) / _QUADRATURE_NODES
    places = np.arange(_QUADRATURE_NODES, dtype=float)
    nodes = start + step * (places + 0.5)

    def polynomial(z: Tensor) -> Tensor:
        total = coefficients[-1] * z
        for coefficient in coefficients[-2::-1]:
            total = (total + coefficient) * z
        return total

    heights = polynomial(pt.sinh(nodes))
    masses = pt.exp(heights - heights.max()) * (pt.cosh(nodes) * step)
    log_total = pt.log(masses.sum())

    def tail(sign: int) -> Curve:
        def at(z: Tensor) -> Tensor:
            passed = ((pt.arcsinh(z) - start) / step)[:, None] - places - 0.5
            return pt.log(pt.dot(pt.clip(0.5 + sign * passed, 0, 1), masses + _TINY)) - log_total

        return at

    def logp(z: Tensor) -> Tensor:
        return polynomial(z) - (log_total + heights.max()) + pt.log((z >= low) & (z <= high))

    return Density(logp, tail(1), tail(-1))
