"""The one verdict on whether data obey dimensional analysis, which a free fit gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from bayesda.graph.arrays import thinned
from bayesda.graph.target import Target
from bayesda.inference.sampling import sample
from bayesda.models.means.power_terms import PowerTerms, Terms
from bayesda.models.robust import robust_fit
from bayesda.results.law.attenuation import explaining_errors
from bayesda.results.law.linearised import Linearised, allowing_for_curve
from bayesda.results.law.offset import ALARM, Offset, constraints, gaps_of, tolerated
from bayesda.results.law.terms import law_of, term_draws
from bayesda.results.posterior import Posterior, regression_of

_NEAR, _SURE = 0.5, 0.95
_UNLIKELY, _WORSE = 1e-4, 1.15


class Verdict:
    """Judges a free law. `free` gives its fit, which is asked for only if there is much to test."""

    def __init__(self, law: PowerTerms, free: Callable[[], Posterior]) -> None:
        self.law, self._free, self.terms = law, free, constraints(law)
        self.testable = sum(term.tested.shape[1] for term in self.terms)
        short = [j for j, term in enumerate(self.terms) if term.shortfall.any()]
        self.reachable = not short
        self.offsets: dict[int, Offset] = {}
        self.offset: tuple[float, float] | None = None
        if self.testable:
            self.offsets = self._offsets()
            lengths = [np.linalg.norm(offset.draws, axis=1) for offset in self.offsets.values()]
            self.offset = tuple(np.quantile(np.max(lengths, axis=0), [0.5, _SURE]).tolist())
        self.far = far = [
            j
            for j, offset in self.offsets.items()
            if offset.misses(tolerated(law, self.terms[j]), ALARM / len(self.offsets))
        ]
        self.doubt: str | None = None
        """What left the verdict inconclusive: ``"sampler"``, ``"errors"`` or ``"missed"``."""
        self.errors: dict[str, float] = {}
        """Undeclared relative errors of predictors that would explain the miss."""
        if self.testable and not short and not free().converged:
            self.doubt = "sampler"
        elif far and not short:
            self.seek_errors(tolerated(law, self.terms[far[0]]))
        self.violated = [] if self.doubt else sorted({*short, *far})
        """The terms that break the constraint."""
        if self.violated:
            self.verdict = "violated"
        elif self.offset is None:
            self.verdict = "untestable"
        else:
            near = self.offset[1] < _NEAR and not self.doubt
            self.verdict = "consistent" if near else "inconclusive"

    def seek_errors(self, ball: np.ndarray) -> None:
        """Doubt the verdict if errors in one power law's predictors would bring δ to a ball."""
        if self.law.count == 1 and not self.beside_curve:
            self.errors = explaining_errors(self._free(), self.terms[0], self.offsets[0], ball)
            self.doubt = "errors" if self.errors else self.doubt

    @cached_property
    def beside_curve(self) -> Terms | None:
        """The free terms beside a curve in the Pi groups, where the data clearly have one."""
        if regression_of(self._free()).is_mixture or not self.testable:
            return None
        return allowing_for_curve(self._free(), self.terms)

    @cached_property
    def gaps(self) -> np.ndarray:
        """The dimension that each free term's coefficient carries: draws by terms by dimensions."""
        return gaps_of(self.law, self.beside_curve or term_draws(self._free()))

    def _offsets(self) -> dict[int, Offset]:
        # Where errors are really normal, a Laplace posterior's variance is too small by π/2.
        widen = (
            np.sqrt(np.pi / 2) if self.law.noise.law == "laplace" and not self.beside_curve else 1.0
        )
        gaps = self.gaps.mean(axis=0) + widen * (self.gaps - self.gaps.mean(axis=0))
        tested = [(j, term) for j, term in enumerate(self.terms) if term.weights.shape[1]]
        return {j: Offset(gaps[:, j] @ term.weights) for j, term in tested}


def contradiction(fit: Posterior) -> str | None:
    """Return a warning if a constrained fit scatters clearly more than it need, and is violated."""
    law, problem = law_of(fit), regression_of(fit)
    if law.constraint == "free" or problem.is_mixture or not law.space.bases:
        return None
    if (excess := _excess_scatter(fit)) is None:
        return None
    loose = replace(problem.spec.unconstrained(), curve=False).bind(fit.data)
    draws = sample(Target(loose), "brief", 1000, 4, np.random.default_rng(fit.seed))
    free = Posterior(loose.spec, loose, draws, fit.seed)
    verdict = Verdict(law_of(free), lambda: free)
    # A brief run may lack the draws to pass its diagnostics, and still show a wide miss.
    if not (verdict.violated or (verdict.doubt == "sampler" and verdict.far)):
        return None
    return (
        f"The data contradict the {law.constraint} dimensional constraint: the scatter is "
        f"{excess:.2g} times that of a free fit. A quantity may be missing, or a unit wrong. Run "
        "check_dimensions, or use constraint='free'."
    )


def _excess_scatter(fit: Posterior) -> float | None:
    """Return the scatter over that of the free law, linearised, if it is clearly greater."""
    law, terms = law_of(fit), constraints(law_of(fit))
    if not (tested := sum(term.tested.shape[1] for term in terms)):
        return None
    line = Linearised(fit, thinned(len(fit.data)))
    tight, loose = (
        line.columns([getattr(t, moves) for t in terms], 0.0) for moves in ("allowed", "movable")
    )
    if not np.isfinite(loose).all():
        return None
    nu = 1e6 if law.noise.law == "normal" else 4.0
    scatters = [robust_fit(c[:, :-1], c[:, -1], nu)[1] for c in (tight, loose)]
    excess = scatters[0] / scatters[1]
    spare = len(loose) - np.linalg.matrix_rank(loose[:, :-1], rtol=1e-8)
    statistic = 2 * (spare - 1) * np.log(excess) * (nu + 1) / (nu + 3)
    return (
        excess if spare > 2 and excess > _WORSE and chdtrc(tested, statistic) < _UNLIKELY else None
    )
