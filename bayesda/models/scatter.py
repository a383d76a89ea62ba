"""The part that places noise around a regression's laws."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesda.graph.arrays import Arrays, Tensor, Tensors
from bayesda.models.noise import LAWS, NOISE_FLOOR, Noise, scaled_exponentials
from bayesda.models.parts import Block, Law, Mean, Parameter, Part, Scope
from bayesda.models.transform import boxcox_tensor

_MEANINGS = {
    "nu": "degrees of freedom",
    "blunder_rate": "share of rows recorded wrongly; the band is for the others",
}


class Scatter(Part):
    """Declares ``sigma`` and the noise law's shape, and adds known errors to the spread."""

    slow = ("nu", "blunder_rate")

    def __init__(self, mean: Mean) -> None:
        self.mean, self.noise = mean, mean.noise
        self.key = self.noise

    def title(self) -> str:
        """Say what noise this is."""
        scale = "Box-Cox" if self.noise.scale == "boxcox" else self.noise.scale
        return f"{LAWS[self.noise.law].title} noise on the {scale} scale"

    def unit(self, size: Any) -> Any:
        """Return the `sigma` of a spread of 1, since on the linear scale `sigma` is in SI."""
        return size if self.noise.scale == "linear" else 1.0

    def declare(self, scope: Scope, laws: list[Law]) -> list[Tensors]:
        """Return a component of the noise for each law, and record what the optimiser reads."""
        priors, noise = scope.priors, self.noise
        shared = {**scope.transform, **noise.declare_shape(priors, scope.nu)}
        shared |= {"side": scope.rows["side"]} if "side" in scope.rows else {}
        if noise.scale == "boxcox" and not self.mean.is_transformed:
            shared["boxcox_lambda"] = priors.declare("boxcox_lambda", "Normal", mu=0.5, sigma=1.0)
        # Nearly flat in log sigma, unless zero is plausible or would let a component collapse.
        has_errors = bool(scope.moves or scope.response_error)
        unit, several = self.unit(scope.size), len(laws) > 1
        sigma = priors.declare(
            "sigma",
            "Gamma",
            alpha=1.0 if several or has_errors else 0.25,
            beta=1 / (unit * scope.span),
            shape=(len(laws),) if several else (),
            dims=("component",) if several else None,
        )
        floor = scope.inputs.get("fineness", 1.0) * NOISE_FLOOR
        components = []
        for j, law in enumerate(laws):
            location, gain, known = self._place(scope, law, shared)
            variance = pt.sqr((sigma[j] if several else sigma) / unit) + floor**2
            if known:
                variance = variance + pt.add(*known) / LAWS[noise.law].variance
            size = scope.size if law.sign is None else scope.size * law.sign
            component = {"location": location, "spread": pt.sqrt(variance), "size": size, **shared}
            components.append(component | {"weight": law.weight} if several else component)
            scope.outputs[f"gain_{j}"] = gain
        self._record_misses(scope, components)
        return components

    def _place(
        self, scope: Scope, law: Law, shared: Tensors
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return the location, its derivative in the level, and the known variances there."""
        level, factor, power = law.level, law.factor, shared.get("boxcox_lambda")
        # `per_fraction` and `per_amount` are how far an error of the response moves the miss.
        if self.mean.is_transformed:
            location, gain = level, 1.0
            stretch = pt.maximum(1 + power * level, 1e-6)  # This is (value / size)^power.
            value = scope.size * pt.exp(
                pt.switch(pt.abs(power) < 1e-9, level, pt.log(stretch) / (power + pt.eq(power, 0)))
            )
            per_amount = stretch / value
            per_fraction = per_amount * (value - shared["shift"])
        elif self.noise.scale == "linear":
            location = gain = pt.exp(level) if factor is None else factor * pt.exp(level)
            per_fraction, per_amount = gain, 1 / scope.size
        else:
            log_law = level if factor is None else level + pt.log(factor)
            location, gain = log_law, 1.0
            if power is not None:
                location, gain = boxcox_tensor(log_law, power), pt.exp(power * log_law)
            per_fraction, per_amount = gain, gain * pt.exp(-log_law) / scope.size
        known = [pt.sqr(gain) * scope.variance(law.slopes)] if scope.covariance else []
        if scope.response_error:
            fraction, amount = scope.response_error
            known += [pt.sqr(per_fraction * fraction), pt.sqr(per_amount * amount)]
        return location, gain, known

    def _record_misses(self, scope: Scope, components: list[Tensors]) -> None:
        y, claims = scope.rows["y"], [pt.ones(())]
        if len(components) > 1:
            ratios = scaled_exponentials([self.noise.log_density(y, c) for c in components])[1]
            claims = [ratio / pt.add(*ratios) for ratio in ratios]
        for j, (component, claim) in enumerate(zip(components, claims, strict=True)):
            miss = self.noise.miss(y, component)[0]
            trust = claim * self.noise.trust(y, miss, component)
            scope.outputs |= {f"miss_{j}": miss, f"trust_{j}": trust, f"claim_{j}": claim}
            scope.outputs[f"working_{j}"] = self.noise.working(miss, component)

    def start(self, inputs: Arrays, rows: Arrays) -> Mapping[str, Any]:
        power = {} if self.mean.is_transformed else {"boxcox_lambda": 0.0}
        return {"nu": 4.0, "blunder_rate": 0.05, **power}

    @np.errstate(over="ignore")
    def matching_sigma(self, misses: np.ndarray, inputs: Arrays) -> np.ndarray:
        """Return the `sigma` that suits each start's misses (starts by components by rows)."""
        nearest = np.nan_to_num(np.abs(misses), nan=10.0, posinf=10.0).min(axis=1)
        if self.noise.law == "student" or self.noise.blunders or misses.shape[1] > 1:
            spread = 1.3 * np.quantile(nearest, 0.5 + 2 / (nearest.shape[1] + 4), axis=1)
        else:
            spread = np.sqrt(np.mean(nearest**2, axis=1))
        least = inputs.get("fineness", 1.0) * NOISE_FLOOR / 10
        return self.unit(inputs["size"]) * np.maximum(spread, least)

    def blocks(self, inputs: Arrays, rows: Arrays) -> Sequence[Block] | None:
        on_level = self.noise.scale == "log" or self.mean.is_transformed
        return [] if on_level and self.noise == Noise("normal", self.noise.scale) else None

    def parameters(self, variables: Arrays, inputs: Arrays) -> dict[str, Parameter]:
        sigma, unit = variables["sigma"], self.mean.table.units[self.mean.response]
        remark = f"noise scale, on the {'log' if self.noise.scale == 'log' else 'Box-Cox'} scale"
        if self.noise.scale == "linear":
            sigma = sigma / unit.scale
            remark = f"noise scale, in {unit}" if str(unit) else "noise scale"
        shown = {"sigma": Parameter(sigma, remark)}
        if sigma.ndim > 1:
            shown = {f"sigma[{j}]": Parameter(column, remark) for j, column in enumerate(sigma.T)}
        meanings = _MEANINGS | (
            {} if self.mean.is_transformed else {"boxcox_lambda": "Box-Cox power"}
        )
        return shown | {
            n: Parameter(variables[n], t) for n, t in meanings.items() if n in variables
        }
