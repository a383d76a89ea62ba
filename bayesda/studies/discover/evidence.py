"""How probable a fitted law is: its prior cost and the Laplace approximation to its evidence."""

from dataclasses import dataclass
from itertools import product
from math import lgamma

import numpy as np

from bayesda.studies.discover.constants import Coefficients, broad_density, match_constants
from bayesda.studies.discover.problem import EXPONENT_SD, Law, Noise, Problem

# Prior costs in nats, model-labelled.
POWER_COSTS = {1.0: 0.7, -1.0: 1.6, 2.0: 2.1, -2.0: 2.3, 0.5: 3.0, -0.5: 3.0, -2 / 3: 3.7}
TERM_COST = 1.5
_FREE_COST = 1.0
_ROBUST_COST = 3.0
_NUMBER_COST = 3.0
_SPARE_ROWS = 3


@dataclass(frozen=True, eq=False)
class Scored:
    """A law with minus the log of its unnormalised posterior probability.

    `lead` is the term that the others are spelt from. `cov` covers each term's level and then
    its exponents.
    """

    law: Law
    score: float
    lead: int
    coefficients: Coefficients
    length: float  # Nats spent on all but the lead term, with arbitrary numbers counted in.
    cov: np.ndarray  # (K, 1 + p, K, 1 + p)


def describe(problem: Problem, law: Law) -> tuple[float, int]:
    """Minus the log prior of a law's form, and the term in whose terms it is shortest.

    A law is spelt as one product with the response's dimension, and a group for each other term.
    """
    cost = sum(factor.cost for factor in (law.multiplier, *law.factors) if factor)
    if len(law) > 1:
        cost += POWER_COSTS[law.power] + TERM_COST * (len(law) - 1)
    cost += _FREE_COST * sum(law.free)
    pinned = np.flatnonzero(~np.array(law.free))
    if not len(pinned):
        return cost, 0
    rows = law.exponents[pinned]
    spelling = problem.scales.cost(rows, or_one=not problem.offset.any())
    if len(pinned) > 1:
        steps = problem.groups.cost(law.power * (rows - rows[:, None]), or_one=any(law.factors))
        spelling = spelling + steps.sum(axis=1) - steps.diagonal()
    spelling += (
        1e-3 * (law.signs[pinned] < 0) + 1e-2 * np.array([bool(f) for f in law.factors])[pinned]
    )
    return cost + float(spelling.min()), int(pinned[spelling.argmin()])


def noise_cost(problem: Problem, noise: Noise, rows: int | None = None) -> float:
    """What turns a loss into minus a log density of the response, comparable across noises."""
    y = problem.y[:rows]
    cost = len(y) * (-np.log(3 / 8) if noise.robust else 0.5 * np.log(2 * np.pi * np.e))
    return cost + _ROBUST_COST * noise.robust + (np.log(np.abs(y)).sum() if noise.log else 0)


def log_coefficients(problem: Problem, law: Law) -> np.ndarray:
    """``log c`` of each term ``c * prod(x**b)``, in SI."""
    return law.levels + np.log(abs(problem.size)) - law.exponents @ problem.centre


def _coefficient_prior(
    problem: Problem, law: Law, lead: int, spread: np.ndarray
) -> tuple[float, Coefficients]:
    """The log prior density of a law's levels, averaged over their uncertainty.

    What is simple may be the lead coefficient and the others' ratios to it, or each ``c**power``.
    """
    logs = log_coefficients(problem, law)
    each = law.power * np.eye(len(law))
    ratios = each.copy()
    ratios[:, lead] = -law.power
    ratios[lead, lead] = 1
    if not (law.simple and problem.constrained):
        density = np.log(broad_density(ratios @ law.levels) / 2).sum()
        return density + np.linalg.slogdet(ratios)[1], Coefficients.unnamed(logs)
    # A law's coefficients tend to be all simple or all arbitrary.
    choices = [(each, 0.5)] if len(law) == 1 else product((ratios, each), (0.15, 0.85))
    matches = [match_constants(logs, spread, change, simple) for change, simple in choices]
    density = np.logaddexp.reduce([match[0] for match in matches]) - np.log(len(matches))
    return density, max(matches, key=lambda match: match[0])[1]


@np.errstate(all="ignore")
def score(problem: Problem, law: Law, noise: Noise) -> Scored | None:
    """Score a law fitted to every row. None if it is undefined somewhere or has an idle term."""
    here, _ = problem.linearise(law, noise)
    terms, freedom = len(law), problem.basis.shape[1]
    parameters = terms + freedom * sum(law.free)
    spare = len(problem) - parameters
    undefined = 1 / law.power % 1 != 0 and (here.total <= 0).any()
    if undefined or spare < min(_SPARE_ROWS, parameters) or not np.isfinite(here.loss):
        return None

    # Scaling first keeps the inverse accurate when the noise is tiny and some columns constant.
    width = len(here.curvature) // terms
    norm = np.sqrt(here.curvature.diagonal())
    values, vectors = np.linalg.eigh(here.curvature / np.outer(norm, norm))
    values = values.clip(1e-14)
    root = vectors / np.sqrt(values) / norm[:, None]
    levels = root[::width]
    if terms > 1 and law.simple and (abs(law.power) * np.linalg.norm(levels, axis=1) > 0.5).any():
        return None

    cost, lead = describe(problem, law)
    prior, coefficients = _coefficient_prior(problem, law, lead, levels)
    volume = 0.5 * np.log(values).sum() + np.log(norm).sum() - 0.5 * terms * np.log(2 * np.pi)
    occam = max(volume - prior, -terms)
    # The noise level is integrated out, as it can be exactly in a linear model.
    few_rows = 0.5 * parameters * np.log(2 / len(problem)) - lgamma(spare / 2)
    total = here.loss + noise_cost(problem, noise) + occam + few_rows + cost

    root = root.reshape(terms, width, -1) * np.sqrt(len(problem) / spare)
    moves = EXPONENT_SD * problem.basis[:, : width - 1] @ root[:, 1:]
    root = np.concatenate([root[:, :1], moves * np.array(law.free)[:, None, None]], axis=1)
    arbitrary = max(coefficients.named.count(None) - 1, 0) + freedom * sum(law.free)
    length = cost + _NUMBER_COST * arbitrary
    if not law.free[lead]:
        length -= float(problem.scales.cost(law.exponents[lead], or_one=not problem.offset.any()))
    cov = np.einsum("iak,jbk->iajb", root, root)
    return Scored(law, float(total), lead, coefficients, length, cov)


@np.errstate(all="ignore")
def same_function(problem: Problem, first: Scored, second: Scored) -> bool:
    """Whether two simple laws are one, as ``1 - cos(2 x)`` and ``sin(x)**2`` are.

    They are compared off the data, where constant columns would hide a difference.
    """
    if not (first.law.simple and second.law.simple):
        return False
    columns = problem.columns[:8]
    jitter = 0.01 * np.sin(np.arange(columns.size) ** 2).reshape(columns.shape)
    columns = columns * (1 + jitter * problem.positive)

    def values(scored: Scored) -> np.ndarray:
        law = scored.law
        logs = np.log(columns[:, problem.positive]) @ law.exponents.T
        logs += scored.coefficients.logs - np.log(abs(problem.size))
        outer, *inner = (
            f.of(f.argument.values(columns)) if f else np.ones(len(columns))
            for f in (law.multiplier, *law.factors)
        )
        total = (np.exp(law.power * logs) * np.transpose(inner)) @ law.signs
        return outer * total ** (1 / law.power)

    ratio = values(first) / values(second)
    return bool(np.ptp(ratio) < 1e-8 * abs(ratio[0]))
