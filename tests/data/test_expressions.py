import math

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesda as bd
from bayesda.data.units import parse_unit
from bayesda.formula.expression import Expression
from bayesda.formula.fluids import PROPERTIES
from bayesda.formula.functions import FUNCTIONS

TABLE = bd.read(
    {
        "D [mm]": [10, 25.4, 40],
        "T [degC]": [-10, 20, 30],
        "T0 [degC]": [0, 0, 10],
        "angle [deg]": [0, 30, 90],
        "w [rad/s]": [1, 7, 13],
        "level [dB]": [10, 20, 30],
        "L/D": [1, 2, np.nan],
        "lambda": [1, 4, 9],
        "µ [cP]": [1, 2, 3],
        "fluid": ["water", "oil", None],
    }
)


@pytest.mark.parametrize(
    ("text", "values", "unit"),
    [
        ("pi * D^2 / 4", np.pi * np.array([0.01, 0.0254, 0.04]) ** 2 / 4, "m2"),
        ("-lambda^2 + 2^-1", [-0.5, -15.5, -80.5], ""),
        ("(D^3)^(1/3)", [0.01, 0.0254, 0.04], "m"),
        ("sqrt(lambda) * `L/D`", [1, 4, np.nan], ""),
        ("µ * 1000", [1, 2, 3], "Pa s"),
        ("T - T0", [-10, 20, 20], "K"),
        ("T - 20 [degC]", [-30, 0, 10], "K"),
        ("T + 5 [degC]", [268.15, 298.15, 308.15], "K"),
        ("(T + T0) / 2", [268.15, 283.15, 293.15], "K"),
        ("sin(angle)", [0, 0.5, 1], ""),
        ("where(`L/D` > 1, D, 5)", [0.005, 0.0254, np.nan], "m"),
        ("erf(lambda) + erfc(1)", [1, math.erf(4) + math.erfc(1), 1 + math.erfc(1)], ""),
        ("max(D, 20)", [0.02, 0.0254, 0.04], "m"),
        ("level - 10 [dB]", [1, 10, 100], ""),
        ("D > 20", [0, 1, 1], ""),
        ("D == 1 [inch]", [0, 1, 0], ""),
        ("T > -5 [degC]", [0, 1, 1], ""),
        ("-20 < T <= 20", [1, 1, 0], ""),
        ("T - T0 > 15 [degC]", [0, 1, 1], ""),
        ("abs(T - T0) > 15 [degC]", [0, 1, 1], ""),
        ("(T + T0) / 2 > 15", [0, 0, 1], ""),
        ("w > 60 [rpm]", [0, 1, 1], ""),
        ("w > 120 [rpm]", [0, 0, 1], ""),
        ("fluid == 'water' or D > 30", [1, 0, 1], ""),
        ("not (fluid in ('oil', 'air'))", [1, 0, np.nan], ""),
        ("`L/D` != 1 & D > 0", [0, 1, np.nan], ""),
    ],
)
def test_values_and_dimensions(text, values, unit):
    result, dimension = Expression(text).evaluate(TABLE)
    np.testing.assert_allclose(result, values, atol=1e-12)
    assert dimension == parse_unit(unit).dimension


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("D + T", "cannot add"),
        ("D + 1", "Give the number a unit"),
        ("D * D > 4", "Give the number a unit"),
        ("log(D)", "dimensionless"),
        ("D ^ lambda", "plain number"),
        ("fluid * 2", "is text"),
        ("D and T", "conditions"),
        ("d > 1", "Did you mean 'D'"),
        ("open('x')", "not one of the functions"),
        ("D.real", "no column"),
        ("D @ D", "not allowed"),
        ("D[0]", "well formed"),
        ("2 D", "well formed"),
        ("", "well formed"),
        ("where(D, 1, 2)", "starts with a condition"),
        ("where(D > 1, D, T)", "cannot add"),
        ("sqrt(D, D)", "one argument"),
        ("-" * 500 + "D", "nested"),
        ("D+" * 2000, "at most"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(bd.BayesdaError, match=message):
        Expression(text).evaluate(TABLE)


def test_huge_powers_overflow_at_once():
    tower = Expression("9^9^9^9")
    assert np.isinf(tower.evaluate(TABLE)[0]).all()
    assert tower.to_sympy().is_number


def test_plain_evaluation_and_sympy_agree():
    assert Expression("log(D) + 1").evaluate_plain({"D": [1, math.e]}).tolist() == [1, 2]
    for name in FUNCTIONS.keys() - PROPERTIES.keys():
        function = FUNCTIONS[name]
        arguments = {1: "x", None: "x, 0.2", 3: "x > 1, 2, x"}[function.arity]
        expression = Expression(f"{name}({arguments}) * pi^(1/2)")
        symbolic = expression.to_sympy().subs(sympy.Symbol("x"), 0.4)
        assert expression.evaluate_plain({"x": 0.4}) == pytest.approx(float(symbolic))


def test_where():
    with pytest.warns(bd.BayesdaWarning, match="row 2"):
        assert bd.read(TABLE, where="`L/D` > 1").rows.tolist() == [1]
    for condition, message in [("D > 100", "No row"), ("D", "must be a condition")]:
        with pytest.raises(bd.BayesdaError, match=message):
            bd.read(TABLE, where=condition)


PIECES = [
    "D", "T", "level", "fluid", "'oil'", "0", "2", "1e300", "[m]", "pi", "+", "-", "*", "/",
    "^", "(", ")", ",", "<", "==", "in", "and", "not", "min(", "log(",
]  # fmt: skip


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map(" ".join) | st.text(max_size=12))
def test_any_text_is_a_value_or_a_clear_error(text):
    try:
        values, _ = Expression(text).evaluate(TABLE)
    except bd.BayesdaError:
        return
    assert values.shape == (3,)
