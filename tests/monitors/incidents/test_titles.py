import pytest

from lineage.status.faults import Subject
from monitors.alerts.messages import Severity, SloImpact
from monitors.incidents.actions import consumer_report
from monitors.incidents.records import Incident
from monitors.incidents.titles import title_of
from tests.support.events import at, dataset, run


@pytest.mark.parametrize(
    ("burn", "spent", "state"),
    [
        (14.44, False, "burning at 14.4x"),
        (200, True, "budget spent, burning at 200x"),
        (None, True, "budget spent"),
    ],
)
def test_the_first_line_has_dataset_indicator_burn_owner_and_consequence(burn, spent, state):
    impact = SloImpact(
        "slo:", "orders", "freshness", Severity.PAGE, burn, "ann", "planner", "shelves\nare empty.", spent
    )
    incident = Incident(
        1, Subject.parse("slo:"), "", Severity.PAGE, consumer_report("x", None, None, at(0)), at(0), [impact]
    )
    assert title_of(incident) == f"orders freshness {state} [ann]: shelves are empty."


def test_a_resolved_incident_lists_all_that_it_affected(deployment):
    tables = [f"t{number}" for number in range(5)]
    deployment.send(run(0, "load", [], ["raw"]), run(1, "load", [], ["raw"], "FAIL"))
    deployment.send(*(run(2, f"build_{table}", ["raw"], [table]) for table in tables))
    deployment.sweep(3)
    deployment.send(run(4, "load", [], ["raw"]))
    for hour, table in enumerate(tables, 5):
        deployment.send(run(hour, f"build_{table}", ["raw"], [table]))
        deployment.sweep(hour + 0.5)
    last = deployment.messages()[-1]
    assert (last["event"], [table["name"] for table in last["incident"]["datasets"]]) == (
        "resolved",
        ["raw", *tables],
    )


def test_short_loads_that_become_normal_are_not_called_fixed(deployment):
    def load(day, rows):
        output = dataset("t") | {"outputFacets": {"outputStatistics": {"rowCount": rows}}}
        return run(24 * day, "load", [], [output])

    deployment.send(*(load(day, 1000 + day) for day in range(15)), load(15, 400), run(361, "b", ["t"], ["u"]))
    assert len(deployment.sweep(362)) == 1
    deployment.send(*(load(day, 400) for day in range(16, 23)))
    (waiting,) = deployment.sweep(529)
    deployment.send(run(530, "b", ["t"], ["u"]))
    (ended,) = deployment.sweep(531)
    assert (waiting["incident"]["title"].partition(":")[0], ended["event"]) == (
        "Waiting for rebuild",
        "resolved",
    )
    assert all("No fix was seen" in message["incident"]["title"] for message in (waiting, ended))
