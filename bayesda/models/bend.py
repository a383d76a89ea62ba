"""A quick test, by least squares, of whether a regression's misses follow a shape."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import chdtrc, fdtrc, ndtri

from bayesda.graph.arrays import thinned
from bayesda.models.noise import NOISE_FLOOR
from bayesda.models.robust import lone_blunder, robust_fit

MOST_ROWS = 1000
_UNLIKELY, _WORTHWHILE = 0.003, 0.95
_FAR = 5.0  # In scales of Student-t noise with 4 degrees of freedom.
_NEIGHBOURS, _MOST_STEPS, _MIXTURES = 4, 6, 64


@dataclass(frozen=True)
class Bend:
    """What a smooth function, added to a regression, does for it."""

    p_value: float
    scatter: float
    """The scatter with that function, over the scatter without."""
    columns: np.ndarray
    """The design, then the function's basis, then the target."""
    sound: np.ndarray
    """Whether each row is free of a lone, gross error."""

    width: int
    """The number of the design's own columns."""
    places: np.ndarray

    @cached_property
    def is_smooth(self) -> bool:
        """Whether, in the order of some place, each step of the misses is like the last.

        Those steps are unrelated in a random drift, and opposed in independent noise. A dozen
        rows can show it.
        """
        known, target = span(self.columns[:, : self.width]), self.columns[:, -1]
        misses = target - known @ (target @ known)
        if misses.std() < 10 * NOISE_FLOOR:
            return False
        steps = np.diff(misses[np.argsort(self.places, axis=0, kind="stable")], axis=0)
        alike = np.sum(steps[1:] * steps[:-1], axis=0) / np.sum(steps**2, axis=0)
        return bool(alike.max(initial=0) > max(1.5 / np.sqrt(len(misses)), 0.25))

    @cached_property
    def _fitted(self) -> np.ndarray:
        design, target = self.columns[:, :-1], self.columns[:, -1]
        return design @ robust_fit(design[self.sound], target[self.sound])[0]

    @property
    def misfit(self) -> float:
        """The root mean square of the shape that the design alone misses."""
        design, fitted = self.columns[self.sound, : self.width], self._fitted[self.sound]
        return float(np.std(fitted - design @ np.linalg.lstsq(design, fitted)[0]))

    def without_shape(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a regression with these misses, but with normal noise in place of the shape.

        Heavy tails then show only where they stand out from the law's own misfit.
        """
        rows = len(self.columns)
        stand_in = self.misfit * ndtri((np.random.default_rng(0).permutation(rows) + 0.5) / rows)
        return self.columns[:, : self.width], self.columns[:, -1] - self._fitted + stand_in

    @property
    def curved(self) -> bool:
        """Whether the law clearly has the wrong shape."""
        return self.p_value < _UNLIKELY and self.scatter < _WORTHWHILE


def span(columns: np.ndarray, tolerance: float = 1e-9) -> np.ndarray:
    """Return an orthonormal basis of some columns' span."""
    if columns.shape[1] > 4 * _MIXTURES:  # Many ratios of a few quantities span no more than those.
        mixed = columns @ np.random.default_rng(0).standard_normal((columns.shape[1], _MIXTURES))
        if (basis := span(mixed, tolerance)).shape[1] < _MIXTURES:
            return basis
    left, singular, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, singular > tolerance * singular.max(initial=0)]


def in_company(places: np.ndarray, misses: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return whether each of some rows has neighbours that miss on its side, and nearly as far.

    Such a row shows a shape, and is no outlier. Each column of `places` is one way to be near.
    """
    found = np.zeros(len(rows), bool)
    if len(rows) and len(misses) > 2 * _NEIGHBOURS:
        for space in (span(places), *places.T[:, :, None]):
            if space.size and np.ptp(space) > 0:
                near = KDTree(space).query(space[rows], _NEIGHBOURS + 1)[1]
                found |= np.sum(misses[near] / misses[rows, None] > 0.3, axis=1) >= _NEIGHBOURS
    return found


def bases_of(places: np.ndarray) -> Iterator[np.ndarray]:
    """Yield sets of functions, coarse and fine, of each column of `places` and of them all."""
    for column in places.T:
        if np.ptp(column) > 1e-9:
            u = (column - column.mean()) / column.std()
            ranked = np.sort(u)
            yield u[:, None] ** 2
            for knots in (4, 16):  # Cubic splines.
                yield (
                    np.abs(
                        u[:, None] - ranked[np.linspace(0, len(u) - 1, knots).round().astype(int)]
                    )
                    ** 3
                )
    white = span(places - places.mean(axis=0), 1e-6) * np.sqrt(len(places))
    if 1 < white.shape[1] < 12:
        yield np.column_stack(
            [a * b for a, b in itertools.combinations_with_replacement(white.T, 2)]
        )
    for centres in (20, 80) if white.shape[1] > 1 else ():
        yield cdist(white, white[thinned(len(white), centres)]) ** 3


def find_bend(
    places: np.ndarray,
    columns: np.ndarray,
    adjust: Callable[[np.ndarray], np.ndarray],
    used: int = 0,
) -> Bend:
    """Add functions of `places` to the regression of the last of some columns, while they help.

    `adjust` does to a function's values whatever was done to the columns, such as weighting.
    That took up `used` degrees of freedom.
    """
    design, target = columns[:, :-1], columns[:, -1]
    bases = [adjust(basis) for basis in bases_of(places) if 3 * basis.shape[1] < len(target) - used]
    sound = np.arange(len(target)) != lone_blunder(design, target)
    first_p_value, tries = 1.0, len(bases)
    for step in range(_MOST_STEPS + 1):
        coefficients, scale, _ = robust_fit(design[sound], target[sound])
        misses = target - design @ coefficients
        far = np.flatnonzero(np.abs(misses) > _FAR * scale)
        sound = np.ones(len(target), bool)
        sound[far] = in_company(places, misses, far)
        known = span(design[sound])
        tests = [_test(known, basis[sound], target[sound], used) for basis in bases]
        if not tests or step == _MOST_STEPS:
            break
        best = min(range(len(tests)), key=tests.__getitem__)
        p_value = min(tests[best][0] * tries, 1.0)
        first_p_value = first_p_value if step else p_value
        if p_value > _UNLIKELY:
            break
        design = np.hstack([design, bases.pop(best)])
    before, after = (_scatter(own[sound], target[sound], used) for own in (columns[:, :-1], design))
    return Bend(
        first_p_value,
        after / before,
        np.column_stack([design, target]),
        sound,
        columns.shape[1] - 1,
        places,
    )


def _scatter(design: np.ndarray, target: np.ndarray, used: int) -> float:
    known = span(design)
    misses = target - known @ (target @ known)
    return float(
        np.sqrt(misses @ misses / max(len(misses) - used - known.shape[1], 1) + NOISE_FLOOR**2)
    )


def _test(
    known: np.ndarray, basis: np.ndarray, target: np.ndarray, used: int
) -> tuple[float, float]:
    """Return the p-value of adding a basis to an orthonormal design, and the variance then left."""
    rest = basis - known @ (known.T @ basis)
    strengths, axes = np.linalg.eigh(rest.T @ rest)
    new = strengths > 1e-12 * np.sum(basis**2)
    added, misses = (
        rest @ (axes[:, new] / np.sqrt(strengths[new])),
        target - known @ (target @ known),
    )
    df, spare = added.shape[1], len(target) - used - known.shape[1] - added.shape[1]
    if not df or spare < max(3, (len(target) - used) / 3):
        return 1.0, np.inf
    explained = np.sum((misses @ added) ** 2)
    variance = (misses @ misses - explained) / spare + NOISE_FLOOR**2
    p_value = float(fdtrc(df, spare, explained / df / variance))
    # Unequal scatter can fool the F test, but not the score test with each row's own variance.
    if (
        p_value < _UNLIKELY
        and chdtrc(df, np.sum(span(added * misses[:, None]).sum(axis=0) ** 2)) > 0.05
    ):
        return 1.0, variance
    return p_value, variance
