"""From a SymPy expression in SI to a tree in chosen units, ordered for reading."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from bayesda.data.units import Unit
from bayesda.errors import BayesdaError
from bayesda.formula.functions import FUNCTIONS
from bayesda.formula.tree import Node, number, product, significant, split, total

_DIGITS = 12  # Of a conversion factor.
_NAMES = {function.sympy or function.name: function.name for function in FUNCTIONS.values()}


class _Scaled(NamedTuple):
    """The value in SI is ``scale * node``. The scale moves outward until a number takes it in."""

    node: Node
    scale: float = 1.0


class Conversion:
    """Rewrites expressions for columns in some units. A Float is a fitted number.

    Factors follow the `order` of the names. So do terms, unless their sum was left unevaluated.
    """

    def __init__(self, units: Mapping[str, Unit], order: Sequence[str]) -> None:
        self.units, self.ranks = units, {name: rank for rank, name in enumerate(order)}

    def tree(self, expression: Any, unit: Unit | None = None) -> Node:
        """Return an expression's value in SI, or in a unit."""
        unit = unit or Unit()
        node, scale = self._convert(expression)
        node = _times(node, scale / unit.scale)
        if unit.decibel:
            return product(number(10), Node("log10", (node,)))
        return total(node, _given(-unit.offset / unit.scale)) if unit.offset else node

    def _convert(self, expression: Any) -> _Scaled:
        parts = expression.args
        if expression.is_Symbol:
            return self._symbol(expression.name)
        if expression.is_Number or expression in (sympy.true, sympy.false):
            value = expression if expression.is_Number else bool(expression)
            return _Scaled(number(value, expression.is_Float))
        if expression in (sympy.pi, sympy.E):
            return _Scaled(Node("pi") if expression == sympy.pi else Node("exp", (number(1),)))
        if expression.is_Add:
            return self._sum(expression)
        if expression.is_Mul:
            return self._product(list(parts))
        if expression.is_Pow and expression.exp.is_Number:
            (base, scale), exponent = self._convert(expression.base), self.tree(expression.exp)
            if expression.base.is_Mul and split(base)[0].value != 1:  # Its number takes the scale.
                base, scale = _times(base, scale), 1.0
            return _Scaled(Node("^", (base, exponent)), scale**exponent.value)
        if expression.is_Pow:
            return _Scaled(Node("^", tuple(map(self.tree, parts))))
        if expression.is_Relational:
            return _Scaled(Node(expression.rel_op, self._sides(*parts)))
        if isinstance(expression, sympy.ITE):
            return self._convert(expression.to_nnf())
        if isinstance(expression, sympy.And | sympy.Or | sympy.Not):
            return _Scaled(Node(type(expression).__name__.lower(), tuple(map(self.tree, parts))))
        if isinstance(expression, sympy.Piecewise):
            if [piece.expr for piece in parts] == [0, 1]:  # SymPy turns an inequation round.
                return _Scaled(Node("where", (self.tree(~parts[0].cond), number(1), number(0))))
            (*values, node), scale = self._alike([piece.expr for piece in parts])
            for value, piece in reversed(list(zip(values, parts, strict=False))):
                node = Node("where", (self.tree(piece.cond), value, node))
            return _Scaled(node, scale)
        return self._call(expression)

    def _product(self, parts: list[Any]) -> _Scaled:
        growth = next((part for part in parts if isinstance(part, sympy.exp)), None)
        if growth and parts[0].is_Float and not 1e-100 < abs(parts[0]) < 1e100:
            # In a law such as c * exp(k * year), neither factor alone fits in floating point.
            argument = sympy.log(abs(parts[0])) + growth.exp
            parts[parts.index(growth)] = sympy.exp(argument, evaluate=False)
            parts[0] = sympy.sign(parts[0])
        roots = [part for part in parts if part.is_Pow and part.base.is_Number and part.is_number]
        if len(roots) > 1:  # SymPy splits the root of a number into the roots of its primes.
            parts = [part for part in parts if part not in roots]
            parts.append(sympy.Rational(math.prod(map(float, roots))))
        factors = [self._convert(part) for part in parts]
        nodes = sorted((factor.node for factor in factors), key=self._factor_place)
        return _Scaled(product(*nodes), math.prod(factor.scale for factor in factors))

    def _symbol(self, name: str) -> _Scaled:
        if name not in self.units and name not in self.ranks and name.startswith("'"):
            return _Scaled(Node("text", text=name[1:-1]))
        node, unit = Node("name", text=name), self.units.get(name, Unit())
        if unit.decibel:
            node = Node("^", (number(10), product(number(0.1), node)))
        return _Scaled(total(node, _given(unit.offset / unit.scale)), unit.scale)

    def _call(self, expression: Any) -> _Scaled:
        name = _NAMES.get(type(expression).__name__)
        if name is None:
            raise BayesdaError(f"{expression} cannot be written as a formula. Use `expression`.")
        if name in ("abs", "min", "max"):
            nodes, scale = self._alike(expression.args)
            return _Scaled(Node(name, tuple(sorted(nodes, key=lambda n: n.is_number))), scale)
        unit = self._unit(expression.args[0])
        if name.startswith("log") and unit and unit.decibel:  # A level is a logarithm already.
            level = Node("name", text=expression.args[0].name)
            origin = _given(10 * math.log10(unit.scale))
            return _Scaled(total(level, origin), float(FUNCTIONS[name].numpy(10)) / 10)
        return _Scaled(Node(name, tuple(map(self.tree, expression.args))))

    def _unit(self, expression: Any) -> Unit | None:
        return self.units.get(expression.name) if expression.is_Symbol else None

    def _sides(self, left: Any, right: Any) -> tuple[Node, ...]:
        """Return what is compared, with a number in the unit of the column that it meets."""
        for column, limit, order in ((left, right, 1), (right, left, -1)):
            if (unit := self._unit(column)) and limit.is_Number:
                # Adding the offset first keeps 32 degF from coming out as 1e-14 degC.
                origin = significant(unit.offset / unit.scale, _DIGITS)
                value = unit.from_si(np.float64(limit))
                value = significant(value + origin, _DIGITS + 1) - origin
                if math.isfinite(value):
                    bound = _given(value)._replace(fitted=bool(limit.is_Float))
                    return (Node("name", text=column.name), bound)[::order]
        sides = self._alike([left, right])[0]
        return tuple(sorted(sides, key=lambda side: side.kind == "text"))

    def _alike(self, expressions: Sequence[Any]) -> tuple[list[Node], float]:
        """Put values of one dimension on one scale."""
        parts = [self._convert(expression) for expression in expressions]
        bare = [part for part in parts if not (part.node.is_number or _absorbs(part.node))]
        scale = min(bare, key=lambda part: self._ranks(part.node)).scale if bare else 1.0
        return [_times(part.node, part.scale / scale) for part in parts], scale

    def _sum(self, expression: Any) -> _Scaled:
        terms, scale = self._alike(expression.args)
        if expression.args == sympy.Add(*expression.args).args:
            terms.sort(key=self._term_place)
        for place, term in enumerate(terms):
            front, rest = split(term)
            if not front.fitted and [factor.kind for factor in rest] == ["+"]:  # Offsets cancel.
                terms[place] = total(*(product(front, inner) for inner in rest[0].children))
        return _Scaled(total(*terms), scale)

    def _ranks(self, node: Node) -> list[int]:
        return [self.ranks.get(n.text, len(self.ranks)) for n in node.walk() if n.kind == "name"]

    def _factor_place(self, node: Node) -> tuple[bool, list[int]]:
        """Constants come first, then powers of columns, then the rest."""
        base, ranks = node.children[0] if node.kind == "^" else node, self._ranks(node)
        return len(ranks) > 1 or (bool(ranks) and base.kind in FUNCTIONS), ranks

    def _term_place(self, node: Node) -> tuple[bool, bool, int, list[int]]:
        """An intercept or a 1 comes first, and other given numbers and subtractions last."""
        front, ranks = split(node)[0], self._ranks(node)
        subtracted = front.value < 0 and not front.fitted
        is_given = node.is_number and not (node.fitted or node.value == 1)
        return subtracted, is_given, len(ranks), ranks


def _given(value: float) -> Node:
    return number(significant(value, _DIGITS))


def _absorbs(node: Node) -> bool:
    """Whether a node has fitted numbers that can take in a factor."""
    if node.kind == "^":
        return node.children[1].is_number and _absorbs(node.children[0])
    if node.kind == "where":
        return any(map(_absorbs, node.children[1:]))
    if node.kind == "exp":
        terms = node.children[0].children if node.children[0].kind == "+" else node.children
        return any(term.fitted for term in terms)
    return node.fitted or (node.kind in ("+", "*") and any(map(_absorbs, node.children)))


def _times(node: Node, factor: float) -> Node:
    """Multiply by a positive factor: through the fitted numbers, if that can be done."""
    if significant(factor, _DIGITS) == 1:
        return node
    front, rest = split(node)
    inner = next(filter(_absorbs, rest), None)
    if front.fitted or inner is None:
        front = product(front, number(factor))
        return product(front if front.fitted else _given(front.value), *rest)
    first, *others = inner.children
    if inner.kind == "+":
        changed = total(*(_times(term, factor) for term in inner.children))
    elif inner.kind == "where":
        changed = Node("where", (first, *(_times(branch, factor) for branch in others)))
    elif inner.kind == "exp":
        changed = Node("exp", (total(first, number(math.log(factor))),))
    else:
        changed = Node("^", (_times(first, factor ** (1 / others[0].value)), *others))
    return product(front, *(changed if part is inner else part for part in rest))
