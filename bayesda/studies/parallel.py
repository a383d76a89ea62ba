"""Independent pieces of work, run here or on an executor, with the same result."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Executor

import numpy as np

from bayesda.errors import BayesdaError


def map_seeded[Item, Result](
    function: Callable[[Item, np.random.Generator], Result],
    items: Iterable[Item],
    rng: np.random.Generator,
    executor: Executor | None = None,
) -> list[Result]:
    """Return ``function(item, child)`` for each item, in order.

    Each item gets its own child of ``rng`` before any work starts, so the
    results do not depend on where, or in which order, the work is done.
    For an executor with processes, ``function`` must be a module-level
    callable or a ``functools.partial`` of one.
    """
    if executor is not None and not isinstance(executor, Executor):
        raise BayesdaError(
            f"executor must be a concurrent.futures.Executor, not a "
            f"{type(executor).__name__}. Pass a ProcessPoolExecutor, or for Dask "
            f"client.get_executor()."
        )
    work = list(items)
    run = map if executor is None else executor.map
    return list(run(function, work, rng.spawn(len(work))))
