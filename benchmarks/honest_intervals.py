"""Coverage of the default 95% intervals, and the verdicts, on rows as laboratories make them.

Usage: python benchmarks/honest_intervals.py [--simulations N] [PATTERN ...]

Patterns choose the cases by name. Unless a case says otherwise, y = 2 x^0.8 on 60 rows,
with x from 1 to 30 and 5% noise.
"""

import argparse
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from broken_rows import WAYS
from common import print_table, quiet

import bayesda as bd

type Rng = np.random.Generator
X = np.geomspace(1, 30, 60)


def rows(x, errors, **more) -> dict:
    """Return the law with some errors in its logarithm."""
    return {"x": x, "y": 2 * x**0.8 * np.exp(errors), **more}


def drift(rng: Rng, count: int, rho: float, sd: float = 0.05) -> np.ndarray:
    """Return a stationary first-order autoregression."""
    errors = rng.normal(0, sd, count)
    for i in range(1, count):
        errors[i] = rho * errors[i - 1] + np.sqrt(1 - rho**2) * errors[i]
    return errors


def clean(rng: Rng, x=X, sd=0.05, by=None) -> Any:
    """Return independent rows, sorted by a column if one is named."""
    frame = pd.DataFrame(rows(x, rng.normal(0, sd, len(x)))).eval("ratio = y / x")
    return frame.sort_values(by) if by else frame


def repeats(rng: Rng, settings: int = 6, each: int = 10) -> np.ndarray:
    """Return errors of 5% a setting and 1% a row."""
    return np.repeat(rng.normal(0, 0.05, settings), each) + rng.normal(0, 0.01, settings * each)


def rigs(rng: Rng, sd: float) -> dict:
    """Return 8 rigs of 25 rows, whose factors differ and whose exponents have some scatter."""
    rig, x = np.repeat(range(8), 25), np.exp(rng.uniform(0, np.log(30), 200))
    own = rng.normal(0, 0.1, 8)[rig] + rng.normal(0, sd, 8)[rig] * np.log(x)
    return rows(x, own + rng.normal(0, 0.05, 200), rig=rig)


SIX = np.repeat(np.geomspace(1, 30, 6), 10)
EXPONENTS: dict[str, Callable[[Rng], Any]] = {
    "clean": clean,
    "clean, 15 rows": lambda rng: clean(rng, X[::4]),
    "clean, 6 settings": lambda rng: clean(rng, SIX),
    "clean, sorted by y": lambda rng: clean(rng, by="y"),
    "clean, 50% noise, sorted by y": lambda rng: clean(rng, sd=0.5, by="y"),
    "clean, 6 settings, sorted by y": lambda rng: clean(rng, SIX, by="y"),
    "clean, sorted by y / x": lambda rng: clean(rng, by="ratio"),
    "clean, 8 rigs": lambda rng: rigs(rng, 0.0),
    "additive noise of 0.3": lambda rng: rows(X, np.log1p(rng.normal(0, 0.15, 60) / X**0.8)),
    "relative noise of 0.1 / x": lambda rng: rows(X, rng.normal(0, 0.1, 60) / X),
    "AR(0.9), 200 rows": lambda rng: rows(np.linspace(1, 30, 200), drift(rng, 200, 0.9)),
    "6 settings of 10 repeats": lambda rng: rows(SIX, repeats(rng)),
    "12 rows pasted 5 times": lambda rng: pd.concat([clean(rng, X[::5])] * 5),
    "random walk": lambda rng: rows(X, rng.normal(0, 0.01, 60).cumsum() + rng.normal(0, 0.01, 60)),
    "8 rigs with their own exponents": lambda rng: rigs(rng, 0.1),
} | {f"further: {way.__name__.replace('_', ' ')}": way for way in WAYS}
NOISE_AT_ONE = {"additive noise of 0.3": 0.15, "relative noise of 0.1 / x": 0.1}


def exponent_trial(name: str, seed: int) -> dict[str, float]:
    """Fit with the defaults; say whether the intervals cover, and which choices were made."""
    data = EXPONENTS[name](rng := np.random.default_rng(seed))
    model = bd.PowerLaw("y", ["x"], group="rig" if "rig" in data else None)
    fit = bd.fit(model, data, random_seed=rng)
    low, high = np.quantile(fit.variables["exponent"], [0.025, 0.975])
    settled, band = fit.settled, np.nan
    if sd := NOISE_AT_ONE.get(name):
        (lower, upper), new = (
            fit.predict({"x": [1]}).loc[0, ["lower", "upper"]],
            rng.normal(0, sd, 1000),
        )
        new = 2 * (1 + new if "additive" in name else np.exp(new))
        band = 100 * np.mean((lower < new) & (new < upper))
    return {
        "covered, %": 100 * (low < 0.8 < high),
        "width": high - low,
        "band at x = 1, %": band,
        "other scale, %": 100 * (settled.noise_scale != "log"),
        "Student-t, %": 100 * (settled.noise != "normal"),
        "fewer rows, %": 100 * (getattr(settled, "independent", 1) < 1),
        "group exponents, %": 100 * getattr(settled, "group_exponents", 0),
    }


def pendulum(length, errors, recorded=1.0) -> Any:
    """Return a sound pendulum's periods, with errors in their logs and factors on its lengths."""
    period = 2 * np.pi * np.sqrt(length / 9.81) * np.exp(errors)
    return bd.read({"T [s]": period, "L [m]": length * recorded}, constants={"g": "9.81 m/s^2"})


PENDULUMS: dict[str, Callable[[Rng], Any]] = {
    "pendulum, 5 lengths of 12 repeats": lambda rng: pendulum(
        np.repeat(np.linspace(0.5, 1.5, 5), 12), repeats(rng, 5, 12)
    ),
    "pendulum, AR(0.95) sweep": lambda rng: pendulum(
        np.linspace(0.5, 1.5, 60), drift(rng, 60, 0.95)
    ),
    "pendulum, 10% error in the length": lambda rng: pendulum(
        rng.uniform(0.7, 1.3, 60), rng.normal(0, 0.01, 60), rng.normal(1, 0.1, 60)
    ),
}


def verdict_trial(name: str, seed: int) -> dict[str, float]:
    """Say which verdict a sound pendulum gets."""
    table = PENDULUMS[name](rng := np.random.default_rng(seed))
    verdict = bd.check_dimensions(bd.PowerLaw("T"), table, random_seed=rng).verdict
    return {f"{v}, %": 100 * (verdict == v) for v in ("consistent", "inconclusive", "violated")}


def junk_wins(rng: Rng) -> bool:
    """Return whether a predictor that is noise beats the true law, on 12 settings of 5 repeats."""
    x, junk = np.repeat(X[::5], 5), np.repeat(rng.lognormal(0, 1, 12), 5)
    data = rows(x, repeats(rng, 12, 5), junk=junk)
    fits = {
        len(p): bd.fit(bd.PowerLaw("y", p), data, random_seed=rng) for p in (["x"], ["x", "junk"])
    }
    return 1 not in bd.compare(fits).tied


def median_is_covered(rng: Rng) -> bool:
    """Return whether the interval holds the median of a lognormal AR(0.95) series of 300."""
    data = {"y": np.exp(drift(rng, 300, 0.95, 0.3))}
    found = bd.select_distribution(data, "y", families=["lognormal"], random_seed=rng)
    median = found.quantile([0.5]).iloc[0]
    return median["lower"] < 1 < median["upper"]


def typo_is_resisted(rng: Rng, column: str, count: int, factor: float) -> bool:
    """Return whether a Box-Cox fit names a mistyped row, and predicts y(3) to within 3%."""
    x = rng.uniform(1, 10, count)
    data = {"x": x, "y": 2 + 3 * x + rng.normal(0, 0.3, count)}
    data[column][7] *= factor
    fit = bd.fit(bd.BoxCox("y ~ x"), data, random_seed=rng)
    return abs(fit.predict({"x": [3]})["median"][0] / 11 - 1) < 0.03 and 7 in fit.outliers().index


def mean_is_right(rng: Rng) -> bool:
    """Return whether a Box-Cox fit of lognormal data gives the mean to within 15%."""
    fit = bd.fit(bd.BoxCox("y ~ log(x)"), rows(X, rng.normal(0, 0.3, 60)), random_seed=rng)
    return abs(fit.predict({"x": [5]})["mean"][0] / (2 * 5**0.8 * np.exp(0.045)) - 1) < 0.15


OTHERS: dict[str, Callable[[Rng], bool]] = {
    "compare: a junk predictor wins on repeats": junk_wins,
    "distribution: the median of an AR(0.95) series is covered": median_is_covered,
    "Box-Cox: a response 100 times too large is resisted": lambda rng: typo_is_resisted(
        rng, "y", 100, 100
    ),
    "Box-Cox: a predictor 10 times too large is resisted": lambda rng: typo_is_resisted(
        rng, "x", 25, 10
    ),
    "Box-Cox: the mean of lognormal data is right": mean_is_right,
}


def other_trial(name: str, seed: int) -> dict[str, float]:
    """Say whether a case's statement holds."""
    return {"trials, %": 100 * OTHERS[name](np.random.default_rng(seed))}


def main() -> None:
    """Print a table for each kind of case."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--simulations", type=int, default=200)
    asked = parser.parse_args()
    quiet()
    kinds = (EXPONENTS, exponent_trial), (PENDULUMS, verdict_trial), (OTHERS, other_trial)
    for cases, trial in kinds:
        names = [name for name in cases if any(re.search(w, name) for w in asked.words or [""])]
        if names:
            seeds = range(asked.simulations)
            means = ((n, *pd.DataFrame([trial(n, s) for s in seeds]).mean()) for n in names)
            print_table(["case", *trial(names[0], 0)], means)


if __name__ == "__main__":
    main()
