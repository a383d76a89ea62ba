"""How many terms, or components, the data call for."""

from __future__ import annotations

import warnings
from concurrent.futures import Executor
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from bayesda.data.table import Table
from bayesda.errors import BayesdaError, BayesdaWarning, check_choice, warn
from bayesda.graph.blocks import working
from bayesda.inference.sampling import SAMPLERS
from bayesda.models import options
from bayesda.models.specs.laws import MOST_TERMS, AdditivePowerLaw, LawSpec, PowerLawMixture
from bayesda.reading.read import read
from bayesda.results.fit import Fit
from bayesda.results.fitting import Seed, fit_problem, generator
from bayesda.results.law.terms import unidentified
from bayesda.studies.compare import CRITERIA, Comparison, rank
from bayesda.studies.parallel import map_seeded

_SHORT = 300  # On more rows, the many terms that are often spare get only a rough look at first.


class TermComparison(Comparison):
    """A `Comparison` keyed by the number of terms."""

    def finding(self) -> str:
        word = getattr(self.fits[self.best].settled, "axis", "term")
        text = f"The data call for {self.best} {word}{'s' * (self.best > 1)}"
        if more := " or ".join(str(count) for count in sorted(self.tied) if count != self.best):
            return f"{text}: by {self.criterion}, {more} predict no better."
        return f"{text}, by {self.criterion}."


def compare_terms(
    model: LawSpec,
    data: Any,
    *,
    max_terms: int = 4,
    criterion: str = "loo",
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    random_seed: Seed = None,
    executor: Executor | None = None,
    progressbar: bool | None = None,
) -> Comparison:
    """Fit one to `max_terms` terms and rank them, preferring fewer where LOO cannot tell.

    Parameters
    ----------
    model
        A power-law model, whose other options every fit keeps. A mixture varies its components.
        Terms beyond the model's own `signs` and `fixed` are positive and unpinned.
    data
        Any source that `read` takes.
    max_terms
        The most terms to try.
    criterion
        ``"loo"`` or ``"waic"``.
    sampler, draws, chains, random_seed, progressbar
        As for `fit`. A spare term has no posterior worth converging to, so with ``"auto"`` only
        the chosen fit is retried until it does.
    executor
        Runs the fits side by side, with the same result.

    Returns
    -------
    Comparison
        Keyed by the number of terms. `predict` stacks them all.

    Examples
    --------
    >>> import bayesda as bd
    >>> waves = bd.example("waves")
    >>> bd.compare_terms(bd.AdditivePowerLaw("speed"), waves, max_terms=2, random_seed=1).best
    2
    """
    if not isinstance(model, LawSpec):
        raise BayesdaError("compare_terms needs a power-law model, such as AdditivePowerLaw('y').")
    counts = range(1, options.whole("max_terms", max_terms, 1, MOST_TERMS) + 1)
    check_choice("criterion", criterion, CRITERIA)
    check_choice("sampler", sampler, SAMPLERS)
    sizes: dict[str, Any] = {
        "draws": options.whole("draws", draws),
        "chains": options.whole("chains", chains),
    }
    rng = generator(random_seed)
    # Choose the predictors and rows once, so that every fit has the same.
    plain = replace(model, noise="normal", noise_scale="linear", independent=True)
    first, table, notes = _resized(plain, 1).settle(read(data))
    specs = [_resized(replace(model, predictors=first.predictors), count) for count in counts]
    brief = "brief" if sampler == "auto" else sampler
    with working("Comparing terms", progressbar):
        task = partial(_attempt, table=table, notes=notes, sampler=brief, **sizes)
        outcomes = dict(zip(counts, map_seeded(task, specs, rng, executor), strict=True))
        fits = {count: found for count, found in outcomes.items() if isinstance(found, Fit)}
        if not fits:
            raise BayesdaError(str(outcomes[1]))
        ranked = _rank(fits, criterion)
        if sampler == "auto" and not (chosen := fits[ranked.best]).draws.converged:
            fits[ranked.best] = fit_problem(chosen.problem, rng, model=chosen.model, **sizes)
            ranked = _rank(fits, criterion)
    for message in fits[ranked.best].problems:
        warn(message)
    remarks = [
        f"With {n}: {text}"
        for n, found in outcomes.items()
        if (text := _remark(fits.get(n, found)))
    ]
    return TermComparison(**vars(replace(ranked, notes=tuple(remarks))))


def _resized(model: LawSpec, count: int) -> LawSpec:
    """Return the model with `count` terms, cutting or padding the options given term by term."""
    given = {field.name: getattr(model, field.name) for field in fields(model)}
    for name, spare in (("signs", 1), ("factors", None), ("fixed", None)):
        if isinstance(given.get(name), tuple):
            given[name] = (*given[name], *(spare,) * count)[:count]
    if max(given.get("signs") or (1,)) < 0:
        given["signs"] = None
    if count == 1 and model.priors:
        kept = {k: v for k, v in model.priors.items() if k not in ("weight", "power")}
        given["priors"] = kept
    is_mixture = isinstance(model, PowerLawMixture)
    given["components" if is_mixture else "terms"] = count
    return (PowerLawMixture if is_mixture else AdditivePowerLaw)(**given)


def _attempt(
    spec: LawSpec, rng: np.random.Generator, table: Table, notes: list[str], **sampling: Any
) -> Fit | str:
    """Return the fit, or the reason why there is none."""
    try:
        problem = spec.prepare(table)
        problem.notes = (*notes, *problem.notes)
        if sampling["sampler"] == "brief" and spec.size > 2 and len(table) > _SHORT:
            sampling["sampler"] = "rough"
        return fit_problem(problem, rng, model=spec, **sampling)
    except BayesdaError as error:
        return str(error)


def _rank(fits: dict[int, Fit], criterion: str) -> Comparison:
    with warnings.catch_warnings(action="ignore", category=BayesdaWarning):  # The table has them.
        return rank(fits, criterion, complexity={count: count for count in fits})


def _remark(outcome: Fit | str) -> str:
    if isinstance(outcome, str):
        return f"not fitted. {outcome}"
    parts = [f"not identified ({'; '.join(found)})"] if (found := unidentified(outcome)) else []
    parts += [] if outcome.converged else ["not converged, so its score is rough"]
    return f"{', and '.join(parts)}." if parts else ""
