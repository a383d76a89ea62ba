"""Levenberg-Marquardt descent on many sums of power laws at once."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayesda.models.starts import touching_terms

SMALLEST_SCALE = 1e-9  # Residuals below this are rounding, and must not decide between fits.
POWER_LIMITS = (0.2, 10.0)
_LEVEL_PRECISION = 1 / 20**2
_DEGREES_OF_FREEDOM = 4.0
# log(mean / y) is continued through zero as asinh(_STRETCH * mean / y), so that a start
# whose sum has the wrong sign still feels a pull.
_STRETCH = 1e3


class Batch(NamedTuple):
    """Parameters of S sums, and the loss and residual scale of each."""

    theta: np.ndarray  # (S, K, F)
    sign: np.ndarray  # (S, K)
    power: np.ndarray  # (S,)
    loss: np.ndarray
    scale: np.ndarray

    @classmethod
    def start(cls, theta: np.ndarray, sign: np.ndarray, power: np.ndarray) -> "Batch":
        """Sums that have not been evaluated yet."""
        return cls(theta, sign, power, np.full(len(power), np.inf), np.ones(len(power)))

    def take(self, index: Any) -> "Batch":
        """Some of the sums."""
        return Batch(*(part[index] for part in self))


class Linearised(NamedTuple):
    """The Gauss-Newton picture of S sums, over the flattened `theta` and then ``log |m|``."""

    loss: np.ndarray
    scale: np.ndarray
    curvature: np.ndarray
    gradient: np.ndarray  # Downhill.
    total: np.ndarray  # (S, n): the sum under the root.
    residual: np.ndarray  # (S, n), standardised.
    slope: np.ndarray  # (S, n): the fall in `residual` for a unit rise in log(mean).


@dataclass(frozen=True)
class Sums:
    """S candidate means ``multiplier * (sum_k sign_k * factor_k * T_k**m)**(1/m)``.

    ``log T_k = offset_k + theta_k @ design_k``. The first row of each design is all ones, so
    ``theta[..., 0]`` is a term's level; the other entries have standard normal priors. The
    leading axis of each array has length S, or 1 where the sums share it.

    Signs are free if `alike` is None. Otherwise two terms may only trade signs, and only where
    ``alike[j, k]`` says that this is a relabelling.
    """

    y: np.ndarray  # (n,)
    design: np.ndarray  # (S, K, F, n)
    offset: np.ndarray  # (S, K, n)
    factor: np.ndarray  # (S, K, n) or (S, K, 1)
    multiplier: np.ndarray  # (S, n) or (S, 1)
    log_noise: bool
    robust: bool = False
    infer_power: bool = False
    alike: np.ndarray | None = None

    def take(self, index: Any) -> "Sums":
        """Some of the sums."""
        parts = {name: getattr(self, name) for name in ("design", "offset", "factor", "multiplier")}
        return replace(self, **{name: a[index] for name, a in parts.items() if len(a) > 1})

    def log_terms(self, theta: np.ndarray) -> np.ndarray:
        """``log T``, of shape (S, K, n)."""
        return self.offset + (theta[:, :, None, :] @ self.design)[:, :, 0]

    def terms(self, batch: Batch) -> np.ndarray:
        """``sign * factor * T**m``, of shape (S, K, n)."""
        terms = self.log_terms(batch.theta)
        terms *= batch.power[:, None, None]
        np.exp(terms.clip(-300, 300, out=terms), out=terms)
        terms *= self.factor
        terms *= batch.sign[:, :, None]
        return terms

    @np.errstate(all="ignore")
    def mean(self, total: np.ndarray, power: np.ndarray) -> np.ndarray:
        """The mean, given the sum. A negative sum takes a signed root, unless ``1/m`` is even."""
        if (power == 1).all():
            return self.multiplier * total
        root = np.exp((np.log(np.abs(total)) / power[:, None]).clip(-300, 300))
        even = (1 / power % 2 == 0)[:, None]
        return self.multiplier * np.copysign(root, np.where(even, 1.0, total))

    @np.errstate(all="ignore")
    def residuals(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Residuals on the noise's scale, and minus their derivative in ``log mean``."""
        if not self.log_noise:
            return self.y - mean, mean
        ratio = mean * (_STRETCH / self.y)
        root = np.sqrt(1 + ratio * ratio)
        asinh = np.copysign(np.log(np.abs(ratio) + root), ratio)  # Thrice as fast as np.arcsinh.
        return np.arcsinh(_STRETCH) - asinh, ratio / root

    @np.errstate(all="ignore")
    def linearise(self, batch: Batch, terms: np.ndarray) -> Linearised:
        """The loss and its derivatives, given the batch's `terms`."""
        count, length, width = batch.theta.shape
        total = terms.sum(axis=1) + 1e-200
        residual, slope = self.residuals(self.mean(total, batch.power))
        loss, scale, trust = misfit(residual, self.robust)
        residual, slope = residual * trust, slope * trust

        pull = terms * (slope / total)[:, None]
        jacobian = (pull[:, :, None] * self.design).reshape(count, length * width, -1)
        point = batch.theta.reshape(count, -1)
        precision = np.ones(length * width + self.infer_power)
        precision[: length * width : width] = _LEVEL_PRECISION
        if self.infer_power:
            blend = (pull * self.log_terms(batch.theta)).sum(axis=1)
            blend -= slope * np.log(np.abs(total)) / batch.power[:, None]
            jacobian = np.concatenate([jacobian, blend[:, None]], axis=1)
            point = np.column_stack([point, np.log(np.abs(batch.power))])
        curvature = jacobian @ jacobian.swapaxes(1, 2) + np.diag(precision)
        gradient = (jacobian @ residual[:, :, None])[:, :, 0] - precision * point
        loss += 0.5 * point**2 @ precision
        broken = ~np.isfinite(loss + curvature.trace(axis1=1, axis2=2))
        if broken.any():
            loss[broken], curvature[broken], gradient[broken] = np.inf, np.diag(precision), 0
        return Linearised(loss, scale, curvature, gradient, total, residual, slope)

    @np.errstate(all="ignore")
    def rebalance(
        self, batch: Batch, weight: np.ndarray, target: np.ndarray, ridge: np.ndarray | float
    ) -> np.ndarray:
        """Refit the coefficients in place so that ``weight * sum`` nears `target`; give the terms.

        The sum is linear in them. Solving for them after every step (variable projection)
        straightens the curved valleys that cancelling terms make, and lets signs change.
        """
        terms = self.terms(batch)
        columns = terms * weight[:, None]
        gram = columns @ columns.swapaxes(1, 2)
        miss = columns @ (target - columns.sum(axis=1))[:, :, None]
        diagonal = np.einsum("skk->sk", gram)
        diagonal += 1e-12 * diagonal + ridge + 1e-30
        broken = ~np.isfinite(diagonal.sum(axis=1))
        gram[broken] = np.eye(gram.shape[1])
        gain = 1 + np.linalg.solve(gram, miss)[:, :, 0]
        broken |= ~np.isfinite(np.log(np.abs(gain)).sum(axis=1))
        if self.alike is not None:
            broken |= ((batch.sign * (gain < 0)) @ self.alike).any(axis=1)
        gain[broken] = 1
        batch.theta[:, :, 0] += np.log(np.abs(gain)) / batch.power[:, None]
        batch.sign[gain < 0] *= -1
        terms *= gain[:, :, None]
        return terms


def misfit(residual: np.ndarray, robust: bool) -> tuple[np.ndarray, ...]:
    """Negative log likelihood along the last axis, its scale, and each row's root weight.

    The noise is normal, or Student-t if `robust`; the scale is profiled out.
    """
    n = residual.shape[-1]
    square = residual * residual + SMALLEST_SCALE**2
    if not robust:
        scale = np.sqrt(square.sum(axis=-1) / n)
        return n * np.log(scale), scale, 1 / scale[..., None]
    nu = _DEGREES_OF_FREEDOM
    variance = 2.7 * np.exp(np.log(square).mean(axis=-1, keepdims=True))
    for _ in range(2):
        weight = (nu + 1) / (nu * variance + square)
        variance = (weight * square).sum(-1, keepdims=True) / weight.sum(-1, keepdims=True)
    spread = nu * variance + square
    loss = 0.5 * (nu + 1) * np.log(spread / (nu * variance)).sum(axis=-1)
    scale = np.sqrt(variance[..., 0])
    return loss + n * np.log(scale), scale, np.sqrt((nu + 1) / spread)


@np.errstate(all="ignore")
def descend(sums: Sums, start: Batch, *, steps: int, tolerance: float = 1e-2) -> Batch:
    """Lower every sum's loss, until it gains under `tolerance` nats a step or `steps` are up.

    Steps are damped by how much they change ``log T`` over the rows, so that a small term moves
    no more wildly than a large one.
    """
    result = Batch(*(np.array(part, dtype=float) for part in start))
    count, length, width = result.theta.shape
    size = length * width
    active = np.arange(count)
    batch = result.take(active)
    here = sums.linearise(batch, sums.terms(batch))
    identity = np.eye(here.gradient.shape[1])
    gram = sums.design @ sums.design.swapaxes(2, 3) / len(sums.y)
    metric = np.tile(identity, (count, 1, 1))
    for k in range(length):
        block = slice(k * width, (k + 1) * width)
        metric[:, block, block] = gram[:, k % gram.shape[1]] + 1e-3 * np.eye(width)
    damping = np.full(count, 1e-3)

    for remaining in range(steps, 0, -1):
        diagonal = here.curvature.diagonal(axis1=1, axis2=2)
        strength = damping * diagonal[:, :size:width].sum(axis=1) / length
        matrix = here.curvature + strength[:, None, None] * metric
        matrix += 1e-13 * diagonal[:, None] * identity
        if sums.infer_power:
            limit = np.where(here.gradient[:, -1] < 0, *POWER_LIMITS)
            matrix[np.abs(batch.power) == limit, -1, -1] *= 1e12
        step = np.linalg.solve(matrix, here.gradient[:, :, None])[:, :, 0]
        promised = (step * here.gradient).sum(axis=1)

        power, total = batch.power, here.total
        if sums.infer_power:
            power = np.sign(power) * (np.abs(power) * np.exp(step[:, -1])).clip(*POWER_LIMITS)
            total = np.sign(total) * np.abs(total) ** (power / batch.power)[:, None]
        theta = batch.theta + step[:, :size].reshape(-1, length, width)
        trial = batch._replace(theta=theta, sign=batch.sign.copy(), power=power)
        slope = here.slope / power[:, None]
        ridge = (1e-2 * strength * np.minimum(damping, 100) / power**2)[:, None]
        terms = sums.rebalance(trial, slope / total, here.residual + slope, ridge)
        there = sums.linearise(trial, terms)

        better = there.loss < here.loss
        for kept, new in zip((*batch[:3], *here), (*trial[:3], *there), strict=True):
            kept[better] = new[better]
        # A small step shows convergence only if damping did not make it small.
        going = (promised > tolerance) | (better & (damping > 1e-6))
        going &= remaining > 1
        damping *= np.where(better, 0.1, 10.0)
        if not going.all():
            for final, part in zip(result, (*batch[:3], *here[:2]), strict=True):
                final[active] = part
            if not going.any():
                break
            active, damping, metric = active[going], damping[going], metric[going]
            sums, batch = sums.take(going), batch.take(going)
            here = Linearised(*(part[going] for part in here))
    return result


@np.errstate(all="ignore")
def random_starts(
    sums: Sums, sign: np.ndarray, power: np.ndarray, rng: np.random.Generator
) -> Batch:
    """A start for each row of signs and power."""
    ratio = (sums.y / sums.multiplier)[:, None]
    factor = sign[:, :, None] * sums.factor * np.sign(ratio)
    theta = touching_terms(sums.design, np.log(np.abs(ratio)) - sums.offset, factor, power, rng)
    return Batch.start(theta, sign, power)
