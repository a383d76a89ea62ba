"""The figures of a dimension check, from the free, hard and soft fits."""

from __future__ import annotations

from collections.abc import Hashable
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from bayesda.models.bend import Bend
from bayesda.models.means.exponents import WIDE
from bayesda.results.fit import Fit
from bayesda.results.law.linearised import LikelihoodRatio, likelihood_ratio, wald
from bayesda.results.law.offset import constraints, tolerated
from bayesda.results.law.verdict import Verdict
from bayesda.studies.check.missing import rank_missing
from bayesda.studies.check.variants import Fits
from bayesda.studies.compare import Comparison, rank

_REJECTED = 0.01


class Findings(Verdict):
    """The verdict, with what may be missing and the tests beside it. See `DimensionCheck`."""

    def __init__(self, fits: Fits, executor: Executor | None) -> None:
        self.fits, self.problem, self.law = fits, fits.problems["free"], fits.law
        if any(term.tested.size for term in constraints(self.law)):
            fits.make(["free", "hard"], executor)
        super().__init__(self.law, partial(fits.__getitem__, "free"))
        beyond = any(
            np.linalg.norm(np.linalg.solve(tolerated(self.law, self.terms[j]), offset.mean)) > 1
            for j, offset in self.offsets.items()
        )
        if beyond and not (self.violated or self.doubt) and self.rejected:
            self.verdict, self.doubt = "inconclusive", "missed"
            self.seek_errors(1e-6 * tolerated(self.law, self.terms[min(self.offsets)]))
        self.missing = rank_missing(self, fits)

    @property
    def compared(self) -> bool:
        return bool(self.testable) and "hard" in self.fits

    @property
    def is_missed(self) -> bool:
        """Whether the data clearly miss the constraint, be the cause what it may."""
        return self.verdict == "violated" or self.doubt in ("errors", "missed")

    @property
    def fit(self) -> Fit:
        """The fit to lead with: free if the constraint `is_missed`, else the model's own."""
        own = self.fits.variants.model.constraint
        return self.fits["free" if self.is_missed or own not in self.fits else own]

    @cached_property
    def gap(self) -> pd.DataFrame:
        """The dimension that the free law's coefficient carries, which is zero if nothing is amiss.

        A row per base dimension (and term) has its ``mean``, ``sd``, 95% ``lower`` and ``upper``,
        and whether it is ``identified``: false where a constant leaves it to the prior.
        """
        draws, frames = self.gaps, {}
        for j, term in enumerate(self.terms):
            known = np.linalg.qr(np.hstack([term.rigid, term.weights]))[0]
            own = np.round(draws[:, j], 12) + 0.0
            lower, upper = np.quantile(own, [0.025, 0.975], axis=0)
            columns = {"mean": own.mean(axis=0), "sd": (own - own[0]).std(axis=0)}
            columns |= {"lower": lower, "upper": upper, "identified": (known**2).sum(1) > 1 - 1e-6}
            frames[j] = pd.DataFrame(columns, pd.Index(self.law.space.bases, name="dimension"))
        return frames[0] if len(frames) == 1 else pd.concat(frames, names=[self.problem.spec.axis])

    def _log_bayes_factor(self, name: str) -> float | None:
        if not self.compared:
            return None
        if self.beside_curve:  # The density of δ at zero, after and before: Savage and Dickey.
            ratios = [
                o.log_density_ratio(WIDE * self.terms[j].weights) for j, o in self.offsets.items()
            ]
            return sum(ratios) if name == "hard" else None
        own, free = (self.fits[each].draws.log_evidence for each in (name, "free"))
        return None if own is None or free is None else own - free

    @property
    def log_bayes_factor(self) -> float | None:
        """The natural logarithm of `bayes_factor`, which does not underflow."""
        return self._log_bayes_factor("hard")

    @property
    def bayes_factor(self) -> float | None:
        """The evidence for hard over free; None if untestable, or if either has no evidence."""
        log = self.log_bayes_factor
        return None if log is None else float(np.exp(min(log, 700)))

    @cached_property
    def likelihood_ratio(self) -> LikelihoodRatio | None:
        """The paper's test of the exact constraint, as (statistic, df, p_value), if it has one."""
        if not self.compared:
            return None
        if self.beside_curve:
            return wald(self.offsets)
        return likelihood_ratio(self.fits["hard"], self.fits["free"], self.terms, self.offsets)

    @property
    def swayed(self) -> bool:
        """Whether least squares rejects the exact constraint, and a robust free fit does not."""
        ratio, noise = self.likelihood_ratio, self.problem.noise
        if ratio is None or (noise.law == "normal" and not noise.blunders):
            return False
        return ratio.p_value < _REJECTED <= wald(self.offsets).p_value

    @property
    def rejected(self) -> bool:
        """Whether the data reject the exact constraint, by the Bayes factor or a sound test."""
        ratio = self.likelihood_ratio
        tested = ratio is not None and ratio.p_value < _REJECTED and not self.swayed
        return tested or (self.log_bayes_factor or 0) < np.log(_REJECTED)

    @cached_property
    def shape(self) -> Bend | None:
        """Whether the free law's residuals are `curved`; None for a mixture."""
        return None if self.problem.is_mixture else self.problem.bend

    @cached_property
    def comparison(self) -> Comparison | None:
        """Hard, soft and free by LOO, worked out when first read; None if only free exists.

        Where something is testable, the table also has each ``log_bayes_factor`` over free.
        """
        if "hard" not in self.fits:
            return None
        freedom: dict[Hashable, float] = {name: i for i, name in enumerate(self.fits)}
        ranked = rank(self.fits, complexity=None if self.is_missed else freedom)
        if self.log_bayes_factor is None or self.beside_curve:
            return ranked
        factors = [self._log_bayes_factor(name) for name in ranked.table.index]
        return replace(ranked, table=ranked.table.assign(log_bayes_factor=factors))
