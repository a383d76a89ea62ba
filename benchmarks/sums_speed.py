"""The wave study beside hand-written PyMC, and how a sum's cost grows with the rows.

Each sampler runs in a new process, after its imports, so that building and compiling count.
"""

import subprocess
import sys
import tracemalloc

import arviz as az
import numpy as np
import nutpie  # noqa: F401  (imported here, so that its import is not timed)
import pymc as pm
from common import print_table, quiet, sample_by_hand, timed
from simulated import wave_speed

import bayesda as bd

MODEL = bd.AdditivePowerLaw("speed", power="infer")
SEEDS = range(3)


def hand_written(data):
    x, y = (np.log(data[name]) - np.log(data[name]).mean() for name in ("wavelength", "speed"))
    with pm.Model() as model:
        low = pm.Normal("low", 0, 3)
        exponent = pm.Deterministic("exponent", pm.math.stack([low, low + pm.Gamma("gap", 2, 1)]))
        power, level = pm.LogNormal("power", 0.4, 0.65), pm.Normal("level", 0, 5, shape=2)
        law = pm.math.logsumexp(power * (level + x[:, None] * exponent), axis=1) / power
        pm.Laplace("y", law, pm.HalfNormal("sigma", 1), observed=y)
    return model


def run(name, seed):
    """Print the time to 1,000 effective draws. Only the sampling part is scaled up to that."""
    data, fit = bd.example("waves", random_seed=seed), bd.fit
    samplers = {
        "bayesda": lambda: fit(MODEL, data, random_seed=seed),
        "nutpie": lambda: sample_by_hand(hand_written(data), seed),
        "sample_smc": lambda: pm.sample_smc(
            1000, chains=4, model=hand_written(data), random_seed=seed, progressbar=False
        ),
    }
    seconds, result = timed(samplers[name])
    trace = result.idata if name == "bayesda" else result
    summary = az.summary(trace, var_names=["exponent", "power", "sigma"], round_to="none")
    ess = summary["ess_bulk"].min()
    sampling = trace.posterior.attrs["sampling_time"] if name == "nutpie" else seconds
    print(seconds, ess, summary["r_hat"].max(), seconds + sampling * max(1000 / ess - 1, 0))


def side_by_side():
    for name in ("bayesda", "nutpie", "sample_smc"):
        commands = [[sys.executable, __file__, name, str(seed)] for seed in SEEDS]
        printed = [subprocess.run(c, capture_output=True, check=True).stdout for c in commands]
        seconds, ess, r_hat, total = np.median(
            [[*map(float, p.split()[-4:])] for p in printed], axis=0
        )
        yield name, seconds, int(ess), f"{r_hat:.3f}", total


def growth():
    for rows in (100, 1000, 10_000, 100_000):
        length, rng = np.geomspace(1e-3, 100, rows), np.random.default_rng(0)
        speed = wave_speed(length) * np.exp(rng.normal(0, 0.3, rows))
        constants = {name: str(value) for name, value in bd.example("waves").constants.items()}
        data = bd.read({"wavelength [m]": length, "speed [m/s]": speed}, constants=constants)
        tracemalloc.start()
        seconds, fit = timed(lambda data=data: bd.fit(MODEL, data, random_seed=0))
        yield f"{rows:,}", seconds, tracemalloc.get_traced_memory()[1] / 1e6, fit.converged
        tracemalloc.stop()


if __name__ == "__main__":
    quiet()
    if len(sys.argv) > 1:
        run(sys.argv[1], int(sys.argv[2]))
    else:
        print_table(["Sampler", "One run, s", "ESS", "R-hat", "To ESS 1,000, s"], side_by_side())
        print_table(["Rows", "Time with memory tracing, s", "Peak MB", "Converged"], growth())
