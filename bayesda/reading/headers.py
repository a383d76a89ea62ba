"""Column headers: which part is the name, and which the unit."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bayesda.data.units import MAX_UNIT_LENGTH, Unit, UnitError, parse_unit
from bayesda.errors import BayesdaError, warn

MAX_HEADER_LENGTH = 500

_BRACKETS = re.compile(r"([^\[\]]*)\[([^\[\]]*)\]([^\[\]]*)")
_PARENTHESES = re.compile(r"(.+?)\(((?:[^()]|\([^()]*\))*)\)")
_AFTER_MARK = re.compile(r"(.+?)(?:, | / )(.+)")
_FUNCTION = re.compile(r"(?:.*\W)?(?:log(?:10|2)?|ln|exp|sqrt|sin|cos|tan|abs|sd|std|mean|f)")
# These are units, but after a name they are far more often a remark or a variable.
_REMARK = re.compile(
    r"x?\d+|[HMPSTy]|point|grade|drop|link|chain|rod|hand|water|mercury|Hg|Aq|none|nd"
    r"|alpha|gamma|epsilon|zeta|lambda|sigma|pi|gravity"
)
_CASE_MATTERS = re.compile(r"\b(?:M|M?S|H)(?![A-Z])")
_DIFFERENCE = re.compile(r"^(?:[Δ∆]|d_?T(?![a-z]{2})|(?i:delta))|(?i:difference|_minus_|\brise\b)")


def split_header(header: str, dimensions: tuple[str, ...] = ()) -> tuple[str, str | None]:
    """Split a header into its name and the text of its unit, if it has one.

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
        return tidy(f"{match[1]} {match[3]}").rstrip(" _,") or header, match[2].strip() or "-"
    if "[" in header or "]" in header:
        raise BayesdaError(f"Cannot read the header {header!r}. Write it as: name [unit].")
    match = _PARENTHESES.fullmatch(header) or _AFTER_MARK.fullmatch(header)
    if not match or _FUNCTION.fullmatch(match[1]) or _REMARK.fullmatch(match[2]):
        return header, None
    name, text = match[1].rstrip(" _,/"), match[2].strip()
    is_argument = re.fullmatch(r"\w\([tdl]\)", header)
    is_ratio = " / " in header and len(name) == len(text) == 1 and text not in "msK"
    if not name or not text or is_argument or is_ratio or not is_unit(text, dimensions):
        return header, None
    return name, text


def tidy(header: str) -> str:
    """Drop stray spaces, line breaks and invisible marks."""
    return " ".join(re.sub("[\ufeff\u200b]", "", header).split())


def is_unit(text: str, dimensions: tuple[str, ...] = ()) -> bool:
    """Whether text is meant as a unit, even one with several meanings."""
    try:
        parse_unit(text, dimensions)
    except UnitError as error:
        return error.ambiguous and text not in ("Re", "Ma", "R", "G")
    return True


def read_headers(
    headers: Sequence[str],
    attached: Sequence[Any],
    units: Mapping[str, Any],
    dimensions: tuple[str, ...],
) -> list[tuple[str, Unit | None]]:
    """Give each column its name and unit.

    `attached` holds the unit that came with each column's values, or None. `units`, by name or
    by whole header, overrides both that and the header's.
    """
    parts = [split_header(header, dimensions) for header in headers]
    # "T (min)" beside "T (max)", or "p (in)" beside "p (out)", is a remark and not a unit.
    stems = {name.partition("(")[0].strip() for name, _ in parts if name.endswith(")")}
    repeats = Counter(name for name, _ in parts)
    columns: list[tuple[str, Unit | None]] = []
    unused = set(units)
    for header, own, (name, text) in zip(map(tidy, headers), attached, parts, strict=True):
        if "[" not in header and text in ("min", "in", "A", "C", "F") and name in stems:
            name, text = header, None
        elif repeats[name] > 1:
            name = header  # the same quantity in two units
        given = next((key for key in (name, header) if key in units), None)
        unused -= {name, header}
        if given is not None:
            columns.append((name, _column_unit(name, units[given], dimensions)))
        elif own is not None or text is not None:
            columns.append((name, _stated_unit(name, own, text, dimensions)))
        else:
            if re.search(r"\(.*[/^°²³].*\)$", name):
                warn(
                    f"The parentheses in {name!r} do not read as a unit, so the column is taken as "
                    "dimensionless. If they hold one, put it in square brackets to see the fault."
                )
            columns.append((name, None))
    names = [name for name, _ in columns]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise BayesdaError(f"Two columns are named {twice[0]!r}. Rename one of them.")
    if unused:
        raise BayesdaError(
            f"A unit is given for {min(map(str, unused))!r}, which is not a column. The columns "
            f"are {', '.join(map(repr, names))}."
        )
    return columns


def _column_unit(name: str, text: Any, dimensions: tuple[str, ...]) -> Unit:
    try:
        return parse_unit("-" if text is None or text == "" else text, dimensions)
    except UnitError as error:
        raise BayesdaError(f"Column {name!r}: {error}") from None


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
    if len(name) > 3 and (name + unit.text).isupper() and _CASE_MATTERS.search(unit.text):
        raise BayesdaError(
            f"Column {name!r} is all in capitals, and in {unit.text!r} case matters: M is molar, "
            "S siemens and H henry. Write the name or the unit in its proper case."
        )
    if unit.text == "g" and "accel" in name.lower():
        return replace(parse_unit("g0"), note="g is read as standard gravity")
    return unit
