"""What the pages say of an incident."""

from html import escape

from tests.support.events import at, run
from tests.support.warehouses import Warehouse


def test_a_fixed_incident_asks_for_a_rebuild_only_while_one_is_needed(deployment, client_at, tmp_path):
    def said(hour):
        deployment.sweep(hour)
        client = client_at(hour)
        # The timeline keeps the earlier titles.
        text = client.get("/incidents").text + client.get("/incidents/1").text.partition("Timeline")[0]
        in_pages = [awaited for awaited in ("rebuild", "checks") if f"waiting for {awaited}" in text]
        return client.get("/api/v1/incidents/1").json()["waiting_for"], in_pages

    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    warehouse.table("ts timestamp", [at(1)])
    check = {"type": "freshness", "max_age": "80m"}
    deployment.configure(**warehouse.config(check, options={"namespace": "n"}))
    deployment.send(run(1, "load", [], ["raw"]), run(1.1, "build", ["raw"], ["t"]))
    deployment.send(run(2, "load", [], ["raw"], "FAIL"), run(2.1, "build", ["raw"], ["t"]))
    deployment.poll(3)
    assert said(3) == (None, [])
    deployment.send(run(3.1, "load", [], ["raw"]))
    assert said(3.2) == ("rebuild", ["rebuild"])
    deployment.send(run(3.3, "build", ["raw"], ["t"]))
    assert said(3.4) == ("checks", ["checks"])


def test_an_error_is_shown_letter_for_letter(deployment, client_at):
    error = "Unknown column `<b>id</b>` in `shop`.`orders`"
    *start, failure = run(1, "load", [], ["raw"], "FAIL")
    failure["run"]["facets"] = {"errorMessage": {"message": error, "programmingLanguage": "sql"}}
    deployment.send(start, failure)
    deployment.sweep(2)
    client = client_at(2)
    for path in ("/incidents/1", "/dataset?name=raw", "/job?name=load"):
        text = client.get(path).text
        assert (f">{escape(error)}</pre>" in text, "<b>id" in text) == (True, False), path
