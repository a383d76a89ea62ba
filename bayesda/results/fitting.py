"""The `fit` function."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayesda.errors import BayesdaError, check_choice, warn
from bayesda.graph.blocks import working
from bayesda.graph.problem import Problem
from bayesda.graph.target import Target
from bayesda.inference.sampling import SAMPLERS, sample
from bayesda.models import options
from bayesda.models.base import ModelSpec
from bayesda.results.fit import Fit

type Seed = int | np.random.Generator | np.random.SeedSequence | None
_MOST_PARAMETERS = 5000  # Beyond this many, fewer draws are kept, to bound their memory.


def fit(
    model: ModelSpec,
    data: Any,
    *,
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    random_seed: Seed = None,
    progressbar: bool | None = None,
) -> Fit:
    """Sample a model's posterior.

    Parameters
    ----------
    model
        A specification, such as ``PowerLaw("volume")``.
    data
        A `Table`, or any source that `read` takes.
    sampler
        ``"exact"``, ``"population"`` or ``"nuts"``. ``"auto"`` takes the first of those that
        applies and passes its diagnostics.
    draws, chains
        The number of draws in each chain, and of chains. A model with over 5,000 parameters keeps
        fewer, down to a quarter.
    random_seed
        Makes the result repeatable.
    progressbar
        Whether long work shows a bar. By default it does in terminals and notebooks.

    Warns
    -----
    BayesdaWarning
        If the draws cannot be trusted, or the data plainly contradict the model's constraint.

    Examples
    --------
    >>> import bayesda as bd
    >>> trees = bd.fit(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)
    >>> trees.sampler, trees.converged
    ('exact', True)
    """
    check_model(model)
    check_choice("sampler", sampler, SAMPLERS)
    draws, chains = options.whole("draws", draws), options.whole("chains", chains)
    rng = generator(random_seed)
    with working("Fitting", progressbar):
        result = fit_problem(
            model.prepare(data), rng, model=model, sampler=sampler, draws=draws, chains=chains
        )
        for message in result.problems:
            warn(message)
    return result


def fit_problem(
    problem: Problem,
    rng: np.random.Generator,
    *,
    model: ModelSpec | None = None,
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
) -> Fit:
    """Fit a prepared problem without warning; `Fit.problems` holds what there is to say."""
    with working("Fitting"):
        target = Target(problem)
        kept = int(np.ceil(draws * np.clip(_MOST_PARAMETERS / target.size, 0.25, 1)))
        result = sample(target, sampler, kept, chains, rng)
    return Fit.from_draws(model or problem.spec, problem, result, int(rng.integers(2**31)))


def check_model(model: Any) -> None:
    """Refuse anything but a model specification."""
    if not isinstance(model, ModelSpec):
        raise BayesdaError(
            f"The model must be a specification such as PowerLaw('y'), not a "
            f"{type(model).__name__}. The model comes first and the data second."
        )


def generator(random_seed: Seed) -> np.random.Generator:
    """Return the random generator for a user's seed."""
    try:
        return np.random.default_rng(random_seed)
    except (TypeError, ValueError):
        raise BayesdaError(
            f"The random seed must be a whole number, zero or more, not {random_seed!r}."
        ) from None
