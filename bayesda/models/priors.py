"""Priors as plain data, and the one place where they become PyMC variables."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Tensor

type PriorMap = Mapping[str, Any]

DISTRIBUTIONS = (
    "Beta",
    "Cauchy",
    "Dirichlet",
    "Exponential",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "Logistic",
    "Normal",
    "StudentT",
    "TruncatedNormal",
    "Uniform",
    "Weibull",
)
POSITIVE, NEGATIVE = (0.0, np.inf), (-np.inf, 0.0)
_SUPPORTS = {"Beta": (0.0, 1.0), "Dirichlet": (0.0, 1.0)} | dict.fromkeys(
    (
        "Exponential",
        "Gamma",
        "HalfCauchy",
        "HalfNormal",
        "HalfStudentT",
        "InverseGamma",
        "LogNormal",
        "Weibull",
    ),
    POSITIVE,
)
_WITH_LIMITS = {
    "Normal": "TruncatedNormal",
    "TruncatedNormal": "TruncatedNormal",
    "Uniform": "Uniform",
}
_EXAMPLE = 'priors={"sigma": {"dist": "HalfNormal", "sigma": 0.1}}'


def check_priors(priors: PriorMap | None, names: Collection[str] | None = None) -> PriorMap | None:
    """Validate priors and return them as ``{name: {"dist": ..., **parameters}}``.

    A prior may also be written as a pair ``("HalfNormal", {"sigma": 0.1})``. `names` are the
    parameters that may have one, where they are known before the data are.
    """
    if priors is None:
        return None
    if not isinstance(priors, Mapping):
        raise BayesdaError(f"priors must be a dict, as in {_EXAMPLE}.")
    for name in priors:
        if names is not None and str(name).partition("[")[0] not in names:
            raise BayesdaError(
                f"There is no parameter {name!r} to give a prior. Choose from {', '.join(names)}."
            )
    return {str(name): _check_prior(name, prior) for name, prior in priors.items()} or None


def _check_prior(name: str, prior: Any) -> dict[str, Any]:
    import pymc as pm

    if isinstance(prior, tuple | list) and len(prior) == 2 and isinstance(prior[1], Mapping):
        prior = {"dist": prior[0], **prior[1]}
    if not isinstance(prior, Mapping) or prior.get("dist") not in DISTRIBUTIONS:
        raise BayesdaError(
            f"The prior of {name!r} must name a distribution and its parameters, as in "
            f"{_EXAMPLE}. The distributions are {', '.join(DISTRIBUTIONS)}."
        )
    family = getattr(pm, prior["dist"])
    known = [p for p in inspect.signature(family.dist).parameters if p not in ("args", "kwargs")]
    try:
        parameters = {k: np.asarray(v, float).tolist() for k, v in prior.items() if k != "dist"}
        if unknown := set(parameters) - set(known):
            raise ValueError(f"it has no parameter {', '.join(sorted(unknown))}")
        family.dist(**parameters)
    except (TypeError, ValueError) as error:
        raise BayesdaError(
            f"The {prior['dist']} prior of {name!r} is not valid: {error}. "
            f"Give numbers for its parameters, from {', '.join(known)}."
        ) from None
    return {"dist": prior["dist"], **parameters}


def _truncation(
    key: str, dist: str, parameters: Mapping[str, Any], bounds: tuple[float, float] | None
) -> dict[str, Any]:
    """Return the ``lower`` and ``upper`` that keep a prior within bounds, if it needs any."""
    low, high = (0.0, 1.0) if dist == "Uniform" else _SUPPORTS.get(dist, (-np.inf, np.inf))
    low, high = parameters.get("lower", low), parameters.get("upper", high)
    if bounds is None or (np.all(low >= bounds[0]) and np.all(high <= bounds[1])):
        return {}
    limits = {"lower": np.maximum(low, bounds[0]), "upper": np.minimum(high, bounds[1])}
    if np.any(limits["lower"] >= limits["upper"]):
        raise BayesdaError(
            f"{key!r} lies between {bounds[0]:g} and {bounds[1]:g}, where its {dist} prior has no "
            "mass. Choose another prior."
        )
    return {side: limit for side, limit in limits.items() if np.isfinite(limit).all()}


class Priors:
    """Declares a model's free variables, each with the user's prior or else its default."""

    def __init__(self, given: PriorMap | None) -> None:
        self.given = given or {}
        self.declared: list[str] = []

    def __contains__(self, name: str) -> bool:
        return name in self.given

    def declare(
        self,
        name: str,
        dist: str = "",
        *,
        shape: tuple[int, ...] = (),
        dims: tuple[str, ...] | None = None,
        key: str | None = None,
        transform: Any = None,
        bounds: tuple[float, float] | None = None,
        **parameters: Tensor,
    ) -> Tensor:
        """Add a free variable to the current model. `key` is its name in the user's priors.

        The user's prior is truncated to `bounds`, which are by default those of `dist`.
        """
        import pymc as pm

        key = key or name
        self.declared.append(key)
        placed: dict[str, Any] = {"shape": shape, "dims": dims or None}
        if transform is not None:
            placed["default_transform"] = transform
        if key in self.given:
            parameters, default = dict(self.given[key]), dist
            dist = parameters.pop("dist")
            if default == "Dirichlet" != dist or (dist == "Dirichlet" and not shape):
                raise BayesdaError(
                    f"{key!r} cannot have a {dist} prior. Dirichlet is for weights that add up to "
                    "1, and a mixture's weights take no other."
                )
            try:
                parameters = {k: np.broadcast_to(v, shape) for k, v in parameters.items()}
            except ValueError:
                raise BayesdaError(
                    f"{key!r} has shape {shape}: give each parameter of its prior as one number, "
                    "or as a list of that shape."
                ) from None
            if limits := _truncation(key, dist, parameters, bounds or _SUPPORTS.get(default)):
                if dist not in _WITH_LIMITS:
                    whole = getattr(pm, dist).dist(**parameters)
                    return pm.Truncated(name, whole, **limits, **placed)
                dist, parameters = _WITH_LIMITS[dist], parameters | limits
        return getattr(pm, dist)(name, **parameters, **placed)

    def finish(self) -> None:
        """Refuse any prior that was not `declared`."""
        for name in self.given:
            if name not in self.declared:
                raise BayesdaError(
                    f"{name!r} is not a free parameter of this model, so it takes no prior. "
                    f"The free parameters are {', '.join(self.declared)}."
                )
