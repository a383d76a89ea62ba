"""NUTS through nutpie, on the model's log density in whitened coordinates."""

from __future__ import annotations

import dataclasses
import threading
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from cachetools import LRUCache, cached
from pytensor.graph.replace import graph_replace

from bayesda.graph.blocks import working
from bayesda.graph.target import Target, structure_key
from bayesda.inference.draws import Draws, diagnose
from bayesda.inference.peaks import find_peaks, rescale, starting_points

_MOST_DENSE = 40  # Measuring a full curvature takes size² evaluations.
_TARGET_ACCEPT = (0.85, 0.97)


@working("Running NUTS")
def sample_nuts(
    target: Target, draws: int, chains: int, rng: np.random.Generator, guide: Draws | None = None
) -> Draws:
    """Draw by NUTS, and once more with smaller steps if any transition diverged.

    Chains start at random draws of `guide`, if given, so that R-hat sees every mode it found.
    """
    import nutpie

    # Effects can fit a row of each group exactly, which puts the mode where the noise vanishes.
    is_from_mode = target.size <= _MOST_DENSE and "group" not in target.problem.coords
    if is_from_mode:
        peak = find_peaks(target, starting_points(target, rng))[0]
        origin, frame = peak.centre, peak.factor
    else:
        origin = starting_points(target, rng)[0]
        frame = rescale(target.log_density, origin, 0.05 * np.eye(target.size))
    if guide is None:
        starts = rng.uniform(-1, 1, (64, target.size))
    else:
        starts = np.linalg.solve(frame, (target.unconstrain(guide.values) - origin).T).T.copy()

    problem = target.problem
    compiled = dataclasses.replace(
        _compile(target), initial_point_func=lambda seed: starts[seed % len(starts)]
    )
    data = {**problem.inputs, **problem.rows, "origin": origin, "frame": frame}
    data["weight"] = np.array(problem.weight)
    used = {variable.name for variable in compiled.shared_var_keys}
    compiled = compiled.with_data(**{k: v for k, v in data.items() if k in used})
    for target_accept in _TARGET_ACCEPT:
        trace = nutpie.sample(
            compiled,
            draws=draws,
            tune=1000,
            chains=chains,
            seed=int(rng.integers(2**31)),
            target_accept=target_accept,
            adaptation="diag" if is_from_mode else "low_rank",
            progress_bar=False,
            save_warmup=False,
        )
        points = trace["posterior"]["whitened"].to_numpy()
        if points.shape[:2] != (chains, draws) or np.isnan(points).any():
            raise KeyboardInterrupt  # nutpie answers Ctrl-C by returning what it has.
        stats = {k: trace["sample_stats"][k].to_numpy().ravel() for k in ("diverging", "energy")}
        if not stats["diverging"].any():
            break
    values = target.constrain(origin + points.reshape(-1, target.size) @ frame.T)[0]
    checked = diagnose(values.values(), chains, int(stats["diverging"].sum()))
    return Draws(values, chains, "nuts", checked.passed, sample_stats=stats)


@cached(LRUCache(16), key=lambda target: structure_key(target.problem), lock=threading.Lock())
def _compile(target: Target) -> Any:
    """Compile the log density as a function of ``whitened``, with all data left changeable."""
    import nutpie

    graph, size = target.graph, target.size
    with pm.Model(model=None) as wrapper:
        origin = pm.Data("origin", np.zeros(size), shape=(size,))
        frame = pm.Data("frame", np.eye(size), shape=(size, size))
        theta = origin + frame @ pm.Flat("whitened", shape=size)
        replacements = {}
        for name, rv in graph.free.items():
            value = graph.model.rvs_to_values[rv]
            part = theta[graph.slices[name]].reshape(graph.unconstrained[name].type.shape)
            replacements[value] = value.type.filter_variable(part)
        density = graph.model.varlogp + pm.Data("weight", np.ones(())) * graph.model.datalogp
        pm.Potential("density", pt.sum(graph_replace(density, replacements)))
    return nutpie.compile_pymc_model(wrapper)
