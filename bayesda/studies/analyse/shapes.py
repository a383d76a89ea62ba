"""Weigh the shapes that a bent law may have, and take the simplest that predicts as well as any."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesda.data.table import Table
from bayesda.dimensions.groups import varying_groups
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import cut
from bayesda.graph.target import Target
from bayesda.models.specs.laws import AdditivePowerLaw, LawSpec
from bayesda.results import criteria
from bayesda.results.fit import Fit
from bayesda.results.fitting import fit_problem
from bayesda.studies.compare import Comparison, rank
from bayesda.studies.parallel import map_seeded

POWER_LAW, CURVE = "power law", "curve"
_MOST_ROWS = 2000  # The shapes are weighed on so many, and the winner is then fitted to all.
_MOST_BLENDED = 3  # With more groups than this, a blend is slow to find and too long to read.


class Weighed(NamedTuple):
    """The fits by shape and their ranking, with the best shape and the best that has a formula."""

    fits: dict[str, Fit]
    best: str
    formula: str
    ranking: Comparison


def _shared(law: LawSpec) -> dict[str, Any]:
    return {field.name: getattr(law, field.name) for field in fields(LawSpec)}


def signed(law: LawSpec, table: Table) -> LawSpec:
    """Return the power law, with a minus sign if the response is never positive."""
    is_negative = np.nanmax(table.si(law.response), initial=0) == 0
    return AdditivePowerLaw(**_shared(law), terms=1, signs=(-1,)) if is_negative else law


def formulas(law: LawSpec, first: Fit) -> dict[str, LawSpec]:
    """Return the formulas that are worth trying in place of one power law."""
    shared, y = _shared(law), first.data.si(law.response)
    if law.fixed or law.priors:  # Those speak of one law's parameters.
        return {}
    if y.min() < 0:
        difference = AdditivePowerLaw(**shared, signs=(1, -1))
        signs = (-1, -1) if y.max() <= 0 else (1, 1)
        return {"difference": difference, "sum": AdditivePowerLaw(**shared, signs=signs)}
    models: dict[str, LawSpec] = {"sum": AdditivePowerLaw(**shared)}
    if len(varying_groups(first.data, law.response, first.problem.columns)) <= _MOST_BLENDED:
        models["blend"] = AdditivePowerLaw(**shared, power="infer")
    return models


def weigh(
    first: Fit, rng: np.random.Generator, executor: Executor | None, **sampling: Any
) -> Weighed:
    """Rank a power law that bends, the most promising formula and the curve, by LOO.

    Sampling a formula takes longer than finding its best fit, so only one is sampled.
    """
    law: Any = first.model
    table, is_long = first.data, len(first.data) > _MOST_ROWS
    if is_long:
        table = table.take(np.sort(rng.choice(len(table), _MOST_ROWS, replace=False)))
    models = formulas(law, first)
    promises = map_seeded(partial(_promise, table=table), models.values(), rng, executor)
    promising = sorted(zip(promises, models, strict=True))[-1:]
    models = {name: models[name] for promise, name in promising if np.isfinite(promise)}
    models = {POWER_LAW: law, **models}
    quick = sampling | {"sampler": "brief"} if sampling["sampler"] == "auto" else sampling
    wanted = [name for name in models if name != POWER_LAW or is_long]
    made = map_seeded(partial(_fit, table=table, **quick), map(models.get, wanted), rng, executor)
    fits = {POWER_LAW: first} | {name: fit for name, fit in zip(wanted, made, strict=True) if fit}
    scores = {name: criteria.loo(fit, refit=False) for name, fit in fits.items()}
    # The order is that of simplicity, but a fit that did not converge is a last resort.
    order: Any = {name: (not fit.draws.converged, i) for i, (name, fit) in enumerate(fits.items())}

    def ranked(names: list[str]) -> Comparison:
        own = {name: scores[name] for name in names}
        return rank({name: fits[name] for name in names}, complexity=order, scores=own)

    ranking = ranked(list(fits))
    best = ranking.best
    formula = ranked([name for name in fits if name != CURVE]).best if best == CURVE else best
    fits[POWER_LAW] = first
    if is_long and best != POWER_LAW:
        fits[best] = _fit(models[best], rng, first.data, **quick) or fits[best]
    return Weighed(fits, best, formula, ranking)


def _promise(model: LawSpec, rng: np.random.Generator, table: Table) -> float:
    """Score a formula's best fit, less twice Schwarz's penalty, so that only clear gains pay."""
    try:
        problem: Any = model.prepare(table)
        target, best = Target(problem.trial), cut(problem.modes.variables, slice(1))
    except BayesdaError:  # Such as two terms that the units leave identical.
        return -np.inf
    height = target.pointwise(best, problem.trial.rows).sum()
    return float(np.fmax(height, -np.inf)) - target.size * np.log(len(table))


def _fit(model: Any, rng: np.random.Generator, table: Table, **sampling: Any) -> Fit | None:
    try:
        return fit_problem(model.prepare(table), rng, model=model, **sampling)
    except BayesdaError:
        return None
