"""One law that stands for a power-law fit's posterior, and its written forms."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.graph.arrays import thinned
from bayesda.models.law.problem import LawProblem
from bayesda.models.law.search import Estimate, Rough
from bayesda.results.notation import Notation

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


def point_law(fit: Fit, rounding: Callable[[float], float] = float) -> Estimate:
    """Return one law for the whole posterior, with rounded exponents and refitted intercepts.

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
    blend = rounding(np.median(power)) if isinstance(problem.power, str) else float(problem.power)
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
    rounded = law.coefficients.copy()
    if problem.spec.constraint == "free":  # Nothing informs a constant's exponent: leave it out.
        for j, k in itertools.product(range(len(rounded)), range(split)):
            name = problem.predictors[k]
            if not (
                fit.data.varies(name) or name in problem.spec.pins(j) or name in problem.chosen
            ):
                rounded[j, k] = 0
    rounded[:, :split] = np.vectorize(rounding, otypes=[float])(rounded[:, :split])
    law = replace(law, coefficients=rounded)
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


def write_sides(fit: Fit, notation: Notation) -> list[str]:
    """Return the law's right-hand side: one, or one for each component of a mixture."""
    problem, n = law_problem(fit), notation
    plain = problem.spec.size == 1 and not problem.is_signed
    # A given blending power is multiplied into the terms, as in (a x + b / x)^(1/2).
    inner = 1.0 if plain or isinstance(problem.power, str) else float(problem.power)
    law, terms = point_law(fit, lambda value: n.round(value * inner) / inner), []
    for log_coefficient, row in zip(
        problem.log_coefficients(law.levels, law.coefficients), law.coefficients, strict=True
    ):
        pieces = []
        for name, value, centre in zip(
            problem.features, row, problem.inputs["centre"], strict=True
        ):
            piece, scale = n.ratio_scale(name)
            if name in problem.linear:
                slope = float(f"{value * scale * inner:.{n.digits}g}")
                log_coefficient += (value - slope / scale / inner) * centre
                pieces.append(n.call("exp", n.product([n.number(slope), piece])))
            elif value:
                log_coefficient += value * np.log(scale)
                pieces.append(n.power(piece, n.round(value * inner)))
        coefficient = np.exp(log_coefficient) / n.units[problem.response].scale
        terms.append(n.product([n.number(coefficient**inner), *pieces]))

    raised = law.power != inner and not plain
    if raised:
        terms = [n.power(n.group(term), law.power) for term in terms]
    for j, (sign, factor) in enumerate(zip(problem.signs, problem.factors, strict=True)):
        term = terms[j] if factor is None else n.product([terms[j], _factor(n, factor)])
        # In a spreadsheet, a leading minus binds tighter than a power.
        terms[j] = term if sign > 0 else f"-{n.group(term) if raised else term}"
    if problem.is_mixture:
        return terms
    side = n.total(terms)
    if law.power != 1 and not plain:
        side = n.root(side, law.power)
    elif len(terms) > 1 and (problem.multiplier or problem.sign < 0):
        side = n.group(side)
    if outer := "-1" if problem.sign < 0 else problem.multiplier:
        simple = outer == "-1" and plain
        side = f"-{side}" if simple else n.product([_factor(n, outer), side])
    return [side]


def _factor(notation: Notation, text: str) -> str:
    written = notation.expression(text)
    return notation.group(written) if written[0] == "-" else written


def to_sympy(fit: Fit) -> Any:
    """Return the law in SI; for a mixture, a tuple of its components' laws."""
    import sympy

    def exact(value: float) -> Any:
        simple = Fraction(value).limit_denominator(100)
        return sympy.Rational(simple) if abs(simple - value) < 1e-12 else sympy.Float(value)

    problem, law = law_problem(fit), point_law(fit)
    terms = [
        sympy.Mul(
            sympy.exp(sympy.Float(log_coefficient)),
            *(
                sympy.exp(value * sympy.Symbol(name))
                if name in problem.linear
                else sympy.Symbol(name) ** exact(value)
                for name, value in zip(problem.features, row, strict=True)
            ),
        )
        for log_coefficient, row in zip(
            problem.log_coefficients(law.levels, law.coefficients), law.coefficients, strict=True
        )
    ]
    if problem.is_mixture:
        return sympy.Tuple(*terms)
    power = exact(law.power if len(terms) > 1 or problem.is_signed else 1.0)
    factors = [
        Expression(text or "1").to_sympy() for text in (*problem.factors, problem.multiplier)
    ]
    total = sum(s * f * t**power for s, f, t in zip(problem.signs, factors, terms, strict=False))
    return problem.sign * factors[-1] * total ** (1 / power)
