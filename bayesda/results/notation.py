"""Write a formula as text, LaTeX, Python or a spreadsheet formula, in chosen units."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesda.data.table import Table
from bayesda.data.units import Unit
from bayesda.errors import BayesdaError, check_choice
from bayesda.formula.expression import Expression
from bayesda.models import options

FORMATS = ("text", "latex", "python", "spreadsheet")
_TIMES = {"text": " * ", "latex": r" \, ", "python": " * ", "spreadsheet": "*"}
_POWER = {"text": "^", "python": "**", "spreadsheet": "^"}
_FUNCTION = {"text": "{}", "latex": "\\{}", "python": "np.{}", "spreadsheet": "{}"}
_LATEX = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"} | {c: f"\\{c}" for c in "#$%&_{}"}


class Notation:
    """The pieces of a formula, in one format, for a table's columns in chosen units."""

    def __init__(
        self, table: Table, units: Mapping[str, str] | str | None, digits: int, format: str
    ) -> None:
        check_choice("format", format, FORMATS)
        self.table, self.format = table, format
        self.digits = options.whole("digits", digits, 1, 17)
        self.units = dict(table.units)
        if units == "SI":
            self.units, units = {k: Unit.si(u.dimension) for k, u in table.units.items()}, None
        if not isinstance(units, Mapping | None):
            raise BayesdaError("units must be a dict such as {'height': 'm'}, or 'SI'.")
        for name, text in (units or {}).items():
            table.si(name)
            old, new = table.units[name], table.parse_unit(text)
            # Between revolutions and radians, one and the same SI value differs by 2π.
            turn = old.to_si(new.convert(1.0, old, repr(name))) / new.to_si(1.0)
            self.units[name] = replace(new, scale=new.scale * turn)

    def round(self, value: float) -> float:
        """Round an exponent to `digits` significant digits, and to no more decimals than that."""
        return round(float(f"{value:.{self.digits}g}"), self.digits) + 0.0

    def number(self, value: float, digits: int | None = None) -> str:
        """Write a number."""
        digits = digits or self.digits
        rounded = float(f"{value:.{digits}g}")
        mantissa, _, power = f"{rounded:.{max(digits, 6)}g}".partition("e")
        if not power:
            return mantissa
        if self.format == "latex":
            return rf"{mantissa} \times 10^{{{int(power)}}}"
        return f"{mantissa}{'E' if self.format == 'spreadsheet' else 'e'}{int(power)}"

    def name(self, name: str) -> str:
        """Write a column's or a constant's name."""
        if self.format == "latex":
            return name if re.fullmatch("[A-Za-z]", name) else _latex_text(name)
        if self.format == "spreadsheet":
            if name in self.table.frame.columns:
                from openpyxl.utils import get_column_letter

                return f"{get_column_letter(list(self.table.frame.columns).index(name) + 1)}2"
            values = np.unique(self.units[name].from_si(self.table.si(name)))
            if len(values) > 1:
                raise BayesdaError(
                    f"The constant {name!r} has several values, so no cell holds it. "
                    "Make it a column, or choose another format."
                )
            return self.number(values[0], 12)
        if name.isidentifier() and not keyword.iskeyword(name):
            return name
        if self.format == "text":
            return f"`{name}`"
        safe = re.sub(r"\W|^(?=\d)", "_", name)
        while safe in self.table or keyword.iskeyword(safe):
            safe += "_"
        return safe

    def group(self, text: str) -> str:
        """Put brackets around a piece."""
        return rf"\left({text}\right)" if self.format == "latex" else f"({text})"

    def product(self, factors: Sequence[str]) -> str:
        """Multiply pieces."""
        return _TIMES[self.format].join(factors)

    def total(self, terms: Sequence[str]) -> str:
        """Add pieces, subtracting those that start with a minus."""
        return terms[0] + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in terms[1:])

    def power(self, base: str, exponent: float | str) -> str:
        """Raise a piece that needs no brackets to a power."""
        text = exponent if isinstance(exponent, str) else self.number(exponent, 15)
        if text == "1":
            return base
        if self.format == "latex":
            return f"{{{base}}}^{{{text}}}"
        bare = re.fullmatch(r"-?[\d.]+" if self.format != "spreadsheet" else r"[\d.]+", text)
        return f"{base}{_POWER[self.format]}{text if bare else f'({text})'}"

    def root(self, text: str, power: float) -> str:
        """Take the root that undoes a power."""
        exact = 1 / power == self.round(1 / power)
        return self.power(self.group(text), 1 / power if exact else f"1/{self.number(power, 15)}")

    def call(self, function: str, argument: str) -> str:
        """Apply ``exp`` or ``log10``."""
        name = _FUNCTION[self.format].format(function)
        name = {"latex": name.replace("10", "_{10}"), "spreadsheet": name.upper()}.get(
            self.format, name
        )
        return name + self.group(argument)

    def ratio_scale(self, name: str) -> tuple[str, float]:
        """Return a piece that is proportional to a quantity in SI, and what to multiply it by."""
        unit, symbol = self.units[name], self.name(name)
        if unit.decibel:
            return self.group(self.power("10", f"{symbol}/10")), unit.scale
        if unit.offset:
            return self.group(
                self.total([symbol, self.number(unit.offset / unit.scale, 8)])
            ), unit.scale
        return symbol, unit.scale

    def expression(self, text: str) -> str:
        """Write a restricted expression, whose names stand for values in SI."""
        import sympy

        formula = Expression(text).to_sympy()
        pieces = {str(s): self.ratio_scale(str(s)) for s in formula.free_symbols}
        marks = {name: f"Q{i}Q" for i, name in enumerate(pieces)}
        formula = formula.xreplace(
            {
                s: sympy.Symbol(marks[str(s)])
                * (1 if (k := pieces[str(s)][1]) == 1 else sympy.Float(k, 8))
                for s in formula.free_symbols
            }
        )
        if self.format == "latex":
            written = sympy.latex(formula)
        elif self.format == "python":
            written = sympy.printing.numpy.NumPyPrinter().doprint(formula).replace("numpy.", "np.")
        else:
            written = str(formula).replace("**", "^")
            if self.format == "spreadsheet":
                written = written.upper().replace("LOG(", "LN(").replace("PI", "PI()")
        names = {mark: pieces[name][0] for name, mark in marks.items()}
        written = re.sub(r"Q\d+Q", lambda match: names[match[0]], written)
        return self.group(written) if formula.is_Add else written

    def equations(self, response: str, sides: Sequence[str]) -> list[str]:
        """Return ``response = side`` for each side: the response in SI over its unit's scale."""
        unit, lines = self.units[response], []
        for side in sides:
            if unit.decibel:
                side = self.product(["10", self.call("log10", side)])
            elif unit.offset:
                side = self.total([side, self.number(-unit.offset / unit.scale, 8)])
            left = "" if self.format == "spreadsheet" else f"{self.name(response)} "
            lines.append(f"{left}={' ' if left else ''}{side}")
        return lines

    def statement(self, response: str, sides: Sequence[str], names: Sequence[str]) -> str:
        """Return `equations`, followed by the units of the names that they use."""
        lines, legend = self.equations(response, sides), self.legend([response, *names])
        if not legend or self.format == "spreadsheet":
            return "\n".join(lines)
        if self.format == "latex":
            return " \\\\\n".join(lines) + rf" \quad {_latex_text(f'({legend})')}"
        tail = f"  # {' '.join(legend.split())}" if self.format == "python" else f"   ({legend})"
        return "\n".join(lines) + tail

    def legend(self, names: Sequence[str]) -> str:
        """Say which unit each name is in."""
        return ", ".join(f"{n} in {self.units[n].text}" for n in names if self.units[n].text)


def _latex_text(text: str) -> str:
    return rf"\text{{{''.join(_LATEX.get(c, c) for c in text)}}}"
