"""How well a fit predicts rows that it has not seen, in per cent."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesda.data.units import Unit
from bayesda.dimensions.groups import group_axis, varying_groups
from bayesda.errors import BayesdaError, BayesdaWarning
from bayesda.graph.blocks import working
from bayesda.models import options
from bayesda.results.fit import Fit
from bayesda.results.fitting import Seed, fit_problem, generator
from bayesda.results.summary import indented, jsonable, paragraphs, preformatted
from bayesda.studies.compare import compare
from bayesda.studies.parallel import map_seeded

FIT = "fit"
"""The name of the validated fit, among its baselines."""
_RANGES, _MOST_SHOWN, _FEW_SETTINGS = 4, 24, 5
_MOST_REFITS, _MOST_QUICK_REFITS = 8, 50


def scores(rows: pd.DataFrame, unit: Unit) -> pd.Series:
    """Score the ``median``, ``lower`` and ``upper`` predicted for ``observed`` values in a unit."""
    rows = rows.dropna(subset="observed")  # A limit has no error to measure.
    with np.errstate(all="ignore"):
        ratio = unit.to_si(rows["median"]) / unit.to_si(rows["observed"])
        logs = np.log(ratio)
    if ((ratio <= 0) | (unit.to_si(rows["observed"]) == 0)).any():
        logs = logs * np.nan
    return pd.Series(
        {
            "rows": len(rows),
            "rms_log_error": np.sqrt((logs**2).mean()),
            "bias": logs.mean(),
            "within_20": ((ratio - 1).abs() <= 0.2).mean(),
            "coverage": rows["observed"].between(rows["lower"], rows["upper"]).mean(),
            "rms_error": np.sqrt(((rows["median"] - rows["observed"]) ** 2).mean()),
        }
    )


def percent(log_ratio: float) -> str:
    """Write a log ratio as a change in per cent."""
    change = 100 * np.expm1(log_ratio)
    return f"{change:,.0f}%" if abs(change) >= 9.95 else f"{change:.2g}%"


def in_words(table: pd.DataFrame, unit: Unit) -> pd.DataFrame:
    """Word a table of `scores`: in per cent, or in the unit where ratios would mean nothing."""
    shown = pd.DataFrame(index=table.index)
    if unit.offset or unit.decibel or table["rms_log_error"].isna().any():
        shown["error"] = [f"{error:.3g} {unit}".strip() for error in table["rms_error"]]
    else:
        shown["error"] = table["rms_log_error"].map(percent)
        shown["bias"] = np.expm1(table["bias"]).map("{:+z,.1%}".format)
        shown["within ±20%"] = table["within_20"].map("{:.0%}".format)
    shown["in the 95% band"] = [
        f"{row.coverage * row.rows:,.0f} of {row.rows:,.0f}" for row in table.itertuples()
    ]
    return shown


@dataclass(frozen=True, repr=False, eq=False)
class Validation:
    """Errors on rows that were left out of the fit. `validate` makes one.

    Attributes
    ----------
    table : DataFrame
        A row for ``"fit"`` and for each baseline. ``rms_log_error`` and ``bias`` are the root mean
        square and the mean of log(predicted / observed). ``within_20`` is the share of rows
        predicted to ±20%, and ``coverage`` the share inside the 95% band. ``rms_error`` is in the
        response's unit.
    by_category, by_range : DataFrame
        The same for each category of `by` (None without it), and for ranges of each Pi group.
    predictions : DataFrame
        Each row's ``observed`` value and held-out ``median``, ``lower`` and ``upper``, by model.
    left_out : str
        What each refit went without.
    """

    table: pd.DataFrame
    by_category: pd.DataFrame | None
    by_range: pd.DataFrame
    predictions: pd.DataFrame
    left_out: str
    unit: Unit

    def finding(self) -> str:
        """Return the outcome in a sentence."""
        shown = in_words(self.table, self.unit).loc[FIT]
        return (
            f"Leaving out {self.left_out}, the fit errs by {shown['error']} (root mean square), "
            f"and its 95% band covers {shown['in the 95% band']} rows."
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the outcome and the tables as JSON values."""
        tables = {name: getattr(self, name) for name in ("table", "by_category", "by_range")}
        facts = {k: v.reset_index().to_dict("records") for k, v in tables.items() if v is not None}
        return jsonable({"finding": self.finding()} | facts)

    def __repr__(self) -> str:
        sections = [paragraphs([self.finding(), indented(in_words(self.table, self.unit))])]
        tables = {} if self.by_category is None else {"By category": self.by_category}
        for group in self.by_range.index.unique(0):
            tables[f"By range of {group}"] = self.by_range.loc[group]
        for title, table in tables.items():
            if len(self.table) == 1:
                table = table.droplevel("model")
            if len(table) > _MOST_SHOWN * len(self.table):
                title += f", the {_MOST_SHOWN} with the least coverage"
                table = table.nsmallest(_MOST_SHOWN, "coverage")
            sections.append(f"{title}:\n{indented(in_words(table, self.unit))}")
        return "\n\n".join(sections)

    def _repr_html_(self) -> str:
        return preformatted(str(self))


def validate(
    fit: Fit,
    *,
    by: str | None = None,
    folds: int = 5,
    baselines: Mapping[str, Any] | Sequence[str] | str | None = None,
    random_seed: Seed = None,
    executor: Executor | None = None,
) -> Validation:
    """Refit a regression without each fold or category, and score it on the rows left out.

    Each refit makes the model's automatic choices again, so they cannot flatter it.

    Parameters
    ----------
    fit
        A fit of any regression model.
    by
        A column whose categories are left out whole, which tests prediction for a new one. More
        than 8 are left out several at a time, or more than 50 for a power law sampled exactly.
    folds
        The number of random folds, without `by`. Identical rows share a fold, and so do repeats
        of a setting where the rows share errors.
    baselines
        Formulas such as ``"0.023 * Re^0.8"`` to score beside the fit, with only their noise
        fitted. In a dict by name, they may also be fits of the same rows.
    random_seed, executor
        The seed makes the result repeatable. An executor runs the refits side by side.

    Examples
    --------
    >>> import bayesda as bd
    >>> trees = bd.fit(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)
    >>> float(bd.validate(trees, random_seed=1).table.loc["fit", "rms_log_error"].round(2))
    0.08
    """
    if not isinstance(fit, Fit) or not fit.description.has_band or fit.sampler == "external":
        raise BayesdaError(
            "validate needs a regression that `fit` made, which it can make again. For the result "
            "of analyse, give its .fit or its .law."
        )
    rng, table, response = generator(random_seed), fit.data, fit.problem.response
    if not isinstance(baselines, Mapping):
        texts = [baselines] if isinstance(baselines, str) else baselines or ()
        baselines = {str(text): text for text in texts}
    if FIT in baselines:
        raise BayesdaError(f"{FIT!r} names the fit itself. Give that baseline another name.")
    unit = table.units[response]
    with working("Validating"):
        fits = compare({FIT: fit, **baselines}, random_seed=rng).fits if baselines else {FIT: fit}
        fold, left_out = deal_folds(fit, by, options.whole("folds", folds, 2), rng)
        masks = [fold == number for number in np.unique(fold)]
        predictions = {
            name: held_out(own, masks, rng, executor).apply(
                partial(own.data.units[own.problem.response].convert, target=unit)
            )
            for name, own in fits.items()
        }

    def scored(keys: Any, name: str) -> pd.DataFrame:
        parts = {
            (key, model): scores(rows.iloc[places], unit)
            for key, places in pd.Series(keys).groupby(keys, observed=True).indices.items()
            for model, rows in predictions.items()
        }
        return pd.DataFrame(parts).T.rename_axis([name, "model"]).astype({"rows": int})

    groups = varying_groups(table, response, fit.problem.columns)
    axes = dict(group_axis(group, table) for group in groups)
    ranges = {label: scored(_ranges(values), "range") for label, values in axes.items()}
    return Validation(
        scored(np.zeros(len(table)), "all").droplevel("all"),
        None if by is None else scored(table.labels(by), "category"),
        pd.concat(ranges, names=["group"]) if ranges else pd.DataFrame(),
        pd.concat(predictions, names=["model"]),
        left_out,
        unit,
    )


def deal_folds(
    fit: Fit, by: str | None, folds: int, rng: np.random.Generator
) -> tuple[np.ndarray, str]:
    """Return each row's fold, and what a fold is in words."""
    table = fit.data
    if by is None:
        frame = table.frame.filter([fit.problem.response, *fit.problem.columns])
        settings = frame.drop(columns=fit.problem.response)
        if fit.problem.weight < 1 and len(settings.drop_duplicates()) >= _FEW_SETTINGS:
            frame = settings  # A repeat would give away the error that it shares.
        unit = frame.groupby(list(frame), dropna=False).ngroup().to_numpy()
    else:
        unit = np.unique(table.labels(by), return_inverse=True)[1]
        quick = fit.sampler == "exact" and not getattr(fit.settled, "curve", False)
        folds = max(folds, _MOST_QUICK_REFITS if quick else _MOST_REFITS)
    if (units := unit.max() + 1) < 2:
        raise BayesdaError(f"{by!r} has one value, so none can be left out. Choose another column.")
    folds = min(folds, units)
    if by is None:
        words = f"each of {folds} folds"
    else:
        words = f"one {by} at a time" if folds == units else f"each {by} whole, in {folds} folds"
    return rng.permutation(units)[unit] % folds, words


def held_out(
    fit: Fit, masks: Sequence[np.ndarray], rng: np.random.Generator, executor: Executor | None
) -> pd.DataFrame:
    """Predict the rows of each mask from a refit without them, in the order of the data."""
    rows = pd.concat(map_seeded(partial(_refit, fit), masks, rng, executor))
    return rows.iloc[np.argsort(np.concatenate([np.flatnonzero(mask) for mask in masks]))]


def _refit(fit: Fit, left_out: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    model, rows = fit.model, fit.data.take(left_out)
    with warnings.catch_warnings(action="ignore", category=BayesdaWarning):  # The fit gave them.
        try:
            problem = model.prepare(fit.data.take(~left_out))
        except BayesdaError:  # Say one group is left: the choices made on all rows then stand.
            problem = fit.problem.take(~left_out)
        effort = "rough" if problem.is_wide or fit.sampler == "hamiltonian" else "brief"
        refit = fit_problem(problem, rng, model=model, sampler=effort, draws=500)
        predicted = refit.predict(rows)[["median", "lower", "upper"]]
    predicted.insert(0, "observed", rows.measured(problem.response))
    return predicted.set_axis(pd.Index(rows.rows, name="row"))


def _ranges(values: np.ndarray) -> pd.Categorical:
    """Cut values into equal ranges, on a log scale if they have one, so that thin ends show."""
    codes = pd.cut(np.log(values) if values.min() > 0 else values, _RANGES, labels=False)
    ends = pd.Series(values).groupby(codes).agg(["min", "max"])
    ends = ends.map(lambda end: f"{float(f'{end:.4g}'):,.7g}")
    names = {code: " to ".join(dict.fromkeys(pair)) for code, *pair in ends.itertuples()}
    return pd.Categorical([names[code] for code in codes], list(dict.fromkeys(names.values())))
