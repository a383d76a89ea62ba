"""What the benchmarks share: timing, the hand-written PyMC pipeline, and printing."""

import logging
import os
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any


def quiet() -> None:
    """Silence warnings and PyMC's log, so that only the table is printed."""
    warnings.simplefilter("ignore")
    logging.getLogger("pymc").setLevel(logging.ERROR)


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    """Return a call's wall time in seconds, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def median_time(function: Callable[[], Any], repeats: int = 3) -> float:
    """Return the median wall time of some calls, after one that warms up."""
    function()
    return sorted(timed(function)[0] for _ in range(repeats))[repeats // 2]


def sample_by_hand(model: Any, seed: int = 0, **options: Any) -> Any:
    """Sample a PyMC model as its users do: nutpie, four chains of 1,000 draws."""
    import pymc as pm

    options = {"draws": 1000, "chains": 4, "nuts_sampler": "nutpie", **options}
    return pm.sample(model=model, random_seed=seed, progressbar=False, **options)


def loo_by_hand(model: Any, seed: int = 0) -> Any:
    """Sample a PyMC model, compute its log likelihood, and return ``az.loo``."""
    import arviz as az
    import pymc as pm

    trace = sample_by_hand(model, seed)
    pm.compute_log_likelihood(trace, model=model, progressbar=False)
    return az.loo(trace)


def reference(name: str) -> Path | None:
    """Return the path of a reference data set, or say why it is skipped."""
    if folder := os.environ.get("BAYESDA_REFERENCE_DATA"):
        return Path(folder) / name
    print(f"Skipping {name}: BAYESDA_REFERENCE_DATA is not set.")
    return None


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, a row at a time as `rows` yields them."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
