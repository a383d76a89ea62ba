"""From a model and a table to the fits that they call for, with their held-out errors."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from bayesda.data.table import Table
from bayesda.errors import warn
from bayesda.models.specs.laws import LawSpec
from bayesda.results.fit import Fit
from bayesda.results.fitting import Seed, generator
from bayesda.results.law.terms import law_of
from bayesda.results.posterior import regression_of
from bayesda.studies.analyse.checked import fit_checked
from bayesda.studies.analyse.columns import take_linearly
from bayesda.studies.analyse.held_out import held_out_errors
from bayesda.studies.analyse.shapes import POWER_LAW, signed, weigh
from bayesda.studies.check.verdict import DimensionCheck
from bayesda.studies.compare import Comparison, rank

# A bend that the quick test finds slight may be a large one in a direction that it does not try.
_UNLIKELY = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class Outcome:
    """The facts of an analysis: the fits by shape, the shapes that won, and the check."""

    fits: dict[str, Fit]
    best: str
    formula: str
    check: DimensionCheck | None
    ranking: Comparison | None = None
    is_freed: bool = False
    """Whether the shapes are free of a constraint that the first fit kept."""

    @property
    def fit(self) -> Fit:
        """The simplest fit that predicts as well as any."""
        return self.fits[self.best]

    @property
    def law(self) -> Fit:
        """The best fit that has a formula, which is `fit` unless a curve beats it."""
        return self.fits[self.formula]

    @cached_property
    def comparison(self) -> Comparison:
        """The shapes that were tried, ranked by leave-one-out cross-validation."""
        return self.ranking or rank(self.fits)

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """The errors of `fit`, `law` and the power law on rows left out, as `validate` has them."""
        names = [name for name in self.fits if name in (self.best, self.formula, POWER_LAW)]
        return pd.DataFrame({name: held_out_errors(self.fits[name]) for name in names}).T


def examine(
    model: LawSpec,
    table: Table,
    *,
    check: bool = True,
    insist: bool = False,
    random_seed: Seed = None,
    executor: Executor | None = None,
    **sampling: Any,
) -> Outcome:
    """Fit one power law and check its dimensions. If it bends, weigh the other shapes."""
    rng = generator(random_seed)
    model, table = take_linearly(model, table)
    first, found, _ = fit_checked(
        signed(model, table), table, check=check, insist=insist, random_seed=rng, **sampling
    )
    bend = regression_of(first).bend
    if bend.p_value > _UNLIKELY and not bend.is_smooth:
        outcome = Outcome({POWER_LAW: first}, POWER_LAW, POWER_LAW, found)
    else:
        verdict = "" if insist or found is None else found.verdict
        fits, best, formula, ranking = weigh(first, verdict, rng, executor, **sampling)
        is_freed = law_of(fits[POWER_LAW]).constraint == "free" != law_of(first).constraint
        outcome = Outcome(fits, best, formula, found, ranking, is_freed)
    for message in outcome.fit.problems:
        warn(message)
    return outcome
