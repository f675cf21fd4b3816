"""All that the manual points to exists."""

import re
from functools import cache
from pkgutil import resolve_name

import pytest

from tests.docs.pages import PAGES, ROOT, code_spans, name_of, prose

SOURCE = re.compile(r"(hmpd|sim|tests|benchmarks|packaging|systemd|examples|docs|\.ci)/[\w./-]*")
INSTALLED = {"hmpd/data/"}  # made by the build


@cache
def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_anchors_lead_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_source_files_that_a_page_names_exist(page):
    """A bare file name stands for a file below a folder that the page names."""
    words = {word for span in code_spans(page) for word in span.split()} - INSTALLED
    paths = {word for word in words if SOURCE.fullmatch(word)}
    assert [path for path in paths if not (ROOT / path).exists()] == []
    if page.stem in ("architecture", "learner"):
        folders = [ROOT / path for path in paths if path.endswith("/")]
        bare = [word for word in words - paths if word.endswith(".py") and "NAME" not in word]
        assert [name for name in bare if not any((f / name).exists() for f in folders)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links(PAGES[0])}
    assert set(PAGES[1:]) - listed == set()


def test_the_pages_that_code_and_packaging_name_exist():
    patterns = "hmpd/**/*.py", "sim/**/*.py", "benchmarks/**/*.py", "tests/**/*.py", "*.toml"
    files = [
        f for p in (*patterns, "packaging/*", "systemd/*") for f in ROOT.glob(p) if f.is_file()
    ]
    named = {page for file in files for page in re.findall(r"docs/\w+\.md", file.read_text())}
    assert {ROOT / page for page in named} - set(PAGES) == set()
    assert named


def test_the_public_names_can_be_imported():
    section = prose(ROOT / "docs/architecture.md").partition("## What stays compatible")[2]
    rows = re.findall(r"^\| (`.*?) \| (.*) \|$", section, re.MULTILINE)
    assert rows
    for modules, names in rows:
        found = [resolve_name(module) for module in re.findall(r"`(.*?)`", modules)]
        for name in re.findall(r"`(.*?)`", names):
            assert any(hasattr(module, name) for module in found), name
