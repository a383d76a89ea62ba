"""What the analysis commands share: one report, delivered as text, JSON, a page or a file."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayesda
from bayesda.cli import files, values
from bayesda.cli.console import held_warnings, in_options, streams_are_merged
from bayesda.display.report import Report
from bayesda.errors import warn

if TYPE_CHECKING:
    from bayesda.data.table import Table
    from bayesda.results.fit import Fit


def sampling(arguments: Namespace) -> dict[str, Any]:
    """Return the keywords of `fit` that the options set."""
    keywords = {name: getattr(arguments, name) for name in ("sampler", "draws", "chains")}
    return keywords | {"random_seed": arguments.seed}


def run_analysis(study: Callable[[Table, Namespace], Report], arguments: Namespace) -> None:
    """Read the data, study them whole or by category, and deliver the report."""
    with held_warnings() as held:
        table = files.read_data(arguments)
        if arguments.by is None:
            report = study(table, arguments)
        else:
            from bayesda.cli.categories import side_by_side

            report = side_by_side(lambda rows: study(rows, arguments), table, arguments.by)
    cautions = list(dict.fromkeys([*held, *report.cautions]))
    report.cautions = list(map(in_options, cautions))
    for texts in (report.brief, report.sections):
        texts.update({heading: in_options(text) for heading, text in texts.items()})
    report.lead = in_options(report.lead)
    # Whoever reads both streams together should not see a warning twice.
    seen = " ".join(str(report).split()) if streams_are_merged() and not arguments.json else ""
    for caution in report.cautions:
        if caution not in seen:
            warn(caution)
    # Files come first, so that a closed pipe cannot lose them; but the text outlives their failure.
    try:
        if arguments.save and report.fit is not None:
            with files.writing():
                report.fit.save(arguments.save)
        if arguments.report:
            source = Path(arguments.file).name if arguments.file else arguments.example
            files.write_text(arguments.report, report.page(source, arguments.line))
    finally:
        facts = {"finding": report.finding} | report.facts | {"warnings": cautions}
        print(json.dumps(facts, indent=2) if arguments.json else report)


def report_of(fit: Fit, noun: str, arguments: Namespace) -> Report:
    """Return the report on one regression, which has no dimension check."""
    from bayesda.display.findings import report_on
    from bayesda.studies.analyse.outcome import Outcome

    outcome = Outcome({noun: fit}, noun, noun, None)
    return report_on(outcome, ci_prob=arguments.ci_prob, command_line=True)


def add_asked(report: Report, arguments: Namespace, law: Fit | None = None) -> None:
    """Add what the options ask of any regression: baselines, validation and other written forms."""
    fit = report.fit
    assert fit is not None
    if arguments.baseline:
        ranking = bayesda.compare(
            {"fitted law": fit} | {formula: formula for formula in arguments.baseline},
            criterion=arguments.criterion,
            by=arguments.leave_out,
            random_seed=arguments.seed,
        )
        report.sections["Against the baselines"] = str(ranking)
        report.facts["baselines"] = ranking.to_dict()
        report.add_ranking("The fitted law against the baselines.", ranking)
    if arguments.leave_out or arguments.folds:
        held_out = bayesda.validate(
            fit,
            by=arguments.leave_out,
            folds=arguments.folds or 5,
            baselines=arguments.baseline,
            random_seed=arguments.seed,
        )
        report.sections["Validation"] = str(held_out)
        report.facts["validation"] = held_out.to_dict()
    if arguments.equation or arguments.equation_unit or arguments.digits:
        report.sections["Equation"] = report.facts["equation"] = (law or fit).equation(
            units=values.by_name("--equation-unit", arguments.equation_unit),
            digits=arguments.digits or 3,
            format=arguments.equation or "text",
        )
