"""A regression whose parts are all linear and Gaussian, as the exact sampler takes it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesda.graph.arrays import Arrays
from bayesda.graph.conjugate import Conjugate, LinearSystem, triangular
from bayesda.models.noise import NOISE_FLOOR
from bayesda.models.parts import Block, Pooled
from bayesda.models.profile import Profile
from bayesda.models.robust import group_means
from bayesda.models.transform import boxcox


def gaussian_form(
    offers: Sequence[Block | Pooled],
    y: np.ndarray,
    inputs: Arrays,
    transformed: bool,
    weight: float,
) -> Conjugate | None:
    """Return the form of some blocks, unless it would have more than one outer parameter."""
    blocks = [offer for offer in offers if isinstance(offer, Block)]
    pooled = [offer for offer in offers if isinstance(offer, Pooled)]
    logs = np.log((y + inputs["first_shift"] if transformed else y) / inputs["size"])
    power = inputs.get("fixed_power") if transformed else 0.0
    if len(pooled) + (power is None) > 1:
        return None
    data = _Response(logs, power, weight, inputs)
    if power is None:
        return _FreePower(blocks, data)
    return _Grouped(blocks, data, *pooled) if pooled else _Linear(blocks, data)


class _Response(NamedTuple):
    """Its logarithms, its power if that is fixed, and the power of its likelihood."""

    logs: np.ndarray
    power: np.ndarray | float | None
    weight: float
    inputs: Arrays


class _Linear(Conjugate):
    """The blocks' columns and the target, reduced by QR and mapped to the prior's coordinates."""

    def __init__(self, blocks: list[Block], response: _Response) -> None:
        logs, power, self.weight, inputs = response
        self.blocks, self.logs, self.rows = blocks, logs, self.weight * len(logs)
        self.floor = float(inputs.get("fineness", 1.0)) * NOISE_FLOOR
        self.columns = [*(block.design for block in blocks), boxcox(logs, power) if power else logs]
        self.log_jacobian = self.rows * (logs.mean() * ((power or 0) - 1) - np.log(inputs["size"]))
        # From the columns to [standardised coordinates, what the prior mean leaves of the target].
        self.ends = np.cumsum([block.factor.shape[1] for block in blocks])
        self.mapping = np.zeros((sum(len(block.mean) for block in blocks) + 1, self.ends[-1] + 1))
        self.mapping[:, -1] = np.concatenate([*(-block.mean for block in blocks), [1]])
        top = 0
        for block, end in zip(blocks, self.ends, strict=True):
            height, width = block.factor.shape
            self.mapping[top : top + height, end - width : end] = block.factor
            top += height

    def _reduce(self, stacks: Iterable[np.ndarray], log_jacobian: np.ndarray) -> LinearSystem:
        r = np.concatenate([np.linalg.qr(stack, mode="r") for stack in stacks]) * self.weight**0.5
        return LinearSystem(r[:, :-1, :-1], r[:, :-1, -1], r[:, -1, -1] ** 2, log_jacobian)

    @cached_property
    def _system(self) -> LinearSystem:
        mapped = triangular(*self.columns) @ self.mapping
        return self._reduce([mapped[None]], self.log_jacobian[None])

    def system(self, outer: np.ndarray) -> LinearSystem:
        return self._system

    def coefficients(
        self, outer: np.ndarray, sigma: np.ndarray, z: np.ndarray, rng: np.random.Generator
    ) -> Arrays:
        pairs = zip(self.blocks, np.split(z, self.ends[:-1], axis=1), strict=True)
        return {name: value for block, own in pairs for name, value in block.values(own).items()}


class _FreePower(_Linear):
    """The outer parameter is the Box-Cox power."""

    def __init__(self, blocks: list[Block], response: _Response) -> None:
        super().__init__(blocks, response)
        self.profile = Profile(np.column_stack(self.columns[:-1]), self.logs)
        self.outer_range = self.profile.bounds
        mapped = self.profile.root @ self.mapping[:-1]
        self.turn, design = np.linalg.qr(mapped[:, :-1], mode="complete")
        self.design, self.offset = design[None, : self.ends[-1]], mapped[:, -1]

    def system(self, outer: np.ndarray) -> LinearSystem:
        along, squares = self.profile.solve(outer)
        reached, missed = np.split((along + self.offset) @ self.turn, [self.ends[-1]], axis=1)
        jacobian, root = self.log_jacobian + outer * self.rows * self.logs.mean(), self.weight**0.5
        residual = self.weight * (squares + np.sum(missed**2, axis=1))
        return LinearSystem(root * self.design, root * reached, residual, jacobian)

    def scales(self, outer: np.ndarray, sigma: np.ndarray) -> tuple[Arrays, float]:
        return {"sigma": sigma, "boxcox_lambda": outer}, 0.0


class _Grouped(_Linear):
    """With group effects integrated out too. The outer parameter is log(group_sigma / sigma).

    Scatter within groups keeps its weight, and the mean of a group of n rows gets the weight
    ``n / (1 + n ratio²)``.
    """

    outer_range, design_varies = (-30.0, 25.0), True

    def __init__(self, blocks: list[Block], response: _Response, pooled: Pooled) -> None:
        super().__init__(blocks, response)
        self.pooled, index, columns = pooled, pooled.index, np.column_stack(self.columns)
        self.counts = np.bincount(index, minlength=pooled.groups)
        self.means = group_means(columns, index, pooled.groups)
        self.sizes, self.repeats = np.unique(self.counts, return_counts=True)
        # One layer for the scatter within groups, then one for the means of each size of group.
        parts = [columns - self.means[index], *(self.means[self.counts == n] for n in self.sizes)]
        layers = [triangular(part)[: max(len(part), 1)] @ self.mapping for part in parts]
        self.stack = np.vstack([*layers, 0 * self.mapping])
        self.layer = np.repeat(range(len(parts) + 1), [*map(len, layers), len(self.mapping)])

    def system(self, outer: np.ndarray) -> LinearSystem:
        inflation = 1 + np.exp(2 * outer)[:, None] * self.sizes * self.weight
        weights = np.pad(np.sqrt(self.sizes / inflation), ((0, 0), (1, 1)), constant_values=1)
        stacks = (
            some[:, self.layer, None] * self.stack
            for some in np.array_split(weights, 1 + len(outer) // 128)
        )
        return self._reduce(stacks, self.log_jacobian - np.log(inflation) @ self.repeats / 2)

    def scales(self, outer: np.ndarray, sigma: np.ndarray) -> tuple[Arrays, np.ndarray]:
        group_sigma = np.exp(outer) * np.hypot(sigma, self.floor)
        return {"sigma": sigma, "group_sigma": group_sigma}, np.log(group_sigma)

    def coefficients(
        self, outer: np.ndarray, sigma: np.ndarray, z: np.ndarray, rng: np.random.Generator
    ) -> Arrays:
        group_sigma = self.scales(outer, sigma)[0]["group_sigma"]
        mapped = self.means @ self.mapping
        pooling = 1 / (1 + np.exp(2 * outer)[:, None] * self.counts * self.weight)
        effects = (1 - pooling) * (mapped[:, -1] - z @ mapped[:, :-1].T)
        effects += group_sigma[:, None] * np.sqrt(pooling) * rng.standard_normal(effects.shape)
        own = self.pooled.values(group_sigma, effects, rng)
        return super().coefficients(outer, sigma, z, rng) | own
