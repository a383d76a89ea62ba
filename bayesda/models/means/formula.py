"""A mean that the user's own formula gives, with any parameters in it fitted."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import sympy
from pymc.logprob.transforms import ScaleTransform

from bayesda.data.table import Table
from bayesda.data.units import Unit
from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.formula.functions import evaluate
from bayesda.formula.parameters import Form, power_at, substituted
from bayesda.formula.symbolic import to_sympy
from bayesda.graph.arrays import Arrays, Tensor, count, cut
from bayesda.models.means.coordinates import Coordinates, Values
from bayesda.models.noise import Noise
from bayesda.models.parts import Block, Law, Mean, Parameter, Scope
from bayesda.models.priors import Priors
from bayesda.models.starts import extremes_first

_ANCHORS, _STARTS, _VARIATIONS = 128, 2000, 600
_KEPT, _KNEE = 0.5, 0.1
_NONLINEAR, _LINEAR = "nonlinear_coordinates", "linear_coordinates"
_WIDTH, _ROUGH_WIDTH, _LINEAR_WIDTH = 3.0, 2.0, 5.0  # Of the coordinates' priors.
_LEAN = 0.5  # The priors' centre: of two fits that differ only in signs, the positive one wins.
_TAKEN = ("y", "size", "row", "response", "sigma", "nu", "group", "constant", "chain", "draw")
_REAL = ("Normal", "StudentT", "Cauchy", "Laplace", "Logistic")


class Setting(NamedTuple):
    """What the user says of a parameter. Numbers are in its unit."""

    unit: Unit | None = None
    rough: float | None = None
    bounds: tuple[float, float] = (-math.inf, math.inf)
    by_group: bool = False


class FormulaMean(Mean):
    """An expression in columns, constants, parameters and perhaps the response itself."""

    sloped_row, racers = "operands", 32

    def __init__(
        self,
        table: Table,
        response: str,
        noise: Noise,
        formula: Expression,
        settings: Mapping[str, Setting],
        priors: Collection[str],
    ) -> None:
        self.formula, self.settings = formula, settings
        self.columns = tuple(n for n in formula.names if n not in (response, *settings))
        numeric = [name for name in self.columns if name in table.units]
        positive = [name for name in numeric if (table.si(name) > 0).all()]
        super().__init__(
            table, response, noise, positive, [n for n in numeric if n not in positive]
        )
        self.form = Form(formula, response, {n: s.unit for n, s in settings.items()}, table)
        self.units = {name: self.form.unit(name) for name in settings}
        self.labels = {
            name: name if name.isidentifier() and name not in _TAKEN else f"parameter_{i}"
            for i, name in enumerate(settings)
        }
        self.is_implicit, self.is_linear = response in formula.names, not settings
        self.is_least_squares = noise == Noise("normal", noise.scale) and noise.scale != "boxcox"
        self._is_positive = bool((table.si(response) > 0).all())
        #: The parameters that are variables in their own right, with no coordinate.
        self.direct = [n for n, s in settings.items() if n in priors or np.isfinite(s.bounds).all()]
        tied = [n for n, s in settings.items() if n in priors or s != Setting(s.unit)]
        self.space = Coordinates(self.form, tied, *self._anchors(self._sample))
        self.free = [name for name in self.space.nonlinear if name not in self.direct]
        shape = self.form.tree, settings, self.units, self.space.even, self.space.swaps
        self.key = repr(shape), response, self.features, self._is_positive

    def title(self) -> str:
        return "Fitted formula" if self.settings else "Given correlation"

    @property
    def rounds(self) -> int:
        return min(len(self.space.nonlinear), 3)

    def raw_features(self, table: Table) -> np.ndarray:
        # A column that was positive in the fitted rows need not be in new ones.
        logs = [np.log(np.maximum(table.si(name), 1e-100)) for name in self.predictors]
        return np.array([*logs, *map(table.si, self.linear)]).reshape(-1, len(table)).T

    def _operands(self, table: Table) -> np.ndarray:
        columns = [operand.evaluate(table)[0] for operand in self.form.operands.values()]
        return np.column_stack(columns or [np.ones(len(table))])

    def _named(self, operands: Any) -> Values:
        return {name: operands[:, i] for i, name in enumerate(self.form.operands)}

    def _anchors(self, inputs: Mapping[str, Any]) -> tuple[Values, Any]:
        anchors = self._named(inputs["anchor_operands"])
        return anchors | {self.response: inputs["anchor_response"]}, inputs["anchor_weights"]

    @cached_property
    def _sample(self) -> Arrays:
        """The rows on which sizes are measured, and the linear terms made orthonormal."""
        y = self.table.si(self.response)
        size = np.sqrt(np.mean(y**2))
        operands = self._operands(self.table)
        rows = extremes_first(np.column_stack([operands, y]), np.random.default_rng(0))[:_ANCHORS]
        rows = np.resize(rows, 32 * math.ceil(len(rows) / 32))  # So that graphs can be shared.
        scale = np.full(len(rows), size) if self.noise.scale == "linear" else y[rows]
        return {
            "size": size,
            "anchor_operands": operands[rows],
            "anchor_response": y[rows],
            "anchor_weights": 1 / scale / np.sqrt(len(rows)),
        }

    def inputs(self, known: Arrays) -> Mapping[str, Any]:
        return self._sample if self.settings else {"size": self._sample["size"]}

    @np.errstate(all="ignore")
    def encode(self, table: Table, inputs: Arrays, observed: bool) -> Arrays:
        rows = {"operands": self._operands(table)}
        if self.is_implicit:
            from scipy.spatial import KDTree

            # The search for the root starts at the nearest fitted row, which picks its branch.
            spread, y = self.centred.std(axis=0) + 1e-300, self.table.si(self.response)
            wanted = np.nan_to_num(self.features_of(table, inputs)) * (spread > 1e-300) / spread
            rows["root_start"] = y[KDTree(self.centred / spread).query(wanted)[1]]
        if observed:
            self._require_defined(rows["operands"], table, inputs)
        return rows

    def _require_defined(self, operands: np.ndarray, table: Table, inputs: Arrays) -> None:
        """Refuse rows in which no values of the parameters give the formula one."""
        wrong, y = np.arange(len(table)), table.si(self.response)
        tries = self._draw(inputs, np.random.default_rng(0), 200, {})[1] if self.settings else {}
        for i in range(count(tries) if tries else 1):
            rows = self._named(operands[wrong]) | {self.response: y[wrong]}
            law = (
                evaluate(
                    self.form.tree, rows | {n: np.nan_to_num(v[i], nan=1) for n, v in tries.items()}
                )
                + 0 * wrong
            )
            wrong = wrong[~np.isfinite(law) | ((law <= 0) & (self.noise.scale != "linear"))]
            if not len(wrong):
                return
        raise BayesdaError(
            f"{self.formula.text!r} is undefined or not positive at "
            f"{table.describe_rows(wrong)}. Drop those rows, or use noise_scale='linear' if it "
            "is meant to be negative."
        )

    def _curve(self, values: Values, start: Any, size: Any, library: Any = None) -> Any:
        """Return the law in SI. An implicit one is solved by Newton's method, or else is NaN."""
        if not self.is_implicit:
            return evaluate(self.form.tree, values, library)
        xp, knee = library or np, 1e-3 * start if self._is_positive else size

        def gap(root: Any) -> Any:
            side = evaluate(self.form.tree, values | {self.response: knee * xp.sinh(root)}, library)
            return xp.arcsinh(side / knee) - root

        root = xp.arcsinh(start / knee)
        for _ in range(6):
            here = gap(root)
            step = xp.clip(1e-6 * here / (here - gap(root + 1e-6)), -2, 2)
            root = root + step
        return xp.where(abs(step) < 1e-3, knee * xp.sinh(root), np.nan)

    def _unit(self, name: str, values: Values) -> tuple[Any, float]:
        """Return the scale and the offset that take a parameter from its unit to SI."""
        words = self.units[name][1].items()
        scale = math.prod(
            np.float64(word.scale) ** power_at(power, values) for word, power in words
        )
        return scale, np.float64(sum(word.offset for word, _ in words))

    def _value(self, name: str, coordinate: Any, values: Values, xp: Any = np) -> Any:
        """Return a nonlinear parameter in SI, from its coordinate and the values before it."""
        setting, (scale, offset) = self.settings[name], self._unit(name, values)
        size = self.space.size(name, values, None if xp is np else xp)
        value = xp.sinh(coordinate) * (setting.rough * scale + offset if setting.rough else size)
        for side, bound in zip((1, -1), np.array(setting.bounds), strict=True):
            if np.isfinite(bound):  # Reflected, so that the prior stays level up to the bound.
                value = bound * scale + offset + side * abs(value - bound * scale - offset)
        return value

    def _nonlinear(self, point: Values, direct: Values, anchors: Values, xp: Any = np) -> Values:
        """Return the anchors with the nonlinear parameters in SI, from coordinates or `direct`."""
        values = dict(anchors)
        for n in self.space.nonlinear:
            own = direct.get(n)
            values[n] = (
                self._value(n, point[n], values, xp) if own is None else self._to_si(n, own, values)
            )
        return values

    def _to_si(self, name: str, value: Any, values: Values) -> Any:
        scale, offset = self._unit(name, values)
        return value * scale + offset

    def leverage(self, name: str, variables: Arrays, inputs: Arrays) -> float:
        """Return how fast the misses change with a coordinate, at one draw."""
        anchors, weights = self._anchors(inputs)
        values = anchors | self.in_si(variables)
        moved = values | {name: self._value(name, self._point(variables)[name] + 1e-6, values)}
        change = evaluate(self.form.tree, moved) - evaluate(self.form.tree, values)
        return float(np.fmax(1e6 * np.linalg.norm(change * weights), 1e-3))

    def _declare_direct(self, priors: Priors, name: str) -> Tensor:
        label, bounds = self.labels[name], self.settings[name].bounds
        if name not in priors:
            return pm.Uniform(label, *np.array(bounds))
        prior = dict(priors.given[name])
        is_real = prior.pop("dist") in _REAL and np.isinf(bounds).all()
        reach = max((np.max(np.abs(v)) for key, v in prior.items() if key != "nu"), default=0) or 1
        transform = ScaleTransform(lambda *_: np.float64(1 / reach)) if is_real else None
        return priors.declare(label, key=name, bounds=bounds, transform=transform)

    def _declare_parameters(self, scope: Scope) -> Values:
        def vector(label: str, names: Collection[str], family: Any, **prior: Any) -> Values:
            whole = family(label, shape=(len(names),), **prior) if names else ()
            return {name: whole[i] for i, name in enumerate(names)}

        is_rough = [bool(self.settings[name].rough) for name in self.free]
        centre, width = np.where(is_rough, [[np.arcsinh(1)], [_ROUGH_WIDTH]], [[_LEAN], [_WIDTH]])
        point = vector(_NONLINEAR, self.free, pm.Normal, mu=centre, sigma=width)
        whole = np.arcsinh(1 / _KNEE) * (np.arange(len(self.space.terms)) == 0)  # As the data are.
        linear = vector(_LINEAR, self.space.terms, pm.StudentT, nu=4, mu=whole, sigma=_LINEAR_WIDTH)
        if (
            linear
        ):  # The first is like a logarithm and scales the rest, as effects multiply the law.
            lead = next(iter(linear.values()))
            linear = {
                n: _KNEE * (pt.sinh(u) if u is lead else u * pt.cosh(lead))
                for n, u in linear.items()
            }
        direct = {name: self._declare_direct(scope.priors, name) for name in self.direct}
        anchors, weights = self._anchors(scope.inputs)
        values = self._nonlinear(self.space.ordered(point, pt), direct, anchors, pt)
        values |= self.space.solve(values, weights, linear, pt)[0]
        for name in self.settings:
            if name not in direct:
                pm.Deterministic(self.labels[name], self._from_si(name, values))
        each = {n: self._value(n, point[n] + d, values, pt) for n, d in scope.departures.items()}
        for name in each:
            shown = self._from_si(name, values | each)[:-1]
            pm.Deterministic(f"{self.labels[name]}_group", shown, dims="group")
        rows = {name: value[scope.rows["group_index"]] for name, value in each.items()}
        return {name: values[name] for name in self.settings} | rows

    def _from_si(self, name: str, values: Values) -> Any:
        scale, offset = self._unit(name, values)
        return (values[name] - offset) / scale

    def declare(self, scope: Scope) -> list[Law]:
        rows, scope.size = scope.rows, scope.inputs["size"]
        values = self._declare_parameters(scope) if self.settings else {}

        def curve(operands: Tensor) -> Tensor:
            law = self._curve(
                values | self._named(operands), rows.get("root_start"), scope.size, pt
            )
            return law / scope.size + pt.zeros_like(operands[:, 0])

        law, changes = curve(rows["operands"]), {}
        for i, name in enumerate(scope.moves):
            slope = rows[f"slope_{i}"]
            # The step changes no operand by more than a millionth, or that in SI if it is zero.
            reach = pt.switch(pt.eq(rows["operands"], 0), 1, abs(rows["operands"]))
            step = 1e-6 / ((abs(slope) / reach).max(axis=1) + 1e-100)
            changes[name] = (curve(rows["operands"] + step[:, None] * slope) - law) / step
        if self.noise.scale != "linear":
            slopes = {name: change / law for name, change in changes.items()}
            return [Law(scope.moved(pt.log(law), slopes), slopes)]
        law = scope.moved(law, changes) + 1e-100
        slopes = {name: change / law for name, change in changes.items()}
        return [Law(pt.log(abs(law)), slopes, pt.sign(law))]

    @np.errstate(all="ignore")
    def _draw(
        self, inputs: Arrays, rng: np.random.Generator, number: int, kept: Arrays
    ) -> tuple[Arrays, Arrays]:
        """Return random starts, and the parameters in SI. Each keeps about half of any `kept`."""

        def mixed(label: str, drawn: np.ndarray) -> np.ndarray:
            old = kept.get(label, drawn).reshape(drawn.shape)
            return np.where(rng.random(drawn.shape) < _KEPT, old, drawn)

        (anchors, weights), starts = self._anchors(inputs), {}
        direct: Arrays = {}
        point = {n: self.space.scatter(n, anchors, number, rng) for n in self.space.nonlinear}
        if self.free:
            starts[_NONLINEAR] = mixed(_NONLINEAR, np.hstack([point[n] for n in self.free]))
            point |= self._point(starts)
        for name in self.direct:
            (low, high), label = self.settings[name].bounds, self.labels[name]
            drawn = self._from_si(name, self._nonlinear(point, direct, anchors))
            if np.isfinite(high - low):
                drawn = low + (drawn - low) % (high - low)
            starts[label] = direct[name] = mixed(label, drawn)
        values = self._nonlinear(point, direct, anchors)
        linear, best = self.space.solve(values, weights)
        if best:
            lead, *others = (np.resize(best[name], number) for name in self.space.terms)
            shares = [other / np.hypot(lead, _KNEE) for other in others]
            starts[_LINEAR] = np.column_stack([np.arcsinh(lead / _KNEE), *shares])
        return starts, {n: np.resize((values | linear)[n], number) for n in self.settings}

    def _point(self, variables: Arrays) -> Values:
        return self.space.ordered(
            {n: variables[_NONLINEAR][:, [i]] for i, n in enumerate(self.free)}
        )

    def free_values(self, variables: Arrays, inputs: Arrays) -> Arrays:
        return {_NONLINEAR: np.hstack([*self._point(variables).values()])} if self.free else {}

    def starts(self, inputs: Arrays, offset: np.ndarray, rng: np.random.Generator) -> Arrays:
        return (
            self._draw(inputs, rng, _STARTS if self.rounds else 1, {})[0] if self.settings else {}
        )

    def variations(
        self, modes: Arrays, inputs: Arrays, offset: np.ndarray, rng: np.random.Generator
    ) -> Arrays:
        kept = cut(modes, rng.integers(count(modes), size=_VARIATIONS))
        return self._draw(inputs, rng, _VARIATIONS, kept)[0]

    @np.errstate(all="ignore")
    def rough(self, inputs: Arrays) -> tuple[np.ndarray, np.ndarray]:
        y, design = self.table.si(self.response), np.zeros((len(self.table), 1))
        if self.settings:
            logs, design = np.log(np.abs(y)), np.hstack([design + 1, self.centred, self.centred**2])
        else:
            logs = np.log(
                y / self._curve(self._named(self._operands(self.table)), y, inputs["size"])
            )
        return design, np.where(np.isfinite(logs), logs, 0)

    def blocks(self, inputs: Arrays, rows: Arrays) -> list[Block] | None:
        if self.settings or self.noise.scale != "log":
            return None
        law = self._curve(self._named(rows["operands"]), rows.get("root_start"), inputs["size"])
        level = np.log(law / inputs["size"]) + np.zeros(count(rows))
        return [Block(level[:, None], np.ones(1), np.zeros((1, 0)), lambda z: {})]

    def in_si(self, variables: Arrays) -> Values:
        """Return the parameters in SI."""
        values = {name: variables[label] for name, label in self.labels.items()}
        for name in (*self.space.nonlinear, *self.space.terms):
            values[name] = self._to_si(name, values[name], values)
        return values

    def expression(self, variables: Arrays, inputs: Arrays) -> sympy.Expr:
        first = self.table.take(slice(1))
        operands = {key: operand.compute(first).tree for key, operand in self.form.operands.items()}
        numbers = {sympy.Symbol(n): sympy.Float(v[0], 17) for n, v in self.in_si(variables).items()}
        return to_sympy(substituted(self.form.tree, operands)).xreplace(numbers)

    def parameters(self, variables: Arrays, inputs: Arrays) -> dict[str, Parameter]:
        return {
            n: Parameter(variables[label], self.units[n][0]) for n, label in self.labels.items()
        }

    @np.errstate(all="ignore")
    def remarks(self, variables: Arrays, inputs: Arrays) -> list[str]:
        lines = [
            f"{name} is in {text}, so its value and its unit depend on {', '.join(exponents)}."
            for name, (text, words) in self.units.items()
            if (exponents := sorted({s.name for p in words.values() for s in p.free_symbols}))
        ]
        lines += [
            f"{a} and {b} could swap their terms, so they are given with {a} < {b}."
            for (a, b), *_ in self.space.swaps
        ]
        if self.form.unfixed:
            lines.append(f"Nothing fixes the unit of {', '.join(self.form.unfixed)}: give one.")
        if self.settings and (tangled := self._tangled(variables, inputs)):
            lines.append(
                f"The data cannot {'separate' if tangled[1:] else 'determine'} {', '.join(tangled)}"
                ", so the priors set those intervals. Fix a parameter, or widen the data."
            )
        return lines

    def _tangled(self, variables: Arrays, inputs: Arrays) -> list[str]:
        """Return the parameters that the others can stand in for, or that keep their priors."""
        (anchors, weights), names = self._anchors(inputs), list(self.settings)
        some = self.in_si(cut(variables, slice(None, None, max(count(variables) // 9, 1))))
        steps = 1 + 1e-5 * np.stack([np.eye(len(names)), -np.eye(len(names))])
        moved = {n: some[n][:, None, None, None] * steps[:, :, [i]] for i, n in enumerate(names)}
        curves = evaluate(self.form.tree, anchors | moved) * weights
        slopes = np.nan_to_num(curves[:, 0] - curves[:, 1], posinf=0, neginf=0)
        slopes /= np.linalg.norm(slopes, axis=2, keepdims=True) + 1e-300
        axes, strengths, _ = np.linalg.svd(slopes, full_matrices=False)
        shares = np.median(np.sum(axes**2 * (strengths < 1e-7)[:, None], axis=2), axis=0)
        loose = [n for n, u in self._point(variables).items() if u.std() > 0.4 * _WIDTH]
        return [n for n, share in zip(names, shares, strict=True) if share > 1e-4 or n in loose]
