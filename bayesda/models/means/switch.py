"""Power laws of which each rules one range of a Pi group."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays
from bayesda.models.means.mixture import PowerMixture
from bayesda.models.means.power_terms import Boundary, TermDesigns
from bayesda.models.noise import NOISE_FLOOR, scaled_exponentials
from bayesda.models.parts import Law, Scope
from bayesda.models.starts import regress

_CUTS, _STARTS = 40, 6
_TILTS, _CLEAR_NATS = (-0.9, -0.3, 0.3, 0.9), 8.0


class PowerSwitch(PowerMixture):
    """A mixture whose weights follow ``u = features @ switch_axes @ [1, *switch_tilt]``.

    The first axis is the standardised group that best splits the rows, and the others let it lean
    towards groups that split them clearly better. Component j gives way to the next at
    ``u = switch_point[j]``, where their log odds change by ``switch_steepness`` a unit of u.
    """

    levels_are_joint = False
    racers = _STARTS
    slow = ("switch_steepness",)

    def title(self) -> str:
        return f"Switch between {self.count} power laws"

    def kind(self, index: int) -> Hashable:
        return index

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        return super().coords | {"transition": range(self.count - 1)}

    def _splits(
        self, designs: TermDesigns, u: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Try cuts along u; return them, each part's least-squares term, and the losses."""
        ranks = np.sort(rng.random((_CUTS * (self.count - 1), self.count - 1)), axis=1)
        cuts = np.quantile(u, ranks)
        regime = np.sum(u > cuts[:, :, None], axis=1)
        own = (regime[:, None] == np.arange(self.count)[:, None]) & np.isfinite(designs.target)
        target, sizes = np.nan_to_num(designs.target, posinf=0, neginf=0), own.sum(axis=2)
        theta = regress(designs.design, target, own)
        misses = np.abs(target - (theta[:, :, None] @ designs.design)[:, :, 0]) * own
        spare = sizes - designs.design.shape[2]
        losses = np.sum(
            sizes * np.log(misses.sum(axis=2) / np.maximum(spare, 1) + NOISE_FLOOR), axis=1
        )
        return cuts, theta, np.where(spare.min(axis=1) > 1, losses, np.inf)

    def inputs(self, known: Arrays) -> Mapping[str, Any]:
        inputs, is_hard = dict(super().inputs(known)), self.constraint == "hard"
        named = [self.group_axes] if self.reaches_response else []
        axes = np.hstack(named if is_hard else [*named, np.eye(len(self.features))])
        spreads = np.std(self.centred @ axes, axis=0)
        if not (spreads > 1e-9).any():
            raise BayesdaError(
                "No Pi group varies in these data, so none can decide the regime. Add a predictor "
                "or a constant, or use constraint='free'."
            )
        axes = axes[:, spreads > 1e-9] / spreads[spreads > 1e-9]
        # Pinned components come in the order given, whichever way the group must run for that.
        candidates = np.hstack(
            [axes, -axes] if any(p != self.pins[0] for p in self.pins) else [axes]
        )
        designs = self.designs(self.term_priors, inputs, np.zeros(len(self.table)))

        def loss(axis: np.ndarray) -> float:
            u = self.centred[designs.rows] @ axis
            return round(self._splits(designs, u, np.random.default_rng(0))[2].min(), 6)

        lead = min(candidates.T, key=loss)
        needed = loss(lead) - _CLEAR_NATS
        others = [a for a in axes.T if min(loss(lead + tilt * a) for tilt in _TILTS) < needed]
        return inputs | {"switch_axes": np.column_stack([lead, *others])}

    def declare(self, scope: Scope) -> list[Law]:
        _, logs, slopes = self.declare_terms(scope)
        priors, axes = scope.priors, scope.inputs["switch_axes"]
        direction = axes[:, 0]
        if tilts := axes.type.shape[1] - 1:
            tilt = priors.declare("switch_tilt", "Normal", mu=0.0, sigma=0.7, shape=(tilts,))
            direction = direction + axes[:, 1:] @ tilt
        points = priors.declare(
            "switch_point",
            "Normal",
            mu=0.0,
            sigma=1.5,
            shape=(self.count - 1,),
            dims=("transition",),
        )
        steepness = priors.declare("switch_steepness", "LogNormal", mu=np.log(15), sigma=0.8)
        u = scope.rows["features"] @ direction
        odds = [0 * u]
        for j in range(self.count - 1):
            odds.append(odds[-1] + steepness * (u - points[j]))
        shares = [share + 1e-300 for share in scaled_exponentials(odds)[1]]
        return [
            Law(logs[j], slopes[j], weight=shares[j] / pt.add(*shares)) for j in range(self.count)
        ]

    def starts(self, inputs: Arrays, offset: np.ndarray, rng: np.random.Generator) -> Arrays:
        designs = self.designs(self.term_priors, inputs, offset)
        u = self.centred[designs.rows] @ inputs["switch_axes"][:, 0]
        cuts, theta, losses = self._splits(designs, u, rng)
        best = np.argsort(losses)[: 3 * _STARTS : 3]
        terms = designs.terms(theta[best], np.ones(len(best)))
        return self.variables(terms) | {
            "switch_point": cuts[best],
            "switch_steepness": np.full(len(best), 8.0),
        }

    def variations(self, modes: Arrays, *_: Any) -> Arrays:  # type: ignore[override]
        return {}

    def expression(self, variables: Arrays, inputs: Arrays) -> Any:
        import sympy

        from bayesda.formula.symbolic import exact

        conditions = []
        for *_, gaps, slopes in self.boundaries(variables, inputs):
            slope, group = slopes.mean(axis=0), sympy.S.One
            size = max(slope, key=abs)
            for name, power in zip(self.features, slope / size, strict=True):
                power = power if "switch_tilt" in variables and power else exact(power, 1e-9)
                symbol = sympy.Symbol(name)
                group *= sympy.exp(power * symbol) if name in self.linear else symbol**power
            limit = sympy.exp(sympy.Float((inputs["centre"] @ slope - gaps.mean()) / size))
            conditions.append(group < limit if size > 0 else group > limit)
        terms = self.term_expressions(variables, inputs)
        return sympy.Piecewise(*zip(terms, [*conditions, True], strict=True))

    def boundaries(self, variables: Arrays, inputs: Arrays) -> list[Boundary]:
        points = variables["switch_point"]
        tilts = variables.get("switch_tilt", np.zeros((len(points), 0)))
        direction = np.column_stack([np.ones(len(points)), tilts]) @ inputs["switch_axes"].T
        return [Boundary(j, j + 1, -point, direction) for j, point in enumerate(points.T)]
