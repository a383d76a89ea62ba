"""One call from a real table to the best honest answer."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import fields
from functools import cached_property
from typing import Any

import pandas as pd

from bayesda.display.findings import report_on
from bayesda.display.report import Report
from bayesda.graph.blocks import working
from bayesda.models.specs.laws import PowerLaw
from bayesda.reading.read import read
from bayesda.results.fitting import Seed
from bayesda.results.summary import preformatted
from bayesda.results.writing import write_file
from bayesda.studies.analyse.outcome import Outcome, examine


class Analysis(Outcome):
    """What a table says about its response. `analyse` makes one, and it prints as a report.

    Attributes
    ----------
    fit : Fit
        The fit to predict with: the simplest that predicts as well as any.
    law : Fit
        The best fit that has a formula. It is `fit` unless a curve beats it.
    check : DimensionCheck
        Whether the data obey their units. If they do not, the fits are free of the constraint.
    comparison : Comparison
        The shapes that were tried, ranked.
    held_out : DataFrame
        The errors of `fit`, `law` and one power law on rows left out, as `validate` gives them.
    best, formula : str
        The shapes of `fit` and `law`: ``"power law"``, ``"sum"``, ``"difference"``, ``"blend"``,
        ``"switch"`` or ``"curve"``. `fits` has the fit of each shape that was tried.
    """

    def predict(
        self, new: Any, *, ci_prob: float = 0.95, kind: str = "observation"
    ) -> pd.DataFrame:
        """Predict new rows from `fit`. See `Fit.predict`."""
        return self.fit.predict(new, ci_prob=ci_prob, kind=kind)

    @cached_property
    def _report(self) -> Report:
        return report_on(self)

    def finding(self) -> str:
        """Return the outcome in a few sentences."""
        return self._report.finding

    def to_dict(self) -> dict[str, Any]:
        """Return the finding and the figures as JSON values."""
        return {"finding": self.finding()} | self._report.facts

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, with the plots."""
        page = self._report.page(f"{len(self.fit.data):,} rows", "bayesda.analyse")
        write_file(path, page.encode("utf-8", "backslashreplace"))

    def __repr__(self) -> str:
        return str(self._report)

    def _repr_html_(self) -> str:
        return preformatted(str(self))


def analyse(
    data: Any,
    response: str,
    predictors: Sequence[str] | None = None,
    *,
    group: str | None = None,
    errors: Mapping[str, str | float] | None = None,
    constraint: str | None = None,
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    random_seed: Seed = None,
    executor: Executor | None = None,
    progressbar: bool | None = None,
    **options: Any,
) -> Analysis:
    """Find the law that a table follows, check its dimensions, and say how well it predicts.

    It starts from one power law, and stops there unless the residuals bend. It then weighs a sum
    of power laws, a switch between two regimes and a smooth curve in the Pi groups, and takes the
    simplest that cross-validation cannot tell from the best.

    Parameters
    ----------
    data
        A `Table`, or any source that `read` takes.
    response, predictors, group, errors
        As for `PowerLaw`. A predictor with zeros or negative values enters as ``exp(slope * x)``,
        made dimensionless first if it has a unit.
    constraint
        By default ``"hard"``, or ``"free"`` if the data violate it. One that is given is kept.
    sampler, draws, chains, random_seed, progressbar
        As for `fit`.
    executor
        Fits the shapes side by side, with the same result.
    **options
        Other options of `PowerLaw`, such as `exclude` or `noise`, which every shape keeps.

    Examples
    --------
    >>> import bayesda as bd
    >>> found = bd.analyse(bd.example("trees"), "volume", random_seed=1)
    >>> found.best, found.check.verdict
    ('power law', 'consistent')
    """
    options |= {"group": group, "errors": errors, "constraint": constraint or "hard"}
    with working("Analysing", progressbar):
        outcome = examine(
            PowerLaw(response, predictors, **options),
            read(data),
            insist=constraint is not None,
            random_seed=random_seed,
            executor=executor,
            sampler=sampler,
            draws=draws,
            chains=chains,
        )
    return Analysis(**{field.name: getattr(outcome, field.name) for field in fields(outcome)})
