"""Ways to propose candidate laws: from nothing, or from a law that is nearly right."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from bayesda.studies.discover.evidence import POWER_COSTS, Scored, describe
from bayesda.studies.discover.factors import Factor, tabulate
from bayesda.studies.discover.lattice import simple_points, snap
from bayesda.studies.discover.marquardt import random_starts
from bayesda.studies.discover.problem import (
    EXPONENT_SD,
    SAMPLE_ROWS,
    SCREEN_ROWS,
    Law,
    Noise,
    Problem,
    orthonormal,
)


def single_term(
    problem: Problem, multiplier: Factor | None = None, factor: Factor | None = None
) -> Law:
    """One free term, by regression of logs weighted away from values lost in additive noise."""
    with np.errstate(all="ignore"):
        ratio = problem.y / problem.factor(multiplier) / problem.factor(factor)
        target = np.nan_to_num(np.log(np.abs(ratio)), posinf=0, neginf=0)
        sign = -1.0 if np.nansum(np.sign(ratio) * np.abs(problem.y)) < 0 else 1.0
    weighted = problem.design * _log_weights(problem.y) ** 2
    normal = weighted @ problem.design.T + 1e-6 * np.eye(len(weighted))
    theta = np.linalg.solve(normal, weighted @ (target - problem.logs @ problem.offset))
    exponents = problem.offset + EXPONENT_SD * problem.basis @ theta[1:]
    return Law(exponents[None], theta[:1], np.array([sign]), (True,), (factor,), 1.0, multiplier)


def _log_weights(y: np.ndarray) -> np.ndarray:
    return np.minimum(np.abs(y) / np.abs(y).mean(), 1)


@np.errstate(all="ignore")
def with_multipliers(problem: Problem, factor: Factor | None = None) -> list[Law]:
    """Single terms, with `factor`, times the functions that best explain what is left."""
    factors, rows = problem.library.of_products, slice(SAMPLE_ROWS)
    y, weight = problem.y[rows], _log_weights(problem.y[rows])
    ratio = y / problem.factor(factor)[rows] / problem.product_factors
    miss = weight * (np.log(np.abs(ratio)) - problem.logs[rows] @ problem.offset)
    miss[:, y == 0] = 0
    span = orthonormal(problem.design[:, rows] * weight)
    miss -= (miss @ span.T) @ span
    wrong_sign = np.minimum((ratio < 0) @ weight**2, (ratio > 0) @ weight**2)
    loss = 0.5 * len(y) * np.log((miss**2).sum(axis=1) + 4 * wrong_sign + 1e-20)
    loss += [f.cost for f in factors]
    best = [index for index in np.argsort(loss)[:16] if np.isfinite(loss[index])]
    return [single_term(problem, factors[index], factor) for index in best]


def at_random(
    problem: Problem, terms: int, noise: Noise, rng: np.random.Generator, *, factors: bool = False
) -> list[Law]:
    """Free sums from random starts, with and without a negative term.

    They run over every power or, with `factors`, over the commonest factors of two terms.
    """
    common = problem.library.of_terms[:8]
    shapes: list[tuple[float, tuple[Factor | None, ...]]]
    if factors:
        shapes = [(power, (None, f)) for f in common for power in (1.0, -1.0, 2.0)]
        shapes += [(1.0, pair) for pair in combinations(common[:6], 2)]
    else:
        shapes = [(power, (None, None)) for power in [*POWER_COSTS, 1.0, 1.0, 1.0, -1.0, 2.0, -2.0]]
    exponents, bare = np.tile(problem.offset, (terms, 1)), (None,) * (terms - 2)
    laws = [
        Law(exponents, np.zeros(terms), signs, (True,) * terms, bare + last, power)
        for power, last in shapes
        for signs in (np.ones(terms), np.r_[np.ones(terms - 1), -1])
    ]
    if not laws or not (factors or problem.basis.size):
        return []
    sums, batch = problem.pack(laws, noise, SAMPLE_ROWS)
    return problem.unpack(laws, random_starts(sums, batch.sign, batch.power, rng))


@np.errstate(all="ignore")
def with_another_term(
    problem: Problem, law: Law, noise: Noise, count: int, *, factors: bool = False
) -> list[Law]:
    """Add the terms that a score test likes best: an old term times a group, or a factor too.

    To first order the test is blind to the power, so a single term grows under every power.
    """
    here, share = problem.linearise(law, noise, SCREEN_ROWS)
    tangent = problem.tangent(law, here.slope * share)
    residual = here.residual - (tangent @ here.residual) @ tangent
    rows = slice(len(residual))
    offered: Sequence[Factor | None] = problem.library.of_terms if factors else [None]
    values = problem.term_factors if factors else np.ones((1, len(residual)))
    groups = problem.groups.exponents[: 12 if factors else 150]
    groups = np.vstack([np.zeros_like(problem.offset), groups])
    products = np.exp(problem.logs[rows] @ groups.T)
    costs = problem.groups.cost(groups, or_one=True)
    costs = np.add.outer([f.cost if f else 0 for f in offered], costs)
    logs = law.power * (law.levels[:, None] + law.exponents @ problem.logs[rows].T)

    found = []
    for old, pull in enumerate(np.exp(logs) / here.total * here.slope / law.power):
        columns = values * pull
        length = columns**2 @ products**2
        left = length - sum(((columns * row) @ products) ** 2 for row in tangent)
        match = (columns * residual) @ products
        explained = np.where(left > 1e-9 * length, match**2 / left / (residual @ residual), 0)
        gain = -0.5 * len(residual) * np.log1p(-explained.clip(0, 1 - 1e-9)) - costs
        gain[~(explained > 0)] = -np.inf
        if factors:  # Each factor stands once, with its best group.
            gain[gain < gain.max(axis=1, keepdims=True)] = -np.inf
        # A term that outweighed the rest at the start could make the sum negative.
        limit = 0.5 * np.linalg.norm(here.slope) / np.sqrt(length) / abs(law.power)
        size = np.clip(match / left, -limit, limit)
        for i, j in zip(*np.divmod(np.argsort(-gain, axis=None)[:count], len(groups)), strict=True):
            if np.isfinite(gain[i, j]):
                found.append((gain[i, j], offered[i], old, groups[j], size[i, j]))

    children = []
    for _, factor, old, group, size in sorted(found, key=lambda entry: -entry[0])[:count]:
        for power in POWER_COSTS if len(law) == 1 else [law.power]:
            scaled = size * power / law.power
            children.append(
                Law(
                    np.vstack([law.exponents, snap(law.exponents[old] + group / power)]),
                    np.r_[law.levels, law.levels[old] + np.log(abs(scaled)) / power],
                    np.r_[law.signs, np.sign(scaled)],
                    (*law.free, law.free[old]),
                    (*law.factors, factor),
                    power,
                    law.multiplier,
                )
            )
    return children


@np.errstate(all="ignore")
def with_a_multiplier(problem: Problem, law: Law, noise: Noise, count: int) -> list[Law]:
    """A sum times the positive factors that would, to first order, most reduce its residuals."""
    here, share = problem.linearise(law, noise, 2 * SAMPLE_ROWS)
    tangent = problem.tangent(law, here.slope * share)
    factors = problem.library.of_terms + problem.library.binomials
    shift = np.log(tabulate(factors, problem.columns[: len(here.slope)]))
    miss = here.residual - here.slope * shift
    miss -= (miss @ tangent.T) @ tangent
    loss = 0.5 * len(here.slope) * np.log((miss**2).sum(axis=1)) + [f.cost for f in factors]
    return [
        replace(law, multiplier=factors[index], levels=law.levels - shift[index].mean())
        for index in np.argsort(loss)[:count]
        if np.isfinite(loss[index])
    ]


def with_other_factors(problem: Problem, law: Law) -> list[Law]:
    """The law with one term's factor, or its multiplier, changed to a common one or removed."""
    common = [None, *problem.library.of_terms[:12]]
    laws = [replace(law, multiplier=factor) for factor in common]
    laws += [
        replace(law, factors=(*law.factors[:k], factor, *law.factors[k + 1 :]))
        for k in range(len(law))
        for factor in common
    ]
    return [other for other in laws if other.form != law.form]


def under_other_powers(law: Law, lead: int) -> list[Law]:
    """The same groups, entering with the same first-order effect, under each other power."""
    laws = []
    for power in POWER_COSTS.keys() - {law.power}:
        ratio = law.power / power
        others = np.arange(len(law)) != lead
        exponents = law.exponents[lead] + ratio * (law.exponents - law.exponents[lead])
        levels = law.levels[lead] + ratio * (law.levels - law.levels[lead])
        levels -= others * np.log(abs(ratio)) / power
        signs = law.signs * law.signs[lead] * np.where(others, np.sign(ratio), 1)
        laws.append(
            replace(law, exponents=snap(exponents), levels=levels, signs=signs, power=power)
        )
    return laws


def rounded(problem: Problem, fitted: Scored, count: int) -> list[Law]:
    """The likeliest simple laws near one with free terms."""
    law = fitted.law
    allowed = np.kron(np.eye(len(law))[:, list(law.free)], problem.basis)
    cov = allowed.T @ fitted.cov[:, 1:, :, 1:].reshape(len(allowed), len(allowed)) @ allowed
    values, vectors = np.linalg.eigh(cov)
    # The posterior is only roughly normal, so the beam looks further than it suggests.
    spread = allowed @ vectors * np.sqrt(2 * values.clip(0, 4) + 1e-6)
    points = simple_points(law.exponents, spread, allowed, power=law.power, width=60)
    misses = (points - law.exponents).reshape(len(points), -1) @ np.linalg.pinv(spread).T
    ranked = []
    for exponents, miss in zip(points[: 4 * count], misses, strict=False):
        pinned = replace(law, exponents=exponents, free=(False,) * len(law))
        if len(pinned.form[-1]) == len(law):
            ranked.append((0.5 * miss @ miss + describe(problem, pinned)[0], pinned))
    ranked.sort(key=lambda entry: entry[0])
    return [pinned for cost, pinned in ranked[:count] if cost < ranked[0][0] + 15]
