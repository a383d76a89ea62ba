"""A fit as one netCDF file: arrays and JSON only, so that loading runs no code from it."""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import struct
from dataclasses import fields
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

import bayesda
from bayesda.data.storage import from_dataset, to_dataset
from bayesda.errors import BayesdaError
from bayesda.graph.blocks import working
from bayesda.graph.problem import OBSERVED
from bayesda.graph.target import Target
from bayesda.inference.draws import Draws
from bayesda.models.base import ModelSpec
from bayesda.results import trees
from bayesda.results.posterior import Posterior
from bayesda.results.writing import write_file

FORMAT_VERSION = 2
_SEAL = re.compile(rb"bayesda-sha256:[0-9a-f]{64}")
_UNSEALED = b"bayesda-sha256:" + b"0" * 64
_BEFORE = {"independent": True, "group_exponents": False}
_SAVED_CELLS = 2_000_000  # Larger draws-by-rows groups are recomputed from the draws and the seed.


@working("Saving")
def save(fit: Posterior, path: str | os.PathLike[str], tree: xr.DataTree | None) -> None:
    """Write a fit atomically, with its ``idata`` if that has been made."""
    tree = tree or trees.to_datatree(fit, _SAVED_CELLS)
    groups = {
        name: node.to_dataset()
        for name, node in tree.children.items()
        if name not in trees.LARGE_GROUPS or node.nbytes <= 8.1 * _SAVED_CELLS
    }
    groups["bayesda_table"] = to_dataset(fit.data)
    groups["bayesda_inputs"] = xr.Dataset(
        {k: ([f"{k}_{i}" for i in range(v.ndim)], v) for k, v in fit.problem.inputs.items()}
    )
    groups["bayesda_draws"] = trees.labelled(fit, fit.draws.values)
    record = {
        "kind": type(fit.model).__name__,
        "bases": [kind.__name__ for kind in type(fit.model).__mro__[1:]],
        "model": fit.model.to_dict(),
        "settled": fit.settled.to_dict(),
        "notes": fit.problem.notes,
        "sampler": fit.sampler,
        "converged": fit.draws.converged,
        "log_evidence": fit.draws.log_evidence,
        "extended": fit.draws.extended,
        "seed": fit.seed,
    }
    root = {
        "bayesda_format_version": FORMAT_VERSION,
        "bayesda_checksum": _UNSEALED.decode(),
        "bayesda_version": bayesda.__version__,
        "bayesda_fit": json.dumps(record),
    }
    whole = xr.DataTree.from_dict({"/": xr.Dataset(attrs=root), **groups})
    # In memory, because the HDF5 library crashes the process if a write to disk fails.
    write_file(path, _sealed(bytes(whole.to_netcdf(engine="h5netcdf"))), is_fit=True)


def _sealed(content: bytes) -> bytes:
    """Write into a file the SHA-256 of its bytes, taken with zeros in the checksum's place."""
    blank = _SEAL.sub(_UNSEALED, content, count=1)
    seal = f"bayesda-sha256:{hashlib.sha256(blank).hexdigest()}"
    return blank.replace(_UNSEALED, seal.encode(), 1)


@working("Loading")
def read(path: str | os.PathLike[str]) -> Posterior:
    """Read what `save` wrote, in this format or an earlier one."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise BayesdaError(f"There is no file {path}. Check the path of the saved fit.")
    try:
        content = path.read_bytes()
        with h5py.File(io.BytesIO(content)) as file:
            version = np.asarray(file.attrs["bayesda_format_version"]).item()
        if version > FORMAT_VERSION:
            raise BayesdaError(
                f"{path} has format version {version}, and this bayesda reads up to "
                f"{FORMAT_VERSION}. Upgrade bayesda to open it."
            )
        if version == 1:
            _check_heaps(content)
        elif not _SEAL.search(content) or _sealed(content) != content:
            raise ValueError("the checksum does not match")
        with xr.open_datatree(io.BytesIO(content), engine="h5netcdf") as opened:
            tree = opened.load()
        fit = _restore(tree)
        if version == 1:
            _check_copies(tree, fit)
            _convert_to_unit(fit)
        return fit
    except (BayesdaError, MemoryError):
        raise
    except Exception as error:  # Damaged files raise errors of many unrelated types.
        raise BayesdaError(
            f"{path} is not a saved bayesda fit, or is damaged. Save the fit again, with "
            "fit.save or --save."
        ) from error


def _check_heaps(content: bytes) -> None:
    """Refuse zeros in HDF5's heaps of text, on which its library loops for ever."""
    for heap in re.finditer(b"GCOL\x01\0\0\0(.{8})", content, re.DOTALL):
        at, end = heap.end(), min(heap.start() + int.from_bytes(heap[1], "little"), len(content))
        while at + 16 <= end:
            index, size = struct.unpack_from("<H6xQ", content, at)
            if not index and not size:
                raise ValueError("a heap holds zeros")
            at += 16 + (size + 7) // 8 * 8 if index else size


def _check_copies(tree: xr.DataTree, fit: Posterior) -> None:
    """Format 1 has no checksum, but it holds the draws, inputs, rows and labels twice."""
    copies = {
        "posterior": {**fit.problem.coords, **tree["bayesda_draws"].data_vars},
        "constant_data": {**fit.problem.rows, **tree["bayesda_inputs"].data_vars},
        "observed_data": {OBSERVED: fit.problem.rows["y"]},
    }
    for group, arrays in copies.items():
        for name in arrays.keys() & tree[group].variables.keys():
            stored, copy = tree[group][name].to_numpy(), np.asarray(arrays[name])
            if stored.shape != copy.shape:
                continue  # The user thinned or cut this group before saving.
            numeric = stored.dtype.kind == "f"
            same = np.isclose(stored, copy, 1e-6, 1e-9, True) if numeric else stored == copy
            if not same.all():
                raise ValueError(f"{group}/{name} differs from its copy")


def _convert_to_unit(fit: Posterior) -> None:
    """Format 1 holds the response and its densities in SI, and no columns as read."""
    problem, groups = fit.problem, fit.groups
    jacobian = xr.DataArray(problem.unit_jacobian(), coords={"row": fit.data.rows})
    for name, group in groups.items():
        if name in ("observed_data", "posterior_predictive") and OBSERVED in group:
            groups[name] = group.assign({OBSERVED: problem.unit.from_si(group[OBSERVED])})
        elif name == "log_likelihood" and OBSERVED in group:
            groups[name] = group.assign({OBSERVED: group[OBSERVED] + jacobian})
        elif name == "constant_data":
            groups[name] = trees.columns_as_read(fit).merge(group, join="right")


def _kind(record: dict[str, Any]) -> type[ModelSpec]:
    """Return the saved model's class; for a subclass that is not defined here, its nearest base."""
    for name in (record["kind"], *record.get("bases", ())):
        kind: Any = ModelSpec.kinds.get(name) or getattr(bayesda, name, None)
        is_model = kind in ModelSpec.kinds.values()
        if is_model and set(record["model"]) <= {option.name for option in fields(kind)}:
            return kind
    raise BayesdaError(
        f"The saved model is a {record['kind']}, which is not defined here. Import the module "
        "that defines it; if there is none, the file is damaged."
    )


def _restore(tree: xr.DataTree) -> Posterior:
    record = json.loads(tree.attrs["bayesda_fit"])
    kind = _kind(record)
    for spec in (record["model"], record["settled"]):  # Format 1 has none of these choices.
        spec |= {
            f.name: _BEFORE[f.name] for f in fields(kind) if f.name in _BEFORE.keys() - spec.keys()
        }
    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    inputs = {str(k): v.to_numpy() for k, v in groups.pop("bayesda_inputs").data_vars.items()}
    if "term_means" in inputs:  # Format 1 leaves this out.
        inputs.setdefault("terms_ordered", np.ones(()))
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
        record.get("extended", False),
    )
    return Posterior(kind(**record["model"]), problem, draws, record["seed"], groups)
