import arviz as az
import numpy as np
import pytest

import bayesda as bd
from bayesda.graph import target


@pytest.fixture(scope="module")
def path():
    return bd.sensitivity(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)


@pytest.mark.parametrize(
    ("end", "constraint", "exponents"),
    [(0, "hard", [1.9907, 1.0093]), (-1, "free", [1.9827, 1.117])],
)
def test_the_path_runs_from_hard_to_free(path, end, constraint, exponents):
    fit = bd.fit(bd.PowerLaw("volume", constraint=constraint), bd.example("trees"), random_seed=2)
    point = path.isel(tolerance=end)
    assert path.sizes["tolerance"] == 25 and path["converged"].all()
    assert point["exponent"].values == pytest.approx(exponents, abs=0.015)
    assert point["log_evidence"] == pytest.approx(fit.log_evidence, abs=0.01)
    assert point["elpd_loo"] == pytest.approx(fit.loo().elpd, abs=0.2)
    assert point["elpd_loo_se"] == pytest.approx(fit.loo().se, rel=0.05)


def test_the_gap_follows_the_normal_update(path):
    spread = path["dimension_gap_sd"].sel(dimension="length")
    expected = (path["tolerance"] ** -2 + spread[-1].item() ** -2) ** -0.5
    assert spread.values == pytest.approx(expected.values, rel=0.07)
    assert "no exponent moves" in path.attrs["finding"]
    assert "height (sd" in path.attrs["finding"]


def test_the_finding_names_what_moves():
    rng = np.random.default_rng(0)
    side = rng.uniform(1, 10, 40)
    data = {"side [m]": side, "area [m^2]": side**2.5 * rng.lognormal(0, 0.02, 40)}
    path = bd.sensitivity(bd.PowerLaw("area"), data, tolerances=[3, 1e-4, 0.5], random_seed=0)
    assert path["tolerance"].values.tolist() == [1e-4, 0.5, 3]
    assert "side (2.00 to 2.50) moves" in path.attrs["finding"]
    assert "LOO prefers tolerances from 0.5 to 3" in path.attrs["finding"]
    assert "evidence peaks at 0.5" in path.attrs["finding"]


def test_a_sum_has_a_path_for_each_term():
    model, waves = bd.AdditivePowerLaw("speed", power=2), bd.example("waves", noise=0.05)
    path = bd.sensitivity(model, waves, tolerances=[0.01, 3], random_seed=0)
    slopes = path["exponent"].sel(predictor="wavelength").transpose("tolerance", "term")
    assert slopes.values == pytest.approx(np.array([[-0.5, 0.5]] * 2), abs=0.05)
    assert "cannot test the constraint" in path.attrs["finding"]


def test_new_tolerances_build_no_graph(path, monkeypatch):
    monkeypatch.setattr(target, "Graph", None)
    again = bd.sensitivity(bd.PowerLaw("volume"), bd.example("trees"), tolerances=[0.123])
    assert again["exponent"].shape == (1, 2)


def test_power_scaling_sees_a_tight_prior():
    scores = {}
    for tolerance in (0.05, 3):
        model = bd.PowerLaw("volume", constraint="soft", tolerance=tolerance)
        idata = bd.fit(model, bd.example("trees"), random_seed=0).idata
        scores[tolerance] = az.psense_summary(idata, var_names=["dimension_gap"])["prior"].iloc[0]
    assert scores[0.05] > 0.05 > scores[3]


@pytest.mark.parametrize("tolerances", [[], [0], [np.nan], 0.1, "tight"])
def test_bad_tolerances(tolerances):
    with pytest.raises(bd.BayesdaError, match="tolerance"):
        bd.sensitivity(bd.PowerLaw("volume"), bd.example("trees"), tolerances=tolerances)


def test_a_response_out_of_reach_is_refused():
    with pytest.raises(bd.BayesdaError, match="no constraint to loosen"):
        bd.sensitivity(bd.PowerLaw("radius"), bd.example("trinity"))
