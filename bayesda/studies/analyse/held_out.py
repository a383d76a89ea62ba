"""Quick estimates of a fit's errors on rows that it has not seen."""

import numpy as np
import pandas as pd

from bayesda.graph.arrays import spaced, thinned
from bayesda.graph.blocks import working
from bayesda.results.fit import Fit
from bayesda.results.prediction import replicate
from bayesda.studies.validate import deal_folds, held_out, scores

_DRAWS, _MOST_ROWS, _ENOUGH_ROWS, _FOLDS = 1000, 1000, 300, 5


@working("Validating")
def held_out_errors(fit: Fit) -> pd.Series:
    """Return the figures of `validate`, from the fit's own draws unless it has a curve."""
    rows = _refitted(fit) if getattr(fit.settled, "curve", False) else _reweighted(fit)
    return scores(rows, fit.data.units[fit.problem.response])


def on_some_rows(fit: Fit, most: int) -> Fit:
    """Return a fit with the same draws, which is judged on a fixed random selection of its rows."""
    if len(fit.data) <= most:
        return fit
    problem = fit.problem.take(np.sort(np.arange(len(fit.data))[thinned(len(fit.data), most)]))
    return Fit.from_draws(fit.model, problem, fit.draws, fit.seed)


def _refitted(fit: Fit) -> pd.DataFrame:
    """Leave out folds until enough rows are scored. A curve leans too much on each to reweight."""
    rng = np.random.default_rng(fit.seed)
    fold = deal_folds(fit, None, _FOLDS, rng)[0]
    wanted = np.ceil(_ENOUGH_ROWS * _FOLDS / len(fold))
    numbers = np.unique(fold)[: int(min(wanted, _FOLDS if fit.sampler == "exact" else 2))]
    return held_out(fit, [fold == number for number in numbers], rng, None)


def _reweighted(fit: Fit) -> pd.DataFrame:
    """Predict each row from the others, by weighting the draws as leave-one-out does."""
    part = on_some_rows(fit, _MOST_ROWS)
    problem, response = part.problem, fit.problem.response
    terms = part.target.pointwise(spaced(fit.draws.values, _DRAWS), problem.rows).T
    weights = np.exp(terms.min(axis=0) - terms)
    weights = np.minimum(weights, np.sqrt(len(weights)) * weights.mean(axis=0))  # Ionides (2008).
    levels = np.quantile(
        replicate(part, _DRAWS), [0.5, 0.025, 0.975], 0, method="inverted_cdf", weights=weights
    )
    median, lower, upper = fit.data.units[response].from_si(levels)
    columns = {"median": median, "lower": lower, "upper": upper}
    return pd.DataFrame({"observed": problem.table.measured(response), **columns})
