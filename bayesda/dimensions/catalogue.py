"""Quantities that a table may lack: engineering quantities, and physical constants from SciPy.

Commonness and usual ranges are model-labelled judgements, not counts from any survey.
"""

import math
from dataclasses import dataclass
from functools import cache

from bayesda.data.dimension import Dimension
from bayesda.data.units import parse_unit

# name, symbol, SI unit, commonness (1 rare, 3 usual, 9 everywhere), usual range in powers of ten
_QUANTITIES = [
    ("length", "L", "m", 9, -6, 4),
    ("area", "A", "m^2", 3, -8, 5),
    ("volume", "V", "m^3", 3, -9, 6),
    ("second moment of area", "I_area", "m^4", 1, -13, 0),
    ("time", "tau", "s", 9, -6, 7),
    ("frequency", "f", "1/s", 3, -5, 7),
    ("speed", "v", "m/s", 9, -4, 4),
    ("acceleration", "a", "m/s^2", 3, -3, 4),
    ("mass", "m", "kg", 9, -7, 7),
    ("density", "rho", "kg/m^3", 9, -1, 4.3),
    ("mass per length", "m_line", "kg/m", 1, -5, 4),
    ("mass per area", "m_area", "kg/m^2", 1, -3, 4),
    ("moment of inertia", "I_mass", "kg m^2", 1, -8, 6),
    ("momentum", "p_linear", "kg m/s", 1, -4, 7),
    ("angular momentum", "p_angular", "kg m^2/s", 1, -6, 8),
    ("force", "F", "N", 9, -6, 8),
    ("pressure", "p", "Pa", 9, 0, 9),
    ("elastic modulus", "E_modulus", "Pa", 3, 4, 12),
    ("pressure gradient", "dp_dx", "Pa/m", 1, -2, 7),
    ("energy", "E", "J", 9, -8, 16),
    ("torque", "torque", "N m", 3, -4, 7),
    ("power", "P", "W", 9, -4, 10),
    ("stiffness", "k_spring", "N/m", 3, 0, 9),
    ("bending stiffness", "EI", "N m^2", 1, -5, 10),
    ("damping coefficient", "c_damping", "N s/m", 1, -3, 6),
    ("fracture toughness", "K_c", "Pa m^0.5", 1, 5, 8.5),
    ("gravitational parameter", "GM", "m^3/s^2", 1, 9, 21),
    ("dynamic viscosity", "mu", "Pa s", 9, -5.3, 2),
    ("kinematic viscosity", "nu", "m^2/s", 3, -7, -2),
    ("surface tension", "gamma", "N/m", 3, -2.3, 0.3),
    ("volume flow rate", "Q", "m^3/s", 3, -10, 4),
    ("mass flow rate", "m_dot", "kg/s", 3, -7, 4),
    ("mass flux", "G_mass", "kg/(m^2 s)", 1, -4, 4),
    ("dissipation rate", "epsilon", "W/kg", 1, -9, 4),
    ("buoyancy flux", "B_flux", "m^4/s^3", 1, -8, 4),
    ("mass diffusivity", "D_mass", "m^2/s", 3, -14, -4),
    ("temperature", "T", "K", 9, 0, 3.7),
    ("temperature gradient", "dT_dx", "K/m", 1, -3, 6),
    ("thermal expansion coefficient", "beta", "1/K", 3, -6, -2),
    ("thermal conductivity", "k", "W/(m K)", 9, -2, 3),
    ("thermal diffusivity", "alpha", "m^2/s", 3, -7.5, -3.5),
    ("specific heat", "cp", "J/(kg K)", 9, 2, 4.2),
    ("heat capacity", "C_heat", "J/K", 1, -2, 8),
    ("volumetric heat capacity", "rho_cp", "J/(m^3 K)", 1, 3, 6.7),
    ("latent heat", "h_latent", "J/kg", 3, 4, 7.3),
    ("heat flux", "q", "W/m^2", 3, -1, 8),
    ("heat release per volume", "q_volume", "W/m^3", 1, 0, 10),
    ("heat transfer coefficient", "h", "W/(m^2 K)", 3, 0, 5),
    ("thermal resistance", "R_thermal", "K/W", 1, -4, 3),
    ("amount of substance", "n", "mol", 1, -6, 5),
    ("concentration", "c_molar", "mol/m^3", 3, -6, 5),
    ("molar mass", "M", "kg/mol", 3, -2.7, 2),
    ("molar energy", "E_molar", "J/mol", 3, 3, 6),
    ("electric current", "I", "A", 3, -9, 5),
    ("current density", "J", "A/m^2", 1, -3, 9),
    ("electric charge", "q_charge", "A s", 3, -14, 4),
    ("voltage", "U", "V", 3, -4, 6),
    ("electric field", "E_field", "V/m", 1, -2, 9),
    ("resistance", "R", "ohm", 3, -4, 9),
    ("electrical conductivity", "sigma_e", "S/m", 3, -8, 8),
    ("capacitance", "C", "farad", 1, -13, 0),
    ("inductance", "L_coil", "H", 1, -9, 1),
    ("permittivity", "epsilon_e", "farad/m", 1, -11, -8),
    ("magnetic permeability", "mu_m", "H/m", 1, -6, -1),
    ("magnetic flux density", "B", "tesla", 3, -9, 1.5),
    ("luminous intensity", "I_v", "cd", 1, -2, 6),
]

# name, symbol, SI unit, commonness, name in scipy.constants
_CONSTANTS = [
    ("standard gravity", "g", "m/s^2", 9, "g"),
    ("gravitational constant", "G", "m^3/(kg s^2)", 3, "G"),
    ("speed of light", "c", "m/s", 3, "c"),
    ("reduced Planck constant", "hbar", "J s", 3, "hbar"),
    ("Boltzmann constant", "k_B", "J/K", 3, "k"),
    ("molar gas constant", "R_gas", "J/(mol K)", 3, "R"),
    ("Stefan-Boltzmann constant", "sigma_SB", "W/(m^2 K^4)", 3, "sigma"),
    ("Avogadro constant", "N_A", "1/mol", 1, "N_A"),
    ("elementary charge", "e", "A s", 3, "e"),
    ("electron mass", "m_e", "kg", 1, "m_e"),
    ("proton mass", "m_p", "kg", 1, "m_p"),
    ("vacuum permittivity", "epsilon_0", "farad/m", 3, "epsilon_0"),
    ("vacuum permeability", "mu_0", "H/m", 3, "mu_0"),
    ("standard atmosphere", "p_atm", "Pa", 1, "atm"),
]

# Combinations that stand in laws: name, name in scipy.constants.physical_constants, SI unit
_COMBINED = [
    ("h", "Planck constant", "J s"),
    ("(h c / k)", "second radiation constant", "m K"),
    ("(2 h c^2)", "first radiation constant for spectral radiance", "W m^2"),
    ("(2 pi h c^2)", "first radiation constant", "W m^2"),
    ("(h / k)", "hertz-kelvin relationship", "K s"),
    ("(k / e)", "Boltzmann constant in eV/K", "V/K"),
    ("Faraday constant", "Faraday constant", "A s/mol"),
    ("Wien's constant", "Wien wavelength displacement law constant", "m K"),
]


@dataclass(frozen=True)
class Quantity:
    """A kind of quantity, or a physical constant, whose `low` and `high` are then equal."""

    name: str
    symbol: str
    unit: str
    dimension: Dimension
    commonness: float
    """The prior weight of being what a table lacks."""
    low: float
    high: float
    """The usual range, in SI."""

    @property
    def value(self) -> float | None:
        """The value in SI of a physical constant."""
        return self.low if self.low == self.high else None

    @property
    def log_centre(self) -> float:
        """The mean of the value's natural logarithm."""
        return math.log(self.low * self.high) / 2

    @property
    def log_spread(self) -> float:
        """Its standard deviation, taking the usual range to span four of them."""
        return math.log(self.high / self.low) / 4


@cache
def catalogue() -> tuple[Quantity, ...]:
    """Return every quantity that the dimension check can name."""
    from scipy import constants

    entries: list[tuple] = [(*entry, 10.0**low, 10.0**high) for *entry, low, high in _QUANTITIES]
    entries += [(*entry, *[getattr(constants, key)] * 2) for *entry, key in _CONSTANTS]
    return tuple(
        Quantity(name, symbol, unit, parse_unit(unit).dimension, commonness, low, high)
        for name, symbol, unit, commonness, low, high in entries
    )


def name_constant(dimension: Dimension, low: float, high: float) -> str:
    """Say what a fitted constant may be, given an interval in SI; nothing if no entry fits.

    A physical constant, or its reciprocal, is named if a narrow interval holds it. Otherwise the
    commonest kind of quantity with that dimension is.
    """
    from scipy.constants import physical_constants

    entries = list(catalogue())
    for name, key, unit in _COMBINED:
        value = physical_constants[key][0]
        entries.append(Quantity(name, name, unit, parse_unit(unit).dimension, 1, value, value))
    entries.sort(key=lambda entry: (entry.value is None, -entry.commonness))
    for entry in entries:
        for power, name in ((1, entry.name), (-1, f"1 / {entry.name}")):
            if entry.dimension**power != dimension:
                continue
            if entry.value is None or low <= entry.value**power <= high < 1.3 * low:
                return name
    return ""
