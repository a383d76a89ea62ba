"""Time every public call and command, on 30, 1,000 and 100,000 rows of 12 predictors.

Each size runs in a new process. A call's first time includes building its graph, and whatever
it is the first to import; a command's is the whole process. Give row counts to run only those.
"""

import json
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from common import print_table, quiet, timed

import bayesda as bd

UNITS = ("m", "s", "kg", "m/s", "kg/m^3", "Pa", "mm", "N", "W", "Hz", "J", "m^2")
REPEAT_BELOW = 5.0  # Slower calls are not repeated: being warm changes them little.


def table(rows):
    rng = np.random.default_rng(rows)
    x = np.exp(rng.normal(0, 0.6, (12, rows)))
    columns = {f"x{i} [{unit}]": x[i] for i, unit in enumerate(UNITS)}
    noise = np.exp(rng.normal(0, 0.05, (2, rows)))
    columns["y [N]"] = x[4] * x[3] ** 2 * x[11] * (x[0] / x[6]) ** 0.3 * noise[0]
    columns["z [m]"] = (x[0] + x[11] / x[0]) * noise[1]
    return pd.DataFrame(
        columns | {"w [s]": rng.gamma(3, 2, rows), "rig": rng.choice(list("ABCDE"), rows)}
    )


def calls(folder):
    """Yield each call's name and function, in an order in which each has what it needs."""
    path, names, made = folder / "data.csv", [f"x{i}" for i in range(12)], {}
    data, law = bd.read(path), bd.PowerLaw("y", names)
    blend = bd.AdditivePowerLaw("z", ["x0", "x11"])
    formula = "y ~ " + " + ".join(f"log({name})" for name in names)

    def fit(key, model):
        return lambda: made.update({key: bd.fit(model, data, random_seed=0)})

    def fresh(key):
        """A fit with nothing cached."""
        old = made[key]
        return bd.Fit.from_draws(old.model, old.problem, old.draws, old.seed)

    def drawn(plot, *arguments):
        import matplotlib.pyplot as plt

        plot(*arguments)
        plt.gcf().canvas.draw()
        plt.close("all")

    yield "read", lambda: bd.read(path)
    yield "pi_groups", lambda: bd.pi_groups(data, "y", names)
    yield "fit, PowerLaw", fit("law", law)
    yield "fit, Laplace noise", fit("laplace", bd.PowerLaw("y", names, noise="laplace"))
    yield "fit, groups", fit("groups", bd.PowerLaw("y", names, group="rig"))
    yield "fit, error bars", fit("bars", bd.PowerLaw("z", ["x0", "x11"], errors={"x0": "2%"}))
    yield "fit, two terms", fit("sum", blend)
    yield "fit, BoxCox", fit("boxcox", bd.BoxCox(formula))
    yield "summary", lambda: fresh("law").summary()
    yield "idata", lambda: fresh("law").idata
    yield "predict", lambda: made["law"].predict(data)
    yield "loo", lambda: fresh("law").loo()
    yield "waic", lambda: made["law"].waic()
    yield "equation", lambda: made["sum"].equation()
    yield "save", lambda: made["law"].save(folder / "fit.nc")
    yield "load", lambda: bd.load(folder / "fit.nc")
    yield "compare", lambda: bd.compare({key: fresh(key) for key in ("law", "boxcox")})
    yield "check_dimensions", lambda: bd.check_dimensions(law, data, random_seed=0)
    yield "sensitivity", lambda: made.update(path=bd.sensitivity(law, data, random_seed=0))
    yield "simple_exponents", lambda: bd.simple_exponents(made["law"])
    yield "term_shares", lambda: bd.term_shares(made["sum"])
    yield "compare_terms, to 2", lambda: bd.compare_terms(blend, data, max_terms=2, random_seed=0)
    yield "suggest", lambda: bd.suggest(made["law"], data, n=5)
    yield "discover", lambda: bd.discover(data, "z", ["x0", "x3", "x11"], random_seed=0)
    yield "boxcox_criteria", lambda: bd.boxcox_criteria(formula, data)
    yield "projection_pursuit", lambda: bd.projection_pursuit(data, "z", ["x0", "x11"])
    yield (
        "select_distribution",
        lambda: made.update(w=bd.select_distribution(data, "w", random_seed=0)),
    )
    for plot, key in (
        (bd.plot_fit, "law"),
        (bd.plot_predictive_check, "law"),
        (bd.plot_terms, "sum"),
        (bd.plot_sensitivity, "path"),
        (bd.plot_boxcox, "boxcox"),
        (bd.plot_transformation, "boxcox"),
        (bd.plot_distribution, "w"),
        (bd.plot_comparison, "w"),
    ):
        yield plot.__name__, lambda plot=plot, key=key: drawn(plot, made[key])


def commands(folder):
    path, names = folder / "data.csv", [f"x{i}" for i in range(12)]
    yield "--help", []
    yield "fit", [path, "--response", "y", "--predictors", *names]
    yield "predict", [folder / "fit.nc", path]
    yield "suggest", [folder / "fit.nc", path]
    yield "boxcox", [path, "--formula", "y ~ log(x0) + log(x3) + log(x4) + log(x6) + log(x11)"]
    yield "distribution", [path, "--column", "w"]
    yield "discover", [path, "--response", "z", "--predictors", "x0", "x3", "x11"]


def measure(rows, folder):
    table(rows).to_csv(folder / "data.csv", index=False)
    cells = {}
    for name, call in calls(folder):
        first = timed(call)[0]
        cells[name] = f"{first:.2f}"
        if first < REPEAT_BELOW:
            cells[name] += f" / {timed(call)[0]:.2f}"
            tracemalloc.start()
            call()
            cells[name] += f" ({tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB)"
            tracemalloc.stop()
        print(rows, name, cells[name], file=sys.stderr)
    for name, arguments in commands(folder):
        command = [sys.executable, "-m", "bayesda", name, *map(str, arguments)]
        seconds = timed(lambda c=command: subprocess.run(c, check=True, capture_output=True))[0]
        cells[f"`bayesda {name}`"] = f"{seconds:.2f}"
    return cells


if __name__ == "__main__":
    quiet()
    matplotlib.use("Agg")
    if sys.argv[1:2] == ["--one"]:
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps(measure(int(sys.argv[2]), Path(scratch))))
    else:
        sizes = sys.argv[1:] or ["30", "1000", "100000"]
        results = [
            json.loads(subprocess.check_output([sys.executable, __file__, "--one", n]))
            for n in sizes
        ]
        header = ["Seconds: first / warm (peak memory)", *(f"{int(n):,} rows" for n in sizes)]
        print_table(header, ([name, *(cells[name] for cells in results)] for name in results[0]))
