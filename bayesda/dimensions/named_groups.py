"""Familiar dimensionless groups, and how to recognise their ingredients among columns."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import islice, product

from bayesda.data.dimension import Dimension
from bayesda.data.units import parse_unit

# role: (its unit, what its name must look like where other quantities share that unit)
_ROLES = {
    "L": ("m", r"(?!.*rough|eps|ε|ks$|k_s$)"),
    "e": ("m", r".*rough|eps|ε|ks$|k_s$"),
    "v": ("m/s", r"(?!c$|c_?[0s]$|a$|.*sound)"),
    "c": ("m/s", r"c$|c_?[0s]$|a$|.*sound"),
    "g": ("m/s2", r"g$|g_?0$|.*grav"),
    "f": ("1/s", r"f$|f_|n$|.*freq|omega|ω|.*rpm|.*rotat|.*speed"),
    "t": ("s", ""),
    "rho": ("kg/m3", ""),
    "mu": ("Pa s", ""),
    "nu": ("m2/s", r"nu|ν|.*visc"),
    "alpha": ("m2/s", r"alpha|α|a$|kappa|κ|.*thermal"),
    "Dm": ("m2/s", r"d$|d_|dab|(?!.*thermal).*diffus"),
    "sigma": ("N/m", r"sigma|σ|gamma|γ|.*tension"),
    "F": ("N", ""),
    "p": ("Pa", r"[dδ]?_?p$|[dδ]?p_|delta_?p|.*press"),
    "tau": ("Pa", r"tau|τ|.*shear"),
    "P": ("W", r"p$|.*power"),
    "h": ("W/m2 K", ""),
    "k": ("W/m K", ""),
    "cp": ("J/kg K", r"c$|c_?p|.*heat"),
    "beta": ("1/K", ""),
    "dT": ("K", r"d_?t|δ|delta|.*diff"),
}

# Earlier groups are preferred. A group is listed once for each usual way to write it.
_GROUPS = [
    ("Reynolds number", "rho v L mu^-1"),
    ("Reynolds number", "v L nu^-1"),
    ("Reynolds number", "rho f L^2 mu^-1"),
    ("Nusselt number", "h L k^-1"),
    ("Rayleigh number", "g beta dT L^3 nu^-1 alpha^-1"),
    ("Rayleigh number", "g beta dT L^3 rho mu^-1 alpha^-1"),
    ("Rayleigh number", "g beta dT L^3 rho cp nu^-1 k^-1"),
    ("Rayleigh number", "g beta dT L^3 rho^2 cp mu^-1 k^-1"),
    ("Prandtl number", "mu cp k^-1"),
    ("Prandtl number", "nu alpha^-1"),
    ("Schmidt number", "nu Dm^-1"),
    ("Schmidt number", "mu rho^-1 Dm^-1"),
    ("force coefficient", "F rho^-1 v^-2 L^-2"),
    ("friction coefficient", "tau rho^-1 v^-2"),
    ("Euler number", "p rho^-1 v^-2"),
    ("power number", "P rho^-1 f^-3 L^-5"),
    ("relative roughness", "e L^-1"),
    ("Mach number", "v c^-1"),
    ("Froude number", "v g^-1/2 L^-1/2"),
    ("Weber number", "rho v^2 L sigma^-1"),
    ("Strouhal number", "f L v^-1"),
    ("Grashof number", "g beta dT L^3 nu^-2"),
    ("Grashof number", "g beta dT L^3 rho^2 mu^-2"),
    ("Péclet number", "v L alpha^-1"),
    ("Péclet number", "rho cp v L k^-1"),
    ("Fourier number", "alpha t L^-2"),
    ("Bond number", "rho g L^2 sigma^-1"),
    ("capillary number", "mu v sigma^-1"),
    ("Ohnesorge number", "mu rho^-1/2 sigma^-1/2 L^-1/2"),
    ("Stanton number", "h rho^-1 v^-1 cp^-1"),
    ("thermal expansion", "beta dT"),
    ("Galilei number", "g L^3 nu^-2"),
    ("Galilei number", "g L^3 rho^2 mu^-2"),
]
SYMBOLS = {
    "Reynolds number": "Re",
    "Nusselt number": "Nu",
    "Rayleigh number": "Ra",
    "Prandtl number": "Pr",
    "Schmidt number": "Sc",
    "force coefficient": "CF",
    "friction coefficient": "cf",
    "Euler number": "Eu",
    "power number": "Np",
    "Mach number": "Ma",
    "Froude number": "Fr",
    "Weber number": "We",
    "Strouhal number": "Sr",
    "Grashof number": "Gr",
    "Péclet number": "Pe",
    "Fourier number": "Fo",
    "Bond number": "Bo",
    "capillary number": "Ca",
    "Ohnesorge number": "Oh",
    "Stanton number": "St",
    "Galilei number": "Ga",
}
_DIAMETER = re.compile(r"d$|d_|.*diam", re.IGNORECASE)
_MAX_MATCHES = 24


def find_named(dimensions: Mapping[str, Dimension]) -> Iterator[tuple[str, dict[str, Fraction]]]:
    """Yield each familiar group that the columns can form, the most familiar first.

    A column fills a role by its dimension, and also by its name where the dimension is not
    enough: a viscosity and a diffusivity are both in m²/s.
    """
    names = sorted(dimensions, key=lambda name: (not _DIAMETER.match(name), name))
    fillers = {
        role: [
            name
            for name in names
            if dimensions[name] == parse_unit(unit).dimension and re.match(hint, name.lower())
        ]
        for role, (unit, hint) in _ROLES.items()
    }
    for title, formula in _GROUPS:
        terms = [term.partition("^") for term in formula.split()]
        powers = [Fraction(power or 1) for _, _, power in terms]
        for chosen in islice(product(*(fillers[role] for role, _, _ in terms)), _MAX_MATCHES):
            if len(set(chosen)) == len(chosen):
                yield title, dict(zip(chosen, powers, strict=True))
