"""What a family of distributions is made of, and how its parameters become PyMC variables."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from types import SimpleNamespace
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesda.graph.arrays import Tensor
from bayesda.models.densities import Density
from bayesda.models.priors import Priors

type Formula = Callable[[SimpleNamespace], Any]
"""A function of the sample's statistics and the earlier parameters, as numbers or as tensors."""

_UNBOUNDED = ("Cauchy", "Laplace", "Logistic", "Normal", "StudentT")
_SPREADS = {"location": "sample_sd", "log_location": "log_sd", "logit_location": "logit_sd"}


@dataclass(frozen=True)
class Parameter:
    """A parameter and its default prior, which is scale-free because `typical` follows the data.

    Attributes
    ----------
    kind
        ``"scale"`` and ``"shape"`` have a lognormal prior around `typical`; ``"number"``,
        ``"location"``, ``"log_location"`` and ``"logit_location"`` a normal one. Locations and
        scales are in the column's unit.
    width
        The prior's standard deviation: for a location, in units of the sample's.
    prior
        A fixed prior to use instead, as a distribution's name and its parameters.
    derived
        Whether `typical` is the parameter's definition, so that it has no prior.
    bounding
        Whether the distribution starts at this parameter, which no value can then lie below.
    """

    name: str
    kind: str
    typical: Formula
    _: KW_ONLY
    width: float = 2.0
    meaning: str = ""
    prior: tuple[str, Mapping[str, float]] | None = None
    derived: bool = False
    bounding: bool = False

    def declare(self, known: SimpleNamespace, priors: Priors) -> Tensor:
        """Add the parameter to the current PyMC model."""
        typical = pt.as_tensor(self.typical(known), dtype="float64")
        if self.derived:
            return pm.Deterministic(self.name, typical)
        logged = self.kind in ("scale", "shape")
        spread = getattr(known, _SPREADS[self.kind]) if self.kind in _SPREADS else 1.0
        dist, arguments = self.prior or (
            "LogNormal" if logged else "Normal",
            {"mu": pt.log(typical) if logged else typical, "sigma": self.width * spread},
        )
        transform: Transform | None = None
        if self.bounding:
            transform = _Below(known.bound, known.log_sd / known.sample_size)
        elif self.name not in priors and self.prior is None:
            transform = _Standardised(logged)
        elif (
            self.name in priors
            and self.kind == "location"
            and priors.given[self.name]["dist"] in _UNBOUNDED
        ):
            transform = _Standardised(False, (known.sample_median, known.sample_sd))
        return priors.declare(self.name, dist, transform=transform, **arguments)


@dataclass(frozen=True, eq=False)
class Family:
    """A family of distributions for one column.

    Attributes
    ----------
    density
        The distribution, given the parameters and the sample's statistics by name.
    support
        ``"real"``, ``"positive"``, ``"fraction"``, ``"counts"``, or ``"tail"`` (above a threshold).
    starts
        Further places to look for the posterior's peak, as changes to the typical values.
    fragile
        The ends of the sample, 0 or -1, at which a single value can bound the parameters.
    fineness
        Above zero if the log density bends sharply, so that it needs more `Nodes` to be summed.
    """

    name: str
    support: str
    parameters: tuple[Parameter, ...]
    density: Callable[[SimpleNamespace], Density]
    _: KW_ONLY
    starts: tuple[Mapping[str, float], ...] = ({},)
    fragile: tuple[int, ...] = ()
    fineness: float = 0.0

    @property
    def free(self) -> tuple[str, ...]:
        """The names of the parameters that have priors."""
        return tuple(p.name for p in self.parameters if not p.derived)


class _Standardised(Transform):
    """Samples a variable in units of its prior, which straightens a conditional prior's ridge."""

    name = "standard"
    ndim_supp = 0

    def __init__(self, logged: bool, frame: tuple[Tensor, Tensor] | None = None) -> None:
        self.logged, self.frame = logged, frame

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        centre, width = self.frame or inputs[-2:]
        return ((pt.log(value) if self.logged else value) - centre) / width

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        centre, width = self.frame or inputs[-2:]
        return pt.exp(centre + width * value) if self.logged else centre + width * value

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        centre, width = self.frame or inputs[-2:]
        return pt.log(width) + (centre + width * value if self.logged else pt.zeros_like(value))


class _Below(Transform):
    """Samples a positive variable under a bound. The prior itself knows nothing of the bound.

    The log ratio to the bound is about exponential, with mean `gap`, so its cube root is about
    normal.
    """

    name = "below"
    ndim_supp = 0

    def __init__(self, bound: Tensor, gap: Tensor) -> None:
        self.bound, self.unit = bound, gap / 4**3

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        # PyMC starts from the prior's mean, which may lie above the bound: reflect it.
        root = (abs(pt.log(self.bound / value)) / self.unit) ** (1 / 3)
        return root + pt.log(-pt.expm1(-root))

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self.bound * pt.exp(-self.unit * pt.softplus(value) ** 3)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        root = pt.softplus(value)
        return pt.log(3 * self.unit * self.bound * root**2) - self.unit * root**3 + value - root
