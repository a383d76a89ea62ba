"""Functions of a dimensionless argument that may multiply a term or a whole law.

The costs, in nats, are model-labelled guesses at how common each form is in physical laws.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, product, starmap
from math import gcd
from typing import NamedTuple

import numpy as np

from bayesda.studies.discover.lattice import Monomials

_FUNCTIONS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float]] = {
    "{}": (lambda u: u, 0.0),
    "({})^2": (np.square, 1.0),
    "sin({})": (np.sin, 1.5),
    "cos({})": (np.cos, 1.5),
    "sin({})^2": (lambda u: np.sin(u) ** 2, 3.0),
    "cos({})^2": (lambda u: np.cos(u) ** 2, 3.0),
    "log({})": (np.log, 2.5),
    "exp(-{})": (lambda u: np.exp(-u), 2.0),
    "exp({})": (np.exp, 3.0),
    "1 - exp(-{})": (lambda u: -np.expm1(-u), 3.5),
    "exp({}) - 1": (np.expm1, 4.0),
    "1/(exp({}) - 1)": (lambda u: 1 / np.expm1(u), 4.0),
    "1/(exp({}) + 1)": (lambda u: 1 / (np.exp(u) + 1), 4.0),
    "tan({})": (np.tan, 3.5),
    "1/tan({})": (lambda u: 1 / np.tan(u), 4.5),
    "1/sin({})": (lambda u: 1 / np.sin(u), 4.0),
    "1/cos({})": (lambda u: 1 / np.cos(u), 4.0),
    "1/log({})": (lambda u: 1 / np.log(u), 3.5),
    "log(1 + {})": (np.log1p, 4.0),
    "tanh({})": (np.tanh, 3.5),
    "sinh({})": (np.sinh, 4.5),
    "cosh({})": (np.cosh, 4.5),
    "1/cosh({})": (lambda u: 1 / np.cosh(u), 4.5),
    "arcsin({})": (np.arcsin, 4.5),
    "arctan({})": (np.arctan, 4.5),
    "1 + {}": (lambda u: 1 + u, 3.0),
    "1 - {}": (lambda u: 1 - u, 3.0),
    "1/(1 + {})": (lambda u: 1 / (1 + u), 2.5),
    "1/(1 - {})": (lambda u: 1 / (1 - u), 3.0),
    "1/sqrt(1 + {})": (lambda u: (1 + u) ** -0.5, 3.5),
    "1/sqrt(1 - {})": (lambda u: (1 - u) ** -0.5, 3.5),
}
_PLAIN, _WAVES = list(_FUNCTIONS)[:2], list(_FUNCTIONS)[2:6]
_TRANSCENDENTAL, _BINOMIALS = list(_FUNCTIONS)[2:25], list(_FUNCTIONS)[25:]
_CONSTANTS = {
    "": (1.0, 0.5),
    "2*": (2.0, 2.3),
    "1/2*": (0.5, 2.3),
    "1/4*": (0.25, 3.5),
    "pi*": (np.pi, 3.0),
    "2*pi*": (2 * np.pi, 2.7),
    "1/(2*pi)*": (0.5 / np.pi, 3.2),
}
_ANY_FACTOR = 1.5


@dataclass(frozen=True)
class Argument:
    """A product of whole powers of the columns, less the column `minus` if that is given."""

    exponents: tuple[float, ...]
    cost: float
    minus: int | None = None

    def values(self, columns: np.ndarray) -> np.ndarray:
        """Its value in each row of `columns`."""
        value = np.ones(len(columns))
        for index in np.flatnonzero(self.exponents):
            value *= columns[:, index] ** self.exponents[index]
        return value if self.minus is None else value - columns[:, self.minus]

    def text(self, names: Sequence[str]) -> str:
        """The argument as a restricted expression, given one for each column."""
        factors = "*".join(
            name if power == 1 else f"{name}^({power:g})"
            for name, power in zip(names, self.exponents, strict=True)
            if power
        )
        return factors if self.minus is None else f"({factors} - {names[self.minus]})"


@dataclass(frozen=True)
class Factor:
    """A function of a simple constant times an argument."""

    function: str
    argument: Argument
    constant: str = ""

    @property
    def cost(self) -> float:
        """Minus its log prior probability."""
        own = _FUNCTIONS[self.function][1] + _CONSTANTS[self.constant][1]
        return _ANY_FACTOR + own + self.argument.cost

    @np.errstate(all="ignore")
    def of(self, argument: np.ndarray) -> np.ndarray:
        """Its values, given the argument's."""
        return _FUNCTIONS[self.function][0](_CONSTANTS[self.constant][0] * argument)

    def text(self, names: Sequence[str]) -> str:
        """The factor as a restricted expression."""
        return self.function.format(self.constant + self.argument.text(names))


@dataclass(frozen=True)
class Library:
    """The factors on offer for one table, cheapest first."""

    of_terms: list[Factor]
    of_products: list[Factor]  # Multipliers of a single term.
    binomials: list[Factor]  # Multipliers of a sum. A binomial times one term is a sum already.

    @classmethod
    def build(
        cls, columns: np.ndarray, groups: Monomials, positive: np.ndarray, pure: np.ndarray
    ) -> "Library":
        """Offer functions of the dimensionless (`pure`) columns and of the simplest groups.

        `groups` are products of the `positive` columns only.
        """
        unit = np.eye(len(positive))
        choice = float(np.log(max(pure.sum(), 1)))
        alone = {int(i): Argument(tuple(unit[i]), choice) for i in np.flatnonzero(pure)}
        negative = [i for i in alone if not positive[i]]
        signed = [
            Argument(tuple(unit[list(some)].sum(axis=0)), choice + size - 1)
            for size in (1, 2, 3)
            for some in combinations(negative, size)
        ][:16]
        differences = [
            Argument(tuple(unit[i]), 2 * choice + 1, j) for i, j in combinations(alone, 2)
        ][:10]
        products = [
            Argument(tuple(row @ unit[positive]), float(groups.cost(row)))
            for row in groups.exponents
            if not (row % 1).any() and np.abs(row).max() <= 4
        ][:48]
        taken = {argument.exponents for argument in alone.values()}
        arguments = [*alone.values(), *(a for a in products if a.exponents not in taken)]
        seen = {a: _Coverage.of(a, columns) for a in signed + differences + arguments}

        def offer(
            functions: Sequence[str], on: list[Argument], constants: Iterable[str] = ("",)
        ) -> list[Factor]:
            factors = starmap(Factor, product(functions, on, constants))
            return [factor for factor in factors if seen[factor.argument].resolves(factor)]

        plain = offer(_PLAIN, signed)
        terms = offer(_WAVES, differences + arguments[: len(alone) + 8])
        terms += offer(("log({})", "exp(-{})"), arguments[:8])
        scaled = offer(_TRANSCENDENTAL, arguments, _CONSTANTS)
        scaled += offer(_WAVES, differences, _CONSTANTS)
        offers = (plain + terms, plain + scaled, offer(_BINOMIALS, arguments))
        return cls(*(sorted(factors, key=lambda factor: factor.cost) for factors in offers))


class _Coverage(NamedTuple):
    """How an argument's values are spread."""

    distinct: int
    least: float  # In size.
    most: float

    @classmethod
    def of(cls, argument: Argument, columns: np.ndarray) -> "_Coverage":
        values = argument.values(columns)
        steps = np.diff(np.sort(values)) > 0.01 * np.ptp(values) / len(values)
        return cls(1 + int(steps.sum()), np.abs(values).min(), np.abs(values).max())

    def resolves(self, factor: Factor) -> bool:
        """Whether the data can show a factor's shape, and it is not a plainer one in disguise.

        Otherwise the sine of a huge or few-valued group would serve as a free number for each
        batch of rows, and predict nothing.
        """
        function, constant = factor.function, _CONSTANTS[factor.constant][0]
        if function in _PLAIN:
            return self.distinct > 1
        powers = [int(power) for power in factor.argument.exponents if power]
        if self.distinct < (4 if len(powers) == 1 else 8):
            return False
        if function.endswith("log({})"):  # The log of a power is a multiple of the log.
            return powers[0] > 0 and gcd(*powers) == 1
        least, most = constant * self.least, constant * self.most
        if function.removeprefix("1/").startswith(("sin(", "cos(", "tan(")):
            return 0.03 < most < min(100, least + self.distinct)
        return most > 0.03 and least < 30


def tabulate(factors: Sequence[Factor], columns: np.ndarray) -> np.ndarray:
    """The values of many factors, one row each."""
    arguments = {a: a.values(columns) for a in {factor.argument for factor in factors}}
    rows = [factor.of(arguments[factor.argument]) for factor in factors]
    return np.array(rows).reshape(len(factors), len(columns))
