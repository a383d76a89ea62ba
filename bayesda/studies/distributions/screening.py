"""Pass over the families that would take long to sample, and could not win."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bayesda.errors import BayesdaError
from bayesda.graph.target import Target
from bayesda.inference.peaks import find_peaks, starting_points
from bayesda.models.distribution.problem import DistributionProblem

_MANY_NODES = 120


def hopeless(problems: Mapping[str, DistributionProblem], rng: np.random.Generator) -> list[str]:
    """Return the families whose evidence, by Laplace's approximation, is too far behind."""
    leeway = {name: _leeway(problem) for name, problem in problems.items()}
    if np.isinf(list(leeway.values())).all():
        return []
    evidence = {}
    for name, problem in problems.items():
        target = Target(problem)
        try:
            peak = find_peaks(target, starting_points(target, rng))[0]
        except (BayesdaError, ValueError, ArithmeticError):  # The full fit will report it.
            continue
        evidence[name] = peak.log_mass + target.size / 2 * np.log(2 * np.pi)
    return [name for name in evidence if evidence[name] < max(evidence.values()) - leeway[name]]


def _leeway(problem: DistributionProblem) -> float:
    """Return how far behind a family may be. The dearer it is to sample, the less."""
    size, terms = len(problem.family.free), problem.terms
    if problem.family.support in ("counts", "tail"):
        return np.inf
    dear = terms.intervals or terms.own_limits or 1 in problem.cuts
    if dear and len(problem.recording.nodes(0).weights) > _MANY_NODES:
        return 10.0 if size <= 2 else 4.0
    if size > 3:
        return min(4.0, len(problem.table) / 25)
    return 10.0 if size == 3 and dear else np.inf
