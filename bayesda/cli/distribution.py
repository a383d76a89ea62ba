"""``bayesda distribution``: the family that a column follows."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

import bayesda
from bayesda.cli import values
from bayesda.cli.reporting import run_analysis, sampling
from bayesda.display.report import Plot, Report
from bayesda.errors import BayesdaError

if TYPE_CHECKING:
    import pandas as pd

    from bayesda.data.table import Table

_LIMITS = ("censored_below", "censored_above", "truncated_below", "truncated_above", "threshold")


def run(arguments: Namespace) -> None:
    """Run the command."""
    run_analysis(_analyse, arguments)


def _column(table: Table, arguments: Namespace) -> str:
    if arguments.column is not None:
        return arguments.column
    labels = [getattr(arguments, name) for name in ("by", "censored", "upper", *_LIMITS)]
    numeric = [name for name in table.units if name in table.columns and name not in labels]
    if len(numeric) != 1:
        raise BayesdaError(f"Choose a column with --column. The data have {list(table.columns)}.")
    return numeric[0]


def _analyse(table: Table, arguments: Namespace) -> Report:
    from bayesda.models.recording import reading
    from bayesda.results.distribution.description import quantile_lines
    from bayesda.results.summary import jsonable, parameter_table

    column, level = _column(table, arguments), arguments.ci_prob
    table.bounds(column)
    limits = [reading(table, column, "--exceedance", text) for text in arguments.exceedance]
    found = bayesda.select_distribution(
        table,
        column,
        families=arguments.families and values.items(",".join(arguments.families)),
        criterion=arguments.criterion,
        support=arguments.support,
        upper=arguments.upper,
        rounding=arguments.rounding,
        censored=arguments.censored,
        independent=values.ANSWERS[arguments.independent],
        **{name: getattr(arguments, name) for name in _LIMITS},
        **sampling(arguments),
    )
    result = Report(f"The distribution of {column}", found.finding(), fit=found.fit)
    summary = found.fit.summary(ci_prob=level)
    result.sections["The families"] = str(found)
    result.sections["The best family"] = "\n".join(
        [f"Parameters of {found.best}:", parameter_table(summary.parameters, level)]
    )
    result.facts = summary.to_dict() | found.to_dict()
    result.facts["parameters"] = summary.to_dict()["parameters"]
    if arguments.quantile:
        quantiles = found.quantile(arguments.quantile, ci_prob=level)
        result.sections["Quantiles"] = "\n".join(quantile_lines(quantiles, level))
        result.facts["quantiles"] = jsonable(quantiles.reset_index().to_dict("records"))
    if limits:
        chances = found.exceedance(limits, ci_prob=level)
        result.sections["Exceedances"] = _exceedances(chances, level)
        result.facts["exceedances"] = jsonable(chances.reset_index().to_dict("records"))
    result.plots.append(
        Plot(
            "The data against the best family, with the band that a new sample should lie in. "
            "Right: the ranking, with bars of two standard errors and a star on the family to use.",
            lambda figure: bayesda.plot_distribution(found, figure=figure),
            (10, 6.4),
        )
    )
    return result


def _exceedances(chances: pd.DataFrame, level: float) -> str:
    unit = f" {chances.attrs['unit']}".rstrip()
    lines = [
        f"  {row.Index:g}{unit}: {row.probability:.3g} ({row.lower:.2g} to {row.upper:.2g}); "
        f"rows above: {row.exceeded:,}, expected {row.expected:,.1f}"
        for row in chances.itertuples()
    ]
    return "\n".join([f"Chance of a larger value, with {100 * level:g}% intervals:", *lines])
