"""One power law, or a blend of several: ``F_0 * (sum of s_j * F_j * T_j^m)^(1/m)``."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import logsumexp, softmax

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.graph.arrays import Arrays, Tensor, Tensors, cut, thinned
from bayesda.models.means.exponents import WIDE
from bayesda.models.means.ordering import joint_inputs
from bayesda.models.means.power_terms import Freedom, PowerTerms, TermDesigns, Terms, joined
from bayesda.models.noise import Noise, scaled_exponentials
from bayesda.models.parts import Block, Law, Parameter, Scope
from bayesda.models.priors import NEGATIVE, POSITIVE
from bayesda.models.robust import robust_fit
from bayesda.models.starts import through_few_rows, touching_terms

_POWER_PRIOR: Tensors = {"mu": 0.4, "sigma": 0.65}  # 95% of it lies between 0.4 and 5.3.
_ANCHORS = 32


@dataclass(frozen=True)
class Blend:
    """How the terms combine. `power` is a number, or ``"positive"`` or ``"negative"`` to infer."""

    signs: tuple[int, ...] = (1,)
    factors: tuple[str | None, ...] = (None,)
    multiplier: str | None = None
    power: float | str = 1.0

    @property
    def infers_power(self) -> bool:
        """Whether the power is a free variable."""
        return isinstance(self.power, str)

    @property
    def side(self) -> int:
        """The sign of the power."""
        return (
            -1
            if self.power == "negative" or (not isinstance(self.power, str) and self.power < 0)
            else 1
        )

    @property
    def is_signed(self) -> bool:
        """Whether a term may take away from the sum."""
        return min(self.signs) < 0 or any(self.factors)

    @property
    def known(self) -> dict[str, str]:
        """The known factors and the multiplier, by the names of their row arrays."""
        texts = {f"factor_{j}": text for j, text in enumerate(self.factors)}
        return {
            key: text for key, text in (texts | {"multiplier": self.multiplier}).items() if text
        }

    @property
    def names(self) -> list[str]:
        """The columns and constants that those use."""
        return [name for text in self.known.values() for name in Expression(text).names]


class PowerSum(PowerTerms):
    """Terms that add up, after each is raised to the blending power."""

    slow = ("power", "power_size")

    def __init__(self, freedom: Freedom, noise: Noise, blend: Blend) -> None:
        super().__init__(freedom, noise)
        self.blend, y = blend, self.table.si(self.response)
        self.columns = tuple(dict.fromkeys([*self.features, *blend.names]))
        has_factor = blend.is_signed or blend.multiplier is not None
        self.is_linear = self.count == 1 and not has_factor
        self.sign = -1 if not has_factor and noise.scale == "linear" and y.sum() < 0 else 1
        #: Whether the response takes the law's sign, with log noise acting on its size alone.
        self.keeps_sign = has_factor and noise.scale == "log" and bool((y < 0).any())
        self.is_robust = noise.law == "student" or noise.blunders
        self.racers = 16 * self.count if self.count > 1 else 12

    def title(self) -> str:
        return "Power law" if self.count == 1 else f"Sum of {self.count} power laws"

    def kind(self, index: int) -> Hashable:
        return super().kind(index), self.blend.signs[index], self.blend.factors[index]

    @property
    def key(self) -> Hashable:  # type: ignore[override]
        return self.exponent_key, self.blend.signs, self.blend.power, self.sign, self.keeps_sign

    # The data.

    def known_factors(self, table: Table) -> Arrays:
        """Return the values of the terms' factors and of the multiplier, where there are any."""
        values = {}
        for key, text in self.blend.known.items():
            value, dimension = Expression(text).evaluate(table)
            if dimension:
                raise BayesdaError(
                    f"The factor {text!r} has the dimension {dimension}. Make it dimensionless."
                )
            values[key] = value + np.zeros(len(table))
        return values

    def encode(self, table: Table, inputs: Arrays, observed: bool) -> Arrays:
        return super().encode(table, inputs, observed) | self.known_factors(table)

    @np.errstate(all="ignore")
    def log_sizes(self, inputs: Arrays) -> np.ndarray:
        multiplier = self.known_factors(self.table).get("multiplier", 1.0)
        return super().log_sizes(inputs) - np.log(np.abs(multiplier))

    @cached_property
    def anchors(self) -> np.ndarray:  # type: ignore[override]
        """Rows spread far apart over the data."""
        some = np.arange(len(self.table))[thinned(len(self.table))]
        left, singular, _ = np.linalg.svd(self.centred[some], full_matrices=False)
        points = left[:, singular > 1e-9 * singular[0]]
        nearest, picked = np.sum(points**2, axis=1), []
        for _ in range(_ANCHORS):
            picked.append(int(np.round(nearest / (nearest.max() or 1), 9).argmax()))
            distances = np.sum((points - points[picked[-1]]) ** 2, axis=1)
            nearest = distances if len(picked) == 1 else np.minimum(nearest, distances)
        return some[picked]

    def inputs(self, known: Arrays) -> Mapping[str, Any]:
        inputs = dict(super().inputs(known))
        if self.count == 1:
            return inputs
        design, logs = self.rough(inputs)
        some = thinned(len(logs), 500)
        law = (
            design[self.anchors]
            @ robust_fit(design[some], np.nan_to_num(logs[some], posinf=0, neginf=0))[0]
        )
        anchors = {"anchor_features": self.centred[self.anchors], "anchor_law": law}
        return inputs | anchors | self._joint(np.array([prior.mean for prior in self.term_priors]))

    def refine(self, inputs: Arrays, variables: Arrays, law: np.ndarray) -> Mapping[str, Any]:
        law = np.nan_to_num(law).clip(-700, 700)
        if self.blend.is_signed and self.noise.scale == "linear":  # It may cross zero or a pole.
            law = (np.maximum if self.blend.side > 0 else np.minimum)(law, np.median(law))
        joint = self._joint(self.terms(variables).coefficients[0])
        return joint | {"anchor_law": law, "terms_ordered": 1.0}

    def _joint(self, estimate: np.ndarray) -> dict[str, Any]:
        priors, factors = self.term_priors, self.blend.factors
        pairs = [
            (i, j)
            for i, j in itertools.combinations(range(self.count), 2)
            if factors[i] == factors[j]
        ]
        return joint_inputs(
            np.array([prior.mean for prior in priors]),
            [prior.factor for prior in priors],
            self.like_terms,
            [] if self.space.chosen else pairs,
            self.centred.T @ self.centred / len(self.centred),
            estimate,
        )

    # The graph.

    def _declare_power(self, scope: Scope) -> Tensor:
        power = self.blend.power
        if not isinstance(power, str):
            if self.axis == "term":
                pm.Deterministic("power", pt.constant(float(power), dtype="float64"))
            return power
        if power == "positive" or "power" in scope.priors:
            bounds = POSITIVE if power == "positive" else NEGATIVE
            return scope.priors.declare("power", "LogNormal", bounds=bounds, **_POWER_PRIOR)
        return pm.Deterministic("power", -pm.LogNormal("power_size", **_POWER_PRIOR))

    def declare_levels(self, scope: Scope, coefficients: Tensor) -> Tensor:
        if self.count == 1:
            return super().declare_levels(scope, coefficients)
        inputs, power, side = scope.inputs, scope.outputs["power"], self.blend.side
        if "weight" in scope.priors:
            total = scope.priors.declare(
                "overall_intercept", "Normal", mu=0.0, sigma=WIDE * scope.span
            )
            return total + pt.log(self.declare_each(scope, "weight", bounds=POSITIVE)) / power
        # Each term is near the whole law somewhere in the data, so that none can vanish.
        heights = coefficients @ inputs["anchor_features"].T - inputs["anchor_law"]
        mean = -side * pt.max(side * heights, axis=1)
        return self.declare_each(scope, "intercept", "Normal", mu=mean, sigma=0.5 + side / power)

    def declare(self, scope: Scope) -> list[Law]:
        power = scope.outputs["power"] = self._declare_power(scope)
        levels, logs, slopes = self.declare_terms(scope)
        if self.axis == "term":
            weights = pt.exp(power * levels - pt.max(power * levels))
            self.record("weight", weights / weights.sum())
        level, slope, factor = logs[0], slopes[0], None
        if self.count > 1 or self.blend.is_signed:
            level, slope, factor = self._combine(scope, logs, slopes, power)
        if (multiplier := scope.rows.get("multiplier")) is not None:
            factor = multiplier if factor is None else factor * multiplier
        if self.keeps_sign and factor is not None:
            return [Law(level, slope, pt.abs(factor), pt.sign(factor))]
        return [Law(level, slope, -1.0 if self.sign < 0 else factor)]

    def _combine(
        self, scope: Scope, logs: list[Tensor], slopes: list[Tensors], power: Tensor
    ) -> tuple[Tensor, Tensors, Tensor | None]:
        """Return the log size of the blend, its slopes, and its sign where that can change."""
        blend, sign = self.blend, None
        top, parts = scaled_exponentials(
            logs if blend.power == 1 else [power * log for log in logs]
        )
        for j in range(self.count):
            parts[j] = parts[j] if blend.signs[j] > 0 else -parts[j]
            parts[j] = parts[j] * scope.rows[f"factor_{j}"] if blend.factors[j] else parts[j]
        total = pt.add(*parts)
        shares = [part / total for part in parts]
        scope.outputs |= {f"share_{j}": share for j, share in enumerate(shares)}
        if blend.is_signed and not blend.infers_power and 1 / power % 1 == 0:
            sign = pt.sign(total) if 1 / power % 2 else None  # An odd root keeps a minus.
            total = pt.abs(total)
        level = top + pt.log(total) if blend.power == 1 else (top + pt.log(total)) / power
        weighted = list(zip(shares, slopes, strict=True))
        slope = {
            name: pt.add(*(share * own[name] for share, own in weighted)) for name in scope.moves
        }
        if scope.covariance:  # The law is curved in the logs, which moves its expectation.
            each = pt.add(*(share * scope.variance(own) for share, own in weighted))
            level = level + power / 2 * (each - scope.variance(slope))
        return level, slope, sign

    def blocks(self, inputs: Arrays, rows: Arrays) -> list[Block] | None:
        if not self.is_linear:
            return None
        prior, scale = self.term_priors[0], WIDE * inputs["log_range"]

        def intercept(z: np.ndarray) -> Arrays:
            return {"intercept": scale * (z if self.axis else z[:, 0])}

        ones = np.broadcast_to(1.0, (len(rows["y"]), 1))
        return [
            Block(ones, np.zeros(1), np.array([[scale]]), intercept),
            Block(rows["features"], prior.mean, prior.factor, prior.coordinates),
        ]

    # Starts.

    def starts(self, inputs: Arrays, offset: np.ndarray, rng: np.random.Generator) -> Arrays:
        blend, batches = self.blend, []
        powers = np.full(self.racers, 1.0 if isinstance(blend.power, str) else blend.power)
        if blend.infers_power:
            powers = blend.side * np.geomspace(0.4, 6, self.racers)
        for priors in self.start_priors:
            designs = self.designs(priors, inputs, offset)
            if not self.is_linear:
                batches.append(self._touching(designs, powers, rng))
                continue
            design, target = designs.design[0, 0].T, designs.target[0, 0]
            usable = np.isfinite(target)
            theta = robust_fit(design[usable], target[usable])[0][None, None]
            if self.is_robust:
                theta = np.vstack(
                    [theta, through_few_rows(designs.design, designs.target, 60, rng)]
                )
            batches.append(designs.terms(theta, np.ones(len(theta))))
        return self.variables(joined(batches))

    def _touching(
        self, designs: TermDesigns, powers: np.ndarray, rng: np.random.Generator
    ) -> Terms:
        known, ones = self.known_factors(self.table), np.ones(len(self.table))
        towards = np.sign(self.sign * self.table.si(self.response) * known.get("multiplier", 1.0))
        factors = [
            s * towards * known.get(f"factor_{j}", ones) for j, s in enumerate(self.blend.signs)
        ]
        factor = np.array(factors)[None][:, :, designs.rows]
        return designs.terms(
            touching_terms(designs.design, designs.target, factor, powers, rng), powers
        )

    def variations(
        self, modes: Arrays, inputs: Arrays, offset: np.ndarray, rng: np.random.Generator
    ) -> Arrays:
        """Return the modes with one term of each drawn afresh. Two that add need no such help."""
        if self.count == 2 and not self.blend.is_signed:
            return {}
        index = np.arange(8 * self.count)
        kept = cut(modes, index // self.count % len(modes["intercept"]))
        terms = self.terms(kept)
        fresh = self._touching(self.designs(self.term_priors, inputs, offset), terms.power, rng)
        for old, new in zip(terms[:2], fresh[:2], strict=True):
            old[index, index % self.count] = new[index, index % self.count]
        return kept | self.variables(terms)

    def twins(self, modes: Arrays) -> Arrays:
        """Mirror the exponents about the law's slope: a slight bend does not show its side."""
        if self.count == 1:
            return {}
        terms = self.terms(modes)
        shares = softmax(terms.power[:, None] * terms.levels, axis=1)
        slope = np.sum(shares[:, :, None] * terms.coefficients, axis=1, keepdims=True)
        return self.variables(terms._replace(coefficients=2 * slope - terms.coefficients))

    def free_values(self, variables: Arrays, inputs: Arrays) -> Arrays:
        values, power = super().free_values(variables, inputs), self.terms(variables).power
        scaled = power[:, None] * values["intercept"]
        return values | {
            "weight": softmax(scaled, axis=1),
            "overall_intercept": logsumexp(scaled, axis=1) / power,
            "power_size": np.abs(power),
        }

    # Results.

    def expression(self, variables: Arrays, inputs: Arrays) -> Any:
        import sympy

        from bayesda.formula.symbolic import exact

        blend, power = self.blend, float(self.terms(variables).power.mean())
        blended = self.count > 1 or blend.is_signed
        inferred = blended and blend.infers_power
        # A given blending power is multiplied into the terms, as in (a x + b / x)^(1/2).
        inner = float(blend.power) if blended and not inferred else 1.0
        terms = self.term_expressions(variables, inputs, inner)
        texts = (*blend.factors, blend.multiplier)
        *factors, multiplier = (Expression(text or "1").to_sympy(self.table) for text in texts)
        for j, (sign, factor) in enumerate(zip(blend.signs, factors, strict=True)):
            term = sympy.Pow(terms[j], power, evaluate=False) if inferred else terms[j]
            parts = [part for part in (sign * factor, term) if part != 1]
            terms[j] = sympy.Mul(*parts, evaluate=not inferred)
        total = sympy.Add(*terms, evaluate=False) ** (1 / (power if inferred else exact(inner)))
        return self.sign * multiplier * total

    def parameters(self, variables: Arrays, inputs: Arrays) -> dict[str, Parameter]:
        shown = super().parameters(variables, inputs)
        if self.blend.infers_power:
            shown["power"] = Parameter(variables["power"], "blending power")
        return shown
