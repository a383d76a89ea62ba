"""What the sample itself says, with no family: Kaplan and Meier's estimate, and plain counts."""

from __future__ import annotations

import numpy as np

from bayesda.models.recording import Recording


class Observed:
    """A recording's empirical distribution, in SI. What the recording hides is NaN."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        ended = recording.sides <= 0
        ends = np.where(recording.measured | ~ended, recording.points, recording.high)
        self.points, counts = np.unique(ends[ended], return_counts=True)
        at_risk = len(ends) - np.searchsorted(np.sort(ends), self.points)
        at_risk -= np.sum(entered := np.isfinite(recording.own_start)) - np.searchsorted(
            np.sort(recording.own_start[entered]), self.points
        )
        self.survival = np.cumprod(1 - counts / np.maximum(at_risk, counts))
        vague = ended & ~recording.measured
        self._lows, self._highs = np.sort(recording.low[vague]), np.sort(recording.high[vague])

    def _hidden(self, values: np.ndarray) -> np.ndarray:
        """Return which values lie inside the interval of some row that has an upper end."""
        opened = np.searchsorted(self._lows, nudged(values, -1))
        closed = np.searchsorted(self._highs, nudged(values), "right")
        return (opened > closed) | self._recording.terms.own_end

    def quantile(self, shares: np.ndarray) -> np.ndarray:
        """Return the least values that some shares of the sample do not exceed."""
        found = np.append(self.points, np.nan)[np.searchsorted(-self.survival, shares - 1 - 1e-12)]
        return np.where(self._hidden(found) | np.isin(found, self._highs), np.nan, found)

    def share_above(self, values: np.ndarray) -> np.ndarray:
        """Return the share of the population above some values."""
        shares = np.append(1, self.survival)[np.searchsorted(self.points, nudged(values), "right")]
        beyond = (values > self._recording.points.max()) & (shares > 0)
        return np.where(self._hidden(values) | beyond, np.nan, shares)

    def rows_above(self, values: np.ndarray) -> np.ndarray:
        """Return the number of rows above some values."""
        recording = self._recording
        hidden = self._hidden(values) | recording.terms.own_start
        hidden |= nudged(values) >= recording.points[recording.sides > 0].min(initial=np.inf)
        below = np.searchsorted(np.sort(recording.points), nudged(values), "right")
        above = len(recording.points) - below
        return np.where(hidden, np.nan, above) if hidden.any() else above


def nudged(values: np.ndarray, side: int = 1) -> np.ndarray:
    """Move values by the error of a unit conversion, so that an equal value is not beyond them."""
    return values + side * 1e-12 * np.abs(values)
