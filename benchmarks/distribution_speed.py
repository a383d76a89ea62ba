"""The time that choosing a distribution takes.

Usage: python benchmarks/distribution_speed.py [fitter] [pymc] [columns] [million]

`fitter` and `pymc` set 15 families on 1,000 values, with LOO, beside those peers. `columns` gives
each kind of column 20,000 values and the default families. A first call follows the imports in a
new process.
"""

import resource
import sys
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


def columns(size=20_000):
    """Return each kind of column, with the options that it needs."""
    rng = np.random.default_rng(0)
    life, wet = 10 * rng.weibull(1.5, size), rng.gamma(0.7, 8, size) * (rng.random(size) < 0.5)
    times, stop = np.array([0, 1, 2, 5, 10, 20, np.inf]), rng.uniform(2, 20, size)
    after, entry = np.searchsorted(times, life), rng.uniform(0, 8, size)
    return {
        "exact": ({"x [h]": rng.gamma(3, 2, size)}, {}),
        "rounded": ({"x [h]": rng.gamma(5, 2, size).round()}, {}),
        "heavy tails, rounded": ({"x [V]": rng.standard_t(3, size).round(1)}, {}),
        "counts": ({"x": rng.negative_binomial(1.2, 0.375, size)}, {}),
        "rain, rounded": ({"x [mm]": wet.round(1)}, {}),
        "percentages": ({"x [%]": 100 * rng.beta(0.4, 0.5, size)}, {}),
        "censored": ({"x [h]": np.minimum(life, stop), "on": life > stop}, {"censored": "on"}),
        "inspected": ({"x [h]": times[after - 1], "top [h]": times[after]}, {"upper": "top"}),
        "entry ages": (
            {"x [h]": 10 * ((entry / 10) ** 1.5 + (life / 10) ** 1.5) ** (2 / 3), "age [h]": entry},
            {"truncated_below": "age"},
        ),
    }


def one_column(kind):
    (data, options), select = columns()[kind], bd.select_distribution
    calls = [measure(lambda: select(data, "x", random_seed=0, **options)) for _ in range(2)]
    found = calls[0][2]
    return kind, calls[0][1], calls[1][1], len(found.fits), found.best, found.adequate


if __name__ == "__main__":
    quiet()
    wanted = sys.argv[1:] or ["fitter", "pymc", "columns", "million"]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        if "million" in wanted:
            header = ["families, a million values", "s", "CPU s", "peak GiB", "best", "adequate"]
            print_table(header, [pool.submit(million).result()])
        if "columns" in wanted:
            header = ["column", "first call, CPU s", "warm", "families", "best", "adequate"]
            print_table(header, (pool.submit(one_column, kind).result() for kind in columns()))
    rows = [("bayesda, cold", *measure(with_bayesda))]
    if "fitter" in wanted:
        with_fitter()
        pairs = [(measure(with_bayesda), measure(with_fitter)) for _ in range(9)]
        for label, runs in zip(
            ("bayesda, warm", "fitter, warm"), zip(*pairs, strict=True), strict=True
        ):
            rows.append((label, *sorted(runs, key=lambda run: run[1])[4]))
    if "pymc" in wanted:
        rows += [(f"hand-written PyMC, {state}", *measure(by_hand)) for state in ("cold", "warm")]
    print_table(["pipeline", "s", "CPU s", "top family"], rows)
