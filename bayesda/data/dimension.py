"""Physical dimensions, with exact fractional powers."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from numbers import Rational

# Each base dimension's symbol and SI unit, in the standard order.
BASES = {
    "length": ("L", "m"),
    "mass": ("M", "kg"),
    "time": ("T", "s"),
    "temperature": ("Θ", "K"),
    "current": ("I", "A"),
    "substance": ("N", "mol"),
    "luminosity": ("J", "cd"),
}


def ordered(names: Iterable[str]) -> tuple[str, ...]:
    """Put base dimensions in the standard order, with declared ones last, by name."""
    present = set(names)
    return (*(base for base in BASES if base in present), *sorted(present - BASES.keys()))


def as_fraction(power: float | Fraction | str) -> Fraction:
    """Turn a power into an exact fraction: 0.7 is 7/10, and the float nearest 1/3 is 1/3."""
    if isinstance(power, Rational):
        return Fraction(int(power.numerator), int(power.denominator))
    exact = Fraction(str(power))
    simple = exact.limit_denominator(100)
    return simple if abs(simple - exact) < 1e-6 and simple else exact


def format_power(base: str, power: Fraction) -> str:
    """Write ``x``, ``x^2`` or ``x^(7/10)``."""
    if power == 1:
        return base
    return f"{base}^{power}" if power.denominator == 1 else f"{base}^({power})"


def format_ratio(powers: Mapping[str, Fraction], slash: str = "/") -> str:
    """Write a product of powers as a ratio, such as ``kg/(m s^2)``."""
    above = " ".join(format_power(name, p) for name, p in powers.items() if p > 0) or "1"
    below = [format_power(name, -p) for name, p in powers.items() if p < 0]
    if not below:
        return above
    return above + slash + (below[0] if len(below) == 1 else f"({' '.join(below)})")


class Dimension(Mapping[str, Fraction]):
    """An immutable product of powers of base dimensions. The empty one is dimensionless.

    Examples
    --------
    >>> speed = Dimension({"length": 1, "time": -1})
    >>> str(speed**2), (speed**2).si_unit
    ('L^2 T^-2', 'm^2/s^2')
    """

    def __init__(self, powers: Mapping[str, float | Fraction | str] | None = None) -> None:
        exact = {name: as_fraction(power) for name, power in (powers or {}).items()}
        self._powers = {name: exact[name] for name in ordered(exact) if exact[name]}

    def __getitem__(self, base: str) -> Fraction:
        return self._powers[base]

    def __iter__(self) -> Iterator[str]:
        return iter(self._powers)

    def __len__(self) -> int:
        return len(self._powers)

    def __hash__(self) -> int:
        return hash(tuple(self._powers.items()))

    def __mul__(self, other: "Dimension") -> "Dimension":
        return Dimension({base: self.get(base, 0) + other.get(base, 0) for base in {*self, *other}})

    def __truediv__(self, other: "Dimension") -> "Dimension":
        return self * other**-1

    def __pow__(self, power: float | Fraction) -> "Dimension":
        exact = as_fraction(power)
        return Dimension({base: own * exact for base, own in self.items()})

    def __str__(self) -> str:
        parts = [format_power(BASES.get(base, (base,))[0], p) for base, p in self.items()]
        return " ".join(parts) or "dimensionless"

    def __repr__(self) -> str:
        return f"Dimension({self})"

    @property
    def si_unit(self) -> str:
        """The coherent SI unit, which `parse_unit` reads back; empty if dimensionless."""
        powers = {BASES.get(base, (base,))[-1]: power for base, power in self.items()}
        if "kg" in powers and "mol" in powers:  # To an engineer, "kg mol" is a kilomole.
            powers = {"mol": powers["mol"]} | powers
        return format_ratio(powers) if powers else ""
