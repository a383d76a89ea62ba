"""How many independent rows some rows are worth, where they share errors.

Rows may share an error with their neighbours in the table, or with the others of a cluster. A
rotation makes the misses independent in each case, with variances ``1 + ratio * gain``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.fft import dct
from scipy.special import bdtr, logsumexp, ndtri, softmax

from bayesda.errors import BayesdaError
from bayesda.models.bend import bases_of, span
from bayesda.models.noise import NOISE_FLOOR
from bayesda.models.robust import group_means

IN_SEQUENCE = "Rows that follow one another"
_RATIOS = np.geomspace(0.05, 1e4, 20)  # Of the shared variance to each row's own.
_CLEAR = 1.0  # The log Bayes factor that shows sharing.
_SHAPE_COST = 3.0  # What each set of a bend's functions must gain, in nats.
_FAR_BETTER = 10.0  # No shape gains this over shared errors by their clusters alone.
_GRAIN, _MOST_STEPS, _MOST_EXACT = 0.02, 4, 60
_LEAST_DF, _LEAST_ROWS = 3.0, 8


@dataclass(frozen=True)
class Sharing:
    """Which rows share errors, and the part of an independent row that each then counts as."""

    rows: str
    weight: float
    is_bent: bool
    """Whether the law bends as well."""

    def sentence(self, count: int) -> str:
        """Say what follows for so many rows."""
        return (
            f"{self.rows} share errors, so the {count} rows count as {self.weight * count:.0f} "
            "independent ones, and the intervals are wider for it."
        )


@dataclass(frozen=True)
class Pattern:
    """A way to share errors: within the clusters of `index`, or else along the table."""

    rows: str
    index: np.ndarray | None = None
    is_label: bool = False
    """Whether the clusters are none of the law's settings. They then matter by its slopes alone."""

    def rotate(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the coordinates that hold shared errors, their classes, and each class's gains."""
        if self.index is not None:
            counts = np.bincount(self.index)
            sizes, classes = np.unique(counts, return_inverse=True)
            means = group_means(columns, self.index, len(counts))
            return means * np.sqrt(counts)[:, None], classes, sizes[None]
        # The cosine transform nearly diagonalises a first-order autoregression.
        rows = len(columns)
        bands = np.round(8 * np.log1p(np.arange(rows)))
        _, first, classes, counts = np.unique(bands, True, True, True)
        angles = np.pi * (first + (counts - 1) / 2) / rows
        rho = 1 - np.geomspace(0.7, 1 / rows, 8)[:, None]
        gains = (1 - rho**2) / (1 - 2 * rho * np.cos(angles) + rho**2)
        return dct(columns, axis=0, norm="ortho"), classes, gains

    def weigh(self, known: np.ndarray, misses: np.ndarray, width: int) -> tuple[float, float]:
        """Return the misses' log evidence, and the greatest variance along the law's columns.

        `known` is an orthonormal basis of all that was fitted, with the law's `width` first.
        """
        rotated, classes, gains = self.rotate(np.column_stack([known, misses]))
        squares = np.bincount(classes, rotated[:, -1] ** 2)
        df = np.bincount(classes, 1 - np.sum(rotated[:, :-1] ** 2, axis=1))
        if df.sum() < (0.05 if self.is_label else 1.9):  # One contrast between settings is a bend.
            return -np.inf, 0.0
        if self.index is not None and len(rotated) <= _MOST_EXACT:
            # The law may take up much of a cluster's error. What it leaves has axes of its own.
            sums = rotated * np.sqrt(sizes := gains[0, classes])[:, None]
            left, axes = np.linalg.eigh(np.diag(sizes) - sums[:, :-1] @ sums[:, :-1].T)
            left, axes = left[left > 1e-6], axes[:, left > 1e-6]
            squares = np.r_[0 * squares, (sums[:, -1] @ axes) ** 2 / left]
            df, gains = np.r_[0 * df, np.ones(len(left))], np.r_[gains[0], left][None]
        heights, variances = _grid(misses, len(misses) - known.shape[1], squares, df, gains)
        likely = np.exp(softmax(heights) @ np.log(variances))
        if self.is_label:
            rotated = self.rotate(known - known.mean(axis=0))[0]
        law = rotated[:, :width] * np.sqrt(likely[classes])[:, None]
        evidence = logsumexp(heights) - np.log(len(heights))
        return float(evidence), float(np.linalg.eigvalsh(law.T @ law).max()) + NOISE_FLOOR**2


def _grid(
    misses: np.ndarray, spare: int, squares: np.ndarray, df: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the restricted log likelihood, and each class's variance, for every ratio and gains.

    The classes hold `squares` of the misses' sum of squares, and `df` of their `spare` degrees.
    """
    factors = 1 + np.vstack(_RATIOS[:, None, None] * gains)
    rest = max(misses @ misses - squares.sum(), 0)
    own = (rest + (1 / factors) @ squares) / spare + NOISE_FLOOR**2
    return -(np.log(factors) @ df + spare * np.log(own)) / 2, own[:, None] * factors


def _independent(misses: np.ndarray, spare: int) -> float:
    """Return the restricted log likelihood of independent misses."""
    return float(-spare / 2 * np.log(misses @ misses / spare + NOISE_FLOOR**2))


def _bent(
    known: np.ndarray, misses: np.ndarray, shapes: Iterable[np.ndarray], pattern: Pattern
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Add each shape that helps, unless it does no more than pass through the pattern's clusters.

    Yields the basis, the misses left, and the shapes' log evidence, at first without any shape.
    """
    yield known, misses, (evidence := 0.0)
    for shape in shapes:
        spare = len(misses) - known.shape[1]
        added, sizes, _ = np.linalg.svd(shape - known @ (known.T @ shape), full_matrices=False)
        sizes = sizes[sizes > 1e-7 * np.linalg.norm(shape)]
        if not 0 < 3 * len(sizes) <= spare:
            continue
        along = misses @ (added := added[:, : len(sizes)])
        gains = (sizes / sizes[0]) ** np.arange(3)[:, None]  # Wigglier functions count for less.
        height = _grid(misses, spare, along**2, np.ones(len(sizes)), gains)[0].max() - _SHAPE_COST
        if height <= _independent(misses, spare):
            continue
        wider = np.hstack([known, added])
        leaves_contrasts = pattern.weigh(wider, misses, 1)[1] > 0
        if leaves_contrasts or height > pattern.weigh(known, misses, 1)[0] + _FAR_BETTER:
            known, misses = wider, misses - added @ along
            evidence += height - _independent(misses, spare - len(sizes))
            yield known, misses, evidence


def check_independent(value: Any) -> bool | float | str:
    """Validate the `independent` option."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if value == "auto" or (isinstance(value, Real) and 0 < float(value) <= 1):
        return value if isinstance(value, str) else float(value)
    raise BayesdaError(
        "independent must be 'auto', True, False, or the part of an independent row that each row "
        f"counts as, above 0 and up to 1. It is {value!r}."
    )


def weight_of(independent: Any) -> float:
    """Return the weight that an `independent` option gives, which is 1 until it is settled."""
    return 1.0 if independent in (False, "auto") else float(independent)


def is_sorted(values: np.ndarray, expected: np.ndarray) -> bool:
    """Return whether rows were sorted by some values, in runs or throughout, after the event.

    The values then keep going one way even where their `expected` values do not.
    """
    steps = np.diff(values)
    way = np.sign(np.sign(steps).sum())
    unexpected = way * steps[(way * np.diff(expected) <= 1e-9 * values.std()) & (steps != 0)]
    back, total = np.sum(unexpected < 0), len(unexpected)
    return bool(back < total / 3 and bdtr(back, total, 0.5) < 0.01)


def find_sharing(
    design: np.ndarray,
    target: np.ndarray,
    clusters: Sequence[Pattern],
    in_sequence: bool,
    shapes: Callable[[], Iterable[np.ndarray]] = tuple,
    presumed: bool = False,
) -> Sharing | None:
    """Return how a regression's rows share errors, if they clearly do or are `presumed` to.

    `shapes` are functions by which the law may bend: what they explain better is no shared error.
    """
    law = span(design) if design.any() else np.full((len(target), 1), len(target) ** -0.5)
    (rows, width), misses = law.shape, target - law @ (target @ law)
    # Pasted rows have no errors of their own, and a smooth bend is never fitted to the last digit.
    grain = _GRAIN * misses.std() * np.random.default_rng(0).standard_normal(rows)
    misses += grain - law @ (grain @ law)
    patterns: Sequence[Pattern] = [
        *(each for each in clusters if each.index is not None and 1 < each.index.max() + 1 < rows),
        *([Pattern(IN_SEQUENCE)] if in_sequence and rows >= _LEAST_ROWS else []),
    ]
    if not patterns or rows <= width + _LEAST_DF:
        return None
    needed = -np.inf if presumed else _CLEAR + 1.5 * _LEAST_ROWS / rows + np.log(len(patterns))
    alone, found = _independent(misses, rows - width), []
    for pattern in patterns:
        if pattern.weigh(law, misses, width)[0] <= alone + needed:
            continue
        shared: list[tuple[float, float, str, bool]] = []
        apart = []
        for known, left, cost in _bent(law, misses, shapes(), pattern):
            evidence, variance = pattern.weigh(known, left, width)
            shared.append((evidence + cost, variance, pattern.rows, bool(shared)))
            apart.append(_independent(left, rows - known.shape[1]) + cost)
        if max(shared)[0] > max(apart) + needed:
            found.append(max(shared))
    if not found:
        return None
    _, variance, phrase, is_bent = max(found)
    # With this many degrees of freedom, the weighted fit's intervals have that variance.
    weight = (width + max(misses @ misses / variance, _LEAST_DF)) / rows
    return Sharing(phrase, float(weight), is_bent) if weight < 0.9 else None


def series_sharing(values: np.ndarray, least: float, presumed: bool) -> Sharing | None:
    """Return how a column's values follow one another, each counting as `least` or more.

    A trend or a few steps come of sorting the rows, or of listing populations in turn.
    """
    if least >= 1 or is_sorted(values, 0 * values):
        return None
    scores, place = (
        ndtri((pd.Series(values).rank().to_numpy() - 0.5) / len(values)),
        np.linspace(-1, 1, len(values)),
    )

    def shapes() -> Iterator[np.ndarray]:
        cuts = np.zeros(len(values), int)
        for _ in range(_MOST_STEPS):  # Cut where the sums of what is left stray furthest.
            sums = np.cumsum(scores - group_means(scores, cuts, cuts[-1] + 1)[cuts])
            after = np.arange(len(values)) > np.abs(sums).argmax()
            cuts += after & ~after[0]
        yield np.eye(cuts[-1] + 1)[cuts]
        yield place[:, None]
        yield from bases_of(place[:, None])

    found = find_sharing(np.ones((len(values), 1)), scores, [], True, shapes, presumed)
    return found and replace(found, weight=max(found.weight, least))
