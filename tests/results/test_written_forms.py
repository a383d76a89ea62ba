"""Every written form of a law, read back under its own rules by an independent reader."""

import re

import formulas
import numpy as np
import pytest
import sympy
from sympy.parsing.latex import parse_latex

import bayesda as bd
from bayesda.formula.conversion import Conversion
from bayesda.formula.expression import Expression
from bayesda.formula.functions import FUNCTIONS
from bayesda.formula.printing import PRINTERS
from bayesda.formula.tree import Node, number

pytestmark = pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")

ROWS = 24
RNG = np.random.default_rng(0)
TABLE = bd.read(
    {
        "x [ft]": np.r_[1.8, 3, RNG.uniform(1, 4, ROWS - 2)],
        "z [mm]": np.r_[25.4, RNG.uniform(200, 900, ROWS - 1)],
        "u": RNG.uniform(0.2, 0.9, ROWS),
        "T [degF]": np.r_[32, RNG.uniform(20, 90, ROWS - 1)],
        "S [degC]": RNG.uniform(-20, -10, ROWS),
        "a [deg]": RNG.uniform(10, 80, ROWS),
        "r [rev]": RNG.uniform(0, 1, ROWS),
        "L [dBm]": np.r_[10, RNG.uniform(0, 20, ROWS - 1)],
        "k": np.arange(ROWS) % 2,
        "fluid": ["oil", "Oil", 'it\'s "wet"'] * (ROWS // 3),
    },
    constants={"c": "-2 cm"},
)


def read_text(side, columns):
    return Expression(side).evaluate_plain(columns)


def read_python(side, columns):
    return eval(side, {"np": np}, dict(columns))


def read_spreadsheet(side, columns):
    function = formulas.Parser().ast(f"={side}")[1].compile()
    cells = {f"{chr(65 + i)}2": values for i, values in enumerate(columns.values())}
    rows = zip(*(cells[name].tolist() for name in function.inputs), strict=True)
    return np.array([function(*row) for row in rows] or function(), float).ravel()


def read_latex(side, columns):
    """SymPy's parser knows no text, and takes a letter before a bracket for a function."""
    side = re.sub(r"\\text\{(\w+)\}", r"\\mathit{\1}", side).replace(r"\,", r"\cdot")
    side = side.replace(r"\left|", r"\abs(").replace(r"\right|", ")")
    formula = parse_latex(side, strict=True).subs("pi", sympy.pi)
    names = sorted(map(str, formula.free_symbols))
    functions = {"min": lambda *a: np.min(np.broadcast_arrays(*a), 0), "max": np.maximum}
    return sympy.lambdify(names, formula.doit(), [functions, "numpy"])(*map(columns.get, names))


READERS = {
    "text": read_text,
    "python": read_python,
    "spreadsheet": read_spreadsheet,
    "latex": read_latex,
}
BEYOND_THE_LATEX_PARSER = re.compile(r"\\left\[|cases|operatorname")


def check(write, columns, expected, tolerance):
    for format, read in READERS.items():
        side = write(format)
        if format != "latex" or not BEYOND_THE_LATEX_PARSER.search(side):
            miss = np.abs(read(side, columns) - expected)
            assert np.all(miss <= tolerance), (format, side, miss.max())


def right_side(equation):
    return re.split(r"   \(|  # | \\quad", equation.partition("=")[2])[0].strip()


def as_read(table):
    return {name: table[name] for name in (*table.columns, *table.constants)}


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}(u)" for name, function in FUNCTIONS.items() if function.arity == 1),
        "exp(-u^2)", "-u^2 + 1", "-2^u", "(-u)^2", "2^-u", "u^u^u", "(u^u)^u", "-(u + k) * u",
        "1 / (u / (1 + u)) / 3", "u - (k - u)", "exp(1) * pi * 2^u * 3", "1.5e-7^u", "u^(-1/3)",
        "(1 + (0.4 / u)^(2/3))^0.123456", "cbrt(c) * k * (u > 0)", "c^2 - c * x",
        "abs(exp(u) - 2)", "(k + 1)^-2",
        "max(x, 1.8)", "min(2, 3, x, z)", "max(T, 50) / S", "max(L, 10)", "x + z", "T - S",
        "T + 5 [degC]", "(T + S) / 2 > 20", "T - S > 20 [degC]", "sin(a) * cos(r)", "L - 3 [dB]",
        "log10(L / 1 [W])", "log(x / z)", "x > 1.8", "x == 3", "z == 1 [inch]", "T <= 0 [degC]",
        "L >= 10", "(x > 2) + (u > 0.5)", "-(x > 2)", "x > 2 and u < 0.5 or not k",
        "not (k and 2 < x < 3)", "(x > 2) + k > 1", "max(x > 2, u)", "fluid == 'oil'", "k == '1'",
        "fluid not in ('Oil', 'it''s \"wet\"')", "where(x > 2, z, 500)", "where(k, T, S)^2",
    ],
)  # fmt: skip
def test_a_given_formula_is_the_same_in_sympy_and_in_every_format(text):
    expression = Expression(text)
    expected, symbolic = expression.evaluate(TABLE)[0], expression.to_sympy(TABLE)
    assert not symbolic.has(sympy.Float)
    for row in range(3):
        cells = {n: sympy.Float(TABLE.si(n)[row]) for n in TABLE.units}
        cells["fluid"] = sympy.Symbol(f"'{TABLE['fluid'][row]}'")
        values = symbolic.xreplace({sympy.Symbol(name): cell for name, cell in cells.items()})
        labels = {label: i for i, label in enumerate(values.free_symbols)}
        assert float(values.subs(labels)) == pytest.approx(expected[row], rel=1e-12)
    tree = Conversion(TABLE.units, expression.names).tree(symbolic)
    check(
        lambda format: PRINTERS[format](TABLE, TABLE.units).write(tree),
        as_read(TABLE),
        expected,
        1e-9 * np.abs(expected),
    )


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("(u / 3.7)^1.11", "(u / 3.7)^1.11"),
        ("3 / (2.5 * u)^0.2", "3 / (2.5 * u)^0.2"),
        ("(1 + (u / 2300)^4)^0.01", "(1 + (u / 2300)^4)^0.01"),
        ("sqrt(2 * 9.81 [m/s^2] * z)", "sqrt(0.01962 * z)"),
    ],
)
def test_a_given_number_stays_under_its_power(text, written):
    tree = Conversion(TABLE.units, []).tree(Expression(text).to_sympy(TABLE))
    assert PRINTERS["text"](TABLE, TABLE.units).write(tree) == written


@pytest.mark.parametrize("format", ["python", "spreadsheet"])
def test_a_fluid_property_is_not_written_as_code_that_cannot_run(format):
    tree = Node("density", (Node("name", text="fluid"), number(300), number(1e5)))
    with pytest.raises(bd.BayesdaError, match="derive="):
        PRINTERS[format](TABLE, TABLE.units).write(tree)


def test_a_pole_among_the_rows_does_not_call_for_every_digit():
    x = np.linspace(1, 5, 40)
    data = {"x": x, "y": x**1.3 * np.exp(0.4 * np.sin(7 * np.arange(40)))}
    fit = bd.fit(bd.BoxCox("y ~ x", power=-1), data, random_seed=1)
    assert not re.search(r"\d{8}", fit.equation())


def random_fit(seed):
    """A law of a random kind, in random units, with random exponents and noise."""
    rng = np.random.default_rng(seed)
    units = {
        "p": rng.choice(["ft", "um", "degC", "dBm", "%"]),
        "q": rng.choice(["psig", "km/h", "rpm", "dB"]),
        "t": rng.choice(["deg", "%"]),
        "y": rng.choice(["g", "degF", "dB", "kW"]),
    }
    columns = {name: rng.uniform(2, 30, 60) for name in "pqty"} | {"g": list("abc") * 20}
    table = bd.read(columns, units={name: str(unit) for name, unit in units.items()})
    p, q, t = (table.si(name) / table.si(name).mean() for name in "pqt")
    a, b = rng.uniform(0.5, 2, 2) / np.log([p, q]).std(axis=1).clip(0.3)
    free = {"constraint": "free", "noise": "normal"}
    factor = "exp(-t^2) * max(t, 10)"
    model, law = [
        (bd.PowerLaw("y", ["p", "q"], linear=["t"], **free), p**a / q**b * np.exp(-t)),
        (bd.BoxCox("y ~ log(p) + q + g"), (6 + np.log(p) + q + np.arange(60) % 3) ** (2 + a / 4)),
        (
            bd.AdditivePowerLaw("y", ["p", "q"], terms=1, multiplier=factor, **free),
            q**b / p**a * Expression(factor).evaluate(table)[0],
        ),
        (bd.AdditivePowerLaw("y", ["t"], terms=2, power=2, **free), np.sqrt(t**3 + t**-2)),
    ][seed % 4]
    noisy = 300 * law * np.exp(10 ** rng.uniform(-4, -2) * rng.normal(size=60))
    columns["y"] = table.units["y"].from_si(noisy)
    return bd.fit(model, bd.read(columns, units=table.units), random_seed=seed)


@pytest.mark.parametrize("seed", range(11))
def test_every_format_of_a_random_law_is_well_inside_its_band(seed):
    fit = random_fit(seed)
    table, band = fit.data, fit.predict(fit.data, kind="law")
    median, lower, upper = band[["median", "lower", "upper"]].to_numpy().T
    check(
        lambda format: right_side(fit.equation(format=format)),
        as_read(table),
        median,
        (upper - lower) / 4,
    )
    si, unit = {name: table.si(name) for name in table.units}, table.units["y"]
    written = read_python(fit.equation(units="SI", format="python")[4:], as_read(table) | si)
    assert np.all(np.abs(unit.from_si(written) - median) < (upper - lower) / 4)


def test_odd_names_stay_distinct_in_every_format():
    names = ["pi", "in", "D/d", "D-d", "D_d", "np", "µ", "μ", "a`b"]
    columns = dict(zip(names, np.random.default_rng(1).uniform(1, 2, (9, 12)), strict=True))
    expected = np.pi * sum((i + 2) * values for i, values in enumerate(columns.values()))
    terms = " + ".join(f"{i + 2} * `{name.replace('`', '``')}`" for i, name in enumerate(names))
    fit = bd.fit(bd.Correlation("y", f"pi * ({terms})"), columns | {"y": expected}, random_seed=1)
    for format in ("text", "spreadsheet"):
        side = right_side(fit.equation(format=format))
        np.testing.assert_allclose(READERS[format](side, columns), expected)
    code = fit.equation(format="python")
    renamed = {name: variable for variable, name in re.findall(r"(\w+) is '(.*?)'", code)}
    variables = {renamed.get(name, name): values for name, values in columns.items()}
    np.testing.assert_allclose(read_python(code[4:], variables), expected)
    latex = fit.equation(format="latex")
    assert r"\pi" in latex and len(set(re.findall(r"\\text\{.*?\}", latex))) == len(names)


def test_conditions_in_latex():
    expression = Expression("where(x >= 2 and k, erf(u), 2) * (fluid != 'oil')").to_sympy(TABLE)
    latex = PRINTERS["latex"](TABLE, TABLE.units).write(
        Conversion(TABLE.units, ["x", "fluid"]).tree(expression)
    )
    assert r"\left[\text{fluid} \neq \text{'oil'}\right]" in latex
    assert r"\begin{cases} \operatorname{erf}\left(u\right) & \text{if } \left(x \geq 2" in latex


@pytest.mark.parametrize("coefficient", [1.00451, 99.9713, 2.000_317e-7])
def test_a_well_measured_coefficient_gets_its_digits_and_a_given_exponent_keeps_its_own(
    coefficient,
):
    x = np.geomspace(1, 9, 25)
    y = coefficient * x**0.123456 * np.exp(1e-4 * np.sin(7 * np.arange(25)))
    fit = bd.fit(bd.PowerLaw("y", fixed={"x": 0.123456}), {"x": x, "y": y}, random_seed=1)
    written = re.fullmatch(r"y = (\S+) \* x\^0.123456", fit.equation())[1]
    assert float(written) == pytest.approx(coefficient, rel=2e-5) and written in fit.summary()


def test_a_discovered_law_of_a_level_is_written_as_a_level():
    rng = np.random.default_rng(0)
    columns = {"pi": rng.uniform(1, 9, 60), "in": rng.uniform(1, 9, 60)}
    level = 10 * np.log10(np.pi * columns["in"] ** 2 / columns["pi"])
    data = columns | {"gain [dB]": level + rng.normal(0, 0.001, 60)}
    text = bd.discover(data, "gain", random_seed=1).laws["text"][0]
    np.testing.assert_allclose(read_text(right_side(text), columns), level, atol=0.01)


def test_a_formula_gives_a_pytensor_graph():
    import pytensor.tensor as pt

    expression = Expression("where(x > 2 and k == 1, erfc(u), cbrt(-u)) * max(x, 1.8, z)^2")
    tensors = {name: pt.as_tensor(TABLE.si(name)) for name in expression.names}
    found = expression.to_tensor(tensors, pt, TABLE).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(found, expression.evaluate(TABLE)[0])


def test_growth_by_calendar_year_does_not_overflow():
    year, x = np.arange(2000.0, 2024), RNG.uniform(1, 9, 24)
    data = {"year": year, "x": x, "y": x * np.exp(0.6 * (year - 2000) + 0.01 * np.sin(year))}
    fit = bd.fit(bd.PowerLaw("y", ["x"], linear=["year"], independent=True), data, random_seed=1)
    written = read_python(right_side(fit.equation(format="python")), data)
    np.testing.assert_allclose(written, fit.predict(data, kind="law")["median"], rtol=0.003)
