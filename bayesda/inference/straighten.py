"""A polynomial change of coordinates that straightens a curved posterior.

In a sum of power laws the well-determined combinations of parameters are smooth functions of the
poorly determined ones, so the posterior is a thin, curved sheet. Subtracting from each principal
coordinate its regression on the looser ones flattens the sheet, with a constant Jacobian.
"""

from __future__ import annotations

import itertools

import numpy as np

_LOOSE, _LOOSEST = 6, 3  # How many leading coordinates enter up to squares, and up to cubes.


class Straightener:
    """Fitted to some points, whose natural scale is that of ``points @ frame.T``."""

    def __init__(self, points: np.ndarray, frame: np.ndarray) -> None:
        count, size = points.shape
        self.middle = points.mean(axis=0)
        axes = np.linalg.svd(np.linalg.qr((points - self.middle) @ frame.T, mode="r"))[2]
        # Whitening by QR keeps the order of the axes and survives extreme conditioning.
        rotated = frame.T @ axes.T
        spread = np.linalg.qr((points - self.middle) @ rotated / np.sqrt(count), mode="r")
        spread += np.diag(np.copysign(1e-9 * np.linalg.norm(rotated, axis=0), np.diag(spread)))
        self.into = rotated @ np.linalg.inv(spread)
        self.out = np.linalg.inv(self.into)
        self.loose = min(_LOOSE, size - 1)
        monomials = [
            monomial
            for degree, among in ((1, self.loose), (2, self.loose), (3, min(self.loose, _LOOSEST)))
            for monomial in itertools.combinations_with_replacement(range(among), degree)
        ]
        self.monomials = [(), *sorted(monomials, key=lambda m: (m[-1], len(m)))]

        u = (points - self.middle) @ self.into
        # Polynomials of polynomials explode, so they are held level a little beyond the points.
        self.limits = u.min(axis=0)[: self.loose, None] - 1, u.max(axis=0)[: self.loose, None] + 1
        design = self._design(u.T)
        gram, moments = design @ design.T / count, design @ u / count
        self.coefficients, self.scales = np.zeros((size, len(design))), np.ones(size)
        for k in range(1, size):
            used = self._usable(k)
            fitted = np.linalg.solve(gram[:used, :used] + 1e-7 * np.eye(used), moments[:used, k])
            left = np.var(u[:, k] - fitted @ design[:used])
            if 1e-14 < left < 1 - 6 * used / count:  # More than chance would explain.
                self.coefficients[k, :used], self.scales[k] = fitted, np.sqrt(left)
        self.log_jacobian = np.linalg.slogdet(self.into)[1] - np.log(self.scales).sum()

    def _usable(self, coordinate: int) -> int:
        """Return how many of the monomials involve only earlier coordinates."""
        return sum(not monomial or monomial[-1] < coordinate for monomial in self.monomials)

    def _design(self, u: np.ndarray, count: int | None = None) -> np.ndarray:
        rows: dict[tuple[int, ...], np.ndarray] = {(): np.ones(u.shape[1])}
        u = np.clip(u[: self.loose], *self.limits)
        for monomial in self.monomials[1:count]:
            rows[monomial] = rows[monomial[1:]] * u[monomial[0]]
        return np.array(list(rows.values()))

    def straighten(self, points: np.ndarray) -> np.ndarray:
        """Return points in the straight coordinates."""
        u = (points - self.middle) @ self.into
        return (u - (self.coefficients @ self._design(u.T)).T) / self.scales

    def restore(self, straight: np.ndarray) -> np.ndarray:
        """Undo `straighten`."""
        u = np.array((straight * self.scales).T, order="C")
        for k in np.flatnonzero(self.coefficients[: self.loose].any(axis=1)).tolist():
            used = self._usable(k)
            u[k] += self.coefficients[k, :used] @ self._design(u, used)
        u[self.loose :] += self.coefficients[self.loose :] @ self._design(u)
        return self.middle + u.T @ self.out
