"""Box-Cox regression, fit plus LOO in a warm process, beside hand-written PyMC."""

import time
from functools import partial

import numpy as np
import pymc as pm
from common import loo_by_hand, print_table, quiet, timed

import bayesda as bd


def simulate(rows):
    rng = np.random.default_rng(rows)
    a, b = rng.uniform(1, 10, (2, rows))
    return {"a": a, "b": b, "y": (2 + 0.5 * a + 0.2 * b + rng.normal(0, 0.3, rows)) ** 3}


def with_bayesda(data):
    fit = bd.fit(bd.BoxCox("y ~ a + b"), data, random_seed=0, progressbar=False)
    return fit.loo().elpd


def by_hand(data):
    """Write the model as a careful user would: standardised, with the Jacobian in the density."""
    design = np.column_stack([(data[name] - data[name].mean()) / data[name].std() for name in "ab"])
    size = np.exp(np.log(data["y"]).mean())

    def logp(y, mu, sigma, power):
        w = pm.math.log(y / size)
        transformed = (pm.math.exp(power * w) - 1) / power
        return pm.logp(pm.Normal.dist(mu, sigma), transformed) + power * w - pm.math.log(y)

    with pm.Model() as model:
        power = pm.Normal("power", 0.5, 4)
        mu = pm.Normal("intercept", 0, 3) + design @ pm.Normal("slopes", 0, 3, shape=2)
        pm.CustomDist("y", mu, pm.HalfNormal("sigma", 1), power, logp=logp, observed=data["y"])
    return loo_by_hand(model).elpd


def measure(rows):
    """Return a table row: each pipeline's wall and CPU seconds, and its LOO score."""
    data, results = simulate(rows), []
    for pipeline in (with_bayesda, by_hand):
        start = time.process_time()
        wall, elpd = timed(partial(pipeline, data))
        results.append((wall, time.process_time() - start, f"{elpd:.1f}"))
    ours, theirs = results
    return rows, *ours, *theirs, theirs[0] / ours[0], theirs[1] / ours[1]


if __name__ == "__main__":
    quiet()
    measure(40)  # Warm up both.
    header = [f"{who} {what}" for who in ("bayesda", "PyMC") for what in ("s", "CPU s", "elpd")]
    print_table(["rows", *header, "speed-up", "by CPU"], map(measure, (50, 10_000)))
