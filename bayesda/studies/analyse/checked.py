"""Fit a power-law model under the constraint that the dimension check leaves standing."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from bayesda.data.table import Table
from bayesda.errors import BayesdaError, check_choice
from bayesda.inference.sampling import SAMPLERS
from bayesda.models import options
from bayesda.models.specs.laws import LawSpec
from bayesda.results.fit import Fit
from bayesda.results.fitting import Seed, fit_problem, generator
from bayesda.results.law.terms import law_of
from bayesda.studies.check.verdict import DimensionCheck, check_dimensions
from bayesda.studies.compare import Comparison
from bayesda.studies.terms import compare_terms


class Checked(NamedTuple):
    """The fit to lead with, its dimension check, and the ranking of its numbers of terms."""

    fit: Fit
    check: DimensionCheck | None = None
    terms: Comparison | None = None


def fit_checked(
    model: LawSpec,
    table: Table,
    *,
    check: bool = True,
    insist: bool = False,
    search: Mapping[str, Any] | None = None,
    random_seed: Seed = None,
    **sampling: Any,
) -> Checked:
    """Fit a model, and free it if the data violate its constraint, unless told to `insist`.

    `search` holds options of `compare_terms`, which then chooses the number of terms. Warning of
    the fit's `problems` is left to the caller, who may yet find a better one.
    """
    check_choice("sampler", sampling["sampler"], SAMPLERS)
    sampling |= {name: options.whole(name, sampling[name]) for name in ("draws", "chains")}
    rng = generator(random_seed)
    seeded: dict[str, Any] = sampling | {"random_seed": rng}

    def attempt(model: LawSpec, check: bool = check) -> Checked:
        terms = compare_terms(model, table, **search, **seeded) if search else None
        chosen = (
            terms.fits[terms.best]
            if terms
            else fit_problem(model.prepare(table), rng, model=model, **sampling)
        )
        return Checked(chosen, check_dimensions(chosen, **seeded) if check else None, terms)

    if insist or not check:
        return attempt(model)
    if not search:
        found = check_dimensions(model, table, **seeded)
        chosen = found.fit
        wanted = replace(model, constraint=law_of(chosen).constraint)
        # The check does not wait for NUTS on a sum, and sets aside priors on the constraint.
        hurried = model.size > 1 and chosen.sampler == "population" and not chosen.draws.converged
        if (hurried and sampling["sampler"] == "auto") or chosen.model != wanted:
            chosen = attempt(wanted, check=False).fit
        return Checked(chosen, found)
    # Terms counted under a violated constraint would only be mending it, so count them again.
    try:
        with warnings.catch_warnings(record=True) as said:
            first = attempt(model)
    except BayesdaError:  # If the constraint is not the cause, the free fit fails too.
        first = None
    if first is None or (first.check and first.check.is_missed):
        return attempt(replace(model, constraint="free"))
    for warning in said:
        warnings.warn(warning.message, stacklevel=1)
    return first
