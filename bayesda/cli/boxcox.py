"""``bayesda boxcox``: a regression with the Box-Cox power inferred."""

from __future__ import annotations

import math
from argparse import Namespace
from typing import TYPE_CHECKING

import bayesda
from bayesda.cli import values
from bayesda.cli.files import column_names
from bayesda.cli.reporting import add_asked, report_of, run_analysis, sampling
from bayesda.display.report import Plot, Report
from bayesda.errors import BayesdaError

if TYPE_CHECKING:
    from bayesda.data.table import Table


def run(arguments: Namespace) -> None:
    """Run the command."""
    if bool(arguments.formula) == bool(arguments.response or arguments.predictors) or not (
        arguments.formula or arguments.response
    ):
        raise BayesdaError("Give either --formula, as in 'y ~ a + b', or --response.")
    run_analysis(_analyse, arguments)


def _formula(table: Table, arguments: Namespace) -> str:
    if arguments.formula:
        return arguments.formula
    names = [arguments.response, *(column_names(table, arguments.predictors) or ())]
    for name in names:
        table.require(name)
    response, *terms = (name if name.isidentifier() else f"`{name}`" for name in names)
    return f"{response} ~ {' + '.join(terms) or '.'}"


def _analyse(table: Table, arguments: Namespace) -> Report:
    from bayesda.display.boxcox import fitted_criteria

    model = bayesda.BoxCox(
        _formula(table, arguments),
        noise=arguments.noise,
        independent=values.ANSWERS[arguments.independent],
        shift=arguments.shift,
        power=arguments.power,
        censored=arguments.censored,
        priors=values.by_name("--prior", arguments.prior),
    )
    fit = bayesda.fit(model, table, **sampling(arguments))
    result = report_of(fit, "regression", arguments)
    result.title = f"Box-Cox regression of {model.response}"
    if fit.data.sides:  # The criteria and the plots below are those of least squares.
        add_asked(result, arguments)
        return result
    if model.power is None:
        power, criteria = result.facts["parameters"]["boxcox_lambda"], fitted_criteria(fit)
        decimals = min(max(2, 1 - math.floor(math.log10(power["sd"] or 1))), 12)
        mean, lower, upper = (f"{power[key]:z.{decimals}f}" for key in ("mean", "lower", "upper"))
        found = (
            f"The Box-Cox power of {model.response} is {mean} "
            f"({arguments.ci_prob:.0%} interval {lower} to {upper})."
        )
        result.finding = f"{found} {fit.description.headline()[-1]} {result.finding}"
        result.lead = f"{found}\n{result.lead}"
        result.sections["Classical criteria"] = str(criteria)
        result.facts["classical"] = criteria.to_dict()["maxima"]
        result.plots.insert(
            0,
            Plot(
                "The posterior of the power, beside the classical criteria.",
                lambda figure: bayesda.plot_boxcox(fit, criteria=criteria, figure=figure),
                (9, 4),
            ),
        )
    result.plots.append(
        Plot(
            "Residuals before and after the transform. After it, their spread should be even, and "
            "they should lie along the line on the right.",
            lambda figure: bayesda.plot_transformation(fit, figure=figure),
            (9, 5.6),
        )
    )
    add_asked(result, arguments)
    return result
