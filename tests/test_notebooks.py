from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def has_plot(notebook):
    return any("image/png" in output.get("data", ()) for output in outputs(notebook))


@each_notebook
def test_a_notebook_is_stored_run_with_its_plots_and_no_noise(path):
    notebook = nbformat.read(path, 4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert has_plot(notebook)
    assert not [o for o in outputs(notebook) if o.get("name") == "stderr" or "traceback" in o]
    assert "site-packages" not in path.read_text("utf-8")


@pytest.mark.notebooks
@each_notebook
def test_a_notebook_runs_without_warnings(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert has_plot(notebook)
    assert not [o for o in outputs(notebook) if o.get("name") == "stderr" and "Warning" in o.text]
