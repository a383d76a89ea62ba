"""A found law as a SymPy expression, in the table's columns or in dimensionless groups."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from bayesda.data.units import Unit
from bayesda.dimensions.groups import PiGroups, pi_groups
from bayesda.formula.conversion import Conversion
from bayesda.formula.expression import Expression
from bayesda.formula.printing import PRINTERS, Text
from bayesda.formula.tree import Node, number, significant
from bayesda.studies.discover.constants import Coefficients
from bayesda.studies.discover.evidence import Scored
from bayesda.studies.discover.factors import Factor
from bayesda.studies.discover.setting import Setting

_DIGITS = 4


class Writer:
    """Writes the laws of one setting."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.response = sympy.Symbol(setting.model.response)
        spellings = setting.spellings[: len(setting.names)]
        self.columns = [Expression(text).to_sympy() for text in spellings]

    def expression(self, scored: Scored) -> Any:
        """The law's right-hand side, with whichever common factor makes it shortest."""
        law = scored.law
        rows = law.exponents
        nearest_zero = np.take_along_axis(rows, np.abs(rows).argmin(axis=0)[None], axis=0)[0]
        shared = np.where(np.abs(np.sign(rows).sum(axis=0)) == len(law), nearest_zero, 0)
        commons = [rows[scored.lead], shared, None] if law.simple or len(law) == 1 else [None]
        forms = [
            self._assemble(
                scored,
                None if common is None else _product(self.columns, common),
                [
                    _product(self.columns, law.power * (row - (0 if common is None else common)))
                    for row in rows
                ],
            )
            for common in commons
        ]
        if all(len(form.atoms(sympy.Float)) > 1 for form in forms):
            forms = forms[-1:]  # Arbitrary coefficients read best term by term.
        shortest = min(forms, key=lambda form: (len(form.atoms(sympy.Float)), form.count_ops()))
        return _drop_needless_abs(shortest)

    def in_groups(self, scored: Scored) -> list[tuple[Any, Any]]:
        """The law between dimensionless groups, then what each group stands for, as equations.

        Nothing, unless a group is familiar or the law is a sum of quantities with units.
        """
        law, problem = scored.law, self.setting.problem
        if not problem.constrained or not problem.basis.size or problem.pure.all():
            return []
        if not all(column.is_Atom for column in self.columns):  # The sizes of signed columns.
            return []
        first, *rest = self._groups
        names = self.setting.names
        own, *table = (
            np.array([float(g.exponents.get(n, 0)) for n in names]) for g in self._groups
        )
        labels = [
            sympy.Symbol((g.name or "").removesuffix(" number").replace(" ", "_"))
            for g in self._groups
        ]
        left = self.response * _product(self.columns, own)
        legend = {labels[0]: left} if first.name else {}
        pieces = []
        for index, row in enumerate(law.power * (law.exponents + own)):
            powers = np.linalg.lstsq(np.transpose(table), row)[0]
            used = np.flatnonzero(np.abs(powers) > 1e-9)
            if all(rest[i].name for i in used):
                legend |= {labels[1 + i]: _product(self.columns, table[i]) for i in used}
                pieces.append(_product(labels[1:], powers))
            else:
                pieces.append(sympy.Symbol(f"Pi{index}"))
                legend[pieces[-1]] = _product(self.columns, row)
        familiar = not set(legend).isdisjoint(labels)
        if not familiar and len(law) == 1:
            return []
        equation = (labels[0] if first.name else left, self._assemble(scored, None, pieces))
        return [equation, *legend.items()]

    def write(self, equations: Sequence[tuple[Any, Any]], format: str) -> str:
        """The first equation, rounded, as ``"text"`` or ``"latex"``, and the rest as its key."""
        printer, response = PRINTERS[format](self.setting.table, self._units), self.response.name
        lines = [
            printer.equation(response, self._tree(right, self._units[response]))
            if left == self.response
            else f"{printer.write(self._tree(left))} = {printer.write(self._tree(right))}"
            for left, right in equations
        ]
        if format == "latex" or len(lines) < 2:
            return r", \quad ".join(lines)
        return f"{lines[0]}, where {', '.join(lines[1:])}"

    def text(self, formula: Any) -> str:
        """A formula's value in SI, as text."""
        return Text(self.setting.table, self._units).write(self._tree(formula))

    def monomial(self, exponents: np.ndarray) -> str:
        """A product of powers of the positive columns, as text."""
        return self.text(_product(self.columns, exponents))

    def _tree(self, formula: Any, unit: Unit | None = None) -> Node:
        order = list(self.setting.table.units)
        return _rounded(Conversion(self._units, order).tree(formula, unit))

    @cached_property
    def _units(self) -> dict[str, Unit]:
        """Laws are written in SI, but a level stays in decibels."""
        units = self.setting.table.units
        return {name: unit if unit.decibel else Unit() for name, unit in units.items()}

    @cached_property
    def _groups(self) -> PiGroups:
        return pi_groups(self.setting.table, self.setting.model.response, self.setting.names)

    def _assemble(self, scored: Scored, common: Any, pieces: Sequence[Any]) -> Any:
        """``common * (sum of pieces)**(1/m)``, with the law's signs, coefficients and factors.

        The lead coefficient goes outside with a `common` factor, and otherwise into each term.
        """
        law, power = scored.law, _exponent(scored.law.power)
        each = np.eye(len(law))
        outside = each[scored.lead] * (common is not None)
        outer = _coefficient(scored.coefficients, outside) * (1 if common is None else common)
        numbers = [_coefficient(scored.coefficients, law.power * (row - outside)) for row in each]
        flip, signs = self.setting.signs(law)
        parts = zip(signs.tolist(), numbers, map(self._factor, law.factors), pieces, strict=True)
        total = sympy.Add(*(sympy.Mul(*part) for part in parts))
        return sympy.Mul(flip, outer, self._factor(law.multiplier), total ** (1 / power))

    def _factor(self, factor: Factor | None) -> Any:
        return Expression(factor.text(self.setting.spellings) if factor else "1").to_sympy()


def _rounded(node: Node) -> Node:
    if node.fitted:
        return number(significant(node.value, _DIGITS))
    return node._replace(children=tuple(map(_rounded, node.children)))


def _exponent(value: float) -> Any:
    simple = Fraction(value).limit_denominator(60)
    return sympy.Rational(simple) if abs(simple - value) < 1e-9 else sympy.Float(value)


def _product(symbols: Sequence[Any], exponents: np.ndarray) -> Any:
    """A product of powers, with those of one denominator under one root."""
    roots = defaultdict(list)
    for symbol, power in zip(symbols, map(_exponent, exponents), strict=True):
        roots[power.as_numer_denom()[1]].append((symbol, power))
    product = sympy.S.One
    for root, powers in roots.items():
        outer = (1 if any(power > 0 for _, power in powers) else -1) / root
        if len(powers) == 1:
            outer = 1
        product *= sympy.Mul(*(symbol ** (power / outer) for symbol, power in powers)) ** outer
    return product


def _coefficient(coefficients: Coefficients, weights: np.ndarray) -> Any:
    """``exp(weights @ log c)``, exactly if it is made of named constants."""
    powers = np.linalg.solve(coefficients.change.T, weights)
    value = sympy.S.One
    for constant, power in zip(coefficients.named, powers, strict=True):
        if abs(power) > 1e-9:
            if constant is None:
                return sympy.exp(sympy.Float(powers @ coefficients.values))
            base = sympy.Rational(constant.ratio) * sympy.pi**constant.pi_power
            value *= base ** _exponent(constant.root * power)
    return value


def _drop_needless_abs(formula: Any) -> Any:
    """Write ``abs(x)**2`` as ``x**2``, which SymPy does only for symbols declared real."""
    if not formula.has(sympy.Abs):
        return formula
    real = {symbol: sympy.Symbol(symbol.name, real=True) for symbol in formula.free_symbols}
    return formula.xreplace(real).xreplace({new: old for old, new in real.items()})
