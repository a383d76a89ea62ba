"""The Box-Cox regression's specification."""

from __future__ import annotations

import re
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from bayesda.data.table import Table
from bayesda.data.units import parse_quantity
from bayesda.errors import BayesdaError, warn
from bayesda.formula.design import Numeric
from bayesda.formula.terms import Formula, column_of, is_declared_category
from bayesda.models import options
from bayesda.models.means.design import LinearDesign
from bayesda.models.noise import Noise
from bayesda.models.specs.regression import RegressionSpec
from bayesda.reading.screening import default_predictors

_MOST_LEVELS, _WIDE = 500, 2.0
_POWERS = {"log": 0.0, "linear": 1.0}


@dataclass(frozen=True, eq=False, repr=False)
class BoxCox(RegressionSpec):
    """A linear model for a power of the response, with the power sampled jointly.

    ``(((y + shift) / g)^λ - 1) / λ = X b + sigma * noise``, where ``g`` is the geometric mean of
    ``y + shift`` (Box and Cox, 1964). The posterior's ``coefficient`` is ``g b``: the change in the
    response, in its unit, for one unit of each term, where the response is at its geometric mean.

    Parameters
    ----------
    formula
        ``"response ~ terms"`` as in R, with ``+ - * : / ^`` and ``.``. A term is a column, a
        function such as ``log(x)``, arithmetic inside ``I(...)``, or a category: a column of text,
        or ``C(column)``. Odd names go in backticks. ``(1 | rig)`` is the same as ``group="rig"``.
    noise, blunders, curve, group, group_exponents, independent, errors, censored, effects
        As for `PowerLaw`, on the transformed scale.
    noise_scale
        ``"log"`` is the same as ``power=0``, and ``"linear"`` as ``power=1``.
    shift
        Added to the response first: a number in the response's unit, a quantity such as
        ``"2 mm"``, or ``"infer"``.
    power
        A number fixes λ. By default it is inferred.
    priors
        Priors of ``boxcox_lambda``, ``coefficient``, the noise or the groups, as for `PowerLaw`.

    Examples
    --------
    >>> import bayesda as bd
    >>> model = bd.BoxCox("time ~ C(poison) + treatment")
    >>> fit = bd.fit(model, bd.example("poisons"), random_seed=1)
    >>> round(float(fit.idata.posterior["boxcox_lambda"].median()) * 4) / 4
    -0.75
    """

    formula: str
    _: KW_ONLY
    noise_scale: str = "boxcox"
    shift: float | str = 0
    power: float | None = None

    mean_parameters = ("coefficient",)

    def __post_init__(self) -> None:
        self._store(group=[*dict.fromkeys([*self.groups, *Formula(self.formula).groups])])
        if self.noise_scale == "auto":
            self._store(noise_scale="boxcox")
        super().__post_init__()
        if not isinstance(self.shift, str):
            self._store(shift=options.number("shift", self.shift))
        elif self.shift != "infer":
            try:
                parse_quantity(self.shift)
            except BayesdaError as error:
                raise BayesdaError(
                    f"shift must be a number, a quantity such as '2 mm', or 'infer'. {error}"
                ) from None
        if self.power is not None:
            self._store(power=options.number("power", self.power))
        if (implied := _POWERS.get(self.noise_scale)) is not None:
            if self.power not in (None, implied):
                raise BayesdaError(
                    f"noise_scale={self.noise_scale!r} is a power of {implied:g}, not "
                    f"{self.power:g}. Give one of the two."
                )
            self._store(power=implied, noise_scale="boxcox")

    @property
    def response(self) -> str:
        """The column on the formula's left side."""
        return Formula(self.formula).response

    def settle(self, table: Table) -> tuple[Self, Table, list[str]]:
        spec, notes = self._with_category_as_group(table)
        settled, table, more = RegressionSpec.settle(spec, table)
        return settled, table, notes + more

    def _with_category_as_group(self, table: Table) -> tuple[Self, list[str]]:
        """Give a category with very many levels sparse effects, under a prior too wide to pool."""
        if self.groups or self.priors or len(table) <= _MOST_LEVELS:
            return self, []
        plain = not (self.errors or self.censored or self.effects)
        spec, _, notes = self.choose_columns(table, []) if plain else (self, [], [])
        for label in Formula(spec.formula).factors:
            name = column_of(label)
            if not name or name not in table.columns:
                continue
            if name in table.units and not is_declared_category(label):
                continue
            rest, levels = f"{spec.formula} - {label}", len(np.unique(table.labels(name)))
            if _MOST_LEVELS < levels < len(table) and name not in Formula(rest).names:
                note = (
                    f"{name} has {levels:,} levels, so their effects are listed as a group's. They "
                    "are not pooled: group_sigma is only their prior."
                )
                y = table.si(self.response)
                y = y[np.isfinite(y)]
                spread = np.log(y).std() if y.min() > 0 else y.std() / np.abs(y).mean()
                wide = {"dist": "LogNormal", "mu": float(np.log(_WIDE * spread)), "sigma": 1e-4}
                changes: Any = {"priors": {"group_sigma": wide}, "group_exponents": False}
                term = re.escape(label)
                rest = re.sub(rf" \+ {term}(?= [+-] )(.*) - {term}$", r"\1", rest)
                return replace(self, formula=rest, group=name, **changes), [*notes, note]
        return self, []

    def choose_columns(self, table: Table, taken: list[str]) -> tuple[Self, list[str], list[str]]:
        formula, notes = Formula(self.formula), []
        for name in formula.mentioned:
            table.require(name)
        if formula.has_dot:
            numeric, remarks = default_predictors(table, self.response, taken, flags=True)
            others = [name for name in table.columns if name in numeric or _groups(table, name)]
            others = [name for name in others if name not in (self.response, *taken)]
            formula = Formula(formula.expand_dot(others))
            notes += [f"The formula was read as {formula.text}.", *remarks]
        return replace(self, formula=formula.text), list(formula.names), notes

    def mean(self, table: Table, noise: Noise) -> LinearDesign:
        return LinearDesign(table, Formula(self.formula), noise, self.shift, self.power)

    def choose_mean(self, table: Table) -> tuple[Self, list[str]]:
        return self, _check_design(self.mean(table, Noise("normal", "boxcox")))


def _groups(table: Table, name: str) -> bool:
    """Whether a column is text that sorts the rows into groups, unlike a note or a row's name."""
    return name not in table.units and 1 < len(set(table[name]) - {None}) <= len(table) / 2


def _check_design(mean: LinearDesign) -> list[str]:
    """Refuse a design with too few rows, and return notes on how it was understood."""
    design, table, kept = mean.design, mean.table, mean.fitted_columns
    if len(table) < (least := len(kept) + 1 + (mean.transform.power is None)):
        raise BayesdaError(
            f"The formula has {len(design.columns)} coefficients, and {len(table)} rows leave too "
            f"little to measure the noise and the power. Remove terms, or give at least "
            f"{least} rows."
        )
    notes = []
    if dropped := [label for j, label in enumerate(design.labels) if j not in kept]:
        notes.append(
            f"Left out {', '.join(dropped)}: constant in these rows, or determined by the terms "
            "before. The other coefficients take up any effect."
        )
        warn(notes[0])
    if any(isinstance(f, Numeric) and f.takes_si_logarithm for f in design.factors.values()) or any(
        name in table.units and table.units[name].offset for name in mean.columns
    ):
        notes.append(
            "In the formula, logarithms are of values in SI, and temperatures are absolute."
        )
    return notes
