"""One law that stands for a power-law fit's posterior."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.formula.tree import significant
from bayesda.graph.arrays import thinned
from bayesda.models.law.problem import LawProblem
from bayesda.models.law.search import Estimate, Rough

if TYPE_CHECKING:
    from bayesda.results.fit import Fit


def law_problem(fit: Fit) -> LawProblem:
    """Return a fit's problem, refusing any fit that is not of a power-law model."""
    if not isinstance(getattr(fit, "problem", None), LawProblem):
        kind = type(getattr(fit, "model", fit)).__name__
        raise BayesdaError(f"This needs a fit of a power-law model, not a {kind}.")
    return fit.problem  # type: ignore[return-value]


def term_draws(fit: Fit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return intercepts (draws by terms), coefficients (by features too) and blending powers."""
    variables, terms = fit.variables, law_problem(fit).spec.size
    levels = variables["intercept"].reshape(-1, terms)
    parts = [variables[name] for name in ("exponent", "slope") if name in variables]
    coefficients = np.concatenate([part.reshape(*levels.shape, -1) for part in parts], axis=2)
    return levels, coefficients, variables.get("power", np.ones(len(levels)))


def point_law(fit: Fit) -> Estimate:
    """Return one law for the whole posterior.

    A lone term's features are centred, so its mean intercept is already the best for any exponents.
    A sum's mean parameters need not give its typical curve, so they are refitted to that curve.
    """
    problem = law_problem(fit)
    levels, coefficients, power = term_draws(fit)
    mean, split = coefficients.mean(axis=0), len(problem.predictors)
    if not problem.spec.priors:
        # Where the data do not vary, the mean is the prior's; the draws add only noise to it.
        for row, prior in zip(mean, problem.term_priors, strict=True):
            unseen = problem.unseen(prior.factor)
            z = np.linalg.lstsq(prior.factor, row - prior.mean)[0]
            row -= prior.factor @ unseen @ (unseen.T @ z)
    blend = float(np.median(power)) if isinstance(problem.power, str) else float(problem.power)
    law = Estimate(levels.mean(axis=0), mean, blend)
    is_sum = problem.spec.size > 1 and not problem.is_mixture
    if is_sum:
        rough = Rough(problem, thinned(len(fit.data), 500))
        some = np.linspace(0, len(levels) - 1, 400).astype(int)
        curves = [rough.evaluate(Estimate(levels[i], coefficients[i], power[i]))[1] for i in some]
        rough.y, low, high = np.quantile(curves, [0.5, 0.16, 0.84], axis=0)
        # The exponents leave their means only as far as it takes to get well inside the band.
        slack = np.median((high - low) / (np.abs(rough.y) if rough.log_noise else 1)) / 6
        _, spreads, axes = np.linalg.svd(
            (coefficients - mean).reshape(len(levels), -1)[some], False
        )
        moves = (axes * spreads[:, None] / np.sqrt(len(some)))[spreads > 1e-9]
        law = _refit(rough, law, moves, slack * np.sqrt(len(rough.y)))
    kept = law.coefficients.copy()
    if problem.spec.constraint == "free":  # Nothing informs a constant's exponent: leave it out.
        for j, k in itertools.product(range(len(kept)), range(split)):
            name = problem.predictors[k]
            if not (
                fit.data.varies(name) or name in problem.spec.pins(j) or name in problem.chosen
            ):
                kept[j, k] = 0
    law = replace(law, coefficients=kept)
    return _refit(rough, law, moves[:0], 0.0) if is_sum else law


def _refit(rough: Rough, law: Estimate, moves: np.ndarray, stiffness: float) -> Estimate:
    """Fit the intercepts, and the coefficients along some `moves` against a spring."""
    from scipy.optimize import least_squares

    terms = len(law.levels)

    def moved(x: np.ndarray) -> Estimate:
        change = (x[terms:] @ moves).reshape(law.coefficients.shape)
        return replace(law, levels=x[:terms], coefficients=law.coefficients + change)

    def misfit(x: np.ndarray) -> np.ndarray:
        return np.r_[np.nan_to_num(rough.linearise(moved(x))[0]), stiffness * x[terms:]]

    return moved(least_squares(misfit, np.r_[law.levels, np.zeros(len(moves))], gtol=1e-12).x)


def to_sympy(fit: Fit) -> Any:
    """Return the law in SI; for a mixture, a tuple of its components' laws."""
    import sympy

    from bayesda.formula.symbolic import exact

    problem, law = law_problem(fit), point_law(fit)
    blended = (problem.spec.size > 1 or problem.is_signed) and not problem.is_mixture
    inferred = blended and isinstance(problem.power, str)
    # A given blending power is multiplied into the terms, as in (a x + b / x)^(1/2).
    inner = law.power if blended and not inferred else 1.0
    logs = problem.log_coefficients(law.levels, law.coefficients)
    given = np.ptp(term_draws(fit)[1], axis=0) < 1e-12
    terms = []
    for log, row, are_given in zip(inner * logs, inner * law.coefficients, given, strict=True):
        term = sympy.exp(sympy.Float(log))
        for name, value, is_given in zip(problem.features, row, are_given, strict=True):
            symbol = sympy.Symbol(name)
            number = exact(significant(value, 13), 1e-11) if is_given or not value else value
            term *= sympy.exp(number * symbol) if name in problem.linear else symbol**number
        terms.append(term)
    if problem.is_mixture:
        return sympy.Tuple(*terms)
    *factors, multiplier = (
        Expression(text or "1").to_sympy(fit.data)
        for text in (*problem.factors, problem.multiplier)
    )
    for j, (sign, factor) in enumerate(zip(problem.signs, factors, strict=True)):
        term = sympy.Pow(terms[j], law.power, evaluate=False) if inferred else terms[j]
        parts = [part for part in (int(sign) * factor, term) if part != 1]
        terms[j] = sympy.Mul(*parts, evaluate=not inferred)
    total = sympy.Add(*terms, evaluate=False) ** (1 / (law.power if inferred else exact(inner)))
    return int(problem.sign) * multiplier * total
