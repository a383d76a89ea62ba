"""The curve: accuracy beside scikit-learn's process, simulated laws, agreement with NUTS, speed.

Give the names of the parts to run (real, simulated, nuts, speed, large); the default is all.
Times are CPU seconds, after a first call on other data.
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
import pymc as pm
from common import print_table, quiet, reference, sample_by_hand
from scipy.special import logsumexp
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import bayesda as bd

# The response, the predictors, the linear columns, and the rows of the hard split.
SETS = {
    "nikuradse": ("f", "Re rel_roughness", "", lambda t: t["rel_roughness"] < 0.001),
    "pipes": ("tau", "D U rho mu", "", lambda t: t["fluid"] == "Air"),
    "airfoil": ("SPL", "frequency chord U thickness", "angle", lambda t: t["chord"] > 0.3),
    "yacht": (
        "resistance",
        "prismatic length_disp beam_draught length_beam Fr",
        "lcb",
        lambda t: t["Fr"] > 0.41,
    ),
    "sphere_drag": ("drag_coefficient", "reynolds", "", None),
    "keyhole": ("e", "etaP Vs r0 alpha rho cp Tl_minus_T0", "", None),
    "trees": ("volume", "diameter height", "", None),
}
# The log response as a function of log predictors, the rows, the predictors, and the noise.
LAWS = {
    "power law": (lambda x: x[0] - x[1] / 2, 40, 4, 0.05),
    "few rows": (lambda x: np.logaddexp(2 * x[0], x[1]), 15, 2, 0.05),
    "kink": (lambda x: np.maximum(x[0] + x[1] / 2, 0), 120, 2, 0.03),
    "jump": (lambda x: 0.5 * (x[0] > 0.3) + 0.2 * x[1] ** 2, 150, 3, 0.03),
    "6 idle groups": (lambda x: np.sin(2 * x[0]) + 0.3 * x[1] ** 2, 80, 8, 0.05),
    "oblique group": (lambda x: np.tanh(1.2 * x[0] - x[1] + 0.8 * x[2] + x[3]), 150, 8, 0.05),
    "interaction": (lambda x: np.logaddexp(x[0], -x[1]) + 0.3 * np.sin(x[2] * x[3]), 100, 5, 0.03),
}
CURVE = bd.PowerLaw("y", curve=True)


def simulate(law, rows, predictors, noise, seed):
    rng = np.random.default_rng(seed)
    logs = rng.uniform(-1.7, 1.7, (predictors, rows))
    columns = {f"x{i}": np.exp(column) for i, column in enumerate(logs)}
    return bd.read(columns | {"y": np.exp(law(logs) + rng.normal(0, noise, rows))})


def cpu(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - start, result


def by_curve(fit, new):
    """Return each new row's log error, and whether its 95% band holds it."""
    name, found = fit.problem.response, fit.predict(new)
    error = np.log(new.si(name) / new.units[name].to_si(found["median"].to_numpy()))
    return np.c_[error, (found["lower"] <= new[name]) & (new[name] <= found["upper"])]


def by_process(model, old, new):
    """Do the same with Matérn 5/2, linear and white kernels, on the standardised log columns."""

    def columns(table):
        logs = [np.log(table.si(name)) for name in model.predictors]
        return np.column_stack([*logs, *(table.si(name) for name in model.linear or ())])

    x, constant = columns(old), kernels.ConstantKernel
    mean, sd = x.mean(axis=0), x.std(axis=0) + 1e-9
    kernel = constant() * kernels.Matern(np.ones(len(mean)), nu=2.5)
    kernel += constant() * kernels.DotProduct() + kernels.WhiteKernel(0.01)
    process = GaussianProcessRegressor(kernel, normalize_y=True)
    process.fit((x - mean) / sd, np.log(old.si(model.response)))
    middle, spread = process.predict((columns(new) - mean) / sd, return_std=True)
    error = np.log(new.si(model.response)) - middle
    return np.c_[error, np.abs(error) < 1.96 * spread]


def rms(scores):
    return float(np.sqrt(np.mean(scores[:, 0] ** 2)))


def shown(scores):
    return f"{rms(scores):.3g}, {scores[:, 1].mean():.0%}"


def real():
    found = {"five folds": [], "hard split": []}

    def rows():
        for name, (response, predictors, linear, hard) in SETS.items():
            if (path := reference(f"{name}.csv")) is None:
                continue
            model = bd.PowerLaw(response, predictors.split(), linear=linear.split(), curve=True)
            table = bd.read(path)
            fold = np.random.default_rng(0).permutation(len(table)) % 5
            splits = {"five folds": [fold == k for k in range(5)]}
            for split, masks in (splits | ({"hard split": [hard(table)]} if hard else {})).items():
                pairs = [(table.take(~mask), table.take(mask)) for mask in masks]
                fits = [cpu(bd.fit, model, old, random_seed=0) for old, _ in pairs]
                ours = np.vstack([by_curve(f, p[1]) for (_, f), p in zip(fits, pairs, strict=True)])
                theirs = np.vstack([by_process(model, *pair) for pair in pairs])
                found[split].append((ours, theirs))
                seconds = float(np.median([seconds for seconds, _ in fits]))
                yield name, split, shown(ours), shown(theirs), rms(ours) / rms(theirs), seconds
        for split, pairs in found.items():
            ratio = np.exp(np.mean([np.log(rms(ours) / rms(theirs)) for ours, theirs in pairs]))
            pooled = [f"{np.vstack(side)[:, 1].mean():.1%}" for side in zip(*pairs, strict=True)]
            yield "all", split, *pooled, float(ratio), ""

    print_table(["Data", "Split", "Curve", "Process", "Ratio", "Seconds"], rows())


def simulated(repeats=8):
    def row(name, law, rows, predictors, noise):
        ours, theirs, flattery, slopes, outliers = [], [], [], [], 0
        for seed in range(100, 100 + repeats):
            old, new = (simulate(law, n, predictors, noise, [seed, n]) for n in (rows, 300))
            fit = bd.fit(CURVE, old, random_seed=seed)
            ours.append(by_curve(fit, new))
            theirs.append(by_process(fit.settled, old, new))
            # Log scores are of log y, so that both sets of rows have the same scale.
            each = fit.target.pointwise(fit.draws.values, fit.problem.encode(new, observed=True))
            held_out = np.mean(logsumexp(each, axis=1) - np.log(4000) + np.log(new["y"]))
            flattery.append(fit.loo().elpd / rows + np.log(old["y"]).mean() - held_out)
            found = bd.local_exponents(fit).xs("x0", level="predictor")
            logs = np.log([old[f"x{i}"] for i in range(predictors)])
            truth = (law(logs + 1e-6 * np.eye(predictors)[:, :1]) - law(logs)) / 1e-6
            slopes.append(np.mean((found["lower"] <= truth) & (truth <= found["upper"])))
            outliers += len(fit.outliers())
        gap = f"{np.mean(flattery):+.2f} ± {np.std(flattery) / np.sqrt(repeats - 1):.2f}"
        scores = shown(np.vstack(ours)), shown(np.vstack(theirs))
        return name, rows, *scores, gap, f"{np.mean(slopes):.0%}", f"{outliers} of {repeats * rows}"

    header = ["Law", "Rows", "Curve", "Process", "LOO less held out, a row", "Slopes", "Outliers"]
    print_table(header, (row(name, *setting) for name, setting in LAWS.items()))


def nuts():
    law = LAWS["kink"][0]
    old, new = (simulate(law, n, 2, 0.05, n) for n in (50, 200))

    def row(noise):
        model = bd.PowerLaw("y", curve=True, noise=noise)
        ours = bd.fit(model, old, random_seed=0)
        theirs = bd.Fit(
            model, old, sample_by_hand(model.build(old), nuts={"adaptation": "low_rank"})
        )
        a, b = (np.log(fit.sample(new, kind="law").to_numpy()) for fit in (ours, theirs))
        sd = b.std(axis=(0, 1))
        shift, ratio = (a - b).mean(axis=(0, 1)) / sd, a.std(axis=(0, 1)) / sd
        sigmas = " and ".join(f"{fit.variables['sigma'].mean():.4f}" for fit in (ours, theirs))
        spread = f"{ratio.min():.2f} to {ratio.max():.2f}"
        return noise, ours.sampler, np.abs(shift).max(), spread, sigmas, str(theirs.diagnostics)

    header = ["Noise", "Sampler", "Largest shift, in sd", "Ratio of sd", "sigma", "NUTS"]
    print_table(header, map(row, ("normal", "student")))


def by_hand(table):
    """Sample PyMC's marginal Gaussian process, around a power law."""
    x = np.log(table.frame.drop(columns="y").to_numpy())
    x, width = (x - x.mean(axis=0)) / x.std(axis=0), x.shape[1]
    with pm.Model() as model:
        line = pm.gp.mean.Linear(pm.Normal("slope", 0, 5, shape=width), pm.Normal("level", 0, 5))
        bend = pm.gp.cov.Matern52(width, ls=pm.LogNormal("length", 1, 1, shape=width))
        process = pm.gp.Marginal(mean_func=line, cov_func=pm.HalfNormal("size", 1) ** 2 * bend)
        process.marginal_likelihood("y", x, np.log(table["y"]), sigma=pm.HalfNormal("sigma", 1))
    return sample_by_hand(model)


def timing(rows, predictors, typos=0, repeats=3):
    def table(seed):
        frame = pd.DataFrame(simulate(LAWS["interaction"][0], rows, predictors, 0.05, seed).frame)
        frame.loc[: typos - 1, "y"] *= 10
        return frame

    runs = [cpu(bd.fit, CURVE, table(s), random_seed=0) for s in range(repeats + 1)]
    seconds, fit = float(np.median([seconds for seconds, _ in runs[1:] or runs])), runs[-1][1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return rows, predictors, typos, fit.sampler, fit.converged, seconds, peak


TIMING = ["Rows", "Predictors", "Typos", "Sampler", "Converged", "Seconds", "Peak GB"]


def speed():
    sizes = [(100, 4), (500, 4), (2000, 4), (2000, 8), (100, 4, 2), (500, 4, 5), (2000, 8, 5)]
    print_table(TIMING, (timing(*size) for size in sizes))
    ours = timing(60, 4)[5]
    theirs = cpu(by_hand, simulate(LAWS["interaction"][0], 60, 4, 0.05, 1))[0]
    print_table(["Rows", "Curve", "PyMC by hand", "Ratio"], [(60, ours, theirs, theirs / ours)])


def large():
    print_table(TIMING, (timing(100_000, 8, typos, repeats=0) for typos in (0, 20)))


if __name__ == "__main__":
    quiet()
    for part in (real, simulated, nuts, speed, large):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
