"""Exact linear algebra on dimension matrices.

Matrices are two-dimensional NumPy arrays of `fractions.Fraction`, so ``.T``, ``@`` and
``.astype(float)`` work, and an empty one keeps its shape. Nested lists are taken too.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from bayesda.data.dimension import Dimension


def dimension_matrix(dims: Sequence[Dimension], bases: Sequence[str]) -> np.ndarray:
    """Tabulate powers, with a row for each quantity and a column for each base dimension."""
    powers = [dimension.get(base, Fraction(0)) for dimension in dims for base in bases]
    return np.array(powers, dtype=object).reshape(len(dims), len(bases))


def row_reduce(matrix: Any) -> tuple[np.ndarray, list[int]]:
    """Give the reduced row echelon form without its zero rows, and its pivot columns."""
    reduced: Any = np.frompyfunc(Fraction, 1, 1)(np.atleast_2d(np.asarray(matrix, dtype=object)))
    pivots: list[int] = []
    for column in range(reduced.shape[1]):
        top = len(pivots)
        found = next((row for row in range(top, len(reduced)) if reduced[row, column]), None)
        if found is None:
            continue
        reduced[[top, found]] = reduced[[found, top]]
        reduced[top] /= reduced[top, column]
        for row in range(len(reduced)):
            if row != top and reduced[row, column]:
                reduced[row] -= reduced[row, column] * reduced[top]
        pivots.append(column)
    return reduced[: len(pivots)], pivots


def rank(matrix: Any) -> int:
    """Count the independent rows."""
    return len(row_reduce(matrix)[1])


def null_space(matrix: Any) -> np.ndarray:
    """Give a basis, one vector a row, of the solutions of ``matrix @ x = 0``."""
    reduced, pivots = row_reduce(matrix)
    free = [column for column in range(reduced.shape[1]) if column not in pivots]
    basis = np.full((len(free), reduced.shape[1]), Fraction(0), dtype=object)
    for vector, column in zip(basis, free, strict=True):
        vector[column] = Fraction(1)
        vector[pivots] = -reduced[:, column]
    return basis


def solve(matrix: Any, target: Any) -> np.ndarray | None:
    """Solve ``matrix @ x = target``, with free unknowns at zero; None if nothing does."""
    matrix = np.asarray(matrix, dtype=object)
    unknowns = matrix.shape[1]
    reduced, pivots = row_reduce(np.column_stack([matrix, np.asarray(target, dtype=object)]))
    if unknowns in pivots:
        return None
    solution = np.full(unknowns, Fraction(0), dtype=object)
    solution[pivots] = reduced[:, -1]
    return solution
