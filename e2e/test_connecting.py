import ast

from e2e.support import manual
from e2e.support.paths import EXAMPLE


def test_the_example_dag_passes_dbt_what_the_manual_says():
    module = ast.parse((EXAMPLE / "dags/dbt_shop.py").read_text())
    assigned = {node.targets[0].id: node.value for node in module.body if isinstance(node, ast.Assign)}

    assert ast.literal_eval(assigned["PARENT_RUN"]) == manual.operator_settings()


def test_the_server_needs_its_token(running_shop):
    assert running_shop.hopwatch.http.post("/api/v1/lineage", json={}).status_code == 401


def test_the_navigation_entry_points_at_our_pages(running_shop):
    plugins = {
        plugin["name"]: plugin for plugin in running_shop.airflow.api("GET", "/api/v2/plugins")["plugins"]
    }

    (view,) = plugins["hopwatch"]["external_views"]
    assert (view["name"], view["href"], view["destination"]) == (
        "Hopwatch",
        running_shop.hopwatch.url,
        "nav",
    )
    assert view["category"] == "browse"


def test_the_connection_type_has_a_form_and_a_test(running_shop):
    def tried(token):
        fields = {"connection_id": "trial", "conn_type": "hopwatch", "host": running_shop.hopwatch.url}
        return running_shop.airflow.api("POST", "/api/v2/connections/test", json=fields | {"password": token})

    forms = {
        form["connection_type"]: form for form in running_shop.airflow.api("GET", "/ui/connections/hook_meta")
    }
    assert forms["hopwatch"]["standard_fields"]["password"]["title"] == "Token"
    assert tried(running_shop.hopwatch.environment["HOPWATCH_TOKEN"])["status"]
    refusal = tried("not-the-token")
    assert not refusal["status"]
    assert "401" in refusal["message"]
