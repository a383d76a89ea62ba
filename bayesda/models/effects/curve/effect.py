"""The curve as a part of a regression, and the regression that learns its basis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
from scipy.linalg import solve_triangular
from scipy.spatial import KDTree

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays, Tensor, count, spaced, thinned
from bayesda.models.effects.curve.kernel import Kernel
from bayesda.models.effects.curve.learning import Learnt, expand, learn
from bayesda.models.effects.curve.shape import shape_of
from bayesda.models.parts import Block, Effect, Mean, Scope
from bayesda.models.regression import Regression
from bayesda.models.robust import choose_noise, group_means
from bayesda.models.search import Modes

WEIGHTS, UNSEEN = "curve_weights", "curve_unseen"
_NEIGHBOURS, _USUAL, _WILD = 11, 4.0, 8.0
_MOST_BESIDE_GROUPS = 32  # With groups, the exact sampler is slow on a wider basis.
_MOST_IN_CHAINS = 384  # Only the exact sampler is quick on a wider one.
_OTHER_SIDE = 0.01
# Under heavier tails than this, a curve passes through some rows and disowns their neighbours.
_LEAST_NU = 4.0
_UNREAD = ("axes", "turns", "variances", "landmarks", "projection", "pinned")
_LEARNT: WeakKeyDictionary[Table, dict[Any, Learnt]] = WeakKeyDictionary()


class Curve(Effect):
    """Adds ``basis @ curve_weights`` to the level: a Gaussian process in the Pi groups.

    At a new row it also adds ``gap * curve_unseen``, for what the basis cannot express there. Only
    its prior informs ``curve_unseen``, so the band widens away from the data.
    """

    option = "curve"

    def __init__(self, setting: bool, mean: Mean, earlier: Mapping[str, Effect]) -> None:
        super().__init__(setting, mean, earlier)
        self.columns, self.is_grouped = mean.features, "group" in earlier
        self.learnt: Learnt | None = None

    def place(self, table: Table, inputs: Arrays) -> np.ndarray:
        """Return a table's standardised Pi groups, rounded so that no unit can matter."""
        return ((self.mean.raw_features(table) - self.mean.centre) @ inputs["curve_axes"]).round(9)

    def encode(self, table: Table, inputs: Arrays, observed: bool) -> Arrays:
        if self.learnt is not None and table is self.mean.table:
            basis = self.learnt.basis
        else:
            basis = expand(self.place(table, inputs), inputs)
        gap = np.zeros(len(table))
        if not (observed and table is self.mean.table):
            unresolved = inputs["curve_variances"].sum() - np.einsum("ij,ij->i", basis, basis)
            gap += np.maximum(unresolved - inputs["curve_absorbed"], 0) + inputs["curve_doubt"]
        if (pinned := inputs.get("curve_pinned")) is not None:
            basis = basis - basis @ pinned @ pinned.T
        return {"curve_basis": basis, "curve_gap": np.sqrt(gap)}

    def across(self, tables: list[Table], ends: list[Arrays], inputs: Arrays) -> None:
        """Set the gaps of two very close sets of rows, so that they differ as the curve may."""
        kernel = Kernel(inputs["curve_turns"], inputs["curve_variances"])
        steps = np.subtract(*(self.place(table, inputs) for table in tables))
        known = np.sum(np.subtract(*(rows["curve_basis"] for rows in ends)) ** 2, axis=1)
        side = np.sign(steps @ np.cos(np.arange(steps.shape[1])))  # A step back undoes it.
        ends[0]["curve_gap"] = side * np.sqrt(np.maximum(kernel.change(steps) - known, 0))
        ends[1]["curve_gap"] = np.zeros(len(known))

    def declare(self, scope: Scope) -> Tensor:
        if self.mean.noise.law == "student" and "nu" not in scope.priors:
            scope.nu = pm.Deterministic("nu", _LEAST_NU + pm.LogNormal("nu_excess", 2.0, 1.0))
        basis = scope.rows["curve_basis"]
        weights = pm.Normal(WEIGHTS, 0, 1, shape=basis.type.shape[1:], dims="curve_component")
        return basis @ weights + scope.rows["curve_gap"] * pm.Normal(UNSEEN, 0, 1)

    def blocks(self, inputs: Arrays, rows: Arrays) -> list[Block] | None:
        basis = rows["curve_basis"]
        width = basis.shape[1]
        if self.is_grouped and width > _MOST_BESIDE_GROUPS:
            return None
        return [
            Block(basis, np.zeros(width), np.eye(width), lambda z: {WEIGHTS: z}),
            Block(rows["curve_gap"][:, None], np.zeros(1), np.eye(1), lambda z: {UNSEEN: z[:, 0]}),
        ]

    def shape(self, variables: Arrays, inputs: Arrays) -> tuple[float, list[dict[str, float]]]:
        """Return the bend, and each learnt group as the powers of its features."""
        place = self.place(self.mean.table, inputs)[thinned(len(self.mean.table), 400)]
        found = shape_of(place, variables[WEIGHTS][:: len(variables[WEIGHTS]) // 400 + 1], inputs)
        groups = [zip(self.mean.features, powers.tolist(), strict=True) for powers in found.groups]
        return found.bend, [
            {n: round(p, 12) for n, p in group if abs(p) > 1e-9} for group in groups
        ]

    def remarks(self, variables: Arrays, inputs: Arrays) -> list[str]:
        bend, groups = self.shape(variables, inputs)
        if not bend:
            return ["The curve shows no clear bend."]
        size = f"{bend:.2g} on the Box-Cox scale"
        if not self.mean.is_transformed:
            size = f"{np.expm1(bend):.1%}" if bend < 0.5 else f"a factor of {np.exp(bend):.2g}"
        if not groups:
            return [
                f"The curve bends the law by {size} (RMS). No one or two groups clearly carry it."
            ]
        return [
            f"The curve bends the law by {size} (RMS). Learnt groups that carry it:",
            *(f"  {self._written(group)}" for group in groups),
        ]

    def _written(self, group: dict[str, float]) -> str:
        if len(group) == 1:
            return next(iter(group))
        factors = [
            f"exp({power * self.mean.table.units[name].scale:.3g} * {name})"
            if name in self.mean.linear
            else f"{name}^{power:.3g}".removesuffix("^1")
            for name, power in group.items()
        ]
        return " * ".join(factors)


def curve_axes(mean: Mean) -> np.ndarray:
    """Return features by Pi groups: those that vary, each scaled to a standard deviation of 1."""
    axes = mean.arguments
    spreads = np.std(mean.centred @ axes, axis=0)
    varies = spreads > 1e-9 * (mean.centred.std(axis=0) @ np.abs(axes))
    return axes[:, varies] / spreads[varies]


def changes_sign(values: np.ndarray) -> bool:
    """Return whether values lie on both sides of zero, by more than noise about a small one."""
    sides = np.sum(values[values < 0] ** 2), np.sum(values[values > 0] ** 2)
    return bool(min(sides) > _OTHER_SIDE * max(sides))


def _local_scatter(place: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return how many times the usual scatter surrounds each row that misses far; else 1."""
    sizes, ratios = np.nan_to_num(np.abs(scores)), np.ones(len(scores))
    usual = np.quantile(sizes, 0.75) + 1e-300
    far = np.flatnonzero(sizes > 2 * usual)
    around = KDTree(place).query(place[far], min(_NEIGHBOURS, len(place)))[1]
    ratios[far] = np.maximum(np.quantile(sizes[around], 0.75, axis=1) / usual, 1)
    return ratios


class CurvedRegression(Regression):
    """A regression with a `Curve`. Its other inputs and its starts are the bare `law`'s."""

    is_wide = True
    unread = tuple(f"curve_{name}" for name in _UNREAD)

    @property
    def curve(self) -> Curve:
        """The part."""
        curve = self.effects[Curve.option]
        assert isinstance(curve, Curve)
        return curve

    @cached_property
    def law(self) -> Regression:
        """The same regression without the curve."""
        return replace(self.spec, curve=False).bind(self.mean.table, self._given_inputs)

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        return super().coords | {"curve_component": range(self.inputs["curve_projection"].shape[1])}

    def _learn(self) -> Learnt:
        """Learn the basis, once for all the noise laws that settling may try."""
        shapes = ("nu", "blunder_rate")
        priors = {k: prior for k, prior in (self.spec.priors or {}).items() if k not in shapes}
        spec = replace(self.spec, curve=False, noise="laplace", blunders=False, priors=priors)
        spec = replace(spec, independent=True, group_exponents=False)
        table, axes = self.mean.table, {"curve_axes": curve_axes(self.mean)}
        known = _LEARNT.setdefault(table, {})
        is_one_law = self.mean.is_linear and getattr(spec, "size", 0) == 1
        if is_one_law and changes_sign(self.table.si(self.response)):
            raise BayesdaError(
                f"{self.response!r} changes sign, and a power law times a curve cannot. Use "
                "analyse, which then adds the curve, or AdditivePowerLaw with signs=(1, -1)."
            )
        if spec not in known:
            learnt = learn(spec.bind(table), self.curve.place(table, axes))
            known[spec] = replace(learnt, inputs=learnt.inputs | axes)
        return known[spec]

    def derive_inputs(self) -> Mapping[str, Any]:
        learnt, noise = self._learn(), self.noise
        is_gaussian = (noise.law, noise.scale, noise.blunders) == ("normal", "log", False)
        is_bare = len(self.effects) == 1 and not (self.spec.priors or self.is_censored)
        if not (self.mean.is_linear and is_gaussian and is_bare):
            learnt = learnt.narrowed(_MOST_IN_CHAINS)
        if not (self.mean.is_linear or self.is_mixture):  # Or the two trade along curved ridges.
            learnt = learnt.pinned()
        self.curve.learnt = learnt
        return self.law.inputs | learnt.inputs

    @cached_property
    def trial(self) -> Regression:
        return self.law.trial

    @cached_property
    def modes(self) -> Modes:
        return self.law.modes

    def own_misses(self) -> np.ndarray:
        """Return each row's miss of the curve, allowing for its own pull on it."""
        learnt = self._learn()
        misses, noise = learnt.misses, np.sqrt(learnt.misses.variance + learnt.aside)
        columns = np.column_stack([100 * misses.law, learnt.basis, misses.value]) / noise[:, None]
        if "group" in self.effects:
            columns -= group_means(columns, misses.group, len(self.coords["group"]))[misses.group]
        design, target = columns[:, :-1], columns[:, -1]
        gram = design.T @ design
        root = np.linalg.cholesky(gram + np.diag(1 + 1e-12 * gram.diagonal()))
        white = solve_triangular(root, design.T, lower=True, check_finite=False)
        free = np.maximum(1 - np.einsum("ij,ij->j", white, white), 1e-9)
        scores = (target - (white @ target) @ white) * noise / np.sqrt(free * misses.variance)
        if "group" in self.effects:
            sizes = np.bincount(misses.group)[misses.group]
            scores *= np.sqrt(sizes / np.maximum(sizes - 1, 1))
        scores *= np.median(noise) / _local_scatter(misses.place, scores)
        return scores[scores != 0]  # A group's only row has no miss.

    def choose_noise(self, weight: float = 1.0) -> tuple[str, bool]:
        """Keep to normal noise unless a row is wild: uneven scatter alone makes heavy tails."""
        if self.is_mixture:
            return super().choose_noise()
        misses = self.own_misses()
        is_wild = np.abs(misses).max() > max(_WILD * np.quantile(np.abs(misses), 0.68), 0.01)
        if not is_wild:
            return "normal", False
        noise, blunders = choose_noise(0 * misses[:, None], misses)
        sound = misses[np.abs(misses) < np.log(2) / 2]
        if blunders and len(sound) > len(misses) / 2:  # The rest may have light tails.
            noise = choose_noise(0 * sound[:, None], sound)[0]
        return noise, blunders

    def additive_gain(self) -> float:
        """Return the nats by which additive noise fits better than relative, beside the curve."""
        return self._learn().additive_gain

    def show_shape(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        ratios = _local_scatter(self.curve.place(self.table, self.inputs), scores)[rows]
        return (ratios > 1) & (np.abs(scores[rows]) < _USUAL * ratios)

    def central(self, values: Arrays) -> Arrays:
        """Return the point that gives the median of the law's own part, with the mean curve."""
        some = values if self.mean.is_linear else spaced(values, min(count(values), 1000))
        own = {name: draws for name, draws in some.items() if name not in (WEIGHTS, UNSEEN)}
        curve = {WEIGHTS: values[WEIGHTS].mean(axis=0)[None], UNSEEN: np.zeros(1)}
        return self.law.central(own) | curve
