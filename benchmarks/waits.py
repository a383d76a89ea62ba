"""How long each public call takes, on plain and on awkward tables, in CPU seconds and memory.

Run ``python benchmarks/waits.py [CASE[:CALL,CALL] ...]``; the default is every case. Each case has
a process of its own. A time includes building the model's graph, so a warm call takes less.
"""

import multiprocessing
import resource
import signal
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from common import print_table, quiet, reference

import bayesda as bd

SEEDED = {"random_seed": 0}
LIMITS = {False: 10, True: 60}  # In CPU seconds, by whether a case is large.
PATIENCE = 2  # A call is stopped at this many times its limit.


def table(rows, size, groups=0, noise="normal", typos=0, bend=0.0, slopes=0.0, second_term=False):
    """A length that is a power law in `size` lengths, with whatever makes it awkward."""
    rng = np.random.default_rng([rows, size, groups])
    logs, exponents = rng.uniform(0, 2.5, (rows, size)), rng.normal(0, 0.8, size)
    log_y = logs @ (exponents + (1 - exponents.sum()) / size)
    log_y = np.logaddexp(log_y, logs[:, 0]) if second_term else log_y
    log_y += bend * np.sin(1.5 * (logs[:, 0] - logs[:, -1]))
    log_y += 0.05 * (rng.standard_t(3, rows) if noise == "heavy" else rng.normal(size=rows))
    log_y[rng.choice(rows, typos, replace=False)] += np.log(10) * rng.choice([-1, 1, 3], typos)
    columns = {f"x{i} [m]": np.exp(x) for i, x in enumerate(logs.T)}
    if groups:
        index = rng.integers(groups, size=rows)
        log_y += rng.normal(0, 0.2, groups)[index]
        log_y += rng.normal(0, slopes, groups)[index] * (logs[:, 0] - logs[:, 1])
        columns["rig"] = [f"r{i}" for i in index]
    return pd.DataFrame(columns | {"y [m]": np.exp(log_y)})


def regression(model, source, wanted="fit print loo predict analyse", by=None):
    """The calls on one model and table. Those on a fit leave its own time out."""
    data = bd.read(source() if callable(source) else reference(source))
    fit = cache(lambda: bd.fit(model, data, **SEEDED))
    shared = {name: getattr(model, name, None) for name in ("predictors", "group", "errors")}
    calls = {
        "fit": fit,
        "print": lambda: str(fit()),
        "loo": lambda: fit().loo(),
        "loo_by": lambda: fit().loo(by=by),
        "predict": lambda: fit().predict(data),
        "validate": lambda: bd.validate(fit(), **SEEDED),
        "check": lambda: str(bd.check_dimensions(model, data, **SEEDED)),
        "sensitivity": lambda: bd.sensitivity(model, data, **SEEDED),
        "terms": lambda: bd.compare_terms(model, data, **SEEDED),
        "analyse": lambda: str(bd.analyse(data, model.response, **shared, **SEEDED)),
    }
    return {name: calls[name] for name in wanted.split()}


def law(wanted="fit print loo predict analyse", options=None, **shape):
    model = bd.PowerLaw("y", group="rig" if shape.get("groups") else None, **options or {})
    return partial(regression, model, partial(table, **shape), wanted, "rig")


def real(file, response, predictors, wanted="analyse", kind=bd.PowerLaw, **options):
    return partial(regression, kind(response, predictors.split(), **options), file, wanted)


def categories(rows, levels):
    model = bd.BoxCox("y ~ log(x0) + log(x1) + rig")
    return partial(regression, model, partial(table, rows, 2, levels), "fit print loo predict")


def distributions():
    rng = np.random.default_rng(0)
    made = {
        "gamma": rng.gamma(3, 2, 1000),
        "tails": rng.standard_t(2, 20_000),
        "rounded": rng.lognormal(3, 0.5, 20_000).round(),
        "two_peaks": np.r_[rng.normal(10, 1, 1500), rng.normal(16, 2, 500)],
        "few": rng.weibull(1.5, 15),
    }
    columns = {name: ({"y [s]": values}, "y") for name, values in made.items()}
    for name, column in (("groundbeef", 0), ("pulsars", 1), ("moons", 3), ("airfoil", 5)):
        if path := reference(f"{name}.csv"):
            columns[name] = (data := bd.read(path)), list(data.columns)[column]
    return {
        name: lambda pair=pair: str(bd.select_distribution(*pair, **SEEDED))
        for name, pair in columns.items()
    }


def others(rows):
    """The remaining calls and the commands, in an order in which each has what it needs."""
    folder = Path(tempfile.mkdtemp())
    path, saved, formula = folder / "data.csv", folder / "fit.nc", "y ~ log(x0) + log(x1) + log(x2)"
    table(rows, 12).to_csv(path, index=False)
    data, sums = bd.read(path), bd.read(table(rows, 3, second_term=True))
    fit, blend, boxcox = (
        cache(partial(bd.fit, model, source, **SEEDED))
        for model, source in (
            (bd.PowerLaw("y"), data),
            (bd.AdditivePowerLaw("y"), sums),
            (bd.BoxCox(formula), sums),
        )
    )

    def drawn(plot, made):
        return lambda: (plot(made()), matplotlib.pyplot.gcf().canvas.draw())

    def command(*words):
        words = [sys.executable, "-m", "bayesda", *map(str, words)]
        return partial(subprocess.run, words, check=True, capture_output=True)

    return {
        "read": partial(bd.read, path),
        "pi_groups": partial(bd.pi_groups, data, "y"),
        "fit": fit,
        "fit_sum": blend,
        "fit_boxcox": boxcox,
        "idata": lambda: fit().idata,
        "waic": lambda: fit().waic(),
        "equation": lambda: blend().equation(),
        "save": lambda: fit().save(saved),
        "load": partial(bd.load, saved),
        "compare": lambda: bd.compare({"sum": blend(), "boxcox": boxcox()}),
        "simple_exponents": lambda: bd.simple_exponents(fit()),
        "local_exponents": lambda: bd.local_exponents(fit()),
        "term_shares": lambda: bd.term_shares(blend()),
        "suggest": lambda: bd.suggest(fit(), data, n=5),
        "boxcox_criteria": partial(bd.boxcox_criteria, formula, sums),
        "projection_pursuit": partial(bd.projection_pursuit, sums, "y"),
        "plot_fit": drawn(bd.plot_fit, fit),
        "plot_predictive_check": drawn(bd.plot_predictive_check, fit),
        "plot_terms": drawn(bd.plot_terms, blend),
        "plot_boxcox": drawn(bd.plot_boxcox, boxcox),
        "bayesda_fit": command("fit", path, "--response", "y"),
        "bayesda_predict": command("predict", saved, path),
        "bayesda_boxcox": command("boxcox", path, "--formula", formula),
        "bayesda_distribution": command("distribution", path, "--column", "y"),
    }


EVERY = "fit print loo predict validate check sensitivity analyse"
SUM, LARGE = bd.AdditivePowerLaw("y"), 100_000
CASES = {
    "plain": law(EVERY, rows=2000, size=40),
    "short-tails": law(EVERY, {"noise": "student"}, rows=30, size=12, noise="heavy"),
    "wild-row": law(EVERY, rows=200, size=30, typos=1),
    "wide-tails": law(EVERY, rows=2000, size=40, noise="heavy", typos=5),
    "groups": law(f"{EVERY} loo_by", rows=2000, size=40, groups=100),
    "sparse-groups": law(f"{EVERY} loo_by", rows=149, size=3, groups=90, noise="heavy"),
    "group-tails": law(f"{EVERY} loo_by", rows=2000, size=6, groups=100, noise="heavy"),
    "group-slopes": law(f"{EVERY} loo_by", rows=1000, size=4, groups=50, slopes=0.1),
    "error-bars": law(EVERY, {"errors": {"x0": "2%"}}, rows=2000, size=8),
    "bend": law("analyse", rows=2000, size=8, bend=0.5),
    "wide-bend": law("analyse", rows=2000, size=40, bend=0.5),
    "group-bend": law("analyse", rows=1000, size=4, groups=30, bend=0.5),
    "curve-typos": law("fit loo analyse", {"curve": True}, rows=500, size=3, bend=0.5, typos=4),
    "sum": partial(regression, SUM, partial(table, 2000, 5, second_term=True), f"{EVERY} terms"),
    "categories": categories(2000, 100),
    "airfoil": real("airfoil.csv", "SPL", "frequency angle chord U thickness"),
    "yacht": real(
        "yacht.csv", "resistance", "lcb prismatic length_disp beam_draught length_beam Fr"
    ),
    "nikuradse": real("nikuradse.csv", "f", "Re rel_roughness"),
    "pipes": real("pipes.csv", "tau", "D U rho mu"),
    "pipe-terms": real(
        "pipes.csv", "tau", "D U rho mu", "terms", bd.AdditivePowerLaw, power="infer"
    ),
    "moons": real(
        "moons.csv",
        "period",
        "semi_major_axis planet_mass",
        "fit loo analyse",
        group="planet",
        constraint="free",
    ),
    "distributions": distributions,
    "others": partial(others, 2000),
    "large-plain": law(EVERY, rows=LARGE, size=12),
    "large-tails": law(rows=LARGE, size=12, noise="heavy", typos=20),
    "large-groups": law(f"{EVERY} loo_by", rows=LARGE, size=4, groups=20_000),
    "large-group-tails": law("fit", rows=LARGE, size=4, groups=20_000, noise="heavy"),
    "large-bend": law("analyse", rows=LARGE, size=8, bend=0.5),
    "large-sum": partial(regression, SUM, partial(table, LARGE, 3, second_term=True), "fit terms"),
    "large-categories": categories(20_000, 2000),
    "large-others": partial(others, LARGE),
}


def cpu():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def give_up(*_):
    raise TimeoutError


def measure(request):
    """Return a case's row of the table. Calls over the limit are in bold."""
    case, _, wanted = request.partition(":")
    calls, limit, cells = CASES[case](), LIMITS[case.startswith("large")], []
    signal.signal(signal.SIGPROF, give_up)
    for name in wanted.split(",") if wanted else calls:
        start = cpu()
        signal.setitimer(signal.ITIMER_PROF, PATIENCE * limit)
        try:
            calls[name]()
            seconds = cpu() - start
            cells.append(
                f"{name} {seconds:.1f}" if seconds < limit else f"**{name} {seconds:.0f}**"
            )
        except TimeoutError:
            cells.append(f"**{name} over {PATIENCE * limit}**")
            if name == "fit":
                break
    signal.setitimer(signal.ITIMER_PROF, 0)
    return case, ", ".join(cells), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    quiet()
    matplotlib.use("Agg")
    str(bd.analyse(bd.example("trees"), "volume"))  # Imports what every case needs.
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        print_table(["case", "CPU s", "peak GB"], pool.imap(measure, sys.argv[1:] or CASES))
