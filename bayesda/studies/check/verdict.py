"""The `check_dimensions` study and its result."""

from __future__ import annotations

from collections.abc import Hashable
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayesda.errors import BayesdaError
from bayesda.graph.blocks import working
from bayesda.models.bend import Bend
from bayesda.models.means.exponents import WIDE
from bayesda.results.fit import Fit
from bayesda.results.fitting import Seed, generator
from bayesda.results.law.linearised import LikelihoodRatio, likelihood_ratio, wald
from bayesda.results.law.offset import constraints
from bayesda.results.law.verdict import Verdict
from bayesda.results.summary import jsonable, preformatted
from bayesda.studies.check import wording
from bayesda.studies.check.missing import rank_missing
from bayesda.studies.check.variants import Fits, Variants
from bayesda.studies.compare import Comparison, rank

_REJECTED = 0.01
_QUICK_ROWS = 2000
_LEAST_DRAWS = 400


class DimensionCheck(Verdict):
    """Whether data obey dimensional analysis. `check_dimensions` makes one.

    Attributes
    ----------
    verdict : str
        ``"consistent"``, ``"violated"``, ``"inconclusive"`` or ``"untestable"``.
    testable : int
        The number of constraints that these data can test, over all terms.
    reachable : bool
        Whether some product of the predictors has the response's dimension.
    offset : tuple of float, or None
        The median and the 95% upper bound of the distance from the free exponents to the nearest
        that the units allow. For several terms, the largest distance.
    missing : DataFrame
        Empty unless violated. One row per candidate ``dimension``, likeliest first: its ``name``
        (or names), its ``power`` in the law and its ``probability``. ``value``, in the SI ``unit``,
        is its size if the law's dimensionless factor is 1, and ``factor`` is that factor where the
        size is known. ``constants`` is what to add to the data. The exponents cannot tell apart
        rows that share a ``tie``. ``term`` says which term of a sum lacks it.
    fits : mapping
        The ``"hard"``, ``"soft"`` and ``"free"`` fits, each made when first read. Only the last
        exists where the constraint cannot be met.
    """

    def __init__(self, fits: Fits, executor: Executor | None) -> None:
        self.fits, self.problem, self.law = fits, fits.problems["free"], fits.law
        if any(term.tested.size for term in constraints(self.law)):
            fits.make(["free", "hard"], executor)
        super().__init__(self.law, partial(fits.__getitem__, "free"))
        self.missing = rank_missing(self, fits)

    @property
    def _compared(self) -> bool:
        return bool(self.testable) and "hard" in self.fits

    @property
    def fit(self) -> Fit:
        """The fit to lead with: the free one if violated, else under the model's own constraint."""
        own = self.fits.variants.model.constraint
        return self.fits["free" if self.verdict == "violated" or own not in self.fits else own]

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
        if not self._compared:
            return None
        if self.beside_curve:  # The density of δ at zero, after and before: Savage and Dickey.
            ratios = [
                o.log_density_ratio(WIDE * self.terms[j].weights) for j, o in self.offsets.items()
            ]
            return sum(ratios) if name == "hard" else None
        own, free = self.fits[name].log_evidence, self.fits["free"].log_evidence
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
        if not self._compared:
            return None
        if self.beside_curve:
            return wald(self.offsets)
        return likelihood_ratio(self.fits["hard"], self.fits["free"], self.terms, self.offsets)

    @property
    def _swayed(self) -> bool:
        """Whether least squares rejects the exact constraint, and a robust free fit does not."""
        ratio, noise = self.likelihood_ratio, self.problem.noise
        if ratio is None or (noise.law == "normal" and not noise.blunders):
            return False
        return ratio.p_value < _REJECTED <= wald(self.offsets).p_value

    @property
    def _rejected(self) -> bool:
        """Whether the data reject the exact constraint, by the Bayes factor or a sound test."""
        ratio = self.likelihood_ratio
        tested = ratio is not None and ratio.p_value < _REJECTED and not self._swayed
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
        ranked = rank(self.fits, complexity=None if self.verdict == "violated" else freedom)
        if self.log_bayes_factor is None or self.beside_curve:
            return ranked
        factors = [self._log_bayes_factor(name) for name in ranked.table.index]
        return replace(ranked, table=ranked.table.assign(log_bayes_factor=factors))

    def _detailed(self, wanted: bool | None) -> bool:
        if wanted is not None or not self._compared:
            return bool(wanted) and self._compared
        small = len(self.problem.table) <= _QUICK_ROWS and self.problem.spec.size == 1
        return small and not self.beside_curve and self.fits["free"].sampler != "nuts"

    def finding(self) -> str:
        """Return the verdict and its reason, in a sentence."""
        return wording.finding(self)

    def remedy(self, *, command_line: bool = False) -> str | None:
        """Return what adds the likeliest missing quantity: an argument of `read`, or options.

        ``VALUE`` stands for a number that only you know. None unless the verdict is violated.
        """
        return wording.remedy(self, command_line)

    def report(self, *, command_line: bool = False, comparison: bool | None = None) -> str:
        """Return the whole check as text, with its advice for Python or for the command line.

        `comparison` says whether to add the band's coverage and the LOO table, which cost more
        than the verdict. By default they are added for one term on at most 2,000 rows.
        """
        return wording.report(self, command_line, self._detailed(comparison))

    def to_dict(self, *, comparison: bool | None = None) -> dict[str, Any]:
        """Return the verdict and its figures as JSON values. `comparison` is as in `report`."""
        keys = ("verdict", "testable", "reachable", "offset", "bayes_factor", "log_bayes_factor")
        ratio, tested = self.likelihood_ratio, self.verdict != "untestable"
        shape = self.shape if tested else None
        ranked = self.comparison if self._detailed(comparison) else None
        return jsonable(
            {key: getattr(self, key) for key in keys}
            | {
                "finding": self.finding(),
                "gap": self.gap.reset_index().to_dict("records") if tested else [],
                "missing": self.missing.to_dict("records"),
                "likelihood_ratio": ratio and ratio._asdict(),
                "shape": shape and {k: getattr(shape, k) for k in ("p_value", "scatter", "curved")},
                "comparison": ranked and ranked.to_dict(),
            }
        )

    def __repr__(self) -> str:
        return self.report()

    def _repr_html_(self) -> str:
        return preformatted(str(self))


def check_dimensions(
    model: Any,
    data: Any = None,
    *,
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    random_seed: Seed = None,
    executor: Executor | None = None,
) -> DimensionCheck:
    """Test whether data obey dimensional analysis, and name what is missing if they do not.

    The verdict comes from the free fit. Let δ be the step from its exponents to the nearest that
    the units allow, in the directions in which the predictors vary. The constraint is
    ``violated`` if the response's dimension is out of reach, or if δ's 99% credible ellipsoid
    misses the ball of radius ``model.tolerance``. Otherwise it is ``consistent`` if δ is shorter
    than 1/2 with probability 0.95, ``untestable`` if δ has no direction, and else ``inconclusive``.

    Parameters
    ----------
    model
        A `PowerLaw`, `AdditivePowerLaw` or `PowerLawMixture`, under any constraint. Or a `Fit`
        of one, without `data`: it is then not made again.
    data
        A `Table`, or any source that `read` takes.
    sampler, draws, chains
        As in `fit`, for each of the fits.
    random_seed
        Makes the result repeatable.
    executor
        Any ``concurrent.futures.Executor``, to make the hard and free fits side by side.

    Examples
    --------
    >>> import bayesda as bd
    >>> check = bd.check_dimensions(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)
    >>> check.verdict, check.testable
    ('consistent', 1)
    """
    rng = generator(random_seed)
    with working("Checking dimensions"):
        variants = Variants(model, data, sampler, draws, chains)
        if draws * chains < _LEAST_DRAWS:
            raise BayesdaError(
                f"{draws * chains} draws are too few for a 99% region. Raise `draws`, so that all "
                f"chains together have at least {_LEAST_DRAWS}."
            )
        return DimensionCheck(Fits(variants, rng), executor)
