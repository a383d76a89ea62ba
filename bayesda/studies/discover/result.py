"""What `discover` returns, and its tables."""

import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayesda.data.dimension import Dimension
from bayesda.data.table import Table
from bayesda.data.units import parse_unit
from bayesda.dimensions.catalogue import name_constant
from bayesda.errors import BayesdaError
from bayesda.models.specs.correlation import Correlation
from bayesda.models.specs.laws import PowerLaw
from bayesda.results.fit import Fit
from bayesda.results.fitting import fit
from bayesda.results.summary import jsonable, paragraphs, preformatted
from bayesda.studies.analyse.columns import take_linearly
from bayesda.studies.analyse.held_out import held_out_errors
from bayesda.studies.discover.descent import Loss, refit
from bayesda.studies.discover.evidence import Candidate, weigh
from bayesda.studies.discover.formulas import Writer
from bayesda.studies.discover.hypothesis import Hypothesis
from bayesda.studies.discover.measurements import Variables

_FINDINGS = {
    "exact": "A simple law fits the data to within their noise",
    "ambiguous": "The data do not single out one law. The plainest likely one is",
    "free": "No simple law fits as well as one with free exponents, which is",
    "approximate": "No short law is exact. The best for its length leaves a pattern in its "
    "residuals, and is",
    "unexplained": "No law that was tried explains half of the response's variance, so none "
    "is established. The best for its length is",
    "violated": "The data violate the dimensional constraint: exponents that ignore the units fit "
    "far better. A quantity may be missing, or a unit wrong. Run check_dimensions, or search with "
    "constraint='auto'. The closest valid law is",
}
_DERIVED = ("N", "Pa", "J", "W", "V", "ohm")
_CURVE_ROWS = 600
_BLUNDER, _MOST_BLUNDERS = 8.0, 0.05  # In robust scales, and as a share of the rows.


@dataclass(frozen=True, repr=False, eq=False)
class Discovery:
    """The laws that `discover` found, ranked.

    Attributes
    ----------
    verdict : str
        ``"exact"``; ``"ambiguous"`` (no simple law reaches a probability of 0.9); ``"free"``
        (free exponents fit better); ``"approximate"`` (the residuals hold a pattern);
        ``"unexplained"`` (the law accounts for under half of the variance); or ``"violated"``
        (the data contradict the units).
    laws : DataFrame
        Best first: the SymPy ``expression`` in SI, its ``probability``, whether its exponents
        are ``simple``, its number of ``terms``, its ``length`` in operations, the ``scatter`` about
        it, its ``text`` and ``latex``, and the same between dimensionless groups (``groups``,
        ``groups_latex``). The probabilities fall short of 1 by the chance that the truth is none
        of these.
    coefficients : DataFrame
        Each term of the first law as written: its ``product`` of powers, the size of its
        ``coefficient`` in SI with a 99% interval, and that coefficient's ``unit`` and ``name``.
    exponents : DataFrame
        By term and predictor, the first law's ``exponent``, and its ``estimate`` and 95% interval
        when that term's exponents are fitted freely within the constraint. The terms are those of
        `model`, in which every bracket starts with 1.
    model : Correlation
        The first law as a model, which `best` fits to `data`.
    noise : str
        The noise that suited it.
    hypothesis : Hypothesis or None
        The verdict on a stated group or law.
    notes : tuple of str
        Whatever else the reader should know.
    """

    verdict: str
    laws: pd.DataFrame
    coefficients: pd.DataFrame
    exponents: pd.DataFrame
    model: Correlation
    data: Table
    noise: str
    hypothesis: Hypothesis | None
    notes: tuple[str, ...]
    _terms: tuple[str, ...]
    _sampling: Mapping[str, Any]
    _floor: Callable[[], float]

    @property
    def exact(self) -> bool:
        """Whether one simple law has a probability of at least 0.9, all alternatives counted."""
        return self.verdict == "exact"

    @cached_property
    def best(self) -> Fit:
        """The first law as a full `Fit`. It is sampled when first asked for."""
        return fit(self.model, self.data, **self._sampling)

    @cached_property
    def floor(self) -> float:
        """The scatter about a smooth curve on rows that it has not seen; NaN if unknown."""
        return self._floor()

    def finding(self) -> str:
        """Return the outcome in words, ending with the first law."""
        return f"{_FINDINGS[self.verdict]}: {self._first_law()}"

    def _first_law(self) -> str:
        """With the SI unit of each quantity in it that the table gives in another."""
        first, changed = self.laws.iloc[0], []
        used = {self.model.response, *map(str, first["expression"].free_symbols)}
        for name, unit in self.data.units.items():
            if name in used and not unit.decibel and (unit.offset or abs(unit.scale - 1) > 1e-9):
                si = si_name(unit.dimension) or ("rad" if unit.radians else "")
                changed.append(f"{name} in {si}" if si else f"{name} as a plain number")
        return first["text"] + (f"   (in SI: {', '.join(changed)})" if changed else "")

    def to_dict(self) -> dict[str, Any]:
        """Return the outcome and the tables as JSON values."""
        tables = {
            "laws": self.laws,
            "coefficients": self.coefficients.reset_index(),
            "exponents": self.exponents.reset_index(),
        }
        return jsonable(
            {"finding": self.finding()}
            | {key: getattr(self, key) for key in ("verdict", "exact", "noise", "notes")}
            | {key: table.to_dict("records") for key, table in tables.items()}
            | {"model": self.model.to_dict()}
            | {"hypothesis": self.hypothesis and asdict(self.hypothesis)}
        )

    def __repr__(self) -> str:
        first = self.laws.iloc[0]
        lines = [f"{_FINDINGS[self.verdict]}:", f"    {self._first_law()}"]
        if first["groups"]:
            lines.append(f"In groups: {first['groups']}")
        if self.hypothesis:
            lines.append(str(self.hypothesis))
        lines += ["", "  probability  length  scatter  law"]
        lines += [
            f"  {law.probability:11.3f}  {law.length:6}  {law.scatter:7.3g}  {law.text}"
            for law in self.laws.itertuples()
        ]
        lines.append(f"  {max(1 - self.laws['probability'].sum(), 0):11.3f}  {'':15}  any other")
        if not self.exact and self.floor > 0:
            lines.append(f"  {'':19}  {self.floor:7.3g}  a smooth curve, as the floor")
        lines.append("")
        if len(carried := self.coefficients[self.coefficients["unit"] != ""]):
            lines.append("Coefficients with units, with 99% intervals:")
            for term in carried.itertuples():
                size = f"{term.coefficient:.4g} [{term.lower:.4g}, {term.upper:.4g}] {term.unit}"
                name = f", as {term.name}" if term.name else ""
                lines.append(f"  {size}{name}")
            lines.append("")
        fits = self.verdict not in ("approximate", "unexplained")  # Or the intervals mislead.
        if fits and (self.exponents["lower"] < self.exponents["upper"]).any():
            lines += ["Exponents of each term when fitted freely, with 95% intervals:"]
            lines.append(self._exponent_table())
            lines += [f"  term {k}: {text}" for k, text in enumerate(self._terms)]
            lines.append("")
        return paragraphs([*lines, f"Noise: {self.noise}.", *self.notes])

    def _repr_html_(self) -> str:
        return preformatted(str(self))

    def _exponent_table(self) -> str:
        def cell(row: pd.Series) -> str:
            estimate, lower, upper = (
                round(row[key], 3) + 0 for key in ("estimate", "lower", "upper")
            )
            if np.isnan(lower):
                return f"{estimate:g} (no interval)"
            if row["lower"] == row["upper"]:
                return f"{estimate:g} (fixed)"
            return f"{estimate:.3f} [{lower:.3f}, {upper:.3f}]"

        cells = self.exponents.apply(cell, axis=1)
        table = pd.DataFrame({f"term {k}": cells[k] for k in range(len(self._terms))})
        return "\n".join(f"  {line}" for line in table.rename_axis(None).to_string().splitlines())


def sound_rows(best: Candidate, loss: Loss) -> np.ndarray:
    """Return all the rows but a few that the best law shows to be blunders."""
    residual = loss.misses(loss.data.values(best.form).total).residual[0]
    far = loss.robust & (np.abs(residual) > _BLUNDER * best.form.scale)
    return ~far | (far.mean() > _MOST_BLUNDERS)


def law_table(listed: Mapping[Writer, float], loss: Loss, sound: np.ndarray) -> pd.DataFrame:
    """Return a row for each formula, given its probability."""
    rows = []
    for formula, probability in listed.items():
        law, groups = [(formula.response, formula.expression)], formula.in_groups()
        total = loss.data.values(formula.form).total
        residual = loss.misses(total).residual[0] * (1 if loss.relative else loss.data.size)
        if formula.variables.unit.decibel:
            residual = 10 * np.log10(total[0] / loss.data.y)
        rows.append(
            {
                "expression": formula.expression,
                "probability": probability,
                "simple": formula.form.simple,
                "terms": len(formula.form.terms),
                "length": int(formula.expression.count_ops()),
                "scatter": np.sqrt(np.mean(residual[sound] ** 2)),
                "text": formula.write(law),
                "latex": formula.write(law, "latex"),
                "groups": formula.write(groups),
                "groups_latex": formula.write(groups, "latex"),
            }
        )
    return pd.DataFrame(rows)


def si_name(dimension: Dimension) -> str:
    """Return the SI unit of a dimension, by its own name if it has a familiar one."""
    for name in _DERIVED:
        if parse_unit(name).dimension in (dimension, dimension**-1):
            return name if parse_unit(name).dimension == dimension else f"1/{name}"
    return re.sub(r"\((\d+)/(\d\d+)\)", lambda m: f"{int(m[1]) / int(m[2]):g}", dimension.si_unit)


def _quantile(best: Candidate, rows: int, probability: float) -> float:
    """Half an interval's width in standard errors, given that the noise level is estimated."""
    return stdtrit(rows - best.spread.shape[1], (1 + probability) / 2)


def coefficient_table(formula: Writer, best: Candidate) -> pd.DataFrame:
    """Return each written coefficient with its 99% interval, its unit and what it may be."""
    variables, data, form, rows = formula.variables, formula.variables.data, best.form, []
    spread = np.r_[1, -data.centre] @ best.spread.reshape(*form.numbers.shape, -1)
    reach = _quantile(best, len(data), 0.99) * np.array([0, -1, 1])
    for _, _, shares, exponents in formula.parts:
        log, error = shares @ data.log_coefficients(form), np.linalg.norm(shares @ spread)
        ends = np.exp(log + error * reach)
        powers = (shares @ data.shortfall(form)).round(3 if form.open[shares != 0].any() else 9)
        dimension = variables.dimension(powers)
        named = (si_name(dimension), name_constant(dimension, *ends[1:])) if dimension else ("", "")
        rows.append((formula.text(formula.product(exponents)), *ends, *named))
    columns = ["product", "coefficient", "lower", "upper", "unit", "name"]
    return pd.DataFrame(rows, columns=columns).rename_axis("term")


def exponent_table(variables: Variables, best: Candidate, loss: Loss) -> pd.DataFrame:
    """Free each term in turn, to show how closely the data fix its exponents."""
    form, tables = replace(best.form, with_units=best.has_units), {}
    for place, term in enumerate(form.terms):
        freed = loss.data.loosened(form, [term])
        estimate, reach = form.numbers[term, 1:], np.where(freed.free[term, 1:], np.nan, 0)
        for fitted in filter(None, (weigh(found, loss) for found in refit([freed], loss))):
            estimate = fitted.form.numbers[term, 1:]
            spread = fitted.spread.reshape(*form.numbers.shape, -1)[term, 1:]
            errors = np.linalg.norm(spread, axis=1) * freed.free[term, 1:]
            reach = _quantile(fitted, len(loss.data), 0.95) * errors
        columns = {"exponent": form.numbers[term, 1:], "estimate": estimate}
        columns |= {"lower": estimate - reach, "upper": estimate + reach}
        tables[place] = pd.DataFrame(columns, index=variables.labels)
    return pd.concat(tables, names=["term", "predictor"])


def floor(variables: Variables, relative: bool, free: bool, sound: np.ndarray, seed: int) -> float:
    """Return a smooth curve's scatter on rows that it has not seen; NaN if none can be fitted."""
    table, response = variables.table.take(variables.rows[sound][:_CURVE_ROWS]), variables.response
    names = [name for name in variables.predictors if table.varies(name) or not free]
    model = PowerLaw(response, names, constraint="free" if free else "hard", curve=True)
    with warnings.catch_warnings(action="ignore"), suppress(BayesdaError):
        errors = held_out_errors(fit(*take_linearly(model, table), draws=200, random_seed=seed))
        if variables.unit.decibel:
            return errors["rms_error"]
        return errors["rms_log_error"] if relative else errors["rms_error"] * variables.unit.scale
    return np.nan
