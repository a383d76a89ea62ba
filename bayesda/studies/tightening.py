"""Carry a fit under a soft constraint to tighter tolerances, without fitting again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesda.graph.arrays import Arrays, count, cut, spaced
from bayesda.inference.moving import Mover, efficiency, resampled
from bayesda.models.regression import Regression
from bayesda.results.criteria import is_quick
from bayesda.results.fit import Fit
from bayesda.results.leaving_out import log_mean_exp
from bayesda.results.prediction import affordable

_CELLS, _LEAST_DRAWS, _ENOUGH = 4_000_000, 800, 500
_CONSTANT, _ROUNDING = "term_log_normaliser", 1e-12


class Loose:
    """A fit whose draws are moved as a normal posterior's would be, and weighted for the rest."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.target = fit, fit.target
        used = affordable(count(fit.draws.values), len(fit.data), _CELLS, _LEAST_DRAWS)
        self.values = spaced(fit.draws.values, used)
        self.heights, gaps = self.target.log_joint(self.values), self._gaps(self.values)
        _, spreads, axes = np.linalg.svd(gaps - gaps.mean(axis=0), full_matrices=False)
        free = axes[spreads > _ROUNDING * np.sqrt(used)]  # The predictors may fix some of the gap.
        points = np.hstack([v.reshape(used, -1) for v in self.values.values()])
        self.mover = Mover(points, gaps @ free.T, len(free))
        self.gap, self.slopes = gaps.mean(axis=0), self.mover.white.T @ gaps / used

    @staticmethod
    def suits(fit: Fit) -> bool:
        """Return whether a fit has a gap to tighten, and is sound and slow enough to reuse."""
        return fit.converged and not is_quick(fit) and "dimension_gap" in fit.variables

    def _gaps(self, values: Arrays) -> np.ndarray:
        (gaps,) = self.target.evaluate([("value", "dimension_gap")], values)
        return np.broadcast_to(gaps, (count(values), *gaps.shape[1:])).reshape(count(values), -1)

    def tightened(self, problem: Regression, rng: np.random.Generator) -> Fit | None:
        """Return the fit of the same problem at a smaller tolerance, if these draws can give it."""
        old, new = self.fit.problem.spec.tolerance, problem.spec.tolerance
        added, size = new**-2 - old**-2, len(self.slopes)
        covariance = np.linalg.inv(np.eye(size) + added * self.slopes @ self.slopes.T)
        moved = self.mover.moved(-added * covariance @ self.slopes @ self.gap, covariance)
        ends = np.cumsum([v[0].size for v in self.values.values()])
        parts = zip(self.values.items(), np.split(moved.points, ends[:-1], axis=1), strict=True)
        values = {name: part.reshape(like.shape) for (name, like), part in parts}

        log_weights = self.target.log_joint(values) - self.heights + moved.log_jacobian
        log_weights += (
            size * np.log(old / new) - added * np.sum(self._gaps(values) ** 2, axis=1) / 2
        )
        if efficiency(log_weights) * len(log_weights) < _ENOUGH:
            return None
        values = cut(values, resampled(log_weights, rng))
        values = problem.free_values(self.target.derived(values) | values)
        values = {name: values[name].reshape(like.shape) for name, like in self.values.items()}
        evidence = self.fit.draws.log_evidence
        if evidence is not None:  # The prior that keeps terms apart has a constant of its own.
            after, before = (p.inputs.get(_CONSTANT, 0.0) for p in (problem, self.fit.problem))
            evidence += float(log_mean_exp(log_weights) + after - before)
        draws = replace(self.fit.draws, values=values, log_evidence=evidence, sample_stats={})
        return Fit.from_draws(problem.spec, problem, draws, self.fit.seed)
