"""The built-in families."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesda.models import densities as d
from bayesda.models.distribution.family import Family, Formula, Parameter

NARROWEST = 0.1
"""A mixture component's least standard deviation, as a share of the sample's."""

KINKED = 1.5
"""The `fineness` of a family whose log density has a corner."""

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


def _shaped(
    name: str, shape: Formula, scale: Formula, base: d.Density | Callable[[Any], d.Density]
) -> Family:
    """Return a positive family whose logarithm is `base`, which its shape sets or stretches."""

    def density(s: SimpleNamespace) -> d.Density:
        if callable(base):
            return _log_scaled(base(s.shape), s.scale)
        return _log_scaled(base, s.scale, s.shape)

    return Family(name, "positive", (_shape(shape), _scale(scale)), density)


def _located(name: str, base: d.Density, spread: float, fineness: float = 0.0) -> Family:
    """Return the shifts and stretches of `base`, whose scale is about `spread` times its sd."""
    parameters = (_location(), _scale(lambda s: spread * s.sample_sd))
    return Family(name, "real", parameters, lambda s: base.at(s.mu, s.scale), fineness=fineness)


def _counts(name: str, density: Callable[..., d.Density], *others: Parameter) -> list[Family]:
    """Return a family of counts with a mean `mu`, and its zero-inflated form."""
    mean = _scale(lambda s: s.sample_mean, "mu", meaning="mean")
    rest = _scale(lambda s: s.sample_mean / (1 - s.zero_share), "mu", meaning="mean of the rest")
    share = _fraction("zero_share", lambda s: s.zeros / 2, 1, 1, "share of extra zeros")

    def inflated(s: SimpleNamespace) -> d.Density:
        return d.zero_inflated(density(s), s.zero_share)

    plain = Family(name, "counts", (mean, *others), density)
    return [plain, Family(f"zero_inflated_{name}", "counts", (share, rest, *others), inflated)]


def _gamma_shape(s: SimpleNamespace) -> Any:
    return s.log_sd**-2 + 0.5 / (1 + s.log_sd)


def _weibull_scale(s: SimpleNamespace) -> Any:
    return np.e ** (s.log_mean + np.euler_gamma / s.shape)


def _inverse_scale(s: SimpleNamespace) -> Any:
    return np.e ** (s.log_mean - 1 / s.shape) * (s.shape + 0.5)


def _burr_scale(s: SimpleNamespace, tail: Any, power: Any) -> Any:
    """Return the scale that matches the mean logarithm, by an approximate digamma function."""
    return np.e ** (s.log_mean + (np.euler_gamma - 1 / tail) / power) * (tail + 0.5) ** (1 / power)


def _beta_near(centre: Any, width: Any) -> d.Density:
    """Return the beta distribution whose log odds have about this mean and standard deviation."""
    a, b = ((1 + pt.exp(sign * centre)) / width**2 for sign in (1, -1))
    return d.beta(*(x / 2 + (x**2 / 4 + x / 2) ** 0.5 for x in (a, b)))


def _mixture(name: str, support: str, component: Callable[[Any, Any], d.Density]) -> Family:
    """Return two ordered components, placed by the value, its logarithm or its log odds.

    The free parameters are the overall mean and spread, which any data fix, and three that give
    the shape. The posterior so stays regular when the data have a single peak.
    """
    axis, location, scale, of = {
        "real": ("sample", "location", "scale", ""),
        "positive": ("log", "log_location", "shape", " of the logarithm"),
        "fraction": ("logit", "logit_location", "shape", " of the log odds"),
    }[support]
    spread = attrgetter(f"{axis}_sd")

    def gap(s: SimpleNamespace) -> Any:
        return s.spread * (s.separation / (s.weight * (1 - s.weight))) ** 0.5

    def width(s: SimpleNamespace, ratio: Any) -> Any:
        within = (1 - s.separation) * s.spread**2 / (s.weight + (1 - s.weight) * s.ratio**2)
        return ((NARROWEST * spread(s)) ** 2 + within * ratio**2) ** 0.5

    def density(s: SimpleNamespace) -> d.Density:
        return d.mixture(s.weight, component(s.mu_1, s.sigma_1), component(s.mu_2, s.sigma_2))

    def derived(name: str, kind: str, formula: Formula, meaning: str) -> Parameter:
        return Parameter(name, kind, formula, derived=True, meaning=meaning + of)

    parameters = (
        Parameter("mean", location, attrgetter(f"{axis}_mean"), width=5),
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
    return Family(name, support, parameters, density, starts=starts, fineness=0.35)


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
_SIZE = Parameter(
    "size",
    "shape",
    lambda s: s.sample_mean**2 / (abs(s.sample_sd**2 - s.sample_mean) + s.sample_mean / 4),
    meaning="the variance is mu + mu^2 / size",
)

PILES = {
    "zero_share": _fraction("zero_share", lambda s: s.zeros, 1, 1, "share at zero"),
    "full_share": _fraction("full_share", lambda s: s.fulls, 1, 1, "share of the rest at 100%"),
}
"""The parameters that a continuous family gains where values pile up at an end of their range."""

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
        _shaped("gamma", _gamma_shape, lambda s: s.sample_mean / s.shape, d.log_gamma),
        _shaped("weibull", lambda s: 1.28 / s.log_sd, _weibull_scale, d.SMALLEST_EXTREME),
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
        _shaped("lomax", lambda s: 3.0, lambda s: _burr_scale(s, s.shape, 1), d.log_burr),
        _shaped("loglogistic", lambda s: 1.81 / s.log_sd, lambda s: np.e**s.log_mean, d.LOGISTIC),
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
        _shaped("inverse_gamma", _gamma_shape, _inverse_scale, lambda k: d.log_gamma(k).negated()),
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
        _located("laplace", d.LAPLACE, 0.7, KINKED),
        _located("logistic", d.LOGISTIC, 0.55),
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
        _mixture("normal_mixture", "real", d.NORMAL.at),
        _mixture("lognormal_mixture", "positive", lambda mu, sigma: d.NORMAL.at(mu, sigma).exp()),
        Family("polynomial", "real", tuple(map(_coefficient, range(1, 5))), _polynomial),
        Family(
            "beta",
            "fraction",
            (
                _shape(lambda s: _gamma_shape(s) * (1 - s.sample_mean), "alpha"),
                _shape(lambda s: s.alpha * (1 / s.sample_mean - 1), "beta"),
            ),
            lambda s: d.beta(s.alpha, s.beta),
        ),
        Family(
            "logit_normal",
            "fraction",
            (
                Parameter(
                    "mu", "logit_location", lambda s: s.logit_mean, width=5, meaning="mean log odds"
                ),
                _shape(lambda s: s.logit_sd, "sigma", "standard deviation of the log odds"),
            ),
            lambda s: d.NORMAL.at(s.mu, s.sigma).expit(),
        ),
        _mixture("beta_mixture", "fraction", _beta_near),
        *_counts("poisson", lambda s: d.poisson(s.mu)),
        *_counts("negative_binomial", lambda s: d.negative_binomial(s.mu, s.size), _SIZE),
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
