"""A partially pooled effect on the level for each group of rows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesda.data.table import Table
from bayesda.errors import BayesdaError, warn
from bayesda.graph.arrays import Arrays, Tensor
from bayesda.graph.conjugate import triangular
from bayesda.models.noise import NOISE_FLOOR
from bayesda.models.parts import Effect, Mean, Parameter, Pooled, Scope
from bayesda.models.robust import group_means

NEW_GROUP = "new_group"
"""The standardised effect of a group that the data do not hold. Only its prior informs it."""
POOLS = ("group", "group_exponent")
"""The stems of the variables that hold effects by the first grouping."""
_MOST_SHOWN = 12


class Groups(Effect):
    """``group_effect ~ Normal(0, group_sigma)``, by the labels of one column."""

    option = "group"
    priors = ("group_sigma",)
    many = ("group_coordinates", "group_sigma")

    def __init__(self, setting: str, mean: Mean, earlier: Mapping[str, Effect]) -> None:
        super().__init__(setting, mean, earlier)
        self.index, labels = pd.factorize(mean.table.labels(setting))
        self.labels, self.optional_columns = list(labels), (setting,)
        self.earlier = [effect for effect in earlier.values() if isinstance(effect, Groups)]
        self._estimate: tuple[np.ndarray, float] | None = None
        if not 1 < len(labels) < len(mean.table):
            raise BayesdaError(
                f"The group column {setting!r} needs at least two groups, and a group with more "
                "than one row. Choose another column, or leave `group` out."
            )

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        return {self.option: self.labels}

    def index_of(self, table: Table) -> np.ndarray:
        """Return each row's group. One past the last stands for any group not seen before."""
        if table is self.mean.table:
            return self.index
        if self.setting not in table:
            return np.full(len(table), len(self.labels))
        index = pd.Index(self.labels).get_indexer(table.labels(self.setting))
        return np.where(index < 0, len(self.labels), index)

    def is_new(self, table: Table) -> np.ndarray:
        if self.setting not in table:
            return super().is_new(table)
        return ~np.isin(table.labels(self.setting), [*self.labels, ""])

    def check_new(self, table: Table) -> None:
        if not (is_new := self.is_new(table)).any():
            return
        new = list(dict.fromkeys(table.labels(self.setting)[is_new].tolist()))
        known = {_outline(label): str(label) for label in self.labels}
        for label in new:
            if meant := known.get(_outline(label)):
                raise BayesdaError(
                    f"The fit knows no {self.setting} {label!r}. Did you mean {meant!r}? For a new "
                    f"{self.setting}, leave the cell empty."
                )
        warn(f"The fit has not seen {self.setting} {new[0]!r}, so it predicts for a new one.")

    def _rough(self, inputs: Arrays) -> tuple[np.ndarray, float]:
        """Return the effects and the scatter within groups, by least squares."""
        if self._estimate is None:
            columns = np.column_stack(self.mean.rough(inputs))
            slopes, scatter = rough_fit(columns, [*self.earlier, self])
            misses = columns @ np.r_[-slopes, 1] - sum(e.offset(inputs) for e in self.earlier)
            effects = group_means(misses, self.index, len(self.labels))
            self._estimate = effects - effects.mean(), scatter
        return self._estimate

    def standard_errors(self, scatter: Any) -> Arrays:
        """Return the inputs that say how well the rows fix each group's effect."""
        return {
            f"{groups.option}_standard_error": scatter / np.sqrt(np.bincount(groups.index))
            for groups in (*self.earlier, self)
        }

    def inputs(self, known: Arrays) -> Mapping[str, Any]:
        return self.standard_errors(self._rough(known)[1] + known.get("fineness", 1) * NOISE_FLOOR)

    def refine(self, inputs: Arrays, variables: Arrays, law: np.ndarray) -> Mapping[str, Any]:
        unit = inputs["size"] if self.mean.noise.scale == "linear" else 1.0
        return self.standard_errors(variables["sigma"].mean() / unit + NOISE_FLOOR)

    def encode(self, table: Table, inputs: Arrays, observed: bool) -> Arrays:
        return {f"{self.option}_index": self.index_of(table).astype(np.int32)}  # As PyMC has it.

    def declare(self, scope: Scope) -> Tensor:
        name = self.option
        scatter = scope.priors.declare(f"{name}_sigma", "HalfNormal", sigma=scope.span)
        return pool(name, scatter, scope, scope.rows[f"{name}_index"], (name,))

    def start(self, inputs: Arrays, rows: Arrays) -> Mapping[str, Any]:
        name, effects = self.option, self._rough(inputs)[0]
        scatter = np.hypot(effects.std(), inputs[f"{name}_standard_error"].mean())
        return {f"{name}_effect": effects, f"{name}_sigma": scatter}

    def offset(self, inputs: Arrays) -> np.ndarray:
        return self._rough(inputs)[0][self.index]

    def free_values(self, variables: Arrays, inputs: Arrays) -> Arrays:
        return coordinates_of(self.option, variables, inputs)

    def informative(self, positions: np.ndarray) -> np.ndarray:
        index = self.index[positions]
        return positions[np.bincount(index)[index] > 1]

    def rows_used(self, positions: np.ndarray) -> int:
        return len(np.unique(self.index[positions]))

    def decorrelate(self, columns: np.ndarray, positions: np.ndarray) -> np.ndarray:
        index = self.index[positions]
        counts = np.bincount(index)[index, None]
        within = columns - group_means(columns, index, len(self.labels))[index]
        return within * np.sqrt(counts / np.maximum(counts - 1, 1))

    def blocks(self, inputs: Arrays, rows: Arrays) -> list[Pooled]:
        def values(scatter: np.ndarray, effects: np.ndarray, rng: np.random.Generator) -> Arrays:
            own = self.free_values({"group_sigma": scatter, "group_effect": effects}, inputs)
            return own | {NEW_GROUP: rng.standard_normal(len(effects))}

        return [Pooled(rows["group_index"], len(self.labels), values)]

    def parameters(self, variables: Arrays, inputs: Arrays) -> dict[str, Parameter]:
        name = self.option
        effects = zip(self.labels[:_MOST_SHOWN], variables[f"{name}_effect"].T, strict=False)
        if self.mean.is_transformed:
            scale = "on the Box-Cox scale"
            shown = {f"{name} effect[{label}]": Parameter(e, scale) for label, e in effects}
            remark = f"scatter by {self.setting}, {scale}"
        else:
            role, remark = "multiplies the law", f"log scatter by {self.setting}"
            shown = {f"{name} factor[{label}]": Parameter(np.exp(e), role) for label, e in effects}
        return {f"{name}_sigma": Parameter(variables[f"{name}_sigma"], remark), **shown}


class SecondGroups(Groups):
    """The same by a second column, whose groups may cross the first's or lie within them."""

    option = "group2"
    priors = ("group2_sigma",)
    many = ("group2_coordinates", "group2_sigma")


def _outline(label: str) -> str:
    """Return a label without its case, spacing and leading zeros, or a word's order of letters."""
    plain = re.sub(r"[\s_]|(?<=[a-z])-|(?<![\d.])0+(?=\d)|\.0+$", "", label.casefold())
    return "".join(sorted(plain)) if plain.isalpha() and len(plain) > 4 else plain


def rough_fit(columns: np.ndarray, effects: Sequence[Effect]) -> tuple[np.ndarray, float]:
    """Regress the last column on the rest within some effects; return the slopes and scatter."""
    positions = np.arange(len(columns))
    for effect in effects:
        columns = effect.decorrelate(columns, positions)
    root = triangular(columns)
    slopes = np.linalg.lstsq(root[:, :-1], root[:, -1], rcond=1e-6)[0]
    misses = (columns @ np.r_[-slopes, 1])[effects[0].informative(positions)]
    return slopes, float(1.25 * np.abs(misses).mean())


def pool(name: str, scatter: Tensor, scope: Scope, index: Tensor, dims: tuple[str, ...]) -> Tensor:
    """Declare each group's normal effect, and that of a new group. Return each row's."""
    error = scope.inputs[f"{name}_standard_error"]
    shape, unit = error.type.shape, _effect_per_unit(scatter, error)
    coordinates = pm.Normal(f"{name}_coordinates", 0, scatter / unit, shape=shape, dims=dims)
    effects = pm.Deterministic(f"{name}_effect", unit * coordinates, dims=dims)
    unseen = scatter * pm.Normal(f"new_{name}", 0, 1, shape=shape[1:], dims=dims[1:] or None)
    return pt.concatenate([effects, unseen[None]])[index]


def coordinates_of(name: str, variables: Arrays, inputs: Arrays) -> Arrays:
    """Return the free variable of `pool`, from draws of the effects and of their scatter."""
    unit = _effect_per_unit(variables[f"{name}_sigma"][:, None], inputs[f"{name}_standard_error"])
    return {f"{name}_coordinates": variables[f"{name}_effect"] / unit}


def _effect_per_unit(group_sigma: Any, standard_error: Any) -> Any:
    """Return what turns ``group_coordinates`` into effects.

    The coordinates are centred where the data pin a group down and non-centred where they do not,
    so that neither case makes a funnel.
    """
    return group_sigma * standard_error / (group_sigma**2 + standard_error**2) ** 0.5
