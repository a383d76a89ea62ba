"""Hong and Jelsema's simulation: the posterior of the power beside their R² estimator.

In each of 132 cells, ``1 + slope * x + Normal(0, sigma)`` for x = 1 to 30 is raised to 1/p (or
exponentiated, for p = 0). Rows where it is not positive have no response, and both estimators lose
them. Pass the number of samples in a cell as an argument.
"""

import itertools
import sys

import numpy as np
import pandas as pd
from common import print_table, quiet
from scipy import stats

import bayesda as bd
from bayesda.models.profile import maximise

POWERS = (2, 2 / 3, 1 / 2, 0.4, 1 / 3, 0, -1 / 3, -0.4, -1 / 2, -2 / 3, -2)
SLOPES = (0.5, 1.0, 2.0)
SIGMAS = (0.5, 1.0, 1.5, 2.0)
CELL = ["p", "slope", "sigma"]
LEVEL = 0.01  # A cell falls short if chance would make it look so bad less often than this.


def one_sample(p, slope, sigma, rng):
    """Return both estimators' errors, whether the 95% interval covers p, and if rows were lost."""
    x = np.arange(1.0, 31)
    line = 1 + slope * x + rng.normal(0, sigma, len(x))
    keep = (line > 0) | (p == 0)
    y = line[keep] ** (1 / p) if p else np.exp(line)
    fit = bd.fit(bd.BoxCox("y ~ x"), {"x": x[keep], "y": y}, random_seed=rng, progressbar=False)
    draws = fit.variables["boxcox_lambda"]
    low, high = np.quantile(draws, [0.025, 0.975])
    theirs = maximise(fit.problem.mean.profile().r_squared, (-4, 4), 1e-6)
    return draws.mean() - p, theirs - p, low <= p <= high, not keep.all()


def summarise(samples):
    """Return a table row's figures. Errors are in units of each cell's RMSE by R²."""
    ours, theirs = (samples[name] / samples["unit"] for name in ("ours", "theirs"))
    ratio = np.sqrt((ours**2).mean() / (theirs**2).mean())
    shares = (f"{samples[name].mean():.1%}" for name in ("covered", "lost_rows"))
    return len(samples), f"{ours.mean():+.2f}", f"{theirs.mean():+.2f}", float(ratio), *shares


def shortfall(cell):
    """Say what a cell misses by more than chance explains."""
    covered, count = int(cell["covered"].sum()), len(cell)
    worse = stats.ttest_rel(cell["ours"] ** 2, cell["theirs"] ** 2, alternative="greater").pvalue
    chances = {
        "RMSE": worse,
        "coverage under 93%": stats.binom.cdf(covered, count, 0.93),
        "coverage over 97%": stats.binom.sf(covered - 1, count, 0.97),
    }
    return ", ".join(name for name, chance in chances.items() if chance < LEVEL)


def main(count):
    quiet()
    rng = np.random.default_rng(0)
    samples = pd.DataFrame(
        [
            (*cell, *one_sample(*cell, rng))
            for cell in itertools.product(POWERS, SLOPES, SIGMAS)
            for _ in range(count)
        ],
        columns=[*CELL, "ours", "theirs", "covered", "lost_rows"],
    )
    cells = samples.groupby(CELL)
    samples["unit"] = cells["theirs"].transform(lambda errors: np.sqrt(np.mean(errors**2)))
    figures = ["samples", "bias", "bias by R²", "RMSE / theirs", "coverage", "samples losing rows"]
    print("Bias is in units of the R² estimator's RMSE in the same cell.\n")
    print_table(["cells", *figures], [("all", *summarise(samples))])
    for keys in (["slope", "sigma"], ["p"]):
        print_table([*keys, *figures], ((*k, *summarise(g)) for k, g in samples.groupby(keys)))
    better = sum((g["ours"] ** 2).sum() <= (g["theirs"] ** 2).sum() for _, g in cells)
    print(f"RMSE is no worse than theirs in {better} of {len(cells)} cells. Falling short:\n")
    print_table(
        [*CELL, *figures, "short on"],
        ((*k, *summarise(g), why) for k, g in samples.groupby(CELL) if (why := shortfall(g))),
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 70)
