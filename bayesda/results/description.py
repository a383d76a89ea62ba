"""The part of a fit's summary that depends on the kind of model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesda.models.effects.curve.effect import CurvedRegression
from bayesda.models.means.formula import FormulaMean
from bayesda.models.parts import Parameter
from bayesda.results.equation import equation, headline
from bayesda.results.posterior import Posterior, regression_of


class Description(ABC):
    """Puts one kind of fit into words."""

    has_band = True
    """Whether the summary reports errors, band coverage and worst rows."""

    def __init__(self, fit: Posterior) -> None:
        self.fit = fit

    @abstractmethod
    def title(self) -> str:
        """Return one line that says what was fitted."""

    @abstractmethod
    def headline(self) -> list[str]:
        """Return the finding: the lines that follow the title."""

    @abstractmethod
    def parameters(self) -> Mapping[str, tuple[np.ndarray, str]]:
        """Return the draws of each parameter worth showing, with a short remark, by its label."""

    def units(self) -> Mapping[str, str]:
        """Return the unit of each parameter that the user named."""
        return {}

    def details(self, ci_prob: float) -> list[str]:
        """Return further lines, to follow the table of parameters."""
        return []

    def problems(self) -> list[str]:
        """Return reasons not to rely on the fit. This runs on every fit, so it must be quick."""
        return []

    def facts(self) -> dict[str, Any]:
        """Return further JSON values for `Summary.to_dict`."""
        return {}


class RegressionDescription(Description):
    """Gathers what each part of a regression has to say."""

    def __init__(self, fit: Posterior) -> None:
        super().__init__(fit)
        self.problem = regression_of(fit)

    def title(self) -> str:
        problem, rows = self.problem, len(self.fit.data)
        curve = "with a smooth curve" if problem.mean.is_transformed else "times a smooth curve"
        kind = problem.mean.title() + (f" {curve}" if "curve" in problem.effects else "")
        return f"{kind}, on {rows} rows: {self.assumptions()}."

    def assumptions(self) -> str:
        """Say what the fit takes for granted."""
        return self.problem.scatter.title()

    def headline(self) -> list[str]:
        if isinstance(mean := self.problem.mean, FormulaMean):
            fitted = headline(self.fit) if mean.settings else []
            return [f"  {mean.response} = {mean.formula}", *fitted]
        return headline(self.fit)

    def parameters(self) -> Mapping[str, tuple[np.ndarray, str]]:
        problem = self.problem
        shown: dict[str, Parameter] = {}
        for part in (problem.mean, problem.scatter, *problem.effects.values()):
            own = part.parameters(self.fit.variables, problem.inputs)
            shown |= {f"noise {n}" if n in shown else n: row for n, row in own.items()}
        return shown

    def units(self) -> Mapping[str, str]:
        mean = self.problem.mean
        return {n: u[0] for n, u in mean.units.items()} if isinstance(mean, FormulaMean) else {}

    def details(self, ci_prob: float) -> list[str]:
        variables, inputs = self.fit.variables, self.problem.inputs
        return [line for part in self.problem.parts for line in part.remarks(variables, inputs)]

    def problems(self) -> list[str]:
        mean = self.problem.mean
        return self.bend_warnings() if isinstance(mean, FormulaMean) and mean.settings else []

    def bend_warnings(self) -> list[str]:
        """Return a warning if the data bend away from a law that cannot follow them."""
        problem = self.problem
        if problem.is_mixture or "curve" in problem.effects or not problem.bend.curved:
            return []
        return [
            f"The data bend away from this law, and a curve would cut its scatter by "
            f"{1 - problem.bend.scatter:.0%}. It is off in the same way for whole ranges of the "
            "data, whatever its band says. Run analyse, or use curve=True."
        ]

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"equation": equation(self.fit, None, 3, "text")}
        if isinstance(problem := self.problem, CurvedRegression):
            facts["bend"], facts["learnt_groups"] = problem.curve.shape(
                self.fit.variables, problem.inputs
            )
        return facts
