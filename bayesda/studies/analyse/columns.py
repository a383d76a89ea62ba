"""What each column of a real table is for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from bayesda.data.table import Table
from bayesda.dimensions.groups import pi_groups
from bayesda.errors import BayesdaError
from bayesda.formula.expression import Expression
from bayesda.models.specs.laws import LawSpec
from bayesda.reading.headers import split_header
from bayesda.reading.read import read
from bayesda.reading.screening import default_predictors
from bayesda.results.fit import Fit

_MOST_LEVELS = 50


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


def take_linearly[Spec: LawSpec](model: Spec, table: Table) -> tuple[Spec, Table]:
    """Let each predictor that has no logarithm enter as ``exp(slope * x)``.

    One with a unit is first made dimensionless: by the other predictors if they can, else by its
    own unit. The ratio is a derived column, so new rows need only the column as read.
    """
    linear, exclude, notes = list(model.linear or ()), list(model.exclude or ()), []
    labels = [str(n) for n in (*model.groups, *(model.errors or {}).values()) if n in table]
    names = model.predictors
    if names is None:
        names = default_predictors(table, model.response, [*linear, *exclude, *labels])[0]
    names = [name for name in names if name not in (*linear, *exclude)]
    awkward = [name for name in names if table.varies(name) and (table.si(name) <= 0).any()]
    positive = [name for name in names if not (table.si(name) <= 0).any()]
    for name in awkward:
        taken = name
        if dimension := table.units[name].dimension:
            try:
                powers: Mapping[str, Fraction | int] = pi_groups(table, name, positive)[0].exponents
            except BayesdaError:
                size = _unused(table, f"unit_of_{name}")
                table = read(table, constants={size: f"1 {dimension.si_unit}"})
                powers = {name: 1, size: -1}
                exclude.append(size)
            taken = _unused(table, f"{name}_ratio")
            product = " * ".join(f"`{n}`^({power})" for n, power in powers.items())
            table = read(table, derive={taken: product.replace("^(1)", "")})
            exclude.append(name)
        linear.append(taken)
        notes.append(f"{name} is not always positive, so it enters as exp(slope * {taken}).")
    model = replace(model, linear=linear, exclude=exclude)
    return model, replace(table, notes=(*table.notes, *notes))


def _unused(table: Table, name: str) -> str:
    name = "".join(letter if letter.isalnum() else "_" for letter in name)
    return _unused(table, f"{name}_") if name in table else name


def unused_labels(fit: Fit) -> dict[str, float]:
    """Return each column that could be a group, with the p-value that the misses ignore it."""
    table, found = fit.data, {}
    taken = (*fit.problem.columns, fit.problem.response, fit.problem.spec.censored)
    ranks = fit.residuals()["score"].rank().reset_index(drop=True)
    for name in table.columns:
        if name in taken or not is_label(table, name):
            continue
        codes, levels = pd.factorize(table.labels(name))
        between, within = len(levels) - 1, len(table) - len(levels)
        if name not in getattr(fit.settled, "groups", ()) and 0 < between < min(
            _MOST_LEVELS, within
        ):
            means = ranks.groupby(codes).transform("mean")
            ratio = means.var() / between / ((ranks - means).var() / within)
            found[name] = float(fdtrc(between, within, ratio))
    return dict(sorted(found.items(), key=lambda item: item[1]))
