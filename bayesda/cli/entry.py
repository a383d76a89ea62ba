"""Parse the arguments, run a command, and turn whatever stops it into a line and an exit status."""

import importlib
import io
import os
import shlex
import signal
import sys
import warnings
from collections.abc import Sequence

from bayesda.cli.console import complain, interruption, show_warnings
from bayesda.cli.parser import parse
from bayesda.errors import BayesdaError

_BAD_INPUT, _FAULT, _INTERRUPTED, _CLOSED_PIPE = 1, 70, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        words = sys.argv[1:] if argv is None else list(argv)
        arguments = parse(words)
        arguments.line = shlex.join(["bayesda", *words])
        with interruption(_stop_at_once), warnings.catch_warnings():
            show_warnings()
            # The libraries take seconds to import, so each command waits until it is asked for.
            importlib.import_module(f"bayesda.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the flush at exit.
        return _CLOSED_PIPE
    except (BayesdaError, OSError) as error:
        complain("error", str(error))
        return _BAD_INPUT
    except MemoryError:
        complain("error", "Out of memory. Use fewer rows (--where) or fewer --draws.")
        return _BAD_INPUT
    except Exception as error:
        if os.environ.get("BAYESDA_DEBUG"):
            raise
        advice = "This is a fault in bayesda: set BAYESDA_DEBUG=1 for a traceback to report."
        complain("error", f"{type(error).__name__}: {error}. {advice}")
        return _FAULT
    return 0


def _stop_at_once(number: signal.Signals, frame: object) -> None:
    """Exit without unwinding: compilers and samplers swallow or delay a KeyboardInterrupt."""
    os.write(2, b"\nInterrupted.\n")
    os._exit(_INTERRUPTED)
