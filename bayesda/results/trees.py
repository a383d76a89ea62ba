"""Between a fit's plain draws and ArviZ's DataTree."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Arrays, count, cut
from bayesda.graph.blocks import run_blocks, slices
from bayesda.graph.problem import OBSERVED, row_dims
from bayesda.graph.target import Target
from bayesda.inference.draws import Draws, diagnose
from bayesda.models import options
from bayesda.results.posterior import Posterior
from bayesda.results.prediction import replicate

MOST_CELLS = 40_000_000
"""The most draws times rows for which a fit's `idata` holds the draws-by-rows groups."""
LARGE_GROUPS = ("log_likelihood", "posterior_predictive", "uncensored_predictive")


def _dataset(fit: Posterior, variables: Mapping[Any, Any]) -> xr.Dataset:
    made = xr.Dataset(variables)
    labels: dict[str, Any] = {
        "chain": np.arange(made.sizes.get("chain", 0)),
        "draw": np.arange(made.sizes.get("draw", 0)),
    }
    labels |= {**fit.problem.coords, "row": fit.data.rows}
    return made.assign_coords({dim: labels[dim] for dim in labels if dim in made.dims})


def _dims(fit: Posterior, name: str, ndim: int) -> tuple[str, ...]:
    named = fit.target.graph.model.named_vars_to_dims.get(name, ())
    return (*named, *(f"{name}_dim_{i}" for i in range(ndim)))[:ndim]


def labelled(fit: Posterior, arrays: Arrays) -> xr.Dataset:
    """Return draws of some of the model's variables, by chain and with their labels."""
    variables = {}
    for name, array in arrays.items():
        chains = np.require(array, requirements="W").reshape(fit.draws.chains, -1, *array.shape[1:])
        variables[name] = (("chain", "draw", *_dims(fit, name, array.ndim - 1)), chains)
    return _dataset(fit, variables)


def columns_as_read(fit: Posterior) -> xr.Dataset:
    """Return the numeric columns that vary, under names that netCDF and the model leave free."""
    problem, columns = fit.problem, {}
    taken = {"row", OBSERVED, *problem.inputs, *problem.rows, *problem.coords}
    for name in filter(fit.data.varies, problem.columns):
        if name in fit.data.numeric:
            safe = name.replace("/", "_per_")
            while safe in taken or safe in columns:
                safe += "_"
            columns[safe] = ("row", fit.data[name].copy(), {"units": fit.data.units[name].text})
    return _dataset(fit, columns)


def to_datatree(fit: Posterior, most_cells: int) -> xr.DataTree:
    """Return a fit's groups, with the response and its densities in the unit as read."""
    problem, target, values, unit = fit.problem, fit.target, fit.draws.values, fit.problem.unit
    status, simulated = problem.status(), cache(lambda: replicate(fit))

    def log_likelihood() -> np.ndarray:
        blocks = slices(len(problem.table), 256)
        parts = run_blocks(lambda b: target.pointwise(values, cut(problem.rows, b)), blocks)
        return np.vstack(parts).T + problem.unit_jacobian()

    def constant_data() -> xr.Dataset:
        rows = {k: (row_dims(k, v), v.copy()) for k, v in problem.rows.items() if k != "y"}
        inputs = {k: (_dims(fit, k, v.ndim), v.copy()) for k, v in problem.inputs.items()}
        limits = {} if status is None else {OBSERVED: ("row", status)}
        return _dataset(fit, dict(columns_as_read(fit).data_vars) | rows | inputs | limits)

    def recorded() -> np.ndarray:
        return unit.from_si(problem.as_recorded(simulated(), np.random.default_rng(fit.seed)))

    observed = ("row", np.array(unit.from_si(problem.rows["y"])))
    makers = {
        "posterior": lambda: labelled(fit, fit.variables),
        "log_prior": lambda: labelled(fit, target.log_priors(values)),
        "observed_data": lambda: _dataset(fit, {OBSERVED: observed}),
        "constant_data": constant_data,
    }
    if fit.draws.sample_stats:
        makers["sample_stats"] = lambda: labelled(fit, fit.draws.sample_stats)
    if count(values) * len(problem.table) <= most_cells:
        makers["log_likelihood"] = lambda: labelled(fit, {OBSERVED: log_likelihood()})
        makers["posterior_predictive"] = lambda: labelled(fit, {OBSERVED: recorded()})
        if status is not None and not status.all():  # Kaplan-Meier curves estimate these.
            makers["uncensored_predictive"] = lambda: labelled(
                fit, {OBSERVED: unit.from_si(simulated())}
            )
    groups = {name: make() for name, make in makers.items() if name not in fit.groups} | fit.groups
    for name, added in fit.added.items():
        groups[name] = added.assign(groups[name].data_vars) if name in groups else added
    for group in groups.values():
        if OBSERVED in group and group is not groups["constant_data"]:
            group[OBSERVED].attrs |= {"column": problem.response, "units": unit.text}
    return xr.DataTree.from_dict(groups)


def prior_groups(fit: Posterior, draws: int) -> dict[str, xr.Dataset]:
    """Return draws from the prior, and the responses that they predict."""
    draws = options.whole("draws", draws)
    with fit.problem.build(), np.errstate(all="ignore"):
        tree = pm.sample_prior_predictive(
            draws, random_seed=fit.seed, compile_kwargs={"mode": "FAST_COMPILE"}
        )
    return {name: tree[name].to_dataset() for name in ("prior", "prior_predictive")}


def flat_draws(group: Any, names: Any) -> Arrays:
    """Return some variables of a group, with the chains end to end."""
    arrays = {name: group[name].transpose("chain", "draw", ...).to_numpy() for name in names}
    return {name: array.reshape(-1, *array.shape[2:]) for name, array in arrays.items()}


def read_draws(target: Target, idata: Any) -> tuple[Draws, dict[str, xr.Dataset]]:
    """Return the free variables in a user's draws, and by group whatever else the user added."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata:
        raise BayesdaError("idata must be what pm.sample returns: a DataTree with a posterior.")
    posterior, graph, problem = idata["posterior"], target.graph, target.problem
    for name, rv in graph.free.items():
        if name not in posterior or posterior[name].shape[2:] != rv.type.shape:
            raise BayesdaError(
                f"The draws lack this model's variable {name!r} of shape {rv.type.shape}. "
                "Sample model.build(data), with the same model and data."
            )
    values, chains = flat_draws(posterior, graph.free), posterior.sizes["chain"]
    theirs = {name: array for name, array in target.derived(values).items() if name in posterior}
    if "observed_data" in idata and OBSERVED in idata["observed_data"]:
        theirs[OBSERVED] = problem.unit.from_si(problem.rows["y"])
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
    known = [*graph.model.named_vars, *(value.name for value in graph.model.value_vars)]
    added = {}
    for name, node in idata.children.items():
        group = node.to_dataset()
        if name in (
            "posterior",
            "observed_data",
            "log_likelihood",
            "log_prior",
            "posterior_predictive",
        ):
            group = group.drop_vars(known, errors="ignore")
            counts = {
                dim: np.arange(group.sizes[dim]) for dim in ("chain", "draw") if dim in group.dims
            }
            group = group.assign_coords(counts)
        if (
            group.data_vars
            and name not in ("sample_stats", "constant_data")
            and "warmup" not in name
        ):
            added[name] = group.drop_attrs()
    extended = "posterior" in added or "observed_data" in added
    return Draws(values, chains, "external", checked.passed, None, stats, extended), added
