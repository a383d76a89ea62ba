"""A family bound to a recorded column: the PyMC model, and what the samplers need of it."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesda.data.table import Table
from bayesda.data.units import Unit
from bayesda.graph.arrays import Arrays, Tensor, Tensors
from bayesda.graph.predictive import Chance, Predictive
from bayesda.graph.problem import OBSERVED, Problem
from bayesda.models.distribution.catalogue import BUILT_IN, family_named
from bayesda.models.distribution.densities import log_subtract
from bayesda.models.distribution.family import Family
from bayesda.models.distribution.recording import Recording
from bayesda.models.priors import Priors

if TYPE_CHECKING:
    from bayesda.models.distribution.spec import Distribution

_GRID_NODES, _GRID_QUANTILES = 256, 65
_FAR = 16  # Grid nodes between the two at which a tail's decay is measured.


class DistributionProblem(Problem):
    """A distribution with its data.

    A family describes the value on its own `axis`: the reading, for a family on the real line,
    and the amount above the true zero (0 K, or no power) for a positive one.
    """

    spec: Distribution

    def __init__(
        self, spec: Distribution, recording: Recording, inputs: Arrays | None = None
    ) -> None:
        super().__init__(spec, recording.table, spec.column, inputs)
        self.recording = recording
        self._own_family = None if spec.family in BUILT_IN else family_named(spec.family)
        self._tabulated: tuple[bytes, np.ndarray] | None = None
        kinds = recording.sides != 0
        self._exact = not recording.step and not kinds.all()
        self._intervals = bool(recording.step or kinds.any())

    @property
    def family(self) -> Family:
        """The family, as it was registered when the model was bound."""
        return self._own_family or BUILT_IN[self.spec.family]

    @property
    def positive(self) -> bool:
        """Whether the family starts at zero."""
        return self.family.support in ("positive", "unit")

    @property
    def axis(self) -> Unit:
        """The unit that the family, and so its parameters, measure the value in."""
        unit = self.recording.unit
        if self.family.support == "unit" and not unit.dimension:
            return Unit()
        return Unit(unit.text, unit.dimension, unit.scale) if self.positive else unit

    @property
    def columns(self) -> tuple[str, ...]:
        return ()

    @property
    def structure(self) -> Hashable:
        kinds = self._exact, self._intervals, self._truncated, self.axis.decibel
        return self.family, repr(self.spec.priors), kinds

    @property
    def _truncated(self) -> bool:
        return bool(np.isfinite([self.recording.start, self.recording.end]).any())

    def ruled_out(self) -> str:
        """Return why the data's range rules the family out, or nothing if it does not."""
        rows = self.rows
        if self.positive and (bad := rows["y"] + rows["above"] <= 0).any():
            return (
                f"Values must be above zero, but {self.response!r} is zero or negative at "
                f"{self.table.describe_rows(bad)}."
            )
        if (
            self.family.support == "unit"
            and (bad := self.axis.from_si(rows["y"] - rows["below"]) >= 1).any()
        ):
            return (
                f"Values must be below 1, but {self.response!r} is 1 or more at "
                f"{self.table.describe_rows(bad)}."
            )
        return ""

    def derive_inputs(self) -> Mapping[str, Any]:
        axis, recording = self.axis, self.recording
        inputs: dict[str, Any] = recording.statistics(axis.from_si, self.positive)
        if self.positive:
            reach = inputs["log_sd"] * np.sinh(np.linspace(-4, 4, _GRID_NODES))
            grid = np.exp(inputs["log_mean"] + np.clip(reach, -100, 100))
        elif self.family.support == "tail":
            grid = inputs["threshold"] + inputs["excess"] * np.sinh(np.linspace(0, 12, _GRID_NODES))
        else:
            reach = inputs["robust_sd"] * np.sinh(np.linspace(-9, 9, _GRID_NODES))
            grid = inputs["sample_median"] + (np.clip(reach, -999, 999) if axis.decibel else reach)
        seen = recording.distinct[0][0]
        seen = seen[np.linspace(0, len(seen) - 1, _GRID_QUANTILES).astype(int)]
        grid = np.clip(np.sort([*axis.to_si(grid), *seen]), recording.start, recording.end)
        limits = {"start": recording.start, "end": recording.end}
        return inputs | limits | {"origin": axis.offset, "unit_size": axis.scale, "grid": grid}

    def encode(self, table: Table, *, observed: bool) -> Arrays:
        return self.recording.rows if observed else at_points(np.ones(len(table)))

    def define(self, inputs: Tensors, rows: Tensors) -> Tensors:
        priors, known = Priors(self.spec.priors), SimpleNamespace(**inputs)
        for parameter in self.family.parameters:
            setattr(known, parameter.name, parameter.declare(known, priors))
        priors.finish()
        law = _Law(self, known)
        table = pt.exp(law.log_below(inputs["grid"]))
        scalars = {name: value for name, value in vars(known).items() if name != "grid"}

        def logp(value: Tensor, _: Tensor, __: Tensor, *rest: Tensor) -> Tensor:
            below, above, step, *parameters = rest
            law = _Law(self, SimpleNamespace(**dict(zip(scalars, parameters, strict=True))))
            if not self._intervals:
                return law.logp(value)
            exact = pt.eq(below + above, 0)
            if self._exact:  # Each branch gets harmless rows in place of the other's.
                above = pt.switch(exact, np.inf, above)
            interval = law.log_seen(value - below, value + above) - pt.log(step)
            return pt.switch(exact, law.logp(value), interval) if self._exact else interval

        def random(grid: Any, cdf: Any, *_: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
            return np.interp(rng.random(size), cdf.ravel(), grid.ravel())

        arguments = [rows["below"], rows["above"], rows["step"], *scalars.values()]
        pm.CustomDist(
            OBSERVED,
            inputs["grid"],
            table,
            *arguments,
            logp=logp,
            random=random,
            signature=f"(g),(g){',()' * len(arguments)}->()",
            observed=rows["y"],
            dims="row",
        )
        outputs = {"logp": law.logp(rows["y"]), "logsf": law.log_above(rows["y"])}
        return outputs | {"table": table, "first": getattr(known, self.family.free[0])}

    def predictive(self, outputs: Mapping[str, np.ndarray], chance: Chance | None) -> Predictive:
        # Every block of rows asks about the same draws, so their table is kept.
        key, kept = outputs["first"].tobytes(), self._tabulated
        if kept is None or kept[0] != key:
            kept = self._tabulated = key, outputs["table"]
        grid, table = self.inputs["grid"], kept[1]
        chances = np.full((len(table), 1), 0.5) if chance is None else chance.uniform()
        draws = np.array([np.interp(u, cdf, grid) for u, cdf in zip(chances, table, strict=True)])
        masses = np.diff(table, axis=1, prepend=0, append=1)
        means = masses @ np.convolve(np.pad(grid, 1, "edge"), [0.5, 0.5], "valid")
        # The mean exists if the upper tail, the heavier in every family, falls faster than 1/x.
        near, far = ((1 - table[:, i]) * (grid[i] - np.median(grid)) for i in (-_FAR, -1))
        means[(far >= near) & (table[:, -1] < 1 - 1e-12)] = np.nan
        return Predictive(draws, draws if chance is None else means[:, None])

    def starts(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        points, given = [], self.spec.priors or {}
        for changes in self.family.starts:
            known, point = SimpleNamespace(**self.inputs), {}
            for parameter in self.family.parameters:
                value = changes.get(parameter.name, parameter.typical(known))
                if parameter.bounding:
                    value = known.bound * np.exp(-known.log_sd / known.sample_size)
                setattr(known, parameter.name, value)
                # Left out, a parameter starts at its default prior's centre, which is its typical.
                if parameter.prior or parameter.bounding or parameter.name in {*changes, *given}:
                    point[parameter.name] = value
            points.append(point)
        return points

    @cached_property
    def _condensed(self) -> tuple[Arrays, np.ndarray]:
        return self.recording.condensed(self.family.fineness)

    def condensed(self) -> tuple[Arrays, np.ndarray]:
        return self._condensed

    def scored_rows(self) -> Arrays:
        return self._condensed[0]

    def to_rows(self, scores: np.ndarray, smooth: bool = True) -> np.ndarray:
        return self.recording.to_rows(scores, self.family.fineness, smooth)

    def fragile_rows(self) -> list[int]:
        rows, found = self.rows, []
        for end in self.family.fragile:
            edges = rows["below"] - rows["y"] if end else rows["y"] + rows["above"]
            if len(extreme := np.flatnonzero(edges == edges.min())) == 1:
                found.append(int(extreme[0]))
        return found

    def take(self, keep: np.ndarray) -> Self:
        part = copy.copy(self)
        part.recording = self.recording.take(keep)
        part.table, part.rows = part.recording.table, part.recording.rows
        vars(part).pop("_condensed", None)
        bound = self.axis.from_si(np.min(part.rows["y"] + part.rows["above"]))
        part.inputs = self.inputs | {"bound": np.asarray(bound)}
        return part


def at_points(values: np.ndarray) -> Arrays:
    """Return the rows for exact values in SI."""
    zeros = np.zeros(len(values))
    return {"y": values, "below": zeros, "above": zeros, "step": zeros + 1}


class _Law:
    """A family's distribution as one of the value in SI, within the truncation limits."""

    def __init__(self, problem: DistributionProblem, known: SimpleNamespace) -> None:
        self.known, self.density = known, problem.family.density(known)
        self.decibel, self.truncated = problem.axis.decibel, problem._truncated
        self.least = 0.0 if problem.positive or self.decibel else -np.inf
        self.most = known.unit_size if problem.family.support == "unit" else np.inf

    def _place(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """Return whether values are in range, and their place on the axis or a harmless one."""
        inside, x = (y > self.least) & (y < self.most), (y - self.known.origin)
        x = x / self.known.unit_size
        x = 10 * pt.log10(x) if self.decibel else x
        return inside, pt.switch(inside, x, self.known.sample_mean)

    def _tails(self, y: Tensor) -> tuple[Tensor, Tensor]:
        inside, x = self._place(y)
        under = y <= self.least
        return (
            pt.switch(inside, self.density.logcdf(x), pt.switch(under, -np.inf, 0.0)),
            pt.switch(inside, self.density.logsf(x), pt.switch(under, 0.0, -np.inf)),
        )

    def _log_between(self, low: Tensor, high: Tensor, margin: float = 0.0) -> Tensor:
        """Take the difference in whichever tail is the smaller, where it loses no digits."""
        (cdf_low, sf_low), (cdf_high, sf_high) = self._tails(low), self._tails(high)
        left = cdf_high < sf_low
        outer, inner = pt.switch(left, cdf_high, sf_low), pt.switch(left, cdf_low, sf_high)
        return pt.switch(outer > inner + margin, log_subtract(outer, inner), -np.inf)

    @cached_property
    def _log_visible(self) -> Tensor:
        # A mixture can hide all but a rounding error of its mass on both sides: rule that out.
        start, end = pt.atleast_1d(self.known.start), pt.atleast_1d(self.known.end)
        return self._log_between(start, end, margin=1e-7)

    def log_seen(self, low: Tensor, high: Tensor) -> Tensor:
        """Return the log probability of an interval inside the truncation limits."""
        between = self._log_between(low, high)
        return between - self._log_visible if self.truncated else between

    def log_below(self, y: Tensor) -> Tensor:
        """Return the log of the CDF."""
        if not self.truncated:
            return self._tails(y)[0]
        return self.log_seen(pt.atleast_1d(self.known.start), pt.minimum(y, self.known.end))

    def log_above(self, y: Tensor) -> Tensor:
        """Return the log of the survival function."""
        if not self.truncated:
            return self._tails(y)[1]
        return self.log_seen(pt.maximum(y, self.known.start), pt.atleast_1d(self.known.end))

    def logp(self, y: Tensor) -> Tensor:
        """Return the log density."""
        inside, x = self._place(y)
        width = abs(y) * (np.log(10) / 10) if self.decibel else self.known.unit_size
        if not self.truncated:
            return self.density.logp(x) + pt.switch(inside, -pt.log(width), -np.inf)
        inside &= (y >= self.known.start) & (y <= self.known.end)
        return self.density.logp(x) + pt.switch(inside, -pt.log(width), -np.inf) - self._log_visible
