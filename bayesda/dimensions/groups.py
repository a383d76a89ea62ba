"""Buckingham's Pi groups, chosen as an engineer would choose them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, islice
from typing import Any, overload

import numpy as np

from bayesda.data.dimension import Dimension, format_ratio, ordered
from bayesda.data.table import Table
from bayesda.dimensions.matrix import dimension_matrix, rank, row_reduce, solve
from bayesda.dimensions.named_groups import SYMBOLS, find_named
from bayesda.errors import BayesdaError
from bayesda.reading.read import read
from bayesda.reading.screening import default_predictors

_MAX_BASES = 80  # sets of repeating variables that are tried
_LARGEST_WHOLE = 6  # beyond this, a fractional power reads better than whole ones

type _Exponents = dict[str, Fraction]


@dataclass(frozen=True)
class PiGroup:
    """A dimensionless product of powers of columns.

    Attributes
    ----------
    exponents
        The exact power of each column that takes part.
    name
        The group's familiar name, such as ``"Reynolds number"``, or None.
    """

    exponents: _Exponents
    name: str | None = None

    def __str__(self) -> str:
        powers = {n if n.isidentifier() else f"`{n}`": p for n, p in self.exponents.items()}
        return format_ratio(powers, slash=" / ")

    @property
    def label(self) -> str:
        """The product, followed by its familiar name if it has one."""
        return f"{self} ({self.name})" if self.name else str(self)

    def values(self, data: Any) -> np.ndarray:
        """Compute the group for each row of any source."""
        table = read(data)
        columns = [(table.si(name), float(power)) for name, power in self.exponents.items()]
        # In logarithms, so that large powers of very small or large numbers cannot overflow.
        with np.errstate(all="ignore"):
            size = np.exp(sum(power * np.log(np.abs(values)) for values, power in columns))
            return size * math.prod(
                np.sign(values) ** p for values, p in columns if (values < 0).any()
            )


@dataclass(frozen=True, repr=False)
class PiGroups(Sequence[PiGroup]):
    """A complete set of independent groups. The response is in the first alone, to the power 1.

    Attributes
    ----------
    rank
        The number of independent dimensions among the columns.
    notes
        Which columns were left out, and why.
    """

    groups: tuple[PiGroup, ...]
    rank: int
    notes: tuple[str, ...] = ()

    @overload
    def __getitem__(self, index: int) -> PiGroup: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[PiGroup]: ...
    def __getitem__(self, index: int | slice) -> PiGroup | Sequence[PiGroup]:
        return self.groups[index]

    def __len__(self) -> int:
        return len(self.groups)

    def __repr__(self) -> str:
        lines = [
            f"Pi{index} = {group}" + (f"  ({group.name})" if group.name else "")
            for index, group in enumerate(self)
        ]
        return "\n".join([*lines, *self.notes])

    @property
    def symbols(self) -> tuple[str, ...]:
        """A short name for each group: a lone column's own, a familiar one, or such as ``Pi2``."""
        taken, symbols = {name for group in self for name in group.exponents}, []
        for index, group in enumerate(self):
            symbol = SYMBOLS.get(group.name or "")
            symbol = f"Pi{index}" if symbol is None or symbol in taken else symbol
            while symbol in taken:
                symbol += "_"
            symbols.append(str(group) if len(group.exponents) == 1 else symbol)
            taken.add(symbol)
        return tuple(symbols)

    def powers(self, exponents: Mapping[str, Any]) -> np.ndarray:
        """Turn a law in the predictors into ``Pi0 = C Pi1^n1 Pi2^n2 ...``, with the same C.

        `exponents` has each predictor's exponent, or an array of its draws, and must meet the
        units. The result has n1, n2, ... on its last axis.

        Examples
        --------
        >>> headers = ["tau [Pa]", "rho [kg/m3]", "U [m/s]", "D [m]", "mu [Pa s]"]
        >>> groups = pi_groups(dict.fromkeys(headers, 1.0), "tau")
        >>> powers = groups.powers({"rho": 0.75, "U": 1.75, "D": -0.25, "mu": 0.25})
        >>> groups.symbols, powers.round(2)
        (('cf', 'Re'), array([-0.25]))
        """
        first, *others = np.array([[float(g.exponents.get(n, 0)) for n in exponents] for g in self])
        given = np.stack(np.broadcast_arrays(*exponents.values()), axis=-1) + first
        matrix = np.reshape(others, (len(others), len(first)))
        powers = given @ np.linalg.pinv(matrix)
        if not np.allclose(powers @ matrix, given, atol=1e-6):
            raise BayesdaError("These exponents miss the units, so no law in the groups has them.")
        return powers


def pi_groups(
    data: Any,
    response: str,
    predictors: Sequence[str] | None = None,
    *,
    basis: Sequence[str] | None = None,
) -> PiGroups:
    """Find the dimensionless groups of a response and its predictors.

    There are as many groups as quantities, less the rank of their dimensions. Familiar groups
    are preferred, then small whole exponents. The order of the columns makes no difference.

    Parameters
    ----------
    data
        Any source that `read` takes.
    response
        It appears in the first group only, to the power 1.
    predictors
        By default, every other numeric column and constant, less row numbers and flags.
    basis
        The repeating variables. Each other quantity then has a group of its own.

    Examples
    --------
    >>> headers = ["F [N]", "rho [kg/m3]", "v [m/s]", "D [m]", "mu [Pa s]"]
    >>> pi_groups(dict.fromkeys(headers, 1.0), "F")
    Pi0 = F / (rho v^2 D^2)  (force coefficient)
    Pi1 = rho v D / mu  (Reynolds number)
    """
    table = read(data)
    notes: tuple[str, ...] = ()
    if predictors is None:
        predictors, notes = default_predictors(table, response)
    names = [response, *([predictors] if isinstance(predictors, str) else predictors)]
    for name in names:
        if name not in table or name not in table.units:
            table.si(name)  # says why it is not a quantity
        if names.count(name) > 1:
            raise BayesdaError(f"{name!r} is named twice among the response and the predictors.")
    dimensions = {name: table.units[name].dimension for name in names}
    inputs = sorted(names[1:])
    _check_reach(dimensions, response, inputs)
    size = rank(_matrix(dimensions, inputs))
    if basis is None:
        groups = _simplest(dimensions, response, inputs, size)
    else:
        basis = [basis] if isinstance(basis, str) else list(basis)
        _check_basis(dimensions, basis, inputs, size)
        groups = _with_basis(dimensions, response, inputs, basis)
    unused = [name for name in inputs if not any(name in group.exponents for group in groups)]
    notes += tuple(f"{name!r} is in no group: nothing cancels its dimension." for name in unused)
    return PiGroups(tuple(groups), size, notes)


def varying_groups(table: Table, response: str, names: Sequence[str]) -> list[PiGroup]:
    """Return the groups of some columns that differ from row to row.

    Columns that are not all positive stand alone, and so do all if the units cannot be met.
    """
    names = [name for name in names if name in table.units]
    positive = [name for name in names if (table.si(name) > 0).all()]
    try:
        groups = list(pi_groups(table, response, positive)[1:])
    except BayesdaError:
        groups = []
    groups = [group for group in groups if np.ptp(np.log(group.values(table))) > 1e-9]
    alone = [name for name in names if table.varies(name) and not (groups and name in positive)]
    return groups + [PiGroup({name: Fraction(1)}) for name in alone]


def group_axis(group: PiGroup, table: Table) -> tuple[str, np.ndarray]:
    """Return a group's label and values. A lone column keeps the unit that it was read in."""
    (name, power), *others = group.exponents.items()
    if others or power != 1:
        return group.label, group.values(table)
    return table.header(name), table[name]


def _matrix(dimensions: Mapping[str, Dimension], names: Sequence[str]) -> np.ndarray:
    """One column for each of `names`, one row for each base dimension in use."""
    bases = ordered(base for dimension in dimensions.values() for base in dimension)
    return dimension_matrix([dimensions[name] for name in names], bases).T


def _check_reach(dimensions: Mapping[str, Dimension], response: str, inputs: list[str]) -> None:
    if solve(_matrix(dimensions, inputs), _matrix(dimensions, [response])[:, 0]) is not None:
        return
    lacking = [b for b in dimensions[response] if not any(b in dimensions[n] for n in inputs)]
    reason = "no product of powers of the predictors has that dimension"
    raise BayesdaError(
        f"{response!r} ({dimensions[response]}) cannot be made dimensionless: "
        f"{'no predictor carries ' + ' or '.join(lacking) if lacking else reason}. "
        "Add the missing quantity as a column or a constant."
    )


def _check_basis(
    dimensions: Mapping[str, Dimension], basis: list[str], inputs: list[str], size: int
) -> None:
    if strangers := [name for name in basis if name not in inputs]:
        raise BayesdaError(
            f"The basis must be made of predictors, and {strangers[0]!r} is not one."
        )
    if len(basis) != size or rank(_matrix(dimensions, basis)) != size:
        example = [inputs[column] for column in row_reduce(_matrix(dimensions, inputs))[1]]
        raise BayesdaError(
            f"The basis must be {size} predictors with independent dimensions, such as {example}."
        )


def _on_basis(
    dimensions: Mapping[str, Dimension], basis: Sequence[str], names: Sequence[str]
) -> list[_Exponents]:
    """Make each of `names` dimensionless with the basis; nothing, if that is not independent."""
    reduced, pivots = row_reduce(_matrix(dimensions, [*basis, *names]))
    if pivots != list(range(len(basis))):
        return []
    return [
        {name: Fraction(1)} | {b: -p for b, p in sorted(zip(basis, powers, strict=True)) if p}
        for name, powers in zip(names, reduced.T[len(basis) :], strict=True)
    ]


def _with_basis(
    dimensions: Mapping[str, Dimension], response: str, inputs: list[str], basis: list[str]
) -> list[PiGroup]:
    """Give each other quantity its group, in the familiar form where it has one."""
    named = [PiGroup(exponents, title) for title, exponents in find_named(dimensions)]
    named = [group for group in named if group.exponents.get(response, 1) == 1]
    others = [response, *(name for name in inputs if name not in basis)]
    return [
        next((group for group in named if group.exponents.keys() == own.keys()), PiGroup(own))
        for own in _on_basis(dimensions, basis, others)
    ]


def _bases(
    dimensions: Mapping[str, Dimension], inputs: list[str], size: int
) -> Iterator[Sequence[str]]:
    """Yield sets of repeating variables, simple dimensions first. The first set is independent."""
    ranked = sorted(inputs, key=lambda name: sum(map(abs, dimensions[name].values())))
    distinct = list({dimensions[n]: n for n in reversed(ranked) if dimensions[n]}.values())[::-1]
    yield [distinct[column] for column in row_reduce(_matrix(dimensions, distinct))[1]]
    yield from islice(combinations(distinct, size), _MAX_BASES)


def _whole(exponents: _Exponents) -> _Exponents:
    """Scale a group to small whole powers, if it has them."""
    factor = math.lcm(*(power.denominator for power in exponents.values()))
    scaled = {name: power * factor for name, power in exponents.items()}
    return scaled if max(map(abs, scaled.values())) <= _LARGEST_WHOLE else exponents


def _cost(exponents: _Exponents) -> tuple[Fraction, int, int, list[tuple[str, Fraction]]]:
    """Prefer small, whole powers, then few columns, then a short numerator. Names break ties."""
    size = sum((abs(p) + (p.denominator > 1) for p in exponents.values()), Fraction(0))
    above = sum(power > 0 for power in exponents.values())
    return size, len(exponents), above, sorted((name, -p) for name, p in exponents.items())


def _simplest(
    dimensions: Mapping[str, Dimension], response: str, inputs: list[str], size: int
) -> list[PiGroup]:
    """Take independent groups greedily: the familiar ones, then the simplest."""
    found = []
    for basis in _bases(dimensions, inputs, size):
        found += _on_basis(dimensions, basis, [response, *(n for n in inputs if n not in basis)])
    named = [PiGroup(exponents, title) for title, exponents in find_named(dimensions)]
    with_response = [group for group in named if group.exponents.get(response) == 1]
    simplest = min((own for own in found if response in own), key=_cost)
    first = with_response[0] if with_response else PiGroup(simplest)
    # A ratio of like quantities, such as deflection / length, beats a second Reynolds number.
    if len(simplest) <= 2 and len(first.exponents) > len(simplest):
        first = PiGroup(simplest)

    titles: dict[str | None, PiGroup] = {}
    for group in named:
        if response not in group.exponents:
            titles.setdefault(group.name, group)
    plain = {frozenset(own.items()): _whole(own) for own in found if response not in own}
    candidates = [*titles.values(), *map(PiGroup, sorted(plain.values(), key=_cost))]
    # Echelon rows of the groups taken so far, which test each candidate's independence.
    echelon: dict[str, _Exponents] = {}
    groups = [first]
    for group in candidates:
        if len(groups) > len(inputs) - size:
            break
        rest = group.exponents
        for pivot, row in echelon.items():
            if share := rest.get(pivot, 0) / row[pivot]:
                rest = {n: p for n in rest | row if (p := rest.get(n, 0) - share * row.get(n, 0))}
        if rest:
            echelon[next(iter(rest))] = rest
            groups.append(group)
    return groups
