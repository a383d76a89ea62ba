"""A 25-point sensitivity path with LOO, against refitting by hand in PyMC."""

import time

import numpy as np
import pymc as pm
from common import loo_by_hand, print_table, quiet, timed

import bayesda as bd


def model_by_hand(table, tolerance):
    """The soft power law for the trees, as a PyMC user would write it."""
    logs = np.log([table.si("diameter"), table.si("height")]).T
    y = np.log(table.si("volume"))
    with pm.Model() as model:
        total = pm.Normal("total", 3, tolerance)
        contrast = pm.Normal("contrast", 0, 5)
        exponents = total * np.array([1, 1]) / 2 + contrast * np.array([1, -1]) / np.sqrt(2)
        mean = pm.Normal("intercept", y.mean(), 5) + pm.math.dot(logs - logs.mean(0), exponents)
        pm.Normal("y", mean, pm.Gamma("sigma", alpha=0.25, beta=1), observed=y)
    return model


def main():
    quiet()
    trees = bd.example("trees")
    model = bd.PowerLaw("volume")
    seconds, cpu = {}, {}

    def measure(name, function):
        start = time.process_time()
        seconds[name], result = timed(function)
        cpu[name] = time.process_time() - start
        return result

    path = measure("bayesda, first call", lambda: bd.sensitivity(model, trees, random_seed=0))
    measure("bayesda, again", lambda: bd.sensitivity(model, trees, random_seed=1))
    tolerances = path["tolerance"].to_numpy()
    scores = measure(
        "PyMC and nutpie by hand",
        lambda: [loo_by_hand(model_by_hand(trees, t)).elpd for t in tolerances],
    )
    slow, slow_cpu = seconds["PyMC and nutpie by hand"], cpu["PyMC and nutpie by hand"]
    print_table(
        ["25 tolerances with LOO, trees", "Seconds", "Speed-up", "CPU seconds", "CPU speed-up"],
        [(n, seconds[n], slow / seconds[n], cpu[n], slow_cpu / cpu[n]) for n in seconds],
    )
    jacobian = np.log(trees.si("volume")).sum()
    difference = np.abs(np.array(scores) - jacobian - path["elpd_loo"]).max()
    print(f"Largest difference in elpd: {float(difference):.2f}")


if __name__ == "__main__":
    main()
