"""A formula's design matrix, built in the same way for the fitted rows and for new ones."""

from typing import Any

import numpy as np
import pandas as pd

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.formula.terms import Column, Formula, column_of, expression_of, is_declared_category
from bayesda.formula.tokens import closing, enclosed, quoted, tokenise

_LOGARITHMS = ("log", "ln", "log10", "log2")


class Category:
    """A factor with one indicator for each level that the fitted rows have."""

    def __init__(self, name: str, table: Table) -> None:
        self.name = name
        labels, first = np.unique(table.labels(name), return_index=True)
        order = np.argsort(table[name][first]) if name in table.numeric else slice(None)
        self.levels: list[str] = labels[order].tolist()

    def evaluate(self, table: Table) -> np.ndarray:
        """Return each row's level, counted from 0, or NaN for a gap."""
        labels = table.labels(self.name)
        codes = pd.Index(self.levels).get_indexer(labels)
        if (unseen := (codes < 0) & (labels != "")).any():
            raise BayesdaError(
                f"{self.name!r} is {str(labels[unseen][0])!r} at {table.describe_rows(unseen)}, a "
                f"level that was not fitted. The levels are {', '.join(self.levels[:40])}."
            )
        return np.where(codes < 0, np.nan, codes)


class Numeric:
    """A numeric factor, as an expression of values in SI. A level in decibels stays a level."""

    def __init__(self, label: str, table: Table) -> None:
        self.name, self.text = column_of(label), expression_of(label)
        if self.name:
            table.si(self.name)
            if table.units[self.name].decibel:
                self.text = f"10 * log10({self.text})"
        self.checked = Expression(_in_si_units(self.text, table))
        self.takes_si_logarithm = self.checked.text != self.text.strip()

    def evaluate(self, table: Table) -> np.ndarray:
        """Return the factor's value in each row."""
        return self.checked.evaluate(table)[0]

    def scale(self, table: Table) -> float | None:
        """Return the factor in SI over the factor in the units as read, if that is constant."""
        names = self.checked.names
        if self.name and not table.units[self.name].decibel:
            return table.units[self.name].scale
        if "[" in self.checked.text or not all(name in table.numeric for name in names):
            return None
        value = self.evaluate(table)
        try:
            plain = self.checked.evaluate_plain({name: table[name] for name in names})
        except BayesdaError:  # A fluid's property has no value without units.
            return None
        with np.errstate(all="ignore"):
            ratio = float(np.abs(value).max() / np.abs(plain).max())
            same = np.allclose(value, ratio * plain, rtol=1e-9, atol=0)
        return ratio if same else None


def _in_si_units(text: str, table: Table) -> str:
    """Divide the argument of each logarithm by its SI unit."""
    for position, token in reversed(list(enumerate(tokenise(text)))):
        if token.kind != "call" or token.text not in _LOGARITHMS:
            continue
        tokens = tokenise(text)
        start, end = tokens[position + 1].end, tokens[closing(tokens, position + 1)].start
        if dimension := Expression(text[start:end]).compute(table).dimension:
            text = f"{text[:start]}({text[start:end]}) / 1 [{dimension.si_unit}]{text[end:]}"
    return text


class Design:
    """The columns of a formula, with the levels that a table has."""

    def __init__(self, formula: Formula, table: Table) -> None:
        self.factors: dict[str, Category | Numeric] = {}
        for label in formula.factors:
            name = column_of(label)
            if name and (is_declared_category(label) or name not in table.units):
                self.factors[label] = Category(name, table)
            else:
                self.factors[label] = Numeric(label, table)
        levels = {k: len(f.levels) for k, f in self.factors.items() if isinstance(f, Category)}
        for label, count in levels.items():
            if count == 1 or count >= len(table):
                how = "only one level" if count == 1 else "a different level in every row"
                raise BayesdaError(
                    f"The category {label!r} has {how}, so its effect cannot be fitted. Remove it "
                    "from the formula, or if it should be a number, correct its cells."
                )
        self.columns = formula.columns(levels)
        self.labels = [self._label(column) for column in self.columns]

    def _label(self, column: Column) -> str:
        parts = []
        for label, level in column:
            factor = self.factors[label]
            if isinstance(factor, Category):
                parts.append(f"{factor.name}[{factor.levels[level or 0]}]")
            else:
                parts.append(factor.name or label)
        return ":".join(parts) or "(Intercept)"

    def matrix(self, table: Table) -> np.ndarray:
        """Return the design in SI. A row in which a factor is missing or undefined is NaN."""
        values = {label: factor.evaluate(table) for label, factor in self.factors.items()}
        matrix = np.ones((len(table), len(self.columns)), order="F")
        with np.errstate(all="ignore"):
            for j, column in enumerate(self.columns):
                for label, level in column:
                    matrix[:, j] *= values[label] if level is None else values[label] == level
        for value in values.values():
            matrix[~np.isfinite(value)] = np.nan
        return matrix

    def to_sympy(self, table: Table) -> list[Any]:
        """Return each column of `matrix` as a SymPy expression, as `Expression.to_sympy` does."""
        import sympy

        def piece(label: str, level: int | None) -> Any:
            factor = self.factors[label]
            if isinstance(factor, Numeric):
                return factor.checked.to_sympy(table)
            text = enclosed(factor.levels[level or 0], "'")
            return Expression(f"{quoted(factor.name)} == {text}").to_sympy(table)

        return [sympy.Mul(*(piece(*part) for part in column)) for column in self.columns]

    def require_defined(self, table: Table) -> None:
        """Refuse rows in which a factor cannot be computed."""
        for label, factor in self.factors.items():
            if (wrong := ~np.isfinite(factor.evaluate(table))).any():
                raise BayesdaError(
                    f"{label!r} is undefined at {table.describe_rows(wrong)}, as the logarithm of "
                    "zero is. Drop those rows, or write the term another way."
                )

    def scales(self, table: Table) -> np.ndarray:
        """Return the size in SI of one unit of each column, in the units as read."""
        sizes = {
            label: isinstance(factor, Numeric) and factor.scale(table)
            for label, factor in self.factors.items()
        }
        return np.array([np.prod([sizes[k] or 1.0 for k, _ in c]) for c in self.columns])
