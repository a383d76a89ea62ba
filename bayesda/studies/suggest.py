"""Which runs to measure next."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesda.data.units import parse_quantity
from bayesda.errors import BayesdaError, check_choice, warn
from bayesda.graph.arrays import Arrays, count, cut, spaced, thinned
from bayesda.graph.blocks import run_blocks, slices, working
from bayesda.models import options
from bayesda.models.means.formula import FormulaMean
from bayesda.models.means.power_terms import PowerTerms
from bayesda.models.parts import Mean
from bayesda.results.fit import Fit
from bayesda.results.fitting import Seed, fit_problem, generator
from bayesda.results.law.offset import constraints
from bayesda.results.law.terms import law_of, term_draws
from bayesda.results.posterior import regression_of

_MOST_RANK = 60
_INTERIOR, _MOST_CORNERS = 1000, 4096
_EXCHANGES = 3


def suggest(
    fit: Fit,
    candidates: Any,
    *,
    n: int = 1,
    goal: str = "exponents",
    repeat: bool | None = None,
    random_seed: Seed = None,
) -> pd.DataFrame:
    """Return the `n` runs that together teach the most, in order of worth.

    The runs minimise the expected total posterior variance of the goal (Bayesian A-optimality),
    under a normal approximation of the posterior.

    Parameters
    ----------
    fit
        A fit to the runs so far: of a power-law model, or of a formula with parameters.
    candidates
        A table of feasible runs, as `Fit.predict` takes it. Or a dict of ranges, each a tuple
        such as ``{"diameter": ("8 inch", "20 inch"), "height": "70 ft"}``; a list among them
        is a set of choices.
    n
        The number of runs.
    goal
        ``"exponents"``, which for a formula means its parameters; or ``"constraint"`` for the runs
        that best test dimensional analysis. That refits the model without the constraint.
    repeat
        Whether a run may be chosen twice. By default it may for ranges, and not for a table.
    random_seed
        For that refit.

    Returns
    -------
    DataFrame
        The chosen candidates, under their own index. ``attrs["sd"]`` holds the goal's root mean
        square standard deviation now and after each run, and ``attrs["finding"]`` says so.

    Examples
    --------
    >>> import bayesda as bd
    >>> trees = bd.fit(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)
    >>> bd.suggest(trees, {"diameter": ("8 inch", "30 inch"), "height": ("60 ft", "90 ft")})
       diameter [inch]  height [ft]
    0             30.0         60.0
    """
    check_choice("goal", goal, ("exponents", "constraint"))
    mean, n = regression_of(fit).mean, options.whole("n", n)
    named = mean.labels.values() if isinstance(mean, FormulaMean) and goal != "constraint" else ()
    law = mean if named else law_of(fit)
    ranged = isinstance(candidates, Mapping) and any(map(_is_range, candidates.values()))
    if ranged:
        candidates = _fill_ranges(law, candidates)
    table = fit.problem.new_rows(candidates)
    if ranged and not named:  # Ranges may overlap so that a derived difference is not positive.
        table = table.take(
            np.all([np.ones(len(table)), *(table.si(name) > 0 for name in law.predictors)], axis=0)
        )
        candidates = candidates.iloc[table.rows]
    usable = np.flatnonzero(np.isfinite(law.raw_features(table)).all(axis=1))
    repeat = ranged if repeat is None else repeat
    if len(usable) < (1 if repeat else n):
        raise BayesdaError(
            f"There are {len(usable)} complete candidates for {n} runs. Give more, or repeat=True."
        )
    if len(skipped := np.setdiff1d(np.arange(len(table)), usable)):
        warn(f"Left out the candidates that lack a value: {table.describe_rows(skipped)}.")
    with working("Choosing runs"):
        if goal == "constraint":
            if not law_of(fit).space.bases:
                raise BayesdaError("Every column is dimensionless: there is no constraint to test.")
            if law_of(fit).constraint != "free":
                free = replace(fit.problem.spec, constraint="free").bind(fit.data)
                fit = fit_problem(free, generator(random_seed))
        if named:  # Their units differ, so each counts in its present standard deviations.
            aim = np.column_stack([fit.variables[v] / fit.variables[v].std() for v in named])
        else:
            aim = fit.variables["dimension_gap"] if goal == "constraint" else term_draws(fit)[1]
        aim = aim.reshape(len(aim), -1)
        if not (varies := aim.std(axis=0) > 1e-10).any():
            raise BayesdaError(
                "The units and pins fix every exponent, so no run can teach more about them. "
                "Use goal='constraint' to test the units instead."
            )
        rows = fit.problem.encode(table.take(usable), observed=False)
        picks, spreads = _choose(*_linearise(fit, aim[:, varies], rows), n, repeat)

    if isinstance(candidates, pd.DataFrame) and len(candidates) == len(table):
        runs = candidates.iloc[usable[picks]].copy()
    else:
        runs = table.frame.rename(columns=table.header).iloc[usable[picks]]
    runs = runs.reset_index(drop=True) if ranged else runs
    for name in getattr(fit.settled, "groups", ()):  # Rig 2 is not rig 2.0.
        if name in runs and runs[name].dtype == float and (runs[name] % 1 == 0).all():
            runs = runs.astype({name: int})
    subject = "dimension gap" if goal == "constraint" else "exponents"
    subject = "parameters, relative to now," if named else subject
    finding = f"These runs should narrow the sd of the {subject} from {spreads[0]:.2g} to "
    finding += f"{spreads[-1]:.2g}."
    if goal == "constraint":
        before = _testable(law_of(fit), law.centred)
        after = _testable(law_of(fit), np.vstack([law.centred, rows["features"][picks]]))
        finding += f" Testable constraints: {before} now, {after} with them."
        runs.attrs["testable"] = (before, after)
        if not after:
            warn("No constraint is testable even with these runs. Let more of the quantities vary.")
    runs.attrs |= {"sd": spreads, "finding": finding}
    return runs


def _is_range(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2


def _fill_ranges(law: Mean, ranges: Mapping[str, Any]) -> pd.DataFrame:
    """Return the corners of some ranges, and points inside them that are uniform in the log."""
    rng, width = np.random.default_rng(0), sum(map(_is_range, ranges.values()))
    corners = np.array(list(itertools.product((0.0, 1.0), repeat=min(width, 12))))
    if width > 12:
        corners = rng.integers(0, 2, (_MOST_CORNERS, width)).astype(float)
    inside = np.clip(rng.uniform(-0.3, 1.3, (_INTERIOR, width)), 0, 1)  # Edges and faces too.
    positions, columns = iter(np.vstack([corners, inside]).T), {}
    choices = {k: list(v) for k, v in ranges.items() if np.ndim(v) and not _is_range(v)}
    for name, value in ranges.items():
        if name in choices:
            continue
        if not _is_range(value) and name not in law.table.units:
            columns[name] = value
            continue
        ends = value if _is_range(value) else (value, value)
        (low, unit), (high, other) = (parse_quantity(e, law.table.dimensions) for e in ends)
        if unit.text and other.text:
            high = other.convert(high, unit, f"The upper end of {name!r}")
        position = next(positions) if _is_range(value) else 0.0
        values: Any = low + (high - low) * position
        if min(low, high) > 0 and name not in law.linear:
            values = np.where(position == 1, high, low * (high / low) ** position)
        text = unit.text or other.text
        columns[f"{name} [{text}]" if text else name] = values + np.zeros(len(corners) + _INTERIOR)
    frame = pd.DataFrame(columns)
    for name, listed in choices.items():
        frame = frame.merge(pd.DataFrame({name: listed}), how="cross")
    return frame


def _linearise(fit: Fit, aim: np.ndarray, rows: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Write the goal, and each run's signal over its noise, in standard normal coordinates.

    Returns a goal-by-coordinates matrix, and runs by components by coordinates. It needs no
    derivatives: the coordinates are the principal directions among the posterior draws.
    """
    used = min(len(aim), 4000)
    values, aim = spaced(fit.draws.values, used), spaced({"aim": aim}, used)["aim"]
    components = len(fit.problem.coords.get("component", ())) or 1

    def signals(some: Arrays) -> np.ndarray:
        outputs, parts = fit.target.outputs(values, some), []
        for j in range(components):
            share = outputs[f"weight:{j}"].mean() if components > 1 else 1.0
            location = outputs[f"location:{j}"]
            noise = np.sqrt(np.mean(outputs[f"spread:{j}"] ** 2, axis=0) / share)
            parts.append(np.nan_to_num((location - location.mean(axis=0)) / noise))
        return np.stack(parts, axis=2)

    aim = aim - aim.mean(axis=0)
    spanning = np.hstack([aim, signals(cut(rows, thinned(count(rows), 100))).reshape(used, -1)])
    left, singular, _ = np.linalg.svd(
        spanning / (spanning.std(axis=0) + 1e-300), full_matrices=False
    )
    basis = left[:, : min(np.sum(singular > 1e-7 * singular[0]), _MOST_RANK)] / np.sqrt(used)
    blocks = run_blocks(
        lambda block: np.tensordot(signals(cut(rows, block)), basis, (0, 0)),
        slices(count(rows), 128),
    )
    return aim.T @ basis, np.concatenate(blocks)


def _choose(
    aim: np.ndarray, runs: np.ndarray, n: int, repeat: bool
) -> tuple[list[int], list[float]]:
    """Add the best run n times, exchange runs while that helps, then put them in order."""

    def covariance(picks: list[int]) -> np.ndarray:
        seen = runs[picks].reshape(-1, runs.shape[2])
        return np.linalg.inv(np.eye(runs.shape[2]) + seen.T @ seen)

    def gains(picks: list[int], among: Any = slice(None)) -> np.ndarray:
        shifts = runs[among] @ covariance(picks)
        learnt = np.sum((shifts @ aim.T) ** 2, axis=2) / (1 + np.sum(shifts * runs[among], axis=2))
        return learnt.sum(axis=1)

    def best(picks: list[int]) -> int:
        scores = gains(picks)
        scores[[] if repeat else picks] = -np.inf
        return int(scores.argmax())

    picks: list[int] = []
    for _ in range(n):
        picks.append(best(picks))
    for _ in range(_EXCHANGES):
        before = list(picks)
        for i in range(n):
            picks[i] = best(picks[:i] + picks[i + 1 :])
        if picks == before:
            break
    ordered: list[int] = []
    while picks:
        ordered.append(picks.pop(int(gains(ordered, picks).argmax())))
    variances = (np.trace(aim @ covariance(ordered[:i]) @ aim.T) for i in range(n + 1))
    return ordered, [float(np.sqrt(variance / len(aim))) for variance in variances]


def _testable(law: PowerTerms, features: np.ndarray) -> int:
    return sum(term.tested.shape[1] for term in constraints(law, features - features.mean(axis=0)))
