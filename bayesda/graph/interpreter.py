"""Run a PyTensor graph as a list of NumPy calls.

Compiling a model costs seconds, and PyTensor's own Python linker spends longer on each node than
NumPy does on a cache-sized block. A `Program` is ready in milliseconds and is safe to call from
several threads.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from pytensor import scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Constant
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, Split
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor

from bayesda.graph.arrays import Tensor, group_sums


class Program:
    """A function from arrays for `inputs` to arrays for `outputs`.

    Repeated subgraphs run once, constants are folded, and temporaries are freed at their last use.
    """

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._arity = len(inputs)
        self._slots: list[Any] = [None] * len(inputs)
        place = {variable: index for index, variable in enumerate(inputs)}
        seen: dict[Hashable, int] = {}
        steps: list[tuple[Callable[..., Any], tuple[int, ...], int]] = []

        def store(key: Hashable, value: Any = None) -> int:
            if key not in seen:
                seen[key] = len(self._slots)
                self._slots.append(value)
            return seen[key]

        def locate(variable: Tensor) -> int:
            if variable not in place:
                if isinstance(variable, Constant):
                    place[variable] = store(variable.signature(), variable.data)
                else:
                    place[variable] = store(variable, variable.get_value())
            return place[variable]

        for node in toposort(outputs, blockers=inputs):
            arguments = tuple(map(locate, node.inputs))
            for index, output in enumerate(node.outputs):
                key = (node.op, arguments, index)
                fresh = key not in seen
                place[output] = store(key)
                if fresh:
                    known = [self._slots[i] for i in arguments]
                    function = _function(node, index, known)
                    if all(value is not None for value in known):
                        with np.errstate(all="ignore"):
                            self._slots[place[output]] = function(*known)
                    else:
                        steps.append((function, arguments, place[output]))

        self._results = [locate(output) for output in outputs]
        last_use = {i: step for step, (_, arguments, _) in enumerate(steps) for i in arguments}
        self._steps = [
            (f, args, out, [i for i in args if last_use[i] == step and i not in self._results])
            for step, (f, args, out) in enumerate(steps)
        ]

    def __call__(self, *arguments: Any) -> list[np.ndarray]:
        slots = [*arguments, *self._slots[self._arity :]]
        with np.errstate(all="ignore"):
            for function, needs, result, spent in self._steps:
                slots[result] = function(*[slots[i] for i in needs])
                for i in spent:
                    slots[i] = None
        return [slots[i] for i in self._results]


def _function(node: Any, index: int, known: Sequence[Any]) -> Callable[..., Any]:
    """Return a NumPy function for one output of a node, whose constant arguments are `known`."""
    op = node.op
    if isinstance(op, Elemwise) and (function := _elementwise(op.scalar_op, known)):
        return function
    if isinstance(op, DimShuffle):
        order = (*op.shuffle, *op.drop)
        axes = (*(None if a == "x" else slice(None) for a in op.new_order), *(0,) * len(op.drop))
        return lambda x: np.asarray(x).transpose(order)[axes]
    if isinstance(op, Sum) and node.inputs[0].dtype == "float64" and op.axis is not None:
        each = list(range(node.inputs[0].ndim))  # `einsum` is much the faster along a short axis.
        kept = [axis for axis in each if axis not in op.axis]
        return lambda x: np.einsum(x, each, kept)
    is_gather = isinstance(op, AdvancedSubtensor) and op.idx_list == (slice(None), 0)
    if is_gather and node.inputs[1].dtype.startswith("int"):
        return lambda x, positions: np.take(x, positions, axis=1)
    core = op.core_op if isinstance(op, Blockwise) else op
    if isinstance(core, Dot):
        return _matmul
    if isinstance(core, SpecifyShape | TypeCastingOp):
        return lambda x, *shape: x
    if isinstance(core, OpFromGraph):
        blanks = [variable.type() for variable in node.inputs]
        batched = dict(zip(core.inner_inputs, blanks, strict=True))
        inner = Program(blanks, [vectorize_graph(core.inner_outputs[index], batched)])
        return lambda *arguments: inner(*arguments)[0]
    if isinstance(op, Alloc):
        return lambda x, *shape: np.broadcast_to(x, shape)
    if isinstance(op, Blockwise):
        return _batched(node, index)

    def perform(*arguments: Any) -> Any:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        op.perform(node, list(arguments), storage)
        return storage[index][0]

    return perform


def _batched(node: Any, index: int) -> Callable[..., Any]:
    """Return a batched operation, at worst as a loop, since its own `perform` compiles C."""
    op, over_draws = node.op, node.op.batch_ndim(node) == 1
    if over_draws and isinstance(op.core_op, Reshape):
        return lambda x, shape: np.reshape(x, (len(x), *shape[0]))
    if over_draws and isinstance(op.core_op, Split):
        return lambda x, sizes: np.split(x, sizes[0].cumsum(), op.core_op.axis + 1)[index]
    cores = [
        variable.type.clone(shape=variable.type.shape[variable.ndim - len(signature) :])()
        for variable, signature in zip(node.inputs, op.inputs_sig, strict=True)
    ]
    core = _function(op.core_op.make_node(*cores), index, [None] * len(cores))
    if (
        over_draws
        and isinstance(op.core_op, IncSubtensor | AdvancedIncSubtensor)
        and all(position.type.shape[0] == 1 for position in node.inputs[2:])
    ):
        adds_rows = (
            isinstance(op.core_op, AdvancedIncSubtensor)
            and op.core_op.idx_list == (0,)
            and not (op.core_op.set_instead_of_inc or op.core_op.ignore_duplicates)
            and cores[0].ndim == cores[1].ndim
            and cores[2].dtype.startswith("int")
        )

        def increment(x: np.ndarray, y: np.ndarray, *positions: np.ndarray) -> np.ndarray:
            # With the draws on the last axis, the same indices serve them all.
            x = np.broadcast_to(x, (max(len(x), len(y)), *x.shape[1:]))
            x, y, at = np.moveaxis(x, 0, -1), np.moveaxis(y, 0, -1), [own[0] for own in positions]
            if adds_rows and at[0].shape == y.shape[:1] and at[0].min(initial=0) >= 0:
                return np.moveaxis(x + group_sums(y, at[0], len(x)), -1, 0)
            return np.moveaxis(core(x, y, *at), -1, 0)

        return increment
    result = ",".join(op.outputs_sig[index])
    return np.vectorize(core, signature=f"{op.signature.partition('->')[0]}->({result})")


def _elementwise(op: Any, known: Sequence[Any]) -> Callable[..., Any] | None:
    if isinstance(op, ps.Pow) and known[1] is not None and np.all(known[1] == 2):
        return lambda x, _: np.square(x)
    if isinstance(op, ps.Cast):
        return lambda x: np.asarray(x, op.o_type.dtype)
    if isinstance(op, ps.Identity):
        return np.asarray
    if isinstance(op, ps.Second):
        return lambda like, x: np.broadcast_to(x, np.broadcast(like, x).shape)
    if isinstance(op, ps.Clip):
        return np.clip
    if isinstance(op, ps.math.Softplus):
        return lambda x: np.logaddexp(0.0, x)
    if isinstance(op, ps.math.Log1mexp):
        return lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))
    if not (spec := getattr(op, "nfunc_spec", None)):
        return None
    module, _, name = spec[0].rpartition(".")
    function = getattr(importlib.import_module(module or "numpy"), name)
    return function if len(known) == spec[1] else lambda *xs: functools.reduce(function, xs)


def _matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Multiply matrices, as one product where a fixed matrix meets a batch of vectors."""
    if a.ndim == b.ndim == 3:
        if len(a) == 1 and b.shape[2] == 1:
            return np.dot(b[:, :, 0], a[0].T)[:, :, None]
        if len(b) == 1 and a.shape[1] == 1:
            return np.dot(a[:, 0], b[0])[:, None]
    return a @ b
