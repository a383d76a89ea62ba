"""Match a free fit's dimension gap against the catalogue of quantities."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_softmax, logsumexp

from bayesda.data.dimension import Dimension, ordered
from bayesda.dimensions.basis import exponents_of
from bayesda.dimensions.catalogue import Quantity, catalogue
from bayesda.models.means.power_terms import PowerTerms
from bayesda.results.fit import Fit
from bayesda.results.law.offset import complement, gaps_of
from bayesda.results.law.terms import term_draws
from bayesda.results.law.verdict import Verdict
from bayesda.results.posterior import regression_of

COLUMNS = (
    *("name", "power", "dimension", "value", "probability"),
    *("unit", "factor", "constants", "tie", "term"),
)
UNLISTED = "a quantity that is not in the catalogue"
PLACEHOLDER = "VALUE"
"""Stands for a number that only the user knows."""

_PRIOR = {"single": 0.47, "pair": 0.33, "unlisted": 0.2}
_SIZES = "1 2 3 4 1/2 3/2 5/2 1/3 2/3 4/3 1/4 3/4 1/5 2/5 3/5 4/5"
_POWERS = [sign * Fraction(size) for size in _SIZES.split() for sign in (1, -1)]
# A law may miss its true exponents by these shares of `tolerance`, with these probabilities.
_SLACK = {0.0: 0.4, 0.1: 0.3, 0.3: 0.28, 1.0: 0.02}
_FACTOR = 1.5  # The log standard deviation of a law's dimensionless factor.
# The log spread of a size that could be anything; and of one that is unusual for its kind, in
# times the usual spread, with the chance of that.
_ANY_SIZE, _ODD_SPREAD, _ODD = 20.0, 3.0, 0.1
_UNLISTED_GAPS, _UNLISTED_MATCH = {1.5: 0.9, 5.0: 0.1}, 0.1  # Spreads, with their probabilities.
_VAGUE = 0.15  # A gap with a larger standard deviation matches too many quantities to name one.
_MOST_ROWS, _MOST_NAMES, _LEAST_SHARE = 10, 3, 0.1

type Recipe = tuple[tuple[Quantity, int], ...]
"""One quantity, or the product or ratio of two."""


class _Candidate(NamedTuple):
    chance: float
    power: Fraction
    recipe: Recipe


@dataclass(frozen=True)
class _Recipes:
    """The recipes that have no dimension beyond a law's, with their sums as arrays."""

    recipes: list[Recipe]
    dimensions: np.ndarray
    log_prior: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def within(cls, bases: tuple[str, ...]) -> _Recipes:
        known = catalogue()
        others = [b for b in ordered(b for q in known for b in q.dimension) if b not in bases]
        own = np.array([exponents_of(q.dimension, (*bases, *others)) for q in known])
        weight, centre, spread = np.array(
            [(q.commonness, q.log_centre, q.log_spread) for q in known]
        ).T
        pairs = np.array(list(itertools.combinations(range(len(known)), 2)))
        singles = np.column_stack([range(len(known))] * 2)
        first, second = np.vstack([singles, pairs, pairs]).T
        sign = np.repeat([0, 1, -1], [len(singles), len(pairs), len(pairs)])
        joint = weight[pairs].prod(axis=1)
        prior = np.concatenate(
            [_PRIOR["single"] * weight / weight.sum()]
            + [_PRIOR["pair"] / 2 * joint / joint.sum()] * 2
        )
        dimensions = own[first] + sign[:, None] * own[second]
        keep = ~dimensions[:, len(bases) :].any(axis=1) & dimensions.any(axis=1)
        first, second, sign = first[keep], second[keep], sign[keep]
        return cls(
            [
                ((known[a], 1), (known[b], int(s)))[: 1 + abs(s)]
                for a, b, s in zip(first, second, sign, strict=True)
            ],
            dimensions[keep, : len(bases)],
            np.log(prior[keep]),
            centre[first] + sign * centre[second],
            np.hypot(spread[first], sign * spread[second]),
        )


class _Evidence:
    """What a free fit says of one term's gap, and of the size of its coefficient."""

    def __init__(self, verdict: Verdict, free: Fit, index: int) -> None:
        law, term = verdict.law, verdict.terms[index]
        gaps = gaps_of(law, term_draws(free))[:, index]
        self.term, self.offset = term, verdict.offsets.get(index)
        self.gap, self._origin = verdict.gaps[:, index].mean(axis=0), gaps.mean(axis=0)
        self.tolerance = law.space.tolerance
        # The exponents of a law that bends are only averages over these rows.
        problem, self.wobble = regression_of(free), 0.0
        if not (verdict.beside_curve or problem.is_mixture) and problem.bend.curved:
            self.wobble = problem.bend.misfit / law.centred.std(axis=0).max()
        sd = 0.0 if self.offset is None else np.linalg.norm(self.offset.root, 2)
        self.is_sharp = np.hypot(sd, self.wobble) < _VAGUE
        logs = law.log_coefficients(term_draws(free), free.problem.inputs)[:, index]
        # Regressing the draws on the gap gives the posterior with the gap held at any value.
        self.untested = complement(np.hstack([term.rigid, np.linalg.qr(term.weights)[0]]))
        axes = np.hstack([term.weights, self.untested])
        scales = (gaps @ axes).std(axis=0) + 1e-14
        design, self.level = (gaps - self._origin) @ axes / scales, logs.mean()
        slopes = np.linalg.lstsq(design, logs - self.level)[0]
        self.slopes, self.doubt = axes @ (slopes / scales), np.std(logs - design @ slopes)

    def log_coefficient(self, gaps: np.ndarray) -> np.ndarray:
        """Return the log coefficient in SI, refitted with the exponents that leave each gap."""
        return self.level + (gaps - self._origin) @ self.slopes

    def seen(self, gaps: np.ndarray) -> np.ndarray:
        """Return what is left of gaps modulo the dimensions of whatever does not vary."""
        return gaps @ np.hstack([self.term.rigid, self.term.weights])

    def log_match(self, gaps: np.ndarray) -> np.ndarray:
        """Return the log likelihood of each gap."""
        slack = [self._log_density(gaps, s * self.tolerance) + np.log(p) for s, p in _SLACK.items()]
        return logsumexp(slack, axis=0)

    def log_reach(self, gaps: np.ndarray) -> np.ndarray:
        """Return 0 for each gap that puts the response within reach, and less for a miss."""
        rigid = (gaps - self.gap) @ self.term.rigid @ self.term.rigid.T / self.tolerance
        return -np.sum(rigid**2, axis=-1) / 2

    def log_unlisted(self) -> float:
        """Return the log likelihood of a gap, and a size, that could be anything."""
        none, spreads = 0 * self.gap, _UNLISTED_GAPS.items()
        gap = logsumexp([self._log_density(none, none + s) + np.log(p) for s, p in spreads])
        size = _log_normal(self.level, np.hypot(_ANY_SIZE, self.doubt))
        return float(gap + size + self.term.rigid.shape[1] * np.log(_UNLISTED_MATCH))

    def _log_density(self, gaps: np.ndarray, slack: np.ndarray) -> np.ndarray:
        if self.offset is None:
            return np.zeros(gaps.shape[:-1])
        weights, slack = self.term.weights, np.hypot(slack, self.wobble)
        root = np.linalg.qr(np.vstack([self.offset.root.T, slack[:, None] * weights]), mode="r")
        z = (gaps @ weights - self.offset.mean) @ np.linalg.inv(root)
        return _log_normal(z, 1.0).sum(axis=-1) - np.log(np.abs(np.diag(root))).sum()


def _log_normal(value: Any, spread: Any) -> np.ndarray:
    return -((value / spread) ** 2) / 2 - np.log(spread * np.sqrt(2 * np.pi))


def rank_missing(verdict: Verdict, fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Return the likeliest missing dimensions of each violated term, best first."""
    rows = []
    for j in verdict.violated:
        evidence = _Evidence(verdict, fits["free"], j)
        rows += [row | {"term": j} for row in _rank_term(verdict.law, evidence)]
    return pd.DataFrame(rows, columns=list(COLUMNS))


def _chances(known: _Recipes, evidence: _Evidence) -> tuple[np.ndarray, float]:
    """Return the probability of each power of each recipe, and of something unlisted."""
    powers = np.array(_POWERS, float)[:, None]
    simplicity = np.array([1 / abs(p.numerator * p.denominator) for p in _POWERS])[:, None]
    gaps = powers[:, :, None] * known.dimensions
    logs = evidence.log_coefficient(gaps)
    usual = np.sqrt((powers * known.spread) ** 2 + _FACTOR**2 + evidence.doubt**2)
    size = np.logaddexp(
        np.log(1 - _ODD) + _log_normal(logs - powers * known.centre, usual),
        np.log(_ODD) + _log_normal(logs - powers * known.centre, _ODD_SPREAD * usual),
    )
    # A power that the units dictate, such as the 1/5 of a blast wave, costs its recipe nothing.
    reach = evidence.log_reach(gaps)
    choice = log_softmax(np.log(simplicity) + reach, axis=0) + reach.max(axis=0)
    scores = known.log_prior + choice + size + evidence.log_match(gaps)
    scores[np.abs(evidence.seen(gaps)).max(axis=-1) < 1e-9] = -np.inf  # These would mend nothing.
    unlisted = np.log(_PRIOR["unlisted"]) + evidence.log_unlisted()
    total = np.logaddexp.reduce(scores.ravel(), initial=unlisted)
    return np.exp(scores - total), float(np.exp(unlisted - total))


def _rank_term(law: PowerTerms, evidence: _Evidence) -> list[dict[str, Any]]:
    """Return one term's rows: the candidates pooled by dimension, and the unlisted remainder."""
    known = _Recipes.within(law.space.bases)
    chances, unlisted = _chances(known, evidence)
    singles = {
        tuple(d) for d, r in zip(known.dimensions, known.recipes, strict=True) if len(r) == 1
    }
    pooled: dict[tuple[float, ...], list[_Candidate]] = {}
    for i, k in zip(*np.nonzero(chances > 1e-7), strict=True):
        # Write a pair whichever way up has a name of its own, or else to a positive power.
        vector, recipe = known.dimensions[k], known.recipes[k]
        ways = [(tuple(s * vector) in singles, s * _POWERS[i] > 0, s) for s in (1, -1)]
        side = max(ways)[2] if len(recipe) == 2 else 1
        pooled.setdefault(tuple(side * vector), []).append(
            _Candidate(chances[i, k], side * _POWERS[i], tuple((q, side * s) for q, s in recipe))
        )
    rows = [_row(law, evidence, np.array(vector), each) for vector, each in pooled.items()]
    rows = sorted(rows, key=lambda row: -row["probability"])[: _MOST_ROWS - 1]
    # With nothing to name it, report the gap itself, less whatever the constants can absorb.
    gap = np.round(evidence.gap - evidence.untested @ (evidence.gap @ evidence.untested), 2)
    other = _row(law, evidence, gap, [_Candidate(unlisted, Fraction(1), ())])
    named = evidence.is_sharp and rows and rows[0]["probability"] > unlisted
    rows.insert(len(rows) if named else 0, other)
    ties = list(dict.fromkeys(row["tie"] for row in rows))
    return [row | {"tie": ties.index(row["tie"])} for row in rows]


def _row(
    law: PowerTerms, evidence: _Evidence, vector: np.ndarray, candidates: list[_Candidate]
) -> dict[str, Any]:
    """Describe the candidates of one dimension, by the likeliest of them."""
    candidates = sorted(candidates, key=lambda candidate: -candidate.chance)
    best, power, recipe = candidates[0]
    names = [_name(r) for c, p, r in candidates if p == power and c >= _LEAST_SHARE * best]
    dimension = Dimension(dict(zip(law.space.bases, vector.tolist(), strict=True)))
    gap = float(power) * vector
    log_size = float(evidence.log_coefficient(gap)) if evidence.doubt < _FACTOR else np.nan
    constant = recipe and all(quantity.value for quantity, _ in recipe)
    log_known = sum(s * quantity.log_centre for quantity, s in recipe) if constant else np.nan
    with np.errstate(over="ignore"):
        value, factor = np.exp([log_size / power, log_size - power * log_known])
    return {
        "name": ", or ".join(names[:_MOST_NAMES]),
        "power": float(power),
        "dimension": str(dimension),
        "value": value,
        "probability": sum(candidate.chance for candidate in candidates),
        "unit": recipe[0][0].unit if len(recipe) == 1 else dimension.si_unit,
        "factor": factor,
        "constants": _constants(law, recipe, dimension),
        "tie": tuple(np.round(evidence.seen(gap), 6)),
    }


def _name(recipe: Recipe) -> str:
    above, below = ([q.name for q, sign in recipe if sign == side] for side in (1, -1))
    if not above:
        return f"1 / ({' × '.join(below)})" if below else UNLISTED
    return " / ".join([" × ".join(above), *below])


def _constants(law: PowerTerms, recipe: Recipe, dimension: Dimension) -> dict[str, str]:
    """Return a recipe's quantities as `read` takes constants, under names that are not in use."""
    parts = [(q.symbol, q.value, q.unit) for q, _ in sorted(recipe, key=lambda part: -part[1])]
    constants = {}
    for symbol, value, unit in parts or [("K", None, dimension.si_unit)]:
        while symbol in law.table:
            symbol += "_0"
        constants[symbol] = f"{PLACEHOLDER if value is None else f'{value:.6g}'} {unit}"
    return constants
