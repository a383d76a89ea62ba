"""Partially pooled values of a formula's parameters, one for each group of rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import block_diag, helmert

from bayesda.graph.arrays import Arrays
from bayesda.models.effects.groups import Groups, coordinates_of, pool
from bayesda.models.means.formula import FormulaMean
from bayesda.models.noise import NOISE_FLOOR
from bayesda.models.parts import Effect, Mean, Parameter, Scope


class ParameterGroups(Effect):
    """Adds a normal departure for each group to the coordinates of some parameters.

    The departures add up to zero, so the parameter itself is their centre, which the data fix.
    """

    option = "by_group"

    def __init__(self, setting: Sequence[str], mean: Mean, earlier: Mapping[str, Effect]) -> None:
        super().__init__(setting, mean, earlier)
        self.formula, self.groups = cast(FormulaMean, mean), cast(Groups, earlier[Groups.option])
        self.stems = {name: f"{self.formula.labels[name]}_group" for name in setting}
        self.contrasts = helmert(len(self.groups.labels)).T
        self.roots = (1 / np.bincount(self.groups.index) @ self.contrasts**2) ** -0.5

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        return {"group_contrast": range(len(self.roots))}

    def inputs(self, known: Arrays) -> Mapping[str, Any]:
        return {f"{stem}_standard_error": 0.1 / self.roots for stem in self.stems.values()}

    def refine(self, inputs: Arrays, variables: Arrays, law: np.ndarray) -> Mapping[str, Any]:
        unit = inputs["size"] if self.mean.noise.scale == "linear" else 1.0
        errors = (variables["sigma"].mean() / unit + NOISE_FLOOR) / self.roots
        return {
            f"{stem}_standard_error": errors / self.formula.leverage(name, variables, inputs)
            for name, stem in self.stems.items()
        }

    def prepare(self, scope: Scope) -> None:
        groups = len(self.contrasts)
        mixing = block_diag(self.contrasts, np.sqrt(1 + 1 / groups))  # The last is a new group.
        for name, stem in self.stems.items():
            scatter = pm.HalfNormal(f"{stem}_sigma", 1.0)
            effects = pool(stem, scatter, scope, pt.arange(groups), ("group_contrast",))
            scope.departures[name] = pt.dot(mixing, effects)

    def start(self, inputs: Arrays, rows: Arrays) -> Mapping[str, Any]:
        start = {"sigma": 0.3, "effect": 0 * self.roots}
        return {f"{stem}_{k}": value for stem in self.stems.values() for k, value in start.items()}

    def free_values(self, variables: Arrays, inputs: Arrays) -> Arrays:
        found = [coordinates_of(stem, variables, inputs) for stem in self.stems.values()]
        return {name: draws for own in found for name, draws in own.items()}

    def parameters(self, variables: Arrays, inputs: Arrays) -> dict[str, Parameter]:
        return {
            f"{name}[{label}]": Parameter(draws, self.formula.units[name][0])
            for name, stem in self.stems.items()
            for label, draws in zip(self.groups.labels, variables[stem].T, strict=True)
        }
