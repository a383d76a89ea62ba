"""Check a power-law specification against a table, and make its automatic choices."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.models.base import require_rows
from bayesda.models.law.exponents import term_prior
from bayesda.models.law.groups import group_means
from bayesda.models.law.search import Rough, estimates
from bayesda.models.robust import choose_noise, robust_fit
from bayesda.reading.screening import default_predictors

if TYPE_CHECKING:
    from bayesda.models.law.problem import LawProblem
    from bayesda.models.law.specs import LawSpec

_CLEAR_NATS = 3.0


def settle_law[Spec: LawSpec](spec: Spec, table: Table) -> tuple[Spec, Table, list[str]]:
    """Return the specification with its choices made, the rows to use, and notes for the user."""
    linear, errors = tuple(spec.linear or ()), spec.errors or {}
    extras = [e for e in errors.values() if isinstance(e, str) and e in table]
    extras += [spec.group] if spec.group else []
    named = spec.expression_names
    for name in (spec.response, *(spec.predictors or ()), *linear, *extras, *(spec.exclude or ())):
        table.require(name)

    predictors, notes = spec.predictors, []
    if predictors is None:
        left_out = (*(spec.exclude or ()), *linear, *extras)
        predictors, found = default_predictors(table, spec.response, left_out)
        notes = [f"Predictors taken: {', '.join(predictors) or 'none'}.", *found]
    predictors = tuple(n for n in predictors if n not in (*linear, *(spec.exclude or ())))
    spec = replace(spec, predictors=predictors, exclude=None)
    table = table.complete([spec.response, *predictors, *linear, *extras, *named])
    _check(spec, table)

    if getattr(spec, "power", 1) in ("infer", "positive", "negative"):
        spec = _settle_power(spec, table, notes)
    if spec.noise == "auto":
        chosen = _choose_noise(replace(spec, noise="student").bind(table))
        spec = replace(spec, noise=chosen["noise"], blunders=spec.blunders or chosen["blunders"])
        if spec.noise == "student":
            notes.append("Student-t noise was chosen, because the residuals have heavy tails.")
    return spec, table, notes


def _check(spec: LawSpec, table: Table) -> None:
    predictors, linear = tuple(spec.predictors or ()), tuple(spec.linear or ())
    if not predictors and not linear:
        raise BayesdaError(
            f"Nothing is left to predict {spec.response!r} from. Add a numeric column or a "
            "constant, or name the predictors."
        )
    for name in (spec.response, *predictors, *linear):
        table.si(name)
    require_rows(table, spec.response)
    # A sign can stand outside the logarithm if a known factor gives it, or if it never changes.
    y, subtracts = table.si(spec.response), min(getattr(spec, "signs", None) or (1,)) < 0
    signed = spec.noise_scale == "log" and (
        y.all() if spec.expressions else subtracts and y.max() < 0
    )
    if spec.noise_scale != "linear" and not signed:
        remedy = "Correct or drop those rows, or use noise_scale='linear'."
        table.require_positive(spec.response, remedy)
    for name in linear:
        if table.units[name].dimension:
            raise BayesdaError(
                f"{name!r} is in {table.units[name].text}, but a `linear` column must be "
                "dimensionless for the law to hold in any units. Derive a ratio from it."
            )
        if not table.varies(name):
            raise BayesdaError(f"The `linear` column {name!r} is constant. Leave it out.")
    pinned = {name for j in range(spec.size) for name in spec.pins(j)}
    for option, names, known in (
        ("fixed", pinned, predictors),
        ("errors", spec.errors or (), (spec.response, *predictors, *linear)),
    ):
        if unknown := [name for name in names if name not in known]:
            raise BayesdaError(
                f"`{option}` names {unknown[0]!r}, which is not one of {', '.join(known)}."
            )
    for name in pinned:
        if {"exponent", f"exponent[{name}]"} & set(spec.priors or ()):
            raise BayesdaError(f"The exponent of {name!r} is pinned and has a prior. Keep one.")
    if spec.group and not 1 < len(set(table.labels(spec.group))) < len(table):
        raise BayesdaError(
            f"The group column {spec.group!r} needs at least two groups, and a group with more "
            "than one row. Choose another column, or leave `group` out."
        )


def _settle_power(spec: Any, table: Table, notes: list[str]) -> Any:
    """Choose the sign of an inferred blending power, by fitting both."""
    if spec.terms == 1:
        return replace(spec, power=1)
    if spec.power != "infer":
        return spec
    trial = replace(spec, noise="student") if spec.noise == "auto" else spec
    losses = {
        side: replace(trial, power=side).bind(table).modes[0].loss
        for side in ("positive", "negative")
    }
    margin = losses["negative"] - losses["positive"]
    side, other = ("positive", "negative") if margin > -0.5 else ("negative", "positive")
    if abs(margin) < _CLEAR_NATS:
        notes.append(
            f"The blending power was taken as {side}, but the data do not settle its sign. "
            f"Fit power={other!r} too, and compare."
        )
    return replace(spec, power=side)


def _choose_noise(problem: LawProblem) -> dict[str, Any]:
    """Judge the tails without the constraint, so that all three constraints get the same noise."""
    if problem.is_mixture:
        return {"noise": "student", "blunders": False}
    plain = not (problem.is_signed or problem.multiplier)
    if problem.spec.size == 1 and plain and problem.noise.scale == "log":
        residuals = np.log(problem.table.si(problem.response) / problem.scaling[0])
        design = np.column_stack([np.ones(len(residuals)), problem.centred])
    else:
        priors = [term_prior(problem, j, "free") for j in range(problem.spec.size)]
        rough = Rough(problem)
        residuals, derivatives = rough.linearise(estimates(problem, priors)[0])
        design = rough.jacobian(derivatives, [prior.factor for prior in priors])
    columns = np.column_stack([design, residuals])
    if problem.noise.scale == "boxcox":  # Unequal scatter is for the transform, not for the tails.
        logs = np.log(problem.table.si(problem.response)) - residuals
        slope = np.polyfit(logs - logs.mean(), np.log(np.abs(residuals) + 1e-12), 1)[0]
        columns *= np.exp(-slope * (logs - logs.mean()))[:, None]
    if problem.spec.errors and not problem.groups:
        misses = residuals - design @ robust_fit(design, residuals)[0]
        spread = problem.error_bars.rough_spread(misses)
        columns *= (np.median(spread) / spread)[:, None]
    if problem.groups:
        index, groups = problem.group_index(problem.table), len(problem.groups)
        counts = np.bincount(index)[index, None]
        columns -= group_means(columns, index, groups)[index]
        columns = (columns * np.sqrt(counts / np.maximum(counts - 1, 1)))[counts[:, 0] > 1]
    return choose_noise(columns[:, :-1], columns[:, -1])
