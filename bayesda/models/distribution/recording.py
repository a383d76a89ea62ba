"""How a column was recorded: exact, rounded, censored or truncated. All families share it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesda.data.table import Table
from bayesda.data.units import Unit, parse_quantity
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays
from bayesda.models.distribution.nodes import Nodes

if TYPE_CHECKING:
    from bayesda.models.distribution.spec import Distribution

ROW_NAMES = ("y", "below", "above", "step", "row")
STATISTICS = (
    *("sample_size", "sample_mean", "sample_sd", "sample_median", "robust_sd", "lowest", "highest"),
    *("log_mean", "log_sd", "least", "most", "bound", "threshold", "excess", "share_above"),
    *("origin", "unit_size", "start", "end", "grid"),
)
"""The names of a model's inputs, which the formulas of a family may use."""

_SLACK = 1e-12  # Relative: a limit in another unit must still match the value written as it.
_MOST_STEPS = 1e7
_FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}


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


def reading(table: Table, column: str, option: str, value: Any) -> float:
    """Return a number in the column's unit, from one that is in it or from a quantity."""
    number, unit = parse_quantity(value, table.dimensions)
    return float(unit.convert(number, table.units[column], option)) if unit.text else number


class Recording:
    """A column's values in SI, each with the interval in which the true value lies.

    Attributes
    ----------
    points
        Each row's value; for a censored row, its limit.
    sides
        -1 where the true value is below the point, +1 where it is above, and otherwise 0.
    start, end
        The truncation limits, which are infinite where there are none.
    resolution
        The step of the grid that the readings lie on, in the column's unit; or 0.
    step
        The rounding step that the likelihood allows for; or 0.
    """

    def __init__(self, spec: Distribution, table: Table) -> None:
        self.table, self.column = table, spec.column
        values, sides = table.bounds(spec.column)
        self.unit: Unit = table.units[spec.column]
        self.points, self.sides = np.array(values), sides.astype(np.int8)
        self.start = self._limit(spec, "truncated_below", -np.inf)
        self.end = self._limit(spec, "truncated_above", np.inf)
        self._require_inside_truncation()
        if spec.censored is not None:
            self.sides[_flags(table, spec.censored)] = 1
        floor = self._limit(spec, "censored_below", -np.inf)
        ceiling = self._limit(spec, "censored_above", np.inf)
        if floor >= ceiling:
            raise BayesdaError("censored_below must be less than censored_above.")
        measured = (self.sides == 0) & ~_reaches(values, floor, -1) & ~_reaches(values, ceiling, 1)
        readings = self.unit.from_si(values[measured])
        self.resolution = lattice_step(readings)
        self.step = self._choose_step(spec.rounding, readings)
        self.resolution = self.step or self.resolution
        self._anchor = readings[0] if len(readings) else 0.0
        self.threshold = self._censor(self._limit(spec, "threshold", -np.inf), -1)
        self._censor(floor, -1)
        self._censor(ceiling, 1)
        self._nodes: dict[float, list[Nodes]] = {}

    def _limit(self, spec: Distribution, option: str, default: float) -> float:
        if (value := getattr(spec, option)) is None:
            return default
        return float(self.unit.to_si(reading(self.table, self.column, option, value)))

    def _require_inside_truncation(self) -> None:
        for limit, side, word in ((self.start, -1, "below"), (self.end, 1, "above")):
            beyond = ~_reaches(self.points, limit, -side) | (
                (self.sides == side) & _reaches(self.points, limit, side)
            )
            if np.isfinite(limit) and beyond.any():
                raise BayesdaError(
                    f"{self.column!r} is said to be truncated {word} {self.show(limit)}, but has "
                    f"values beyond that at {self.table.describe_rows(beyond)}. Correct the limit, "
                    "or drop those rows with `where`."
                )
        np.clip(self.points, self.start, self.end, out=self.points)

    def _choose_step(self, rounding: Any, readings: np.ndarray) -> float:
        if rounding != "auto":
            if not isinstance(rounding, str):
                return float(rounding or 0.0)
            number, unit = parse_quantity(rounding, self.table.dimensions)
            zero, one = unit.convert(np.array([0.0, number]), self.unit, "rounding")
            return float(one - zero) if unit.text else number
        if not self.resolution:
            return 0.0
        # A fine step changes nothing, unless values near zero make their logarithms coarse.
        spread = np.subtract(*np.quantile(readings, [0.75, 0.25]))
        lowest = self.unit.to_si(readings.min()) / self.unit.scale
        near_zero = not self.unit.decibel and 0 <= lowest < 5 * self.resolution
        return self.resolution if near_zero or self.resolution > spread / 50 else 0.0

    def _censor(self, limit: float, side: int) -> float:
        """Censor the values at or beyond a limit; return the limit, moved to a rounding edge."""
        if not np.isfinite(limit):
            return limit
        beyond = _reaches(self.points, limit, side)
        if (clash := beyond & (self.sides == -side)).any():
            raise BayesdaError(
                f"At {self.table.describe_rows(clash)}, {self.column!r} is only known to lie "
                f"{'above' if side < 0 else 'below'} a value, which leaves open on which side of "
                f"{self.show(limit)} it is. Move that limit, or drop those rows."
            )
        if self.step:
            limit = float(self.edge(limit, side))
        self.points[beyond], self.sides[beyond] = limit, side
        return limit

    def edge(self, limits: Any, side: int) -> np.ndarray:
        """Return the edge past which values round to a limit, or beyond it on one side."""
        steps = -side * (self.unit.from_si(limits) - self._anchor) / self.step
        return self.unit.to_si(self._anchor - side * (np.floor(steps + 1e-6) + 0.5) * self.step)

    def show(self, value: float) -> str:
        """Write a value in SI in the column's unit."""
        return f"{self.unit.from_si(value):.6g} {self.unit.text}".strip()

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The range of the rounded values: inside the truncation and any common censoring limit."""
        measured = self.points[self.sides == 0]
        below, above = (self.points[self.sides == side] for side in (-1, 1))
        return (
            below[below <= measured.min()].max(initial=self.start),
            above[above >= measured.max()].min(initial=self.end),
        )

    def encode(self, points: np.ndarray, sides: np.ndarray) -> Arrays:
        """Return rows: the value, its interval's reach `below` and `above` it, and the `step`."""
        low, high, step = points, points, np.ones(len(points))
        if self.step:
            readings = self.unit.from_si(points)
            low, high = (self.unit.to_si(readings + half * self.step) for half in (-0.5, 0.5))
            step = np.where(sides == 0, high - low, 1.0)
            low, high = np.clip([low, high], *self.reach)
        low = np.choose(sides + 1, [self.start, low, points])
        high = np.choose(sides + 1, [points, high, self.end])
        return {"y": points, "below": points - low, "above": high - points, "step": step}

    @cached_property
    def rows(self) -> Arrays:
        """Every row, encoded."""
        return self.encode(self.points, self.sides)

    @cached_property
    def distinct(self) -> dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """By side: the distinct points, each row's place among them, and their counts."""
        return {
            side: np.unique(self.points[chosen], return_inverse=True, return_counts=True)
            for side in (-1, 0, 1)
            if (chosen := self.sides == side).any()
        }

    def nodes(self, fineness: float) -> list[Nodes]:
        """Return the nodes of each side's points."""
        if fineness not in self._nodes:
            self._nodes[fineness] = [
                Nodes(v, counts, fineness) for v, _, counts in self.distinct.values()
            ]
        return self._nodes[fineness]

    def condensed(self, fineness: float) -> tuple[Arrays, np.ndarray]:
        """Return the nodes as rows, and their weights."""
        nodes = self.nodes(fineness)
        sides = np.repeat(list(self.distinct), [len(part.points) for part in nodes])
        rows = self.encode(np.concatenate([part.points for part in nodes]), sides)
        return rows, np.concatenate([part.weights for part in nodes])

    def to_rows(self, scores: np.ndarray, fineness: float, smooth: bool) -> np.ndarray:
        """Carry a score for each of the `condensed` rows over to the real ones."""
        result, used = np.empty(len(self.points)), 0
        for (side, (_, places, _)), part in zip(
            self.distinct.items(), self.nodes(fineness), strict=True
        ):
            result[self.sides == side] = part.interpolate(scores[used:], smooth)[places]
            used += len(part.points)
        return result

    def take(self, keep: np.ndarray) -> Recording:
        """Return some of the rows, recorded in the same way."""
        part = object.__new__(Recording)
        vars(part).update({k: v for k, v in vars(self).items() if k not in ("rows", "distinct")})
        part.table, part.points, part.sides = (
            self.table.take(keep),
            self.points[keep],
            self.sides[keep],
        )
        part._nodes = {}
        return part

    def statistics(self, axis: Callable[[Any], Any], positive: bool) -> dict[str, float]:
        """Return the statistics that priors are scaled by, on a family's axis."""
        rows, weights = self.condensed(0)
        x, tops = axis(rows["y"]), axis(rows["y"] + rows["above"])
        if positive:  # A value rounded to zero, or only known to be above it, has no logarithm.
            x = np.where(x > 0, x, np.minimum(tops, x[x > 0].min()) / 2)
        order = np.argsort(x)
        shares = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
        low, median, high = np.interp([0.25, 0.5, 0.75], shares, x[order])

        def moments(values: np.ndarray) -> tuple[float, float]:
            mean = np.average(values, weights=weights)
            reach = np.ptp(values) or 1.0
            return mean, reach * np.average(((values - mean) / reach) ** 2, weights=weights) ** 0.5

        mean, sd = moments(x)
        log_mean, log_sd = moments(np.log(x)) if positive else (0.0, 1.0)
        threshold = axis(self.threshold) if np.isfinite(self.threshold) else x.min()
        over = x > threshold
        return {
            "sample_size": len(self.points),
            "sample_mean": mean,
            "sample_sd": sd,
            "sample_median": median,
            "robust_sd": (high - low) / 1.349 or sd,
            "lowest": x.min(),
            "highest": x.max(),
            "log_mean": log_mean,
            "log_sd": log_sd,
            "least": np.fmax(axis(self.start), -np.inf),
            "most": axis(self.end),
            "bound": tops.min(),
            "threshold": threshold,
            "excess": np.average(x[over] - threshold, weights=weights[over]),
            "share_above": (weights[over].sum() + 0.5) / (weights.sum() + 1),
        }


def _reaches(values: np.ndarray, limit: float, side: int) -> np.ndarray:
    """Return which values are at a limit, or beyond it on one side."""
    return side * (values - limit) >= (-_SLACK * abs(limit) if np.isfinite(limit) else 0.0)


def _flags(table: Table, name: str) -> np.ndarray:
    flags = pd.Series(table.labels(name)).str.lower().map(_FLAGS).to_numpy(float)
    if (unknown := np.isnan(flags)).any():
        raise BayesdaError(
            f"The censoring flags {name!r} must be 1 (or true, yes) where the value is only a "
            f"lower limit and 0 (false, no) elsewhere. See {table.describe_rows(unknown)}."
        )
    return flags == 1
