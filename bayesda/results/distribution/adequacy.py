"""Whether a fitted distribution could have produced the data: posterior-predictive checks.

The values are counted in cells that the fit makes equally likely, with ever smaller cells in the
tails. For each posterior draw, a discrepancy between those counts and the draw's probabilities is
set against the same discrepancy for counts simulated from the draw. The cost is the same for any
number of rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc, ndtri, pdtrc, xlogy

from bayesda.models.distribution.problem import DistributionProblem
from bayesda.models.distribution.sample import Sample
from bayesda.results.distribution.curves import Curves, problem_of
from bayesda.results.distribution.precision import Precision
from bayesda.results.posterior import Posterior
from bayesda.results.prediction import affordable
from bayesda.results.summary import jsonable, paragraphs, preformatted

LEVEL = 0.004
"""The p-value under which one check fails. All seven together then fail under 3% of true models."""

_DRAWS, _EDGE_DRAWS = 1500, 50
_RARE = (1e-4, 2e-3, 0.03, 0.3)  # The outermost cells expect these numbers of rows.
_MOST_CELLS = 40
_MOST_PLACED = 1_500_000  # Draws times the rows that each has to place.
_MOST_HEAPS = 40
_LEAST = 1e-300
_WORDS = {
    "kl_divergence": "the KL divergence is too large",
    "squared_error": "the squared error is too large",
    "skewness": "the skewness is wrong",
    "kurtosis": "the peak and shoulders are wrong",
    "lower_tail": "the lower tail is wrong",
    "upper_tail": "the upper tail is wrong",
}


@dataclass(frozen=True, repr=False, eq=False)
class Adequacy:
    """A fitted distribution, checked against its data.

    Attributes
    ----------
    discrepancies : DataFrame
        For each check, its mean over the posterior for the data (``observed``) and for simulated
        data (``expected``), and the posterior-predictive ``p_value``.
    heaps : DataFrame
        Each ``value`` that occurs far more often than the fit and its neighbours explain, with
        its number of ``rows`` and the number ``expected``.
    """

    family: str
    discrepancies: pd.DataFrame
    heaps: pd.DataFrame
    advice: str = ""

    @property
    def failures(self) -> list[str]:
        """What is wrong, in words."""
        failed = self.discrepancies.index[self.discrepancies["p_value"] < LEVEL]
        found = [_WORDS[name] for name in failed]
        if len(self.heaps):
            piles = [f"{row.value:.6g} ({row.rows:,} rows)" for row in self.heaps.itertuples()]
            more = f" and {len(piles) - 6} more" if len(piles) > 6 else ""
            found.insert(0, f"values pile up at {', '.join(piles[:6])}{more}")
        return found

    @property
    def adequate(self) -> bool:
        """Whether every check passed."""
        return not self.failures

    def finding(self) -> str:
        """Return the outcome in a sentence."""
        if self.adequate:
            return f"The {self.family} fit passes the predictive checks."
        return f"The {self.family} fit fails the predictive checks: {'; '.join(self.failures)}."

    def to_dict(self) -> dict[str, Any]:
        """Return the outcome and the tables as JSON values."""
        tables = {"discrepancies": self.discrepancies.to_dict("index")}
        return jsonable(
            {"adequate": self.adequate, "heaps": self.heaps.to_dict("records")} | tables
        )

    def __repr__(self) -> str:
        table = self.discrepancies.to_string(float_format="{:.3g}".format)
        return paragraphs([f"{self.finding()} {self.advice}".strip(), table])

    def _repr_html_(self) -> str:
        return preformatted(str(self))


def check(fit: Posterior) -> Adequacy:
    """Check a `Distribution` fit against its data."""
    problem = problem_of(fit)
    sample, rng = problem.recording, np.random.default_rng(fit.seed)
    size, precision = len(sample.points), Precision(sample)
    edges = _edges(fit, precision)
    first = np.searchsorted(edges, sample.low, "right")
    last = np.searchsorted(edges, sample.high)
    inside = np.maximum(sample.points, np.nextafter(sample.reach[0], np.inf))
    cells = np.where(sample.measured & ~sample.piled, np.searchsorted(edges, inside), last)
    sure = (sample.measured | (first >= last)) & ~np.isfinite(
        [sample.own_start, sample.own_end]
    ).any(0)
    draws = affordable(_DRAWS, np.sum(~sure), _MOST_PLACED, least=round(1.2 / LEVEL))
    curves = Curves([(fit, 1.0)], draws)
    survival = np.pad(curves.evaluate("logsf", edges), ((0, 0), (1, 1)))
    survival[:, 0] = 1
    survival = np.minimum.accumulate(np.minimum(survival, 1), axis=1)
    chances = -np.diff(survival)
    seen = np.tile(np.bincount(cells[sure], minlength=len(edges) + 1), (len(survival), 1))
    # Each draw places the other rows in cells, as it would have them lie.
    for block in curves.row_chances(np.flatnonzero(~sure), rng) if not sure.all() else ():
        for counts, own, above in zip(
            seen, survival, np.clip(block, _LEAST, 1 - 1e-16), strict=True
        ):
            counts += np.bincount(np.searchsorted(-own[1:-1], -above), minlength=len(counts))
    if problem.weight < 1:  # Values that follow one another stray further from their chances.
        drawn_in = size * chances + np.sqrt(problem.weight) * (seen - size * chances)
        seen = np.diff(np.cumsum(drawn_in, axis=1).round().clip(0, size).astype(int), prepend=0)
    simulated = rng.multinomial(size, chances / chances.sum(axis=1, keepdims=True))
    observed, expected = (_discrepancies(c, survival, size) for c in (seen, simulated))
    table = pd.DataFrame(
        {
            "observed": [d.mean() for d in observed.values()],
            "expected": [d.mean() for d in expected.values()],
            "p_value": [np.mean(expected[name] >= d * (1 - 1e-9)) for name, d in observed.items()],
        },
        index=list(observed),
    )
    heaps = _heaps(problem, curves, precision)
    return Adequacy(problem.family.name, table, heaps, _advice(sample, heaps))


def _edges(fit: Posterior, precision: Precision) -> np.ndarray:
    """Return the cells' edges: quantiles of the fit, moved so as not to split a value's interval.

    Edges taken from the values themselves would make every count look too regular or too odd.
    """
    problem = problem_of(fit)
    sample = problem.recording
    if not sample.measured.any() and len(ends := np.union1d(sample.low, sample.high)) < _MOST_CELLS:
        return ends[np.isfinite(ends)]
    total = np.sum(~sample.piled & (sample.sides == 0)) or len(sample.points)
    cells = int(np.clip(1.5 * total**0.4, 2, _MOST_CELLS))
    ends = np.concatenate([_RARE, 3.0 ** np.arange(20)]) / total
    ends = ends[ends < 0.5 / cells]
    shares = np.concatenate([ends, np.arange(1, cells) / cells, 1 - ends])
    limits = [limit for limit in sample.reach if np.isfinite(limit)]
    margin = sample.step * sample.unit.scale / 2
    piles = [sample.place(side) * (1 - 1e-15) - side * margin for side in sample.piles]
    top = piles[-1] if 1 in sample.piles else np.inf
    grid = np.unique(np.clip([*problem.inputs["grid"], *limits], *sample.reach).clip(None, top))
    survival = Curves([(fit, 1.0)], _EDGE_DRAWS).evaluate("logsf", grid).mean(axis=0)
    scores = ndtri(np.clip((survival[0] - survival) / (np.ptp(survival) or 1), 1e-16, 1 - 1e-16))
    edges = precision.snap(np.interp(ndtri(shares), scores, grid))
    return np.unique(np.clip([*edges, *limits, *piles], *sample.reach))


def _discrepancies(counts: np.ndarray, survival: np.ndarray, size: int) -> dict[str, np.ndarray]:
    """Return each draw's discrepancies, from its counts and its survival at the cells' edges."""
    chances, shares = np.maximum(-np.diff(survival), _LEAST), counts / size
    misses = shares - chances
    # Each cell's mean of the third and fourth Hermite polynomials of the normal score.
    z = np.clip(-ndtri(survival), -9, 9)
    bell = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    third, fourth = (
        np.clip(-np.diff(bell * lower_order) / chances, -most, most)
        for lower_order, most in ((z**2 - 1, 10), (z**3 - 3 * z, 15))
    )
    above, tails = size - np.cumsum(counts, axis=1)[:, :-1], survival[:, 1:-1]
    centre = tails.mean(axis=0)

    def surprise(beyond: np.ndarray, chance: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return -log10 of the least likely count beyond any of the chosen edges."""
        beyond, chance = beyond[:, chosen], chance[:, chosen]
        least = np.minimum(bdtr(beyond, size, chance), bdtrc(beyond - 1, size, chance))
        return -np.log10(np.maximum(least.min(axis=1, initial=1), _LEAST))

    outermost = np.arange(len(centre))
    return {
        "kl_divergence": xlogy(shares, shares / chances).sum(axis=1),
        "squared_error": np.mean(misses**2, axis=1),
        "skewness": np.abs(np.sum(misses * third, axis=1)),
        "kurtosis": np.abs(np.sum(misses * fourth, axis=1)),
        "lower_tail": surprise(size - above, 1 - tails, (centre > 0.95) | (outermost < 3)),
        "upper_tail": surprise(above, tails, (centre < 0.05) | (outermost[::-1] < 3)),
    }


def _heaps(problem: DistributionProblem, curves: Curves, precision: Precision) -> pd.DataFrame:
    """Return the values that are far commoner than the fit says, and than their neighbours."""
    sample = problem.recording
    values, counts = sample.readings
    beside = np.maximum(np.append(counts[1:], 0), np.append(0, counts[:-1]))
    fitted = np.isin(values, [sample.place(side) for side in problem.piles])
    fitted |= sample.terms.own_limits  # The rows expected are not known.
    suspects = np.flatnonzero((counts >= 4) & (counts > 1.5 * beside) & ~fitted)
    suspects = suspects[np.argsort(-counts[suspects], kind="stable")[:_MOST_HEAPS]]
    expected = np.zeros(len(suspects))
    if len(suspects):
        inner, outer = (
            curves.evaluate("logsf", e).mean(axis=0) for e in precision.extents(suspects)
        )
        expected = len(sample.points) * np.maximum(inner - outer, 0)
    # A value is only seen to be tied once it has occurred, so the first of its rows is free.
    chance = pdtrc(counts[suspects] - 2, expected) * len(values)
    piled = (chance < LEVEL) & (counts[suspects] > 2 * expected)
    found = suspects[piled]
    readings = [float(f"{value:.12g}") for value in sample.unit.from_si(values[found])]
    return pd.DataFrame({"value": readings, "rows": counts[found], "expected": expected[piled]})


def _advice(sample: Sample, heaps: pd.DataFrame) -> str:
    if not len(heaps):
        return ""
    pile, ends = heaps["value"].iloc[0], sample.unit.from_si(sample.readings.values[[0, -1]])
    if pile == 0 and sample.support == "counts":
        return "The zero-inflated families allow for extra zeros."
    for end, word in zip(ends, ("below", "above"), strict=True):
        if abs(pile - end) <= 1e-9 * np.ptp(ends):
            return (
                f"If {pile:.6g} is the instrument's limit, declare it: censored_{word}={pile:.6g}. "
                "If it is a state of its own, drop those rows with `where`."
            )
    return "Heaps come from rounding some values more coarsely than others; they are not fitted."
