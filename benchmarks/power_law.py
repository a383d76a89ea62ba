"""One power law with LOO, beside the same model written by hand in PyMC, and at a million rows."""

import resource
import subprocess
import sys

import numpy as np
from common import loo_by_hand, median_time, print_table, quiet, timed

UNITS = ("m", "m/s", "kg/m^3", "Pa s", "m", "m/s^2")
MATRIX = np.array([[1, 0, 0], [1, 0, -1], [-3, 1, 0], [-1, 1, -1], [1, 0, 0], [1, 0, -2]])
EXPONENTS = np.array([1.5, 1.3, 0.7, 0.3, 0.4, 0.2])  # They give a force.


def simulate(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = np.exp(rng.normal(0, 0.7, (6, rows)))
    return x, np.exp(EXPONENTS @ np.log(x) + rng.normal(0, 0.1, rows))


def with_bayesda(x, y, noise="auto", loo=True):
    import bayesda as bd

    data = {f"x{i} [{unit}]": x[i] for i, unit in enumerate(UNITS)} | {"F [N]": y}
    fit = bd.fit(bd.PowerLaw("F", noise=noise), data, random_seed=1)
    return fit.loo() if loo else fit


def by_hand(x, y):
    import pymc as pm
    from scipy.linalg import null_space

    logs, free = np.log(x.T), null_space(MATRIX.T)
    offset = np.linalg.lstsq(MATRIX.T, [1, 1, -2])[0]
    with pm.Model() as model:
        beta = offset + free @ pm.Normal("free", 0, 5, shape=free.shape[1])
        level = pm.Normal("level", np.log(y).mean(), 5 * np.log(y).std())
        sigma = pm.Gamma("sigma", 0.25, 1 / np.log(y).std())
        pm.LogNormal("y", level + (logs - logs.mean(axis=0)) @ beta, sigma, observed=y)
    return loo_by_hand(model)


def peak_memory():
    with_bayesda(*simulate(10**6), noise="normal")
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


def in_new_process(call):
    command = [sys.executable, "-c", f"from power_law import *; quiet(); {call}"]
    return subprocess.run(command, cwd=sys.path[0], check=True, capture_output=True).stdout


def timings():
    for rows in (100, 10_000):
        data = simulate(rows)
        ours, theirs = (median_time(lambda f=f, d=data: f(*d)) for f in (with_bayesda, by_hand))
        yield f"Fit and LOO, warm, {rows:,} rows", ours, "PyMC", theirs, theirs / ours
    ours, theirs = (
        median_time(lambda name=name: in_new_process(f"{name}(*simulate(100))"))
        for name in ("with_bayesda", "by_hand")
    )
    yield "Fit and LOO, whole process, 100 rows", ours, "PyMC", theirs, theirs / ours
    x, y = simulate(10**6)
    ours = median_time(lambda: with_bayesda(x, y, noise="normal", loo=False), 5)
    theirs = median_time(
        lambda: np.linalg.lstsq(np.column_stack([np.ones(len(y)), np.log(x.T)]), np.log(y)), 5
    )
    yield "Fit, warm, 1,000,000 rows", ours, "logs and lstsq", theirs, theirs / ours


if __name__ == "__main__":
    quiet()
    seconds, gigabytes = timed(lambda: float(in_new_process("peak_memory()")))
    print(f"Fit and LOO on 1,000,000 rows: {seconds:.0f} s, {gigabytes:.2f} GB at the peak.\n")
    print_table(["Task", "bayesda, s", "Against", "Its time, s", "Speed-up"], timings())
