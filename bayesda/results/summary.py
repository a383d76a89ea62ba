"""A fit in words and one table, ready for an engineering report."""

from __future__ import annotations

import html
import json
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesda.graph.arrays import count
from bayesda.graph.blocks import working
from bayesda.models import options
from bayesda.models.regression import Regression
from bayesda.results import prediction
from bayesda.results.description import Description
from bayesda.results.posterior import Posterior

_WORST = 3
_WIDTH = 100


class Summary(str):
    """A fit's summary. It is the text itself, and carries the figures behind it.

    Attributes
    ----------
    parameters : DataFrame
        Unrounded ``mean``, ``sd``, ``lower`` and ``upper`` of each parameter, and a ``remark``.
    """

    parameters: pd.DataFrame
    _facts: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as JSON values."""
        return jsonable(self._facts | {"parameters": self.parameters.to_dict("index")})

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return preformatted(self)


def preformatted(text: str) -> str:
    """Return text as HTML in which markup, and dollar signs in a notebook, stay text."""
    return f'<pre class="tex2jax_ignore" style="line-height:1.3">{html.escape(text)}</pre>'


def jsonable(value: Any) -> Any:
    """Return a value in plain JSON types, with None for whatever is not finite."""
    text = json.dumps(value, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    return json.loads(text, parse_constant=lambda _: None)


def paragraphs(lines: Iterable[str]) -> str:
    """Join lines, wrapping each long one with a hanging indent. Indented lines stay whole."""
    return "\n".join(
        line
        if line.startswith(" ") or "\n" in line
        else textwrap.fill(line, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for line in lines
    )


def indented(frame: pd.DataFrame) -> str:
    """Lay a table out under the sentence that introduces it."""
    room = {name: len(name) + 1 for name in frame}
    text = frame.rename_axis([None] * frame.index.nlevels).to_string(col_space=room)
    return "\n".join(f"  {line}".rstrip() for line in text.splitlines())


@working("Summarising")
def summarise(
    fit: Posterior,
    description: Description,
    problems: list[str],
    ci_prob: float,
    *,
    whole: bool = True,
) -> Summary:
    """Return a fit's summary. Unless it is to be `whole`, it omits the warnings and the law."""
    tail = options.tail(ci_prob)
    with np.errstate(all="ignore"):
        parameters = pd.DataFrame.from_dict(
            {
                label: (draws.mean(), draws.std(), *np.quantile(draws, [tail, 1 - tail]), remark)
                for label, (draws, remark) in description.parameters().items()
            },
            orient="index",
            columns=["mean", "sd", "lower", "upper", "remark"],
        )
    if units := description.units():
        parameters["unit"] = [units.get(label.partition("[")[0], "") for label in parameters.index]
    notes = [*fit.problem.notes, *fit.data.notes]
    facts = {
        "model": repr(fit.settled),
        "response": fit.problem.response,
        "unit": fit.data.units[fit.problem.response].text,
        "rows": len(fit.data),
        "ci_prob": ci_prob,
        "sampler": fit.sampler,
        "converged": fit.converged,
        "diagnostics": vars(fit.diagnostics),
        "log_evidence": fit.log_evidence,
        "warnings": problems,
        "notes": notes,
        **description.facts(),
    }
    accuracy = _accuracy(fit, facts) if description.has_band else []
    sampling = (
        f"Sampler: {fit.sampler}, {count(fit.draws.values)} draws; {fit.diagnostics}; "
        f"{'converged' if fit.converged else 'NOT converged'}."
    )
    sections = [
        [f"WARNING: {problem}" for problem in problems if whole],
        [description.title(), *(description.headline() if whole else ())],
        accuracy,
        [parameter_table(parameters, ci_prob)],
        description.details(ci_prob),
        [f"Note: {note}" for note in notes],
        [*(_worst_rows(fit) if description.has_band else ()), sampling],
    ]
    summary = Summary("\n\n".join(paragraphs(lines) for lines in sections if lines))
    summary.parameters, summary._facts = parameters, facts
    return summary


def evidence_for(log_factor: float, claim: str, rival: str) -> str:
    """Put a log Bayes factor for a claim, over its rival, into words (Kass and Raftery's scale)."""
    size = abs(log_factor)
    odds = f"{np.exp(size):.2g}" if size < 4 else f"{np.exp(min(size, 14)):,.0f}"
    odds = f"10^{size / np.log(10):.0f}" if size > 11.5 else odds
    strength = ("hardly any", "some", "strong", "very strong")[np.searchsorted([1, 3, 5], size)]
    winner, loser = (claim, rival) if log_factor > 0 else (rival, claim)
    return (
        f"There is {strength} evidence that {winner}. The data are {odds} times as likely that way "
        f"as if {loser} (the Bayes factor)."
    )


def parameter_table(parameters: pd.DataFrame, ci_prob: float) -> str:
    """Lay the parameters out, each to the precision that its uncertainty warrants."""
    lines = [("", "mean", "sd", f"{100 * ci_prob:g}% interval", "")]
    for label, (mean, sd, lower, upper, remark, *_) in parameters.iterrows():
        if sd <= 1e-12 * max(abs(mean), 1e-3 * (abs(mean) < 1e-14) * ("exponent" in str(label))):
            lines.append((str(label), f"{mean:.6g}" if abs(mean) > 1e-14 else "0", "", "", remark))
            continue
        size = max(abs(lower), abs(upper))
        digits = int(np.clip(np.nan_to_num(np.log10(size / sd)) + 2.3, 3, 8))
        interval = f"{lower:.{digits}g} to {upper:.{digits}g}"
        lines.append((str(label), f"{mean:.{digits}g}", f"{sd:.2g}", interval, remark))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        f"  {a:<{widths[0]}}  {b:>{widths[1]}}  {c:>{widths[2]}}  {d:>{widths[3]}}  {e}".rstrip()
        for a, b, c, d, e in lines
    )


def _error(fit: Posterior, observed: np.ndarray, median: np.ndarray) -> tuple[dict | None, str]:
    """Return the median and largest error in percent where that makes sense, and in words."""
    unit = fit.problem.unit
    if (fit.problem.rows["y"] > 0).all() and not (unit.offset or unit.decibel):
        usual, most = np.nanquantile(np.abs(observed / median - 1), [0.5, 1])
        words = f"median {_percent(usual)}, largest {_percent(most)}"
        return {"median": 100 * usual, "max": 100 * most}, words
    usual, most = (
        f"{miss:.3g} {unit}".strip() for miss in np.nanquantile(np.abs(observed - median), [0.5, 1])
    )
    return None, f"median {usual}, largest {most}"


def _law_alone(fit: Posterior) -> np.ndarray | None:
    """Return what a fit with groups predicts without their effects, in the response's unit."""
    problem = fit.problem
    if not isinstance(problem, Regression) or not problem.spec.groups:
        return None
    own = [name for effect in problem.effects.values() for name in effect.many[:1]]
    point = fit.central | {name: 0 * fit.central[name] for name in own}
    outputs = prediction.outputs_of(fit.target, point, fit.fitted_rows)
    return problem.unit.from_si(problem.predictive(outputs, None).draws[0])


def _accuracy(fit: Posterior, facts: dict[str, Any]) -> list[str]:
    """Return lines on the errors, the band and the outliers, and add their figures to `facts`."""
    rows, outliers = prediction.residuals(fit), prediction.outliers(fit)
    unit = fit.data.units[fit.problem.response]
    suffix = f" {unit}".rstrip()
    observed, median, lower, upper = (
        rows[["observed", "median", "lower", "upper"]].to_numpy(float).T
    )
    side = fit.data.bounds(fit.problem.response)[1]
    measured = np.where(side, np.nan, observed)
    percent, error = _error(fit, measured, median)
    band = f"±{np.nanmedian(upper - lower) / 2:.3g}{suffix}"
    if percent:
        reach = np.nanmedian([lower / median - 1, upper / median - 1], axis=1)
        facts["percent_error"], band = percent, f"-{_percent(-reach[0])} to +{_percent(reach[1])}"
    errors = [f"Error on the data: {error}."]
    if (alone := _law_alone(fit)) is not None:
        facts["equation_percent_error"], plain = _error(fit, measured, alone)
        by = " and ".join(fit.problem.spec.groups)
        errors = [
            f"Error on the data, allowing for each {by}: {error}.",
            f"Error of the equation alone: {plain}.",
        ]
    covered = prediction.rows_in_band(rows)
    facts |= {"rows_in_band": covered, "outliers": outliers.reset_index().to_dict("records")}
    lines = [
        *errors,
        f"The 95% band (typically {band}) covers {covered} of {len(rows)} rows "
        f"({covered / len(rows):.0%}).",
    ]
    if limits := np.count_nonzero(side):
        facts["censored_rows"] = limits
        lines.append(
            f"Limits: {limits:,} of the rows. They count in the fit but not in the errors, and as "
            "covered unless they rule the band out."
        )
    if len(outliers):
        named = fit.data.describe_rows(rows.index.isin(outliers.index))
        lines.append(f"Outliers, worth checking: {named}.")
    return lines


def _worst_rows(fit: Posterior) -> list[str]:
    rows, table, response = prediction.residuals(fit), fit.data, fit.problem.response
    order = np.argsort(-np.nan_to_num(np.abs(rows["score"].to_numpy())))
    lines, sides = ["Worst rows:"], table.bounds(response)[1]
    for i in order[: max(_WORST, min(len(prediction.outliers(fit)), 8))]:
        sign, row = {-1: "<", 1: ">"}.get(sides[i], ""), rows.iloc[i]
        observed = f"{sign}{row['observed']:.4g} {table.units[response]}".strip()
        lines.append(f"  {table.describe_rows(i)}: {observed}, predicted {row['median']:.4g}")
    return lines


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.0f}%" if fraction >= 0.095 else f"{100 * fraction:.2g}%"
