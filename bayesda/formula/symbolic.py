"""From a tree whose units are settled to SymPy, where given numbers are exact."""

import math
from fractions import Fraction
from functools import cache
from typing import Any

import sympy
from sympy.utilities.lambdify import implemented_function

from bayesda.data.units import MAX_POWER
from bayesda.formula.functions import FUNCTIONS
from bayesda.formula.tree import ARITHMETIC, COMPARISONS, CONDITIONS, Node


def exact(value: float, tolerance: float = 0.0) -> Any:
    """Return a given number exactly: 0.7 is 7/10, and what is within `tolerance` of 1/3 is 1/3."""
    if not math.isfinite(value):
        return sympy.Float(value)
    simple = Fraction(float(value)).limit_denominator(1000)
    near = abs(float(simple) - value) <= tolerance
    return sympy.Rational(simple if near else Fraction(repr(float(value))))


def label(text: str) -> Any:
    """Return the symbol that stands for a category's label: its text in single quotes."""
    return sympy.Symbol(f"'{text}'")


def indicator(condition: Any) -> Any:
    """Return what is 1 where a condition holds, and 0 elsewhere."""
    return sympy.Piecewise((1, condition), (0, True))


def to_sympy(node: Node) -> Any:
    """Return a tree's value, with a condition as its `indicator`."""
    if node.kind in ("name", "text"):
        return sympy.Symbol(node.text) if node.kind == "name" else label(node.text)
    if not node.children:
        return exact(node.value) if node.is_number else sympy.pi
    if node.kind in CONDITIONS:
        return indicator(_truth(node))
    if node.kind == "where":
        condition, first, second = node.children
        return sympy.Piecewise((to_sympy(first), _truth(condition)), (to_sympy(second), True))
    parts = [to_sympy(child) for child in node.children]
    if node.kind in ("^", "sqrt"):
        return _power(parts[0], parts[1] if node.kind == "^" else sympy.S.Half)
    if node.kind == "/":
        pairs = (factor.as_base_exp() for factor in sympy.Mul.make_args(parts[1]))
        return _product(parts[0], *(_power(base, -exponent) for base, exponent in pairs))
    if node.kind == "*":
        return _product(*parts)
    if node.kind in ARITHMETIC:
        return ARITHMETIC[node.kind](*parts)
    # Left to itself, SymPy rewrites functions of symbols that might be complex.
    return _function(node.kind)(*parts, evaluate=False)


def _truth(node: Node) -> Any:
    if node.kind in COMPARISONS:
        return sympy.Rel(*map(to_sympy, node.children), node.kind)
    if node.kind in CONDITIONS:
        return getattr(sympy, node.kind.title())(*map(_truth, node.children))
    return sympy.Ne(to_sympy(node), 0)


@cache
def _function(name: str) -> Any:
    function = FUNCTIONS[name]
    if function.sympy is None:
        return implemented_function(name, lambda *a: function.compute(list(map(_plain, a))))
    if hasattr(sympy, function.sympy):
        return getattr(sympy, function.sympy)
    from sympy.codegen import cfunctions

    return getattr(cfunctions, function.sympy)


def _plain(value: Any) -> Any:
    if isinstance(value, sympy.Symbol):
        return value.name[1:-1]
    return float(value) if isinstance(value, sympy.Basic) else value


def _power(base: Any, exponent: Any) -> Any:
    """Raise to a power. A given number stays under it, as in ``(Re / 2300)^1.11``."""
    front, rest = base.as_coeff_Mul()
    is_exact = exponent.is_Rational and front.is_Rational and abs(front) != 1
    if is_exact and (exponent.q > (4 if rest == 1 else 1000) or abs(exponent) > MAX_POWER):
        # The exact number could take long, as 9^9^9 would.
        size = float(sympy.Float(abs(front), 20) ** sympy.Float(float(exponent), 20))
        return exact(size) * (sympy.sign(front) * rest) ** exponent
    power = sympy.Pow(base, exponent, evaluate=False)
    return power if _is_kept(power) else base**exponent


def _is_kept(factor: Any) -> bool:
    """Whether SymPy would take a number out of this power, and raise it to many digits."""
    if not (factor.is_Pow and factor.base.is_Mul and factor.exp.is_Rational):
        return False
    return abs(factor.base.as_coeff_Mul()[0]) != 1 and abs(factor.exp) not in (0, 1)


def _product(*parts: Any) -> Any:
    factors = [factor for part in parts for factor in sympy.Mul.make_args(part)]
    others = sympy.Mul(*(factor for factor in factors if not _is_kept(factor)))
    kept = [factor for factor in factors if _is_kept(factor)]
    return sympy.Mul(*sympy.Mul.make_args(others), *kept, evaluate=False) if kept else others
