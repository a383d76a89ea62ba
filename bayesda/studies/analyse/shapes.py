"""Weigh the shapes that a bent law may have, and take the simplest that predicts as well as any."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import cut
from bayesda.graph.blocks import working
from bayesda.graph.target import Target
from bayesda.models.bend import find_bend
from bayesda.models.effects.curve.effect import changes_sign, curve_axes
from bayesda.models.specs.boxcox import BoxCox
from bayesda.models.specs.laws import AdditivePowerLaw, LawSpec, PowerLawMixture
from bayesda.results import criteria
from bayesda.results.fit import Fit
from bayesda.results.fitting import fit_problem
from bayesda.results.law.terms import law_of
from bayesda.results.posterior import regression_of
from bayesda.studies.analyse.held_out import held_out_errors, on_some_rows
from bayesda.studies.compare import Comparison, rank
from bayesda.studies.parallel import map_seeded

POWER_LAW, CURVE = "power law", "curve"
_MOST_ROWS = 600  # The shapes are weighed on so many, and the winner is then fitted to all.
_MOST_BLENDED = 3  # With more groups than this, a blend is slow to find and too long to read.
_MOST_WRITTEN = 20  # With more than this, so is any formula of two terms.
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


def _added_curve(first: Fit) -> BoxCox:
    """Return a straight line plus a curve, which unlike a product can pass through zero."""
    law: Any = first.settled
    table, names = first.data, (*law.predictors, *(law.linear or ()))
    terms = [f"log(`{n}`)" if n in law.predictors else f"`{n}`" for n in names if table.varies(n)]
    asked = {name: getattr(first.model, name) for name in ("noise", "group", "errors", "censored")}
    far_below = 10 * float(np.abs(table[law.response]).max())
    formula = f"`{law.response}` ~ {' + '.join(terms)}"
    return BoxCox(formula, power=1, shift=far_below, curve=True, **asked)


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
    groups = curve_axes(regression_of(first).mean).shape[1]
    if groups > _MOST_WRITTEN:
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
    if y.min() >= 0 and groups <= _MOST_BLENDED:
        # A sum can only bend upwards. If that does not help, follow the smaller term.
        side = "positive" if promises["sum"] > promises[POWER_LAW] else "negative"
        models["blend"] = AdditivePowerLaw(**shared, power=side)
        promises["blend"] = promise(models["blend"], rng)
    name = max(promises, key=promises.__getitem__)
    return {} if name == POWER_LAW else {name: models[name]}


@working("Weighing shapes")
def weigh(
    first: Fit, verdict: str, rng: np.random.Generator, executor: Executor | None, **sampling: Any
) -> Weighed:
    """Rank a power law that bends, the most promising formula and the curve, by LOO.

    Sampling a formula takes longer than finding its best fit, so only one is sampled. `verdict`
    is the dimension check's, and is empty if the constraint may not change.
    """
    law: Any = first.model
    part = on_some_rows(first, _MOST_ROWS)
    table = part.data
    quick = sampling | {"sampler": "brief"} if sampling["sampler"] == "auto" else sampling

    def attempt(model: Any, rows: Table = table) -> Fit | None:
        try:
            return fit_problem(model.prepare(rows), rng, model=model, **quick)
        except BayesdaError:
            return None

    is_signed = changes_sign(first.data.si(law.response))
    curve = attempt(_added_curve(first) if is_signed else replace(law, curve=True))
    if curve and not is_signed and _is_in_doubt(verdict, curve):
        other = "hard" if law.constraint == "free" else "free"
        challenger = attempt(replace(law, curve=True, constraint=other))
        if challenger and _displaces(challenger, curve):
            first = attempt(replace(law, constraint=other), first.data) or first
            curve, part = challenger, on_some_rows(first, _MOST_ROWS)
    rival = max(_score(fit).elpd for fit in (part, curve) if fit)
    made: dict[str, Fit | None] = {POWER_LAW: part}
    for name, model in _best_formula(first, table, rival, rng, executor).items():
        made[name] = fit = attempt(model)
        if fit and curve and _wins_by_its_tails(fit, curve):
            curve = attempt(replace(cast(Any, curve.model), noise="student")) or curve
    if curve and regression_of(curve).spec.curve:  # It is dropped if no Pi group varies.
        made[CURVE] = curve
    fits = {name: fit for name, fit in made.items() if fit}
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


def _is_in_doubt(verdict: str, curve: Fit) -> bool:
    """Return whether the check left the constraint open, or a bend is left in single columns."""
    mean = regression_of(curve).mean
    if verdict != "consistent" or law_of(curve).constraint != "hard":
        return verdict == "inconclusive"
    scores = np.nan_to_num(curve.residuals()["score"].to_numpy()).clip(-4, 4)
    return find_bend(mean.centred, np.c_[np.ones(len(scores)), scores], lambda b: b).curved


def _displaces(challenger: Fit, holder: Fit) -> bool:
    """Return whether a curve should take the place of one under the other constraint.

    Only a hard one carries over to other sizes and materials, which is worth a slight misfit.
    """
    y = np.abs(holder.problem.rows["y"])
    to_log = np.log(y[y > 0]).mean() - holder.problem.unit_jacobian().mean()
    new, old = (  # The relative variance of normal errors that would earn each score.
        np.exp(-2 * (_score(fit).elpd / len(y) + to_log) - 1) / (2 * np.pi)
        for fit in (challenger, holder)
    )
    if law_of(challenger).constraint == "hard":
        return regression_of(challenger).spec.curve and new - old < _SLIGHT**2
    ranking = _rank({"holder": holder, "free": challenger}, {"holder": 0, "free": 1}, margin=2.0)
    return ranking.best == "free" and old - new > _SLIGHT**2


def _wins_by_its_tails(formula: Fit, curve: Fit) -> bool:
    """Return whether a formula may outscore the curve only because its noise has heavy tails."""
    laws = [regression_of(fit).noise.law for fit in (formula, curve)]
    return laws == ["student", "normal"] and _score(formula).elpd > _score(curve).elpd
