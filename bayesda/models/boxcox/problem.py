"""A Box-Cox regression bound to data: its PyMC model and its Gaussian linear form."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesda.data.table import Table
from bayesda.data.units import parse_quantity
from bayesda.errors import BayesdaError
from bayesda.formula.design import Design
from bayesda.formula.terms import Formula
from bayesda.graph.arrays import Arrays, Tensor, Tensors, thinned
from bayesda.graph.conjugate import Conjugate, LinearSystem, whitening
from bayesda.graph.predictive import Chance, Predictive
from bayesda.graph.problem import Problem
from bayesda.models.boxcox.profile import Profile, maximise
from bayesda.models.noise import NOISE_FLOOR, Noise
from bayesda.models.priors import Priors
from bayesda.models.robust import robust_fit
from bayesda.models.support import outside
from bayesda.models.transform import boxcox

if TYPE_CHECKING:
    from bayesda.models.boxcox.spec import BoxCox

POWER_SD = 4.0
"""The default prior of λ is normal about zero, and nearly flat over the powers in use."""
_WIDE = 5.0  # The coefficients' prior scale, in root mean squares of the transformed response.
_FIRST_MARGIN = np.exp(-1.0)
_TYPICAL = 64  # This many quantiles of the response stand for it, where the shift varies.


class BoxCoxProblem(Problem):
    """A Box-Cox regression with its data.

    The free ``effect`` holds the coefficients of the whitened design, in units of their prior
    scale. An inferred shift is set by ``margin``: the smallest shifted response is
    ``floor + margin * reach``, and the floor keeps the likelihood bounded. ``fineness`` lowers
    the least noise for a response that varies by only a small part of its size.
    """

    spec: BoxCox

    @cached_property
    def formula(self) -> Formula:
        """The settled formula."""
        return Formula(self.spec.formula)

    @cached_property
    def design(self) -> Design:
        """The formula's columns, with the levels of the fitted rows."""
        return Design(self.formula, self.table)

    @cached_property
    def whitening(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre of the design, and the matrix that whitens it."""
        if "inputs" in vars(self):
            return self.inputs["centre"], self.inputs["whiten"]
        return whitening(self.design.matrix(self.table))

    @property
    def fitted_columns(self) -> np.ndarray:
        """The positions of the design's columns that have a coefficient."""
        return np.flatnonzero(self.whitening[1].any(axis=1))

    @property
    def noise(self) -> Noise:
        """The noise on the transformed scale."""
        return Noise(self.spec.noise, "boxcox")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.formula.names

    @property
    def structure(self) -> Hashable:
        return self.noise, repr(self.spec.priors)

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        return {"predictor": [self.design.labels[j] for j in self.fitted_columns]}

    @cached_property
    def _shift_inputs(self) -> dict[str, Any]:
        values = np.sort(self.table.si(self.response))
        above = values[values > values[0]] - values[0]
        # Ties at the bottom were rounded there, so they stand for half a step at least.
        floor = above[0] * (0.5 if values[1] == values[0] else 0.05)
        typical = values[((np.arange(_TYPICAL) + 0.5) * len(values) / _TYPICAL).astype(int)]
        return {"least_shift": floor - values[0], "reach": np.median(above), "typical": typical}

    @property
    def first_shift(self) -> float:
        """The shift in SI: as given, or the prior's median where it is inferred."""
        shift, unit = self.spec.shift, self.table.units[self.response]
        if shift == "infer":
            return self._shift_inputs["least_shift"] + _FIRST_MARGIN * self._shift_inputs["reach"]
        value, given = parse_quantity(shift) if isinstance(shift, str) else (shift, None)
        if given is None or not given.text:
            return value * unit.scale
        if given.dimension == unit.dimension and (given.offset or unit.offset):
            return value * given.scale  # A shift is a difference of temperatures.
        return given.convert(value, unit, "The shift") * unit.scale

    def profile(self) -> tuple[Profile, float]:
        """Return the regressions at `first_shift`, and the geometric mean that they divide by."""
        shifted = self.rows["y"] + self.first_shift
        size = float(np.exp(np.log(shifted).mean()))
        return Profile(self.rows["design"], np.log(shifted / size)), size

    def derive_inputs(self) -> Mapping[str, Any]:
        (profile, size), power = self.profile(), self.spec.power
        low, high = profile.bounds
        if power is None:
            power = _best_power(profile)
        elif not low <= power <= high:
            raise BayesdaError(
                f"The power {power:g} is too extreme for {self.response!r}. Give one from "
                f"{low:.3g} to {high:.3g}."
            )
        scale = _WIDE * size * np.sqrt(np.mean(boxcox(profile.logs, power) ** 2))
        inputs: dict[str, Any] = {
            "size": size,
            "first_shift": self.first_shift,
            "effect_scale": scale,
        }
        inputs["fineness"] = min(scale / size, 1.0)
        inputs["fixed_power"] = [] if self.spec.power is None else power
        (centre, whiten), unit = self.whitening, self.table.units[self.response]
        gain = 10 / np.log(10) / size if unit.decibel else 1 / unit.scale
        report = gain * scale * self.uncentre(whiten) * self.design.scales(self.table)[:, None]
        report = report[self.fitted_columns]
        return {
            **inputs,
            **(self._shift_inputs if self.spec.shift == "infer" else {}),
            "centre": centre,
            "whiten": whiten,
            "gain": gain,
            "origin": unit.from_si(size - self.first_shift),
            "to_coefficient": report,
            "from_coefficient": np.linalg.inv(report) if self._has_prior("coefficient") else [],
        }

    def _has_prior(self, name: str) -> bool:
        return name in (self.spec.priors or {})

    def uncentre(self, slopes: np.ndarray) -> np.ndarray:
        """Turn coefficients of the centred design into those of the design itself."""
        result = slopes.copy()
        result[0] -= self.whitening[0] @ slopes
        return result

    def encode(self, table: Table, *, observed: bool) -> Arrays:
        centre, whiten = self.whitening
        y = table.si(self.response) if observed else np.ones(len(table))
        return {"y": y, "design": (self.design.matrix(table) - centre) @ whiten}

    def define(self, inputs: Tensors, rows: Tensors) -> Tensors:
        import pymc as pm
        import pytensor.tensor as pt

        priors = Priors(self.spec.priors)
        if "fixed_power" in inputs:
            power = pm.Deterministic("boxcox_lambda", inputs["fixed_power"])
        else:
            power = priors.declare("boxcox_lambda", "Normal", mu=0.0, sigma=POWER_SD)
        size, shift, origin = inputs["size"], inputs["first_shift"], inputs["origin"]
        if "reach" in inputs:
            margin = priors.declare("margin", "LogNormal", mu=np.log(_FIRST_MARGIN), sigma=2.0)
            shift = inputs["least_shift"] + margin * inputs["reach"]
            size = pt.exp(pt.log(inputs["typical"] + shift).sum() / _TYPICAL)
            origin += inputs["gain"] * (size - shift - inputs["size"] + inputs["first_shift"])
            pm.Deterministic("shift", inputs["gain"] * shift)
        scale = inputs["effect_scale"] / size
        sigma = priors.declare("sigma", "Gamma", alpha=0.25, beta=1 / scale)
        effect = _declare_effect(priors, inputs, origin)
        component = {
            "location": pt.dot(rows["design"], scale * effect),
            "spread": (sigma**2 + (inputs["fineness"] * NOISE_FLOOR) ** 2) ** 0.5,
            "size": size,
            "shift": shift,
            "boxcox_lambda": power,
        }
        outputs = self.noise.observe(rows["y"], [component | self.noise.declare_shape(priors)])
        priors.finish()
        return outputs

    def predictive(self, outputs: Mapping[str, np.ndarray], chance: Chance | None) -> Predictive:
        return self.noise.predictive(outputs, chance)

    def starts(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        inputs, some = self.inputs, thinned(len(self.table))
        design, fineness = self.rows["design"][some], inputs["fineness"]
        logs = np.log((self.rows["y"][some] + inputs["first_shift"]) / inputs["size"])

        def start(power: float) -> dict[str, Any]:
            slopes, sigma, _ = robust_fit(design, boxcox(logs, power) / fineness)
            effect = fineness * slopes * inputs["size"] / inputs["effect_scale"]
            coefficient = inputs["to_coefficient"] @ effect
            coefficient[0] += inputs["origin"]
            point = {"effect": effect, "coefficient": coefficient, "sigma": fineness * sigma}
            return point | {"boxcox_lambda": power, "margin": _FIRST_MARGIN, "nu": 4.0}

        if self.spec.power is not None:
            return [start(self.spec.power)]

        def misfit(point: dict[str, Any]) -> float:
            return np.log(point["sigma"]) - point["boxcox_lambda"] * logs.mean()

        # Outliers can drag the least-squares power far from the one that heavy tails prefer.
        plain = start(_best_power(Profile(design, logs)))
        with np.errstate(all="ignore"):
            robust = min(map(start, (-1.0, 0.0, 0.5, 1.0, 2.0)), key=misfit)
        return [robust, plain] if misfit(robust) < misfit(plain) else [plain]

    def conjugate(self) -> Conjugate | None:
        plain = self.spec.noise == "normal" and self.spec.shift != "infer" and not self.spec.priors
        return _Gaussian(self) if plain else None

    def extrapolated(self, table: Table) -> np.ndarray:
        seen, new = self.design.matrix(self.table)[:, 1:], self.design.matrix(table)[:, 1:]
        sizes = np.where(np.ptp(seen, axis=0) > 0, np.ptp(seen, axis=0), np.abs(seen[0]))
        sizes[sizes == 0] = 1.0
        return outside(seen / sizes, new / sizes)


def _best_power(profile: Profile) -> float:
    """Return the likeliest power under normal noise and the default prior."""
    return maximise(
        lambda grid: profile.log_likelihood(grid) - (grid / POWER_SD) ** 2 / 2,
        profile.bounds,
        profile.bounds[1] * 1e-8,
    )


def _declare_effect(priors: Priors, inputs: Tensors, origin: Tensor) -> Tensor:
    """Declare ``effect`` and ``coefficient``: one is free, and the other follows from it."""
    import pymc as pm
    import pytensor.tensor as pt

    width = inputs["to_coefficient"].type.shape[0]
    offset = origin * np.eye(width)[0]
    if "coefficient" in priors:
        coefficient = priors.declare("coefficient", shape=(width,), dims=("predictor",))
        return pm.Deterministic("effect", pt.dot(inputs["from_coefficient"], coefficient - offset))
    effect = priors.declare("effect", "Normal", shape=(width,), mu=0.0, sigma=1.0)
    coefficient = offset + pt.dot(inputs["to_coefficient"], effect)
    pm.Deterministic("coefficient", coefficient, dims="predictor")
    return effect


class _Gaussian(Conjugate):
    """The regression with normal noise. Its outer parameter is the power, unless that is fixed."""

    def __init__(self, problem: BoxCoxProblem) -> None:
        inputs, self.power = problem.inputs, problem.spec.power
        shifted, self.unit = problem.rows["y"] + inputs["first_shift"], inputs["fineness"]
        self.profile = Profile(problem.rows["design"], np.log(shifted / inputs["size"]))
        self.rows, self.log_total = len(shifted), np.log(shifted * self.unit).sum()
        self.design = self.profile.root[None] * inputs["effect_scale"] / inputs["size"] / self.unit
        self.outer_range = self.profile.bounds if self.power is None else None

    def system(self, outer: np.ndarray) -> LinearSystem:
        powers = outer if self.power is None else np.array([self.power])
        jacobian = powers * self.profile.logs.sum() - self.log_total
        along, squares = self.profile.solve(powers)
        return LinearSystem(self.design, along / self.unit, squares / self.unit**2, jacobian)

    def scales(self, outer: np.ndarray, sigma: np.ndarray) -> tuple[Arrays, np.ndarray | float]:
        power = {"boxcox_lambda": outer} if self.power is None else {}
        return {"sigma": self.unit * sigma, **power}, np.log(self.unit)

    def coefficients(
        self, outer: np.ndarray, sigma: np.ndarray, z: np.ndarray, rng: np.random.Generator
    ) -> Arrays:
        return {"effect": z}
