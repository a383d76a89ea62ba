import doctest
import importlib
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

import bayesda as bd
from bayesda.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p)], ids=lambda p: str(p.relative_to(ROOT))
)
def test_the_examples_on_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), scope)
    assert scope["bd"] is bd


def test_the_readmes_commands_print_their_laws(capsys):
    commands = re.findall(r"uv run bayesda (.*)", (ROOT / "README.md").read_text("utf-8"))
    assert [main(shlex.split(command)) for command in commands] == [0, 0]
    printed = capsys.readouterr().out
    assert "time^(2/5)" in printed and "energy / density" in printed
    assert re.search(r"volume = [\d.]+ \* diameter\^1.99 \* height\^1.01", printed)


def test_the_docstrings_examples_hold():
    names = [
        m.name for m in pkgutil.walk_packages(bd.__path__, "bayesda.") if "__main__" not in m.name
    ]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 20
    assert not sum(result.failed for result in results)


def test_the_api_page_lists_every_public_name():
    listed = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(bd.__all__)
