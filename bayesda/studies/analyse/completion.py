"""The law that the units leave, once the likeliest missing quantity is put in."""

import numpy as np

from bayesda.data.dimension import format_ratio
from bayesda.dimensions.groups import pi_groups
from bayesda.errors import BayesdaError
from bayesda.reading.read import read
from bayesda.studies.check.missing import UNLISTED
from bayesda.studies.check.verdict import DimensionCheck


def completed_law(check: DimensionCheck) -> str | None:
    """Write that law for a violated constraint, if the units leave only one."""
    problem, row = check.problem, check.missing.iloc[0]
    plain = problem.spec.size == 1 and not check.law.linear and not problem.spec.blend.factors[0]
    # An unlisted quantity is made from the fitted exponents, so it predicts none.
    if not plain or not np.isfinite(row["value"]) or row["name"] == UNLISTED:
        return None
    symbol = next(iter(row["constants"])) if len(row["constants"]) == 1 else "K"
    while symbol in problem.table:
        symbol += "'"
    table = read(problem.table, constants={symbol: f"1 {row['unit']}"})
    try:
        first, *others = pi_groups(table, problem.response, [symbol, *check.law.predictors])
    except BayesdaError:  # A candidate that only nearly matches may leave the response short.
        return None
    powers = {name: -power for name, power in first.exponents.items() if name != problem.response}
    if others or symbol not in powers:
        return None
    side = format_ratio({symbol: powers[symbol]} | powers, slash=" / ")
    name = row["name"].partition(", or ")[0]
    if np.isfinite(row["factor"]):
        return f"{problem.response} = {row['factor']:.3g} {side},  where {symbol} is the {name}"
    size = f"{row['value']:.2g} {row['unit']}"
    return f"{problem.response} = C {side},  where {symbol} = {name} = {size} if C = 1"
