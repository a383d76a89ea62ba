"""Coordinates of about unit size for a formula's parameters.

A parameter is its natural size times the sinh of its coordinate. Those in which the formula is
linear come last: their coordinates are the law's components along its orthonormalised terms.
Everything here runs on a model's tensors, and on NumPy arrays of starts by rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np

from bayesda.formula.functions import evaluate
from bayesda.formula.parameters import Form, factor_of, named, names, power_at, substituted
from bayesda.formula.tree import Node, number

type Values = dict[str, Any]

_RIDGE = 1e-18  # Keeps the coefficients of identical terms finite.
_TINY = 1e-300


class Coordinates:
    """The `tied` parameters have settings of the user's, so none is linear or swaps with another.

    `anchors` holds the operands and the response in a few rows, and `weights` turns a miss in each
    into its share of a root mean square.
    """

    def __init__(self, form: Form, tied: Collection[str], anchors: Values, weights: Any) -> None:
        self.form, self.terms = form, dict[str, Node]()
        for name in dict.fromkeys(names(form.tree)):
            term = factor_of(form.tree, name) if name in form.given and name not in tied else None
            if term and not self.terms.keys() & names(term):
                self.terms[name] = term
        self.rest = substituted(form.tree, dict.fromkeys(self.terms, number(0)))
        self.nonlinear = sorted(form.given.keys() - self.terms.keys(), key=self._turn)
        #: Parameters whose sign is immaterial, and pairs that may swap, led by the one to sort by.
        self.even: list[str] = []
        self.swaps: list[tuple[tuple[str, str], ...]] = []
        if untied := [name for name in self.nonlinear if name not in tied]:
            self._find_symmetries(untied, anchors, weights)

    def _turn(self, name: str) -> tuple[int, str]:
        """A parameter comes after those on which its size depends."""
        inside = {n for node in self.form.sizes[name] for n in names(node) if n in self.form.given}
        return len(inside) + len(self.form.exponents(name)), name

    def size(self, name: str, values: Values, library: Any = None, measure: Any = None) -> Any:
        """Return a parameter's natural size, by some `measure` of what it is like."""
        size: Any = 1.0
        for node, power in self.form.sizes[name].items():
            if values.keys() >= set(names(node)):
                part = evaluate(node, values, library)
                part = (measure or _typical)(part) if part.ndim else abs(part)
                size = size * part ** power_at(power, values)
        return size

    def ordered(self, point: Values, library: Any = np) -> Values:
        """Return coordinates with immaterial signs dropped, and like terms in order."""
        point = point | {name: abs(point[name]) for name in self.even}
        for pairs in self.swaps:
            crossed = point[pairs[0][0]] > point[pairs[0][1]]
            point |= {a: library.where(crossed, point[b], point[a]) for a, b in _both_ways(pairs)}
        return point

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
            found[name] = given[name] if given else _total(axis * (target * weights))
            later = sum(overlaps[name, other] * value for other, value in linear.items())
            linear[name] = (found[name] - _total(axis * (rest * weights)) - later) / lengths[name]
        return linear, found

    def scatter(self, name: str, anchors: Values, count: int, rng: np.random.Generator) -> Any:
        """Draw a coordinate from the values in random rows, or from differences between rows."""

        def some(column: np.ndarray) -> np.ndarray:
            a, b = rng.choice(column, (2, count, 1))
            drawn = np.abs(a - b * (rng.random((count, 1)) < 0.3))
            return np.where(drawn > 0, drawn, _typical(column))

        spread, sign = (rng.choice(c, (count, 1)) for c in ([0, 0.5, 1.5, 4], [1, 1, -1]))
        ratio = self.size(name, anchors, measure=some) / self.size(name, anchors)
        return np.arcsinh(sign * ratio * rng.lognormal(0, spread))

    @np.errstate(all="ignore")
    def _find_symmetries(self, untied: list[str], anchors: Values, weights: Any) -> None:
        """Note the changes of sign and the swaps that the linear parameters can make up for."""
        tree, rng = self.form.tree, np.random.default_rng(0)
        point = {name: rng.uniform(0.2, 1, (20, 1)) for name in self.nonlinear}

        def curve(changes: Values, linear: Values | None = None) -> tuple[np.ndarray, Values]:
            values = dict(anchors)
            for name, multiple in (point | changes).items():
                values[name] = multiple * self.size(name, values)
            linear = linear or self.solve(values, weights)[0]
            return weights * evaluate(tree, values | linear), linear

        def is_idle(changes: Values) -> bool:
            # Against an ordinary change, since the parameters may matter little at these points.
            ordinary = curve({name: 1.3 * point[name] for name in changes}, solved)[0]
            gaps, reach = (np.abs(c - plain).max(axis=1) for c in (curve(changes)[0], ordinary))
            idle = (gaps < 1e-7 * reach)[np.isfinite(reach)]
            return bool(len(idle) and idle.mean() > 0.8)

        (plain, solved), shapes = curve({}), dict[Node, set[tuple[str, ...]]]()
        self.even = [name for name in untied if is_idle({name: -point[name]})]
        for node in tree.walk():
            shape = substituted(node, dict.fromkeys(self.form.given, named("")))
            shapes.setdefault(shape, set()).add(tuple(filter(untied.__contains__, names(node))))
        place = {name: i for i, name in enumerate(names(tree))}.__getitem__
        # Peaks are put in order of position, whatever their widths.
        differences = [node.children for node in tree.walk() if node.kind == "-"]
        origins = {b.text for a, b in differences if a.text in self.form.operands}
        swaps = set[Any]()
        for parts in shapes.values():
            for both in itertools.combinations(parts, 2):
                pairs = {
                    tuple(sorted(p, key=place)) for p in zip(*both, strict=False) if p[0] != p[1]
                }
                swaps.add(tuple(sorted(pairs, key=lambda p: (p[0] not in origins, place(p[0])))))
        self.swaps = [
            pairs
            for pairs in sorted(filter(None, swaps), key=lambda s: [*map(place, sum(s, ()))])
            if is_idle({a: point[b] for a, b in _both_ways(pairs)})
        ]


def _both_ways(pairs: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
    return [*pairs, *((b, a) for a, b in pairs)]


def _total(column: Any) -> Any:
    return column.sum(axis=-1, keepdims=isinstance(column, np.ndarray))


def _typical(column: Any) -> Any:
    """Return a magnitude near the geometric mean, but which zeros do not spoil; 1 if all are."""
    mean = _total((column**2 + _TINY) ** 0.125) / column.shape[-1]
    return mean**4 + (mean < 2 * _TINY**0.125)
