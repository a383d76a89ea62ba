"""Write a whole file or none of it."""

import os
import signal
import stat
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayesda.errors import BayesdaError

_HDF5 = b"\x89HDF\r\n\x1a\n"
_START = 1 << 20  # A saved fit names its format within this many bytes.


def obstacle(path: str | os.PathLike[str], *, is_fit: bool = False) -> str | None:
    """Say why a path cannot be written, if it cannot. A fit may only replace another fit."""
    final = _target(path)
    if final.is_dir() or os.fspath(path).endswith(os.sep):
        return "it is a folder"
    if not final.parent.is_dir():
        return "its folder does not exist"
    if not os.access(final.parent, os.W_OK):
        return "its folder is read-only"
    if not os.path.lexists(final):
        return None
    if not final.is_file():
        return "it is not a regular file"
    if not os.access(final, os.W_OK):
        return "it is read-only"
    if is_fit:
        with final.open("rb") as file:  # Not parsed, so that a damaged fit can be replaced.
            start = file.read(_START)
        if start and not (start.startswith(_HDF5) and b"bayesda_" in start):
            return "it exists and is not a saved fit"
    return None


def write_file(path: str | os.PathLike[str], content: bytes, *, is_fit: bool = False) -> None:
    """Write under a scratch name and then rename, keeping a symbolic link and a file's mode."""
    final = _target(path)
    scratch = final.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        if reason := obstacle(path, is_fit=is_fit):
            raise BayesdaError(f"Cannot write {path}: {reason}. Choose another path.")
        with _termination_delayed():
            try:
                with scratch.open("xb") as file:
                    if final.exists():
                        scratch.chmod(stat.S_IMODE(final.stat().st_mode))
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                scratch.replace(final)
            finally:
                scratch.unlink(missing_ok=True)
    except OSError as error:
        raise BayesdaError(f"Cannot write {path}: {error.strerror or error}.") from None


def _target(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


@contextmanager
def _termination_delayed() -> Iterator[None]:
    """Hold back the signals that would end the process without unwinding it."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    held = [number for number in numbers if signal.getsignal(number) is signal.SIG_DFL]
    if threading.current_thread() is not threading.main_thread():
        held = []
    received = []
    for number in held:
        signal.signal(number, lambda number, frame: received.append(number))
    try:
        yield
    finally:
        for number in held:
            signal.signal(number, signal.SIG_DFL)
        for number in received:
            signal.raise_signal(number)
