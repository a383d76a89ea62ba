"""What every regression's specification shares: its effects, its noise, and how it is settled."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from bayesda.data.table import Table
from bayesda.errors import BayesdaError, check_choice
from bayesda.graph.arrays import Arrays
from bayesda.models import options
from bayesda.models.base import ModelSpec, require_rows
from bayesda.models.bend import Bend
from bayesda.models.censoring import CensoredNoise, with_limits
from bayesda.models.choices import choose, explains_bend
from bayesda.models.dependence import check_independent
from bayesda.models.effects.curve.effect import Curve, CurvedRegression, curve_axes
from bayesda.models.effects.error_bars import ErrorBars
from bayesda.models.effects.group_exponents import GroupExponents, exponent_axes
from bayesda.models.effects.groups import Groups, SecondGroups
from bayesda.models.effects.standard_errors import check_errors, recorded_errors
from bayesda.models.noise import LAWS, SCALES, Noise
from bayesda.models.parts import Effect, Mean
from bayesda.models.priors import PriorMap, check_priors
from bayesda.models.recording import needed_flags
from bayesda.models.regression import Regression

_NOISE_PARAMETERS = ("sigma", "nu", "blunder_rate", "boxcox_lambda")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionSpec(ModelSpec):
    """The options of every regression, which `PowerLaw` documents. A subclass adds a `mean`."""

    noise: str = "auto"
    noise_scale: str = "auto"
    blunders: bool = False
    curve: bool = False
    priors: PriorMap | None = None
    group: str | Sequence[str] | None = None
    group_exponents: bool | str = "auto"
    independent: bool | float | str = "auto"
    errors: Mapping[str, str | float] | None = None
    censored: str | None = None
    effects: Mapping[str, Any] | None = None

    if TYPE_CHECKING:

        @property
        def response(self) -> str:
            """The column to explain, which each subclass gives as a field or a property."""

    mean_parameters: ClassVar[tuple[str, ...]] = ()
    """The mean's variables that may have a prior of the user's own."""

    def __post_init__(self) -> None:
        check_choice("noise", self.noise, ("auto", *LAWS))
        check_choice("noise_scale", self.noise_scale, ("auto", *SCALES))
        groups = options.names("group", self.group) or ()
        if self.response in groups:
            raise BayesdaError(
                f"{self.response!r} is the response, so it cannot also explain itself. "
                "Choose another `group`."
            )
        if len(groups) > 2:
            raise BayesdaError(
                f"A model takes one or two grouping columns, not {', '.join(groups)}. Keep two."
            )
        if self.group_exponents not in ("auto", False, bool(groups)):
            raise BayesdaError(
                "group_exponents must be 'auto' or False, or True together with `group`, "
                f"not {self.group_exponents!r}."
            )
        if not isinstance(self.effects, Mapping | None):
            raise BayesdaError(
                "effects must be a dict that gives each effect's option its setting."
            )
        for option in self.effects or ():
            if option not in Effect.kinds or hasattr(self, option):
                raise BayesdaError(
                    f"{option!r} is not one of `effects`. Import the module that defines it, or if "
                    "it is an option of the model, give it as that."
                )
        parameters = [name for kind in Effect.kinds.values() for name in kind.priors]
        self._store(
            blunders=bool(self.blunders),
            curve=bool(self.curve),
            group=groups if len(groups) > 1 else next(iter(groups), None),
            independent=check_independent(self.independent),
            priors=check_priors(
                self.priors, (*self.mean_parameters, *_NOISE_PARAMETERS, *parameters)
            ),
            errors=check_errors(self.errors),
            effects=self.effects or None,
        )

    @property
    def groups(self) -> tuple[str, ...]:
        """The grouping columns."""
        return options.names("group", self.group) or ()

    @property
    def effect_settings(self) -> dict[str, Any]:
        """The setting of each effect in use, by its option."""
        built_in: dict[str, Any] = dict(zip((Groups.option, SecondGroups.option), self.groups))  # noqa: B905
        built_in[GroupExponents.option] = self.group_exponents not in ("auto", False)
        built_in |= {kind.option: getattr(self, kind.option) for kind in (ErrorBars, Curve)}
        return {k: setting for k, setting in built_in.items() if setting} | dict(self.effects or {})

    def takes_log(self, table: Table) -> bool:
        """Return whether the noise can act on the response's logarithm."""
        return bool((table.si(self.response) > 0).all())

    @abstractmethod
    def mean(self, table: Table, noise: Noise) -> Mean:
        """Return the mean for some rows, refusing data that do not suit it."""

    @abstractmethod
    def choose_columns(self, table: Table, taken: list[str]) -> tuple[Self, list[str], list[str]]:
        """Return the specification with its columns written in, those columns, and notes.

        `taken` are the columns that effects use.
        """

    def choose_mean(self, table: Table) -> tuple[Self, list[str]]:
        """Return the specification with its mean's automatic choices made, and notes."""
        return self, []

    def unconstrained(self) -> Self:
        """Return the model by which the noise is judged, which no constraint may distort."""
        return self

    def explains_bend(self, table: Table, bend: Bend) -> bool:
        """Return whether shared errors account for all that looks like a bend."""
        return explains_bend(self, table, bend)

    def bind(self, table: Table, inputs: Arrays | None = None) -> Regression:
        law = "student" if self.noise == "auto" else self.noise
        scale = "log" if self.noise_scale == "auto" else self.noise_scale
        noise = CensoredNoise if self.response in table.sides else Noise
        mean, settings = self.mean(table, noise(law, scale, self.blunders)), self.effect_settings
        if GroupExponents.option in settings and not exponent_axes(mean, self.groups[0]).size:
            del settings[GroupExponents.option]
        return (CurvedRegression if self.curve else Regression)(self, mean, settings, inputs)

    def settle(self, table: Table) -> tuple[Self, Table, list[str]]:
        settings = self.effect_settings.items()
        taken = [
            name
            for option, setting in settings
            for name in Effect.kinds[option].uses(setting, table)
        ]
        taken += [] if self.censored is None else [options.name("censored", self.censored)]
        for name in (self.response, *taken):
            table.require(name)
        spec, columns, notes = self.choose_columns(table, taken)
        table.bounds(self.response)
        needed = [
            name for name in taken if name not in (self.censored, *(self.errors or {}).values())
        ]
        needed += needed_flags(table, self.censored)
        table = table.complete([self.response, *columns, *needed])
        table = with_limits(table, self.response, self.censored)
        require_rows(table, self.response)
        plain: dict[str, Any] = {
            "noise_scale": "log",
            "independent": True,
            "group_exponents": False,
        }
        if self.noise_scale == "auto" and not self.takes_log(table):
            plain["noise_scale"] = "linear"
            notes.append(
                f"The noise was taken as additive, because {self.response!r} is zero or negative "
                f"at {table.describe_rows(table.si(self.response) <= 0)}."
            )
        spec = replace(spec, **{k: v for k, v in plain.items() if getattr(self, k) == "auto"})
        spec = replace(spec, independent=spec.independent or True)
        if table.errors and self.errors != {}:
            measured = self.response, *spec.mean(table, Noise("normal", spec.noise_scale)).features
            unwanted = (*columns, *(getattr(self, "exclude", None) or ()))
            found = recorded_errors(table, measured, unwanted) | dict(self.errors or {})
            spec = replace(spec, errors=found or None)
        spec, more = spec.choose_mean(table)
        if spec.curve and not curve_axes(spec.bind(table).mean).size:
            spec = replace(spec, curve=False)
            more.append("No curve was fitted, because no Pi group of the predictors varies.")
        spec, chosen = choose(self, spec, table)
        return spec, table, notes + more + chosen
