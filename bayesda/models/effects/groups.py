"""A partially pooled effect on the level for each group of rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays, Tensor
from bayesda.graph.conjugate import triangular
from bayesda.models.noise import NOISE_FLOOR
from bayesda.models.parts import Effect, Mean, Parameter, Pooled, Scope
from bayesda.models.robust import group_means

NEW_GROUP = "new_group"
"""The standardised effect of a group that the data do not hold. Only its prior informs it."""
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
        if not 1 < len(labels) < len(mean.table):
            raise BayesdaError(
                f"The group column {setting!r} needs at least two groups, and a group with more "
                "than one row. Choose another column, or leave `group` out."
            )

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        return {"group": self.labels}

    def index_of(self, table: Table) -> np.ndarray:
        """Return each row's group. One past the last stands for any group not seen before."""
        if table is self.mean.table:
            return self.index
        if self.setting not in table:
            return np.full(len(table), len(self.labels))
        index = pd.Index(self.labels).get_indexer(table.labels(self.setting))
        return np.where(index < 0, len(self.labels), index)

    def _rough(self, inputs: Arrays) -> tuple[np.ndarray, float]:
        """Return the effects and the scatter within groups, by least squares."""
        if "_estimate" not in vars(self):
            columns = np.column_stack(self.mean.rough(inputs))
            within = self.decorrelate(columns, np.arange(len(columns)))
            root = triangular(within)
            slopes = np.linalg.lstsq(root[:, :-1], root[:, -1], rcond=1e-6)[0]
            effects = group_means(columns @ np.r_[-slopes, 1], self.index, len(self.labels))
            scatter = 1.25 * np.abs(within @ np.r_[-slopes, 1]).mean()
            self._estimate = effects - effects.mean(), float(scatter)
        return self._estimate

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.bincount(self.index)

    def inputs(self, known: Arrays) -> Mapping[str, Any]:
        scatter = self._rough(known)[1] + known.get("fineness", 1.0) * NOISE_FLOOR
        return {"group_standard_error": scatter / np.sqrt(self._counts)}

    def refine(self, inputs: Arrays, variables: Arrays, law: np.ndarray) -> Mapping[str, Any]:
        unit = inputs["size"] if self.mean.noise.scale == "linear" else 1.0
        scatter = variables["sigma"].mean() / unit + NOISE_FLOOR
        return {"group_standard_error": scatter / np.sqrt(self._counts)}

    def encode(self, table: Table, inputs: Arrays, observed: bool) -> Arrays:
        return {"group_index": self.index_of(table).astype(np.int32)}  # As PyMC stores it.

    def declare(self, scope: Scope) -> Tensor:
        error = scope.inputs["group_standard_error"]
        group_sigma = scope.priors.declare("group_sigma", "HalfNormal", sigma=scope.span)
        unit = _effect_per_unit(group_sigma, error)
        coordinates = pm.Normal(
            "group_coordinates", 0, group_sigma / unit, shape=error.type.shape, dims="group"
        )
        effects = pm.Deterministic("group_effect", unit * coordinates, dims="group")
        unseen = group_sigma * pm.Normal(NEW_GROUP, 0, 1)
        index, last = scope.rows["group_index"], error.type.shape[0] - 1
        return pt.switch(index > last, unseen, effects[pt.minimum(index, last)])

    def start(self, inputs: Arrays, rows: Arrays) -> Mapping[str, Any]:
        effects = self._rough(inputs)[0]
        group_sigma = np.hypot(effects.std(), inputs["group_standard_error"].mean())
        return {"group_effect": effects, "group_sigma": group_sigma}

    def offset(self, inputs: Arrays) -> np.ndarray:
        return self._rough(inputs)[0][self.index]

    def free_values(self, variables: Arrays, inputs: Arrays) -> Arrays:
        unit = _effect_per_unit(variables["group_sigma"][:, None], inputs["group_standard_error"])
        return {"group_coordinates": variables["group_effect"] / unit}

    def decorrelate(self, columns: np.ndarray, positions: np.ndarray) -> np.ndarray:
        index = self.index[positions]
        counts = np.bincount(index)[index, None]
        within = columns - group_means(columns, index, len(self.labels))[index]
        return (within * np.sqrt(counts / np.maximum(counts - 1, 1)))[counts[:, 0] > 1]

    def blocks(self, inputs: Arrays, rows: Arrays) -> list[Pooled]:
        def values(scatter: np.ndarray, effects: np.ndarray, rng: np.random.Generator) -> Arrays:
            own = self.free_values({"group_sigma": scatter, "group_effect": effects}, inputs)
            return own | {NEW_GROUP: rng.standard_normal(len(effects))}

        return [Pooled(rows["group_index"], len(self.labels), values)]

    def parameters(self, variables: Arrays, inputs: Arrays) -> dict[str, Parameter]:
        effects = zip(self.labels[:_MOST_SHOWN], variables["group_effect"].T, strict=False)
        if self.mean.is_transformed:
            scale = "on the Box-Cox scale"
            shown = {f"group effect[{label}]": Parameter(e, scale) for label, e in effects}
            remark = f"scatter between groups, {scale}"
        else:
            role, remark = "multiplies the law", "log scatter between groups"
            shown = {f"group factor[{label}]": Parameter(np.exp(e), role) for label, e in effects}
        return {"group_sigma": Parameter(variables["group_sigma"], remark), **shown}


def _effect_per_unit(group_sigma: Any, standard_error: Any) -> Any:
    """Return what turns ``group_coordinates`` into effects.

    The coordinates are centred where the data pin a group down and non-centred where they do not,
    so that neither case makes a funnel.
    """
    return group_sigma * standard_error / (group_sigma**2 + standard_error**2) ** 0.5
