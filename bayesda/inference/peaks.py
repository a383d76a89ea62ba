"""Climb from a model's starting points to the posterior's peaks, and measure their shapes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesda.errors import BayesdaError
from bayesda.graph.arrays import count, cut, thinned
from bayesda.graph.target import Target

type LogDensity = Callable[[np.ndarray], np.ndarray]

_NEAR, _FAR = 0.7, 2.5  # Differences this many standard deviations wide smooth over Laplace kinks.
_LINE = 2.0 ** np.arange(-8, 3)
_IRRELEVANT = 12.0  # Peaks with this many nats less mass than the best are dropped.


@dataclass(frozen=True)
class Peak:
    """A local maximum, near which the posterior resembles ``centre + factor @ normal``."""

    centre: np.ndarray
    factor: np.ndarray
    height: float

    @property
    def log_mass(self) -> float:
        """The Laplace approximation of the peak's mass, up to a constant."""
        return self.height + np.linalg.slogdet(self.factor)[1]


def starting_points(target: Target, rng: np.random.Generator) -> np.ndarray:
    """Return the model's starts at which the posterior density is positive, best first."""
    starts = np.array([target.start(point) for point in target.problem.starts(rng)])
    heights = target.log_density(starts)
    if not np.isfinite(heights).any():
        raise BayesdaError(
            "The model gives these data zero probability at every starting point. Check that the "
            "priors' parameters are valid, and that they and any signs allow the observed values."
        )
    return starts[np.argsort(-heights)[: np.isfinite(heights).sum()]]


def find_peaks(target: Target, starts: np.ndarray) -> list[Peak]:
    """Return the distinct peaks that hold some of the posterior, heaviest first."""
    found = [climb(target, start) for start in starts]
    found.sort(key=lambda peak: -peak.log_mass)
    peaks = found[:1]
    for peak in found[1:]:
        gaps = [np.linalg.solve(other.factor, peak.centre - other.centre) for other in peaks]
        if peak.log_mass > peaks[0].log_mass - _IRRELEVANT and min(g @ g for g in gaps) > 4:
            peaks.append(peak)
    return peaks


def probes_around(
    target: Target, starts: np.ndarray, number: int, rng: np.random.Generator
) -> np.ndarray:
    """Return points scattered about some starts, somewhat more widely than the posterior is."""
    shape = (number // len(starts), target.size)
    return np.vstack(
        [s + _FAR * rng.standard_normal(shape) @ _first_factor(target, s).T for s in starts]
    )


def rescale(density: LogDensity, centre: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Stretch each column of `axes` to the step over which the log density bends by about one."""
    lengths, too_long = np.ones(len(centre)), np.full(len(centre), np.inf)
    for _ in range(14):
        steps = (axes * lengths).T
        heights = density(np.vstack([centre, centre + steps, centre - steps]))
        bend = np.abs(2 * heights[0] - heights[1:].reshape(2, -1).sum(axis=0))
        settled = (bend > 0.25) & (bend < 4) | (bend <= 0.25) & (too_long < 2 * lengths)
        if settled.all():
            break
        too_long = np.where(bend >= 4, lengths, too_long)
        change = np.clip(1 / np.sqrt(bend + 1e-12), np.where(np.isfinite(bend), 0.01, 0.2), 30)
        longer = np.minimum(lengths * change, np.sqrt(lengths * too_long))
        lengths = np.where(settled, lengths, longer)
    return axes * lengths


def _first_factor(target: Target, centre: np.ndarray) -> np.ndarray:
    """Return axes that follow the rows' scores, which show ridges exactly even beside kinks."""
    axes = rescale(target.log_density, centre, 0.05 * np.eye(len(centre)))
    values, rows = (
        target.constrain(centre + 1e-4 * np.vstack([axes.T, -axes.T]))[0],
        target.problem.rows,
    )
    up, down = np.hsplit(target.pointwise(values, cut(rows, thinned(count(rows), 1000))), 2)
    with np.errstate(invalid="ignore"):
        scores = np.nan_to_num(up - down, posinf=0, neginf=0)
    turn = np.linalg.svd(np.linalg.qr(scores, mode="r"))[2]
    return rescale(target.log_density, centre, axes @ turn.T)


def climb(target: Target, centre: np.ndarray) -> Peak:
    """Run Newton's method, with differences taken in the posterior's own current scale."""
    density = target.log_density
    factor, height = _first_factor(target, centre), density(centre[None])[0]
    stalled = 0
    for _ in range(40):
        if (measured := _measure(density, Peak(centre, factor, height), _NEAR)) is None:
            factor = factor * 0.4
            continue
        factor, step, changes = measured
        trials = centre + _LINE[:, None] * step
        heights = density(trials)
        gain = heights.max() - height
        if gain > 0:
            centre, height = trials[heights.argmax()], heights.max()
        stalled = stalled + 1 if gain < 0.25 and changes.min() > -2 else 0
        if stalled and (stalled > 2 or np.abs(changes).max() < 1.5):
            break
    # The shape as seen from afar is the better guide to where the mass lies.
    for _ in range(3):
        if (measured := _measure(density, Peak(centre, factor, height), _FAR)) is None:
            break
        factor = measured[0]
        if np.abs(measured[2]).max() < 0.5:
            break
    return Peak(centre, factor, height)


def _measure(
    density: LogDensity, peak: Peak, reach: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return a better factor, the Newton step and the log changes in curvature.

    Differences span `reach` standard deviations. The result is None if they leave the support.
    """
    size = len(peak.centre)
    first, second = np.triu_indices(size, 1)
    stencil = np.vstack([np.eye(size), (np.eye(size)[first] + np.eye(size)[second]) / np.sqrt(2)])
    offsets = reach * stencil @ peak.factor.T
    up, down = density(peak.centre + np.vstack([offsets, -offsets])).reshape(2, -1)
    bend = (2 * peak.height - up - down) / reach**2
    if not np.isfinite(bend).all():
        return None
    curvature = np.diag(bend[:size])
    curvature[second, first] = bend[size:] - (bend[first] + bend[second]) / 2
    strengths, axes = np.linalg.eigh(curvature)
    strengths = np.clip(np.abs(strengths), *((0.04, 1e8) if reach < _FAR else (0.25, 4.0)))
    change = axes / np.sqrt(strengths)
    factor, slope = peak.factor @ change, change.T @ (up - down)[:size] / (2 * reach)
    return factor, factor @ slope, np.log(strengths)
