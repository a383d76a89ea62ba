import numpy as np
import pytest

import bayesda as bd

pytestmark = pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
FLOW = ["D", "U", "rho", "mu"]


def pipes(seed, rows=150, size=1.0):
    """Laminar flow below Re 2,300, and Blasius's law above."""
    rng = np.random.default_rng(seed)
    D, U, rho, mu = np.exp(rng.uniform(-1.2, 1.2, (4, rows))) * [[0.02], [0.3], [900], [2e-3]]
    Re = rho * U * D / mu
    cf = np.where(Re < 2300, 8 / Re, 0.04 * Re**-0.25) * rng.lognormal(0, 0.03, rows)
    columns = {"D [m]": D * size, "U [m/s]": U / size, "rho [kg/m3]": rho, "mu [Pa s]": mu}
    return columns | {"tau [Pa]": cf * rho * (U / size) ** 2}


@pytest.mark.parametrize("seed", range(3))
def test_a_switch_finds_each_regime_and_the_transition(seed):
    fit = bd.fit(bd.PowerLawMixture("tau", switch=True), pipes(seed), random_seed=seed)
    transition, table = bd.crossovers(fit).iloc[0], fit.summary().parameters
    assert transition["predictor"] == "Re" and transition["lower"] < 2300 < transition["upper"]
    powers = table.loc[["power of Re[0]", "power of Re[1]"]]
    assert (abs(powers["mean"] - [-1, -0.25]) < 4 * powers["sd"]).all() and fit.converged
    new = pipes(99, size=10.0)
    assert np.median(abs(fit.predict(new)["median"] / new["tau [Pa]"] - 1)) < 0.03
    laminar = new["rho [kg/m3]"] * new["U [m/s]"] * new["D [m]"] / new["mu [Pa s]"] < 2300
    assert np.mean((bd.term_shares(fit, new)[0] > 0.5) == laminar) > 0.95


def test_a_switch_needs_a_group_that_varies():
    data = {
        "L [m]": [1, 2, 3, 4, 5, 6],
        "g [m/s2]": [9, 8, 7, 9, 8, 7],
        "T [s]": [2, 3, 4, 4, 5, 6],
    }
    with pytest.raises(bd.BayesdaError, match="No Pi group varies"):
        bd.fit(bd.PowerLawMixture("T", switch=True), data)


def test_the_law_in_pi_groups_is_the_law():
    data = bd.read(pipes(0, 400), where="rho * U * D / mu > 2300")
    fit = bd.fit(bd.PowerLaw("tau"), data, random_seed=0)
    (line,) = [
        line for line in str(fit).splitlines() if line.startswith("  cf = ") and "Re^" in line
    ]
    derive = {"Re": "rho * U * D / mu", "written": f"({line.partition('=')[2]}) * rho * U^2"}
    written = bd.read(data, derive=derive).si("written")
    np.testing.assert_allclose(written, fit.predict(data)["median"], rtol=0.003)


@pytest.mark.parametrize(
    ("file", "model"),
    [
        ("pipes", bd.PowerLaw("cf", ["Re"])),
        ("pipes", bd.PowerLaw("tau", FLOW)),
        ("nikuradse", bd.PowerLaw("f")),
    ],
)
def test_a_bend_leads_the_summary_and_makes_no_outliers(reference, file, model):
    fit = bd.fit(model, reference / f"{file}.csv", random_seed=0)
    assert str(fit).startswith("WARNING: The data bend") and fit.outliers().empty
    assert not fit.settled.blunders
    assert file != "pipes" or ": 10.4 to" in str(fit)


def test_a_typo_in_bent_data_is_still_named():
    data = pipes(0)
    data["tau [Pa]"][7] *= 1000
    assert list(bd.fit(bd.PowerLaw("tau"), data, random_seed=0).outliers().index) == [7]


@pytest.mark.parametrize("kind", ["normal", "heavy", "typos"])
def test_straight_laws_seldom_seem_bent(kind):
    alarms = 0
    for rng in np.random.default_rng(0).spawn(60):
        x, errors = (
            rng.uniform(1, 20, (2, 60)),
            0.05 * rng.standard_t(3 if kind == "heavy" else 1e6, 60),
        )
        errors[:2] += 2.3 if kind == "typos" else 0
        data = {"a": x[0], "b": x[1], "y": x[0] / x[1] * np.exp(errors)}
        alarms += bd.PowerLaw("y", noise="normal").prepare(data).bend.curved
    assert alarms <= 2


def test_the_check_allows_for_a_curve_and_still_sees_a_gap():
    for seed in range(4):
        data = pipes(seed)
        check = bd.check_dimensions(bd.PowerLaw("tau"), data, random_seed=seed)
        assert check.verdict == "consistent" and check.bayes_factor > 1
        data["tau [Pa]"] *= data["D [m]"] ** 0.5
        check = bd.check_dimensions(bd.PowerLaw("tau"), data, random_seed=seed)
        assert check.verdict == "violated" and check.bayes_factor < 1


def test_measured_pipes_obey_their_units(reference):
    for seed in range(3):
        check = bd.check_dimensions(
            bd.PowerLaw("tau", FLOW), reference / "pipes.csv", random_seed=seed
        )
        assert check.verdict == "consistent" and check.bayes_factor > 1


def test_a_vague_gap_gets_no_name(reference):
    model = bd.PowerLaw("SPL", linear=["angle"])
    check = bd.check_dimensions(model, reference / "airfoil.csv", random_seed=0)
    assert "not identified" in check.finding() and "of size" not in str(check)
    assert "per deg" in check.fit.summary().parameters.loc["slope[angle]", "remark"]
    assert "SPL [dB]: 103 to 141" in str(check.fit)


def test_the_blasts_candidates_follow_the_measured_exponent():
    check = bd.check_dimensions(bd.PowerLaw("radius"), bd.example("trinity"), random_seed=1)
    chances = check.missing.set_index("dimension")["probability"]
    assert chances.idxmax() == "L^5 T^-2" and chances["L^5 T^-2"] > 5 * chances["L^3 T^-1"]


@pytest.mark.parametrize("constraint", ["hard", "free"])
def test_a_written_switch_picks_its_regime(constraint):
    rng = np.random.default_rng(0)
    D, U = rng.lognormal(0, 0.7, (2, 60))
    reynolds = D / 100 * U * 0.3048 / 1e-6
    truth = D / 100 / (U * 0.3048) * np.where(reynolds < 3000, 3000 / reynolds, 4)
    columns = {"D [cm]": D, "U [ft/s]": U, "t [ms]": 1e3 * truth * rng.lognormal(0, 0.01, 60)}
    data = bd.read(columns, constants={"nu": "1 cSt"})
    model = bd.PowerLawMixture("t", switch=True, constraint=constraint)
    values = {"np": np, "D": D, "U": U, "nu": 1.0}
    exec(code := bd.fit(model, data, random_seed=0).equation(format="python"), values)
    assert code.startswith("t = np.where(")
    np.testing.assert_allclose(values["t"], 1e3 * truth, rtol=0.03)


def test_a_bend_in_a_ratio_is_found_among_many_like_quantities():
    def is_bent(seed, height):
        rng = np.random.default_rng(seed)
        logs = rng.uniform(0, 3, (200, 8))
        log_y = logs.mean(axis=1) + height * np.sin(1.5 * (logs[:, 2] - logs[:, 5]))
        data = {f"x{i} [m]": np.exp(x) for i, x in enumerate(logs.T)}
        data["y [m]"] = np.exp(log_y + rng.normal(0, 0.1, 200))
        return bd.fit(bd.PowerLaw("y"), data, random_seed=seed).problem.bend.curved

    with pytest.warns(bd.BayesdaWarning, match="bend away"):
        assert all(is_bent(seed, 0.5) for seed in range(3))
    assert not any(is_bent(seed, 0.0) for seed in range(3))
