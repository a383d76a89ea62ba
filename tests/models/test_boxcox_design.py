"""Formulas, design matrices and the regressions at many powers."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayesda as bd
from bayesda.formula.design import Design
from bayesda.formula.terms import Formula
from bayesda.graph.conjugate import whitening
from bayesda.models.profile import Profile

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y": RNG.uniform(1, 2, 24),
        "a": RNG.uniform(1, 2, 24),
        "b": RNG.uniform(1, 2, 24),
        "g": list("qpr") * 8,
        "k": np.repeat([10, 2], 12),
    }
)


@pytest.mark.parametrize(
    "side",
    ["1", "a*b", "a*g", "g/a", "g:C(k)", "g*C(k)", "(a + b + g)**2 - a:b", "log(a) + I(b**2):g"],
)
def test_design_matches_the_formula_library_on_real_data(side):
    table = bd.read(FRAME)
    expected = formulaic.model_matrix(side, FRAME).to_numpy()
    np.testing.assert_allclose(Design(Formula(f"y ~ {side}"), table).matrix(table), expected)


def test_labels_keep_odd_names_and_order_numeric_levels_by_value():
    table = bd.read(FRAME.rename(columns={"a": "L/D", "b": "x.1", "y": "drag force"}))
    design = Design(Formula("`drag force` ~ `L/D` * C(k) + x.1 + log(`L/D`)"), table)
    assert design.labels == ["(Intercept)", "L/D", "k[10]", "x.1", "log(`L/D`)", "L/D:k[10]"]


def test_logarithms_of_quantities_are_taken_in_si():
    table = bd.read({"y": [1, 2, 3], "d [cm]": [100, 200, 400]})
    matrix = Design(Formula("y ~ log2(d) + I(log2(d^2)^2)"), table).matrix(table)
    np.testing.assert_allclose(matrix, [[1, 0, 0], [1, 1, 4], [1, 2, 16]], atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y", "must be text such as"),
        ("log(y) ~ a", "power=0"),
        ("y ~ a + y", "also a predictor"),
        ("y ~ a - 1", "intercept"),
        ("y ~ a^2", r"I\(x\^2\)"),
        ("y ~ a +", "not well formed"),
        ("y ~ log(a", "never closed"),
        ("y ~ b + np.log(a)", r"write log\(...\), without 'np.'"),
        ("y ~ a | g", "not allowed"),
        ("y ~ {print(1)}", "not allowed"),
        ("y ~ print(1)", "not one of the functions"),
        ("y ~ I(a.sum())", "not one of the functions"),
        ("y ~ (a | g)", "add a group as in"),
        ("y ~ a * (1 | g)", "add a group as in"),
        ("y ~ C(g, contr.sum)", "one column's name"),
    ],
)
def test_bad_formulas_are_refused_at_construction(formula, message):
    with pytest.raises(bd.BayesdaError, match=message):
        bd.BoxCox(formula)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ aa", "Did you mean 'a'"),
        ("y ~ log(a - 1.5)", "undefined at rows"),
        ("y ~ C(a)", "different level in every row"),
        ("g ~ a", "must hold numbers"),
        ("y ~ a * b * g * C(k)", "24 coefficients"),
    ],
)
def test_formulas_that_do_not_suit_the_data_are_refused(formula, message):
    with pytest.raises(bd.BayesdaError, match=message):
        bd.BoxCox(formula).prepare(FRAME)


def test_dot_takes_numbers_and_groups_but_not_row_names():
    problem = bd.BoxCox("y ~ . - b").prepare(FRAME.assign(name=[f"n{i}" for i in range(24)]))
    assert problem.mean.design.labels == ["(Intercept)", "a", "g[q]", "g[r]", "k"]


def test_whitening_skips_dependent_and_constant_columns():
    a, b = FRAME["a"] * 1e-9, FRAME["b"] + 1e4
    matrix = np.column_stack([np.ones(24), a, np.full(24, 0.3), 2 * a + 1e-9, b])
    centre, whiten = whitening(matrix)
    white = (matrix - centre) @ whiten
    assert whiten.any(axis=1).tolist() == [True, True, False, False, True]
    np.testing.assert_allclose(white.T @ white / 24, np.eye(3), atol=1e-9)


@pytest.mark.parametrize("half_range", [1e-4, 1.4, 10])
def test_interpolated_regressions_match_least_squares(half_range):
    design, y = np.column_stack([np.ones(24), FRAME["a"]]), FRAME["y"].to_numpy()
    powers = 0.3 + half_range * np.linspace(-1, 1, 40)
    profile = Profile(design, np.log(y))
    along, squares = profile.solve(powers)
    slopes, expected = np.linalg.lstsq(design, special.boxcox(y[:, None], powers))[:2]
    np.testing.assert_allclose(squares, expected, rtol=1e-10)
    np.testing.assert_allclose(np.linalg.solve(profile.root, along.T), slopes, rtol=1e-9)


@pytest.mark.parametrize(
    "side", ["a + (1 | g) + (1|`rig no`)", "(1 | g) + a + (1 | `rig no`)", "(1|g)+(1|`rig no`)+a"]
)
def test_groups_are_kept_apart_from_the_design(side):
    formula = Formula(f"y ~ {side}")
    assert (formula.groups, formula.names) == (("g", "rig no"), ("a",))
    assert Design(formula, bd.read(FRAME)).labels == ["(Intercept)", "a"]


def test_dot_leaves_out_the_groups():
    formula = Formula(Formula("y ~ . + (1 | g)").expand_dot(["a", "g", "in", "a`b"]))
    assert (formula.groups, formula.names) == (("g",), ("a", "in", "a`b"))
