"""Results that a curve calls for: the slope anywhere, and scores for rows left out."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from bayesda.graph.arrays import Arrays, count, cut, spaced
from bayesda.graph.blocks import run_blocks, slices, working
from bayesda.graph.quadratic import Quadratic
from bayesda.models import options
from bayesda.models.effects.curve.effect import WEIGHTS, CurvedRegression
from bayesda.results.posterior import Posterior, regression_of
from bayesda.results.prediction import affordable

_STEP, _BLOCK, _NODES = 1e-4, 256, 100


def local_exponents(fit: Posterior, new: Any = None, *, ci_prob: float = 0.95) -> pd.DataFrame:
    """Return the slope d log y / d log x of any regression, for each row and predictor.

    Parameters
    ----------
    fit
        A fit of a regression, with or without a curve.
    new
        Rows as for `Fit.predict`. The default is the fitted rows.
    ci_prob
        The probability inside the equal-tailed interval.

    Returns
    -------
    DataFrame
        ``median``, ``lower`` and ``upper``, indexed by ``row`` and ``predictor``. The other
        predictors are held fixed, and logarithms are of values in SI.

    Examples
    --------
    >>> import bayesda as bd
    >>> trees = bd.fit(bd.PowerLaw("volume", curve=True), bd.example("trees"), random_seed=1)
    >>> slopes = bd.local_exponents(trees, {"diameter [cm]": [33], "height [m]": [23]})
    >>> slopes["median"].round().to_dict()
    {(0, 'diameter'): 2.0, (0, 'height'): 1.0}
    """
    problem, tail = regression_of(fit), options.tail(ci_prob)
    mean, table = problem.mean, fit.data if new is None else problem.new_rows(new)
    draws = affordable(min(count(fit.draws.values), 2000), len(table), 10**7, least=200)
    target, values = fit.target, spaced(fit.draws.values, draws)
    here = problem.rows if new is None else problem.encode(table, observed=False)

    def slopes(name: str) -> np.ndarray:
        step = _STEP * table.si(name) if name in mean.linear else _STEP
        tables = [mean.nudged(table, name, own) for own in (step, -step)]
        ends = [problem.encode(own, observed=False) for own in tables]
        if isinstance(problem, CurvedRegression):
            problem.curve.across(tables, ends, problem.inputs)

        def summarise(block: slice) -> np.ndarray:
            # A row keeps its component of a mixture: the one it follows, if it was fitted.
            middle = target.outputs(values, cut(here, block))
            shares = {
                key: middle[key.replace("weight:", "claim_") if new is None else key]
                for key in middle
                if key.startswith("weight:")
            }
            sides = [target.outputs(values, cut(rows, block)) for rows in ends]
            sides = [{key: side[key] for key in side if ":" in key} | shares for side in sides]
            above, below = (problem.predictive(side, None).draws for side in sides)
            with np.errstate(all="ignore"):
                found = np.log(above / below) / (2 * _STEP)
            return np.quantile(found, [0.5, tail, 1 - tail], axis=0).T

        return np.vstack([np.empty((0, 3)), *run_blocks(summarise, slices(len(table), _BLOCK))])

    with working("Finding slopes"):
        found = np.array([slopes(name) for name in mean.features]).reshape(-1, len(table), 3)
    index = pd.MultiIndex.from_product([table.rows, mean.features], names=["row", "predictor"])
    return pd.DataFrame(found.swapaxes(0, 1).reshape(-1, 3), index, ["median", "lower", "upper"])


def left_out_scores(fit: Posterior) -> np.ndarray:
    """Return each row's log density in SI, given the other rows, for a fit with a curve.

    A curve leans on single rows too heavily for importance sampling. Gauss-Newton's picture says
    where the law would lie without a row, and the likelihood is integrated over that. The misses
    are enlarged for the settings of the kernel, which were learnt from all the rows.
    """
    target, inputs = fit.target, fit.problem.inputs
    theta = target.unconstrain(spaced(fit.draws.values, 2 * _NODES))
    centre = target.unconstrain({name: fit.central[name] for name in fit.draws.values})[0]
    picture = Quadratic(target, centre, theta)
    point = target.constrain(centre[None])[0]
    values = target.constrain(np.where(picture.is_noise & ~picture.is_scatter, theta, centre))[0]
    levels = (np.arange(_NODES)[:, None] + 0.5) / _NODES
    normal, heavy = special.ndtri(levels), special.stdtrit(2, levels)

    def score(block: slice) -> np.ndarray:
        rows: Arrays = cut(fit.problem.rows, block)
        each = np.arange(count(rows))
        own = picture.outputs("claim_", point, rows)[0].argmax(axis=0)
        miss, slopes, trust = (array[..., own, each] for array in picture.linearise(rows))
        white = picture.whitened(slopes, rows)
        variance = np.sum(white**2, axis=1)
        free = np.maximum(1 - variance * trust * target.condensed[1][block], 1e-10)
        expected = (miss + white @ (picture.slope @ picture.axes)) / free
        expected *= np.sqrt(1 + 2 * inputs["curve_overfit"])
        gain = picture.outputs("gain_", point, rows)[0, own, each]
        doubt = np.sqrt(variance / free + gain**2 * inputs["curve_doubt"])
        # Half of the nodes follow the law's doubt, and half the noise, which may be far narrower.
        spread = picture.outputs("spread:", values, rows)[:, own, each]
        nodes = np.vstack([expected + doubt * normal, spread[_NODES:] * heavy])
        wanted = stats.norm.logpdf(nodes, expected, doubt)
        offered = np.logaddexp(wanted, stats.t.logpdf(nodes, 2, scale=spread))
        # With a basis function for each row, the weights can put the curve anywhere.
        curve = rows["curve_basis"] @ point[WEIGHTS][0] + (miss - nodes) / gain
        heights = target.pointwise(
            values | {WEIGHTS: curve}, rows | {"curve_basis": np.eye(len(each))}
        )
        return special.logsumexp(heights.T + wanted - offered, axis=0) - np.log(_NODES)

    return np.concatenate(run_blocks(score, slices(len(fit.data), _BLOCK)))
