"""The specification of one column's distribution."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from bayesda.data.table import Table
from bayesda.data.units import parse_quantity
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays
from bayesda.models import options
from bayesda.models.base import ModelSpec
from bayesda.models.distribution.catalogue import family_named
from bayesda.models.distribution.problem import DistributionProblem
from bayesda.models.distribution.recording import Recording
from bayesda.models.priors import PriorMap, check_priors

type Limit = float | str | None

_LIMITS = ("censored_below", "censored_above", "truncated_below", "truncated_above", "threshold")
_LEAST_VALUES = 3


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(ModelSpec):
    """Independent values of one column, from a named family.

    An exact value contributes its density. A rounded one contributes ``F(y + h/2) - F(y - h/2)``
    over the step ``h``, and a censored one the probability of its side of the limit. Truncation
    divides each by the probability of the range that could be seen.

    Parameters
    ----------
    column
        The column. Cells written as ``<0.6`` or ``>5`` are censored there.
    family
        A family's name, such as ``"weibull"``; see `select_distribution` and `register_family`.
    priors
        Priors by parameter, in the column's unit, as ``{"shape": {"dist": "Gamma", ...}}``. The
        defaults are weak, and scale with the data.
    rounding
        The step that values were rounded to. ``"auto"`` finds it from tied values, and ``None``
        or 0 takes ties as exact.
    censored_below, censored_above
        A value at or beyond such a limit is only known to lie beyond it.
    censored
        A column that is 1 where the value is only a lower limit, as for a unit still running.
    truncated_below, truncated_above
        Values beyond such a limit were never recorded.
    threshold
        Fit the tail above this value, and only count the rest. The families
        ``"generalised_pareto"`` and ``"exponential_tail"`` need one.

    Steps and limits are numbers in the column's unit, or quantities such as ``"25 ms"``.

    Examples
    --------
    >>> import bayesda as bd
    >>> fit = bd.fit(bd.Distribution("volume", "lognormal"), bd.example("trees"), random_seed=1)
    >>> round(float(fit.variables["sigma"].mean()), 1)
    0.5
    """

    column: str
    family: str
    _: KW_ONLY
    priors: PriorMap | None = None
    rounding: Limit = "auto"
    censored_below: Limit = None
    censored_above: Limit = None
    censored: str | None = None
    truncated_below: Limit = None
    truncated_above: Limit = None
    threshold: Limit = None

    def __post_init__(self) -> None:
        options.name("column", self.column)
        family = family_named(self.family)
        self._store(priors=check_priors(self.priors, family.free))
        self._store(**{name: _plain(name, getattr(self, name)) for name in _LIMITS})
        if self.censored is not None:
            options.name("censored", self.censored)
        if not (isinstance(self.rounding, str) and self.rounding == "auto"):
            self._store(rounding=_plain("rounding", self.rounding))
            if str(self.rounding).startswith("-"):
                raise BayesdaError(f"rounding must be a step above zero, not {self.rounding!r}.")
        if family.support == "tail" and self.threshold is None:
            raise BayesdaError(
                f"{self.family!r} describes a tail. Say where it starts: threshold=."
            )

    def record(self, table: Table) -> Recording:
        """Return the column's complete rows, as they were recorded."""
        table = table.complete([self.column, *filter(None, [self.censored])])
        recording = Recording(self, table)
        measured = recording.points[recording.sides == 0]
        if len(measured) < _LEAST_VALUES:
            kept = "" if len(measured) == len(table) else " that are neither censored nor cut off"
            raise BayesdaError(
                f"{self.column!r} has {len(measured)} values{kept}, and a distribution needs at "
                f"least {_LEAST_VALUES}. Add rows, or move the limits."
            )
        if np.ptp(measured) <= 1e-12 * np.abs(measured).max():
            raise BayesdaError(
                f"{self.column!r} is constant, so it has no distribution to fit. Check the column."
            )
        return recording

    def on(self, recording: Recording) -> DistributionProblem:
        """Bind the model to a recording made with the same options."""
        return DistributionProblem(replace(self, rounding=recording.step or None), recording)

    def settle(self, table: Table) -> tuple[Self, Table, list[str]]:
        problem = self.on(self.record(table))
        if reason := problem.ruled_out():
            raise BayesdaError(f"The family {self.family!r} is ruled out. {reason} Choose another.")
        return replace(self, rounding=problem.spec.rounding), problem.table, []

    def bind(self, table: Table, inputs: Arrays | None = None) -> DistributionProblem:
        return DistributionProblem(self, Recording(self, table), inputs)


def _plain(option: str, value: Any) -> Limit:
    """Return a number, or a quantity as text, so that it saves as JSON."""
    if value is None:
        return None
    if isinstance(value, str):
        return value.strip()
    if hasattr(value, "magnitude"):
        number, unit = parse_quantity(value)
        return f"{number!r} {unit.text}"
    return options.number(option, value)
