"""The families by name, which a user can add to."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesda.errors import BayesdaError, check_choice
from bayesda.graph.problem import OBSERVED
from bayesda.models import densities as d
from bayesda.models.distribution.catalogue import BUILT_IN, KINKED, PILES
from bayesda.models.distribution.family import Family, Parameter
from bayesda.models.distribution.sample import STATISTICS, Sample, limits_of
from bayesda.models.recording import ROW_NAMES

_TAKEN = (*STATISTICS, *ROW_NAMES, *PILES, OBSERVED, "row")
# Most families, cut off through their bulk, only mimic the exponential. These keep a shape.
_CUT_WELL = ("normal", "polynomial")
# Rounded, these cover what the count families lack: little spread, a long tail, or two peaks.
_FOR_SMALL_COUNTS = ("normal", "lognormal", "weibull", "lomax", "lognormal_mixture", "polynomial")
_LEAST_FOR_MIXTURE = 10
_REGISTER = dict(BUILT_IN)
_KINDS: dict[str, Callable[[str], Parameter]] = {
    "location": lambda name: Parameter(
        name, "location", lambda s: s.sample_median, width=5, meaning="location"
    ),
    "scale": lambda name: Parameter(name, "scale", lambda s: s.sample_sd, width=3, meaning="scale"),
    "shape": lambda name: Parameter(name, "shape", lambda s: 2.0, width=1.5, meaning="shape"),
    "number": lambda name: Parameter(name, "number", lambda s: 0.0, width=3, meaning="shape"),
}


def family_named(name: Any) -> Family:
    """Return a built-in or registered family."""
    if not isinstance(name, str) or name not in _REGISTER:
        raise BayesdaError(
            f"There is no family {name!r}. Choose from {', '.join(_REGISTER)}. A family of your "
            "own needs register_family first, also before a saved fit of it is loaded."
        )
    return _REGISTER[name]


def default_families(sample: Sample) -> dict[str, str]:
    """Return the families for a sample, each with the reason for not trying it, or nothing."""
    supports = ("tail",) if sample.threshold > -np.inf else ("real", "positive", sample.support)
    crowded = [side for side in (-1, 1) if sample.crowds(side)]
    few, found = len(np.unique(sample.points)) < _LEAST_FOR_MIXTURE <= len(sample.points) / 2, {}
    for name, family in _REGISTER.items():
        if family.support not in supports or ("zero_share" in family.free and sample.points.all()):
            continue
        small_counts = sample.support == "counts" and sample.step and not sample.points.all()
        continuous = name in BUILT_IN and family.support in ("real", "positive")
        if small_counts and continuous and name not in _FOR_SMALL_COUNTS:
            continue
        found[name] = ""
        if name not in BUILT_IN or name in _CUT_WELL or family.support == "tail":
            continue
        own = limits_of(family.support, sample.unit)
        if passed := [side for side in crowded if np.isinf(own[side > 0])]:
            end = sample.show(sample.place(passed[0]))
            found[name] = f"The values come close to {end}, where such a family does not stop."
        elif few and "separation" in family.free:
            found[name] = "There are too few distinct values for a mixture."
    return found


def register_family(
    name: str, dist: Callable[..., Any], parameters: Mapping[str, str], *, support: str = "real"
) -> None:
    """Add a family, for `Distribution` and `select_distribution` in this process.

    Parameters
    ----------
    name
        The family's name. Registering it again replaces it; a built-in name is refused.
    dist
        A function from the parameters, by keyword, to an unnamed PyMC distribution. PyMC must
        know its ``logp`` and ``logcdf``.
    parameters
        Each parameter's kind, which sets its scale-free prior: ``"location"`` or ``"scale"``
        (both in the column's unit), ``"shape"`` (positive) or ``"number"`` (of either sign).
    support
        ``"real"``, or ``"positive"`` for a family that starts at zero.

    Examples
    --------
    >>> import pymc as pm
    >>> register_family("cauchy", pm.Cauchy.dist, {"alpha": "location", "beta": "scale"})
    >>> unregister_family("cauchy")
    """
    if not isinstance(name, str) or not name or name in BUILT_IN:
        raise BayesdaError(
            f"{name!r} cannot name a new family. Choose a name that is not built in."
        )
    check_choice("support", support, ("real", "positive"))
    if not isinstance(parameters, Mapping) or not parameters:
        raise BayesdaError("parameters must give each one's kind, as in {'sigma': 'scale'}.")
    kinds = dict(parameters)
    for key, kind in kinds.items():
        if not re.fullmatch(r"\w+", str(key)) or key in _TAKEN:
            raise BayesdaError(f"{key!r} cannot name a parameter. Choose another plain name.")
        check_choice(f"The kind of {key!r}", kind, _KINDS)

    def density(s: SimpleNamespace) -> d.Density:
        return d.from_pymc(dist, **{key: getattr(s, key) for key in kinds})

    try:
        trial = density(SimpleNamespace(**{key: pt.dscalar() for key in kinds}))
        for curve in (trial.logp, trial.logcdf, trial.logsf):
            curve(pt.dvector())
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise BayesdaError(
            f"The family {name!r} cannot be used: {error}. `dist` must take {', '.join(kinds)} "
            "and return a PyMC distribution, such as pm.Cauchy.dist(...), with a logp and a logcdf."
        ) from None
    declared = tuple(_KINDS[kind](key) for key, kind in kinds.items())
    _REGISTER[name] = Family(name, support, declared, density, fineness=KINKED)


def unregister_family(name: str) -> None:
    """Remove a family that `register_family` added."""
    if family_named(name).name in BUILT_IN:
        raise BayesdaError(f"{name!r} is built in. To leave it out, list the families you want.")
    del _REGISTER[name]
