"""Properties of fluids, from CoolProp, as functions that an expression may call."""

import difflib
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from bayesda.data.units import parse_unit
from bayesda.errors import BayesdaError
from bayesda.formula.arithmetic import Checked, Value, numeric

_STATES = {"T": ("temperature", "K", "20 [degC]"), "P": ("pressure", "Pa", "1 [atm]")}


class StateError(BayesdaError):
    """A fluid that is unknown, or has no property in some state. `rows` marks where."""

    def __init__(self, message: str, rows: np.ndarray) -> None:
        super().__init__(message)
        self.rows = rows


@dataclass(frozen=True)
class Property:
    """A function of a fluid's name and its state.

    Attributes
    ----------
    output, inputs
        CoolProp's names of the property, and of the variables that fix the state.
    qualities
        On the saturation line, the share of vapour; or two, for the rise from one to the other.
    """

    output: str
    unit: str
    inputs: str = "TP"
    qualities: tuple[int, ...] = ()

    def check(self, name: str, operands: list[Value]) -> Checked:
        """Check the arguments' units, and give the result's."""
        fluid, *state = operands
        if fluid.si is not None:
            raise BayesdaError(f"{name} takes a fluid first: a text column, or a name in quotes.")
        for key, value in zip(self.inputs, map(numeric, state), strict=True):
            noun, unit, example = _STATES[key]
            is_difference = value.unit is not None and value.unit.is_difference
            if value.dimension != parse_unit(unit).dimension or is_difference:
                found = "a difference" if is_difference else value.dimension
                raise BayesdaError(
                    f"{name} needs a {noun}, such as {example}, where it has {found}. Write it as "
                    f"{name}(fluid, {', '.join(_STATES[key][0] for key in self.inputs)})."
                )
        result = parse_unit(self.unit)
        return Checked(operands, result.dimension, result)

    def compute(self, fluid: Any, *state: Any) -> np.ndarray:
        """Compute it in SI. A row that lacks an input is NaN."""
        names, *columns = np.broadcast_arrays(np.asarray(fluid, str), *state)
        points = np.stack(columns, axis=-1).astype(float)
        complete = np.isfinite(points).all(axis=-1) & (names != "")
        result = np.full(names.shape, np.nan)
        for name in map(str, np.unique(names[complete])):
            rows = complete & (names == name)
            if (known := _fluid(name)) is None:
                close = difflib.get_close_matches(name.lower(), _names(), 1, 0.8)
                hint = f" Did you mean {_names()[close[0]]!r}?" if close else ""
                raise StateError(
                    f"CoolProp has no fluid {name!r}.{hint} Rename it, or leave out its rows.", rows
                )
            distinct, copies = np.unique(points[rows], axis=0, return_inverse=True)
            result[rows] = self._look_up(known, distinct)[copies.ravel()]
            if (failed := rows & ~np.isfinite(result)).any():
                given = zip(points[failed][0], self.inputs, strict=True)
                where = " and ".join(f"{value:.6g} {_STATES[key][1]}" for value, key in given)
                raise StateError(
                    f"{name!r} at {where} is outside the range in which CoolProp knows this "
                    "property. Check the units, or leave out those rows.",
                    failed,
                )
        return result

    def _look_up(self, fluid: str, points: np.ndarray) -> np.ndarray:
        """Ask CoolProp. The result is not finite where it has no answer, or would extrapolate."""
        props = _coolprop().PropsSI
        first = (self.inputs[0], np.ascontiguousarray(points[:, 0]))
        seconds: list[tuple[str, Any]] = [("Q", quality) for quality in self.qualities]
        seconds = seconds or [("P", np.ascontiguousarray(points[:, 1]))]
        try:
            values = [np.atleast_1d(props(self.output, *first, *other, fluid)) for other in seconds]
        except ValueError:  # It raises, in place of giving infinities, if every state fails.
            return np.full(len(points), np.nan)
        result = values[0] if len(values) == 1 else values[1] - values[0]
        kelvin = result if self.output == "T" else points[:, 0]
        inside = (props("Tmin", fluid) - 0.02 <= kelvin) & (kelvin <= props("Tmax", fluid))
        if self.inputs == "TP" and not fluid.startswith("INCOMP::"):
            inside &= points[:, 1] <= props("pmax", fluid)
        return np.where(inside, result, np.nan)


def _coolprop() -> Any:
    try:
        from CoolProp import CoolProp  # It takes seconds to import.
    except ImportError:
        raise BayesdaError(
            "fluid properties need CoolProp. Install the fluids extra, or run: pip install coolprop"
        ) from None
    return CoolProp


@cache
def _names() -> dict[str, str]:
    """CoolProp's pure fluids, by their names and aliases in lower case."""
    fluids = _coolprop().FluidsList()
    aliases = {alias.lower(): name for name in fluids for alias in _coolprop().get_aliases(name)}
    return aliases | {name.lower(): name for name in fluids}


def _fluid(name: str) -> str | None:
    """Find CoolProp's name, whatever the case and spaces. Its solutions are taken as written."""
    if not name.startswith("INCOMP::"):
        return _names().get(name.lower()) or _names().get(name.lower().translate(_JOINED))
    try:
        _coolprop().PropsSI("Tmax", name)
    except ValueError:
        return None
    return name


_JOINED = dict.fromkeys(map(ord, " -_"))
_OF_A_PHASE = {
    "density": ("Dmass", "kg/m^3"),
    "viscosity": ("viscosity", "Pa s"),
    "conductivity": ("conductivity", "W/(m K)"),
    "heat_capacity": ("Cpmass", "J/(kg K)"),
    "expansion": ("isobaric_expansion_coefficient", "1/K"),
}
PROPERTIES = {
    **{name: Property(output, unit) for name, (output, unit) in _OF_A_PHASE.items()},
    **{
        f"{phase}_{name}": Property(output, unit, "T", (quality,))
        for phase, quality in (("liquid", 0), ("vapour", 1), ("vapor", 1))
        for name, (output, unit) in _OF_A_PHASE.items()
    },
    "saturation_pressure": Property("P", "Pa", "T", (0,)),
    "saturation_temperature": Property("T", "K", "P", (0,)),
    "surface_tension": Property("surface_tension", "N/m", "T", (0,)),
    "latent_heat": Property("Hmass", "J/kg", "T", (0, 1)),
}
