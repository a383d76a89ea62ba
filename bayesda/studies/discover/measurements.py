"""From a table to the numbers that a search sees, and what their units allow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import null_space

from bayesda.data.dimension import Dimension, ordered
from bayesda.data.table import Table
from bayesda.data.units import Unit
from bayesda.dimensions.matrix import dimension_matrix
from bayesda.errors import BayesdaError
from bayesda.formula.tokens import quoted
from bayesda.models.starts import extremes_first
from bayesda.reading.screening import default_predictors
from bayesda.studies.discover.forms import BRACKET, LOG, TERM, TOP, Evaluated, LawForm, evaluate
from bayesda.studies.discover.lattice import Products

_LOG_OF_ZERO = -40.0  # Beside a column's typical value.
MOST_ROWS = 20_000


class Measurements:
    """A response and its predictors in SI, in an order that makes the first rows a fair sample.

    Parameters
    ----------
    response, columns
        Shapes (n,) and (n, p).
    dimensions, target
        The powers of the base dimensions in the columns, (bases, p), and in the response.
    """

    def __init__(
        self, response: np.ndarray, columns: np.ndarray, dimensions: np.ndarray, target: np.ndarray
    ) -> None:
        self.response, self.dimensions, self.target = response, dimensions, target
        self.size = float(np.median(np.abs(response[response != 0])))
        self.y, self.columns = response / self.size, columns
        self.signed, self.has_zero = (columns < 0).any(axis=0), (columns == 0).any(axis=0)
        self.varies = np.ptp(columns, axis=0) > 1e-9 * np.abs(columns).max(axis=0)
        logs = np.log(np.where(columns == 0, np.nan, np.abs(columns)))
        self.centre = np.nanmean(logs, axis=0)
        logs = np.nan_to_num(logs - self.centre, nan=_LOG_OF_ZERO) * self.varies
        #: Ones, then centred logs: a term's numbers times this is the log of its size.
        self.design = np.vstack([np.ones(len(response)), logs.T])
        self._directions: dict[tuple, tuple[np.ndarray, np.ndarray]] = {}
        self._null_spaces: dict[bytes, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def groups(self) -> Products:
        """The simplest dimensionless products."""
        return Products.solving(self.dimensions, 0 * self.target, self.computable)

    @cached_property
    def scales(self) -> Products:
        """The simplest products with the response's dimension. There may be none."""
        return Products.solving(self.dimensions, self.target, self.computable)

    @cached_property
    def products(self) -> Products:
        """The simplest products, of any dimension, of the columns that vary."""
        fixed = np.eye(len(self.varies))[~self.varies]
        return Products.solving(fixed, np.zeros(len(fixed)), self.computable)

    def computable(self, exponents: np.ndarray) -> np.ndarray:
        """Return which products take no root of a negative value, and do not divide by zero."""
        wrong = self.signed & (exponents % 1 != 0) | self.has_zero & (exponents < 0)
        return ~wrong.any(axis=-1)

    def shortfall(self, form: LawForm) -> np.ndarray:
        """Return, by node, the dimension that a term's coefficient must carry."""
        wanted = np.outer(np.equal(form.parents, TOP), self.target)
        gap = wanted - form.numbers[:, 1:] @ self.dimensions.T
        return np.where(np.abs(gap) < 1e-6, 0, gap)

    def log_coefficients(self, form: LawForm) -> np.ndarray:
        """Return, by node, the log of the size of a term's coefficient in SI."""
        sizes = np.equal(form.parents, TOP) * np.log(self.size)
        return form.numbers @ np.r_[1, -self.centre] + sizes

    def signs(self, exponents: np.ndarray, rows: int | None) -> np.ndarray:
        """Return the signs of some products, with a last axis for the first rows."""
        if not self.signed.any():
            return np.ones((*exponents.shape[:-1], 1))
        return 1 - 2 * (exponents.round() @ (self.columns[:rows] < 0).T % 2)

    def stack(self, forms: Sequence[LawForm], rows: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers and signs of forms with one tree, as `evaluate` takes them."""
        numbers = np.stack([form.numbers for form in forms], axis=1)
        signs = np.stack([form.signs for form in forms], axis=1)
        return numbers, signs[..., None] * self.signs(numbers[..., 1:], rows)

    def values(self, form: LawForm, rows: int | None = None, moved: Any = None) -> Evaluated:
        """Evaluate one form on the first rows, whose `design` may have been `moved`."""
        design = self.design[:, :rows] if moved is None else moved
        return evaluate(form, *self.stack([form], rows), design)

    def loosened(self, form: LawForm, nodes: Sequence[int] | None = None) -> LawForm:
        """Let exponents and the powers of brackets be fitted, in all the nodes or in some."""
        free = form.free.copy()
        for node in range(len(free)) if nodes is None else nodes:
            exponents, parent = form.numbers[node, 1:], form.parents[node]
            if form.kinds[node] != TERM:
                free[node, 0] = form.kinds[node] == BRACKET and self._is_positive(form, node)
                continue
            movable = ~self.signed & (~self.has_zero | (exponents > 0))
            if form.with_units:
                movable &= self.varies
            if parent != TOP and form.kinds[parent] == LOG and form.width(parent) == 1:
                movable[np.abs(exponents).argmax()] = False  # It would only scale the log.
            free[node, 1:] = np.abs(self._moves(movable, form.with_units)).sum(axis=0) > 1e-9
        return replace(form, free=free)

    def _is_positive(self, form: LawForm, bracket: int) -> bool:
        below = form.children(bracket)
        added = form.signs[below].min() > 0 and not self.signed.any() and form.algebraic
        return bool(added or self.values(form, 200).bases[bracket].min() > 0)

    def directions(self, form: LawForm) -> tuple[np.ndarray, np.ndarray]:
        """Return the node that each fitted parameter belongs to, and how it moves its numbers."""
        key = form.free.tobytes(), form.with_units
        if key not in self._directions:
            owners, moves = [], [np.zeros((0, len(self.design)))]
            for node, free in enumerate(form.free):
                exponents = np.insert(self._moves(free[1:], form.with_units), 0, 0, axis=1)
                moves += [np.eye(len(free))[: int(free[0])], exponents]
                owners += [node] * (int(free[0]) + len(exponents))
            self._directions[key] = np.array(owners, dtype=int), np.vstack(moves)
        return self._directions[key]

    def _moves(self, movable: np.ndarray, with_units: bool) -> np.ndarray:
        """Orthonormal directions in which some exponents may move."""
        axes = np.eye(len(movable))[movable]
        if with_units or not self.dimensions[:, movable].any():
            return axes
        if (key := movable.tobytes()) not in self._null_spaces:
            self._null_spaces[key] = null_space(self.dimensions[:, movable]).T @ axes
        return self._null_spaces[key]


def waves(line: np.ndarray, degree: int) -> np.ndarray:
    """Return a constant and some smooth functions of a quantity's rank, one a row."""
    rank = np.unique(line, return_inverse=True)[1]
    return np.polynomial.chebyshev.chebvander(np.cos(np.pi * rank / rank.max(initial=1)), degree).T


class _Column(NamedTuple):
    label: str
    spelling: str
    values: np.ndarray
    dimension: Dimension


@dataclass(frozen=True, eq=False)
class Variables:
    """`Measurements`, with the names of their columns.

    A predictor that is never positive enters with its sign changed. One with units that changes
    sign enters twice: as it is, under whole powers, and as its size, under any.
    """

    table: Table
    response: str
    predictors: list[str]
    labels: list[str]  # Of the columns in `data`.
    spellings: list[str]  # The same, as restricted expressions.
    bases: tuple[str, ...]
    rows: np.ndarray  # The table's rows in `data`.
    data: Measurements
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        table: Table,
        response: str,
        predictors: Sequence[str] | None,
        exclude: Sequence[str],
        rng: np.random.Generator,
    ) -> "Variables":
        """Check the response and the predictors against a table."""
        notes = []
        for name in (response, *(predictors or ()), *exclude):
            table.require(name)
        if predictors is None:
            predictors, found = default_predictors(table, response, exclude)
            notes = [f"Predictors taken: {', '.join(predictors) or 'none'}.", *found]
        names = [name for name in predictors if name not in exclude]
        table = table.complete([response, *names])
        table.refuse_limits(response, "The search for a formula")
        if not table.varies(response):
            raise BayesdaError(f"{response!r} is constant, so there is nothing to explain.")

        has_units = {name for name in names if table.units[name].dimension and table.si(name).any()}
        idle = [name for name in names if not table.varies(name) and name not in has_units]
        notes += [f"{name!r} is a constant number, so the coefficients absorb it." for name in idle]
        names = [name for name in names if name not in idle]
        y, columns = table.si(response), []
        given = [_Column(n, quoted(n), table.si(n), table.units[n].dimension) for n in names]
        for column in (*given, *_differences(given, y)):
            label, text, values, dimension = column
            if values.max() <= 0:
                column = _Column(f"-{label}", f"(-{text})", -values, dimension)
            columns.append(column)
            if column.values.min() < 0 and (dimension or label not in names):
                columns.append(_Column(f"|{label}|", f"abs({text})", np.abs(values), dimension))
        if not columns:
            raise BayesdaError(f"No predictor is left to explain {response!r}. Name one.")
        labels, spellings, arrays, dimensions = map(list, zip(*columns, strict=True))
        dimensions.append(table.units[response].dimension)
        bases = ordered(base for dimension in dimensions for base in dimension)
        matrix = dimension_matrix(dimensions, bases).astype(float)
        x = np.column_stack(arrays)
        rows = extremes_first(x, rng)
        # Under additive noise, the largest responses may be all that shows the law.
        is_small = np.abs(y[rows]) < np.sort(np.abs(y))[-12:][0]
        rows = rows[np.argsort(is_small, kind="stable")][:MOST_ROWS]
        if len(rows) < len(table):
            notes.append(f"The search used {len(rows):,} random rows; `best` is fitted to all.")
        data = Measurements(y[rows], x[rows], matrix[:-1].T, matrix[-1])
        return cls(table, response, names, labels, spellings, bases, rows, data, tuple(notes))

    @property
    def unit(self) -> Unit:
        """The response's."""
        return self.table.units[self.response]

    def dimension(self, powers: np.ndarray) -> Dimension:
        """Return the dimension that has some powers of the bases."""
        return Dimension(dict(zip(self.bases, powers.round(6).tolist(), strict=True)))


def _differences(columns: Sequence[_Column], y: np.ndarray) -> Iterator[_Column]:
    """Those that add much more to the ratio and the two columns than these add to them."""
    rows = slice(None, None, 1 + len(y) // 2000)
    size = np.abs(y[rows])
    weight = np.minimum(size / np.median(size[size > 0]), 1)
    logs = [np.log(c.values[rows]) if c.values.min() > 0 else c.values[rows] for c in columns]

    def left(*lines: np.ndarray) -> float:
        design = np.vstack([*logs, *(waves(line, 5) for line in lines)]) * weight
        target = np.log(size + 1e-300) * weight
        return np.log(np.sum((target - np.linalg.lstsq(design.T, target)[0] @ design) ** 2) + 1e-9)

    for first, second in combinations([c for c in columns if np.ptp(c.values)], 2):
        if first.dimension == second.dimension and len(y) > 2 * (len(columns) + 20):
            a, b = first.values[rows], second.values[rows]
            others = np.arctan2(a, b), a, b
            both = left(a - b, *others)
            gain, loss = left(*others) - both, left(a - b) - both - 15 / len(a)
            if gain > max(0.02, 20 / len(a), 2 * loss):
                label = f"({first.label} - {second.label})"
                text = f"({first.spelling} - {second.spelling})"
                yield _Column(label, text, first.values - second.values, first.dimension)
