"""The words of every kind of formula, and the rule for writing a column's name."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bayesda.errors import BayesdaError

MAX_LENGTH = 2_000
KEYWORDS = ("and", "or", "not", "in", "pi", "π", "True", "False")

_WORD = r"[^\W\d][\w.]*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?:\s*\[(?P<unit>[^\]]*)\])?
    |(?P<keyword>{"|".join(KEYWORDS)})(?![\w.])|(?P<call>{_WORD})(?=\s*\()
    |(?P<name>{_WORD}|`(?:[^`]|``)+`)|(?P<text>"(?:[^"]|"")*"|'(?:[^']|'')*')
    |(?P<mark>%in%|\*\*|[<>=!]=|&&|\|\||\S)""",
    re.VERBOSE,
)


class Token(NamedTuple):
    """A ``number``, ``keyword``, ``call``, ``name``, ``text`` or ``mark``, without its quotes."""

    kind: str
    text: str
    start: int
    end: int
    unit: str | None = None

    def is_mark(self, *marks: str) -> bool:
        """Whether this is one of some operators or brackets."""
        return self.kind == "mark" and self.text in marks


def tokenise(text: str) -> list[Token]:
    """Split a formula. Inside quotes or backticks, a doubled one stands for itself."""
    tokens = []
    for match in _TOKEN.finditer(text):
        kind = "number" if match["number"] else str(match.lastgroup)
        word = match[kind]
        if kind != "mark" and word[0] in "`'\"":
            word = word[1:-1].replace(2 * word[0], word[0])
        tokens.append(Token(kind, word, *match.span(), match["unit"]))
    return tokens


def enclosed(text: str, quote: str) -> str:
    """Put text in quotes, doubling those that it holds."""
    return quote + text.replace(quote, 2 * quote) + quote


def quoted(name: str) -> str:
    """Write a column's name so that a formula reads it back: in backticks, if it is odd."""
    return name if re.fullmatch(_WORD, name) and name not in KEYWORDS else enclosed(name, "`")


def closing(tokens: Sequence[Token], opening: int) -> int:
    """Return the position of the bracket that closes the one at `opening`."""
    depth = 0
    for position in range(opening, len(tokens)):
        depth += tokens[position].is_mark("(") - tokens[position].is_mark(")")
        if not depth:
            return position
    raise BayesdaError("a bracket is never closed. Close it.")
