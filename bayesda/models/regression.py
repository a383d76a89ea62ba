"""A regression: a mean, effects and scatter, composed into one problem."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bayesda.data.table import Table
from bayesda.graph.arrays import Arrays, Tensors, as_arrays, count, cut, spaced, thinned
from bayesda.graph.conjugate import Conjugate
from bayesda.graph.optimise import HOPELESS, Optimiser, best_point, central_point
from bayesda.graph.predictive import Chance, Predictive
from bayesda.graph.problem import Problem
from bayesda.graph.target import Target
from bayesda.models.bend import MOST_ROWS, Bend, find_bend, in_company
from bayesda.models.censoring import CensoredNoise, completed_response
from bayesda.models.dependence import weight_of
from bayesda.models.gaussian import gaussian_form
from bayesda.models.noise import flatten
from bayesda.models.parts import Effect, Mean, Part, Scope
from bayesda.models.priors import Priors
from bayesda.models.recording import record
from bayesda.models.robust import choose_noise
from bayesda.models.scatter import Scatter
from bayesda.models.search import Modes, find_modes
from bayesda.reading.read import conform

_SMALL_GROUP = 10
_MOST_POOLED = 18
# Settling a specification searches for modes that the fit then needs again.
_MODES: WeakKeyDictionary[Table, dict[Any, Modes]] = WeakKeyDictionary()


class Linear(NamedTuple):
    """Some rows as a linear regression of the last of the `columns` on the others."""

    positions: np.ndarray
    places: np.ndarray
    columns: np.ndarray
    adjust: Callable[[np.ndarray], np.ndarray]
    """Does to further columns what was done to these: weighting, and taking the effects out."""


class Regression(Problem):
    """The response is the `mean`, changed by the `effects`, with `scatter` around it."""

    def __init__(
        self, spec: Any, mean: Mean, effects: Mapping[str, Any], inputs: Arrays | None = None
    ) -> None:
        super().__init__(spec, mean.table, mean.response, inputs)
        self.mean, self.noise, self.scatter = mean, mean.noise, Scatter(mean)
        self.effects: dict[str, Effect] = {}
        for option, setting in effects.items():
            self.effects[option] = Effect.kinds[option](setting, mean, dict(self.effects))
        self.parts: list[Part] = [mean, *self.effects.values(), self.scatter]
        self.weight = weight_of(spec.independent)
        self.is_censored = isinstance(self.noise, CensoredNoise)
        self.whole = self  # After `take`, still the problem with all the rows.
        self._given_inputs = inputs

    @property
    def is_mixture(self) -> bool:
        """Whether each row follows one of several laws."""
        return len(self.mean.coords.get("component", ())) > 1

    @property
    def is_wide(self) -> bool:  # type: ignore[override]
        """Whether rows are pooled in several ways, with many effects in all."""
        groups, second, axes = (
            len(self.coords.get(n, ())) for n in ("group", "group2", "group_axis")
        )
        return bool(second or axes) and groups * (1 + axes) + second > _MOST_POOLED

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in self.parts for name in part.columns))

    @property
    def structure(self) -> Hashable:
        keys: Any = tuple((type(part), part.key) for part in self.parts)
        return keys, json.dumps(self.spec.priors, sort_keys=True)

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        merged = {name: labels for part in self.parts for name, labels in part.coords.items()}
        return {name: list(labels) for name, labels in merged.items() if len(labels)}

    @cached_property
    def _first_inputs(self) -> Arrays:
        """The inputs as far as they are known without a trial fit."""
        inputs: Arrays = {}
        for part in self.parts:
            inputs |= as_arrays(part.inputs(inputs))
        return inputs

    def derive_inputs(self) -> Mapping[str, Any]:
        inputs = dict(self._first_inputs)
        if self.mean.rounds:
            best, trial = cut(self.modes.variables, slice(1)), self.trial
            outputs = Target(trial).outputs(best, cut(trial.rows, self.mean.anchors))
            for part in self.parts:
                inputs |= as_arrays(part.refine(inputs, best, outputs["level_0"][0]))
        return inputs

    def encode(self, table: Table, *, observed: bool) -> Arrays:
        if observed and self.is_censored:
            flags = self.spec.censored if self.spec.censored in table else None
            recorded = record(table, self.response, censored=flags)
            rows = {"y": recorded.points, "side": recorded.sides.astype(float)}
        else:
            rows = {"y": table.si(self.response) if observed else np.ones(len(table))}
            rows |= {"side": np.zeros(len(table))} if self.is_censored else {}
        for part in self.parts:
            rows |= part.encode(table, self.inputs, observed)
        return rows

    def new_rows(self, source: Any) -> Table:
        optional = [name for part in self.parts for name in part.optional_columns]
        table = conform(self.table, source, self.columns)
        self.table.refuse_misspelt(table, optional)
        table = conform(self.table, table, [name for name in optional if name in table])
        for effect in self.effects.values():
            effect.check_new(table)
        return table

    def extrapolated(self, table: Table) -> np.ndarray:
        flags = [effect.is_new(table) for effect in self.effects.values()]
        return np.any([self.mean.outside(self.table, table, self.inputs), *flags], axis=0)

    def define(self, inputs: Tensors, rows: Tensors) -> Tensors:
        scope = Scope(inputs, rows, Priors(self.spec.priors))
        for effect in self.effects.values():
            effect.prepare(scope)
        laws = self.mean.declare(scope)
        scope.outputs |= {f"level_{j}": law.level for j, law in enumerate(laws)}
        added = [effect.declare(scope) for effect in self.effects.values()]
        if added := [term for term in added if term is not None]:
            laws = [replace(law, level=sum(added, law.level)) for law in laws]
        parameters = flatten(self.scatter.declare(scope, laws))
        self.observe(rows, list(parameters.values()), *self.noise.distribution(list(parameters)))
        scope.priors.finish()
        return scope.outputs | parameters

    def predictive(self, outputs: Mapping[str, np.ndarray], chance: Chance | None) -> Predictive:
        return self.noise.predictive(outputs, chance)

    def is_density(self, rows: Arrays) -> np.ndarray:
        return rows["side"] == 0 if self.is_censored else super().is_density(rows)

    def status(self) -> np.ndarray | None:
        return record(self.table, self.response).status if self.is_censored else None

    def as_recorded(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return record(self.table, self.response).imitate(draws, rng) if self.is_censored else draws

    @cached_property
    def completed(self) -> Regression:
        """The `trial`, for least squares: each limit is replaced by a value that it might hide."""
        if not self.is_censored:
            return self.trial
        free = self.spec.unconstrained().bind(self.table) if self.mean.is_linear else self
        y = completed_response(Target(free.trial), cut(free.modes.variables, slice(1)))
        problem = copy.copy(self.trial)
        problem.rows = problem.rows | {"y": y, "side": np.zeros(len(y))}
        return problem

    def conjugate(self) -> Conjugate | None:
        if self.spec.priors:
            return None
        offers = [part.blocks(self.inputs, self.rows) for part in self.parts]
        if any(offer is None for offer in offers):
            return None
        blocks = [block for offer in offers for block in offer or ()]
        return gaussian_form(
            blocks, self.rows["y"], self.inputs, self.mean.is_transformed, self.weight
        )

    @cached_property
    def trial(self) -> Regression:
        """The problem in which modes are sought: its like terms may come in any order."""
        trial = copy.copy(self)
        trial.inputs = self._given_inputs or self._first_inputs
        if "terms_ordered" in trial.inputs:
            trial.inputs = trial.inputs | {"terms_ordered": np.zeros(())}
        return trial

    @cached_property
    def modes(self) -> Modes:
        """The modes of the posterior, best first. They are the same whatever a fit's seed."""
        known = {} if self._given_inputs else _MODES.setdefault(self.table, {})
        if (spec := replace(self.spec, independent=True)) not in known:
            known[spec] = find_modes(
                self.trial, self.mean, list(self.effects.values()), self.scatter
            )
        return known[spec]

    def free_values(self, variables: Arrays) -> Arrays:
        """Add this problem's free variables to those that a like one reports."""
        values = dict(variables)
        for part in self.parts:
            values |= part.free_values(values, self.inputs)
        return values

    def starts(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        modes = self.whole.modes.variables
        values = self.free_values(modes)
        points = [cut(values, np.array(i)) for i in range(count(values))]
        if changes := self.mean.twins(modes):
            twins, target = self.free_values(modes | changes), Target(self)
            own, other = (target.log_density(target.unconstrain(v)) for v in (values, twins))
            rivals = np.flatnonzero(other > own.max() - HOPELESS)
            points += [cut(twins, np.array(i)) for i in rivals]
        return points

    def _linearised(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return some rows' design and misses, and the weights that even their spreads out."""
        on_level = self.noise.scale == "log" or self.mean.is_transformed
        needs_graph = self.spec.errors or self.spec.effects or self.is_censored
        if on_level and self.mean.is_linear and not (needs_graph or "reach" in self._first_inputs):
            rough = self.mean.rough(self._first_inputs)
            return np.column_stack([a[positions] for a in rough]), np.ones((1, 1))
        target, best = Target(self.completed), cut(self.modes.variables, slice(1))
        near = Optimiser(target, positions, [n for e in self.effects.values() for n in e.many])
        misses, spreads, claims = (a[0] for a in near.outputs(best, "miss_", "spread:", "claim_"))
        follows = np.arange(len(claims))[:, None] == claims.argmax(axis=0)
        if self.is_mixture:
            design = self.mean.rough(self._first_inputs)[0][positions]
            design = np.hstack([own[:, None] * design for own in follows])
        else:
            design = near.jacobian(target.unconstrain(best))
        misses, spreads = np.sum(follows * misses, axis=0), np.sum(follows * spreads, axis=0)
        return np.column_stack([design, misses]), (np.median(spreads) / spreads)[:, None]

    def linearise(self, positions: np.ndarray) -> Linear:
        """Return a regression with some rows' independent misses. A group's lone row has none."""
        for effect in self.effects.values():
            positions = effect.informative(positions)
        columns, weights = self._linearised(positions)

        def adjust(values: np.ndarray) -> np.ndarray:
            return self._decorrelate(values * weights, positions)

        return Linear(positions, self.mean.places(positions), adjust(columns), adjust)

    def rows_used(self, positions: np.ndarray) -> int:
        """Return how many degrees of freedom the effects take from some fitted rows."""
        return sum(effect.rows_used(positions) for effect in self.effects.values())

    def _some_rows(self, most: int) -> np.ndarray:
        """Return a fixed random selection of the rows, which keeps small groups whole."""
        rows, groups = len(self.table), len(self.coords.get("group", ()))
        if rows <= most or _SMALL_GROUP * groups < most:
            return np.arange(rows)[thinned(rows, most)]
        turns = np.random.default_rng(0).permutation(groups)[self.trial.rows["group_index"]]
        order = np.lexsort([np.random.default_rng(0).random(rows), turns])
        place = np.arange(rows) - np.searchsorted(turns[order], turns[order])
        return np.sort(order[place < _SMALL_GROUP][:most])

    def _decorrelate(self, columns: np.ndarray, positions: np.ndarray) -> np.ndarray:
        for effect in self.effects.values():
            columns = effect.decorrelate(columns, positions)
        return columns

    @cached_property
    def bend(self) -> Bend:
        """Whether the misses have a shape. One power law is judged with free exponents."""
        line = self.linearise(self._some_rows(MOST_ROWS))
        found = find_bend(line.places, line.columns, line.adjust, self.rows_used(line.positions))
        if found.curved and self.weight < 1 and self.spec.explains_bend(self.table, found):
            return replace(found, p_value=1.0)
        return found

    def show_shape(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if not len(rows) or self.is_mixture or not self.bend.curved:
            return super().show_shape(scores, rows)
        return in_company(self.mean.places(), np.nan_to_num(scores), rows)

    def choose_noise(self, weight: float = 1.0) -> tuple[str, bool]:
        """Return the `noise` and `blunders` options that the misses call for."""
        if self.is_mixture or len(self.mean.typos):
            return "student", not self.is_mixture
        columns = self.linearise(self._some_rows(20_000)).columns
        found = choose_noise(columns[:, :-1], columns[:, -1], weight)
        if found[0] != "normal" and self.bend.curved:
            return choose_noise(*self.bend.without_shape(), weight)
        return found

    def central(self, values: Arrays) -> Arrays:
        """Return every variable at one point that stands for some draws of the free ones."""
        target, some = Target(self), spaced(values, min(count(values), 1000))
        if self.mean.is_linear or self.is_mixture:
            point = {name: draws.mean(axis=0)[None] for name, draws in values.items()}
        elif self.mean.is_least_squares and not (self.effects or self.spec.priors):
            point = best_point(target, spaced(some, min(count(some), 100)))
        else:
            point = central_point(target, some, cut(self.rows, thinned(len(self.table), 300)))
        return target.derived(point) | point

    def is_multiplicative(self, variables: Arrays) -> bool:
        if not self.mean.is_transformed:
            return self.noise.scale != "linear"
        return bool(self.inputs["first_shift"] == 0 and variables["boxcox_lambda"].mean() < 0.5)
