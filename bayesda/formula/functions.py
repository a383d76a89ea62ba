"""The functions that a formula may call. Adding one takes one entry in `FUNCTIONS`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from bayesda.formula import arithmetic as rules
from bayesda.formula.arithmetic import Rule, Value
from bayesda.formula.fluids import PROPERTIES
from bayesda.formula.tree import ARITHMETIC, COMPARISONS, Node


@dataclass(frozen=True)
class Function:
    """A function, in every library and format.

    Attributes
    ----------
    numpy
        Computes it from values in SI. An argument that is text comes as an array of labels.
    rule
        Checks the arguments' dimensions, and gives the result's.
    arity
        The number of arguments. None is two or more, which are taken in pairs.
    sympy, pytensor
        Its name in each library. Where SymPy has none, it is given one that calls `numpy`.
        For PyTensor it may be a function of ``pytensor.tensor`` and the arguments.
    python, spreadsheet, latex
        Templates, in which ``{0}`` is the first argument and ``{all}`` lists them. Without one,
        it is written as a call by its name.
    """

    name: str
    numpy: Callable[..., Any]
    rule: Rule = rules.dimensionless
    arity: int | None = 1
    sympy: str | None = None
    pytensor: str | Callable[..., Any] | None = None
    python: str | None = None
    spreadsheet: str | None = None
    latex: str | None = None

    def compute(self, arguments: list[Any], library: Any = None) -> Any:
        """Apply it to bare arrays; or to tensors, if `library` is ``pytensor.tensor``."""
        function = self.numpy
        if library:
            own = self.pytensor or self.name
            function = getattr(library, own) if isinstance(own, str) else partial(own, library)
        return function(*arguments) if self.arity else reduce(function, arguments)

    def apply(self, operands: list[Value]) -> Value:
        """Apply it with the units checked."""
        operands, dimension, unit = self.rule(self.name, operands)
        si = self.compute([v.labels() if v.si is None and v.labels else v.si for v in operands])
        return Value(si, Node(self.name, tuple(v.tree for v in operands)), dimension, unit)


def _usual(name: str, numpy: str = "", **particular: Any) -> Function:
    """Describe a function that NumPy, PyTensor and LaTeX call `numpy`, and the rest `name`."""
    numpy = numpy or name
    usual = Function(
        name,
        getattr(np, numpy),
        sympy=name,
        pytensor=numpy,
        python=f"np.{numpy}({{all}})",
        latex=rf"\{numpy}\left({{all}}\right)",
    )
    return replace(usual, **particular)


def _error_function(name: str) -> Function:
    def compute(values: Any) -> Any:
        from scipy import special

        return getattr(special, name)(values)

    python = f"np.vectorize(__import__('math').{name})({{0}})"  # NumPy has none.
    return Function(name, compute, sympy=name, python=python)


def _where(condition: Any, first: Any, second: Any) -> Any:
    return np.where(np.isnan(condition), np.nan, np.where(condition, first, second))


_TABLE = [
    _usual("sqrt", rule=rules.root(2), latex=r"\sqrt{{{0}}}"),
    _usual("cbrt", rule=rules.root(3), sympy=None, latex=r"\sqrt[3]{{{0}}}",
           spreadsheet="(SIGN({0})*ABS({0})^(1/3))",
           pytensor=lambda pt, x: pt.sign(x) * abs(x) ** (1 / 3)),
    _usual("abs", rule=rules.magnitude, sympy="Abs", latex=r"\left|{0}\right|"),
    _usual("min", "minimum", rule=rules.alike, arity=None, sympy="Min",
           latex=r"\min\left({all}\right)"),
    _usual("max", "maximum", rule=rules.alike, arity=None, sympy="Max",
           latex=r"\max\left({all}\right)"),
    Function("where", _where, rules.choice, 3, python="np.where({all})", spreadsheet="IF({all})",
             latex=r"\begin{{cases}} {1} & \text{{if }} {0} \\ "
                   r"{2} & \text{{otherwise}} \end{{cases}}"),
    _usual("log", spreadsheet="LN({0})", latex=r"\ln\left({0}\right)"),
    _usual("log10", latex=r"\log_{{10}}\left({0}\right)"),
    _usual("log2", spreadsheet="LOG({0},2)", latex=r"\log_{{2}}\left({0}\right)"),
    *(_usual(name) for name in ("exp", "sinh", "cosh", "tanh")),
    *(_usual(name, rule=rules.angle) for name in ("sin", "cos", "tan")),
    *(_usual(f"a{name}", f"arc{name}") for name in ("sin", "cos", "tan")),
    *map(_error_function, ("erf", "erfc")),
    *(Function(name, p.compute, p.check, 1 + len(p.inputs)) for name, p in PROPERTIES.items()),
]  # fmt: skip
FUNCTIONS = {function.name: function for function in _TABLE}
FUNCTIONS |= {"ln": FUNCTIONS["log"]}
FUNCTIONS |= {f"arc{name}": FUNCTIONS[f"a{name}"] for name in ("sin", "cos", "tan")}


def evaluate(node: Node, columns: Mapping[str, Any], library: Any = None) -> Any:
    """Evaluate a tree whose units are settled, on arrays; or on tensors, as `Function.compute`."""
    if node.kind in ("name", "text"):
        return columns[node.text] if node.kind == "name" else node.text
    if not node.children:
        return np.float64(node.value if node.is_number else np.pi)
    parts = [evaluate(child, columns, library) for child in node.children]
    if node.kind in FUNCTIONS:
        return FUNCTIONS[node.kind].compute(parts, library)
    if node.kind in ARITHMETIC:
        return reduce(ARITHMETIC[node.kind], parts)
    if library and node.kind in ("==", "!="):
        return 1.0 * (library.eq if node.kind == "==" else library.neq)(*parts)
    if node.kind in COMPARISONS:
        return 1.0 * COMPARISONS[node.kind](*parts)
    if node.kind == "not":
        return 1 - parts[0]
    return FUNCTIONS["min" if node.kind == "and" else "max"].compute(parts, library)
