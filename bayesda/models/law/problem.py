"""A power-law specification bound to data: the arrays that its graph reads."""

from __future__ import annotations

import itertools
import json
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from bayesda.data.dimension import ordered
from bayesda.data.table import Table
from bayesda.dimensions.basis import DualBasis, dual_basis, exponents_of
from bayesda.dimensions.groups import pi_groups
from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.graph.arrays import Arrays, Tensors, thinned
from bayesda.graph.predictive import Chance, Predictive
from bayesda.graph.problem import Problem, Trend
from bayesda.models.law import search
from bayesda.models.law.error_bars import ErrorBars
from bayesda.models.law.exponents import BLOCK_DIMS, WIDE, TermPrior, single_inputs, term_prior
from bayesda.models.law.gaussian import GaussianLaw, GroupedGaussianLaw
from bayesda.models.law.graph import LawGraph
from bayesda.models.law.ordering import joint_inputs
from bayesda.models.noise import Noise
from bayesda.models.support import outside
from bayesda.reading.read import conform

if TYPE_CHECKING:
    from bayesda.models.law.specs import LawSpec

_POSITIVE = "Correct or drop those rows, or name the column in linear= if it is dimensionless."
# Settling a specification searches for modes that the fit then needs again.
_MODES: WeakKeyDictionary[Table, dict[Any, list[search.Estimate]]] = WeakKeyDictionary()


class LawProblem(Problem):
    """One power law, a sum of them or a mixture, with its data.

    Its *features* are the log predictors followed by the `linear` columns, and a term's
    *coefficients* are the matching exponents and slopes.
    """

    spec: LawSpec

    def __init__(self, spec: LawSpec, table: Table, inputs: Arrays | None = None) -> None:
        super().__init__(spec, table, spec.response, inputs)
        self.predictors = tuple(spec.predictors or ())
        self.linear = tuple(spec.linear or ())
        self.features = self.predictors + self.linear
        self.noise = Noise(spec.noise, spec.noise_scale, spec.blunders)
        self.is_mixture = spec.axis == "component" and spec.size > 1
        self.power: float | str = getattr(spec, "power", 1)
        self.power_sign = -1 if self.power == "negative" or str(self.power)[0] == "-" else 1
        self.signs: tuple[int, ...] = getattr(spec, "signs", None) or (1,) * spec.size
        self.factors: tuple[str | None, ...] = getattr(spec, "factors", None) or (None,) * spec.size
        self.multiplier: str | None = getattr(spec, "multiplier", None)
        self.is_signed = min(self.signs) < 0 or any(self.factors)

        dimensions = {name: table.units[name].dimension for name in self.predictors}
        own = table.units[spec.response].dimension
        self.bases = ordered({base for d in (own, *dimensions.values()) for base in d})
        self.target = exponents_of(own, self.bases)
        self.dual: DualBasis = dual_basis(dimensions, self.bases)
        self.expanded_priors = _expand_priors(spec.priors or {}, self.predictors)
        self.chosen = [n for n in self.predictors if f"exponent[{n}]" in self.expanded_priors]
        self.groups = [] if spec.group is None else list(pd.unique(table.labels(spec.group)))
        self.error_bars = ErrorBars(self)
        self.whole = self  # After `take`, still the problem with all the rows.
        self.term_priors: list[TermPrior] = [
            term_prior(self, j, spec.constraint) for j in range(spec.size)
        ]

    # The data, as arrays.

    def raw_features(self, table: Table) -> np.ndarray:
        """Return a table's features before centring."""
        features = np.empty((len(table), len(self.features)), order="F")
        for column, name in zip(features.T, self.features, strict=True):
            if name in self.linear:
                column[:] = table.si(name)
            else:
                with np.errstate(all="ignore"):
                    np.log(table.si(name), out=column)
            if not np.isfinite(column.sum()):
                if name not in self.linear:
                    table.require_positive(name, _POSITIVE)
                column[np.isinf(column)] = np.nan
        return features

    @cached_property
    def _centring(self) -> tuple[np.ndarray, np.ndarray]:
        features = self.raw_features(self.table)
        centre = features.mean(axis=0)
        features -= centre
        features[:, [not self.table.varies(name) for name in self.features]] = 0
        return centre, features

    @property
    def centre(self) -> np.ndarray:
        """The mean of the fitted rows' features."""
        return self._centring[0]

    @property
    def centred(self) -> np.ndarray:
        """The fitted rows' features, centred, and exactly zero where they never vary."""
        return self._centring[1]

    def unseen(self, basis: np.ndarray) -> np.ndarray:
        """Return the combinations of some moves of the coefficients that change no fitted row."""
        moved = self.centred[thinned(len(self.centred))] @ basis
        strengths, axes = np.linalg.eigh(moved.T @ moved / len(moved))
        return axes[:, strengths < 1e-10]

    @cached_property
    def scaling(self) -> tuple[float, float]:
        """The response's typical size in SI, and the spread of its logarithm (at least 1)."""
        y = self.table.si(self.response)
        if self.noise.scale != "linear":
            logs = np.log(np.abs(y) if self.keeps_sign else y)
            return float(np.exp(logs.mean())), max(float(logs.std()), 1.0)
        size = float(np.sqrt(np.mean(y**2)))
        return size, max(float(np.log(np.abs(y[y != 0])).std()), 1.0)

    @cached_property
    def sign(self) -> int:
        """-1 for a plain law whose response is mostly negative."""
        plain = not (self.is_signed or self.multiplier or self.is_mixture)
        linear = self.noise.scale == "linear"
        return -1 if plain and linear and self.table.si(self.response).sum() < 0 else 1

    @cached_property
    def keeps_sign(self) -> bool:
        """Whether the response takes the law's sign, with log noise acting on its size alone."""
        signed = self.noise.scale == "log" and bool(self.is_signed or self.multiplier)
        return signed and bool((self.table.si(self.response) < 0).any())

    def log_coefficients(self, levels: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return the logarithm of terms' coefficients in SI, from their intercepts."""
        return np.log(self.inputs["size"]) + levels - coefficients @ self.inputs["centre"]

    def group_index(self, table: Table) -> np.ndarray:
        """Return each row's group. One past the last stands for any group not seen before."""
        if self.spec.group is None or self.spec.group not in table:
            return np.full(len(table), len(self.groups))
        index = pd.Index(self.groups).get_indexer(table.labels(self.spec.group))
        return np.where(index < 0, len(self.groups), index)

    def known_factors(self, table: Table) -> Arrays:
        """Return the values of the terms' factors and of the multiplier, where there are any."""
        texts = {f"factor_{j}": text for j, text in enumerate(self.factors)}
        values = {}
        for key, text in (texts | {"multiplier": self.multiplier}).items():
            if text:
                value, dimension = Expression(text).evaluate(table)
                if dimension:
                    raise BayesdaError(
                        f"The factor {text!r} has the dimension {dimension}. Make it dimensionless."
                    )
                values[key] = value + np.zeros(len(table))
        return values

    def encode(self, table: Table, *, observed: bool) -> Arrays:
        centre = self.inputs["centre"]
        if table is self.table and np.array_equal(centre, self.centre):
            rows = {"features": self.centred}
        else:
            rows = {"features": self.raw_features(table) - centre}
            rows["features"][np.abs(rows["features"]) < 1e-13 * (1 + np.abs(centre))] = 0
        rows["y"] = table.si(self.response) if observed else np.ones(len(table))
        if self.groups:
            rows["group_index"] = self.group_index(table).astype(np.int32)  # As PyMC stores it.
        return rows | self.known_factors(table) | self.error_bars.encode(table, rows, observed)

    def derive_inputs(self) -> Mapping[str, Any]:
        inputs: dict[str, Any] = {
            "centre": self.centre,
            "size": self.scaling[0],
            "log_range": self.scaling[1],
            "dimension_matrix": self.dual.matrix,
            "response_dimension": self.target,
            "chosen_basis": np.array([prior.chosen for prior in self.term_priors]),
            **self.error_bars.inputs(),
        }
        if self.groups:
            inputs["group_standard_error"] = search.group_standard_errors(self)
        if self.spec.size == 1:
            return inputs | single_inputs(self.term_priors[0])
        return inputs | {"pi_basis": self.dual.free} | self._joint_inputs()

    # Several terms.

    @property
    def joint_levels(self) -> bool:
        """Whether intercepts join the ordering: parallel components differ in nothing else."""
        return self.is_mixture and not {"coefficient", "intercept"} & set(self.expanded_priors)

    @property
    def widths(self) -> list[int]:
        """The number of each term's coordinates in the joint prior."""
        return [prior.factor.shape[1] + self.joint_levels for prior in self.term_priors]

    @cached_property
    def like_terms(self) -> tuple[tuple[int, ...], ...]:
        """The sets of two or more terms that the model cannot tell apart by their labels."""
        kinds: dict[Hashable, list[int]] = {}
        for j, width in enumerate(self.widths):
            kind = (self.signs[j], self.factors[j], frozenset(self.spec.pins(j).items()))
            kinds.setdefault(kind, []).append(j)
            if len(kinds[kind]) > 1 and not width:
                raise BayesdaError(
                    "These terms cannot differ: the units and `fixed` settle all their exponents. "
                    "Use one term, add predictors or constants, or use constraint='free'."
                )
        return tuple(tuple(members) for members in kinds.values() if len(members) > 1)

    @property
    def modes(self) -> list[search.Estimate]:
        """Rough estimates at each mode of the likelihood, best first."""
        known = _MODES.setdefault(self.table, {})
        if self.spec not in known:
            known[self.spec] = search.estimates(self, self.term_priors)
        return known[self.spec]

    def _joint_inputs(self) -> dict[str, Any]:
        best, features = self.modes[0], self.centred
        means = np.array([prior.mean for prior in self.term_priors])
        factors = [prior.factor for prior in self.term_priors]
        estimate, covariance = best.coefficients, features.T @ features / len(features)
        pairs = [
            (i, j)
            for i, j in itertools.combinations(range(self.spec.size), 2)
            if self.factors[i] == self.factors[j] and not self.is_mixture and not self.chosen
        ]
        if self.joint_levels:
            from scipy.linalg import block_diag

            means = np.column_stack([means, np.zeros(len(means))])
            factors = [block_diag(factor, WIDE * self.scaling[1]) for factor in factors]
            estimate, covariance = (
                np.column_stack([estimate, best.levels]),
                block_diag(covariance, 1),
            )
        inputs = joint_inputs(means, factors, self.like_terms, pairs, covariance, estimate)
        return inputs if self.is_mixture else inputs | search.anchors(self, best)

    # The interface of a problem.

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.features, *self.spec.expression_names]))

    def new_rows(self, source: Any) -> Table:
        errors = [e for e in (self.spec.errors or {}).values() if e in self.table.numeric]
        optional = [*errors, *filter(None, [self.spec.group])]
        table = conform(self.table, source, self.columns)
        self.table.refuse_misspelt(table, optional)
        return conform(self.table, table, [name for name in optional if name in table])

    @property
    def structure(self) -> Hashable:
        return (
            (self.spec.axis, self.spec.constraint == "hard", self.noise, self.sign),
            self.keeps_sign,
            (self.power, self.signs, self.like_terms, tuple(self.widths), len(self.predictors)),
            (json.dumps(self.expanded_priors), tuple(self.chosen), tuple(self.error_bars.places)),
        )

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        coords: dict[str, Sequence[Any]] = {
            "predictor": self.predictors,
            "linear": self.linear,
            "dimension": self.bases,
            "group": self.groups,
            "constant": self.error_bars.labels,
        }
        if self.spec.axis:
            coords[self.spec.axis] = range(self.spec.size)
        if self.spec.size > 1:
            coords["pi_direction"] = range(self.dual.free.shape[1])
            coords["term_coordinate"] = range(sum(self.widths))
        else:
            for name, block in self.term_priors[0].blocks.items():
                coords.setdefault(BLOCK_DIMS[name], range(len(block.mean)))
        return {name: list(labels) for name, labels in coords.items() if len(labels)}

    def define(self, inputs: Tensors, rows: Tensors) -> Tensors:
        return LawGraph(self, inputs, rows).define()

    def predictive(self, outputs: Mapping[str, np.ndarray], chance: Chance | None) -> Predictive:
        return self.noise.predictive(outputs, chance)

    def starts(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        return [search.start(self.whole, estimate) for estimate in self.whole.modes]

    def trend(self) -> Trend | None:
        by_intercept = not {"coefficient", "weight"} & set(self.expanded_priors)
        is_sum = self.spec.size > 1 and not self.is_mixture
        return search.trend(self.whole) if is_sum and by_intercept else None

    def conjugate(self) -> GaussianLaw | None:
        spec = self.spec
        plain = spec.size == 1 and not (self.is_signed or self.multiplier)
        if not plain or self.noise != Noise("normal", "log") or spec.priors or spec.errors:
            return None
        return GroupedGaussianLaw(self) if self.groups else GaussianLaw(self)

    def extrapolated(self, table: Table) -> np.ndarray:
        return self.beyond_data(self.raw_features(table) - self.inputs["centre"])

    def beyond_data(self, features: np.ndarray) -> np.ndarray:
        """Flag centred features outside the data: in Pi space, if the constraint is hard."""
        axes = named = np.eye(len(self.features))
        if self.spec.constraint == "hard":
            split = len(self.predictors)
            axes = np.hstack([axes[:, :split] @ self.dual.free, axes[:, split:]])
            groups = pi_groups(self.table, self.response, self.predictors)[1:] if split else []
            powers = [[float(g.exponents.get(n, 0)) for n in self.features] for g in groups]
            named = np.column_stack([*powers, named[:, split:]])
        return outside(self.rows["features"] @ axes, features @ axes, axes.T @ named)


def _expand_priors(priors: Mapping[str, Any], predictors: Sequence[str]) -> dict[str, Any]:
    """Spell a prior on the whole of ``exponent`` out as one for each predictor."""
    expanded = dict(priors)
    whole = expanded.pop("exponent", {})
    for key, value in whole.items():
        if isinstance(value, list) and len(value) != len(predictors):
            raise BayesdaError(
                f"In the prior of 'exponent', {key} needs one value, or one for each of "
                f"{', '.join(predictors)}."
            )
    for i, name in enumerate(predictors if whole else ()):
        own = {key: value[i] if isinstance(value, list) else value for key, value in whole.items()}
        expanded.setdefault(f"exponent[{name}]", own)
    return expanded
