"""The doubt about a tail that remains when every family's own doubt has been counted.

Families are ranked by the bulk of the values, so a stack can be sure of an untested tail.
Here each tail is cut into stretches, and the fit's hazard in each may be wrong by a factor with a
gamma prior. The rows in the stretch update it, and the last factor holds beyond the data.
"""

from __future__ import annotations

import numpy as np

_START = np.log(4.0)  # A tail is the outer quarter.
_STRETCH = np.log(4.0)
_PRIOR_ROWS = 3.0
_LAST_ROWS = 6  # The last stretch holds at least this many rows, where the tail has them.


class TailDoubt:
    """Random distortions of one tail, one for each of some draws.

    Parameters
    ----------
    chances
        For each row, the fitted chance of a value further into this tail.
    reached
        Whether the row's value is there, and not just known to be further.
    """

    def __init__(
        self, chances: np.ndarray, reached: np.ndarray, draws: int, rng: np.random.Generator
    ) -> None:
        hazards = -np.log(np.maximum(chances, 1e-300))
        last = np.sort(hazards[reached])[-_LAST_ROWS:].min(initial=np.inf) if reached.any() else 0
        self._starts = np.arange(_START, max(last, _START) + 1e-9, _STRETCH)
        self._lengths = np.diff(self._starts, append=np.inf)
        events = np.histogram(hazards[reached], [*self._starts, np.inf])[0]
        exposure = self._spent(hazards).sum(axis=0)
        shape = (draws, len(events))
        self._factors = rng.gamma(_PRIOR_ROWS + events, 1 / (_PRIOR_ROWS + exposure), shape)

    def _spent(self, hazards: np.ndarray) -> np.ndarray:
        """Return how much of each cumulative hazard falls in each stretch, on a new last axis."""
        return np.clip(hazards[..., None] - self._starts, 0, self._lengths)

    def distort(self, chances: np.ndarray) -> np.ndarray:
        """Return tail probabilities, as draws by values, under each draw's factors."""
        spent = self._spent(-np.log(np.maximum(chances, 1e-300)))
        distorted = np.exp(-_START - np.einsum("dvs,ds->dv", spent, self._factors))
        return np.where((chances > 0) & (spent[..., 0] > 0), distorted, chances)
