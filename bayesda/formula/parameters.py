"""What a formula says of its free parameters: their units, their sizes, and which are linear.

Terms that are added must be alike, and a function's argument must be like 1. Those equations are
linear in the logarithms. Solving them makes each parameter like a product of powers of the data,
which gives both its unit and its natural size.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy

from bayesda.data.dimension import BASES, ordered
from bayesda.data.table import Table
from bayesda.data.units import Unit, unit_words
from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.formula.fluids import PROPERTIES
from bayesda.formula.functions import FUNCTIONS
from bayesda.formula.symbolic import exact, to_sympy
from bayesda.formula.tokens import enclosed, quoted
from bayesda.formula.tree import ARITHMETIC, COMPARISONS, Node, number

type Powers = dict[Any, Any]
"""A product, as the power of each factor. A power is a SymPy expression in the parameters."""

_ROOTS = {"sqrt": sympy.S.Half, "cbrt": sympy.Rational(1, 3), "abs": 1}
_MARKS = {sympy.Add: "+", sympy.Mul: "*", sympy.Pow: "^"}
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "negate": 2, "^": 3}


def named(text: str) -> Node:
    """Make a leaf for a name."""
    return Node("name", text=text)


def names(node: Node) -> list[str]:
    """Return the names in a tree, in order and with repeats."""
    return [part.text for part in node.walk() if part.kind == "name"]


def substituted(node: Node, trees: Mapping[str, Node]) -> Node:
    """Return a tree with others in place of some of its names."""
    if node.kind == "name":
        return trees.get(node.text, node)
    return node._replace(children=tuple(substituted(child, trees) for child in node.children))


def factor_of(node: Node, name: str) -> Node | None:
    """Return what a name is multiplied by, or None if the tree is not linear in it."""
    has = [name in names(child) for child in node.children]
    if not any(has):
        return number(node == named(name))
    kept = {"+": [], "-": [], "*": [int(has[0])], "/": [1], "where": [0]}.get(node.kind)
    if kept is None or any(has[place] for place in kept):
        return None
    parts = [c if i in kept else factor_of(c, name) for i, c in enumerate(node.children)]
    return None if None in parts else Node(node.kind, tuple(filter(None, parts)))


class Form:
    """A formula in parameters, the response and `operands`, the parts that the data alone fix.

    `given` holds each parameter's unit, or None where that is to be worked out.
    """

    def __init__(
        self, formula: Expression, response: str, given: Mapping[str, Unit | None], table: Table
    ) -> None:
        self.formula, self.response, self.given, self.table = formula, response, given, table
        self.operands: dict[str, Expression] = {}
        self._units = {named(response): table.units[response]}
        self.tree = self._reduce(formula.tree)
        #: What each parameter is like.
        self.sizes: dict[str, Powers] = {name: {named(name): 1} for name in given}
        self._equate(self.tree, named(response))
        for name, unit in given.items():
            if unit is not None:
                quantity = Node("number", value=1.0, unit=unit.text or "-")
                self._units[quantity] = unit
                self._equate(named(name), quantity)
        #: The parameters whose units nothing fixes. They are taken to be plain numbers.
        self.unfixed = [name for name in given if named(name) in self.sizes[name]]
        for name in self.unfixed:
            self._equate(named(name), number(1))

    def _reduce(self, node: Node) -> Node:
        is_fixed = not {self.response, *self.given} & set(names(node))
        if is_fixed and node.kind not in ("*", "/", "^", "negate", "pi", *_ROOTS):
            key = _written(node, quoted, 4)
            value = (operand := Expression(key)).compute(self.table)
            if value.exact is not None:
                return number(value.si)
            self.operands[key] = operand
            self._units[named(key)] = value.unit or Unit.si(value.dimension)
            return named(key)
        if node.kind in PROPERTIES:
            raise BayesdaError(f"{node.kind} can take only columns and constants, not unknowns.")
        children = tuple(map(self._reduce, node.children))
        if node.kind == "negate":
            return Node("*", (number(-1), *children))
        return node._replace(children=children)

    def _size(self, node: Node) -> Powers:
        """Return what a node is like, having equated whatever must be alike within it."""
        kind, children = node.kind, node.children
        if not children:
            return {} if node in map(number, (-1, 0, 1)) else {node: 1}
        if kind in ("*", "/"):
            left, right = map(self._size, children)
            return _times(left, right, 1 if kind == "*" else -1)
        if kind in _ROOTS:
            return _times({}, self._size(children[0]), _ROOTS[kind])
        if kind == "^" and all(
            part.text in self.given or part.kind in ("+", "-", "*", "/", "number")
            for part in children[1].walk()
        ):
            self._equate(children[1], number(1))
            power = to_sympy(children[1])
            power = exact(float(power), 1e-6) if power.is_Rational else power
            return _times({}, self._size(children[0]), power)
        if kind in ("+", "-", "min", "max", "where", *COMPARISONS):
            if kind == "where":
                self._size(children[0])
            terms = [term for term in children[kind == "where" :] if term != number(0)]
            terms.sort(key=lambda term: len(self.given.keys() & names(term)))
            size = self._equate(*terms) if terms else {}
            return {} if kind in COMPARISONS else size
        for child in children:
            self._equate(child, number(1), within=kind)
        return {node: 1} if kind in ("^", "exp", "sinh", "cosh") else {}

    def _equate(self, *terms: Node, within: str = "") -> Powers:
        """Make some terms alike, by fixing a parameter for each if need be. Return the first's."""
        first, *others = map(self._size, terms)
        for term, other in zip(terms[1:], others, strict=True):
            gap = self._solved(_times(first, other, -1))
            if unknown := [name for name in self.given if named(name) in gap]:
                pivot = named(min(unknown, key=lambda n: not gap[named(n)].is_number))
                for name, size in self.sizes.items():
                    self.sizes[name] = _times(size, gap, -size.get(pivot, 0) / gap[pivot])
            elif self._dimension(gap):
                left, right = (_ratio(self._dimension(self._solved(s))) for s in (first, other))
                rival = f"{_written(term)!r:.100} has {right or 'none'}"
                raise BayesdaError(
                    f"The formula cannot balance: {_written(terms[0])!r:.100} has "
                    f"{f'the dimension {left}' if left else 'no dimension'}, but "
                    f"{f'{within} needs a plain number' if within else rival}. Multiply by a "
                    "parameter, give numbers their units as in '0.5 [m/s]', or add constants."
                )
        return first

    def _solved(self, size: Powers) -> Powers:
        solved: Powers = {}
        for node, power in size.items():
            solved = _times(solved, self.sizes.get(node.text, {node: 1}), power)
        return solved

    def _dimension(self, size: Powers) -> Powers:
        total: Powers = {}
        for node in size.keys() & self._units.keys():
            total = _times(total, dict(self._units[node].dimension), size[node])
        return {BASES.get(base, (base,))[0]: total[base] for base in ordered(total)}

    def exponents(self, name: str) -> list[str]:
        """Return the fitted exponents on which a parameter's size depends."""
        return sorted({s.name for power in self.sizes[name].values() for s in power.free_symbols})

    def unit(self, name: str) -> tuple[str, Powers]:
        """Return a parameter's unit in the data's own, as text and as powers of units."""
        size, words = self.sizes[name], dict[Unit, Any]()
        if (unit := self.given[name]) is not None:
            return str(unit), {unit: sympy.S.One}
        if self._dimension(size) or list(size.values()) == [1]:
            for node in filter(self._units.__contains__, size):
                words = _times(
                    words, unit_words(self._units[node], self.table.dimensions), size[node]
                )
        return _ratio({word.text: power for word, power in words.items()}), words


def power_at(power: sympy.Expr, values: Mapping[str, Any]) -> Any:
    """Evaluate a power, on arrays or tensors. An exponent that has no value yet counts as 1."""
    if power.is_Atom:
        return values.get(power.name, 1.0) if power.is_Symbol else np.float64(power)
    return reduce(ARITHMETIC[_MARKS[power.func]], (power_at(part, values) for part in power.args))


def _times(first: Powers, second: Powers, power: Any) -> Powers:
    """Return ``first * second^power``."""
    total = first | {key: first.get(key, 0) + power * own for key, own in second.items()}
    return {key: simple for key, own in total.items() if (simple := sympy.cancel(own)) != 0}


def _ratio(powers: Powers) -> str:
    """Write a product of powers, such as ``m^(3 - n)/s``."""
    above, below = list[str](), list[str]()
    for word, power in powers.items():
        is_below = power.is_negative or (power.is_Mul and power.could_extract_minus_sign())
        power = -power if is_below else power
        text = str(power) if power.is_Integer or power.is_Symbol else f"({power})"
        (below if is_below else above).append(word if power == 1 else f"{word}^{text}")
    under = f"({' '.join(below)})" if below[1:] else "".join(below)
    return f"{' '.join(above) or 1}/{under}" if below else " ".join(above)


def _written(node: Node, spell: Callable[[str], str] = str, least: int = 0) -> str:
    """Write a parsed tree back, in brackets if it binds less tightly than `least`."""
    if node.kind in ("name", "text", "pi"):
        return {"name": spell(node.text), "text": enclosed(node.text, "'"), "pi": "pi"}[node.kind]
    if node.is_number:
        return f"{node.value!r}".removesuffix(".0") + (f" [{node.unit}]" if node.unit else "")
    if node.kind in FUNCTIONS:
        return f"{node.kind}({', '.join(_written(child, spell) for child in node.children)})"
    binding = _BINDING.get(node.kind, 0)
    leads = node.kind in ("+", "-", "*", "/")
    parts = [
        _written(c, spell, binding + (i > 0 or not leads)) for i, c in enumerate(node.children)
    ]
    prefix = {"negate": "-", "not": "not "}.get(node.kind, "")
    text = prefix + ("^" if node.kind == "^" else f" {node.kind} ").join(parts)
    return f"({text})" if binding < least else text
