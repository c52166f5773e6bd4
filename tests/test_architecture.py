"""The rules of docs/architecture.md that import-linter cannot hold."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TOOL = re.compile(r"airflow|dbt|spark|flink|cosmos|(?<![a-z])dag(?![a-z])", re.IGNORECASE)
NEUTRAL = (
    "lineage/runs",
    "lineage/graph",
    "lineage/schedules",
    "lineage/status",
    "lineage/trace",
    "lineage/explore",
)


def names_in(node):
    """Identifiers only: a comment may give a tool as an example."""
    yield from (getattr(node, field, None) for field in ("id", "attr", "name", "arg", "module"))
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "JobKind":
        yield "a dbt or Airflow kind of job"


@pytest.mark.parametrize("folder", [*NEUTRAL, "monitors/incidents"])
def test_no_code_above_the_producers_names_a_tool(folder):
    paths = list((ROOT / folder).glob("*.py"))
    nodes = ((path.name, node) for path in paths for node in ast.walk(ast.parse(path.read_text())))
    found = {(file, name) for file, node in nodes for name in names_in(node) if name and TOOL.search(name)}
    assert (bool(paths), found) == (True, set())
