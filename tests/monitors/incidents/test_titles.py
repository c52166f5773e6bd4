import pytest

from lineage.status.faults import Subject
from monitors.alerts.messages import Severity, SloImpact
from monitors.incidents.actions import consumer_report
from monitors.incidents.records import Incident
from monitors.incidents.titles import title_of
from tests.support.events import at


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
