from fractions import Fraction

import numpy as np
import sympy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from bayesda.data.dimension import Dimension
from bayesda.dimensions.matrix import dimension_matrix, null_space, rank, solve


@given(arrays(int, array_shapes(min_dims=2, max_dims=2, max_side=5), elements=st.integers(-3, 3)))
def test_against_sympy(matrix):
    exact = matrix.astype(object)
    assert rank(matrix) == sympy.Matrix(matrix).rank()
    basis = null_space(matrix)
    assert len(basis) == rank(basis) == matrix.shape[1] - rank(matrix)
    assert not (exact @ basis.T).any()
    target = exact.sum(axis=1) * Fraction(1, 3)
    assert (exact @ solve(matrix, target) == target).all()


def test_an_unreachable_target_has_no_solution():
    assert solve([[1, 2], [2, 4]], [1, 3]) is None


def test_dimension_matrices_keep_their_shape():
    matrix = dimension_matrix([Dimension({"time": 0.7}), Dimension()], ["length", "time"])
    assert matrix.tolist() == [[0, Fraction(7, 10)], [0, 0]]
    empty = dimension_matrix([Dimension()] * 2, [])
    assert rank(empty) == 0
    np.testing.assert_array_equal(null_space(empty.T), np.eye(2))
