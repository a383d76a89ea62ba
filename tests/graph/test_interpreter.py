import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph.replace import vectorize_graph

from bayesda.graph.interpreter import Program

ELEMENTWISE = [
    "abs",
    "arccos",
    "arcsin",
    "arctan",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "erfcx",
    "exp",
    "expm1",
    "gammaln",
    "log",
    "log10",
    "log1p",
    "log2",
    "neg",
    "psi",
    "reciprocal",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softplus",
    "sqr",
    "sqrt",
    "tan",
    "tanh",
    "floor",
    "isnan",
    "identity",
]
BINARY = [
    "add",
    "sub",
    "mul",
    "true_div",
    "pow",
    "maximum",
    "minimum",
    "gammainc",
    "gammaincc",
    "eq",
    "lt",
    "ge",
    "second",
]
OPERATIONS = {
    **{name: lambda v, m, name=name: getattr(pt, name)(v) for name in ELEMENTWISE},
    **{name: lambda v, m, name=name: getattr(pt, name)(v, m[0]) for name in BINARY},
    "square by power": lambda v, m: v**2,
    "three terms": lambda v, m: pt.add(v, m[0], m[1]),
    "log1mexp": lambda v, m: pt.log1mexp(-3 * v),
    "betainc": lambda v, m: pt.betainc(2.0, m[0], v),
    "switch": lambda v, m: pt.switch((v > 0.5) & (m[0] < 0.7), v, -np.inf),
    "clip": lambda v, m: pt.clip(v, 0.3, 0.6),
    "cast": lambda v, m: pt.cast(10 * v, "int32"),
    "matrix by vector": lambda v, m: m @ v,
    "vector by matrix": lambda v, m: v[:2] @ m,
    "inner product": lambda v, m: v @ v,
    "transpose": lambda v, m: (m * v).T,
    "reductions": lambda v, m: (m * v).sum(axis=0) + (m * v).max(),
    "reshape": lambda v, m: (m * v).reshape((3, 2)),
    "gather": lambda v, m: v[np.array([2, 0, 0, 1])],
    "concatenate": lambda v, m: pt.concatenate([v, m[1]]),
    "full": lambda v, m: pt.full((2, 3), v[0]),
    "cumsum": lambda v, m: pt.cumsum(v),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_is_pytensors_on_a_batch(name):
    vector, matrix, batch = (
        pt.tensor(shape=(3,)),
        pt.tensor(shape=(2, 3)),
        pt.tensor(shape=(None, 3)),
    )
    output, rng = OPERATIONS[name](vector, matrix), np.random.default_rng(0)
    vectors, fixed = rng.uniform(0.1, 0.9, (4, 3)), rng.uniform(0.1, 0.9, (2, 3))
    mode = pytensor.compile.Mode("py", None)
    theirs = pytensor.function([vector, matrix], output, mode=mode, on_unused_input="ignore")
    expected = np.array([theirs(row, fixed) for row in vectors])
    (ours,) = Program([batch, matrix], [vectorize_graph(output, {vector: batch})])(vectors, fixed)
    np.testing.assert_allclose(np.broadcast_to(ours, expected.shape), expected, rtol=1e-12)
