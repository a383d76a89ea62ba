"""The dual-basis prior of one term's exponents and slopes, and its PyMC variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesda.dimensions.basis import DualBasis, dual_basis
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Tensor, Tensors
from bayesda.models.priors import Priors

if TYPE_CHECKING:
    from bayesda.models.law.problem import LawProblem

WIDE = 5.0
"""The prior standard deviation of whatever the units leave free. At 3, exponents near 5 shrink."""
DEFAULT_TOLERANCE = 0.05


@dataclass(frozen=True)
class Block:
    """Independent normal coordinates, each of which moves the coefficients along a column."""

    basis: np.ndarray
    mean: np.ndarray
    scale: np.ndarray


@dataclass(frozen=True)
class TermPrior:
    """A term's coefficients (exponents, then slopes) as ``offset + sum(basis @ coordinates)``."""

    offset: np.ndarray
    blocks: dict[str, Block]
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


def tolerances(tolerance: float | Mapping | Sequence, bases: Sequence[str]) -> np.ndarray:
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


def term_prior(problem: LawProblem, index: int, constraint: str) -> TermPrior:
    """Return the prior of one term under a constraint, refusing one that cannot be met."""
    spec, names, width = problem.spec, problem.predictors, len(problem.features)
    pins, chosen = spec.pins(index), problem.chosen
    rest = [name for name in names if name not in pins and name not in chosen]
    tolerance = tolerances(spec.tolerance, problem.bases)
    if constraint != "soft":
        tolerance = np.full(len(problem.bases), WIDE)
    units = problem.table.units
    dual = dual_basis({name: units[name].dimension for name in rest}, problem.bases, tolerance)

    def axes(some: Sequence[str]) -> np.ndarray:
        return np.eye(width)[:, [problem.features.index(name) for name in some]]

    matrix = axes(names) @ problem.dual.matrix
    pinned = axes(list(pins)) @ np.array(list(pins.values()))
    if constraint != "free":
        _require_reach(problem, dual, problem.target - pinned @ matrix, axes(chosen).T @ matrix)
    constrained = axes(rest) @ dual.constrained
    # Whatever dimension the pinned and chosen exponents bring, the rest make up for.
    balance = np.eye(width) - constrained @ (matrix @ dual.rotation).T
    offset, wanted = balance @ pinned, problem.target @ dual.rotation
    blocks = {}
    if constraint == "hard":
        offset = offset + constrained @ wanted
    else:
        name = "lambda_constrained" if len(wanted) == len(problem.bases) else "lambda_reduced"
        scale = np.sum((dual.rotation / tolerance[:, None]) ** 2, axis=0) ** -0.5
        blocks[name] = Block(constrained, wanted, scale)
    ones = np.ones(dual.free.shape[1])
    mean, scale = _normal_override(problem, "lambda_free", ones)
    blocks["lambda_free"] = Block(axes(rest) @ dual.free, mean, scale)
    spreads = np.array([np.std(problem.table.si(name)) for name in problem.linear])
    blocks["slope"] = Block(axes(problem.linear), *_normal_override(problem, "slope", spreads))
    blocks = {name: block for name, block in blocks.items() if len(block.mean)}
    return TermPrior(offset, blocks, balance @ axes(chosen))


def _normal_override(
    problem: LawProblem, name: str, spreads: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a block's mean and scale. Several terms share one joint normal, so theirs go here."""
    given = (problem.spec.priors or {}).get(name)
    if given is None or problem.spec.size == 1:
        return np.zeros(len(spreads)), WIDE / spreads
    mean, scale = given.get("mu", 0.0), given.get("sigma")
    if given["dist"] != "Normal" or scale is None or np.ndim(mean) or np.ndim(scale):
        raise BayesdaError(
            f"With several terms, the prior of {name!r} must be Normal, with one mu and one sigma."
        )
    return np.full(len(spreads), mean), np.full(len(spreads), scale)


def _require_reach(
    problem: LawProblem, dual: DualBasis, needed: np.ndarray, chosen: np.ndarray
) -> None:
    def named(part: np.ndarray) -> str:
        return " and ".join(base for base, gap in zip(problem.bases, part, strict=True) if gap)

    remedy = "Add the missing quantity as a column or constant, or use constraint='free'."
    unit = problem.table.units[problem.response]
    start = f"{problem.response!r} has the dimension {unit.dimension}, but"
    if (absent := problem.target * ~problem.dual.matrix.any(axis=0)).any():
        raise BayesdaError(f"{start} no predictor carries {named(absent)}. {remedy}")
    if (short := problem.dual.unreachable(problem.target)).any():
        raise BayesdaError(
            f"{start} no product of the predictors gets {named(short)} right at once. {remedy}"
        )
    for name, dimension in zip(problem.chosen, chosen, strict=True):
        if dual.unreachable(dimension).any():
            raise BayesdaError(
                f"The units and the other exponents already fix the exponent of {name!r}, so it "
                "takes no prior. Drop that prior, or use constraint='free'."
            )
    if (short := dual.unreachable(needed)).any():
        raise BayesdaError(
            f"With the exponents in `fixed`, the law cannot have the right power of "
            f"{named(short)}. Change them, pin fewer, or use constraint='free'."
        )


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
