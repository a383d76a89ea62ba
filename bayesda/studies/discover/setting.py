"""From a table to the numbers that the search sees, and from a found law back to a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.formula.tokens import quoted
from bayesda.models.specs.laws import AdditivePowerLaw, PowerLaw
from bayesda.models.starts import extremes_first
from bayesda.reading.read import read
from bayesda.reading.screening import default_predictors
from bayesda.studies.discover.problem import Law, Noise, Problem

MOST_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Setting:
    """A `Problem`, with the names of its columns.

    A predictor with units that takes negative values has two columns: its size, which is derived
    into the table, and its sign. One without units stays as it is, and is raised to no power.
    """

    table: Table
    rows: np.ndarray  # The table's rows in the problem.
    model: PowerLaw  # Of the positive columns.
    spellings: tuple[str, ...]  # Each column as a restricted expression.
    problem: Problem
    notes: tuple[str, ...]

    @classmethod
    def build(cls, table: Table, asked: PowerLaw, rng: np.random.Generator) -> "Setting":
        """Check the response and predictors of `asked` against a table."""
        response, names, notes = asked.response, asked.predictors, []
        for name in (response, *(names or ()), *(asked.exclude or ())):
            table.require(name)
        if names is None:
            names, found = default_predictors(table, response, asked.exclude or ())
            notes = [f"Predictors taken: {', '.join(names) or 'none'}.", *found]
        names = [name for name in names if name not in (asked.exclude or ())]
        table = table.complete([response, *names])
        table.refuse_limits(response, "The search for a formula")
        if asked.constraint == "free":  # A constant would only be confused with the coefficient.
            names = [name for name in names if table.varies(name)]

        powered: dict[str, str] = {}
        signed: dict[str, np.ndarray] = {}
        for name in names:
            values, text = table.si(name), quoted(name)
            if (values > 0).all():
                powered[name] = text
            elif not table.units[name].dimension:
                signed |= {text: values} if table.varies(name) else {}
            elif values.all():
                table = read(table, derive={f"|{name}|": f"abs({text})"})
                powered[f"|{name}|"] = f"abs({text})" if values.max() > 0 else f"(-{text})"
                signed |= {f"({text}/abs({text}))": np.sign(values)} if values.max() > 0 else {}
            else:
                raise BayesdaError(
                    f"{name!r} has units and is zero at {table.describe_rows(values == 0)}, so it "
                    "cannot be raised to a power. Leave out those rows with `where`, or the column."
                )
        if signed and not powered:  # A model needs one predictor to raise to a power, if only 0.
            table, powered = read(table, constants={"1": "1"}), {"1": "1"}

        # The model refuses too few rows, a constant response and a dimension out of reach.
        idle = {
            name: 0 for name in powered if not (table.units[name].dimension or table.varies(name))
        }
        model = replace(asked, predictors=tuple(powered), exclude=None, fixed=idle)
        notes += [
            f"{name!r} is a constant without units, so the coefficients absorb it."
            for name in idle
            if name in names
        ]
        prior = model.prepare(table).mean.term_priors[0]  # type: ignore[attr-defined]
        offset, basis = (
            np.where(np.abs(a) < 1e-12, 0, a) for a in (prior.offset, np.linalg.qr(prior.factor)[0])
        )
        columns = np.column_stack([*map(table.si, powered), *signed.values()])
        rows = extremes_first(columns, rng)[:MOST_ROWS]
        if len(rows) < len(table):
            notes.append(f"The search used {len(rows):,} random rows; `best` is fitted to all.")
        pure = [not table.units[name].dimension for name in powered] + [True] * len(signed)
        problem = Problem(
            table.si(response)[rows],
            columns[rows],
            np.array(pure),
            offset,
            basis,
            asked.constraint == "hard",
        )
        return cls(table, rows, model, (*powered.values(), *signed), problem, tuple(notes))

    @cached_property
    def names(self) -> Sequence[str]:
        """The table's name for each positive column."""
        return self.model.predictors or ()

    def specify(self, law: Law, noise: Noise) -> AdditivePowerLaw:
        """The model that states a law."""
        multiplier, *factors = (
            f.text(self.spellings) if f else None for f in (law.multiplier, *law.factors)
        )
        flip, signs = self.signs(law)
        if flip < 0:
            multiplier = f"-({multiplier})" if multiplier else "-1"
        pins = [
            {name: b for name, b in zip(self.names, row, strict=True) if not (free and b)}
            for free, row in zip(law.free, law.exponents.tolist(), strict=True)
        ]
        y = self.table.si(self.model.response)
        signable = y.all() and (multiplier or any(factors) or y.min() > 0 or y.max() < 0)
        return AdditivePowerLaw(
            self.model.response,
            self.names,
            constraint=self.model.constraint,
            terms=len(law),
            signs=tuple(signs.tolist()) if signs.min() < 0 else None,
            power=law.power,
            fixed=pins if any(pins) else None,
            factors=factors if any(factors) else None,
            multiplier=multiplier,
            noise="auto" if noise.robust else "normal",
            noise_scale="log" if noise.log and signable else "linear",
        )

    def signs(self, law: Law) -> tuple[int, np.ndarray]:
        """The sign of the whole law and of each term, with as few minus signs as may be."""
        flip, signs = int(np.sign(self.problem.size)), law.signs.astype(int)
        if abs(law.power) == 1:
            flip, signs = 1, flip * signs
        if 1 / law.power % 1 == 0 and signs.max() < 0:
            flip, signs = flip * (-1) ** round(abs(1 / law.power)), -signs
        return flip, signs
