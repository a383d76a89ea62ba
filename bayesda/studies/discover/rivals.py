"""Every short law that could pass for a fitted one.

In noisy data many laws fit equally well, and a descent finds only some. A probability is honest
only if the others are counted, so they are enumerated against the fitted curve, which unlike the
data is smooth enough to take logs and powers of.
"""

from collections.abc import Iterator

import numpy as np

from bayesda.studies.discover.evidence import POWER_COSTS, TERM_COST
from bayesda.studies.discover.factors import Factor, tabulate
from bayesda.studies.discover.lattice import snap
from bayesda.studies.discover.problem import SAMPLE_ROWS, Law, Noise, Problem

_KEPT = 40


@np.errstate(all="ignore")
def rivals(problem: Problem, law: Law, noise: Noise) -> list[Law]:
    """The simple laws of one or two terms that best trade closeness to `law` against cost."""
    here, _ = problem.linearise(law, noise, SAMPLE_ROWS)
    sums, _ = problem.pack([law], noise, SAMPLE_ROWS)
    mean = sums.mean(here.total[None], np.array([law.power]))[0]
    # A relative gap times this is in standard errors, scaled up from the sample to every row.
    weight = np.abs(here.slope) * here.scale / law.scale * np.sqrt(len(problem) / len(mean))
    scales = [problem.scales.exponents[:80], law.exponents[~np.array(law.free)]]
    if not problem.offset.any():
        scales.append(problem.offset[None])
    curve = _Curve(problem, mean, weight, np.unique(np.vstack(scales), axis=0))

    found = list(curve.products())
    for power in POWER_COSTS:
        found += curve.pairs(power, None, 8)
    for multiplier in problem.library.of_terms[:12] + problem.library.binomials[:72]:
        found += curve.pairs(1.0, multiplier, 2)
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
        for flat in np.argsort(total)[:count]:
            if np.isfinite(total[flat]):
                yield total[flat], *np.divmod(flat, squares.shape[1])

    def products(self) -> Iterator[tuple[float, Law]]:
        """One term times a function, compared on the log scale."""
        factors = self.problem.library.of_products
        ratio = self.mean / tabulate(factors, self.problem.columns[: len(self.mean)])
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
