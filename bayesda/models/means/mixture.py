"""Power laws of which each row follows one."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy.linalg import block_diag

from bayesda.graph.arrays import Arrays
from bayesda.models.means.exponents import WIDE
from bayesda.models.means.ordering import joint_inputs
from bayesda.models.means.power_terms import PowerTerms, joined
from bayesda.models.parts import Law, Scope
from bayesda.models.starts import through_few_rows


class PowerMixture(PowerTerms):
    """Components with their own scatter, each followed by a share of the rows."""

    is_linear = False
    racers = 24

    def title(self) -> str:
        return f"Mixture of {self.count} power laws"

    @property
    def levels_are_joint(self) -> bool:  # type: ignore[override]
        """Intercepts join the ordering, since parallel components differ in nothing else."""
        return not {"coefficient", "intercept"} & set(self.space.priors)

    @property
    def key(self) -> Hashable:  # type: ignore[override]
        return self.exponent_key

    def inputs(self, known: Arrays) -> Mapping[str, Any]:
        inputs = dict(super().inputs(known))
        means = np.array([prior.mean for prior in self.term_priors])
        return inputs | self._joint(inputs["log_range"], np.zeros(self.count), means)

    def refine(self, inputs: Arrays, variables: Arrays, law: np.ndarray) -> Mapping[str, Any]:
        terms = self.terms(variables)
        joint = self._joint(float(inputs["log_range"]), terms.levels[0], terms.coefficients[0])
        return joint | {"terms_ordered": 1.0}

    def _joint(self, span: float, levels: np.ndarray, estimate: np.ndarray) -> dict[str, Any]:
        means = np.array([prior.mean for prior in self.term_priors])
        factors = [prior.factor for prior in self.term_priors]
        covariance = self.centred.T @ self.centred / len(self.centred)
        if self.levels_are_joint:
            means, estimate = (
                np.column_stack([means, 0 * levels]),
                np.column_stack([estimate, levels]),
            )
            factors = [block_diag(factor, WIDE * span) for factor in factors]
            covariance = block_diag(covariance, 1)
        return joint_inputs(means, factors, self.like_terms, [], covariance, estimate)

    def declare(self, scope: Scope) -> list[Law]:
        _, logs, slopes = self.declare_terms(scope)
        weights = self.declare_each(scope, "weight", "Dirichlet", a=pt.full((self.count,), 2.0))
        return [Law(logs[j], slopes[j], weight=weights[j]) for j in range(self.count)]

    def starts(self, inputs: Arrays, offset: np.ndarray, rng: np.random.Generator) -> Arrays:
        batches = []
        for priors in self.start_priors:
            designs = self.designs(priors, inputs, offset)
            theta = through_few_rows(designs.design, designs.target, 100, rng)
            batches.append(designs.terms(theta, np.ones(len(theta))))
        return self.variables(joined(batches))

    def variations(
        self, modes: Arrays, inputs: Arrays, offset: np.ndarray, rng: np.random.Generator
    ) -> Arrays:
        """Return the best mode with one component drawn afresh."""
        fresh, best = self.terms(self.starts(inputs, offset, rng)), self.terms(modes)
        kept = np.arange(len(fresh.power))[:, None] % self.count != np.arange(self.count)
        levels = np.where(kept, best.levels[0], fresh.levels)
        coefficients = np.where(kept[:, :, None], best.coefficients[0], fresh.coefficients)
        return self.variables(fresh._replace(levels=levels, coefficients=coefficients))

    def expression(self, variables: Arrays, inputs: Arrays) -> Any:
        import sympy

        return sympy.Tuple(*self.term_expressions(variables, inputs))
