"""The result of `select_distribution`."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from bayesda.models.base import ModelSpec
from bayesda.results.distribution.adequacy import Adequacy
from bayesda.results.distribution.curves import Curves, problem_of
from bayesda.results.distribution.description import adequacy_of, quantile_lines, usual_quantiles
from bayesda.results.fit import Fit
from bayesda.results.summary import jsonable, paragraphs
from bayesda.studies.compare import Comparison

# Stacking favours a fixed tail until the data refute it. So intervals also hold those of the
# families that estimate their tail's index, unless they are this far behind.
_FREE_TAILED = ("gev", "generalised_pareto", "student_t", "burr")
_PLAUSIBLE = 4.0


@dataclass(frozen=True, repr=False, eq=False)
class DistributionSelection(Comparison):
    """Families of one column, ranked, with an absolute check of the best.

    It is a `Comparison` keyed by family. `quantile`, `exceedance` and `bands` come from the stack.

    Attributes
    ----------
    excluded : dict
        The reason, by family, why each of those not in the table could not be fitted.
    """

    excluded: dict[str, str] = field(default_factory=dict)

    @property
    def fit(self) -> Fit:
        """The fit of the best family."""
        return self.fits[self.best]

    @property
    def model(self) -> ModelSpec:
        """The best family's specification: fit it to new data, without a new search."""
        return self.fit.model

    @property
    def check(self) -> Adequacy:
        """The posterior-predictive checks of the best family."""
        return adequacy_of(self.fit)

    @property
    def adequate(self) -> bool:
        """Whether the best family could have produced the data. If not, no tied one could."""
        return self.check.adequate

    @property
    def discrepancies(self) -> pd.DataFrame:
        """The best family's discrepancies from the data, with their p-values."""
        return self.check.discrepancies

    @cached_property
    def _curves(self) -> Curves:
        close = self.table.index[self.table["elpd_diff"] > -_PLAUSIBLE]
        rivals = [self.fits[name] for name in close if name in _FREE_TAILED]
        return Curves(
            self.weighted(), rivals=rivals, misfit="" if self.adequate else self.finding()
        )

    def quantile(self, p: Any, *, ci_prob: float = 0.95) -> pd.DataFrame:
        """Return stacked quantiles, with the columns of `FittedDistribution.quantile`."""
        return self._curves.quantile(p, ci_prob=ci_prob)

    def exceedance(self, x: Any, *, ci_prob: float = 0.95) -> pd.DataFrame:
        """Return stacked probabilities of a value above `x`, as `FittedDistribution` does."""
        return self._curves.exceedance(x, ci_prob=ci_prob)

    def bands(self, x: Any = None, *, ci_prob: float = 0.95) -> pd.DataFrame:
        """Return the stacked density and CDF with their bands, as `FittedDistribution` does."""
        return self._curves.bands(x, ci_prob=ci_prob)

    def finding(self) -> str:
        ranking = super().finding()
        if self.adequate:
            return f"{ranking} It passes the predictive checks."
        failures = "; ".join(self.check.failures)
        return f"None of these families fits. {ranking} But {failures}. {self.check.advice}".strip()

    @cached_property
    def _usual_quantiles(self) -> pd.DataFrame:
        return usual_quantiles(self._curves, problem_of(self.fit).recording, 0.95)

    def _parameters(self) -> dict[str, float]:
        shown = self.fit.description.parameters()
        return {name: float(pd.Series(draws).median()) for name, (draws, _) in shown.items()}

    def to_dict(self) -> dict[str, Any]:
        recording = problem_of(self.fit).recording
        facts = {
            "column": recording.column,
            "unit": recording.unit.text,
            "rows": len(recording.points),
            "parameters": self._parameters(),
            "quantiles": self._usual_quantiles.reset_index().to_dict("records"),
            "excluded": self.excluded,
        }
        return super().to_dict() | self.check.to_dict() | jsonable(facts)

    def __repr__(self) -> str:
        parameters = ", ".join(f"{name} {value:.4g}" for name, value in self._parameters().items())
        reasons: dict[str, list[str]] = {}
        for name, reason in self.excluded.items():
            reasons.setdefault(reason, []).append(name)
        sections = [
            [self.finding()],
            [
                f"{self.fit.description.title().removesuffix('.')}, with {parameters}.",
                *quantile_lines(self._usual_quantiles, 0.95),
            ],
            [self.ranking()],
            [f"Left out {', '.join(names)}. {reason}" for reason, names in reasons.items()],
        ]
        return "\n\n".join(paragraphs(lines) for lines in sections if lines)
