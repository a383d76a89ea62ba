"""A mean that a formula gives, with nothing in it to fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.graph.arrays import Arrays
from bayesda.models.noise import Noise
from bayesda.models.parts import Block, Law, Mean, Scope
from bayesda.models.support import outside


class GivenFormula(Mean):
    """An expression in columns and constants, with the response's dimension."""

    sloped_row = "log_law"

    def __init__(self, table: Table, response: str, noise: Noise, text: str) -> None:
        self.formula = Expression(text)
        self.columns = self.formula.names
        numeric = [name for name in self.columns if name in table.units]
        positive = [name for name in numeric if (table.si(name) > 0).all()]
        super().__init__(
            table, response, noise, positive, [n for n in numeric if n not in positive]
        )
        values = self.values(table)
        if (wrong := ~np.isfinite(values) | ((values <= 0) & (noise.scale != "linear"))).any():
            raise BayesdaError(
                f"{text!r} is undefined or not positive at {table.describe_rows(wrong)}. "
                "Drop those rows, or use noise_scale='linear' if it is meant to be negative."
            )

    def title(self) -> str:
        return "Given correlation"

    def values(self, table: Table) -> np.ndarray:
        """Return the formula's value in each row, in SI."""
        values, dimension = self.formula.evaluate(table)
        if dimension != (wanted := self.table.units[self.response].dimension):
            raise BayesdaError(
                f"{self.formula.text!r} has the dimension {dimension}, but {self.response!r} has "
                f"{wanted}. Give its numbers units, as in '0.5 [m/s]', or add constants."
            )
        return values

    def inputs(self, known: Arrays) -> Mapping[str, Any]:
        return {"size": np.sqrt(np.mean(self.table.si(self.response) ** 2))}

    @np.errstate(all="ignore")
    def encode(self, table: Table, inputs: Arrays, observed: bool) -> Arrays:
        values = self.values(table) / inputs["size"]
        if self.noise.scale != "linear":
            return {"log_law": np.log(values)}
        return {"log_law": np.log(np.abs(values) + 1e-300), "law_sign": np.sign(values)}

    def declare(self, scope: Scope) -> list[Law]:
        rows, scope.size = scope.rows, scope.inputs["size"]
        slopes = {name: rows[f"slope_{i}"] for i, name in enumerate(scope.moves)}
        return [Law(scope.moved(rows["log_law"], slopes), slopes, rows.get("law_sign"))]

    @np.errstate(all="ignore")
    def rough(self, inputs: Arrays) -> tuple[np.ndarray, np.ndarray]:
        logs = np.log(self.table.si(self.response) / self.values(self.table))
        return np.zeros((len(logs), 1)), np.where(np.isfinite(logs), logs, 0)

    def blocks(self, inputs: Arrays, rows: Arrays) -> list[Block]:
        return [Block(rows["log_law"][:, None], np.ones(1), np.zeros((1, 0)), lambda z: {})]

    def outside(self, seen: Table, new: Table, inputs: Arrays) -> np.ndarray:
        before, after = (self.values(table)[:, None] / inputs["size"] for table in (seen, new))
        with np.errstate(all="ignore"):
            return (
                outside(before, after)
                if self.noise.scale == "linear"
                else outside(np.log(before), np.log(after))
            )

    def expression(self, variables: Arrays, inputs: Arrays) -> Any:
        return self.formula.to_sympy(self.table)
