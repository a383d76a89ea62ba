"""Weigh the shapes that a bent law may have, and take the simplest that predicts as well as any."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import cut
from bayesda.graph.blocks import working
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
_SLIGHT = 0.05  # A relative misfit.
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


@working("Weighing shapes")
def weigh(
    first: Fit, in_doubt: bool, rng: np.random.Generator, executor: Executor | None, **sampling: Any
) -> Weighed:
    """Rank a power law that bends, the most promising formula and the curve, by LOO.

    Sampling a formula takes longer than finding its best fit, so only one is sampled. A constraint
    that is `in_doubt` is kept unless the curve does much better without it.
    """
    law: Any = first.model
    table = on_some_rows(first, _MOST_ROWS).data
    quick = sampling | {"sampler": "brief"} if sampling["sampler"] == "auto" else sampling

    def attempt(model: Any, rows: Table = table) -> Fit | None:
        try:
            return fit_problem(model.prepare(rows), rng, model=model, **quick)
        except BayesdaError:
            return None

    constraints = ("hard", "free") if in_doubt else (law.constraint,)
    curves = {name: attempt(replace(law, curve=True, constraint=name)) for name in constraints}
    if in_doubt and all(curves.values()):
        wanted = "free" if _needs_freedom(curves) else "hard"
        if wanted != law.constraint:
            first = attempt(replace(law, constraint=wanted), first.data) or first
    law, part = first.model, on_some_rows(first, _MOST_ROWS)
    curve = curves[law.constraint]
    rival = max(_score(fit).elpd for fit in (part, curve) if fit)
    made: dict[str, Fit | None] = {POWER_LAW: part}
    for name, model in _best_formula(first, table, rival, rng, executor).items():
        made[name] = fit = attempt(model)
        if fit and curve and _wins_by_its_tails(fit, curve):
            curve = attempt(replace(law, curve=True, noise="student")) or curve
    fits = {name: fit for name, fit in (made | {CURVE: curve}).items() if fit}
    # The order is that of simplicity, but a fit that clearly bends or did not converge comes last.
    bent = POWER_LAW if regression_of(first).bend.curved else None
    order = {n: (n == bent, not f.draws.converged, i) for i, (n, f) in enumerate(fits.items())}
    ranking = _rank(fits, order, margin=1.0)  # Breiman's rule of one standard error.
    best = formula = ranking.best
    if best == CURVE:  # Heavy tails can give a formula the better score, and yet larger errors.
        figures = {name: held_out_errors(fit) for name, fit in fits.items() if name != CURVE}
        errors = pd.DataFrame(figures).loc[["rms_log_error", "rms_error"]].dropna()
        formula = errors.iloc[0].idxmin()
    fits[POWER_LAW] = first
    if part is not first and best != POWER_LAW:
        fits[best] = attempt(fits[best].model, first.data) or fits[best]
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


def _score(fit: Fit) -> Any:
    return fit.remember("quick loo", lambda: criteria.loo(fit, refit=False))


def _rank(fits: Mapping[str, Any], order: Any, margin: float) -> Comparison:
    scores = {name: _score(fit) for name, fit in fits.items()}
    return rank(fits, complexity=order, scores=scores, margin=margin)


def _needs_freedom(curves: Mapping[str, Any]) -> bool:
    """Return whether the free curve is clearly better than the hard, and by enough to matter.

    Only the hard one carries over to other sizes and materials, which is worth a slight misfit.
    """
    problem = curves["hard"].problem
    y = np.abs(problem.rows["y"])
    to_log = np.log(y[y > 0]).mean() - problem.unit_jacobian().mean()
    hard, free = (  # The relative variance of normal errors that would earn each score.
        np.exp(-2 * (_score(curves[name]).elpd / len(y) + to_log) - 1) / (2 * np.pi)
        for name in ("hard", "free")
    )
    return hard - free > _SLIGHT**2 and _rank(curves, {"hard": 0, "free": 1}, 2.0).best == "free"


def _wins_by_its_tails(formula: Fit, curve: Fit) -> bool:
    """Return whether a formula may outscore the curve only because its noise has heavy tails."""
    laws = [regression_of(fit).noise.law for fit in (formula, curve)]
    return laws == ["student", "normal"] and _score(formula).elpd > _score(curve).elpd
