"""Rank fits of one response by how well they predict it, and stack their predictions."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesda.errors import BayesdaError, check_choice
from bayesda.graph.blocks import working
from bayesda.models.specs.correlation import Correlation
from bayesda.results import criteria, prediction
from bayesda.results.fit import Fit
from bayesda.results.fitting import Seed, fit_problem, generator
from bayesda.results.summary import indented, jsonable, paragraphs, preformatted

CRITERIA = ("loo", "waic")
_LEAST_WEIGHT = 1e-3


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Fits of one response, ranked.

    Attributes
    ----------
    table : DataFrame
        ArviZ's comparison table, unrounded and best first. ``weight`` is the stacking weight.
    best
        The name of the fit to use.
    fits : dict
        The fits, by name.
    criterion : str
        What they were ranked by.
    tied : tuple
        The fits that cannot be told from the top one, itself included.
    notes : tuple of str
        Whatever else the reader should know.
    """

    table: pd.DataFrame
    best: Any
    fits: dict[Any, Any]
    criterion: str
    tied: tuple[Any, ...]
    notes: tuple[str, ...] = ()

    def weighted(self) -> list[tuple[Fit, float]]:
        """Return the fits that count in the stack, with weights that add up to 1."""
        weights = self.table["weight"][self.table["weight"] > _LEAST_WEIGHT]
        if outside := [name for name in weights.index if not isinstance(self.fits[name], Fit)]:
            raise BayesdaError(
                f"{outside[0]!r} counts in the stack, but only its own library can predict from "
                "it. Compare without it, or weight its predictions yourself."
            )
        return [(self.fits[name], weight / weights.sum()) for name, weight in weights.items()]

    def predict(
        self, new: Any, *, ci_prob: float = 0.95, kind: str = "observation"
    ) -> pd.DataFrame:
        """Predict from the stacked fits, as `Fit.predict` does, in the first fit's unit."""
        first = next(fit for fit in self.fits.values() if isinstance(fit, Fit))
        return prediction.predict(self.weighted(), new, ci_prob, kind, first.problem.unit)

    def finding(self) -> str:
        """Return the outcome in a sentence."""
        others = ", ".join(sorted(str(name) for name in self.tied if name != self.best))
        if not others:
            return f"Best by {self.criterion}: {self.best}."
        return f"Best by {self.criterion}: {self.best}, which the data cannot tell from {others}."

    def to_dict(self) -> dict[str, Any]:
        """Return the outcome and the table as JSON values."""
        table = self.table.rename_axis("name").reset_index().to_dict("records")
        keys = ("best", "criterion", "tied", "notes")
        return jsonable({key: getattr(self, key) for key in keys} | {"table": table})

    def ranking(self) -> str:
        """Return the table as text, with its key and the notes."""
        rows = list(self.table.itertuples())
        gaps = [f"{row.elpd_diff:z.1f} ± {row.dse:.1f}" for row in rows[1:]]
        columns = {
            "score": [f"{row.elpd:.1f}" for row in rows],
            "against the top": ["", *gaps],
            "weight": [f"{row.weight:.0%}" for row in rows],
        }
        key = "The score (elpd) is higher for better predictions. The weights blend the fits."
        return paragraphs([indented(pd.DataFrame(columns, self.table.index)), key, *self.notes])

    def __repr__(self) -> str:
        return paragraphs([self.finding(), self.ranking()])

    def _repr_html_(self) -> str:
        return preformatted(str(self))


@working("Comparing")
def compare(
    fits: Mapping[Any, Fit | Correlation | str | xr.DataTree],
    *,
    criterion: str = "loo",
    by: str | None = None,
    random_seed: Seed = None,
) -> Comparison:
    """Rank fits of the same response rows by expected log predictive density.

    Every likelihood becomes a density of the untransformed response, in the first fit's unit, so
    any two models compare, whatever their noise scales and units.

    Parameters
    ----------
    fits
        Fits by name. An expression such as ``"0.023 * Re^0.8"``, or a `Correlation`, stands in as a
        baseline, with only its noise fitted. Draws from PyMC or Bambi need ``log_likelihood`` and
        ``observed_data``; they may be of the response in any unit, or of its logarithm.
    criterion
        ``"loo"`` or ``"waic"``.
    by
        A column of labels. Whole groups are then left out, which tests prediction for a new group.
    random_seed
        For fitting the baselines.

    Examples
    --------
    >>> import bayesda as bd
    >>> law = bd.fit(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)
    >>> bd.compare({"law": law, "cylinder": "pi / 4 * diameter^2 * height"}).best
    'law'
    """
    real = [f for f in fits.values() if isinstance(f, Fit)] if isinstance(fits, Mapping) else []
    if not real or not all(
        isinstance(f, Fit | Correlation | str | xr.DataTree) for f in fits.values()
    ):
        raise BayesdaError(
            "compare takes a dict of fits by name, as in {'hard': fit1, 'free': fit2}. "
            "Beside at least one fit, a value may be a formula, or draws from PyMC or Bambi."
        )
    rng, first = generator(random_seed), real[0]
    ready: dict[Any, Any] = {}
    for name, entry in fits.items():
        if isinstance(entry, str):
            scale = "log" if (first.problem.rows["y"] > 0).all() else "linear"
            entry = Correlation(first.problem.response, entry, noise_scale=scale)
        if isinstance(entry, Correlation):
            entry = fit_problem(entry.prepare(first.data), rng)
        ready[name] = entry
    return rank(ready, criterion, by=by)


@working("Comparing")
def rank(
    fits: Mapping[Any, Fit | xr.DataTree],
    criterion: str = "loo",
    *,
    by: str | None = None,
    complexity: Mapping[Hashable, float] | None = None,
    scores: Mapping[Any, Any] | None = None,
    weights: Mapping[Any, float] | None = None,
    margin: float = 2.0,
) -> Comparison:
    """Compare fits. With `complexity`, the best is the simplest of those tied with the top.

    A tie is a gap of at most `margin` standard errors.

    A caller that has already scored or stacked the fits passes its `scores` or `weights`.
    """
    import arviz_stats

    check_choice("criterion", criterion, CRITERIA)
    if by is not None and criterion != "loo":
        raise BayesdaError("Only criterion='loo' can leave whole groups out.")
    own = {name: fit for name, fit in fits.items() if isinstance(fit, Fit)}
    _require_same_rows(own)
    first = next(iter(own.values()))
    scores = scores or {name: _score(name, fit, first, criterion, by) for name, fit in fits.items()}
    # Stacking exponentiates each row's score, so measure those from the row's best.
    top = np.max([score.elpd_i.to_numpy() for score in scores.values()], axis=0)
    shifted = {name: replace(score, elpd_i=score.elpd_i - top) for name, score in scores.items()}
    with warnings.catch_warnings(action="ignore"):  # Of ties, which are reported below.
        method = "stacking" if weights is None else "pseudo-BMA"
        table = arviz_stats.compare(shifted, method=method, round_to="none")
    table.loc[np.isneginf(table["elpd"]), "elpd_diff"] = -np.inf
    if weights is not None:
        table["weight"] = pd.Series(weights)
    # Rows that share errors under the best model count as fewer in every difference.
    worth = own.get(table.index[0], first).problem.weight if by is None else 1.0
    table["dse"] /= np.sqrt(worth)
    close = -table["elpd_diff"] <= np.maximum(margin * table["dse"], 2.0 / worth)
    tied = tuple(table.index[close & np.isfinite(table["elpd_diff"])].tolist())
    best = tied[0] if complexity is None else min(tied, key=complexity.__getitem__)
    notes = tuple(f"{name} did not converge." for name, fit in own.items() if not fit.converged)
    label = criterion.upper() if by is None else f"leaving out one {by} at a time"
    return Comparison(table, best, dict(fits), label, tied, notes)


def _score(name: Any, fit: Fit | xr.DataTree, first: Fit, criterion: str, by: str | None) -> Any:
    """Return a fit's criterion, for the response in the unit of the `first`."""
    if isinstance(fit, Fit):
        score = fit.loo(by=by) if criterion == "loo" else fit.waic()
        if fit.problem.unit == first.problem.unit:
            return score
        change = fit.problem.unit_jacobian(first.problem.unit) - fit.problem.unit_jacobian()
        if by is not None:
            change = np.bincount(pd.factorize(fit.data.labels(by))[0], change)
    elif by is not None:
        raise BayesdaError(f"{name!r} cannot be refitted, so no group can be left out of it.")
    else:
        score, change = _score_draws(name, fit, first, criterion)
    pointwise = score.elpd_i + change
    spread = float(score.se * pointwise.std() / score.elpd_i.std())
    return replace(score, elpd=float(pointwise.sum()), se=spread, elpd_i=pointwise)


def _score_draws(
    name: Any, tree: xr.DataTree, first: Fit, criterion: str
) -> tuple[Any, np.ndarray]:
    """Score the observed variable that is the response, and find the Jacobian to its unit."""
    if "log_likelihood" not in tree or "observed_data" not in tree:
        raise BayesdaError(
            f"{name!r} needs the groups observed_data and log_likelihood. Call "
            "pm.compute_log_likelihood, or the Bambi model's compute_log_likelihood."
        )
    problem, y = first.problem, first.problem.rows["y"]
    for variable, terms in tree["log_likelihood"].data_vars.items():
        theirs = tree["observed_data"].to_dataset().get(variable, xr.DataArray()).to_numpy().ravel()
        scales = [(y, 0.0), *([(np.log(y), -np.log(y))] if (y > 0).all() else [])]
        for ours, jacobian in scales if len(theirs) == len(y) else ():
            slope = np.std(theirs) / np.std(ours)
            if slope and np.allclose(
                theirs - theirs.mean(), slope * (ours - ours.mean()), 0, 1e-5 * np.ptp(theirs)
            ):
                rows = terms.transpose(..., "chain", "draw").to_numpy().reshape(len(y), -1)
                score = criteria.from_log_likelihood(rows, criterion, first.data.rows)
                return score, np.log(slope) + jacobian + problem.unit_jacobian()
    raise BayesdaError(
        f"{name!r} observes nothing that is {problem.response!r}, or its logarithm, on the same "
        f"{len(y)} rows in the same order. Fit it to those."
    )


def _require_same_rows(fits: Mapping[Any, Fit]) -> None:
    (first_name, first), *others = fits.items()
    y, unit = first.problem.rows["y"], first.data.units[first.problem.response]
    measured = first.problem.is_density(first.problem.rows)
    for name, fit in others:
        other = fit.problem.rows["y"]
        if len(other) != len(y):
            reason = f"they have {len(y)} and {len(other)} rows"
        elif fit.data.units[fit.problem.response].dimension != unit.dimension:
            reason = "their responses have different dimensions"
        elif not np.allclose(other, y, rtol=1e-6, atol=0):
            reason = "their response values, or the order of them, differ"
        elif (fit.problem.is_density(fit.problem.rows) != measured).any():
            reason = "they take different rows for limits"
        else:
            continue
        raise BayesdaError(
            f"{first_name!r} and {name!r} cannot be compared, because {reason}. Fit both to the "
            "same rows of one response; table.complete(columns) drops the rows that either lacks."
        )
