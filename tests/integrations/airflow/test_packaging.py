import ast
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[3] / "integrations/airflow/hopwatch_airflow"


def test_it_imports_none_of_our_packages_and_only_what_it_depends_on():
    nodes = [node for path in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]

    imported = {module.partition(".")[0] for module in modules}
    assert imported - sys.stdlib_module_names == {"airflow", "hopwatch_airflow", "requests"}
