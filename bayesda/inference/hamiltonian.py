"""Hamiltonian Monte Carlo for regressions with many parameters, on a batch of short chains.

Gauss-Newton's picture of the posterior gives coordinates in which it is nearly standard normal,
whatever the size of the noise. That normal part of the motion is an exact rotation, so the steps
need only correct what is left, and are few however many parameters there are.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize

from bayesda.graph.arrays import cut
from bayesda.graph.quadratic import Quadratic
from bayesda.graph.target import Target
from bayesda.inference.draws import MIN_ESS, Draws, diagnose

_WALKERS, _WARM_UP, _LEAST_DRAWS = 40, 15, 2000
_ROUNDS, _PROBES, _LONGEST_MOVE = 25, 12, 1.5
_ACCEPTED, _MOST_STEPS, _TAILS = 0.85, 16, 3.0


class _Frame:
    """Maps standard normal coordinates to `theta`: the mean's first, and then the noise's.

    As the noise narrows, the mean's parameters narrow and shift as they would in a linear model.
    """

    def __init__(self, target: Target, centre: np.ndarray, around: np.ndarray) -> None:
        self.target, self.centre, self.picture = target, centre, Quadratic(target, centre, around)
        self.is_noise, self.split = self.picture.is_noise, np.sum(~self.picture.is_noise)
        self.noise_axes = np.eye(self.is_noise.sum()) / np.sqrt(len(target.problem.table))
        self.pull = self.picture.prior_slope @ self.picture.axes

    def _parts(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return `theta`, the sharpness, each axis's width, and the log sharpness's gradient.

        Sharpness is the noise's precision over that at the centre.
        """
        moves, share = points[:, self.split :] @ self.noise_axes.T, self.picture.prior_share
        parts = self.picture.noise_share * np.exp(2 * moves)
        sharpness = 1 / (
            parts.sum(axis=1, keepdims=True) + max(1 - self.picture.noise_share.sum(), 0)
        )
        widths = (share + sharpness * (1 - share)) ** -0.5
        along = widths * (points[:, : self.split] + widths * (1 - sharpness) * self.pull)
        theta = np.tile(self.centre, (len(points), 1))
        theta[:, self.is_noise] += moves
        theta[:, ~self.is_noise] += along @ self.picture.axes.T
        return theta, sharpness, widths, -2 * parts * sharpness

    def theta(self, points: np.ndarray) -> np.ndarray:
        return self._parts(points)[0]

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log density of some points, and its gradient."""
        theta, sharpness, widths, sharpening = self._parts(points)
        height, slope = self.target.log_density_and_slope(theta)
        along = slope[:, ~self.is_noise] @ self.picture.axes
        # The derivatives of the log widths, and of the place along each axis, by log sharpness.
        narrowing = -sharpness * (1 - self.picture.prior_share) * widths**2 / 2
        shift = widths**2 * self.pull * (2 * narrowing * (1 - sharpness) - sharpness)
        change = np.sum(
            along * (narrowing * widths * points[:, : self.split] + shift) + narrowing, 1
        )
        of_noise = slope[:, self.is_noise] + change[:, None] * sharpening
        gradient = np.hstack([along * widths, of_noise @ self.noise_axes])
        height = height + np.log(widths).sum(axis=1)
        valid = np.isfinite(height + gradient.sum(axis=1))
        return np.where(valid, height, -np.inf), np.where(valid[:, None], gradient, 0)

    def best_offset(self, probes: np.ndarray) -> np.ndarray:
        """Return the move of some points that most raises their mean log density."""

        def cost(offset: np.ndarray) -> tuple[float, np.ndarray]:
            height, gradient = self.evaluate(probes + offset)
            return -np.maximum(height, -1e15).mean(), -gradient.mean(axis=0)

        reach = np.r_[np.full(self.split, np.inf), _LONGEST_MOVE / self.noise_axes.diagonal()]
        options = {"maxfun": 20, "gtol": 0.05, "ftol": 0}
        bounds = np.c_[-reach, reach]
        return minimize(cost, 0 * probes[0], jac=True, bounds=bounds, options=options).x

    def measure_noise(self, probes: np.ndarray) -> None:
        """Scale the noise's coordinates by the curvature of the mean log density."""
        slopes = [
            self.evaluate(probes + step)[1] - self.evaluate(probes - step)[1]
            for step in np.eye(len(self.centre))[self.split :]
        ]
        bend = -np.mean(slopes, axis=1)[:, self.split :] / 2
        strengths, axes = np.linalg.eigh((bend + bend.T) / 2)
        least = (self.noise_axes[0, 0] / 2) ** 2
        self.noise_axes = self.noise_axes @ axes / np.sqrt(strengths.clip(least))


def _find_frame(target: Target, rng: np.random.Generator) -> _Frame:
    """Alternate Gauss-Newton's picture with the best centre under it, until the noise settles.

    The noise starts wide and narrows gradually, so a bend is followed before any row is let go.
    """
    centre = target.start(target.problem.starts(rng)[0])
    around, normal = centre[None], rng.standard_normal((_PROBES // 2, target.size))
    for turn in range(_ROUNDS):
        frame = _Frame(target, centre, around)
        probes = np.vstack([normal, -normal]) * (np.arange(target.size) < frame.split)
        if not turn and not np.isfinite(frame.evaluate(probes)[0]).all():
            probes *= 0
        offset = frame.best_offset(probes)
        centre, around = frame.theta(offset[None])[0], frame.theta(probes + offset)
        change = (centre - frame.centre)[frame.is_noise] @ frame.picture.noise_share
        if turn and abs(change) < 0.1:
            break
    frame.centre, frame.pull = centre, frame.picture.prior_slope_at(centre) @ frame.picture.axes
    frame.measure_noise(probes)
    return frame


class _Walkers:
    """Chains that step together, with the log density and its gradient where each stands."""

    def __init__(self, frame: _Frame, number: int, rng: np.random.Generator) -> None:
        self.frame, self.rng, self.step = frame, rng, 0.7
        self.points = 0.7 * rng.standard_normal((number, len(frame.centre)))
        for _ in range(10):  # One that started where the law is undefined might never leave.
            self.height, self.gradient = frame.evaluate(self.points)
            if not (lost := np.isinf(self.height)).any():
                break
            self.points[lost] /= 2
        self.middle, self.spread = np.zeros(1), np.eye(len(frame.noise_axes))

    def warm_up(self) -> None:
        """Tune the step, and the `middle` and `spread` of the offers for the noise."""
        seen = []
        for turn in range(_WARM_UP):
            self.step *= np.exp(3 * (self.move() - _ACCEPTED) / np.sqrt(turn + 1))
            self.step = min(self.step, np.pi / 2)
            seen.append(self.points[:, self.frame.split :].copy())
            if turn > 2:
                recent = np.vstack(seen[turn // 2 :])
                self.middle = np.median(recent, axis=0)
                self.spread = np.linalg.cholesky(np.cov(recent.T) + 0.1 * np.eye(recent.shape[1]))

    def move(self) -> float:
        """Take each about a quarter turn, and return the share of them that are accepted."""
        steps = min(int(np.ceil(np.pi / 2 / self.step)), _MOST_STEPS)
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
        points, noise = self.points.copy(), slice(self.frame.split, None)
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
    target: Target, draws: int, chains: int, rng: np.random.Generator, attempts: int = 3
) -> Draws:
    """Draw from a regression's posterior, for twice as long until the diagnostics pass.

    Each chain that is returned is several short ones end to end.
    """
    frame, each = _find_frame(target, rng), -(-_WALKERS // chains)
    walkers = _Walkers(frame, each * chains, rng)
    walkers.warm_up()
    length, visited = -(-max(draws, _LEAST_DRAWS // chains) // each), list[np.ndarray]()
    for thin in 2 ** np.arange(attempts):
        while len(visited) < length * thin:
            walkers.move()
            visited.append(walkers.points.copy())
        kept = np.stack(visited[thin - 1 :: thin], axis=1).reshape(-1, target.size)
        values = target.constrain(frame.theta(kept))[0]
        checked = diagnose(values.values(), chains)
        if checked.passed or checked.ess * 2**attempts < MIN_ESS * thin:  # Or it is hopeless.
            break
    wanted = np.arange(chains * draws) * length * each // draws
    return Draws(cut(values, wanted), chains, "hamiltonian", checked.passed)
