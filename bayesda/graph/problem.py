"""A model bound to data: what the samplers and the results need of it."""

from __future__ import annotations

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesda.data.table import Table
from bayesda.data.units import Unit
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays, Tensor, Tensors, as_arrays, count
from bayesda.graph.conjugate import Conjugate
from bayesda.graph.predictive import Chance, Predictive
from bayesda.reading.read import conform

if TYPE_CHECKING:
    import pymc as pm


OBSERVED = "response"
"""The observed variable's name in every model. Column names are labels, never variable names."""
_AS_READ = "observed_response"


class Problem(ABC):
    """A settled specification bound to the rows it is fitted to.

    `define` is the only statement of the priors and the likelihood. It may read numbers from the
    data only through its two arguments, because the graph is built once per `structure` and
    array shapes, then reused for other data.

    A dict of parameter values maps each variable's name to an array whose first axis is the draw.
    """

    notes: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    """The inputs that only `encode` reads, so that their shapes do not change the graph."""
    is_wide = False
    """Whether it has a large block of parameters, which only the Hamiltonian sampler suits."""
    weight = 1.0
    """The power of the likelihood: the part of an independent row that each row counts as."""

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
        return as_arrays(self.derive_inputs())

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
        """Declare the variables in the current PyMC model, the response through `observe`.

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

    def is_multiplicative(self, variables: Arrays) -> bool:
        """Return whether a row's miss is better measured as a ratio than as a difference."""
        return False

    def show_shape(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return which of some rows miss because the model has the wrong shape."""
        return np.zeros(len(rows), bool)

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

    def is_density(self, rows: Arrays) -> np.ndarray:
        """Return whether each row's likelihood is a density, which changes with the unit."""
        return np.ones(len(rows["y"]), bool)

    @property
    def unit(self) -> Unit:
        """The response's unit as read. The graph works in SI, and results are given in this."""
        return self.table.units[self.response]

    def unit_jacobian(self, unit: Unit | None = None) -> np.ndarray:
        """Return what turns each row's log likelihood in SI into one in `unit`, or as read."""
        return self.is_density(self.rows) * _log_stretch(unit or self.unit, self.rows["y"], np)

    def observe(
        self,
        rows: Tensors,
        parameters: Sequence[Tensor],
        logp: Callable[..., Tensor],
        random: Callable[..., np.ndarray],
        signature: str | None = None,
    ) -> None:
        """Declare `OBSERVED`, from its density and its sampler in SI, as ``pm.CustomDist`` does.

        In a model that `build` makes, the variable is in the unit as read.
        """
        import pymc as pm
        import pytensor.tensor as pt

        shared = {"dims": "row", "signature": signature}
        if _AS_READ not in rows:
            pm.CustomDist(
                OBSERVED, *parameters, logp=logp, random=random, observed=rows["y"], **shared
            )
            return
        unit = self.unit

        def logp_as_read(value: Tensor, is_density: Tensor, *rest: Tensor) -> Tensor:
            y = _to_si(unit, value)
            return logp(y, *rest) + is_density * _log_stretch(unit, y, pt)

        def random_as_read(_: Any, *rest: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
            return unit.from_si(random(*rest, rng=rng, size=size))

        pm.CustomDist(
            OBSERVED,
            rows["is_density"],
            *parameters,
            logp=logp_as_read,
            random=random_as_read,
            observed=rows[_AS_READ],
            **shared | {"signature": signature and f"(),{signature}"},
        )

    def as_read(self, rows: Arrays) -> Arrays:
        """Return row arrays as the data of a model that `build` makes."""
        rest = {name: values for name, values in rows.items() if name != "y"}
        is_density = self.is_density(rows).astype(float)
        return rest | {_AS_READ: self.unit.from_si(rows["y"]), "is_density": is_density}

    def trace(self, rows: Arrays) -> tuple[pm.Model, Tensors]:
        """Build the PyMC model on some row arrays, and return it with its outputs."""
        import pymc as pm

        coords = {**self.coords, "row": self.table.rows[: count(rows)]}
        with pm.Model(coords=coords, model=None) as model:
            inputs = {k: pm.Data(k, v, shape=v.shape) for k, v in self.inputs.items()}
            data = {
                k: pm.Data(k, v, dims=row_dims(k, v), shape=(None, *v.shape[1:]))
                for k, v in rows.items()
            }
            if _AS_READ in data:
                data["y"] = _to_si(self.unit, data[_AS_READ])
            outputs = self.define(inputs, data)
        return model, outputs

    def build(self) -> pm.Model:
        """Return the PyMC model, with the response in its unit as read."""
        import pymc as pm

        # Predictive draws come from NumPy by design, so PyTensor's remark on that is no news.
        warnings.filterwarnings(
            "ignore", "Numba will use object mode to run CustomDist_(response|term_)"
        )
        model = self.trace(self.as_read(self.rows))[0]
        if self.weight != 1:
            with model:
                terms = [pm.logp(rv, model.rvs_to_values[rv]).sum() for rv in model.observed_RVs]
                pm.Potential("shared_errors", (self.weight - 1) * sum(terms))
        model.bayesda_problem = self
        return model


def set_rows(model: pm.Model, new: Any) -> None:
    """Give a built model new rows, ready for ``pm.sample_posterior_predictive``.

    The model's data are centred logarithms and other codes, which ``pm.set_data`` cannot make.

    Parameters
    ----------
    model
        What ``build`` returned. Its centres and priors stay those of the rows it was built on.
    new
        Any source that `read` takes, in any units, as for `Fit.predict`. If it has the response,
        that is observed.

    Examples
    --------
    >>> import bayesda as bd
    >>> built = bd.PowerLaw("volume").build(bd.example("trees"))
    >>> bd.set_rows(built, {"diameter [cm]": [30, 40], "height [m]": [22, 24]})
    >>> built.coords["row"]
    (0, 1)
    """
    problem = getattr(model, "bayesda_problem", None)
    if not isinstance(problem, Problem):
        raise BayesdaError("set_rows needs the PyMC model that a specification's build returned.")
    table = problem.new_rows(new)
    if observed := problem.response in table:
        table = conform(problem.table, table, [problem.response])
    for name, values in problem.as_read(problem.encode(table, observed=observed)).items():
        model.set_data(name, values, coords={"row": table.rows.tolist()})


def row_dims(name: str, values: np.ndarray) -> tuple[str, ...]:
    """Name the dimensions of a row array."""
    return ("row", f"{name}_column")[: values.ndim]


def _to_si(unit: Unit, value: Tensor) -> Tensor:
    amount = 10.0 ** (value / 10) if unit.decibel else value
    return amount * np.float64(unit.scale) + np.float64(unit.offset)


def _log_stretch(unit: Unit, y: Any, library: Any) -> Any:
    """Return the log of the change in SI for one unit as read, by NumPy or PyTensor."""
    return library.log(y * np.log(10) / 10) if unit.decibel else np.log(unit.scale)
