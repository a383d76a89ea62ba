"""``bayesda fit``: a power law, a sum or a mixture, with the dimension check."""

from __future__ import annotations

import warnings
from argparse import Namespace
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

import bayesda
from bayesda.cli import values
from bayesda.cli.analysis import Analysis, accuracy, run_analysis, sampling
from bayesda.cli.files import column_names, excluded
from bayesda.display.report import Plot
from bayesda.errors import BayesdaError, warn

if TYPE_CHECKING:
    from bayesda.data.table import Table
    from bayesda.models.law.specs import LawSpec
    from bayesda.results.fit import Fit
    from bayesda.studies.check.verdict import DimensionCheck
    from bayesda.studies.compare import Comparison

_LEAST_CHECKED_DRAWS = 400
_MOST_SIMPLE_LAWS = 4


def run(arguments: Namespace) -> None:
    """Run the command."""
    if arguments.check != "none" and arguments.draws * arguments.chains < _LEAST_CHECKED_DRAWS:
        warn(f"The dimension check needs {_LEAST_CHECKED_DRAWS} draws in all, so it was left out.")
        arguments.check = "none"
    run_analysis(_analyse, arguments)


def _model(table: Table, arguments: Namespace) -> LawSpec:
    shared: dict[str, Any] = {
        "response": arguments.response,
        "predictors": column_names(table, arguments.predictors),
        "exclude": excluded(table, arguments),
        "linear": column_names(table, arguments.linear),
        "constraint": arguments.constraint or "hard",
        "tolerance": arguments.tolerance,
        "noise_scale": arguments.noise_scale,
        "blunders": arguments.blunders,
        "group": arguments.group,
        "fixed": values.by_name("--fixed", arguments.fixed),
        "errors": values.by_name("--error", arguments.error),
        "priors": values.by_name("--prior", arguments.prior),
    } | ({"noise": arguments.noise} if arguments.noise else {})
    factors = [None if text == "1" else text for text in arguments.factor]
    blend = {"signs": arguments.signs, "factors": factors or None, "power": arguments.power}
    blend = {
        k: v for k, v in (blend | {"multiplier": arguments.multiplier}).items() if v is not None
    }
    if arguments.components is not None:
        if blend or arguments.terms is not None:
            raise BayesdaError(
                "--components fits a mixture, which takes no --terms, --signs, --power, --factor "
                "or --multiplier. Keep one kind of model."
            )
        size = 2 if arguments.components == "auto" else arguments.components
        return bayesda.PowerLawMixture(**shared, components=size)
    if not blend and arguments.terms in (None, 1):
        return bayesda.PowerLaw(**shared)
    implied = len(arguments.signs or factors) or (1 if list(blend) == ["multiplier"] else 2)
    size = implied if arguments.terms in (None, "auto") else arguments.terms
    return bayesda.AdditivePowerLaw(**shared, **blend, terms=size)


def _fit_and_check(
    model: LawSpec, table: Table, arguments: Namespace
) -> tuple[Fit, DimensionCheck | None, Comparison | None]:
    """Return the fit to lead with, its check, and the ranking of term counts if there is one."""
    from bayesda.results.law.equation import law_problem

    options, searching = sampling(arguments), "auto" in (arguments.terms, arguments.components)

    def fit(model: LawSpec) -> tuple[Fit, Comparison | None]:
        if not searching:
            return bayesda.fit(model, table, **options), None
        search = {"max_terms": arguments.max_terms, "criterion": arguments.criterion}
        ranking = bayesda.compare_terms(model, table, **search, **options)
        return ranking.fits[ranking.best], ranking

    if arguments.check == "none" or arguments.constraint:
        chosen, ranking = fit(model)
        checked = arguments.check != "none"
        return chosen, bayesda.check_dimensions(chosen, **options) if checked else None, ranking
    if not searching:
        check = bayesda.check_dimensions(model, table, **options)
        chosen = check.fit
        wanted = replace(model, constraint=law_problem(chosen).spec.constraint)
        # The check does not wait for NUTS on a sum, and sets aside priors on the constraint.
        hurried = model.size > 1 and chosen.sampler == "population" and not chosen.draws.converged
        if (hurried and arguments.sampler == "auto") or chosen.model != wanted:
            chosen = fit(wanted)[0]
        return chosen, check, None
    # Terms counted under a violated constraint would only be mending it, so count them again.
    try:
        with warnings.catch_warnings(record=True) as said:
            chosen, ranking = fit(model)
    except BayesdaError:  # If the constraint is not the cause, the free fit fails too.
        pass
    else:
        check = bayesda.check_dimensions(chosen, **options)
        if check.verdict != "violated":
            for warning in said:
                warnings.warn(warning.message, stacklevel=1)
            return chosen, check, ranking
    chosen, ranking = fit(replace(model, constraint="free"))
    return chosen, bayesda.check_dimensions(chosen, **options), ranking


def _analyse(table: Table, arguments: Namespace) -> Analysis:
    model = _model(table, arguments)
    from bayesda.results.summary import paragraphs

    fit, check, ranking = _fit_and_check(model, table, arguments)
    result = Analysis(f"A law for {model.response}", "", fit.equation())
    verdict, violated = (
        ("", False) if check is None else (check.finding(), check.verdict == "violated")
    )
    completed = _completed_law(check) if check is not None and violated else []
    if violated:
        result.lead = paragraphs([verdict, *completed])
        result.law = "\n".join([result.law, *completed])
        result.facts["completed_law"] = completed[-1].strip() if completed else None
    result.add_fit(fit, arguments.ci_prob)
    result.add_fit_plots(fit)
    result.finding = verdict if violated else f"{accuracy(result.facts)} {verdict}".strip()
    if fit.problem.spec.size > 1:  # type: ignore[attr-defined]
        caption = "The parts of the law, and how they share the data."
        result.plots.append(Plot(caption, lambda f: bayesda.plot_terms(fit, figure=f), (7, 5.8)))
    if ranking is not None:
        result.sections["How many terms"] = str(ranking)
        result.facts["terms"] = ranking.to_dict()
        result.add_ranking("Fits by their number of terms.", ranking)
    if check is not None:
        full = arguments.check == "full"
        report = check.report(command_line=True, comparison=full)
        result.sections["Dimension check"] = report.partition("\n\n")[2] if violated else report
        result.facts["check"] = check.to_dict(comparison=full)
        if full:
            _add_simple_exponents(result, fit)
    if arguments.sensitivity:
        _add_sensitivity(result, fit, arguments)
    result.add_baselines(fit, arguments)
    result.add_equation(fit, arguments)
    return result


def _completed_law(check: DimensionCheck) -> list[str]:
    """Write the law that the units leave once the likeliest missing quantity is in, if only one."""
    from bayesda.data.dimension import format_ratio
    from bayesda.studies.check.missing import UNLISTED

    problem, row = check.problem, check.missing.iloc[0]
    if (
        problem.spec.size > 1
        or problem.linear
        or problem.factors[0]
        or not np.isfinite(row["value"])
        or row["name"] == UNLISTED  # It is made from the fitted exponents, so it predicts none.
    ):
        return []
    symbol = next(iter(row["constants"])) if len(row["constants"]) == 1 else "K"
    while symbol in problem.table:
        symbol += "'"
    table = bayesda.read(problem.table, constants={symbol: f"1 {row['unit']}"})
    try:
        groups = bayesda.pi_groups(table, problem.response, [symbol, *problem.predictors])
    except BayesdaError:  # A candidate that only nearly matches may leave the response short.
        return []
    powers: dict[str, Fraction] = {name: -power for name, power in groups[0].exponents.items()}
    del powers[problem.response]
    if len(groups) > 1 or symbol not in powers:
        return []
    side = format_ratio({symbol: powers[symbol]} | powers, slash=" / ")
    name = row["name"].partition(", or ")[0]
    if np.isfinite(row["factor"]):
        law = f"{row['factor']:.3g} {side},  where {symbol} is the {name}"
    else:
        size = f"{row['value']:.2g} {row['unit']}"
        law = f"C {side},  where {symbol} = {name} = {size} if C = 1"
    return [
        "If that is what is missing, the units allow only one law:",
        f"  {problem.response} = {law}",
    ]


def _add_simple_exponents(result: Analysis, fit: Fit) -> None:
    from bayesda.results.summary import jsonable, paragraphs

    if "exponent" not in fit.variables:
        return
    laws = bayesda.simple_exponents(fit)
    shown = laws["probability"].nlargest(_MOST_SIMPLE_LAWS)
    lines = [f"  {chance:4.0%}  {law}" for law, chance in shown[shown >= 0.005].items()]
    result.sections["Simple exponents"] = paragraphs([laws.attrs["finding"], *lines])
    result.facts["simple_exponents"] = jsonable(laws.to_dict("index"))


def _add_sensitivity(result: Analysis, fit: Fit, arguments: Namespace) -> None:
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
