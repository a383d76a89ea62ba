import json
import pickle
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import bayesda as bd
from bayesda.models.means.exponents import WIDE
from bayesda.results.law.offset import Offset
from bayesda.studies.check.missing import COLUMNS, UNLISTED

G = {"G": "6.6743e-11 m^3/(kg s^2)"}
TIMBER = bd.PowerLaw("volume")


def check(model, data=None, **options):
    return bd.check_dimensions(model, data, random_seed=1, **options)


@pytest.fixture(scope="module")
def trees():
    return check(TIMBER, bd.example("trees"))


@pytest.fixture(scope="module")
def simulations():
    folder = Path(__file__).parents[2] / "benchmarks"
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return SimpleNamespace(**runpy.run_path(str(folder / "dimension_check.py")))


def boxes(exponent=1.0, noise=0.01, rows=60):
    rng = np.random.default_rng(0)
    side, height = rng.uniform(1, 10, (2, rows))
    volume = side**2 * height**exponent * rng.lognormal(0, noise, rows)
    return {"side [m]": side, "height [m]": height, "volume [m^3]": volume}


def test_trees_are_consistent(trees):
    assert (trees.verdict, trees.testable) == ("consistent", 1)
    assert trees.missing.empty and tuple(trees.missing.columns) == COLUMNS
    assert trees.remedy() is None
    assert trees.fit is trees.fits["hard"] and trees.fit.model == TIMBER
    assert trees.gap.loc["length", "mean"] == pytest.approx(3 - 1.98265 - 1.11712, abs=0.015)
    assert trees.comparison.best == "hard"
    assert set(trees.comparison.table.index) == {"hard", "soft", "free"}
    assert str(trees).startswith("Dimension check: consistent")
    assert json.loads(json.dumps(trees.to_dict()))["likelihood_ratio"]["df"] == 1


def test_the_p_value_is_that_of_the_t_test(trees):
    table = bd.example("trees")
    d, h, v = (np.log(table.si(name)) for name in ("diameter", "height", "volume"))
    design = np.column_stack([np.ones(31), d - h, h])
    slopes, (rss,), *_ = np.linalg.lstsq(design, v)
    t = (slopes[2] - 3) / np.sqrt(rss / 28 * np.linalg.inv(design.T @ design)[2, 2])
    statistic, df, p_value = trees.likelihood_ratio
    assert (statistic, df) == (pytest.approx(0.352, abs=5e-4), 1)
    assert p_value == pytest.approx(2 * stats.t.sf(abs(t), 28), rel=1e-6)


def test_the_bayes_factor_agrees_with_the_density_ratio(trees):
    gaps = trees.fits["free"].variables["dimension_gap"][:, 0]
    ratio = stats.gaussian_kde(gaps)(0)[0] / stats.norm.pdf(0, scale=WIDE)
    assert trees.bayes_factor == pytest.approx(ratio, rel=0.08)


def test_units_and_column_order_change_nothing(trees):
    table = bd.example("trees")
    metric = {"height [km]": table.si("height") / 1e3, "diameter [mm]": table.si("diameter") * 1e3}
    other = check(TIMBER, metric | {"volume [L]": table.si("volume") * 1e3})
    assert other.bayes_factor == pytest.approx(trees.bayes_factor, rel=1e-6)
    assert other.likelihood_ratio == pytest.approx(trees.likelihood_ratio, rel=1e-6)


def test_the_blast_lacks_energy_over_density():
    blast = check(bd.PowerLaw("radius", ["time"]), bd.example("trinity"))
    assert blast.verdict == "violated" and not blast.reachable
    assert list(blast.fits) == ["free"] and blast.fit is blast.fits["free"]
    assert blast.bayes_factor is blast.comparison is blast.likelihood_ratio is None
    row = blast.missing.head(3).set_index("dimension").loc["L^5 T^-2"]
    assert row["name"].startswith("energy / density") and row["power"] == 0.2
    assert 6e13 < row["value"] < 7.5e13
    assert blast.missing["dimension"].is_unique
    assert 0.9 < blast.missing["probability"].sum() <= 1


def test_the_size_is_refitted_at_the_exact_exponents():
    table = bd.read(bd.example("trinity"), constants={"rho": "1.25 kg/m^3"})
    row = check(bd.PowerLaw("radius", noise="normal"), table).missing.iloc[0]
    energy = 1.25 * stats.gmean(table.si("radius") ** 5 / table.si("time") ** 2)
    assert (row["name"], row["unit"]) == ("energy", "J")
    assert row["value"] == pytest.approx(energy, rel=0.01)


def test_an_unused_constant_is_pointed_out():
    table = bd.read(bd.example("cars_stopping"), constants={"gravity": "9.81 m/s^2"})
    assert "unused: gravity" in str(check(bd.PowerLaw("distance", ["speed"]), table))


def test_the_moons_lack_g_and_the_advice_mends_them(reference):
    model = bd.PowerLaw("period", ["semi_major_axis", "planet_mass"])
    without = check(model, reference / "moons.csv")
    first = without.missing.iloc[0]
    assert without.verdict == "violated"
    assert (first["name"], first["power"]) == ("gravitational constant", -0.5)
    assert first["factor"] == pytest.approx(2 * np.pi, rel=0.02)
    assert without.remedy(command_line=True) == f'--constant "G={G["G"]}"'

    table = bd.read(reference / "moons.csv", constants=first["constants"])
    mended = check(bd.PowerLaw("period"), table)
    assert (mended.verdict, mended.testable) == ("consistent", 2)
    assert mended.likelihood_ratio.p_value < 1e-6
    assert "exact constraint is rejected" in mended.report(comparison=False)


def test_keyhole_has_two_testable_constraints(reference):
    names = ["etaP", "Vs", "r0", "alpha", "rho", "cp", "Tl_minus_T0"]
    result = check(bd.PowerLaw("e", names, noise="normal"), reference / "keyhole.csv")
    assert result.testable == result.likelihood_ratio.df == 2


@pytest.mark.parametrize("model", [bd.PowerLaw("speed"), bd.AdditivePowerLaw("speed")])
def test_waves_are_untestable(model):
    waves = check(model, bd.example("waves"))
    assert (waves.verdict, waves.testable) == ("untestable", 0)
    assert waves.bayes_factor is waves.likelihood_ratio is None
    assert "Bayes" not in str(waves) and waves.to_dict()["bayes_factor"] is None


def test_dimensionless_columns_are_untestable():
    result = check(bd.PowerLaw("y"), {"x": [1, 2, 3, 4, 5], "y": [2, 4.1, 5.9, 8.2, 9.9]})
    assert result.verdict == "untestable" and result.gap.empty
    assert "dimensionless" in result.finding()


def test_each_term_of_a_sum_gets_its_own_missing_quantity():
    model = bd.AdditivePowerLaw("speed", ["wavelength"], power=2)
    first = check(model, bd.example("waves", noise=0.05)).missing.groupby("term").first()
    assert first["dimension"].tolist() == ["L^3 T^-2", "L T^-2"]
    assert first["value"].tolist() == pytest.approx(
        [2 * np.pi * 0.074 / 1025, 9.8 / (2 * np.pi)], rel=0.06
    )


@pytest.mark.parametrize(
    ("data", "options", "verdict"),
    [
        (boxes(1.02, noise=1e-4), {}, "consistent"),
        (boxes(1.02, noise=1e-4), {"tolerance": 0.005}, "violated"),
        (boxes(1.3), {}, "violated"),
        (boxes(1.3), {"tolerance": {"length": 0.4}}, "consistent"),
        (boxes(noise=1.0, rows=8), {}, "inconclusive"),
        (boxes(noise=0.0), {}, "consistent"),
        (boxes(2.0, noise=0.0), {}, "violated"),
        (boxes(), {"fixed": {"side": 2}}, "consistent"),
        (boxes(2.0), {"fixed": {"side": 2}}, "violated"),
        (boxes(), {"fixed": {"side": 2, "height": 1}}, "untestable"),
        (boxes(), {"fixed": {"side": 2, "height": 2}}, "violated"),
        (boxes(), {"noise_scale": "boxcox", "noise": "normal"}, "consistent"),
        (boxes(2.0), {"noise_scale": "linear", "noise": "normal"}, "violated"),
        (
            boxes(2.0),
            {"constraint": "soft", "priors": {"lambda_constrained": ("Normal", {"mu": 3})}},
            "violated",
        ),
    ],
)
def test_verdicts(data, options, verdict):
    result = check(bd.PowerLaw("volume", **options), data)
    assert result.verdict == verdict
    assert result.missing.empty == (verdict != "violated")
    assert result.report(comparison=False).startswith(f"Dimension check: {verdict}")


def test_a_linear_column_is_no_constraint():
    data = boxes() | {"tilt": np.linspace(-1, 1, 60)}
    data["volume [m^3]"] = data["volume [m^3]"] * np.exp(2 * data["tilt"])
    result = check(bd.PowerLaw("volume", linear=["tilt"]), data)
    assert (result.verdict, result.testable) == ("consistent", 1)
    assert result.offset[1] < 0.01


def test_an_unknown_dimension_is_reported_as_it_is():
    data = boxes()
    data["volume [USD]"] = data.pop("volume [m^3]")
    first = check(TIMBER, bd.read(data, dimensions=["USD"])).missing.iloc[0]
    assert (first["name"], first["dimension"]) == (UNLISTED, "L^-3 USD")


def test_candidates_that_differ_by_a_constant_are_tied():
    table = bd.read(boxes(2.0), constants={"age": "3 s"})
    ties = check(TIMBER, table).missing.set_index("dimension")["tie"]
    assert ties["L"] == ties["L T^-1"]


def test_the_ellipsoid_test_matches_geometry():
    draws = np.random.default_rng(0).standard_normal((40_000, 2)) * [0.1, 1e-6]
    edge = 0.05 + 0.1 * np.sqrt(stats.chi2.ppf(0.99, 2))
    ball = 0.05 * np.eye(2)
    for centre, missed in [((0.97 * edge, 0), False), ((1.03 * edge, 0), True), ((0, 0.051), True)]:
        assert Offset(draws + centre).misses(ball, 0.01) == missed


def test_shared_errors_raise_no_alarm(simulations):
    runs = [simulations.drag(rng, "six groups") for rng in np.random.default_rng(0).spawn(12)]
    grouped = [check(model, data) for model, data in runs]
    naive = [check(bd.PowerLaw("F", noise="normal", independent=True), data) for _, data in runs]
    assert not any(result.verdict == "violated" for result in grouped)
    assert min(result.likelihood_ratio.p_value for result in grouped) > 0.001
    assert sum(result.likelihood_ratio.p_value < 0.01 for result in naive) >= 6


@pytest.mark.parametrize(
    ("kind", "testable"), [("two terms", 6), ("mixture", 6), ("errors in speed", 3)]
)
def test_other_models(simulations, kind, testable):
    sound, broken = (check(*simulations.drag(np.random.default_rng(0), kind, g)) for g in (0, 0.5))
    assert sound.verdict != "violated" and broken.verdict == "violated"
    assert sound.testable == sound.likelihood_ratio.df == testable
    assert broken.likelihood_ratio.p_value < 0.001 < sound.likelihood_ratio.p_value
    assert "likelihood ratio" in str(broken)


def test_curvature_in_a_pi_group_is_no_violation(simulations):
    result = check(*simulations.drag(np.random.default_rng(0), "two terms, fitted with one"))
    assert result.shape.curved and result.verdict != "violated"


def test_complete_tables_raise_few_alarms(simulations):
    rng = np.random.default_rng(0)
    designs = list(simulations.DESIGNS.values())
    checks = [simulations.check_complete(rng, **d) for d in designs[:3] * 8 + designs[3:] * 3]
    assert sum(result.verdict == "violated" for result in checks) <= 1
    p_values = [result.likelihood_ratio.p_value for result in checks]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_hidden_quantities_are_found(simulations):
    rng = np.random.default_rng(0)
    runs = np.array([simulations.check_hidden(rng, reachable=i % 2) for i in range(20)])
    assert runs[:, 0].mean() >= 0.9
    assert np.mean(runs[:, 1] <= 3) >= 0.85


def test_depth_gets_no_spurious_effect(simulations):
    rng = np.random.default_rng(0)
    law, ratios = np.mean([simulations.depth_covers_zero(rng, (0.001, 0.01)) for _ in range(40)], 0)
    assert law >= 0.85 and ratios == 0


def test_a_fit_is_not_made_twice():
    made = bd.fit(TIMBER, bd.example("trees"), random_seed=0)
    result = check(made)
    assert result.fit is made and result.verdict == "consistent"
    assert result.fits["soft"] is result.fits["soft"]


def test_a_check_survives_pickling(trees):
    assert pickle.loads(pickle.dumps(trees)).to_dict() == trees.to_dict()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((bd.Correlation("volume", "side^3"), boxes()), {}, "no dimensional constraint"),
        ((boxes(), TIMBER), {}, "model comes first"),
        ((TIMBER,), {}, "a model and its data"),
        ((TIMBER, boxes()), {"draws": 10}, "too few"),
        ((TIMBER, boxes()), {"executor": 4}, "Executor"),
        ((bd.PowerLaw("volume", tolerance={"mass": 1}), boxes()), {}, "does not match"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(bd.BayesdaError, match=message):
        check(*arguments, **options)


def test_a_typo_in_a_predictor_does_not_reject_the_exact_constraint():
    data = boxes(noise=0.05)
    data["side [m]"][0] *= 1000
    result = check(TIMBER, data)
    text = " ".join(result.report(comparison=False).split())
    assert result.verdict == "consistent"
    assert result.likelihood_ratio.p_value < 0.01
    assert "outliers sway" in text
    assert "is rejected" not in text


def test_a_violation_names_the_columns_that_have_no_unit():
    data = boxes()
    data["height"] = data.pop("height [m]")
    assert "having no unit: height." in check(TIMBER, data).report(comparison=False)


def test_a_large_gap_gets_no_far_fetched_name():
    rng = np.random.default_rng(0)
    speed, chord = rng.uniform(10, 80, 90), rng.uniform(0.05, 0.3, 90)
    power = 1e4 * speed**5 * chord * rng.lognormal(0, 0.15, 90)
    data = {"U [m/s]": speed, "c [m]": chord, "ratio": power}
    check = bd.check_dimensions(bd.PowerLaw("ratio"), data, random_seed=1)
    assert "not identified" in check.finding()
