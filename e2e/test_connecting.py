import ast

from e2e.support import manual
from e2e.support.paths import EXAMPLE


def test_the_example_dag_passes_dbt_what_the_manual_says():
    module = ast.parse((EXAMPLE / "dags/dbt_shop.py").read_text())
    assigned = {node.targets[0].id: node.value for node in module.body if isinstance(node, ast.Assign)}

    assert ast.literal_eval(assigned["PARENT_RUN"]) == manual.operator_settings()


def test_the_server_needs_its_token(shop):
    assert shop.hopwatch.http.post("/api/v1/lineage", json={}).status_code == 401
