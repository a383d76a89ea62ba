"""Partially pooled departures of each group's exponents from the law's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesda.data.table import Table
from bayesda.graph.arrays import Arrays, Tensor, group_sums
from bayesda.models.effects.groups import Groups, coordinates_of, pool, rough_fit
from bayesda.models.noise import NOISE_FLOOR
from bayesda.models.parts import Effect, Mean, Parameter, Scope
from bayesda.models.robust import group_means

_NAME = "group_exponent"


def exponent_axes(mean: Mean, column: str) -> np.ndarray:
    """Return features by the quantities that vary within groups, and have no pinned exponent."""
    index, labels = pd.factorize(mean.table.labels(column))
    axes = mean.arguments
    values = mean.centred @ axes
    within = (values - group_means(values, index, len(labels))[index]).std(axis=0)
    pinned = [any(n in pins for pins in getattr(mean, "pins", ())) for n in mean.features]
    varies = within > 1e-6 * (mean.centred.std(axis=0) @ np.abs(axes))
    return axes[:, varies & ~axes[pinned].any(axis=0)]


class GroupExponents(Effect):
    """``group_exponent_effect ~ Normal(0, group_exponent_sigma)``, for each of `exponent_axes`."""

    option = "group_exponents"
    priors = (f"{_NAME}_sigma",)
    many = (f"{_NAME}_coordinates", f"{_NAME}_sigma")

    def __init__(self, setting: bool, mean: Mean, earlier: Mapping[str, Effect]) -> None:
        super().__init__(setting, mean, earlier)
        self.levels = [effect for effect in earlier.values() if isinstance(effect, Groups)]
        self.groups, self.columns = self.levels[0], mean.features
        self.axes = exponent_axes(mean, self.groups.setting)
        self.values = mean.centred @ self.axes

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        def written(axis: np.ndarray) -> str:
            powers = zip(self.mean.features, axis, strict=True)
            return " ".join(f"{n}^{p:.3g}".removesuffix("^1") for n, p in powers if abs(p) > 1e-9)

        return {"group_axis": [written(axis) for axis in self.axes.T]}

    def _regress(self, columns: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the values within groups, and each group's Gram matrix and slopes of columns."""
        index, groups = self.groups.index[positions], len(self.groups.labels)
        within = self.groups.decorrelate(self.values[positions], positions)
        both = np.hstack([within, columns])
        sums = np.stack([group_sums(both * own[:, None], index, groups) for own in within.T], 1)
        gram, products = np.split(sums, [within.shape[1]], axis=2)
        gram[np.abs(gram) < 1e-12 * np.outer(*[self.values.std(axis=0)] * 2)] = 0
        return within, gram, np.linalg.pinv(gram, 1e-9, hermitian=True) @ products

    def without_slopes(self, columns: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, int]:
        """Take each group's own slopes out of some columns; also return how many there are."""
        within, gram, slopes = self._regress(columns, positions)
        left = columns - np.einsum("ik,ikj->ij", within, slopes[self.groups.index[positions]])
        left[:, np.abs(left).max(axis=0) < 1e-7 * np.abs(columns).max(axis=0)] = 0
        return left, int(np.linalg.matrix_rank(gram, rtol=1e-9, hermitian=True).sum())

    def rows_used(self, positions: np.ndarray) -> int:
        return self.without_slopes(self.values[positions], positions)[1]

    def decorrelate(self, columns: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return self.without_slopes(columns, positions)[0]

    def _standard_errors(self, scatter: Any) -> Arrays:
        gram = self._regress(self.values, np.arange(len(self.values)))[1]
        squares = np.einsum("gkk->gk", gram) + 1e-4 * self.values.var(axis=0)
        own = {f"{_NAME}_standard_error": scatter / np.sqrt(squares)}
        return self.levels[-1].standard_errors(scatter) | own

    def inputs(self, known: Arrays) -> Mapping[str, Any]:
        scatter = rough_fit(np.column_stack(self.mean.rough(known)), [*self.levels, self])[1]
        errors = self._standard_errors(scatter + known.get("fineness", 1) * NOISE_FLOOR)
        return errors | {"group_axis_spread": self.values.std(axis=0)}

    def encode(self, table: Table, inputs: Arrays, observed: bool) -> Arrays:
        # A known group's law turns about its own rows, and a new one's about the data's centre.
        centres = group_means(self.values, self.groups.index, len(self.groups.labels) + 1)
        values = self.mean.features_of(table, inputs) @ self.axes
        return {"group_axes": values - centres[self.groups.index_of(table)]}

    def declare(self, scope: Scope) -> Tensor:
        wide, dims = scope.span / scope.inputs["group_axis_spread"], ("group", "group_axis")
        scatter = scope.priors.declare(
            f"{_NAME}_sigma", "HalfNormal", sigma=wide, shape=self.axes.shape[1:], dims=dims[1:]
        )
        slopes = pool(_NAME, scatter, scope, scope.rows["group_index"], dims)
        return (slopes * scope.rows["group_axes"]).sum(axis=1)

    def start(self, inputs: Arrays, rows: Arrays) -> Mapping[str, Any]:
        columns, positions = np.column_stack(self.mean.rough(inputs)), np.arange(len(self.values))
        misses = columns @ np.r_[-rough_fit(columns, self.levels)[0], 1]
        slopes = self._regress(self.groups.decorrelate(misses[:, None], positions), positions)[2]
        errors, slopes = inputs[f"{_NAME}_standard_error"], slopes[:, :, 0]
        scatter = np.hypot(1.5 * np.median(np.abs(slopes), axis=0), errors.min(axis=0))
        effects = slopes * scatter**2 / (scatter**2 + errors**2)
        return {f"{_NAME}_effect": effects, f"{_NAME}_sigma": scatter}

    def free_values(self, variables: Arrays, inputs: Arrays) -> Arrays:
        return coordinates_of(_NAME, variables, inputs)

    @property
    def _word(self) -> str:
        return "slope" if self.mean.is_transformed else "exponent"

    def parameters(self, variables: Arrays, inputs: Arrays) -> dict[str, Parameter]:
        scatters = zip(self.coords["group_axis"], variables[f"{_NAME}_sigma"].T, strict=True)
        remark = f"scatter of that {self._word} by {self.groups.setting}"
        return {f"{_NAME}_sigma[{axis}]": Parameter(draws, remark) for axis, draws in scatters}

    def remarks(self, variables: Arrays, inputs: Arrays) -> list[str]:
        return [
            f"The {self._word}s vary by {self.groups.setting}. The law is that of a typical one."
        ]
