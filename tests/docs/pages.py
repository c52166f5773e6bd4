"""Reads the project's Markdown as GitHub would: its headings, tables, links and code."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt

PROJECT = Path(__file__).parents[2]


@dataclass
class Block:
    place: str
    heading: str
    language: str
    text: str


@dataclass
class Page:
    path: Path
    anchors: set[str] = field(default_factory=set)
    links: list[str] = field(default_factory=list)
    spans: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    # Under each heading, the rows of its tables. A row maps each column's title to the cell's Markdown.
    rows: dict[str, list[dict[str, str]]] = field(default_factory=dict)

    @property
    def name(self):
        return str(self.path.relative_to(PROJECT))

    def rows_with(self, column):
        return [row for rows in self.rows.values() for row in rows if column in row]


def read(path):
    page, heading, titles, cells, seen = Page(path), "", [], [], Counter()
    tokens = MarkdownIt().enable("table").parse(path.read_text())
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type in ("fence", "code_block"):
            page.blocks.append(Block(f"{page.name}:{token.map[0] + 1}", heading, token.info, token.content))
        elif token.type == "thead_open":
            titles = []
        elif token.type == "tr_close" and cells:
            page.rows.setdefault(heading, []).append(dict(zip(titles, cells, strict=True)))
            cells = []
        elif token.type == "inline":
            page.links += [
                child.attrs[key] for child in token.children for key in {"href", "src"} & {*child.attrs}
            ]
            page.spans += [child.content for child in token.children if child.type == "code_inline"]
            if before.type == "heading_open":
                heading = token.content
                slug = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
                page.anchors.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
                seen[slug] += 1
            elif before.type in ("th_open", "td_open"):
                (titles if before.type == "th_open" else cells).append(token.content)
    return page


def code_in(markdown):
    return re.findall(r"`([^`]+)`", markdown)


def bold_code_in(markdown):
    return re.findall(r"\*\*`([^`]+)`\*\*", markdown)


PATTERNS = ("README.md", "docs/*.md", "benchmarks/README.md", "examples/**/*.md", "integrations/*/README.md")
PATHS = [path for pattern in PATTERNS for path in sorted(PROJECT.glob(pattern))]
PAGES = {page.name: page for page in map(read, PATHS)}
