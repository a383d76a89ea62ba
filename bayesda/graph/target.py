"""Evaluate a PyMC model for many parameter vectors at once, without compiling it."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from cachetools import LRUCache, cached
from pymc.distributions.distribution import support_point
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.traversal import toposort

from bayesda.graph.arrays import Arrays, Tensor, count, cut
from bayesda.graph.blocks import run_blocks, slices
from bayesda.graph.interpreter import Program
from bayesda.graph.problem import OBSERVED, Problem

# A tile's temporaries should stay in cache, yet outweigh the cost of calling NumPy.
_TILE_CELLS = 2**16
_TILE_ROWS = 512
_RESPONSE = ("likelihood", OBSERVED)
_BUILDING = threading.RLock()  # PyTensor's flags are global.


@contextmanager
def _untraced() -> Iterator[None]:
    """Spare PyTensor from noting the call stack of every node, a sixth of the cost of a graph."""
    with _BUILDING, pytensor.config.change_flags(traceback__limit=0):
        yield


class Graph:
    """A model's named expressions, as functions of its free variables. One serves many data sets.

    An expression's key is ``(kind, name)``; see `_expression` for the kinds.
    """

    def __init__(self, problem: Problem) -> None:
        with _untraced():
            self.model, self.outputs = problem.trace(cut(problem.rows, slice(2)))
        self.free = {rv.name: rv for rv in self.model.free_RVs}
        self.data = {name: self.model[name] for name in (*problem.inputs, *problem.rows)}
        self.data["row"] = self.model.dim_lengths["row"]
        self.data["row_weight"] = pt.vector()
        self.unconstrained: dict[str, Tensor] = {}
        self.slices: dict[str, slice] = {}
        self.size = 0
        for name, rv in self.free.items():
            shape = rv.type.shape
            if isinstance(self.model.rvs_to_transforms[rv], pm.logprob.transforms.SimplexTransform):
                shape = (shape[0] - 1,)
            self.unconstrained[name] = pt.tensor(shape=shape)
            self.slices[name] = slice(self.size, self.size + int(np.prod(shape)))
            self.size = self.slices[name].stop
        others = [rv.name for rv in self.model.observed_RVs if rv.name != OBSERVED]
        self.likelihoods = [("likelihood", name) for name in (OBSERVED, *others)]
        self._batched = {
            v: pt.tensor(shape=(None, *v.type.shape), dtype=v.dtype)
            for v in (*self.free.values(), *self.unconstrained.values())
        } | {v: v.type() for v in self.data.values()}
        self._arguments = list(self._batched.values())
        self._programs: dict[Hashable, Program] = {}
        self._lock = threading.Lock()

    def program(self, keys: tuple[tuple[str, str], ...]) -> Program:
        """Return the function from (free values, unconstrained values, data) to expressions."""
        with self._lock:
            if keys not in self._programs:
                with _untraced():
                    self._programs[keys] = self._link([self._expression(*key) for key in keys])
            return self._programs[keys]

    def _expression(self, kind: str, name: str) -> Tensor:
        if kind == "output":
            return pt.as_tensor(self.outputs[name])
        if kind in ("prior_slope", "likelihood_slope"):
            return self._slopes[kind][name]
        variable = self.model[name]
        if kind == "value":
            return variable
        if kind == "typical":
            return support_point(variable)
        if kind == "prior":
            return pm.logp(variable, variable)
        if kind == "likelihood":
            return pm.logp(variable, self.model.rvs_to_values[variable])
        if kind in ("backward", "log_jac_det"):
            return self._from_unconstrained[kind, name]
        transform = self.model.rvs_to_transforms[variable]
        return transform.forward(variable, *variable.owner.inputs) if transform else variable

    @cached_property
    def _from_unconstrained(self) -> dict[tuple[str, str], Tensor]:
        """Each variable and its log Jacobian, in terms of the unconstrained variables alone."""
        found = {}
        earlier: dict[Tensor, Tensor] = {}
        for name, rv in self.free.items():
            transform, raw = self.model.rvs_to_transforms[rv], self.unconstrained[name]
            both = [raw, pt.zeros(())]
            if transform is not None:
                both = [
                    f(raw, *rv.owner.inputs) for f in (transform.backward, transform.log_jac_det)
                ]
                both = vectorize_graph(both, earlier) if earlier else both
            found["backward", name], found["log_jac_det", name] = both
            earlier[rv] = both[0]
        return found

    @cached_property
    def _slopes(self) -> dict[str, dict[str, Tensor]]:
        """The log prior and weighted likelihood (named ""), and their unconstrained gradients."""
        backward = {rv: self._expression("backward", name) for name, rv in self.free.items()}
        priors = [self._expression(k, name) for name in self.free for k in ("prior", "log_jac_det")]
        rows = [self._expression(*key) * self.data["row_weight"] for key in self.likelihoods]
        found = {}
        for kind, terms in (("prior_slope", priors), ("likelihood_slope", rows)):
            total = vectorize_graph(pt.add(*(term.sum() for term in terms)), backward)
            slopes = pt.grad(total, list(self.unconstrained.values()), disconnected_inputs="ignore")
            found[kind] = {"": total} | dict(zip(self.free, slopes, strict=True))
        return found

    def _link(self, expressions: list[Tensor]) -> Program:
        """Batch some expressions, doing again no node that an earlier program had."""
        known = self._batched
        nodes = list(toposort(expressions, blockers=known))
        while checks := [node for node in nodes if isinstance(node.op, CheckParameterValue)]:
            valid = {n.out: pt.switch(pt.all(n.inputs[1:]), n.inputs[0], -np.inf) for n in checks}
            expressions = graph_replace(expressions, valid, strict=False)
            nodes = list(toposort(expressions, blockers=known))
        new = [output for node in nodes for output in node.outputs]
        reached = {v: known[v] for node in nodes for v in node.inputs if v in known}
        known |= zip(new, vectorize_graph(new, reached) if reached else new, strict=True)
        outputs: list[Tensor] = [known.get(expression, expression) for expression in expressions]
        outputs = [
            output if output.ndim > expression.ndim else output[None]
            for output, expression in zip(outputs, expressions, strict=True)
        ]
        return Program(self._arguments, outputs)


def structure_key(problem: Problem) -> Hashable:
    """Return what two problems share if and only if one graph serves both."""
    return (
        type(problem),
        problem.structure,
        tuple(
            (name, value.shape)
            for name, value in problem.inputs.items()
            if name not in problem.unread
        ),
        tuple((name, value.shape[1:]) for name, value in problem.rows.items()),
        tuple((name, len(labels)) for name, labels in problem.coords.items()),
    )


@cached(LRUCache(256), key=structure_key, lock=threading.Lock())
def _graph(problem: Problem) -> Graph:
    return Graph(problem)


class Target:
    """A problem's posterior density and everything derived from its parameters.

    `values` maps free variables to arrays with the draw first. `theta` is a draws-by-`size`
    matrix on the unconstrained scale.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.graph = _graph(problem)
        self.size = self.graph.size

    def evaluate(
        self,
        keys: Sequence[tuple[str, str]],
        values: Mapping[str, np.ndarray],
        rows: Mapping[str, np.ndarray] | None = None,
        raw: Mapping[str, np.ndarray] | None = None,
    ) -> list[np.ndarray]:
        """Return some of the graph's expressions, each with the draws (or length 1) first."""
        data = {**self.problem.inputs, **(rows or {}), "row": np.array(count(rows) if rows else 0)}
        return self.graph.program(tuple(keys))(
            *map(values.get, self.graph.free),
            *map((raw or {}).get, self.graph.free),
            *map(data.get, self.graph.data),
        )

    def tiles(self, draws: int, rows: int) -> list[tuple[slice, slice]]:
        """Cut draws by rows into tiles, wide enough to repay the work that each draw needs."""
        width = min(rows, max(_TILE_ROWS, _TILE_CELLS // draws, 4 * self.size)) or 1
        height = max(_TILE_CELLS // max(width, self.size), 1)
        return [(d, r) for r in slices(rows, width) for d in slices(draws, height)]

    def row_blocks(self, rows: Arrays, step: int) -> list[slice]:
        """Cut rows into blocks of `step`, or more where each block's draws cost much to prepare."""
        return slices(count(rows), max(step, self.size // 4, 1))

    def _each(self, kind: str, names: Sequence[str], values: Arrays) -> Arrays:
        results = self.evaluate([(kind, name) for name in names], values)
        return {
            name: np.broadcast_to(result, (count(values), *result.shape[1:]))
            for name, result in zip(names, results, strict=True)
        }

    def _split(self, theta: np.ndarray) -> Arrays:
        return {
            name: theta[:, place].reshape(-1, *self.graph.unconstrained[name].type.shape)
            for name, place in self.graph.slices.items()
        }

    def constrain(self, theta: np.ndarray) -> tuple[Arrays, np.ndarray]:
        """Return the free variables at `theta`, and the transform's log Jacobian."""
        raw = self._split(theta)
        keys = [(kind, name) for kind in ("backward", "log_jac_det") for name in raw]
        results = self.evaluate(keys, {}, raw=raw)
        jacobian = sum(map(_total, results[len(raw) :]), np.zeros(len(theta)))
        return dict(zip(raw, results, strict=False)), jacobian

    def unconstrain(self, values: Arrays) -> np.ndarray:
        """Return `theta` for some draws, with zero for what they lack or its prior excludes."""
        length = max(map(len, values.values()))
        filled = self.constrain(np.zeros((length, self.size)))[0]
        for name in filled.keys() & values.keys():
            given = values[name].reshape(len(values[name]), -1)
            shape = filled[name].shape
            filled[name] = np.broadcast_to(given, (length, filled[name][0].size)).reshape(shape)
        parts = self._each("forward", list(filled), filled)
        theta = np.hstack([part.reshape(length, -1) * (n in values) for n, part in parts.items()])
        return np.where(np.isfinite(theta), theta, 0.0)

    def start(self, point: Mapping[str, Any]) -> np.ndarray:
        """Return `theta` for one point, as `unconstrain` does."""
        values = {name: np.asarray(value, float)[None] for name, value in point.items()}
        return self.unconstrain(values)[0] if values else np.zeros(self.size)

    def typical(self, values: Arrays) -> Arrays:
        """Return the middle of each free variable's prior, given the others at `values`."""
        return self._each("typical", list(self.graph.free), values)

    def log_priors(self, values: Arrays) -> Arrays:
        """Return the elementwise log prior of each free variable in `values`."""
        return self._each("prior", [name for name in self.graph.free if name in values], values)

    def log_prior(self, values: Arrays) -> np.ndarray:
        """Return the joint log prior of the free variables in `values`."""
        return np.sum([_total(term) for term in self.log_priors(values).values()], axis=0)

    def derived(self, values: Arrays) -> Arrays:
        """Return the model's deterministic variables."""
        return self._each("value", [v.name for v in self.graph.model.deterministics], values)

    def outputs(self, values: Arrays, rows: Arrays) -> Mapping[str, np.ndarray]:
        """Return the model's outputs on some rows, each evaluated when it is first read."""
        return _Outputs(self, values, rows)

    def pointwise(
        self, values: Arrays, rows: Arrays, keys: Sequence[tuple[str, str]] = (_RESPONSE,)
    ) -> np.ndarray:
        """Return the response's log likelihood, or the sum of some others, as rows by draws."""
        result = np.empty((count(rows), count(values)))
        for draws, part in self.tiles(count(values), count(rows)):
            first, *others = self.evaluate(keys, cut(values, draws), cut(rows, part))
            result[part, draws] = sum(others, first).T
        result[np.isnan(result)] = -np.inf
        return result

    def log_density(self, theta: np.ndarray) -> np.ndarray:
        """Return the log posterior density of `theta`, up to the evidence."""
        values, jacobian = self.constrain(theta)
        with np.errstate(invalid="ignore"):
            total = jacobian + self.log_joint(values)
        return np.where(np.isfinite(total), total, -np.inf)

    def log_joint(self, values: Arrays) -> np.ndarray:
        """Return the log prior plus the log likelihood of some draws."""
        total, (rows, weights) = np.zeros(count(values)), self.condensed

        def add_up(tile: tuple[slice, slice]) -> np.ndarray:
            terms = self.evaluate(self.graph.likelihoods, cut(values, tile[0]), cut(rows, tile[1]))
            with np.errstate(all="ignore"):
                return np.sum([term @ weights[tile[1]] for term in terms], axis=0)

        tiles = self.tiles(len(total), count(rows))
        with np.errstate(all="ignore"):
            for (draws, _), part in zip(tiles, run_blocks(add_up, tiles), strict=True):
                total[draws] += part
            total += self.log_prior(values)
        return np.where(np.isfinite(total), total, -np.inf)

    def _slope(self, kind: str, theta: np.ndarray, rows: Arrays | None = None) -> np.ndarray:
        """Return a log density in the first column, and its gradient in the others."""
        keys = [(kind, name) for name in ("", *self.graph.free)]
        parts = [a.reshape(len(a), -1) for a in self.evaluate(keys, {}, rows, self._split(theta))]
        return np.hstack([np.broadcast_to(a, (len(theta), a.shape[1])) for a in parts])

    def prior_slope(self, theta: np.ndarray) -> np.ndarray:
        """Return the gradient of the log prior density of `theta`."""
        return self._slope("prior_slope", theta)[:, 1:]

    def log_density_and_slope(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log posterior density of a few points, and its gradient."""
        rows = self.condensed[0] | {"row_weight": self.condensed[1]}
        total, tiles = self._slope("prior_slope", theta), self.tiles(len(theta), count(rows))
        parts = run_blocks(
            lambda tile: self._slope("likelihood_slope", theta[tile[0]], cut(rows, tile[1])), tiles
        )
        for (draws, _), part in zip(tiles, parts, strict=True):
            total[draws] += part
        return total[:, 0], total[:, 1:]

    @cached_property
    def condensed(self) -> tuple[Arrays, np.ndarray]:
        """The rows and weights over which the log likelihood is summed."""
        rows, weights = self.problem.condensed()
        return rows, self.problem.weight * (np.ones(count(rows)) if weights is None else weights)


class _Outputs(Mapping[str, np.ndarray]):
    """Outputs with a colon in their names share one evaluation; the rest have one each."""

    def __init__(self, target: Target, values: Arrays, rows: Arrays) -> None:
        self._target, self._values, self._rows = target, values, rows
        self._known: Arrays = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._known:
            names = [other for other in self if ":" in other] if ":" in name else [name]
            results = self._target.evaluate(
                [("output", n) for n in names], self._values, self._rows
            )
            for key, result in zip(names, results, strict=True):
                result = result.reshape(len(result), -1)
                self._known[key] = np.broadcast_to(result, (count(self._values), result.shape[1]))
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._target.graph.outputs)

    def __len__(self) -> int:
        return len(self._target.graph.outputs)


def _total(term: np.ndarray) -> np.ndarray:
    return term.reshape(len(term), -1).sum(axis=1)
