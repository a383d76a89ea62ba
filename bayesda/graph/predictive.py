"""The randomness behind predictions, and what a model returns from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Chance:
    """A source of noise for a draws-by-rows block.

    With one column, every row shares one stratified sample. Intervals are then smooth from row to
    row and independent of the rows predicted alongside, with little Monte Carlo error.
    """

    rng: np.random.Generator
    shape: tuple[int, int]
    stratified: bool = False

    def uniform(self) -> np.ndarray:
        """Return new uniform numbers, of `shape`."""
        if not self.stratified:
            return self.rng.random(self.shape)
        count = self.shape[0]
        return (self.rng.permutation(count)[:, None] + 0.5) / count


@dataclass(frozen=True)
class Predictive:
    """Predictions in SI, each of them broadcastable to draws by rows."""

    draws: np.ndarray
    """One value of the response for each posterior draw."""
    means: np.ndarray
    """Each draw's mean, or an unbiased estimate of it; NaN where the mean does not exist."""
    lost: np.ndarray | float = 0.0
    """Whether the draw first fell outside the model's range, and was conditioned to lie in it."""
