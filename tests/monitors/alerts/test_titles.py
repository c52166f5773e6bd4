import pytest

from monitors.incidents.actions import consumer_report
from monitors.incidents.records import Harm, Incident, Severity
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
    harm = Harm(
        "slo", "orders", "freshness", Severity.PAGE, burn, "ann", "planner", "shelves\nare empty.", spent
    )
    incident = Incident(1, "slo", "", Severity.PAGE, consumer_report("x", None, None, at(0)), at(0), [harm])
    assert title_of(incident) == f"orders freshness {state} [ann]: shelves are empty."
