"""The population sampler, for non-conjugate models of modest size.

It starts from the posterior's peaks and adapts a Student-t mixture on a population of particles.
It then freezes the mixture and runs independence Metropolis chains, whose proposals are evaluated
in one batch and also give the evidence by importance sampling. Local sweeps follow where the
mixture fits loosely. A rejected proposal repeats the draw before it, so that R-hat and ESS see
duplicates for what they are.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from bayesda.errors import BayesdaError
from bayesda.graph.target import Target
from bayesda.inference.draws import Draws, diagnose
from bayesda.inference.moving import efficiency, resampled
from bayesda.inference.peaks import find_peaks, probes_around, starting_points
from bayesda.inference.proposal import Proposal, fit_proposal
from bayesda.inference.standins import PROBES, stand_in

_PILOT = 1000
_CLOSE = 0.55  # The importance-sampling efficiency above which a proposal needs no help.
# Where no weight is over w times the mean, an independence chain's ESS is at least 1 / (2w - 1) of
# its length for every quantity. The diagnostics, which cost as much as the draws, are then spared.
_BOUNDED = 3.0
_STEPS = (1.0, 0.7, 0.5, 0.3, 0.15)
_STAGES, _ROUGH_STAGES, _SWEEPS = 12, 5, 3
_STAND_INS, _RENEW_EVERY, _FAITHFUL = 1500, 4, 0.7
_RENEWED = 0.25  # The part of the population that each stage recruits from a fresh sample.
_SETTLED = 0.02  # Adaptation ends when a stage widens the population by less than this an axis.
_LEAST_DRAWS = 4000  # Fewer would leave the diagnostics unable to tell good from bad.


@dataclass(frozen=True)
class _Particles:
    """Points in whitened coordinates, with the posterior's log density at each."""

    points: np.ndarray
    heights: np.ndarray

    def __getitem__(self, index: np.ndarray | slice) -> _Particles:
        return _Particles(self.points[index], self.heights[index])

    def __add__(self, other: _Particles) -> _Particles:
        return _Particles(
            np.vstack([self.points, other.points]), np.r_[self.heights, other.heights]
        )

    def __len__(self) -> int:
        return len(self.heights)


def sample_population(
    target: Target, draws: int, chains: int, rng: np.random.Generator, attempts: int
) -> Draws:
    """Draw from the posterior, working harder until the diagnostics pass or attempts run out.

    With no `attempts`, one short run gives rough draws.
    """
    sampler = _Sampler(target, rng)
    keep_every = -(-_LEAST_DRAWS // (draws * chains))
    length = draws * keep_every
    for attempt in range(max(attempts, 1)):
        if attempt or sampler.efficiency < _CLOSE:
            sampler.adapt(_STAGES if attempts else _ROUGH_STAGES)
        particles, log_evidence = sampler.run_chains(length, chains, attempt, 6 if attempts else 3)
        is_bounded = softmax(sampler.log_weights).max() * len(sampler.sample) < _BOUNDED
        if sampler.target is not target:
            particles, log_ratios = sampler.corrected(particles)
            log_evidence += logsumexp(log_ratios) - np.log(len(log_ratios))
            is_bounded = False
        values = target.constrain(sampler.theta(particles.points))[0]
        if passed := is_bounded:
            break
        passed = (checked := diagnose(values.values(), chains)).passed
        # Leave a margin, since derived variables can mix a little worse than the free ones.
        if checked.ess > 600 and checked.r_hat < 1.008:
            break
    values = {name: value[::keep_every] for name, value in values.items()}
    return Draws(values, chains, "population", bool(passed), float(log_evidence))


class _Sampler:
    """Works in coordinates whitened at the heaviest peak, however ill-conditioned that is.

    On a long table, `target` has only some rows, which stand in for those of the `whole`.
    """

    def __init__(self, whole: Target, rng: np.random.Generator) -> None:
        self.whole = self.target = target = whole
        self.rng, starts = rng, starting_points(whole, rng)
        self.rows = _STAND_INS
        if self.is_long:
            target = stand_in(whole, probes_around(whole, starts, PROBES, rng), self.rows)
        self.target, peaks = target, find_peaks(target, starts)
        self.origin, self.frame = peaks[0].centre, peaks[0].factor
        self.log_volume = np.linalg.slogdet(self.frame)[1]
        self.peaks = np.array([np.linalg.solve(self.frame, p.centre - self.origin) for p in peaks])
        self.proposal = Proposal(
            softmax([peak.log_mass for peak in peaks]) + 0.03,
            self.peaks,
            np.array([np.linalg.solve(self.frame, peak.factor) for peak in peaks]),
        )
        self.count = min(800 + 100 * target.size, 2400) // 2
        self.warmth = 1 / (1 + 2 / np.sqrt(target.size))
        self.cold = self.warm = _Particles(np.empty((0, target.size)), np.empty(0))
        self.stage = 0
        self.propose(_PILOT)

    @property
    def is_long(self) -> bool:
        is_regression = "miss_0" in self.whole.graph.outputs
        return is_regression and len(self.whole.condensed[1]) > 8 * self.rows

    def renew_rows(self, particles: _Particles) -> None:
        """Fit the rows that stand in to where some particles are."""
        probes = self.theta(self.rng.choice(particles.points, PROBES))
        self.target = stand_in(self.whole, probes, self.rows) if self.is_long else self.whole
        if len(self.cold):
            self.cold, self.warm = self.evaluate(self.cold.points), self.evaluate(self.warm.points)

    def corrected(self, particles: _Particles) -> tuple[_Particles, np.ndarray]:
        """Resample draws in place by what all the rows say; also return their log weights."""
        points, places = np.unique(particles.points, axis=0, return_inverse=True)
        heights = self.whole.log_density(self.theta(points))[places] + self.log_volume
        log_ratios = heights - particles.heights
        if efficiency(log_ratios) < _FAITHFUL:
            self.rows *= 2
        return particles[resampled(log_ratios, self.rng)], log_ratios

    def theta(self, points: np.ndarray) -> np.ndarray:
        return self.origin + points @ self.frame.T

    def evaluate(self, points: np.ndarray) -> _Particles:
        return _Particles(points, self.target.log_density(self.theta(points)) + self.log_volume)

    def propose(self, count: int) -> None:
        """Take an importance sample from the proposal, and note its efficiency."""
        self.sample = self.evaluate(self.proposal.sample(count, self.rng))
        self.log_weights = self.sample.heights - self.proposal.log_density(self.sample.points)
        self.efficiency = efficiency(self.log_weights)

    def recruit(self, population: _Particles, coolness: float) -> _Particles:
        """Renew part of a population from the last sample, favouring what the proposal misses."""
        finite = np.flatnonzero(np.isfinite(self.log_weights))
        if not len(finite):
            raise BayesdaError(
                "The population sampler found no valid parameters near the best fit. Loosen the "
                "priors, simplify the model, or use sampler='nuts'."
            )
        log_weights = self.log_weights[finite] - (1 - coolness) * self.sample.heights[finite]
        # The first recruits should be diverse. Later ones lean towards the heaviest weights.
        weights, rank = softmax(log_weights) ** 1.5, 5 if len(population) else 30
        weights = np.minimum(weights, np.sort(weights)[-min(len(finite), rank)]) + 1e-300
        kept = self.rng.permutation(len(population))[: int((1 - _RENEWED) * self.count)]
        new = self.rng.choice(finite, self.count - len(kept), p=weights / weights.sum())
        return population[kept] + self.sample[new]

    def adapt(self, stages: int) -> None:
        """Alternate sweeps of a population with refits of the mixture, until it stops spreading.

        Half of the population follows a flattened posterior, and so explores the thin, curved
        tails in which a chain would otherwise stick.
        """
        size, volume = self.target.size, -np.inf
        coolness = np.repeat([1.0, self.warmth], self.count)
        for stage in range(stages):
            particles = self.recruit(self.cold, 1.0) + self.recruit(self.warm, self.warmth)
            visited = []
            for _ in range(_SWEEPS):
                particles = self.sweep(particles, coolness)
                visited.append(particles.points)
            self.cold, self.warm = particles[: self.count], particles[self.count :]
            self.stage += 1
            components = min(3 * self.stage, max(len(particles) // (16 * size), 4), 16)
            fitted = np.vstack(visited[-2:])
            self.proposal = fit_proposal(fitted, self.frame, self.peaks, components, self.rng)
            if self.target is not self.whole and stage % _RENEW_EVERY == 0:
                self.renew_rows(particles)
            self.propose(_PILOT)
            last, volume = volume, _log_volume(particles.points)
            if volume - last < _SETTLED * size and self.efficiency > _CLOSE / (1 + self.stage / 4):
                break

    def sweep(self, particles: _Particles, coolness: np.ndarray | float = 1.0) -> _Particles:
        """Give each particle one Metropolis step on the posterior to the power `coolness`."""
        steps = self.rng.choice(_STEPS, len(particles))
        points, ratio = self.proposal.move(particles.points, steps, self.rng)
        moved = self.evaluate(points)
        with np.errstate(invalid="ignore"):
            gain = coolness * (moved.heights - particles.heights) + ratio
        accept = gain > -self.rng.exponential(size=len(steps))
        return _Particles(
            np.where(accept[:, None], moved.points, particles.points),
            np.where(accept, moved.heights, particles.heights),
        )

    def run_chains(
        self, length: int, chains: int, attempt: int, most: int
    ) -> tuple[_Particles, float]:
        """Run the chains under the frozen proposal; return their draws and the log evidence."""
        close = self.efficiency > _CLOSE and not self.stage
        thin = 1 if close else min(int(np.ceil(1.1 / self.efficiency)), most) + attempt
        self.propose(chains * length * thin)
        each = np.arange(len(self.sample)).reshape(chains, -1)
        held = [own[_metropolis(self.log_weights[own], self.rng)[thin - 1 :: thin]] for own in each]
        particles = self.sample[np.concatenate(held)]
        for _ in range(thin // 3 + max(attempt - 1, 0)):
            particles = self.sweep(particles)
        return particles, float(logsumexp(self.log_weights) - np.log(len(self.sample)))


def _log_volume(points: np.ndarray) -> float:
    return np.linalg.slogdet(np.atleast_2d(np.cov(points.T)))[1] / 2


def _metropolis(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the proposal that an independence chain holds after each step.

    The chain starts at a proposal drawn by weight, which is already close to the posterior.
    """
    current = int(np.argmax(log_weights + rng.gumbel(size=len(log_weights))))
    levels = log_weights.tolist()
    offers = (log_weights + rng.exponential(size=len(levels))).tolist()
    held = []
    for index, offer in enumerate(offers):
        if offer > levels[current]:
            current = index
        held.append(current)
    return np.array(held)
