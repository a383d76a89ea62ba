"""The built-in families, and the register that a user can add to."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesda.errors import BayesdaError, check_choice
from bayesda.graph.problem import OBSERVED
from bayesda.models.distribution import densities as d
from bayesda.models.distribution.family import Family, Formula, Parameter
from bayesda.models.distribution.recording import ROW_NAMES, STATISTICS

NARROWEST = 0.1
"""A mixture component's least standard deviation, as a share of the sample's."""

_KINKED = 1.5
_GUMBEL = d.SMALLEST_EXTREME.negated()


def _location(typical: Formula = lambda s: s.sample_median, name: str = "mu") -> Parameter:
    return Parameter(name, "location", typical, width=5, meaning="location")


def _scale(typical: Formula, name: str = "scale", **options: Any) -> Parameter:
    return Parameter(name, "scale", typical, **{"meaning": "scale", **options})


def _shape(typical: Formula, name: str = "shape", meaning: str = "shape") -> Parameter:
    return Parameter(name, "shape", typical, width=1.5, meaning=meaning)


def _fraction(name: str, typical: Formula, alpha: float, beta: float, meaning: str) -> Parameter:
    prior = ("Beta", {"alpha": alpha, "beta": beta})
    return Parameter(name, "number", typical, prior=prior, meaning=meaning)


def _log_scaled(base: d.Density, scale: Any, power: Any = 1.0) -> d.Density:
    """Return the distribution of ``scale * exp(X / power)``."""
    return base.at(pt.log(scale), 1 / power).exp()


def _gamma_shape(s: SimpleNamespace) -> Any:
    return s.log_sd**-2 + 0.5 / (1 + s.log_sd)


def _burr_scale(s: SimpleNamespace, tail: Any, power: Any) -> Any:
    """Return the scale that matches the mean logarithm, by an approximate digamma function."""
    return np.e ** (s.log_mean + (np.euler_gamma - 1 / tail) / power) * (tail + 0.5) ** (1 / power)


def _mixture(name: str, logged: bool) -> Family:
    """Return two ordered normal components, of the value or of its logarithm.

    The free parameters are the overall mean and spread, which any data fix, and three that give
    the shape. The posterior so stays regular when the data have a single peak.
    """
    location, scale = ("log_location", "shape") if logged else ("location", "scale")
    of = " of the logarithm" if logged else ""

    def spread(s: SimpleNamespace) -> Any:
        return s.log_sd if logged else s.sample_sd

    def gap(s: SimpleNamespace) -> Any:
        return s.spread * (s.separation / (s.weight * (1 - s.weight))) ** 0.5

    def width(s: SimpleNamespace, ratio: Any) -> Any:
        within = (1 - s.separation) * s.spread**2 / (s.weight + (1 - s.weight) * s.ratio**2)
        return ((NARROWEST * spread(s)) ** 2 + within * ratio**2) ** 0.5

    def density(s: SimpleNamespace) -> d.Density:
        both = d.mixture(s.weight, d.NORMAL.at(s.mu_1, s.sigma_1), d.NORMAL.at(s.mu_2, s.sigma_2))
        return both.exp() if logged else both

    def derived(name: str, kind: str, formula: Formula, meaning: str) -> Parameter:
        return Parameter(name, kind, formula, derived=True, meaning=meaning + of)

    parameters = (
        Parameter("mean", location, lambda s: s.log_mean if logged else s.sample_mean, width=5),
        Parameter("spread", scale, spread, width=1),
        _fraction("weight", lambda s: 0.5, 2, 2, "share of the lower component"),
        _fraction("separation", lambda s: 0.6, 2.5, 1.5, ""),
        Parameter("ratio", "shape", lambda s: 1.0, width=0.7),
        derived("mu_1", location, lambda s: s.mean - (1 - s.weight) * gap(s), "lower mean"),
        derived("sigma_1", scale, lambda s: width(s, 1.0), "lower standard deviation"),
        derived("mu_2", location, lambda s: s.mean + s.weight * gap(s), "upper mean"),
        derived("sigma_2", scale, lambda s: width(s, s.ratio), "upper standard deviation"),
    )
    starts = (
        {"weight": 0.85, "ratio": 1.3},
        {"weight": 0.15, "ratio": 0.75},
        {"separation": 0.8},
    )
    support = "positive" if logged else "real"
    return Family(name, support, parameters, density, starts=starts, fineness=0.5)


def _polynomial(s: SimpleNamespace) -> d.Density:
    margin = (s.highest - s.lowest) / 2
    ends = pt.maximum(s.lowest - margin, s.least), pt.minimum(s.highest + margin, s.most)
    low, high = ((end - s.sample_mean) / s.sample_sd for end in ends)
    return d.log_polynomial([s.c1, s.c2, s.c3, s.c4], low, high).at(s.sample_mean, s.sample_sd)


def _coefficient(power: int) -> Parameter:
    meaning = f"of z^{power} in the log density; z is the standardised value"
    return Parameter(f"c{power}", "number", lambda s: -0.5 * (power == 2), width=3, meaning=meaning)


def _extreme_scale(s: SimpleNamespace) -> Any:
    """Return a scale at which no value's double exponential overflows."""
    return 0.78 * s.sample_sd + (s.sample_mean - s.lowest) / 100


# Beyond these limits the density peaks so sharply at its end that a few values decide the fit.
_TAIL_SHAPE = Parameter(
    "shape",
    "number",
    lambda s: 0.0,
    prior=("TruncatedNormal", {"mu": 0.0, "sigma": 0.5, "lower": -1.0, "upper": 2.0}),
    meaning="tail index: heavy above 0, bounded below 0",
)
_TAIL_SHARE = _fraction("share", lambda s: s.share_above, 0.5, 0.5, "share above the threshold")

BUILT_IN = {
    family.name: family
    for family in (
        Family(
            "normal",
            "real",
            (_location(lambda s: s.sample_mean), _scale(lambda s: s.sample_sd, "sigma")),
            lambda s: d.NORMAL.at(s.mu, s.sigma),
        ),
        Family(
            "lognormal",
            "positive",
            (
                Parameter("mu", "log_location", lambda s: s.log_mean, width=5, meaning="log mean"),
                _shape(lambda s: s.log_sd, "sigma", "log standard deviation"),
                _scale(lambda s: np.e**s.mu, "median", derived=True, meaning="exp(mu)"),
            ),
            lambda s: d.NORMAL.at(s.mu, s.sigma).exp(),
        ),
        Family(
            "gamma",
            "positive",
            (_shape(_gamma_shape), _scale(lambda s: s.sample_mean / s.shape)),
            lambda s: _log_scaled(d.log_gamma(s.shape), s.scale),
        ),
        Family(
            "weibull",
            "positive",
            (
                _shape(lambda s: 1.28 / s.log_sd),
                _scale(lambda s: np.e ** (s.log_mean + np.euler_gamma / s.shape)),
            ),
            lambda s: _log_scaled(d.SMALLEST_EXTREME, s.scale, s.shape),
        ),
        Family(
            "exponential",
            "positive",
            (_scale(lambda s: s.sample_mean, meaning="mean"),),
            lambda s: d.EXPONENTIAL.at(0, s.scale),
        ),
        Family(
            "pareto",
            "positive",
            (
                _shape(lambda s: 1 / s.log_sd),
                _scale(lambda s: np.e**s.log_mean, width=5, bounding=True, meaning="least value"),
            ),
            lambda s: _log_scaled(d.EXPONENTIAL, s.scale, s.shape),
            fragile=(0,),
        ),
        Family(
            "lomax",
            "positive",
            (_shape(lambda s: 3.0), _scale(lambda s: _burr_scale(s, s.shape, 1))),
            lambda s: _log_scaled(d.log_burr(s.shape), s.scale),
        ),
        Family(
            "loglogistic",
            "positive",
            (_shape(lambda s: 1.81 / s.log_sd), _scale(lambda s: np.e**s.log_mean)),
            lambda s: _log_scaled(d.LOGISTIC, s.scale, s.shape),
        ),
        Family(
            "burr",
            "positive",
            (
                _shape(lambda s: 1.5, "tail", "second shape: the tail falls as x^(-shape * tail)"),
                _shape(lambda s: (1.64 + s.tail**-2 + 1 / (s.tail + 0.5)) ** 0.5 / s.log_sd),
                _scale(lambda s: _burr_scale(s, s.tail, s.shape)),
            ),
            lambda s: _log_scaled(d.log_burr(s.tail), s.scale, s.shape),
        ),
        Family(
            "inverse_gamma",
            "positive",
            (
                _shape(_gamma_shape),
                _scale(lambda s: np.e ** (s.log_mean - 1 / s.shape) * (s.shape + 0.5)),
            ),
            lambda s: _log_scaled(d.log_gamma(s.shape).negated(), s.scale),
        ),
        Family(
            "inverse_gaussian",
            "positive",
            (
                _scale(lambda s: s.sample_mean, "mu", meaning="mean"),
                _scale(lambda s: np.e**s.log_mean / s.log_sd**2, "shape", meaning="shape"),
            ),
            lambda s: d.inverse_gaussian(s.mu, s.shape),
        ),
        Family(
            "student_t",
            "real",
            (
                Parameter("nu", "shape", lambda s: 7.0, width=1.2, meaning="degrees of freedom"),
                _location(),
                _scale(lambda s: s.robust_sd / (1 + 0.4 / s.nu), "sigma"),
            ),
            lambda s: d.student(s.nu).at(s.mu, s.sigma),
        ),
        Family(
            "laplace",
            "real",
            (_location(), _scale(lambda s: 0.7 * s.sample_sd)),
            lambda s: d.LAPLACE.at(s.mu, s.scale),
            fineness=_KINKED,
        ),
        Family(
            "logistic",
            "real",
            (_location(), _scale(lambda s: 0.55 * s.sample_sd)),
            lambda s: d.LOGISTIC.at(s.mu, s.scale),
        ),
        Family(
            "gumbel",
            "real",
            (_scale(_extreme_scale), _location(lambda s: s.sample_median - 0.37 * s.scale)),
            lambda s: _GUMBEL.at(s.mu, s.scale),
        ),
        Family(
            "gev",
            "real",
            (
                _TAIL_SHAPE,
                _scale(_extreme_scale),
                _location(lambda s: s.sample_median - 0.37 * s.scale),
            ),
            lambda s: d.generalised(_GUMBEL, s.shape).at(s.mu, s.scale),
            fragile=(0, -1),
        ),
        _mixture("normal_mixture", logged=False),
        _mixture("lognormal_mixture", logged=True),
        Family("polynomial", "real", tuple(map(_coefficient, range(1, 5))), _polynomial),
        Family(
            "beta",
            "unit",
            (
                _shape(_gamma_shape, "alpha"),
                _shape(lambda s: s.alpha * (1 / s.sample_mean - 1), "beta"),
            ),
            lambda s: d.from_pymc(pm.Beta.dist(s.alpha, s.beta)),
        ),
        Family(
            "generalised_pareto",
            "tail",
            (_TAIL_SHARE, _TAIL_SHAPE, _scale(lambda s: s.excess)),
            lambda s: d.tail_only(
                d.generalised(d.EXPONENTIAL, s.shape).at(s.threshold, s.scale), s.share
            ),
            fragile=(-1,),
        ),
        Family(
            "exponential_tail",
            "tail",
            (_TAIL_SHARE, _scale(lambda s: s.excess, meaning="mean excess")),
            lambda s: d.tail_only(d.EXPONENTIAL.at(s.threshold, s.scale), s.share),
        ),
    )
}
_REGISTER = dict(BUILT_IN)
_KINDS: dict[str, Callable[[str], Parameter]] = {
    "location": lambda name: _location(name=name),
    "scale": lambda name: _scale(lambda s: s.sample_sd, name, width=3),
    "shape": lambda name: _shape(lambda s: 2.0, name),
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


def default_families(tail: bool) -> list[str]:
    """Return the families that are tried unless others are named."""
    supports = ("tail",) if tail else ("real", "positive")
    return [name for name, family in _REGISTER.items() if family.support in supports]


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
        if not re.fullmatch(r"\w+", str(key)) or key in (*STATISTICS, *ROW_NAMES, OBSERVED):
            raise BayesdaError(f"{key!r} cannot name a parameter. Choose another plain name.")
        check_choice(f"The kind of {key!r}", kind, _KINDS)

    def density(s: SimpleNamespace) -> d.Density:
        return d.from_pymc(dist(**{key: getattr(s, key) for key in kinds}))

    try:
        for curve in density(SimpleNamespace(**{key: pt.dscalar() for key in kinds})):
            curve(pt.dvector())
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise BayesdaError(
            f"The family {name!r} cannot be used: {error}. `dist` must take {', '.join(kinds)} "
            "and return a PyMC distribution, such as pm.Cauchy.dist(...), with a logp and a logcdf."
        ) from None
    declared = tuple(_KINDS[kind](key) for key, kind in kinds.items())
    _REGISTER[name] = Family(name, support, declared, density, fineness=_KINKED)


def unregister_family(name: str) -> None:
    """Remove a family that `register_family` added."""
    if family_named(name).name in BUILT_IN:
        raise BayesdaError(f"{name!r} is built in. To leave it out, list the families you want.")
    del _REGISTER[name]
