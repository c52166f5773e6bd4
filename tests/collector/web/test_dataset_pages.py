"""What a dataset's page shows beside its trace."""

import re
from html import unescape

from tests.support.events import at, run


def test_the_calendar_is_loaded_afterwards_and_as_of_the_same_time(deployment, client_at):
    for day, end in enumerate(("COMPLETE", "FAIL", "COMPLETE")):
        deployment.send(
            run(24 * day + 1, "load", [], ["raw"], end), run(24 * day + 2, "build", ["raw"], ["mart"])
        )
    client = client_at(60)
    page = client.get("/dataset", params={"name": "mart", "at": at(27).isoformat()}).text
    calendar = client.get(unescape(re.search(r'data-load="\.([^"]+)"', page)[1])).text
    day = r'class="day \w+ (\w+)"'
    assert (re.findall(day, page), re.findall(day, calendar)) == ([], ["loaded", "stale"])
