"""Shen and Lin's dual basis, which splits exponents into a constrained part and a free part."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesda.data.dimension import Dimension
from bayesda.dimensions.matrix import dimension_matrix, null_space


@dataclass(frozen=True)
class DualBasis:
    """Exponents as ``constrained @ λ_c + free @ λ_f``, where ``λ_c = rotation' matrix' β``.

    The rank and the null space are found in exact fractions.
    """

    matrix: np.ndarray
    """D, predictors by base dimensions."""
    rotation: np.ndarray
    """Q, an orthonormal basis of D's row space; the identity if D has independent columns."""
    constrained: np.ndarray
    """B_c = DQ (Q'D'DQ)^-1."""
    free: np.ndarray
    """B_f, an orthonormal basis of the exponents that make dimensionless groups."""

    def unreachable(self, target: np.ndarray) -> np.ndarray:
        """Return the part of a dimension that no product of the predictors has."""
        rest = target - self.rotation @ (self.rotation.T @ target)
        return np.where(np.abs(rest) > 1e-9, rest, 0.0)


def exponents_of(dimension: Dimension, bases: Sequence[str]) -> np.ndarray:
    """Return a dimension as a vector over some base dimensions."""
    return np.array([float(dimension.get(base, 0)) for base in bases])


def dual_basis(
    dimensions: Mapping[str, Dimension], bases: Sequence[str], tolerance: np.ndarray | None = None
) -> DualBasis:
    """Return the dual basis of some predictors. It does not depend on their order.

    Where D has dependent columns, Q is turned so that independent errors of size `tolerance` in
    each base dimension give independent components of λ_c.
    """
    names = sorted(dimensions)
    exact = dimension_matrix([dimensions[name] for name in names], bases)
    matrix, groups = exact.astype(float), null_space(exact.T)
    free = np.linalg.qr(groups.astype(float).T)[0]
    rank = len(names) - len(groups)
    rotation = np.eye(len(bases))
    if rank < len(bases):
        rotation = np.linalg.svd(matrix)[2][:rank].T
        if tolerance is not None and np.ptp(tolerance) > 0:
            scaled = rotation / tolerance[:, None]
            rotation = rotation @ np.linalg.eigh(scaled.T @ scaled)[1]
    reduced = matrix @ rotation
    constrained = np.linalg.solve(reduced.T @ reduced, reduced.T).T
    order = [names.index(name) for name in dimensions]
    return DualBasis(matrix[order], rotation, constrained[order], free[order])
