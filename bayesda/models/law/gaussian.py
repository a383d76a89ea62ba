"""One power law with lognormal noise, as a Gaussian linear model for the exact sampler."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesda.graph.arrays import Arrays
from bayesda.graph.conjugate import Conjugate, LinearSystem, triangular
from bayesda.models.law.exponents import WIDE
from bayesda.models.law.groups import NEW_GROUP, effect_per_unit, group_means
from bayesda.models.noise import NOISE_FLOOR

if TYPE_CHECKING:
    from bayesda.models.law.problem import LawProblem


class GaussianLaw(Conjugate):
    """The columns ``[1, features, log y]``, reduced by QR and mapped to the prior's coordinates."""

    def __init__(self, problem: LawProblem) -> None:
        self.problem, self.prior = problem, problem.term_priors[0]
        inputs, features = problem.inputs, problem.rows["features"]
        self.rows = len(features)
        logs = np.log(problem.rows["y"] / inputs["size"])
        self.columns = (np.broadcast_to(1.0, self.rows), features, logs)
        self.log_jacobian = -logs.sum() - self.rows * np.log(inputs["size"])
        self.level_scale = WIDE * inputs["log_range"]
        factor = self.prior.factor
        # From the columns to [intercept, standardised coordinates, what the prior mean leaves].
        self.mapping = np.zeros((len(factor) + 2, factor.shape[1] + 2))
        self.mapping[0, 0], self.mapping[-1, -1] = self.level_scale, 1
        self.mapping[1:-1, 1:] = np.column_stack([factor, -self.prior.mean])

    def _reduce(self, stacks: Iterable[np.ndarray], log_jacobian: np.ndarray) -> LinearSystem:
        r = np.concatenate([np.linalg.qr(stack, mode="r") for stack in stacks])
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
        intercept = self.level_scale * (z[:, :1] if self.problem.spec.axis else z[:, 0])
        return {"intercept": intercept, **self.prior.coordinates(z[:, 1:])}


class GroupedGaussianLaw(GaussianLaw):
    """With the group effects integrated out too. The outer parameter is log(group_sigma / sigma).

    Scatter within groups keeps its weight, and the mean of a group of n rows gets the weight
    ``n / (1 + n ratio²)``.
    """

    outer_range = (-30.0, 25.0)

    def __init__(self, problem: LawProblem) -> None:
        super().__init__(problem)
        index, columns = problem.rows["group_index"], np.column_stack(self.columns)
        self.counts = np.bincount(index, minlength=len(problem.groups))
        self.means = group_means(columns, index, len(self.counts))
        self.sizes, self.repeats = np.unique(self.counts, return_counts=True)
        # One block for the scatter within groups, then one for the means of each size of group.
        parts = [columns - self.means[index], *(self.means[self.counts == n] for n in self.sizes)]
        blocks = [triangular(part)[: max(len(part), 1)] @ self.mapping for part in parts]
        self.stack = np.vstack([*blocks, 0 * self.mapping])
        self.block = np.repeat(range(len(parts) + 1), [*map(len, blocks), len(self.mapping)])

    def system(self, outer: np.ndarray) -> LinearSystem:
        inflation = 1 + np.exp(2 * outer)[:, None] * self.sizes
        weights = np.pad(np.sqrt(self.sizes / inflation), ((0, 0), (1, 1)), constant_values=1)
        stacks = (
            some[:, self.block, None] * self.stack
            for some in np.array_split(weights, 1 + len(outer) // 128)
        )
        return self._reduce(stacks, self.log_jacobian - np.log(inflation) @ self.repeats / 2)

    def scales(self, outer: np.ndarray, sigma: np.ndarray) -> tuple[Arrays, np.ndarray]:
        group_sigma = np.exp(outer) * np.hypot(sigma, NOISE_FLOOR)
        return {"sigma": sigma, "group_sigma": group_sigma}, np.log(group_sigma)

    def coefficients(
        self, outer: np.ndarray, sigma: np.ndarray, z: np.ndarray, rng: np.random.Generator
    ) -> Arrays:
        group_sigma = self.scales(outer, sigma)[0]["group_sigma"][:, None]
        mapped = self.means @ self.mapping
        pooling = 1 / (1 + np.exp(2 * outer)[:, None] * self.counts)
        effects = (1 - pooling) * (mapped[:, -1] - z @ mapped[:, :-1].T)
        effects += group_sigma * np.sqrt(pooling) * rng.standard_normal(effects.shape)
        unit = effect_per_unit(group_sigma, self.problem.inputs["group_standard_error"])
        return super().coefficients(outer, sigma, z, rng) | {
            "group_coordinates": effects / unit,
            NEW_GROUP: rng.standard_normal(len(z)),
        }
