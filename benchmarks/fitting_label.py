"""The "fitting label" procedure of Yu, Yin and Guo (2017), as a baseline.

Families that pass a Kolmogorov-Smirnov test compete with a quadratic fitted to the histogram, by
cross-validated KL divergence and squared error; the nearest wins. The paper leaves the bins, folds
and weights open: here they are Sturges' bins, five folds, and equal weights.
"""

import numpy as np
from distribution_truths import SCIPY_NAMES
from scipy import stats

_LEVEL, _FOLDS, _ORDER = 0.05, 5, 2


def maximum_likelihood(name, x, near=None):
    """Fit a family, from zero if it is positive, starting at the fit `near` if there is one."""
    family = getattr(stats, SCIPY_NAMES[name])
    options = {"floc": 0} if family.a >= 0 else {}
    guesses = ()
    if near is not None and name != "pareto":
        guesses, options["scale"] = near.args[:-2], near.args[-1]
        options |= {} if "floc" in options else {"loc": near.args[-2]}
    return family(*family.fit(x, *guesses, **options))


def fit_all(x):
    """Fit every family whose range allows the values."""
    names = [name for name, own in SCIPY_NAMES.items() if x.min() > 0 or getattr(stats, own).a < 0]
    return {name: maximum_likelihood(name, x) for name in names}


def quadratic(x, edges):
    """Return the regression on the histogram, cut off at zero and normalised."""
    heights = np.histogram(x, edges, density=True)[0]
    curve = np.polynomial.Polynomial.fit(edges[:-1] + np.diff(edges) / 2, heights, _ORDER)
    fine = np.linspace(edges[0], edges[-1], 201)
    masses = np.maximum(curve(fine[:-1] + np.diff(fine) / 2), 0)
    return stats.rv_histogram((masses, fine), density=True)


def distances(dist, held_out, edges):
    """Return the KL divergence and the mean squared error of a histogram from a distribution."""
    shares = np.histogram(held_out, edges)[0] / len(held_out)
    chances = np.maximum(np.diff(dist.cdf(edges)), 1e-12)
    return stats.entropy(shares, chances), np.mean((shares - chances) ** 2)


def fitting_label(x, fits):
    """Return the label, and its fit to all the values, given `fit_all`'s fits."""
    edges = np.histogram_bin_edges(x, "sturges")
    passed = {name: fit for name, fit in fits.items() if stats.kstest(x, fit.cdf).pvalue >= _LEVEL}
    candidates = passed | {"polynomial": quadratic(x, edges)}
    fold = np.arange(len(x)) % _FOLDS

    def refit(name, part):
        return (
            maximum_likelihood(name, part, fits[name]) if name in fits else quadratic(part, edges)
        )

    scores = np.array(
        [
            [distances(refit(name, x[fold != k]), x[fold == k], edges) for k in range(_FOLDS)]
            for name in candidates
        ]
    ).mean(axis=1)
    label = list(candidates)[np.nanargmin((scores / np.nanmin(scores, axis=0)).sum(axis=1))]
    return label, candidates[label]
