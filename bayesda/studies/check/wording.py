"""A dimension check in words."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from bayesda.graph.blocks import working
from bayesda.results.prediction import rows_in_band
from bayesda.results.summary import evidence_for, paragraphs
from bayesda.studies.check.findings import Findings
from bayesda.studies.check.missing import PLACEHOLDER, UNLISTED

_MOST_SHOWN, _LEAST_SHOWN, _NOTABLE = 3, 0.03, 0.1


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _owner(check: Findings, term: int) -> str:
    spec = check.problem.spec
    return "the law" if spec.size == 1 else f"{spec.axis} {term}"


def _power(row: Any) -> str:
    return f"to the power {Fraction(row.power).limit_denominator(10)}"


def _likeliest(row: Any) -> str:
    first, *others = row.name.split(", or ")
    return f"{first} ({'or another of dimension ' if others else ''}{row.dimension})"


def finding(check: Findings) -> str:
    """Return the verdict and its reason, in a sentence."""
    start = f"Dimension check: {check.verdict}"
    if check.verdict == "violated":
        lacks = "; ".join(
            f"{_owner(check, row.term)} lacks a quantity, "
            + (
                "which is not identified"
                if row.name == UNLISTED
                else f"most likely {_likeliest(row)} {_power(row)}"
            )
            for row in check.missing.drop_duplicates("term").itertuples()
        )
        return f"{start}, as {lacks}."
    if check.offset is None:
        if not check.law.space.bases:
            return f"{start}, as every column is dimensionless and the units rule nothing out."
        return (
            f"{start}, as any exponents that these data could show also fit the units, so the "
            "constraint is an assumption here."
        )
    if check.doubt == "sampler":
        return f"{start}, as the free fit did not converge; a simpler model may settle it."
    if check.doubt == "errors":
        named = " and ".join(f"{error:.0%} in {name}" for name, error in check.errors.items())
        return (
            f"{start}, as the free exponents miss the units by {check.offset[0]:.2g}, but an error "
            f"of about {named} would explain that. If there is one, give it in `errors`."
        )
    if check.doubt == "missed":
        return (
            f"{start}, as the data reject the exact constraint, and miss it by about "
            f"{check.offset[0]:.2g}, yet may lie within the tolerance; more rows would tell."
        )
    tested, bound = _count(check.testable, "testable constraint"), f"{check.offset[1]:.2g}"
    if check.beside_curve:
        tested += ", allowing for a curve in the Pi groups"
    if check.verdict == "consistent":
        return (
            f"{start}, as the free exponents lie within {bound} of what the units allow ({tested})."
        )
    fewer = "fewer terms, " if check.law.count > 1 else ""
    return (
        f"{start}, as the free exponents could meet the units or miss them by {bound} ({tested}); "
        f"{fewer}more rows or wider ranges would tell."
    )


def _added(check: Findings) -> dict[str, str]:
    likeliest = check.missing.drop_duplicates("term")["constants"]
    return {name: text for each in likeliest for name, text in each.items()}


def remedy(check: Findings, command_line: bool) -> str | None:
    """Return the argument or the options that add each term's likeliest missing quantity."""
    if not (constants := _added(check)):
        return None
    if command_line:
        return " ".join(f'--constant "{name}={text}"' for name, text in constants.items())
    return f"constants={constants!r}"


@working("Writing the report")
def report(check: Findings, command_line: bool, detailed: bool) -> str:
    """Return the finding, what is missing, and the figures behind the verdict."""
    sections = [[finding(check)]]
    if check.verdict == "violated":
        sections.append([*_candidates(check), *_advice(check, command_line)])
    if check.verdict != "untestable":
        sections.append([*_gap(check), *_tests(check), *_predictive(check, detailed)])
    if detailed:
        sections.append([str(check.comparison)])
    return "\n\n".join(paragraphs(lines) for lines in sections)


def _candidates(check: Findings) -> list[str]:
    lines = []
    for term, rows in check.missing.groupby("term"):
        if rows["name"].iloc[0] == UNLISTED:
            continue
        lines.append(
            f"What {_owner(check, term)} may lack (sizes are for a numerical factor of 1):"
        )
        shown = rows.head(_MOST_SHOWN)
        shown = shown[shown["probability"] >= _LEAST_SHOWN * shown["probability"].max()]
        rest = rows[_MOST_SHOWN:]
        shown = pd.concat([shown, rest[rest["probability"] > _NOTABLE]])
        for _, tied in shown.groupby("tie"):
            for place, row in enumerate(tied.itertuples()):
                size = "" if np.isnan(row.value) else f", of size {row.value:.3g} {row.unit}"
                if np.isfinite(row.factor):
                    size = f"; its known value leaves a factor of {row.factor:.3g}"
                same = "or, with the same exponents, " if place else ""
                lines.append(f"  {row.probability:4.0%}  {same}{row.name}")
                if row.name != UNLISTED:
                    lines.append(f"        {row.dimension} {_power(row)}{size}")
    return lines


def _advice(check: Findings, command_line: bool) -> list[str]:
    problem, text = check.problem, remedy(check, command_line) or ""
    fill = f", with your own number for {PLACEHOLDER}" if PLACEHOLDER in text else ""
    listed = (
        " and list it among the predictors"
        if check.fits.variants.model.predictors and not command_line
        else ""
    )
    how = "add this" if command_line else "pass this to read()"
    lines = [f"To try the likeliest{fill}, {how}{listed}:", f"  {text}"]
    if (check.missing.drop_duplicates("term")["name"] == UNLISTED).any():
        lines = [
            "No known quantity of a plausible size clearly matches the exponents. Several may be "
            "missing, such as a fluid's properties: add those that you know."
        ]
    else:
        lines.append(
            "The names hold if what is missing is constant, and the headers' units are right."
        )
    table = problem.table
    given = [n for n in (problem.response, *check.law.predictors) if n not in table.recipes]
    if bare := [n for n in given if not table.units[n].text]:
        lines.append(f"Taken as dimensionless, having no unit: {', '.join(bare)}.")
    wanted = [table.parse_unit(text.split(" ", 1)[1]).dimension for text in _added(check).values()]
    used = (problem.response, *check.law.features, *(problem.spec.errors or {}).values())
    if unused := [n for n, u in table.units.items() if u.dimension in wanted and n not in used]:
        lines.append(f"Already in the data with such a dimension, but unused: {', '.join(unused)}.")
    return lines


def _gap(check: Findings) -> list[str]:
    lines = []
    if not check.reachable:
        pinned = ", with these exponents pinned," if check.problem.spec.fixed else ""
        lines.append(
            f"No product of the predictors{pinned} has the dimension of "
            f"{check.problem.response!r}, so only the free law can be fitted."
        )
    elif check.fits.refusal:
        lines.append(f"There is no constrained fit to compare. {check.fits.refusal}")
    gap = check.gap[check.gap["identified"]]
    parts = [
        f"{f'{name[1]}[{name[0]}]' if isinstance(name, tuple) else name} "
        + (f"{mean:.3g} ± {sd:.2g}" if sd > 1e-9 else f"{round(mean, 8) + 0.0:.3g}")
        for name, mean, sd in zip(gap.index, gap["mean"], gap["sd"], strict=True)
    ]
    if parts:
        lines.append(
            f"With free exponents, the coefficient is left with these dimensions, which are 0 if "
            f"the law obeys its units: {', '.join(parts)}."
        )
    return lines


def _tests(check: Findings) -> list[str]:
    lines = []
    if (log := check.log_bayes_factor) is not None:
        lines.append(evidence_for(log, "the law obeys its units exactly", "its exponents are free"))
    if (ratio := check.likelihood_ratio) is not None and check.offset is not None:
        p_value = "p < 1e-12" if ratio.p_value < 1e-12 else f"p = {ratio.p_value:.2g}"
        lines.append(
            f"Chance alone gives so large a miss of the units with {p_value} (likelihood ratio "
            f"{ratio.statistic:.3g} on {ratio.df} df)."
        )
        if check.swayed:
            lines.append(
                "That test is by least squares, which outliers sway. The free fit allows for them, "
                "and finds no clear miss."
            )
        if check.verdict == "consistent" and check.rejected:
            lines.append(
                f"The exact constraint is rejected, but the exponents miss it by only "
                f"{check.offset[0]:.2g}, which is not clearly more than the tolerance."
            )
    return lines


def _predictive(check: Findings, detailed: bool) -> list[str]:
    lines, shape = [], check.shape
    if detailed:
        rows = check.fits["free"].residuals()
        covered = rows_in_band(rows)
        outliers = _count(len(check.fits["free"].outliers()), "outlier")
        lines.append(
            f"The free law's 95% band covers {covered} of {len(rows)} rows, with {outliers}."
        )
    if shape is not None and shape.curved:
        lines.append(
            f"The free law's residuals are curved: a bend would cut their scatter by "
            f"{1 - shape.scatter:.0%}. The verdict allows for any bend that the units do."
        )
    elif shape is not None:
        lines.append("The free law's residuals show no clear curvature.")
    return lines
