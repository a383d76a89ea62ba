"""Known standard errors on the response, on predictors and on constants.

The true values of noisy features come from a normal population, whose mean is linear in the exact
features. They are integrated out: given a row's measurements they are normal, which shifts the law
and widens the noise. So the response's density is conditional on what was measured, and LOO holds.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesda.data.table import Table
from bayesda.data.units import Unit, parse_quantity
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays, Tensor, Tensors
from bayesda.models import options
from bayesda.models.law.groups import group_means

if TYPE_CHECKING:
    from bayesda.models.law.problem import LawProblem

_MOST_SHARED = 40
_MOST_SKEWED = 0.3  # Beyond this relative error, the expansion of the skew no longer holds.
_FORMS = "a column's name, a quantity such as '0.2 mm', or a fraction such as '2%'"


def check_errors(errors: Any) -> dict[str, str | float] | None:
    """Validate the `errors` option, as far as that is possible without the data."""
    if errors is None:
        return None
    if not isinstance(errors, Mapping):
        raise BayesdaError(f"errors must be a dict that gives each name {_FORMS}.")
    return {
        options.name("Each key of errors", name): (
            str(error)
            if isinstance(error, str) or hasattr(error, "units")
            else options.positive(f"The error of {name!r}", error)
        )
        for name, error in errors.items()
    } or None


def standard_error(
    table: Table, name: str, own: Unit, error: str | float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's error of `name` as a fraction and as an SI amount; one of them is zero."""
    zeros = np.zeros(len(table))
    if isinstance(error, str) and error in table:
        table.si(error)
        values, unit = np.asarray(table[error], float) + zeros, table.units[error]
    else:
        try:
            value, unit = parse_quantity(error)
        except BayesdaError as cause:
            raise BayesdaError(f"The error of {name!r} must be {_FORMS}. {cause}") from None
        values = value + zeros
    if len(wrong := np.flatnonzero(values < 0)):
        raise BayesdaError(
            f"The error of {name!r} is negative at {table.describe_rows(wrong)}. "
            "Give standard errors, which are zero or more."
        )
    if _is_percent(unit):
        return values * unit.scale, zeros
    if not unit.text and own.text:
        raise BayesdaError(
            f"The error of {name!r}, {error!r}, has no unit, so it could be an amount or a "
            f"fraction. Give it the unit {own.text} or %."
        )
    if unit.dimension != own.dimension or unit.decibel != own.decibel:
        raise BayesdaError(
            f"The error of {name!r} is in {unit.text}, which does not match "
            f"{own.text or 'a plain number'}. Give it in a matching unit, or in %."
        )
    if unit.decibel:
        return np.log(unit.to_si(values) / unit.to_si(zeros)), zeros
    return zeros, values * unit.scale


def _is_percent(unit: Unit) -> bool:
    return not unit.dimension and unit.scale == 0.01


class ErrorBars:
    """The data and the graph that known errors add to a power-law problem."""

    def __init__(self, problem: LawProblem) -> None:
        self.problem = problem
        self.errors = problem.spec.errors or {}
        table = problem.table
        given = [name for name in problem.features if name in self.errors]
        shared = [name for name in given if _few_values(table.si(name))]
        self.noisy = [name for name in given if name not in shared]
        self.places = [problem.features.index(name) for name in self.noisy]
        # A constant, or a column of a few repeated values, has one error for each of its values.
        self.constants = [(n, value) for n in shared for value in _distinct(table.si(n))]

    @property
    def labels(self) -> list[str]:
        """Names of the constants' shared errors."""
        names = [name for name, _ in self.constants]
        return [n if names.count(n) == 1 else f"{n} = {v:.6g}" for n, v in self.constants]

    def _feature_error(self, table: Table, name: str, observed: bool) -> np.ndarray:
        """Return the error of a feature. New rows are exact, unless they bring error columns."""
        if not observed and self.errors[name] not in table.numeric:
            return np.zeros(len(table))
        fraction, amount = standard_error(table, name, table.units[name], self.errors[name])
        values = np.abs(table.si(name))
        return (
            amount + fraction * values
            if name in self.problem.linear
            else fraction + amount / values
        )

    def _in_proportion(self, name: str) -> bool:
        """Return whether an error is, or was worked out as, a fraction of the measured value."""
        table = self.problem.table
        fraction, amount = standard_error(table, name, table.units[name], self.errors[name])
        sizes = np.abs(table.si(name))
        if fraction.any() or not (given := (amount > 0) & (sizes > 0)).any():
            return True
        return bool(np.log(amount[given] / sizes[given]).std() < np.log(amount[given]).std())

    def _response_error(self, table: Table, observed: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the response's error. New rows that lack its column get the typical one."""
        problem, name = self.problem, self.problem.response
        if self.errors[name] in problem.table.numeric and self.errors[name] not in table:
            fraction, amount = self._response_error(problem.table, True)
            if self._in_proportion(name):
                sizes = np.abs(problem.table.si(name))
                fraction, amount = fraction + amount / np.where(sizes, sizes, np.inf), 0 * amount
            typical = [np.sqrt(np.mean(part**2)) for part in (fraction, amount)]
            return np.full(len(table), typical[0]), np.full(len(table), typical[1])
        fraction, amount = standard_error(table, name, problem.table.units[name], self.errors[name])
        if observed and problem.noise.scale != "linear" and self._in_proportion(name):
            return fraction + amount / np.abs(table.si(name)), 0 * amount
        return fraction, amount

    def rough_spread(self, residuals: np.ndarray) -> np.ndarray:
        """Return about how far each row should scatter, given a quick fit's residuals."""
        problem, table = self.problem, self.problem.table
        y = table.si(problem.response) / problem.scaling[0]
        gain = np.abs(y) if problem.noise.scale == "linear" else np.ones(len(y))
        known = np.zeros(len(y))
        if problem.response in self.errors:
            fraction, amount = self._response_error(table, True)
            law = 1.0 if problem.noise.scale == "linear" else y * np.exp(-residuals)
            known += (gain * fraction) ** 2 + (amount / problem.scaling[0] / law) ** 2
        slopes = problem.modes[0].coefficients.mean(axis=0)
        for name, place in zip(self.noisy, self.places, strict=True):
            known += (gain * slopes[place] * self._feature_error(table, name, True)) ** 2
        trials = [np.sqrt(known + v) for v in np.mean(residuals**2) * np.geomspace(1e-6, 1, 25)]
        return min(trials, key=lambda spread: abs(np.median(np.abs(residuals) / spread) - 0.6745))

    def _uses(self, table: Table) -> np.ndarray:
        uses = [np.isclose(table.si(n), value, rtol=1e-9, atol=0) for n, value in self.constants]
        return np.column_stack(uses).astype(float)

    def _covariates(
        self, features: np.ndarray, index: np.ndarray | None, inputs: Any
    ) -> np.ndarray:
        exact = np.delete(features, self.places, axis=1)
        if index is None:
            return exact
        return np.hstack([exact, inputs["group_feature_means"][index]])

    @cached_property
    def _fitted(self) -> tuple[np.ndarray, np.ndarray | None]:
        problem = self.problem
        return problem.centred, problem.group_index(problem.table) if problem.groups else None

    def inputs(self) -> dict[str, Any]:
        """Return the scales and bases that the graph reads."""
        problem, inputs = self.problem, {}
        if self.constants:
            uses = self._uses(problem.table)
            errors = [self._feature_error(problem.table, n, True) for n, _ in self.constants]
            places = [problem.features.index(name) for name, _ in self.constants]
            inputs["constant_spread"] = np.maximum(
                np.sum(uses.T * errors, axis=1) / uses.sum(axis=0), 1e-12
            )
            inputs["constant_usage"] = uses.mean(axis=0)
            inputs["constant_places"] = np.eye(len(problem.features))[places]
        if self.noisy:
            features, index = self._fitted
            noisy = features[:, self.places]
            if index is not None:  # An empty group at the end stands for new ones.
                inputs["group_feature_means"] = group_means(noisy, index, len(problem.groups) + 1)
            covariates = self._covariates(features, index, inputs)
            strengths, axes = np.linalg.eigh(covariates.T @ covariates / len(features))
            varied = strengths > 1e-10 * strengths.max(initial=0)
            inputs["covariate_basis"] = axes[:, varied] / np.sqrt(strengths[varied])
            inputs["feature_spread"] = noisy.std(axis=0)
        return inputs

    def encode(self, table: Table, rows: Arrays, observed: bool) -> Arrays:
        """Return the row arrays that the graph reads."""
        problem = self.problem
        encoded: Arrays = {}
        if problem.response in self.errors:
            fraction, amount = self._response_error(table, observed)
            encoded |= {"response_error_fraction": fraction, "response_error_amount": amount}
        if self.constants:
            encoded["constant_uses"] = self._uses(table) - problem.inputs["constant_usage"]
        if self.noisy:
            index = rows.get("group_index")
            covariates = self._covariates(rows["features"], index, problem.inputs)
            basis = problem.inputs.get("covariate_basis", np.zeros((covariates.shape[1], 0)))
            encoded["covariates"] = np.column_stack([np.ones(len(table)), covariates @ basis])
            # Departures from a group's own mean are smaller than the population's spread.
            sizes = np.bincount(index)[index] if observed and index is not None else np.inf
            encoded["spread_retained"] = np.maximum(1 - 1 / sizes, 0) + np.zeros(len(table))
            encoded["in_population"] = np.full(len(table), float(observed))
            for i, (name, place) in enumerate(zip(self.noisy, self.places, strict=True)):
                error = encoded[f"feature_error_{i}"] = self._feature_error(table, name, observed)
                encoded[f"feature_{i}"] = np.array(rows["features"][:, place])
                if name not in problem.linear and not self._in_proportion(name):
                    # An additive error's likelihood is skewed in the log, with a lower mean.
                    encoded[f"feature_{i}"] -= 1.5 * np.minimum(error, _MOST_SKEWED) ** 2
        return encoded

    def start(self) -> dict[str, np.ndarray]:
        """Return moment estimates of the population."""
        rows, point = self.problem.rows, {}
        for i, _ in enumerate(self.noisy):
            measured, spread = rows[f"feature_{i}"], self.problem.inputs["feature_spread"][i]
            trend = np.linalg.lstsq(rows["covariates"], measured)[0]
            scatter = np.var(measured - rows["covariates"] @ trend)
            noise = np.mean(rows[f"feature_error_{i}"] ** 2)
            point[f"population_trend_{i}"] = trend
            point[f"population_sigma_{i}"] = np.sqrt(
                max(scatter - noise, 0.1 * noise, spread**2 / 1e6)
            )
        return point

    def declare_constants(self, inputs: Tensors) -> tuple[Tensor, Tensor]:
        """Declare the constants' errors; return the shift of the centre, and of each feature."""
        import pymc as pm

        spread, places = inputs["constant_spread"], inputs["constant_places"]
        offsets = pm.Normal("constant_error", 0, spread, shape=spread.type.shape, dims="constant")
        return (offsets * inputs["constant_usage"]) @ places, offsets[:, None] * places

    def declare_population(
        self, inputs: Tensors, rows: Tensors
    ) -> tuple[list[Tensor], dict[tuple[int, int], Tensor]]:
        """Declare the population and observe the measurements.

        Returns how far each true feature is expected to lie from its measurement, and their
        covariance given the row's measurements, by pairs ``(i, j)`` with ``i >= j``.
        """
        import pymc as pm
        import pytensor.tensor as pt

        count, width = len(self.noisy), rows["covariates"].type.shape[1]
        means, factor = [], {}
        for i in range(count):
            spread = inputs["feature_spread"][i]
            trend = pm.Normal(f"population_trend_{i}", 0, 2 * spread, shape=(width,))
            means.append(rows["covariates"] @ trend)
            factor[i, i] = pm.HalfNormal(f"population_sigma_{i}", 2 * spread)
            for j in range(i):
                factor[i, j] = pm.Normal(f"population_link_{i}_{j}", 0, 2 * spread)
        pairs = list(factor)
        covariance = {
            (i, j): pt.add(*(factor[i, k] * factor[j, k] for k in range(j + 1))) for i, j in pairs
        }
        retained = rows["spread_retained"]
        for k in range(count):  # Condition on one measurement at a time.
            measured = rows[f"feature_{k}"]
            total = covariance[k, k] + pt.sqr(rows[f"feature_error_{k}"])
            # A row alone in its group says nothing of the spread within groups.
            variance = total * retained + pt.eq(retained, 0) * pt.sqr(inputs["feature_spread"][k])
            pm.Normal(f"measured_{k}", means[k], pt.sqrt(variance), observed=measured, dims="row")
            column = [covariance[max(i, k), min(i, k)] for i in range(count)]
            gains, surprise = [entry / total for entry in column], measured - means[k]
            means = [mean + gain * surprise for mean, gain in zip(means, gains, strict=True)]
            covariance = {(i, j): covariance[i, j] - gains[i] * column[j] for i, j in pairs}
        # A new row need not come from the population, so its measurements stand as they are.
        inside = rows["in_population"]
        covariance = {pair: inside * entry for pair, entry in covariance.items()}
        for i in range(count):
            covariance[i, i] += (1 - inside) * pt.sqr(rows[f"feature_error_{i}"])
        features = [rows["features"][:, place] for place in self.places]
        return [inside * (m - x) for m, x in zip(means, features, strict=True)], covariance


def quadratic(vector: Sequence[Tensor], covariance: Mapping[tuple[int, int], Tensor]) -> Tensor:
    """Return the variance of a linear combination of the true features."""
    return sum((1 + (i != j)) * vector[i] * vector[j] * c for (i, j), c in covariance.items())


def _few_values(values: np.ndarray) -> bool:
    """Return whether values repeat so often that each was measured once, for all its rows."""
    return len(_distinct(values)) <= min(_MOST_SHARED, len(values) / 3)


def _distinct(values: np.ndarray) -> np.ndarray:
    values = np.unique(values)
    return values[np.r_[True, np.diff(values) > 1e-9 * np.abs(values[1:])]]
