"""A regression's automatic choices. Each changes nothing unless the evidence is clear."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from scipy.special import betaln, fdtrc

from bayesda.data.table import Table
from bayesda.graph.arrays import thinned
from bayesda.models.bend import MOST_ROWS, Bend, bases_of, find_bend, in_company, span
from bayesda.models.dependence import IN_SEQUENCE, Pattern, Sharing, find_sharing, is_sorted
from bayesda.models.effects.curve.effect import CurvedRegression
from bayesda.models.effects.group_exponents import GroupExponents
from bayesda.models.noise import NOISE_FLOOR
from bayesda.models.regression import Linear, Regression
from bayesda.models.robust import bulk_misses, gross_rows, group_means
from bayesda.models.transform import boxcox

_MOST_IN_ORDER, _MOST_GROUPS = 50_000, 50
_FAR = 4.5  # In sizes of the miss that 70% are within.
_UNLIKELY, _MOST_DRIFT = 0.01, 0.12
_POWERS = np.arange(-12, 25) / 8  # Of the noise's Box-Cox scale.
_CLEAR, _AS_GOOD, _LEAD = 4.0, 1.0, 5.0  # In nats.
_TAILS = (8.0, 3.0)  # Each scale is judged under the degrees of freedom that suit it.
_ROWS_A_PARAMETER = 4
_SCALE_NOTES = {
    "linear": "The noise was taken as additive, because it does not grow with the response.",
    "boxcox": "The noise's scale is inferred, because it is neither relative nor additive.",
}


def choose(asked: Any, plain: Any, table: Table) -> tuple[Any, list[str]]:
    """Return `plain` with the choices made that `asked` leaves open, and a sentence on each.

    `plain` has the simplest answer to each, except that its `noise` may still be open.
    """
    is_open = asked.independent in ("auto", False)
    may_scale = asked.noise_scale == "auto" and plain.noise_scale == "log" and not plain.errors
    may_vary = asked.group_exponents == "auto" and plain.group
    if not (is_open or may_scale or may_vary or plain.noise == "auto"):
        return plain, []
    trial = _Trial(plain, table, is_open, presumed=not asked.independent)
    if may_vary and _exponents_differ(trial):
        trial = trial.changed(group_exponents=True)
    notes = []
    scale, gain = _best_scale(trial) if may_scale else ("log", 0.0)
    # Rows that share errors are less evidence of a scale, too.
    if gain and gain * (rescaled := trial.changed(noise_scale=scale)).weight > _CLEAR:
        trial = rescaled
        notes.append(_SCALE_NOTES[scale])
    spec = trial.spec
    if spec.noise == "auto":
        noise, blunders = (trial.curved or trial.problem).choose_noise(trial.weight)
        spec = replace(spec, noise=noise, blunders=spec.blunders or blunders)
        if noise == "student":
            notes.append("Student-t noise was chosen, because the residuals have heavy tails.")
    if sharing := trial.sharing:
        has_tails = spec.noise == "student" or spec.blunders
        if (weight := max(sharing.weight, _least_weight(trial, has_tails))) < 1:
            spec = replace(spec, independent=weight)
            notes.append(replace(sharing, weight=weight).sentence(len(table)))
    return spec, notes


def explains_bend(spec: Any, table: Table, bend: Bend) -> bool:
    """Return whether shared errors account for all that looks like a bend in a law's misses."""
    sharing = _Trial(spec, table, may_share=True, presumed=False).sharing
    if sharing is None or sharing.is_bent:
        return False
    # Along one sweep a drift could mimic any bend, but real drifts are rough and slight.
    return sharing.rows != IN_SEQUENCE or not (bend.is_smooth or bend.misfit > _MOST_DRIFT)


@dataclass
class _Trial:
    """A specification with some choices made, and the quick fit by which the rest are judged."""

    spec: Any
    table: Table
    may_share: bool
    presumed: bool

    def changed(self, **options: Any) -> _Trial:
        return replace(self, spec=replace(self.spec, **options))

    @cached_property
    def problem(self) -> Regression:
        """The bare law. No constraint may distort it, unless freeing it would cost a search."""
        spec = replace(self.spec, curve=False)
        is_freed = spec.noise == "auto" or getattr(spec, "size", 1) == 1
        return (spec.unconstrained() if is_freed else spec).bind(self.table)

    @cached_property
    def curved(self) -> CurvedRegression | None:
        return self.spec.bind(self.table) if self.spec.curve else None

    @cached_property
    def whole(self) -> Linear:
        """The rows in order, with a robust fit's misses for a target."""
        line = self.problem.linearise(np.arange(min(len(self.table), _MOST_IN_ORDER)))
        design = line.columns[:, :-1]
        return line._replace(columns=np.c_[design, bulk_misses(design, line.columns[:, -1])])

    @cached_property
    def sound(self) -> Linear:
        """The same, with blank rows in place of lone, gross misses."""
        columns = self.whole.columns.copy()
        misses = columns[:, -1]
        far = np.flatnonzero(np.abs(misses) > _FAR * np.quantile(np.abs(misses), 0.7))
        columns[far[~in_company(self.whole.places, misses, far)]] = 0
        return self.whole._replace(columns=columns)

    @cached_property
    def sharing(self) -> Sharing | None:
        return _sharing(self) if self.may_share else None

    @property
    def weight(self) -> float:
        return self.sharing.weight if self.sharing else self.problem.weight


def _least_weight(trial: _Trial, has_tails: bool) -> float:
    """A law that is not linear, or heavy tails, need some rows to hold their shape."""
    problem = trial.problem
    if problem.mean.is_linear and not has_tails:
        return 0.0
    least = _ROWS_A_PARAMETER * trial.whole.columns.shape[1] / len(trial.table)
    heights = np.zeros(1) if problem.mean.is_linear else problem.modes.heights
    if len(heights) > 1 and (lead := heights[0] - heights[1]) > _LEAD:
        # The weight suits the least certain parameter, so there is room to keep a clear mode.
        least = max(least, min(_LEAD / lead, 2 * trial.weight))
    return least


def _exponents_differ(trial: _Trial) -> bool:
    """Test each group's own slopes against the common ones, after allowing for a bend."""
    effect = trial.changed(group_exponents=True).problem.effects.get(GroupExponents.option)
    if not isinstance(effect, GroupExponents):
        return False
    line = trial.sound
    some = np.arange(len(line.positions))[thinned(len(line.positions), 5 * MOST_ROWS)]
    positions, columns = line.positions[some], line.columns[some]
    groups = len(np.unique(effect.groups.index[positions]))

    def differ(columns: np.ndarray) -> bool:
        left, used = effect.without_slopes(columns, positions)
        fits = [np.linalg.lstsq(c[:, :-1], c[:, -1], rcond=None) for c in (columns, left)]
        tight, loose = (
            np.sum((c[:, -1] - c[:, :-1] @ fit[0]) ** 2) + len(c) * NOISE_FLOOR**2
            for c, fit in zip((columns, left), fits, strict=True)
        )
        df, spare = used - effect.axes.shape[1], len(some) - groups - used - fits[1][2]
        return min(df, spare) > 0 and fdtrc(df, spare, (tight / loose - 1) * spare / df) < _UNLIKELY

    if not differ(columns):
        return False
    bend = find_bend(
        line.places[some], columns, lambda basis: effect.groups.decorrelate(basis, positions)
    )
    return not bend.curved or differ(bend.columns)


def _best_scale(trial: _Trial) -> tuple[str, float]:
    """Return the scale on which the misses are most alike, and its gain over the log in nats."""
    problem, line = trial.problem, trial.whole
    y = problem.completed.rows["y"] if problem.is_censored else problem.table.si(problem.response)
    y = y[line.positions]
    if problem.is_mixture or (y <= 0).any() or len(y) < 2 * line.columns.shape[1] + 6:
        return "log", 0.0
    if trial.curved:
        gain = trial.curved.additive_gain()
        return ("linear", gain) if gain > _CLEAR else ("log", 0.0)
    some = np.delete(np.arange(len(y)), gross_rows(line.columns[:, -1]))
    some = some[thinned(len(some), MOST_ROWS)]
    design, misses = line.columns[some, :-1], line.columns[some, -1]
    logs = np.log(y[some]) - np.log(y[some]).mean()
    squares = np.minimum(misses**2, 9 * misses.var())
    if misses.std() < 10 * NOISE_FLOOR or not _related(squares, logs - misses):
        return "log", 0.0
    spare = 1 - design.shape[1] / len(logs) - problem.rows_used(line.positions) / len(y)

    def fitted(power: float, nu: float = _TAILS[0]) -> tuple[float, np.ndarray, np.ndarray]:
        """Refit with both sides transformed; return the log likelihood, regression and level."""
        level, trust = logs - misses, 1 / np.hypot(1, misses / misses.std()) ** 2
        for _ in range(4):
            slopes = design * np.exp(power * level)[:, None]
            off = boxcox(logs, power) - boxcox(level, power)
            step = np.linalg.lstsq(slopes * trust[:, None], off * trust, rcond=1e-10)[0]
            level, off = level + np.clip(design @ step, -1, 1), off - slopes @ step
            variance = np.sum((trust * off) ** 2) / (trust @ trust)
            trust = np.sqrt((nu + 1) / (nu + off**2 / variance))
        constant = (nu + 1) * np.log(nu / (nu + 1)) - np.log(nu) - 2 * betaln(nu / 2, 0.5)
        height = (nu + 1) * np.log(trust).sum() + len(logs) / 2 * (constant - np.log(variance))
        return spare * (height + power * logs.sum()), np.column_stack([slopes, off]), level

    with np.errstate(all="ignore"):
        coarse = {power: max(fitted(power, nu)[0] for nu in _TAILS) for power in _POWERS[::4]}
        heights = CubicSpline(list(coarse), list(coarse.values()))(_POWERS)
    best = int(np.argmax(heights))
    if (gain := heights[best] - coarse[0.0]) <= _CLEAR:
        return "log", 0.0
    # A law that bends has misses of its own making, and they say nothing of the noise.
    _, columns, level = fitted(_POWERS[best])
    stretch = np.exp(_POWERS[best] * level)[:, None]

    def adjust(basis: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(y), basis.shape[1]))
        whole[some] = basis
        return stretch * (line.adjust(whole)[some] if len(y) <= MOST_ROWS else basis)

    if find_bend(line.places[some], columns, adjust).curved:
        return "log", 0.0
    return "linear" if coarse[1.0] > heights[best] - _AS_GOOD else "boxcox", gain


def _related(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether a correlation is two standard errors from none."""
    product = (first - first.mean()) @ (second - second.mean())
    return bool(product**2 > 4 * len(first) * first.var() * second.var())


def _sharing(trial: _Trial) -> Sharing | None:
    problem, line = trial.problem, trial.sound
    table, design, misses = (
        trial.table.take(line.positions),
        line.columns[:, :-1],
        line.columns[:, -1],
    )
    varied = [
        name for name in problem.mean.columns if name != problem.response and table.varies(name)
    ]
    repeats = Pattern("Rows at the same settings", settings := _codes(table, varied))
    if trial.curved:  # A curve takes up, and is uncertain by, whatever neighbours share.
        has_repeats = settings.max() < 0.9 * len(settings)
        if not has_repeats or len(scores := trial.curved.own_misses()) != len(table):
            return None
        return find_sharing(
            design, scores.clip(*np.quantile(scores, [0.02, 0.98])), [repeats], False
        )
    clusters = [repeats]
    for name in table.columns:
        is_label = name not in (*varied, problem.response, trial.spec.censored)
        is_label = is_label and _may_be_label(table, name)
        if is_label or (name in varied and len(varied) > 1):
            clusters.append(Pattern(f"Rows with the same {name}", _codes(table, [name]), is_label))

    def shapes() -> Iterator[np.ndarray]:
        yield line.adjust(line.places)
        yield from map(line.adjust, bases_of(line.places))

    in_sequence = not _sorted_by_response(problem, table, line.places)
    found = find_sharing(design, misses, clusters, in_sequence, shapes, trial.presumed)
    levels = len(problem.coords.get("group", ()))  # Each takes up a row.
    owns = [_own_slopes(line, each) for each in clusters if each.is_label and not levels]
    found = min(filter(None, [found, *owns]), key=lambda way: way.weight, default=None)
    return found and replace(found, weight=min(found.weight + levels / len(table), 1))


def _own_slopes(line: Linear, label: Pattern) -> Sharing | None:
    """Return the sharing that comes of a label's groups having exponents of their own."""
    index: Any = label.index
    if not 2 < (groups := index.max() + 1) <= _MOST_GROUPS:
        return None
    within = line.columns - group_means(line.columns, index, groups)[index]
    sizes = np.linalg.norm(line.columns[:, :-1], axis=0) + NOISE_FLOOR
    axes, strengths, _ = np.linalg.svd(within[:, :-1] / sizes, full_matrices=False)
    law = axes[:, strengths > 1e-6]
    misses = within[:, -1] - law @ (within[:, -1] @ law)
    parts = [(law[index == group], misses[index == group]) for group in range(groups)]
    along = np.concatenate([own @ span(slopes * (abs(slopes) > 1e-9)) for slopes, own in parts])
    df, spare = len(along) - law.shape[1], len(misses) - groups - len(along)
    if min(df, spare) < 1:
        return None
    noise = (misses @ misses - along @ along) / spare + NOISE_FLOOR**2
    if fdtrc(df, spare, along @ along / df / noise) > _UNLIKELY / 2:
        return None
    some = np.arange(len(index))[thinned(len(index), MOST_ROWS)]
    if find_bend(line.places[some], line.columns[some], lambda basis: basis).curved:
        return None
    # The scatter of the groups' pulls on the slopes gives the slopes' variance.
    variance = np.linalg.norm([own @ slopes for slopes, own in parts], 2) ** 2 / (1 - 1 / groups)
    rest = line.columns[:, -1] @ line.columns[:, -1] / variance
    weight = (line.columns.shape[1] - 1 + max(rest, 3)) / len(misses)
    return Sharing(label.rows, float(weight), is_bent=False) if weight < 0.9 else None


def _may_be_label(table: Table, name: str) -> bool:
    """Return whether a column holds text, or whole numbers with no unit, such as days or flags."""
    if table[name].dtype == object:
        return True
    return not (table.units[name].text or (table[name] % 1).any())


def _codes(table: Table, names: list[str]) -> np.ndarray:
    """Number the rows, so that those alike in some columns have one number."""
    codes = np.zeros(len(table), int)
    for name in names:
        own = pd.factorize(table[name], use_na_sentinel=False)[0]
        codes = pd.factorize(codes * (own.max() + 1) + own)[0]
    return codes


def _sorted_by_response(problem: Regression, table: Table, places: np.ndarray) -> bool:
    """Return whether the rows were sorted by the response, or by a column worked out from it."""
    names = [problem.response, *(n for n in table.numeric if n not in problem.mean.columns)]
    columns = [table.si(name) for name in dict.fromkeys(names) if not table.units[name].fault]
    keys = np.column_stack([np.log(c) if c.min() > 0 else c for c in columns])
    basis = span(np.column_stack([np.ones(len(keys)), places]))
    left = keys - basis @ (basis.T @ keys)
    return any(
        (own @ left[:, 0]) ** 2 > 0.99 * (own @ own) * (left[:, 0] @ left[:, 0])
        and is_sorted(key, key - own)
        for key, own in zip(keys.T, left.T, strict=True)
    )
