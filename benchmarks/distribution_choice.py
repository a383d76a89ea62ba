"""Choosing a distribution for samples from each family, beside fitter, distfit and the paper.

Usage: python benchmarks/distribution_choice.py [samples from each family at each size]

The loss is the truth's held-out log density less the method's, per value, over 2,000 evenly spaced
quantiles of the truth. A value costs at most 10 nats, or a fitted range that misses one would make
the loss infinite. The peers are given the 16 families that SciPy shares with bayesda.
"""

import sys

import numpy as np
import pandas as pd
from common import print_table, quiet
from distfit import distfit
from distribution_truths import SCIPY_NAMES, TRUTHS
from fitter import Fitter
from fitting_label import fit_all, fitting_label
from scipy import stats

import bayesda as bd

SIZES = (50, 300, 2000)
SHARES = (np.arange(2000) + 0.5) / 2000
MOST_LOSS = 10.0
NAMES = {own: name for name, own in SCIPY_NAMES.items()}


def peers(x):
    """Yield each peer's name, the family it chose, and that family's fit."""
    fitter = Fitter(x, distributions=list(NAMES), verbose=False)
    fitter.fit(max_workers=1)
    for label, method in (("fitter", "sumsquare_error"), ("fitter, by AIC", "aic")):
        (own,) = fitter.get_best(method)
        yield label, NAMES[own], getattr(stats, own)(*fitter.fitted_param[own])
    chosen = distfit(distr=list(NAMES), verbose="silent").fit_transform(x)["model"]
    yield "distfit", NAMES[chosen["name"]], chosen["model"]
    fits = fit_all(x)
    yield "Yu, Yin and Guo", *fitting_label(x, fits)
    aic = {k: len(f.args) - (f.dist.a >= 0) - f.logpdf(x).sum() for k, f in fits.items()}
    yield "SciPy from zero, by AIC", pd.Series(aic).idxmin(), fits[pd.Series(aic).idxmin()]


def trial(family, size, repeat):
    """Yield a record for each method on one sample."""
    truth = TRUTHS[family]
    rng = np.random.default_rng([list(TRUTHS).index(family), size, repeat])
    x, held_out = truth.rvs(size, random_state=rng), truth.ppf(SHARES)

    def record(method, chosen, log_density, quantile, **extra):
        losses = np.fmin(truth.logpdf(held_out) - log_density, MOST_LOSS)
        error = abs(quantile / truth.ppf(0.99) - 1)
        facts = {"size": size, "shared": family in SCIPY_NAMES, "method": method}
        return facts | {"first": chosen == family, "loss": losses.mean(), "error": error} | extra

    found = bd.select_distribution({"x": x}, "x", random_seed=rng, progressbar=False)
    row = found.quantile(0.99).iloc[0]
    yield record(
        "bayesda",
        found.best,
        np.log(found.bands(held_out)["density"].to_numpy()),
        row["median"],
        top=found.table.index[0] == family,
        tied=family in found.tied,
        covered=row["lower"] <= truth.ppf(0.99) <= row["upper"],
        inadequate=not found.adequate,
        truth_inadequate=not bd.FittedDistribution(found.fits[family]).adequate,
    )
    for method, chosen, fit in peers(x):
        yield record(method, chosen, fit.logpdf(held_out), fit.ppf(0.99))


def report(records):
    """Print the methods side by side, then what only bayesda reports."""
    for shared, title in ((True, "SciPy's 16 families"), (False, "mixtures and polynomial")):
        groups = records[records["shared"] == shared].groupby(["size", "method"], sort=False)
        print(f"Samples from {title}: {groups.size().iloc[0]} of each size.\n")
        print_table(
            [
                "size",
                "method",
                "true family chosen",
                "mean loss",
                "median loss",
                "99% quantile error",
            ],
            (
                (
                    *key,
                    f"{part['first'].mean():.0%}",
                    part["loss"].mean(),
                    part["loss"].median(),
                    f"{part['error'].median():.1%}",
                )
                for key, part in groups
            ),
        )
    shown = {
        "top": "truth tops the table",
        "tied": "truth among the tied",
        "covered": "interval covers the 99% quantile",
        "inadequate": "`adequate` is false",
        "truth_inadequate": "true family fails its check",
    }
    ours = records[records["method"] == "bayesda"].groupby("size")
    print_table(
        ["size", *shown.values()],
        ((size, *(f"{sum(part[k])} of {len(part)}" for k in shown)) for size, part in ours),
    )


if __name__ == "__main__":
    quiet()
    repeats = range(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
    cases = [(family, size, repeat) for size in SIZES for family in TRUTHS for repeat in repeats]
    with np.errstate(all="ignore"):
        report(pd.DataFrame([record for case in cases for record in trial(*case)]))
