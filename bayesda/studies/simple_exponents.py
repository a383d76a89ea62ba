"""Posterior probabilities of laws whose exponents are simple fractions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp

from bayesda.data.dimension import as_fraction, format_power
from bayesda.errors import BayesdaError
from bayesda.graph.blocks import working
from bayesda.models import options
from bayesda.models.means.exponents import TermPrior
from bayesda.models.means.power_terms import PowerTerms
from bayesda.results.fit import Fit
from bayesda.results.fitting import fit_problem
from bayesda.results.law.terms import law_of, term_draws

NONE = "none of these"
_LARGEST = 6
_BEAM, _MOST_POINTS = 4000, 250_000
_MOST_ROWS, _LEAST = 20, 1e-4
_EXPONENT_PRIORS = ("exponent", "lambda_free", "lambda_constrained", "lambda_reduced")


class _Fractions:
    """The simple fractions, with the prior ``1 / (denominator² (1 + size))``."""

    def __init__(self, max_denominator: int) -> None:
        every = range(1, max_denominator + 1)
        found = sorted(
            {Fraction(p, q) for q in every for p in range(-_LARGEST * q, _LARGEST * q + 1)}
        )
        self.values = np.array(found, float)
        weights = 1 / np.array([f.denominator**2 * (1 + abs(f)) for f in found], float)
        self.log_weights = np.log(weights / weights.sum())

    def log_weight(self, values: np.ndarray) -> np.ndarray:
        """Return each value's log prior, which is -inf unless it is one of the fractions."""
        index = np.searchsorted(self.values, values - 1e-7).clip(max=len(self.values) - 1)
        return np.where(
            np.abs(self.values[index] - values) < 1e-7, self.log_weights[index], -np.inf
        )


@dataclass(frozen=True)
class _Lattice:
    """The exponents that the constraint allows, as ``origin + steps @ (the pivot exponents)``."""

    origin: np.ndarray
    steps: np.ndarray
    pivots: np.ndarray

    @classmethod
    def of(cls, mean: np.ndarray, span: np.ndarray) -> _Lattice:
        from scipy.linalg import qr

        pivots = qr(span.T, pivoting=True)[2][: span.shape[1]]
        steps = span @ np.linalg.inv(span[pivots])
        return cls(mean - steps @ mean[pivots], steps, pivots)

    def laws(self, chosen: np.ndarray) -> np.ndarray:
        return self.origin + chosen @ self.steps.T

    def log_weight(self, chosen: np.ndarray, fractions: _Fractions) -> np.ndarray:
        """Return each law's log prior, up to a constant. What is fixed need not be simple."""
        movable = np.abs(self.steps).max(axis=1, initial=0) > 1e-9
        return fractions.log_weight(self.laws(chosen)[:, movable]).sum(axis=1)

    def log_total(self, fractions: _Fractions) -> float:
        """Return the log sum of the weights: exactly, or from a fixed sample of a large lattice."""
        size, count = len(fractions.values), len(self.pivots)
        if size**count <= _MOST_POINTS:
            every = np.indices([size] * count).reshape(count, size**count).T
            return float(logsumexp(self.log_weight(fractions.values[every], fractions)))
        chances = np.exp(fractions.log_weights)
        some = np.random.default_rng(0).choice(size, (_MOST_POINTS // count, count), p=chances)
        weights = self.log_weight(fractions.values[some], fractions)
        return float(logsumexp(weights - fractions.log_weights[some].sum(1)) - np.log(len(some)))


class _Student:
    """A multivariate Student-t with the mean, covariance and kurtosis of some draws."""

    def __init__(self, draws: np.ndarray) -> None:
        self.mean, self.size = draws.mean(axis=0), draws.shape[1]
        self.root = np.linalg.qr((draws - self.mean) / np.sqrt(len(draws)), mode="r")
        excess = np.mean(self._squares(draws) ** 2) / max(self.size * (self.size + 2), 1) - 1
        self.nu = 4 + 2 / max(excess, 2 / len(draws))

    def _squares(self, points: np.ndarray) -> np.ndarray:
        size = points.shape[1]
        return np.sum(
            ((points - self.mean[:size]) @ np.linalg.inv(self.root[:size, :size])) ** 2, 1
        )

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log marginal density of as many leading coordinates as `points` has."""
        size, nu = points.shape[1], self.nu
        constant = gammaln((nu + size) / 2) - gammaln(nu / 2) - size / 2 * np.log((nu - 2) * np.pi)
        constant -= np.log(np.abs(np.diag(self.root)[:size])).sum()
        return constant - (nu + size) / 2 * np.log1p(self._squares(points) / (nu - 2))


def _normal_prior(
    law: PowerTerms, priors: list[TermPrior]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the prior of all terms' exponents: mean, orthonormal axes, and the scale on each."""
    from scipy.linalg import block_diag

    split = len(law.predictors)
    axes, scales, _ = np.linalg.svd(block_diag(*(p.factor[:split] for p in priors)))
    rank = np.sum(scales > 1e-12)
    return np.concatenate([p.mean[:split] for p in priors]), axes[:, :rank], scales[:rank]


def _candidates(draws: np.ndarray, fractions: _Fractions) -> np.ndarray:
    """Round the pivots one after another, keeping the likeliest partial laws."""
    posterior, chosen = _Student(draws), np.zeros((1, 0))
    for _ in range(draws.shape[1]):
        before = np.repeat(chosen, len(fractions.values), axis=0)
        chosen = np.column_stack([before, np.tile(fractions.values, len(chosen))])
        scores = posterior.log_density(chosen) + fractions.log_weight(chosen).sum(axis=1)
        chosen = chosen[np.argsort(-scores)[:_BEAM]]
    return chosen


@working("Seeking simple exponents")
def simple_exponents(
    fit: Fit, *, max_denominator: int = 5, prior_simple: float = 0.5
) -> pd.DataFrame:
    """Return the probabilities of laws with simple rational exponents.

    Each law's Bayes factor over the fitted model is the Savage-Dickey ratio: the posterior density
    of its exponents over their prior density. The prior of a fraction p/q, from -6 to 6, is
    proportional to ``1 / (q² (1 + |p/q|))``. Under a hard or soft constraint, only laws that fit
    the units count.

    Parameters
    ----------
    fit
        A fit of a `PowerLaw`, `AdditivePowerLaw` or `PowerLawMixture`. One with your own priors on
        exponents is first refitted without them.
    max_denominator
        The largest denominator that counts as simple.
    prior_simple
        The prior probability that some simple law is right.

    Returns
    -------
    DataFrame
        A law a row, likeliest first, with a column per predictor (``name[term]`` for several
        terms) and its ``probability``. The last row, ``"none of these"``, has what is left.
        ``attrs["finding"]`` has the outcome in a sentence.

    Examples
    --------
    >>> import bayesda as bd
    >>> trees = bd.fit(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)
    >>> bd.simple_exponents(trees).index[0]
    'diameter^2 height'
    """
    law = law_of(fit)
    fractions = _Fractions(options.whole("max_denominator", max_denominator, 1, 12))
    odds = options.probability("prior_simple", prior_simple) / (1 - prior_simple)
    spec, names = fit.problem.spec, law.predictors
    if not names:
        raise BayesdaError("This model has only `linear` columns, so it has no exponents to round.")
    kept = {k: v for k, v in (spec.priors or {}).items() if not k.startswith(_EXPONENT_PRIORS)}
    if refitted := len(kept) < len(spec.priors or {}):
        plain = replace(spec, priors=kept).bind(fit.data)
        fit = fit_problem(plain, np.random.default_rng(fit.seed))
        law = law_of(fit)

    draws = term_draws(fit)[1][:, :, : len(names)].reshape(-1, spec.size * len(names))
    if len(draws) < 20 * draws.shape[1]:
        raise BayesdaError(f"{len(draws)} draws are too few to weigh laws by. Raise `draws`.")
    strict = "free" if spec.constraint == "free" else "hard"
    allowed = law.priors_under(strict)
    lattice = _Lattice.of(*_normal_prior(law, allowed)[:2])
    chosen = _candidates(draws[:, lattice.pivots], fractions)
    laws, scores = lattice.laws(chosen), lattice.log_weight(chosen, fractions)
    mean, axes, scales = _normal_prior(law, law.term_priors)
    z = (laws - mean) @ axes / scales
    posterior = _Student((draws - mean) @ axes / scales)
    scores += posterior.log_density(z) + np.sum(z**2 + np.log(2 * np.pi), axis=1) / 2
    if np.isfinite(total := lattice.log_total(fractions)):
        scores += np.log(odds) - total
    # Where the units fix every exponent, the fitted model is that one law and no other.
    chances = np.exp(scores - np.logaddexp(logsumexp(scores), 0)) if len(scales) else np.ones(1)

    order = np.argsort(-chances)[:_MOST_ROWS]
    order = order[(chances[order] >= _LEAST) | ((order == order[0]) & np.isfinite(scores[order]))]
    table = _table(law, laws[order], chances[order])
    seen = np.linalg.svdvals(posterior.root)
    remarks = []
    if (seen > 0.9).any() and spec.constraint != "soft":
        remarks.append("The data leave some exponents to the prior, where the simplest wins.")
    if not len(scales):
        remarks.append("The units and pins fix every exponent, so the data had no say.")
    if refitted:
        remarks.append("Your priors on the exponents were left out.")
    table.attrs["finding"] = " ".join([_finding(table, 1 - chances.sum()), *remarks])
    return table


def _table(law: PowerTerms, laws: np.ndarray, chances: np.ndarray) -> pd.DataFrame:
    names, terms = law.predictors, law.count
    exact = [[as_fraction(round(value, 9)) for value in row] for row in laws.tolist()]
    labels = [
        "; ".join(
            " ".join(format_power(n, p) for n, p in zip(names, term, strict=True) if p) or "1"
            for term in np.reshape(np.array(row, object), (terms, -1))
        )
        for row in exact
    ]
    columns = [f"{n}[{j}]" if terms > 1 else n for j in range(terms) for n in names]
    columns = [f"exponent[{n}]" if n == "probability" else n for n in columns]
    values = np.array([*exact, [np.nan] * len(columns)], float)
    table = pd.DataFrame(values, pd.Index([*labels, NONE], name="law"), columns)
    return table.assign(probability=[*chances, max(1 - chances.sum(), 0.0)])


def _finding(table: pd.DataFrame, not_simple: float) -> str:
    if len(table) == 1:
        return "No law with simple exponents meets the constraint near the fitted exponents."
    if table["probability"].iloc[0] < _LEAST:
        return f"The data rule out every simple law; the nearest is {table.index[0]}."
    return (
        f"The likeliest simple law is {table.index[0]}, with probability "
        f"{table['probability'].iloc[0]:.2g}; the probability that no simple law is right is "
        f"{max(not_simple, 0):.2g}."
    )
