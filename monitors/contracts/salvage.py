"""Guesses which tables a file is about, and what it classifies, when it is no valid contract."""

import re
from contextlib import suppress

from lineage.text import storable
from monitors.config.sections import DatasetConfig
from monitors.contracts.contract import entries
from monitors.contracts.rules.classification import classified_columns, has_sensitive_word
from monitors.contracts.rules.tables import tables_of
from monitors.contracts.yaml_text import load_tree, plain

_VALUE = r"""["']?:[ \t]*["']?([\w$-]+(?:\.[\w$-]+)*)"""
_PATTERNS = (
    re.compile(rf"\bschema[\"']?:[\s\[{{-]{{1,200}}[\"']?name{_VALUE}"),
    re.compile(rf"^dataset{_VALUE}", re.MULTILINE),
    re.compile(rf"property[\"']?: *[\"']?dataset[\"',\s]{{1,200}}value{_VALUE}"),
)
_PHYSICAL = re.compile(rf"\bphysicalName{_VALUE}")
_ANY_NAME = re.compile(r"""name["']?[ \t]*:[ \t]*["']?([^"',{}#\n]{1,200})""", re.IGNORECASE)


def presumed_masks(text: str) -> list[DatasetConfig]:
    """The columns that seem classified. If they cannot be told from the others, every name in the text."""
    found: list[tuple[str, tuple[str, ...]]] = []
    # A document of the wrong shape can fail in any way.
    with suppress(Exception):
        found = _suspect_columns(text)
    if not any(columns for _, columns in found) and has_sensitive_word(text.splitlines()):
        names = tuple({storable(name.strip()) for name in _ANY_NAME.findall(text)} - {""})
        found = [(table, names) for table in {*names, *tables_named_in(text)}]
    return [DatasetConfig.model_construct(table=table, masked_columns=columns) for table, columns in found]


def _suspect_columns(text: str) -> list[tuple[str, tuple[str, ...]]]:
    found = []
    for table in tables_of(plain(load_tree(text, "contract"))):
        suspects = [node for _, node in entries(table.node, "properties") if has_sensitive_word(node)]
        columns = (*classified_columns(table), *(name for node in suspects for name in _names(node)))
        found += [(name, columns) for name in {table.physical, *_names(table.node)}]
    return found


def _names(node: dict[str, object]) -> list[str]:
    return [str(value) for key, value in node.items() if key.lower().endswith("name")]


def tables_named_in(text: str) -> list[str]:
    first, *named = (pattern.findall(text) for pattern in _PATTERNS)
    # One without a dot is more likely a column's.
    physical = [each for each in _PHYSICAL.findall(text) if "." in each]
    found = [each for names in named for each in names] or physical or first
    return sorted({storable(each) for each in found})
