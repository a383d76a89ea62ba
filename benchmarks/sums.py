"""Accuracy and convergence of sums of power laws. Name a study to run it alone."""

import sys
import warnings

import numpy as np
from common import print_table, quiet, reference
from simulated import random_sum, wave_speed

import bayesda as bd


def waves():
    """Shen and Lin's wave study, over 20 seeds."""
    chosen, covered, converged, errors = [], [], [], {"bayesda": [], "pursuit": []}
    for seed in range(20):
        data, model = (
            bd.example("waves", random_seed=seed),
            bd.AdditivePowerLaw("speed", power="infer"),
        )
        chosen.append(bd.compare_terms(bd.AdditivePowerLaw("speed"), data, random_seed=seed).best)
        fit = bd.fit(model, data, random_seed=seed)
        low, high = np.quantile(fit.variables["exponent"][:, :, 0], [0.025, 0.975], axis=0)
        covered.append((low < [-0.5, 0.5]) & (high > [-0.5, 0.5]))
        converged.append(fit.converged)
        truth = wave_speed(data["wavelength"])
        curves = (
            fit.predict(data, kind="law")["median"],
            bd.projection_pursuit(data, "speed").predict(data),
        )
        for found, curve in zip(errors.values(), curves, strict=True):
            found.append(np.sqrt(np.mean((curve / truth - 1) ** 2)))
    yield "Waves: two terms chosen, of 20", chosen.count(2)
    yield "Waves: converged with an inferred power, of 20", sum(converged)
    yield "Waves: intervals that cover -1/2 and 1/2, of 20", np.sum(covered, axis=0).tolist()
    for name, found in errors.items():
        yield f"Waves: median relative RMS error, {name}", float(np.median(found))


def measured():
    """Published measurements."""
    if path := reference("sphere_drag.csv"):
        result = bd.compare_terms(bd.AdditivePowerLaw("drag_coefficient"), path, random_seed=0)
        rows = result.fits[result.best].residuals()
        yield "Sphere drag: terms chosen", result.best
        yield (
            "Sphere drag: RMS log error",
            np.mean(np.log(rows["observed"] / rows["median"]) ** 2) ** 0.5,
        )
    if path := reference("keyhole.csv"):
        data, names = bd.read(path), ["etaP", "Vs", "r0", "alpha", "rho", "cp", "Tl_minus_T0"]
        fit = bd.fit(bd.AdditivePowerLaw("e", names, signs=(1, -1)), data, random_seed=0)
        misses = (data["e"] - fit.predict(data)["median"]) / data["r0"]
        yield "Keyhole: R² of e/r0", 1 - np.mean(misses**2) / np.var(data["e"] / data["r0"])
        yield "Keyhole: sampler", f"{fit.sampler}, {fit.diagnostics}"


def random():
    """100 random sums at default settings."""
    outcomes = []
    for seed in range(100):
        data, exponents = random_sum(seed)
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit = bd.fit(bd.AdditivePowerLaw("y", terms=len(exponents)), data, random_seed=seed)
        warned = any("did not converge" in str(warning.message) for warning in caught)
        outcomes.append(
            (
                fit.diagnostics.passed,
                not fit.diagnostics.passed and not warned,
                fit.sampler == "nuts",
            )
        )
    labels = ("R-hat below 1.01 and ESS above 400", "failed without a warning", "finished by NUTS")
    for label, total in zip(labels, np.sum(outcomes, axis=0), strict=True):
        yield f"Random sums: {label}, of 100", total


if __name__ == "__main__":
    quiet()
    studies = [s for s in (waves, measured, random) if s.__name__ in sys.argv or len(sys.argv) == 1]
    print_table(["Figure", "Value"], (row for study in studies for row in study()))
