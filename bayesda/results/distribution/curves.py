"""Quantiles, exceedance probabilities and bands of one fitted distribution, or of a stack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from bayesda.errors import BayesdaError
from bayesda.graph.arrays import count, spaced
from bayesda.graph.blocks import slices
from bayesda.models import options
from bayesda.models.distribution.problem import DistributionProblem, at_points
from bayesda.models.distribution.recording import reading

if TYPE_CHECKING:
    from bayesda.results.fit import Fit

_DRAWS = 2000
_BLOCK = 128
_BAND_POINTS = 200


def problem_of(fit: Any) -> DistributionProblem:
    """Return the problem of a `Distribution` fit, refusing anything else."""
    if not isinstance(problem := getattr(fit, "problem", None), DistributionProblem):
        raise BayesdaError(
            "This needs the fit of a Distribution, as in fit(Distribution(...), data)."
        )
    return problem


class Curves:
    """The posterior of a distribution: the draws of some fits of one column, pooled by weight."""

    def __init__(self, weighted: Sequence[tuple[Fit, float]], draws: int = _DRAWS) -> None:
        self._problem = problem_of(weighted[0][0])
        self._recording = self._problem.recording
        self._unit = self._recording.unit
        self._members = [
            (fit.target, spaced(fit.draws.values, share))
            for fit, weight in weighted
            if (share := round(weight * min(draws, count(fit.draws.values))))
        ]

    def evaluate(self, curve: str, values: np.ndarray) -> np.ndarray:
        """Return the density (``"logp"``) or survival (``"logsf"``) in SI, as draws by values."""
        blocks = [
            np.vstack([t.outputs(v, at_points(values[block]))[curve] for t, v in self._members])
            for block in slices(len(values), _BLOCK)
        ]
        # NaN only arises from overflow, further into a tail than any mass lies.
        return np.nan_to_num(np.exp(np.hstack(blocks)), nan=0.0)

    def quantile(self, p: Any, *, ci_prob: float = 0.95) -> pd.DataFrame:
        """Return the values that shares `p` of the population lie below, in the column's unit.

        Returns
        -------
        DataFrame
            One row per `p`: the posterior ``median`` and its interval from ``lower`` to ``upper``;
            ``predictive``, which a new value exceeds with probability exactly ``1 - p``; the
            sample's own quantile, ``observed``; the rows that ``exceeded`` the median, beside the
            number ``expected``; and whether the median is ``extrapolated`` beyond the data.
        """
        from scipy.optimize.elementwise import find_root

        shares = np.array([options.probability("p", value) for value in _listed("p", p)])
        recording = self._recording
        if np.isfinite(recording.threshold) and shares.min() <= (
            body := np.mean(recording.points <= recording.threshold)
        ):
            raise BayesdaError(
                f"Only the tail above {recording.show(recording.threshold)} was fitted, so p must "
                f"be above {body:.4g}. Lower the threshold for other quantiles."
            )
        levels = _levels(ci_prob)

        # A quantile is below x exactly when the survival at x is below 1 - p. So each summary
        # of the quantile's posterior is where the same summary of the survival crosses 1 - p.
        def summaries(x: np.ndarray) -> np.ndarray:
            survival = self.evaluate("logsf", x)
            both = np.vstack([np.quantile(survival, levels, axis=0), survival.mean(axis=0)])
            return np.log(np.maximum(both, 1e-300))

        def excess(x: np.ndarray, target: np.ndarray, which: np.ndarray) -> np.ndarray:
            return summaries(x)[which.astype(int), np.arange(len(x))] - target

        grid = self._brackets()
        targets, which = np.tile(np.log1p(-shares), 4), np.repeat(np.arange(4), len(shares))
        after = np.argmax(summaries(grid)[which] < targets[:, None], axis=1)
        bracket = grid[np.maximum(after - 1, 0)], grid[after]
        found = find_root(excess, bracket, args=(targets, which), tolerances={"frtol": 1e-8}).x
        found = np.maximum(found, recording.threshold).reshape(4, -1)
        points, survival = self._observed()
        first = np.searchsorted(-survival, shares - 1 - 1e-12)
        observed = np.append(points, np.nan)[first]
        observed[observed <= self._hidden_below()] = np.nan
        names = ("median", "lower", "upper", "predictive", "observed")
        columns = dict(zip(names, self._unit.from_si(np.vstack([found, observed])), strict=True))
        return self._frame(columns | self._counts(found[0], 1 - shares), "p", shares)

    def exceedance(self, x: Any, *, ci_prob: float = 0.95) -> pd.DataFrame:
        """Return the probability of a value above `x`: numbers in the column's unit, or quantities.

        Returns
        -------
        DataFrame
            One row per `x`: the predictive ``probability`` and its interval from ``lower`` to
            ``upper``; the share ``observed`` (by Kaplan-Meier, if censored); the rows that
            ``exceeded`` it, beside the number ``expected``; and whether it is ``extrapolated``.
        """
        readings, values = self._read(x)
        recording = self._recording
        counted = (
            recording.step == 1 and not self._unit.dimension and not (recording.points % 1).any()
        )
        survival = self.evaluate("logsf", recording.edge(values, -1) if counted else values)
        _, lower, upper = np.quantile(survival, _levels(ci_prob), axis=0)
        columns = {"probability": survival.mean(axis=0), "lower": lower, "upper": upper}
        columns["observed"] = self._observed_above(values)
        return self._frame(columns | self._counts(values, columns["probability"]), "x", readings)

    def bands(self, x: Any = None, *, ci_prob: float = 0.95) -> pd.DataFrame:
        """Return the ``density`` and the ``cdf`` at `x`, by default across the data.

        Each comes with ``_lower`` and ``_upper``, and ``observed_cdf`` is the sample's. The density
        is per unit of the column.
        """
        if x is None:
            seen = self._unit.from_si(self._recording.distinct[0][0])
            ranks = np.linspace(0, len(seen) - 1, _BAND_POINTS // 2).astype(int)
            x = np.union1d(np.linspace(seen[0], seen[-1], _BAND_POINTS), seen[ranks])
        readings, values = self._read(x)
        slope = values * np.log(10) / 10 if self._unit.decibel else self._unit.scale
        curves = {
            "density": self.evaluate("logp", values) * slope,
            "cdf": 1 - self.evaluate("logsf", values),
        }
        columns: dict[str, np.ndarray] = {}
        for name, draws in curves.items():
            _, lower, upper = np.quantile(draws, _levels(ci_prob), axis=0)
            columns |= {name: draws.mean(axis=0), f"{name}_lower": lower, f"{name}_upper": upper}
        columns["observed_cdf"] = 1 - self._observed_above(values)
        return self._frame(columns, "x", readings)

    def _read(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return some values in the column's unit and in SI."""
        recording = self._recording
        readings = np.array(
            [reading(recording.table, recording.column, "x", value) for value in _listed("x", x)]
        )
        values = self._unit.to_si(readings)
        if values.min() < recording.threshold - 1e-12 * abs(recording.threshold):
            raise BayesdaError(
                f"Only the tail above {recording.show(recording.threshold)} was fitted, so x must "
                "lie in it. Lower the threshold for smaller values."
            )
        return readings, values

    def _brackets(self) -> np.ndarray:
        """Return values in SI, in order, that any quantile lies between."""
        grid = self._problem.inputs["grid"][::5]
        far = np.ptp(self._recording.points) * 1e4 ** np.arange(-15.0, 16)
        return np.unique([*grid, *far, *-far[far >= far[15]], 0.0])

    def _observed(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sample's distinct points, and the Kaplan-Meier survival after each."""
        points, sides = self._recording.points, self._recording.sides
        distinct, ended = np.unique(points[sides <= 0], return_counts=True)
        at_risk = len(points) - np.searchsorted(np.sort(points), distinct)
        return distinct, np.cumprod(1 - ended / at_risk)

    def _hidden_below(self) -> float:
        return cast(float, self._recording.points[self._recording.sides < 0].max(initial=-np.inf))

    def _observed_above(self, values: np.ndarray) -> np.ndarray:
        """Return the share observed above some values; NaN where censoring hides it."""
        points, survival = self._observed()
        shares = np.append(1.0, survival)[np.searchsorted(points, _nudged(values), "right")]
        hidden = _nudged(values) < self._hidden_below()
        return np.where(
            hidden | (values > self._recording.points.max()) & (shares > 0), np.nan, shares
        )

    def _counts(self, values: np.ndarray, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        """Return the rows above some values, seen and expected; NaN where censoring hides them."""
        points = np.sort(self._recording.points)
        measured = self._recording.distinct[0][0]
        lower_limits = self._recording.points[self._recording.sides > 0]
        hidden = _nudged(values) < self._hidden_below()
        hidden |= _nudged(values) >= lower_limits.min(initial=np.inf)
        exceeded = len(points) - np.searchsorted(points, _nudged(values), "right")
        if self._recording.step:  # The rows are counted as written, so expect them as written.
            probabilities = self.evaluate("logsf", self._recording.edge(values, -1)).mean(axis=0)
        return {
            "exceeded": np.where(hidden, np.nan, exceeded) if hidden.any() else exceeded,
            "expected": len(points) * probabilities,
            "extrapolated": (_nudged(values) < measured[0]) | (values > _nudged(measured[-1])),
        }

    def _frame(self, columns: dict[str, Any], name: str, index: np.ndarray) -> pd.DataFrame:
        frame = pd.DataFrame(columns, index=pd.Index(index, name=name))
        frame.attrs["unit"] = self._unit.text
        return frame


def _nudged(values: np.ndarray) -> np.ndarray:
    """Raise values by the error of a unit conversion, so that an equal value is not above."""
    return values + 1e-12 * np.abs(values)


def _levels(ci_prob: float) -> list[float]:
    tail = options.tail(ci_prob)
    return [0.5, tail, 1 - tail]


def _listed(option: str, values: Any) -> list[Any]:
    listed = list(values) if np.ndim(getattr(values, "magnitude", values)) else [values]
    if not listed:
        raise BayesdaError(f"{option} is empty. Give a number, or a list of numbers.")
    return [
        value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
        for value in listed
    ]
