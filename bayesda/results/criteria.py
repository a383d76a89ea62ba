"""LOO, WAIC and leave-one-group-out scores, in blocks of rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDData, ELPDDataLOO, ELPDDataLOOKFold

from bayesda.errors import BayesdaError, warn
from bayesda.graph.arrays import Arrays, count, cut, group_sums, spaced
from bayesda.graph.blocks import run_blocks, slices
from bayesda.models.effects.curve.effect import CurvedRegression
from bayesda.models.regression import Regression
from bayesda.results import leaving_out
from bayesda.results.curve import left_out_scores
from bayesda.results.posterior import Posterior
from bayesda.results.prediction import affordable

_BLOCK_CELLS = 2**19
_MOST_CELLS, _BRIEF_CELLS = 200_000_000, 2_000_000
# Smoothing cannot matter to a row whose largest weight is under this many times the mean weight.
_FLAT = 4.0
_ALWAYS_SMOOTHED = 60  # With so few rows, every one gets its Pareto k.
# A user's own draws may come from a model with more in it, which a refit would leave out.
_MOST_QUICK_REFITS, _MOST_REFITS = 100, {"exact": 8, "population": 8, "external": 0}
_MOVED_ROWS, _HASTE = 24_000, 8  # The rows that the draws are moved for, times all the rows.
_LEAST_INTEGRATED = 150
_SMALL_GROUP, _MOST_GROUPS = 8, 200


@dataclass(kw_only=True, repr=False)
class ELPDDataWAIC(ELPDData):
    """WAIC in the form that ``az.compare`` takes."""

    _kind: ClassVar[str] = "waic"


def _by_blocks(
    fit: Posterior,
    function: Callable[..., np.ndarray],
    cells: int = _MOST_CELLS,
    rough: np.ndarray | None = None,
) -> tuple[list[np.ndarray], int]:
    """Apply a function to the log likelihood (rows by draws); also return the draws used.

    The function returns two scores that are smooth from row to row, then any that are not. It is
    also told which rows are `rough`, if any are.
    """
    target, rows = fit.target, fit.problem.scored_rows()
    used = affordable(count(fit.draws.values), max(count(rows), 20 * target.size), cells, least=500)
    values = spaced(fit.draws.values, used)

    def apply(block: slice) -> np.ndarray:
        told = {"rough": rough[block]} if rough is not None and rough.any() else {}
        with np.errstate(all="ignore"):
            return function(target.pointwise(values, cut(rows, block)), **told)

    terms = np.hstack(run_blocks(apply, target.row_blocks(rows, _BLOCK_CELLS // used)))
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


def _loo_terms(
    log_likelihood: np.ndarray, flat: float, r_eff: float, rough: Any = False
) -> np.ndarray:
    """Return each row's LOO elpd, log predictive density and Pareto k (0 if flat or `rough`)."""
    low = log_likelihood.min(axis=1)
    weights = np.exp(low[:, None] - log_likelihood)
    mean_weight = weights.mean(axis=1)
    elpd, k = low - np.log(mean_weight), np.zeros(len(low))
    lppd = low + np.log(np.reciprocal(weights, out=weights).mean(axis=1))
    for i in np.flatnonzero(~((mean_weight * flat >= 1) | rough & np.isfinite(lppd))):
        row = log_likelihood[i]
        if not np.isfinite(lppd[i]):
            lppd[i] = leaving_out.log_mean_exp(row)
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


def is_quick(fit: Posterior) -> bool:
    """Return whether a refit costs no more than reweighting would."""
    return fit.sampler == "exact" and "group" not in fit.problem.coords


def _may_reweight(fit: Posterior) -> bool:
    is_whole = fit.problem.weight == 1 and not fit.draws.extended
    return is_whole and isinstance(fit.problem, Regression) and not is_quick(fit)


def _in_small_groups(fit: Posterior) -> np.ndarray:
    """Return whether each row has too few others beside it to fix its group's effects."""
    coords, index = fit.problem.coords, fit.problem.rows.get("group_index")
    if index is None or not _may_reweight(fit):
        return np.zeros(len(fit.data), bool)
    return np.bincount(index)[index] < _SMALL_GROUP * (1 + len(coords.get("group_axis", ())))


def _integrated_terms(fit: Posterior, rows: Arrays, whole: bool, cells: int) -> np.ndarray:
    """Return `_loo_terms` with each group's own effects integrated out."""
    most = min(count(fit.draws.values), 2000)
    used = affordable(
        most, count(rows) * leaving_out.OFFERS[whole], cells // 8, least=_LEAST_INTEGRATED
    )
    terms = leaving_out.without_own_effects(fit, spaced(fit.draws.values, used), rows, whole)
    blocks = slices(len(terms), _BLOCK_CELLS // used)
    return np.hstack(run_blocks(lambda block: _loo_terms(terms[block], _FLAT, 0.6), blocks))


def _importance_sampled(fit: Posterior, flat: float, cells: int) -> tuple[list[np.ndarray], int]:
    """Return each row's LOO elpd, log predictive density and Pareto k, and the draws used."""
    if isinstance(fit.problem, CurvedRegression):
        (_, lppd), draws = _by_blocks(fit, waic_terms, cells)
        return [left_out_scores(fit) + fit.problem.unit_jacobian(), lppd, 0 * lppd], draws
    r_eff, small = 1.0 if fit.sampler == "exact" else 0.6, _in_small_groups(fit)
    terms, draws = _by_blocks(fit, partial(_loo_terms, flat=flat, r_eff=r_eff), cells, small)
    if small.any():
        elpd, _, k = _integrated_terms(fit, cut(fit.problem.rows, small), False, cells)
        terms[0][small], terms[2][small] = elpd + fit.problem.unit_jacobian()[small], k
    return terms, draws


def loo(fit: Posterior, *, refit: bool = True, brief: bool = False) -> ELPDData:
    """Return PSIS-LOO, moving the draws or refitting where importance sampling fails.

    Without `refit` those rows keep their optimistic scores, and only `warning` says so. `brief`
    is for studies of many fits: it takes fewer draws, and only refits that are quick.
    """
    problem, haste = fit.problem, _HASTE if brief else 1
    flat = 1.0 if refit and not brief and len(fit.data) <= _ALWAYS_SMOOTHED else _FLAT
    (elpd, lppd, k), draws = _importance_sampled(fit, flat, _BRIEF_CELLS if brief else _MOST_CELLS)
    good_k, jacobian = _good_k(draws), problem.unit_jacobian()
    k[problem.fragile_rows()] = np.inf
    if problem.weight < 1 and (swaying := k > good_k).any():
        # Each row stands for all that share its error, which a refit without it would keep.
        elpd[swaying], k[swaying] = _by_blocks(fit, waic_terms)[0][0][swaying], 0

    def unsafe(most: int) -> np.ndarray:
        return np.argsort(-k)[: min(np.sum(k > good_k), most) if fit.converged and refit else 0]

    for row in unsafe(_MOVED_ROWS // haste // len(k) if _may_reweight(fit) else 0):
        if (moved := leaving_out.by_moving(fit, row[None])) is not None:
            elpd[row], k[row] = moved + jacobian[row], 0
    slow = 0 if brief else _MOST_REFITS.get(fit.sampler, 2)
    for row in unsafe(_MOST_QUICK_REFITS if is_quick(fit) else slow):
        elpd[row], k[row] = leaving_out.by_refit(fit, row[None]) + jacobian[row], 0
    if len(left := np.flatnonzero(k > good_k)) and refit and not brief:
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
    """Return each group's joint log predictive density, given the other groups."""
    if fit.draws.extended:
        raise BayesdaError(
            "Leaving groups out takes refits, which would lack what you added to the model. Use "
            "plain LOO, or refit your own model with az.loo_kfold."
        )
    fit.data.require(column)
    index, labels = pd.factorize(fit.data.labels(column))
    is_pooled = getattr(fit.settled, "groups", ())[:1] == (column,)
    may_reweight = _may_reweight(fit) and not isinstance(fit.problem, CurvedRegression)
    if not (1 < len(labels) <= _MOST_GROUPS or (is_pooled and may_reweight)):
        raise BayesdaError(
            f"{column!r} has {len(labels)} distinct values, and leaving one group out takes 2 to "
            f"{_MOST_GROUPS}. Choose a column of labels, or use plain LOO."
        )
    rows, draws = fit.problem.rows, count(fit.draws.values)
    values = spaced(fit.draws.values, affordable(draws, len(index), _MOST_CELLS // 10, least=200))
    joint = group_sums(fit.target.pointwise(values, rows), index, len(labels))
    with np.errstate(all="ignore"):
        elpd, lppd, k = _loo_terms(joint, _FLAT, 0.6, rough=is_pooled)
        if is_pooled and may_reweight:
            elpd, _, k = _integrated_terms(fit, rows, True, _MOST_CELLS)
    unsafe = np.argsort(-k)[: np.sum(k > _good_k(draws)) if may_reweight else None]
    most = _MOST_GROUPS if len(labels) <= _MOST_GROUPS else _MOST_REFITS["exact"]
    for group in unsafe[:most]:
        members = np.flatnonzero(index == group)
        moved = leaving_out.by_moving(fit, members) if may_reweight and not is_pooled else None
        elpd[group] = leaving_out.by_refit(fit, members, is_pooled) if moved is None else moved
    if len(left := unsafe[most:]):
        warn(
            f"The scores of {len(left)} groups are too hopeful, because each sways the fit: "
            f"{column} {labels[left[0]]!r}, for one. Check them, or use Student-t noise."
        )
    jacobian = np.bincount(index, fit.problem.unit_jacobian())
    fields = _fields(elpd + jacobian, lppd + jacobian, draws, list(labels), "group")
    return ELPDDataLOOKFold(**fields, warning=bool(len(left)), n_folds=len(labels))
