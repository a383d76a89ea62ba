from fractions import Fraction

import numpy as np
import pytest

import bayesda as bd


def laws(model, data, **options):
    return bd.simple_exponents(bd.fit(model, data, random_seed=1), **options)


def power_law(exponents, noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, (len(exponents), 60))
    y = np.exp(exponents @ np.log(x)) * rng.lognormal(0, noise, 60)
    return {f"x{i}": column for i, column in enumerate(x)} | {"y": y}


@pytest.mark.parametrize("constraint", ["hard", "soft", "free"])
def test_a_tree_is_a_cone(constraint):
    table = laws(bd.PowerLaw("volume", constraint=constraint), bd.example("trees"))
    assert table.iloc[0][["diameter", "height"]].tolist() == [2, 1]
    assert table.index[-1] == "none of these"
    assert table["probability"].sum() == pytest.approx(1)
    assert "diameter^2 height" in table.attrs["finding"]


def test_probabilities_agree_with_the_evidence_of_pinned_fits():
    trees = bd.example("trees")

    def evidence(fixed=None):
        return bd.fit(bd.PowerLaw("volume", fixed=fixed), trees, random_seed=0).log_evidence

    pairs = [(d, 3 - d) for d in {Fraction(p, q) for q in (1, 2, 3, 4) for p in range(-24, 25)}]
    weights = {
        float(d): float(1 / (d.denominator**4 * (1 + abs(d)) * (1 + abs(h))))
        for d, h in pairs
        if max(abs(d), abs(h)) <= 6
    }
    odds = {
        d: weights[d] / sum(weights.values()) * np.exp(evidence({"diameter": d}) - evidence())
        for d in (1.75, 2.0, 2.25)
    }
    table = laws(bd.PowerLaw("volume"), trees, max_denominator=4)
    assert table["probability"].iloc[0] == pytest.approx(
        odds[2] / (1 + sum(odds.values())), abs=0.015
    )


@pytest.mark.parametrize("noise", [0.02, 0.0])
def test_many_exponents(noise):
    exponents = np.array([0.5, -1, 2 / 3, 0, 3, -1.5])
    first = laws(bd.PowerLaw("y"), power_law(exponents, noise)).iloc[0]
    assert first.iloc[:-1].tolist() == pytest.approx(exponents)
    assert first["probability"] > 0.95


def test_an_odd_exponent_is_not_rounded():
    table = laws(bd.PowerLaw("y"), power_law(np.array([0.87]), 0.01))
    assert table.loc["none of these", "probability"] > 0.999
    assert "rule out" in table.attrs["finding"]


def test_the_terms_of_the_wave_law():
    first = laws(bd.AdditivePowerLaw("speed", power=2), bd.example("waves", noise=0.05)).iloc[0]
    assert first.iloc[:-1].tolist() == [-0.5, 0, -0.5, 0.5, 0.5, 0.5, 0, 0]


def test_exponents_that_the_units_fix_are_certain():
    table = laws(bd.PowerLaw("volume", fixed={"diameter": 2}), bd.example("trees"))
    assert table["probability"].tolist() == [1, 0]
    assert "no say" in table.attrs["finding"]


def test_priors_on_exponents_are_left_out():
    priors = {"exponent[height]": {"dist": "Normal", "mu": 1, "sigma": 0.1}}
    own, plain = (
        laws(bd.PowerLaw("volume", priors=p), bd.example("trees")) for p in (priors, None)
    )
    assert own["probability"].iloc[0] == pytest.approx(plain["probability"].iloc[0], abs=0.02)
    assert "left out" in own.attrs["finding"]


def test_a_model_is_not_a_fit():
    with pytest.raises(bd.BayesdaError, match="needs a fit"):
        bd.simple_exponents(bd.PowerLaw("volume"))
