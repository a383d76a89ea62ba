"""A published correlation's fit in words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from bayesda.formula.expression import Expression
from bayesda.models.correlation import Correlation
from bayesda.results.description import Description
from bayesda.results.notation import Notation


class CorrelationDescription(Description):
    """Describes a given formula and the noise around it."""

    @property
    def spec(self) -> Correlation:
        """The settled specification."""
        return cast(Correlation, self.fit.settled)

    def title(self) -> str:
        return f"Given correlation, on {len(self.fit.data)} rows: only its noise is fitted."

    def headline(self) -> list[str]:
        return [f"  {self.spec.response} = {self.spec.formula}"]

    def parameters(self) -> dict[str, tuple[np.ndarray, str]]:
        return self.noise_parameters()

    def equation(self, units: Mapping[str, str] | None, digits: int, format: str) -> str:
        notation, response = Notation(self.fit.data, units, digits, format), self.spec.response
        side = notation.expression(self.spec.formula)
        if (size := notation.units[response].scale) != 1:
            side = notation.product([notation.number(1 / size, 8), side])
        return notation.statement(response, [side], self.fit.problem.columns)

    def expression(self) -> Any:
        return Expression(self.spec.formula).to_sympy()
