"""Hamiltonian Monte Carlo for regressions with many parameters, on a batch of short chains.

Gauss-Newton's picture of the posterior gives coordinates in which it is nearly standard normal,
whatever the size of the noise. That normal part of the motion is an exact rotation, so the steps
need only correct what is left, and are few however many parameters there are.
"""

from __future__ import annotations

import numpy as np

from bayesda.graph.arrays import cut
from bayesda.graph.target import Target
from bayesda.inference.draws import MIN_ESS, Draws, diagnose
from bayesda.inference.frame import Following, find_frame

_WALKERS, _WARM_UP, _LEAST_DRAWS, _ROUGH_MOVES = 40, 15, 2000, 20
_ACCEPTED, _MOST_STEPS, _TAILS = 0.85, 16, 3.0
_ATTEMPTS, _MOST_WORK = 5, 2000  # After this many gradients, a run is not lengthened.


class _Walkers:
    """Chains that step together, with the log density and its gradient where each stands."""

    def __init__(self, frame: Following, number: int, rng: np.random.Generator) -> None:
        self.frame, self.rng, self.step, self.work = frame, rng, 0.7, 0
        self.points = 0.7 * rng.standard_normal((number, frame.size))
        for _ in range(10):  # One that started where the law is undefined might never leave.
            self.height, self.gradient = frame.evaluate(self.points)
            if not (lost := np.isinf(self.height)).any():
                break
            self.points[lost] /= 2
        self.middle, self.spread = np.zeros(1), np.eye(len(frame.noise))

    def warm_up(self) -> None:
        """Tune the step, and the `middle` and `spread` of the offers for the noise."""
        seen = []
        for turn in range(_WARM_UP):
            self.step *= np.exp(3 * (self.move() - _ACCEPTED) / np.sqrt(turn + 1))
            self.step = min(self.step, np.pi / 2)
            seen.append(self.points[:, self.frame.noise])
            if turn > 2:
                recent = np.vstack(seen[turn // 2 :])
                self.middle = np.median(recent, axis=0)
                self.spread = np.linalg.cholesky(np.cov(recent.T) + 0.1 * np.eye(recent.shape[1]))

    def move(self) -> float:
        """Take each about a quarter turn, and return the share of them that are accepted."""
        steps = min(int(np.ceil(np.pi / 2 / self.step)), _MOST_STEPS)
        self.work += steps
        if self.rng.random() < steps / 3:
            self._redraw_noise()
        angle = min(np.pi / 2 / steps, self.step) * self.rng.uniform(
            0.6, 1.2, (len(self.points), 1)
        )
        points, gradient, cos, sin = self.points, self.gradient, np.cos(angle), np.sin(angle)
        speed = self.rng.standard_normal(points.shape)
        before = self.height - np.sum(speed**2, axis=1) / 2
        for _ in range(steps):
            speed += sin / 2 * (gradient + points)
            points, speed = points * cos + speed * sin, speed * cos - points * sin
            height, gradient = self.frame.evaluate(points)
            speed += sin / 2 * (gradient + points)
        return self._offer(points, height, gradient, height - np.sum(speed**2, axis=1) / 2 - before)

    def _redraw_noise(self) -> None:
        """Offer Student-t draws of the noise's parameters, whose long tails can trap a rotation."""
        points, noise = self.points.copy(), self.frame.noise
        old = np.linalg.solve(self.spread, (points[:, noise] - self.middle).T).T
        new = self.rng.standard_t(_TAILS, old.shape)
        points[:, noise] = self.middle + new @ self.spread.T
        height, gradient = self.frame.evaluate(points)
        odds = (_TAILS + 1) / 2 * np.log((_TAILS + new**2) / (_TAILS + old**2)).sum(axis=1)
        self._offer(points, height, gradient, height - self.height + odds)

    def _offer(
        self, points: np.ndarray, height: np.ndarray, gradient: np.ndarray, gain: np.ndarray
    ) -> float:
        moved = gain > -self.rng.exponential(size=len(gain))
        self.points[moved], self.height[moved] = points[moved], height[moved]
        self.gradient[moved] = gradient[moved]
        return float(np.nan_to_num(np.exp(np.minimum(gain, 0))).mean())


@np.errstate(all="ignore")
def sample_hamiltonian(
    target: Target, draws: int, chains: int, rng: np.random.Generator, attempts: int = _ATTEMPTS
) -> Draws:
    """Draw from a regression's posterior, for longer and longer until the diagnostics pass.

    Each chain that is returned is several short ones end to end. With no `attempts`, one short run
    gives rough draws, which repeat.
    """
    frame, each = find_frame(target, rng), -(-_WALKERS // chains)
    walkers = _Walkers(frame, each * chains, rng)
    walkers.warm_up()
    length = -(-max(draws, _LEAST_DRAWS // chains) // each)
    length = length if attempts else _ROUGH_MOVES
    kept = np.empty((each * chains, length, target.size))
    for attempt in range(max(attempts, 1)):
        done = length // 2 if attempt else 0  # Every other draw stays, from twice as many moves.
        kept[:, :done] = kept[:, length % 2 + 1 :: 2][:, :done]
        for turn in range(done, length):
            for _ in range(2**attempt):
                walkers.move()
            kept[:, turn] = frame.theta(walkers.points)
        values = target.constrain(kept.reshape(-1, target.size))[0]
        checked = diagnose(values.values(), chains)
        is_hopeless = checked.ess * 2 ** (_ATTEMPTS - attempt) < MIN_ESS
        if checked.passed or is_hopeless or walkers.work > _MOST_WORK:
            break
    wanted = np.arange(chains * draws) * length * each // draws
    return Draws(cut(values, wanted), chains, "hamiltonian", checked.passed)
