"""How often `discover` recovers a known law, how long it takes, and how often it is wrongly sure.

The Feynman laws need BAYESDA_REFERENCE_DATA. Inputs are uniform over the stated ranges, and the
noise is Gaussian, of a level times the response's RMS. Columns are renamed x0, x1, ..., so the
search sees only numbers and units. A law is recovered if, with suitable coefficients, it equals
the truth to ten digits at fresh points, and those coefficients lie in their 99% intervals or
within 1% of their estimates.
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
import pandas as pd
import sympy
from common import print_table, quiet, reference
from simulated import wave_speed

import bayesda as bd
from bayesda.formula.expression import Expression

KEYHOLE_NUMBER = "etaP / (Tl_minus_T0 * rho * cp * sqrt(alpha * Vs * r0^3))"
# The Feynman laws that no choice of terms and factors can express (model-labelled).
OUTSIDE = {"I.6.2b", "I.8.14", "I.9.18", "I.26.2", "II.11.28", "III.9.52"}

# name: (formula, response's unit, "variable low high unit; ..."). Variables missing from the
# formula are irrelevant columns.
OTHERS_INSIDE = {
    "Ergun": (
        "150*mu*v/d**2 + 1.75*rho*v**2/d",
        "Pa/m",
        "mu .001 .1 Pa*s; v .01 1 m/s; d .001 .01 m; rho 800 1200 kg/m^3",
    ),
    "Dittus-Boelter": (
        "0.023*k/D*(rho*v*D/mu)**(4/5)*Pr**(2/5)",
        "W/m^2/K",
        "k .1 .7 W/m/K; D .01 .1 m; rho 800 1200 kg/m^3; v .5 5 m/s; mu .0005 .002 Pa*s; Pr 1 9 1",
    ),
    "Poiseuille": (
        "pi*p*r**4/(8*mu*L)",
        "m^3/s",
        "p 100 900 Pa; r .001 .003 m; mu .001 .01 Pa*s; L 1 5 m; rho 800 1200 kg/m^3",
    ),
    "projectile": ("v**2*sin(2*a)/g", "m", "v 5 30 m/s; a .1 1.4 rad; g 2 20 m/s^2; m 1 5 kg"),
    "fall": ("h + v*t - g*t**2/2", "m", "h 1 20 m; v 1 10 m/s; t .5 3 s; g 2 12 m/s^2"),
    "orbit": ("p/(1 + e*cos(a))", "m", "p 1 9 m; e .1 .8 1; a -3 3 rad"),
    "ring": ("k*z/(z**2 + R**2)**(3/2)", "V/m", "k 1 5 V*m; z .5 4 m; R 1 3 m"),
    "charging": ("U*(1 - exp(-t/(R*C)))", "V", "U 1 9 V; t .5 5 s; R 1 3 ohm; C .5 2 farad"),
    "coaxial": ("2*pi*e*L/log(b/a)", "farad", "e 1 5 farad/m; L 1 5 m; a 1 2 m; b 3 9 m"),
    "impedance": (
        "sqrt(R**2 + (w*L - 1/(w*C))**2)",
        "ohm",
        "R 1 3 ohm; w 1 3 1/s; L .5 2 H; C .2 1 farad",
    ),
    "van der Waals": (
        "(p + a/V**2)*(V - b)",
        "J",
        "p 1 5 Pa; a 1 5 Pa*m^6; V 1 3 m^3; b .1 .6 m^3",
    ),
    "Michaelis-Menten": ("r*S/(K + S)", "mol/s", "r 1 5 mol/s; S .1 9 mol/m^3; K 1 3 mol/m^3"),
    "radiation": (
        "s*A*(T**4 - U**4)",
        "W",
        "s 1e-8 6e-8 W/m^2/K^4; A 1 3 m^2; T 300 600 K; U 250 400 K",
    ),
    "spring": ("-k*x - c*v", "N", "k 1 5 N/m; x -2 2 m; c 1 3 kg/s; v -2 2 m/s"),
    "incline": ("g*(sin(a) - f*cos(a))", "m/s^2", "g 2 12 m/s^2; a .2 1.4 rad; f .1 .6 1"),
    "damped": ("A*exp(-g*t)*cos(w*t)", "m", "A 1 3 m; g .1 .5 1/s; t .5 4 s; w 1 3 1/s"),
    "logistic": ("K/(1 + (K/N - 1)*exp(-r*t))", "kg", "K 5 9 kg; N .5 2 kg; r .5 1 1/s; t .5 5 s"),
    "buckling": ("pi**2*E*I/L**2", "N", "E 1e9 2e11 Pa; I 1e-8 1e-6 m^4; L 1 5 m; w 1 9 N/m"),
}
OTHERS_OUTSIDE = {
    "Haaland": ("(1.8*log((e/3.7)**1.11 + 6.9/Re, 10))**-2", "1", "e 1e-4 .02 1; Re 4e3 1e6 1"),
    "diffusion": (
        "c*erfc(x/sqrt(4*D*t))",
        "kg/m^3",
        "c 1 5 kg/m^3; x .5 3 m; D 1 3 m^2/s; t 1 3 s",
    ),
    "Langevin": ("M*(1/tanh(E/U) - U/E)", "A/m", "M 1 5 A/m; E 1 5 J; U .5 2 J"),
    "drum": ("A*besselj(0, k*r)", "m", "A 1 3 m; k 1 3 1/m; r .2 2 m"),
    "finite depth": ("sqrt(g/k*tanh(k*h))", "m/s", "g 2 12 m/s^2; k .2 2 1/m; h .3 3 m"),
    "pendulum": (
        "4*sqrt(L/g)/sqrt(cos(a/2))/sqrt(2/(1 + cos(a/2)))",
        "s",
        "L 1 3 m; g 2 12 m/s^2; a .2 2.8 rad",
    ),
    "Schiller-Naumann": ("24/Re*(1 + 0.15*Re**0.687)", "1", "Re 1 800 1"),
    "Hazen-Williams": ("0.849*u*r**0.63*S**0.54", "m/s", "u 1 5 m/s; r .1 2 1; S .001 .05 1"),
    "stretched decay": ("A*exp(-(t/s)**0.7)", "V", "A 1 5 V; t .2 5 s; s 1 3 s"),
    "odd decay": ("A*exp(-0.93*t/s)", "V", "A 1 5 V; t .2 5 s; s 1 3 s"),
    "Otto": ("1 - r**(1 - g)", "1", "r 4 14 1; g 1.2 1.67 1"),
    "Morse": ("D*(1 - exp(-(r - q)/a))**2", "J", "D 1 5 J; r 1 5 m; q 1 2 m; a 1 2 m"),
    "Carreau": ("m*(1 + (l*s)**2)**-0.29", "Pa*s", "m 1 5 Pa*s; l .5 3 s; s .1 9 1/s"),
    "crank": ("r*cos(a) + sqrt(l**2 - r**2*sin(a)**2)", "m", "r 1 2 m; l 2.5 5 m; a .1 6 rad"),
}


class Case(NamedTuple):
    name: str
    formula: str
    unit: str
    variables: list[tuple[str, float, float, str]]
    outside: bool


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
        variables = [(*cell, unit(cell[0])) for cell in cells if isinstance(cell[0], str)]
        formula = row.Formula.replace("arcsin", "asin")
        cases.append(
            Case(row.Filename, formula, unit(row.Output), variables, row.Filename in OUTSIDE)
        )
    return cases


def others():
    cases = []
    for name, (formula, unit, text) in (OTHERS_INSIDE | OTHERS_OUTSIDE).items():
        variables = [(v, float(a), float(b), u) for v, a, b, u in map(str.split, text.split(";"))]
        cases.append(Case(name, formula, unit, variables, name in OTHERS_OUTSIDE))
    return cases


def simulate(case, rows, rng):
    """Return the inputs, renamed, and the noise-free response."""
    symbols = {name: sympy.Symbol(name) for name, *_ in case.variables}
    truth = sympy.lambdify(list(symbols.values()), sympy.sympify(case.formula, symbols), "scipy")
    inputs = {f"x{i}": rng.uniform(v[1], v[2], rows) for i, v in enumerate(case.variables)}
    return inputs, truth(*inputs.values())


def true_coefficients(model, inputs, y):
    """The coefficients with which a pinned model equals the truth, or None if there are none."""
    inputs = inputs | {f"|{name}|": np.abs(values) for name, values in inputs.items()}

    def factor(text):
        return Expression(text or "1").evaluate_plain(inputs)

    m, signs = model.power, model.signs or [1] * model.terms
    terms = [
        sign * factor(text) * np.prod([inputs[x] ** (m * b) for x, b in pins.items()], axis=0)
        for sign, text, pins in zip(signs, model.factors or [None] * 4, model.fixed, strict=False)
    ]
    shares = np.transpose(terms / (y / factor(model.multiplier)) ** m)
    if not np.isfinite(shares).all():
        return None
    size = np.abs(shares).max(axis=0)
    solution = np.linalg.lstsq(shares / size, np.ones(len(y)))[0]
    if np.median(np.abs(shares / size @ solution - 1)) > 1e-10 or solution.min() < 1e-7:
        return None
    return (solution / size) ** (1 / m)


def trial(case, noise, rows, seed, sample):
    rng = np.random.default_rng([seed, *case.name.encode()])
    inputs, y = simulate(case, rows, rng)
    data = {f"{x} [{v[3]}]": inputs[x] for x, v in zip(inputs, case.variables, strict=True)}
    data[f"y [{case.unit}]"] = y + noise * np.sqrt(np.mean(y**2)) * rng.standard_normal(rows)
    wall, cpu = time.perf_counter(), time.process_time()
    found = bd.discover(data, "y", list(inputs), random_seed=rng)
    search = time.process_time() - cpu
    estimate, lower, upper = found.coefficients[["coefficient", "lower", "upper"]].T.to_numpy()
    if sample and found.exact:
        draws = np.abs(found.best.variables["coefficient"]).reshape(-1, found.model.terms)
        lower, estimate, upper = np.quantile(draws, [0.005, 0.5, 0.995], axis=0)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu

    inputs, y = simulate(case, 200, rng)
    true = true_coefficients(found.model, inputs, y) if found.laws["simple"][0] else None
    recovered = true is not None and all(
        ((lower <= true) & (true <= upper)) | (np.abs(estimate / true - 1) <= 0.01)
    )
    return {
        "law": case.name,
        "outside": case.outside,
        "recovered": recovered,
        "wrongly sure": found.exact and true is None,
        "verdict": found.verdict,
        "search": search,
        "cpu": cpu,
        "wall": wall,
        "text": found.laws["text"][0],
    }


def summary(label, cases, noise, rows, options):
    results = pd.DataFrame([trial(case, noise, rows, options.seed, options.fit) for case in cases])
    if options.verbose:
        for r in results[~results["recovered"] | (results["cpu"] > 8)].itertuples():
            print(f"    {r.law}: {r.verdict}, {r.cpu:.1f} s, {r.text:.120}")
    sure, outside = results["wrongly sure"], results["outside"]
    return [
        label,
        rows,
        f"{noise:.1%}",
        f"{results['recovered'].sum()} of {len(cases)}",
        f"{sure[~outside].sum()} of {(~outside).sum()}",
        f"{sure[outside].sum()} of {outside.sum()}",
        *(f"{results[t].median():.2f}, {results[t].max():.1f}" for t in ("search", "cpu", "wall")),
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
    parser.add_argument("--noise", type=float, nargs="+", default=[0.001, 0.01, 0.1])
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100])
    parser.add_argument("--laws", nargs="+", help="names of laws, or Feynman, or other")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--fit", action="store_true", help="sample each exact law, and time that too"
    )
    parser.add_argument("--verbose", action="store_true", help="list the laws missed")
    options = parser.parse_args()
    quiet()
    print_table(["Data", "Result"], applications())  # This warms the process up, too.

    sets = {"Feynman": feynman(), "other": others()}
    if options.laws:
        sets = {
            label: [case for case in cases if {label, case.name} & set(options.laws)]
            for label, cases in sets.items()
        }
    header = ["Laws", "Rows", "Noise", "Recovered", "Wrongly exact, in family", "Outside it"]
    header += [f"{part} s (median, max)" for part in ("Search CPU", "Total CPU", "Total wall")]
    print_table(
        header,
        (
            summary(label, cases, noise, rows, options)
            for label, cases in sets.items()
            for rows in options.rows
            for noise in options.noise
            if cases
        ),
    )


if __name__ == "__main__":
    main()
