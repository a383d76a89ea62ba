import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayesda as bd


@pytest.fixture(scope="module")
def fit():
    """cf = 0.2 Re^-0.2 (k / D)^0.1, at three values of k / D."""
    rng = np.random.default_rng(0)
    speed, bore = rng.uniform(1, 20, 60), rng.uniform(0.01, 0.1, 60)
    relative = np.tile([1e-3, 1e-2, 5e-2], 20)
    stress = 0.2 * (speed * bore / 1e-6) ** -0.2 * relative**0.1 * 1000 * speed**2
    data = {"U [m/s]": speed, "D [mm]": 1000 * bore, "k [m]": relative * bore}
    data |= {"tau [kPa]": stress / 1000 * rng.lognormal(0, 0.005, 60), "rig": ["a", "$b$"] * 30}
    constants = {"rho": "1000 kg/m^3", "mu": "1 cP"}
    table = bd.read(data | {"hour": np.arange(60.0)}, constants=constants)
    yield bd.fit(bd.PowerLaw("tau", exclude=["hour"]), table, random_seed=0)
    plt.close("all")


def test_a_moody_chart_has_the_true_line_for_each_roughness(fit):
    (other,) = [group for group in bd.pi_groups(fit.data, "tau") if "k" in group.exponents]
    ax = bd.plot_fit(fit, against="Re", colour=other)
    assert "Reynolds" in ax.get_xlabel() and "friction coefficient" in ax.get_ylabel()
    lines = [line.get_data() for line in ax.lines if line.get_linestyle() == "-"]
    for (reynolds, friction), relative in zip(lines, [1e-3, 1e-2, 5e-2], strict=True):
        np.testing.assert_allclose(friction, 0.2 * reynolds**-0.2 * relative**0.1, rtol=0.01)


def test_a_column_keeps_its_unit_and_one_outside_the_fit_gets_marks(fit):
    ax = bd.plot_fit(fit, against="D", colour="rig")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("D [mm]", "tau [kPa]")
    assert r"rig \$b\$" in [text.get_text() for text in ax.get_legend().texts]
    rows, marks = bd.plot_fit(fit, against="hour").lines[:2]
    np.testing.assert_allclose(marks.get_ydata(), rows.get_ydata(), rtol=0.02)
    with pytest.raises(bd.BayesdaError, match="Choose from cf, Re"):
        bd.plot_fit(fit, against="Fr")


def test_residuals_have_a_panel_for_each_group(fit):
    first, second = bd.plot_residuals(fit).axes
    reynolds, score = first.lines[1].get_data()
    np.testing.assert_allclose(reynolds, fit.data["U"] * fit.data["D"] * 1000)
    np.testing.assert_array_equal(score, fit.residuals()["score"])
    assert "k" in second.get_xlabel()
