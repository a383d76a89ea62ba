"""Least-squares tests beside the verdict: the paper's likelihood ratio, and a law with a curve."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from bayesda.graph.arrays import cut, thinned
from bayesda.graph.conjugate import triangular
from bayesda.models.bend import MOST_ROWS, find_bend, span
from bayesda.models.means.power_terms import Terms
from bayesda.models.noise import NOISE_FLOOR
from bayesda.models.robust import group_means
from bayesda.results.law.offset import Constraints, Offset
from bayesda.results.law.terms import law_of, term_draws
from bayesda.results.posterior import Posterior, regression_of


class LikelihoodRatio(NamedTuple):
    """The test of the exact constraint."""

    statistic: float
    df: int
    p_value: float


class Linearised:
    """A fit's law as a linear regression, which is exact for one term on the log scale."""

    def __init__(self, fit: Posterior, rows: np.ndarray | slice = slice(None)) -> None:
        law, point, some = law_of(fit), fit.central, cut(fit.problem.rows, rows)
        if (problem := regression_of(fit)).is_censored:
            some |= cut({name: problem.completed.rows[name] for name in ("y", "side")}, rows)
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


def _least_squares(columns: np.ndarray) -> tuple[float, int]:
    """Regress the last column on the others; return the sum of squares left, and the rank."""
    r = triangular(columns)
    known = span(r[:, :-1])
    left = r[:, -1] - known @ (known.T @ r[:, -1])
    return float(left @ left) + len(columns) * NOISE_FLOOR**2, known.shape[1]


def _f_test(tight: float, loose: float, df: int, spare: int, denominator: float) -> float:
    return float(fdtrc(df, denominator, max(tight / loose - 1, 0) * spare / df))


def likelihood_ratio(
    hard: Posterior, free: Posterior, terms: list[Constraints], offsets: dict[int, Offset]
) -> LikelihoodRatio | None:
    """Return the paper's test: ``N log(RSS_hard / RSS_free)``, with its p-value from F.

    Least squares does not apply to a mixture, limits, shared or known errors, or an inferred scale.
    Those get the test's large-sample form, Wald's statistic, from the free posterior.
    """
    problem, df = regression_of(free), sum(term.tested.shape[1] for term in terms)
    is_plain = problem.weight == 1 and set(problem.effects) <= {"group", "curve"}
    is_plain &= not (problem.is_mixture or problem.is_censored)
    if is_plain and problem.noise.scale != "boxcox":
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
    wide = span(law.columns([term.movable for term in terms], law.ratio)[:, :-1])
    narrow = span(law.columns([term.allowed for term in terms], law.ratio)[:, :-1])
    extra = wide @ np.linalg.svd(wide.T @ narrow)[0][:, narrow.shape[1] :]
    shared = law.between(extra)[1]
    shares = np.linalg.eigvalsh(shared.T @ shared)
    between = max(len(shared) - np.sum(law.between(wide)[1] ** 2), 1.0)
    inverse = shares**2 / between + (1 - shares) ** 2 / max(spare - between, 1.0)
    return float(min(1 / inverse.mean(), spare)) if len(shares) else spare


def allowing_for_curve(free: Posterior, terms: list[Constraints]) -> Terms | None:
    """Return draws of the free law's terms beside a curve in its Pi groups, if it clearly has one.

    Any function of the Pi groups obeys the constraint, so what it explains is no violation.
    """
    line = Linearised(free, thinned(len(free.data), MOST_ROWS))
    plain = line.columns([term.movable for term in terms], line.ratio)
    if not np.isfinite(plain).all():
        return None
    groups = line.features @ line.law.dimensionless
    bend = find_bend(groups, plain, lambda b: line.whiten(b * line.slope[:, None], line.ratio))
    if not bend.curved:
        return None
    design, target = bend.columns[bend.sound, :-1], bend.columns[bend.sound, -1]
    inverse, rng = np.linalg.pinv(design, rtol=1e-9), np.random.default_rng(0)
    # What the curve leaves differs from place to place, so each row brings its own variance.
    leverage = np.einsum("ij,ji->i", design, inverse)
    misses = (target - design @ (inverse @ target)) / np.maximum(1 - leverage, 0.05)
    root, spare = triangular((inverse[: bend.width] * misses).T), np.sum(1 - leverage)
    noise = rng.standard_normal((4000, bend.width)) * np.sqrt(
        spare / rng.chisquare(spare, (4000, 1))
    )
    ends = np.cumsum([1 + term.movable.shape[1] for term in terms])
    steps = np.split(inverse[: bend.width] @ target + noise @ root, ends[:-1], axis=1)
    moves = np.stack([s[:, 1:] @ t.movable.T for s, t in zip(steps, terms, strict=True)], axis=1)
    if free.problem.weight < 1:  # Errors that rows share may mimic the law beside any curve.
        own = term_draws(free).coefficients
        moves += np.resize(own - own.mean(axis=0), moves.shape)
    return line.terms._replace(coefficients=line.terms.coefficients + moves)
