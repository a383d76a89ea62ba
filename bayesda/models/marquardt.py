"""Levenberg-Marquardt descent on many sums of power laws at once."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

SMALLEST_SCALE = 1e-9  # Residuals below this are rounding, and must not decide between fits.
LEVEL_PRECISION = 1 / 20**2
POWER_LIMITS = (0.2, 10.0)
_DEGREES_OF_FREEDOM = 4.0
# log(mean / y) is continued through zero as asinh(_STRETCH * mean / y), so that a start
# whose sum has the wrong sign still feels a pull.
_STRETCH = 1e3


class Batch(NamedTuple):
    """Parameters of S sums, and the loss and residual scale of each."""

    theta: np.ndarray  # (S, K, F)
    power: np.ndarray  # (S,)
    loss: np.ndarray
    scale: np.ndarray

    def take(self, index: Any) -> "Batch":
        """Some of the sums."""
        return Batch(*(part[index] for part in self))


@dataclass(frozen=True)
class Sums:
    """S candidate means ``multiplier * (sum_k weight_k * T_k**m)**(1/m)`` for one response.

    ``log T_k = offset_k + theta_k @ design_k``. The first row of each design is all ones, so
    ``theta[..., 0]`` is a term's level; the other entries have standard normal priors. The
    leading axis of each array has length S, or 1 where the sums share it.
    """

    y: np.ndarray  # (n,)
    design: np.ndarray  # (S, K, F, n)
    offset: np.ndarray  # (S, K, n)
    weight: np.ndarray  # (S, K, n) or (S, K, 1)
    multiplier: np.ndarray  # (S, n) or (S, 1)
    log_noise: bool
    robust: bool = False
    infer_power: bool = False

    def take(self, index: Any) -> "Sums":
        """Some of the sums."""
        parts = {name: getattr(self, name) for name in ("design", "offset", "weight", "multiplier")}
        return replace(self, **{name: a[index] for name, a in parts.items() if len(a) > 1})

    def log_terms(self, theta: np.ndarray) -> np.ndarray:
        """``log T``, of shape (S, K, n)."""
        return self.offset + (theta[:, :, None, :] @ self.design)[:, :, 0]

    @np.errstate(all="ignore")
    def evaluate(self, theta: np.ndarray, power: np.ndarray) -> tuple[np.ndarray, ...]:
        """The mean (S, n), each term's signed share of the sum (S, K, n), and the sum (S, n).

        A negative sum takes a signed root, unless ``1/m`` is even.
        """
        terms = self.log_terms(theta)
        terms *= power[:, None, None]
        np.exp(np.clip(terms, -300, 300, out=terms), out=terms)
        terms *= self.weight
        total = terms.sum(axis=1)
        total[total == 0] = 1e-200
        root = total
        if (power != 1).any():
            root = np.exp(np.clip(np.log(np.abs(total)) / power[:, None], -300, 300))
            root = np.copysign(root, np.where((1 / power % 2 == 0)[:, None], 1.0, total))
        terms /= total[:, None]
        return self.multiplier * root, terms, total

    @np.errstate(all="ignore")
    def residuals(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Residuals on the noise's scale, and minus their derivative in ``log mean``."""
        if not self.log_noise:
            return self.y - mean, mean
        ratio = mean * (_STRETCH / self.y)
        return np.arcsinh(_STRETCH) - np.arcsinh(ratio), ratio / np.sqrt(1 + ratio * ratio)

    def precision(self) -> np.ndarray:
        """Prior precision of one term's parameters."""
        return np.r_[LEVEL_PRECISION, np.ones(self.design.shape[2] - 1)]

    @np.errstate(all="ignore")
    def linearise(self, theta: np.ndarray, power: np.ndarray) -> tuple[np.ndarray, ...]:
        """Loss, scale, and the Gauss-Newton curvature and downhill gradient of the loss.

        The last two run over the flattened `theta`, and then ``log |m|`` if that is inferred.
        """
        count, terms, width = theta.shape
        mean, share, total = self.evaluate(theta, power)
        residual, slope = self.residuals(mean)
        loss, scale, trust = misfit(residual, self.robust)
        slope = slope * trust

        size = terms * width
        rows = np.empty((count, terms, width, len(self.y)))
        np.multiply((share * slope[:, None])[:, :, None], self.design, out=rows)
        jacobian = rows.reshape(count, size, -1)
        point, precision = theta.reshape(count, size), np.tile(self.precision(), terms)
        if self.infer_power:
            blend = (share * self.log_terms(theta)).sum(axis=1)
            blend -= np.log(np.abs(total)) / power[:, None]
            jacobian = np.concatenate([jacobian, (slope * blend)[:, None]], axis=1)
            point = np.column_stack([point, np.log(np.abs(power))])
            precision = np.r_[precision, 1.0]
        curvature = jacobian @ jacobian.swapaxes(1, 2) + np.diag(precision)
        gradient = (jacobian @ (residual * trust)[:, :, None])[:, :, 0] - precision * point
        loss += 0.5 * point**2 @ precision
        usable = np.isfinite(loss + curvature.sum(axis=(1, 2)))
        loss[~usable], curvature[~usable], gradient[~usable] = np.inf, np.diag(precision), 0
        return loss, scale, curvature, gradient


def misfit(residual: np.ndarray, robust: bool) -> tuple[np.ndarray, ...]:
    """Negative log likelihood along the last axis, its scale, and each row's root weight.

    The noise is normal, or Student-t if `robust`; the scale is profiled out.
    """
    n = residual.shape[-1]
    square = residual * residual + SMALLEST_SCALE**2
    if not robust:
        variance = square.mean(axis=-1)
        scale = np.sqrt(variance)
        return 0.5 * n * np.log(variance), scale, 1 / scale[..., None]
    nu = _DEGREES_OF_FREEDOM
    variance = 2.7 * np.exp(np.log(square).mean(axis=-1, keepdims=True))
    for _ in range(2):
        weight = (nu + 1) / (nu * variance + square)
        variance = (weight * square).sum(-1, keepdims=True) / weight.sum(-1, keepdims=True)
    spread = nu * variance + square
    loss = 0.5 * (nu + 1) * np.log(spread / (nu * variance)).sum(axis=-1)
    variance = variance[..., 0]
    return loss + 0.5 * n * np.log(variance), np.sqrt(variance), np.sqrt((nu + 1) / spread)


@np.errstate(all="ignore")
def descend(
    sums: Sums, theta: np.ndarray, power: np.ndarray, *, steps: int, tolerance: float = 1e-2
) -> Batch:
    """Lower every sum's loss, until it gains under `tolerance` nats a step or `steps` are up.

    Steps are damped by how much they change ``log T`` over the rows, so that a small term moves
    no more wildly than a large one.
    """
    theta, power = theta.astype(float), power.astype(float)
    count, terms, width = theta.shape
    size = terms * width
    loss, scale, curvature, gradient = sums.linearise(theta, power)
    identity = np.eye(gradient.shape[1])
    gram = sums.design @ sums.design.swapaxes(2, 3) / len(sums.y)
    metric = np.tile(identity, (count, 1, 1))
    for k in range(terms):
        block = slice(k * width, (k + 1) * width)
        metric[:, block, block] = gram[:, k % gram.shape[1]] + 1e-3 * np.eye(width)
    damping = np.full(count, 1e-2)
    active = np.arange(count)
    for _ in range(steps):
        matrix = curvature[active]
        diagonal = matrix.diagonal(axis1=1, axis2=2)
        strength = damping[active] * diagonal[:, :size:width].mean(axis=1)
        matrix = matrix + strength[:, None, None] * metric[active]
        matrix += 1e-13 * diagonal[:, None] * identity
        step = np.linalg.solve(matrix, gradient[active][:, :, None])[:, :, 0]
        promised = (step * gradient[active]).sum(axis=1)
        moved, blend = theta[active] + step[:, :size].reshape(-1, terms, width), power[active]
        if sums.infer_power:
            blend = np.sign(blend) * np.clip(np.abs(blend) * np.exp(step[:, -1]), *POWER_LIMITS)
        trial = sums.linearise(moved, blend)
        better = trial[0] < loss[active]
        taken = active[better]
        for kept, new in zip(
            (theta, power, loss, scale, curvature, gradient), (moved, blend, *trial), strict=True
        ):
            kept[taken] = new[better]
        # A small step shows convergence only if damping did not make it small.
        going = (promised > tolerance) | (better & (damping[active] > 1e-6))
        damping[active] *= np.where(better, 0.2, 6.0)
        if not going.any():
            break
        if not going.all():
            active, sums = active[going], sums.take(going)
    return Batch(theta, power, loss, scale)
