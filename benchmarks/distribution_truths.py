"""The truths that the benchmarks sample from, as SciPy states them."""

import numpy as np
from scipy import integrate, stats
from scipy.optimize.elementwise import find_root


class Mixture:
    """Two frozen SciPy distributions, with `weight` on the first."""

    def __init__(self, weight, first, second):
        self.weight, self.first, self.second = weight, first, second

    def rvs(self, size, random_state):
        a, b = (part.rvs(size, random_state=random_state) for part in (self.first, self.second))
        return np.where(random_state.random(size) < self.weight, a, b)

    def logpdf(self, x):
        return np.log(self.weight * self.first.pdf(x) + (1 - self.weight) * self.second.pdf(x))

    def cdf(self, x):
        return self.weight * self.first.cdf(x) + (1 - self.weight) * self.second.cdf(x)

    def ppf(self, p):
        ends = np.sort([self.first.ppf(p), self.second.ppf(p)], axis=0)
        return find_root(lambda x, share: self.cdf(x) - share, tuple(ends), args=(p,)).x


class ExtraZeros:
    """A frozen SciPy distribution, with a `share` of zeros beside it."""

    def __init__(self, share, rest):
        self.share, self.rest = share, rest

    def rvs(self, size, random_state):
        return self.ppf(random_state.random(size))

    def cdf(self, x):
        return self.share * (x >= 0) + (1 - self.share) * self.rest.cdf(x)

    def ppf(self, p):
        return np.where(p > self.share, self.rest.ppf((p - self.share) / (1 - self.share)), 0.0)


class Quartic:
    """The density proportional to ``exp(z/4 + z^2/2 - z^4/4)``, with z = x - 10."""

    def __init__(self):
        self.grid = np.linspace(5, 15, 20001)
        areas = integrate.cumulative_trapezoid(
            np.exp(self._height(self.grid)), self.grid, initial=0
        )
        self.total, self.shares = areas[-1], areas / areas[-1]

    @staticmethod
    def _height(x):
        return np.polyval([-0.25, 0, 0.5, 0.25, 0], x - 10)

    def rvs(self, size, random_state):
        return self.ppf(random_state.random(size))

    def logpdf(self, x):
        return self._height(x) - np.log(self.total)

    def ppf(self, p):
        return np.interp(p, self.shares, self.grid)


TRUTHS = {
    "normal": stats.norm(10, 2),
    "lognormal": stats.lognorm(0.7, scale=3),
    "gamma": stats.gamma(3, scale=2),
    "weibull": stats.weibull_min(1.8, scale=5),
    "exponential": stats.expon(scale=4),
    "pareto": stats.pareto(2.5, scale=2),
    "lomax": stats.lomax(3, scale=6),
    "loglogistic": stats.fisk(4, scale=3),
    "burr": stats.burr12(3, 2.5, scale=4),
    "inverse_gamma": stats.invgamma(4, scale=9),
    "inverse_gaussian": stats.invgauss(0.7, scale=5),
    "student_t": stats.t(4, 10, 1.5),
    "laplace": stats.laplace(10, 1.5),
    "logistic": stats.logistic(10, 1),
    "gumbel": stats.gumbel_r(10, 2),
    "gev": stats.genextreme(-0.2, 10, 2),
    "normal_mixture": Mixture(0.35, stats.norm(6, 1), stats.norm(11, 1.5)),
    "lognormal_mixture": Mixture(0.3, stats.lognorm(0.4, scale=1), stats.lognorm(0.5, scale=6)),
    "polynomial": Quartic(),
}

SCIPY_NAMES = {name: truth.dist.name for name, truth in TRUTHS.items() if hasattr(truth, "dist")}
"""The families that SciPy, and so the peers, have too."""

COUNTS = {
    "poisson": stats.poisson(4),
    "negative_binomial": stats.nbinom(1.2, 1.2 / 3.2),
    "zero_inflated_poisson": ExtraZeros(0.3, stats.poisson(6)),
    "zero_inflated_negative_binomial": ExtraZeros(0.3, stats.nbinom(3, 0.25)),
}
PERCENTAGES = {
    "beta": stats.beta(0.6, 0.8, scale=100),
    "logit_normal": stats.johnsonsb(-0.8, 0.8, scale=100),
    "beta_mixture": Mixture(0.4, stats.beta(2, 20, scale=100), stats.beta(15, 2, scale=100)),
}
RAIN = {"gamma": ExtraZeros(0.5, stats.gamma(0.7, scale=8))}
UNLISTED = {
    "generalised gamma": stats.gengamma(4, 0.5, scale=0.3),
    "Birnbaum-Saunders": stats.fatiguelife(0.8, scale=5),
    "Rice": stats.rice(1.5, scale=3),
    "skew normal": stats.skewnorm(-5, 3, 4),
    "Johnson SU": stats.johnsonsu(-1, 1.4, 0, 3),
    "normal plus exponential": stats.exponnorm(2, 10, 1),
    "triangular": stats.triang(0.25, 2, 8),
    "Dagum": stats.burr(3.5, 0.4, scale=6),
    "lognormal with a Pareto tail": Mixture(
        0.95, stats.lognorm(0.3, scale=5), stats.pareto(2, scale=7)
    ),
}
"""Truths that are in none of the families."""
