"""Evidence that a law leaves a pattern in its residuals, so that the truth is something else."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from bayesda.studies.discover.marquardt import SMALLEST_SCALE
from bayesda.studies.discover.problem import Law, Noise, Problem, orthonormal

_MOST_PATTERNS = 60
# Prior variance of a pattern's size, in squared standard errors.
_STRENGTHS = 10.0 ** np.arange(0.5, 8, 0.5)


def pattern_evidence(problem: Problem, law: Law, noise: Noise) -> float:
    """Log Bayes factor of the law plus a smooth correction, against the law alone.

    The residuals are regressed on several families of patterns under Zellner's g-prior, and
    the Bayes factor is averaged over the families and over g.
    """
    if law.scale < 30 * SMALLEST_SCALE:
        return -np.inf
    here, share = problem.linearise(law, noise)
    tangent = problem.tangent(law, here.slope * share)
    residual = here.residual - (tangent @ here.residual) @ tangent
    spare = len(problem) - len(tangent)
    factors = []
    for family in _families(problem, law, share, here.slope, noise):
        patterns = orthonormal(np.vstack([tangent, family]))
        count = len(patterns) - len(tangent)
        if 0 < count <= spare / 2:
            explained = ((patterns @ residual) ** 2).sum() / (residual @ residual)
            left = np.log1p(-min(explained, 1) * _STRENGTHS / (1 + _STRENGTHS))
            factors.append(-0.5 * (count * np.log1p(_STRENGTHS) + spare * left))
    if not factors:
        return 0.0
    return float(np.logaddexp.reduce(np.ravel(factors)) - np.log(np.size(factors)))


def _families(
    problem: Problem, law: Law, share: np.ndarray, slope: np.ndarray, noise: Noise
) -> Iterator[np.ndarray]:
    """Sets of patterns, from trends in single columns to surfaces over all the groups."""
    signed = problem.columns[:, ~problem.positive].T
    signed = (signed - signed.mean(axis=1, keepdims=True)) / np.ptp(signed, axis=1)[:, None]
    groups = np.vstack([problem.design[1:], signed])
    yield slope * np.vstack([problem.logs.T, signed])
    yield slope * groups
    axes = orthonormal(groups) * np.sqrt(len(problem))
    for degree in (2, 3, 5):
        powers = list(combinations_with_replacement([np.ones(len(problem)), *axes], degree))
        if len(axes) and len(powers) <= _MOST_PATTERNS:
            yield slope * np.array([np.prod(power, axis=0) for power in powers])

    simplest = problem.groups.exponents[:12]
    simplest = simplest[[row[row != 0][0] > 0 for row in simplest]][:4]
    arguments = {f.argument for f in (law.multiplier, *law.factors) if f}
    lines = [
        np.abs(slope) if not noise.log else problem.logs @ law.exponents[0],
        *(problem.logs @ simplest.T).T,
        *problem.logs[:, problem.pure[problem.positive]].T,
        *signed,
        *sorted((a.values(problem.columns) for a in arguments), key=np.sum),
        *share[1:],
    ]
    for line in lines:
        if np.ptp(line) > 1e-9 * np.abs(line).max():
            rank = np.unique(line, return_inverse=True)[1]
            waves = np.polynomial.chebyshev.chebvander(np.cos(np.pi * rank / rank.max()), 12).T
            yield slope * waves[:4]
            yield (slope if noise.log else 1) * waves
