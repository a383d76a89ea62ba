"""What a power-law fit's summary adds: its ranges, its crossovers and its warnings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bayesda.dimensions.groups import group_axis
from bayesda.models.means.switch import PowerSwitch
from bayesda.models.parts import Parameter
from bayesda.results.description import RegressionDescription
from bayesda.results.law import terms
from bayesda.results.law.groups import group_form, group_powers, has_group_form
from bayesda.results.law.verdict import contradiction
from bayesda.results.posterior import Posterior
from bayesda.results.prediction import without_blunders

_GIVEN = ("pinned", "fixed by the units")


class LawDescription(RegressionDescription):
    """Describes one power law, a sum or a mixture."""

    def __init__(self, fit: Posterior) -> None:
        super().__init__(fit)
        self.law = terms.law_of(fit)

    def assumptions(self) -> str:
        return f"{self.law.constraint} constraint, {super().assumptions()}"

    def headline(self) -> list[str]:
        return super().headline() + (group_form(self.fit) if has_group_form(self.fit) else [])

    def parameters(self) -> Mapping[str, tuple[np.ndarray, str]]:
        shown = {
            **super().parameters(),
            **(group_powers(self.fit) if has_group_form(self.fit) else {}),
        }
        for j in terms.empty_regimes(self.fit):
            for label, (draws, remark) in shown.items():
                if re.search(rf"\[{j}[],]", label) and remark not in _GIVEN:
                    shown[label] = Parameter(draws, "fixed only by the prior")
        return shown

    def crossovers(self, ci_prob: float) -> list[str]:
        """Say where, within the data, one term or regime gives way to another."""
        law, lines = self.law, []
        table = terms.crossovers(self.fit, ci_prob=ci_prob).query("in_data")
        in_groups = ~table["predictor"].isin(law.features)
        varying = sum(map(self.fit.data.varies, law.features))
        if in_groups.any() and varying > 1:  # They say what the predictors do, and for all rows.
            table = table[in_groups]
            varying = sum(np.ptp(law.centred @ law.group_axes, axis=0) > 1e-9)
        held = ", with the others at their centres" if varying > 1 else ""
        for row in table.itertuples():
            value = f"{_short(row.median)} {row.unit}".strip()
            event = f"{str(law.axis).title()}s {row.first} and {row.second} cross over"
            if isinstance(law, PowerSwitch):
                which = f" from {row.first} to {row.second}" if law.count > 2 else ""
                event = f"The regime changes{which}"
            lines.append(
                f"{event} at {row.predictor} = {value} "
                f"({_short(row.lower)} to {_short(row.upper)}){held}."
            )
        return lines

    @cached_property
    def _ranges(self) -> dict[str, list[float]]:
        """The range of each Pi group; or of each predictor, if the response is in no group."""
        law, table, values = self.law, without_blunders(self.fit).table, {}
        if law.predictors and law.reaches_response:
            for group, symbol in zip(law.groups, law.groups.symbols, strict=True):
                label, column = group_axis(group, table)
                values[f"{symbol} = {label}" if len(group.exponents) > 1 else label] = column
        for name in law.linear if values and law.constraint == "hard" else law.features:
            if table.varies(name):
                values.setdefault(table.header(name), table[name])
        return {label: [column.min(), column.max()] for label, column in values.items()}

    def details(self, ci_prob: float) -> list[str]:
        law, lines = self.law, ["Range of the data:"]
        lines += [
            f"  {label}: {_short(low)} to {_short(high)}"
            for label, (low, high) in self._ranges.items()
        ]
        if law.count > 1:
            lines += self.crossovers(ci_prob)
        if self.problem.is_mixture:
            lines.append(
                "Each row is judged below against the component that it likeliest follows."
            )
        return lines + super().details(ci_prob)

    def problems(self) -> list[str]:
        found = [message] if (message := contradiction(self.fit)) else []
        found += self.bend_warnings()
        if phrases := terms.unidentified(self.fit):
            found.append(
                f"The {self.law.axis}s are not identified: {'; '.join(phrases)}. Predictions "
                "within the data still hold, but do not read meaning into those exponents. "
                "Try fewer, or pin exponents."
            )
        return found

    def facts(self) -> dict[str, Any]:
        law = self.law
        facts = {"predictors": law.features, "constraint": law.constraint, "ranges": self._ranges}
        if law.count > 1:
            facts["crossovers"] = terms.crossovers(self.fit).to_dict("records")
        return super().facts() | facts


def _short(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"
