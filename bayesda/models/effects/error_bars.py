"""Known standard errors on the response, on predictors and on constants.

The true values of noisy features come from a normal population, whose mean is linear in the exact
features. They are integrated out: given a row's measurements they are normal, which shifts the law
and widens the noise. So the response's density is conditional on what was measured, and LOO holds.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays, Tensor, Tensors
from bayesda.models.effects.groups import Groups
from bayesda.models.effects.standard_errors import standard_error
from bayesda.models.parts import Effect, Mean, Move, Scope
from bayesda.models.robust import group_means

_MOST_SHARED = 40
_MOST_SKEWED = 0.3  # Beyond this relative error, the expansion of the skew no longer holds.


class ErrorBars(Effect):
    """Moves the features to their expected true values, and tells the scatter what is known."""

    option = "errors"

    def __init__(
        self, setting: Mapping[str, Any], mean: Mean, earlier: Mapping[str, Effect]
    ) -> None:
        super().__init__(setting, mean, earlier)
        self.errors, table = setting, mean.table
        if unknown := [name for name in setting if name not in (mean.response, *mean.features)]:
            raise BayesdaError(
                f"`errors` names {unknown[0]!r}, which is not one of "
                f"{', '.join([mean.response, *mean.features])}."
            )
        groups = earlier.get(Groups.option)
        self.groups = groups if isinstance(groups, Groups) else None
        given = [name for name in mean.features if name in setting]
        self.shared = [name for name in given if _few_values(table.si(name))]
        self.noisy = [name for name in given if name not in self.shared]
        self.places = [mean.features.index(name) for name in self.noisy]
        # A constant, or a column of a few repeated values, has one error for each of its values.
        self.constants = [(n, value) for n in self.shared for value in _distinct(table.si(n))]
        self.optional_columns = tuple(e for e in setting.values() if e in table.numeric)
        self.key = tuple(self.places), tuple(map(mean.features.index, self.shared))

    @classmethod
    def uses(cls, setting: Mapping[str, Any], table: Table) -> list[str]:
        return [error for error in setting.values() if error in table]

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        names = [name for name, _ in self.constants]
        return {
            "constant": [n if names.count(n) == 1 else f"{n} = {v:.6g}" for n, v in self.constants]
        }

    def _feature_error(self, table: Table, name: str, observed: bool) -> np.ndarray:
        """Return the error of a feature. New rows are exact, unless they bring error columns."""
        if not observed and self.errors[name] not in table.numeric:
            return np.zeros(len(table))
        fraction, amount = standard_error(table, name, table.units[name], self.errors[name])
        values = np.abs(table.si(name))
        return (
            amount + fraction * values if name in self.mean.linear else fraction + amount / values
        )

    def _in_proportion(self, name: str) -> bool:
        """Return whether an error is, or was worked out as, a fraction of the measured value."""
        table = self.mean.table
        fraction, amount = standard_error(table, name, table.units[name], self.errors[name])
        sizes = np.abs(table.si(name))
        if fraction.any() or not (given := (amount > 0) & (sizes > 0)).any():
            return True
        return bool(np.log(amount[given] / sizes[given]).std() < np.log(amount[given]).std())

    def _response_error(self, table: Table, observed: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the response's error. New rows that lack its column get the typical one."""
        mean, name = self.mean, self.mean.response
        if self.errors[name] in mean.table.numeric and self.errors[name] not in table:
            fraction, amount = self._response_error(mean.table, True)
            if self._in_proportion(name):
                sizes = np.abs(mean.table.si(name))
                fraction, amount = fraction + amount / np.where(sizes, sizes, np.inf), 0 * amount
            typical = [np.sqrt(np.mean(part**2)) for part in (fraction, amount)]
            return np.full(len(table), typical[0]), np.full(len(table), typical[1])
        fraction, amount = standard_error(table, name, mean.table.units[name], self.errors[name])
        if observed and mean.noise.scale != "linear" and self._in_proportion(name):
            return fraction + amount / np.abs(table.si(name)), 0 * amount
        return fraction, amount

    def _uses(self, table: Table) -> np.ndarray:
        uses = [np.isclose(table.si(n), value, rtol=1e-9, atol=0) for n, value in self.constants]
        return np.column_stack(uses).astype(float)

    def _covariates(self, table: Table, inputs: Arrays) -> np.ndarray:
        exact = np.delete(self.mean.features_of(table, inputs), self.places, axis=1)
        if self.groups is None:
            return exact
        return np.hstack([exact, inputs["group_feature_means"][self.groups.index_of(table)]])

    def inputs(self, known: Arrays) -> Mapping[str, Any]:
        mean = self.mean
        inputs: Arrays = {}
        if self.constants:
            uses = self._uses(mean.table)
            errors = [self._feature_error(mean.table, n, True) for n, _ in self.constants]
            places = [mean.features.index(name) for name, _ in self.constants]
            inputs["constant_spread"] = np.maximum(
                np.sum(uses.T * errors, axis=1) / uses.sum(axis=0), 1e-12
            )
            inputs["constant_usage"] = uses.mean(axis=0)
            inputs["constant_places"] = np.eye(len(mean.features))[places]
        if self.noisy:
            noisy = mean.centred[:, self.places]
            if self.groups is not None:  # An empty group at the end stands for new ones.
                groups = len(self.groups.labels) + 1
                inputs["group_feature_means"] = group_means(noisy, self.groups.index, groups)
            covariates = self._covariates(mean.table, known | inputs)
            strengths, axes = np.linalg.eigh(covariates.T @ covariates / len(noisy))
            varied = strengths > 1e-10 * strengths.max(initial=0)
            inputs["covariate_basis"] = axes[:, varied] / np.sqrt(strengths[varied])
            inputs["feature_spread"] = noisy.std(axis=0)
        return inputs

    def encode(self, table: Table, inputs: Arrays, observed: bool) -> Arrays:
        mean = self.mean
        encoded = self._slopes(table, inputs) if mean.sloped_row else {}
        if mean.response in self.errors:
            fraction, amount = self._response_error(table, observed)
            encoded |= {"response_error_fraction": fraction, "response_error_amount": amount}
        if self.constants:
            encoded["constant_uses"] = self._uses(table) - inputs["constant_usage"]
        if self.noisy:
            index = self.groups.index_of(table) if self.groups else None
            features, covariates = mean.features_of(table, inputs), self._covariates(table, inputs)
            basis = inputs.get("covariate_basis", np.zeros((covariates.shape[1], 0)))
            encoded["covariates"] = np.column_stack([np.ones(len(table)), covariates @ basis])
            # Departures from a group's own mean are smaller than the population's spread.
            sizes = np.bincount(index)[index] if observed and index is not None else np.inf
            encoded["spread_retained"] = np.maximum(1 - 1 / sizes, 0) + np.zeros(len(table))
            encoded["in_population"] = np.full(len(table), float(observed))
            for i, (name, place) in enumerate(zip(self.noisy, self.places, strict=True)):
                error = encoded[f"feature_error_{i}"] = self._feature_error(table, name, observed)
                encoded[f"recorded_{i}"] = features[:, place].copy()
                encoded[f"feature_{i}"] = features[:, place].copy()
                if name not in mean.linear and not self._in_proportion(name):
                    # An additive error's likelihood is skewed in the log, with a lower mean.
                    encoded[f"feature_{i}"] -= 1.5 * np.minimum(error, _MOST_SKEWED) ** 2
        return encoded

    def _slopes(self, table: Table, inputs: Arrays) -> Arrays:
        """Return the derivative of the mean's row array in each feature that moves."""
        mean, slopes = self.mean, {}
        for i, name in enumerate([*self.shared, *self.noisy]):
            step = 1e-6 * (np.abs(mean.table.si(name)).max() if name in mean.linear else 1.0)
            up, down = (
                mean.encode(mean.nudged(table, name, s), inputs, False) for s in (step, -step)
            )
            with np.errstate(invalid="ignore"):
                change = (up[mean.sloped_row] - down[mean.sloped_row]) / (2 * step)
            slopes[f"slope_{i}"] = np.where(np.isfinite(change), change, 0)
        return slopes

    def start(self, inputs: Arrays, rows: Arrays) -> Mapping[str, Any]:
        point = {}
        for i, _ in enumerate(self.noisy):
            measured, spread = rows[f"feature_{i}"], inputs["feature_spread"][i]
            trend = np.linalg.lstsq(rows["covariates"], measured)[0]
            scatter = np.var(measured - rows["covariates"] @ trend)
            noise = np.mean(rows[f"feature_error_{i}"] ** 2)
            point[f"population_trend_{i}"] = trend
            point[f"population_sigma_{i}"] = np.sqrt(
                max(scatter - noise, 0.1 * noise, spread**2 / 1e6)
            )
        return point

    def prepare(self, scope: Scope) -> None:
        inputs, rows = scope.inputs, scope.rows
        if "response_error_fraction" in rows:
            scope.response_error = rows["response_error_fraction"], rows["response_error_amount"]
        if self.constants:
            spread = inputs["constant_spread"]
            errors = pm.Normal(
                "constant_error", 0, spread, shape=spread.type.shape, dims="constant"
            )
            for name in self.shared:
                own = errors * inputs["constant_places"][:, self.mean.features.index(name)]
                scope.moves[name] = Move(
                    rows["constant_uses"] @ own, inputs["constant_usage"] @ own
                )
        if self.noisy:
            moves, covariance = self._declare_population(inputs, rows)
            scope.moves |= {name: Move(move) for name, move in zip(self.noisy, moves, strict=True)}
            scope.covariance |= {
                (self.noisy[i], self.noisy[j]): c for (i, j), c in covariance.items()
            }

    def _declare_population(
        self, inputs: Tensors, rows: Tensors
    ) -> tuple[list[Tensor], dict[tuple[int, int], Tensor]]:
        """Declare the population and observe the measurements.

        Returns how far each true feature is expected to lie from its measurement, and their
        covariance given the row's measurements, by pairs ``(i, j)`` with ``i >= j``.
        """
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
        return [inside * (m - rows[f"recorded_{i}"]) for i, m in enumerate(means)], covariance

    def remarks(self, variables: Arrays, inputs: Arrays) -> list[str]:
        listed = ", ".join(f"{name} ± {error}" for name, error in self.errors.items())
        repeated = filter(self.mean.table.varies, self.shared)
        return [
            f"Known errors: {listed}. sigma is the scatter beyond them.",
            *(f"Rows with the same {name} share its error." for name in repeated),
        ]


def _few_values(values: np.ndarray) -> bool:
    """Return whether values repeat so often that each was measured once, for all its rows."""
    return len(_distinct(values)) <= min(_MOST_SHARED, len(values) / 3)


def _distinct(values: np.ndarray) -> np.ndarray:
    values = np.unique(values)
    return values[np.r_[True, np.diff(values) > 1e-9 * np.abs(values[1:])]]
