"""Simulation-based calibration of each model and sampler. Give words to run only matching cases.

Parameters are drawn from the prior and data from the model, with the centres and scales frozen at
those of a template table. If the sampler is right, each true value's rank among its posterior
draws is uniform. A data set with any value out of the Box-Cox range is drawn again, parameters
included, which is what the classical likelihood assumes.
"""

import sys
from dataclasses import replace

import numpy as np
import pymc as pm
from common import print_table, quiet
from scipy import stats

import bayesda as bd
from bayesda.graph.arrays import cut
from bayesda.graph.predictive import Chance
from bayesda.graph.target import Target
from bayesda.models.distribution.catalogue import BUILT_IN
from bayesda.models.distribution.problem import at_points
from bayesda.results.fitting import fit_problem


def normal(mu, sigma):
    return {"dist": "Normal", "mu": mu, "sigma": sigma}


def cases():
    """Yield (name, model, template, sampler, simulations).

    Where the default priors would mostly simulate pure noise, or terms that the data cannot see,
    the case narrows them.
    """
    rng, trees = np.random.default_rng(0), bd.example("trees")
    x = np.geomspace(0.1, 10, 60)
    curve = {"x": x, "y": (x + 1 / x) * np.exp(rng.normal(0, 0.1, 60)), "rig": np.arange(60) % 6}
    small = {"sigma": {"dist": "LogNormal", "mu": -2.5, "sigma": 0.3}}
    tame = {"intercept": normal(0, 0.3), "lambda_free": normal(0, 1)}
    law = bd.PowerLaw("volume", noise="normal")
    for constraint in ("hard", "soft", "free"):
        yield f"PowerLaw, {constraint}", replace(law, constraint=constraint), trees, "exact", 1000
    yield "PowerLaw, soft", replace(law, constraint="soft"), trees, "population", 300
    yield "PowerLaw, soft", replace(law, constraint="soft"), trees, "nuts", 200
    yield "PowerLaw, Laplace", replace(law, noise="laplace"), trees, "population", 300
    yield "PowerLaw, Student-t", replace(law, noise="student"), trees, "population", 300
    yield "PowerLaw, blunders", replace(law, blunders=True, priors=small), trees, "population", 300
    for scale in ("linear", "boxcox"):
        model = replace(law, noise_scale=scale, priors=tame | small)
        yield f"PowerLaw, {scale} scale", model, trees, "population", 300
    grouped = bd.PowerLaw("y", ["x"], noise="normal", group="rig")
    yield "PowerLaw, groups", grouped, curve, "exact", 400
    yield "PowerLaw, groups", replace(grouped, noise="laplace"), curve, "population", 150
    pairs, student = curve | {"rig": np.arange(60) % 30}, replace(grouped, noise="student")
    plain = {"noise_scale": "log", "group_exponents": False, "independent": True}
    yield "PowerLaw, 30 groups, Student-t", replace(student, **plain), pairs, "brief", 100
    bars = bd.PowerLaw("y", ["x"], noise="normal", errors={"x": "30%", "y": "5%"}, priors=tame)
    yield "PowerLaw, error bars", bars, curve, "population", 250
    priors = small | {"lambda_free": normal(0, 1.5)}
    yield (
        "AdditivePowerLaw",
        bd.AdditivePowerLaw("y", ["x"], priors=priors),
        curve,
        "population",
        150,
    )
    yield "PowerLawMixture", bd.PowerLawMixture("y", ["x"], priors=small), curve, "population", 150
    switch = bd.PowerLawMixture("y", ["x"], switch=True, priors=small)
    yield "PowerLawMixture, switch", switch, curve, "population", 150
    curved = bd.PowerLaw(
        "y", ["x"], noise="normal", noise_scale="log", independent=True, curve=True
    )
    yield "PowerLaw, curve", curved, curve, "exact", 400
    yield "PowerLaw, curve", replace(curved, noise="student", priors=small), curve, "brief", 100
    cars = bd.example("cars_stopping")
    yield "BoxCox", bd.BoxCox("distance ~ speed"), cars, "exact", 500
    yield "BoxCox, Laplace", bd.BoxCox("distance ~ speed", noise="laplace"), cars, "population", 200
    # These take their support from the data, which frozen inputs cannot follow.
    bounded = {"pareto", "polynomial", "generalised_pareto", "exponential_tail"}
    for family in sorted(BUILT_IN.keys() - bounded):
        others = {"fraction": curve["y"] / 20, "counts": np.round(3 * curve["y"] - 5).clip(0)}
        template = {"y": others.get(BUILT_IN[family].support, curve["y"])}
        model = bd.Distribution("y", family, rounding=None)
        yield f"Distribution, {family}", model, template, "population", 300


def simulate_distribution(problem, truth, rng):
    """Invert the survival function by bisection: predictions are tabulated only near the data."""
    target, template = Target(problem), problem.rows["y"]
    wanted = -rng.exponential(size=len(template))
    low, high = np.full((2, len(template)), [[-30.0], [30.0]])
    scale = np.exp if problem.positive else np.sinh
    for _ in range(55):
        middle = (low + high) / 2
        beyond = target.outputs(truth, at_points(scale(middle)))["logsf"][0] < wanted
        low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    # The sampler starts from the frozen statistics, so keep to data that resemble them.
    y = scale(middle)
    spreads = [stats.iqr(np.log(v) if problem.positive else v) for v in (y, template)]
    near = np.abs(middle).max() < 29 and 1 / 4 < spreads[0] / spreads[1] < 4
    if problem.family.support == "counts":
        y = np.abs(np.round(y))
    else:
        near = near and len(np.unique(y)) == len(y)
    near = near and (problem.family.support != "fraction" or y.max() < 1 - 1e-9)
    return replace(problem.table, columns={**problem.table.columns, "y": y}) if near else None


def simulate(problem, truth, rng):
    """Return a table drawn from the model, or None if it is out of range or overflows."""
    if isinstance(problem.spec, bd.Distribution):
        return simulate_distribution(problem, truth, rng)
    table, rows, columns = problem.table, dict(problem.rows), {}
    if "feature_error_0" in rows:  # Draw the latent values that the model integrates out.
        latent = rng.normal(truth["population_trend_0"][0], truth["population_sigma_0"], len(table))
        columns["x"] = np.exp(
            problem.inputs["centre"] + rng.normal(latent, rows["feature_error_0"])
        )
        rows |= {
            "features": latent[:, None],
            "feature_0": latent,
            "recorded_0": latent,
            "feature_error_0": 0 * latent,
        }
    made = problem.predictive(Target(problem).outputs(truth, rows), Chance(rng, (1, len(table))))
    y = made.draws[0]
    if np.any(made.lost) or not np.all((np.abs(y) < 1e100) & (np.abs(y) > 1e-100)):
        return None
    if isinstance(problem.spec, bd.BoxCox) and problem.spec.noise != "normal":
        logs = np.log(y / problem.inputs["size"])
        if abs(logs.mean()) > logs.std():  # A real fit divides by its own geometric mean.
            return None
    columns[problem.response] = table.units[problem.response].from_si(y)
    return replace(table, columns={**table.columns, **columns})


def calibrate(name, model, template, sampler, simulations):
    # The template's smooth rows must not settle a weight for the simulated ones.
    rng, problem = np.random.default_rng(0), replace(model, independent=True).prepare(template)
    free = problem.build().free_RVs
    drawn = pm.draw(free, draws=40 * simulations, random_seed=0, mode="FAST_COMPILE")
    prior = {variable.name: values for variable, values in zip(free, drawn, strict=True)}
    ranks, converged = [], []
    for i in range(40 * simulations):
        truth = cut(prior, slice(i, i + 1))
        if (table := simulate(problem, truth, rng)) is None:
            continue
        inputs = dict(problem.inputs)
        if "group_coordinates" in truth:  # Their scale is no part of the prior.
            inputs["group_standard_error"] = problem.spec.bind(table).inputs["group_standard_error"]
            truth["group_effect"] = Target(problem).derived(truth)["group_effect"]
            del truth["group_coordinates"]
        fit = fit_problem(problem.spec.bind(table, inputs), rng, sampler=sampler)
        ranks.append(np.hstack([np.mean(fit.variables[k] < truth[k], axis=0) for k in truth]))
        converged.append(fit.converged)
        if len(ranks) == simulations:
            break
    ranks = np.array(ranks)
    # The smallest p-value among the parameters, times their number.
    uniform = min(stats.kstest(column, "uniform").pvalue for column in ranks.T) * ranks.shape[1]
    inside = np.mean((ranks > 0.025) & (ranks < 0.975), axis=1)
    coverage = f"{inside.mean():.1%} ± {inside.std() / np.sqrt(len(inside)):.1%}"
    return name, sampler, len(ranks), f"{np.mean(converged):.0%}", min(uniform, 1.0), coverage


if __name__ == "__main__":
    quiet()
    wanted = [c for c in cases() if all(word in f"{c[0]} {c[3]}" for word in sys.argv[1:])]
    header = ["Model", "Sampler", "Simulations", "Converged", "p, uniform ranks", "95% coverage"]
    print_table(header, (calibrate(*case) for case in wanted))
