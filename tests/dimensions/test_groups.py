import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesda as bd
from bayesda.data.dimension import Dimension
from bayesda.data.units import parse_unit
from bayesda.dimensions import named_groups

DRAG = ["F [N]", "rho [kg/m3]", "v [m/s]", "D [m]", "mu [Pa s]"]


def groups_of(headers, **options):
    table = bd.read(dict.fromkeys(headers, 2.0))
    return bd.pi_groups(table, options.pop("response", table.numeric[0]), **options)


@settings(max_examples=20)
@given(st.permutations(DRAG))
def test_drag_in_any_order(headers):
    force, reynolds = groups_of(headers, response="F")
    assert force.exponents == {"F": 1, "rho": -1, "v": -2, "D": -2}
    assert (str(reynolds), reynolds.name) == ("rho v D / mu", "Reynolds number")


def test_a_chosen_basis():
    force, reynolds = groups_of(DRAG, basis=["mu", "v", "D"])
    assert force.exponents == {"F": 1, "mu": -1, "v": -1, "D": -1}
    assert reynolds.name == "Reynolds number"
    assert groups_of(DRAG, basis=["rho", "v", "D"])[1].name == "Reynolds number"
    for basis in (["v", "D"], ["F", "v", "D"], ["v", "v", "D"]):
        with pytest.raises(bd.BayesdaError, match="basis must"):
            groups_of(DRAG, basis=basis)


def test_fractional_powers():
    [group] = groups_of(["tau [Pa]", "K [Pa s^0.7]", "rate [1/s]"])
    assert group.exponents == {"tau": 1, "K": -1, "rate": Fraction(-7, 10)}
    assert str(group) == "tau / (K rate^(7/10))"


def test_rank_can_be_less_than_the_number_of_dimensions():
    groups = groups_of(["deflection [m]", "F [N]", "E [Pa]", "L [m]"])
    assert (groups.rank, list(map(str, groups))) == (2, ["deflection / L", "F / (E L^2)"])


def test_dimensionless_columns_are_their_own_groups():
    groups = groups_of(["Nu", "Re", "Pr"])
    assert (groups.rank, sorted(map(str, groups))) == (0, ["Nu", "Pr", "Re"])


def test_a_missing_dimension_is_named():
    with pytest.raises(bd.BayesdaError, match="no predictor carries mass"):
        groups_of(["F [N]", "v [m/s]", "D [m]", "nu [m2/s]"])


def test_familiar_groups():
    heat = groups_of(["h [W/m2K]", *DRAG[1:], "k [W/mK]", "cp [J/kgK]", "L [m]"])
    assert [g.name for g in heat] == ["Nusselt number", "Reynolds number", "Prandtl number", None]
    assert set(heat[3].exponents) == {"L", "D"}
    waves = bd.pi_groups(bd.example("waves"), "speed")
    assert [group.name for group in waves] == ["Froude number", "Bond number"]
    assert groups_of(["y", "v [m/s]", "L [m]", "alpha [m2/s]"])[1].name == "Péclet number"
    assert groups_of(["y", "v [m/s]", "L [m]", "q [m2/s]"])[1].name is None


def test_every_familiar_group_is_dimensionless():
    roles = {role: parse_unit(unit).dimension for role, (unit, _) in named_groups._ROLES.items()}
    for title, formula in named_groups._GROUPS:
        terms = (term.partition("^") for term in formula.split())
        powers = (roles[role] ** Fraction(power or 1) for role, _, power in terms)
        assert not math.prod(powers, start=Dimension()), title


def test_values_do_not_depend_on_units():
    source = {"F [kN]": -0.002, "rho [g/cm3]": 1, "v [km/h]": 3.6, "D [mm]": 100, "mu [cP]": 1}
    values = [group.values(source)[0] for group in bd.pi_groups(source, "F")]
    np.testing.assert_allclose(values, [-0.2, 1e5])


@settings(max_examples=40)
@given(st.lists(st.tuples(*[st.integers(-2, 2)] * 3), min_size=1, max_size=7))
def test_groups_are_dimensionless_independent_and_complete(rows):
    powers = np.array([np.sum(rows, axis=0), *rows])
    groups = groups_of([f"x{i} [m^{a} kg^{b} s^{c}]" for i, (a, b, c) in enumerate(powers)])
    found = np.array([[g.exponents.get(f"x{i}", 0) for i in range(len(powers))] for g in groups])
    assert not (found @ powers.astype(object)).any()
    expected = len(powers) - np.linalg.matrix_rank(powers)
    assert len(groups) == np.linalg.matrix_rank(found.astype(float)) == expected
    assert found[:, 0].tolist() == [1] + [0] * (expected - 1)


@pytest.mark.parametrize(
    "fluid",
    [["nu [m2/s]", "alpha [m2/s]"], ["rho [kg/m3]", "mu [Pa s]", "cp [J/kgK]"]],
)
def test_free_convection_is_written_in_the_rayleigh_number(fluid):
    headers = ["h [W/m2K]", "L [m]", "k [W/mK]", "g [m/s2]", "beta [1/K]", "dT [K]", *fluid]
    symbols = groups_of(headers).symbols
    assert symbols[:3] == ("Nu", "Ra", "Pr") and "Gr" not in symbols


def test_exponents_become_powers_of_the_groups():
    """Dittus and Boelter's Nu = C Re^0.8 Pr^n, for two draws of n."""
    groups, n = groups_of(["h [W/m2K]", *DRAG[1:], "k [W/mK]", "cp [J/kgK]"]), np.array([0.3, 0.4])
    exponents = {"rho": 0.8, "v": 0.8, "D": -0.2, "mu": n - 0.8, "k": 1 - n, "cp": n}
    assert groups.symbols == ("Nu", "Re", "Pr")
    np.testing.assert_allclose(groups.powers(exponents), [[0.8, 0.3], [0.8, 0.4]])
    with pytest.raises(bd.BayesdaError, match="miss the units"):
        groups.powers(exponents | {"v": 1})
    pendulum = groups_of(["T [s]", "L [m]", "g [m/s2]"])
    assert pendulum.powers({"L": 0.5, "g": -0.5}).shape == (0,)


def test_a_symbol_is_never_that_of_another_column():
    assert sorted(groups_of([*DRAG, "Re"]).symbols) == ["CF", "Pi1", "Re"]
