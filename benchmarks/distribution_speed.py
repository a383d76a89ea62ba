"""Fifteen families on 1,000 values with LOO, beside hand-written PyMC and fitter; then a million.

Cold runs come first in the process, after the imports. The million values get their own process.
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import arviz  # noqa: F401 (imported before the clock starts, for all alike)
import numpy as np
import pymc as pm
from common import loo_by_hand, print_table, quiet, timed
from distribution_truths import SCIPY_NAMES
from fitter import Fitter

import bayesda as bd

X = np.random.default_rng(3).gamma(3, 2, 1000)


def burr(name, shape, tail, scale, observed):
    def logp(x, c, k, s):
        return (
            pm.math.log(c * k / x)
            + c * pm.math.log(x / s)
            - (k + 1) * pm.math.log(1 + (x / s) ** c)
        )

    return pm.CustomDist(name, shape, tail, scale, logp=logp, observed=observed)


def positive(name, typical=1.0):
    return pm.LogNormal(name, np.log(typical), 1.5)


def location():
    return pm.Normal("mu", X.mean(), 5 * X.std())


BY_HAND = {
    "normal": lambda: pm.Normal("x", location(), positive("s", 3), observed=X),
    "lognormal": lambda: pm.LogNormal("x", pm.Normal("mu", 1, 3), positive("s"), observed=X),
    "gamma": lambda: pm.Gamma("x", positive("a", 2), positive("b"), observed=X),
    "weibull": lambda: pm.Weibull("x", positive("a"), positive("s", 6), observed=X),
    "exponential": lambda: pm.Exponential("x", scale=positive("s", 6), observed=X),
    "pareto": lambda: pm.Pareto("x", positive("a"), pm.Uniform("m", 0, X.min()), observed=X),
    "lomax": lambda: burr("x", 1.0, positive("k", 3), positive("s", 12), X),
    "loglogistic": lambda: burr("x", positive("c", 2), 1.0, positive("s", 6), X),
    "burr": lambda: burr("x", positive("c", 2), positive("k"), positive("s", 6), X),
    "inverse_gamma": lambda: pm.InverseGamma("x", positive("a", 2), positive("s", 9), observed=X),
    "inverse_gaussian": lambda: pm.Wald("x", positive("m", 6), positive("s", 12), observed=X),
    "student_t": lambda: pm.StudentT(
        "x", positive("nu", 7), mu=location(), sigma=positive("s", 3), observed=X
    ),
    "laplace": lambda: pm.Laplace("x", location(), positive("s", 3), observed=X),
    "logistic": lambda: pm.Logistic("x", location(), positive("s", 2), observed=X),
    "gumbel": lambda: pm.Gumbel("x", location(), positive("s", 3), observed=X),
}


def with_bayesda():
    found = bd.select_distribution(
        {"x": X}, "x", families=BY_HAND, random_seed=0, progressbar=False
    )
    return found.table.index[0]


def with_fitter():
    fitter = Fitter(X, distributions=[SCIPY_NAMES[name] for name in BY_HAND], verbose=False)
    fitter.fit(max_workers=1)
    return next(iter(fitter.get_best()))


def by_hand():
    scores = {}
    for name, declare in BY_HAND.items():
        with pm.Model() as model:
            declare()
        scores[name] = loo_by_hand(model).elpd
    return max(scores, key=scores.get)


def measure(function):
    """Return a call's wall and CPU seconds, and its result."""
    start = time.process_time()
    wall, result = timed(function)
    return wall, time.process_time() - start, result


def million():
    x = np.random.default_rng(3).gamma(3, 2, 1_000_000)
    wall, cpu, found = measure(
        lambda: bd.select_distribution({"x": x}, "x", random_seed=0, progressbar=False)
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return len(found.fits), wall, cpu, peak, found.best, found.adequate


if __name__ == "__main__":
    quiet()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        header = ["families, a million values", "s", "CPU s", "peak GiB", "best", "adequate"]
        print_table(header, [pool.submit(million).result()])
    rows = [("bayesda, cold", *measure(with_bayesda))]
    for label, function in (("bayesda, warm", with_bayesda), ("fitter, warm", with_fitter)):
        function()
        rows.append((label, *sorted(measure(function) for _ in range(5))[2]))
    rows += [(f"hand-written PyMC, {state}", *measure(by_hand)) for state in ("cold", "warm")]
    print_table(["pipeline", "s", "CPU s", "top family"], rows)
