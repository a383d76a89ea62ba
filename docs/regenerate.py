"""Run the manual's examples, and write what they print and draw into its pages.

    python docs/regenerate.py [PAGE.md or NOTEBOOK.ipynb ...]

A page's `python` blocks run in order. A `text` block right after one, or after an `sh` block with a
bayesda command, holds what that prints. If its last line is `...`, it keeps its number of
paragraphs. The images before the next block hold the figures that the example opened.
"""

import contextlib
import io
import itertools
import re
import shlex
import sys
import tempfile
import textwrap
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from PIL import Image

from bayesda import BayesdaWarning
from bayesda.cli import main

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(
    r"^```(?P<kind>python|sh)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<printed>.*?)^```\n)?(?P<prose>(?:(?!^```).)*)",
    re.MULTILINE | re.DOTALL,
)
NUMBER = re.compile(r"(?<![\w.])[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:[eE][-+]?\d+)?")
# Another processor may make other draws. So two numbers agree if they differ by at most this
# share of the larger one, plus this share of the largest number on their line.
OF_ITSELF, OF_ITS_LINE = 0.15, 0.03


def pages():
    """Return the pages that have examples."""
    found = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    return [page for page in found if EXAMPLE.search(page.read_text("utf-8"))]


def rerun(page, save_figure):
    """Return a page's text with fresh output, and pass each figure and its path to a function."""
    scope = {"__name__": "__main__"}

    def refresh(example):
        kind, code, shown, prose = example.groups()
        with contextlib.redirect_stdout(io.StringIO()) as output:
            if kind == "python":
                exec(compile(code, page.name, "exec"), scope)
            elif shown is not None and main(shlex.split(code.partition("bayesda ")[2])):
                raise RuntimeError(f"In {page.name}, this failed: {code}")
        if kind == "python" and (images := re.findall(r"!\[.*?\]\((.*?)\)", prose, re.DOTALL)):
            for number, image in zip(plt.get_fignums(), images, strict=True):
                save_figure(plt.figure(number), page.parent / image)
        plt.close("all")
        if shown is None:
            return example[0]
        printed = "".join(f"{_wrapped(line)}\n" for line in output.getvalue().splitlines())
        if shown.endswith("\n...\n"):
            printed = "\n\n".join(printed.split("\n\n")[: shown.count("\n\n") + 1]) + "\n...\n"
        return f"```{kind}\n{code}```\n\n```text\n{printed}```\n{prose}"

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        pd.option_context("display.width", 100, "display.max_columns", 20),
        warnings.catch_warnings(action="ignore", category=BayesdaWarning),  # Summaries have them.
    ):
        return EXAMPLE.sub(refresh, page.read_text("utf-8"))


def stale_lines(stored, fresh):
    """Return the stored lines whose numbers are off, or else where the words first differ."""
    old, new = (" ".join(NUMBER.sub("#", text).split()) for text in (stored, fresh))
    if old != new:
        at = next(i for i in itertools.count() if old[i : i + 60] != new[i : i + 60])
        return [f"{old[at : at + 120]!r} is now {new[at : at + 120]!r}"]
    values, stale = iter(_numbers(fresh)), []
    for line in stored.splitlines():
        pairs = list(zip(own := _numbers(line), values, strict=False))
        floor = OF_ITS_LINE * max(map(abs, own), default=0)
        if any(abs(a - b) > OF_ITSELF * max(abs(a), abs(b)) + floor for a, b in pairs):
            stale.append(f"{line} now has {[b for _, b in pairs]}")
    return stale


def _wrapped(line):
    return textwrap.fill(line, 105, subsequent_indent="  ", break_on_hyphens=False)


def _numbers(text):
    return [float(number.replace(",", "")) for number in NUMBER.findall(text)]


def _save_small(figure, path):
    figure.savefig(drawn := io.BytesIO(), dpi=100, bbox_inches="tight")
    image = Image.open(drawn).convert("RGB")
    image.quantize(256, dither=Image.Dither.NONE).save(path, optimize=True)


def _rerun_notebook(path):
    import nbclient
    import nbformat

    notebook = nbformat.read(path, 4)
    with tempfile.TemporaryDirectory() as folder:
        nbclient.execute(notebook, cwd=folder, record_timing=False, coalesce_streams=True)
    for cell in notebook.cells:
        if "outputs" in cell:  # A progress bar leaves a blank line.
            cell.outputs = [each for each in cell.outputs if not each.get("text", "").isspace()]
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)


if __name__ == "__main__":
    plt.switch_backend("Agg")
    chosen = [Path(name).resolve() for name in sys.argv[1:]]
    for path in chosen or [*pages(), *sorted(ROOT.glob("notebooks/*.ipynb"))]:
        print(path.name, flush=True)
        if path.suffix == ".ipynb":
            _rerun_notebook(path)
        else:
            path.write_text(rerun(path, _save_small), "utf-8")
