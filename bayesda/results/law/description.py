"""A power-law fit in words."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesda.dimensions.groups import PiGroup, pi_groups
from bayesda.graph.arrays import Arrays
from bayesda.results.description import Description
from bayesda.results.equation import headline
from bayesda.results.law import constraint, terms
from bayesda.results.law.equation import law_problem, term_draws, to_sympy

if TYPE_CHECKING:
    from bayesda.results.fit import Fit

_NOISE = {"normal": "normal", "laplace": "Laplace", "student": "Student-t"}
_MOST_GROUPS_SHOWN = 12


class LawDescription(Description):
    """Describes one power law, a sum or a mixture."""

    def __init__(self, fit: Fit) -> None:
        super().__init__(fit)
        self.problem = law_problem(fit)
        self.spec = self.problem.spec

    def title(self) -> str:
        spec, kind = self.spec, "Power law"
        if spec.size > 1:
            kind = f"{'Mixture' if self.problem.is_mixture else 'Sum'} of {spec.size} power laws"
        return (
            f"{kind} for {spec.response}, on {len(self.fit.data)} rows: {spec.constraint} "
            f"constraint, {_NOISE[spec.noise]} noise on the {spec.noise_scale} scale."
        )

    def headline(self) -> list[str]:
        return headline(self.fit)

    def parameters(self) -> dict[str, tuple[np.ndarray, str]]:
        problem, variables, shown = self.problem, self.fit.variables, {}
        levels, coefficients, _ = term_draws(self.fit)
        hard = self.spec.constraint == "hard"
        for j in range(self.spec.size):
            index = [str(j)] if self.spec.size > 1 else []
            sources = constraint.sources(problem, j)
            for k, name in enumerate(problem.features):
                kind = "slope" if name in problem.linear else "exponent"
                shown[f"{kind}[{', '.join([*index, name])}]"] = (
                    coefficients[:, j, k],
                    sources[name],
                )
            tag = f"[{j}]" if index else ""
            logs = problem.log_coefficients(levels[:, j], coefficients[:, j])
            remark = "dimensionless: the same in any consistent units" if hard else "in SI"
            if np.exp(logs - logs.max()).std() < np.exp(logs - logs.max()).mean():
                draws = variables["coefficient"].reshape(len(logs), -1)[:, j]
                shown[f"coefficient{tag}"] = (draws, remark)
            else:  # The mean of something so skewed would say nothing.
                shown[f"log10 coefficient{tag}"] = (logs / np.log(10), remark)
            if index:
                remark = "share of rows" if problem.is_mixture else "share at the data's centre"
                shown[f"weight{tag}"] = (variables["weight"][:, j], remark)
        if isinstance(problem.power, str):
            shown["power"] = (variables["power"], "blending power")
        shown |= self.noise_parameters()
        if problem.groups:
            shown["group_sigma"] = (variables["group_sigma"], "log scatter between groups")
            for label, effect in zip(
                problem.groups[:_MOST_GROUPS_SHOWN], variables["group_effect"].T, strict=False
            ):
                shown[f"group factor[{label}]"] = (np.exp(effect), "multiplies the law")
        return shown

    @cached_property
    def _ranges(self) -> list[tuple[str, float, float]]:
        """The range of each Pi group; or of each predictor, if the response is in no group."""
        problem, table, ranges = self.problem, self.fit.sound.table, []
        if problem.predictors and not problem.dual.unreachable(problem.target).any():
            for group in pi_groups(table, problem.response, problem.predictors):
                values = group.values(table)
                ranges.append((_label(group), values.min(), values.max()))
        for name in (
            problem.linear if ranges and self.spec.constraint == "hard" else problem.features
        ):
            unit = table.units[name]
            if table.varies(name) and name not in [label for label, *_ in ranges]:
                values = np.asarray(table[name])
                ranges.append(
                    (f"{name} [{unit.text}]" if unit.text else name, values.min(), values.max())
                )
        return ranges

    def details(self, ci_prob: float) -> list[str]:
        lines = ["Range of the data:"]
        lines += [f"  {label}: {low:.3g} to {high:.3g}" for label, low, high in self._ranges]
        if self.spec.size > 1:
            for row in terms.crossovers(self.fit, ci_prob=ci_prob).query("in_data").itertuples():
                value = f"{row.median:.3g} {row.unit}".strip()
                others = sum(map(self.fit.data.varies, self.problem.features)) > 1
                lines.append(
                    f"{str(self.spec.axis).title()}s {row.first} and {row.second} cross over at "
                    f"{row.predictor} = {value} ({row.lower:.3g} to "
                    f"{row.upper:.3g}){', with the other predictors at their centres' * others}."
                )
        if self.problem.is_mixture:
            lines.append(
                "Each row is judged below against the component that it likeliest follows."
            )
        if self.spec.errors:
            errors = ", ".join(f"{name} ± {error}" for name, error in self.spec.errors.items())
            lines.append(f"Known errors: {errors}. sigma is the scatter beyond them.")
            bars = self.problem.error_bars
            for name in filter(self.fit.data.varies, dict(bars.constants)):
                lines.append(f"Rows with the same {name} share its error.")
        return lines

    def fitted_rows(self) -> Arrays:
        if not self.problem.is_mixture:
            return self.problem.rows
        return self.problem.rows | {"component": terms.membership(self.fit).to_numpy().argmax(1)}

    def problems(self) -> list[str]:
        found = [message] if (message := constraint.contradiction(self.fit)) else []
        if phrases := terms.unidentified(self.fit):
            found.append(
                f"The {self.spec.axis}s are not identified: {'; '.join(phrases)}. Predictions "
                "within the data still hold, but do not read meaning into those exponents. "
                "Try fewer, or pin exponents."
            )
        return found

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {
            "equation": self.fit.equation(),
            "predictors": self.problem.features,
            "constraint": self.spec.constraint,
            "ranges": {label: [low, high] for label, low, high in self._ranges},
        }
        if self.spec.size > 1:
            facts["crossovers"] = terms.crossovers(self.fit).to_dict("records")
        return facts

    def expression(self) -> Any:
        return to_sympy(self.fit)


def _label(group: PiGroup) -> str:
    text = str(group)
    return f"{text} ({group.name})" if group.name and group.name not in text else text
