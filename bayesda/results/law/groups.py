"""A law that obeys its units, written in its Pi groups."""

from __future__ import annotations

import numpy as np

from bayesda.models.means.power_sum import Blend, PowerSum
from bayesda.models.parts import Parameter
from bayesda.results.law.terms import law_of, term_draws
from bayesda.results.posterior import Posterior


def has_group_form(fit: Posterior) -> bool:
    """Return whether the law has a form in Pi groups that its columns do not already give."""
    law = law_of(fit)
    if law.constraint != "hard" or (isinstance(law, PowerSum) and law.blend.known):
        return False
    return any(len(group.exponents) > 1 for group in law.groups)


def _powers(fit: Posterior, coefficients: np.ndarray) -> np.ndarray:
    """Return the powers of the groups after the first, in place of the predictors' exponents."""
    law = law_of(fit)
    return law.groups.powers(
        dict(zip(law.predictors, np.moveaxis(coefficients, -1, 0), strict=False))
    )


def group_powers(fit: Posterior) -> dict[str, Parameter]:
    """Return the summary's rows for the power of each group that is not a lone column."""
    law, shown = law_of(fit), {}
    for j, powers in enumerate(_powers(fit, term_draws(fit).coefficients).transpose(1, 2, 0)):
        for group, symbol, draws in zip(
            law.groups[1:], law.groups.symbols[1:], powers, strict=True
        ):
            if len(group.exponents) > 1:
                shown[f"power of {symbol}" + (f"[{j}]" if law.count > 1 else "")] = Parameter(
                    draws, "in Pi groups"
                )
    return shown


def group_form(fit: Posterior) -> list[str]:
    """Return the summary's lines for the law in Pi groups, and for what those are."""
    law, inputs = law_of(fit), fit.problem.inputs
    point, (first, *symbols) = law.terms(fit.central), law.groups.symbols
    blend = law.blend if isinstance(law, PowerSum) else Blend((1,) * law.count)
    digits = int(np.clip(1.3 - np.log10(term_draws(fit).levels.std(axis=0).min() + 1e-12), 3, 9))
    centres = inputs["centre"] @ law.group_axes
    names = [*symbols, *law.linear]
    slopes = point.coefficients[0, :, len(law.predictors) :]
    exact = np.hstack([_powers(fit, point.coefficients)[0], slopes])
    units = np.array([1.0] * len(symbols) + [fit.data.units[name].scale for name in law.linear])
    written = []
    for log, row, sign in zip(
        law.log_coefficients(point, inputs)[0], exact, blend.signs, strict=True
    ):
        rounded = np.array([float(f"{value:.{digits}g}") for value in np.round(row * units, 9)])
        size = law.sign * sign * np.exp(log + (row - rounded / units) @ centres)
        factors = [
            f"exp({value:g} * {name})"
            if name in law.linear
            else f"{name}^{value:.{digits}g}".removesuffix("^1")
            for name, value in zip(names, rounded, strict=True)
            if value
        ]
        written.append(" * ".join([f"{size:.{digits}g}", *factors]))
    power = float(point.power[0])
    if law.axis == "term" and law.count > 1:
        if power != 1:
            signs = ["-" if term.startswith("-") else "" for term in written]
            written = [
                f"{s}({term.removeprefix('-')})^{power:.3g}"
                for s, term in zip(signs, written, strict=True)
            ]
        total = " + ".join(written).replace("+ -", "- ")
        written = [total if power == 1 else f"({total})^(1/{power:.3g})"]
    meanings = [
        f"{s} = {group}"
        for s, group in zip(law.groups.symbols, law.groups, strict=True)
        if len(group.exponents) > 1
    ]
    return [
        "In Pi groups:",
        *(f"  {first} = {side}" for side in written),
        f"  with {', '.join(meanings)}",
    ]
