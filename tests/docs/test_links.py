import re
from urllib.parse import urlsplit

import pytest

from tests.docs.pages import PAGES, PROJECT

every_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
SOURCES = ("collector", "monitors", "lineage", "sql", "integrations", "examples")
PATH = re.compile(rf"({'|'.join(SOURCES)}|tests|benchmarks|e2e|docs)/[\w/.]*")


def leads_somewhere(folder, link, own_name=None):
    path, _, anchor = link.partition("#")
    target = (folder / (path or own_name)).resolve()
    if not (target.exists() and target.is_relative_to(PROJECT.resolve())):
        return False
    return not anchor or anchor in PAGES[str(target.relative_to(PROJECT.resolve()))].anchors


@every_page
def test_links_and_anchors_resolve(page):
    local = [link for link in page.links if not urlsplit(link).scheme]

    assert [link for link in local if not leads_somewhere(page.path.parent, link, page.path.name)] == []


@every_page
def test_the_source_files_that_a_page_names_exist(page):
    assert [span for span in page.spans if PATH.fullmatch(span) and not (PROJECT / span).exists()] == []


def test_the_readme_lists_every_page():
    index = " ".join(row["Read"] for row in PAGES["README.md"].rows["Manual"])

    assert [name for name in PAGES if name.startswith("docs/") and f"({name})" not in index] == []


def test_the_pages_that_the_source_names_exist():
    links = {
        link
        for folder in SOURCES
        for path in (PROJECT / folder).rglob("*")
        if path.suffix in (".py", ".html", ".yaml")
        for link in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())
    }

    assert links
    assert [link for link in links if not leads_somewhere(PROJECT, link)] == []
