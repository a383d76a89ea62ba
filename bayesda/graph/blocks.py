"""Long work in blocks: threads, and the line that shows its progress."""

from __future__ import annotations

import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

_STEPS: contextvars.ContextVar[_Steps | None] = contextvars.ContextVar("steps", default=None)
_QUIET_SECONDS, _TICK_SECONDS = 2.0, 0.25
_MOST_THREADS = 8


def slices(length: int, step: int) -> list[slice]:
    """Cut ``range(length)`` into slices of at most `step`."""
    return [slice(i, min(i + step, length)) for i in range(0, length, step)]


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def working(label: str, progressbar: bool | None = None) -> Iterator[None]:
    """Mark a piece of work, as a block or a decorator. After two seconds, show that it goes on.

    ``progressbar=None`` shows it in terminals and notebooks only. The outermost piece of work
    decides, and the innermost is named beside it. BLAS gets one thread, which is fastest for
    products this small.
    """
    if (steps := _STEPS.get()) is not None:
        steps.labels.append(label)
        try:
            yield
        finally:
            steps.labels.pop()
        return
    if progressbar is None:
        progressbar = sys.stderr.isatty() or "ipykernel" in sys.modules
    token = _STEPS.set(steps := _Steps([label], progressbar))
    clock = threading.Thread(target=steps.show, daemon=True)
    try:
        if progressbar:
            clock.start()
        with _blas().limit(limits=1, user_api="blas"):
            yield
    finally:
        _STEPS.reset(token)
        steps.ended.set()
        if clock.is_alive():
            clock.join()


@dataclass
class _Steps:
    """The pieces of work under way, outermost first."""

    labels: list[str]
    is_shown: bool
    ended: threading.Event = field(default_factory=threading.Event)

    def show(self) -> None:
        """Keep one line up to date. On a thread of its own, it runs through any long step."""
        with tqdm(bar_format="{desc} [{elapsed}]", delay=_QUIET_SECONDS, leave=False) as line:
            while not self.ended.wait(_TICK_SECONDS):
                first, *inner = dict.fromkeys(self.labels[:])
                line.desc = f"{first}: {inner[-1].lower()}" if inner else first
                line.update()


def run_blocks[Block, Result](
    function: Callable[[Block], Result], blocks: Sequence[Block]
) -> list[Result]:
    """Apply a NumPy function to each block, on several threads where there are enough blocks."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, _MOST_THREADS, len(blocks) // 2)
    if threads < 2:
        return list(map(function, blocks))
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, blocks))
    finally:
        pool.shutdown(cancel_futures=True)  # So that Ctrl-C waits for one block, not all.
