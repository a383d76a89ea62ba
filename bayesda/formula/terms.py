"""R-style formulas. The formula library sees only placeholders, so it never evaluates user text."""

import re
from collections.abc import Mapping
from functools import lru_cache

import pandas as pd

from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.formula.tokens import MAX_LENGTH, Token, closing, quoted, tokenise

type Column = tuple[tuple[str, int | None], ...]
"""A column of the design: the factors to multiply, each with its level if it is a category."""

_EXAMPLE = "'volume ~ log(diameter) + height'"
_OPERATORS = ("+", "-", "*", "/", ":", "^", "**", "%in%", "(", ")", ".")
_CATEGORIES = ("C", "factor")


class Formula:
    """``response ~ terms``, with ``+ - * : / ^ .``, ``C(column)``, ``I(...)`` and ``(1 | group)``.

    A *factor* is a column's name, a category or an expression, under the label that it was given.
    """

    def __init__(self, text: str) -> None:
        tokens = tokenise(text) if isinstance(text, str) and len(text) <= MAX_LENGTH else []
        if not any(token.is_mark("~") for token in tokens[1:-1]):
            raise BayesdaError(
                f"The formula must be text such as {_EXAMPLE}, or 'y ~ 1' for no predictors, of at "
                f"most {MAX_LENGTH:,} characters; not {text!r:.100}."
            )
        self.text, self.response = text, tokens[0].text
        #: The columns of each ``(1 | group)``, which are not among the `names`.
        self.groups: tuple[str, ...] = ()
        try:
            if not (_is_name(tokens[0]) and tokens[1].is_mark("~")):
                raise BayesdaError(
                    "the left side must be one column, with an odd name in `backticks`. The model "
                    "transforms it; use power=0 for its logarithm."
                )
            self._labels: dict[str, str] = {}
            self._masked = self._mask(tokens[2:])
            used = {mark for term in _terms(self._masked) for mark in term}
        except BayesdaError as error:
            raise self._error(error) from None
        self.has_dot = "dot" in self._masked
        #: The factors that are left once the algebra is done.
        self.factors = tuple(label for mark, label in self._labels.items() if mark in used)
        #: The columns and constants that the factors need.
        self.names = tuple(dict.fromkeys(n for label in self.factors for n in _names(label)))
        #: Those, the ones that the formula takes out again, and the groups.
        self.mentioned = (*(n for f in self._labels.values() for n in _names(f)), *self.groups)
        if self.response in (*self.names, *self.groups):
            raise self._error(f"the response {self.response!r} is also a predictor. Remove it.")

    def _error(self, reason: object) -> BayesdaError:
        return BayesdaError(f"In the formula {self.text!r:.200}: {reason}")

    def _mask(self, tokens: list[Token]) -> str:
        """Swap each factor for a placeholder, and take the groups out."""
        marks: dict[str, str] = {}
        words, position = [], 0
        while position < len(tokens):
            first = tokens[position]
            end = closing(tokens, position + 1) if first.kind == "call" else position
            if group := _group(tokens, position):
                self.groups, end = tuple(dict.fromkeys([*self.groups, group])), position + 4
                words.append("1")
            elif first.kind == "call" or _is_name(first):
                call = self.text[first.start : tokens[end].end]
                label = call if first.kind == "call" else quoted(first.text)
                words.append(marks.setdefault(label, f"f{len(marks)}"))
            elif first.is_mark(*_OPERATORS) or (first.text.isdigit() and first.unit is None):
                words.append("dot" if first.text == "." else first.text)
            else:
                raise BayesdaError(
                    f"{first.text!r} is not allowed here. Put arithmetic inside I(...) and odd "
                    "names in `backticks`, and add a group as in + (1 | rig)."
                )
            position = end + 1
        self._labels = {mark: label for label, mark in marks.items()}
        return " ".join(words)

    def expand_dot(self, names: list[str]) -> str:
        """Return the formula with ``.`` written out as the sum of some columns, less its groups."""
        total = " + ".join(quoted(name) for name in names if name not in self.groups)
        words = self._labels | {"dot": f"({total or 1})"}
        side = " ".join(words.get(word, word) for word in self._masked.split())
        groups = [f"(1 | {quoted(name)})" for name in self.groups]
        return f"{quoted(self.response)} ~ {' + '.join([side, *groups])}"

    def columns(self, levels: Mapping[str, int]) -> list[Column]:
        """Return the design's columns, given each category's number of levels; intercept first."""
        counts = tuple((m, levels.get(label, 0)) for m, label in self._labels.items())
        return [
            tuple((self._labels[mark], level) for mark, level in column)
            for column in _columns(self._masked, counts)
        ]


def _is_name(token: Token) -> bool:
    """Outside a function's brackets, a keyword can only be a column."""
    return token.kind in ("name", "keyword")


def _group(tokens: list[Token], start: int) -> str | None:
    """Return the column, if the term ``(1 | column)`` is added at a position."""
    match [token.text for token in tokens[start : start + 6]]:
        case ["(", "1", "|", name, ")"] | ["(", "1", "|", name, ")", "+" | "-"]:
            added = not start or tokens[start - 1].is_mark("+")
            return name if added and _is_name(tokens[start + 3]) else None
    return None


def column_of(label: str) -> str | None:
    """Return the column that a factor stands for, unless the factor is an expression."""
    tokens = tokenise(label)[2:-1] if is_declared_category(label) else tokenise(label)
    return tokens[0].text if len(tokens) == 1 and _is_name(tokens[0]) else None


def is_declared_category(label: str) -> bool:
    """Whether a factor is written ``C(column)``."""
    first = tokenise(label)[0]
    return first.kind == "call" and first.text in _CATEGORIES


def expression_of(label: str) -> str:
    """Return a numeric factor as the text of an `Expression`."""
    first, *rest = tokenise(label)
    return label[rest[0].end : -1] if rest and first.text == "I" else label


def _names(label: str) -> tuple[str, ...]:
    if name := column_of(label):
        return (name,)
    if is_declared_category(label):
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
