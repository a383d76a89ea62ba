"""A recorded column with its range, and what every family that is fitted to it shares."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logit

from bayesda.data.dimension import BASES
from bayesda.data.units import Unit
from bayesda.models.distribution.nodes import Nodes
from bayesda.models.recording import Recording

SUPPORTS = ("real", "positive", "fraction", "counts")
STATISTICS = (
    *("sample_size", "sample_mean", "sample_sd", "sample_median", "robust_sd", "lowest", "highest"),
    *("log_mean", "log_sd", "logit_mean", "logit_sd", "zeros", "fulls", "least", "most", "bound"),
    *("threshold", "excess", "share_above", "origin", "unit_size", "start", "end", "grid"),
)
"""The names of a model's inputs, which the formulas of a family may use."""

_NEAR_ONE = 0.8  # Plain numbers from 0 to 1 are fractions if two of them pass this.
_CROWDED = 0.3  # With a level density, the 5% quantile is 0.2 times as far from the end as the 25%.


class Tally(NamedTuple):
    """Distinct values in order, and how often each occurs."""

    values: np.ndarray
    counts: np.ndarray


def whole(unit: Unit) -> float:
    """Return 100% in SI. For a unit with a dimension, it is a reading of 1."""
    return unit.scale if unit.dimension else 1.0


def limits_of(support: str, unit: Unit) -> tuple[float, float]:
    """Return the ends of a range in SI. Counts are rounded values, so they start below zero."""
    least = {"positive": 0.0, "fraction": 0.0, "counts": -unit.scale / 2}.get(support, -np.inf)
    return least, whole(unit) if support == "fraction" else np.inf


def outside(recording: Recording, support: str) -> tuple[np.ndarray, str]:
    """Return the rows that a range cannot hold, and what is wrong with them."""
    points, unit = recording.points, recording.unit
    if support == "counts":
        readings = unit.from_si(points[recording.measured])
        bad = points < -unit.scale / 2
        bad[recording.measured] |= np.abs(readings - np.round(readings)) > 1e-9
        return bad, "negative or not a whole number"
    least, most = limits_of(support, unit)
    problem = "negative" if most == np.inf else "below 0 or above 100%"
    beyond = (recording.high <= least) | (recording.low >= most)
    return np.where(recording.measured, (points < least) | (points > most), beyond), problem


def find_support(recording: Recording) -> str:
    """Return the narrowest range that a column's unit and values suggest."""
    unit, points = recording.unit, recording.points
    if unit.decibel or outside(recording, "positive")[0].any():
        return "real"
    plain = not (unit.radians or unit.turns or set(unit.dimension) & set(BASES))
    ends = unit.from_si(np.append(recording.low, recording.high)[np.tile(~recording.measured, 2)])
    if (
        plain
        and unit.scale == 1
        and recording.measured.any()
        and recording.resolution in (0, 1)
        and not outside(recording, "counts")[0].any()
        and not (ends[np.isfinite(ends)] % 0.5).any()
    ):
        return "counts"
    fraction = plain and not unit.dimension and (unit.scale < 1 or np.sum(points > _NEAR_ONE) > 1)
    return "fraction" if fraction and not outside(recording, "fraction")[0].any() else "positive"


@dataclass(frozen=True, eq=False)
class Sample(Recording):
    """A `Recording` with the range that its values are taken to have.

    Attributes
    ----------
    support
        One of `SUPPORTS`.
    threshold
        In SI: values up to it are only counted.
    piles
        The ends of the range, -1 or +1, at which values have a share of their own.
    """

    support: str = "real"
    threshold: float = -np.inf
    piles: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, recording: Recording, support: str, threshold: float, piles: tuple[int, ...] | None
    ) -> Self:
        """Give a recording its range, finding its piles unless they are given."""
        parts = {field.name: getattr(recording, field.name) for field in fields(recording)}
        sample = cls(**parts, support=support, threshold=float(recording.edge(threshold, -1)))
        sample = sample.censor(threshold, -1)
        if piles is None:
            piles = tuple(side for side in (-1, 1) if sample._piles_up(side))
        sample = replace(sample, piles=piles)
        if -1 in piles:  # An interval that reaches an end of the range holds the pile there.
            low = np.where((sample.low <= 0) & (sample.low < sample.high), -np.inf, sample.low)
            own_start = np.where(sample.own_start <= 0, -np.inf, sample.own_start)
            sample = replace(sample, low=low, own_start=own_start)
        return sample

    def place(self, side: int) -> float:
        """Return where a pile at the lower (-1) or upper (+1) end of the range would be."""
        return 0.0 if side < 0 else whole(self.unit)

    def _piles_up(self, side: int) -> bool:
        """Return whether more values lie at an end of the range than rounding would put there."""
        if not np.isfinite(limits_of(self.support, self.unit)[side > 0]):
            return False
        gaps = np.abs(self.points[self.measured] - self.place(side))
        rounded = np.sum((gaps > 0) & (gaps < 1.5 * self.step * self.unit.scale)) / 2
        others = gaps[gaps > 0]
        if self.support == "counts" and (len(others) < 3 or not np.ptp(others)):
            return False
        return bool(np.sum(gaps == 0) > rounded + 2 * rounded**0.5)

    def crowds(self, side: int) -> bool:
        """Return whether the values may keep their density right up to an end of their range."""
        end = limits_of(self.support, self.unit)[side > 0]
        if not np.isfinite(end):
            return False
        if side in self.piles:
            end = self.place(side) - side * self.step * self.unit.scale / 2
        gaps = np.maximum(side * (end - np.array([self.low, self.high])[:, ~self.piled]), 0)
        near, far = gaps.min(axis=0), gaps.max(axis=0)
        spread = near + np.where(np.isinf(far), 0, far - near) * (np.arange(len(far)) * 0.618 % 1)
        twentieth, quartile = np.quantile(spread, [0.05, 0.25])
        return bool(twentieth < (_CROWDED + 12 / max(len(spread), 40)) * quartile)

    @property
    def limits(self) -> tuple[float, float]:
        """The range of the values that could have been seen."""
        least, most = limits_of(self.support, self.unit)
        return max(least, self.start), min(most, self.end)

    @cached_property
    def piled(self) -> np.ndarray:
        """Whether each row lies in a pile."""
        return self.measured & np.isin(self.points, [self.place(side) for side in self.piles])

    @cached_property
    def readings(self) -> Tally:
        """The values that were measured."""
        return Tally(*np.unique(self.points[self.measured], return_counts=True))

    @cached_property
    def known(self) -> np.ndarray:
        """The distinct points of the rows that are not censored; of all, if there are none."""
        return np.unique(self.points[(self.sides == 0) | self.sides.all()])

    @cached_property
    def _kept(self) -> dict[Any, Any]:
        return {}

    def nodes(self, fineness: float) -> Nodes:
        """Return the rows that stand for all."""
        if fineness not in self._kept:
            low, high = np.where(
                self.measured, [self.points, self.points * np.nan], [self.low, self.high]
            )
            raw = x = np.column_stack([low, high, self.own_start, self.own_end])
            logged = not ((x < 0) & np.isfinite(x)).any()
            with np.errstate(divide="ignore"):
                if logged and self.support == "fraction":
                    x = logit(np.clip(x / whole(self.unit), 0, 1))
                elif logged:
                    x = np.log(np.maximum(x, 0))
            marks = np.hstack([np.isfinite(raw), x == np.inf, x == -np.inf])
            self._kept[fineness] = Nodes(marks @ 2 ** np.arange(12), x, logged, fineness)
        return self._kept[fineness]

    def statistics(self, axis: Unit, support: str) -> dict[str, float]:
        """Return the statistics that priors are scaled by, on the axis of a family's support."""
        if (axis, support) not in self._kept:
            self._kept[axis, support] = self._statistics(axis, support)
        return self._kept[axis, support]

    def _statistics(self, axis: Unit, support: str) -> dict[str, float]:
        rest = ~self.piled | (support == "counts")
        x, tops = np.sort(axis.from_si(self.points[rest])), axis.from_si(self.high[rest])
        found = {"log_mean": 0.0, "log_sd": 1.0}
        if support in ("positive", "fraction"):  # A value rounded to an end has no logarithm.
            x = np.where(x > 0, x, min(tops.min(), x[x > 0].min()) / 2)
            found["log_mean"], found["log_sd"] = _moments(np.log(x))
        if support == "fraction":
            x = np.where(x < 1, x, 1 - max((1 - x[x < 1].max()) / 2, 1e-15))
            found["logit_mean"], found["logit_sd"] = _moments(logit(x))
        zeros, size = np.sum(self.points == 0), len(self.points)
        if -1 in self.piles or support == "counts":
            found["zeros"] = (zeros + 1) / (size + 2)
        if 1 in self.piles:
            found["fulls"] = (np.sum(self.points == self.place(1)) + 1) / (size - zeros + 2)
        mean, sd = _moments(x)
        low, median, high = np.quantile(x, [0.25, 0.5, 0.75], method="hazen")
        threshold = axis.from_si(self.threshold) if np.isfinite(self.threshold) else x[0]
        return found | {
            "sample_size": len(x),
            "sample_mean": mean,
            "sample_sd": sd,
            "sample_median": median,
            "robust_sd": (high - low) / 1.349 or sd,
            "lowest": x[0],
            "highest": x[-1],
            "least": np.fmax(axis.from_si(self.limits[0]), -np.inf),
            "most": axis.from_si(self.limits[1]),
            "bound": tops.min(),
            "threshold": threshold,
            "excess": np.mean(x[x > threshold] - threshold),
            "share_above": (np.sum(x > threshold) + 0.5) / (len(x) + 1),
        }


def _moments(values: np.ndarray) -> tuple[float, float]:
    reach = np.ptp(values) or 1.0
    return values.mean(), reach * np.std((values - values.mean()) / reach)
