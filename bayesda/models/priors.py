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
        **parameters: Tensor,
    ) -> Tensor:
        """Add a free variable to the current model. `key` is its name in the user's priors."""
        import pymc as pm

        key = key or name
        self.declared.append(key)
        if key in self.given:
            parameters = dict(self.given[key])
            dist = parameters.pop("dist")
            try:
                parameters = {k: np.broadcast_to(v, shape) for k, v in parameters.items()}
            except ValueError:
                raise BayesdaError(
                    f"{key!r} has shape {shape}: give each parameter of its prior as one number, "
                    "or as a list of that shape."
                ) from None
        if transform is not None:
            parameters["default_transform"] = transform
        return getattr(pm, dist)(name, **parameters, shape=shape, dims=dims or None)

    def finish(self, also: Collection[str] = ()) -> None:
        """Refuse any prior that was neither declared nor used some other way (`also`)."""
        for name in self.given:
            if name not in self.declared and name not in also:
                raise BayesdaError(
                    f"{name!r} is not a free parameter of this model, so it takes no prior. "
                    f"The free parameters are {', '.join(self.declared)}."
                )
