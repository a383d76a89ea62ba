"""Choose a sampler for a problem and run it."""

from __future__ import annotations

import numpy as np

from bayesda.errors import BayesdaError
from bayesda.graph.blocks import working
from bayesda.graph.target import Target
from bayesda.inference.draws import Draws, diagnose
from bayesda.inference.exact import sample_exact
from bayesda.inference.hamiltonian import sample_hamiltonian
from bayesda.inference.nuts import sample_nuts
from bayesda.inference.population import sample_population

SAMPLERS = ("auto", "exact", "population", "nuts")
MOST_POPULATION = 32
"""Beyond this many parameters, independent proposals are accepted too rarely."""
# Of the population sampler, and of the Hamiltonian.
_ATTEMPTS = {"auto": (5, 5), "population": (5, 5), "brief": (2, 1), "rough": (0, 0)}
_APART = 1.2
_MOST_NUTS = 1000  # Its coordinates take a square matrix.
_FEW_GROUPS, _SMALL_GROUP = 12, 10


@working("Sampling")
def sample(
    target: Target, sampler: str, draws: int, chains: int, rng: np.random.Generator
) -> Draws:
    """Run the named sampler; ``"auto"`` takes the first that applies and passes its diagnostics.

    Studies may also ask for ``"brief"``: the first that applies, with one retry and no fallback.
    ``"rough"`` is shorter still.
    """
    form = target.problem.conjugate() if sampler not in ("population", "nuts") else None
    if form is not None:
        return sample_exact(target, form, draws, chains, rng)
    if sampler == "exact":
        raise BayesdaError(
            "The exact sampler needs a model that is linear and Gaussian after its transform: one "
            "power law on the log scale or a Box-Cox regression, with noise='normal', default "
            "priors and no error bars. Use sampler='auto'."
        )
    is_large = target.size > MOST_POPULATION and sampler != "population"
    is_wide = target.problem.is_wide or (is_large and "miss_0" in target.graph.outputs)
    is_wide = is_wide or _has_false_peak(target)
    if sampler == "nuts" or (is_large and not is_wide):
        return sample_nuts(target, draws, chains, rng)
    if is_wide and sampler != "population":
        first = sample_hamiltonian(target, draws, chains, rng, _ATTEMPTS[sampler][1])
    else:
        first = sample_population(target, draws, chains, rng, _ATTEMPTS[sampler][0])
    if first.converged or sampler != "auto" or target.problem.is_wide or target.size > _MOST_NUTS:
        return first
    is_scattered = diagnose(first.values.values(), chains).r_hat > _APART
    if is_scattered and len(target.problem.starts(rng)) > 1:  # NUTS cannot move between modes.
        return first
    second = sample_nuts(target, draws, chains, rng, guide=first)
    if second.converged:
        return second
    return min(first, second, key=lambda run: diagnose(run.values.values(), chains).r_hat)


def _has_false_peak(target: Target) -> bool:
    """Return whether heavy tails let many small groups each fit one row, with no noise at all.

    That peak holds no mass, but the population sampler would climb to it.
    """
    coords, rows = target.problem.coords, len(target.problem.table)
    groups = len(coords.get("group", ()))
    is_one_law = "term" not in coords and "component" not in coords
    is_heavy = "nu" in target.graph.slices and "miss_0" in target.graph.outputs
    return is_heavy and is_one_law and groups > max(_FEW_GROUPS, rows / _SMALL_GROUP)
