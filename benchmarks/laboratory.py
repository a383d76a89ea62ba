"""Error bars, groups and suggested runs. Name a study to run it alone."""

import sys

import numpy as np
import pandas as pd
from common import median_time, print_table, quiet, reference, sample_by_hand, timed

import bayesda as bd


def attenuation():
    """Noise with a quarter of the predictor's variance flattens least squares by 20%."""
    found = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        true = rng.normal(0, 0.4, 100)
        data = {
            "x": np.exp(true + rng.normal(0, 0.2, 100)),
            "y": np.exp(1.5 * true + rng.normal(0, 0.25, 100)),
        }
        fit = bd.fit(bd.PowerLaw("y", errors={"x": "20%"}), data, random_seed=seed)
        draws = fit.variables["exponent"]
        naive = np.polyfit(np.log(data["x"]), np.log(data["y"]), 1)[0]
        found.append(
            (naive / 1.5 - 1, draws.mean() / 1.5 - 1, 0.025 < np.mean(draws < 1.5) < 0.975)
        )
    labels = ("bias of least squares", "bias of bayesda", "coverage of 95% intervals")
    for label, value in zip(labels, np.mean(found, axis=0), strict=True):
        yield f"Noisy predictor: {label}", f"{value:.1%}"


def groups():
    """Ten rigs of eight rows each predict one row from each of 50 new rigs."""
    covered = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        rig = np.r_[np.repeat(np.arange(10), 8), np.arange(10, 60)]
        x = np.exp(rng.normal(size=len(rig)))
        y = x**0.8 * np.exp(rng.normal(0, 0.2, 60)[rig] + rng.normal(0, 0.1, len(rig)))
        data = pd.DataFrame({"rig": rig, "x": x, "y": y})
        band = bd.fit(bd.PowerLaw("y", group="rig"), data[:80], random_seed=seed).predict(data[80:])
        covered.append(np.mean((band["lower"] < y[80:]) & (y[80:] < band["upper"])))
    yield "New group: coverage of 95% intervals", f"{np.mean(covered):.1%}"
    if path := reference("moons.csv"):
        for group in (None, "planet"):
            model = bd.PowerLaw("period", constraint="free", group=group)
            draws = bd.fit(model, path, random_seed=0).variables["exponent"][:, 1]
            interval = "{:.4f} to {:.4f}".format(*np.quantile(draws, [0.025, 0.975]))
            yield f"Moons: mass exponent, group={group}", interval


def design():
    """After 10 random runs, how many random ones match the width that n suggested ones give."""
    names, ratios = list("abcd"), {5: [], 10: [], 20: []}

    def variance(*tables):
        logs = np.log(np.vstack(tables))
        return np.trace(np.linalg.inv(np.cov(logs.T) * (len(logs) - 1)))

    for seed in range(20):
        rng = np.random.default_rng(seed)
        pilot, candidates = (
            pd.DataFrame(10 ** rng.random((n, 4)), columns=names) for n in (10, 1000)
        )
        y = np.exp(np.log(pilot) @ [0.8, 0.4, -0.5, 1.0] + rng.normal(0, 0.1, 10))
        fit = bd.fit(bd.PowerLaw("y"), pilot.assign(y=y), random_seed=seed)
        orders = [candidates.to_numpy()[rng.permutation(1000)] for _ in range(15)]
        by_chance = np.array([[variance(pilot, o[:n]) for n in range(120)] for o in orders])
        for n, found in ratios.items():
            width = variance(pilot, bd.suggest(fit, candidates, n=n))
            found.append(n / np.mean(np.argmax(by_chance <= width, axis=1)))
    for n, found in ratios.items():
        yield f"Suggested runs over random ones for the same width, n = {n}", float(np.mean(found))


def speed():
    """1,000 rows with errors on two predictors, beside latent values in hand-written PyMC."""
    import pymc as pm

    rng = np.random.default_rng(0)
    true = rng.multivariate_normal([0, 0], [[0.25, 0.1], [0.1, 0.25]], 1000)
    seen, y = true + rng.normal(0, 0.1, true.shape), true @ [1.5, -0.7] + rng.normal(0, 0.15, 1000)
    data = {"a": np.exp(seen[:, 0]), "b": np.exp(seen[:, 1]), "y": np.exp(y)}

    def by_hand():
        with pm.Model() as model:
            root = pm.LKJCholeskyCov("root", n=2, eta=1, sd_dist=pm.HalfNormal.dist(1))[0]
            latent = pm.MvNormal(
                "latent", pm.Normal("mu", 0, 1, shape=2), chol=root, shape=(1000, 2)
            )
            pm.Normal("seen", latent, 0.1, observed=seen)
            mean = pm.Normal("level", 0, 5) + latent @ pm.Normal("exponent", 0, 5, shape=2)
            pm.Normal("y", mean, pm.Exponential("sigma", 1), observed=y)
        return sample_by_hand(model)

    model = bd.PowerLaw("y", errors={"a": "10%", "b": "10%"})
    ours = median_time(lambda: bd.fit(model, data, random_seed=0))
    by_hand()
    theirs = timed(by_hand)[0]
    yield (
        "Errors on two predictors, warm",
        f"{ours:.2f} s against {theirs:.1f} s: {theirs / ours:.1f}x",
    )


if __name__ == "__main__":
    quiet()
    everything = (attenuation, groups, design, speed)
    studies = [s for s in everything if s.__name__ in sys.argv or len(sys.argv) == 1]
    print_table(["Figure", "Value"], (row for study in studies for row in study()))
