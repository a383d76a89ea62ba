"""What every model is before it meets data: a frozen specification."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields
from functools import wraps
from typing import TYPE_CHECKING, Any, ClassVar, Self

from bayesda.data.table import Table
from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays
from bayesda.graph.blocks import working
from bayesda.graph.problem import Problem
from bayesda.reading.read import read

if TYPE_CHECKING:
    import pymc as pm


class FrozenDict(dict):
    """A dict that cannot change, and so has a hash."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type, tuple[dict]]:
        return FrozenDict, (dict(self),)

    def _refuse(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError("A model cannot change. Make another, with dataclasses.replace.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


def frozen(value: Any) -> Any:
    """Return a value with its lists as tuples and its dicts frozen, all the way down."""
    if isinstance(value, Mapping):
        return FrozenDict({key: frozen(item) for key, item in value.items()})
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def _copyable(own: Callable[..., None], inherited: Callable[..., None]) -> Callable[..., None]:
    """Let a subclass's constructor also take all the fields by name, as copying and loading do."""

    @wraps(own)
    def construct(self: Any, *arguments: Any, **options: Any) -> None:
        is_copy = not arguments and options.keys() == {f.name for f in fields(self)}
        (inherited if is_copy else own)(self, *arguments, **options)

    return construct


@dataclass(frozen=True, eq=False, repr=False)
class ModelSpec(ABC):
    """A model before it meets data: a frozen, printable value, made of JSON values only."""

    kinds: ClassVar[dict[str, type[ModelSpec]]] = {}
    """Every kind of specification that has been defined, by name."""

    def __init_subclass__(cls) -> None:
        ModelSpec.kinds[cls.__name__] = cls
        if "__init__" in vars(cls):  # Written by hand: a dataclass gets its own only later.
            cls.__init__ = _copyable(cls.__init__, super(cls, cls).__init__)  # type: ignore

    @abstractmethod
    def bind(self, table: Table, inputs: Arrays | None = None) -> Problem:
        """Bind a settled specification to the rows it uses, with saved `inputs` if given."""

    @abstractmethod
    def settle(self, table: Table) -> tuple[Self, Table, list[str]]:
        """Check the data and make every automatic choice.

        Returns the specification with those choices written in, the rows to use, and notes.
        """

    @working("Examining the data")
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
            object.__setattr__(self, name, frozen(value))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(FrozenDict(vars(self)))

    def __repr__(self) -> str:
        shown = [
            f"{f.name}={getattr(self, f.name)!r}"
            for f in sorted(fields(self), key=lambda f: f.kw_only is True)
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
    if response in table.sides and (measured := (table.sides[response] == 0).sum()) < least:
        raise BayesdaError(
            f"A fit needs at least {least} values of {response!r} that are not limits, and these "
            f"data have {measured}. Add rows, or check that `censored` is 1 for limits only."
        )
    if not table.varies(response):
        raise BayesdaError(
            f"The response {response!r} is constant, so there is nothing to fit. "
            "Check the column, or choose another response."
        )
