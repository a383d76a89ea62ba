"""Long work in blocks: threads, and the progress bar that follows them."""

from __future__ import annotations

import contextvars
import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

_BAR: contextvars.ContextVar[Any] = contextvars.ContextVar("bar", default=None)
_QUIET_SECONDS = 2.0
_MOST_THREADS = 8


def slices(length: int, step: int) -> list[slice]:
    """Cut ``range(length)`` into slices of at most `step`."""
    return [slice(i, min(i + step, length)) for i in range(0, length, step)]


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def working(label: str, progressbar: bool | None = None) -> Iterator[None]:
    """Mark a piece of work, and show a bar for it once it has run for two seconds.

    ``progressbar=None`` shows the bar in terminals and notebooks only. The outermost piece of
    work decides. BLAS gets one thread, which is fastest for products this small.
    """
    if _BAR.get() is not None:
        yield
        return
    if progressbar is None:
        progressbar = sys.stderr.isatty() or "ipykernel" in sys.modules
    bar = tqdm(
        desc=label,
        total=0,
        delay=_QUIET_SECONDS,
        leave=False,
        disable=not progressbar,
        unit="block",
    )
    token = _BAR.set(bar)
    try:
        with _blas().limit(limits=1, user_api="blas"):
            yield
    finally:
        _BAR.reset(token)
        bar.close()


def showing_progress() -> bool:
    """Return whether the current piece of work may show a bar."""
    return (bar := _BAR.get()) is not None and not bar.disable


def run_blocks[Block, Result](
    function: Callable[[Block], Result], blocks: Sequence[Block]
) -> list[Result]:
    """Apply a NumPy function to each block, on several threads where there are enough blocks."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, _MOST_THREADS, len(blocks) // 2)
    bar = _BAR.get()
    if bar is not None:
        bar.total += len(blocks)
    pool = ThreadPoolExecutor(max(threads, 1))
    try:
        results = []
        for result in (pool.map if threads > 1 else map)(function, blocks):
            results.append(result)
            if bar is not None:
                bar.update()
        return results
    finally:
        pool.shutdown(cancel_futures=True)  # So that Ctrl-C waits for one block, not all.
