"""The dual-basis prior of one term's exponents and slopes, and its PyMC variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesda.data.dimension import ordered
from bayesda.data.table import Table
from bayesda.dimensions.basis import DualBasis, dual_basis, exponents_of
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Tensor, Tensors
from bayesda.models.priors import Priors

WIDE = 5.0
"""The prior standard deviation of whatever the units leave free. At 3, exponents near 5 shrink."""
DEFAULT_TOLERANCE = 0.05


@dataclass(frozen=True)
class Coordinates:
    """Independent normal coordinates, each of which moves the coefficients along a column."""

    basis: np.ndarray
    mean: np.ndarray
    scale: np.ndarray


@dataclass(frozen=True)
class TermPrior:
    """A term's coefficients (exponents, then slopes) as ``offset + sum(basis @ coordinates)``."""

    offset: np.ndarray
    blocks: dict[str, Coordinates]
    """By the name of the variable that holds the coordinates."""
    chosen: np.ndarray
    """One column for each exponent that has a prior of the user's own."""

    @property
    def mean(self) -> np.ndarray:
        """The prior mean, with the chosen exponents at zero."""
        return self.offset + sum(block.basis @ block.mean for block in self.blocks.values())

    @property
    def factor(self) -> np.ndarray:
        """The matrix that turns standard normal coordinates into departures from `mean`."""
        columns = [block.basis * block.scale for block in self.blocks.values()]
        return np.hstack([np.zeros((len(self.offset), 0)), *columns])

    def coordinates(self, z: np.ndarray) -> dict[str, np.ndarray]:
        """Return each block's coordinates, from standard normal ones on the last axis."""
        ends = np.cumsum([len(block.mean) for block in self.blocks.values()])
        return {
            name: block.mean + block.scale * z[..., end - len(block.mean) : end]
            for (name, block), end in zip(self.blocks.items(), ends, strict=True)
        }


class ExponentSpace:
    """The predictors' dimensions, and the priors that they give a term's exponents.

    Attributes
    ----------
    bases, target, dual
        The base dimensions, the response's powers of them, and the predictors' dual basis.
    tolerance
        For each base dimension.
    priors
        The user's, with a prior on the whole of ``exponent`` spelt out for each predictor.
    chosen
        The predictors whose exponents have such a prior.
    """

    def __init__(
        self,
        table: Table,
        response: str,
        predictors: tuple[str, ...],
        linear: tuple[str, ...],
        tolerance: float | Mapping[str, float] | Sequence[float],
        priors: Mapping[str, Any],
    ) -> None:
        self.table, self.response, self.predictors, self.linear = (
            table,
            response,
            predictors,
            linear,
        )
        self.dimensions = {name: table.units[name].dimension for name in predictors}
        own = table.units[response].dimension
        self.bases = ordered({base for d in (own, *self.dimensions.values()) for base in d})
        self.target, self.dual = (
            exponents_of(own, self.bases),
            dual_basis(self.dimensions, self.bases),
        )
        self.tolerance = _tolerances(tolerance, self.bases)
        self.priors = _spell_out(priors, predictors)
        self.chosen = [name for name in predictors if f"exponent[{name}]" in self.priors]

    def _axes(self, names: Sequence[str]) -> np.ndarray:
        features = self.predictors + self.linear
        return np.eye(len(features))[:, [features.index(name) for name in names]]

    def prior(self, pins: Mapping[str, float], constraint: str, joint: bool) -> TermPrior:
        """Return one term's prior under a constraint, refusing one that cannot be met.

        `joint` says that it is one of several terms, which share one normal variable.
        """
        rest = [name for name in self.predictors if name not in pins and name not in self.chosen]
        tolerance = self.tolerance if constraint == "soft" else np.full(len(self.bases), WIDE)
        dual = dual_basis({name: self.dimensions[name] for name in rest}, self.bases, tolerance)
        matrix, chosen = self._axes(self.predictors) @ self.dual.matrix, self._axes(self.chosen)
        pinned = self._axes(list(pins)) @ np.array(list(pins.values()))
        if constraint != "free":
            self._require_reach(dual, self.target - pinned @ matrix, chosen.T @ matrix)
        constrained = self._axes(rest) @ dual.constrained
        # Whatever dimension the pinned and chosen exponents bring, the rest make up for.
        balance = np.eye(len(matrix)) - constrained @ (matrix @ dual.rotation).T
        offset, wanted = balance @ pinned, self.target @ dual.rotation
        blocks = {}
        if constraint == "hard":
            offset = offset + constrained @ wanted
        else:
            name = "lambda_constrained" if len(wanted) == len(self.bases) else "lambda_reduced"
            scale = np.sum((dual.rotation / tolerance[:, None]) ** 2, axis=0) ** -0.5
            blocks[name] = Coordinates(constrained, wanted, scale)
        spreads = np.array([np.std(self.table.si(name)) for name in self.linear])
        for name, basis, scale in (
            ("lambda_free", self._axes(rest) @ dual.free, np.full(dual.free.shape[1], WIDE)),
            ("slope", self._axes(self.linear), WIDE / spreads),
        ):
            blocks[name] = Coordinates(basis, 0 * scale, scale)
            if joint and name in self.priors:
                blocks[name] = _from_normal(name, basis, self.priors[name])
        blocks = {name: block for name, block in blocks.items() if len(block.mean)}
        return TermPrior(offset, blocks, balance @ chosen)

    def _require_reach(self, dual: DualBasis, needed: np.ndarray, chosen: np.ndarray) -> None:
        def named(part: np.ndarray) -> str:
            return " and ".join(base for base, gap in zip(self.bases, part, strict=True) if gap)

        remedy = "Add the missing quantity as a column or constant, or use constraint='free'."
        unit = self.table.units[self.response]
        start = f"{self.response!r} has the dimension {unit.dimension}, but"
        if (absent := self.target * ~self.dual.matrix.any(axis=0)).any():
            raise BayesdaError(f"{start} no predictor carries {named(absent)}. {remedy}")
        if (short := self.dual.unreachable(self.target)).any():
            raise BayesdaError(
                f"{start} no product of the predictors gets {named(short)} right at once. {remedy}"
            )
        for name, dimension in zip(self.chosen, chosen, strict=True):
            if dual.unreachable(dimension).any():
                raise BayesdaError(
                    f"The units and the other exponents already fix the exponent of {name!r}, "
                    "so it takes no prior. Drop that prior, or use constraint='free'."
                )
        if (short := dual.unreachable(needed)).any():
            raise BayesdaError(
                f"With the exponents in `fixed`, the law cannot have the right power of "
                f"{named(short)}. Change them, pin fewer, or use constraint='free'."
            )


def _tolerances(tolerance: float | Mapping | Sequence, bases: Sequence[str]) -> np.ndarray:
    """Return the tolerance of each base dimension."""
    if isinstance(tolerance, Mapping):
        if set(tolerance) <= set(bases):
            return np.array([tolerance.get(base, DEFAULT_TOLERANCE) for base in bases])
    elif not isinstance(tolerance, Sequence) or len(tolerance) == len(bases):
        return np.broadcast_to(np.asarray(tolerance, float), len(bases))
    raise BayesdaError(
        f"tolerance={tolerance!r} does not match the dimensions of these columns, which are "
        f"{', '.join(bases) or 'none'}. Give one number, or one for each of those."
    )


def _from_normal(name: str, basis: np.ndarray, given: Mapping[str, Any]) -> Coordinates:
    mean, scale = given.get("mu", 0.0), given.get("sigma")
    if given["dist"] != "Normal" or scale is None or np.ndim(mean) or np.ndim(scale):
        raise BayesdaError(
            f"With several terms, the prior of {name!r} must be Normal, with one mu and one sigma."
        )
    return Coordinates(basis, np.full(basis.shape[1], mean), np.full(basis.shape[1], scale))


def _spell_out(priors: Mapping[str, Any], predictors: Sequence[str]) -> dict[str, Any]:
    """Spell a prior on the whole of ``exponent`` out as one for each predictor."""
    expanded = dict(priors)
    whole = expanded.pop("exponent", {})
    for key, value in whole.items():
        if isinstance(value, tuple) and len(value) != len(predictors):
            raise BayesdaError(
                f"In the prior of 'exponent', {key} needs one value, or one for each of "
                f"{', '.join(predictors)}."
            )
    for i, name in enumerate(predictors if whole else ()):
        own = {key: value[i] if isinstance(value, tuple) else value for key, value in whole.items()}
        expanded.setdefault(f"exponent[{name}]", own)
    return expanded


BLOCK_DIMS = {
    "lambda_constrained": "dimension",
    "lambda_reduced": "constraint",
    "lambda_free": "pi_direction",
    "slope": "linear",
}


def single_inputs(prior: TermPrior) -> dict[str, np.ndarray]:
    """Return the inputs that `declare_single` reads."""
    inputs = {"exponent_offset": prior.offset}
    for name, block in prior.blocks.items():
        inputs |= {f"{name}_{part}": value for part, value in vars(block).items()}
    return inputs


def declare_single(priors: Priors, inputs: Tensors) -> Tensor:
    """Declare the coordinates of a lone term, and return its coefficients."""
    coefficients = inputs["exponent_offset"]
    for name, dim in BLOCK_DIMS.items():
        if f"{name}_basis" in inputs:
            mean, scale = inputs[f"{name}_mean"], inputs[f"{name}_scale"]
            value = priors.declare(
                name, "Normal", mu=mean, sigma=scale, shape=mean.type.shape, dims=(dim,)
            )
            coefficients = coefficients + inputs[f"{name}_basis"] @ value
    return coefficients
