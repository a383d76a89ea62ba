"""``bayesda discover``: a search for the simple law."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

import bayesda
from bayesda.cli.files import variables
from bayesda.cli.reporting import add_asked, run_analysis, sampling
from bayesda.display.report import Report

if TYPE_CHECKING:
    from bayesda.data.table import Table

_NEED_A_FIT = (
    *("save", "report", "by", "baseline", "leave_out", "folds"),
    *("equation", "equation_unit", "digits"),
)


def run(arguments: Namespace) -> None:
    """Run the command."""
    run_analysis(_analyse, arguments)


def _analyse(table: Table, arguments: Namespace) -> Report:
    found = bayesda.discover(
        table,
        **variables(table, arguments),
        hypothesis=arguments.hypothesis,
        constraint=arguments.constraint,
        max_terms=arguments.max_terms,
        budget=arguments.budget,
        **sampling(arguments),
    )
    title = f"A simple law for {arguments.response}"
    result = Report(title, found.finding(), facts=found.to_dict())
    result.sections["The search"] = str(found)
    if any(getattr(arguments, option) for option in _NEED_A_FIT):  # The search itself samples none.
        result.law = found.best.equation()
        result.add_fit(found.best, arguments.ci_prob)
        add_asked(result, arguments)
    return result
