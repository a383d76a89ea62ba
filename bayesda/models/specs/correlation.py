"""The user's own formula: a published correlation as it stands, or with parameters to fit."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

from bayesda.data.table import Constant, Table
from bayesda.data.units import Unit, parse_quantity
from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.models import options
from bayesda.models.effects.parameter_groups import ParameterGroups
from bayesda.models.means.formula import FormulaMean, Setting
from bayesda.models.noise import Noise
from bayesda.models.specs.regression import RegressionSpec

MOST_PARAMETERS, MOST_NODES = 20, 300


@dataclass(frozen=True, eq=False, repr=False)
class Correlation(RegressionSpec):
    """A formula for the response. Its parameters need neither starting values nor units.

    Parameters
    ----------
    response
        The column that the formula predicts.
    formula
        An expression in columns, constants and parameters. If it holds the response too, it is
        solved for it.
    parameters
        The names to fit; without any, only the noise is. A dict may give each a unit
        (``"kJ/mol"``), a rough value (``"80 kJ/mol"``), bounds (``(0, None)``) or None. Bare
        numbers, here and in `priors`, are in the unit that the summary shows.
    by_group
        Parameters that take a partially pooled value in each `group`.
    noise, noise_scale, blunders, curve, priors, group, independent, errors, censored, effects
        As for `PowerLaw`.

    Examples
    --------
    >>> Correlation("rate", "A * exp(-E / (R * T))", parameters=["A", "E"]).parameters
    ('A', 'E')
    """

    response: str
    formula: str
    parameters: Sequence[str] | Mapping[str, Any] | None = None
    by_group: Sequence[str] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        options.name("response", self.response)
        formula, names = Expression(self.formula), options.names("parameters", self.parameters)
        is_fitted = names or self.response in formula.names
        if len(names or ()) > MOST_PARAMETERS or (
            is_fitted and len(list(formula.tree.walk())) > MOST_NODES
        ):
            raise BayesdaError(
                f"A formula to fit may have at most {MOST_PARAMETERS} parameters, and {MOST_NODES} "
                "names, numbers and operations. Fix some parameters, or derive columns first."
            )
        for name in names or ():
            if name == self.response or name not in formula.names:
                fault = "is the response" if name == self.response else "is not in the formula"
                raise BayesdaError(f"The parameter {name!r} {fault}. Correct it, or leave it out.")
        if set(formula.names) == {self.response} or formula.tree.text == self.response:
            raise BayesdaError(f"The formula uses only the response {self.response!r}. Add to it.")
        if isinstance(self.parameters, Mapping):
            names = {name: _plain(name, value) for name, value in self.parameters.items()}  # type: ignore[assignment]
        self._store(
            parameters=names or None, by_group=options.names("by_group", self.by_group) or None
        )
        super().__post_init__()
        if shared := {"sigma", "nu"} & {*self.mean_parameters} & {*(self.priors or ())}:
            raise BayesdaError(f"The noise has a {min(shared)!r} too. Rename the parameter.")

        if self.by_group and not (self.group and {*self.by_group} <= {*self.mean_parameters}):
            raise BayesdaError("`by_group` must name some of the `parameters`, and needs `group`.")

    @property
    def effect_settings(self) -> dict[str, Any]:
        varied = {ParameterGroups.option: self.by_group} if self.by_group else {}
        return super().effect_settings | varied

    @property
    def mean_parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        """The parameters' names."""
        return tuple(self.parameters or ())

    def choose_columns(self, table: Table, taken: list[str]) -> tuple[Self, list[str], list[str]]:
        fitted, names = self.mean_parameters, Expression(self.formula).names
        known = replace(
            table, constants={**table.constants} | dict.fromkeys(fitted, Constant(1, Unit()))
        )
        for name in names:
            try:
                known.require(name)
            except BayesdaError as error:
                raise BayesdaError(f"{error} To fit {name!r}, list it in `parameters`.") from None
        notes = [f"{n!r} is fitted, so the data's {n!r} is not used." for n in fitted if n in table]
        return self, [name for name in names if name not in fitted], notes

    def mean(self, table: Table, noise: Noise) -> FormulaMean:
        if noise.scale != "linear":
            table.require_positive(self.response, "Drop those rows, or use noise_scale='linear'.")
        given = self.parameters if isinstance(self.parameters, Mapping) else {}
        settings = {name: _setting(name, given.get(name), table) for name in self.mean_parameters}
        for name in self.by_group or ():
            if name in (self.priors or ()) or all(map(math.isfinite, settings[name].bounds)):
                raise BayesdaError(
                    f"{name!r} varies by group: give it no prior, and at most one bound."
                )
            settings[name] = settings[name]._replace(by_group=True)
        formula = Expression(self.formula)
        return FormulaMean(table, self.response, noise, formula, settings, self.priors or ())


def _plain(name: str, value: Any) -> Any:
    """Return a parameter's setting as JSON values."""
    if isinstance(value, tuple | list) and len(value) == 2:
        return [None if end in (math.inf, -math.inf) else _plain(name, end) for end in value]
    if isinstance(value, Real):
        return options.number(f"The value of {name!r}", value)
    if not isinstance(value, str | None):
        raise BayesdaError(
            f"Give the parameter {name!r} a unit such as 'kJ/mol', a rough value such as "
            f"'80 kJ/mol', a pair of bounds or None, not {value!r:.60}."
        )
    return value


def _setting(name: str, value: Any, table: Table) -> Setting:
    if value is None:
        return Setting()
    if not isinstance(value, tuple):
        with suppress(BayesdaError):
            rough, unit = parse_quantity(value, table.dimensions)
            if not str(value).startswith("1/"):
                return Setting(unit if unit.text else None, rough)
        return Setting(table.parse_unit(value))
    ends = [_setting(name, end, table) for end in value]
    common = next((end.unit for end in ends if end.unit), None)
    low, high = (
        far
        if end.rough is None
        else end.unit.convert(end.rough, common)
        if end.unit and common
        else end.rough
        for end, far in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if low >= high:
        raise BayesdaError(f"The bounds of {name!r} must be a lower and then a higher value.")
    return Setting(common, bounds=(low, high))
