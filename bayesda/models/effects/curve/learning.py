"""From a law's misses to a basis of curves, in which the curve is a linear Gaussian part."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import lapack, solve_triangular
from scipy.spatial import KDTree

from bayesda.graph.arrays import Arrays, as_arrays, cut
from bayesda.graph.blocks import run_blocks, slices
from bayesda.graph.optimise import Optimiser
from bayesda.graph.target import Target
from bayesda.models.bend import span
from bayesda.models.effects.curve.kernel import Kernel, Misses, Search
from bayesda.models.regression import Regression

_POWERS = (-1.0, -0.5, 0.0, 0.5, 1.0, 1.5)
_SEARCH_ROWS, _NEIGHBOURS = 320, 10
_MOST_MIXED = 12  # Mixing the directions takes a setting for each pair of Pi groups.
_CANDIDATES, _MOST_LANDMARKS, _MOST_CELLS = 1500, 1200, 19_200_000
# Few widths of the basis occur, so that other data can use the same graph.
_WIDTHS = (8, 16, 32, 48, 64, 96, 128, 192, 256, 320, 384, 512, 640, 800, 1000, 1200)
_LOSS = 0.002  # What a shorter basis may add to the squared error, over the noise's variance.
_ODD_ROWS = 0.3  # The nats a row that additive noise can gain from one noisy range alone.
_FAINT = 0.03  # A share of the noise's variance that the basis need not resolve.


@dataclass(frozen=True)
class Learnt:
    """A curve's saved inputs, and what it makes of the fitted rows."""

    inputs: Arrays
    basis: np.ndarray
    misses: Misses
    """With the variance of each row's noise in full."""
    aside: np.ndarray
    """A large variance for each row that the search set aside as wild; else 0."""
    additive_gain: float
    """The nats that additive noise would gain over relative."""

    def narrowed(self, width: int) -> Learnt:
        """Keep the leading curves only. The fitted noise then takes up the rest."""
        dropped = np.median(np.sum(self.basis[:, width:] ** 2, axis=1))
        inputs = {
            "curve_projection": self.inputs["curve_projection"][:, :width],
            "curve_absorbed": self.inputs["curve_absorbed"] + dropped,
        }
        return replace(self, inputs=self.inputs | as_arrays(inputs), basis=self.basis[:, :width])

    def pinned(self) -> Learnt:
        """Mark the directions of the weights that would do what the law's own parameters can."""
        weight = self.misses.variance[:, None] ** -0.5
        basis = weight * self.basis
        overlap, gram = basis.T @ span(weight * self.misses.law, 1e-6), basis.T @ basis
        copied = overlap.T @ np.linalg.solve(gram + np.diag(1 + 1e-12 * gram.diagonal()), overlap)
        shares, moves = np.linalg.eigh(copied)
        directions = np.linalg.qr(overlap @ moves[:, shares > 0.9])[0]
        return replace(self, inputs=self.inputs | as_arrays({"curve_pinned": directions}))


def expand(place: np.ndarray, inputs: Arrays) -> np.ndarray:
    """Return the basis at some values of the standardised Pi groups."""
    kernel = Kernel(inputs["curve_turns"], inputs["curve_variances"])
    landmarks, projection = inputs["curve_landmarks"], inputs["curve_projection"]
    parts = run_blocks(lambda b: kernel(place[b], landmarks) @ projection, slices(len(place), 1024))
    return np.vstack([projection[:0], *parts])


def learn(law: Regression, place: np.ndarray) -> Learnt:
    """Learn the curve that a law without one needs, given its rows' standardised Pi groups."""
    choices, level = _misses(law, place)
    # Rows at one setting count once, so that their shared error is not taken for a shape.
    keys = pd.DataFrame(np.column_stack([place, level, choices[0].group]).round(8))
    setting = keys.groupby(list(keys), sort=False).ngroup().to_numpy()
    first = np.unique(setting, return_index=True)[1]

    def merged(misses: Misses) -> Misses:
        medians = pd.DataFrame(np.c_[misses.value, misses.variance]).groupby(setting).median()
        return replace(misses[first], value=medians[0].to_numpy(), variance=medians[1].to_numpy())

    order = _telling_order(place[first])
    some = order[: _SEARCH_ROWS if len(choices) == 1 else _SEARCH_ROWS // 2]
    trials = [Search(merged(misses)[some]).climb() for misses in choices]
    best = int(np.argmax([trial.evidence for trial in trials]))
    misses, settings, search = choices[best], merged(choices[best]), trials[best]
    if len(search.misses) < min(len(order), _SEARCH_ROWS):
        search = Search(settings[order[:_SEARCH_ROWS]]).climb(search)
    if 1 < place.shape[1] <= _MOST_MIXED:
        mixed = Search(search.misses, mixed=True).climb(search)
        search = max(search, mixed, key=lambda found: found.evidence)
    y = law.completed.rows["y"][first[order[: len(search.misses)]]]
    gain = _additive_gain(search, y) if law.noise.scale == "log" and y.min() > 0 else 0.0
    if len(order) > _SEARCH_ROWS:
        most, steps = (900 if place.shape[1] < 5 else 560, 6) if len(order) < 3000 else (1000, 15)
        search = Search(settings[order[:most]], bool(search.mixing.any())).climb(search, steps)

    kernel = search.hedged(pairs=8 if len(order) <= _SEARCH_ROWS else 2)
    noise = search.noise * settings.variance
    landmarks, projection = _project(kernel, settings.place, noise, len(place))
    inputs = {
        "curve_turns": kernel.turns,
        "curve_variances": kernel.variances,
        "curve_landmarks": landmarks,
        "curve_projection": projection,
    }
    basis = expand(place, inputs)
    unresolved = kernel.variances.sum() - np.einsum("ij,ij->i", basis, basis)
    absorbed = max(np.median(unresolved) - _FAINT * search.noise, 0)  # The fitted noise has this.
    overfit = search.freedom / max(len(order) - search.freedom, search.freedom)
    doubt = 1.5 * overfit * search.scale**2 / np.mean(1 / search.doubt)
    inputs |= as_arrays(
        {"curve_overfit": overfit, "curve_doubt": doubt, "curve_absorbed": absorbed}
    )
    aside = np.zeros(len(order))
    aside[order[: len(search.misses)]] = search.aside * search.scale**2
    misses = replace(misses, variance=noise[setting] + absorbed)
    return Learnt(inputs, basis, misses, aside[setting], gain)


def _additive_gain(search: Search, y: np.ndarray) -> float:
    """Search again with additive noise, if the smaller responses are clearly missed by more."""
    logs, sizes = np.log(y) - np.log(y).mean(), np.log(np.abs(search.left_out) + 1e-12)
    if logs @ sizes >= -2 * np.linalg.norm(logs) * sizes.std():
        return 0.0
    misses = replace(search.misses, variance=np.exp(-2 * logs).clip(1e-6, 1e6))
    gain = Search(misses, bool(search.mixing.any())).climb().evidence - search.evidence
    return gain - _ODD_ROWS * len(y)


@np.errstate(all="ignore")
def _misses(law: Regression, place: np.ndarray) -> tuple[list[Misses], np.ndarray]:
    """Return the misses at the law's best mode, for each Box-Cox power in doubt; and its level."""
    target, each = Target(law.completed), np.arange(len(place))
    many = [name for effect in law.effects.values() for name in effect.many]
    near, best = Optimiser(target, each, many), cut(law.modes.variables, slice(1))
    own = np.broadcast_to(near.outputs(best, "claim_")[0][0].argmax(axis=0), len(place))
    theta = target.unconstrain({name: best[name] for name in best if name not in many})
    moved = target.constrain(theta + 1e-6 * np.vstack([0 * theta, near.axes]))[0]
    levels = near.outputs(moved, "level_")[0]
    levels = np.broadcast_to(levels, (*levels.shape[:2], len(place)))[:, own, each]
    slopes = np.nan_to_num(levels[1:] - levels[0]).T / 1e-6
    group, values = law.rows.get("group_index", 0 * each), cut(moved, slice(1))

    def output(name: str, power: float) -> np.ndarray:
        found = near.outputs(values | {"boxcox_lambda": np.array([power])}, name)[0][0]
        return np.broadcast_to(found, (len(found), len(place)))[own, each]

    def at(power: float) -> Misses:
        value, variance = output("miss_", power if law.mean.is_transformed else 0), 1.0 + 0 * each
        if law.noise.scale == "linear":
            value = np.log1p(value / output("gain_", power))
        if not law.mean.is_transformed:
            variance = np.abs(law.completed.rows["y"] / law.inputs["size"]) ** (-2 * power)
        # A response of the wrong sign says nothing of the logarithm of the curve.
        variance = np.where(np.isfinite(value), variance, np.inf).clip(1e-6, 1e6)
        value, variance = np.where(np.isfinite(value), value, 0), variance / _typical(variance)
        return Misses(place, value, slopes, variance, group)

    fixed = 1.0 if law.noise.scale == "linear" else 0.0
    powers = _POWERS if "boxcox_lambda" in target.graph.free else (fixed,)
    return [at(power) for power in powers], levels[0]


def _typical(variance: np.ndarray) -> float:
    return float(np.exp(np.log(variance).mean()))


def _spread_out(place: np.ndarray, most: int) -> np.ndarray:
    """Return a row from each cell of the finest grid that leaves at most `most`, shuffled."""
    rng = np.random.default_rng(0)
    rows, width = rng.permutation(len(place)), 1e-3
    while len(rows) > most:
        cells = np.floor(place[rows] / width + rng.random(place.shape[1])).astype(int)
        codes = cells @ rng.integers(2**40, size=place.shape[1])
        rows, width = rows[~pd.Index(codes).duplicated()], 1.15 * width
    return rows


def _telling_order(place: np.ndarray) -> np.ndarray:
    """Order rows so that any first few show both the broad shape and the fine detail.

    Rows from all over the data alternate with those of small neighbourhoods.
    """
    broad = _spread_out(place, _CANDIDATES)
    if len(place) <= _SEARCH_ROWS:
        return broad
    close = KDTree(place).query(place[broad[: len(broad) // _NEIGHBOURS]], _NEIGHBOURS)[1].ravel()
    mixed = np.column_stack([broad[: len(close)], close]).ravel()
    return pd.unique(np.concatenate([mixed, np.arange(len(place))]))


def _project(
    kernel: Kernel, place: np.ndarray, noise: np.ndarray, total: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return landmark settings, and the map from covariances with them to the basis.

    A pivoted Cholesky factor picks the landmarks, and skips settings that earlier ones determine.
    The basis is the leading principal components of the curves through them. Where the `total` of
    rows repeats the settings, it stops short of what only their shared errors could show.
    """
    rows, most = _spread_out(place, _CANDIDATES), np.clip(_MOST_CELLS // total, 64, _WIDTHS[-1])
    weight = noise[rows] ** -0.5 * np.linspace(1, 0.99, len(rows))  # No ties between pivots.
    signal = kernel(place[rows], place[rows]) * np.outer(weight, weight)
    share, rounding = len(rows) / len(place), 1e-12 * signal.max()
    factor, pivots, rank, _ = lapack.dpstrf(signal.T, max(_FAINT * share, rounding), lower=True)
    rank = int(np.clip(rank, 1, min(_MOST_LANDMARKS, 2 * most)))
    factor, chosen = np.tril(factor[:, :rank]), pivots[:rank] - 1
    strengths, axes = np.linalg.eigh(factor.T @ factor)
    least = share * min(_FAINT * (total / len(place)) ** 2, 0.5) + rounding
    full = strengths.clip(0) / share
    losses = np.cumsum(full**2 / (1 + full)) / len(place)  # Of leaving out the faintest.
    used = int(np.clip(np.sum((strengths > least) & (losses > _LOSS)), 1, most))
    axes = axes[:, ::-1][:, :used]
    axes = axes * np.sign(np.cos(np.arange(rank)) @ axes)  # Rounding must not flip a sign.
    projection = solve_triangular(factor[:rank].T, axes) * weight[chosen, None]
    spare = min(width for width in _WIDTHS if width >= used) - used
    return place[rows[chosen]], np.pad(projection, ((0, 0), (0, spare)))
