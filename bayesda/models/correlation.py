"""A published correlation as a baseline: a given formula, with only its noise fitted."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from bayesda.data.table import Table
from bayesda.errors import BayesdaError, check_choice
from bayesda.formula.expression import Expression
from bayesda.graph.arrays import Arrays, Tensors
from bayesda.graph.predictive import Chance, Predictive
from bayesda.graph.problem import Problem
from bayesda.models import options
from bayesda.models.base import ModelSpec, require_rows
from bayesda.models.noise import LAWS, NOISE_FLOOR, Noise
from bayesda.models.priors import PriorMap, Priors, check_priors
from bayesda.models.robust import choose_noise
from bayesda.models.support import outside


@dataclass(frozen=True, eq=False, repr=False)
class Correlation(ModelSpec):
    """A given formula for the response, to compare fitted laws against.

    Parameters
    ----------
    response
        The column that the formula predicts.
    formula
        An expression in columns and constants, with the response's dimension.
    noise, noise_scale, blunders, priors
        As for `PowerLaw`; the scale is ``"log"`` or ``"linear"``.

    Examples
    --------
    >>> Correlation("Nu", "0.023 * Re^0.8 * Pr^0.4").noise
    'auto'
    """

    response: str
    formula: str
    _: KW_ONLY
    noise: str = "auto"
    noise_scale: str = "log"
    blunders: bool = False
    priors: PriorMap | None = None

    def __post_init__(self) -> None:
        options.name("response", self.response)
        check_choice("noise", self.noise, ("auto", *LAWS))
        check_choice("noise_scale", self.noise_scale, ("log", "linear"))
        self._store(priors=check_priors(self.priors, ("sigma", "nu", "blunder_rate")))
        if self.response in Expression(self.formula).names:
            raise BayesdaError(
                f"The formula uses the response {self.response!r}. Give the right-hand side only."
            )

    def settle(self, table: Table) -> tuple[Self, Table, list[str]]:
        names = [self.response, *Expression(self.formula).names]
        for name in names:
            table.require(name)
        table = table.complete(names)
        require_rows(table, self.response)
        if self.noise_scale == "log":
            table.require_positive(self.response, "Drop those rows, or use noise_scale='linear'.")
        misses = self.bind(table).misses()
        if len(wrong := np.flatnonzero(~np.isfinite(misses))):
            raise BayesdaError(
                f"{self.formula!r} is undefined or not positive at {table.describe_rows(wrong)}. "
                "Drop those rows, or use noise_scale='linear' if it is meant to be negative."
            )
        if self.noise != "auto":
            return self, table, []
        chosen = choose_noise(np.zeros((len(misses), 1)), misses)
        return (
            replace(self, noise=chosen["noise"], blunders=self.blunders or chosen["blunders"]),
            table,
            [],
        )

    def bind(self, table: Table, inputs: Arrays | None = None) -> CorrelationProblem:
        return CorrelationProblem(self, table, self.response, inputs)


class CorrelationProblem(Problem):
    """A correlation with its data."""

    spec: Correlation

    @property
    def noise(self) -> Noise:
        """The noise around the formula."""
        return Noise(self.spec.noise, self.spec.noise_scale, self.spec.blunders)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(Expression(self.spec.formula).names)

    @property
    def structure(self) -> Hashable:
        return self.noise, repr(self.spec.priors)

    def _on_scale(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            scaled = values / self.inputs["size"]
            return np.log(scaled) if self.noise.scale == "log" else scaled

    def misses(self) -> np.ndarray:
        """Return the residuals on the noise's scale."""
        return self._on_scale(self.rows["y"]) - self.rows["location"]

    def derive_inputs(self) -> Mapping[str, Any]:
        return {"size": np.sqrt(np.mean(self.table.si(self.response) ** 2))}

    def encode(self, table: Table, *, observed: bool) -> Arrays:
        values, dimension = Expression(self.spec.formula).evaluate(table)
        if dimension != (wanted := self.table.units[self.response].dimension):
            raise BayesdaError(
                f"{self.spec.formula!r} has the dimension {dimension}, but {self.response!r} has "
                f"{wanted}. Give its numbers units, as in '0.5 [m/s]', or add constants."
            )
        ones = np.ones(len(table))
        y = table.si(self.response) if observed else ones
        return {"y": y, "location": self._on_scale(values * ones)}

    def define(self, inputs: Tensors, rows: Tensors) -> Tensors:
        priors, size = Priors(self.spec.priors), inputs["size"]
        unit = size if self.noise.scale == "linear" else 1.0
        sigma = priors.declare("sigma", "Gamma", alpha=0.25, beta=1 / unit)
        spread = ((sigma / unit) ** 2 + NOISE_FLOOR**2) ** 0.5
        component = {"location": rows["location"], "spread": spread, "size": size}
        outputs = self.noise.observe(rows["y"], [component | self.noise.declare_shape(priors)])
        priors.finish()
        return outputs

    def predictive(self, outputs: Mapping[str, np.ndarray], chance: Chance | None) -> Predictive:
        return self.noise.predictive(outputs, chance)

    def starts(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        unit = self.inputs["size"] if self.noise.scale == "linear" else 1.0
        return [
            {
                "sigma": unit * (np.median(np.abs(self.misses())) + NOISE_FLOOR / 10),
                "nu": 4.0,
                "blunder_rate": 0.02,
            }
        ]

    def extrapolated(self, table: Table) -> np.ndarray:
        new = self.encode(table, observed=False)["location"]
        return outside(self.rows["location"][:, None], new[:, None])
