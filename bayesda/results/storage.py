"""A fit as one netCDF file: arrays and JSON only, so that loading runs no code from it."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

import bayesda
from bayesda.data.storage import from_dataset, to_dataset
from bayesda.errors import BayesdaError
from bayesda.graph.target import Target
from bayesda.inference.draws import Draws
from bayesda.models.base import ModelSpec
from bayesda.results import trees
from bayesda.results.fit import Fit

FORMAT_VERSION = 1
_SAVED_CELLS = 2_000_000  # Larger draws-by-rows groups are recomputed from the draws and the seed.


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block finishes."""
    final = Path(path).expanduser()
    if final.is_dir() or not final.parent.is_dir():
        reason = "it is a folder" if final.is_dir() else "its folder does not exist"
        raise BayesdaError(f"Cannot write {final}: {reason}. Choose another path.")
    scratch = final.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield scratch
        scratch.replace(final)
    except OSError as error:
        raise BayesdaError(f"Cannot write {final}: {error.strerror or error}.") from None
    finally:
        scratch.unlink(missing_ok=True)


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write a fit atomically."""
    tree = vars(fit).get("idata") or trees.to_datatree(fit, fit._groups, _SAVED_CELLS)
    groups = {
        name: node.to_dataset()
        for name, node in tree.children.items()
        if name not in trees.LARGE_GROUPS or node.nbytes <= 8.1 * _SAVED_CELLS
    }
    groups["bayesda_table"] = to_dataset(fit.data)
    groups["bayesda_inputs"] = xr.Dataset(
        {k: ([f"{k}_{i}" for i in range(v.ndim)], v) for k, v in fit.problem.inputs.items()}
    )
    groups["bayesda_draws"] = trees.to_datatree(fit, {}, 0)["posterior"].to_dataset()[
        list(fit.draws.values)
    ]
    record = {
        "kind": type(fit.model).__name__,
        "model": fit.model.to_dict(),
        "settled": fit.settled.to_dict(),
        "notes": fit.problem.notes,
        "sampler": fit.sampler,
        "converged": fit.draws.converged,
        "log_evidence": fit.log_evidence,
        "seed": fit.seed,
    }
    root = {
        "bayesda_format_version": FORMAT_VERSION,
        "bayesda_version": bayesda.__version__,
        "bayesda_fit": json.dumps(record),
    }
    with replacing(path) as scratch:
        whole = xr.DataTree.from_dict({"/": xr.Dataset(attrs=root), **groups})
        whole.to_netcdf(scratch, engine="h5netcdf")


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. The original data file is not needed.

    Raises
    ------
    BayesdaError
        If the file is not a saved fit, is damaged, or comes from a newer format version.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise BayesdaError(f"There is no file {path}. Check the path of the saved fit.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as opened:
            tree = opened.load()
        if (version := tree.attrs["bayesda_format_version"]) > FORMAT_VERSION:
            raise BayesdaError(
                f"{path} has format version {version}, and this bayesda reads up to "
                f"{FORMAT_VERSION}. Upgrade bayesda to open it."
            )
        return _restore(tree)
    except BayesdaError:
        raise
    except (OSError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise BayesdaError(
            f"{path} is not a saved bayesda fit, or is damaged. Save the fit again, with "
            "fit.save or --save."
        ) from error


def _restore(tree: xr.DataTree) -> Fit:
    record = json.loads(tree.attrs["bayesda_fit"])
    kind = getattr(bayesda, record["kind"])
    if not issubclass(kind, ModelSpec):
        raise TypeError(f"{record['kind']} is not a model")
    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    inputs = {str(k): v.to_numpy() for k, v in groups.pop("bayesda_inputs").data_vars.items()}
    problem = kind(**record["settled"]).bind(from_dataset(groups.pop("bayesda_table")), inputs)
    problem.notes = tuple(record["notes"])
    saved, stats = groups.pop("bayesda_draws"), groups.get("sample_stats", xr.Dataset())
    draws = Draws(
        trees.flat_draws(saved, Target(problem).graph.free),
        saved.sizes["chain"],
        record["sampler"],
        record["converged"],
        record["log_evidence"],
        trees.flat_draws(stats, stats),
    )
    return Fit.from_draws(kind(**record["model"]), problem, draws, record["seed"], groups)
