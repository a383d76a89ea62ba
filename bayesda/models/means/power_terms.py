"""What sums and mixtures of power laws share: terms, their exponents and their intercepts."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesda.data.table import Table
from bayesda.dimensions.groups import PiGroups, pi_groups
from bayesda.errors import BayesdaError
from bayesda.formula.tree import significant
from bayesda.graph.arrays import Arrays, Tensor, Tensors, thinned
from bayesda.models.means.exponents import (
    BLOCK_DIMS,
    WIDE,
    ExponentSpace,
    TermPrior,
    declare_single,
    single_inputs,
)
from bayesda.models.means.ordering import COORDINATES, declare_joint
from bayesda.models.noise import Noise
from bayesda.models.parts import Mean, Parameter, Scope
from bayesda.models.priors import NEGATIVE, POSITIVE
from bayesda.models.support import outside


@dataclass(frozen=True)
class Freedom:
    """The exponents' options, as a specification gives them."""

    space: ExponentSpace
    constraint: str
    pins: tuple[Mapping[str, float], ...]
    """For each term."""
    axis: str | None
    """The posterior's dimension over terms or components, if it has one."""


class Terms(NamedTuple):
    """Draws of the terms. A term's *coefficients* are its exponents, followed by its slopes."""

    levels: np.ndarray
    """Draws by terms: the log of each at the data's centre, over the typical response."""
    coefficients: np.ndarray
    """Draws by terms by features."""
    power: np.ndarray


class Boundary(NamedTuple):
    """Draws of where one term gives way to another: at ``gap + features @ slopes = 0``."""

    first: int
    second: int
    gap: np.ndarray
    slopes: np.ndarray


class PowerTerms(Mean):
    """Power laws in centred features, so that their priors are the same in any units."""

    sign = 1
    """The sign of the coefficients."""
    levels_are_joint = False
    """Whether the intercepts are among the coordinates of the joint prior."""

    def __init__(self, freedom: Freedom, noise: Noise) -> None:
        space = self.space = freedom.space
        super().__init__(space.table, space.response, noise, space.predictors, space.linear)
        self.constraint, self.pins, self.axis = freedom.constraint, freedom.pins, freedom.axis
        self.count, self.columns = len(self.pins), self.features
        self.term_priors = self.priors_under(self.constraint)

    def priors_under(self, constraint: str) -> list[TermPrior]:
        """Return each term's prior under a constraint."""
        return [self.space.prior(pins, constraint, self.count > 1) for pins in self.pins]

    def kind(self, index: int) -> Hashable:
        """Return what a term must share with another for the two to be exchangeable."""
        return frozenset(self.pins[index].items())

    @property
    def widths(self) -> list[int]:
        """The number of each term's coordinates in the joint prior."""
        return [prior.factor.shape[1] + self.levels_are_joint for prior in self.term_priors]

    @cached_property
    def like_terms(self) -> tuple[tuple[int, ...], ...]:
        """The sets of two or more terms that the model cannot tell apart by their labels."""
        kinds: dict[Hashable, list[int]] = {}
        for j, width in enumerate(self.widths):
            kinds.setdefault(self.kind(j), []).append(j)
            if len(kinds[self.kind(j)]) > 1 and not width:
                raise BayesdaError(
                    "These terms cannot differ: the units and `fixed` settle all their exponents. "
                    "Use one term, add predictors or constants, or use constraint='free'."
                )
        return tuple(tuple(members) for members in kinds.values() if len(members) > 1)

    @property
    def exponent_key(self) -> Hashable:
        """The part of `key` that the exponents decide."""
        terms = self.axis, self.like_terms, tuple(self.widths)
        chosen = tuple((name, self.predictors.index(name)) for name in self.space.chosen)
        return terms, self.constraint == "hard", len(self.predictors), chosen

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        coords: dict[str, Sequence[Any]] = {
            "predictor": self.predictors,
            "linear": self.linear,
            "dimension": self.space.bases,
        }
        if self.axis:
            coords[self.axis] = range(self.count)
        if self.count > 1:
            coords["pi_direction"] = range(self.space.dual.free.shape[1])
            coords["term_coordinate"] = range(sum(self.widths))
        else:
            for name, block in self.term_priors[0].blocks.items():
                coords.setdefault(BLOCK_DIMS[name], range(len(block.mean)))
        return coords

    # The data.

    def inputs(self, known: Arrays) -> Mapping[str, Any]:
        y = self.table.si(self.response)
        logs = np.log(np.abs(y[y != 0] if self.noise.scale == "linear" else y))
        inputs = {
            "centre": self.centre,
            "size": np.sqrt(np.mean(y**2)) if self.noise.scale == "linear" else np.exp(logs.mean()),
            "log_range": max(logs.std(), 1.0),
            "dimension_matrix": self.space.dual.matrix,
            "response_dimension": self.space.target,
            "chosen_basis": [prior.chosen for prior in self.term_priors],
        }
        if self.count == 1:
            return inputs | single_inputs(self.term_priors[0])
        return inputs | {"pi_basis": self.space.dual.free, "terms_ordered": 0.0}

    def features_of(self, table: Table, inputs: Arrays) -> np.ndarray:
        centre = inputs["centre"]
        if table is self.table and np.array_equal(centre, self.centre):
            return self.centred
        features = self.raw_features(table) - centre
        features[np.abs(features) < 1e-13 * (1 + np.abs(centre))] = 0
        return features

    def encode(self, table: Table, inputs: Arrays, observed: bool) -> Arrays:
        return {"features": self.features_of(table, inputs)}

    def log_sizes(self, inputs: Arrays) -> np.ndarray:
        """Return the log size of what the terms explain in each row; not finite where it is 0."""
        with np.errstate(divide="ignore"):
            return np.log(np.abs(self.table.si(self.response)) / inputs["size"])

    def rough(self, inputs: Arrays) -> tuple[np.ndarray, np.ndarray]:
        logs = self.log_sizes(inputs)
        if self.noise.scale == "linear":
            logs = np.nan_to_num(logs, posinf=0).clip(min=-3 * inputs["log_range"])
        return np.vstack([np.ones(len(logs)), self.features_of(self.table, inputs).T]).T, logs

    @property
    def dimensionless(self) -> np.ndarray:
        axes, split = np.eye(len(self.features)), len(self.predictors)
        return np.hstack([axes[:, :split] @ self.space.dual.free, axes[:, split:]])

    @property
    def reaches_response(self) -> bool:
        """Whether some product of the predictors has the response's dimension."""
        return not self.space.dual.unreachable(self.space.target).any()

    @cached_property
    def groups(self) -> PiGroups:
        """The familiar Pi groups, the response's first. The law must `reaches_response`."""
        return pi_groups(self.table, self.response, self.predictors)

    @property
    def group_axes(self) -> np.ndarray:
        """Features by groups: each of `groups` but the first, then the `linear` columns."""
        groups = self.groups[1:] if self.predictors else []
        powers = [[float(g.exponents.get(n, 0)) for n in self.features] for g in groups]
        return np.column_stack([*powers, np.eye(len(self.features))[:, len(self.predictors) :]])

    def outside(self, seen: Table, new: Table, inputs: Arrays) -> np.ndarray:
        return self.beyond(self.features_of(seen, inputs), self.features_of(new, inputs))

    def beyond(self, seen: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Flag centred features outside those seen: in Pi space, if the constraint is hard."""
        if self.constraint != "hard":
            return outside(seen, new)
        axes = self.dimensionless
        return outside(seen @ axes, new @ axes, axes.T @ self.group_axes)

    @property
    def arguments(self) -> np.ndarray:
        if self.constraint == "free":
            return super().arguments
        groups, linear = np.hsplit(self.group_axes, [self.group_axes.shape[1] - len(self.linear)])
        return np.hstack([groups, linear[:, np.argsort(self.linear)]])

    def unseen(self, basis: np.ndarray) -> np.ndarray:
        """Return the combinations of some moves of the coefficients that change no fitted row."""
        moved = self.centred[thinned(len(self.centred))] @ basis
        strengths, axes = np.linalg.eigh(moved.T @ moved / len(moved))
        return axes[:, strengths < 1e-10]

    # The graph.

    def record(self, name: str, value: Tensor, *dims: str) -> None:
        """Record a value that has a leading axis over terms, unless it is a free variable."""
        if name not in pm.modelcontext(None).named_vars:
            all_dims = (self.axis, *dims) if self.axis else dims
            pm.Deterministic(name, value if self.axis else value[0], dims=all_dims or None)

    def declare_each(self, scope: Scope, name: str, dist: str = "", **parameters: Any) -> Tensor:
        """Declare one value a term, and return them as a vector."""
        if not self.axis:
            return scope.priors.declare(name, dist, **parameters)[None]
        return scope.priors.declare(
            name, dist, shape=(self.count,), dims=(self.axis,), **parameters
        )

    def declare_levels(self, scope: Scope, coefficients: Tensor) -> Tensor:
        """Declare the intercepts, where the user gives the coefficients no prior."""
        return self.declare_each(scope, "intercept", "Normal", mu=0.0, sigma=WIDE * scope.span)

    def declare_terms(self, scope: Scope) -> tuple[Tensor, list[Tensor], list[Tensors]]:
        """Declare the terms. Return their intercepts, their logarithms, and the slopes of those."""
        inputs, priors, levels = scope.inputs, scope.priors, None
        scope.size, scope.span, priors.given = (
            inputs["size"],
            inputs["log_range"],
            self.space.priors,
        )
        if self.count == 1:
            coefficients = declare_single(priors, inputs)[None]
        else:
            coefficients = declare_joint(inputs, self.widths, self.like_terms)
            priors.declared += [
                n for n in ("lambda_free", "slope") if n in self.term_priors[0].blocks
            ]
            if self.levels_are_joint:
                coefficients, levels = coefficients[:, :-1], coefficients[:, -1]
        for i, name in enumerate(self.space.chosen):
            value = priors.declare(f"exponent_{i}", key=f"exponent[{name}]")
            coefficients = coefficients + inputs["chosen_basis"][:, :, i] * value

        places = {name: self.features.index(name) for name in scope.moves}
        # A constant's error changes the coefficient, and leaves the intercept to the data.
        uncentre = pt.log(scope.size) - coefficients @ inputs["centre"]
        uncentre -= sum(coefficients[:, k] * scope.moves[n].common for n, k in places.items())
        if "coefficient" in priors:
            given = self.declare_each(
                scope, "coefficient", bounds=POSITIVE if self.sign > 0 else NEGATIVE
            )
            levels = pt.log(self.sign * given) - uncentre
        elif levels is None:
            levels = self.declare_levels(scope, coefficients)
        self.record("intercept", levels)
        self.record("coefficient", self.sign * pt.exp(levels + uncentre))
        self._record_exponents(inputs, coefficients)

        slopes = [{n: coefficients[j][k] for n, k in places.items()} for j in range(self.count)]
        logs = [
            pt.add(
                levels[j],
                scope.rows["features"] @ coefficients[j],
                *(slope * scope.moves[name].rows for name, slope in slopes[j].items()),
            )
            for j in range(self.count)
        ]
        scope.outputs |= {f"log_term_{j}": log for j, log in enumerate(logs)}
        return levels, logs, slopes

    def _record_exponents(self, inputs: Tensors, coefficients: Tensor) -> None:
        split = len(self.predictors)
        exponents = coefficients[:, :split]
        if split:
            self.record("exponent", exponents, "predictor")
        if self.linear:
            self.record("slope", coefficients[:, split:], "linear")
        if "dimension_matrix" in inputs:
            carried, wanted = exponents @ inputs["dimension_matrix"], inputs["response_dimension"]
            if self.constraint == "hard":  # Exactly, and not merely to rounding.
                carried = 0 * carried + wanted
            self.record("lambda_constrained", carried, "dimension")
            self.record("dimension_gap", wanted - carried, "dimension")
        if "pi_basis" in inputs:
            self.record("lambda_free", exponents @ inputs["pi_basis"], "pi_direction")

    # Values of the variables.

    def terms(self, variables: Arrays) -> Terms:
        """Return the terms in some draws."""
        levels = variables["intercept"].reshape(-1, self.count)
        parts = [variables[name] for name in ("exponent", "slope") if name in variables]
        coefficients = np.concatenate([part.reshape(*levels.shape, -1) for part in parts], axis=2)
        return Terms(levels, coefficients, variables.get("power", np.ones(len(levels))))

    def variables(self, terms: Terms) -> Arrays:
        """Undo `terms`."""
        exponents, slopes = np.split(terms.coefficients, [len(self.predictors)], axis=2)
        values = {"intercept": terms.levels, "exponent": exponents, "slope": slopes}
        return {name: value for name, value in values.items() if value.size} | {
            "power": terms.power
        }

    def log_coefficients(self, terms: Terms, inputs: Arrays) -> np.ndarray:
        """Return the logarithm of each term's coefficient in SI."""
        return np.log(inputs["size"]) + terms.levels - terms.coefficients @ inputs["centre"]

    def free_values(self, variables: Arrays, inputs: Arrays) -> Arrays:
        terms, priors = self.terms(variables), self.term_priors
        places = [self.features.index(name) for name in self.space.chosen]
        chosen = terms.coefficients[:, :, places].mean(axis=1)
        values = {f"exponent_{i}": column for i, column in enumerate(chosen.T)}
        rest = terms.coefficients - np.stack([chosen @ prior.chosen.T for prior in priors], axis=1)
        each = {
            "intercept": terms.levels,
            "coefficient": self.sign * np.exp(self.log_coefficients(terms, inputs).clip(-700, 700)),
        }
        if self.count == 1:
            z = np.linalg.lstsq(priors[0].factor, (rest[:, 0] - priors[0].mean).T)[0]
            return values | each | priors[0].coordinates(z.T)
        each |= {n: variables[n] for n in ("sigma", "weight") if np.ndim(variables.get(n, 0)) == 2}
        if "term_basis" in inputs:
            rest = np.dstack([rest, terms.levels]) if self.levels_are_joint else rest
            rest = (rest - inputs["term_means"]).reshape(len(rest), -1)
            z = np.linalg.lstsq(inputs["term_basis"], rest.T)[0].T
            firsts = np.cumsum([0, *self.widths])
            order = np.tile(np.arange(self.count), (len(z), 1))
            for members in map(np.array, self.like_terms):
                order[:, members] = members[z[:, firsts[members]].argsort(axis=1)]
            columns = [firsts[order[:, [j]]] + np.arange(w) for j, w in enumerate(self.widths)]
            values[COORDINATES] = np.take_along_axis(z, np.hstack(columns), axis=1)
            each = {name: np.take_along_axis(value, order, axis=1) for name, value in each.items()}
        return values | each

    def designs(self, priors: list[TermPrior], inputs: Arrays, offset: np.ndarray) -> TermDesigns:
        """Return some rows as regressions of each term's logarithm on its prior's coordinates."""
        some = thinned(len(offset), 300)
        features, logs = (
            self.features_of(self.table, inputs)[some],
            (self.log_sizes(inputs) - offset)[some],
        )
        factors = [np.hstack([prior.factor, WIDE * prior.chosen]) for prior in priors]
        bases = np.zeros((self.count, len(self.features), max(f.shape[1] for f in factors)))
        for basis, factor in zip(bases, factors, strict=True):
            basis[:, : factor.shape[1]] = factor
        means = np.array([prior.mean for prior in priors])
        design = np.hstack([np.ones((self.count, 1, len(logs))), bases.swapaxes(1, 2) @ features.T])
        return TermDesigns(some, design[None], (logs - means @ features.T)[None], means, bases)

    @property
    def start_priors(self) -> list[list[TermPrior]]:
        """The priors to start from. Data that miss a soft constraint leave a mode on each side."""
        return [
            self.term_priors,
            *([self.priors_under("hard")] if self.constraint == "soft" else []),
        ]

    # Results.

    def term_expressions(self, variables: Arrays, inputs: Arrays, inner: float = 1.0) -> list[Any]:
        """Return each term at the mean of some draws, to the power `inner`, as SymPy in SI."""
        import sympy

        from bayesda.formula.symbolic import exact

        levels, coefficients, power = (draws.mean(axis=0) for draws in self.terms(variables))
        for row, prior, pins in zip(coefficients, self.term_priors, self.pins, strict=True):
            if not self.space.priors:  # Where the data do not vary, draws add only noise.
                unseen = self.unseen(prior.factor)
                z = np.linalg.lstsq(prior.factor, row - prior.mean)[0]
                row -= prior.factor @ unseen @ (unseen.T @ z)
            if self.constraint == "free":  # Nothing informs a constant's exponent: leave it out.
                informed = (*pins, *self.space.chosen, *filter(self.table.varies, self.features))
                row *= [name in informed for name in self.features]
        logs = self.log_coefficients(Terms(levels, coefficients, power), inputs)
        terms = []
        for log, row, prior in zip(
            inner * logs, inner * coefficients, self.term_priors, strict=True
        ):
            term = sympy.exp(sympy.Float(log))
            fitted = np.abs(np.hstack([prior.factor, prior.chosen])).sum(axis=1) > 1e-12
            for name, value, is_fitted in zip(self.features, row, fitted, strict=True):
                symbol = sympy.Symbol(name)
                number = value if is_fitted and value else exact(significant(value, 13), 1e-11)
                term *= sympy.exp(number * symbol) if name in self.linear else symbol**number
            terms.append(term)
        return terms

    def boundaries(self, variables: Arrays, inputs: Arrays) -> list[Boundary]:
        """Return where each pair of terms is equal in size."""
        levels, coefficients, _ = self.terms(variables)
        return [
            Boundary(i, j, levels[:, j] - levels[:, i], coefficients[:, j] - coefficients[:, i])
            for i, j in itertools.combinations(range(self.count), 2)
        ]

    def _sources(self, index: int) -> list[str]:
        """Say of each of a term's coefficients what fixes it."""

        def freedom(constraint: str) -> np.ndarray:
            prior = self.space.prior(self.pins[index], constraint, self.count > 1)
            return np.linalg.qr(np.hstack([prior.factor, prior.chosen]))[0]

        def unseen(basis: np.ndarray) -> np.ndarray:
            return np.sum((basis @ self.unseen(basis)) ** 2, axis=1) > 1e-8

        allowed = freedom("free" if self.constraint == "free" else "hard")
        tests = {
            "pinned": np.array([name in self.pins[index] for name in self.features]),
            "fixed by the units": np.sum(allowed**2, axis=1) < 1e-12,
            "fixed only by the prior": unseen(allowed),
            "from data and units": unseen(freedom("free")),
        }
        return np.select(list(tests.values()), list(tests), "from data").tolist()

    def parameters(self, variables: Arrays, inputs: Arrays) -> dict[str, Parameter]:
        terms, shown = self.terms(variables), {}
        remark = (
            "dimensionless: the same in any consistent units"
            if self.constraint == "hard"
            else "in SI"
        )
        for j, logs in enumerate(self.log_coefficients(terms, inputs).T):
            index, tag = (f"{j}, ", f"[{j}]") if self.count > 1 else ("", "")
            for name, draws, source in zip(
                self.features, terms.coefficients[:, j].T, self._sources(j), strict=True
            ):
                if name in self.linear:
                    unit = self.table.units[name]
                    per = f", per {unit}" if str(unit) and not unit.decibel else ""
                    shown[f"slope[{index}{name}]"] = Parameter(draws * unit.scale, source + per)
                else:
                    shown[f"exponent[{index}{name}]"] = Parameter(draws, source)
            if (sizes := np.exp(logs - logs.max())).std() < sizes.mean():
                draws = variables["coefficient"].reshape(len(logs), -1)[:, j]
                shown[f"coefficient{tag}"] = Parameter(draws, remark)
            else:  # The mean of something so skewed would say nothing.
                shown[f"log10 coefficient{tag}"] = Parameter(logs / np.log(10), remark)
            if tag and "weight" in variables:
                share = "share at the data's centre" if self.axis == "term" else "share of rows"
                shown[f"weight{tag}"] = Parameter(variables["weight"][:, j], share)
        return shown


class TermDesigns(NamedTuple):
    """Each term as a regression on some rows, in the form that `models.starts` takes."""

    rows: np.ndarray | slice
    design: np.ndarray
    target: np.ndarray
    means: np.ndarray
    bases: np.ndarray

    def terms(self, theta: np.ndarray, power: np.ndarray) -> Terms:
        """Return the terms that some solutions stand for."""
        return Terms(
            theta[:, :, 0], self.means + (self.bases @ theta[:, :, 1:, None])[..., 0], power
        )


def joined(batches: Sequence[Terms]) -> Terms:
    """Return several batches of terms as one."""
    return Terms(*map(np.concatenate, zip(*batches, strict=True)))
