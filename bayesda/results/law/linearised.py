"""Least-squares tests beside the verdict: the paper's likelihood ratio, and the law's shape."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from bayesda.graph.arrays import cut, thinned
from bayesda.graph.conjugate import triangular
from bayesda.models.noise import NOISE_FLOOR
from bayesda.models.robust import group_means, robust_fit
from bayesda.results.law.offset import Constraints, Offset
from bayesda.results.law.terms import law_of
from bayesda.results.posterior import Posterior, regression_of

_RANK = 1e-9
_UNLIKELY, _WORTHWHILE = 1e-3, 0.95
_TYPO = 6.0
_MOST_DEGREE, _MOST_CURVES = 4, 60


class LikelihoodRatio(NamedTuple):
    """The test of the exact constraint."""

    statistic: float
    df: int
    p_value: float


class Shape(NamedTuple):
    """What curvature, added to the free law, does for it."""

    p_value: float
    scatter: float
    """The scatter with curvature, over the scatter without."""

    @property
    def curved(self) -> bool:
        """Whether the law clearly has the wrong shape."""
        return self.p_value < _UNLIKELY and self.scatter < _WORTHWHILE


class Linearised:
    """A fit's law as a linear regression, which is exact for one term on the log scale."""

    def __init__(self, fit: Posterior, rows: np.ndarray | slice = slice(None)) -> None:
        law, point, some = law_of(fit), fit.central, cut(fit.problem.rows, rows)
        outputs = fit.target.outputs(point, some)
        self.law, self.terms, self.features = law, law.terms(point), some["features"]
        # Rows with larger known errors count for less.
        weights = np.median(outputs["spread:0"]) / outputs["spread:0"][0] * np.ones(len(some["y"]))
        self.residuals, self.slope = weights * outputs["miss_0"][0], weights * outputs["gain_0"][0]
        shares = [outputs[f"share_{j}"][0] for j in range(law.count)] if law.count > 1 else [1.0]
        self.derivatives = [share * self.slope for share in shares]
        self.index, self.ratio = some.get("group_index"), 0.0
        if self.index is not None:
            effects = point["group_effect"][0]
            self.groups, spare = len(effects), len(self.slope) - len(effects) - len(law.features)
            within = np.sqrt(self.residuals @ self.residuals / max(spare, 1)) + NOISE_FLOOR
            self.ratio = float(np.median(fit.variables["group_sigma"]) / within)
            self.residuals = self.residuals + self.slope * effects[self.index]

    def between(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each group's length, and the columns' component along its shared effect."""
        index, groups = self.index, self.groups
        assert index is not None
        length = np.sqrt(np.bincount(index, self.slope**2, groups)) + 1e-300
        means = group_means(columns * self.slope[:, None], index, groups)
        return length, means * (np.bincount(index, None, groups) / length)[:, None]

    def whiten(self, columns: np.ndarray, ratio: float) -> np.ndarray:
        """Make the rows independent, given the scatter between groups over that within."""
        if self.index is None:
            return columns
        length, shared = self.between(columns)
        shrink = (1 - 1 / np.hypot(1, ratio * length)) / length
        return columns - self.slope[:, None] * (shrink[:, None] * shared)[self.index]

    def columns(self, bases: list[np.ndarray], ratio: float) -> np.ndarray:
        """Return the design for each term's level and moves, then the residuals."""
        designs = [np.column_stack([np.ones(len(self.slope)), self.features @ b]) for b in bases]
        slopes = [d[:, None] * x for d, x in zip(self.derivatives, designs, strict=True)]
        return self.whiten(np.column_stack([*slopes, self.residuals]), ratio)


def _span(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of some columns' span."""
    left, singular, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, singular > _RANK * singular.max(initial=0)]


def _least_squares(columns: np.ndarray) -> tuple[float, int]:
    """Regress the last column on the others; return the sum of squares left, and the rank."""
    r = triangular(columns)
    span = _span(r[:, :-1])
    left = r[:, -1] - span @ (span.T @ r[:, -1])
    return float(left @ left) + len(columns) * NOISE_FLOOR**2, span.shape[1]


def _f_test(tight: float, loose: float, df: int, spare: int, denominator: float) -> float:
    return float(fdtrc(df, denominator, max(tight / loose - 1, 0) * spare / df))


def likelihood_ratio(
    hard: Posterior, free: Posterior, terms: list[Constraints], offsets: dict[int, Offset]
) -> LikelihoodRatio | None:
    """Return the paper's test: ``N log(RSS_hard / RSS_free)``, with its p-value from F.

    Least squares does not apply to a mixture, to known errors or to an inferred noise scale.
    Those get the test's large-sample form, Wald's statistic, from the free posterior.
    """
    problem, df = regression_of(free), sum(term.tested.shape[1] for term in terms)
    if not (problem.is_mixture or problem.spec.errors or problem.noise.scale == "boxcox"):
        loose, tight = Linearised(free), Linearised(hard)
        wide = loose.columns([term.movable for term in terms], loose.ratio)
        narrow = tight.columns([term.allowed for term in terms], loose.ratio)
        if np.isfinite(wide.sum() + narrow.sum()):
            (rss_free, rank), (rss_hard, _) = _least_squares(wide), _least_squares(narrow)
            if (spare := len(wide) - rank) < 1:
                return None
            denominator = (
                _satterthwaite(loose, terms, spare) if "group" in problem.effects else spare
            )
            statistic = len(wide) * math.log(max(rss_hard / rss_free, 1))
            return LikelihoodRatio(
                statistic, df, _f_test(rss_hard, rss_free, df, spare, denominator)
            )
    return wald(offsets)


def wald(offsets: dict[int, Offset]) -> LikelihoodRatio:
    """Return Wald's test of the exact constraint, under the free fit's own noise law."""
    joint = Offset(np.hstack([offset.draws for offset in offsets.values()]))
    df = len(joint.mean)
    statistic = float(joint.squared_distance(np.zeros(df)))
    return LikelihoodRatio(statistic, df, joint.tail(statistic))


def _satterthwaite(law: Linearised, terms: list[Constraints], spare: int) -> float:
    """Return F's denominator degrees of freedom: few, where the test rests on a few groups."""
    wide = _span(law.columns([term.movable for term in terms], law.ratio)[:, :-1])
    narrow = _span(law.columns([term.allowed for term in terms], law.ratio)[:, :-1])
    extra = wide @ np.linalg.svd(wide.T @ narrow)[0][:, narrow.shape[1] :]
    shared = law.between(extra)[1]
    shares = np.linalg.eigvalsh(shared.T @ shared)
    between = max(len(shared) - np.sum(law.between(wide)[1] ** 2), 1.0)
    inverse = shares**2 / between + (1 - shares) ** 2 / max(spare - between, 1.0)
    return float(min(1 / inverse.mean(), spare)) if len(shares) else spare


class Curves:
    """The free law with polynomials added, on a selection of the rows that resists outliers."""

    def __init__(self, free: Posterior, terms: list[Constraints]) -> None:
        self.law, self.terms = Linearised(free, thinned(len(free.data))), terms
        self.plain = self.law.columns([term.movable for term in terms], self.law.ratio)

    def _fit(self, coordinates: np.ndarray) -> tuple[Shape, np.ndarray] | None:
        """Add as many powers of some coordinates as the rows can bear; return the columns."""
        rows, axes = len(self.plain), _span(coordinates).T * np.sqrt(len(self.plain))
        products: list[tuple[int, ...]] = []
        for degree in range(2, _MOST_DEGREE + 1):
            more = list(itertools.combinations_with_replacement(range(len(axes)), degree))
            if len(products) + len(more) > min((rows - self.plain.shape[1]) / 3, _MOST_CURVES):
                break
            products += more
        if not products or not np.isfinite(self.plain.sum()):
            return None
        curves = np.column_stack([self.law.slope * axes[list(p)].prod(axis=0) for p in products])
        curved = np.hstack([self.plain[:, :-1], self.law.whiten(curves, self.law.ratio)])
        # Leave typos out. Student-t's own weights would also shrink the rest, and upset the test.
        step, scale, _ = robust_fit(self.plain[:, :-1], self.plain[:, -1])
        kept = np.abs(self.plain[:, -1] - self.plain[:, :-1] @ step) < _TYPO * scale
        columns, rows = np.column_stack([curved, self.plain[:, -1]])[kept], int(kept.sum())
        (tight, low), (loose, high) = _least_squares(self.plain[kept]), _least_squares(columns)
        if not low < high < rows:
            return None
        p_value = _f_test(tight, loose, high - low, rows - high, rows - high)
        return Shape(p_value, math.sqrt(loose / (rows - high) / (tight / (rows - low)))), columns

    def shape(self) -> Shape | None:
        """Test the law against curvature in all its predictors."""
        fitted = self._fit(self.law.features)
        return fitted and fitted[0]

    def offsets(self, found: dict[int, Offset]) -> dict[int, Offset] | None:
        """Return the offsets once the law may curve in its Pi groups, if it clearly does.

        Any function of the Pi groups obeys the constraint, so what it explains is no violation.
        """
        space, split = self.law.law.space, len(self.law.law.predictors)
        groups = self.law.features @ self.law.law.dimensionless
        fitted = self._fit(groups * (groups.std(axis=0) > _RANK))
        if fitted is None or not fitted[0].curved:
            return None
        columns, rng = fitted[1], np.random.default_rng(0)
        rss, rank = _least_squares(columns)
        r = triangular(columns)
        inverse, spare = np.linalg.pinv(r[:, :-1], rtol=_RANK), len(columns) - rank
        noise = rng.standard_normal((4000, len(r))) * np.sqrt(rss / rng.chisquare(spare, (4000, 1)))
        steps, moved, start = (r[:, -1] + noise) @ inverse.T, {}, 0
        for j, term in enumerate(self.terms):
            own = steps[:, start + 1 : (start := start + 1 + term.movable.shape[1])]
            if j in found:
                exponents = (self.law.terms.coefficients[0, j] + own @ term.movable.T)[:, :split]
                moved[j] = Offset((space.target - exponents @ space.dual.matrix) @ term.weights)
        return moved
