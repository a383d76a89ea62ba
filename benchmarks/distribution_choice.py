"""Choosing a distribution for samples of known truth, beside fitter, distfit and the paper.

Usage: python benchmarks/distribution_choice.py [samples of each truth and size] [cache folder]

The loss is the truth's held-out log density less the method's, per value, over evenly spaced
quantiles of the truth; for counts and rounded values, the log probability of the value as written.
A value costs at most 10 nats, or a fitted range that misses one would make the loss infinite. The
peers are given the 16 families that SciPy shares with bayesda; the paper's method, which is slow,
gets one sample of each. Their results are kept in the cache folder, if one is given.
"""

import sys
import time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import print_table, quiet
from distfit import distfit
from distribution_truths import COUNTS, PERCENTAGES, RAIN, SCIPY_NAMES, TRUTHS, UNLISTED
from fitter import Fitter
from fitting_label import fit_all, fitting_label
from joblib import Memory
from scipy import stats

import bayesda as bd
from bayesda.results.distribution.curves import Curves

SIZES = (40, 300, 2000)
SHARES = (np.arange(600) + 0.5) / 600
MOST_LOSS = 10.0
NAMES = {own: name for name, own in SCIPY_NAMES.items()}


class Case(NamedTuple):
    kind: str
    name: str
    truth: Any
    header: str = "x [m]"
    step: float = 0.0

    def written(self, values):
        return np.round(values / self.step) * self.step if self.step else values

    def sample(self, size, seed):
        return self.written(self.truth.rvs(size, random_state=np.random.default_rng(seed)))

    def log_scores(self, logpdf, cdf):
        x, half = self.written(self.truth.ppf(SHARES)), self.step / 2
        return np.log(cdf(x + half) - cdf(x - half)) if half else logpdf(x)

    def judge(self, method, chosen, logpdf, cdf, quantile):
        best = self.log_scores(*(getattr(self.truth, name, None) for name in ("logpdf", "cdf")))
        loss = np.fmin(best - self.log_scores(logpdf, cdf), MOST_LOSS).mean()
        error = abs(quantile / self.truth.ppf(0.99) - 1)
        return {"method": method, "first": chosen == self.name, "loss": loss, "error": error}


RANGED = "counts, zeros and percentages"
CASES = [
    *(Case("SciPy's 16", *item) for item in TRUTHS.items() if item[0] in SCIPY_NAMES),
    *(Case("flexible", *item) for item in TRUTHS.items() if item[0] not in SCIPY_NAMES),
    *(Case(RANGED, *item, "x", 1.0) for item in COUNTS.items()),
    *(Case(RANGED, *item, "x [%]") for item in PERCENTAGES.items()),
    *(Case(RANGED, *item, "x [mm]", 0.1) for item in RAIN.items()),
    *(Case("in no family", *item) for item in UNLISTED.items()),
]


def peers(x, with_paper):
    """Return each peer's name, the family it chose, and that family's fit."""
    fitter, found = Fitter(x, distributions=list(NAMES), verbose=False), []
    fitter.fit(max_workers=1)
    for label, method in (("fitter", "sumsquare_error"), ("fitter, by AIC", "aic")):
        (own,) = fitter.get_best(method)
        found.append((label, NAMES[own], getattr(stats, own)(*fitter.fitted_param[own])))
    chosen = distfit(distr=list(NAMES), verbose="silent").fit_transform(x)["model"]
    found.append(("distfit", NAMES[chosen["name"]], chosen["model"]))
    if with_paper:
        fits = fit_all(x)
        aic = pd.Series(
            {k: len(f.args) - (f.dist.a >= 0) - f.logpdf(x).sum() for k, f in fits.items()}
        )
        found.append(("Yu, Yin and Guo", *fitting_label(x, fits)))
        found.append(("SciPy from zero, by AIC", aic.idxmin(), fits[aic.idxmin()]))
    return found


def ours(case, x, seed):
    start = time.process_time()
    found = bd.select_distribution({case.header: x}, "x", random_seed=seed, progressbar=False)
    seconds, row = time.process_time() - start, found.quantile(0.99).iloc[0]

    def band(name, values):  # As `found.bands`, but on fewer draws.
        distinct, places = np.unique(values, return_inverse=True)
        return Curves(found.weighted(), 400).bands(distinct)[name].to_numpy()[places]

    curves = (lambda x: np.log(band("density", x))), (lambda x: band("cdf", x))
    truth = float(case.truth.ppf(0.99))
    return case.judge("bayesda", found.best, *curves, row["median"]) | {
        "covered": row["lower"] <= truth <= row["upper"],
        "width": (row["upper"] - row["lower"]) / abs(truth),
        "inadequate": not found.adequate,
        "seconds": seconds,
    }


def trials(repeats, cached_peers):
    for size in SIZES:
        for index, case in enumerate(CASES):
            for repeat in range(repeats):
                x = case.sample(size, [index, size, repeat])
                records = [ours(case, x, repeat)] + [
                    case.judge(method, chosen, fit.logpdf, fit.cdf, fit.ppf(0.99))
                    for method, chosen, fit in cached_peers(
                        x, case.kind == "SciPy's 16" and not repeat
                    )
                ]
                yield from (
                    {"size": size, "kind": case.kind, "truth": case.name} | r for r in records
                )


def report(records):
    """Print the methods side by side, then what only bayesda reports."""
    everywhere = records[records["method"].str.contains("bayesda|fitter|distfit")]
    records = pd.concat([everywhere.assign(kind="all"), records])
    print_table(
        ["truths", "size", "method", "samples", "true family chosen", "loss", "99% quantile error"],
        (
            (
                *key,
                len(r),
                f"{r['first'].mean():.0%}",
                r["loss"].mean(),
                f"{r['error'].median():.1%}",
            )
            for key, r in records.groupby(["kind", "size", "method"])
        ),
    )
    print_table(
        ["truths", "size", "99% quantile covered", "median width", "not `adequate`", "most CPU s"],
        (
            (
                *key,
                f"{sum(r['covered'])} of {len(r)}",
                f"{r['width'].median():.0%}",
                sum(r["inadequate"]),
                r["seconds"].max(),
            )
            for key, r in records[records["method"] == "bayesda"].groupby(["kind", "size"])
        ),
    )


if __name__ == "__main__":
    quiet()
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    cache = Memory(sys.argv[2] if len(sys.argv) > 2 else None, verbose=0)
    with np.errstate(all="ignore"):
        report(pd.DataFrame(trials(repeats, cache.cache(peers))))
