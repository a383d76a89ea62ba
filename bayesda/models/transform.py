"""The Box-Cox transform, symbolic and numeric, of a value given by its logarithm."""

from __future__ import annotations

import numpy as np
import pytensor.tensor as pt
from scipy import special

from bayesda.graph.arrays import Tensor

# Below this power, the gradient of expm1(λw)/λ loses digits and the series is exact to rounding.
_SERIES_BELOW = 1e-5


def boxcox_tensor(log_value: Tensor, power: Tensor) -> Tensor:
    """Return ``(value**power - 1) / power``, with the right gradient at a power of zero."""
    small = pt.abs(power) < _SERIES_BELOW
    safe = pt.switch(small, 1.0, power)
    x = power * log_value
    series = log_value * (1 + x * (1 / 2 + x * (1 / 6 + x / 24)))
    return pt.switch(small, series, pt.expm1(x) / safe)


def boxcox(log_value: np.ndarray, power: np.ndarray | float) -> np.ndarray:
    """Return ``(value**power - 1) / power``, and the logarithm at a power of zero."""
    return log_value * special.exprel(power * log_value)


def inverse_boxcox(transformed: np.ndarray, power: np.ndarray | float) -> np.ndarray:
    """Undo the transform. Beyond its range, return the end: zero or infinity."""
    with np.errstate(all="ignore"):
        inside = np.log1p(np.maximum(power * transformed, -1.0)) / power
        return np.exp(np.where(power == 0, transformed, inside))
