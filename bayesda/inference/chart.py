"""The coordinates in which the population sampler works."""

from __future__ import annotations

import numpy as np

from bayesda.graph.arrays import count, cut, thinned
from bayesda.graph.target import Target


class Chart:
    """The unconstrained parameters, with a problem's `Trend` swapped in for the moves that set it.

    The trend, less the position along those moves, does not change along them. So the swap is a
    shear: its Jacobian is 1, and it is undone by subtracting what it adds. Without a `start`, any
    valid point, there is no swap.
    """

    def __init__(self, target: Target, start: np.ndarray | None = None) -> None:
        self.target, self.trend = target, None if start is None else target.problem.trend()
        if self.trend is not None and start is not None:
            values = target.constrain(start[None])[0]
            moved = {name: value + self.trend.moves.get(name, 0) for name, value in values.items()}
            self.moves = target.unconstrain(moved) - start
            self.position = np.linalg.pinv(self.moves)

    def _shear(self, points: np.ndarray) -> np.ndarray | float:
        if self.trend is None:
            return 0.0
        outputs = self.target.outputs(self.target.constrain(points)[0], self.trend.rows)
        with np.errstate(all="ignore"):
            fitted = outputs[self.trend.output] @ self.trend.projection
            return (fitted - points @ self.position) @ self.moves

    def coordinates(self, theta: np.ndarray) -> np.ndarray:
        """Return the coordinates of unconstrained parameters."""
        return theta + self._shear(theta)

    def theta(self, points: np.ndarray) -> np.ndarray:
        """Undo `coordinates`."""
        return points - self._shear(points)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log posterior density, up to the evidence."""
        return self.target.log_density(self.theta(points))

    def pointwise(self, points: np.ndarray) -> np.ndarray:
        """Return the log likelihood of a selection of the rows, as rows by points."""
        rows = self.target.problem.rows
        values = self.target.constrain(self.theta(points))[0]
        return self.target.pointwise(values, cut(rows, thinned(count(rows), 1000)))
