"""Write a tree as text, LaTeX, Python or a spreadsheet formula, each by its own rules."""

import keyword
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from enum import IntEnum
from fractions import Fraction
from functools import cached_property, reduce
from typing import NamedTuple

from bayesda.data.table import Table
from bayesda.data.units import Unit
from bayesda.errors import BayesdaError
from bayesda.formula.fluids import PROPERTIES
from bayesda.formula.functions import FUNCTIONS, Function
from bayesda.formula.tokens import enclosed, quoted
from bayesda.formula.tree import COMPARISONS, Node, number, product, significant, split

_LATEX = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"} | {c: f"\\{c}" for c in "#$%&_{}"}


class Binding(IntEnum):
    """How tightly a piece holds together."""

    LOGIC, COMPARISON, SUM, PRODUCT, POWER, ATOM = range(6)


class Piece(NamedTuple):
    """A part of a written formula."""

    text: str
    binding: Binding = Binding.ATOM


class Text:
    """Writes formulas that `Expression` reads back. The other formats say how they differ."""

    times, over, comma, raised, pi, brackets = " * ", " / ", ", ", "^", "pi", "({})"
    indicator = "({})"  # of a condition, as 1 or 0
    marks: Mapping[str, str] = {}

    def __init__(self, table: Table, units: Mapping[str, Unit]) -> None:
        self.table, self.units = table, units

    def write(self, node: Node, least: Binding = Binding.LOGIC) -> str:
        """Write a tree, in brackets if it holds together less tightly than `least`."""
        return self._held(self._piece(node), least)

    def equation(self, name: str, side: Node) -> str:
        """Write ``name = side``."""
        return f"{self._name(name).text} = {self.write(side)}"

    def equations(self, name: str, sides: Sequence[Node]) -> list[str]:
        """Write a law, or each of a mixture's laws."""
        return [self.equation(name, side) for side in sides]

    def legend(self, names: Sequence[str]) -> str:
        """Say which unit each name is in."""
        return ", ".join(f"{n} in {self.units[n]}" for n in names if str(self.units.get(n, "")))

    def statement(self, equations: Sequence[str], names: Sequence[str]) -> str:
        """Join equations, and add the units of the names."""
        legend = self.legend(names)
        return "\n".join(equations) + (f"   ({legend})" if legend else "")

    def remarked(self, statement: str, sentence: str) -> str:
        """Add a sentence that leaves the statement's value as it is."""
        return f"{statement}\n{sentence}"

    def _piece(self, node: Node) -> Piece:
        kind, children = node.kind, node.children
        if kind == "name":
            return self._name(node.text)
        if kind in ("text", "pi"):
            return Piece(self._label(node.text) if kind == "text" else self.pi)
        if kind in ("number", "*", "^"):
            return self._product(node)
        if kind == "+":
            text = self.write(children[0])
            for term in children[1:]:
                sign = -1 if split(term)[0].value < 0 else 1
                size = self.write(product(number(sign), term), Binding.PRODUCT)
                text += f" {'-' if sign < 0 else '+'} {size}"
            return Piece(text, Binding.SUM)
        if kind == "where" and children[1:] == (number(1), number(0)):
            return Piece(self.indicator.format(self.write(children[0])))
        if kind in FUNCTIONS:
            return self._call(FUNCTIONS[kind], [self.write(child) for child in children])
        return self._condition(node)

    def _product(self, node: Node) -> Piece:
        """Write a term as a ratio, except for the powers of columns in a fitted power law."""
        front, factors = split(node)
        size, above, below = abs(front.value), [], []
        powers = [each.children if each.kind == "^" else (each, number(1)) for each in factors]
        is_power_law = front.fitted and all(base.kind != "+" for base, _ in powers)
        for base, exponent in powers:
            given = exponent.is_number and not exponent.fitted
            is_ratio = given and not (is_power_law and base.kind == "name")
            if is_ratio and exponent.value < 0:
                below.append(self._power(base, number(-exponent.value), is_ratio))
            elif not exponent.is_number or exponent.value:
                above.append(self._power(base, exponent, is_ratio))
        if not front.fitted:
            size, divisor = _as_ratio(size, has_factors=bool(above))
            below = below if divisor == 1 else [self._number(divisor), *below]
        if size != 1 or front.fitted or not above:
            above.insert(0, self._number(size))
        piece = self._ratio(above, below) if below else self._join(above)
        return self._negated(piece, above[0]) if front.value < 0 else piece

    def _held(self, piece: Piece, least: Binding) -> str:
        return self.brackets.format(piece.text) if piece.binding < least else piece.text

    def _join(self, factors: list[Piece]) -> Piece:
        texts = [self._held(factor, Binding.PRODUCT) for factor in factors]
        return Piece(self.times.join(texts), Binding.PRODUCT) if texts[1:] else factors[0]

    def _ratio(self, above: list[Piece], below: list[Piece]) -> Piece:
        top = self._held(self._join(above), Binding.PRODUCT)
        bottom = self._held(self._join(below), Binding.POWER)
        return Piece(top + self.over + bottom, Binding.PRODUCT)

    def _negated(self, piece: Piece, first: Piece) -> Piece:
        return Piece(f"-{self._held(piece, Binding.PRODUCT)}", Binding.SUM)

    def _power(self, base: Node, exponent: Node, as_root: bool) -> Piece:
        if exponent.is_number and exponent.value == 1:
            return self._piece(base)
        if as_root and exponent.value == 0.5 and not any(part.fitted for part in base.walk()):
            return self._piece(Node("sqrt", (base,)))
        return Piece(self._raise(self.write(base, Binding.ATOM), exponent), Binding.POWER)

    def _raise(self, base: str, exponent: Node) -> str:
        text = self.write(exponent)
        bare = re.fullmatch(r"-?[\d.]+", text)
        return base + self.raised + (text if bare else self.write(exponent, Binding.ATOM))

    def _number(self, size: float) -> Piece:
        digits = 6 if significant(size, 6) == significant(size, 15) else 15
        mantissa, _, power = f"{size:.{digits}g}".partition("e")
        return self._scientific(mantissa, int(power)) if power else Piece(mantissa)

    def _scientific(self, mantissa: str, power: int) -> Piece:
        return Piece(f"{mantissa}e{power}")

    def _name(self, name: str) -> Piece:
        return Piece(quoted(name))

    def _label(self, text: str) -> str:
        return enclosed(text, "'")

    def _call(self, function: Function, arguments: list[str]) -> Piece:
        return Piece(self._template(function).format(*arguments, all=self.comma.join(arguments)))

    def _template(self, function: Function) -> str:
        return f"{function.name}({{all}})"

    def _condition(self, node: Node) -> Piece:
        mark, compares = self.marks.get(node.kind, node.kind), node.kind in COMPARISONS
        sides = [self.write(child, Binding.SUM) for child in node.children]
        text = f"{mark} {sides[0]}" if node.kind == "not" else f" {mark} ".join(sides)
        return Piece(text, Binding.COMPARISON if compares else Binding.LOGIC)


class Latex(Text):
    """Writes for LaTeX's mathematics mode. A condition in square brackets is 1 or 0."""

    times, pi, brackets = r" \, ", r"\pi", r"\left({}\right)"
    indicator = r"\left[{}\right]"
    marks: Mapping[str, str] = {
        "<=": r"\leq", ">=": r"\geq", "==": "=", "!=": r"\neq",
        "and": r"\land", "or": r"\lor", "not": r"\lnot",
    }  # fmt: skip

    def statement(self, equations: Sequence[str], names: Sequence[str]) -> str:
        legend = self.legend(names)
        return " \\\\\n".join(equations) + (rf" \quad {_text(f'({legend})')}" if legend else "")

    def remarked(self, statement: str, sentence: str) -> str:
        return f"{statement} \\\\\n{_text(sentence)}"

    def _join(self, factors: list[Piece]) -> Piece:
        text, binding = super()._join(factors)
        return Piece(re.sub(r"\\, (?=\{?\d)", r"\\cdot ", text), binding)  # Numbers must not touch.

    def _ratio(self, above: list[Piece], below: list[Piece]) -> Piece:
        top, bottom = self._join(above).text, self._join(below).text
        return Piece(rf"\frac{{{top}}}{{{bottom}}}", Binding.PRODUCT)

    def _raise(self, base: str, exponent: Node) -> str:
        return f"{{{base}}}^{{{self.write(exponent)}}}"

    def _scientific(self, mantissa: str, power: int) -> Piece:
        return Piece(rf"{mantissa} \times 10^{{{power}}}", Binding.PRODUCT)

    def _name(self, name: str) -> Piece:
        return Piece(name if re.fullmatch("[A-Za-z]", name) else _text(name))

    def _label(self, text: str) -> str:
        return _text(f"'{text}'")

    def _template(self, function: Function) -> str:
        name = function.name.translate(str.maketrans(_LATEX))
        return function.latex or rf"\operatorname{{{{{name}}}}}\left({{all}}\right)"


class Python(Text):
    """Writes code for numbers or arrays, which needs only ``import numpy as np``."""

    raised, pi, indicator = "**", "np.pi", "np.where({}, 1, 0)"
    marks: Mapping[str, str] = {"and": "&", "or": "|", "not": "False =="}

    @cached_property
    def _variables(self) -> dict[str, str]:
        """A distinct variable for each name. Those that Python takes as they are have priority."""
        names, variables = [*self.table.columns, *self.table.constants], {"": "np"}
        for name in sorted(names, key=lambda name: _identifier(name) != name):
            variable = _identifier(name)
            while variable in variables.values() or keyword.iskeyword(variable):
                variable += "_"
            variables[name] = variable
        return variables

    def equation(self, name: str, side: Node) -> str:
        if Node("name", text=name) not in side.walk():
            return super().equation(name, side)
        start, y = self.units[name].from_si(self.table.si(name).mean()), self._variables[name]
        solved = f"fixed_point(lambda {y}: {self.write(side)}, {start:.3g})"
        return f"from scipy.optimize import fixed_point\n{y} = {solved}"

    def equations(self, name: str, sides: Sequence[Node]) -> list[str]:
        if len(sides) == 1:
            return super().equations(name, sides)
        return [f"{self._variables[name]} = [", *(f"    {self.write(s)}," for s in sides), "]"]

    def statement(self, equations: Sequence[str], names: Sequence[str]) -> str:
        renamed = [f"{self._variables[n]} is {n!r}" for n in names if self._variables[n] != n]
        remark = "; ".join(filter(None, [" ".join(self.legend(names).split()), *renamed]))
        return "\n".join(equations) + (f"  # {remark}" if remark else "")

    def remarked(self, statement: str, sentence: str) -> str:
        return f"{statement}\n# {sentence}"

    def _raise(self, base: str, exponent: Node) -> str:
        whole = exponent.is_number and exponent.value % 1 == 0
        if whole and not 0 < exponent.value < 4:  # An array of integers would fail or overflow.
            return f"{base}**{exponent.value:.1f}"
        return super()._raise(base, exponent)

    def _name(self, name: str) -> Piece:
        return Piece(self._variables[name])

    def _label(self, text: str) -> str:
        return repr(text)

    def _call(self, function: Function, arguments: list[str]) -> Piece:
        call = super()._call
        if function.arity:
            return call(function, arguments)
        return Piece(reduce(lambda *pair: call(function, list(pair)).text, arguments))

    def _template(self, function: Function) -> str:
        return _portable(function).python or super()._template(function)


class Spreadsheet(Text):
    """Writes for row 2 of a sheet that is laid out like the table."""

    times, over, comma, pi, indicator = "*", "/", ",", "PI()", "IF({},1,0)"
    marks: Mapping[str, str] = {"==": "=", "!=": "<>"}

    def equation(self, name: str, side: Node) -> str:
        return f"={self.write(side)}"

    def legend(self, names: Sequence[str]) -> str:
        return ""

    def remarked(self, statement: str, sentence: str) -> str:
        return f"{statement}+N({self._label(sentence)})"

    def _negated(self, piece: Piece, first: Piece) -> Piece:
        # Here a leading minus binds more tightly than a power.
        least = Binding.ATOM if self.raised in first.text else Binding.PRODUCT
        return Piece(f"-{self._held(piece, least)}", Binding.SUM)

    def _raise(self, base: str, exponent: Node) -> str:
        return f"{base}^{self.write(exponent, Binding.ATOM)}"

    def _scientific(self, mantissa: str, power: int) -> Piece:
        return Piece(f"{mantissa}E{power:+d}")

    def _name(self, name: str) -> Piece:
        from openpyxl.utils import get_column_letter

        if name in self.table.columns:
            return Piece(f"{get_column_letter(list(self.table.columns).index(name) + 1)}2")
        value = self.units[name].from_si(self.table.constants[name].si)
        return self._piece(number(significant(value, 12)))

    def _label(self, text: str) -> str:
        return enclosed(text, '"')

    def _template(self, function: Function) -> str:
        return _portable(function).spreadsheet or f"{function.name.upper()}({{all}})"

    def _condition(self, node: Node) -> Piece:
        listed = ",".join(map(self.write, node.children))
        if any(child.kind == "text" for child in node.children):  # = would ignore the case.
            return Piece(f"EXACT({listed})" if node.kind == "==" else f"NOT(EXACT({listed}))")
        if node.kind in COMPARISONS:
            return super()._condition(node)
        return Piece(f"{node.kind.upper()}({listed})")


PRINTERS = {"text": Text, "latex": Latex, "python": Python, "spreadsheet": Spreadsheet}


def _as_ratio(size: float, has_factors: bool) -> tuple[float, float]:
    """Return a given number as it was probably typed: ``2 / 3``, ``x / 2`` or ``x / 3.7``."""
    is_short = math.isclose(size, significant(size, 6), rel_tol=1e-13)
    if is_short and not (has_factors and size in (1 / 2, 1 / 4, 1 / 8, 1 / 10)):
        return size, 1
    simple = Fraction(size).limit_denominator(100)
    is_simple = size < 1e6 and math.isclose(simple, size, rel_tol=1e-11)
    divisor = significant(1 / size, 6)
    if math.isclose(divisor * size, 1, rel_tol=1e-11) and not (
        is_simple and simple.denominator < 13
    ):
        return 1, divisor
    return (simple.numerator, simple.denominator) if is_simple else (size, 1)


def _portable(function: Function) -> Function:
    if function.name in PROPERTIES:
        raise BayesdaError(
            f"Python and spreadsheets have no function {function.name}. Make the property a column "
            "with read(..., derive=...), and use that in the formula."
        )
    return function


def _text(text: str) -> str:
    return rf"\text{{{text.translate(str.maketrans(_LATEX))}}}"


def _identifier(name: str) -> str:
    """Return the nearest name that Python takes. It reads µ as μ, so they must not both stand."""
    letters = (c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name))
    text = "".join(letters)
    return text if text.isidentifier() else f"_{text}"
