"""Restricted expressions over columns. They are parsed to a tree and walked, never run as code."""

import ast
import math
from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from bayesda.data.dimension import Dimension
from bayesda.data.table import Table
from bayesda.data.units import parse_unit
from bayesda.errors import BayesdaError
from bayesda.formula import arithmetic
from bayesda.formula.arithmetic import Value, constant
from bayesda.formula.fluids import StateError
from bayesda.formula.functions import FUNCTIONS, evaluate
from bayesda.formula.tokens import MAX_LENGTH, Token, tokenise
from bayesda.formula.tree import Node, number

MAX_DEPTH = 100

_MARKS = {
    "^": "**", "=": "==", "&": "and", "&&": "and", "|": "or", "||": "or", "~": "not",
    "≤": "<=", "≥": ">=", "−": "-", "×": "*", "·": "*",
} | {mark: mark for mark in (*"+-*/(),<>[]", "**", "<=", ">=", "==", "!=")}  # fmt: skip
_OPERATORS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.And: "and", ast.Or: "or", ast.Not: "not", ast.USub: "negate",
}  # fmt: skip
_CONSTANTS = {"pi": Node("pi"), "π": Node("pi"), "True": number(1), "False": number(0)}


class Expression:
    """A formula or a condition over a table's columns.

    It may hold column names (odd ones in backticks), numbers, quantities such as ``20 [degC]``,
    ``pi``, ``+ - * / ^``, comparisons, ``in``, ``and``, ``or``, ``not``, quoted labels, and
    the functions in `FUNCTIONS`.

    Examples
    --------
    >>> Expression("0.023 * Re^0.8 * Pr^(1/3)").names
    ('Re', 'Pr')
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise BayesdaError(f"An expression must be text such as 'a / b', not {text!r:.60}.")
        if len(text) > MAX_LENGTH:
            raise BayesdaError(f"An expression may have at most {MAX_LENGTH:,} characters.")
        self.text = text.strip()
        try:
            source, leaves = _tokenise(self.text)
            self._root = _convert(ast.parse(source, mode="eval").body, leaves, 0)
        except (SyntaxError, RecursionError, MemoryError):
            raise self._error(
                "it is not well formed. Check the brackets, write * between factors, units as in "
                "20 [degC], and names with spaces in `backticks`."
            ) from None
        except BayesdaError as error:
            raise self._error(error) from None
        #: The columns and constants that it uses, in order of appearance.
        self.names = tuple(dict.fromkeys(n.text for n in leaves.values() if n.kind == "name"))

    @property
    def tree(self) -> Node:
        """The formula as it was parsed."""
        return self._root

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    def _error(self, reason: object) -> BayesdaError:
        return BayesdaError(f"In the expression {self.text!r:.200}: {reason}")

    def evaluate(self, table: Table) -> tuple[np.ndarray, Dimension]:
        """Give a value for each row in SI, and their dimension, with the units checked.

        A condition is 1 where it holds and 0 where not. What cannot be computed is NaN.
        """
        value = self.compute(table)
        return np.broadcast_to(value.si, len(table)), value.dimension

    def compute(self, table: Table) -> Value:
        """Evaluate, keeping the unit that the result inherits and the tree that computes it."""
        try:
            with np.errstate(all="ignore"):
                return arithmetic.numeric(_checked(self._root, table))
        except StateError as error:
            rows = table.describe_rows(np.broadcast_to(error.rows, len(table)))
            raise self._error(f"at {rows}, {error}") from None
        except BayesdaError as error:
            raise self._error(error) from None

    @np.errstate(all="ignore")
    def evaluate_plain(self, values: Mapping[str, Any]) -> np.ndarray:
        """Evaluate on bare arrays, with no check of units. A quantity stands for its SI value."""
        arrays = {name: np.asarray(values[name]) for name in self.names}
        return np.asarray(evaluate(_unchecked(self._root), arrays))

    def to_sympy(self, table: Table | None = None) -> Any:
        """Give what `evaluate` computes as a SymPy expression, in plain symbols for SI values.

        Numbers are exact, a condition is a ``Piecewise`` of 1 and 0, and a label is a symbol
        named with its quotes. Without a table, it gives what `evaluate_plain` computes.
        """
        from bayesda.formula.symbolic import to_sympy

        try:
            return to_sympy(self._settled(table))
        except TypeError:
            raise self._error("it compares with a number that is not real.") from None

    def to_tensor(
        self, tensors: Mapping[str, Any], library: Any, table: Table | None = None
    ) -> Any:
        """Give the graph of what `to_sympy` states, where `library` is ``pytensor.tensor``."""
        return evaluate(self._settled(table), tensors, library)

    def _settled(self, table: Table | None) -> Node:
        return _unchecked(self._root) if table is None else self.compute(table.take(slice(1))).tree


def _checked(node: Node, table: Table) -> Value:
    """Evaluate a parsed tree, and settle its units."""
    if node.kind == "name":
        table.require(node.text)
        labels, unit = partial(table.labels, node.text), table.units.get(node.text)
        if unit is None:
            return Value(None, node, labels=labels)
        return Value(table.si(node.text), node, unit.dimension, unit, labels=labels)
    if node.kind == "text":
        return Value(None, node, labels=partial(np.array, node.text))
    if node.kind == "pi":
        return Value(np.float64(math.pi), node)
    if node.is_number:
        return constant(node.value, None if node.unit is None else table.parse_unit(node.unit))
    operands = [_checked(child, table) for child in node.children]
    if node.kind in FUNCTIONS:
        return FUNCTIONS[node.kind].apply(operands)
    return arithmetic.apply(node.kind, operands)


def _unchecked(node: Node) -> Node:
    """Settle a parsed tree for columns that have no units."""
    if node.unit is not None:
        return number(parse_unit(node.unit).to_si(node.value))
    children = tuple(map(_unchecked, node.children))
    if node.kind == "negate":
        return Node("*", (number(-1), *children))
    return node._replace(children=children)


def _tokenise(text: str) -> tuple[str, dict[str, Node]]:
    """Swap each leaf for a placeholder, so that Python's parser sees none of the user's words."""
    parts: list[str] = []
    leaves: dict[str, Node] = {}
    for token in tokenise(text):
        word = token.text
        if token.kind == "mark":
            if word not in _MARKS:
                raise BayesdaError(f"{word!r} is not allowed. Put odd names in `backticks`.")
            parts.append(_MARKS[word])
        elif token.kind == "call" and word not in FUNCTIONS:
            module, dot, name = word.rpartition(".")
            if name in FUNCTIONS:
                raise BayesdaError(f"write {name}(...), without {module + dot!r}.")
            raise BayesdaError(f"{word!r} is not one of the functions: {', '.join(FUNCTIONS)}.")
        elif token.kind == "call" or (token.kind == "keyword" and word not in _CONSTANTS):
            parts.append(word)
        else:
            parts.append(f"_{len(leaves)}")
            leaves[parts[-1]] = _leaf(token)
    return " ".join(parts), leaves


def _leaf(token: Token) -> Node:
    if token.kind == "number" and math.isinf(float(token.text)):
        raise BayesdaError(f"{token.text:.20} is too large a number.")
    if token.kind == "keyword":
        return _CONSTANTS[token.text]
    if token.kind == "number":
        return Node("number", value=float(token.text), unit=token.unit)
    return Node(token.kind, text=token.text)


def _convert(node: ast.expr, leaves: Mapping[str, Node], depth: int) -> Node:
    """Keep only the allowed parts of Python's grammar."""
    if depth > MAX_DEPTH:
        raise BayesdaError(f"it is nested more than {MAX_DEPTH} deep. Derive it in steps.")

    def build(kind: str, *children: ast.expr) -> Node:
        return Node(kind, tuple(_convert(child, leaves, depth + 1) for child in children))

    def compare(left: ast.expr, op: ast.cmpop, right: ast.expr) -> Node:
        if type(op) in _OPERATORS:
            return build(_OPERATORS[type(op)], left, right)
        if not isinstance(right, ast.Tuple | ast.List) or not right.elts:
            return compare(left, ast.Eq() if isinstance(op, ast.In) else ast.NotEq(), right)
        if not isinstance(left, ast.Name):
            raise SyntaxError
        found = Node("or", tuple(build("==", left, item) for item in right.elts))
        return found if isinstance(op, ast.In) else Node("not", (found,))

    match node:
        case ast.Name(id=name):
            return leaves[name]
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _convert(operand, leaves, depth + 1)
        case ast.UnaryOp(op=op, operand=operand):
            result = build(_OPERATORS[type(op)], operand)
            inner = result.children[0]
            if result.kind == "negate" and inner.unit is not None and inner.value >= 0:
                return inner._replace(value=-inner.value)  # -5 [degC]
            return result
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return build(_OPERATORS[type(op)], left, right)
        case ast.BoolOp(op=op, values=values):
            return build(_OPERATORS[type(op)], *values)
        case ast.Compare(left=left, ops=ops, comparators=rest):
            if any(
                isinstance(inner, ast.Compare) for side in rest[:-1] for inner in ast.walk(side)
            ):
                raise SyntaxError  # each middle term is used twice, so nesting would multiply
            tests = map(compare, [left, *rest], ops, rest)
            return reduce(lambda first, second: Node("and", (first, second)), tests)
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in FUNCTIONS:
            arity = FUNCTIONS[name].arity
            if len(args) != arity if arity else len(args) < 2:
                count = "one argument" if arity == 1 else f"{arity or 'two or more'} arguments"
                raise BayesdaError(f"{name} takes {count}.")
            return build(name, *args)
    raise SyntaxError
