"""The parts of a regression: one mean, any effects, and the scatter around them.

A part is bound to the fitted table, and owns its share of everything: saved inputs, row arrays,
PyMC variables, starting values, lines of the summary, and the key of its graph.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from bayesda.data.table import Table
from bayesda.graph.arrays import Arrays, Tensor, Tensors
from bayesda.models.noise import Noise
from bayesda.models.priors import Priors
from bayesda.models.support import outside

if TYPE_CHECKING:
    import sympy

_POSITIVE = "Correct or drop those rows, or name the column in linear= if it is dimensionless."


class Parameter(NamedTuple):
    """A row of the summary's table."""

    draws: np.ndarray
    remark: str


class Move(NamedTuple):
    """How far a feature's true value lies from the recorded one: ``rows + common``."""

    rows: Tensor
    common: Tensor = 0.0


@dataclass(frozen=True)
class Law:
    """A mean's value in each row. A mixture has one for each component."""

    level: Tensor
    """What effects add to: the log of the law's size over `Scope.size`, or the transformed
    response if the mean `is_transformed`."""
    slopes: Tensors = field(default_factory=dict)
    """The level's derivative in each feature that has a `Move`."""
    factor: Tensor | None = None
    """A known multiplier, of either sign."""
    sign: Tensor | None = None
    """The response's sign, where log noise acts on its size alone."""
    weight: Tensor | None = None
    """The share of the rows that follow this law."""


@dataclass
class Scope:
    """What the parts share while they declare themselves in the current PyMC model."""

    inputs: Tensors
    rows: Tensors
    priors: Priors
    outputs: Tensors = field(default_factory=dict)
    size: Tensor = 1.0
    """The typical response in SI."""
    span: Tensor = 1.0
    """About how widely the level ranges, which scales the priors of whatever adds to it."""
    transform: Tensors = field(default_factory=dict)
    """The ``boxcox_lambda`` and ``shift`` of a mean that `is_transformed`."""
    nu: Tensor | None = None
    """Student-t's degrees of freedom, where an effect needs a prior of its own for them."""
    departures: Tensors = field(default_factory=dict)
    """Of each group, and then of a new one, from the coordinates of a formula's parameters."""
    moves: dict[str, Move] = field(default_factory=dict)
    covariance: dict[tuple[str, str], Tensor] = field(default_factory=dict)
    """Of the true features, given a row's measurements. Each pair is listed once."""
    response_error: tuple[Tensor, Tensor] | None = None
    """The response's known error, as a fraction and as an amount in SI."""

    def variance(self, slopes: Tensors) -> Tensor:
        """Return the variance of a linear combination of the true features."""
        pairs = self.covariance.items()
        return sum((1 if a == b else 2) * slopes[a] * slopes[b] * c for (a, b), c in pairs)

    def moved(self, level: Tensor, slopes: Tensors) -> Tensor:
        """Return a level at the true features, to first order."""
        return sum((slopes[n] * (m.rows + m.common) for n, m in self.moves.items()), level)


@dataclass(frozen=True)
class Block:
    """A linear Gaussian share of the level: ``design @ (mean + factor @ z)``, z standard normal."""

    design: np.ndarray
    mean: np.ndarray
    factor: np.ndarray
    values: Callable[[np.ndarray], Arrays]
    """Turns draws of z into the free variables."""


@dataclass(frozen=True)
class Pooled:
    """A share of the level with one normal effect for each group of rows, of unknown scatter."""

    index: np.ndarray
    groups: int
    values: Callable[[np.ndarray, np.ndarray, np.random.Generator], Arrays]
    """Turns draws of ``group_sigma`` and of the effects into the other free variables."""


class Part:
    """A share of a regression. By default it has nothing of each kind.

    `variables` are draws of the model's free and deterministic variables, with the draw first.
    """

    key: Hashable = None
    """Everything but array shapes that changes the graph which this part declares."""
    columns: tuple[str, ...] = ()
    """What a new row needs."""
    optional_columns: tuple[str, ...] = ()
    """What a new row may have."""
    slow: tuple[str, ...] = ()
    """Variables that the search for modes holds at their starts, until the rest have settled."""

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        """Labels of its variables' dimensions."""
        return {}

    def inputs(self, known: Arrays) -> Mapping[str, Any]:
        """Return the centres and scales to save, given those of the parts before."""
        return {}

    def refine(self, inputs: Arrays, variables: Arrays, law: np.ndarray) -> Mapping[str, Any]:
        """Return better inputs, given a trial fit's best mode and its level in each anchor row."""
        return {}

    def encode(self, table: Table, inputs: Arrays, observed: bool) -> Arrays:
        """Return its row arrays: for the fitted rows if `observed`, else for new ones."""
        return {}

    def start(self, inputs: Arrays, rows: Arrays) -> Mapping[str, Any]:
        """Return a starting value of its variables. One left out starts in its prior's bulk."""
        return {}

    def free_values(self, variables: Arrays, inputs: Arrays) -> Arrays:
        """Return its free variables, where they are not those that it starts and reports."""
        return {}

    def blocks(self, inputs: Arrays, rows: Arrays) -> Sequence[Block | Pooled] | None:
        """Return its share of the level for the exact sampler; None if it is not Gaussian."""
        return None

    def parameters(self, variables: Arrays, inputs: Arrays) -> dict[str, Parameter]:
        """Return its rows of the summary's table, by label."""
        return {}

    def remarks(self, variables: Arrays, inputs: Arrays) -> list[str]:
        """Return sentences for the summary."""
        return []


class Mean(Part, ABC):
    """The law itself.

    Its *features* are the logarithms of its `predictors`, followed by its `linear` columns.
    """

    is_transformed = False
    """Whether the level is the transformed response, and not the logarithm of the law."""
    is_linear = True
    """Whether the level is linear in `rough`'s design."""
    is_least_squares = False
    """Whether the law to write is the least-squares fit, and not the median curve."""
    count = 1
    """The number of terms or components."""
    racers = 1
    """How many of its `starts` are worth climbing from."""
    sloped_row = ""
    """The row array whose derivatives it needs, as ``slope_0`` and so on, where features move."""

    def __init__(
        self,
        table: Table,
        response: str,
        noise: Noise,
        predictors: Sequence[str],
        linear: Sequence[str],
    ) -> None:
        self.table, self.response, self.noise = table, response, noise
        self.predictors, self.linear = tuple(predictors), tuple(linear)
        self.features = self.predictors + self.linear

    @abstractmethod
    def title(self) -> str:
        """Say what kind of law this is."""

    @abstractmethod
    def declare(self, scope: Scope) -> list[Law]:
        """Declare its variables, set the scope's `size` and `span`, and return its value."""

    @abstractmethod
    def rough(self, inputs: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Return a design and a target, whose regression is a rough fit of the level."""

    @abstractmethod
    def expression(self, variables: Arrays, inputs: Arrays) -> sympy.Expr:
        """Return one law in SI that stands for some draws."""

    def starts(self, inputs: Arrays, offset: np.ndarray, rng: np.random.Generator) -> Arrays:
        """Return starts near every mode, as draws. Effects add about `offset` to each level."""
        return {}

    def variations(
        self, modes: Arrays, inputs: Arrays, offset: np.ndarray, rng: np.random.Generator
    ) -> Arrays:
        """Return further starts, each of which keeps a part of one of some modes."""
        return {}

    def twins(self, modes: Arrays) -> Arrays:
        """Return changes to the modes that may predict alike, so that the search missed them."""
        return {}

    @property
    def rounds(self) -> int:
        """How often the search asks for `variations`. If ever, a trial fit refines the inputs."""
        return self.count - 1

    @property
    def anchors(self) -> np.ndarray:
        """The rows at which `refine` is told a trial fit's level."""
        return np.arange(1)

    @property
    def typos(self) -> np.ndarray:
        """The rows that it had to set aside to make its `rough` fit."""
        return np.zeros(0, int)

    @property
    def dimensionless(self) -> np.ndarray:
        """Features by groups: the combinations on which a law that obeys its units may depend."""
        return np.eye(len(self.features))

    def places(self, positions: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return some rows' centred features, then other Pi groups and ratios of like columns."""
        centred = self.centred[positions]
        return np.hstack([centred, centred @ self._further_places])

    @cached_property
    def _further_places(self) -> np.ndarray:
        groups = self.dimensionless[:, np.sum(np.abs(self.dimensionless) > 1e-9, axis=0) > 1]
        dimensions = np.eye(len(groups)) - self.dimensionless @ np.linalg.pinv(self.dimensionless)
        ratios = [
            a - b
            for a, b in combinations(np.eye(len(groups)), 2)
            if np.allclose(dimensions @ a, dimensions @ b) and not np.allclose(dimensions @ a, 0)
        ]
        new = [r for r in ratios if not np.isclose(np.abs(groups.T), np.abs(r)).all(axis=1).any()]
        return np.column_stack([groups, *new])

    @property
    def arguments(self) -> np.ndarray:
        """Features by the quantities on which a curve may depend, in no order of the user's."""
        return np.eye(len(self.features))[:, np.argsort(self.features)]

    def raw_features(self, table: Table) -> np.ndarray:
        """Return a table's features before centring."""
        features = np.empty((len(table), len(self.features)), order="F")
        for column, name in zip(features.T, self.features, strict=True):
            if name in self.linear:
                column[:] = table.si(name)
            else:
                with np.errstate(all="ignore"):
                    np.log(table.si(name), out=column)
            if not np.isfinite(column.sum()):
                if name not in self.linear:
                    table.require_positive(name, _POSITIVE)
                column[np.isinf(column)] = np.nan
        return features

    @cached_property
    def _centring(self) -> tuple[np.ndarray, np.ndarray]:
        features = self.raw_features(self.table)
        centre = features.mean(axis=0)
        features -= centre
        features[:, [not self.table.varies(name) for name in self.features]] = 0
        return centre, features

    @property
    def centre(self) -> np.ndarray:
        """The mean of the fitted rows' features."""
        return self._centring[0]

    @property
    def centred(self) -> np.ndarray:
        """The fitted rows' features, centred, and exactly zero where they never vary."""
        return self._centring[1]

    def features_of(self, table: Table, inputs: Arrays) -> np.ndarray:
        """Return a table's centred features."""
        return self.centred if table is self.table else self.raw_features(table) - self.centre

    def nudged(self, table: Table, name: str, step: float) -> Table:
        """Return a table in which one feature is greater by `step`."""
        values = table.si(name) + step if name in self.linear else table.si(name) * np.exp(step)
        return replace(
            table,
            columns={**table.columns, name: table.units[name].from_si(values)},
            constants={other: c for other, c in table.constants.items() if other != name},
        )

    def outside(self, seen: Table, new: Table, inputs: Arrays) -> np.ndarray:
        """Return whether each new row lies outside the rows seen."""
        return outside(self.features_of(seen, inputs), self.features_of(new, inputs))


class Effect(Part):
    """A change to any mean. A subclass that names an `option` is then one of the `effects=`."""

    option: ClassVar[str]
    kinds: ClassVar[dict[str, type[Effect]]] = {}
    """Every effect that has been defined, by its option."""
    priors: ClassVar[tuple[str, ...]] = ()
    """Its variables that may have a prior of the user's own."""
    many: ClassVar[tuple[str, ...]] = ()
    """Its variables that `decorrelate` allows for."""

    def __init_subclass__(cls) -> None:
        Effect.kinds[cls.option] = cls

    def __init__(self, setting: Any, mean: Mean, earlier: Mapping[str, Effect]) -> None:
        """Take the option's value, the mean, and the effects before this one."""
        self.setting, self.mean = setting, mean

    @classmethod
    def uses(cls, setting: Any, table: Table) -> list[str]:
        """Return the columns that a setting takes up, which are then no default predictors."""
        return [setting] if isinstance(setting, str) else []

    def prepare(self, scope: Scope) -> None:
        """Declare whatever the mean must know of: `Scope.moves`, say."""

    def declare(self, scope: Scope) -> Tensor | None:
        """Declare its variables, and return what it adds to each row's level."""
        return None

    def offset(self, inputs: Arrays) -> np.ndarray | float:
        """Return about what it adds to each fitted row's level."""
        return 0.0

    def check_new(self, table: Table) -> None:
        """Refuse or warn of new rows that it cannot place."""

    def is_new(self, table: Table) -> np.ndarray:
        """Return whether each new row is one of which the fitted rows say nothing."""
        return np.zeros(len(table), bool)

    def informative(self, positions: np.ndarray) -> np.ndarray:
        """Return those of some fitted rows that have any scatter left by `decorrelate`."""
        return positions

    def rows_used(self, positions: np.ndarray) -> int:
        """Return how many degrees of freedom `decorrelate` takes from some fitted rows."""
        return 0

    def decorrelate(self, columns: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Take its share out of some fitted rows' regression, leaving independent scatter."""
        return columns
