"""A fitted distribution in words, with its quantiles and its check."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from bayesda.models.distribution.sample import Sample
from bayesda.results.description import Description
from bayesda.results.distribution.adequacy import Adequacy, check
from bayesda.results.distribution.curves import Curves, problem_of
from bayesda.results.posterior import Posterior

_SHOWN = (0.01, 0.1, 0.5, 0.9, 0.99)
_SHOWN_IN_TAIL = (0.5, 0.1, 0.01)


class FittedDistribution(Curves):
    """One `Distribution` fit: its `quantile`, `exceedance` and `bands`, and its check.

    Examples
    --------
    >>> import bayesda as bd
    >>> fit = bd.fit(bd.Distribution("height", "normal"), bd.example("trees"), random_seed=1)
    >>> heights = bd.FittedDistribution(fit)
    >>> heights.adequate, heights.quantile(0.5)["median"].round().tolist()
    (True, [76.0])
    """

    def __init__(self, fit: Posterior) -> None:
        problem_of(fit)
        super().__init__([(fit, 1.0)], misfit=" ".join(DistributionDescription(fit).problems()))
        self.fit = fit

    @property
    def check(self) -> Adequacy:
        """The posterior-predictive checks."""
        return adequacy_of(self.fit)

    @property
    def adequate(self) -> bool:
        """Whether the fit passes every check."""
        return self.check.adequate

    def __repr__(self) -> str:
        return f"<FittedDistribution of {self.fit!r}>"


def adequacy_of(fit: Posterior) -> Adequacy:
    """Return a `Distribution` fit's checks, which are computed once."""
    return fit.remember("adequacy", lambda: check(fit))


class DistributionDescription(Description):
    """Describes a family's fit to one column."""

    has_band = False

    def __init__(self, fit: Posterior) -> None:
        super().__init__(fit)
        self.problem = problem_of(fit)

    def title(self) -> str:
        table = self.fit.data
        column = table.header(self.problem.response)
        return f"Distribution of {column}, from {len(table):,} rows: {self.problem.family.name}."

    def headline(self) -> list[str]:
        return recording_notes(self.problem.recording)

    def parameters(self) -> dict[str, tuple[np.ndarray, str]]:
        unit, shown = self.problem.recording.unit, {}
        measure = str(unit)
        if self.problem.positive and (unit.offset or unit.decibel):
            measure = f"{unit} above absolute zero" if unit.offset else f"multiples of 0 {unit}"
        for parameter in self.problem.parameters:
            remark = parameter.meaning
            if measure and parameter.kind in ("location", "scale", "log_location"):
                of = "of the value " if parameter.kind == "log_location" else ""
                remark += f", {of}in {measure}"
            if parameter.meaning:
                shown[parameter.name] = (self.fit.variables[parameter.name], remark)
        return shown

    def details(self, ci_prob: float) -> list[str]:
        table = usual_quantiles(FittedDistribution(self.fit), self.problem.recording, ci_prob)
        passed = [] if self.problems() else [adequacy_of(self.fit).finding()]
        return [*quantile_lines(table, ci_prob), *passed]

    def problems(self) -> list[str]:
        found = adequacy_of(self.fit)
        remedy = found.advice or "select_distribution tries other families."
        return [] if found.adequate else [f"{found.finding()} {remedy}"]

    def facts(self) -> dict[str, Any]:
        return {"family": self.problem.family.name, **adequacy_of(self.fit).to_dict()}


def recording_notes(sample: Sample) -> list[str]:
    """Say how the values were taken: their range, and any rounding, censoring or truncation."""
    notes, sides = [], sample.sides
    if sample.support != "real":
        zero = "absolute zero" if sample.unit.offset else "zero"
        taken = {
            "positive": f"never to be below {zero}",
            "fraction": f"to lie between 0 and {sample.show(sample.place(1))}",
            "counts": "to be counts",
        }
        notes.append(f"Values are taken {taken[sample.support]} (support={sample.support!r}).")
    for side in sample.piles if sample.support != "counts" else ():
        rows = np.sum(sample.piled & (sample.points == sample.place(side)))
        notes.append(
            f"Values of {sample.show(sample.place(side))} have a share of their own: "
            f"{rows:,} of the rows."
        )
    if sample.step and (sample.support, sample.step) != ("counts", 1):
        step = f"{sample.step:.6g} {sample.unit}".strip()
        notes.append(f"Values are taken as rounded to steps of {step}.")
    if np.isfinite(sample.threshold):
        sides = sides[sample.points > sample.threshold]
        notes.append(
            f"Only the {len(sides):,} values above {sample.show(sample.threshold)} shape the fit."
        )
    if between := np.sum(~sample.measured & (sample.sides == 0)):
        notes.append(f"Only known to lie within an interval: {between:,} of the rows.")
    for side, word, limit, own in (
        (-1, "below", sample.start, sample.terms.own_start),
        (1, "above", sample.end, sample.terms.own_end),
    ):
        if censored := np.sum(sides == side):
            notes.append(
                f"Censored, so only known to lie {word} a limit: {censored:,} of the rows."
            )
        if np.isfinite(limit):
            notes.append(f"Truncated {word} {sample.show(limit)}, as are the quantiles.")
        if own:
            notes.append(f"Truncated {word} each row's own limit; the quantiles are not truncated.")
    return notes


def usual_quantiles(curves: Curves, sample: Sample, ci_prob: float) -> pd.DataFrame:
    """Return the quantiles that a summary shows."""
    shares: Any = _SHOWN
    if np.isfinite(sample.threshold):
        tail = np.mean(sample.points > sample.threshold)
        shares = [1 - float(f"{tail * part:.1g}") for part in _SHOWN_IN_TAIL]
    return curves.plain_quantile(shares, ci_prob)


def quantile_lines(table: pd.DataFrame, ci_prob: float) -> list[str]:
    """Write a table of quantiles, each to the precision that its interval warrants."""
    unit = f" in {table.attrs['unit']}" if table.attrs["unit"] else ""
    lines = [f"Quantiles{unit}, with {100 * ci_prob:g}% intervals:"]
    for p, row in table.iterrows():
        width = (row["upper"] - row["lower"]) or np.inf
        digits = int(np.clip(np.log10(abs(row["median"]) / width + 1) + 2.7, 3, 10))
        median, lower, upper = (f"{row[name]:.{digits}g}" for name in ("median", "lower", "upper"))
        seen = f"rows above: {row['exceeded']:,.0f}, expected {row['expected']:,.1f}"
        if np.isnan(row["exceeded"]):
            seen = f"Kaplan-Meier {row['observed']:.{digits}g}"
            seen = "not seen directly" if np.isnan(row["observed"]) else seen
        lines.append(f"  {100 * p:>6g}%  {median} ({lower} to {upper}); {seen}")
    return lines
