"""What `discover` returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from bayesda.data.table import Table
from bayesda.models.specs.laws import AdditivePowerLaw
from bayesda.results.fit import Fit
from bayesda.results.fitting import fit
from bayesda.results.summary import jsonable, paragraphs, preformatted
from bayesda.studies.discover.hypothesis import Hypothesis

PATTERNED = "No simple law fits as well as that one, whose exponents are free."
"""The note on a free law that still leaves a pattern in its residuals."""
_FINDINGS = {
    "exact": "A simple law fits the data to within their noise",
    "ambiguous": "The data do not single out one simple law. The likeliest is",
    "free": "No simple law fits as well as one with free exponents, which is",
    "approximate": "No law that was searched is exact: each leaves a pattern in its residuals. "
    "The closest is",
    "unexplained": "The predictors explain less than half of the response's variance, so no law "
    "is established. The likeliest is",
    "violated": "The data violate the dimensional constraint: exponents that ignore the units fit "
    "far better. A quantity may be missing, or a unit wrong. Run check_dimensions, or search with "
    "constraint='free'. The closest valid law is",
}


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
        Likeliest first: the SymPy ``expression`` in SI, its ``probability``, whether its exponents
        are ``simple``, its number of ``terms``, the ``scatter`` about it, its ``text`` and
        ``latex``, and the same between dimensionless groups (``groups``, ``groups_latex``). The
        probabilities fall short of 1 by the chance that the truth is none of these.
    coefficients : DataFrame
        Each term of the first law: its ``product`` of powers, and its ``coefficient`` in SI with a
        99% interval.
    exponents : DataFrame
        By term and predictor, the first law's ``exponent``, and its ``estimate`` and 95% interval
        when that term's exponents are fitted freely within the constraint.
    model : AdditivePowerLaw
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
    model: AdditivePowerLaw
    data: Table
    noise: str
    hypothesis: Hypothesis | None
    notes: tuple[str, ...]
    _sampling: Mapping[str, Any]

    @property
    def exact(self) -> bool:
        """Whether one simple law has a probability of at least 0.9, all alternatives counted."""
        return self.verdict == "exact"

    @cached_property
    def best(self) -> Fit:
        """The first law as a full `Fit`. It is sampled when first asked for."""
        return fit(self.model, self.data, **self._sampling)

    def finding(self) -> str:
        """Return the outcome in words, ending with the first law."""
        finding = _FINDINGS["approximate" if PATTERNED in self.notes else self.verdict]
        return f"{finding}: {self.laws['text'].iloc[0]}"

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
        lines = [f"{_FINDINGS[self.verdict]}:", f"    {first['text']}"]
        if first["groups"]:
            lines.append(f"In groups: {first['groups']}")
        if self.hypothesis:
            lines.append(str(self.hypothesis))
        lines += ["", "  probability  scatter  law"]
        lines += [
            f"  {law.probability:11.3f}  {law.scatter:7.3g}  {law.text}"
            for law in self.laws.itertuples()
        ]
        lines += [f"  {max(1 - self.laws['probability'].sum(), 0):11.3f}  {'':7}  any other", ""]
        if (self.exponents["lower"] < self.exponents["upper"]).any():
            lines += ["Exponents of each term when fitted freely, with 95% intervals:"]
            lines.append(self._exponent_table())
            lines += [f"  term {k}: {text}" for k, text in self.coefficients["product"].items()]
            lines.append("")
        return paragraphs([*lines, f"Noise: {self.noise}.", *self.notes])

    def _repr_html_(self) -> str:
        return preformatted(str(self))

    def _exponent_table(self) -> str:
        def cell(row: pd.Series) -> str:
            estimate, lower, upper = (
                round(row[key], 3) + 0 for key in ("estimate", "lower", "upper")
            )
            if row["lower"] == row["upper"]:
                return f"{estimate:g} (by the units)"
            return f"{estimate:.3f} [{lower:.3f}, {upper:.3f}]"

        cells = self.exponents.apply(cell, axis=1)
        table = pd.DataFrame({f"term {k}": cells[k] for k in self.coefficients.index})
        return "\n".join(f"  {line}" for line in table.rename_axis(None).to_string().splitlines())
