"""How probable a fitted form is, and whether its residuals hold a pattern."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations_with_replacement
from math import comb, lgamma

import numpy as np

from bayesda.studies.discover import descent
from bayesda.studies.discover.descent import EXPONENT_SD, Batch, Loss, orthonormal, refit
from bayesda.studies.discover.forms import BRACKET, EXP, LOG, OUTERS, TERM, TOP, Evaluated, LawForm
from bayesda.studies.discover.lattice import SimpleNumber, held, product_cost, simple_constant
from bayesda.studies.discover.measurements import Measurements, waves

Z_99 = 2.5758
# Prior costs in nats, model-labelled.
_TERM_COST, _UNIT_COST, _FREE_COST, _POLE_COST = 1.0, 1.0, 1.5, 6.0
_NUMBER_COST = 2.5  # What a reader is charged for each arbitrary number.
_BROAD_SCALE = 2.5  # Of the Cauchy prior on the log of a term's typical size.
WORTH = 40  # A formula may be one nat longer for each 1/40 that it takes off its log scatter.
_MOST_CANCELLING = 8.0  # The sizes of the terms of a sum over its own, if they are arbitrary.
_MOST_PATTERNS = 60
_PATTERN_COST = 3.0  # Prior cost, in nats, of the truth being the form plus a correction.
# Prior variance of a pattern's size, in squared standard errors.
_STRENGTHS = 10.0 ** np.arange(0.5, 8, 0.5)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A form that has been fitted to every row, and weighed."""

    form: LawForm
    score: float  # Minus the log of its unnormalised posterior probability.
    length: float  # Its cost in nats, with arbitrary numbers counted in.
    spread: np.ndarray  # Its flattened numbers are uncertain by ``spread @ z``.
    named: dict[int, SimpleNumber]  # The terms whose coefficient is probably a simple constant.
    has_units: bool  # Whether some coefficient carries a unit.
    pole: int | None  # A factor that is infinite just beyond the data.

    def merit(self, worth: float = WORTH) -> float:
        """Return its length plus `worth` nats for each unit of its log scatter. Lowest is best."""
        return worth * np.log(self.form.scale) + self.length


def prior_cost(data: Measurements, form: LawForm) -> float:
    """Return minus the log prior probability of a form, apart from its fitted numbers."""
    given, lacking = np.where(form.free, 0, form.numbers).tolist(), data.shortfall(form).any(axis=1)
    cost = _FREE_COST * (len(data.directions(form)[0]) - form.free[form.terms, 0].sum())
    for node, (power, *exponents) in enumerate(given):
        if form.kinds[node] != TERM:
            cost += OUTERS[form.kinds[node]].cost + (0 if power == 1 else _spelling((power,)))
            continue
        among = data.scales if form.parents[node] == TOP else data.groups
        mass = data.products.log_mass + _UNIT_COST if lacking[node] else among.log_mass
        mass = max(mass, 0) if form.open[node].any() else mass
        cost += _TERM_COST + _spelling(tuple(exponents)) + mass
    return cost


@lru_cache(maxsize=10_000)
def _spelling(exponents: tuple[float, ...]) -> float:
    return float(product_cost(np.array(exponents)))


def rough_score(data: Measurements, form: LawForm) -> float:
    """Return a score that is quick to compute, for forms that were fitted to the same rows."""
    ones = (np.abs(data.log_coefficients(form)[form.terms]) < 0.06).sum() if form.simple else 0
    numbers = len(data.directions(form)[0]) - ones
    return form.loss + prior_cost(data, form) + _NUMBER_COST * numbers


@np.errstate(all="ignore")
def weigh(form: LawForm, loss: Loss) -> Candidate | None:
    """Weigh a form that is fitted to every row. None if it is undefined somewhere, or no law."""
    data, batch = loss.data, Batch([form], loss)
    count = len(batch.owners)
    spare = len(data) - count
    values, curvature = data.values(form), batch.tangent(batch.numbers).curvature[0]
    if spare < min(3, count) or not (np.isfinite(curvature).all() and _sound(data, form, values)):
        return None

    # Scaling first keeps the inverse accurate when the noise is tiny and some columns constant.
    norm = np.sqrt(curvature.diagonal())
    sizes, axes = np.linalg.eigh(curvature / np.outer(norm, norm))
    sizes = sizes.clip(1e-14)
    root = axes / np.sqrt(sizes) / norm[:, None] * np.sqrt(len(data) / spare)
    spread = batch.lift.swapaxes(1, 2) @ root
    levels = np.linalg.pinv(curvature[batch.is_level][:, batch.is_level], 1e-16, hermitian=True)
    if len(form.terms) > 1 and levels.diagonal().max() > 0.5:
        return None  # A term is idle, or could be traded for another.

    # A law's coefficients tend to be all simple or all arbitrary.
    shares = (0.15, 0.85) if len(form.terms) > 1 else (0.5,)
    ways = [_coefficient_prior(data, form, values, spread[:, 0], share) for share in shares]
    prior = np.logaddexp.reduce([density for density, _ in ways]) - np.log(len(ways))
    named = max(ways, key=lambda way: way[0])[1]
    exponents = count - batch.is_level.sum()
    occam = 0.5 * np.log(sizes).sum() + np.log(norm).sum() + exponents * np.log(EXPONENT_SD)
    occam -= prior + 0.5 * (count - exponents) * np.log(2 * np.pi)
    # The noise level is integrated out, as it can be exactly in a linear model.
    few_rows = 0.5 * count * np.log(2 / len(data)) - lgamma(spare / 2)
    pole = _pole(data, form, values, named)
    cost = prior_cost(data, form) + (0 if pole is None else _POLE_COST)
    score = form.loss + loss.offset + max(occam, -len(form.terms)) + few_rows + cost
    tied = form.open.sum() - exponents  # Exponents that the units derive from the fitted ones.
    length = cost + _NUMBER_COST * (count - len(named)) + _TERM_COST * tied
    has_units = bool(data.shortfall(form).any())
    return Candidate(form, score, length, spread.reshape(-1, count), named, has_units, pole)


def _sound(data: Measurements, form: LawForm, values: Evaluated) -> bool:
    """Whether the form is defined, no terms nearly cancel, and the data show each function."""
    if not data.computable(form.numbers[:, 1:]).all():
        return False
    for parent in (TOP, *form.factors):
        terms = np.vstack([values.nodes[term] for term in form.children(parent)])
        total = terms.sum(axis=0)
        one = parent != TOP and form.kinds[parent] == BRACKET
        most = _MOST_CANCELLING if form.open[form.children(parent)].any() else 300
        if np.median((one + np.abs(terms).sum(axis=0)) / (np.abs(one + total) + 1e-300)) > most:
            return False
        if terms.std(axis=1).sum() > _MOST_CANCELLING * total.std() + 1e-9 * np.abs(total).max():
            return False
        if parent == TOP:
            continue
        kind, power, base = form.kinds[parent], form.numbers[parent, 0], values.bases[parent]
        if (base.min() < 0 and power % 1) or (power < 0 and base.min() < 1e-99 < base.max()):
            return False
        if not power or np.ptp(base) < 1e-9 * np.abs(base).max():
            return False
        # The sine of a huge or few-valued group would be a free number for each batch of rows.
        distinct = 1 + (np.diff(np.sort(total[:500])) > 1e-4 * np.ptp(total)).sum()
        if kind != BRACKET and distinct < 4 + (np.ptp(total) if OUTERS[kind].repeats else 0):
            return False
        # Where its argument is always small or always large, a function is a plainer one.
        sizes, large = np.abs(total), 100 if OUTERS[kind].repeats else 5
        if kind not in (BRACKET, EXP, LOG) and (sizes.max() < 0.2 or sizes.min() > large):
            return False
    return True


def _pole(data: Measurements, form: LawForm, values: Evaluated, named: dict) -> int | None:
    """A divisor with an arbitrary coefficient that vanishes on rows a little further out."""
    further = np.vstack([data.design[0, :300], 1.6 * data.design[1:, :300]])
    for node in form.factors:
        if form.numbers[node, 0] < 0 and not named.keys() >= set(form.children(node)):
            beyond = data.values(form, 300, further).bases[node]
            if (beyond * values.bases[node][0, 0] < 0).any():
                return node
    return None


def _coefficient_prior(
    data: Measurements, form: LawForm, values: Evaluated, spread: np.ndarray, share: float
) -> tuple[float, dict[int, SimpleNumber]]:
    """The log prior density of the levels, averaged over their uncertainty, and their names.

    A `share` of a pure number's prior lies on simple constants. One is named if it is probable and
    lies in the 99% interval. The best known is judged first, and the rest are conditioned on it.
    """
    logs = estimates = data.log_coefficients(form)
    reach = Z_99 * np.linalg.norm(spread, axis=1) + 1e-8
    pure = ~data.shortfall(form).any(axis=1) & ~form.open.any(axis=1)
    total, named = 0.0, {}
    for term in sorted(form.terms, key=reach.__getitem__):
        size = np.log(np.abs(values.nodes[term][0, :200]).mean() + 1e-300)
        density = _BROAD_SCALE / np.pi / (_BROAD_SCALE**2 + size**2)
        if pure[term]:
            sd = np.linalg.norm(spread[term]) + 1e-8
            under_root = 0.5 in form.numbers[form.children(term), 0]
            best, simple, constant = simple_constant(logs[term], sd, under_root)
            density = share * simple + (1 - share) * density
            if share * best > 0.8 * density and abs(constant.log - estimates[term]) < reach[term]:
                named[term] = constant
                logs = logs + spread @ spread[term] / sd**2 * (constant.log - logs[term])
                spread = held(spread, term)
        total += np.log(density)
    return total, named


def settled(candidate: Candidate, loss: Loss) -> LawForm:
    """Return the form with its named coefficients at their exact values, and the rest refitted."""
    form = candidate.form
    numbers, free = form.numbers.copy(), form.free.copy()
    for term, constant in candidate.named.items():
        numbers[term, 0] += constant.log - loss.data.log_coefficients(form)[term]
        free[term, 0] = False
    exact = replace(form, numbers=numbers, free=free)
    return (refit([exact], loss) or [exact])[0] if free.any() else exact


def fingerprint(candidate: Candidate, loss: Loss) -> np.ndarray:
    """Return values that two spellings of one law share, as ``1 - cos(2 x)`` and ``sin(x)**2`` do.

    They are taken off the data, where constant columns would hide a difference.
    """
    design = loss.data.design[:, :40].copy()
    design[1:] += 0.3 * np.sin(np.arange(design[1:].size) ** 2).reshape(design[1:].shape)
    values = loss.data.values(settled(candidate, loss), 40, design).total[0]
    return np.where(np.isfinite(values), values, 1)


@np.errstate(all="ignore")
def pattern_odds(form: LawForm, loss: Loss, rows: int | None = None) -> float:
    """Return the log odds of the form plus a smooth correction, against the form alone.

    The residuals are regressed on several families of patterns under Zellner's g-prior, and
    the Bayes factor is averaged over the families and over g.
    """
    if form.scale < 30 * descent.SMALLEST_SCALE:
        return -np.inf
    here = descent.linearised(form, loss, rows)
    tangent = orthonormal(here.jacobian)
    residual = here.residual - (tangent @ here.residual) @ tangent
    spare = len(residual) - len(tangent)
    factors = []
    for family in _families(form, loss, here.slope, rows):
        patterns = orthonormal(np.vstack([tangent, family]))
        count = len(patterns) - len(tangent)
        if 0 < count <= spare / 2:
            explained = ((patterns @ residual) ** 2).sum() / (residual @ residual)
            left = np.log1p(-min(explained, 1) * _STRENGTHS / (1 + _STRENGTHS))
            factors.append(-0.5 * (count * np.log1p(_STRENGTHS) + spare * left))
    mean = np.logaddexp.reduce(np.ravel(factors)) - np.log(np.size(factors)) if factors else 0.0
    return float(mean) - _PATTERN_COST


def _families(form: LawForm, loss: Loss, slope: np.ndarray, rows: int | None) -> Iterator:
    """Sets of patterns, from trends in single columns to surfaces over all the groups."""
    data, values = loss.data, loss.data.values(form, rows)
    share, plain = slope * values.total[0], data.signed | data.has_zero
    axes = np.where(plain[:, None], data.columns[:rows].T, data.design[1:, :rows])
    axes = axes - axes.mean(axis=1, keepdims=True)
    simplest = data.groups.exponents[1:25]
    simplest = simplest[[row[row != 0][0] > 0 for row in simplest]]
    groups = np.vstack([simplest[:, ~plain] @ axes[~plain], axes[plain]])
    for lines in (groups, axes):
        lines = orthonormal(lines) * np.sqrt(len(share))
        for degree in (1, 2, 3, 5):
            if len(lines) and comb(len(lines) + degree, degree) <= _MOST_PATTERNS:
                powers = combinations_with_replacement([np.ones(len(share)), *lines], degree)
                yield share * np.array([np.prod(power, axis=0) for power in powers])

    terms = [values.nodes[term][0] for term in form.terms[1:]]
    for line in (values.total[0], *groups[:4], *axes, *terms):
        if np.ptp(line) > 1e-9 * np.abs(line).max():
            curves = waves(line, 12)
            yield from (share * curves[:4], curves)
