import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5netcdf
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesda as bd

SAVED = Path(__file__).parent / "saved"
NAMES = ["drag force", "L/D", "λ", "sigma", "draw"]


def odd_data():
    rng = np.random.default_rng(0)
    columns = np.exp(rng.normal(size=(4, 60)))
    y = (columns[0] ** 2 + 3 * columns[1]) * np.exp(rng.normal(0, 0.05, 60))
    return dict(zip(NAMES, [y, *columns], strict=True)) | {
        "rig/ø": rng.choice(["a/b", "ü", "3"], 60)
    }


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@pytest.mark.parametrize(
    "model",
    [
        bd.PowerLaw("drag force", group="rig/ø", noise="normal"),
        bd.PowerLaw(
            "drag force",
            linear=["draw"],
            errors={"L/D": "1%"},
            priors={"exponent[λ]": ("Normal", {"sigma": 1})},
        ),
        bd.AdditivePowerLaw("drag force", ["L/D", "λ"], power="infer"),
        bd.PowerLawMixture("drag force", ["L/D"]),
        bd.Correlation("drag force", "`L/D`^2 + 3 * λ"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_saved_fit_opens_whole(model, tmp_path):
    data = odd_data()
    fit = bd.fit(
        model, data, sampler="auto" if model.noise == "normal" else "population", random_seed=1
    )
    fit.save(tmp_path / "fit.nc")
    for again in (bd.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert (again.model, again.log_evidence, str(again)) == (model, fit.log_evidence, str(fit))
        pd.testing.assert_frame_equal(again.predict(data), fit.predict(data))
        xr.testing.assert_identical(again.idata, fit.idata)


def test_a_new_process_needs_only_the_file(trees_fit, tmp_path):
    trees_fit.save(tmp_path / "fit.nc")
    new = {"diameter [cm]": [30], "height [m]": [22]}
    script = (
        f"import bayesda; print(bayesda.load('fit.nc').predict({new}).to_json(double_precision=15))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert json.loads(done.stdout)["upper"]["0"] == pytest.approx(
        trees_fit.predict(new)["upper"][0]
    )


def test_a_file_can_be_saved_over_itself_with_added_groups(trees_fit, tmp_path):
    path = tmp_path / "fit.nc"
    trees_fit.save(path)
    fit = bd.load(path)
    fit.idata["prior"] = xr.Dataset({"a": ("draw", [1.0, 2.0])})
    fit.save(path)
    assert bd.load(path).idata["prior"]["a"].values.tolist() == [1, 2]


posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits, links and signals")


@posix
def test_a_write_that_fails_part_way_leaves_the_old_file(trees_fit, tmp_path):
    import resource

    trees_fit.save(path := tmp_path / "fit.nc")
    old, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(bd.BayesdaError, match="File too large"):
            trees_fit.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == old and list(tmp_path.iterdir()) == [path]


@posix
def test_sigterm_waits_for_a_write(tmp_path):
    script = (
        "import os, signal; from bayesda.results.writing import write_file\n"
        "os.fsync = lambda _: signal.raise_signal(signal.SIGTERM); write_file('a', b'whole')"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False)
    assert done.returncode == -signal.SIGTERM
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"whole"]


@posix
def test_a_link_and_a_mode_are_kept(trees_fit, tmp_path):
    (path := tmp_path / "fit.nc").touch(0o600)
    (link := tmp_path / "link.nc").symlink_to(path)
    trees_fit.save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert bd.load(path).seed == trees_fit.seed


def test_only_a_fit_is_overwritten(trees_fit, tmp_path):
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    xr.Dataset({"a": ("row", [1])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    for path in list(tmp_path.iterdir()):
        old = path.read_bytes()
        with pytest.raises(bd.BayesdaError, match="not a saved fit"):
            trees_fit.save(path)
        assert path.read_bytes() == old
    (path := tmp_path / "cut.nc").write_bytes((SAVED / "1" / "sum.nc").read_bytes()[:9000])
    trees_fit.save(path)
    assert bd.load(path).seed == trees_fit.seed


def zero(name):
    def damage(file):
        file[name][..., :3] = 0

    return damage


def reorder(file):
    record = json.loads(file.attrs["bayesda_fit"])
    record["settled"]["predictors"].reverse()
    file.attrs["bayesda_fit"] = json.dumps(record)


def rescale(file):
    table = json.loads(file["bayesda_table"].attrs["table"])
    table["units"]["height"]["scale"] = 1.0
    file["bayesda_table"].attrs["table"] = json.dumps(table)


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(
    "damage", [zero("bayesda_draws/sigma"), zero("bayesda_inputs/centre"), reorder, rescale]
)
def test_damage_is_noticed(trees_fit, tmp_path, damage, released):
    trees_fit.save(path := tmp_path / "fit.nc")
    if released:
        shutil.copy(SAVED / "1" / "power_law.nc", path)
    with h5py.File(path, "r+") as file:
        damage(file)
    with pytest.raises(bd.BayesdaError, match="damaged"):
        bd.load(path)


@pytest.mark.parametrize(
    ("attribute", "change", "message"),
    [
        ("bayesda_format_version", lambda version: version + 1, "Upgrade"),
        ("bayesda_fit", lambda text: text.replace('"PowerLaw"', '"read"'), "damaged"),
        ("bayesda_fit", lambda text: text[:-5], "damaged"),
    ],
)
def test_altered_files_are_refused(trees_fit, tmp_path, attribute, change, message):
    trees_fit.save(path := tmp_path / "fit.nc")
    with h5netcdf.File(path, "a") as file:
        file.attrs[attribute] = change(file.attrs[attribute])
    with pytest.raises(bd.BayesdaError, match=message):
        bd.load(path)


def test_zeroed_text_is_refused(trees_fit, tmp_path):
    trees_fit.save(path := tmp_path / "fit.nc")
    for content in (path.read_bytes(), (SAVED / "1" / "power_law.nc").read_bytes()):
        at = content.index(b"GCOL") + 200
        path.write_bytes(content[:at] + bytes(2000) + content[at + 2000 :])
        with pytest.raises(bd.BayesdaError, match="damaged"):
            bd.load(path)


def test_other_files_and_paths_are_refused(trees_fit, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    with pytest.raises(bd.BayesdaError, match="not a saved bayesda fit"):
        bd.load(tmp_path / "table.csv")
    with pytest.raises(bd.BayesdaError, match="no file"):
        bd.load(tmp_path / "absent.nc")
    with pytest.raises(bd.BayesdaError, match="folder does not exist"):
        trees_fit.save(tmp_path / "absent" / "fit.nc")


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.nc")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_files_of_released_formats_still_open(path):
    """Each file stores the log likelihood of its day, which today's model must reproduce."""
    fit = bd.load(path)
    stored = fit.idata.log_likelihood["response"].to_numpy().reshape(-1, len(fit.data))
    np.testing.assert_allclose(
        fit.target.pointwise(fit.draws.values, fit.problem.rows).T + fit.problem.unit_jacobian(),
        stored,
        atol=1e-8,
    )
    for name, draws in fit.variables.items():
        np.testing.assert_allclose(
            draws.ravel(), fit.idata.posterior[name].to_numpy().ravel(), atol=1e-9
        )
    assert fit.problem.response in str(fit)
