"""The grammar of the search: sums of products of powers, times powers of functions of such sums."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import erf, erfc

TERM, BRACKET, EXP, LOG = "term", "1 + {}", "exp({})", "log({})"
TOP = -1  # In place of a parent.


class Outer(NamedTuple):
    """A function that a factor may apply to a sum."""

    value: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]
    cost: float  # Minus its log prior probability, model-labelled.
    reach: float  # The largest argument that is worth a start.
    signs: tuple[int, ...] = (1,)
    repeats: bool = False


def _bell(u: np.ndarray) -> np.ndarray:
    return 2 / np.sqrt(np.pi) * np.exp(-u * u)


OUTERS = {
    BRACKET: Outer(lambda u: 1 + u, np.ones_like, 0.5, 3000, (1, -1)),
    EXP: Outer(np.exp, np.exp, 1.5, 60, (1, -1)),
    LOG: Outer(np.log, np.reciprocal, 2.5, 1e5),
    "1 - exp(-{})": Outer(lambda u: -np.expm1(-u), lambda u: np.exp(-u), 3.0, 100),
    "exp({}) - 1": Outer(np.expm1, np.exp, 3.5, 40),
    "log(1 + {})": Outer(np.log1p, lambda u: 1 / (1 + u), 3.5, 1000),
    "sin({})": Outer(np.sin, np.cos, 2.5, 40, repeats=True),
    "cos({})": Outer(np.cos, lambda u: -np.sin(u), 2.5, 40, repeats=True),
    "tan({})": Outer(np.tan, lambda u: np.cos(u) ** -2, 4.0, 1.55),
    "tanh({})": Outer(np.tanh, lambda u: 1 - np.tanh(u) ** 2, 3.5, 300),
    "sinh({})": Outer(np.sinh, np.cosh, 4.5, 20),
    "cosh({})": Outer(np.cosh, np.sinh, 4.5, 20),
    "asin({})": Outer(np.arcsin, lambda u: (1 - u * u) ** -0.5, 4.5, 1),
    "atan({})": Outer(np.arctan, lambda u: 1 / (1 + u * u), 4.5, 300),
    "erf({})": Outer(erf, _bell, 5.0, 30),
    "erfc({})": Outer(erfc, lambda u: -_bell(u), 4.5, 10),
}


@dataclass(frozen=True, eq=False)
class LawForm:
    """A formula as a tree, whose nodes are listed with each parent before its children.

    A term is ``sign * exp(level) * prod(x**exponents)`` times its children, which are factors.
    A factor is a power of a function of the sum of its children, which are terms. The formula is
    the sum of the terms at the top.
    """

    kinds: tuple[str, ...]  # TERM, or a key of OUTERS.
    parents: tuple[int, ...]
    numbers: np.ndarray  # A row a node: a term's level and exponents, or a factor's power.
    free: np.ndarray  # Which of those numbers are fitted.
    signs: np.ndarray
    with_units: bool = False  # Whether fitted exponents may leave constants with units.
    loss: float = np.inf
    scale: float = np.inf

    @classmethod
    def product(cls, numbers: np.ndarray, sign: float, with_units: bool) -> LawForm:
        """Return one term with given exponents."""
        nothing = np.zeros((0, len(numbers)))
        empty = cls((), (), nothing, nothing > 0, np.zeros(0), with_units)
        return empty.plus(TOP, numbers, sign)

    @cached_property
    def terms(self) -> list[int]:
        """The nodes that are terms."""
        return [node for node, kind in enumerate(self.kinds) if kind == TERM]

    @cached_property
    def factors(self) -> list[int]:
        """The other nodes."""
        return [node for node, kind in enumerate(self.kinds) if kind != TERM]

    @cached_property
    def open(self) -> np.ndarray:
        """Which numbers are fitted exponents or powers."""
        found = self.free.copy()
        found[self.terms, 0] = False
        return found

    @property
    def simple(self) -> bool:
        """Whether only coefficients are fitted."""
        return not self.open.any()

    @cached_property
    def algebraic(self) -> bool:
        """Whether it is made of powers and brackets alone."""
        return set(self.kinds) <= {TERM, BRACKET}

    @cached_property
    def shape(self) -> tuple:
        """What it is, apart from its numbers and the order of its parts."""
        return self._nested([()] * len(self.kinds), TOP)

    @cached_property
    def identity(self) -> tuple:
        """The same, with the exponents and powers that are given."""
        given = np.where(self.free, np.inf, self.numbers.round(6))
        return self._nested(given.tolist(), TOP), self.with_units and not self.simple

    def _nested(self, details: Sequence[Sequence[float]], parent: int) -> tuple:
        parts = [
            (self.kinds[n], self.signs[n], tuple(details[n]), self._nested(details, n))
            for n in self.children(parent)
        ]
        return tuple(sorted(parts))

    def children(self, parent: int) -> list[int]:
        """Return the terms of a sum, or the factors of a term."""
        return [node for node, above in enumerate(self.parents) if above == parent]

    def width(self, parent: int) -> int:
        """Count the terms of a sum, with the 1 of a bracket."""
        return len(self.children(parent)) + (parent != TOP and self.kinds[parent] == BRACKET)

    def plus(self, parent: int, numbers: np.ndarray, sign: float = 1.0) -> LawForm:
        """Add a term to a sum, as the last node."""
        return self._with(TERM, parent, numbers, sign)

    def times(self, term: int, kind: str, power: float) -> LawForm:
        """Give a term another factor, as the last node. It is empty until a term is added to it."""
        return self._with(kind, term, power * np.eye(self.numbers.shape[1])[0], 1.0)

    def _with(self, kind: str, parent: int, numbers: np.ndarray, sign: float) -> LawForm:
        free = np.zeros((1, len(numbers)), dtype=bool)
        free[0, 0] = kind == TERM
        arrays = np.concatenate([self.numbers, numbers[None]]), np.concatenate([self.free, free])
        tree = (*self.kinds, kind), (*self.parents, parent)
        return LawForm(*tree, *arrays, np.append(self.signs, sign), self.with_units)

    def of(self, numbers: np.ndarray, sign: float = 1.0) -> LawForm:
        """Add a term to the sum of the last node."""
        return self.plus(len(self.kinds) - 1, numbers, sign)

    def scaled(self, terms: Sequence[int], factor: float, by: np.ndarray | float = 0.0) -> LawForm:
        """Multiply some terms by a number, and by the product whose numbers are `by`."""
        numbers, signs = self.numbers.copy(), self.signs.copy()
        numbers[terms] += by
        numbers[terms, 0] += np.log(abs(factor))
        signs[terms] *= np.sign(factor)
        return replace(self, numbers=numbers, signs=signs)

    def moved(self, parents: Mapping[int, int | None]) -> LawForm:
        """Give some nodes other parents. Those that get None go, with all below them."""
        above = [parents.get(node, parent) for node, parent in enumerate(self.parents)]
        order: list = [TOP]
        for parent in order:
            order += [node for node, other in enumerate(above) if other == parent]
        kept = order[1:]
        kinds = tuple(self.kinds[node] for node in kept)
        places = tuple(order.index(above[node]) - 1 for node in kept)
        arrays = self.numbers[kept], self.free[kept], self.signs[kept]
        return LawForm(kinds, places, *arrays, self.with_units)


class Evaluated(NamedTuple):
    """A batch of forms, evaluated. Each array is forms by rows, and each dict is by node."""

    total: np.ndarray
    nodes: dict[int, np.ndarray]
    bases: dict[int, np.ndarray]  # A factor's function, before its power.
    pulls: np.ndarray  # By node too: the slope of the total in a term's level or a factor's power.


def evaluate(
    form: LawForm, numbers: np.ndarray, signs: np.ndarray, design: np.ndarray
) -> Evaluated:
    """Evaluate one tree with many sets of `numbers` and `signs`, both by node and then by set.

    A negative base keeps its sign under any power but an even one, so that a descent can cross it.
    """
    nodes, bases, logs, slopes, below = {}, {}, {}, {}, {}  # type: ignore[var-annotated]
    for node in reversed(range(len(form.kinds))):
        parent = form.parents[node]
        if form.kinds[node] == TERM:
            value = signs[node] * np.exp(numbers[node] @ design)
            nodes[node] = value = value * below[node] if node in below else value
            below[parent] = below[parent] + value if parent in below else value
        else:
            outer, power = OUTERS[form.kinds[node]], numbers[node, :, :1]
            bases[node] = base = outer.value(below[node]) + 1e-100
            logs[node] = np.log(np.abs(base))
            slopes[node] = power * outer.slope(below[node]) / base
            value = np.exp(power * logs[node])
            nodes[node] = value = np.where(power % 2, np.copysign(value, base), value)
            below[parent] = below[parent] * value if parent in below else value
    pulls = np.empty((len(nodes), *below[TOP].shape))
    gains = {TOP: 1.0}  # The slope of the total in each sum.
    for node, parent in enumerate(form.parents):
        if form.kinds[node] == TERM:
            pulls[node] = gains[parent] * nodes[node]
        else:
            gains[node], pulls[node] = pulls[parent] * slopes[node], pulls[parent] * logs[node]
    return Evaluated(below[TOP], nodes, bases, pulls)
