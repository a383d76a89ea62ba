"""A problem with draws from its posterior, from which every result is worked out."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays, count, cut, spaced
from bayesda.graph.blocks import run_blocks
from bayesda.graph.problem import Problem
from bayesda.graph.target import Target
from bayesda.inference.draws import MIN_ESS, Diagnostics, Draws, diagnose
from bayesda.models.base import ModelSpec
from bayesda.models.regression import Regression

if TYPE_CHECKING:
    import sympy


class Posterior:
    """The facts of a `Fit`.

    `groups` are ready-made groups of its ``idata``, and `added` holds variables to add to those
    that are made.
    """

    def __init__(
        self,
        model: ModelSpec,
        problem: Problem,
        draws: Draws,
        seed: int,
        groups: Mapping[str, xr.Dataset] | None = None,
        added: Mapping[str, xr.Dataset] | None = None,
    ) -> None:
        self.model, self.problem, self.draws, self.seed = model, problem, draws, seed
        self.settled: ModelSpec = problem.spec
        self.data: Table = problem.table
        self.sampler = draws.sampler
        self.groups, self.added = dict(groups or {}), dict(added or {})
        self._remembered: dict[Hashable, Any] = {}

    def remember[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return a result that is worked out only once."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]

    @property
    def log_evidence(self) -> float | None:
        """The log marginal likelihood of the response in its unit. NUTS does not give it."""
        if (in_si := self.draws.log_evidence) is None:
            return None
        if self.problem.weight < 1:  # The best fit counts in full, so that any two fits compare.
            fits = self.target.pointwise(spaced(self.draws.values, 200), self.problem.rows)
            in_si += (1 - self.problem.weight) * float(fits.sum(axis=0).max())
        return in_si + float(self.problem.unit_jacobian().sum())

    @property
    def target(self) -> Target:
        """The model as functions of batches of draws."""
        return Target(self.problem)

    @cached_property
    def variables(self) -> Arrays:
        """Every posterior variable, with the draws of all chains on the first axis."""
        return self.target.derived(self.draws.values) | self.draws.values

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """The worst R-hat and effective sample size, and the number of divergences."""
        divergences = int(np.sum(self.draws.sample_stats.get("diverging", 0)))
        return diagnose(self.draws.values.values(), self.draws.chains, divergences)

    @property
    def converged(self) -> bool:
        """Whether the draws are enough, and passed their sampler's diagnostics."""
        return self.draws.converged and count(self.draws.values) >= MIN_ESS

    @cached_property
    def central(self) -> Arrays:
        """A regression's variables at one point that stands for the posterior, as one draw."""
        return regression_of(self).central(self.draws.values)

    @cached_property
    def expression(self) -> sympy.Expr:
        """The law in SI, unrounded, in symbols named as the columns are."""
        mean = regression_of(self).mean
        return mean.expression(
            self.variables if mean.is_linear else self.central, self.problem.inputs
        )

    def row_means(self, names: list[str], rows: Arrays) -> np.ndarray:
        """Return the posterior mean of some of the model's outputs, as rows by outputs."""
        values = spaced(self.draws.values, min(1000, max(100, 10**7 // count(rows))))

        def average(block: slice) -> np.ndarray:
            outputs = self.target.outputs(values, cut(rows, block))
            return np.column_stack([outputs[name].mean(axis=0) for name in names])

        return np.vstack(run_blocks(average, self.target.row_blocks(rows, 256)))

    @cached_property
    def fitted_rows(self) -> Arrays:
        """The rows, each with the ``component`` of a mixture that it likeliest follows."""
        rows, claims = self.problem.rows, [n for n in self.target.graph.outputs if "claim_" in n]
        if len(claims) < 2:
            return rows
        return rows | {"component": self.row_means(claims, rows).argmax(axis=1)}


def regression_of(fit: Posterior) -> Regression:
    """Return a fit's problem, refusing any fit that is not of a regression."""
    if not isinstance(problem := getattr(fit, "problem", None), Regression):
        kind = type(getattr(fit, "model", fit)).__name__
        raise BayesdaError(f"A {kind} has no equation or law. This needs a fit of a regression.")
    return problem
