"""Restricted expressions over columns. They are parsed to a tree and walked, never run as code."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from bayesda.data.dimension import Dimension
from bayesda.data.table import Table
from bayesda.data.units import MAX_POWER, Unit, parse_unit
from bayesda.errors import BayesdaError
from bayesda.formula import arithmetic
from bayesda.formula.arithmetic import FUNCTIONS, Value
from bayesda.formula.tokens import MAX_LENGTH, Token, tokenise

__all__ = ["FUNCTIONS", "Expression"]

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


@dataclass(frozen=True)
class _Node:
    """An operation on other nodes, or a leaf: a ``name``, ``number``, ``text`` or ``pi``."""

    kind: str
    children: tuple["_Node", ...] = ()
    text: str = ""
    unit: str | None = None


_CONSTANTS = {
    "pi": _Node("pi"), "π": _Node("pi"),
    "True": _Node("number", text="1"), "False": _Node("number", text="0"),
}  # fmt: skip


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

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self._root == other._root

    def __hash__(self) -> int:
        return hash(self._root)

    def _error(self, reason: object) -> BayesdaError:
        return BayesdaError(f"In the expression {self.text!r:.200}: {reason}")

    def evaluate(self, table: Table) -> tuple[np.ndarray, Dimension]:
        """Give a value for each row in SI, and their dimension, with the units checked.

        A condition is 1 where it holds and 0 where not. What cannot be computed is NaN.
        """
        value = self.compute(table)
        return np.broadcast_to(value.si, len(table)), value.dimension

    def compute(self, table: Table) -> Value:
        """Evaluate, keeping the unit that the result inherits and whether it is a condition."""

        def column(name: str) -> Value:
            table.require(name)
            if name not in table.units:
                return Value(None, labels=lambda: table.labels(name), name=name)
            unit = table.units[name]
            return Value(table.si(name), unit.dimension, unit, None, lambda: table.labels(name))

        return self._run(column, table.dimensions)

    def evaluate_plain(self, values: Mapping[str, Any]) -> np.ndarray:
        """Evaluate on bare arrays, with no check of units. A quantity stands for its SI value."""

        def column(name: str) -> Value:
            if name not in values:
                raise BayesdaError(f"there is no column {name!r}.")
            array = np.asarray(values[name])
            if array.dtype.kind in "OUT":
                return Value(None, labels=lambda: array.astype(str), name=name)
            return Value(array.astype(float))

        return np.asarray(self._run(column, None).si)

    def _run(self, column: Callable[[str], Value], dimensions: tuple[str, ...] | None) -> Value:
        def walk(node: _Node) -> Value:
            if node.kind == "name":
                return column(node.text)
            if node.kind == "text":
                return Value(None, labels=lambda: np.array(node.text), name=node.text)
            if node.kind == "pi":
                return Value(np.float64(math.pi))
            if node.kind != "number":
                return arithmetic.apply(node.kind, [walk(child) for child in node.children])
            number = np.float64(node.text)
            if node.unit is None:
                return Value(number, exact=Fraction(repr(float(number))))
            unit = parse_unit(node.unit, dimensions or ())
            if dimensions is None:
                return Value(unit.to_si(number))
            return Value(unit.to_si(number), unit.dimension, unit)

        try:
            with np.errstate(all="ignore"):
                return arithmetic.numeric(walk(self._root))
        except BayesdaError as error:
            raise self._error(error) from None

    def to_sympy(self, dimensions: tuple[str, ...] = ()) -> Any:
        """Give the SymPy expression, over plain symbols, with quantities in SI."""
        import sympy

        def power(base: Any, exponent: Any) -> Any:
            # The exact value of 9^9^9 would take without end.
            if exponent.is_number and abs(exponent) > MAX_POWER:
                exponent = sympy.Float(float(exponent))
            result = base**exponent
            return sympy.Float(float(result)) if result.is_Number and abs(result) > 1e15 else result

        operations: dict[str, Callable[..., Any]] = {
            "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
            "<": sympy.Lt, "<=": sympy.Le, ">": sympy.Gt, ">=": sympy.Ge, "==": sympy.Eq,
            "!=": sympy.Ne, "and": sympy.And, "or": sympy.Or, "not": sympy.Not,
            "negate": operator.neg, "abs": sympy.Abs, "min": sympy.Min, "max": sympy.Max,
            "ln": sympy.log, "log10": lambda x: sympy.log(x, 10), "log2": lambda x: sympy.log(x, 2),
            "^": power,
        }  # fmt: skip

        def walk(node: _Node) -> Any:
            if node.kind in ("name", "text"):
                return sympy.Symbol(node.text if node.kind == "name" else repr(node.text))
            if node.kind == "pi":
                return sympy.pi
            if node.kind == "number":
                if node.unit is None and node.text.isdigit():
                    return sympy.Integer(node.text)
                unit = Unit() if node.unit is None else parse_unit(node.unit, dimensions)
                return sympy.Float(unit.to_si(float(node.text)))
            function = operations.get(node.kind) or getattr(sympy, node.kind.replace("arc", "a"))
            return function(*map(walk, node.children))

        try:
            return walk(self._root)
        except TypeError:
            raise self._error("it mixes conditions with numbers, which SymPy cannot.") from None


def _tokenise(text: str) -> tuple[str, dict[str, _Node]]:
    """Swap each leaf for a placeholder, so that Python's parser sees none of the user's words."""
    parts: list[str] = []
    leaves: dict[str, _Node] = {}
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


def _leaf(token: Token) -> _Node:
    if token.kind == "number" and math.isinf(float(token.text)):
        raise BayesdaError(f"{token.text:.20} is too large a number.")
    if token.kind == "keyword":
        return _CONSTANTS[token.text]
    return _Node(token.kind, text=token.text, unit=token.unit)


def _convert(node: ast.expr, leaves: Mapping[str, _Node], depth: int) -> _Node:
    """Keep only the allowed parts of Python's grammar."""
    if depth > MAX_DEPTH:
        raise BayesdaError(f"it is nested more than {MAX_DEPTH} deep. Derive it in steps.")

    def build(kind: str, *children: ast.expr) -> _Node:
        return _Node(kind, tuple(_convert(child, leaves, depth + 1) for child in children))

    def compare(left: ast.expr, op: ast.cmpop, right: ast.expr) -> _Node:
        if type(op) in _OPERATORS:
            return build(_OPERATORS[type(op)], left, right)
        if not isinstance(right, ast.Tuple | ast.List) or not right.elts:
            return compare(left, ast.Eq() if isinstance(op, ast.In) else ast.NotEq(), right)
        if not isinstance(left, ast.Name):
            raise SyntaxError
        found = _Node("or", tuple(build("==", left, item) for item in right.elts))
        return found if isinstance(op, ast.In) else _Node("not", (found,))

    match node:
        case ast.Name(id=name):
            return leaves[name]
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _convert(operand, leaves, depth + 1)
        case ast.UnaryOp(op=op, operand=operand):
            result = build(_OPERATORS[type(op)], operand)
            inner = result.children[0]
            if result.kind == "negate" and inner.unit is not None and inner.text[0] != "-":
                return _Node("number", text=f"-{inner.text}", unit=inner.unit)  # -5 [degC]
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
            return reduce(lambda first, second: _Node("and", (first, second)), tests)
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in FUNCTIONS:
            if len(args) < 2 if name in ("min", "max") else len(args) != 1:
                count = "two or more arguments" if name in ("min", "max") else "one argument"
                raise BayesdaError(f"{name} takes {count}.")
            return build(name, *args)
    raise SyntaxError
