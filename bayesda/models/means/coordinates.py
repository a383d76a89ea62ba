"""Coordinates of about unit size for a formula's parameters, and starts scattered over them.

A parameter is its natural size times the sinh of its coordinate. Those in which the formula is
linear come last: their coordinates are the law's components along its orthonormalised terms.
Everything here runs on a model's tensors, and on NumPy arrays of starts by rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

import numpy as np
import sympy

from bayesda.formula.functions import evaluate
from bayesda.formula.parameters import Form, factor_of, named, names, substituted
from bayesda.formula.tree import Node, number
from bayesda.graph.arrays import Arrays

type Values = dict[str, Any]
type Pick = Callable[[str, Any, Values], Any]
"""Gives a parameter in SI, from its name, its natural size and the values before it."""

_RIDGE = 1e-18  # Keeps the coefficients of identical terms finite.
_TINY = 1e-300


class Coordinates:
    """The `tied` parameters have settings of the user's, so none is linear or swaps with another.

    `anchors` holds the operands and the response in a few rows, and `weights` turns a miss in each
    into its share of a root mean square.
    """

    def __init__(self, form: Form, tied: Collection[str]) -> None:
        self.form, self.terms = form, dict[str, Node]()
        for name in dict.fromkeys(names(form.tree)):
            term = factor_of(form.tree, name) if name in form.given and name not in tied else None
            if term and not self.terms.keys() & names(term):
                self.terms[name] = term
        self.rest = substituted(form.tree, dict.fromkeys(self.terms, number(0)))
        self.nonlinear = sorted((n for n in form.given if n not in self.terms), key=self._needs)
        self.untied = [name for name in self.nonlinear if name not in tied]
        #: Parameters whose sign is immaterial, and pairs that may swap, led by the one to sort by.
        self.even: list[str] = []
        self.swaps: list[tuple[tuple[str, str], ...]] = []

    def _needs(self, name: str) -> int:
        """Count the parameters on which the size of one depends."""
        size = self.form.sizes[name]
        inside = {other for node in size for other in names(node)} & self.form.given.keys()
        return len(inside | {s.name for power in size.values() for s in power.free_symbols})

    def size(self, name: str, values: Values, typical: Callable[[Any], Any], library: Any) -> Any:
        """Return a parameter's natural size, from the `typical` magnitude of what it is like."""
        size: Any = 1.0
        for node, power in self.form.sizes[name].items():
            if values.keys() >= set(names(node)):
                magnitude = typical(
                    evaluate(node, values, library) + 0 * values[self.form.response]
                )
                size = size * magnitude ** power_at(power, values)
        return size

    def place(self, pick: Pick, anchors: Values, library: Any = None) -> Values:
        """Return the anchors with every nonlinear parameter, and like terms put in order."""
        values, where = dict(anchors), (library or np).where
        for name in self.nonlinear:
            value = pick(name, self.size(name, values, _typical, library), values)
            values[name] = abs(value) if name in self.even else value
        for pairs in self.swaps:
            crossed = values[pairs[0][0]] > values[pairs[0][1]]
            for pair in pairs:
                a, b = (values[name] for name in pair)
                values |= {pair[0]: where(crossed, b, a), pair[1]: where(crossed, a, b)}
        return values

    def solve(
        self, values: Values, weights: Any, given: Values | None = None, library: Any = None
    ) -> tuple[Values, Values]:
        """Return the linear parameters and their coordinates: those `given`, or the best."""
        axes, lengths, overlaps, found, linear = (dict[Any, Any]() for _ in range(5))
        for name, term in self.terms.items():
            column = evaluate(term, values, library) * weights
            scale = _total(abs(column)) + _TINY
            column = column / scale
            for other, axis in axes.items():
                overlap = _total(axis * column)
                column, overlaps[other, name] = column - overlap * axis, overlap * scale
            length = (_total(column**2) + _RIDGE) ** 0.5
            axes[name], lengths[name] = column / length, length * scale
        rest, target = evaluate(self.rest, values, library), values[self.form.response]
        for name, axis in reversed(axes.items()):
            found[name] = given[name] if given else _total(axis * target * weights)
            later = sum(overlaps[name, other] * value for other, value in linear.items())
            linear[name] = (found[name] - _total(axis * rest * weights) - later) / lengths[name]
        return linear, found

    def scatter(self, name: str, values: Values, count: int, rng: np.random.Generator) -> Any:
        """Draw a parameter from the values in random rows, or from differences between rows."""

        def some(column: np.ndarray) -> np.ndarray:
            column = np.broadcast_to(column, (count, column.shape[-1]))
            a, b = column[np.arange(count), rng.integers(column.shape[1], size=(2, count))]
            drawn = np.abs(a - b * (rng.random(count) < 0.3))[:, None]
            return np.where(drawn > 0, drawn, _typical(column))

        spread = rng.choice([0.0, 0.5, 1.5, 4.0], (count, 1))
        factor = np.exp(spread * rng.standard_normal((count, 1)))
        sign = rng.choice([1, 1, -1], (count, 1))
        return sign * factor * self.size(name, values, some, None)

    @np.errstate(all="ignore")
    def find_symmetries(self, anchors: Arrays, weights: np.ndarray) -> None:
        """Note the changes of sign and the swaps that the linear parameters can make up for."""
        rng = np.random.default_rng(0)
        values = self.place(lambda _, size, __: size * rng.uniform(0.2, 1, (20, 1)), anchors)

        def curve(changes: Values) -> np.ndarray:
            changed = values | changes
            return weights * evaluate(self.form.tree, changed | self.solve(changed, weights)[0])

        def is_idle(changes: Values) -> bool:
            gaps = np.abs(curve(changes) - plain).max(axis=1)[np.isfinite(plain).all(axis=1)]
            return bool(len(gaps) and np.mean(gaps < 1e-9) > 0.8)

        plain = curve({})
        self.even = [name for name in self.untied if is_idle({name: -values[name]})]
        blanks = dict.fromkeys(self.form.given, named(""))
        shapes: dict[Node, list[list[str]]] = {}
        for node in self.form.tree.walk():
            own = [name for name in names(node) if name in self.untied]
            shapes.setdefault(substituted(node, blanks), []).append(own)
        last = {name: place for place, name in enumerate(names(self.form.tree))}
        origins = {  # Peaks are put in order of position, whatever their widths.
            node.children[1].text
            for node in self.form.tree.walk()
            if node.kind == "-" and node.children[0].text in self.form.operands
        }
        swaps = set()
        for parts in shapes.values():
            for first, second in itertools.combinations(dict.fromkeys(map(tuple, parts)), 2):
                pairs = {(a, b) for a, b in zip(first, second, strict=False) if a != b}
                ordered = {
                    (min(p, key=last.__getitem__), max(p, key=last.__getitem__)) for p in pairs
                }
                swaps.add(tuple(sorted(ordered, key=lambda p: (p[0] not in origins, last[p[0]]))))
        self.swaps = [
            pairs
            for pairs in sorted(filter(None, swaps), key=lambda s: [last[n] for p in s for n in p])
            if is_idle({a: values[b] for pair in pairs for a, b in (pair, pair[::-1])})
        ]


def power_at(power: sympy.Expr, values: Mapping[str, Any]) -> Any:
    """Evaluate a power. An exponent that has no value yet counts as 1."""
    symbols, function = _compiled(power)
    return function(*(values.get(symbol.name, np.float64(1)) for symbol in symbols)) * np.float64(1)


@cache
def _compiled(power: sympy.Expr) -> tuple[list[sympy.Symbol], Callable[..., Any]]:
    symbols = list(power.free_symbols)
    return symbols, sympy.lambdify(symbols, power, "math", dummify=True)


def _total(column: Any) -> Any:
    return column.sum(axis=-1, keepdims=isinstance(column, np.ndarray))


def _typical(column: Any) -> Any:
    """Return a magnitude near the geometric mean, but which zeros do not spoil; 1 if all are."""
    mean = _total((column**2 + _TINY) ** 0.125) / column.shape[-1]
    return mean**4 + (mean < 2 * _TINY**0.125)
