"""The search itself: grow the best few forms of each size an edit at a time, and rank them."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import cache, partial
from itertools import chain, islice, product

import numpy as np

from bayesda.graph.blocks import working
from bayesda.studies.discover import edits
from bayesda.studies.discover.descent import Loss, refit
from bayesda.studies.discover.evidence import Candidate, fingerprint, pattern_odds, rough_score
from bayesda.studies.discover.forms import TOP, LawForm
from bayesda.studies.discover.measurements import Measurements
from bayesda.studies.parallel import map_seeded

CONFIDENT = 0.9
CLEARLY_CLOSER = 1.15  # The ratio of scatters that justifies constants with units.
_FEW_ROWS, _MORE_ROWS = 128, 500  # Enough to race starts, and to see a weak term.
_RACED = 12  # Edits of one form in one round.
_OUTLOOK = 15  # How much a form's scatter says of its children, in nats for each unit of its log.
_MOST_PRODUCTS = 6
_ROUNDS_A_SECOND = 2.0  # Of the budget. An ordinary machine does them in half the time.

clock = time.monotonic


class LawSearch:
    """The forms tried so far on some measurements, all weighed by the loss that suits the best.

    `sides` says whether to try forms whose constants have no units, those with units, or both.
    """

    def __init__(
        self,
        data: Measurements,
        sides: Sequence[bool],
        max_terms: int,
        rng: np.random.Generator,
        executor: Executor | None = None,
    ) -> None:
        self.data, self.sides, self.max_terms = data, sides, max_terms
        self.loss = Loss(data, relative=bool(data.y.min() > 0 or data.y.max() < 0))
        self.cut_short = False
        self._executor, self.rng = executor, rng
        self._pool: dict[tuple, Candidate] = {}
        self._grown: Counter[tuple] = Counter()  # Rounds spent on each shape, and on each size.
        self._shelves = cache(partial(edits.simplest_shelves, data))
        self._fingerprint, self._odds = cache(fingerprint), cache(pattern_odds)
        self._judged = np.inf

    @np.errstate(all="ignore")
    def run(self, budget: float) -> "LawSearch":
        """Search until a law fits and its neighbours do not, or the rounds or seconds run out."""
        deadline = clock() + budget
        for side in self.sides:
            seeds = edits.single_terms(self.data, side)
            for loss, passes in ((self.loss, 3), (Loss(self.data, False), 1)):
                fitted = refit(seeds, loss, _MORE_ROWS)
                fitted = [form for form in fitted if self.data.computable(form.numbers[0, 1:])]
                self._develop(fitted[:1] or seeds[:1], passes)
        rounds = math.ceil(_ROUNDS_A_SECOND * budget)
        for done in range(rounds):
            self._choose_loss()
            parent = self._next() if self._pool else None
            self.cut_short = parent is not None and clock() > deadline
            if parent is None or self.cut_short:
                break
            with working(f"Round {done + 1} of at most {rounds}"):
                self._grow(*parent)
        self._choose_loss()
        return self

    def ranked(self) -> list[Candidate]:
        """Return the candidates, likeliest first. Constants carry units only if that is needed."""
        ranked = sorted(self._pool.values(), key=lambda candidate: candidate.score)
        pure = [candidate for candidate in ranked if not candidate.has_units]
        if pure and pure[0] is not ranked[0]:
            near = pure[0].form.scale < CLEARLY_CLOSER * ranked[0].form.scale
            if not near or (self.pattern(pure[0]) > 0 > self.pattern(ranked[0])):
                return ranked
        return pure or ranked

    def pattern(self, candidate: Candidate) -> float:
        """Return the log odds that the truth is this law plus a correction, and not the law."""
        odds = self._odds(candidate.form, self.loss, 1000)
        return (
            odds if odds > 20 or len(self.data) <= 1000 else self._odds(candidate.form, self.loss)
        )

    def log_evidence(self) -> float:
        """Return that of all the candidates, up to a constant that depends on the response."""
        return float(np.logaddexp.reduce([-candidate.score for candidate in self.ranked()]))

    def probabilities(self) -> dict[Candidate, float]:
        """Return the distinct laws that hold any probability, likeliest first.

        They fall short of 1 by the chance that none of them is right.
        """
        ranked = self.ranked()
        best = ranked[0]
        others = np.array([self.pattern(best), self._unseen(best)]) - best.score
        total = np.logaddexp.reduce([self.log_evidence(), *others])
        merged: dict[Candidate, float] = {}
        close = [c for c in ranked[:25] if c.score < best.score + 10]
        prints = np.array([self._fingerprint(c, self.loss) for c in close]) + 1e-100
        ratios = prints[:, None] / prints
        gaps = np.quantile(np.abs(ratios - np.median(ratios, axis=2, keepdims=True)), 0.9, axis=2)
        same = gaps < 1e-8 + 0.2 * best.form.scale / np.sqrt(len(self.data))
        for candidate, twins in zip(close, same, strict=True):
            first = close[twins.argmax()]
            merged[first] = merged.get(first, 0.0) + float(np.exp(-candidate.score - total))
        return dict(sorted(merged.items(), key=lambda entry: -entry[1]))

    def _unseen(self, best: Candidate) -> float:
        """Log odds that the truth is a form that was never tried, and fits as well.

        Long forms are so many that some will match any smooth function. A true one gives itself
        away by leaving far less scatter than any shorter form, unless it is a high power of a
        bracket with an arbitrary coefficient, which matches the start of any Taylor series.
        """
        shorter = [c.form.scale for c in self._pool.values() if c.length < best.length - 3]
        gap = np.log(min(shorter, default=np.inf) / best.form.scale)
        form, odds = best.form, 0.5 * (best.length - 24) - 3 * gap
        high = [node for node in form.factors if abs(form.numbers[node, 0]) > 3]
        return max(odds, -1) if {*chain(*map(form.children, high))} - {*best.named} else odds

    def _next(self) -> tuple[Candidate, int] | None:
        """The form to grow, and how many terms its children may have.

        It is the best of its size, and the small sizes have the most turns. Once a law fits, only
        its rivals are sought, and the longer it is, the longer they are sought for.
        """
        best, pool = self.ranked()[0], sorted(self._pool.values(), key=_outlook)
        largest, patience = _MOST_PRODUCTS, np.inf
        if self.pattern(best) < 0:
            doubted = not best.form.simple or max(self.probabilities().values()) < 0.97
            largest = min(len(best.form.terms) + doubted, largest)
            patience = (best.length - 8) / 3 * (1 + doubted)
            if largest > 1 and not self._grown[_lineage(best)]:
                return best, largest
        pure = min((c.form.scale for c in pool if not c.form.with_units), default=np.inf)
        with_units = best.has_units and pure > CLEARLY_CLOSER * best.form.scale

        def effort(candidate: Candidate) -> tuple[float, float]:
            size, side = len(candidate.form.terms), candidate.form.with_units
            turn = (self._grown[_tier(candidate)] + 1) * (1.3, 1, 1.2, 1.7, 2.5)[size - 1]
            again = 8 * self._grown[_lineage(candidate)]
            return turn * (1 if side == with_units else 5), _outlook(candidate) + again

        leaders = {(c.form.shape, c.form.with_units): c for c in pool[::-1]}.values()
        waiting = [c for c in leaders if len(c.form.terms) < largest]
        waiting = [candidate for candidate in waiting if self._grown[_lineage(candidate)] < 5]
        parent = min(waiting, key=effort, default=None)
        return (parent, largest) if parent and effort(parent)[0] < max(patience, 1.5) else None

    def _grow(self, parent: Candidate, largest: int) -> None:
        """Race a form's next few edits on a sample of rows, and admit the best."""
        page = self._grown[_lineage(parent)]
        self._grown.update([_lineage(parent), _tier(parent)])
        is_weak = len(self.data) > 1000 and self.pattern(parent) < 100
        rows = _MORE_ROWS if is_weak else _FEW_ROWS
        starts = [
            alike
            for alike in self._starts(parent, page, largest - len(parent.form.terms), rows)
            if max(map(alike[0].width, (TOP, *alike[0].factors))) <= self.max_terms
        ]
        self._admit(self._map(partial(_race, self.loss, rows), starts))

    def _starts(
        self, parent: Candidate, page: int, room: int, rows: int
    ) -> Iterator[list[LawForm]]:
        """The starts of each edit. A form that nearly leads also has its neighbours tried, once."""
        data, loss = self.data, self.loss
        leads = not page and parent.form.scale < 1.2 * self.ranked()[0].form.scale
        near = [] if parent.form.simple or page else self._develop([parent.form], 1)
        form = min([parent, *near], key=_outlook).form

        def grown(form: LawForm, loose: bool) -> Iterator[list[LawForm]]:
            offered = self._shelves(form.with_units, rows)
            return edits.Growth(form, loss, rows, loose).edits(offered, room)

        if room > 0:
            yield from islice(
                grown(form, self.pattern(parent) > 0), page * _RACED, (page + 1) * _RACED
            )
            # A column's sign may stand in for that of a function of it.
            if form.numbers[0, 1:][data.signed].any() and len(form.terms) == 1:
                bare = form.scaled([0], 1, -form.numbers[0] * np.r_[0, data.signed])
                yield from () if data.shortfall(bare).any() else islice(grown(bare, True), 6)
            # An odd exponent may stand in for a missing part.
            for plain in edits.coarsened(form, loss, rows) if leads else ():
                yield from islice(grown(plain, False), 8)
            for alike in edits.splits(form, data, self.rng) if form.algebraic else ():
                yield [data.loosened(start) for start in alike]
        if leads:
            yield from edits.swaps(form, loss, rows)
            yield from ([other] for other in edits.reductions(form, data) + edits.regroupings(form))

    def _admit(self, raced: list[LawForm]) -> None:
        """Fit the likeliest and the plainest to every row, and round those that fit best."""
        costs = {form: rough_score(self.data, form) for form in raced}
        plain = sorted(raced, key=lambda f: costs[f] - f.loss + _OUTLOOK * np.log(f.scale))
        chosen = sorted(raced, key=costs.__getitem__)[:5] + plain[:2]
        chosen += [form for form in plain if form.algebraic][:3]
        if self.pattern(self.ranked()[0]) < 0:  # Simple constants may yet decide.
            chosen += sorted((form for form in raced if form.simple), key=costs.__getitem__)[:10]
        admitted = self._develop(list(dict.fromkeys(chosen)), 0)
        # Only forms that fit about as well as any are worth rounding now.
        closest = min(candidate.form.scale for candidate in self._pool.values())
        close = [c for c in admitted if not c.form.simple and c.form.scale < 1.05 * closest]
        forms = [c.form for c in sorted(close, key=lambda c: c.score)[:6]]
        self._develop(forms, 3 if self.pattern(self.ranked()[0]) < 10 else 0)

    def _map(self, work: Callable[..., list], items: Sequence) -> list:
        lists: list = map_seeded(partial(_unseeded, work), items, self.rng, self._executor)
        return [found for some in lists for found in some]

    def _develop(self, forms: Sequence[LawForm], passes: int) -> list[Candidate]:
        work = partial(edits.develop, loss=self.loss, rows=_MORE_ROWS, passes=passes)
        found = self._map(work, forms)
        for candidate in found:
            rival = self._pool.setdefault(candidate.form.identity, candidate)
            if candidate.score < rival.score - 0.01:
                self._pool[candidate.form.identity] = candidate
        return found

    def _choose_loss(self) -> None:
        """Take the loss that suits the best form, and weigh the leading candidates again by it."""
        best = min(self._pool.values(), key=lambda candidate: candidate.score, default=None)
        if best is None or best.score > self._judged - min(10, len(self.data) / 50):
            return
        # A form that misses makes any tails look heavy.
        doubt = 0.2 * len(self.data) * (self.pattern(best) > 20)
        costs = {}
        for relative, robust in product((False, True), repeat=2):
            loss = Loss(self.data, relative, robust)
            for form in refit([best.form], loss, steps=6):
                costs[loss] = form.loss + loss.offset + doubt * robust
        loss = min(costs, key=costs.__getitem__, default=self.loss)
        self._judged = best.score
        if (loss.relative, loss.robust) != (self.loss.relative, self.loss.robust):
            pool = sorted(self._pool.values(), key=Candidate.merit)
            leaders = {(c.form.shape, c.form.with_units, c.form.simple): c.form for c in pool[::-1]}
            before = self.loss, self._pool
            self.loss, self._pool = loss, {}
            self._develop([best.form], 3)
            self._develop(list(leaders.values()), 0)
            if not self._pool:  # The refitted forms are undefined in some row.
                self.loss, self._pool = before
            self._judged = min(candidate.score for candidate in self._pool.values())


def _unseeded(function: Callable, item: object, rng: np.random.Generator) -> object:
    return function(item)


def _outlook(candidate: Candidate) -> float:
    """How poor a parent it is likely to be."""
    return candidate.merit(_OUTLOOK)


def _tier(candidate: Candidate) -> tuple:
    """What takes turns. Forms with functions are kept apart, lest they crowd out plain ones."""
    form = candidate.form
    return len(form.terms), form.with_units, form.algebraic


def _lineage(candidate: Candidate) -> tuple:
    """What is grown only so often. A shape counts as new again once it fits much better."""
    form = candidate.form
    return form.shape, form.with_units, round(2 * np.log(form.scale))


@np.errstate(all="ignore")
def _race(loss: Loss, rows: int, starts: list[LawForm]) -> list[LawForm]:
    """The best of some starts as given, with all but the newest exponents fitted, and with all."""
    data, size = loss.data, len(starts[0].kinds)
    given = refit(starts, loss, rows, 4)
    # The first fit may shrink a new part that only helps once the old exponents give way.
    partly = refit([data.loosened(f, range(size - 2)) for f in starts + given[:2]], loss, rows, 7)
    free = refit([data.loosened(form) for form in partly[:4]], loss, rows, 14)
    found = []
    for forms in (given, partly, free):
        close = {form.identity: form for form in forms[::-1] if form.loss < forms[0].loss + 4}
        found += sorted(close.values(), key=partial(rough_score, data))[:3]
    return list({form.identity: form for form in found}.values())
