"""Choose a sampler for a problem and run it."""

from __future__ import annotations

import numpy as np

from bayesda.errors import BayesdaError
from bayesda.graph.target import Target
from bayesda.inference.draws import Draws, diagnose
from bayesda.inference.exact import sample_exact
from bayesda.inference.hamiltonian import sample_hamiltonian
from bayesda.inference.nuts import sample_nuts
from bayesda.inference.population import sample_population

SAMPLERS = ("auto", "exact", "population", "nuts")
MOST_POPULATION = 32
"""Beyond this many parameters, independent proposals are accepted too rarely to beat NUTS."""


def sample(
    target: Target, sampler: str, draws: int, chains: int, rng: np.random.Generator
) -> Draws:
    """Run the named sampler; ``"auto"`` takes the first that applies and passes its diagnostics.

    Studies may also ask for ``"brief"``: the first that applies, with one retry and no fallback.
    """
    form = target.problem.conjugate() if sampler in ("auto", "brief", "exact") else None
    if form is not None:
        return sample_exact(target, form, draws, chains, rng)
    if sampler == "exact":
        raise BayesdaError(
            "The exact sampler needs a model that is linear and Gaussian after its transform: one "
            "power law on the log scale or a Box-Cox regression, with noise='normal', default "
            "priors and no error bars. Use sampler='auto'."
        )
    if target.problem.is_wide and sampler in ("auto", "brief"):
        return sample_hamiltonian(target, draws, chains, rng, 3 if sampler == "auto" else 1)
    if sampler == "nuts" or (sampler != "population" and target.size > MOST_POPULATION):
        return sample_nuts(target, draws, chains, rng)
    if sampler == "brief":
        return sample_population(target, draws, chains, rng, attempts=2)
    first = sample_population(target, draws, chains, rng)
    if first.converged or sampler == "population":
        return first
    second = sample_nuts(target, draws, chains, rng, guide=first)
    if second.converged:
        return second
    return min(first, second, key=lambda run: diagnose(run.values.values(), chains).r_hat)
