"""The Box-Cox regression's specification."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

from bayesda.data.table import Table
from bayesda.data.units import parse_quantity
from bayesda.errors import BayesdaError, check_choice, warn
from bayesda.formula.design import Numeric
from bayesda.formula.terms import Formula
from bayesda.graph.arrays import Arrays
from bayesda.models import options
from bayesda.models.base import ModelSpec, require_rows
from bayesda.models.boxcox.problem import BoxCoxProblem
from bayesda.models.noise import LAWS
from bayesda.models.priors import PriorMap, check_priors
from bayesda.reading.screening import default_predictors


@dataclass(frozen=True, eq=False, repr=False)
class BoxCox(ModelSpec):
    """A linear model for a power of the response, with the power sampled jointly.

    ``(((y + shift) / g)^λ - 1) / λ = X b + sigma * noise``, where ``g`` is the geometric mean of
    ``y + shift`` (Box and Cox, 1964). The posterior's ``coefficient`` is ``g b``: the change in the
    response, in its unit, for one unit of each term, where the response is at its geometric mean.

    Parameters
    ----------
    formula
        ``"response ~ terms"`` as in R, with ``+ - * : / ^`` and ``.``. A term is a column, a
        function such as ``log(x)``, arithmetic inside ``I(...)``, or a category: a column of text,
        or ``C(column)``. Odd names go in backticks.
    noise
        ``"normal"``, ``"laplace"`` or ``"student"``, on the transformed scale.
    shift
        Added to the response first: a number in the response's unit, a quantity such as
        ``"2 mm"``, or ``"infer"``.
    power
        A number fixes λ. By default it is inferred.
    priors
        Priors of ``boxcox_lambda``, ``sigma``, ``nu`` or ``coefficient``, as for `PowerLaw`.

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
    noise: str = "normal"
    shift: float | str = 0
    power: float | None = None
    priors: PriorMap | None = None

    def __post_init__(self) -> None:
        Formula(self.formula)
        check_choice("noise", self.noise, tuple(LAWS))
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
        names = ("boxcox_lambda", "sigma", "nu", "coefficient")
        self._store(priors=check_priors(self.priors, names))

    @property
    def response(self) -> str:
        """The column on the formula's left side."""
        return Formula(self.formula).response

    def settle(self, table: Table) -> tuple[Self, Table, list[str]]:
        formula, notes = Formula(self.formula), []
        response = formula.response
        for name in (response, *formula.mentioned):
            table.require(name)
        if formula.has_dot:
            numeric, remarks = default_predictors(table, response)
            others = [name for name in table.columns if name in numeric or _groups(table, name)]
            formula = Formula(formula.expand_dot([name for name in others if name != response]))
            notes += [f"The formula was read as {formula.text}.", *remarks]
        table.si(response)
        table = table.complete([response, *formula.names])
        require_rows(table, response)
        spec = replace(self, formula=formula.text)
        problem = spec.bind(table)
        problem.design.require_defined(table)
        self._check_shift(problem)
        return spec, table, notes + _check_design(problem)

    def _check_shift(self, problem: BoxCoxProblem) -> None:
        table, response = problem.table, problem.response
        if self.shift == 0:
            table.require_positive(response, "Give a shift, use shift='infer', or drop those rows.")
        elif table.units[response].decibel:
            raise BayesdaError(f"{response!r} is a level in decibels, which takes no shift.")
        elif self.shift != "infer" and (low := table.si(response) + problem.first_shift <= 0).any():
            raise BayesdaError(
                f"{response!r} plus the shift {self.shift} is not positive at "
                f"{table.describe_rows(low)}. Give a larger shift, or use shift='infer'."
            )

    def bind(self, table: Table, inputs: Arrays | None = None) -> BoxCoxProblem:
        return BoxCoxProblem(self, table, self.response, inputs)


def _groups(table: Table, name: str) -> bool:
    """Whether a column is text that sorts the rows into groups, unlike a note or a row's name."""
    return name not in table.units and 1 < len(set(table[name]) - {None}) <= len(table) / 2


def _check_design(problem: BoxCoxProblem) -> list[str]:
    """Refuse a design with too few rows, and return notes on how it was understood."""
    design, table, kept = problem.design, problem.table, problem.fitted_columns
    if len(table) < (least := len(kept) + 1 + (problem.spec.power is None)):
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
        name in table.units and table.units[name].offset for name in problem.columns
    ):
        notes.append(
            "In the formula, logarithms are of values in SI, and temperatures are absolute."
        )
    return notes
