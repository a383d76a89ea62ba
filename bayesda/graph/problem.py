"""A model bound to data: what the samplers and the results need of it."""

from __future__ import annotations

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesda.data.table import Table
from bayesda.graph.arrays import Arrays, Tensors
from bayesda.reading.read import conform

if TYPE_CHECKING:
    import pymc as pm

    from bayesda.graph.conjugate import Conjugate
    from bayesda.graph.predictive import Chance, Predictive

OBSERVED = "response"
"""The observed variable's name in every model. Column names are labels, never variable names."""


@dataclass(frozen=True)
class Trend:
    """Linear functions of an output that the data fix tightly, however loose the parameters are.

    Adding ``moves[name][i]`` to each named free variable must raise function i by exactly 1, leave
    the others alone, and be a translation on the unconstrained scale too.
    """

    output: str
    rows: Arrays
    projection: np.ndarray
    """Rows by functions."""
    moves: Arrays


class Problem(ABC):
    """A settled specification bound to the rows it is fitted to.

    `define` is the only statement of the priors and the likelihood. It may read numbers from the
    data only through its two arguments, because the graph is built once per `structure` and
    array shapes, then reused for other data.

    A dict of parameter values maps each variable's name to an array whose first axis is the draw.
    """

    notes: tuple[str, ...] = ()

    def __init__(
        self, spec: Any, table: Table, response: str, inputs: Arrays | None = None
    ) -> None:
        self.spec = spec
        self.table = table
        self.response = response
        if inputs is not None:
            self.inputs = inputs

    @cached_property
    def inputs(self) -> Arrays:
        """Centres, scales and bases. They are saved with a fit, and kept when rows are dropped."""
        return {k: np.asarray(v, float) for k, v in self.derive_inputs().items() if np.size(v)}

    @cached_property
    def rows(self) -> Arrays:
        """The arrays with one entry per row; ``rows["y"]`` is the response in SI."""
        return self.encode(self.table, observed=True)

    @abstractmethod
    def derive_inputs(self) -> Mapping[str, Any]:
        """Compute `inputs` from the table. Empty arrays are left out."""

    @abstractmethod
    def encode(self, table: Table, *, observed: bool) -> Arrays:
        """Compute the row arrays of a table: with the response if `observed`, else for new rows."""

    @abstractmethod
    def define(self, inputs: Tensors, rows: Tensors) -> Tensors:
        """Declare the variables in the current PyMC model, observing `OBSERVED`.

        Returns the named tensors (scalars, or one value a row) that `predictive` is given.
        """

    @abstractmethod
    def predictive(self, outputs: Mapping[str, np.ndarray], chance: Chance | None) -> Predictive:
        """Draw the response in SI from `define`'s outputs; without `chance`, leave the noise out.

        Each output has the draws on its first axis, and the rows (or length 1) on its second.
        """

    @abstractmethod
    def starts(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        """Return values of the free variables near each posterior mode, best first.

        A variable left out starts at zero on its unconstrained scale.
        """

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The columns and constants that a new row needs."""

    @property
    def structure(self) -> Hashable:
        """Everything but array shapes that changes the graph which `define` makes."""
        return self.spec

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        """Labels of the variables' dimensions, other than ``row``."""
        return {}

    def conjugate(self) -> Conjugate | None:
        """Return the Gaussian linear form of the model, where it has one."""
        return None

    def trend(self) -> Trend | None:
        """Return better coordinates for the population sampler, where the model knows some."""
        return None

    def condensed(self) -> tuple[Arrays, np.ndarray | None]:
        """Return rows and weights whose weighted log likelihood equals the data's, for speed."""
        return self.rows, None

    def scored_rows(self) -> Arrays:
        """Return the rows at which LOO and WAIC are computed, from which `to_rows` gives all."""
        return self.rows

    def to_rows(self, scores: np.ndarray, smooth: bool = True) -> np.ndarray:
        """Carry scores from `scored_rows` to `rows`: by interpolation, or from the nearest."""
        return scores

    def fragile_rows(self) -> list[int]:
        """Return the rows that bound a parameter. LOO refits without each of them."""
        return []

    def as_recorded(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Round and censor simulated responses in SI, draws by rows, as the data were."""
        return draws

    def status(self) -> np.ndarray | None:
        """Return 0 where the response is only a lower limit, else 1; None if it never can be."""
        return None

    def new_rows(self, source: Any) -> Table:
        """Read rows to predict, and check them against the fitted table."""
        return conform(self.table, source, self.columns)

    def extrapolated(self, table: Table) -> np.ndarray:
        """Return whether each new row lies outside the fitted data."""
        return np.zeros(len(table), bool)

    def take(self, keep: np.ndarray) -> Self:
        """Return the same model, priors included, on some of the rows."""
        rows, part = self.rows, copy.copy(self)
        part.inputs = self.inputs
        part.table = self.table.take(keep)
        part.rows = {name: values[keep] for name, values in rows.items()}
        return part

    def trace(self, count: int | None = None) -> tuple[pm.Model, Tensors]:
        """Build the PyMC model on the first `count` rows, and return it with its outputs."""
        import pymc as pm

        coords = {**self.coords, "row": self.table.rows[:count]}
        with pm.Model(coords=coords, model=None) as model:
            inputs = {k: pm.Data(k, v, shape=v.shape) for k, v in self.inputs.items()}
            rows = {
                k: pm.Data(k, v[:count], dims=row_dims(k, v), shape=(None, *v.shape[1:]))
                for k, v in self.rows.items()
            }
            outputs = self.define(inputs, rows)
        return model, outputs

    def build(self) -> pm.Model:
        """Return the PyMC model."""
        # Predictive draws come from NumPy by design, so PyTensor's remark on that is no news.
        warnings.filterwarnings(
            "ignore", "Numba will use object mode to run CustomDist_(response|term_)"
        )
        return self.trace()[0]


def row_dims(name: str, values: np.ndarray) -> tuple[str, ...]:
    """Name the dimensions of a row array."""
    return ("row", f"{name}_column")[: values.ndim]
