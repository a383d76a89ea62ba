"""Fit many families to one column, and rank them by how well they predict it."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesda.errors import BayesdaError, BayesdaWarning, check_choice
from bayesda.graph.blocks import working
from bayesda.models import options
from bayesda.models.distribution.catalogue import BUILT_IN
from bayesda.models.distribution.problem import DistributionProblem
from bayesda.models.distribution.register import default_families, family_named
from bayesda.models.distribution.sample import Sample
from bayesda.models.distribution.spec import Distribution
from bayesda.models.priors import PriorMap
from bayesda.models.recording import Limit
from bayesda.reading.read import read
from bayesda.results import criteria
from bayesda.results.distribution.curves import Curves, problem_of
from bayesda.results.distribution.description import adequacy_of, recording_notes
from bayesda.results.fit import Fit
from bayesda.results.fitting import Seed, fit_problem, generator
from bayesda.studies.compare import CRITERIA, rank
from bayesda.studies.distributions.screening import hopeless
from bayesda.studies.distributions.selection import DistributionSelection
from bayesda.studies.distributions.stacking import stack
from bayesda.studies.parallel import map_seeded

_IN_REACH = 6.0  # A family this close to the top, or within two standard errors, is a contender.
# One wild value inflates a gap's standard error along with the gap, and can earn a poor family some
# weight. So a family this far behind is neither tied nor stacked.
_DECISIVE = 25.0
# Beyond a small gap, a tie also needs this share of the largest stacking weight.
_SMALL_GAP, _SLIGHT = 4.0, 0.05
_PILE = 3.0  # A pile has this many times the rows that lie within three steps of it.


def select_distribution(
    data: Any,
    column: str,
    *,
    families: Iterable[str] | None = None,
    criterion: str = "loo",
    priors: Mapping[str, PriorMap] | None = None,
    support: str = "auto",
    upper: str | None = None,
    rounding: Limit = "auto",
    censored_below: Limit = None,
    censored_above: Limit = None,
    censored: str | None = None,
    truncated_below: Limit = None,
    truncated_above: Limit = None,
    threshold: Limit = None,
    independent: bool | float | str = "auto",
    sampler: str = "population",
    draws: int = 1000,
    chains: int = 4,
    random_seed: Seed = None,
    executor: Executor | None = None,
    progressbar: bool | None = None,
) -> DistributionSelection:
    """Choose a column's distribution by posterior prediction.

    The best family is the simplest of those that the criterion cannot tell from the top one,
    passing over any that fail the predictive checks while another passes. This replaces the
    p-value screen and the nearest-neighbour step of Yu, Yin and Guo (2017).

    Parameters
    ----------
    data
        A `Table`, or any source that `read` takes.
    column
        The column to describe.
    families
        By default normal, lognormal, gamma, weibull, exponential, pareto, lomax, loglogistic, burr,
        inverse_gamma, inverse_gaussian, student_t, laplace, logistic, gumbel, gev, normal_mixture,
        lognormal_mixture, polynomial, and any that you registered. Fractions add beta,
        logit_normal and beta_mixture; counts add poisson, negative_binomial and their
        zero_inflated_ forms.
        With a threshold they are generalised_pareto and exponential_tail.
    criterion
        ``"loo"`` or ``"waic"``.
    priors
        Priors by family, each as `Distribution` takes them.
    support
        The column's range: ``"real"``, ``"positive"``, ``"fraction"`` or ``"counts"``. By default
        it follows from the unit and the values. Every family is cut off at its ends.
    upper, rounding, censored_below, censored_above, censored, truncated_below, truncated_above
        How the values were recorded; see `Distribution`.
    threshold
        Fit only the tail above this value.
    independent
        By default, values that clearly follow one another count as fewer. True turns that off.
    sampler, draws, chains
        As for `fit`. The default sampler compiles nothing.
    random_seed
        Makes the result repeatable, with or without an executor.
    executor
        Fits the built-in families side by side.
    progressbar
        Whether long work shows a bar. By default it does in terminals and notebooks.

    Examples
    --------
    >>> import numpy as np
    >>> data = {"life [h]": np.random.default_rng(3).gamma(3, 2, 300)}
    >>> found = select_distribution(data, "life", families=["normal", "gamma"], random_seed=1)
    >>> found.best, found.adequate
    ('gamma', True)
    """
    check_choice("criterion", criterion, CRITERIA)
    check_choice("sampler", sampler, ("auto", "population", "nuts"))
    draws, chains = options.whole("draws", draws), options.whole("chains", chains)
    task = partial(_fit_and_score, criterion=criterion, sampler=sampler, draws=draws, chains=chains)
    names = options.names("families", families)
    if families is not None and not names:
        raise BayesdaError("families is empty. Name at least one, or leave it out to try all.")
    common = Distribution(
        column,
        "normal",
        support=support,
        upper=upper,
        rounding=rounding,
        censored_below=censored_below,
        censored_above=censored_above,
        censored=censored,
        truncated_below=truncated_below,
        truncated_above=truncated_above,
        threshold=threshold,
        independent=independent,
    )
    named = {family_named(name).support for name in names or ()}
    sample = common.sample(read(data), sorted(named & {"counts", "fraction"}))
    weighed, shared = common.weighed(sample)
    unsuited = dict.fromkeys(names, "") if names else default_families(sample)
    rng, names = generator(random_seed), tuple(unsuited)
    if not isinstance(priors := priors or {}, Mapping) or set(priors) - set(names):
        raise BayesdaError(
            "priors must be a dict by family, for families that are tried, as in "
            "{'gamma': {'shape': {'dist': 'Gamma', 'alpha': 3, 'beta': 1}}}."
        )
    models = {}
    for name in names:
        model = replace(common, family=name, priors=priors.get(name))
        own = model.own_support == sample.support
        models[name] = replace(model, support=None) if own else model
    problems = {
        name: replace(model, independent=weighed.independent).on(sample)
        for name, model in models.items()
    }
    for problem in problems.values():
        problem.notes = tuple(shared)
    excluded = {
        name: reason for name, p in problems.items() if (reason := p.ruled_out() or unsuited[name])
    }
    with working("Fitting families", progressbar):
        if families is None:
            left = {name: problems[name] for name in names if name not in excluded}
            excluded |= dict.fromkeys(
                hopeless(left, rng), "Well behind at a first look, and slow to fit."
            )
        fits, scores = {}, {}
        # Another process would not know a registered family, so those are fitted here.
        for built_in in (True, False):
            batch = [n for n in names if n not in excluded and (n in BUILT_IN) == built_in]
            work = [(models[name], problems[name]) for name in batch]
            outcomes = map_seeded(task, work, rng, executor if built_in else None)
            for name, outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, str):
                    excluded[name] = outcome
                else:
                    fits[name], scores[name] = outcome
        if not fits:
            reasons = " ".join(f"{name}: {reason}" for name, reason in excluded.items())
            raise BayesdaError(f"None of the families could be fitted. {reasons}")
        notes = _refit_contenders(fits, scores) if criterion == "loo" else []
        top = max(score.elpd for score in scores.values())
        behind = {name: fits[name].problem.weight * (top - scores[name].elpd) for name in fits}
        close = {name: fits[name] for name in fits if behind[name] < _DECISIVE}
        weights = dict.fromkeys(fits, 0.0) | _weights(close, scores, sample)
        ranked = rank(fits, criterion, scores=scores, weights=weights)
        slight = _SLIGHT * max(weights.values())
        tied = tuple(
            name for name in ranked.tied if behind[name] < _SMALL_GAP or weights[name] > slight
        )
        by_size = sorted(tied, key=lambda name: _complexity(problem_of(fits[name])))
        best = next((name for name in by_size if adequacy_of(fits[name]).adequate), by_size[0])
    notes = [*recording_notes(sample), *shared, *ranked.notes, *notes]
    return DistributionSelection(
        ranked.table, best, fits, ranked.criterion, tied, tuple(notes), excluded
    )


def _complexity(problem: DistributionProblem) -> tuple[bool, int]:
    """Return a key that puts families for counts first, then those of fewest parameters."""
    return problem.family.support != "counts", sum(not p.derived for p in problem.parameters)


def _fit_and_score(
    work: tuple[Distribution, DistributionProblem],
    rng: np.random.Generator,
    criterion: str,
    **sampling: Any,
) -> tuple[Fit, Any] | str:
    """Return a family's fit and its score before any refits, or the reason why there is none."""
    model, problem = work
    try:
        fit = fit_problem(problem, rng, model=model, **sampling)
        score = criteria.loo(fit, refit=False) if criterion == "loo" else fit.waic()
    except (ValueError, ArithmeticError) as error:
        return f"It could not be fitted: {error}"
    if (tie := _spiked_tie(fit)) is not None:
        return f"It collapses onto the repeated value {problem.recording.show(tie)}."
    if len(lost := np.flatnonzero(~np.isfinite(score.elpd_i.to_numpy()))):
        return f"It gives no probability to {fit.data.describe_rows(lost)}."
    return fit, _slim(score)


def _slim(score: Any) -> Any:
    """Return a score with only what ranking needs, which ArviZ copies for every family."""
    kept = {"elpd_i": score.elpd_i.drop_vars("row")}
    if score.pareto_k is not None:
        kept |= {"pareto_k": score.pareto_k.drop_vars("row").astype("float32"), "p_loo_i": None}
    return replace(score, **kept)


def _spiked_tie(fit: Fit) -> float | None:
    """Return the commonest value, if the fit has turned into a spike on it."""
    sample = problem_of(fit).recording
    values, counts = sample.readings
    counts = np.where(np.isin(values, [sample.place(s) for s in sample.piles]), 0, counts)
    if counts.max(initial=0) <= 1 or len(values) == 1:
        return None
    tie = values[counts.argmax()]
    reach = np.abs(values - tie)[values != tie].min() / 100
    if sample.step:  # Only a mixture can spend a whole component on a pile in one step.
        beside = counts[np.abs(values - tie) < 3.5 * sample.step * sample.unit.scale]
        sharp = counts.max() > max(_PILE * (beside.sum() - counts.max()), 10)
        if not (sharp and "weight" in problem_of(fit).family.free):
            return None
        reach = sample.step * sample.unit.scale / 2
    survival = Curves([(fit, 1.0)], 50).evaluate("logsf", np.array([tie - reach, tie + reach]))
    return tie if -np.diff(survival).mean() > counts.max() / len(sample.points) / 4 else None


def _refit_contenders(fits: Mapping[str, Fit], scores: dict[str, Any]) -> list[str]:
    """Correct the scores that matter by refits, from the top down, and return notes on the rest.

    Importance sampling errs on the hopeful side, so a family that it leaves far behind stays so,
    and one that is behind a simpler family cannot become the best.
    """
    top: Any = None
    notes, simplest = [], np.inf
    for name in sorted(scores, key=lambda name: -scores[name].elpd):
        if (size := len(problem_of(fits[name]).family.free)) > simplest and scores[
            name
        ].elpd < top.elpd:
            continue
        if top is not None:
            gaps = top.elpd_i.to_numpy() - scores[name].elpd_i.to_numpy()
            if gaps.sum() > np.clip(2 * np.sqrt(len(gaps) * gaps.var()), _IN_REACH, _DECISIVE):
                continue
        if scores[name].warning:
            with warnings.catch_warnings(action="ignore", category=BayesdaWarning):
                scores[name] = _slim(fits[name].loo())
        if scores[name].warning:
            notes.append(f"The score of {name} is too hopeful: single rows sway its fit.")
        if top is None or scores[name].elpd > top.elpd:
            top, simplest = scores[name], size
    return notes


def _weights(
    fits: Mapping[str, Fit], scores: Mapping[str, Any], sample: Sample
) -> dict[str, float]:
    """Stack some fits. Where NUTS has left one without an evidence, their scores stand in."""
    evidence = [log for fit in fits.values() if (log := fit.draws.log_evidence) is not None]
    if len(evidence) < len(fits):
        evidence = [scores[name].elpd for name in fits]
    order = np.lexsort((sample.points, sample.sides))
    by_row = [fits[name].problem.weight * scores[name].elpd_i.to_numpy() for name in fits]
    return dict(zip(fits, stack(by_row, evidence, order), strict=True))
