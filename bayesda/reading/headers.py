"""Column headers: which part is the name, and which the unit."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, NamedTuple

from bayesda.data.cells import PLAIN
from bayesda.data.units import MAX_UNIT_LENGTH, Unit, UnitError, parse_unit
from bayesda.errors import BayesdaError

MAX_HEADER_LENGTH = 500
#: A header that stands for the error of the column before it.
BARE_ERROR = r"(?:±|\+/?-)(?:\.\d+)?|(?i:sd|std|stdev|unc|uncertainty|err|error)"

_BRACKETS = re.compile(r"([^\[\]]*)\[([^\[\]]*)\]([^\[\]]*)")
_PARENTHESES = re.compile(r"\(((?:[^()]|\([^()]*\))*)\)")
_AFTER_MARK = re.compile(r"(.+?)(?:, | / )(.+)")
_FUNCTION = re.compile(r"(?:.*\W)?(?:log(?:10|2)?|ln|exp|sqrt|sin|cos|tan|abs|sd|std|mean|f)")
_ERROR_OF = re.compile(r"(?:u|s|σ|δ|se|err|unc)\((.+)\)")
# These are units, but after a name they are far more often a remark or a variable.
_REMARK = re.compile(
    r"x?\d+|[HMPSTy]|point|grade|drop|link|chain|rod|hand|water|mercury|Hg|Aq|none|nd"
    r"|alpha|gamma|epsilon|zeta|lambda|sigma|pi|gravity"
)
# Unless the name is of what that unit measures.
_MEASURED_IN = re.compile(
    r"(?:[cC]|.*(?i:conc|molarity).*) M|(?:B\w?|.*(?i:magnetic|flux density).*|(?i:field)) T"
    r"|.*\b(?i:age|time|period|life).* y|.*(?i:inductance).* H|.*(?i:conductance).* S"
    r"|.*(?i:viscosity).* P"
)
_UNITS_OR_WORDS = ("min", "in", "A", "C", "F")
# Short words that follow a name and are no attempt at a unit.
_SHORT_WORDS = re.compile(
    r"(?i)[a-z]|re|ma|pr|nu|max|avg|ave|mean|sd|std|se|err|rms|abs|rel|log|ln|exp|calc|obs|fit|raw"
    r"|sim|meas|pred|est|ref|cfd|fem|lab|test|true|data|corr|norm|eff|tot|sum|peak|out|net|top|mid"
    r"|left|end|tip|wall|bulk|wet|dry|air|oil|gas|hot|cold|old|new|low|high|pre|post|n?o|y/n|0/1"
)
# A longer word is a remark, unless it is a plural or nearly one of these.
_NAMES = ["meter", "gram", "second", "newton", "pascal", "joule", "kelvin", "celsius", "liter",
          "fahrenheit", "millimeter", "centimeter", "kilogram", "degree", "pound"]  # fmt: skip
_CASE_MATTERS = re.compile(r"\b(?:M|M?S|H)(?![A-Z])")
_ACCELERATION = re.compile(r"(?i)accel|vibration|^(?:acc|a)[ _]?[xyz]$|^acc$|^pga$")
_DIFFERENCE = re.compile(
    r"^(?:[Δ∆]|d_?T(?![a-z]{2})|(?i:delta)|T\w+ ?[-−] ?T(?:[_\d∞]\w*|[a-z]|in|out|inf|sat|amb)$)"
    r"|(?i:difference|_minus_|\brise\b|superheat\b|subcooling|lmtd)"
    r"|(?:^T|(?i:temp)\w*)[ _.]*(?i:diff|drop|change)\b"
)


class Column(NamedTuple):
    """A column as its source gives it, with any unit that comes apart from the header."""

    header: str
    cells: Any = None
    unit: Any = None


class Header(NamedTuple):
    """A column's name, and the text of its unit if it has one."""

    name: str
    unit: str | None


def split_header(header: str, dimensions: tuple[str, ...] = ()) -> Header:
    """Split a header into its name and the text of its unit.

    Square brackets always hold a unit. Parentheses, or what follows a comma or a spaced slash,
    hold one only if they read as one, so that ``speed (mean)`` is just a name.
    """
    if len(header) > MAX_HEADER_LENGTH:
        raise BayesdaError(
            f"The header {header[:20]!r}... has {len(header):,} characters; the limit is "
            f"{MAX_HEADER_LENGTH}, of which {MAX_UNIT_LENGTH} for the unit."
        )
    header = tidy(header)
    if match := _BRACKETS.fullmatch(header):
        name = tidy(f"{match[1]} {match[3]}").rstrip(" _,")
        return Header(name or header, match[2].strip() or "-")
    if "[" in header or "]" in header:
        raise BayesdaError(f"Cannot read the header {header!r}. Write it as: name [unit].")
    readings = (way for way in _readings(header) if is_unit(str(way.unit), dimensions))
    return next(readings, Header(header, None))


def _readings(header: str) -> Iterator[Header]:
    """The ways in which a header with no square brackets could hold a unit, likeliest first."""
    ways = [
        (header[: match.start()], match[1], header[match.end() :])
        for match in reversed(list(_PARENTHESES.finditer(header)))
        if match.end() == len(header) or header[match.start() - 1] == " "
    ]
    if match := _AFTER_MARK.fullmatch(header):
        ways.append((match[1], match[2], ""))
    for before, text, after in ways:
        name, text = before.rstrip(" _,/"), text.strip()
        is_argument = re.fullmatch(r"\w\([tdl]\)", header) or _FUNCTION.fullmatch(before)
        is_ratio = " / " in header and len(name) == len(text) == 1 and text not in "msK"
        is_remark = _REMARK.fullmatch(text) and not _MEASURED_IN.fullmatch(f"{name} {text}")
        is_word = after and text in _UNITS_OR_WORDS
        if name and text and not (is_argument or is_ratio or is_remark or is_word):
            yield Header(tidy(f"{name} {after}"), text)


def _looks_like_unit(text: str, in_parentheses: bool) -> bool:
    """Whether text that is no known unit is more likely an unknown one than a remark."""
    if _SHORT_WORDS.fullmatch(text) or re.search(r"[=<>]|^(?:at|in|per|from|with) \w", text):
        return False
    if re.search(r"[/^°º²³⁻·*%µμΩ]", text):
        return True
    if not in_parentheses or not re.search(r"[^\W\d]", text):
        return False
    first, *others = text.split()
    if others:  # "kg dry" starts with a unit, and "run 2" does not
        return is_unit(first) and not first.isdigit()
    is_word = re.fullmatch(r"[A-Za-z][a-z]{4,}\d?|[A-Z]{6,}", text)
    return not is_word or bool(
        re.search(r"[^sui]s$", text) or get_close_matches(text, _NAMES, 1, 0.8)
    )


def tidy(header: str) -> str:
    """Drop stray spaces, line breaks and invisible marks."""
    return " ".join(unicodedata.normalize("NFC", header).translate(PLAIN).split())


def is_unit(text: str, dimensions: tuple[str, ...] = ()) -> bool:
    """Whether text is meant as a unit, even one with several meanings."""
    try:
        parse_unit(text, dimensions)
    except UnitError as error:
        return error.ambiguous not in ("", "Re", "Ma", "R", "G", "D", "Kn")
    return True


def read_headers(
    source: Sequence[Column], units: Mapping[str, Any], dimensions: tuple[str, ...]
) -> list[tuple[str, Unit | None]]:
    """Give each column its name and unit. `units`, by name or by whole header, overrides."""
    headers, attached = [column.header for column in source], [column.unit for column in source]
    parts = [split_header(header, dimensions) for header in headers]
    known = {part.name for part in parts}
    # "T (min)" beside "T (max)", or "p (in)" beside "p (out)", is a remark and not a unit.
    stems = {name.partition("(")[0].strip() for name in known if name.endswith(")")}
    repeats = Counter(part.name for part in parts)
    columns: list[tuple[str, Unit | None]] = []
    unused = set(units)
    for header, own, (name, text) in zip(map(tidy, headers), attached, parts, strict=True):
        is_remark = "[" not in header and text in _UNITS_OR_WORDS and name in stems
        is_error = (argument := _ERROR_OF.fullmatch(header)) and argument[1] in known
        if columns and re.fullmatch(BARE_ERROR, name) and (repeats[name] > 1 or not name.isalpha()):
            name = f"{columns[-1][0]}_err"
        elif is_remark or is_error:
            name, text = header, None
        elif repeats[name] > 1:
            name = header  # the same quantity in two units
        unknown = None if text or own is not None or is_error else _unknown_unit(name, known)
        if unknown and unknown.name in units and unknown.name not in known:
            name = unknown.name
        given = next((key for key in units if tidy(str(key)) in (name, header)), None)
        unused -= {name, header, given}
        if given is not None:
            columns.append((name, _column_unit(name, units[given], dimensions)))
        elif own is not None or text is not None:
            unit = _stated_unit(name, own, text, dimensions)
            is_shouted = len(name) > 3 or (len(headers) > 1 and "".join(headers).isupper())
            if is_shouted and (name + unit.text).isupper() and _CASE_MATTERS.search(unit.text):
                raise BayesdaError(
                    f"Column {name!r} is all in capitals, and in {unit.text!r} case matters: M is "
                    "molar, S siemens and H henry. Write the unit in its proper case, or in words."
                )
            columns.append((name, unit))
        else:
            columns.append((name, unknown and _faulty(name, str(unknown.unit), dimensions)))
    names = [name for name, _ in columns]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise BayesdaError(f"Two columns are named {twice[0]!r}. Rename one of them.")
    if unused:
        raise BayesdaError(
            f"A unit is given for {min(map(str, unused))!r}, which is not a column. The columns "
            f"are {', '.join(map(repr, names))}."
        )
    return columns


def _unknown_unit(header: str, names: set[str]) -> Header | None:
    """Find what seems to be meant as a unit, in a header that has no known one."""
    for way in _readings(header):
        is_variable = set(re.findall(r"\w+", str(way.unit))) <= names
        if not is_variable and _looks_like_unit(str(way.unit), f"({way.unit})" in header):
            return way
    return None


def _faulty(name: str, text: str, dimensions: tuple[str, ...]) -> Unit | None:
    """A unit that stops whatever needs the column in SI, and nothing else."""
    try:
        _column_unit(name, text, dimensions)
    except BayesdaError as error:
        return Unit(fault=str(error))
    return None


def _column_unit(name: str, text: Any, dimensions: tuple[str, ...]) -> Unit:
    try:
        return parse_unit("-" if text is None or text == "" else text, dimensions)
    except UnitError as error:
        raise BayesdaError(f"Column {name!r}: {error} Or state it with units=.") from None


def _stated_unit(name: str, own: Any, text: str | None, dimensions: tuple[str, ...]) -> Unit:
    """Read the unit that the source states, in the light of the column's name."""
    unit = _column_unit(name, text if own is None else own, dimensions)
    if own is not None and text is not None:
        other = _column_unit(name, text, dimensions)
        if other.dimension != unit.dimension or abs(other.convert(1.0, unit) - 1) > 1e-9:
            raise BayesdaError(
                f"Column {name!r} has the unit {text!r} in its header, but {unit.text!r} on its "
                "values. Remove one of them."
            )
    if unit.offset and "temperature" in unit.dimension and _DIFFERENCE.search(name):
        note = f"a temperature difference, going by its name (units={{{name!r}: ...}} overrides)"
        return replace(unit.step, note=note)
    if unit.text == "g" and _ACCELERATION.search(name):
        return replace(parse_unit("g0"), note="g is read as standard gravity")
    return unit
