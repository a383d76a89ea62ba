"""The files that a command reads and writes."""

from __future__ import annotations

import signal
import threading
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayesda
from bayesda.cli import values
from bayesda.cli.console import interruption
from bayesda.errors import BayesdaError
from bayesda.results.writing import obstacle, write_file

if TYPE_CHECKING:
    from bayesda.data.table import Table


def check_outputs(outputs: Mapping[str, str | None], inputs: Iterable[str | None]) -> None:
    """Refuse, before any long work, output paths (by option) that cannot or must not be written."""
    taken = {Path(name).expanduser(): "an input of this command" for name in inputs if name}
    for option, name in outputs.items():
        if name is None:
            continue
        path = Path(name).expanduser()
        roles = (f"it is {role}" for other, role in taken.items() if _same(path, other))
        reason = next(roles, None) or obstacle(name, is_fit=option == "--save")
        if not reason and option == "--report" and _is_other_than_page(path):
            reason = "it exists and is not an HTML page"
        if reason:
            raise BayesdaError(f"Cannot write {option} {name}: {reason}. Choose another path.")
        taken[path] = f"also the file of {option}"


def _same(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def _is_other_than_page(path: Path) -> bool:
    if path.suffix.lower() in (".html", ".htm") or not path.exists():
        return False
    with path.open("rb") as file:
        return file.read(9).lower() not in (b"", b"<!doctype")


@contextmanager
def writing() -> Iterator[None]:
    """Let Ctrl-C and SIGTERM unwind, so that a half-written file is removed."""

    def stop(number: int, frame: object) -> None:
        raise BayesdaError("Terminated while writing. No partial file is left.")

    with interruption(signal.default_int_handler), ExitStack() as restore:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            restore.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        yield


def write_text(path: str, text: str) -> None:
    """Write a whole file, or none of it."""
    with writing():
        write_file(path, text.encode("utf-8", "backslashreplace"))


def read_table(source: Any, arguments: Namespace, **more: Any) -> Table:
    """Read a source with the options that every command has."""
    return bayesda.read(
        source,
        units=values.by_name("--unit", arguments.unit),
        constants=values.constants(arguments.constant),
        decimal=arguments.decimal,
        sheet=arguments.sheet,
        header=arguments.header,
        unit_row=arguments.unit_row,
        **more,
    )


def read_data(arguments: Namespace) -> Table:
    """Check an analysis command's output paths, then read its file or example."""
    if (arguments.file is None) == (arguments.example is None):
        raise BayesdaError("Give either a data file or --example NAME, such as --example trees.")
    check_outputs({"--save": arguments.save, "--report": arguments.report}, [arguments.file])
    if arguments.save and arguments.by:
        raise BayesdaError("--by makes several fits, and --save holds one. Pick it with --where.")
    return read_table(
        arguments.file if arguments.example is None else bayesda.example(arguments.example),
        arguments,
        derive=values.by_name("--derive", arguments.derive),
        where=" and ".join(f"({c})" if arguments.where[1:] else c for c in arguments.where) or None,
        dimensions=arguments.dimension,
    )


def column_names(table: Table, words: Sequence[str] | None) -> list[str] | None:
    """Split ``a,b`` into two names, unless a column is called that."""
    if words is None:
        return None
    return [name for word in words for name in ([word] if word in table else values.items(word))]


def variables(table: Table, arguments: Namespace) -> dict[str, Any]:
    """Return the response, the predictors and the columns to exclude, as the options name them."""
    from bayesda.studies.analyse.columns import is_label, spare_constants

    predictors = column_names(table, arguments.predictors)
    exclude = column_names(table, arguments.exclude) or []
    if predictors is not None:
        options = ("baseline", "factor", "multiplier", "hypothesis")
        uses = [getattr(arguments, option, None) or [] for option in options]
        formulas = [text for use in uses for text in ([use] if isinstance(use, str) else use)]
        errors = [error for _, error in getattr(arguments, "error", ())]
        given = [name for name, _ in arguments.constant]
        spare = spare_constants(table, given, formulas)
        predictors += [name for name in spare if name not in (*predictors, *exclude, *errors)]
    else:
        exclude += [n for n in (arguments.by, arguments.leave_out) if n and is_label(table, n)]
    exclude = list(dict.fromkeys(exclude))
    return {"response": arguments.response, "predictors": predictors, "exclude": exclude}
