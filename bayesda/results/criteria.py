"""LOO, WAIC and leave-one-group-out scores, in blocks of rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDData, ELPDDataLOO, ELPDDataLOOKFold
from scipy.special import logsumexp

from bayesda.errors import BayesdaError, warn
from bayesda.graph.arrays import Arrays, count, cut, spaced
from bayesda.graph.blocks import run_blocks, slices
from bayesda.graph.target import Target
from bayesda.inference.draws import Draws
from bayesda.inference.sampling import sample
from bayesda.models.effects.curve.effect import CurvedRegression
from bayesda.models.effects.groups import NEW_GROUP
from bayesda.results.curve import left_out_scores
from bayesda.results.posterior import Posterior
from bayesda.results.prediction import affordable

_BLOCK_CELLS = 2**19
_MOST_CELLS = 200_000_000
# Smoothing cannot matter to a row whose largest weight is under this many times the mean weight.
_FLAT = 4.0
_ALWAYS_SMOOTHED = 60  # With so few rows, every one gets its Pareto k.
# A user's own draws may come from a model with more in it, which a refit would leave out.
_MOST_REFITS = {"exact": 100, "population": 8, "external": 0}
_MOST_GROUPS = 200
_FEW_DRAWS = 100


@dataclass(kw_only=True, repr=False)
class ELPDDataWAIC(ELPDData):
    """WAIC in the form that ``az.compare`` takes."""

    _kind: ClassVar[str] = "waic"


def _by_blocks(
    fit: Posterior, function: Callable[[np.ndarray], np.ndarray]
) -> tuple[list[np.ndarray], int]:
    """Apply a function to the log likelihood (rows by draws); also return the draws used.

    The function returns two scores that are smooth from row to row, then any that are not.
    """
    target, rows = fit.target, fit.problem.scored_rows()
    used = affordable(count(fit.draws.values), count(rows), _MOST_CELLS, least=500)
    values = spaced(fit.draws.values, used)

    def apply(block: slice) -> np.ndarray:
        with np.errstate(all="ignore"):
            return function(target.pointwise(values, cut(rows, block)))

    terms = np.hstack(run_blocks(apply, slices(count(rows), max(_BLOCK_CELLS // used, 1))))
    elpd, lppd, *others = (fit.problem.to_rows(term, smooth=i < 2) for i, term in enumerate(terms))
    return [elpd + fit.problem.unit_jacobian(), lppd + fit.problem.unit_jacobian(), *others], used


def _good_k(draws: int) -> float:
    return min(1 - 1 / np.log10(max(draws, 11)), 0.7)


def _fields(
    elpd: np.ndarray, lppd: np.ndarray, draws: int, labels: Any, dim: str, weight: float = 1.0
) -> dict[str, Any]:
    return {
        "elpd": float(elpd.sum()),
        "se": float(len(elpd) * np.sqrt(elpd.var(ddof=1) / (len(elpd) * weight))),
        "p": float((lppd - elpd).sum()),
        "n_samples": draws,
        "n_data_points": len(elpd),
        "scale": "log",
        "good_k": _good_k(draws),
        "elpd_i": xr.DataArray(elpd, coords={dim: labels}, dims=dim),
    }


def _log_mean_exp(values: np.ndarray) -> np.ndarray:
    return logsumexp(values, axis=-1) - np.log(values.shape[-1])


def waic_terms(log_likelihood: np.ndarray) -> np.ndarray:
    """Return each row's WAIC elpd and log predictive density, from rows by draws."""
    top = log_likelihood.max(axis=1)
    lppd = top + np.log(np.exp(log_likelihood - top[:, None]).mean(axis=1))
    return np.array([lppd - log_likelihood.var(axis=1, ddof=1), lppd])


def waic(fit: Posterior) -> ELPDData:
    """Return WAIC. Its `warning` is set where a row's log likelihood has a variance above 0.4."""
    (elpd, lppd), draws = _by_blocks(fit, waic_terms)
    fields = _fields(elpd, lppd, draws, fit.data.rows, "row", fit.problem.weight)
    return ELPDDataWAIC(**fields, warning=bool((lppd - elpd).max() > 0.4))


def _loo_terms(log_likelihood: np.ndarray, flat: float, r_eff: float) -> np.ndarray:
    """Return each row's LOO elpd, log predictive density and Pareto k (0 where it is flat)."""
    low = log_likelihood.min(axis=1)
    weights = np.exp(low[:, None] - log_likelihood)
    mean_weight = weights.mean(axis=1)
    elpd, k = low - np.log(mean_weight), np.zeros(len(low))
    lppd = low + np.log(np.reciprocal(weights, out=weights).mean(axis=1))
    for i in np.flatnonzero(~(mean_weight * flat >= 1)):
        row = log_likelihood[i]
        if not np.isfinite(lppd[i]):
            lppd[i] = _log_mean_exp(row)
        try:
            smoothed, k[i] = array_stats.psislw(row, r_eff=r_eff)
        except ValueError:  # The tail is all ties, or too short: nothing to smooth.
            k[i] = np.nan
            continue
        terms = smoothed + row
        elpd[i] = terms.max() + np.log(np.exp(terms - terms.max()).sum())
    return np.array([elpd, lppd, np.where(np.isnan(k), np.where(mean_weight > 0.1, 0, np.inf), k)])


def from_log_likelihood(log_likelihood: np.ndarray, criterion: str, labels: Any) -> ELPDData:
    """Return LOO or WAIC of a model that cannot be refitted, from its rows by draws."""
    draws = log_likelihood.shape[1]
    if criterion == "waic":
        elpd, lppd = waic_terms(log_likelihood)
        return ELPDDataWAIC(
            **_fields(elpd, lppd, draws, labels, "row"), warning=bool((lppd - elpd).max() > 0.4)
        )
    elpd, lppd, k = _loo_terms(log_likelihood, 1.0, 0.6)
    fields = _fields(elpd, lppd, draws, labels, "row")
    return ELPDDataLOO(
        **fields, warning=bool(k.max() > _good_k(draws)), pareto_k=fields["elpd_i"].copy(data=k)
    )


def _without(fit: Posterior, rows: np.ndarray) -> Draws:
    """Return draws from the posterior without some rows, under the same priors."""
    keep = np.ones(len(fit.data), bool)
    keep[rows] = False
    rng = np.random.default_rng([fit.seed, int(rows[0])])
    return sample(Target(fit.problem.take(keep)), "brief", 1000, 4, rng)


def _left_out(fit: Posterior, row: int) -> float:
    """Return a row's log density in SI under a refit without it."""
    draws = _without(fit, np.array([row]))
    (terms,) = fit.target.pointwise(draws.values, cut(fit.problem.rows, slice(row, row + 1)))
    reached = np.sum(terms > terms.max() - 2)
    if reached < _FEW_DRAWS and draws.sampler == fit.sampler == "population":
        # Hardly a draw comes near the row, but its density is also a ratio of two evidences.
        return cast(float, fit.draws.log_evidence) - cast(float, draws.log_evidence)
    return float(_log_mean_exp(terms))


def loo(fit: Posterior, *, refit: bool = True) -> ELPDData:
    """Return PSIS-LOO, refitting without the rows for which importance sampling fails.

    Without `refit` those rows keep their optimistic scores, and only `warning` says so.
    """
    problem = fit.problem
    flat = 1.0 if refit and len(fit.data) <= _ALWAYS_SMOOTHED else _FLAT
    r_eff = 1.0 if fit.sampler == "exact" else 0.6
    if isinstance(problem, CurvedRegression):
        (_, lppd), draws = _by_blocks(fit, waic_terms)
        elpd, k = left_out_scores(fit) + problem.unit_jacobian(), np.zeros(len(lppd))
    else:
        (elpd, lppd, k), draws = _by_blocks(fit, lambda block: _loo_terms(block, flat, r_eff))
    good_k = _good_k(draws)
    k[problem.fragile_rows()] = np.inf
    if problem.weight < 1 and (swaying := k > good_k).any():
        # Each row stands for all that share its error, which a refit without it would keep.
        elpd[swaying], k[swaying] = _by_blocks(fit, waic_terms)[0][0][swaying], 0
    unsafe = np.argsort(-k)[: np.sum(k > good_k)]
    for row in unsafe[: _MOST_REFITS.get(fit.sampler, 2) if fit.converged and refit else 0]:
        elpd[row], k[row] = _left_out(fit, row) + problem.unit_jacobian()[row], 0
    if len(left := np.flatnonzero(k > good_k)) and refit:
        warn(
            f"LOO is unreliable at {fit.data.describe_rows(left)}, which sway the fit too much. "
            "Check those rows, or use a simpler model or Student-t noise."
        )
    fields = _fields(elpd, lppd, draws, fit.data.rows, "row", fit.problem.weight)
    like = fields["elpd_i"]
    return ELPDDataLOO(
        **fields,
        warning=bool(len(left)),
        pareto_k=like.copy(data=k),
        p_loo_i=like.copy(data=lppd - elpd),
    )


def loo_by_group(fit: Posterior, column: str) -> ELPDData:
    """Return each group's joint log predictive density under a fit to the other groups."""
    if fit.draws.extended:
        raise BayesdaError(
            "Leaving groups out takes refits, which would lack what you added to the model. Use "
            "plain LOO, or refit your own model with az.loo_kfold."
        )
    fit.data.require(column)
    index, labels = pd.factorize(fit.data.labels(column))
    if not 1 < len(labels) <= _MOST_GROUPS:
        raise BayesdaError(
            f"{column!r} has {len(labels)} distinct values, and leaving one group out takes 2 to "
            f"{_MOST_GROUPS}. Choose a column of labels, or use plain LOO."
        )
    target, scores = fit.target, []
    for group in range(len(labels)):
        members = np.flatnonzero(index == group)
        rows, refit = cut(fit.problem.rows, members), _without(fit, members)
        values = refit.values
        own = _log_mean_exp(target.pointwise(spaced(fit.draws.values, 1000), rows).sum(axis=0))
        if getattr(fit.settled, "groups", ())[:1] == (column,):
            joint = _over_new_group(
                target, spaced(values, 200), rows, len(fit.problem.coords["group"])
            )
        elif fit.sampler == refit.sampler == "exact" and fit.problem.weight == 1:
            # A ratio of evidences needs no lucky draw.
            joint = np.array(
                [cast(float, fit.draws.log_evidence) - cast(float, refit.log_evidence)]
            )
        else:
            joint = target.pointwise(values, rows).sum(axis=0)
        scores.append((_log_mean_exp(joint), own))
    elpd, lppd = np.array(scores).T + np.bincount(index, fit.problem.unit_jacobian())
    fields = _fields(elpd, lppd, count(fit.draws.values), list(labels), "group")
    return ELPDDataLOOKFold(**fields, warning=False, n_folds=len(labels))


def _over_new_group(target: Target, values: Arrays, rows: Arrays, unseen: int) -> np.ndarray:
    """Return each draw's log likelihood of some rows, integrated over a new group's effect."""
    rows = rows | {"group_index": np.full(count(rows), unseen)}
    draws, nodes = count(values), 41
    repeated = cut(values, np.repeat(np.arange(draws), nodes))
    centre, reach = np.zeros(draws), np.full(draws, 40.0)
    for _ in range(10):  # Zoom in on each draw's peak, which many rows can make very narrow.
        grid = centre[:, None] + reach[:, None] * np.linspace(-1, 1, nodes)
        heights = target.pointwise(repeated | {NEW_GROUP: grid.ravel()}, rows).sum(axis=0)
        heights = heights.reshape(grid.shape) - (grid**2 + np.log(2 * np.pi)) / 2
        step, matters = grid[:, 1] - grid[:, 0], heights >= heights.max(axis=1, keepdims=True) - 12
        if matters.sum(axis=1).min() > nodes // 3:
            break
        low, high = np.where(matters, grid, np.inf).min(1), np.where(matters, grid, -np.inf).max(1)
        centre, reach = (low + high) / 2, (high - low) / 2 + step
    return logsumexp(heights, axis=1) + np.log(step)
