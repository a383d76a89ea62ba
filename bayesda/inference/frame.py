"""Coordinates in which a regression's posterior is nearly standard normal."""

from __future__ import annotations

import numpy as np
from scipy.interpolate import PchipInterpolator, PPoly
from scipy.optimize import minimize
from scipy.special import ndtri, softmax

from bayesda.graph.quadratic import Quadratic
from bayesda.graph.target import Target

_ROUNDS, _RECENTRINGS, _PROBES, _LONGEST_MOVE = 25, 2, 12, 1.5
_MOST_KNOTS, _NEGLIGIBLE, _FAR = 12, 7.0, 40.0


class Frame:
    """Maps standard normal coordinates to `theta`: the mean's first, and then the noise's.

    As the noise narrows, the mean's parameters narrow and shift as they would in a linear model.
    """

    def __init__(self, target: Target, centre: np.ndarray, around: np.ndarray) -> None:
        self.target, self.centre, self.picture = target, centre, Quadratic(target, centre, around)
        self.is_noise, self.split = self.picture.is_noise, np.sum(~self.picture.is_noise)
        self.noise_axes = np.eye(self.is_noise.sum()) / np.sqrt(len(target.problem.table))
        self.pull = self.picture.prior_slope @ self.picture.axes
        self.informed = 1 - self.picture.prior_share  # The data's precision along each axis.

    def _parts(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return `theta`, the sharpness, each axis's width, and the log sharpness's gradient.

        Sharpness is the noise's precision over that at the centre.
        """
        moves, share = points[:, self.split :] @ self.noise_axes.T, self.picture.prior_share
        parts = self.picture.noise_share * np.exp(2 * moves)
        sharpness = 1 / (
            parts.sum(axis=1, keepdims=True) + max(1 - self.picture.noise_share.sum(), 0)
        )
        widths = (share + sharpness * self.informed) ** -0.5
        along = widths * (points[:, : self.split] + widths * (1 - sharpness) * self.pull)
        theta = np.tile(self.centre, (len(points), 1))
        theta[:, self.is_noise] += moves
        theta[:, ~self.is_noise] += along @ self.picture.axes.T
        return theta, sharpness, widths, -2 * parts * sharpness

    def theta(self, points: np.ndarray) -> np.ndarray:
        """Return the unconstrained parameters at some points."""
        return self._parts(points)[0]

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log density of some points, and its gradient."""
        theta, sharpness, widths, sharpening = self._parts(points)
        height, slope = self.target.log_density_and_slope(theta)
        along = slope[:, ~self.is_noise] @ self.picture.axes
        # The derivatives of the log widths, and of the place along each axis, by log sharpness.
        narrowing = -sharpness * self.informed * widths**2 / 2
        shift = widths**2 * self.pull * (2 * narrowing * (1 - sharpness) - sharpness)
        change = np.sum(
            along * (narrowing * widths * points[:, : self.split] + shift) + narrowing, 1
        )
        of_noise = slope[:, self.is_noise] + change[:, None] * sharpening
        gradient = np.hstack([along * widths, of_noise @ self.noise_axes])
        return _checked(height + np.log(widths).sum(axis=1), gradient)

    def best_offset(self, probes: np.ndarray) -> np.ndarray:
        """Return the move of some points that most raises their mean log density."""

        def cost(offset: np.ndarray) -> tuple[float, np.ndarray]:
            height, gradient = self.evaluate(probes + offset)
            return -np.maximum(height, -1e15).mean(), -gradient.mean(axis=0)

        reach = np.r_[np.full(self.split, np.inf), _LONGEST_MOVE / self.noise_axes.diagonal()]
        options = {"maxfun": 20, "gtol": 0.05, "ftol": 0}
        bounds = np.c_[-reach, reach]
        return minimize(cost, 0 * probes[0], jac=True, bounds=bounds, options=options).x

    def measure(self, probes: np.ndarray) -> None:
        """Scale the coordinates by the curvature of the mean log density.

        Unless the noise is normal, the picture's weights overstate what the data tell of the mean.
        """
        along, share = probes[:, : self.split], self.picture.prior_share
        excess = -self.evaluate(probes)[1][:, : self.split] - share * along
        gain = np.sum(excess * along * self.informed) / np.sum((along * self.informed) ** 2)
        self.informed = self.informed * np.clip(np.nan_to_num(gain, nan=1), 0.2, 2)
        steps = np.zeros((len(self.noise_axes), len(self.centre)))
        steps[:, self.split :] = np.eye(len(steps))
        slopes = [self.evaluate(probes + s)[1] - self.evaluate(probes - s)[1] for s in steps]
        bend = -np.mean(slopes, axis=1)[:, self.split :] / 2
        least, apart = (self.noise_axes[0, 0] / 2) ** 2, self.picture.is_scatter[self.is_noise]
        change, rest = np.diag(bend.diagonal().clip(4 * least) ** -0.5), np.ix_(~apart, ~apart)
        strengths, axes = np.linalg.eigh((bend + bend.T)[rest] / 2)
        change[rest] = axes / np.sqrt(strengths.clip(least))
        self.noise_axes = self.noise_axes @ change


def find_frame(target: Target, rng: np.random.Generator) -> Following:
    """Alternate Gauss-Newton's picture with the best centre under it, until the noise settles.

    The noise starts wide and narrows gradually, so a bend is followed before any row is let go.
    """
    centre = target.start(target.problem.starts(rng)[0])
    around, normal = centre[None], rng.standard_normal((_PROBES // 2, target.size))
    for turn in range(_ROUNDS):
        frame = Frame(target, centre, around)
        probes = np.vstack([normal, -normal]) * (np.arange(target.size) < frame.split)
        if not turn and not np.isfinite(frame.evaluate(probes)[0]).all():
            probes *= 0
        offset = frame.best_offset(probes)
        centre, around = frame.theta(offset[None])[0], frame.theta(probes + offset)
        change = (centre - frame.centre)[frame.is_noise] @ frame.picture.noise_share
        if turn and abs(change) < 0.1:
            break
    frame.centre, frame.pull = centre, frame.picture.prior_slope_at(centre) @ frame.picture.axes
    frame.measure(probes)
    following = Following(frame, rng)
    for _ in range(_RECENTRINGS if following.paths else 0):
        centre = following.theta(0 * probes[:1])[0]
        if np.abs(centre - frame.centre)[frame.picture.is_scatter].max() < 0.3:
            break
        frame = Frame(target, centre, following.theta(probes))
        frame.measure(probes)
        following = Following(frame, rng)
    return following


class Following:
    """A `Frame` whose other coordinates follow each scatter between groups.

    The scatter's own coordinate becomes a normal quantile. The others shift and narrow with it, as
    some probes found them to, which takes the funnel out of a posterior with few or weak groups.
    """

    def __init__(self, frame: Frame, rng: np.random.Generator) -> None:
        self.frame, self.size = frame, len(frame.centre)
        self.scatters = frame.split + np.flatnonzero(frame.picture.is_scatter[frame.is_noise])
        self.noise = np.setdiff1d(np.arange(frame.split, self.size), self.scatters)
        signs = rng.choice([-1.0, 1.0], (_PROBES, self.size))
        signs[:, self.scatters] = 0
        self._signs = np.vstack([signs, -signs])
        self.paths = [self._path(scatter) for scatter in self.scatters]

    def _probe(
        self, centre: np.ndarray, widths: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the log mass around a point, and each coordinate's slope and curvature there."""
        height, gradient = self.frame.evaluate(centre + widths * self._signs)
        gradient *= widths * np.abs(self._signs)
        stiffness = np.maximum(-np.mean(gradient * self._signs, axis=0), 0.1)
        return height.mean() + np.log(widths).sum(), gradient.mean(axis=0), stiffness

    def _path(self, scatter: int) -> PchipInterpolator:
        """Return every coordinate's shift and log width, by one scatter's normal quantile."""
        top, usual_pull, usual = self._probe(np.zeros(self.size), np.ones(self.size))
        knots = {0.0: (0.0, np.zeros(2 * self.size))}
        for step in (-1.0, 1.0):
            centre, widths, last = np.zeros(self.size), np.ones(self.size), 0.0
            for _ in range(_MOST_KNOTS):
                centre[scatter] += step
                for _ in range(2):
                    mass, pull, stiffness = self._probe(centre, widths)
                    centre += widths * (pull - usual_pull) / np.maximum(stiffness, 1)
                    widths /= np.sqrt(np.clip(stiffness / usual, 0.5, 4))
                mass = max(mass - top, last - 2 * _NEGLIGIBLE)
                knots[centre[scatter]] = mass, np.r_[centre, np.log(widths)]
                if mass < -_NEGLIGIBLE:
                    break
                step, last = step * (1.6 if abs(mass - last) < 1 else 1), mass
        places = sorted(knots)
        masses, moves = (np.array([knots[place][i] for place in places]) for i in (0, 1))
        fine = np.linspace(places[0], places[-1], 2000)
        shares = softmax(PchipInterpolator(places, masses)(fine))
        quantiles = np.linspace(-3, 3, 9)
        at = np.interp(quantiles, ndtri(np.cumsum(shares) - shares / 2), fine)
        moves = PchipInterpolator(places, moves)(at)
        ends = moves[[0, -1]]  # Further out, only the scatter itself moves.
        ends[:, scatter] += (at[[0, -1]] - at[[1, -2]]) * _FAR / (quantiles[1] - quantiles[0])
        quantiles = np.r_[quantiles[0] - _FAR, quantiles, quantiles[-1] + _FAR]
        return PchipInterpolator(quantiles, np.vstack([ends[0], moves, ends[1]]), extrapolate=False)

    def _placed(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the points in the frame, how far each lies from its centre, and the log widths."""
        moves = sum(path(points[:, j]) for j, path in zip(self.scatters, self.paths, strict=True))
        shifts, log_widths = np.hsplit(moves, 2)
        away = np.exp(log_widths) * points
        away[:, self.scatters] = 0
        return shifts + away, away, log_widths

    def theta(self, points: np.ndarray) -> np.ndarray:
        """Return the unconstrained parameters at some points."""
        return self.frame.theta(self._placed(points)[0] if self.paths else points)

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log density of some points, and its gradient."""
        if not self.paths:
            return self.frame.evaluate(points)
        placed, away, log_widths = self._placed(points)
        height, slope = self.frame.evaluate(placed)
        gradient, by_move = slope * np.exp(log_widths), np.hstack([slope, slope * away + 1])
        height += log_widths.sum(axis=1)
        for j, path in zip(self.scatters, self.paths, strict=True):
            rates = path(points[:, j], 1)
            bend = PPoly.construct_fast(path.c[:, :, j].copy(), path.x)(points[:, j], 2)
            gradient[:, j] = np.einsum("ij,ij->i", by_move, rates) + bend / rates[:, j]
            height += np.log(rates[:, j])
        return _checked(height, gradient)


def _checked(height: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    valid = np.isfinite(height + gradient.sum(axis=1))
    return np.where(valid, height, -np.inf), np.where(valid[:, None], gradient, 0)
