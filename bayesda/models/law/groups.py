"""A partially pooled, dimensionless factor on the law for each group of rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayesda.graph.arrays import Tensor, Tensors
from bayesda.models.priors import Priors

NEW_GROUP = "new_group"
"""The standardised effect of a group that the data do not hold. Only its prior informs it."""


def effect_per_unit(group_sigma: Any, standard_error: Any) -> Any:
    """Return what turns ``group_coordinates`` into effects.

    The coordinates are centred where the data pin a group down and non-centred where they do not,
    so that neither case makes a funnel.
    """
    return group_sigma * standard_error / (group_sigma**2 + standard_error**2) ** 0.5


def declare_groups(priors: Priors, inputs: Tensors, rows: Tensors) -> Tensor:
    """Declare ``group_effect ~ Normal(0, group_sigma)``, and return each row's log factor."""
    import pymc as pm
    import pytensor.tensor as pt

    error = inputs["group_standard_error"]
    group_sigma = priors.declare("group_sigma", "HalfNormal", sigma=inputs["log_range"])
    unit = effect_per_unit(group_sigma, error)
    coordinates = pm.Normal(
        "group_coordinates", 0, group_sigma / unit, shape=error.type.shape, dims="group"
    )
    effects = pm.Deterministic("group_effect", unit * coordinates, dims="group")
    unseen = group_sigma * pm.Normal(NEW_GROUP, 0, 1)
    index, last = rows["group_index"], error.type.shape[0] - 1
    return pt.switch(index > last, unseen, effects[pt.minimum(index, last)])


def group_means(values: np.ndarray, index: np.ndarray, groups: int) -> np.ndarray:
    """Return each group's mean of a vector, or of each column of a matrix; zero if it is empty."""
    if values.ndim == 2:
        return np.column_stack([group_means(column, index, groups) for column in values.T])
    return np.bincount(index, values, groups) / np.maximum(np.bincount(index, None, groups), 1)
