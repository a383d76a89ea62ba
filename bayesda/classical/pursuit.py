"""Shen and Lin's projection pursuit: a sum of power laws, one term at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesda.data.dimension import ordered
from bayesda.data.table import Table
from bayesda.dimensions.basis import dual_basis, exponents_of
from bayesda.errors import BayesdaError
from bayesda.graph.blocks import working
from bayesda.models import options
from bayesda.models.base import require_rows
from bayesda.reading.read import conform, read
from bayesda.reading.screening import default_predictors

_REMEDY = "Drop those rows, or leave the column out."
_CONSTANT = 1e-9  # A group whose logarithm has a smaller sd does not vary.


@dataclass(frozen=True, repr=False)
class ProjectionPursuit:
    """What `projection_pursuit` returns: ``response = Σ coefficient * Π predictor^exponent``.

    Attributes
    ----------
    coefficients : Series
        One for each term, in the order found. They are dimensionless, and hold in SI.
    exponents : DataFrame
        Terms by predictors.
    deviations : Series
        The mean absolute deviation in SI that is left after each term.
    """

    response: str
    coefficients: pd.Series
    exponents: pd.DataFrame
    deviations: pd.Series
    data: Table

    def predict(self, new: Any) -> np.ndarray:
        """Return the response for new rows, in its unit as first read."""
        names = list(self.exponents)
        terms = np.exp(_logs(conform(self.data, new, names), names) @ self.exponents.to_numpy().T)
        return self.data.units[self.response].from_si(terms @ self.coefficients.to_numpy())

    def __repr__(self) -> str:
        lines = []
        for term, coefficient in self.coefficients.items():
            powers = (f"{name}^{power:.4g}" for name, power in self.exponents.loc[term].items())
            lines.append(f"  {coefficient:+.4g} * {' * '.join(powers)}")
        title = f"Projection pursuit on {len(self.data)} rows. In SI, {self.response} ="
        return "\n".join([title, *lines])


@working("Pursuing projections")
def projection_pursuit(
    data: Any,
    response: str,
    predictors: Sequence[str] | None = None,
    *,
    max_terms: int = 4,
    tolerance: float = 0.001,
) -> ProjectionPursuit:
    """Fit a sum of dimensionally valid power laws greedily, by least absolute deviations.

    This is Shen and Lin's estimator (their section 3.4). Each term is fitted to what the terms
    before it leave, and is never revised. `AdditivePowerLaw` fits all the terms together.

    Parameters
    ----------
    data
        A `Table`, or any source that `read` takes.
    response, predictors
        Columns or constants. By default the predictors are all the others.
    max_terms
        The most terms to fit.
    tolerance
        The search stops at a term that removes less than this share of the deviation left.

    Examples
    --------
    >>> import bayesda as bd
    >>> law = bd.projection_pursuit(bd.example("trees"), "volume", max_terms=1)
    >>> law.exponents.round().to_dict("records")
    [{'diameter': 2.0, 'height': 1.0}]
    """
    max_terms = options.whole("max_terms", max_terms)
    tolerance = options.probability("tolerance", tolerance)
    table = read(data)
    table.require(options.name("response", response))
    names = options.names("predictors", predictors) or default_predictors(table, response)[0]
    if not names or response in names:
        raise BayesdaError(f"Give one or more predictors, other than the response {response!r}.")
    table = table.complete([response, *names])
    y, logs = table.si(response), _logs(table, names)
    require_rows(table, response)
    base, directions = _valid_exponents(table, response, names, logs)

    size = np.abs(y).mean()
    left, centre = y / size, logs.mean(axis=0)
    offset, groups = (logs - centre) @ base, (logs - centre) @ directions
    coefficients, deviations = [], []
    exponents: list[np.ndarray] = []
    for _ in range(max_terms):
        position = _best_direction(left, offset, groups)
        shape = offset + groups @ position
        height, rest = _best_height(left, shape)
        before, after = np.abs(left).mean(), np.abs(rest).mean()
        if exponents and (after >= (1 - tolerance) * before or before < _CONSTANT):
            break
        exponents.append(base + directions @ position)
        coefficients.append(size * height * np.exp(-shape.max() - centre @ exponents[-1]))
        deviations.append(size * after)
        left = rest
    terms = pd.RangeIndex(len(exponents), name="term")
    return ProjectionPursuit(
        response,
        pd.Series(coefficients, terms),
        pd.DataFrame(exponents, terms, list(names)),
        pd.Series(deviations, terms),
        table,
    )


def _logs(table: Table, names: Sequence[str]) -> np.ndarray:
    for name in names:
        table.require_positive(name, _REMEDY)
    return np.log(np.column_stack([table.si(name) for name in names]))


def _valid_exponents(
    table: Table, response: str, names: Sequence[str], logs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return exponents that have the response's dimension, and the directions that keep it.

    The directions are those in which the data vary, scaled to uncorrelated groups of unit sd.
    """
    dimensions = {name: table.units[name].dimension for name in names}
    wanted = table.units[response].dimension
    bases = ordered({base for dimension in (wanted, *dimensions.values()) for base in dimension})
    basis, target = dual_basis(dimensions, bases), exponents_of(wanted, bases)
    if basis.unreachable(target).any():
        raise BayesdaError(
            f"No product of powers of {', '.join(names)} has the dimension of {response!r} "
            f"({wanted}). Add the missing quantity, as a column or a constant."
        )
    groups = (logs - logs.mean(axis=0)) @ basis.free / np.sqrt(len(logs))
    _, spreads, axes = np.linalg.svd(groups, full_matrices=False)
    varies = spreads > _CONSTANT
    return basis.constrained @ basis.rotation.T @ target, basis.free @ axes[varies].T / spreads[
        varies
    ]


def _best_height(target: np.ndarray, shape: np.ndarray) -> tuple[float, np.ndarray]:
    """Fit a multiple of ``exp(shape - max(shape))``, a weighted median; return it and the rest."""
    term = np.exp(np.maximum(shape - shape.max(), -300.0))
    ratios = target / term
    order = np.argsort(ratios)
    weights = np.cumsum(term[order])
    height = ratios[order[np.searchsorted(weights, weights[-1] / 2)]]
    return height, target - height * term


def _best_direction(target: np.ndarray, offset: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the groups' exponents that leave the least deviation, by Nelder-Mead searches."""
    from scipy.optimize import minimize

    width = groups.shape[1]
    if not width:
        return np.zeros(0)

    def deviation(position: np.ndarray) -> float:
        return np.abs(_best_height(target, offset + groups @ position)[1]).mean()

    def search(start: np.ndarray) -> np.ndarray:
        simplex = start + np.vstack([np.zeros(width), 0.3 * np.eye(width)])
        settings = {
            "initial_simplex": simplex,
            "xatol": 1e-9,
            "fatol": 1e-12,
            "adaptive": width > 2,
        }
        return minimize(deviation, start, method="Nelder-Mead", options=settings).x

    level = -np.linalg.lstsq(groups, offset)[0]
    sizes = np.log(np.maximum(np.abs(target), _CONSTANT * np.abs(target).mean() + 1e-300))
    starts = [level + np.linalg.lstsq(groups, sizes)[0], level]
    starts += [level + sign * axis for axis in np.eye(width) for sign in (-2, 2)]
    return search(min(map(search, starts), key=deviation))
