"""R-style formulas. The formula library sees only placeholders, so it never evaluates user text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

import pandas as pd

from bayesda.errors import BayesdaError
from bayesda.formula.expression import MAX_LENGTH, Expression

type Column = tuple[tuple[str, int | None], ...]
"""A column of the design: the factors to multiply, each with its level if it is a category."""

_EXAMPLE = "'volume ~ log(diameter) + height'"
_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_TOKEN = re.compile(
    rf"\s*(?:(?P<call>[^\W\d]\w*\s*\()|{_NAME}"
    r"|(?P<mark>\d+(?![.\w])|%in%|\*\*|[-+*/:^().]))"
)
_PREFIXED = re.compile(r"\s*((?:np|numpy|math)\.)(\w+)\s*\(")
_BRACKETS = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|[()]""")
_CATEGORY = re.compile(rf"(?:C|factor)\s*\(\s*({_NAME})\s*\)")


class Formula:
    """``response ~ terms``, with ``+ - * : / ^``, ``.``, ``C(column)`` and ``I(expression)``.

    A *factor* is a column's name, a category or an expression, under the label that it was given.
    """

    def __init__(self, text: str) -> None:
        match = isinstance(text, str) and re.fullmatch(
            r"\s*(`[^`]+`|[^~`]+?)\s*~(.*\S)\s*", text, re.S
        )
        if not match or len(text) > MAX_LENGTH:
            raise BayesdaError(
                f"The formula must be text such as {_EXAMPLE}, or 'y ~ 1' for no predictors, of at "
                f"most {MAX_LENGTH:,} characters; not {text!r:.100}."
            )
        self.text = text
        if not re.fullmatch(_NAME, match[1]):
            raise self._error(
                "the left side must be one column, with an odd name in `backticks`. The model "
                "transforms it; use power=0 for its logarithm."
            )
        self.response = match[1].strip("`")
        self._tokens = self._split(match[2])
        self.has_dot = (".", False) in self._tokens
        written = list(dict.fromkeys(_label(word) for word, factor in self._tokens if factor))
        self._labels = {f"f{i}": label for i, label in enumerate(written)}
        marks = {label: mark for mark, label in self._labels.items()} | {".": "dot"}
        self._masked = " ".join(
            marks[_label(word)] if factor or word == "." else word for word, factor in self._tokens
        )
        try:
            terms = _terms(self._masked)
        except BayesdaError as error:
            raise self._error(str(error)) from None
        used = {mark for term in terms for mark in term}
        #: The factors that are left once the algebra is done.
        self.factors = tuple(label for mark, label in self._labels.items() if mark in used)
        #: The columns and constants that the factors need.
        self.names = tuple(dict.fromkeys(n for label in self.factors for n in _names(label)))
        #: Those, and the ones that the formula takes out again.
        self.mentioned = tuple(n for label in written for n in _names(label))
        if self.response in self.names:
            raise self._error(f"the response {self.response!r} is also a predictor. Remove it.")

    def _error(self, reason: str) -> BayesdaError:
        return BayesdaError(f"In the formula {self.text!r:.200}: {reason}")

    def _split(self, side: str) -> list[tuple[str, bool]]:
        """Return each factor and operator, with whether it is a factor."""
        tokens, position = [], 0
        while position < len(side):
            token = _TOKEN.match(side, position)
            if not token:
                raise self._error(
                    f"{side[position:].split()[0]!r} is not allowed. Put arithmetic inside I(...), "
                    "and odd names in `backticks`."
                )
            if prefixed := _PREFIXED.match(side, position):
                raise self._error(f"write {prefixed[2]}(...), without {prefixed[1]!r}.")
            end = closing_bracket(side, token.end()) + 1 if token["call"] else token.end()
            tokens.append((side[position:end].strip(), not token["mark"]))
            position = end
        return tokens

    def expand_dot(self, names: list[str]) -> str:
        """Return the formula with ``.`` written out as the sum of some columns."""
        total = f"({' + '.join(map(quoted, names)) or '1'})"
        side = " ".join(total if token == (".", False) else token[0] for token in self._tokens)
        return f"{quoted(self.response)} ~ {side}"

    def columns(self, levels: Mapping[str, int]) -> list[Column]:
        """Return the design's columns, given each category's number of levels; intercept first."""
        counts = tuple((m, levels.get(label, 0)) for m, label in self._labels.items())
        return [
            tuple((self._labels[mark], level) for mark, level in column)
            for column in _columns(self._masked, counts)
        ]


def quoted(name: str) -> str:
    """Write a column's name as a formula or an expression needs it."""
    plain = name.isidentifier() and name not in (
        "pi",
        "π",
        "True",
        "False",
        "and",
        "or",
        "not",
        "in",
    )
    return name if plain else f"`{name}`"


def closing_bracket(text: str, start: int) -> int:
    """Return the position of the bracket that closes the one just before `start`."""
    depth = 1
    for match in _BRACKETS.finditer(text, start):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if not depth:
            return match.start()
    raise BayesdaError(f"A bracket in {text.strip()!r:.200} is never closed. Close it.")


def column_of(label: str) -> str | None:
    """Return the column that a factor stands for, unless the factor is an expression."""
    match = _CATEGORY.fullmatch(label) or re.fullmatch(f"({_NAME})", label)
    return match[1].strip("`") if match else None


def is_declared_category(label: str) -> bool:
    """Whether a factor is written ``C(column)``."""
    return bool(_CATEGORY.fullmatch(label))


def expression_of(label: str) -> str:
    """Return a numeric factor as the text of an `Expression`."""
    name = column_of(label)
    return quoted(name) if name else re.sub(r"^I\s*\((.*)\)$", r"\1", label, flags=re.S)


def _label(word: str) -> str:
    """Give one label to a name with and without needless backticks."""
    return quoted(word.strip("`")) if re.fullmatch(_NAME, word) else word


def _names(label: str) -> tuple[str, ...]:
    if name := column_of(label):
        return (name,)
    if re.match(r"(C|factor)\s*\(", label):
        raise BayesdaError(
            f"{label!r} is not understood: C(...) takes one column's name, and its first level is "
            "the reference. Write a condition as in I(x > 2 [m])."
        )
    return Expression(expression_of(label)).names


@lru_cache(256)
def _terms(masked: str) -> tuple[tuple[str, ...], ...]:
    """Return the placeholders in each term."""
    import formulaic
    from formulaic.errors import FormulaicError

    if re.search(r"(\^|\*\*) [( ]*(\d\d|[5-9])", masked):
        raise BayesdaError("^ gives interactions, up to order 4. For a power, write I(x^5).")
    if re.search(r"(?<!\S)f\d+ (\^|\*\*) ", masked):
        raise BayesdaError("outside I(...), ^ gives interactions. For a power, write I(x^2).")
    try:
        parsed = formulaic.Formula(masked)
    except (FormulaicError, StopIteration, RecursionError):
        raise BayesdaError(
            f"it is not well formed. Join the terms with + or *, as in {_EXAMPLE}, and put names "
            "with spaces in `backticks`."
        ) from None
    terms = tuple(tuple(factor.expr for factor in term.factors) for term in parsed)
    if ("1",) not in terms:
        raise BayesdaError(
            "without an intercept, the power would depend on the response's unit. Remove the "
            "0 or the - 1."
        )
    if any(mark.isdigit() for term in terms if term != ("1",) for mark in term):
        raise BayesdaError("a number cannot multiply a term. Put arithmetic inside I(...).")
    return terms


@lru_cache(256)
def _columns(masked: str, counts: tuple[tuple[str, int], ...]) -> tuple[Column, ...]:
    """Let the formula library choose the contrasts on one blank row, and read off its columns."""
    import formulaic

    blank = {m: pd.Categorical([0], range(count)) if count else [0.0] for m, count in counts}
    matrix = formulaic.model_matrix(masked, pd.DataFrame(blank, index=[0]), context={})
    return tuple(
        tuple(
            (mark, int(level) if level else None)
            for mark, level in re.findall(r"(f\d+)(?:\[(?:T\.)?(\d+)\])?", name)
        )
        for name in matrix.columns
    )
