"""What the analysis commands share: one result, delivered as text, JSON, a report or a file."""

from __future__ import annotations

import json
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayesda
from bayesda.cli import files, values
from bayesda.cli.console import in_options, streams_are_merged
from bayesda.display.report import Plot, render
from bayesda.errors import BayesdaError, BayesdaWarning, warn

if TYPE_CHECKING:
    from bayesda.data.table import Table
    from bayesda.results.fit import Fit


@dataclass
class Analysis:
    """A command's result.

    Attributes
    ----------
    finding, law
        One sentence, and the equation if there is one. They head the report.
    lead
        What the terminal shows first, if the finding cannot wait.
    sections
        Text by heading. The terminal shows it without the headings.
    facts
        The JSON output.
    fit
        What ``--save`` writes.
    """

    title: str
    finding: str
    law: str = ""
    lead: str = ""
    sections: dict[str, str] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    plots: list[Plot] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    fit: Fit | None = None

    def add_fit(self, fit: Fit, ci_prob: float) -> None:
        """Add the summary and the warnings of the fit to use."""
        summary, self.fit = fit.summary(ci_prob=ci_prob), fit
        self.sections["The fit"] = str(summary)
        self.facts = summary.to_dict() | self.facts
        self.cautions += fit.problems

    def add_fit_plots(self, fit: Fit) -> None:
        """Add the two plots that every regression has."""
        self.plots += [
            Plot(
                "The data, the fitted law, and the band in which a new measurement should fall.",
                lambda figure: bayesda.plot_fit(fit, ax=figure.subplots()),
            ),
            Plot(
                "Predictive check. Left: the data beside data sets simulated from the fit. Right: "
                "each row's miss, which should show no trend and no funnel.",
                lambda figure: bayesda.plot_predictive_check(fit, figure=figure),
                (9, 3.8),
            ),
        ]

    def add_equation(self, fit: Fit, arguments: Namespace) -> None:
        """Add the law in another form or other units, if the options ask for that."""
        if arguments.equation or arguments.equation_unit or arguments.digits:
            self.sections["Equation"] = self.facts["equation"] = fit.equation(
                units=values.by_name("--equation-unit", arguments.equation_unit),
                digits=arguments.digits or 3,
                format=arguments.equation or "text",
            )

    def add_baselines(self, fit: Fit, arguments: Namespace) -> None:
        """Rank the fit against each ``--baseline``, and score it on groups left out."""
        if not (arguments.baseline or arguments.leave_out):
            return
        entries: dict[str, Fit | str] = {"fitted law": fit}
        entries |= {formula: formula for formula in arguments.baseline}
        if arguments.baseline:
            ranking = bayesda.compare(
                entries,
                criterion=arguments.criterion,
                by=arguments.leave_out,
                random_seed=arguments.seed,
            )
            self.sections["Against the baselines"] = str(ranking)
            self.facts["baselines"] = ranking.to_dict()
            self.add_ranking("The fitted law against the baselines.", ranking)
        else:
            rows, groups = fit.loo(), fit.loo(by=arguments.leave_out)
            self.facts["elpd"] = {"rows": float(rows.elpd), "groups": float(groups.elpd)}
            self.sections["Cross-validation"] = (
                f"elpd: {rows.elpd:.1f} leaving out one row at a time, and {groups.elpd:.1f} "
                f"leaving out one {arguments.leave_out}."
            )

    def add_ranking(self, caption: str, ranking: Any) -> None:
        """Add the plot of a `Comparison`."""
        self.plots.append(
            Plot(
                f"{caption} Bars are two standard errors, and the star marks the one to use.",
                lambda figure: bayesda.plot_comparison(ranking, ax=figure.subplots()),
                (7, 1.5 + 0.32 * len(ranking.table)),
            )
        )


type Analyse = Callable[[Table, Namespace], Analysis]


def sampling(arguments: Namespace) -> dict[str, Any]:
    """Return the keywords of `fit` that the options set."""
    keywords = {name: getattr(arguments, name) for name in ("sampler", "draws", "chains")}
    return keywords | {"random_seed": arguments.seed}


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect the warnings of a block in a list. If the block fails, they are shown after all."""
    held: list[str] = []

    def hold(message: Any, *place: Any, **more: Any) -> None:
        if isinstance(message, BayesdaWarning):
            held.append(str(message))

    try:
        with warnings.catch_warnings():
            warnings.showwarning = hold
            yield held
    except BayesdaError:
        for message in held:
            warn(message)
        raise


def run_analysis(analyse: Analyse, arguments: Namespace) -> None:
    """Read the data, analyse them whole or by category, and deliver the result."""
    with held_warnings() as held:
        table = files.read_data(arguments)
        if arguments.by is None:
            result = analyse(table, arguments)
        else:
            from bayesda.cli.categories import side_by_side

            result = side_by_side(analyse, table, arguments)
    result.cautions = list(dict.fromkeys([*held, *result.cautions]))
    text = "\n\n".join(filter(None, [result.lead, *result.sections.values()]))
    # Whoever reads both streams together should not see a warning twice.
    seen = " ".join(text.split()) if streams_are_merged() and not arguments.json else ""
    for caution in result.cautions:
        if caution not in seen:
            warn(caution)
    # Files come first, so that a closed pipe cannot lose them; but the text outlives their failure.
    try:
        _write_files(result, arguments)
    finally:
        facts = {"finding": result.finding} | result.facts | {"warnings": result.cautions}
        print(json.dumps(facts, indent=2) if arguments.json else in_options(text))


def _write_files(result: Analysis, arguments: Namespace) -> None:
    if arguments.save and result.fit is not None:
        with files.writing():
            result.fit.save(arguments.save)
    if arguments.report:
        page = render(
            title=result.title,
            source=f"Data: {Path(arguments.file).name if arguments.file else arguments.example}",
            finding=result.finding,
            law=result.law,
            cautions=[in_options(caution) for caution in result.cautions],
            plots=result.plots,
            sections=[(heading, in_options(text)) for heading, text in result.sections.items()],
            command=arguments.line,
        )
        files.write_text(arguments.report, page)


def accuracy(facts: dict[str, Any]) -> str:
    """Say in a sentence how well a regression fits, given its summary's figures."""
    errors, rows = facts.get("percent_error"), facts["rows"]
    typical = f"has a median error of {errors['median']:.2g}%, and its" if errors else "has a"
    covers = "covers" if errors else "that covers"
    return (
        f"The law for {facts['response']} {typical} 95% band {covers} "
        f"{facts['rows_in_band']:,} of {rows:,} rows."
    )
