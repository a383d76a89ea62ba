"""The classical criteria for the Box-Cox power, each as a curve and its maximum."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesda.errors import BayesdaError, warn
from bayesda.graph.blocks import working
from bayesda.models import options
from bayesda.models.noise import Noise
from bayesda.models.profile import Profile, maximise
from bayesda.models.specs.boxcox import BoxCox
from bayesda.models.specs.regression import RegressionSpec
from bayesda.reading.read import read

type Curve = Callable[[np.ndarray], np.ndarray]

TITLES = {
    "likelihood": "Box and Cox's maximised likelihood",
    "integrated": "Box and Cox's integrated likelihood",
    "fraser": "Fraser's marginal likelihood",
    "r_squared": "Hong and Jelsema's R^2",
}
_SEARCHED = (-4.0, 4.0)
_POINTS, _TOLERANCE = 201, 1e-6
_SHOWN = 8.0  # The default curves reach this many nats below the integrated likelihood's peak.


@dataclass(frozen=True, repr=False)
class BoxCoxCriteria:
    """What `boxcox_criteria` returns.

    Attributes
    ----------
    maxima : Series
        The best power by ``likelihood``, ``integrated``, ``fraser`` and ``r_squared``.
    curves : DataFrame
        A column for each criterion, indexed by the power. The likelihoods are logarithms, less
        their maxima. With no predictors there is no R², and it is NaN.
    """

    formula: str
    maxima: pd.Series
    curves: pd.DataFrame

    def to_dict(self) -> dict[str, Any]:
        """Return the formula and the maxima as JSON values."""
        maxima = {name: None if np.isnan(value) else value for name, value in self.maxima.items()}
        return {"formula": self.formula, "maxima": maxima}

    def __repr__(self) -> str:
        lines = (f"  {TITLES[str(k)]:<36} {v:8.4f}" for k, v in self.maxima.dropna().items())
        return "\n".join([f"The best power for {self.formula}, by", *lines])


@working("Trying powers")
def boxcox_criteria(
    formula: str, data: Any, *, shift: float | str = 0, powers: Any = None
) -> BoxCoxCriteria:
    """Estimate the Box-Cox power by four classical criteria.

    They are the maximised and the integrated likelihood of Box and Cox (1964), the marginal
    likelihood of Fraser (1967), and the R² of the transformed response (Hong and Jelsema).

    Parameters
    ----------
    formula, shift
        As for `BoxCox`; the shift must be given, not inferred.
    data
        A `Table`, or any source that `read` takes.
    powers
        Where to evaluate the curves; the maxima are sought between the least and the greatest.
        By default they are sought from -4 to 4, and the curves cover the peaks.

    Examples
    --------
    >>> import bayesda as bd
    >>> bd.boxcox_criteria("cycles ~ .", bd.example("wool")).maxima.round(3).to_dict()
    {'likelihood': -0.059, 'integrated': -0.059, 'fraser': -0.075, 'r_squared': -0.06}
    """
    if shift == "infer":
        raise BayesdaError("The classical criteria need a given shift. Fit BoxCox to infer one.")
    model = BoxCox(formula, shift=shift, noise="normal", independent=True)
    spec, table, _ = RegressionSpec.settle(model, read(data))  # Every category keeps its columns.
    table.refuse_limits(spec.response, "The classical criteria")
    profile = spec.mean(table, Noise("normal", "boxcox")).profile()
    if powers is not None:
        powers = np.unique([options.number("Each power", p) for p in np.ravel(powers).tolist()])
        if len(powers) < 2:
            raise BayesdaError("powers must hold two or more values, such as np.linspace(-2, 2).")
    low, high = np.clip(_SEARCHED if powers is None else powers[[0, -1]], *profile.bounds)
    curves: dict[str, Curve] = {
        "likelihood": profile.log_likelihood,
        "integrated": profile.integrated_log_likelihood,
        "fraser": np.vectorize(partial(_fraser, profile)),
    }
    if profile.width > 1:
        curves["r_squared"] = profile.r_squared
    with np.errstate(all="ignore"):
        maxima = pd.Series({k: maximise(f, (low, high), _TOLERANCE) for k, f in curves.items()})
        if powers is None:
            powers = _around_peaks(curves["integrated"], maxima, low, high)
        heights = {
            name: curve(powers) - (name != "r_squared") * curve(maxima[[name]].to_numpy())
            for name, curve in curves.items()
        }
    if len(at_edge := maxima.index[(maxima < low + _TOLERANCE) | (maxima > high - _TOLERANCE)]):
        warn(
            f"The best power by {', '.join(at_edge)} is at the edge of the range searched, "
            f"{low:g} to {high:g}. Give wider `powers`, or fit BoxCox to see how uncertain it is."
        )
    frame = pd.DataFrame(heights, index=pd.Index(powers, name="power"), columns=list(TITLES))
    return BoxCoxCriteria(spec.formula, maxima.reindex(list(TITLES)), frame.astype(float))


def _around_peaks(curve: Curve, maxima: pd.Series, low: float, high: float) -> np.ndarray:
    """Return a grid over every maximum and the part of a log likelihood that matters."""
    peak = maxima["integrated"]
    steps = np.geomspace(_TOLERANCE, high - low, 50)
    sides = np.clip(peak + np.r_[-steps, 0, steps], low, high)
    heights = curve(sides)
    near = sides[heights > heights.max() - _SHOWN]
    first, last = min(near.min(), maxima.min()), max(near.max(), maxima.max())
    margin = (last - first) / 10 + _TOLERANCE
    return np.linspace(max(first - margin, low), min(last + margin, high), _POINTS)


def _fraser(profile: Profile, power: float) -> float:
    """Return ``log(|J| |D J^-2 D'|^(1/2) / s^(n - r - 1))``.

    D holds an orthonormal basis of the design and the unit residual, so that ``|D D'| = 1``.
    """
    residuals = profile.regress(np.array([power]))[1][0]
    length, log_slopes = np.linalg.norm(residuals), (power - 1) * profile.logs
    if length == 0:
        return np.inf
    # Householder QR stays accurate on rows of very different sizes if the largest come first.
    order = np.argsort(log_slopes)
    weights = np.exp(log_slopes.min() - log_slopes[order])
    frame = np.column_stack([profile.basis, residuals / length])[order] * weights[:, None]
    volume = np.log(np.abs(np.diag(np.linalg.qr(frame, mode="r")))).sum()
    volume -= (profile.width + 1) * log_slopes.min()
    return log_slopes.sum() + volume - (profile.rows - profile.width - 1) * np.log(length)
