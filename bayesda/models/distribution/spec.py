"""The specification of one column's distribution."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self, cast

import numpy as np

from bayesda.data.table import Table
from bayesda.data.units import parse_quantity
from bayesda.errors import BayesdaError, check_choice
from bayesda.graph.arrays import Arrays
from bayesda.models import options
from bayesda.models.base import ModelSpec
from bayesda.models.dependence import check_independent, series_sharing, weight_of
from bayesda.models.distribution.catalogue import PILES
from bayesda.models.distribution.problem import DistributionProblem
from bayesda.models.distribution.register import family_named
from bayesda.models.distribution.sample import SUPPORTS, Sample, find_support, outside
from bayesda.models.priors import PriorMap, check_priors
from bayesda.models.recording import Limit, Recording, limit, needed_flags, record

_LIMITS = ("censored_below", "censored_above", "truncated_below", "truncated_above", "threshold")
_LEAST_VALUES, _LEAST_INDEPENDENT = 3, 5


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(ModelSpec):
    """The values of one column, from a named family.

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
    support
        The column's range, at which the family is cut off: ``"real"``, ``"positive"``,
        ``"fraction"`` (0 to 100%) or ``"counts"``; or ``"auto"``, from the unit and the values.
        By default it is the family's own. Values that pile up at an end get a share of their own.
    upper
        A column of upper ends: each value lies above its entry in `column`, and at most here.
        A gap in either leaves that end open, and equal ends are an exact value.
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
    independent
        As for `PowerLaw`: by default, values that clearly follow one another count as fewer.

    Steps and limits are numbers in the column's unit, or quantities such as ``"25 ms"``. A limit
    of censoring or truncation that differs by row is the name of its column.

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
    support: str | None = None
    upper: str | None = None
    rounding: Limit = "auto"
    censored_below: Limit = None
    censored_above: Limit = None
    censored: str | None = None
    truncated_below: Limit = None
    truncated_above: Limit = None
    threshold: Limit = None
    independent: bool | float | str = "auto"

    def __post_init__(self) -> None:
        options.name("column", self.column)
        family = family_named(self.family)
        self._store(priors=check_priors(self.priors, dict.fromkeys([*family.free, *PILES])))
        self._store(**{name: _plain(name, getattr(self, name)) for name in _LIMITS})
        self._store(independent=check_independent(self.independent))
        for option in ("censored", "upper"):
            if getattr(self, option) is not None:
                options.name(option, getattr(self, option))
        if self.support is not None:
            check_choice("support", self.support, ("auto", *SUPPORTS))
        if not (isinstance(self.rounding, str) and self.rounding == "auto"):
            self._store(rounding=_plain("rounding", self.rounding))
            if str(self.rounding).startswith("-"):
                raise BayesdaError(f"rounding must be a step above zero, not {self.rounding!r}.")
        if family.support == "tail" and self.threshold is None:
            raise BayesdaError(
                f"{self.family!r} describes a tail. Say where it starts: threshold=."
            )

    @property
    def own_support(self) -> str:
        """The range of the family itself."""
        support = family_named(self.family).support
        return "real" if support == "tail" else support

    def sample(self, table: Table, suggested: Iterable[str] = ()) -> Sample:
        """Return the column's complete rows, as they were recorded.

        An automatic `support` is the first of those `suggested` that holds the values, if any does.
        """
        needed = [self.column, *needed_flags(table, self.censored)]
        if self.upper is None:
            table = table.complete(needed)
        else:  # One end is enough.
            ends = np.isfinite([table.bounds(self.column)[0], table.si(self.upper)])
            columns = {**table.columns, self.column: np.where(ends.any(axis=0), 0.0, np.nan)}
            kept = replace(table, columns=columns).complete(needed)
            table = table.take(np.isin(table.rows, kept.rows))
        support = self.support or self.own_support
        if support == "auto":
            plain = self._record(table, counts=False, rounding="auto")
            holding = (name for name in suggested if not outside(plain, name)[0].any())
            support = next(holding, None) or find_support(plain)
        sample = self._sample(table, support)
        if self.support and (wrong := outside(sample, support))[0].any():
            raise BayesdaError(
                f"support={support!r} cannot hold {self.column!r}, which is {wrong[1]} at "
                f"{table.describe_rows(wrong[0])}. Correct those rows, or choose another support."
            )
        telling = ((sample.sides == 0) | (self.upper is not None)) & ~sample.piled
        values = sample.points[telling]
        if len(values) < _LEAST_VALUES:
            kept_out = "" if telling.all() else " that are neither censored, cut off nor in a pile"
            raise BayesdaError(
                f"{self.column!r} has {len(values)} values{kept_out}, and a distribution needs at "
                f"least {_LEAST_VALUES}. Add rows, or move the limits."
            )
        if np.ptp(values) <= 1e-12 * np.abs(values).max():
            apart = " apart from its zeros" if -1 in sample.piles else ""
            raise BayesdaError(
                f"{self.column!r} is constant{apart}, so it has no distribution to fit. "
                "Check the column."
            )
        return sample

    def _record(self, table: Table, *, counts: bool, rounding: Limit) -> Recording:
        named = {name: getattr(self, name) for name in ("upper", "censored", *_LIMITS[:-1])}
        return record(table, self.column, **named, rounding=rounding, counts=counts)

    def _sample(self, table: Table, support: str, piles: tuple[int, ...] | None = None) -> Sample:
        recording = self._record(table, counts=support == "counts", rounding=self.rounding)
        threshold = limit(table, self.column, "threshold", self.threshold, -np.inf)
        if np.ndim(threshold):
            raise BayesdaError("threshold must be one value for all rows, not a column.")
        return Sample.of(recording, support, threshold, piles)

    def on(self, sample: Sample, inputs: Arrays | None = None) -> DistributionProblem:
        """Bind the model to a sample made with the same options, writing in what was found."""
        support = None if sample.support == self.own_support else sample.support
        settled = replace(self, rounding=sample.step or None, support=support)
        problem = DistributionProblem(
            settled, family_named(self.family), self.priors, sample, inputs
        )
        problem.weight = weight_of(self.independent)
        return problem

    def weighed(self, sample: Sample) -> tuple[Self, list[str]]:
        """Return the model with `independent` settled, and a note if rows count for less."""
        if self.independent not in ("auto", False):
            return self, []
        least = _LEAST_INDEPENDENT / (np.sum(sample.sides == 0) or len(sample.points))
        if sharing := series_sharing(sample.points, least, presumed=not self.independent):
            return replace(self, independent=sharing.weight), [sharing.sentence(len(sample.points))]
        return replace(self, independent=True), []

    def settle(self, table: Table) -> tuple[Self, Table, list[str]]:
        spec, notes = self.weighed(sample := self.sample(table))
        problem = spec.on(sample)
        if reason := problem.ruled_out():
            raise BayesdaError(f"The family {self.family!r} is ruled out. {reason} Choose another.")
        return cast(Self, problem.spec), problem.table, notes

    def bind(self, table: Table, inputs: Arrays | None = None) -> DistributionProblem:
        piles = None
        if inputs is not None and self.own_support != "counts":
            piles = tuple(side for side, name in ((-1, "zeros"), (1, "fulls")) if name in inputs)
        return self.on(self._sample(table, self.support or self.own_support, piles), inputs)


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
