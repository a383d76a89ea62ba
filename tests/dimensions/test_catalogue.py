import pint
import pytest

from bayesda.dimensions.catalogue import catalogue

REGISTRY = pint.UnitRegistry()


def test_the_catalogue_is_large_and_its_names_are_distinct():
    assert len({quantity.name for quantity in catalogue()}) == len(catalogue()) >= 60
    assert all(0 < quantity.low <= quantity.high for quantity in catalogue())


def test_every_unit_means_what_it_does_to_pint():
    for quantity in catalogue():
        one = REGISTRY.Quantity(1, quantity.unit).to_base_units()
        assert one.magnitude == pytest.approx(1)
        assert {base.strip("[]"): p for base, p in one.dimensionality.items()} == dict(
            quantity.dimension
        )


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("G", "gravitational_constant"),
        ("g", "standard_gravity"),
        ("hbar", "dirac_constant"),
        ("k_B", "boltzmann_constant"),
        ("R_gas", "molar_gas_constant"),
        ("sigma_SB", "stefan_boltzmann_constant"),
        ("epsilon_0", "vacuum_permittivity"),
        ("mu_0", "vacuum_permeability"),
    ],
)
def test_constants_agree_with_pint(symbol, name):
    (quantity,) = (q for q in catalogue() if q.symbol == symbol)
    known = REGISTRY.Quantity(1, name).to(quantity.unit).magnitude
    assert quantity.value == pytest.approx(known, rel=1e-6, abs=0)
