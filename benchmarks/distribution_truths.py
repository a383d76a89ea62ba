"""One member of each family, as SciPy states it: the truths that the benchmarks sample from."""

import numpy as np
from scipy import integrate, optimize, stats


class Mixture:
    """Two frozen SciPy distributions, with `weight` on the first."""

    def __init__(self, weight, first, second):
        self.weight, self.first, self.second = weight, first, second

    def rvs(self, size, random_state):
        a, b = (part.rvs(size, random_state=random_state) for part in (self.first, self.second))
        return np.where(random_state.random(size) < self.weight, a, b)

    def logpdf(self, x):
        return np.log(self.weight * self.first.pdf(x) + (1 - self.weight) * self.second.pdf(x))

    def ppf(self, p):
        def excess(x, share):
            return self.weight * self.first.cdf(x) + (1 - self.weight) * self.second.cdf(x) - share

        return np.vectorize(lambda share: optimize.brentq(excess, -1e4, 1e4, args=share))(p)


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
