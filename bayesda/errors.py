"""The package's one exception and one warning."""

import os
import warnings
from collections.abc import Collection
from typing import Any


class BayesdaError(ValueError):
    """A problem with the input. The message names the cause and the remedy."""


class BayesdaWarning(UserWarning):
    """Something about the data or a fit that the user should know before relying on it."""


def warn(message: str) -> None:
    """Issue a `BayesdaWarning` that points at the caller's code, not the package's."""
    warnings.warn(message, BayesdaWarning, skip_file_prefixes=(os.path.dirname(__file__),))


def check_choice(option: str, value: Any, choices: Collection[str]) -> None:
    """Refuse a value that is not one of an option's choices."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise BayesdaError(f"{option} must be one of {listed}, not {value!r}.")
