"""The search itself: grow sums a term at a time, round their exponents, and rank the results."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayesda.studies.discover import proposals
from bayesda.studies.discover.adequacy import pattern_evidence
from bayesda.studies.discover.evidence import Scored, describe, noise_cost, same_function, score
from bayesda.studies.discover.factors import Factor
from bayesda.studies.discover.problem import SAMPLE_ROWS, Law, Noise, Problem
from bayesda.studies.discover.rivals import rivals

_MIDDLE_ROWS = 1500
# Prior cost, in nats, of the truth being the best law plus a smooth correction.
_OTHER_COST = 3.0
# Lengths of laws in nats. A cosine costs about 4, and three terms with one cosine about 16.
_SHORT, _LONG = 8.0, 24.0
CONFIDENT = 0.9


class Search:
    """The laws tried so far on one problem, all scored under the noise that suits the best."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem = problem
        self.rng = rng
        self.noise = Noise(log=bool((problem.y > 0).all()))
        self._pool: dict[tuple, Scored] = {}
        self._refined: set[Scored] = set()
        self._challenged: set[Scored] = set()
        self._costs: dict[tuple, float] = {}
        self._patterns: dict[Scored, float] = {}

    def run(self, max_terms: int) -> "Search":
        """Add terms until a law fits and one term more does not help."""
        problem = self.problem
        parents = self._explore([proposals.single_term(problem)])
        if not self._settled() or not self._pool:
            parents += self._explore(proposals.with_multipliers(problem))
        if self._pool and not self._settled():
            firsts = [law.multiplier for law in parents if law.multiplier][:2]
            self._explore([law for f in firsts for law in proposals.with_multipliers(problem, f)])
        if max_terms == 1 and self._pool:
            self._challenge(1)
        for terms in range(2, max_terms + 1):
            if not self._pool:
                break
            parents = self._grow(sorted(parents, key=self._merit), terms)
            self._challenge(max_terms)
            best = self.ranked()[0]
            if len(best.law) < terms and (terms > 2 or self.pattern(best) < 0):
                break
        return self

    def hold(self, multiplier: Factor) -> "Search":
        """Try only a single term times one multiplier."""
        self._explore([proposals.single_term(self.problem, multiplier)])
        return self

    def ranked(self) -> list[Scored]:
        """Every law scored, best first."""
        return sorted(self._pool.values(), key=lambda scored: scored.score)

    def pattern(self, scored: Scored) -> float:
        """Log odds that the truth is this law plus a correction, and not the law itself."""
        if scored not in self._patterns:
            evidence = pattern_evidence(self.problem, scored.law, self.noise)
            self._patterns[scored] = evidence - _OTHER_COST
        return self._patterns[scored]

    def verdict(self) -> list[tuple[Scored, float]]:
        """The distinct laws that hold any probability, and the best simple one of each length.

        The probabilities fall short of 1 by the chance that none of the laws is right.
        """
        ranked = self.ranked()
        # Functions used as mere curve fitting extrapolate badly, and so do terms that chase a
        # pattern without ending it. Such a law is shown only if it is much the closer.
        trusted = self.pattern(ranked[0]) < 0
        modest = [
            s for s in ranked if len(s.law) < 3 or s.length < _LONG or (s.law.plain and trusted)
        ]
        if modest and modest[0].law.scale < 3 * ranked[0].law.scale:
            ranked = modest
        logs = ranked[0].score - np.array([scored.score for scored in ranked])
        shares = np.exp(logs - ranked[0].score - self.log_evidence())
        merged: dict[Scored, float] = {}
        for scored, share, log in zip(ranked, shares, logs, strict=True):
            sole = not any(s.law.simple and len(s.law) == len(scored.law) for s in merged)
            if log > -12 or (scored.law.simple and sole):
                twins = (s for s in merged if same_function(self.problem, s, scored))
                first = next(twins, scored)
                merged[first] = merged.get(first, 0.0) + float(share)
        return sorted(merged.items(), key=lambda entry: -entry[1])

    def log_evidence(self, *, patterns: bool = True) -> float:
        """Of the laws and their corrections, up to a constant that depends on the response."""
        ranked = self.ranked()
        scores = np.array([scored.score for scored in ranked])
        others = [self.pattern(ranked[0]), 1.0 if self._doubtful(ranked[0]) else -np.inf]
        return float(np.logaddexp.reduce(np.r_[-scores, others[: 2 * patterns] - scores[0]]))

    def _doubtful(self, best: Scored) -> bool:
        """Whether a law may be only a series that has been carried down to the noise.

        Long laws are so many that some will match any smooth function, and they are too many to
        count. A true one gives itself away by leaving far less scatter than any shorter law.
        """
        shorter = [s.law.scale for s in self._pool.values() if s.length < best.length - 3]
        return best.length > _LONG and min(shorter, default=np.inf) < 10 * best.law.scale

    def _settled(self) -> bool:
        if not self._pool or not self.ranked()[0].law.simple:
            return False
        return self.verdict()[0][1] > CONFIDENT

    def _grow(self, parents: list[Law], terms: int) -> list[Law]:
        """Try sums of `terms` terms, plainest first, and return the best free ones."""
        leaders: list[Law] = []
        self._extend_simple(terms)
        for starts in self._starts(parents, leaders, terms):
            best = self.ranked()[0]
            plain, tried = best.law.plain, bool(leaders)
            enough = (plain and len(best.law) < terms) or (
                tried and (plain or best.length < _SHORT)
            )
            if enough and self._settled():
                break
            leaders += self._explore(starts())
            self._refine(terms)
        return leaders

    def _starts(
        self, parents: list[Law], leaders: list[Law], terms: int
    ) -> list[Callable[[], list[Law]]]:
        """Sources of free starts, each raced apart lest ornate laws crowd out plain ones.

        The last builds on the `leaders` that the others found.
        """
        problem = self.problem
        plain = [law for law in parents if law.plain][:2]
        ornate = [law for law in parents if not law.plain][:2]
        if terms == 2:
            ornate += [
                replace(law, factors=(law.multiplier,), multiplier=None) for law in ornate[:1]
            ]

        def grown(laws: list[Law], factors: bool) -> list[Law]:
            count = 6 if terms > 2 else 3 if factors else 2
            return [
                child
                for law in laws
                for child in proposals.with_another_term(
                    problem, law, self.noise, count, factors=factors
                )
            ]

        def fresh(factors: bool) -> list[Law]:
            starts = proposals.at_random(problem, terms, self.noise, self.rng, factors=factors)
            return starts + grown(plain, factors)

        def multiplied() -> list[Law]:
            starts = []
            for law in leaders:
                if law.plain and terms == 2:
                    count = 24 if law.power == 1 else 3
                    starts += proposals.with_a_multiplier(problem, law, self.noise, count)
            for law in sorted(leaders, key=self._merit)[:1]:
                starts += proposals.with_other_factors(problem, law)
            return starts

        return [
            lambda: fresh(False),
            lambda: fresh(True) + grown(ornate, False) + grown(ornate, True),
            multiplied,
        ]

    def _explore(self, starts: Sequence[Law]) -> list[Law]:
        """Race free laws on ever more rows, round the winners, and return the best of each form."""
        fit = self.problem.fit
        # No descent on the log scale can move the place where a response changes sign.
        rough = self.noise._replace(log=self.noise.log and bool((self.problem.y > 0).all()))
        laws = fit(starts, rough, rows=SAMPLE_ROWS, steps=8)
        laws = self._leaders(laws, 16, of_a_form=3)
        laws = fit(laws, rough, rows=2 * SAMPLE_ROWS, steps=15)
        laws = fit(self._leaders(laws, 8, of_a_form=2), self.noise, rows=_MIDDLE_ROWS, steps=10)
        leaders = self._leaders(laws, 8)
        if leaders and self._choose_noise(leaders[0]):
            leaders = self._leaders(fit(leaders, self.noise, rows=_MIDDLE_ROWS), 8)
        self._round(self._admit(leaders, 5))
        return leaders

    def _challenge(self, terms: int) -> None:
        """Try the short laws that resemble the best, unless that is a bare product."""
        best = self.ranked()[0]
        bare = len(best.law) == 1 and best.law.plain and self._settled()
        if not bare and best not in self._challenged:
            fits = self.pattern(best) < 0
            self._try_simple(rivals(self.problem, best.law, self.noise, terms, fits=fits))
            self._challenged |= {best, self.ranked()[0]}

    def _round(self, fitted: Sequence[Scored]) -> None:
        fitted = [scored for scored in fitted if not scored.law.simple]
        laws = [law for scored in fitted for law in proposals.rounded(self.problem, scored, 10)]
        self._try_simple(laws)

    def _extend_simple(self, terms: int) -> None:
        """Add a simple term to the best simple laws: this works where noise blurs a free fit."""
        parents = [s.law for s in self.ranked() if s.law.simple and len(s.law) == terms - 1]
        self._try_simple(
            [
                child
                for law in parents[: 1 if self._settled() else 3]
                for factors in (False, True)
                for child in proposals.with_another_term(
                    self.problem, law, self.noise, 2 if factors else 4, factors=factors
                )
            ]
        )

    def _refine(self, terms: int) -> None:
        """Vary the best simple laws of a length: other powers, a term freed, a term dropped."""
        best = [s for s in self.ranked() if s.law.simple and len(s.law) == terms][:2]
        best = [s for s in best if s.score < self.ranked()[0].score + 50 and s not in self._refined]
        self._refined.update(best)
        self._try_simple([law for s in best for law in proposals.under_other_powers(s.law, s.lead)])
        loose = [s.law.loosened(free) for s in best for free in np.eye(terms, dtype=bool).tolist()]
        loose = self.problem.fit(loose, self.noise, rows=_MIDDLE_ROWS, steps=8)
        self._round(self._admit(self._leaders(loose, 4), 4))
        top = self.ranked()[0].law
        if len(top) == terms and self.pattern(self.ranked()[0]) < 0:
            shorter = [top.without(term) for term in range(terms)]
            self._try_simple([law for law in shorter if law.simple])
            self._explore([law.loosened() for law in shorter])

    def _try_simple(self, laws: Sequence[Law]) -> None:
        fresh = list({law.form: law for law in laws if law.form not in self._pool}.values())
        fresh = self.problem.fit(fresh, self.noise, rows=SAMPLE_ROWS, steps=6)
        fresh = self._leaders(fresh, 40, margin=25)
        fresh = self.problem.fit(fresh, self.noise, rows=_MIDDLE_ROWS, steps=6)
        self._admit(self._leaders(fresh, 16, margin=15), 16)

    def _admit(self, laws: Sequence[Law], count: int) -> list[Scored]:
        """Fit the best few to every row and score them, but only one that is far behind."""
        if not laws:
            return []
        target = self._merit(laws[0])
        if self._pool and len(self.problem) > _MIDDLE_ROWS:
            target = min([target, *map(self._merit, self._incumbent())])
        close = [laws[0], *(law for law in laws[1:count] if self._merit(law) < target + 20)]
        fitted = [law.ordered() for law in self.problem.fit(close, self.noise, steps=12)]
        if not self.problem.basis.size:  # The units leave nothing to fit but coefficients.
            fitted = [law.loosened([False] * len(law)) for law in fitted]
        admitted = [s for law in fitted if (s := score(self.problem, law, self.noise))]
        for scored in admitted:
            rival = self._pool.get(scored.law.form)
            if rival is None or scored.score < rival.score:
                self._pool[scored.law.form] = scored
        return admitted

    def _incumbent(self) -> list[Law]:
        """The best law so far, with its loss on the rows that rivals were last fitted to."""
        return self.problem.fit([self.ranked()[0].law], self.noise, rows=_MIDDLE_ROWS, steps=1)

    def _choose_noise(self, law: Law) -> bool:
        """Take the noise that best suits a law, if it is the closest yet. True if that is new."""
        if self._pool and any(rival.loss < law.loss for rival in self._incumbent()):
            return False
        problem, costs = self.problem, {}
        for log in (False, True) if problem.y.all() else (False,):
            for noise in (Noise(log), Noise(log, robust=True)):
                for fitted in problem.fit([law], noise, rows=_MIDDLE_ROWS, steps=10):
                    costs[noise] = fitted.loss + noise_cost(problem, noise, _MIDDLE_ROWS)
        noise = min(costs, key=costs.__getitem__, default=self.noise)
        if noise == self.noise:
            return False
        kept = [scored.law for scored in self.ranked()]
        before = self.noise, self._pool
        self.noise, self._pool = noise, {}
        kept = problem.fit(
            kept[: 8 if len(problem) > _MIDDLE_ROWS else 40], noise, rows=_MIDDLE_ROWS
        )
        self._admit(self._leaders(kept, 40), 40)
        if before[1] and not self._pool:  # The refitted laws are undefined in some row.
            self.noise, self._pool = before
        return self.noise == noise

    def _merit(self, law: Law) -> float:
        """A rough score, for laws of one length fitted to the same rows."""
        if law.form not in self._costs:
            self._costs[law.form] = describe(self.problem, law)[0]
        return law.loss + self._costs[law.form]

    def _leaders(
        self, laws: Sequence[Law], count: int, *, of_a_form: int = 1, margin: float = np.inf
    ) -> list[Law]:
        """The best laws, with no more than a few of each form, and no two at the same optimum."""
        ranked = sorted(((self._merit(law), law) for law in laws), key=lambda entry: entry[0])
        seen: Counter[tuple] = Counter()
        kept: list[Law] = []
        for merit, law in ranked:
            if len(kept) == count or merit > ranked[0][0] + margin:
                break
            repeat = any(law.form == k.form and abs(law.loss - k.loss) < 0.02 for k in kept)
            if seen[law.form] < of_a_form and not repeat:
                seen[law.form] += 1
                kept.append(law)
        return kept
