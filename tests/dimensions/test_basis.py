import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bayesda.data.dimension import Dimension
from bayesda.dimensions.basis import dual_basis

BASES = ("length", "mass", "time")
matrices = st.lists(st.tuples(*[st.integers(-3, 3)] * 3), min_size=1, max_size=7)


def named(rows):
    return {f"x{i}": Dimension(dict(zip(BASES, row, strict=True))) for i, row in enumerate(rows)}


@given(matrices)
def test_the_basis_is_dual_to_the_dimension_matrix(rows):
    dual, rank = dual_basis(named(rows), BASES), np.linalg.matrix_rank(rows)
    reduced = np.array(rows) @ dual.rotation
    np.testing.assert_allclose(reduced.T @ dual.constrained, np.eye(rank), atol=1e-9)
    np.testing.assert_allclose(reduced.T @ dual.free, 0, atol=1e-9)
    np.testing.assert_allclose(dual.free.T @ dual.free, np.eye(len(rows) - rank), atol=1e-9)


@given(matrices)
def test_column_order_only_permutes_the_basis(rows):
    forward = dual_basis(named(rows), BASES)
    backward = dual_basis(dict(reversed(named(rows).items())), BASES)
    np.testing.assert_array_equal(backward.free[::-1], forward.free)
    np.testing.assert_array_equal(backward.constrained[::-1], forward.constrained)


def test_dual_vectors_are_regression_residuals_over_their_squared_norm():
    rows = np.array([[1, 0, 0], [1, 0, -2], [-3, 1, 0], [0, 1, -2]])  # The paper's wave example.
    dual = dual_basis(named(rows.tolist()), BASES)
    for j in range(3):
        others = np.delete(rows, j, axis=1)
        residual = rows[:, j] - others @ np.linalg.lstsq(others, rows[:, j])[0]
        np.testing.assert_allclose(
            dual.constrained[:, j], residual / (residual @ residual), atol=1e-12
        )


def test_unreachable_is_the_part_outside_the_row_space():
    dual = dual_basis(named([(1, 0, -1), (2, 0, -1)]), BASES)
    np.testing.assert_allclose(dual.unreachable(np.array([1.0, 1, -2])), [0, 1, 0])
