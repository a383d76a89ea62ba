"""Regressions whose response is, in some rows, only known to lie beyond a limit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt

from bayesda.data.table import Table
from bayesda.graph.arrays import Arrays, Tensor, Tensors, count, cut
from bayesda.graph.predictive import Chance
from bayesda.graph.target import Target
from bayesda.models.noise import BLUNDER_SCALE, LAWS, Noise
from bayesda.models.recording import record

_SIMULATED = 200


def with_limits(table: Table, response: str, flags: str | None) -> Table:
    """Return a table whose response is numbers, with its limits and run-outs marked in `sides`."""
    if table[response].dtype != object and flags is None:
        return table
    sides = record(table, response, censored=flags).sides
    cells = np.array([str(cell).lstrip("<>=") for cell in table[response]], float)
    marked = {**table.sides, response: sides} if sides.any() else table.sides
    return replace(table, columns={**table.columns, response: cells}, sides=marked)


class CensoredNoise(Noise):
    """Gives each row whose ``side`` is not 0 the probability of lying that side of its limit."""

    def log_density(self, y: Tensor, component: Tensors) -> Tensor:
        beyond = self._log_beyond(y, self.miss(y, component)[0], component)
        beyond += pt.log(component.get("weight", 1.0))
        return pt.switch(pt.eq(component["side"], 0), super().log_density(y, component), beyond)

    def _log_beyond(self, y: Tensor, miss: Tensor, component: Tensors) -> Tensor:
        side = _side(component)
        # A measured row gets a place so far out that its tail is quick to work out.
        z = pt.switch(pt.eq(side, 0), -1e4, -side * miss / component["spread"])
        sound = LAWS[self.law].log_cdf(z, component.get("nu"))
        if not self.blunders:
            return sound
        if "shift" in component:
            miss = pt.log((y + component["shift"]) / component["size"])
        wrong = LAWS["laplace"].log_cdf(-side * miss / BLUNDER_SCALE, None)
        rate = component["blunder_rate"]
        return pt.logaddexp(sound + pt.log1p(-rate), wrong + pt.log(rate))

    def working(self, miss: Tensor, component: Tensors) -> Tensor:
        """Put a limit's row about where Newton's step would, if the noise were normal."""
        side = _side(component)
        reach = (miss + side * pt.sqrt(pt.sqr(miss) + 5 * pt.sqr(component["spread"]))) / 2
        return pt.switch(pt.eq(side, 0), miss, reach)

    def trust(self, y: Tensor, miss: Tensor, component: Tensors) -> Tensor:
        step = 0.01 * component["spread"]
        near, far = (self._log_beyond(y, miss + k * step, component) for k in (-0.5, 0.5))
        own = (near - far) / (step * self.working(miss, component))
        return pt.switch(pt.eq(component["side"], 0), super().trust(y, miss, component), own)


def _side(component: Tensors) -> Tensor:
    """Return the side on the noise's scale, which runs backwards for a negative response."""
    return component["side"] * pt.sign(component["size"])


def completed_response(target: Target, point: Arrays) -> np.ndarray:
    """Return the response, with each limit replaced by a draw from beyond it, at one point.

    If the model is right, these are values that might have been measured, so tests made for
    measurements hold for them. A limit that hardly a draw passes stays as it is.
    """
    rows, rng = target.problem.rows, np.random.default_rng(0)
    y, own = rows["y"].copy(), cut(rows, limited := rows["side"] != 0)
    outputs = target.outputs(cut(point, np.zeros(_SIMULATED, int)), own)
    draws = target.problem.predictive(outputs, Chance(rng, (_SIMULATED, 1), stratified=True)).draws
    beyond = own["side"] * (draws - own["y"]) > 0
    pick = np.argmax(beyond * rng.random(beyond.shape), axis=0), np.arange(count(own))
    y[limited] = np.where(beyond[pick], draws[pick], own["y"])
    return y
