"""Every short law that could pass for a fitted one.

In noisy data many laws fit equally well, and a descent finds only some. A probability is honest
only if the others are counted, so they are enumerated against the fitted curve, which unlike the
data is smooth enough to take logs and powers of.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from bayesda.studies.discover.evidence import POWER_COSTS, TERM_COST
from bayesda.studies.discover.factors import Factor
from bayesda.studies.discover.lattice import lowest, snap
from bayesda.studies.discover.problem import SAMPLE_ROWS, Law, Noise, Problem

_KEPT = 40
_BEAM = 50


@np.errstate(all="ignore")
def rivals(problem: Problem, law: Law, noise: Noise, terms: int, *, fits: bool) -> list[Law]:
    """The simple laws of up to `terms` terms that best trade closeness to `law` against cost.

    Unless `law` `fits`, the data themselves are the better guide.
    """
    here, _ = problem.linearise(law, noise, SAMPLE_ROWS)
    sums, _ = problem.pack([law], noise, SAMPLE_ROWS)
    mean = sums.mean(here.total[None], np.array([law.power]))[0] if fits else sums.y
    # A relative gap times this is in standard errors, scaled up from the sample to every row.
    weight = np.abs(mean) ** (not noise.log) / law.scale * np.sqrt(len(problem) / len(mean))
    scales = [problem.scales.exponents[:80], law.exponents[~np.array(law.free)]]
    if not problem.offset.any():
        scales.append(problem.offset[None])
    curve = _Curve(problem, mean, weight, np.unique(np.vstack(scales), axis=0))

    found = list(curve.products())
    if terms > 1:
        for power in POWER_COSTS:
            found += curve.pairs(power, None, 8)
        for multiplier in problem.library.of_terms[:12] + problem.library.binomials[:72]:
            found += curve.pairs(1.0, multiplier, 2)
        for power in (1.0, -1.0, 2.0, -2.0):
            found += curve.sums(power, terms)
    return [rival for _, rival in sorted(found, key=lambda entry: entry[0])[:_KEPT]]


class _Curve:
    """A fitted mean on a sample of rows, and the simple products that a rival may be built on."""

    def __init__(
        self, problem: Problem, mean: np.ndarray, weight: np.ndarray, scales: np.ndarray
    ) -> None:
        self.problem, self.mean, self.weight, self.scales = problem, mean, weight, scales
        logs = problem.logs[: len(mean)]
        self.scale_logs = scales @ logs.T
        self.scale_costs = problem.scales.cost(scales, or_one=not problem.offset.any())
        self.groups = problem.groups.exponents[:60]
        self.group_values = np.exp(logs @ self.groups.T)
        self.pair_costs = self.scale_costs[:, None] + problem.groups.cost(self.groups)

    def _best(self, squares: np.ndarray, costs: np.ndarray, count: int) -> Iterator[tuple]:
        """The total cost and position of the best entries in a table of squared misses."""
        n = len(self.problem)
        total = (0.5 * n * np.log1p(squares.clip(0) / n) + costs).ravel()
        for flat in lowest(total, count):
            if np.isfinite(total[flat]):
                yield total[flat], *np.divmod(flat, squares.shape[1])

    def products(self) -> Iterator[tuple[float, Law]]:
        """One term times a function, compared on the log scale."""
        factors = self.problem.library.of_products
        ratio = self.mean / self.problem.product_factors
        share = self.weight**2 / (self.weight**2).sum()
        logs = np.log(np.abs(ratio) + 1e-300)
        own, scales = ((a - (a @ share)[:, None]) * self.weight for a in (logs, self.scale_logs))
        squares = (own**2).sum(axis=1)[:, None] + (scales**2).sum(axis=1) - 2 * own @ scales.T
        negative = (ratio < 0) @ share
        squares += (4 * np.minimum(negative, 1 - negative) * (self.weight**2).sum())[:, None]
        costs = np.array([factor.cost for factor in factors])[:, None] + self.scale_costs
        for total, i, j in self._best(squares, costs, _KEPT // 2):
            level = np.array([(logs[i] - self.scale_logs[j]) @ share])
            sign = np.array([-1.0 if negative[i] > 0.5 else 1.0])
            yield total, Law(self.scales[[j]], level, sign, (False,), (None,), 1.0, factors[i])

    def pairs(self, power: float, multiplier: Factor | None, count: int) -> list[tuple[float, Law]]:
        """``T * (a + b * group)**(1/power)``, by linear least squares on the power's scale."""
        target = self.weight / abs(power)
        rest = self.mean / self.problem.factor(multiplier)[: len(self.mean)]
        first = np.exp(power * self.scale_logs) * (target / rest**power)
        groups, square = self.group_values, first**2
        aa, ab, bb = square.sum(axis=1)[:, None], square @ groups, square @ groups**2
        at, bt = (first @ target)[:, None], (first * target) @ groups
        determinant = np.where(ab**2 < (1 - 1e-10) * aa * bb, aa * bb - ab**2, np.nan)
        a, b = (at * bb - bt * ab) / determinant, (bt * aa - at * ab) / determinant
        costs = self.pair_costs + POWER_COSTS[power] + TERM_COST
        costs += multiplier.cost if multiplier else 0
        found = []
        for total, i, j in self._best(target @ target - a * at - b * bt, costs, count):
            exponents = snap(self.scales[i] + np.outer([0, 1 / power], self.groups[j]))
            both = np.array([a[i, j], b[i, j]])
            shape = ((False, False), (None, None), power, multiplier)
            found.append((total, Law(exponents, np.log(abs(both)) / power, np.sign(both), *shape)))
        return found

    def sums(self, power: float, terms: int) -> Iterator[tuple[float, Law]]:
        """Sums of simple terms, some with a factor, by a beam search that adds and swaps them."""
        order = np.argsort(self.scale_costs)
        entries: list[tuple[int, Factor | None]] = [(index, None) for index in order]
        entries += product(order[:16], self.problem.library.of_terms[:12])
        costs = np.array([self.scale_costs[i] + (f.cost if f else 0) for i, f in entries])
        costs += TERM_COST
        target = self.weight / abs(power)
        values = np.exp(power * self.scale_logs) * (target / self.mean**power)
        columns = np.array([values[i] * self.problem.factor(f)[: len(target)] for i, f in entries])
        columns[~np.isfinite(columns)] = 0
        length = np.linalg.norm(columns, axis=1) + 1e-300
        columns /= length[:, None]
        gram, match = columns @ columns.T + 1e-12 * np.eye(len(columns)), columns @ target

        def solve(sets: np.ndarray, right: np.ndarray) -> np.ndarray:
            return np.linalg.inv(gram[sets[:, :, None], sets[:, None]]) @ right

        def grown(sets: np.ndarray) -> tuple[np.ndarray, list[float]]:
            """The best sets that have one entry more."""
            shadow = solve(sets, gram[sets])
            left = gram.diagonal() - (shadow * gram[sets]).sum(axis=1)
            pull = match - (shadow * match[sets][:, :, None]).sum(axis=1)
            explained = (solve(sets, match[sets][:, :, None])[:, :, 0] * match[sets]).sum(axis=1)
            squares = (target @ target - explained)[:, None] - pull**2 / left
            squares[left < 1e-9] = np.nan
            np.put_along_axis(squares, sets, np.nan, axis=1)
            best: dict[tuple, float] = {}
            for total, i, j in self._best(squares, costs[sets].sum(1)[:, None] + costs, 3 * _BEAM):
                best.setdefault(tuple(sorted([*sets[i], j])), total)
            chosen = np.array(list(best)[:_BEAM], dtype=int).reshape(-1, sets.shape[1] + 1)
            return chosen, list(best.values())

        sets = np.arange(len(entries))[:, None]
        for size in range(2, terms + 1):
            sets, totals = grown(sets)
            for _ in range(2 * (size > 2)):
                fewer = np.vstack([np.delete(sets, k, axis=1) for k in range(size)])
                sets, totals = grown(np.unique(fewer, axis=0))
            fitted = solve(sets, match[sets][:, :, None])[:, :, 0] / length[sets]
            for chosen, numbers, total in zip(sets[:3], fitted, totals, strict=False):
                rows, factors = zip(*(entries[index] for index in chosen), strict=True)
                shape = ((False,) * size, factors, power)
                levels = np.log(np.abs(numbers)) / power
                law = Law(self.scales[list(rows)], levels, np.sign(numbers), *shape)
                yield total + POWER_COSTS[power] - TERM_COST, law
