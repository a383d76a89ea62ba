"""A Box-Cox fit in words, and the probabilities of the usual powers."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from bayesda.errors import BayesdaError, warn
from bayesda.models.means.design import LinearDesign
from bayesda.results.description import RegressionDescription
from bayesda.results.equation import equation
from bayesda.results.influence import without_outliers
from bayesda.results.posterior import Posterior

USUAL_POWERS = {
    "reciprocal": -1.0,
    "reciprocal square root": -1 / 2,
    "logarithm": 0.0,
    "cube root": 1 / 3,
    "square root": 1 / 2,
    "no transform": 1.0,
    "square": 2.0,
}
_PLAUSIBLE = 0.99
_BARELY_IDENTIFIED = 1.0  # With this sd, the 95% interval is wider than the usual powers' span.
_SWAYED = 0.1  # Outliers matter if they move λ by this much, and by two standard deviations.
_BANDWIDTH = 0.15  # In standard deviations.
_AT_FLOOR = 0.5  # A shift this many floors from its least value is held up by the floor alone.


def power_probabilities(fit: Posterior) -> pd.DataFrame:
    """Return the probabilities of the usual powers, given that λ is one of them.

    The powers -1, -1/2, 0, 1/3, 1/2, 1 and 2 are equally likely beforehand.

    Parameters
    ----------
    fit
        A fit of `BoxCox`, or of a power law with ``noise_scale="boxcox"``.

    Returns
    -------
    DataFrame
        Indexed by the power: its ``name``, its ``probability``, and whether it is ``plausible``,
        which is to lie in λ's 99% interval.

    Warns
    -----
    BayesdaWarning
        If none of them is plausible. The probabilities then only say which is the least bad.

    Examples
    --------
    >>> import bayesda as bd
    >>> fit = bd.fit(bd.BoxCox("cycles ~ ."), bd.example("wool"), random_seed=1)
    >>> bd.power_probabilities(fit).set_index("name")["probability"].idxmax()
    'logarithm'
    """
    if "boxcox_lambda" not in getattr(getattr(fit, "draws", None), "values", ()):
        raise BayesdaError(
            "power_probabilities needs a fit with an inferred Box-Cox power. Fit BoxCox without "
            "`power`, or a power law with noise_scale='boxcox'."
        )
    table = _usual_powers(fit)
    if not table["plausible"].any():
        warn(_none_fits(fit))
    return table


def _usual_powers(fit: Posterior) -> pd.DataFrame:
    powers, draws = np.array(list(USUAL_POWERS.values())), fit.variables["boxcox_lambda"]
    if (design := design_of(fit)) and fit.problem.conjugate():
        with np.errstate(all="ignore"):
            heights = design.profile().integrated_log_likelihood(powers)
    else:  # The posterior's density over the prior's, from kernels that keep the draws' variance.
        centres = draws.mean() + np.sqrt(1 - _BANDWIDTH**2) * (draws - draws.mean())
        kernels = -(((powers[:, None] - centres) / (_BANDWIDTH * draws.std())) ** 2) / 2
        prior = fit.target.log_prior({"boxcox_lambda": powers})
        heights = logsumexp(kernels, axis=1) - np.where(np.isfinite(prior), prior, np.inf)
    low, high = np.quantile(draws, [(1 - _PLAUSIBLE) / 2, (1 + _PLAUSIBLE) / 2])
    columns = {
        "name": list(USUAL_POWERS),
        "probability": softmax(np.where(np.isfinite(heights), heights, -1e300)),
        "plausible": (low <= powers) & (powers <= high),
    }
    return pd.DataFrame(columns, index=pd.Index(powers, name="power"))


def _none_fits(fit: Posterior) -> str:
    draws = fit.variables["boxcox_lambda"]
    return (
        f"None of the usual powers fits: λ is {draws.mean():.3g} ± {draws.std():.2g}. Keep the "
        "inferred power, or check whether the model lacks a term."
    )


def design_of(fit: Posterior) -> LinearDesign | None:
    """Return the mean of a Box-Cox regression's fit, or None for anything else."""
    mean = getattr(getattr(fit, "problem", None), "mean", None)
    return mean if isinstance(mean, LinearDesign) else None


class BoxCoxDescription(RegressionDescription):
    """Adds to a Box-Cox regression's summary what its power means, and whether to trust that."""

    def headline(self) -> list[str]:
        lines = [f"  {equation(self.fit, None, 3, 'text')}"]
        if (power := self.problem.spec.power) is not None:
            return [*lines, f"The power is fixed at {power:g}."]
        table = _usual_powers(self.fit)
        if not table["plausible"].any():
            return [*lines, _none_fits(self.fit)]
        likely = table[table["probability"] >= 0.01].sort_values("probability", ascending=False)
        listed = (
            f"{row.name} (λ = {row.Index:.2g}) {row.probability:.0%}" for row in likely.itertuples()
        )
        return [*lines, f"Among the usual powers: {', '.join(listed)}."]

    def problems(self) -> list[str]:
        messages, values, inputs = [], self.fit.draws.values, self.problem.inputs
        if "boxcox_lambda" in values and values["boxcox_lambda"].std() > _BARELY_IDENTIFIED:
            low, high = np.quantile(values["boxcox_lambda"], [0.025, 0.975])
            messages.append(
                f"The power λ is barely identified ({low:.2g} to {high:.2g}): these data can "
                "hardly tell one transform from another. Fix it, as with power=1, or add rows "
                "over a wider range of the response."
            )
        if "boxcox_lambda" in values and self.problem.conjugate():
            messages += self._swayed(values["boxcox_lambda"])
        if "margin" in values:
            floor = inputs["least_shift"] + self.problem.rows["y"].min()
            if np.median(values["margin"]) * inputs["reach"] < _AT_FLOOR * floor:
                messages.append(
                    "The shift is pressed against its least value, as it is when rows pile up at "
                    "the smallest response, so the data do not set it. Give the shift yourself, or "
                    "model those rows apart."
                )
        return messages

    def _swayed(self, powers: np.ndarray) -> list[str]:
        """Say so if a few outliers decide the power."""
        rows, inputs, power = self.problem.rows, self.problem.inputs, float(powers.mean())
        logs = np.log((rows["y"] + inputs["first_shift"]) / inputs["size"])
        far, clean = without_outliers(rows["design"], logs, power)
        if abs(clean - power) < max(2 * powers.std(), _SWAYED):
            return []
        return [
            f"Outliers decide the power: λ is {power:z.2f}, but {clean:z.2f} without "
            f"{self.fit.data.describe_rows(far)}. Check the data there, or use noise='student'."
        ]

    def facts(self) -> dict[str, Any]:
        if self.problem.spec.power is not None:
            return super().facts()
        return super().facts() | {
            "usual_powers": _usual_powers(self.fit).reset_index().to_dict("records")
        }
