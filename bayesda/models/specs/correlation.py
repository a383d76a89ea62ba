"""A published correlation as a baseline: a given formula, with only its noise fitted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.models import options
from bayesda.models.means.formula import GivenFormula
from bayesda.models.noise import Noise
from bayesda.models.specs.regression import RegressionSpec


@dataclass(frozen=True, eq=False, repr=False)
class Correlation(RegressionSpec):
    """A given formula for the response, to compare fitted laws against.

    Parameters
    ----------
    response
        The column that the formula predicts.
    formula
        An expression in columns and constants, with the response's dimension.
    noise, noise_scale, blunders, priors, group, errors, effects
        As for `PowerLaw`.

    Examples
    --------
    >>> Correlation("Nu", "0.023 * Re^0.8 * Pr^0.4").noise
    'auto'
    """

    response: str
    formula: str

    def __post_init__(self) -> None:
        options.name("response", self.response)
        super().__post_init__()
        if self.response in Expression(self.formula).names:
            raise BayesdaError(
                f"The formula uses the response {self.response!r}. Give the right-hand side only."
            )

    def choose_columns(self, table: Table, taken: list[str]) -> tuple[Self, list[str], list[str]]:
        return self, list(Expression(self.formula).names), []

    def mean(self, table: Table, noise: Noise) -> GivenFormula:
        if noise.scale != "linear":
            table.require_positive(self.response, "Drop those rows, or use noise_scale='linear'.")
        return GivenFormula(table, self.response, noise, self.formula)
