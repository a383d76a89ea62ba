"""False alarms and power of the dimension check, on simulated laws.

Run ``python benchmarks/dimension_check.py [false_alarms] [hidden] [spurious] [other_models]
[curved] [probabilities]``.
"""

import itertools
import sys
from collections import Counter
from fractions import Fraction

import numpy as np
from common import print_table, quiet
from scipy import stats

import bayesda as bd
from bayesda.data.dimension import Dimension
from bayesda.dimensions.catalogue import catalogue
from bayesda.dimensions.matrix import dimension_matrix, solve
from bayesda.studies.check.missing import UNLISTED

EXPONENTS = [Fraction(text) for text in ["1", "-1", "2", "-2", "1/2", "-1/2", "3/2", "1/3"]]
HIDDEN_POWERS = [Fraction(text) for text in ["1", "-1", "1/2", "-1/2", "2", "1/3"]]
BASES = ("length", "mass", "time", "temperature", "current", "substance", "luminosity")
DESIGNS = {
    "50 rows, tenfold ranges, 5% noise": {},
    "with constant columns": {"constants": 2},
    "30 rows, twofold ranges, 20% noise": {"rows": 30, "span": 2, "noise": 0.2},
    "100 rows, one a gross outlier": {"rows": 100, "outliers": 1},
}


def usual_value(quantity, rng):
    return np.exp(rng.uniform(np.log(quantity.low), np.log(quantity.high)))


def pick_predictors(rng, count, reach=None):
    """Draw kinds of quantity; with `reach`, ones whose product can have that dimension."""
    kinds = [q for q in catalogue() if q.value is None]
    if reach is not None:
        kinds = [q for q in kinds if set(q.dimension) <= {*BASES[:3], *reach}]
    while True:
        picked = [kinds[i] for i in rng.choice(len(kinds), count)]
        matrix = dimension_matrix([q.dimension for q in picked], BASES).T
        if reach is None or solve(matrix, [reach.get(base, 0) for base in BASES]) is not None:
            return picked


def simulate(rng, kinds, *, rows=50, span=10, noise=0.05, constants=0, outliers=0, hidden=None):
    """Return a table that follows a random power law. `hidden` is (dimension, value, power)."""
    dimension, logs, columns = Dimension(), rng.normal(0, 1) + rng.normal(0, noise, rows), {}
    for i, kind in enumerate(kinds):
        spread = (i >= constants) * rng.uniform(-0.5, 0.5, rows)
        columns[f"x{i} [{kind.unit}]"] = x = usual_value(kind, rng) * float(span) ** spread
        exponent = EXPONENTS[rng.integers(len(EXPONENTS))]
        dimension, logs = dimension * kind.dimension**exponent, logs + float(exponent) * np.log(x)
    if hidden is not None:
        dimension = dimension * hidden[0] ** hidden[2]
        logs += float(hidden[2]) * np.log(hidden[1])
    logs[:outliers] += np.log(rng.choice([1e-3, 0.1, 10, 1e3], outliers))
    return bd.read({**columns, f"y [{dimension.si_unit or '-'}]": np.exp(logs)})


def check_complete(rng, **design):
    """Check a table with nothing missing, and something to test."""
    while True:
        kinds = pick_predictors(rng, rng.integers(2, 5) + design.get("constants", 0))
        check = bd.check_dimensions(
            bd.PowerLaw("y"), simulate(rng, kinds, **design), random_seed=rng
        )
        if check.testable:
            return check


def check_hidden(rng, *, reachable, usual=True, constants=0):
    """Hide any entry of the catalogue; return whether it is noticed, and its place (from 1)."""
    quantity = catalogue()[rng.integers(len(catalogue()))]
    power = HIDDEN_POWERS[rng.integers(len(HIDDEN_POWERS))]
    count = rng.integers(4, 6) if reachable else rng.integers(2, 5)
    kinds = pick_predictors(rng, constants) + pick_predictors(
        rng, count, quantity.dimension if reachable else None
    )
    hidden = (quantity.dimension, usual_value(quantity, rng) if usual else 1.0, power)
    table = simulate(rng, kinds, hidden=hidden, constants=constants)
    check = bd.check_dimensions(bd.PowerLaw("y"), table, random_seed=rng)
    listed = check.missing["dimension"].tolist()
    wanted = str(quantity.dimension)
    return check.verdict == "violated", listed.index(wanted) + 1 if wanted in listed else np.inf


def deep_water(rng, wavelengths, rows=50):
    """The paper's Figure 1: waves far shorter than the depth, which therefore has no effect."""
    g, rho, gamma = 9.8, 1025.0, 0.074
    depth, wavelength = rng.uniform(1, 1.5, rows), np.exp(rng.uniform(*np.log(wavelengths), rows))
    k = 2 * np.pi / wavelength
    speed = np.sqrt((g / k + gamma * k / rho) * np.tanh(k * depth)) * rng.lognormal(0, 0.05, rows)
    return bd.read(
        {"speed [m/s]": speed, "wavelength [m]": wavelength, "depth [m]": depth},
        constants={"g": f"{g} m/s^2", "rho": f"{rho} kg/m^3", "gamma": f"{gamma} kg/s^2"},
    )


def depth_covers_zero(rng, wavelengths):
    """Return whether depth's 95% interval covers 0, in the law and in a line between Pi groups."""
    table = deep_water(rng, wavelengths)
    fit = bd.fit(bd.PowerLaw("speed"), table, random_seed=rng)
    lower, upper = np.quantile(fit.variables["exponent"][:, 1], [0.025, 0.975])
    length = table["wavelength"]
    line = stats.linregress(table["depth"] / length, table["speed"] / np.sqrt(9.8 * length))
    return lower <= 0 <= upper, line.pvalue > 0.05


def drag(rng, kind, gap=0.0):
    """Return a model of a force and data for it. `gap` is added to the exponent of speed."""
    rows = 96
    v, d, rho, mu = np.exp(rng.uniform(-1.5, 1.5, (4, rows)))
    noise, extra, options = rng.normal(0, 0.05, rows), {}, {}
    model, reynolds = bd.PowerLaw, rho * v * d / mu
    coefficient = reynolds**-0.25
    if kind == "six groups":  # Each fluid has its own properties, and an error of its own.
        fluid = np.arange(rows) % 6
        rho, mu, noise = rho[fluid], mu[fluid], noise + rng.normal(0, 0.3, 6)[fluid]
        coefficient = (rho * v * d / mu) ** -0.25
        extra, options = {"fluid": [f"fluid {i}" for i in fluid]}, {"group": "fluid"}
    elif kind in ("two terms", "two terms, fitted with one"):
        model = bd.AdditivePowerLaw if kind == "two terms" else model
        if kind != "two terms":  # Fast flows are also large, so that a straight fit is biased.
            d = d * np.maximum(v, 1) ** 2
        coefficient = 0.4 + mu / (rho * v * d)
    elif kind == "mixture":
        model = bd.PowerLawMixture
        coefficient = np.where(np.arange(rows) % 2, 5 / reynolds, 0.4)
    force = coefficient * rho * v ** (2 + gap) * d**2 * np.exp(noise)
    if kind == "errors in speed":
        v, options = v * rng.lognormal(0, 0.25, rows), {"errors": {"v": "25%"}}
    columns = {"F [N]": force, "v [m/s]": v, "d [m]": d, "rho [kg/m^3]": rho, "mu [Pa s]": mu}
    return model("F", **options), bd.read(columns | extra)


def _uniformity(checks):
    p_values = np.array([check.likelihood_ratio.p_value for check in checks])
    return f"{np.mean(p_values < 0.05):.1%}", stats.kstest(p_values, "uniform").pvalue


def false_alarms():
    def row(name, checks):
        verdicts = Counter(check.verdict for check in checks)
        gaussian = [check for check in checks if check.problem.noise.law == "normal"]
        tested = _uniformity(gaussian) if gaussian else ("", "")
        counts = [verdicts[verdict] for verdict in ("violated", "consistent", "inconclusive")]
        return name, len(checks), *counts, len(gaussian), *tested

    def rows():
        everything = []
        for seed, (name, design) in enumerate(DESIGNS.items()):
            checks = [
                check_complete(rng, **design) for rng in np.random.default_rng(seed).spawn(125)
            ]
            everything += checks
            yield row(name, checks)
        yield row("all", everything)

    header = ["Nothing missing", "Runs", "Violated", "Consistent", "Inconclusive", "Gaussian fits"]
    print_table([*header, "Their p < 0.05", "KS p against uniform"], rows())


def hidden():
    settings = {
        "of a usual size": {},
        "of size 1 in SI, however unusual": {"usual": False},
        "of a usual size, beside a constant column": {"constants": 1},
    }

    def rows():
        for seed, (name, setting) in enumerate(settings.items(), 10):
            streams = enumerate(np.random.default_rng(seed).spawn(200))
            runs = [check_hidden(rng, reachable=i % 2, **setting) for i, rng in streams]
            noticed, places = np.array(runs).T
            yield name, *(f"{np.mean(x):.1%}" for x in (noticed, places <= 3, places == 1))

    print_table(["Hidden quantity, 200 runs", "Violated", "In the first three", "First"], rows())


def spurious():
    def rows():
        for low, high in ((0.001, 0.01), (0.01, 0.1), (0.1, 1)):
            runs = [depth_covers_zero(r, (low, high)) for r in np.random.default_rng(20).spawn(200)]
            yield f"{low} to {high} m", *(f"{share:.1%}" for share in np.mean(runs, axis=0))

    header = ["Wavelengths, 200 seeds", "Depth's exponent covers 0", "Slope on depth/λ covers 0"]
    print_table(header, rows())


def other_models():
    runs = {"six groups": 100, "errors in speed": 30, "two terms": 30, "mixture": 30}
    runs["two terms, fitted with one"] = 50

    def checks(kind, gap, count):
        streams = np.random.default_rng(30).spawn(count)
        return [bd.check_dimensions(*drag(rng, kind, gap), random_seed=rng) for rng in streams]

    def rows():
        for kind, count in runs.items():
            sound, broken = checks(kind, 0.0, count), checks(kind, 0.5, 10)
            alarms, noticed = (sum(c.verdict == "violated" for c in x) for x in (sound, broken))
            yield kind, f"{alarms} of {count}", _uniformity(sound)[0], f"{noticed} of 10"

    print_table(["Model", "False alarms", "p < 0.05", "An exponent off by 1/2 is noticed"], rows())


def curved_law(rng, hidden):
    """Return a force that bends in one or two Pi groups, and may hide a constant length."""
    rows, noise = rng.choice([40, 100, 400]), rng.choice([0.01, 0.05, 0.15])
    v, d, length, rho, mu = np.exp(rng.uniform(-1.2, 1.2, (5, rows)))
    d = d * np.maximum(v, 1) ** rng.uniform(0, 2)  # So that a straight fit is biased.
    u, w = np.log(rho * v * d / mu) / 2, np.log(length / d)
    shapes = (
        np.logaddexp(-2 * u, 0),
        np.where(u < 0, -2 * u, 0.6 - 0.5 * u),
        0.5 * np.sin(2 * u),
        np.tanh(2 * u + w),
        np.logaddexp(-u, 0.7 * w),
    )
    force = rho * v**2 * d**2 * np.exp(shapes[rng.integers(5)] + rng.normal(0, noise, rows))
    if hidden:
        force *= (d / 0.3) ** float(HIDDEN_POWERS[rng.integers(len(HIDDEN_POWERS))])
    columns = {"v [m/s]": v, "d [m]": d, "L [m]": length, "rho [kg/m^3]": rho, "mu [Pa s]": mu}
    return columns | {"F [N]": force}


def curved():
    def row(name, hidden):
        streams = np.random.default_rng(40 + hidden).spawn(200)
        checks = [
            bd.check_dimensions(bd.PowerLaw("F"), curved_law(r, hidden), random_seed=r)
            for r in streams
        ]
        verdicts = Counter(check.verdict for check in checks)
        return name, *(verdicts[verdict] for verdict in ("violated", "consistent", "inconclusive"))

    header = ["200 curved laws", "Violated", "Consistent", "Inconclusive"]
    print_table(header, [row("that obey their units", False), row("with a hidden length", True)])


def probabilities():
    """How often a candidate is the hidden quantity, by the probability that it was given."""
    stated, right = [], []
    weights = np.array([quantity.commonness for quantity in catalogue()], float)
    for rng in np.random.default_rng(50).spawn(300):
        quantity = catalogue()[rng.choice(len(weights), p=weights / weights.sum())]
        power = HIDDEN_POWERS[rng.integers(len(HIDDEN_POWERS))]
        kinds = pick_predictors(rng, rng.integers(1, 4))
        hidden = (quantity.dimension, usual_value(quantity, rng), power)
        table = simulate(rng, kinds, hidden=hidden, rows=20, noise=rng.choice([0.02, 0.1, 0.3]))
        named = bd.check_dimensions(bd.PowerLaw("y"), table, random_seed=rng).missing
        named = named[named["name"] != UNLISTED]
        stated += named["probability"].tolist()
        right += (named["dimension"] == str(quantity.dimension)).tolist()
    stated, right, edges = np.array(stated), np.array(right), [0, 0.05, 0.3, 0.6, 0.9, 1.01]
    bins = [(stated >= low) & (stated < high) for low, high in itertools.pairwise(edges)]
    rows = [(own.sum(), f"{stated[own].mean():.1%}", f"{right[own].mean():.1%}") for own in bins]
    print_table(["Candidates", "Mean probability", "Right"], rows)


if __name__ == "__main__":
    quiet()
    parts = {
        part.__name__: part
        for part in (false_alarms, hidden, spurious, other_models, curved, probabilities)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
