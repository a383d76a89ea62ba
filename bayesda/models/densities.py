"""Log densities and both log tails as PyTensor graphs, accurate far into either tail."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.basic import out2in
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.scalar.math import BetaInc
from pytensor.tensor.elemwise import Elemwise

from bayesda.graph.arrays import Tensor
from bayesda.models.recording import LogCurves

type Curve = Callable[[Tensor], Tensor]

_TINY = 1e-300
_LOG_ROOT_TAU = math.log(math.tau) / 2
_QUADRATURE_NODES = 192
_INVALID_IS_IMPOSSIBLE = out2in(local_check_parameter_to_ninf_switch)


class Density(LogCurves):
    """A distribution's log f, log F and log(1 - F), with the ways to make others from it."""

    def at(self, location: Tensor, scale: Tensor) -> Density:
        """Return the distribution of ``location + scale * X``."""
        return self._through(lambda x: (x - location) * (1 / scale), lambda x: -pt.log(scale))

    def exp(self) -> Density:
        """Return the distribution of ``exp(X)``."""
        return self._through(pt.log, lambda x: -pt.log(x))

    def expit(self) -> Density:
        """Return the distribution of ``1 / (1 + exp(-X))``."""
        return self._through(lambda x: pt.log(x / (1 - x)), lambda x: -pt.log(x * (1 - x)))

    def within(self, start: Tensor, end: Tensor) -> Density:
        """Return the distribution truncated to a range, which is open where an end is None."""
        start, end = (None if x is None else pt.atleast_1d(x) for x in (start, end))

        @cache
        def held(x: Tensor) -> Tensor:
            x = x if start is None else pt.maximum(x, start)
            return x if end is None else pt.minimum(x, end)

        # A mixture can hide all but a rounding error of its mass on both sides: rule that out.
        visible = self.between(start, end, margin=1e-7)
        return Density(
            lambda x: self.logp(x) + pt.switch(pt.eq(held(x), x), 0, -np.inf) - visible,
            lambda x: self.between(start, held(x)) - visible,
            lambda x: self.between(held(x), end) - visible,
            lambda low, high: self.between(held(low), held(high)) - visible,
        )

    def piled(self, place: Tensor, share: Tensor, side: int) -> Density:
        """Return this with `share` moved to a `place` at its lower (-1) or upper (+1) end.

        At that place `logp` is a log probability.
        """
        rest = pt.log1p(-share)
        near, far = (self.logcdf, self.logsf)[::-side]

        def past(x: Tensor) -> Tensor:
            return x < place if side < 0 else x >= place

        def between(low: Tensor, high: Tensor) -> Tensor:
            others = rest + self.between(low, high)
            holds = (low < place) & (high >= place)
            return pt.switch(holds, pt.log(share + pt.exp(others)), others)

        tails = (
            lambda x: pt.switch(past(x), -np.inf, pt.log(share + pt.exp(rest + near(x)))),
            lambda x: pt.switch(past(x), 0.0, rest + far(x)),
        )
        return Density(
            lambda x: pt.switch(pt.eq(x, place), pt.log(share), rest + self.logp(x)),
            tails[side > 0],
            tails[side < 0],
            between,
        )

    def negated(self) -> Density:
        """Return the distribution of ``-X``."""
        return Density(self.logp, self.logsf, self.logcdf)._through(pt.neg, None)

    def _through(self, inverse: Curve, log_slope: Curve | None) -> Density:
        inverse = cache(inverse)

        def logp(x: Tensor) -> Tensor:
            inner = self.logp(inverse(x))
            return inner if log_slope is None else inner + log_slope(x)

        return Density(logp, lambda x: self.logcdf(inverse(x)), lambda x: self.logsf(inverse(x)))


def from_pymc(dist: Callable[..., Tensor], **parameters: Tensor) -> Density:
    """Return the density of a function that makes an unnamed PyMC distribution, as ``.dist``."""

    def curve(function: Callable[..., Tensor]) -> Curve:
        def at(x: Tensor) -> Tensor:
            # PyMC sees scalars only: many of its distributions cannot broadcast their parameters.
            value, blanks = pt.dscalar(), {name: pt.dscalar() for name in parameters}
            single = function(dist(**blanks), value, warn_rvs=False)
            single = rewrite_graph(single, include=(), custom_rewrite=_INVALID_IS_IMPOSSIBLE)
            given = {blanks[name]: pt.as_tensor(v) for name, v in parameters.items()}
            return vectorize_graph(single, given | {value: x})

        return at

    return Density(curve(pm.logp), curve(pm.logcdf), curve(pm.logccdf))


def log_add(a: Tensor, b: Tensor) -> Tensor:
    """Return ``log(exp(a) + exp(b))`` without overflow."""
    return pt.maximum(a, b) + pt.log1p(pt.exp(-abs(a - b)))


def log_subtract(a: Tensor, b: Tensor) -> Tensor:
    """Return ``log(exp(a) - exp(b))``, for ``a >= b``."""
    return a + pt.log(-pt.expm1(b - a))


def _from_survival(logp: Curve, logsf: Curve) -> Density:
    logsf = cache(logsf)
    return Density(logp, lambda z: pt.log(-pt.expm1(logsf(z))), logsf)


def _from_nearer(logp: Curve, is_low: Curve, log_tail: Curve) -> Density:
    """Return a distribution from one tail at each value: the lower where `is_low`."""

    is_low, log_tail = cache(is_low), cache(log_tail)  # Both tails then share one graph.

    def side(z: Tensor, own: Tensor) -> Tensor:
        tail = log_tail(z)
        return pt.switch(own, tail, pt.log1p(-pt.exp(tail)))

    return Density(logp, lambda z: side(z, is_low(z)), lambda z: side(z, ~is_low(z)))


def _symmetric(logp: Curve, log_tail: Curve) -> Density:
    return _from_nearer(logp, lambda z: z < 0, lambda z: log_tail(abs(z)))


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


class _BetaInc(BetaInc):
    """The incomplete beta function, with a difference in place of a loop for its slope in a."""

    def pullback(self, inputs: Any, outputs: Any, slopes: Any) -> list[Any]:
        a, b, x = inputs
        by_a = (self(a * 1.00001, b, x) - self(a * 0.99999, b, x)) / (2e-5 * a)
        return [slopes[0] * by_a, *super().pullback(inputs, outputs, slopes)[1:]]


def student(nu: Tensor) -> Density:
    """Return Student's t."""
    constant = pt.gammaln((nu + 1) / 2) - pt.gammaln(nu / 2) - pt.log(nu * np.pi) / 2

    def logp(z: Tensor) -> Tensor:
        return constant - (nu + 1) / 2 * pt.log1p(z**2 / nu)

    def log_tail(z: Tensor) -> Tensor:
        mills = pt.log(1 / pt.maximum(z, 1) + z / nu)
        return _log_or(Elemwise(_BetaInc())(nu / 2, 0.5, nu / (nu + z**2)) / 2, logp(z) + mills)

    return _symmetric(logp, log_tail)


def log_gamma(shape: Tensor) -> Density:
    """Return the distribution of the logarithm of a gamma variable of scale 1."""
    # Measured from the mode, and with Stirling's series, so that a huge shape loses no digits.
    stirling = pt.log(shape) / 2 - _LOG_ROOT_TAU - 1 / (12 * shape)
    peak = pt.switch(shape > 1e3, stirling, shape * (pt.log(shape) - 1) - pt.gammaln(shape))

    def logp(z: Tensor) -> Tensor:
        return peak + shape * (z - pt.log(shape) - pt.expm1(z - pt.log(shape)))

    def is_low(z: Tensor) -> Tensor:
        return pt.exp(z) < pt.maximum(shape, 1)

    def log_tail(z: Tensor) -> Tensor:
        return _log_or(_gamma_tail(shape, pt.exp(z)), logp(z) - pt.log1p(abs(shape - pt.exp(z))))

    return _from_nearer(logp, is_low, log_tail)


def _gamma_tail(shape: Tensor, x: Tensor) -> Tensor:
    """Return the gamma's mass below `x` where that is under `shape` or 1, else above it."""
    # The integral that is not wanted gets an argument for which it takes no time.
    low = x < pt.maximum(shape, 1)
    lower = pt.gammainc(shape, pt.switch(low, x, _TINY))
    return pt.switch(low, lower, pt.gammaincc(shape, pt.switch(low, _TINY, x)))


def _beta_tail(low: Tensor, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    """Return the beta's mass below `x` where `low`, and elsewhere above it."""
    return pt.betainc(pt.switch(low, a, b), pt.switch(low, b, a), pt.switch(low, x, 1 - x))


def _log_beta(a: Tensor, b: Tensor) -> Tensor:
    return pt.gammaln(a) + pt.gammaln(b) - pt.gammaln(a + b)


def beta(a: Tensor, b: Tensor) -> Density:
    """Return the beta distribution."""

    def logp(x: Tensor) -> Tensor:
        return (a - 1) * pt.log(x) + (b - 1) * pt.log1p(-x) - _log_beta(a, b)

    def is_low(x: Tensor) -> Tensor:
        return x < a / (a + b)

    return _from_nearer(logp, is_low, lambda x: _log_or(_beta_tail(is_low(x), a, b, x), logp(x)))


def poisson(mean: Tensor) -> Density:
    """Return the Poisson distribution.

    As for all counts, `logp` is the probability of a whole number, and the tails are smooth curves
    that are right halfway between whole numbers. Counts are then simply rounded values.
    """

    def logp(x: Tensor) -> Tensor:
        return x * pt.log(mean) - mean - pt.gammaln(x + 1)

    return _from_nearer(
        logp,
        lambda x: ~(mean < pt.maximum(x + 0.5, 1)),
        lambda x: _log_or(_gamma_tail(x + 0.5, mean), logp(x)),
    )


def negative_binomial(mean: Tensor, size: Tensor) -> Density:
    """Return the counts whose variance is ``mean + mean**2 / size``."""
    chance = size / (size + mean)

    def logp(x: Tensor) -> Tensor:
        ways = -_log_beta(size, x + 1) - pt.log(size + x)
        return ways - size * pt.log1p(mean / size) - x * pt.log1p(size / mean)

    return _from_nearer(
        logp,
        lambda x: x < mean,
        lambda x: _log_or(_beta_tail(x < mean, size, x + 0.5, chance), logp(x)),
    )


def zero_inflated(counts: Density, share: Tensor) -> Density:
    """Return counts with a `share` of extra zeros."""

    def logp(x: Tensor) -> Tensor:
        own = pt.log1p(-share) + counts.logp(x)
        return pt.switch(pt.eq(x, 0), log_add(pt.log(share), own), own)

    piled = counts.piled(0, share, -1)
    return Density(logp, piled.logcdf, piled.logsf)


def log_burr(tail: Tensor) -> Density:
    """Return the distribution whose survival function is ``(1 + exp(z)) ** -tail``."""

    def logsf(z: Tensor) -> Tensor:
        return -tail * log_add(z, 0)

    return _from_survival(lambda z: pt.log(tail) - log_add(-z, 0) + logsf(z), logsf)


def inverse_gaussian(mu: Tensor, shape: Tensor) -> Density:
    """Return the inverse Gaussian with mean `mu`."""

    @cache
    def z(x: Tensor, sign: int = -1) -> Tensor:
        return pt.sqrt(shape / x) * (x / mu + sign)

    @cache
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

    return Density(
        blend(first.logp, second.logp),
        blend(first.logcdf, second.logcdf),
        blend(first.logsf, second.logsf),
    )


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
