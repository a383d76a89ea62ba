"""`analyse` beside scikit-learn on real data, on simulated power laws, and against the clock.

Run ``python benchmarks/analyse.py [real] [pipes] [plain] [times] [large]``; the default is all.
The peers need scikit-learn, and their predictions are cached in the temporary folder.
"""

import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import print_table, quiet, reference
from joblib import hash as digest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

import bayesda as bd

PEERS = ("process on columns", "process on Pi groups", "boosting")
CACHE = Path(tempfile.gettempdir()) / "bayesda-peers"


class Case(NamedTuple):
    response: str
    predictors: str
    hard: Callable[[bd.Table], np.ndarray]
    """The rows that the hard split leaves out."""


def top(values: np.ndarray) -> np.ndarray:
    return values > np.quantile(values, 0.8)


CASES = {
    "nikuradse": Case("f", "Re rel_roughness", lambda t: t["rel_roughness"] < 0.001),
    "pipes": Case("tau", "D U rho mu", lambda t: t["fluid"] == "Air"),
    "airfoil": Case("SPL", "frequency angle chord U thickness", lambda t: t["chord"] > 0.3),
    "yacht": Case(
        "resistance",
        "lcb prismatic length_disp beam_draught length_beam Fr",
        lambda t: t["Fr"] > 0.41,
    ),
    "sphere_drag": Case("drag_coefficient", "reynolds", lambda t: top(t["reynolds"])),
    "keyhole": Case("e", "etaP Vs r0 alpha rho cp Tl_minus_T0", lambda t: t["material"] == "Mat3"),
    "trees": Case("volume", "diameter height", lambda t: top(t["diameter"])),
}


def cpu(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def peer_misses(x: np.ndarray, y: np.ndarray, test: np.ndarray, boost: bool) -> np.ndarray:
    kernel = ConstantKernel() * Matern(np.ones(x.shape[1]), nu=2.5)
    kernel += ConstantKernel() * DotProduct() + WhiteKernel(0.01)
    model = (
        GradientBoostingRegressor(n_estimators=500, max_depth=4, subsample=0.8, random_state=0)
        if boost
        else GaussianProcessRegressor(kernel, normalize_y=True)
    )
    path = CACHE / f"{digest([x.round(9), y.round(9), test, repr(model)])}.npy"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        x = StandardScaler().fit(x[~test]).transform(x)
        np.save(path, model.fit(x[~test], y[~test]).predict(x[test]) - y[test])
    return np.load(path)


def peers(table: bd.Table, case: Case, test: np.ndarray) -> list[np.ndarray]:
    """Return each peer's misses in the logarithm of the response."""
    names = case.predictors.split()
    positive = [name for name in names if table.si(name).min() > 0]
    raw = [table.si(name) for name in names if name not in positive]
    columns = np.column_stack([*(np.log(table.si(name)) for name in positive), *raw])
    first, *others = (np.log(g.values(table)) for g in bd.pi_groups(table, case.response, positive))
    y = np.log(table.si(case.response))
    return [
        peer_misses(columns, y, test, False),
        peer_misses(np.column_stack([*others, *raw]), first, test, False),
        peer_misses(columns, y, test, True),
    ]


def splits(table: bd.Table, case: Case, hard: bool) -> list[np.ndarray]:
    rows = np.arange(len(table))
    folds = [np.isin(rows, test) for _, test in KFold(5, shuffle=True, random_state=0).split(rows)]
    return [case.hard(table)] if hard else folds


def tables() -> Iterator[tuple[str, Case, bd.Table]]:
    for name, case in CASES.items():
        if source := bd.example(name) if name == "trees" else reference(f"{name}.csv"):
            yield name, case, bd.read(source)


def rms(misses: Any) -> float:
    return float(np.sqrt(np.mean(np.concatenate(misses) ** 2)))


def real() -> None:
    for hard in (False, True):
        rows, ratios, covered = [], [], []
        for name, case, table in tables():
            unit, tests = table.units[case.response], splits(table, case, hard)
            misses, inside, shapes, seconds, claimed = [], [], Counter(), [], []
            for test in tests:
                start, train = time.process_time(), table.take(~test)
                found = bd.analyse(train, case.response, case.predictors.split(), random_seed=0)
                seconds.append(time.process_time() - start)
                claimed = claimed or [found.held_out.loc[found.best, "rms_log_error"]]
                band, y = found.predict(table.take(test)), table[case.response][test]
                misses.append(np.log(unit.to_si(band["median"].to_numpy()) / unit.to_si(y)))
                inside += list((band["lower"] <= y) & (y <= band["upper"]))
                shapes[found.best] += 1
            theirs = [rms(m) for m in zip(*(peers(table, case, t) for t in tests), strict=True)]
            own, chosen = rms(misses), ", ".join(f"{k} {n}" for k, n in shapes.items())
            figures = [own, *claimed, *theirs, own / min(theirs)]
            rows.append([name, chosen, *figures, f"{np.mean(inside):.0%}", max(seconds)])
            ratios.append(own / theirs[0])
            covered += inside
        print("Hard splits:" if hard else "Five folds:", "RMS error of the natural log\n")
        header = [
            "data",
            "shapes",
            "analyse",
            "as its first fit claims",
            *PEERS,
            "over the best peer",
        ]
        print_table([*header, "coverage", "most CPU s"], rows)
        print(f"Over the process on columns, geometric mean: {np.exp(np.log(ratios).mean()):.2f}")
        print(f"Pooled coverage: {np.mean(covered):.1%}\n")


def pipes() -> None:
    if not (path := reference("pipes.csv")):
        return
    names = CASES["pipes"].predictors.split()
    analyses = [bd.analyse(path, "tau", names, random_seed=seed) for seed in range(10)]
    print("Pipes, over 10 seeds:", Counter((a.check.verdict, a.best, a.formula) for a in analyses))
    print(bd.crossovers(analyses[0].fits["switch"]))
    speed = np.array([200, 20_000]) * 1e-3 / (1000 * 0.02)
    new = {"D": [0.02] * 2, "U": speed, "rho": [1000] * 2, "mu": [1e-3] * 2}
    print("At Re 200 and 20,000, where D's exponent is Re's:")
    print(bd.local_exponents(analyses[0].fit, new), "\n")


def simulate(rng: np.random.Generator, rows: int, size: int, bend: float = 0.0) -> dict[str, Any]:
    """A length that is a power law in `size` lengths, times a wave of height `bend`."""
    logs = rng.uniform(0, rng.uniform(1, 4), (rows, size))
    exponents = rng.normal(0, 0.8, size)
    exponents += (1 - exponents.sum()) / size
    log_y = logs @ exponents + bend * np.sin(1.5 * (logs[:, 0] - logs[:, -1]))
    log_y += rng.normal(0, rng.uniform(0.02, 0.15), rows)
    return {f"x{i} [m]": np.exp(x) for i, x in enumerate(logs.T)} | {"y [m]": np.exp(log_y)}


def plain() -> None:
    """Time it beside a fit with its dimension check, which is all that a power law needs."""
    chosen, own, base = [], [], []
    for seed in range(201):
        rng = np.random.default_rng(seed)
        table = bd.read(simulate(rng, int(np.exp(rng.uniform(3, 6))), rng.integers(2, 6)))
        bd.check_dimensions(bd.PowerLaw("y"), table, random_seed=seed)  # Builds the graphs.
        start = time.process_time()
        chosen.append(bd.analyse(table, "y", random_seed=seed).best == "power law")
        middle = time.process_time()
        bd.check_dimensions(bd.PowerLaw("y"), table, random_seed=seed)
        own.append(middle - start)
        base.append(time.process_time() - middle)
    print(f"200 power laws: the power law is chosen for {np.mean(chosen[1:]):.1%}.")
    for name, average in (("Median", np.median), ("Mean", np.mean)):
        print(f"{name} CPU s: {average(own[1:]):.3f}; fit and check, {average(base[1:]):.3f}.")
    print()


def clock(sizes: list[tuple[int, int]]) -> None:
    def rows() -> Iterator[list[Any]]:
        for count, size in sizes:
            for bend in (0.0, 0.5):
                table = bd.read(simulate(np.random.default_rng(0), count, size, bend))
                bd.analyse(table.take(slice(200)), "y", random_seed=0)
                seconds, found = cpu(lambda t=table: bd.analyse(t, "y", random_seed=0))
                printing, _ = cpu(found.__repr__)
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
                yield [count, size, found.best, seconds, printing, peak]

    print_table(["rows", "predictors", "shape", "CPU s", "printing", "peak GB"], rows())


PARTS = {
    "real": real,
    "pipes": pipes,
    "plain": plain,
    "times": lambda: clock([(200, 3), (2000, 3), (2000, 8)]),
    "large": lambda: clock([(100_000, 8)]),
}

if __name__ == "__main__":
    quiet()
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
