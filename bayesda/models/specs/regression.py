"""What every regression's specification shares: its effects, its noise, and how it is settled."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from bayesda.data.table import Table
from bayesda.errors import BayesdaError, check_choice
from bayesda.graph.arrays import Arrays
from bayesda.models import options
from bayesda.models.base import ModelSpec, require_rows
from bayesda.models.effects.curve.effect import Curve, CurvedRegression, curve_axes
from bayesda.models.effects.error_bars import ErrorBars
from bayesda.models.effects.groups import Groups
from bayesda.models.effects.standard_errors import check_errors
from bayesda.models.noise import LAWS, SCALES, Noise
from bayesda.models.parts import Effect, Mean
from bayesda.models.priors import PriorMap, check_priors
from bayesda.models.regression import Regression

_NOISE_PARAMETERS = ("sigma", "nu", "blunder_rate", "boxcox_lambda")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionSpec(ModelSpec):
    """The options of every regression, which `PowerLaw` documents. A subclass adds a `mean`."""

    noise: str = "auto"
    noise_scale: str = "log"
    blunders: bool = False
    curve: bool = False
    priors: PriorMap | None = None
    group: str | None = None
    errors: Mapping[str, str | float] | None = None
    effects: Mapping[str, Any] | None = None

    if TYPE_CHECKING:

        @property
        def response(self) -> str:
            """The column to explain, which each subclass gives as a field or a property."""

    mean_parameters: ClassVar[tuple[str, ...]] = ()
    """The mean's variables that may have a prior of the user's own."""

    def __post_init__(self) -> None:
        check_choice("noise", self.noise, ("auto", *LAWS))
        check_choice("noise_scale", self.noise_scale, SCALES)
        if self.group is not None and options.name("group", self.group) == self.response:
            raise BayesdaError(
                f"{self.group!r} is the response, so it cannot also explain itself. "
                "Choose another `group`."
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
            priors=check_priors(
                self.priors, (*self.mean_parameters, *_NOISE_PARAMETERS, *parameters)
            ),
            errors=check_errors(self.errors),
            effects=self.effects or None,
        )

    @property
    def effect_settings(self) -> dict[str, Any]:
        """The setting of each effect in use, by its option."""
        built_in = {kind.option: getattr(self, kind.option) for kind in (Groups, ErrorBars, Curve)}
        return {k: setting for k, setting in built_in.items() if setting} | dict(self.effects or {})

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

    def bind(self, table: Table, inputs: Arrays | None = None) -> Regression:
        noise = Noise(
            "student" if self.noise == "auto" else self.noise, self.noise_scale, self.blunders
        )
        kind = CurvedRegression if self.curve else Regression
        return kind(self, self.mean(table, noise), self.effect_settings, inputs)

    def settle(self, table: Table) -> tuple[Self, Table, list[str]]:
        settings = self.effect_settings.items()
        taken = [
            name
            for option, setting in settings
            for name in Effect.kinds[option].uses(setting, table)
        ]
        for name in (self.response, *taken):
            table.require(name)
        spec, columns, notes = self.choose_columns(table, taken)
        table.si(self.response)
        table = table.complete([self.response, *columns, *taken])
        require_rows(table, self.response)
        spec, more = spec.choose_mean(table)
        if spec.curve and not curve_axes(spec.bind(table).mean).size:
            spec = replace(spec, curve=False)
            more.append("No curve was fitted, because no Pi group of the predictors varies.")
        if spec.noise != "auto":
            return spec, table, notes + more
        trial = (spec if spec.curve else spec.unconstrained()).bind(table)
        noise, blunders = "student", False
        if not trial.is_mixture:
            noise, blunders = trial.choose_noise()
        if noise == "student":
            more.append("Student-t noise was chosen, because the residuals have heavy tails.")
        return replace(spec, noise=noise, blunders=spec.blunders or blunders), table, notes + more
