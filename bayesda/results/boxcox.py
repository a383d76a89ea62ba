"""A Box-Cox fit in words, and the probabilities of the usual powers."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp, softmax

from bayesda.errors import BayesdaError, warn
from bayesda.models.means.design import LinearDesign
from bayesda.results.description import RegressionDescription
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
_TAIL = 0.005
_OTHER, _CELLS = 0.25, 41  # The prior probability of an unusual power, and the grid that weighs it.
_BARELY_IDENTIFIED = 1.0  # With this sd, the 95% interval is wider than the usual powers' span.
_BANDWIDTH = 0.15  # In standard deviations.
_AT_FLOOR = 0.5  # A shift this many floors from its least value is held up by the floor alone.


def power_probabilities(fit: Posterior) -> pd.DataFrame:
    """Return the probabilities of the usual powers, and of none of them.

    The powers -1, -1/2, 0, 1/3, 1/2, 1 and 2 are equally likely beforehand. One chance in four is
    that λ is another, anywhere from -1 to 2 or as far out as the data put it.

    Parameters
    ----------
    fit
        A fit of `BoxCox`, or of a power law with ``noise_scale="boxcox"``.

    Returns
    -------
    DataFrame
        Indexed by the power: its ``name``, its ``probability`` given that λ is one of them, and
        whether it is ``plausible``, which is to lie in λ's 99% interval. ``attrs["none"]`` is the
        probability that λ is none of them.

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
    span = draws.mean() + draws.std() * np.linspace(-5, 5, _CELLS)
    powers = np.r_[powers, span]
    if (design := design_of(fit)) and fit.problem.weight == 1 and fit.problem.conjugate():
        with np.errstate(all="ignore"):
            heights = design.profile().integrated_log_likelihood(powers)
    else:  # The posterior's density over the prior's, from kernels that keep the draws' variance.
        centres = draws.mean() + np.sqrt(1 - _BANDWIDTH**2) * (draws - draws.mean())
        kernels = -(((powers[:, None] - centres) / (_BANDWIDTH * draws.std())) ** 2) / 2
        prior = fit.target.log_prior({"boxcox_lambda": powers})
        heights = logsumexp(kernels, axis=1) - np.where(np.isfinite(prior), prior, np.inf)
    heights, others = np.split(np.where(np.isfinite(heights), heights, -1e300), [-_CELLS])
    powers, (low, high) = powers[:-_CELLS], np.quantile(draws, [_TAIL, 1 - _TAIL])
    columns = {
        "name": list(USUAL_POWERS),
        "probability": softmax(heights),
        "plausible": (low <= powers) & (powers <= high),
    }
    table = pd.DataFrame(columns, index=pd.Index(powers, name="power"))
    other = logsumexp(others, b=_OTHER * (span[1] - span[0]) / np.ptp(powers))
    table.attrs["none"] = float(expit(other - logsumexp(heights, b=(1 - _OTHER) / len(powers))))
    return table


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
        lines = super().headline()
        if (power := self.problem.spec.power) is not None:
            return [*lines, f"The power is fixed at {power:g}."]
        table = _usual_powers(self.fit)
        if not table["plausible"].any():
            return [*lines, _none_fits(self.fit)]
        shares = {
            f"{row.name} (λ = {row.Index:.2g})": row.probability * (1 - table.attrs["none"])
            for row in table.sort_values("probability", ascending=False).itertuples()
        } | {"none of these": table.attrs["none"]}
        listed = (f"{name} {share:.0%}" for name, share in shares.items() if share >= 0.01)
        return [*lines, f"The usual powers: {', '.join(listed)}."]

    def problems(self) -> list[str]:
        messages, values, inputs = [], self.fit.draws.values, self.problem.inputs
        if "boxcox_lambda" in values and values["boxcox_lambda"].std() > _BARELY_IDENTIFIED:
            low, high = np.quantile(values["boxcox_lambda"], [0.025, 0.975])
            messages.append(
                f"The power λ is barely identified ({low:.2g} to {high:.2g}): these data can "
                "hardly tell one transform from another. Fix it, as with power=1, or add rows "
                "over a wider range of the response."
            )
        if "margin" in values:
            floor = inputs["least_shift"] + self.problem.rows["y"].min()
            if np.median(values["margin"]) * inputs["reach"] < _AT_FLOOR * floor:
                messages.append(
                    "The shift is pressed against its least value, as it is when rows pile up at "
                    "the smallest response, so the data do not set it. Give the shift yourself, or "
                    "model those rows apart."
                )
        return messages

    def facts(self) -> dict[str, Any]:
        if self.problem.spec.power is not None:
            return super().facts()
        table = _usual_powers(self.fit)
        usual = table.reset_index().to_dict("records")
        return super().facts() | {"usual_powers": usual, "no_usual_power": table.attrs["none"]}
