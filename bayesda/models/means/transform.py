"""The Box-Cox transform of a regression's response: its power, its shift and its size."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesda.data.table import Table
from bayesda.data.units import parse_quantity
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays
from bayesda.models.parts import Scope
from bayesda.models.profile import Profile, maximise

POWER_SD = 4.0
"""The default prior of λ is normal about zero, and nearly flat over the powers in use."""
FIRST_MARGIN = np.exp(-1.0)
_TYPICAL = 64  # This many quantiles of the response stand for it, where the shift varies.


class Transform:
    """``(((y + shift) / size)^power - 1) / power``, where `size` is the geometric mean.

    An inferred shift is set by ``margin``: the smallest shifted response is
    ``floor + margin * reach``, and the floor keeps the likelihood bounded.
    """

    def __init__(
        self, table: Table, response: str, shift: float | str, power: float | None
    ) -> None:
        self.y, self.unit, self.response = table.si(response), table.units[response], response
        self.shift, self.power = shift, power
        if shift == 0:
            table.require_positive(response, "Give a shift, use shift='infer', or drop those rows.")
        elif self.unit.decibel:
            raise BayesdaError(f"{response!r} is a level in decibels, which takes no shift.")
        elif (low := self.y + self.first_shift <= 0).any():
            raise BayesdaError(
                f"{response!r} plus the shift {shift} is not positive at "
                f"{table.describe_rows(low)}. Give a larger shift, or use shift='infer'."
            )
        #: The geometric mean, and the log of the response over it, at `first_shift`.
        self.size = float(np.exp(np.log(self.y + self.first_shift).mean()))
        self.logs = np.log((self.y + self.first_shift) / self.size)

    @cached_property
    def _shift_inputs(self) -> dict[str, Any]:
        values = np.sort(self.y)
        above = values[values > values[0]] - values[0]
        # Ties at the bottom were rounded there, so they stand for half a step at least.
        floor = above[0] * (0.5 if values[1] == values[0] else 0.05)
        typical = values[((np.arange(_TYPICAL) + 0.5) * len(values) / _TYPICAL).astype(int)]
        return {"least_shift": floor - values[0], "reach": np.median(above), "typical": typical}

    @cached_property
    def first_shift(self) -> float:
        """The shift in SI: as given, or the prior's median where it is inferred."""
        shift, unit = self.shift, self.unit
        if shift == "infer":
            return self._shift_inputs["least_shift"] + FIRST_MARGIN * self._shift_inputs["reach"]
        value, given = parse_quantity(shift) if isinstance(shift, str) else (shift, None)
        if given is None or not given.text:
            return value * unit.scale
        if given.dimension == unit.dimension and (given.offset or unit.offset):
            return value * given.scale  # A shift is a difference of temperatures.
        return given.convert(value, unit, "The shift") * unit.scale

    def best_power(self, profile: Profile) -> float:
        """Return the given power, or the likeliest under normal noise and the default prior."""
        low, high = profile.bounds
        if self.power is None:
            return maximise(
                lambda grid: profile.log_likelihood(grid) - (grid / POWER_SD) ** 2 / 2,
                (low, high),
                high * 1e-8,
            )
        if not low <= self.power <= high:
            raise BayesdaError(
                f"The power {self.power:g} is too extreme for {self.response!r}. Give one from "
                f"{low:.3g} to {high:.3g}."
            )
        return self.power

    def inputs(self) -> dict[str, Any]:
        """Return what `declare` reads. ``gain`` and ``origin`` lead back to the response's unit."""
        return {
            "size": self.size,
            "first_shift": self.first_shift,
            "fixed_power": [] if self.power is None else self.power,
            "gain": 10 / np.log(10) / self.size if self.unit.decibel else 1 / self.unit.scale,
            "origin": self.unit.from_si(self.size - self.first_shift),
            **(self._shift_inputs if self.shift == "infer" else {}),
        }

    def declare(self, scope: Scope) -> Any:
        """Declare the power and the shift; return the response, in its unit, at a level of 0."""
        inputs, priors = scope.inputs, scope.priors
        if "fixed_power" in inputs:
            power = pm.Deterministic("boxcox_lambda", inputs["fixed_power"])
        else:
            power = priors.declare("boxcox_lambda", "Normal", mu=0.0, sigma=POWER_SD)
        size, shift, origin = inputs["size"], inputs["first_shift"], inputs["origin"]
        if "reach" in inputs:
            margin = priors.declare("margin", "LogNormal", mu=np.log(FIRST_MARGIN), sigma=2.0)
            shift = inputs["least_shift"] + margin * inputs["reach"]
            size = pt.exp(pt.log(inputs["typical"] + shift).sum() / _TYPICAL)
            origin += inputs["gain"] * (size - shift - inputs["size"] + inputs["first_shift"])
            pm.Deterministic("shift", inputs["gain"] * shift)
        scope.size, scope.transform = size, {"shift": shift, "boxcox_lambda": power}
        return origin


def shift_and_size(variables: Arrays, inputs: Arrays) -> tuple[float, float]:
    """Return the median shift and the geometric mean that goes with it, in SI."""
    if "shift" not in variables:
        return float(inputs["first_shift"]), float(inputs["size"])
    shift = float(np.median(variables["shift"]) / inputs["gain"])
    return shift, float(np.exp(np.log(inputs["typical"] + shift).mean()))
