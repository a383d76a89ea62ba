"""Noise laws and the scales that they act on. Every regression model gets its likelihood here.

A *component* is a dict that places the noise: ``location`` and ``spread`` on the noise scale,
``size`` (the typical response in SI, which divides it first), and where they apply ``nu``,
``blunder_rate``, ``boxcox_lambda``, ``shift`` (added to the response in SI) and ``weight`` (in a
mixture).
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy import special

from bayesda.graph.arrays import Tensor, Tensors
from bayesda.graph.predictive import Chance, Predictive
from bayesda.models.densities import LAPLACE, NORMAL, student
from bayesda.models.priors import Priors
from bayesda.models.transform import boxcox, boxcox_tensor, inverse_boxcox

NOISE_FLOOR = 1e-7
"""Relative noise added in quadrature to ``sigma``, so that noise-free data have a posterior."""
BLUNDER_SCALE = 3.0
"""The scale of a blunder's Laplace error. On the log scale, that is a factor of 20."""
SCALES = ("log", "linear", "boxcox")
_KINK = 0.1  # In spreads: `trust` rounds a sharp peak off within this.


@dataclass(frozen=True)
class NoiseLaw:
    """A symmetric distribution of unit scale. Each function's last argument is ``nu`` or None."""

    title: str
    log_density: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
    """The part that depends on the value, and the constant."""
    log_cdf: Callable[[Tensor, Tensor], Tensor]
    cdf: Callable[[np.ndarray, Any], np.ndarray]
    quantile: Callable[[np.ndarray, Any], np.ndarray]
    sample: Callable[[np.random.Generator, Any, Any], np.ndarray]
    mean_exp: Callable[[np.ndarray], np.ndarray]
    """The mean of ``exp(spread * noise)``, or NaN where it is infinite."""
    variance: float = 1.0
    """What a known error's variance is divided by, to add it to the squared spread."""


LAWS = {
    "normal": NoiseLaw(
        "normal",
        lambda z, nu: (-0.5 * pt.sqr(z), -0.5 * np.log(2 * np.pi)),
        lambda z, nu: NORMAL.logcdf(z),
        lambda z, nu: special.ndtr(z),
        lambda u, nu: special.ndtri(u),
        lambda rng, shape, nu: rng.standard_normal(shape),
        lambda spread: np.exp(spread**2 / 2),
    ),
    "laplace": NoiseLaw(
        "Laplace",
        lambda z, nu: (-pt.abs(z), -np.log(2)),
        lambda z, nu: LAPLACE.logcdf(z),
        lambda z, nu: np.where(z < 0, np.exp(-abs(z)) / 2, 1 - np.exp(-abs(z)) / 2),
        lambda u, nu: np.sign(0.5 - u) * np.log(2 * np.minimum(u, 1 - u)),
        lambda rng, shape, nu: rng.laplace(size=shape),
        lambda spread: np.where(spread < 1, 1 / (1 - spread**2), np.nan),
        variance=2.0,
    ),
    "student": NoiseLaw(
        "Student-t",
        lambda z, nu: (
            -(nu + 1) / 2 * pt.log(1 + pt.sqr(z) / nu),
            pt.gammaln((nu + 1) / 2) - pt.gammaln(nu / 2) - 0.5 * pt.log(nu * np.pi),
        ),
        lambda z, nu: student(nu).logcdf(z),
        lambda z, nu: special.stdtr(nu, z),
        lambda u, nu: special.stdtrit(nu, u),
        lambda rng, shape, nu: rng.standard_t(nu, shape),
        lambda spread: spread * np.nan,
    ),
}


@dataclass(frozen=True)
class Noise:
    """A noise law on a scale, as a density of the untransformed response in SI."""

    law: str
    scale: str
    blunders: bool = False
    """Whether a few rows may be recorded wrongly. Replicates have such rows; intervals do not."""

    def declare_shape(self, priors: Priors, nu: Tensor | None = None) -> Tensors:
        """Declare the law's own parameters, unless another part has declared `nu`."""
        shape = {} if nu is None else {"nu": nu}
        if self.law == "student" and nu is None:
            shape["nu"] = priors.declare("nu", "Gamma", alpha=2.0, beta=0.1)
        if self.blunders:
            shape["blunder_rate"] = priors.declare("blunder_rate", "Beta", alpha=1.0, beta=20.0)
        return shape

    def miss(self, y: Tensor, component: Tensors) -> tuple[Tensor, Tensor]:
        """Return the residual on the noise's scale, and the log Jacobian of that scale."""
        size = component["size"]
        if "shift" in component:
            y = y + component["shift"]
        if self.scale == "linear":
            value, jacobian = y / size, -pt.log(size)
        else:
            value, jacobian = pt.log(y / size), -pt.log(pt.abs(y))
        if self.scale == "boxcox":
            power = component["boxcox_lambda"]
            value, jacobian = boxcox_tensor(value, power), jacobian + power * value
        return value - component["location"], jacobian

    def _log_density_of(self, y: Tensor, miss: Tensor, component: Tensors) -> Tensor:
        spread = component["spread"]
        kernel, constant = LAWS[self.law].log_density(miss / spread, component.get("nu"))
        if not self.blunders:
            return kernel + (constant - pt.log(spread))
        rate = component["blunder_rate"]
        sound = kernel + (constant + pt.log((1 - rate) / spread))
        wrong = pt.log(rate / (2 * BLUNDER_SCALE))
        if "shift" in component:  # A blunder is placed by its logarithm, so as to favour no power.
            logs = pt.log((y + component["shift"]) / component["size"])
            wrong -= pt.abs(logs) / BLUNDER_SCALE + component["boxcox_lambda"] * logs
        else:
            wrong -= pt.abs(miss) / BLUNDER_SCALE
        return pt.maximum(sound, wrong) + pt.log(1 + pt.exp(-pt.abs(sound - wrong)))

    def log_density(self, y: Tensor, component: Tensors) -> Tensor:
        """Return the joint log density of the response and one component, Jacobian included."""
        miss, jacobian = self.miss(y, component)
        density = self._log_density_of(y, miss, component) + jacobian
        return density + pt.log(component["weight"]) if "weight" in component else density

    def trust(self, y: Tensor, miss: Tensor, component: Tensors) -> Tensor:
        """Return a row's weight in reweighted least squares: its log density's fall per miss²/2."""
        square = pt.sqr(miss) + pt.sqr(_KINK * component["spread"])
        near, far = (self._log_density_of(y, pt.sqrt(square * k), component) for k in (1.0, 1.02))
        return (near - far) / (0.01 * square)

    def working(self, miss: Tensor, component: Tensors) -> Tensor:
        """Return the residual that `trust` weights."""
        return miss

    def distribution(self, names: Sequence[str]) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """Return the response's ``logp`` and ``random``, whose parameters are `flatten`'s."""

        def logp(value: Tensor, *parameters: Tensor) -> Tensor:
            components = _components(dict(zip(names, parameters, strict=True)))
            densities = [self.log_density(value, component) for component in components]
            if len(densities) == 1:
                return densities[0]
            top, ratios = scaled_exponentials(densities)
            return top + pt.log(pt.add(*ratios))

        def random(*parameters: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
            outputs = dict(zip(names, parameters, strict=True))
            return self.predictive(outputs, Chance(rng, size)).draws

        return logp, random

    def predictive(self, outputs: Mapping[str, np.ndarray], chance: Chance | None) -> Predictive:
        """Draw the response from `flatten`'s outputs; without `chance`, leave the noise out."""
        components = _components(outputs)
        with np.errstate(all="ignore"):
            parts = [self._realise(component, chance) for component in components]
        if len(parts) == 1:
            return parts[0]
        weights = [component["weight"] for component in components]
        chance = chance or Chance(np.random.default_rng(0), (len(weights[0]), 1), stratified=True)
        u = chance.uniform()
        chosen = sum((u > edge).astype(int) for edge in np.cumsum(weights, axis=0)[:-1])
        return Predictive(
            np.choose(chosen, [part.draws for part in parts]),
            np.sum([w * part.means for w, part in zip(weights, parts, strict=True)], axis=0),
            np.choose(chosen, [part.lost for part in parts]),
        )

    def _realise(self, component: Mapping[str, np.ndarray], chance: Chance | None) -> Predictive:
        law, nu = LAWS[self.law], component.get("nu")
        location, spread, size = component["location"], component["spread"], component["size"]
        z: Any = 0.0
        if chance is not None and chance.stratified:
            z = law.quantile(chance.uniform(), nu)
        elif chance is not None:
            z = law.sample(chance.rng, chance.shape, nu)
            if self.blunders:
                wrong = chance.rng.laplace(0, BLUNDER_SCALE, chance.shape)
                if "shift" in component:
                    wrong = boxcox(wrong, component["boxcox_lambda"]) - location
                z = np.where(chance.uniform() < component["blunder_rate"], wrong / spread, z)
        value = location + spread * z
        lost: Any = 0.0
        if self.scale == "linear":
            draws = size * value
            means = size * location * (1.0 if nu is None else np.where(nu > 1, 1.0, np.nan))
        elif self.scale == "log":
            draws = size * np.exp(value)
            means = size * np.exp(location) * law.mean_exp(spread)
        else:
            power = component["boxcox_lambda"]
            lost = power * value <= -1
            if chance is not None and lost.any():
                value[lost] = _condition(law, component, z, lost)
            draws = means = size * inverse_boxcox(value, power)
        shift = component.get("shift", 0.0)
        return Predictive(draws - shift, (draws if chance is None else means) - shift, lost)


def scaled_exponentials(logs: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """Return the largest of some logarithms, and their exponentials divided by the largest."""
    top = functools.reduce(pt.maximum, logs)
    return top, [pt.exp(value - top) for value in logs]


def flatten(components: Sequence[Tensors]) -> Tensors:
    """Return the components as one dict, with keys such as ``location:0``."""
    return {f"{name}:{j}": v for j, part in enumerate(components) for name, v in part.items()}


def _components(flat: Mapping[str, Any]) -> list[dict[str, Any]]:
    parts: dict[str, dict[str, Any]] = {}
    for key in flat:
        name, colon, index = key.partition(":")
        if colon:
            parts.setdefault(index, {})[name] = flat[key]
    return list(parts.values())


def _condition(
    law: NoiseLaw, component: Mapping[str, np.ndarray], z: np.ndarray, lost: np.ndarray
) -> np.ndarray:
    """Move draws that fell outside the Box-Cox range to the same quantile of the part inside."""
    location, spread, power, nu, z = (
        np.broadcast_to(value, lost.shape)[lost]
        for value in (
            *(component[name] for name in ("location", "spread", "boxcox_lambda")),
            component.get("nu", np.inf),
            z,
        )
    )
    side = np.sign(power)  # Reflect, so that the lost part is always the lower tail.
    edge = side * (-1 / power - location) / spread
    position = law.cdf(side * z, nu) / law.cdf(edge, nu)
    inside = -law.quantile(position * law.cdf(-edge, nu), nu)
    return location + side * spread * np.where(np.isfinite(inside), inside, edge + 1 / edge)
