"""Weigh the shapes that a bent law may have, and take the simplest that predicts as well as any."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import cut
from bayesda.graph.target import Target
from bayesda.models.effects.curve.effect import curve_axes
from bayesda.models.specs.laws import AdditivePowerLaw, LawSpec, PowerLawMixture
from bayesda.results import criteria
from bayesda.results.fit import Fit
from bayesda.results.fitting import fit_problem
from bayesda.results.posterior import regression_of
from bayesda.studies.analyse.held_out import held_out_errors, on_some_rows
from bayesda.studies.compare import Comparison, rank
from bayesda.studies.parallel import map_seeded

POWER_LAW, CURVE = "power law", "curve"
_MOST_ROWS = 600  # The shapes are weighed on so many, and the winner is then fitted to all.
_MOST_BLENDED = 3  # With more groups than this, a blend is slow to find and too long to read.
_MOST_PARAMETERS = 18  # A larger formula is slow to sample, so it must have a chance of winning.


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
    is_negative = np.nanmax(table.bounds(law.response)[0], initial=0) == 0
    return AdditivePowerLaw(**_shared(law), terms=1, signs=(-1,)) if is_negative else law


def _best_formula(
    first: Fit, table: Table, rival: float, rng: np.random.Generator, executor: Executor | None
) -> dict[str, LawSpec]:
    """Return the formula whose best fit is the most promising, by name, if it beats one law.

    `rival` is the LOO score that a formula has to reach to be the one that predicts best.
    """
    law: Any = first.model
    shared, y = _shared(law), first.data.si(law.response)
    if law.fixed or law.priors:  # Those speak of one law's parameters.
        return {}
    models: dict[str, LawSpec] = {
        POWER_LAW: law,
        "sum": AdditivePowerLaw(**shared, signs=(-1, -1) if y.max() <= 0 else None),
    }
    if y.min() < 0:
        models["difference"] = AdditivePowerLaw(**shared, signs=(1, -1))
    else:
        models["switch"] = PowerLawMixture(**shared, switch=True)
    promise = partial(_promise, table=table, rival=rival)
    promises = dict(zip(models, map_seeded(promise, models.values(), rng, executor), strict=True))
    if y.min() >= 0 and curve_axes(regression_of(first).mean).shape[1] <= _MOST_BLENDED:
        # A sum can only bend upwards. If that does not help, follow the smaller term.
        side = "positive" if promises["sum"] > promises[POWER_LAW] else "negative"
        models["blend"] = AdditivePowerLaw(**shared, power=side)
        promises["blend"] = promise(models["blend"], rng)
    name = max(promises, key=promises.__getitem__)
    return {} if name == POWER_LAW else {name: models[name]}


def weigh(
    first: Fit, rng: np.random.Generator, executor: Executor | None, **sampling: Any
) -> Weighed:
    """Rank a power law that bends, the most promising formula and the curve, by LOO.

    Sampling a formula takes longer than finding its best fit, so only one is sampled.
    """
    law: Any = first.model
    part = on_some_rows(first, _MOST_ROWS)
    table = part.data
    quick = sampling | {"sampler": "brief"} if sampling["sampler"] == "auto" else sampling
    made = {POWER_LAW: part, CURVE: _fit(replace(law, curve=True), rng, table, **quick)}
    scores = {name: criteria.loo(fit, refit=False) for name, fit in made.items() if fit}
    rival = max(score.elpd for score in scores.values())
    for name, model in _best_formula(first, table, rival, rng, executor).items():
        if fit := _fit(model, rng, table, **quick):
            made[name], scores[name] = fit, criteria.loo(fit, refit=False)
    fits = {
        name: fit for name in sorted(made, key=lambda name: name == CURVE) if (fit := made[name])
    }
    # The order is that of simplicity, but a fit that clearly bends or did not converge comes last.
    bent = POWER_LAW if regression_of(first).bend.curved else None
    order: Any = {n: (n == bent, not f.draws.converged, i) for i, (n, f) in enumerate(fits.items())}
    ranking = rank(fits, complexity=order, scores=scores)
    best = formula = ranking.best
    if best == CURVE:  # Heavy tails can give a formula the better score, and yet larger errors.
        figures = {name: held_out_errors(fit) for name, fit in fits.items() if name != CURVE}
        errors = pd.DataFrame(figures).loc[["rms_log_error", "rms_error"]].dropna()
        formula = errors.iloc[0].idxmin()
    fits[POWER_LAW] = first
    if part is not first and best != POWER_LAW:
        fits[best] = _fit(fits[best].model, rng, first.data, **quick) or fits[best]
    return Weighed(fits, best, formula, ranking)


def _promise(model: LawSpec, rng: np.random.Generator, table: Table, rival: float) -> float:
    """Score a formula's best fit, less twice Schwarz's penalty, so that only clear gains pay."""
    try:
        problem: Any = model.prepare(table)
        target, best = Target(problem.trial), cut(problem.modes.variables, slice(1))
    except BayesdaError:  # Such as two terms that the units leave identical.
        return -np.inf
    height = target.pointwise(best, problem.trial.rows).sum()
    height = float(np.fmax(height + problem.unit_jacobian().sum(), -np.inf))
    if model.size > 1 and target.size > _MOST_PARAMETERS and height < rival:
        return -np.inf
    return height - target.size * np.log(len(table))


def _fit(model: Any, rng: np.random.Generator, table: Table, **sampling: Any) -> Fit | None:
    try:
        return fit_problem(model.prepare(table), rng, model=model, **sampling)
    except BayesdaError:
        return None
