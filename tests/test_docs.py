"""The manual's Python examples run, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

import bdr_jax
from bdr_jax import plots

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", [name for name in PAGES if "```python" in text_of(PAGES[name])])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    defined = {}
    for file, language, code in BLOCK.findall(text_of(PAGES[name])):
        path = tmp_path / (file or "example")
        path.write_text(code, encoding="utf-8")
        if language == "python":
            defined |= runpy.run_path(str(path))
    assert {"bdr_jax", "Agent"} & set(defined)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", text_of(PAGES[name])):
        target = PAGES[name].parent / file if file else PAGES[name]
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_every_public_name_is_in_the_manual():
    manual = " ".join(map(text_of, PAGES.values()))
    assert [
        name for name in bdr_jax.__all__ + plots.__all__ if not re.search(rf"\b{name}\b", manual)
    ] == []
