"""A formula as a tree."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "^": operator.pow,
}  # fmt: skip
COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
CONDITIONS = (*COMPARISONS, "and", "or", "not")


class Node(NamedTuple):
    """An operator or function of other nodes, or a ``name``, ``number``, ``text`` or ``pi``."""

    kind: str
    children: tuple[Node, ...] = ()
    text: str = ""
    value: Any = 0.0
    unit: str | None = None
    fitted: bool = False

    @property
    def is_number(self) -> bool:
        """Whether this is a lone number."""
        return self.kind == "number"

    def walk(self) -> Iterator[Node]:
        """Yield this node and all below it, from left to right."""
        yield self
        for child in self.children:
            yield from child.walk()


def significant(value: float, digits: int) -> float:
    """Round to some significant digits."""
    return float(f"{value:.{digits}g}")


def number(value: float, fitted: bool = False) -> Node:
    """Make a leaf for a number."""
    return Node("number", value=float(value), fitted=fitted)


def product(*factors: Node) -> Node:
    """Multiply, with the numbers gathered in front."""
    flat = [part for f in factors for part in (f.children if f.kind == "*" else [f])]
    front = number(1)
    for part in flat:
        if part.is_number:
            front = number(front.value * part.value, front.fitted or part.fitted)
    rest = [part for part in flat if not part.is_number]
    parts = rest if rest and front == number(1) else [front, *rest]
    return parts[0] if len(parts) == 1 else Node("*", tuple(parts))


def total(*terms: Node) -> Node:
    """Add, with the numbers gathered where the first one stands."""
    flat = [part for t in terms for part in (t.children if t.kind == "+" else [t])]
    parts, numbers = [t for t in flat if not t.is_number], [t for t in flat if t.is_number]
    value = sum(t.value for t in numbers)
    if value or not parts:
        parts.insert(flat.index(numbers[0]), number(value, any(t.fitted for t in numbers)))
    return parts[0] if len(parts) == 1 else Node("+", tuple(parts))


def split(node: Node) -> tuple[Node, tuple[Node, ...]]:
    """Return a term's numeric coefficient and its other factors."""
    factors = node.children if node.kind == "*" else (node,)
    return (factors[0], factors[1:]) if factors[0].is_number else (number(1), factors)
