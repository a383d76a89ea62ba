"""Predictions for new rows, and for the rows that were fitted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from bayesda.data.units import Unit
from bayesda.errors import check_choice, warn
from bayesda.graph.arrays import Arrays, count, cut, spaced
from bayesda.graph.blocks import run_blocks, working
from bayesda.graph.predictive import Chance
from bayesda.graph.problem import OBSERVED, Problem
from bayesda.graph.target import Target
from bayesda.models import options
from bayesda.models.regression import Regression
from bayesda.results.posterior import Posterior

_BLOCK_CELLS = 2**18
_MOST_CELLS = 100_000_000
_TAILS = (0.001, 0.999, 0.01, 0.99)
_STEADY = 0.03  # Of the 95% band: how far the mean may move between those two pairs of limits.
_NOTABLE_LOSS = 0.001
_ONE_SIGMA = 0.158655
_FALSE_ALARMS = 0.02  # The chance that data with nothing wrong have a row called an outlier.


def affordable(draws: int, rows: int, cells: int = _MOST_CELLS, least: int = 400) -> int:
    """Return how many draws to use, so that long tables take time in proportion to their rows."""
    return min(draws, max(least, cells // max(rows, 1)))


def outputs_of(target: Target, values: Arrays, rows: Arrays) -> Mapping[str, np.ndarray]:
    """Return the model's outputs, with each row of a mixture in its ``component`` if given."""
    outputs = target.outputs(values, rows)
    if "component" not in rows:
        return outputs
    weights, shape = [n for n in outputs if n.startswith("weight:")], (count(values), count(rows))
    known = {n: np.broadcast_to(rows["component"] == j, shape) for j, n in enumerate(weights)}
    return {name: outputs[name] for name in outputs if ":" in name} | known


def quantiles(
    parts: Sequence[tuple[Posterior, float, Arrays]],
    probabilities: Sequence[float],
    *,
    noise: bool = True,
    draws: int | None = None,
    unit: Unit | None = None,
    with_means: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Summarise the predictive mixture of some (fit, weight, encoded rows), in the response's unit.

    Returns the quantiles (rows by probabilities), the means if asked for, and the share of each
    row's predictive mass that fell where the model is undefined.
    """
    first, length = parts[0][0], count(parts[0][2])
    unit = unit or first.data.units[first.problem.response]
    total = draws or affordable(max(count(first.draws.values), 4000), length)
    members = [
        (fit, fit.target, spaced(fit.draws.values, round(weight * total)), rows)
        for fit, weight, rows in parts
        if round(weight * total)
    ]

    def summarise(block: slice) -> np.ndarray:
        pieces = []
        for fit, target, values, rows in members:
            chance = Chance(np.random.default_rng(0), (count(values), 1), stratified=True)
            outputs = outputs_of(target, values, cut(rows, block))
            shape = (count(values), block.stop - block.start)
            made = fit.problem.predictive(outputs, chance if noise else None)
            pieces.append([np.broadcast_to(a, shape) for a in (made.draws, made.means, made.lost)])
        sample, means, lost = (
            np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
            for arrays in zip(*pieces, strict=True)
        )
        with np.errstate(all="ignore"):
            undefined = np.isnan(sample)
            levels = _sorted_quantiles(sample, undefined.sum(axis=0), probabilities)
            mean = np.full(len(levels), np.nan)
            if with_means and unit.decibel:
                mean = _steady_mean(*[unit.from_si(sample)] * 2)
            elif with_means:
                mean = unit.from_si(_steady_mean(sample, means))
            lost = np.logical_or(lost, undefined).mean(axis=0)
            return np.column_stack([unit.from_si(levels), mean, lost])

    blocks = run_blocks(summarise, first.target.row_blocks(parts[0][2], _BLOCK_CELLS // total))
    result = np.vstack([np.empty((0, len(probabilities) + 2)), *blocks])
    return result[:, :-2], result[:, -2], result[:, -1]


def _steady_mean(sample: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return each column's mean with the far tails drawn in; NaN where they would decide it."""
    gaps = np.isnan(sample).sum(axis=0)
    means = np.where(np.isfinite(means) & ~np.isnan(sample), means, sample)
    limits = _sorted_quantiles(means, gaps, _TAILS).T
    wide, narrow = means.clip(*limits[:2]), means.clip(*limits[2:])
    mean, moved = (np.nansum(v, axis=0) / (len(v) - gaps) for v in (wide, np.abs(wide - narrow)))
    band = np.ptp(_sorted_quantiles(sample, gaps, (0.025, 0.975)), axis=1)
    return np.where(moved <= _STEADY * band + 1e-9 * np.abs(mean), mean, np.nan)


def _sorted_quantiles(
    sample: np.ndarray, undefined: np.ndarray, probabilities: Sequence[float]
) -> np.ndarray:
    """Return quantiles of each column, leaving its NaN out (`np.nanquantile` loops in Python)."""
    ordered = np.array(sample.T, order="C")
    ordered.sort(axis=1)
    last = np.maximum(len(sample) - undefined - 1, 0)[:, None]
    position = np.clip((last + 1) * np.asarray(probabilities) - 0.5, 0, last)
    low, high = (
        np.take_along_axis(ordered, f(position).astype(int), 1) for f in (np.floor, np.ceil)
    )
    return np.where(np.isfinite(high - low), low + (high - low) * (position % 1), high)


def predict(
    weighted: Sequence[tuple[Posterior, float]], new: Any, ci_prob: float, kind: str, unit: Unit
) -> pd.DataFrame:
    """Predict from one fit, or from a weighted mixture of several. See `Fit.predict`."""
    tail = options.tail(ci_prob)
    check_choice("kind", kind, ("observation", "law"))
    tables = [fit.problem.new_rows(new) for fit, _ in weighted]
    parts = [
        (fit, weight, fit.problem.encode(table, observed=False))
        for (fit, weight), table in zip(weighted, tables, strict=True)
    ]
    with working("Predicting"):
        levels, mean, lost = quantiles(
            parts, (0.5, tail, 1 - tail), noise=kind == "observation", unit=unit, with_means=True
        )
    flags = [
        without_blunders(fit).extrapolated(t) for (fit, _), t in zip(weighted, tables, strict=True)
    ]
    table = tables[0]
    result = pd.DataFrame(
        {"median": levels[:, 0], "mean": mean, "lower": levels[:, 1], "upper": levels[:, 2]},
        index=new.index if isinstance(new, pd.DataFrame) and len(new) == len(table) else None,
    )
    result["extrapolated"] = np.any(flags, axis=0)
    result.attrs["unit"] = unit.text
    result.attrs["most_mass_lost"] = float(lost.max(initial=0))
    if len(blank := np.flatnonzero(np.isnan(levels[:, 0]))):
        warn(
            f"No prediction for {table.describe_rows(blank)}: a value is missing, or the law is "
            "undefined there."
        )
    if len(cut_off := np.flatnonzero((lost > _NOTABLE_LOSS) & ~np.isnan(levels[:, 0]))):
        warn(
            f"At {table.describe_rows(cut_off)}, up to {lost[cut_off].max():.1%} of the prediction "
            "is out of the model's range. The figures are conditional on being in range."
        )
    return result


def residuals(fit: Posterior) -> pd.DataFrame:
    """Compare each fitted row with its prediction. See `Fit.residuals`."""
    return fit.remember("residuals", lambda: _residuals(fit))


def outliers(fit: Posterior) -> pd.DataFrame:
    """Return the rows that miss by more than chance explains. See `Fit.outliers`."""
    chance, rows = _FALSE_ALARMS / len(fit.data), residuals(fit)
    is_laplace = isinstance(fit.problem, Regression) and fit.problem.noise.law == "laplace"
    limit = np.log(chance) / np.log(2 * _ONE_SIGMA) if is_laplace else -ndtri(chance / 2)
    far = np.flatnonzero(rows["score"].abs() > limit)
    far = far[~fit.problem.show_shape(rows["score"].to_numpy(), far)]
    if isinstance(problem := fit.problem, Regression) and problem.noise.blunders:
        far = np.union1d(far, problem.mean.typos)  # A mistyped predictor widens its own band.
    return rows.iloc[far].sort_values("score", key=abs, ascending=False)


def rows_in_band(rows: pd.DataFrame) -> int:
    """Count the `residuals` inside their band, and the limits that do not rule theirs out."""
    y, side = rows["observed"], rows.get("side", 0)
    return int((((rows["lower"] <= y) | (side > 0)) & ((y <= rows["upper"]) | (side < 0))).sum())


def without_blunders(fit: Posterior) -> Problem:
    """Return the problem without the rows that are taken for blunders, which vouch for no range."""
    if "blunder_rate" not in fit.draws.values:
        return fit.problem
    return fit.problem.take(~np.isin(fit.data.rows, outliers(fit).index))


def _residuals(fit: Posterior) -> pd.DataFrame:
    problem, table = fit.problem, fit.data
    unit, y = table.units[problem.response], problem.rows["y"]
    with working("Checking rows"):
        levels = quantiles(
            [(fit, 1.0, fit.fitted_rows)],
            (0.5, 0.025, 0.975, _ONE_SIGMA, 1 - _ONE_SIGMA),
            draws=affordable(4000, len(y), _MOST_CELLS // 10, least=120),
        )[0]
    value, (middle, below, above) = y, unit.to_si(levels[:, [0, 3, 4]]).T
    with np.errstate(all="ignore"):
        if problem.is_multiplicative(fit.variables):
            value, middle, below, above = np.sign(middle) * np.log(
                np.abs([value, middle, below, above])
            )
        score = (value - middle) / np.where(value > middle, above - middle, middle - below)
    columns = {"observed": table[problem.response], "median": levels[:, 0]}
    columns |= {"lower": levels[:, 1], "upper": levels[:, 2], "score": score}
    if (side := table.sides.get(problem.response)) is not None:
        columns |= {"score": np.where(side * score < 0, 0, score), "side": side}
    if table.lines is not None:
        columns = {"line": table.lines, **columns}
    frame = pd.DataFrame({name: np.asarray(column) for name, column in columns.items()})
    return frame.set_axis(pd.Index(table.rows, name="row"))


def replicate(
    fit: Posterior, draws: int | None = None, rows: Arrays | None = None, noise: bool = True
) -> np.ndarray:
    """Return predictive data sets in SI, as draws by rows; by default for the fitted rows."""
    values = fit.draws.values if draws is None else spaced(fit.draws.values, draws)
    target, rows, total = fit.target, rows or fit.problem.rows, count(values)

    def simulate(block: slice) -> np.ndarray:
        shape = (total, block.stop - block.start)
        chance = Chance(np.random.default_rng([fit.seed, block.start]), shape) if noise else None
        made = fit.problem.predictive(target.outputs(values, cut(rows, block)), chance)
        return np.broadcast_to(made.draws, shape)

    blocks = run_blocks(simulate, target.row_blocks(rows, _BLOCK_CELLS // total))
    return np.hstack([np.empty((total, 0)), *blocks])


def sample(fit: Posterior, new: Any, kind: str) -> xr.DataArray:
    """Return predictive draws for new rows. See `Fit.sample`."""
    check_choice("kind", kind, ("observation", "law"))
    problem, table = fit.problem, fit.problem.new_rows(new)
    with working("Predicting"):
        draws = replicate(fit, None, problem.encode(table, observed=False), kind == "observation")
    chains, length = fit.draws.chains, len(draws) // fit.draws.chains
    return xr.DataArray(
        problem.unit.from_si(draws).reshape(chains, length, len(table)),
        coords={"chain": np.arange(chains), "draw": np.arange(length), "row": table.rows},
        name=OBSERVED,
        attrs={"column": problem.response, "units": problem.unit.text},
    )
