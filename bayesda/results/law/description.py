"""What a power-law fit's summary adds: its ranges, its crossovers and its warnings."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from bayesda.dimensions.groups import PiGroup, pi_groups
from bayesda.results.description import RegressionDescription
from bayesda.results.law import terms
from bayesda.results.law.verdict import contradiction
from bayesda.results.posterior import Posterior
from bayesda.results.prediction import without_blunders


class LawDescription(RegressionDescription):
    """Describes one power law, a sum or a mixture."""

    def __init__(self, fit: Posterior) -> None:
        super().__init__(fit)
        self.law = terms.law_of(fit)

    def assumptions(self) -> str:
        return f"{self.law.constraint} constraint, {super().assumptions()}"

    @cached_property
    def _ranges(self) -> dict[str, list[float]]:
        """The range of each Pi group; or of each predictor, if the response is in no group."""
        law, table, values = self.law, without_blunders(self.fit).table, {}
        if law.predictors and not law.space.dual.unreachable(law.space.target).any():
            for group in pi_groups(table, law.response, law.predictors):
                values[_label(group)] = group.values(table)
        for name in law.linear if values and law.constraint == "hard" else law.features:
            if table.varies(name):
                values.setdefault(table.header(name), table[name])
        return {label: [column.min(), column.max()] for label, column in values.items()}

    def details(self, ci_prob: float) -> list[str]:
        law, lines = self.law, ["Range of the data:"]
        lines += [
            f"  {label}: {low:.3g} to {high:.3g}" for label, (low, high) in self._ranges.items()
        ]
        if law.count > 1:
            others = sum(map(self.fit.data.varies, law.features)) > 1
            held = ", with the other predictors at their centres" if others else ""
            for row in terms.crossovers(self.fit, ci_prob=ci_prob).query("in_data").itertuples():
                value = f"{row.median:.3g} {row.unit}".strip()
                lines.append(
                    f"{str(law.axis).title()}s {row.first} and {row.second} cross over at "
                    f"{row.predictor} = {value} ({row.lower:.3g} to {row.upper:.3g}){held}."
                )
        if self.problem.is_mixture:
            lines.append(
                "Each row is judged below against the component that it likeliest follows."
            )
        return lines + super().details(ci_prob)

    def problems(self) -> list[str]:
        found = [message] if (message := contradiction(self.fit)) else []
        is_rigid = not self.problem.is_mixture and "curve" not in self.problem.effects
        if is_rigid and (bend := self.problem.bend).curved:
            found.append(
                f"The data bend away from this law, and a curve would cut its scatter by "
                f"{1 - bend.scatter:.0%}. It is off in the same way for whole ranges of the data, "
                "whatever its band says. Run analyse, or use curve=True."
            )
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


def _label(group: PiGroup) -> str:
    text = str(group)
    return f"{text} ({group.name})" if group.name and group.name not in text else text
