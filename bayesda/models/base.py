"""What every model is before it meets data: a frozen specification."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from dataclasses import MISSING, dataclass, fields
from typing import TYPE_CHECKING, Any, Self

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays
from bayesda.graph.problem import Problem
from bayesda.reading.read import read

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False, repr=False)
class ModelSpec(ABC):
    """A model before it meets data: frozen, printable, and made of JSON values only."""

    @abstractmethod
    def bind(self, table: Table, inputs: Arrays | None = None) -> Problem:
        """Bind a settled specification to the rows it uses, with saved `inputs` if given."""

    @abstractmethod
    def settle(self, table: Table) -> tuple[Self, Table, list[str]]:
        """Check the data and make every automatic choice.

        Returns the specification with those choices written in, the rows to use, and notes.
        """

    def prepare(self, data: Any) -> Problem:
        """Bind the model to a table, or to any source that `read` takes."""
        spec, table, notes = self.settle(read(data))
        problem = spec.bind(table)
        problem.notes = tuple(notes)
        return problem

    def build(self, data: Any) -> pm.Model:
        """Return the model as an ordinary ``pm.Model``, to extend or to sample yourself."""
        return self.prepare(data).build()

    def to_dict(self) -> dict[str, Any]:
        """Return the constructor's arguments as JSON values."""
        return json.loads(json.dumps({f.name: getattr(self, f.name) for f in fields(self)}))

    def _store(self, **values: Any) -> None:
        """Replace fields by their validated forms, during construction."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        shown = [
            f"{f.name}={getattr(self, f.name)!r}"
            for f in fields(self)
            if f.default is MISSING or getattr(self, f.name) != f.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def require_rows(table: Table, response: str, least: int = 3) -> None:
    """Refuse data that are too few, or whose response never changes."""
    if len(table) < least:
        raise BayesdaError(
            f"A fit needs at least {least} complete rows, and these data have {len(table)}. "
            "Add rows, or leave out the columns that have gaps."
        )
    if not table.varies(response):
        raise BayesdaError(
            f"The response {response!r} is constant, so there is nothing to fit. "
            "Check the column, or choose another response."
        )
