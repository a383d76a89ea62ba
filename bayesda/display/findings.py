"""An analysis in words: the finding, the law, its held-out error, and what to do next."""

from __future__ import annotations

import shlex

import numpy as np
import pandas as pd

import bayesda
from bayesda.display.report import Plot, Report
from bayesda.graph.blocks import working
from bayesda.results.law.description import LawDescription
from bayesda.results.posterior import regression_of
from bayesda.results.summary import indented, jsonable, paragraphs
from bayesda.studies.analyse.columns import unused_labels
from bayesda.studies.analyse.completion import completed_law
from bayesda.studies.analyse.outcome import Outcome
from bayesda.studies.analyse.shapes import POWER_LAW
from bayesda.studies.check.missing import UNLISTED
from bayesda.studies.validate import in_words

_UNLIKELY = 0.01
_SHAPES = {
    "power law": "one power law",
    "sum": "a sum of two power laws",
    "difference": "a difference of two power laws",
    "blend": "a blend of two power laws",
    "switch": "two regimes, each with its own power law",
    "curve": "a power law times a smooth curve",
}


@working("Writing the report")
def report_on(
    outcome: Outcome, *, ci_prob: float = 0.95, command_line: bool = False, full: bool = False
) -> Report:
    """Return the report. With `full`, the check also compares the constraints by LOO."""
    fit, law, check = outcome.fit, outcome.law, outcome.check
    report = Report(f"A law for {fit.problem.response}", _shape(outcome), law.equation())
    findings, text = [report.finding], None
    if check is not None:
        findings.append(check.finding())
        text = check.report(command_line=command_line, comparison=full).partition("\n\n")[2]
        report.facts["check"] = check.to_dict(comparison=full)
    if check is not None and outcome.is_freed and not check.is_missed:
        findings.append(
            "Yet the bend follows more than the Pi groups, so a quantity is probably missing, and "
            "the fits are free of the units."
        )
    if check is not None and check.verdict == "violated":
        findings.reverse()
        if completed := report.facts.setdefault("completed_law", completed_law(check)):
            lines = ["If that is what is missing, the units allow only one law:", f"  {completed}"]
            findings[1:1] = lines
            report.law = "\n".join([report.law, *lines])
    report.finding = " ".join(line for line in findings if line not in report.law)
    title = "The law:" if law is fit else f"The best formula, {_SHAPES[outcome.formula]}:"
    findings += [f"WARNING: {problem}" for problem in fit.problems]
    report.lead = paragraphs(findings)
    report.brief["The law"] = paragraphs([title, *_formula(outcome, ci_prob)])
    errors = indented(_errors(outcome))
    report.brief["Held-out error"] = f"On rows left out of the fit:\n{errors}"
    report.brief["What to do next"] = paragraphs(["Next:", *_advice(outcome, command_line)])
    report.add_fit(fit, ci_prob, whole=False)
    report.facts |= {"shape": outcome.best, "held_out": jsonable(outcome.held_out.to_dict("index"))}
    report.facts["law"] = {"shape": outcome.formula, "equation": law.equation()}
    if getattr(law.settled, "size", 1) > 1:
        caption = "The parts of the formula, and how they share the data."
        report.plots.append(Plot(caption, lambda f: bayesda.plot_terms(law, figure=f), (7, 5.8)))
    if outcome.ranking is not None:
        rows = len(outcome.ranking.fits[outcome.best].data)
        report.sections["The shapes"] = paragraphs(
            [f"Weighed on {rows} rows. {outcome.ranking.finding()}", outcome.ranking.ranking()]
        )
        report.facts["shapes"] = outcome.ranking.to_dict()
        report.add_ranking("The shapes that were tried.", outcome.ranking)
    if text:
        report.sections["Dimension check"] = text
    return report


def _formula(outcome: Outcome, ci_prob: float) -> list[str]:
    """Write the formula, and where its regime changes."""
    law = outcome.law
    lines = law.description.headline()
    if getattr(law.settled, "switch", False) and isinstance(law.description, LawDescription):
        lines += law.description.crossovers(ci_prob)[: law.description.law.count - 1]
    if not law.draws.converged:
        lines.append("Its sampler did not converge, so these numbers are rough.")
    if len(law.data) < len(outcome.fit.data):
        lines.append(f"This formula is fitted to a random {len(law.data)} of the rows.")
    return lines


def _errors(outcome: Outcome) -> pd.DataFrame:
    """Word the held-out errors. Under additive noise, the least responses would decide a ratio."""
    table, fit = outcome.held_out, outcome.fit
    if not fit.problem.is_multiplicative(fit.variables):
        table = table.assign(rms_log_error=np.nan)
    return in_words(table, fit.data.units[fit.problem.response])


def _shape(outcome: Outcome) -> str:
    """Say what shape the data have, and how well it predicts them."""
    response, best = outcome.fit.problem.response, outcome.best
    errors = _errors(outcome)["error"]
    if best not in _SHAPES:
        return f"This {best} predicts {response} with a held-out error of {errors[best]}."
    if best == POWER_LAW:
        text = f"One power law describes {response}, with a held-out error of {errors[best]}."
        return f"{text} No bent shape predicts clearly better." if outcome.ranking else text
    shape = "a smooth curve" if regression_of(outcome.fit).mean.is_transformed else _SHAPES[best]
    return (
        f"{response} does not follow one power law, which errs by {errors[POWER_LAW]} on "
        f"held-out rows. It follows {shape}, with an error of {errors[best]}."
    )


def _advice(outcome: Outcome, command_line: bool) -> list[str]:
    fit, check, steps = outcome.fit, outcome.check, []

    def either(python: str, option: str, value: str = "") -> str:
        return f"{option} {shlex.quote(value)}" if command_line else python

    if check is not None and (remedy := check.remedy(command_line=command_line)):
        if (check.missing.drop_duplicates("term")["name"] == UNLISTED).any():
            remedy = "look for a quantity that was held constant, or for a wrong unit."
        steps.append(f"Add what is missing and analyse again: {remedy}")
    if len(missed := fit.outliers()):
        rows = fit.data.describe_rows(np.isin(fit.data.rows, missed.index))
        steps.append(f"Check the record of {rows}: chance does not explain the miss.")
    labels = unused_labels(fit)
    for name, chance in labels.items():
        if chance < _UNLIKELY:
            option = either(f"group={name!r}", "--group", name)
            steps.append(f"The misses differ by {name}. To give each its own factor, add {option}.")
    for name in list(labels)[:1]:
        option = either(f"validate(analysis.fit, by={name!r})", "--leave-out", name)
        steps.append(f"To see how well a new {name} would be predicted, use {option}.")
    how = either("analysis.predict(new)", "bayesda predict, after --save", "fit.nc")
    whose = "" if fit is outcome.law else " It uses the curve; the formula is for reading."
    return [f"- {step}" for step in (*steps, f"To predict new rows, use {how}.{whose}")]
