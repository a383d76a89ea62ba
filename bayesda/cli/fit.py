"""``bayesda fit``: a power law, a sum or a mixture, with the dimension check."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING, Any

import bayesda
from bayesda.cli import values
from bayesda.cli.files import column_names, variables
from bayesda.cli.reporting import add_asked, report_of, run_analysis, sampling
from bayesda.display.report import Plot, Report
from bayesda.errors import BayesdaError, warn

if TYPE_CHECKING:
    from bayesda.data.table import Table
    from bayesda.models.specs.laws import LawSpec
    from bayesda.results.fit import Fit

_LEAST_CHECKED_DRAWS = 400
_MOST_SIMPLE_LAWS = 4
_OF_POWER_LAWS = """predictors exclude constraint fixed linear terms components signs power factor
multiplier sensitivity"""


def run(arguments: Namespace) -> None:
    """Run the command."""
    if arguments.check != "none" and arguments.draws * arguments.chains < _LEAST_CHECKED_DRAWS:
        warn(f"The dimension check needs {_LEAST_CHECKED_DRAWS} draws in all, so it was left out.")
        arguments.check = "none"
    run_analysis(
        _fit_formula
        if arguments.formula or arguments.parameters or arguments.by_group
        else _analyse,
        arguments,
    )


def _shared(arguments: Namespace) -> dict[str, Any]:
    """Return the options of every regression."""
    given = {k: v for k in ("noise", "noise_scale") if (v := getattr(arguments, k)) is not None}
    return given | {
        "blunders": arguments.blunders,
        "curve": arguments.curve,
        "censored": arguments.censored,
        "group": arguments.group,
        "group_exponents": values.ANSWERS[arguments.group_exponents],
        "independent": values.ANSWERS[arguments.independent],
        "errors": values.by_name("--error", arguments.error) or None,
        "priors": values.by_name("--prior", arguments.prior),
    }


def _fit_formula(table: Table, arguments: Namespace) -> Report:
    if not arguments.formula:
        raise BayesdaError("--parameters and --by-group are for a --formula. Give one.")
    if given := [name for name in _OF_POWER_LAWS.split() if getattr(arguments, name)]:
        raise BayesdaError(f"--formula states the whole law, so it takes no --{given[0]}.")
    words = [
        word.partition("=") for text in arguments.parameters or () for word in values.items(text)
    ]
    parameters = {
        n: [end or None for end in v.split("..")] if ".." in v else v or None for n, _, v in words
    }
    model = bayesda.Correlation(
        arguments.response,
        arguments.formula,
        parameters,
        by_group=column_names(table, arguments.by_group),
        **_shared(arguments),
    )
    fit = bayesda.fit(model, table, **sampling(arguments))
    result = report_of(fit, "formula", arguments)
    add_asked(result, arguments)
    return result


def _model(table: Table, arguments: Namespace) -> LawSpec:
    shared: dict[str, Any] = {
        **variables(table, arguments),
        "linear": column_names(table, arguments.linear),
        "constraint": arguments.constraint or "hard",
        "tolerance": arguments.tolerance,
        "fixed": values.by_name("--fixed", arguments.fixed),
    }
    shared |= _shared(arguments)
    factors = [None if text == "1" else text for text in arguments.factor]
    blend = {"signs": arguments.signs, "factors": factors or None, "power": arguments.power}
    blend = {
        k: v for k, v in (blend | {"multiplier": arguments.multiplier}).items() if v is not None
    }
    if arguments.components is not None or arguments.switch:
        if blend or arguments.terms is not None:
            raise BayesdaError(
                "--components and --switch fit a mixture, which takes no --terms, --signs, "
                "--power, --factor or --multiplier. Keep one kind of model."
            )
        size = 2 if arguments.components in (None, "auto") else arguments.components
        return bayesda.PowerLawMixture(**shared, components=size, switch=arguments.switch)
    if not blend and arguments.terms in (None, 1):
        return bayesda.PowerLaw(**shared)
    implied = len(arguments.signs or factors) or (1 if list(blend) == ["multiplier"] else 2)
    size = implied if arguments.terms in (None, "auto") else arguments.terms
    return bayesda.AdditivePowerLaw(**shared, **blend, terms=size)


def _analyse(table: Table, arguments: Namespace) -> Report:
    from bayesda.display.findings import report_on
    from bayesda.studies.analyse.checked import fit_checked
    from bayesda.studies.analyse.outcome import Outcome, examine

    model, terms, full = _model(table, arguments), None, arguments.check == "full"
    options: dict[str, Any] = {
        "check": arguments.check != "none",
        "insist": bool(arguments.constraint),
    }
    options |= sampling(arguments)
    if type(model) is bayesda.PowerLaw and arguments.terms is None and not model.curve:
        outcome = examine(model, table, **options)
    else:
        search = {"max_terms": arguments.max_terms, "criterion": arguments.criterion}
        search = search if "auto" in (arguments.terms, arguments.components) else {}
        fit, check, terms = fit_checked(model, table, search=search, **options)
        outcome = Outcome({"model": fit}, "model", "model", check)
    result = report_on(outcome, ci_prob=arguments.ci_prob, command_line=True, full=full)
    if terms is not None:
        result.sections["How many terms"] = str(terms)
        result.facts["terms"] = terms.to_dict()
        result.add_ranking("Fits by their number of terms.", terms)
    if full:
        _add_simple_exponents(result, outcome.law)
    if arguments.sensitivity:
        _add_sensitivity(result, outcome.law, arguments)
    add_asked(result, arguments, outcome.law)
    return result


def _add_simple_exponents(result: Report, fit: Fit) -> None:
    from bayesda.results.summary import jsonable, paragraphs

    if "exponent" not in fit.variables:
        return
    laws = bayesda.simple_exponents(fit)
    shown = laws["probability"].nlargest(_MOST_SIMPLE_LAWS)
    lines = [f"  {chance:4.0%}  {law}" for law, chance in shown[shown >= 0.005].items()]
    result.sections["Simple exponents"] = paragraphs([laws.attrs["finding"], *lines])
    result.facts["simple_exponents"] = jsonable(laws.to_dict("index"))


def _add_sensitivity(result: Report, fit: Fit, arguments: Namespace) -> None:
    from bayesda.results.summary import jsonable, paragraphs

    try:
        path = bayesda.sensitivity(fit, ci_prob=arguments.ci_prob, **sampling(arguments))
    except BayesdaError as error:
        warn(f"There is no sensitivity path. {error}")
        return
    result.sections["Sensitivity"] = paragraphs([path.attrs["finding"]])
    arrays = {name: array.to_numpy() for name, array in path.variables.items()}
    result.facts["sensitivity"] = jsonable(path.attrs | arrays)
    caption = "The fit as the constraint is loosened, from hard on the left to free on the right."
    result.plots.append(Plot(caption, lambda f: bayesda.plot_sensitivity(path, figure=f), (9, 6)))
