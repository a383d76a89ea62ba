"""Named arrays that share their first axis: the rows of a table, or draws from a posterior."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csc_array

type Arrays = dict[str, np.ndarray]
type Tensor = Any
"""A symbolic PyTensor variable."""
type Tensors = dict[str, Tensor]


def as_arrays(values: Mapping[str, Any]) -> Arrays:
    """Return numbers and lists as arrays of floats, leaving out the empty ones."""
    return {name: np.asarray(value, float) for name, value in values.items() if np.size(value)}


def count(arrays: Mapping[str, np.ndarray]) -> int:
    """Return the length that some arrays share."""
    return len(next(iter(arrays.values())))


def cut(arrays: Mapping[str, np.ndarray], index: slice | np.ndarray) -> Arrays:
    """Index the first axis of each array."""
    return {name: array[index] for name, array in arrays.items()}


def spaced(values: Arrays, wanted: int) -> Arrays:
    """Return `wanted` evenly spaced draws."""
    return cut(values, np.arange(wanted) * count(values) // wanted)


def thinned(length: int, most: int = 5000) -> np.ndarray | slice:
    """Return a fixed random selection of at most `most` rows."""
    return slice(None) if length <= most else np.random.default_rng(0).choice(length, most, False)


def group_sums(values: np.ndarray, index: np.ndarray, groups: int) -> np.ndarray:
    """Add an array up along its first axis, by the group that each row belongs to."""
    rows = len(index)
    members = csc_array((np.ones(rows), index, np.arange(rows + 1)), (groups, rows))
    flat = values.reshape(rows, int(np.prod(values.shape[1:])))
    return (members @ flat).reshape(groups, *values.shape[1:])
