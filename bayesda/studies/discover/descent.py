"""Levenberg-Marquardt descent on many forms at once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesda.studies.discover.forms import LawForm, evaluate
from bayesda.studies.discover.measurements import Measurements

SMALLEST_SCALE = 1e-9  # Residuals below this are rounding, and must not decide between forms.
EXPONENT_SD = 2.0  # Prior scale of a fitted exponent or power.
_LEVEL_SD = 10.0
_TAILS = 4.0  # Degrees of freedom of the robust loss.


class Residuals(NamedTuple):
    """Residuals of a batch, with their weights, and each member's scale and loss."""

    residual: np.ndarray
    slope: np.ndarray  # The fall in the residual for a unit rise in the formula.
    weight: np.ndarray
    scale: np.ndarray
    loss: np.ndarray


class Loss:
    """How misses count: in proportion to the response or not, and with heavy tails or not.

    Relative misses are differences of ``asinh(y / knee)``. That is the log wherever the response
    keeps one sign, but a formula with the wrong sign still feels a pull.
    """

    def __init__(self, data: Measurements, relative: bool, robust: bool = False) -> None:
        self.data, self.relative, self.robust = data, relative, robust
        sizes = np.abs(data.y[data.y != 0])
        one_sign = data.y.min() > 0 or data.y.max() < 0
        self.knee = 0.02 * sizes.min() if one_sign else np.quantile(sizes, 0.02)
        self.target = np.arcsinh(data.y / self.knee) if relative else data.y
        each = -np.log(3 / 8) if robust else 0.5 * np.log(2 * np.pi) + 0.5
        #: What turns a loss into minus a log density of the response.
        self.offset = len(data) * each + 3 * robust
        self.offset += np.log(np.hypot(data.y, self.knee)).sum() if relative else 0

    def misses(self, total: np.ndarray) -> Residuals:
        """Compare each formula's values with the first rows of the response."""
        rows = total.shape[1]
        slope = weight = np.ones((len(total), 1))
        if self.relative:
            slope, total = (total * total + self.knee**2) ** -0.5, np.arcsinh(total / self.knee)
        residual = self.target[:rows] - total
        squares = residual * residual + SMALLEST_SCALE**2
        if not self.robust:
            variance = squares.sum(axis=1) / rows
            return Residuals(residual, slope, weight, variance**0.5, rows / 2 * np.log(variance))
        variance = 2.7 * np.exp(np.log(squares).sum(axis=1) / rows)
        for _ in range(2):
            weight = (_TAILS + 1) / (_TAILS + squares / variance[:, None])
            variance = (weight * squares).sum(axis=1) / weight.sum(axis=1)
        tails = (_TAILS + 1) / 2 * np.log1p(squares / (_TAILS * variance[:, None])).sum(axis=1)
        loss = rows / 2 * np.log(variance) + tails
        return Residuals(residual, slope, weight, variance**0.5, loss)


class Tangent(NamedTuple):
    """The Gauss-Newton picture of a batch, with residuals in units of their scale."""

    loss: np.ndarray
    scale: np.ndarray
    curvature: np.ndarray
    downhill: np.ndarray
    jacobian: np.ndarray
    residual: np.ndarray
    slope: np.ndarray


class Batch:
    """Forms that differ in their numbers and signs only, on the first rows of the data."""

    def __init__(self, forms: Sequence[LawForm], loss: Loss, rows: int | None = None) -> None:
        data, self.form, self.loss = loss.data, forms[0], loss
        self.numbers, self.signs = data.stack(forms, rows)
        self.owners, self.moves = data.directions(self.form)
        self.design = data.design[:, :rows]
        self.along = (self.moves @ self.design)[:, None]
        #: By node, how each parameter moves its numbers.
        self.lift = np.equal.outer(range(len(self.numbers)), self.owners)[..., None] * self.moves
        self.is_level = np.isin(self.owners, self.form.terms) & (self.moves[:, 0] != 0)
        self.precision = ~self.is_level / EXPONENT_SD**2
        self.ridge = np.diag(self.precision + self.is_level / _LEVEL_SD**2)

    def tangent(self, numbers: np.ndarray, members: np.ndarray | slice = slice(None)) -> Tangent:
        """Linearise some members about the given numbers."""
        values = evaluate(self.form, numbers, self.signs[:, members], self.design)
        misses = self.loss.misses(values.total)
        root = misses.weight**0.5 / misses.scale[:, None]
        residual, slope = root * misses.residual, root * misses.slope
        jacobian = ((values.pulls * slope)[self.owners] * self.along).swapaxes(0, 1)
        position = (numbers @ self.lift.swapaxes(1, 2)).sum(axis=0)
        curvature = jacobian @ jacobian.swapaxes(1, 2) + self.ridge
        downhill = (jacobian @ residual[..., None])[..., 0] - self.precision * position
        loss = misses.loss + (position * position) @ self.precision / 2
        loss[~(np.isfinite(loss) & (curvature.sum(axis=(1, 2)) < 1e100))] = np.inf
        return Tangent(loss, misses.scale, curvature, downhill, jacobian, residual, slope)

    def descend(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Move the numbers downhill, and return each member's loss and scale."""
        loss, scale, curvature, downhill, *_ = self.tangent(self.numbers)
        damping, eye = np.full(len(loss), 1e-5), np.eye(len(self.owners))
        active = np.flatnonzero(np.isfinite(loss))
        for step in range(steps):
            here = curvature[active]
            here = here + eye * (here * damping[active, None, None])
            move = np.linalg.solve(here, downhill[active, :, None])[..., 0]
            gain = (move * downhill[active]).sum(axis=1)
            # A member stops once it has arrived, or cannot catch the leader at its present pace.
            going = (gain > 0.02) & (loss[active] - (steps - step) * gain < loss.min() + 30)
            active, move = active[going], move[going]
            if not len(active):
                break
            numbers = self.numbers[:, active] + move @ self.lift
            trial = self.tangent(numbers, active)
            better = trial.loss < loss[active]
            damping[active] = np.maximum(damping[active] * np.where(better, 0.1, 20), 1e-12)
            kept = active[better]
            self.numbers[:, kept] = numbers[:, better]
            for old, new in zip((loss, scale, curvature, downhill), trial, strict=False):
                old[kept] = new[better]
        return loss, scale


@np.errstate(all="ignore")
def refit(
    forms: Sequence[LawForm], loss: Loss, rows: int | None = None, steps: int = 15
) -> list[LawForm]:
    """Fit forms to the first `rows` rows. Return those that can be evaluated, closest first."""
    alike = defaultdict(list)
    for form in forms:
        alike[form.kinds, form.parents, form.free.tobytes(), form.with_units].append(form)
    fitted = []
    for members in alike.values():
        batch = Batch(members, loss, rows)
        for index, (value, scale) in enumerate(zip(*batch.descend(steps), strict=True)):
            if np.isfinite(value):
                numbers = batch.numbers[:, index]
                fitted.append(replace(members[index], numbers=numbers, loss=value, scale=scale))
    return sorted(fitted, key=lambda form: form.loss)


def linearised(form: LawForm, loss: Loss, rows: int | None = None) -> Tangent:
    """Return one form's Gauss-Newton picture, without the axis of the batch."""
    batch = Batch([form], loss, rows)
    return Tangent(*(part[0] for part in batch.tangent(batch.numbers)))


def orthonormal(rows: np.ndarray) -> np.ndarray:
    """Return orthonormal rows with the same span, less directions that are lost in rounding."""
    length = np.linalg.norm(rows, axis=1)
    usable = np.isfinite(length) & (length > 1e-9)
    rows = rows[usable] / length[usable, None]
    values, vectors = np.linalg.eigh(rows @ rows.T)
    kept = values > 1e-11
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ rows
