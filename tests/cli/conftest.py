import json
import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import bayesda as bd
from bayesda.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BAYESDA_DEBUG", "1")

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def trees(tmp_path_factory):
    """The path of a saved fit."""
    path = tmp_path_factory.mktemp("fits") / "trees.nc"
    bd.fit(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1).save(path)
    return path


@pytest.fixture
def drag(tmp_path):
    """Write drag.csv: F = 0.4 rho v^2 D^2 in two fluids whose density is not in the file."""
    rng = np.random.default_rng(0)
    speed, size = rng.uniform(1, 10, 60), rng.uniform(10, 90, 60)
    fluid = np.tile(["water", "air"], 30)
    force = 0.4 * np.where(fluid == "water", 998, 1.2) * speed**2 * (size / 1000) ** 2
    columns = {"fluid": fluid, "v [m/s]": speed, "D [mm]": size}
    columns["F [N]"] = force * rng.lognormal(0, 0.03, 60)
    pd.DataFrame(columns).to_csv(tmp_path / "drag.csv", index=False)
    return (
        "drag.csv --response F --constant 'rho=998 kg/m^3 for fluid=water' "
        "--constant 'rho=0.0012 g/cm^3 for fluid=air'"
    )
