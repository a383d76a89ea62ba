"""A found form as a SymPy expression, in columns or in dimensionless groups, and as a model."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy

from bayesda.data.units import Unit
from bayesda.dimensions.groups import pi_groups
from bayesda.dimensions.matrix import row_reduce
from bayesda.formula.conversion import Conversion
from bayesda.formula.expression import Expression
from bayesda.formula.printing import PRINTERS
from bayesda.formula.tree import Node, number, significant
from bayesda.studies.discover.forms import BRACKET, TOP, LawForm
from bayesda.studies.discover.lattice import SimpleNumber
from bayesda.studies.discover.measurements import Variables


class Part(NamedTuple):
    """The coefficient and the powers of the columns in one term, as it is written."""

    term: int
    size: Any
    shares: np.ndarray  # By node, the power of the form's coefficient in `size`.
    exponents: np.ndarray

    def times(self, other: "Part") -> "Part":
        """Return the product of two parts."""
        shares, exponents = self.shares + other.shares, self.exponents + other.exponents
        return Part(self.term, self.size * other.size, shares.round(12), exponents)

    def to_the(self, power: Any) -> "Part":
        """Return a power of the part."""
        size, times = self.size**power if self.shares.any() else self.size, float(power)
        return Part(self.term, size, times * self.shares, times * self.exponents)


_Written = tuple[Any, list[Part]]


class Writer:
    """Writes one form, whose `named` coefficients are simple constants."""

    def __init__(
        self, variables: Variables, form: LawForm, named: Mapping[int, SimpleNumber]
    ) -> None:
        self.variables, self.form, self.named = variables, form, named
        self.response = sympy.Symbol(variables.response)
        self.columns = [Expression(text).to_sympy() for text in variables.spellings]
        self.logs = variables.data.log_coefficients(form)
        self._one = Part(TOP, sympy.S.One, 0 * self.logs, 0 * variables.data.centre)
        self._written, parts = self._sum(TOP, self.product, tidy=True)
        #: The terms of `expression` that have a coefficient.
        self.parts = sorted((p for p in parts if p.shares.any()), key=lambda part: part.term)

    @cached_property
    def expression(self) -> Any:
        """The right-hand side, in SI."""
        written = self._written
        real = {symbol: sympy.Symbol(symbol.name, real=True) for symbol in written.free_symbols}
        if written.has(sympy.Abs):  # SymPy drops it from abs(x)**2 only if x is declared real.
            return written.xreplace(real).xreplace({new: old for old, new in real.items()})
        return written

    def product(self, exponents: np.ndarray) -> Any:
        """Return a product of powers of the columns."""
        return _product(self.columns, exponents)

    def base(self, factor: int) -> str:
        """Return a factor without its power, as text."""
        return self.text(_outer(self.form.kinds[factor], self._sum(factor, self.product, True)[0]))

    def _part(self, term: int) -> Part:
        shares = np.eye(len(self.logs))[term]
        return Part(term, self._coefficient(term), shares, self.form.numbers[term, 1:])

    def _coefficient(self, term: int) -> Any:
        if (constant := self.named.get(term)) is None:
            return sympy.exp(sympy.Float(self.logs[term]))
        base = sympy.Rational(constant.ratio) * sympy.pi**constant.pi_power
        return base ** sympy.Rational(constant.root)

    def _sum(self, parent: int, write: Callable, tidy: bool, by: Part | None = None) -> _Written:
        """A sum, with each term multiplied by a part, and the parts that its terms then have."""
        terms = [
            self._term(term, write, tidy, by or self._one) for term in self.form.children(parent)
        ]
        return sympy.Add(*(term for term, _ in terms)), [p for _, parts in terms for p in parts]

    def _term(self, term: int, write: Callable, tidy: bool, by: Part) -> _Written:
        form, own = self.form, self._part(term).times(by)
        sign, factors = int(form.signs[term]), sympy.S.One
        parts: list[Part] = []
        for node in form.children(term):
            kind, power = form.kinds[node], _exponent(form.numbers[node, 0])
            if kind == BRACKET:
                own, base, inner = self._bracket(node, own, write, tidy)
                if power == 1 and sign == form.signs[form.children(node)].min() == -1:
                    sign, base = 1, -base
            else:
                argument, inner = self._sum(node, write, tidy)
                base = _outer(kind, argument) ** power
            factors, parts = factors * base, parts + inner
        # A fitted number absorbs any π.
        size = own.size.evalf() if own.size.has(sympy.Float) else own.size
        return sympy.Mul(sign * size, write(own.exponents), factors), [own, *parts]

    def _bracket(
        self, node: int, own: Part, write: Callable, tidy: bool
    ) -> tuple[Part, Any, list[Part]]:
        """A bracket reads best with its denominators cleared, or with all else moved inside.

        Returns what is left of its term's `own` part, the bracket with its power, and its parts.
        """
        form, one = self.form, self._one
        inner, power = form.children(node), _exponent(form.numbers[node, 0])
        moves = [one]
        if power.is_Rational:
            cleared = -form.numbers[inner, 1:].min(axis=0).clip(max=0) * tidy
            whole = own.to_the(1 / power)._replace(exponents=tidy * own.exponents / float(power))
            moves += [p._replace(exponents=cleared) for p in (one, self._part(inner[0]).to_the(-1))]
            moves += [whole, one._replace(exponents=whole.exponents)]
        is_lone = power == 1 and len(form.children(form.parents[node])) == 1
        ways = []
        for inside in moves:
            rest, parts = self._sum(node, write, tidy, inside)
            bracket = (inside.size * write(inside.exponents) + rest) ** power
            outside = own.times(inside.to_the(-power))
            front = outside.size * write(outside.exponents)
            # SymPy multiplies a number into a lone bracket, and the parts would not show that.
            rank = _clutter(front * bracket), is_lone and front.is_Number and outside.shares.any()
            ways.append((rank, (outside, bracket, [inside, *parts])))
        return min(ways, key=lambda way: way[0])[1]

    def in_groups(self) -> list[tuple[Any, Any]]:
        """Return the law between dimensionless groups, then what each stands for, as equations.

        Nothing, unless a group is familiar or the law has several terms with units.
        """
        variables, data, form = self.variables, self.variables.data, self.form
        if data.shortfall(form).any() or not data.dimensions.any():
            return []
        if form.numbers[:, 1:][:, [not column.is_Atom for column in self.columns]].any():
            return []
        first, *rest = groups = pi_groups(variables.table, variables.response, variables.predictors)
        powers = [[group.exponents.get(n, 0) for n in variables.labels] for group in groups]
        own, *table = np.array(powers, dtype=float)
        names = [(group.name or "").removesuffix(" number").replace(" ", "_") for group in groups]
        labels = list(map(sympy.Symbol, names))
        left = self.response * self.product(own)
        legend = {labels[0]: left} if first.name else {}

        def write(exponents: np.ndarray) -> Any:
            exponents = exponents + own * (np.abs(data.dimensions @ exponents) > 1e-6).any()
            if not np.abs(exponents[data.dimensions.any(axis=0)]).round(9).any():
                return self.product(exponents)
            powers = np.linalg.lstsq(np.transpose(table), exponents)[0]
            used = np.flatnonzero(np.abs(powers) > 1e-9)
            if all(rest[i].name for i in used):
                legend.update({labels[1 + i]: self.product(table[i]) for i in used})
                return _product(labels[1:], powers)
            known = {value: label for label, value in legend.items()}
            label = known.get(self.product(exponents), sympy.Symbol(f"Pi{len(legend)}"))
            legend[label] = self.product(exponents)
            return label

        equation = labels[0] if first.name else left, self._sum(TOP, write, tidy=False)[0]
        if not rest or (set(legend).isdisjoint(labels) and len(form.terms) == 1):
            return []
        return [equation, *legend.items()]

    def write(self, equations: Sequence[tuple[Any, Any]], format: str = "text") -> str:
        """Return the first equation as ``"text"`` or ``"latex"``, and the rest as its key."""
        lines = []
        for left, right in equations:
            if left == self.response:
                side = self._tree(right, self._units[left.name])
                lines.append(self._printer(format).equation(left.name, side))
            else:
                lines.append(f"{self.text(left, format)} = {self.text(right, format)}")
        if format == "latex" or len(lines) < 2:
            return r", \quad ".join(lines)
        return f"{lines[0]}, where {', '.join(lines[1:])}"

    def text(self, expression: Any, format: str = "text") -> str:
        """Return an expression's value in SI, as text."""
        return self._printer(format).write(self._tree(expression))

    def _printer(self, format: str) -> Any:
        return PRINTERS[format](self.variables.table, self._units)

    def _tree(self, expression: Any, unit: Unit | None = None) -> Node:
        order = list(self.variables.table.units)
        return _rounded(Conversion(self._units, order).tree(expression, unit), self._digits)

    @cached_property
    def _digits(self) -> int:
        """Enough that rounding the numbers is lost in the scatter."""
        values = self.variables.data.values(self.form, 500)
        leverage = np.abs(values.pulls).mean(axis=2).max() / np.abs(values.total).mean()
        leverage *= 1 + np.abs(self.variables.data.centre * self.form.open[:, 1:]).max()
        return int(np.clip(np.ceil(1 + np.log10(leverage / self.form.scale)), 4, 8))

    @cached_property
    def _units(self) -> dict[str, Unit]:
        """Laws are written in SI, but a level stays in decibels."""
        units = self.variables.table.units
        return {name: unit if unit.decibel else Unit() for name, unit in units.items()}

    def with_parameters(self) -> tuple[str, dict[str, str]]:
        """Return a formula for `Correlation`, and a rough value for each of its parameters.

        A product under a fitted power is first divided by its typical value.
        """
        form, variables, data = self.form, self.variables, self.variables.data
        owners, moves = data.directions(form)
        parameters: dict[str, str] = {}

        def unit(powers: np.ndarray) -> str:
            return variables.dimension(powers).si_unit if powers.round(6).any() else ""

        def parameter(name: str, value: float, unit: str = "") -> str:
            while name in variables.table:
                name += "_"
            parameters[name] = f"{value:.8g} {unit}".strip()
            return name

        def powers(exponents: np.ndarray) -> list[str]:
            pairs = zip(variables.spellings, map(_exponent, exponents), strict=True)
            return [text if power == 1 else f"{text}^({power})" for text, power in pairs if power]

        def term(node: int) -> str:
            place, exponents, log = form.terms.index(node), form.numbers[node, 1:], self.logs[node]
            own, parts = moves[owners == node, 1:], []
            projector = [[Fraction(x).limit_denominator(10**6) for x in row] for row in own.T @ own]
            for index, (group, pivot) in enumerate(zip(*row_reduce(projector), strict=True)):
                group, power = group.astype(float), exponents[pivot]
                typical = significant(np.exp(group @ data.centre), 2)
                exponents, log = exponents - power * group, log + power * np.log(typical)
                over = f"{typical} [{unit(data.dimensions @ group)}]".removesuffix(" []")
                name = parameter(f"b{place}_{index}", power)
                parts.append(f"({' * '.join(powers(group))} / {over})^{name}")
            for factor in form.children(node):
                power = form.numbers[factor, 0]
                power = parameter(f"p{factor}", power) if form.free[factor, 0] else _exponent(power)
                base = form.kinds[factor].format(f"({total(factor)})")
                parts.append(f"({base})" if power == 1 else f"({base})^({power})")
            if node in self.named and form.parents[node] != TOP:
                size = str(self._coefficient(node))
            else:
                lacking = data.target * (form.parents[node] == TOP) - data.dimensions @ exponents
                size = parameter(f"c{place}", np.exp(log), unit(lacking))
            text = " * ".join([size, *powers(exponents), *parts])
            return text if form.signs[node] > 0 else f"-{text}"

        def total(parent: int) -> str:
            return " + ".join(map(term, form.children(parent)))

        return total(TOP), parameters


def _outer(kind: str, argument: Any) -> Any:
    return Expression(kind.format("u")).to_sympy().xreplace({sympy.Symbol("u"): argument})


def _clutter(expression: Any) -> tuple[int, int]:
    nodes = list(sympy.preorder_traversal(expression))
    fractions = sum(node.is_Pow and not node.exp.is_Integer for node in nodes)
    divisors = [node.base for node in nodes if node.is_Pow and node.exp == -1]
    fractions += 2 * sum(part.exp.is_negative for d in divisors for part in d.atoms(sympy.Pow))
    return sum(node.is_Float for node in nodes), expression.count_ops() + fractions


def _rounded(node: Node, digits: int) -> Node:
    if node.fitted:
        return number(significant(node.value, digits))
    return node._replace(children=tuple(_rounded(child, digits) for child in node.children))


def _exponent(value: float) -> Any:
    simple = Fraction(value).limit_denominator(60)
    return sympy.Rational(simple) if abs(simple - value) < 1e-7 else sympy.Float(value)


def _product(symbols: Sequence[Any], exponents: np.ndarray) -> Any:
    """A product of powers, with those of one denominator or one fitted part under one power."""
    roots, product = defaultdict(list), sympy.S.One
    for symbol, power in zip(symbols, map(_exponent, exponents), strict=True):
        part = power.q if power.is_Rational else round(abs(float(power) - round(float(power))), 7)
        roots[part].append((symbol, power))
    for part, powers in roots.items():
        outer = 1 if any(power > 0 for _, power in powers) else -1
        outer *= sympy.Rational(1, part) if part >= 1 else min(abs(power) for _, power in powers)
        inside = sympy.S.One
        for symbol, power in powers:
            times = power / outer if part >= 1 else 1 - 2 * bool((power - outer + 1e-6) % 1 > 2e-6)
            inside *= symbol**times
            product *= symbol ** round(float(power - times * outer))
        product *= inside**outer if len(powers) > 1 else symbol ** (times * outer)
    return product
