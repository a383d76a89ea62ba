"""Formulas fitted with no starting values: NIST's problems, 30 laws in SI, coverage and speed.

Name the parts to run: nist, laws, coverage, speed. The laws in formulas.json were written by a
model that had not seen the search. Times are CPU seconds.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import sympy
from common import loo_by_hand, print_table, quiet, reference

import bayesda as bd
from bayesda.formula.symbolic import to_sympy

LAWS = json.loads(Path(__file__).with_suffix(".json").read_text())
SEEDS, REPEATS = range(5), 5


def cpu(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def as_function(formula, names, modules="scipy"):
    """Compile a formula without bayesda's parser."""
    symbols = {name: sympy.Symbol(name) for name in names}
    return sympy.lambdify(list(symbols.values()), sympy.sympify(formula, symbols), modules)


def squares(fit, data, response, scale=np.asarray):
    """Return the residual sum of squares of a fit's equation."""
    columns = [name for name in data if name != response]
    law = sympy.lambdify([sympy.Symbol(name) for name in columns], fit.expression, "scipy")
    return np.sum((scale(law(*(data[name] for name in columns))) - scale(data[response])) ** 2)


def relabelled(fit, truth):
    """Put interchangeable terms in the order in which the fit reports them."""
    space, truth = fit.problem.mean.space, dict(truth)
    for pairs in space.swaps:
        if truth[pairs[0][0]] > truth[pairs[0][1]]:
            swap = dict([*pairs, *(pair[::-1] for pair in pairs)])
            symbols = {sympy.Symbol(a): sympy.Symbol(b) for a, b in swap.items()}
            shapes = {to_sympy(term): name for name, term in space.terms.items()}
            swap |= {n: shapes.get(term.xreplace(symbols), n) for term, n in shapes.items()}
            truth = {name: truth[swap.get(name, name)] for name in truth}
    return truth


def missed(fit, truth):
    table = fit.summary().parameters
    return [
        n for n, v in relabelled(fit, truth).items() if not table.lower[n] <= v <= table.upper[n]
    ]


def nist_problems():
    path = reference("nist.json")
    problems = json.loads(path.read_text()) if path else {}
    for problem in problems.values():
        problem["data"] = {
            name: np.array(values, float) for name, values in problem["data"].items()
        }
        problem["truth"] = {name: pair[0] for name, pair in problem["certified"].items()}
    return problems


def fit_and_loo(problem, seed):
    noise = {"noise": "normal", "noise_scale": "linear"}  # As NIST has it.
    model = bd.Correlation("y", problem["formula"], list(problem["truth"]), **noise)
    fit = bd.fit(model, problem["data"], random_seed=seed)
    fit.loo()
    return fit


def peers(problem):
    """Return the sums of squares of curve_fit from ones, and of lmfit within wide bounds."""
    import lmfit
    from scipy.optimize import curve_fit

    y, truth = problem["data"]["y"], problem["truth"]
    columns = {name: values for name, values in problem["data"].items() if name != "y"}
    law = as_function(problem["formula"], [*columns, *truth])

    def misses(values):
        return np.clip(np.nan_to_num(law(*columns.values(), *values) - y, nan=1e50), -1e50, 1e50)

    try:
        plain = curve_fit(lambda _, *b: law(*columns.values(), *b), y, y, np.ones(len(truth)))[0]
    except RuntimeError:
        plain = np.ones(len(truth))
    bounded = lmfit.Parameters()
    for name, value in truth.items():
        reach = 10 ** (np.ceil(np.log10(abs(value))) + 1)  # 10 to 100 times the certified value.
        bounded.add(name, reach / 2, min=-reach, max=reach)
    evolved = lmfit.minimize(
        lambda b: misses(b.valuesdict().values()),
        bounded,
        "differential_evolution",
        seed=0,
        max_nfev=20_000,
    )
    return [np.sum(misses(b) ** 2) for b in (plain, evolved.params.valuesdict().values())]


def nist():
    reached, times = np.zeros(3, int), []

    def rows():
        for name, problem in nist_problems().items():
            seconds, fits = zip(*(cpu(fit_and_loo, problem, seed) for seed in SEEDS), strict=True)
            worst = max(squares(fit, problem["data"], "y") for fit in fits)
            ratios = np.array([worst, *peers(problem)]) / problem["rss"]
            reached[ratios < 1.001] += 1
            times.append((seconds[0], np.median(seconds[1:])))
            outside = sorted({n for fit in fits for n in missed(fit, problem["truth"])})
            samplers = " ".join({fit.sampler for fit in fits})
            converged = sum(fit.converged for fit in fits)
            yield (
                name,
                *(f"{r:.5g}" for r in ratios),
                " ".join(outside),
                samplers,
                converged,
                *times[-1],
            )

    header = "problem", "RSS / certified", "curve_fit", "lmfit", "outside 95%", "sampler"
    print_table([*header, "converged", "first s", "warm s"], rows())
    print(f"Reached by bayesda on every seed, curve_fit and lmfit: {reached}.")
    print(f"Median seconds for fit and LOO, first and warm: {np.median(times, axis=0).round(2)}\n")


def simulate(law, seed):
    """Return a fit to simulated rows, the truth, and its sum of squares over the truth's."""
    rng, rows, noise, response = (
        np.random.default_rng(seed),
        law["rows"],
        law["noise"],
        law["response"],
    )
    data = {
        name: np.exp(rng.uniform(*np.log([v["low"], v["high"]]), rows))
        if v["log"]
        else rng.uniform(v["low"], v["high"], rows)
        for name, v in law["variables"].items()
    }
    data |= {name: np.full(rows, float(c["value"])) for name, c in law["constants"].items()}
    truth = {name: parameter["value"] for name, parameter in law["parameters"].items()}
    exact = as_function(law["formula"], [*data, *truth])(*data.values(), *truth.values())
    errors, is_log = rng.normal(0, noise["sd"], rows), noise["scale"] == "log"
    data[response["name"]] = exact * np.exp(errors) if is_log else exact + errors
    described = law["variables"] | law["constants"] | {response["name"]: response}
    table = bd.read(data, units={name: one["unit"] or "-" for name, one in described.items()})
    model = bd.Correlation(
        response["name"], law["formula"], list(truth), noise_scale=noise["scale"]
    )
    fit = bd.fit(model, table, random_seed=seed, sampler="population")
    return (
        fit,
        truth,
        squares(fit, data, response["name"], np.log if is_log else np.asarray) / (errors @ errors),
    )


def laws():
    def rows():
        for law in LAWS:
            try:
                seconds, (fit, truth, ratio) = cpu(simulate, law, 0)
            except bd.BayesdaError as error:
                yield law["name"], "NO", error
                continue
            table = fit.summary().parameters
            worst = max(
                abs(table["mean"][n] - v) / table.sd[n] for n, v in relabelled(fit, truth).items()
            )
            stated = {n: p["unit"] for n, p in law["parameters"].items() if p["unit"] is not None}
            parse = fit.data.parse_unit
            agree = all(
                parse(table.unit[n]).dimension == parse(u).dimension for n, u in stated.items()
            )
            found = fit.converged and ratio < 1.01 and worst < 4
            yield law["name"], "yes" if found else "NO", fit.converged, ratio, worst, agree, seconds

    header = "law", "found", "converged", "RSS / truth's", "worst miss in sd", "units right", "s"
    print_table(header, rows())


def coverage():
    shares = []

    def rows():
        for law in LAWS:
            fits = [simulate(law, seed) for seed in range(1, REPEATS + 1)]
            counts = [(len(missed(fit, truth)), len(truth)) for fit, truth, _ in fits]
            shares.extend(counts)
            sound = sum(fit.converged and ratio < 1.01 for fit, _, ratio in fits)
            yield law["name"], sound, *np.sum(counts, axis=0)

    print_table(["law", f"found, of {REPEATS}", "intervals that miss", "intervals"], rows())
    misses, total = np.sum(shares, axis=0)
    print(f"The 95% intervals cover {1 - misses / total:.1%} of {total}.\n")


def by_hand(problem):
    """Sample with PyMC and nutpie, with wide priors centred on the certified values."""
    import pymc as pm

    y = problem["data"]["y"]
    with pm.Model() as model:
        values = [v * pm.Normal(name, 1, 1) for name, v in problem["truth"].items()]
        law = as_function(problem["formula"], ["x", *problem["truth"]], [{"exp": pm.math.exp}])
        sigma = pm.HalfNormal("sigma", y.std())
        pm.Normal("y", law(problem["data"]["x"], *values), sigma, observed=y)
    return loo_by_hand(model)


def speed():
    def rows():
        for name, problem in nist_problems().items():
            if name in ("Misra1a", "Chwirut1", "Rat43", "Gauss1"):
                ours, theirs = (
                    [cpu(*call)[0] for _ in range(2)]
                    for call in ((fit_and_loo, problem, 0), (by_hand, problem))
                )
                yield name, *ours, *theirs, theirs[0] / ours[0], theirs[1] / ours[1]

    header = "problem", "bayesda first", "warm", "PyMC first", "warm", "ratio first", "warm"
    print_table(header, rows())


if __name__ == "__main__":
    quiet()
    np.seterr(all="ignore")
    for part in (nist, laws, coverage, speed):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
