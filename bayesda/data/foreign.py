"""Quantities of Pint, astropy and unyt, recognised without importing those packages."""

from typing import Any, NamedTuple

from bayesda.data.symbols import ROOTS

#: What these packages count as base units, and what is a plain number here.
COUNTS = ("count", "bit", "ct", "ph", "pix", "adu", "electron")
_UNYT_BASES = {
    "length": "m", "mass": "kg", "time": "s", "temperature": "K", "current_mks": "A",
    "angle": "rad", "luminous_intensity": "cd",
}  # fmt: skip


class Meaning(NamedTuple):
    """What a package means by one of its units."""

    spellings: tuple[str, ...]  # the shortest first
    powers: dict[str, Any]  # of the base units
    levels: list[float]  # 0, 1 and 2 in those, which also show an offset or a logarithm
    own_bases: tuple[str, ...] = ()  # those that the user defined


def _package(value: Any) -> str | None:
    modules = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return next(iter(modules & {"pint", "astropy", "unyt"}), None)


def is_quantity(value: Any) -> bool:
    """Whether a value is a number or an array that carries a unit."""
    package = _package(value)
    if package == "astropy":
        return getattr(value, "unit", None) is not None and hasattr(value, "value")
    return package is not None and hasattr(type(value), "to") and hasattr(value, "units")


def split_quantity(quantity: Any) -> tuple[Any, Any]:
    """Return a quantity's bare numbers and its unit."""
    if _package(quantity) == "pint":
        return quantity.magnitude, quantity.units
    return quantity.value, quantity.unit if _package(quantity) == "astropy" else quantity.units


def meaning(unit: Any) -> Meaning | None:
    """Ask a unit's own package and registry what it means; None if it is no such unit."""
    package, values = _package(unit), (0.0, 1.0, 2.0)
    if package == "pint":
        roots = [type(1 * unit**0)(value, unit).to_root_units() for value in values]
        powers = dict(roots[0].unit_items())
        mass = powers.pop("gram", 0)
        levels = [root.magnitude * 1e-3**mass for root in roots]
        own = tuple(powers.keys() - {*ROOTS, "radian", *COUNTS})
        return Meaning((f"{unit:~C}", f"{unit:C}"), {**powers, "kg": mass}, levels, own)
    if package == "astropy":
        linear = getattr(unit, "physical_unit", unit)  # that of a magnitude or a decibel
        si = linear.decompose()
        levels = [(value * unit).to_value(linear) * si.scale for value in values]
        powers = dict(zip(map(str, si.bases), si.powers, strict=True))
        return Meaning((str(unit),), powers, levels)
    if package == "unyt":
        named = {str(k).strip("()"): p for k, p in unit.dimensions.as_powers_dict().items()}
        powers = {_UNYT_BASES.get(name, name): p for name, p in named.items() if name != "1"}
        # unyt counts a mole as a number of particles.
        powers["mol"] = sum(p for k, p in unit.expr.as_powers_dict().items() if "mol" in str(k))
        size = unit.base_value / 6.02214076e23 ** float(powers["mol"])
        levels = [(value - unit.base_offset) * size for value in values]
        return Meaning((str(unit),), powers, levels)
    return None
