import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import bayesda as bd

ROOT = Path(__file__).parents[1]
manual = runpy.run_path(str(ROOT / "docs" / "regenerate.py"))
stale_lines = manual["stale_lines"]


@pytest.mark.parametrize("page", manual["pages"](), ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_shows_what_its_examples_print_and_draw(page):
    pictures = []
    fresh = manual["rerun"](page, lambda figure, path: pictures.append(path))
    stale = stale_lines(page.read_text("utf-8"), fresh)
    assert not stale, f"Run docs/regenerate.py on {page.name}: {stale}"
    assert all(path.stat().st_size < 60_000 for path in pictures)


@pytest.mark.parametrize(
    ("fresh", "is_stale"),
    [
        ("y = 2.07 * x^-0.49,\n  with a bias of +0.02", False),
        ("y = 2.6 * x^-0.5, with a bias of -0.01", True),
        ("y = 2.1 * x^0.5, with a bias of -0.01", True),
        ("y = 2.1 * x^-0.5, with an error of -0.01", True),
        ("y = 2.1 * x^-0.5", True),
    ],
)
def test_only_words_and_clear_changes_make_a_page_stale(fresh, is_stale):
    assert bool(stale_lines("y = 2.1 * x^-0.5, with a bias of -0.01", fresh)) == is_stale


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
