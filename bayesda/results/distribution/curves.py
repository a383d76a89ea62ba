"""Quantiles, exceedance probabilities and bands of one fitted distribution, or of a stack."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bayesda.errors import BayesdaError, warn
from bayesda.graph.arrays import count, spaced
from bayesda.graph.blocks import slices
from bayesda.models import options
from bayesda.models.distribution.problem import DistributionProblem, at_points
from bayesda.models.recording import reading
from bayesda.results.distribution.observed import Observed, nudged
from bayesda.results.distribution.tails import TailDoubt
from bayesda.results.posterior import Posterior

_DRAWS = 2000
_BLOCK = 128
_TINY = 1e-300
_BAND_POINTS = 200
_KNOTS = 160  # The fit is interpolated between this many of the rows' values.
_BLOCK_CELLS = 2**20
_DOUBTED = 2  # Every so many draws, one has its tails distorted.


def problem_of(fit: Any) -> DistributionProblem:
    """Return the problem of a `Distribution` fit, refusing anything else."""
    if not isinstance(problem := getattr(fit, "problem", None), DistributionProblem):
        raise BayesdaError(
            "This needs the fit of a Distribution, as in fit(Distribution(...), data)."
        )
    return problem


class Curves:
    """The posterior of a distribution: the draws of some fits of one column, pooled by weight.

    With `rivals`, even none, intervals hold those of each rival fit, and allow for tails that no
    family has; see `TailDoubt`.
    `misfit` is the finding that the fits fail their checks, which the answers then carry.
    """

    def __init__(
        self,
        weighted: Sequence[tuple[Posterior, float]],
        draws: int = _DRAWS,
        *,
        rivals: Sequence[Posterior] | None = None,
        misfit: str = "",
    ) -> None:
        self._weighted, self._misfit = weighted, misfit
        self._rivals = None if rivals is None else [Curves([(f, 1.0)], draws // 2) for f in rivals]
        self._problem = problem_of(weighted[0][0])
        self._sample = self._problem.recording
        self._unit = self._sample.unit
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

    def row_chances(
        self, rows: np.ndarray, places: np.ndarray | np.random.Generator, *, pooled: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield blocks of draws by rows: the chance that a row could have had a larger value.

        `places` puts each value in its interval, from 0 at the top to 1 at the bottom. If that is
        at random and the fit is right, the chances are uniform. `pooled` uses the mean curve.
        """
        sample = self._sample
        low = np.where(sample.piled, np.nextafter(sample.low, -np.inf), sample.low)
        ends = np.array([sample.own_start, low, sample.high, sample.own_end])[:, rows]
        knots = np.unique(ends[np.isfinite(ends)])
        if len(knots) > _KNOTS:
            ranks = expit(np.linspace(-1, 1, _KNOTS) * np.log(2 * len(knots)))
            knots = np.unique(knots[(ranks * len(knots)).astype(int)])
        survival = self.evaluate("logsf", knots)
        survival = survival.mean(axis=0, keepdims=True) if pooled else survival
        odds = logit(np.clip(survival, 1e-300, 1 - 1e-16))
        slopes = np.diff(odds, append=odds[:, -1:])

        def at(values: np.ndarray) -> np.ndarray:
            if np.isinf(values).all():
                return values < 0
            whole, part = np.divmod(np.interp(values, knots, np.arange(len(knots))), 1)
            inner = expit(odds[:, whole.astype(int)] + part * slopes[:, whole.astype(int)])
            return np.where(np.isinf(values), values < 0, inner)

        for block in slices(len(rows), _BLOCK_CELLS // len(survival)):
            start, above, below, end = (1.0 * at(values) for values in ends[:, block])
            shape = len(survival), block.stop - block.start
            place = places[block] if isinstance(places, np.ndarray) else places.random(shape)
            inside = below + (above - below) * place
            yield np.clip((inside - end) / np.maximum(start - end, 1e-300), 0, 1)

    @cached_property
    def _tails(self) -> tuple[TailDoubt, TailDoubt]:
        """The doubts about the lower and the upper tail."""
        sample, rng = self._sample, np.random.default_rng(self._weighted[0][0].seed)
        rough, rows = Curves(self._weighted, _DRAWS // 10), np.arange(len(sample.points))
        draws = -(-sum(count(values) for _, values in self._members) // _DOUBTED)

        def doubt(side: int) -> TailDoubt:
            # A row that is censored on this side vouches only as far as its limit.
            censored = sample.sides == side
            places = np.where(censored, side > 0, rng.random(len(rows)))
            above = np.hstack(list(rough.row_chances(rows, places, pooled=True)))[0]
            return TailDoubt(above if side > 0 else 1 - above, ~censored, draws, rng)

        return doubt(-1), doubt(1)

    def _survival(self, values: np.ndarray, ci_prob: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the survival at values in SI, as draws by values, and its two bounds."""
        survival, tail = self.evaluate("logsf", values), options.tail(ci_prob)
        views = [survival]
        if self._rivals is not None:
            (lower, upper), doubted, part = self._tails, survival.copy(), survival[::_DOUBTED]
            doubted[::_DOUBTED] = np.where(
                part > 0.5, 1 - lower.distort(1 - part), upper.distort(part)
            )
            views += [doubted, *(rival.evaluate("logsf", values) for rival in self._rivals)]
        least, most = np.stack([np.quantile(view, [tail, 1 - tail], axis=0) for view in views], 1)
        return survival, np.array([least.min(axis=0), most.max(axis=0)])

    def quantile(self, p: Any, *, ci_prob: float = 0.95) -> pd.DataFrame:
        """Return the values that shares `p` of the population lie below, in the column's unit.

        Returns
        -------
        DataFrame
            One row per `p`: the posterior ``median`` and its interval from ``lower`` to ``upper``;
            ``predictive``, which a new value exceeds with probability exactly ``1 - p``; the
            sample's own quantile, ``observed``; the rows that ``exceeded`` the median, beside the
            number ``expected``; whether the median is ``extrapolated`` beyond the data; and whether
            the fit is ``adequate``. If not, a warning and ``attrs["finding"]`` say what is wrong.
        """
        return self._judged(self.plain_quantile(p, ci_prob))

    def plain_quantile(self, p: Any, ci_prob: float = 0.95) -> pd.DataFrame:
        """Return `quantile` without the verdict of the checks."""
        from scipy.optimize.elementwise import find_root

        shares = np.array([options.probability("p", value) for value in _listed("p", p)])
        sample = self._sample
        if shares.min() <= (body := np.mean(sample.points <= sample.threshold)):
            raise BayesdaError(
                f"Only the tail above {sample.show(sample.threshold)} was fitted, so p must "
                f"be above {body:.4g}. Lower the threshold for other quantiles."
            )

        # A quantile is below x exactly when the survival at x is below 1 - p. So each summary
        # of the quantile's posterior is where the same summary of the survival crosses 1 - p.
        def summaries(x: np.ndarray) -> np.ndarray:
            survival, bounds = self._survival(x, ci_prob)
            both = np.vstack([np.median(survival, axis=0), bounds, survival.mean(axis=0)])
            return np.log(np.maximum(both, 1e-300))

        def excess(x: np.ndarray, target: np.ndarray, which: np.ndarray) -> np.ndarray:
            return summaries(x)[which.astype(int), np.arange(len(x))] - target

        grid = self._brackets()
        targets, which = np.tile(np.log1p(-shares), 4), np.repeat(np.arange(4), len(shares))
        passed = summaries(grid)[which] < targets[:, None]
        after = np.where(passed.any(axis=1), np.argmax(passed, axis=1), len(grid) - 1)
        bracket = grid[np.maximum(after - 1, 0)], grid[after]
        tolerances = {"frtol": 1e-8, "xrtol": 1e-11, "xatol": 2 * _TINY}
        root = find_root(excess, bracket, args=(targets, which), tolerances=tolerances)
        # Where the curve jumps, as at a pile, the quantile is the upper end of the last bracket.
        found = np.where(np.abs(root.f_x) < 1e-6, root.x, np.fmin(root.bracket[1], bracket[1]))
        found = np.clip(found, max(sample.threshold, sample.limits[0]), sample.limits[1])
        readings = self._unit.from_si(found.reshape(4, -1))
        if sample.support == "counts":
            readings = np.maximum(np.ceil(readings - 0.5), 0) + 0.0
        columns = dict(zip(("median", "lower", "upper", "predictive"), readings, strict=True))
        columns["observed"] = self._unit.from_si(self.observed.quantile(shares))
        counts = self._counts(self._unit.to_si(readings[0]), 1 - shares)
        return self._frame(columns | counts, "p", shares)

    def exceedance(self, x: Any, *, ci_prob: float = 0.95) -> pd.DataFrame:
        """Return the probability of a value above `x`: numbers in the column's unit, or quantities.

        Returns
        -------
        DataFrame
            One row per `x`: the predictive ``probability`` and its interval from ``lower`` to
            ``upper``; the share ``observed`` (by Kaplan-Meier, if censored); the rows that
            ``exceeded`` it, beside the number ``expected``; whether it is ``extrapolated``; and
            whether the fit is ``adequate``, as in `quantile`.
        """
        readings, values = self._read(x)
        survival, (lower, upper) = self._survival(self._passed(values), ci_prob)
        columns = {"probability": survival.mean(axis=0), "lower": lower, "upper": upper}
        columns["observed"] = self.observed.share_above(values)
        return self._judged(
            self._frame(columns | self._counts(values, columns["probability"]), "x", readings)
        )

    def _passed(self, values: np.ndarray) -> np.ndarray:
        """Return what a larger value must pass, which for whole numbers is halfway to the next."""
        sample, unit = self._sample, self._unit
        whole = sample.step == 1 and not unit.dimension and not (sample.points % 1).any()
        if whole or sample.support == "counts":
            return unit.to_si(np.floor(nudged(unit.from_si(values))) + 0.5)
        return values

    def bands(self, x: Any = None, *, ci_prob: float = 0.95) -> pd.DataFrame:
        """Return the ``density`` and the ``cdf`` at `x`, by default across the data.

        Each comes with ``_lower`` and ``_upper``, and ``observed_cdf`` is the sample's. The density
        is per unit of the column. At a pile, and for counts, it is the probability of the value.
        """
        counts = self._sample.support == "counts"
        if x is None:
            seen = self._unit.from_si(self._sample.known)
            ranks = np.linspace(0, len(seen) - 1, _BAND_POINTS // 2).astype(int)
            x = np.union1d(np.linspace(seen[0], seen[-1], _BAND_POINTS), seen[ranks])
            x = np.unique(np.round(x)) if counts else x
        readings, values = self._read(x)
        survival, bounds = self._survival(self._passed(values) if counts else values, ci_prob)
        if counts:
            before = self.evaluate("logsf", self._passed(values - self._unit.scale))
            density = (before - survival) * (readings % 1 == 0)
        else:
            slope = values * np.log(10) / 10 if self._unit.decibel else self._unit.scale
            slope = np.where(self._problem.is_density(at_points(values)), slope, 1)
            density = self.evaluate("logp", values) * slope
        tail = options.tail(ci_prob)
        least, most = np.quantile(density, [tail, 1 - tail], axis=0)
        columns = {"density": density.mean(axis=0), "density_lower": least, "density_upper": most}
        most, least = 1 - bounds
        columns |= {"cdf": 1 - survival.mean(axis=0), "cdf_lower": least, "cdf_upper": most}
        columns["observed_cdf"] = 1 - self.observed.share_above(values)
        return self._frame(columns, "x", readings)

    @cached_property
    def observed(self) -> Observed:
        """The sample's own distribution."""
        return Observed(self._sample)

    def _judged(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame["adequate"], frame.attrs["finding"] = not self._misfit, self._misfit
        if self._misfit:
            warn(self._misfit)
        return frame

    def _read(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return some values in the column's unit and in SI."""
        sample = self._sample
        readings = np.array(
            [reading(sample.table, sample.column, "x", value) for value in _listed("x", x)]
        )
        values = self._unit.to_si(readings)
        if values.min() < sample.threshold - 1e-12 * abs(sample.threshold):
            raise BayesdaError(
                f"Only the tail above {sample.show(sample.threshold)} was fitted, so x must "
                "lie in it. Lower the threshold for smaller values."
            )
        return readings, values

    def _brackets(self) -> np.ndarray:
        """Return values in SI, in order, that any quantile lies between."""
        grid, sample = self._problem.inputs["grid"][::5], self._sample
        far = np.ptp(sample.points) * 1e4 ** np.arange(-15.0, 16)
        jumps = np.outer([sample.place(side) for side in sample.piles], [1 - 1e-15, 1])
        return np.unique([*grid, *far, *-far[far >= far[15]], -_TINY, 0.0, *jumps.ravel()])

    def _counts(self, values: np.ndarray, chances: np.ndarray) -> dict[str, np.ndarray]:
        """Return the rows above some values, seen and expected, both counted as written."""
        sample = self._sample
        if sample.step or sample.piles:
            chances = self.evaluate("logsf", sample.edge(values, -1)).mean(axis=0)
        return {
            "exceeded": self.observed.rows_above(values),
            "expected": len(sample.points) * chances,
            "extrapolated": (nudged(values) < sample.known[0])
            | (values > nudged(sample.known[-1])),
        }

    def _frame(self, columns: dict[str, Any], name: str, index: np.ndarray) -> pd.DataFrame:
        frame = pd.DataFrame(columns, index=pd.Index(index, name=name))
        frame.attrs["unit"] = str(self._unit)
        return frame


def _listed(option: str, values: Any) -> list[Any]:
    listed = list(values) if np.ndim(getattr(values, "magnitude", values)) else [values]
    if not listed:
        raise BayesdaError(f"{option} is empty. Give a number, or a list of numbers.")
    return [
        value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
        for value in listed
    ]
