import json
import pickle
import subprocess
import sys
from pathlib import Path

import h5netcdf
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


def test_an_interrupted_save_leaves_the_old_file(trees_fit, tmp_path, monkeypatch):
    def interrupted(self, path, **options):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    (path := tmp_path / "fit.nc").write_bytes(b"old")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", interrupted)
    with pytest.raises(KeyboardInterrupt):
        trees_fit.save(path)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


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
        fit.target.pointwise(fit.draws.values, fit.problem.rows).T, stored, atol=1e-8
    )
    for name, draws in fit.variables.items():
        np.testing.assert_allclose(
            draws.ravel(), fit.idata.posterior[name].to_numpy().ravel(), atol=1e-9
        )
    assert fit.problem.response in str(fit)
