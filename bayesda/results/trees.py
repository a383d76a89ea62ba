"""Between a fit's plain draws and ArviZ's DataTree."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays, count, cut
from bayesda.graph.blocks import run_blocks, slices
from bayesda.graph.problem import OBSERVED, row_dims
from bayesda.graph.target import Target
from bayesda.inference.draws import Draws, diagnose
from bayesda.results.prediction import replicate

if TYPE_CHECKING:
    from bayesda.results.fit import Fit

MOST_CELLS = 40_000_000
"""The most draws times rows for which a fit's `idata` holds the draws-by-rows groups."""
LARGE_GROUPS = ("log_likelihood", "posterior_predictive", "uncensored_predictive")


def to_datatree(fit: Fit, ready: Mapping[str, xr.Dataset], most_cells: int) -> xr.DataTree:
    """Return a fit's groups. Those in `ready` are taken as they are."""
    problem, target, values = fit.problem, fit.target, fit.draws.values
    chains, total = fit.draws.chains, count(values)
    labels = {**problem.coords, "row": problem.table.rows}
    labels |= {"chain": np.arange(chains), "draw": np.arange(total // chains)}
    named_dims = target.graph.model.named_vars_to_dims

    def dataset(variables: Mapping[str, Any]) -> xr.Dataset:
        made = xr.Dataset(variables)
        return made.assign_coords({dim: labels[dim] for dim in labels if dim in made.dims})

    def dims(name: str, ndim: int) -> tuple[str, ...]:
        return (*named_dims.get(name, ()), *(f"{name}_dim_{i}" for i in range(ndim)))[:ndim]

    def sampled(arrays: Arrays) -> xr.Dataset:
        return dataset(
            {
                name: (
                    ("chain", "draw", *dims(name, array.ndim - 1)),
                    np.require(array, requirements="W").reshape(chains, -1, *array.shape[1:]),
                )
                for name, array in arrays.items()
            }
        )

    def log_likelihood() -> np.ndarray:
        blocks = slices(len(problem.table), 256)
        return np.vstack(
            run_blocks(lambda b: target.pointwise(values, cut(problem.rows, b)), blocks)
        )

    status, simulated = problem.status(), cache(lambda: replicate(fit))
    makers = {
        "posterior": lambda: sampled(fit.variables),
        "log_prior": lambda: sampled(target.log_priors(values)),
        "observed_data": lambda: dataset({OBSERVED: ("row", problem.rows["y"].copy())}),
        "constant_data": lambda: dataset(
            {k: (row_dims(k, v), v.copy()) for k, v in problem.rows.items() if k != "y"}
            | {k: (dims(k, v.ndim), v.copy()) for k, v in problem.inputs.items()}
            | ({} if status is None else {OBSERVED: ("row", status)})
        ),
    }
    if fit.draws.sample_stats:
        makers["sample_stats"] = lambda: sampled(fit.draws.sample_stats)
    if total * len(problem.table) <= most_cells:
        makers["log_likelihood"] = lambda: sampled({OBSERVED: log_likelihood().T})
        makers["posterior_predictive"] = lambda: sampled(
            {OBSERVED: problem.as_recorded(simulated(), np.random.default_rng(fit.seed))}
        )
        if status is not None and not status.all():  # Kaplan-Meier curves estimate these.
            makers["uncensored_predictive"] = lambda: sampled({OBSERVED: simulated()})
    groups = {name: make() for name, make in makers.items() if name not in ready}
    return xr.DataTree.from_dict({**groups, **ready})


def flat_draws(group: Any, names: Any) -> Arrays:
    """Return some variables of a group, with the chains end to end."""
    arrays = {name: group[name].transpose("chain", "draw", ...).to_numpy() for name in names}
    return {name: array.reshape(-1, *array.shape[2:]) for name, array in arrays.items()}


def read_draws(target: Target, idata: Any) -> Draws:
    """Take the free variables from draws that a user made, refusing those of another model."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata:
        raise BayesdaError("idata must be what pm.sample returns: a DataTree with a posterior.")
    posterior, graph = idata["posterior"], target.graph
    known = {*graph.model.named_vars, *(value.name for value in graph.model.value_vars)}
    if unknown := [str(name) for name in posterior.data_vars if name not in known]:
        raise BayesdaError(
            f"The draws hold variables that this model does not have ({', '.join(unknown)}), so "
            "its predictions would ignore them. Use PyMC and ArviZ on an extended model; if they "
            "are only deterministic, drop them from the posterior first."
        )
    for name, rv in graph.free.items():
        if name not in posterior or posterior[name].shape[2:] != rv.type.shape:
            raise BayesdaError(
                f"The draws lack this model's variable {name!r} of shape {rv.type.shape}. "
                "Sample model.build(data), with the same model and data."
            )
    values, chains = flat_draws(posterior, graph.free), posterior.sizes["chain"]
    theirs = {name: array for name, array in target.derived(values).items() if name in posterior}
    if "observed_data" in idata and OBSERVED in idata["observed_data"]:
        theirs[OBSERVED] = target.problem.rows["y"]
    for name, expected in theirs.items():
        found = idata["observed_data" if name == OBSERVED else "posterior"][name].to_numpy()
        if found.size != expected.size or not np.allclose(
            found.ravel(), expected.ravel(), 1e-6, 1e-9 * (name != OBSERVED), equal_nan=True
        ):
            raise BayesdaError(
                f"{name!r} in the draws is not what this model and these data give. "
                "Pass the model and the data that were sampled."
            )
    recorded: Any = idata.children.get("sample_stats", {})
    stats = flat_draws(recorded, [name for name in ("diverging", "energy") if name in recorded])
    checked = diagnose(values.values(), chains, int(np.sum(stats.get("diverging", 0))))
    return Draws(values, chains, "external", checked.passed, sample_stats=stats)
