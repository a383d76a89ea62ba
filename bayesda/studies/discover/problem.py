"""The numbers that a search sees, candidate laws, and least-squares fitting of one to the other."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesda.studies.discover.factors import Factor, Library, tabulate
from bayesda.studies.discover.lattice import Monomials, snap
from bayesda.studies.discover.marquardt import Batch, Linearised, Sums, descend

EXPONENT_SD = 2.0  # Prior scale of a free exponent.
SAMPLE_ROWS = 200  # Enough to race many starts.
SCREEN_ROWS = 3000  # Enough to see a weak term.
_BLOCK = 60_000  # Values of terms fitted at once: small enough to stay in the processor's cache.


class Noise(NamedTuple):
    """Whether noise multiplies the mean or adds to it, and whether it has Student-t tails."""

    log: bool
    robust: bool = False


@dataclass(frozen=True, eq=False)
class Law:
    """``multiplier * (sum_k sign_k * factor_k * T_k**power)**(1/power)``, on a `Problem`'s scale.

    ``log T_k = levels[k] + problem.logs @ exponents[k]``. The exponents of a `free` term are
    fitted; the others are pinned.
    """

    exponents: np.ndarray
    levels: np.ndarray
    signs: np.ndarray
    free: tuple[bool, ...]
    factors: tuple[Factor | None, ...]
    power: float = 1.0
    multiplier: Factor | None = None
    loss: float = np.inf
    scale: float = np.inf

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def simple(self) -> bool:
        """Whether every exponent is pinned."""
        return not any(self.free)

    @property
    def plain(self) -> bool:
        """Whether it is made of powers alone."""
        return not self.multiplier and not any(self.factors)

    @cached_property
    def form(self) -> tuple:
        """What the law is, apart from its fitted numbers and the order of its terms."""
        rows = [
            () if free else tuple(row)
            for free, row in zip(self.free, self.exponents.round(6).tolist(), strict=True)
        ]
        terms = frozenset(zip(rows, self.factors, strict=True))
        return self.power, self.multiplier, len(self), terms

    def loosened(self, free: Sequence[bool] | None = None) -> "Law":
        """The same law with all terms, or the chosen ones, free."""
        return replace(self, free=(True,) * len(self) if free is None else tuple(free))

    def without(self, term: int) -> "Law":
        """The same law less one term."""
        law = self._take([k for k in range(len(self)) if k != term])
        if len(law) > 1:
            return law
        return replace(law, factors=(None,), power=1.0, multiplier=law.multiplier or law.factors[0])

    def ordered(self) -> "Law":
        """The same law with its terms in a standard order: added ones first, then by exponents."""
        return self._take(np.lexsort([*-self.exponents.round(6).T[::-1], -self.signs]).tolist())

    def _take(self, terms: list[int]) -> "Law":
        arrays = {name: getattr(self, name)[terms] for name in ("exponents", "levels", "signs")}
        free, factors = zip(*((self.free[k], self.factors[k]) for k in terms), strict=True)
        return replace(self, **arrays, free=free, factors=factors)


@dataclass(frozen=True, eq=False)
class Problem:
    """A response, its predictors in SI, and the exponents that the units allow.

    The rows are shuffled, so that the first few are a fair sample.
    """

    response: np.ndarray
    columns: np.ndarray  # (n, P)
    pure: np.ndarray  # (P,): which columns are dimensionless.
    offset: np.ndarray  # (p,): allowed exponents of the p positive columns.
    basis: np.ndarray  # (p, f): orthonormal directions in which they may move.
    constrained: bool = True  # Whether coefficients are pure numbers.
    _factor_values: dict[Factor | None, np.ndarray] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.response)

    @cached_property
    def positive(self) -> np.ndarray:
        """Which columns can be raised to a power."""
        return (self.columns > 0).all(axis=0)

    @cached_property
    def centre(self) -> np.ndarray:
        """The mean log of each positive column."""
        return np.log(self.columns[:, self.positive]).mean(axis=0)

    @cached_property
    def logs(self) -> np.ndarray:
        """Centred logs of the positive columns."""
        return np.log(self.columns[:, self.positive]) - self.centre

    @cached_property
    def size(self) -> float:
        """A typical value of the response, with its usual sign."""
        typical = np.median(np.abs(self.response[self.response != 0]))
        return float(typical if np.median(self.response) >= 0 else -typical)

    @cached_property
    def y(self) -> np.ndarray:
        """The response over its typical value."""
        return self.response / self.size

    @cached_property
    def design(self) -> np.ndarray:
        """A free term's design: ones, then the log of each group."""
        return np.vstack([np.ones(len(self)), EXPONENT_SD * (self.logs @ self.basis).T])

    @cached_property
    def scales(self) -> Monomials:
        """The simplest products with the response's dimension."""
        return Monomials.through(self.offset, self.basis) if self.offset.any() else self.groups

    @cached_property
    def groups(self) -> Monomials:
        """The simplest dimensionless products."""
        return Monomials.through(np.zeros_like(self.offset), self.basis)

    @cached_property
    def library(self) -> Library:
        """The factors on offer. Without the constraint, products may have any dimension."""
        groups = self.groups if self.constrained else Monomials(self.basis[:0], 0.0)
        return Library.build(self.columns[:SCREEN_ROWS], groups, self.positive, self.pure)

    @cached_property
    def term_factors(self) -> np.ndarray:
        """The values of the factors on offer for a term, in the rows used to screen them."""
        return tabulate(self.library.of_terms, self.columns[:SCREEN_ROWS])

    @cached_property
    def product_factors(self) -> np.ndarray:
        """The values of the multipliers on offer for a single term, in the sample rows."""
        return tabulate(self.library.of_products, self.columns[:SAMPLE_ROWS])

    def pinning_zero(self, column: int) -> "Problem":
        """The same problem with one exponent held at 0. The units must leave it free."""
        row = self.basis[column]
        offset = self.offset - self.basis @ row * self.offset[column] / (row @ row)
        basis = self.basis @ np.linalg.svd(row[None])[2][1:].T
        basis[np.linalg.norm(basis, axis=1) < 1e-9] = 0
        return replace(self, offset=snap(offset), basis=basis)

    def factor(self, factor: Factor | None) -> np.ndarray:
        """A factor's value in every row."""
        if factor not in self._factor_values:
            values = factor.of(factor.argument.values(self.columns)) if factor else 1.0
            self._factor_values[factor] = np.broadcast_to(values, len(self))
        return self._factor_values[factor]

    def pack(self, laws: Sequence[Law], noise: Noise, rows: int | None) -> tuple[Sums, Batch]:
        """Laws of one length as a batch over the first `rows` rows."""
        cut = slice(rows)
        free = np.array([law.free for law in laws])[:, :, None]
        exponents = np.array([law.exponents for law in laws])
        theta = np.array([law.levels for law in laws])[:, :, None]
        design = self.design[None, None, :1, cut]
        if free.any():
            moves = (exponents - self.offset) @ self.basis / EXPONENT_SD
            theta = np.concatenate([theta, free * moves], axis=2)
            exponents = np.where(free, self.offset, exponents)
            design = self.design[None, None, :, cut]
            if not free.all():
                design = design * (free | (np.arange(len(self.design)) == 0))[..., None]
        factor, multiplier = np.ones((1, 1, 1)), np.ones((1, 1))
        if any(any(law.factors) for law in laws):
            factor = np.array([[self.factor(f)[cut] for f in law.factors] for law in laws])
        if any(law.multiplier for law in laws):
            multiplier = np.array([self.factor(law.multiplier)[cut] for law in laws])
        sums = Sums(self.y[cut], design, exponents @ self.logs[cut].T, factor, multiplier, *noise)
        signs, powers = np.array([law.signs for law in laws]), [law.power for law in laws]
        return sums, Batch.start(theta, signs, np.array(powers))

    def unpack(self, laws: Sequence[Law], batch: Batch) -> list[Law]:
        """The laws with a batch's numbers."""
        fitted = []
        for law, theta, signs, _, loss, scale in zip(laws, *batch, strict=True):
            exponents = law.exponents
            if not law.simple:
                moved = self.offset + EXPONENT_SD * theta[:, 1:] @ self.basis.T
                exponents = np.where(np.array(law.free)[:, None], moved, exponents)
            shape = (law.free, law.factors, law.power, law.multiplier)
            fitted.append(Law(exponents, theta[:, 0], signs, *shape, float(loss), float(scale)))
        return fitted

    @np.errstate(all="ignore")
    def fit(
        self, laws: Sequence[Law], noise: Noise, *, rows: int | None = None, steps: int = 20
    ) -> list[Law]:
        """Refit laws to the first `rows` rows, dropping those that cannot be evaluated."""
        alike = defaultdict(list)
        for law in sorted(laws, key=lambda law: law.power != 1):
            alike[len(law), law.simple].append(law)
        fitted = []
        for (terms, _), members in alike.items():
            count = max(1, _BLOCK // (terms * min(rows or len(self), len(self))))
            for first in range(0, len(members), count):
                block = members[first : first + count]
                fitted += self.unpack(block, descend(*self.pack(block, noise, rows), steps=steps))
        return [law for law in fitted if np.isfinite(law.loss)]

    @np.errstate(all="ignore")
    def linearise(
        self, law: Law, noise: Noise, rows: int | None = None
    ) -> tuple[Linearised, np.ndarray]:
        """A law's Gauss-Newton picture without the batch axis, and each term's signed share."""
        sums, batch = self.pack([law], noise, rows)
        terms = sums.terms(batch)
        here = Linearised(*(part[0] for part in sums.linearise(batch, terms)))
        return here, terms[0] / here.total

    def tangent(self, law: Law, pulls: np.ndarray) -> np.ndarray:
        """Orthonormal rows that span what refitting can absorb, given ``slope * share``."""
        rows = [
            pull * self.design[: None if free else 1, : len(pull)]
            for pull, free in zip(pulls, law.free, strict=True)
        ]
        return orthonormal(np.vstack(rows))


def orthonormal(rows: np.ndarray) -> np.ndarray:
    """Orthonormal rows with the same span, less directions that are lost in rounding."""
    length = np.linalg.norm(rows, axis=1)
    usable = np.isfinite(length) & (length > 1e-9)
    rows = rows[usable] / length[usable, None]
    values, vectors = np.linalg.eigh(rows @ rows.T)
    kept = values > 1e-11
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ rows
