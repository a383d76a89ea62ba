"""What each column of a real table is for."""

from collections.abc import Sequence

import numpy as np

from bayesda.data.table import Table
from bayesda.formula.expression import Expression
from bayesda.reading.headers import split_header


def is_label(table: Table, name: str) -> bool:
    """Return whether a column holds text, or only numbers some categories as 1, 2, 3 and so on."""
    if name not in table.units:
        return True
    levels = np.unique(table[name][np.isfinite(table.si(name))])
    return not table.units[name].text and levels[0] % 1 == 0 and bool((np.diff(levels) == 1).all())


def spare_constants(table: Table, headers: Sequence[str], formulas: Sequence[str]) -> list[str]:
    """Return those of some constants that no formula and no derived column makes use of."""
    recipes = [recipe for recipe in table.recipes.values() if isinstance(recipe, str)]
    used = {name for text in (*formulas, *recipes) for name in Expression(text).names}
    names = [text if text in table else split_header(text, table.dimensions)[0] for text in headers]
    return [name for name in dict.fromkeys(names) if name not in used]
