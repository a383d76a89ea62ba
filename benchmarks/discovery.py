"""How often `discover` recovers a known law, how long it takes, and how often it is wrongly sure.

There are three sets of laws. The Feynman laws need BAYESDA_REFERENCE_DATA; their noise is Gaussian,
of a level times the response's RMS. The other two are model-written lists of 50 well-known laws
each, made without sight of the search; their noise is multiplicative, and their constants are
hidden. The search was tuned on `tuning`, the Feynman laws and made-up formulas of common shapes,
and never on `held_out`. Some of those shapes are in `held_out` too. `--operon` needs pyoperon.

Columns are renamed x0, x1, ..., so the search sees only numbers and units. A law is recovered if
refitting its numbers makes it equal the truth beyond the data, and it is at most about twice as
long. A Feynman law must also have no fitted exponent. The budget counts CPU seconds here.
"""

import argparse
import json
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import sympy
from common import print_table, quiet, reference
from scipy.optimize import least_squares
from simulated import wave_speed

import bayesda as bd
from bayesda.studies.discover import search

KEYHOLE_NUMBER = "etaP / (Tl_minus_T0 * rho * cp * sqrt(alpha * Vs * r0^3))"
FUNCTIONS = {"arcsin": sympy.asin, "cbrt": sympy.cbrt, "log10": lambda x: sympy.log(x, 10)}


class Variable(NamedTuple):
    unit: str
    low: float
    high: float
    log: bool = False

    def draw(self, shares):
        if self.log:
            return self.low * (self.high / self.low) ** shares
        return self.low + (self.high - self.low) * shares


class Case(NamedTuple):
    name: str
    truth: sympy.Expr
    unit: str
    variables: dict[str, Variable]
    feynman: bool = False


def renamed(name, formula, unit, variables, constants):
    symbols = {old: sympy.Symbol(f"x{i}") for i, old in enumerate(variables)}
    values = {key: sympy.Float(constant["value"]) for key, constant in constants.items()}
    truth = sympy.sympify(formula, FUNCTIONS | symbols | values)
    return Case(name, truth, unit, {symbols[old].name: v for old, v in variables.items()})


def feynman():
    path = reference("feynman_equations.csv")
    if path is None:
        return []
    powers = pd.read_csv(reference("feynman_units.csv")).dropna(subset="Variable")
    powers = powers.set_index("Variable")[["m", "s", "kg", "T", "V"]].rename(columns={"T": "K"})
    powers.loc["mu_drift"] = [0, 1, -1, 0, 0]  # The file has its inverse.

    def unit(name):
        return "*".join(f"{u}^{p:g}" for u, p in powers.loc[name].items() if p) or "1"

    cases = []
    for _, row in pd.read_csv(path).dropna(subset="Formula").iterrows():
        cells = [[row[f"v{i}_{part}"] for part in ("name", "low", "high")] for i in range(1, 11)]
        variables = {n: Variable(unit(n), *ends) for n, *ends in cells if isinstance(n, str)}
        case = renamed(row.Filename, row.Formula, unit(row.Output), variables, {})
        cases.append(case._replace(feynman=True))
    return cases


def listed(name):
    cases = []
    for law in json.loads(Path(__file__).with_name(f"laws_{name}.json").read_text()):
        variables = {key: Variable(**variable) for key, variable in law["variables"].items()}
        unit = law["response"]["unit"]
        cases.append(renamed(law["name"], law["formula"], unit, variables, law["constants"]))
    return cases


def evaluator(expression, names):
    return sympy.lambdify(list(map(sympy.Symbol, names)), expression, "scipy")


def simulate(case, rows, rng, beyond=0.0):
    """Return the inputs and the noise-free response."""
    inputs = {x: v.draw(rng.uniform(0, 1 + beyond, rows)) for x, v in case.variables.items()}
    return inputs, evaluator(case.truth, inputs)(*inputs.values())


def with_unknowns(expression, numbers, exponents):
    """Put a symbol for each number, and list its value in `numbers`."""
    if expression.is_number:
        numbers[name := f"n{len(numbers)}"] = float(expression)
        return sympy.Symbol(name)
    base, power = expression.as_base_exp()
    if expression.is_Pow and power.is_number and not (exponents and power.is_Float):
        return with_unknowns(base, numbers, exponents) ** power
    parts = [with_unknowns(part, numbers, exponents) for part in expression.args]
    return expression.func(*parts) if parts else expression


def length(expression):
    """Count the columns and functions as they are written."""
    return sum(
        node.is_Symbol or (node.is_Function and not node.is_number)
        for node in sympy.preorder_traversal(expression)
    )


@np.errstate(all="ignore")
def is_truth(expression, case, rng):
    """Whether some values of a formula's numbers make it the truth, a fifth beyond the data too."""
    if case.feynman and any(node.exp.is_Float for node in expression.atoms(sympy.Pow)):
        return False
    if length(expression) > 2 * length(case.truth) + 1:
        return False
    numbers = {}
    general = with_unknowns(sympy.Float(1) * expression, numbers, not case.feynman)
    formula = evaluator(general, [*case.variables, *numbers])
    start = np.array(list(numbers.values()))

    def misses(factors, inputs, y):
        miss = (formula(*inputs.values(), *(start * factors)) - y) / (abs(y) + 0.01 * np.nanstd(y))
        return np.nan_to_num(miss[np.isfinite(y)], nan=1e3).clip(-1e3, 1e3)

    tolerances = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-14)
    inside = simulate(case, 200, rng)
    fit = least_squares(misses, np.ones(len(start)), args=inside, max_nfev=200, **tolerances)
    return np.quantile(abs(misses(fit.x, *simulate(case, 200, rng, 0.2))), 0.9) < 1e-7


def with_bayesda(case, inputs, y, rng, options):
    data = {f"{x} [{v.unit or 1}]": inputs[x] for x, v in case.variables.items()}
    found = bd.discover(data | {f"y [{case.unit or 1}]": y}, "y", list(inputs), random_seed=rng)
    return [found.laws["expression"][0]], found


def with_operon(case, inputs, y, rng, options):
    """Its whole front of formulas, any of which may count. It is blind to units."""
    from pyoperon.sklearn import SymbolicRegressor

    sizes = {x: np.abs(values).mean() for x, values in inputs.items()}
    model = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,pow,exp,log,sin,cos,tanh,sqrt,square,constant,variable",
        objectives=["r2", "length"],
        max_length=25,
        optimizer_iterations=5,
        generations=10**6,
        max_evaluations=options.operon,
        n_threads=1,
        random_state=int(rng.integers(2**31)),
    )
    model.fit(np.column_stack([inputs[x] / sizes[x] for x in inputs]), y / np.abs(y).mean())
    columns = {f"X{i + 1}": sympy.Symbol(x) / sizes[x] for i, x in enumerate(inputs)}
    texts = [model.get_model_string(entry["tree"], 12) for entry in model.pareto_front_]
    return (np.abs(y).mean() * sympy.sympify(text, columns) for text in texts), None


def trial(case, noise, rows, options):
    rng = np.random.default_rng([options.seed, *case.name.encode()])
    inputs, y = simulate(case, rows, rng)
    y = y + noise * (np.sqrt(np.mean(y**2)) if case.feynman else y) * rng.standard_normal(rows)
    cpu = time.process_time()
    laws, found = (with_operon if options.operon else with_bayesda)(case, inputs, y, rng, options)
    cpu = time.process_time() - cpu
    recovered, verdict = any(is_truth(law, case, rng) for law in laws), found and found.verdict
    fitting, converged = time.process_time(), not options.fit or found.best.converged
    fitting = time.process_time() - fitting
    if options.verbose:
        law = "" if options.operon or recovered else str(sympy.N(laws[0], 3))
        outcome = "found" if recovered else "MISSED"
        times = f"{cpu:.1f} + {fitting:.1f} s" + ("" if converged else ", NOT CONVERGED")
        print(f"    {case.name:.30}: {outcome}, {verdict}, {times} {law:.150}", flush=True)
    return {"recovered": recovered, "exact": verdict == "exact", "cpu": cpu, "fitting": fitting}


def summary(label, cases, noise, rows, options):
    results = pd.DataFrame([trial(case, noise, rows, options) for case in cases])
    recovered, exact, cpu = results["recovered"], results["exact"], results["cpu"]
    return [
        label,
        rows,
        f"{noise:.1%}",
        f"{recovered.sum()} of {len(cases)}",
        (exact & recovered).sum(),
        (exact & ~recovered).sum(),
        f"{cpu.median():.1f}, {cpu.mean():.1f}, {cpu.max():.1f}",
        f"{results['fitting'].median():.1f}, {results['fitting'].max():.1f}" if options.fit else "",
    ]


def applications():
    """Yield the waves' law, and the keyhole law's accuracy on a material that it has not seen."""
    length = np.geomspace(1e-3, 1, 100)
    speed = wave_speed(length) * np.random.default_rng(0).normal(1, 0.01, len(length))
    constants = {"g": "9.8 m/s^2", "rho": "1025 kg/m^3", "gamma": "0.074 N/m"}
    waves = bd.read({"v [m/s]": speed, "L [m]": length}, constants=constants)
    found = bd.discover(waves, "v", random_seed=0)
    yield "Waves, 1% noise", f"{found.verdict}: {found.laws['text'][0]}"
    if path := reference("keyhole.csv"):
        seen, held = (bd.read(path, where=f"material {sign} 'Mat3'") for sign in ("!=", "=="))
        inputs = ["etaP", "Vs", "r0", "alpha", "rho", "cp", "Tl_minus_T0"]
        found = bd.discover(seen, "e", inputs, hypothesis=KEYHOLE_NUMBER, random_seed=0)
        ratio = held.si("e") / held.si("r0")
        miss = found.best.predict(held)["median"] / held.si("r0") - ratio
        yield "Keyhole law", f"{found.verdict}: {found.laws['groups'][0]}"
        yield "Keyhole, R² of e/r0 on Mat3", float(1 - np.mean(miss**2) / ratio.var())
        yield "Keyhole number", str(found.hypothesis)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=["feynman", "tuning", "held_out", "real"])
    parser.add_argument("--noise", type=float, nargs="+", default=[0.01])
    parser.add_argument("--rows", type=int, nargs="+", default=[500])
    parser.add_argument("--laws", nargs="+", default=[""], help="how their names begin")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--operon", type=int, help="run pyoperon, with this many evaluations")
    parser.add_argument("--fit", action="store_true", help="time the sampling of `best` too")
    parser.add_argument("--verbose", action="store_true", help="list every law")
    options = parser.parse_args()
    quiet()
    search.clock = time.process_time
    if "real" in options.sets:
        options.sets.remove("real")
        print_table(["Data", "Result"], applications())
    sets = {label: feynman() if label == "feynman" else listed(label) for label in options.sets}
    chosen = tuple(options.laws)
    header = ["Laws", "Rows", "Noise", "Recovered", "Rightly exact", "Wrongly exact"]
    print_table(
        [*header, "CPU s: median, mean, most", "`best`: median, most"],
        (
            summary(label, [c for c in cases if c.name.startswith(chosen)], noise, rows, options)
            for label, cases in sets.items()
            for rows in options.rows
            for noise in options.noise
            if cases
        ),
    )


if __name__ == "__main__":
    main()
