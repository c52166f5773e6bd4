"""Once a column is classified, no page shows its values, though they were stored before."""

from tests.support.ports import wait_for
from tests.support.warehouses import Warehouse

SECRET = "078-05-1120"
CHECKS = [
    {"type": "accepted_values", "column": "nick", "values": ["x"]},
    {"type": "min", "column": "nick", "equals": "x"},
]


def configure(hopwatch, **dataset):
    warehouse = Warehouse(f"sqlite:///{hopwatch.folder}/warehouse.db")
    warehouse.execute(f"CREATE TABLE IF NOT EXISTS t AS SELECT 1 AS id, '{SECRET}' AS nick")
    hopwatch.configure(**warehouse.config(*CHECKS, time_column=None, **dataset), sweep_every="1s")


def test_pages_mask_what_no_sweep_has_masked_yet(hopwatch):
    configure(hopwatch)
    hopwatch.run("check")
    gate = hopwatch.json("gate", "t", "--mode", "quarantine")
    http = hopwatch.serve("--role", "ingest").http
    paths = ["/quarantine", "/quarantine/1", "/dataset?name=t", f"/gate?id={gate['id']}"]
    assert [path for path in paths if SECRET in http.get(path).text] == paths

    configure(hopwatch, masked_columns="nick")
    assert http.post("/api/v1/reload").status_code == 200
    pages = {path: http.get(path).text for path in paths}
    assert [path for path, text in pages.items() if SECRET in text or "[masked]" not in text] == []


def test_a_timeline_loses_the_values_that_it_quoted(hopwatch):
    def timelines():
        incidents = hopwatch.get("incidents")["incidents"]
        return [entry["note"] for incident in incidents for entry in incident["timeline"]]

    configure(hopwatch)
    http = hopwatch.serve().http
    wait_for(lambda: len(timelines()) == len(CHECKS))
    for incident in (1, 2):
        http.post(f"/incidents/{incident}", data={"action": "check", "note": "mine (as typed)"})
    quoting = [note.split()[0] for note in timelines() if SECRET in note]
    assert {"The", "Checked"} == set(quoting)

    configure(hopwatch, masked_columns="nick")
    hopwatch.run("check")
    assert SECRET not in repr(timelines())
    assert sum(note.endswith("since\nmine (as typed)") for note in timelines()) == quoting.count("Checked")
