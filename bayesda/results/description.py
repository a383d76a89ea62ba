"""The part of a fit's summary that depends on the kind of model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy.special import ndtri

from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.graph.arrays import Arrays
from bayesda.models.correlation import Correlation

if TYPE_CHECKING:
    import sympy

    from bayesda.results.fit import Fit

_FALSE_ALARMS = 0.02  # The chance that data with nothing wrong have a row called an outlier.
_MEANINGS = {
    "nu": "degrees of freedom",
    "blunder_rate": "share of rows recorded wrongly; the band is for the others",
    "boxcox_lambda": "Box-Cox power",
}


class Description(ABC):
    """Puts one kind of fit into words."""

    has_band = True
    """Whether the summary reports errors, band coverage and worst rows."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit

    @abstractmethod
    def title(self) -> str:
        """Return one line that says what was fitted."""

    @abstractmethod
    def headline(self) -> list[str]:
        """Return the finding: the lines that follow the title."""

    @abstractmethod
    def parameters(self) -> dict[str, tuple[np.ndarray, str]]:
        """Return the draws of each parameter worth showing, with a short remark, by its label."""

    def details(self, ci_prob: float) -> list[str]:
        """Return further lines, to follow the table of parameters."""
        return []

    def problems(self) -> list[str]:
        """Return reasons not to rely on the fit. This runs on every fit, so it must be quick."""
        return []

    def facts(self) -> dict[str, Any]:
        """Return further JSON values for `Summary.to_dict`."""
        return {}

    def fitted_rows(self) -> Arrays:
        """Return the rows from which `Fit.residuals` predicts."""
        return self.fit.problem.rows

    @property
    def multiplicative(self) -> bool:
        """Whether a row's miss is better measured as a ratio than as a difference."""
        return getattr(self.fit.settled, "noise_scale", "linear") != "linear"

    def outlier_score(self) -> float:
        """Return the residual score that a row must pass to be named."""
        chance = _FALSE_ALARMS / len(self.fit.data)
        if getattr(self.fit.settled, "noise", None) == "laplace":
            return float(np.log(chance) / np.log(0.3173))
        return float(-ndtri(chance / 2))

    def expression(self) -> sympy.Expr:
        """Return the law in SI. See `Fit.expression`."""
        raise BayesdaError(f"A {type(self.fit.model).__name__} has no equation. See its summary.")

    def noise_parameters(self) -> dict[str, tuple[np.ndarray, str]]:
        """Return the shared noise parameters that this fit has, for `parameters`."""
        fit, shown = self.fit, {}
        scale = getattr(fit.settled, "noise_scale", "boxcox")
        sigma, unit = fit.variables["sigma"], fit.data.units[fit.problem.response]
        remark = f"noise scale, on the {'log' if scale == 'log' else 'Box-Cox'} scale"
        if scale == "linear":
            sigma = sigma / unit.scale
            remark = f"noise scale, in {unit.text}" if unit.text else "noise scale"
        if sigma.ndim == 1:
            shown["sigma"] = (sigma, remark)
        else:
            shown |= {f"sigma[{j}]": (column, remark) for j, column in enumerate(sigma.T)}
        for name, meaning in _MEANINGS.items():
            if name in fit.variables:
                shown[name] = (fit.variables[name], meaning)
        return shown


class CorrelationDescription(Description):
    """Describes a given formula and the noise around it."""

    @property
    def spec(self) -> Correlation:
        """The settled specification."""
        return cast(Correlation, self.fit.settled)

    def title(self) -> str:
        return f"Given correlation, on {len(self.fit.data)} rows: only its noise is fitted."

    def headline(self) -> list[str]:
        return [f"  {self.spec.response} = {self.spec.formula}"]

    def parameters(self) -> dict[str, tuple[np.ndarray, str]]:
        return self.noise_parameters()

    def expression(self) -> sympy.Expr:
        return Expression(self.spec.formula).to_sympy(self.fit.data)


def describe(fit: Fit) -> Description:
    """Return the description that suits a fit's model."""
    match type(fit.settled).__name__:
        case "BoxCox":
            from bayesda.results.boxcox import BoxCoxDescription

            return BoxCoxDescription(fit)
        case "Correlation":
            return CorrelationDescription(fit)
        case "Distribution":
            from bayesda.results.distribution.description import DistributionDescription

            return DistributionDescription(fit)
        case _:
            from bayesda.results.law.description import LawDescription

            return LawDescription(fit)
