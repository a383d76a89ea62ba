"""Ways to propose forms: from nothing, by one edit of another, or by rounding its exponents."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

import numpy as np

from bayesda.studies.discover import lattice
from bayesda.studies.discover.descent import Batch, Loss, linearised, orthonormal, refit
from bayesda.studies.discover.evidence import Candidate, rough_score, weigh
from bayesda.studies.discover.forms import BRACKET, EXP, LOG, OUTERS, TERM, TOP, LawForm
from bayesda.studies.discover.lattice import SIMPLE, exponent_cost, held, product_cost, snap
from bayesda.studies.discover.measurements import Measurements

_GROUPS = 32
_STARTS = 4
_WORTH = 20  # Nats that an edit may cost for each unit that it takes off the log of the scatter.
_BONUSES = {TERM: 5, BRACKET: 5, EXP: 2}  # A score test undervalues the commonest edits.
_CONSTANTS = np.log([1, 2, 1 / 2, 1 / 4, np.pi, 2 * np.pi, 1 / (2 * np.pi)])
_POWERS = np.array([-2, -1, -0.5, 0.5, 1, 2])  # Of a function.
_COARSE = 0.15  # How far an exponent may be moved by a part that is missing.
_MANY_ROWS = 1500
_ARBITRARY = 0.05  # Prior density of an exponent that is not simple, where 0 has the weight 1.


class Shelf(NamedTuple):
    """One function of many terms, with its values on the first rows. TERM is no function."""

    kind: str
    sign: int
    numbers: np.ndarray
    group: np.ndarray  # Which product each term is a multiple of.
    costs: np.ndarray
    values: np.ndarray
    logs: np.ndarray


class _Pick(NamedTuple):
    """A column that would explain some of the residuals, with its slope and its weighted mean."""

    term: np.ndarray
    crosses_zero: bool
    slope: float
    mean: float


class Edit(NamedTuple):
    """A new shape: what a score test expects of it, highest best, and how to make its starts."""

    promise: float
    picks: list[_Pick]
    build: Callable[[_Pick], Iterator[LawForm]]


def simplest_shelves(data: Measurements, with_units: bool, rows: int) -> list[Shelf]:
    """Return the `shelves` of the products that a new term or argument is first tried with."""
    products = data.groups.exponents[1 : 4 * _GROUPS]
    if with_units:
        products = np.vstack([data.products.exponents[1 : 4 * _GROUPS], products[:16]])
    return shelves(data, np.unique(products, axis=0) if with_units else products, rows)


def shelves(data: Measurements, products: np.ndarray, rows: int) -> list[Shelf]:
    """Tabulate each function of some products, over the sizes that show its shape."""
    products = products[np.ptp(products @ data.design[1:, :rows], axis=1) > 1e-9]
    pure = (np.abs(products @ data.dimensions.T) < 1e-9).all(axis=1)
    costs = product_cost(products) * np.where(pure, 0.7, 1)
    order = np.argsort(costs, kind="stable")
    products, pure, costs = products[order], pure[order], costs[order]
    peaks = (products @ data.design[1:]).max(axis=1)

    def shelf(kind: str, sign: int, levels: np.ndarray, extra: np.ndarray) -> Shelf:
        group, place = np.nonzero(np.isfinite(levels))
        numbers = np.column_stack([levels[group, place], products[group]])
        values = sign * data.signs(products[group], rows) * np.exp(numbers @ data.design[:, :rows])
        values = values if kind == TERM else OUTERS[kind].value(values)
        logs = np.log(np.abs(values) + 1e-100)
        kept, cost = np.isfinite(logs).all(axis=1), costs[group] + extra[place]
        return Shelf(kind, sign, numbers[kept], group[kept], cost[kept], values[kept], logs[kept])

    found = [shelf(TERM, 1, -peaks[:, None], np.zeros(1))]
    simple = np.where(pure[:, None], (products @ data.centre)[:, None] + _CONSTANTS, np.nan)
    for kind, outer in OUTERS.items():
        for sign in outer.signs:
            tops = np.geomspace(0.5, outer.reach, int(3 + 1.2 * np.log(outer.reach)))
            if outer.repeats:
                tops = np.r_[0.7, 1.2, 1.5, 2, 2.5, 3 : outer.reach : 1.0]
            elif (kind, sign) == (BRACKET, -1):
                tops = np.array([0.3, 0.6, 0.85, 0.97, 1.3, 2, 3, 5, 10])
            levels = np.column_stack([simple, np.log(tops) - peaks[:, None]])[:_GROUPS]
            top = np.exp(levels + peaks[:_GROUPS, None])
            levels[(top > 1.001 * outer.reach) | (top < (0 if kind == LOG else 0.05))] = np.nan
            levels[6:, len(_CONSTANTS) + 12 :] = np.nan
            fitted = 2 + 3 * outer.repeats * np.log1p(tops)  # Some wave will fit anything.
            extra = np.r_[0, np.ones(len(_CONSTANTS) - 1), fitted] + outer.cost
            found.append(shelf(kind, sign, levels, extra))
    return [shelf for shelf in found if len(shelf.group)]


def single_terms(data: Measurements, with_units: bool) -> list[LawForm]:
    """Return products fitted by regression of logs, weighted away from values lost in noise."""
    weight = np.minimum(np.abs(data.y) / np.abs(data.y).mean(), 1)
    found = []
    for exponents in (data.products if with_units else data.scales).exponents[:12]:
        agreement = np.sum(data.signs(exponents, None) * np.sign(data.y) * weight)
        sign = np.copysign(1, agreement)
        form = data.loosened(LawForm.product(np.r_[0, exponents], sign, with_units))
        moves = data.directions(form)[1]
        miss = np.log(np.abs(data.y) + 1e-300) - form.numbers[0] @ data.design
        step = np.linalg.lstsq((moves @ data.design * weight).T, miss * weight, rcond=1e-9)[0]
        found.append(form.scaled([0], 1, step @ moves))
    return found


class Growth:
    """The ways to add one term or factor to a form, and the starts that a score test likes."""

    def __init__(self, form: LawForm, loss: Loss, rows: int, loose: bool = True) -> None:
        self.form, self.data = form, loss.data
        here = linearised(self.data.loosened(form) if loose else form, loss, rows)
        self.values, tangent = self.data.values(form, rows), orthonormal(here.jacobian)
        residual = here.residual - (tangent @ here.residual) @ tangent
        self.probes, self.residual = np.vstack([residual, tangent]), here.residual
        self.pulls = here.slope * self.values.pulls[:, 0]
        y = self.data.y[:rows]
        self.lacks_sign = np.abs(y) @ (y * self.values.total[0] < 0) > 0.05 * np.abs(y).sum()

    def edits(self, offered: list[Shelf], room: int) -> Iterator[list[LawForm]]:
        """Yield the starts of each new shape with at most `room` more terms, likeliest first."""
        found = [e for term in self.form.terms for s in offered for e in self._at(term, s, room)]
        found.sort(key=lambda edit: -edit.promise)
        shapes = ([start for pick in edit.picks for start in edit.build(pick)] for edit in found)
        return filter(None, chain(self._offsets(), shapes))

    def _at(self, term: int, shelf: Shelf, room: int) -> Iterator[Edit]:
        pull, factors = self.pulls[term], self.form.children(term)
        bonus = _BONUSES.get(shelf.kind, 0)
        promise, picks = self._screen(shelf, shelf.values, pull)
        if shelf.kind != TERM:
            crossing = picks
            if self.lacks_sign:
                columns = shelf.values * (shelf.values < 0).any(axis=1, keepdims=True)
                crossing = self._screen(shelf, columns, pull, self.residual[None] + pull)[1]
            yield Edit(promise + 10 * self.lacks_sign, crossing, partial(self._signed, term, shelf))
            in_logs, others = self._screen(shelf, shelf.logs, pull)
            is_twin = shelf.sign < 0 or EXP in (self.form.kinds[node] for node in factors)
            if not (shelf.kind == EXP and is_twin):
                yield Edit(in_logs + bonus, others, partial(self._powered, term, shelf))
        if shelf.kind == TERM or (shelf.kind != BRACKET and room > 1):
            for outer in (BRACKET,) if shelf.kind == TERM else (BRACKET, EXP):
                build = partial(self._nested, term, shelf, outer)
                yield Edit(promise - 3 + bonus / 2, picks, build)
            if factors:
                bare = pull / np.prod([self.values.nodes[node][0] for node in factors], axis=0)
                promise, picks = self._screen(shelf, shelf.values, bare)
            yield Edit(promise - 2 + bonus, picks, partial(self._beside, term, shelf))

    def _screen(self, shelf: Shelf, columns: Any, weight: Any, probes: Any = None) -> tuple:
        """The best promise on a shelf, and the best column for each of its best few products."""
        probes = self.probes if probes is None else probes  # A target, then what to project out.
        along = columns @ np.vstack([probes * weight, weight**2]).T
        length = columns**2 @ weight**2
        left = length - (along[:, 1:-1] ** 2).sum(axis=1)
        slopes = along[:, 0] / left
        if columns is shelf.logs and shelf.kind not in (BRACKET, EXP):
            slopes = _POWERS[np.abs(slopes[:, None] - _POWERS).argmin(axis=1)]
        explained = np.where(left > 1e-10 * length, slopes * (2 * along[:, 0] - slopes * left), 0)
        explained = (explained / (probes[0] @ probes[0])).clip(0, 0.99)
        promise = -_WORTH / 2 * np.log1p(-explained) - shelf.costs / 2
        order = np.argsort(-promise)
        best = order[np.sort(np.unique(shelf.group[order], return_index=True)[1])[:_STARTS]]
        peak, best = float(np.nan_to_num(promise[best[0]])), best[explained[best] > 0]
        slopes, means = slopes[best], along[best, -1] / (weight @ weight)
        picks = map(_Pick, shelf.numbers[best], shelf.values[best].min(axis=1) < 0, slopes, means)
        return peak, list(picks)

    def _offsets(self) -> Iterator[list[LawForm]]:
        """A constant term at the top, or as a phase."""
        form = self.form
        places = [node for node in form.factors if OUTERS[form.kinds[node]].repeats]
        for parent in [TOP, *places] if form.with_units or not self.data.target.any() else places:
            size = np.abs(self.values.nodes[form.children(parent)[0]])
            sizes = np.outer([1, -1], [size.mean() / 2, np.quantile(size, 0.1)]).ravel()
            yield [form.plus(parent, 0 * form.numbers[0]).scaled([-1], s) for s in sizes if s]

    def _signed(self, term: int, shelf: Shelf, pick: _Pick) -> Iterator[LawForm]:
        """The term times a function whose sign may explain the response's."""
        if pick.crosses_zero:
            start = self.form.times(term, shelf.kind, 1).of(pick.term, shelf.sign)
            yield start.scaled([term], pick.slope)

    def _nested(self, term: int, shelf: Shelf, outer: str, pick: _Pick) -> Iterator[LawForm]:
        """The term times the exponential of a function, or times a power of 1 plus it."""
        for power in (1, -1, 2) if outer == BRACKET else (1,):
            start, slope = self.form.times(term, outer, power).of(0 * pick.term), pick.slope / power
            rest = 1 - slope * pick.mean if outer == BRACKET else np.exp(-slope * pick.mean)
            slope /= rest if outer == BRACKET else 1
            yield _completed(start, shelf, pick.term, slope).scaled([term], rest**power)

    def _beside(self, term: int, shelf: Shelf, pick: _Pick) -> Iterator[LawForm]:
        """The term plus its own product times a function."""
        form = self.form
        start = form.plus(form.parents[term], form.numbers[term], form.signs[term])
        rest = 1 if form.children(term) else 1 - pick.slope * pick.mean
        yield _completed(start, shelf, pick.term, pick.slope).scaled([term], rest)

    def _powered(self, term: int, shelf: Shelf, pick: _Pick) -> Iterator[LawForm]:
        """The term times a function, under the usual powers of the right sign."""
        if shelf.kind == EXP:
            start = self.form.times(term, EXP, 1).of(pick.term, shelf.sign).scaled([-1], pick.slope)
            yield start.scaled([term], np.exp(np.clip(-pick.slope * pick.mean, -500, 500)))
            return
        for power in np.copysign([2, 1] if pick.crosses_zero else [1, 2, 0.5], pick.slope):
            start = self.form.times(term, shelf.kind, power).of(pick.term, shelf.sign)
            yield (start := start.scaled([term], np.exp(-power * pick.mean)))
            if abs(power) >= 1 and OUTERS[shelf.kind].value(np.zeros(1)) == 0:  # As f(u) / u.
                yield start.scaled([term], np.exp(power * pick.term[0]), -power * pick.term)


def _completed(form: LawForm, shelf: Shelf, term: np.ndarray, size: float) -> LawForm:
    """Multiply the last term of a form by a number, and by one entry of a shelf."""
    if shelf.kind == TERM:
        return form.scaled([-1], size, term)
    return form.scaled([-1], size).times(len(form.kinds) - 1, shelf.kind, 1).of(term, shelf.sign)


def splits(form: LawForm, data: Measurements, rng: np.random.Generator) -> Iterator[list[LawForm]]:
    """Yield random starts that part a term into two of like size, which no score test proposes."""
    form = data.loosened(form)
    owners, moves = data.directions(form)
    moves = moves[(owners == 0) & (moves[:, 0] == 0)]
    steps = 1.2 * rng.standard_normal((12, len(moves))) @ moves
    for term in form.terms if len(moves) else ():
        if not form.children(term):
            twin = form.plus(form.parents[term], form.numbers[term], form.signs[term])
            yield [twin.scaled([term], 0.5, -s / 2).scaled([-1], 0.5, s / 2) for s in steps]
        if form.parents[term] == TOP:
            yield [
                form.scaled([term], 0.5**p, -p * step / 2).times(term, BRACKET, p).of(step)
                for step, p in zip(steps, cycle((-1, 1)))
            ]


def _without(form: LawForm, node: int, data: Measurements) -> LawForm:
    if form.kinds[node] != TERM:
        form = form.scaled([form.parents[node]], np.median(data.values(form, 200).nodes[node]))
    return form.moved({node: None})


def reductions(form: LawForm, data: Measurements) -> list[LawForm]:
    """Return the form less each factor, and less each term that is not alone in its sum."""
    spare = [term for term in form.terms if len(form.children(form.parents[term])) > 1]
    return [_without(form, node, data) for node in sorted(form.factors + spare)]


def regroupings(form: LawForm) -> list[LawForm]:
    """Return the same function with another term taken out in front of a sum."""
    found = []
    for lead in form.terms:
        parent, sign, own = form.parents[lead], form.signs[lead], form.numbers[lead]
        others = [term for term in form.children(parent) if term != lead]
        if form.children(lead):
            continue
        if parent == TOP and others:
            bracketed = form.scaled(others, sign, -own).times(lead, BRACKET, 1)
            found.append(bracketed.moved(dict.fromkeys(others, len(form.kinds))))
        elif parent != TOP and form.kinds[parent] == BRACKET:
            power = form.numbers[parent, 0]
            turned = form.scaled(others, sign, -own).scaled([lead], 1, -2 * own)
            if sign > 0 or power % 1 == 0:
                found.append(turned.scaled([form.parents[parent]], sign**power, power * own))
    return found


def swaps(form: LawForm, loss: Loss, rows: int) -> list[list[LawForm]]:
    """Return the starts of forms that have another function of one of this form's arguments."""
    found: list[list[LawForm]] = []
    for node in form.factors:
        if len(inner := form.children(node)) == 1 and not form.children(inner[0]):
            products = np.outer([1, -1, 0.5, -0.5, 2, -2], form.numbers[inner[0], 1:])
            offered = shelves(loss.data, products[loss.data.computable(products)], rows)
            for fitted in refit([_without(form, node, loss.data)], loss, rows, steps=3):
                found += islice(Growth(fitted, loss, rows).edits(offered, 1), 20)
    return found


@np.errstate(all="ignore")
def develop(form: LawForm, loss: Loss, rows: int, passes: int) -> list[Candidate]:
    """Fit a form to every row, and return it with the simpler forms that lie near it.

    Each pass tries rounding all the exponents. If that fails, it pins the clearest and refits.
    """
    found = latest = _weighed([form], loss)
    for _ in range(passes):
        if not latest or latest[0].form.simple:
            break
        starts = refit(_rounded(latest[0], loss), loss, rows, steps=12)
        scores = {start: rough_score(loss.data, start) for start in starts}
        best = {start.identity: start for start in sorted(scores, key=scores.__getitem__)[::-1]}
        close = sorted(best.values(), key=scores.__getitem__)[:5]
        found = found + _weighed([f for f in close if scores[f] < scores[close[0]] + 8], loss)
        if min(found, key=lambda candidate: candidate.score).form.simple:
            break
        fewer = _partly_pinned(latest[0], loss)
        latest = _weighed([fewer] if fewer.free.sum() < latest[0].form.free.sum() else [], loss)
        found = found + latest
    return found


@np.errstate(all="ignore")
def plainer(candidate: Candidate, loss: Loss, worth: float) -> Candidate:
    """Drop parts and round exponents, for as long as that improves the `merit` at some worth."""
    form, blur = candidate.form, np.sqrt(max(len(loss.data) / worth, 1))
    starts = reductions(form, loss.data)
    for loose in [candidate, *_weighed([loss.data.loosened(form)], loss)]:
        if not loose.form.simple:
            blurred = replace(loose, spread=blur * loose.spread)
            starts += [*_rounded(blurred, loss)[:4], _partly_pinned(blurred, loss)]
    best = min([candidate, *_weighed(starts, loss)], key=lambda found: found.merit(worth))
    return plainer(best, loss, worth) if best.merit(worth) < candidate.merit(worth) - 0.1 else best


def coarsened(form: LawForm, loss: Loss, rows: int) -> list[LawForm]:
    """Return the form with the plainest exponents near its own, however badly they fit."""
    loose = loss.data.loosened(form)
    allowed, wanted = _allowed(loose, loss), loose.open.ravel()
    points = lattice.simple_points(form.numbers.ravel(), _COARSE * allowed, allowed, wanted, 8)
    plain = replace(form, numbers=points[0].reshape(form.free.shape), free=form.free & ~loose.open)
    return [] if plain.identity == form.identity else refit([plain], loss, rows)


def _weighed(forms: list[LawForm], loss: Loss) -> list[Candidate]:
    forms = refit(forms, loss, _MANY_ROWS, steps=20)
    forms = refit(forms, loss, steps=5) if len(loss.data) > _MANY_ROWS else forms
    return [found for form in forms if (found := weigh(form, loss))]


def _allowed(form: LawForm, loss: Loss) -> np.ndarray:
    """How each parameter moves the flattened numbers."""
    return np.concatenate(Batch([form], loss, 1).lift, axis=1).T


def _rounded(candidate: Candidate, loss: Loss) -> list[LawForm]:
    """The likeliest simple forms. Each starts from the levels that are expected, and the old."""
    form = candidate.form
    # The posterior is only roughly normal, and a form that misses is less sure than it seems.
    spread = candidate.spread * max(1.5, np.sqrt(len(loss.data) / 300))
    allowed = _allowed(form, loss)
    spread = np.hstack([spread, 1e-3 * allowed])
    allowed = np.hstack([allowed, 0 * allowed])
    points = lattice.simple_points(form.numbers.ravel(), spread, allowed, form.open.ravel(), 40)[
        :16
    ]
    points = points.reshape(-1, *form.numbers.shape)
    points = np.vstack([points, np.where(form.open, points[:6], form.numbers)])
    return [replace(form, numbers=point, free=form.free & ~form.open) for point in points]


def _partly_pinned(candidate: Candidate, loss: Loss) -> LawForm:
    """Pin the exponents that are probably some simple number, or else the likeliest one."""
    form, spread = candidate.form, candidate.spread
    numbers, left, allowed = form.numbers.ravel(), form.open.flatten(), _allowed(form, loss)
    while left.any():
        sd = np.linalg.norm(spread[left], axis=1)[:, None] + 1e-9
        z = (SIMPLE - numbers[left, None]) / sd
        odds = np.exp(-0.5 * z**2 - exponent_cost(SIMPLE)) / (sd * np.sqrt(2 * np.pi))
        odds /= odds.sum(axis=1, keepdims=True) + _ARBITRARY
        entry, choice = np.unravel_index(odds.argmax(), odds.shape)
        if odds.max() < (0.7 if left.sum() < form.open.sum() else 0.1):
            break
        index = int(np.flatnonzero(left)[entry])
        numbers = numbers + spread @ spread[index] * z[entry, choice] / sd[entry]
        numbers[index] = SIMPLE[choice]
        spread, allowed = held(spread, index), held(allowed, index)
        left &= np.linalg.norm(allowed, axis=1) > 1e-8
    free = form.free & ~form.open | left.reshape(form.free.shape)
    numbers = numbers.reshape(free.shape)
    return replace(form, numbers=np.where(free, numbers, snap(numbers)), free=free)
