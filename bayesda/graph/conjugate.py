"""The Gaussian linear form that a model offers to the exact sampler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesda.graph.arrays import Arrays

_QR_BLOCK = 2048
_ROUNDING, _DEPENDENT = 1e-12, 1e-8


@dataclass(frozen=True)
class LinearSystem:
    """``target = design @ z + spread * noise`` after QR, with `z` and `noise` standard normal.

    The first axis runs over values of the outer parameter, and has length 1 where nothing
    depends on it. ``spread = hypot(sigma, floor)``.
    """

    design: np.ndarray
    """Square, and already multiplied by the coefficients' prior scales."""
    target: np.ndarray
    """Less what the coefficients' prior means explain."""
    residual: np.ndarray
    """The sum of squares that no coefficient can reach."""
    log_jacobian: np.ndarray
    """Turns the density of the transformed response into one of the response in SI."""

    @cached_property
    def decomposed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The design's singular values and right vectors, and the target along its left ones."""
        left, singular, rotation = np.linalg.svd(self.design)
        along = self.target @ left[0] if len(left) == 1 else (self.target[:, None] @ left)[:, 0]
        return singular, rotation, along


class Conjugate(ABC):
    """A model that is linear and Gaussian once `sigma`, and at most one outer parameter, is set."""

    rows: float
    """How many independent rows the data count as."""
    floor: float
    """The least spread."""
    outer_range: tuple[float, float] | None = None
    """Bounds of the outer parameter (the Box-Cox power, or a ratio of scales), if there is one."""
    design_varies = False
    """Whether the design depends on the outer parameter."""

    @abstractmethod
    def system(self, outer: np.ndarray) -> LinearSystem:
        """Return the linear system at each value of the outer parameter."""

    def scales(self, outer: np.ndarray, sigma: np.ndarray) -> tuple[Arrays, np.ndarray | float]:
        """Return the free variables that `outer` and `sigma` set, whose priors the model states.

        The second result is the log Jacobian from (`outer`, `sigma`) to those variables.
        """
        return {"sigma": sigma}, 0.0

    @abstractmethod
    def coefficients(
        self, outer: np.ndarray, sigma: np.ndarray, z: np.ndarray, rng: np.random.Generator
    ) -> Arrays:
        """Return every other free variable, from draws of the standardised coefficients."""


def triangular(*parts: np.ndarray) -> np.ndarray:
    """Return the square R of the QR decomposition of columns set side by side, in one pass."""
    width = sum(1 if part.ndim == 1 else part.shape[1] for part in parts)
    factors = [
        np.linalg.qr(np.column_stack([part[i : i + _QR_BLOCK] for part in parts]), mode="r")
        for i in range(0, len(parts[0]), _QR_BLOCK)
    ]
    return np.linalg.qr(np.vstack([*factors, np.zeros((width, width))]), mode="r")


def whitening(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `centre` and `whiten`, so that ``(matrix - centre) @ whiten`` is orthonormal per row.

    The first column is the intercept. A column that earlier ones determine gets no weight.
    """
    centre = np.r_[0.0, matrix[:, 1:].mean(axis=0)]
    centred = matrix - centre
    sizes = np.sqrt(np.mean(centred**2, axis=0))
    kept = np.flatnonzero(sizes > _ROUNDING * np.abs(centre))
    root = triangular(centred[:, kept] / sizes[kept]) / np.sqrt(len(matrix))
    while len(weak := np.flatnonzero(np.abs(np.diag(root)) < _DEPENDENT)):
        kept, root = np.delete(kept, weak[0]), triangular(np.delete(root, weak[0], axis=1))
    whiten = np.zeros((len(centre), len(kept)))
    whiten[kept] = np.linalg.inv(root * np.sign(np.diag(root))[:, None]) / sizes[kept, None]
    return centre, whiten
