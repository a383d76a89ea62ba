import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, folder):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_from_another_folder(source, tmp_path):
    uv, requirement = os.environ.get("UV", "uv"), f"bayesda @ git+{ROOT.as_uri()}"
    if source == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, folder=ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    run(uv, "venv", "--python", sys.executable, "env", folder=tmp_path)
    run(uv, "pip", "install", "--python", "env", requirement, folder=tmp_path)
    command = next(tmp_path.glob("env/*/bayesda*"))
    printed = run(command, "fit", "--example", "trees", "--response", "volume", folder=tmp_path)
    assert "diameter^1.99 * height^1.01" in printed
