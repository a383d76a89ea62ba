"""The intervals that written values stand for, which a check's cells must not split."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import median_filter

from bayesda.models.distribution.sample import Sample

_MOST_DIGITS = 6


class Precision:
    """How finely the values were written down: to a step, to significant digits, or both."""

    def __init__(self, sample: Sample) -> None:
        values, counts = sample.readings
        self.sample, self.unit, self.tied = sample, sample.unit, counts > 1
        self.readings = self.unit.from_si(values)
        self.digits = np.inf
        for digits in range(1, _MOST_DIGITS + 1) if self.tied.any() else ():
            steps = self.readings / _last_digit(self.readings, digits)
            if np.abs(steps - np.round(steps)).max() < 1e-6:
                self.digits = digits
                break

    def extents(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the intervals in SI that some of the distinct values stand for."""
        width = np.maximum(_last_digit(self.readings, self.digits), self.sample.resolution)
        if not width.any():
            gaps = np.diff(self.readings)
            nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
            width = np.minimum(nearest, median_filter(np.append(gaps, gaps[-1]), 9, mode="mirror"))
        ends = self.readings[chosen] + np.outer([-0.5, 0.5], width[chosen])
        low, high = np.clip(self.unit.to_si(ends), *self.sample.reach)
        return low, high

    def snap(self, edges: np.ndarray) -> np.ndarray:
        """Move values in SI to where they split no value's interval."""
        resolution, readings = self.sample.resolution, self.unit.from_si(edges)
        if resolution or np.isfinite(self.digits):
            step = np.maximum(_last_digit(readings, self.digits), resolution)
            anchor = np.where(step > 1.5 * resolution, 0, self.readings[0]) + step / 2
            snapped = self.unit.to_si(anchor + step * np.round((readings - anchor) / step))
            return snapped[np.isfinite(snapped)]
        if not self.tied.any():
            return edges
        low, high = self.extents(np.flatnonzero(self.tied))
        nearest = np.minimum(np.searchsorted(high, edges), len(high) - 1)
        return np.where((low[nearest] < edges) & (edges < high[nearest]), high[nearest], edges)


def _last_digit(readings: np.ndarray, digits: float) -> np.ndarray:
    """Return the worth of each reading's last significant digit."""
    return 10 ** (np.floor(np.log10(np.abs(readings) + 1e-290) + 1e-9) + 1 - digits)
