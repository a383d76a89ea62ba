"""How a column was recorded: exactly, rounded, censored, within intervals, or truncated.

`record` finds the interval in which each value is known to lie, `log_recorded` gives the likelihood
of that, and `Recording.imitate` records simulated values in the same way. None knows the model.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayesda.data.table import Table
from bayesda.data.units import Unit, parse_quantity
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays, Tensor, Tensors

type Limit = float | str | None
"""A number in the column's unit, a quantity such as ``"25 ms"``, or the name of a column."""

ROW_NAMES = ("y", "below", "above", "step", "measured", "own_start", "own_end")

_SLACK = 1e-12  # Relative: a limit in another unit must still match the value written as it.
_MOST_STEPS = 1e7
_BEYOND = ["1", "true", "yes", "y", "censored", "running", "runout", "suspended", "survived"]
_EXACT = ["0", "false", "no", "n", "uncensored", "failed", "failure", "fractured", "broken"]
_BY_ROW = ("points", "low", "high", "sides", "measured", "own_start", "own_end")


class LogCurves(NamedTuple):
    """A distribution as functions of tensors of values, which may be infinite."""

    logp: Callable[[Tensor], Tensor]
    logcdf: Callable[[Tensor], Tensor]
    logsf: Callable[[Tensor], Tensor]
    quick_between: Callable[[Tensor, Tensor], Tensor] | None = None
    """`between`, where there is a shorter way to it than through the tails."""

    def between(self, low: Tensor, high: Tensor, margin: float = 0.0) -> Tensor:
        """Return an interval's log probability, from the smaller tail, where no digits are lost.

        An end that is None is open. Less than a share `margin` of that tail counts as nothing.
        """
        if low is None or high is None:
            return self.logcdf(high) if low is None else self.logsf(low)
        if self.quick_between is not None:
            return self.quick_between(low, high)
        cdf_high, sf_low = self.logcdf(high), self.logsf(low)
        left = cdf_high < sf_low
        outer = pt.switch(left, cdf_high, sf_low)
        inner = pt.switch(left, self.logcdf(low), self.logsf(high))
        held = outer > inner + margin
        share = -pt.expm1(pt.switch(held, inner - outer, -1))
        return pt.switch(held, outer + pt.log(share), -np.inf)


class Terms(NamedTuple):
    """The terms that a recording's likelihood needs. They decide the shape of its graph."""

    exact: bool
    lower_ends: bool
    upper_ends: bool
    own_start: bool
    own_end: bool

    @property
    def intervals(self) -> bool:
        """Whether some values are only known to lie in an interval."""
        return self.lower_ends or self.upper_ends

    @property
    def own_limits(self) -> bool:
        """Whether truncation differs by row."""
        return self.own_start or self.own_end


@dataclass(frozen=True, eq=False)
class Recording:
    """A column's values in SI, each with the interval in which the true value lies.

    Attributes
    ----------
    points
        The value that stands for each row: the reading, the limit, or the middle of the interval.
    low, high
        The true value is above `low` and at most `high`. They are equal where it is exact.
    sides
        -1 where only an upper limit is known, +1 where only a lower one is, and otherwise 0.
    measured
        Whether the row is a reading, exact or rounded.
    start, end, own_start, own_end
        The truncation limits of all rows, and of each. They are infinite where there are none.
    resolution, anchor
        The step of the grid that the readings lie on, or 0, and one of them; in the column's unit.
    step
        The rounding step that the likelihood allows for; or 0.
    """

    table: Table
    column: str
    points: np.ndarray
    low: np.ndarray
    high: np.ndarray
    sides: np.ndarray
    measured: np.ndarray
    own_start: np.ndarray
    own_end: np.ndarray
    start: float = -np.inf
    end: float = np.inf
    resolution: float = 0.0
    anchor: float = 0.0
    step: float = 0.0

    @property
    def unit(self) -> Unit:
        """The column's unit."""
        return self.table.units[self.column]

    @cached_property
    def terms(self) -> Terms:
        """The terms that `log_recorded` needs."""
        exact = self.low == self.high
        ends = (self.low[~exact], self.high[~exact], self.own_start, self.own_end)
        return Terms(bool(exact.any()), *(bool(np.isfinite(end).any()) for end in ends))

    @cached_property
    def rows(self) -> Arrays:
        """The arrays that `log_recorded` takes, under `ROW_NAMES`."""
        y, step = self.points, np.ones(len(self.points))
        if self.step:
            step = np.where(self.measured, self.moved(y, 0.5) - self.moved(y, -0.5), 1.0)
        arrays = (y, y - self.low, self.high - y, step, self.measured.astype(float))
        return dict(zip(ROW_NAMES, (*arrays, self.own_start, self.own_end), strict=True))

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The range of the readings: inside the truncation and any common censoring limit."""
        known = self.points[self.sides == 0] if (self.sides == 0).any() else self.points
        below, above = (self.points[self.sides == side] for side in (-1, 1))
        return (
            below[below <= known.min()].max(initial=self.start),
            above[above >= known.max()].min(initial=self.end),
        )

    @property
    def status(self) -> np.ndarray:
        """ArviZ's censoring status: 0 where the value is only a lower limit, else 1."""
        return (self.sides < 1).astype(int)

    def show(self, value: float) -> str:
        """Write a value in SI in the column's unit."""
        return f"{self.unit.from_si(value):.6g} {self.unit}".strip()

    def moved(self, values: Any, steps: float) -> np.ndarray:
        """Add some rounding steps to values in SI."""
        return self.unit.to_si(self.unit.from_si(values) + steps * self.step)

    def edge(self, limits: Any, side: int) -> Any:
        """Return the edge past which values round to a limit, or beyond it on one side."""
        if not self.step:
            return limits
        steps = -side * (self.unit.from_si(limits) - self.anchor) / self.step
        return self.unit.to_si(self.anchor - side * (np.floor(steps + 1e-6) + 0.5) * self.step)

    def take(self, keep: np.ndarray) -> Self:
        """Return some of the rows, recorded in the same way."""
        arrays = {name: getattr(self, name)[keep] for name in _BY_ROW}
        return replace(self, table=self.table.take(keep), **arrays)

    def censor(self, limits: Any, side: int) -> Self:
        """Return the recording with values at or beyond a limit only known to lie beyond it."""
        if not np.isfinite(limits).any():
            return self
        outer, inner = (self.low, self.high)[::-side]
        beyond = _reaches(np.where(self.measured, self.points, inner), limits, side)
        across = ~_reaches(outer, limits, -side) & ~beyond
        if (clash := across & ~self.measured & (self.sides != side)).any():
            raise BayesdaError(
                f"At {self.table.describe_rows(clash)}, what is known of {self.column!r} leaves "
                f"open on which side of {self.show(np.broadcast_to(limits, len(clash))[clash][0])} "
                "it is. Move that limit, or drop those rows."
            )
        edges = self.edge(limits, side)
        low, high = (edges, np.inf) if side > 0 else (-np.inf, edges)
        return replace(
            self,
            points=np.where(beyond, edges, self.points),
            low=np.where(beyond, low, self.low),
            high=np.where(beyond, high, self.high),
            sides=np.where(beyond, side, self.sides),
            measured=self.measured & ~beyond,
        )._trimmed()

    def _trimmed(self) -> Self:
        """Cut the intervals at the truncation limits, and rounded ones at a censoring limit."""
        start, end = np.maximum(self.own_start, self.start), np.minimum(self.own_end, self.end)
        start = np.where(self.measured, np.maximum(start, self.reach[0]), start)
        end = np.where(self.measured, np.minimum(end, self.reach[1]), end)
        return replace(self, low=np.maximum(self.low, start), high=np.minimum(self.high, end))

    def imitate(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return true values in SI, as draws by rows, as they would have been written down.

        A draw inside its row's interval becomes that row's point exactly, so that ArviZ sees a tie.
        """
        written = draws
        if self.step:
            steps = np.round((self.unit.from_si(draws) - self.anchor) / self.step)
            written = self.unit.to_si(self.anchor + steps * self.step)
        between = (self.sides == 0) & (self.low < self.high)
        cells = np.unique(np.array([self.low, self.high, self.points])[:, between], axis=1)
        low, high, points = cells
        # Intervals that never overlap, as rounding or shared inspections give, serve every row.
        if len(low) and (high[:-1] <= low[1:] + 1e-6 * (high - low)[1:]).all():
            cell = np.minimum(np.searchsorted(high, draws), len(high) - 1)
            written = np.where((low[cell] < draws) & (draws <= high[cell]), points[cell], written)
        for side in {-1, 1} & set(np.unique(self.sides).tolist()):
            limits = self._limits(side, rng.spawn(1)[0].random(draws.shape))
            written = np.where(side * draws > side * limits, limits, written)
        return np.where((self.low < draws) & (draws <= self.high), self.points, written)

    def _limits(self, side: int, chances: np.ndarray) -> np.ndarray:
        """Draw the limit at which each row would have been censored, by reverse Kaplan-Meier."""
        reached, censored = side * self.points, self.sides == side
        limits, counts = np.unique(reached[censored], return_counts=True)
        at_risk = len(reached) - np.searchsorted(np.sort(reached), limits)
        unmet = np.cumprod(1 - counts / at_risk)
        passed = np.append(1.0, unmet)[np.searchsorted(limits, reached, "right")]
        drawn = np.append(limits, np.inf)[np.searchsorted(-unmet, -chances * passed, "right")]
        return side * np.where(censored, reached, drawn)


def record(
    table: Table,
    column: str,
    *,
    upper: str | None = None,
    rounding: Limit = None,
    censored: str | None = None,
    censored_below: Limit = None,
    censored_above: Limit = None,
    truncated_below: Limit = None,
    truncated_above: Limit = None,
    counts: bool = False,
) -> Recording:
    """Return how a column was recorded, given the options that `Distribution` describes.

    The rows must be complete, but for the gaps of `upper` and its partner, which leave an interval
    open. `counts` are whole, so that ``<2`` is ``<=1``, and truncation keeps its limit.
    """
    values, sides = table.bounds(column)
    unit, half = table.units[column], counts * table.units[column].scale / 2
    edges = values + half * sides
    if counts and sides.any():
        edges -= 2 * half * sides * np.array(["=" in str(cell) for cell in table[column]])
    low, high = np.where(sides < 0, -np.inf, edges), np.where(sides > 0, np.inf, edges)
    if upper is not None:
        tops = limit(table, column, "upper", upper, np.inf)
        high = np.where(sides < 0, high, tops)
        low = np.where(np.isnan(values), -np.inf, low)
        if (bad := ~_reaches(high, low, 1)).any():
            raise BayesdaError(
                f"{upper!r} is less than {column!r} at {table.describe_rows(bad)}. The column "
                "holds each interval's lower end, and `upper` its upper end."
            )
        high = np.where(_reaches(high, low, -1), low, high)
        low, high = np.where(low < high, [low - half, high + half], [low, high])
    if censored is not None:
        running = _flags(table, censored)
        low, high = np.where(running, values - half, low), np.where(running, np.inf, high)
    sides, measured = np.isinf(high).astype(int) - np.isinf(low), low == high
    points = np.choose(sides + 1, [high, low / 2 + high / 2, low])

    windows, own = [], []
    for side, word, given in ((-1, "below", truncated_below), (1, "above", truncated_above)):
        cut = limit(table, column, f"truncated_{word}", given, side * np.inf) + side * half
        inner = high if side < 0 else low
        bad = ~_reaches(inner, cut, -side) | (~measured & _reaches(inner, cut, side))
        if bad.any():
            raise BayesdaError(
                f"{column!r} is said to be truncated {word} {given}, but has values beyond that at "
                f"{table.describe_rows(bad)}. Correct the limit, or drop those rows with `where`."
            )
        points = (np.maximum if side < 0 else np.minimum)(points, cut)
        windows.append(side * np.inf if np.ndim(cut) else float(cut))
        own.append(cut if np.ndim(cut) else np.full(len(points), side * np.inf))
    floor = limit(table, column, "censored_below", censored_below, -np.inf)
    ceiling = limit(table, column, "censored_above", censored_above, np.inf)
    if np.any(floor >= ceiling):
        raise BayesdaError("censored_below must be less than censored_above.")

    free = measured & ~_reaches(points, floor, -1) & ~_reaches(points, ceiling, 1)
    readings = unit.from_si(points[free])
    resolution = 1.0 if counts else lattice_step(readings)
    step = _step(table, unit, rounding, readings, resolution)
    low, high = np.where(measured, points, [low, high])
    if step:
        ends = unit.to_si(unit.from_si(points) + step * np.array([[-0.5], [0.5]]))
        low, high = np.where(measured, ends, [low, high])
    anchor = readings[0] if len(readings) else 0.0
    parts: list[Any] = [points, low, high, sides, measured, *own, *windows, step or resolution]
    recording = replace(Recording(table, column, *parts), anchor=anchor, step=step)
    return recording._trimmed().censor(floor, -1).censor(ceiling, 1)


def reading(table: Table, column: str, option: str, value: Any) -> float:
    """Return a number in the column's unit, from one that is in it or from a quantity."""
    number, unit = parse_quantity(value, table.dimensions)
    return float(unit.convert(number, table.units[column], option)) if unit.text else number


def limit(table: Table, column: str, option: str, value: Limit, default: float) -> Any:
    """Return a limit in SI: a number, or an array if it names a column. Gaps are `default`."""
    unit = table.units[column]
    if value is None:
        return default
    if isinstance(value, str) and (value in table or value[:1].isalpha()):
        table.si(value)
        limits, own = np.asarray(table[value], float), table.units[value]
        limits = own.convert(limits, unit, repr(value)) if own.text else limits
        return np.where(np.isnan(limits), default, unit.to_si(limits))
    return float(unit.to_si(reading(table, column, option, value)))


def lattice_step(readings: np.ndarray) -> float:
    """Return the step of the grid that tied readings lie on; 0 without ties or without a grid."""
    distinct = np.unique(readings)
    if len(distinct) < 2:
        return 0.0
    offsets = distinct - distinct[0]
    gaps = np.diff(offsets)
    gaps = gaps[gaps > 1e-13 * np.abs(distinct).max()]
    if not 0 < len(gaps) < len(readings) - 1 or offsets[-1] > _MOST_STEPS * gaps.min():
        return 0.0
    for parts in range(1, 21):
        steps = gaps / (gaps.min() / parts)
        step = offsets[-1] / np.round(steps).sum()
        if np.abs(offsets / step - np.round(offsets / step)).max() < 0.005:
            return float(f"{step:.10g}")
    return 0.0


def _step(table: Table, unit: Unit, rounding: Limit, readings: np.ndarray, grid: float) -> float:
    if rounding != "auto":
        if not isinstance(rounding, str):
            return float(rounding or 0.0)
        number, given = parse_quantity(rounding, table.dimensions)
        if not given.text:
            return number
        zero, one = given.convert(np.array([0.0, number]), unit, "rounding")
        return float(one - zero)
    if not grid or not len(readings):
        return grid
    # A fine step changes nothing, unless values near zero make their logarithms coarse.
    spread = np.subtract(*np.quantile(readings, [0.75, 0.25]))
    near_zero = not unit.decibel and 0 <= unit.to_si(readings.min()) / unit.scale < 5 * grid
    return grid if near_zero or grid > spread / 50 else 0.0


def _reaches(values: np.ndarray, limits: Any, side: int) -> np.ndarray:
    """Return which values are at a limit, or beyond it on one side."""
    return side * values >= side * limits - _SLACK * np.where(np.isinf(limits), 0, np.abs(limits))


def _words(table: Table, name: str) -> np.ndarray:
    return (
        pd.Series(table.labels(name))
        .str.lower()
        .str.replace(r"(?<=run)\W", "", regex=True)
        .to_numpy()
    )


def needed_flags(table: Table, name: str | None) -> list[str]:
    """Return the column of flags if a gap in it is missing data: not if only limits are marked."""
    return [name] if name and np.isin(_words(table, name), _EXACT).any() else []


def _flags(table: Table, name: str) -> np.ndarray:
    words = _words(table, name)
    if (unknown := ~np.isin(words, ["", *_BEYOND, *_EXACT])).any():
        raise BayesdaError(
            f"The censoring flags {name!r} must be 1 (or true, yes, runout) where the value is "
            "only a lower limit and 0 (false, no, failed) elsewhere. "
            f"See {table.describe_rows(unknown)}."
        )
    return np.isin(words, _BEYOND)


def log_recorded(curves: LogCurves, rows: Tensors, terms: Terms) -> Tensor:
    """Return each row's log likelihood, from tensors of `Recording.rows`.

    It is a density where the row is `measured`, a rounded value's probability being divided by its
    step, and elsewhere a probability. `curves` must allow for any truncation that all rows share.
    """
    y, below, above = rows["y"], rows["below"], rows["above"]
    if terms.intervals:
        exact = pt.eq(below + above, 0)
        if terms.exact:  # Each branch gets harmless rows in place of the other's.
            above = pt.switch(exact, np.inf, above) if terms.lower_ends else above
        low = y - below if terms.lower_ends else None
        result = curves.between(low, y + above if terms.upper_ends else None) - pt.log(rows["step"])
        result = pt.switch(exact, curves.logp(y), result) if terms.exact else result
    else:
        result = curves.logp(y)
    if terms.own_limits:
        start = rows["own_start"] if terms.own_start else None
        return result - curves.between(start, rows["own_end"] if terms.own_end else None)
    return result
