"""A family bound to a recorded column: the PyMC model, and what the samplers need of it."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Mapping
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any, Self, cast

import numpy as np
import pytensor.tensor as pt
from scipy.special import expit

from bayesda.data.table import Table
from bayesda.data.units import Unit
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays, Tensor, Tensors, cut
from bayesda.graph.predictive import Chance, Predictive
from bayesda.graph.problem import Problem
from bayesda.models.base import ModelSpec
from bayesda.models.densities import Curve, Density
from bayesda.models.distribution.catalogue import BUILT_IN, PILES
from bayesda.models.distribution.family import Family, Parameter
from bayesda.models.distribution.sample import Sample, limits_of, outside
from bayesda.models.priors import PriorMap, Priors
from bayesda.models.recording import ROW_NAMES, log_recorded

_GRID_NODES, _GRID_QUANTILES = 256, 65
_FAR = 16  # Grid nodes between the two at which a tail's decay is measured.
_PILE_NAMES = {-1: "zero_share", 1: "full_share"}


class DistributionProblem(Problem):
    """A distribution with its data.

    A family describes the value on its own `axis`: the reading, for a family on the real line,
    and the amount above the true zero (0 K, or no power) for a positive one. It is cut off at the
    ends of the sample's range, where any piles then get shares of their own.
    """

    recording: Sample

    def __init__(
        self,
        spec: ModelSpec,
        family: Family,
        priors: PriorMap | None,
        sample: Sample,
        inputs: Arrays | None = None,
    ) -> None:
        super().__init__(spec, sample.table, sample.column, inputs)
        self.recording, self.priors, self.terms = sample, priors, sample.terms
        # A built-in family is kept by name, so that the problem can be pickled.
        self._family = family.name if family.name in BUILT_IN else family
        self._tabulated: tuple[bytes, np.ndarray] | None = None

    @property
    def family(self) -> Family:
        """The family, as it was registered when the model was bound."""
        return BUILT_IN[self._family] if isinstance(self._family, str) else self._family

    @property
    def positive(self) -> bool:
        """Whether the family is continuous, and starts at zero."""
        return self.family.support in ("positive", "fraction")

    @property
    def piles(self) -> tuple[int, ...]:
        """The ends at which the model has a pile. Counts have their own chance of zero."""
        return () if self.family.support in ("counts", "tail") else self.recording.piles

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The family's parameters, and the shares of the piles."""
        return (*self.family.parameters, *(PILES[_PILE_NAMES[side]] for side in self.piles))

    @property
    def axis(self) -> Unit:
        """The unit that the family, and so its parameters, measure the value in."""
        unit = self.recording.unit
        if self.family.support == "fraction" and not unit.dimension:
            return Unit()
        return Unit(unit.text, unit.dimension, unit.scale) if self.positive else unit

    @property
    def cuts(self) -> tuple[int, ...]:
        """The ends, -1 or +1, at which the family is truncated."""
        start, end = self.recording.limits
        least, most = limits_of(self.family.support, self.recording.unit)
        if self.family.support == "tail":
            start = self.recording.start
        return tuple(side for side, past in ((-1, start > least), (1, end < most)) if past)

    @property
    def columns(self) -> tuple[str, ...]:
        return ()

    @property
    def structure(self) -> Hashable:
        return self.family, repr(self.priors), self.terms, self.cuts, self.piles, self.axis.decibel

    def ruled_out(self) -> str:
        """Return why the data's range rules the family out, or nothing if it does not."""
        sample, support = self.recording, self.family.support
        bad, problem = outside(sample, support)
        if self.positive:
            below, above = sample.high <= 0, sample.low >= limits_of(support, sample.unit)[1]
            bad = (below if below.any() else above) & ~sample.piled | bad
            problem = "zero or negative" if (sample.points[bad] <= 0).any() else "not below 100%"
        if bad.any():
            return f"{self.response!r} is {problem} at {self.table.describe_rows(bad)}."
        return ""

    def is_density(self, rows: Arrays) -> np.ndarray:
        """Return whether each row's likelihood is a density, and so changes with the unit."""
        exact = rows["below"] + rows["above"] == 0
        piled = np.isin(rows["y"], [self.recording.place(side) for side in self.piles])
        return (rows["measured"] > 0) & ~(exact & piled)

    def derive_inputs(self) -> Mapping[str, Any]:
        axis, sample, support = self.axis, self.recording, self.family.support
        inputs: dict[str, Any] = sample.statistics(axis, support)
        line = np.linspace(-1, 1, _GRID_NODES)
        if support == "fraction":
            grid = expit(inputs["logit_mean"] + inputs["logit_sd"] * np.sinh(4 * line))
        elif support == "positive":
            reach = inputs["log_sd"] * np.sinh(4 * line)
            grid = np.exp(inputs["log_mean"] + np.clip(reach, -100, 100))
        elif support == "tail":
            grid = inputs["threshold"] + inputs["excess"] * np.sinh(6 * line + 6)
        else:
            reach = inputs["robust_sd"] * np.sinh(9 * line)
            grid = inputs["sample_median"] + (np.clip(reach, -999, 999) if axis.decibel else reach)
        seen = sample.known[np.linspace(0, len(sample.known) - 1, _GRID_QUANTILES).astype(int)]
        grid = np.sort([*axis.to_si(grid), *seen])
        if sample.support == "counts":  # The CDF matters halfway between counts.
            grid = axis.to_si(np.floor(axis.from_si(grid)) + 0.5)
        start, end = sample.limits
        placed = {"origin": axis.offset, "unit_size": axis.scale, "grid": np.clip(grid, start, end)}
        return inputs | placed | {"start": start, "end": end}

    def encode(self, table: Table, *, observed: bool) -> Arrays:
        if not observed:
            return at_points(np.ones(len(table)))
        if table is self.table:
            return self.recording.rows
        other = cast(Self, self.spec.bind(table, self.inputs))
        if other.terms != self.terms:
            raise BayesdaError("The new rows are censored in another way. Build a model on them.")
        return other.rows

    def _law(self, known: SimpleNamespace) -> Density:
        """Return the distribution of the value in SI."""
        family, decibel, size = self.family.density(known), self.axis.decibel, known.unit_size
        least, most = (end * size for end in limits_of(self.family.support, Unit()))
        least = 0.0 if decibel else least

        @cache
        def placed(y: Tensor) -> tuple[Tensor, Tensor]:
            inside, x = (y > least) & (y < most), (y - known.origin) / size
            return inside, pt.switch(inside, 10 * pt.log10(x) if decibel else x, known.sample_mean)

        def curve(inner: Curve, under: float, over: float) -> Curve:
            def at(y: Tensor) -> Tensor:
                inside, x = placed(y)
                return pt.switch(inside, inner(x), pt.switch(y <= least, under, over))

            return at

        def logp(y: Tensor) -> Tensor:
            (inside, x), width = placed(y), abs(y) * (np.log(10) / 10) if decibel else size
            return family.logp(x) + pt.switch(inside, -pt.log(width), -np.inf)

        law = Density(logp, curve(family.logcdf, -np.inf, 0.0), curve(family.logsf, 0.0, -np.inf))
        if cuts := self.cuts:
            law = law.within(known.start if -1 in cuts else None, known.end if 1 in cuts else None)
        for side in reversed(self.piles):
            law = law.piled(0.0 if side < 0 else known.end, getattr(known, _PILE_NAMES[side]), side)
        return law

    def define(self, inputs: Tensors, rows: Tensors) -> Tensors:
        priors, known = Priors(self.priors), SimpleNamespace(**inputs)
        for parameter in self.parameters:
            setattr(known, parameter.name, parameter.declare(known, priors))
        priors.finish()
        law = self._law(known)
        # The table stops short of a pile at the top, which then takes all that is left.
        top = inputs["end"] - 1e-15 * abs(inputs["end"]) if 1 in self.piles else np.inf
        table = pt.exp(law.logcdf(pt.minimum(inputs["grid"], top)))
        given = {name: rows[name] for name in ROW_NAMES[1:]} | vars(known)
        del given["grid"]

        def logp(value: Tensor, _: Tensor, __: Tensor, *arguments: Tensor) -> Tensor:
            named = dict(zip(given, arguments, strict=True))
            law = self._law(SimpleNamespace(**named))
            return log_recorded(law, named | {"y": value}, self.terms)

        def random(grid: Any, cdf: Any, *rest: Any, rng: np.random.Generator, size: Any) -> Any:
            named, grid, cdf = dict(zip(given, rest, strict=True)), grid.ravel(), cdf.ravel()
            low, high = (np.interp(named[end], grid, cdf, 0, 1) for end in ("own_start", "own_end"))
            return self._value(low + (high - low) * rng.random(size), cdf, grid)

        signature = ",".join(["(g)", "(g)", *("()" for _ in given)]) + "->()"
        self.observe(rows, [inputs["grid"], table, *given.values()], logp, random, signature)
        outputs = {"logp": law.logp(rows["y"]), "logsf": law.logsf(rows["y"])}
        if self.terms.own_limits:
            outputs |= {end: pt.exp(law.logcdf(rows[end])) for end in ("own_start", "own_end")}
        return outputs | {"table": table, "first": getattr(known, self.family.free[0])}

    def _value(self, chances: np.ndarray, cdf: np.ndarray, grid: np.ndarray) -> np.ndarray:
        values = np.interp(chances, cdf, grid)
        if self.recording.support != "counts":
            return values
        return self.axis.to_si(np.maximum(np.round(self.axis.from_si(values)), 0))

    def predictive(self, outputs: Mapping[str, np.ndarray], chance: Chance | None) -> Predictive:
        # Every block of rows asks about the same draws, so their table is kept.
        key, kept = outputs["first"].tobytes(), self._tabulated
        if kept is None or kept[0] != key:
            kept = self._tabulated = key, outputs["table"]
        grid, table = self.inputs["grid"], kept[1]
        chances = np.full((len(table), 1), 0.5) if chance is None else chance.uniform()
        if self.terms.own_limits:
            chances = outputs["own_start"] + (outputs["own_end"] - outputs["own_start"]) * chances
        draws = np.array([self._value(u, cdf, grid) for u, cdf in zip(chances, table, strict=True)])
        masses = np.diff(table, axis=1, prepend=0, append=1)
        means = masses @ np.convolve(np.pad(grid, 1, "edge"), [0.5, 0.5], "valid")
        # The mean exists if the upper tail, the heavier in every family, falls faster than 1/x.
        near, far = ((1 - table[:, i]) * (grid[i] - np.median(grid)) for i in (-_FAR, -1))
        means[(far >= near) & (table[:, -1] < 1 - 1e-12) & (self.inputs["end"] == np.inf)] = np.nan
        return Predictive(draws, draws if chance is None else means[:, None])

    def as_recorded(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.recording.imitate(draws, rng)

    def status(self) -> np.ndarray:
        return self.recording.status

    def starts(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        points, given = [], self.priors or {}
        for changes in self.family.starts:
            known, point = SimpleNamespace(**self.inputs), {}
            for parameter in self.parameters:
                value = changes.get(parameter.name, parameter.typical(known))
                if parameter.bounding:
                    value = known.bound * np.exp(-known.log_sd / known.sample_size)
                setattr(known, parameter.name, value)
                # Left out, a parameter starts at its default prior's centre, which is its typical.
                if parameter.prior or parameter.bounding or parameter.name in {*changes, *given}:
                    point[parameter.name] = value
            points.append(point)
        return points

    def condensed(self) -> tuple[Arrays, np.ndarray]:
        nodes = self.recording.nodes(self.family.fineness)
        rows, widths = cut(self.rows, nodes.summed), self._log_widths
        rows["step"] = rows["step"] * np.exp(widths[nodes.summed] - widths.mean())
        return rows, nodes.weights

    def scored_rows(self) -> Arrays:
        return cut(self.rows, self.recording.nodes(self.family.fineness).scored)

    def to_rows(self, scores: np.ndarray, smooth: bool = True) -> np.ndarray:
        nodes, widths = self.recording.nodes(self.family.fineness), self._log_widths * smooth
        return nodes.interpolate(scores - widths[nodes.scored], smooth) + widths

    @cached_property
    def _log_widths(self) -> np.ndarray:
        """The part of each interval's score that is not smooth in its ends."""
        widths = self.recording.high - self.recording.low
        return np.log(np.where(self.recording.measured | np.isinf(widths), 1, widths))

    def fragile_rows(self) -> list[int]:
        sample, found = self.recording, []
        for end in self.family.fragile:
            edges = np.where(sample.piled, np.inf, -sample.low if end else sample.high)
            if len(extreme := np.flatnonzero(edges == edges.min())) == 1:
                found.append(int(extreme[0]))
        return found

    def take(self, keep: np.ndarray) -> Self:
        part = copy.copy(self)
        part.recording = sample = self.recording.take(keep)
        part.table, part.rows = sample.table, sample.rows
        vars(part).pop("_log_widths", None)
        bound = self.axis.from_si(sample.high[~sample.piled].min())
        part.inputs = self.inputs | {"bound": np.asarray(bound)}
        return part


def at_points(values: np.ndarray) -> Arrays:
    """Return the rows for exact values in SI."""
    zeros = np.zeros(len(values))
    arrays = (values, zeros, zeros, zeros + 1, zeros + 1, zeros - np.inf, zeros + np.inf)
    return dict(zip(ROW_NAMES, arrays, strict=True))
