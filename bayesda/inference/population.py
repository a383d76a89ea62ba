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

from bayesda.inference.batch import Target
from bayesda.inference.draws import Draws, diagnose
from bayesda.inference.peaks import find_peaks
from bayesda.inference.proposal import Proposal, fit_proposal

_PILOT = 800
_CLOSE = 0.55  # The importance-sampling efficiency above which a proposal needs no help.
_STEPS = (1.0, 0.7, 0.4, 0.15)
_ATTEMPTS = 3
_LEAST_DRAWS = 4000  # Fewer would leave the diagnostics unable to tell good from bad.


@dataclass(frozen=True)
class _Particles:
    """Points in whitened coordinates, with the posterior's log density at each."""

    points: np.ndarray
    heights: np.ndarray

    def __getitem__(self, index: np.ndarray) -> _Particles:
        return _Particles(self.points[index], self.heights[index])

    def log_weights(self, proposal: Proposal) -> np.ndarray:
        return self.heights - proposal.log_density(self.points)


def sample_population(target: Target, draws: int, chains: int, rng: np.random.Generator) -> Draws:
    """Draw from the posterior, working harder until the diagnostics pass or attempts run out."""
    sampler = _Sampler(target, rng)
    keep_every = -(-_LEAST_DRAWS // (draws * chains))
    length = draws * keep_every
    proposal, efficiency = sampler.adapt(sampler.first_proposal, None)
    for attempt in range(_ATTEMPTS):
        particles, log_evidence = sampler.run_chains(proposal, efficiency, length, chains, attempt)
        values = target.constrain(sampler.theta(particles.points))[0]
        checked = diagnose(values.values(), chains)
        # Leave a margin, since derived variables can mix a little worse than the free ones.
        if (checked.passed and checked.ess > 800 and checked.r_hat < 1.007) or (
            attempt == _ATTEMPTS - 1
        ):
            break
        proposal, efficiency = sampler.adapt(proposal, particles)
    values = {name: value[::keep_every] for name, value in values.items()}
    return Draws(values, chains, "population", checked.passed, log_evidence)


class _Sampler:
    """Works in coordinates whitened at the heaviest peak, however ill-conditioned that is."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target, self.rng = target, rng
        peaks = find_peaks(target, rng)
        self.origin, self.frame = peaks[0].centre, peaks[0].factor
        self.log_volume = np.linalg.slogdet(self.frame)[1]
        self.peaks = [np.linalg.solve(self.frame, peak.centre - self.origin) for peak in peaks]
        self.first_proposal = Proposal(
            softmax([peak.log_mass for peak in peaks]) + 0.03,
            np.array(self.peaks),
            np.array([np.linalg.solve(self.frame, peak.factor) for peak in peaks]),
        )

    def theta(self, points: np.ndarray) -> np.ndarray:
        return self.origin + points @ self.frame.T

    def evaluate(self, points: np.ndarray) -> _Particles:
        return _Particles(points, self.target.log_density(self.theta(points)) + self.log_volume)

    def pilot(self, proposal: Proposal) -> tuple[_Particles, float]:
        """Try a proposal; return its sample and its importance-sampling efficiency."""
        sample = self.evaluate(proposal.sample(_PILOT, self.rng))
        return sample, _efficiency(sample.log_weights(proposal))

    def adapt(self, proposal: Proposal, particles: _Particles | None) -> tuple[Proposal, float]:
        """Alternate sweeps of a population with refits of the mixture, while that helps."""
        size = self.target.size
        count = min(1000 + 120 * size, 3000)
        retry = particles is not None
        if particles is None:
            sample, efficiency = self.pilot(proposal)
            if efficiency > _CLOSE:
                return proposal, efficiency
            # Capped weights keep the population diverse; the sweeps remove their bias.
            log_weights = sample.log_weights(proposal)
            finite = np.sort(log_weights[np.isfinite(log_weights)])
            if not len(finite):
                return proposal, efficiency
            weights = softmax(np.minimum(log_weights, finite[-min(len(finite), 20)]))
            particles = sample[self.rng.choice(_PILOT, count, p=weights)]
        else:
            particles = particles[self.rng.permutation(len(particles.points))[:count]]
        best, stalled = 0.0, 0
        for stage in range(10):
            visited = []
            for _ in range(2 if stage == 0 and not retry else 3):
                particles = self.sweep(particles, proposal)
                visited.append(particles.points)
            components = min(8, 3 + 2 * stage + 4 * retry, max(2, count // (25 * size)))
            proposal = fit_proposal(np.vstack(visited[-3::2]), components, self.rng, self.peaks)
            efficiency = self.pilot(proposal)[1]
            stalled = stalled + 1 if efficiency < 1.15 * best else 0
            best = max(best, efficiency)
            if (efficiency > _CLOSE - 0.1 * stage and efficiency > 0.25) or stalled == 3:
                break
        return proposal, efficiency

    def sweep(self, particles: _Particles, proposal: Proposal) -> _Particles:
        """Give each particle one Metropolis step, of a size chosen at random."""
        steps = self.rng.choice(_STEPS, len(particles.points))
        moved = self.evaluate(proposal.move(particles.points, steps, self.rng))
        with np.errstate(invalid="ignore"):
            gain = moved.log_weights(proposal) - particles.log_weights(proposal)
        accept = gain > -self.rng.exponential(size=len(steps))
        return _Particles(
            np.where(accept[:, None], moved.points, particles.points),
            np.where(accept, moved.heights, particles.heights),
        )

    def run_chains(
        self, proposal: Proposal, efficiency: float, length: int, chains: int, attempt: int
    ) -> tuple[_Particles, float]:
        """Run the chains under a frozen proposal; return their draws and the log evidence."""
        close = efficiency > _CLOSE and not attempt
        thin = 1 if close else min(int(np.ceil(0.8 / efficiency)), 8) * (1 + attempt)
        kept, log_weights = [], []
        for _ in range(chains):
            sample = self.evaluate(proposal.sample(length * thin, self.rng))
            log_weights.append(sample.log_weights(proposal))
            kept.append(sample[_metropolis(log_weights[-1], self.rng)[thin - 1 :: thin]])
        particles = _Particles(
            np.vstack([chain.points for chain in kept]),
            np.concatenate([chain.heights for chain in kept]),
        )
        for _ in range(0 if close else max(thin - 1, 1) + 2 * attempt):
            particles = self.sweep(particles, proposal)
        return particles, float(logsumexp(log_weights) - np.log(np.size(log_weights)))


def _efficiency(log_weights: np.ndarray) -> float:
    if not np.isfinite(log_weights).any():
        return 1 / len(log_weights)
    return float(1 / (len(log_weights) * (softmax(log_weights) ** 2).sum()))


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
