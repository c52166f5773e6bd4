"""Moves the nightly DAGs about half a day away, so that none falls due while the tests run."""

import re
from datetime import UTC, datetime, timedelta

LAST_DUE = (datetime.now(UTC) - timedelta(hours=12)).replace(minute=0, second=0, microsecond=0)
# The logical dates that the sales DAGs catch up on.
SALES_RUNS = [LAST_DUE - timedelta(days=days) for days in (3, 2, 1, 0)]
# Each of those runs loads the day before.
SALES_DAYS = [run.date() - timedelta(days=1) for run in SALES_RUNS]


def moved(match):
    return str((LAST_DUE.hour + int(match[0]) - 5) % 24)


def reschedule(dags):
    for path in dags.glob("*.py"):
        path.write_text(re.sub(r"(?<=0 )[2-5](?= \* \* \*)", moved, path.read_text()))
    catchup = f'catchup=True, start_date=datetime.fromisoformat("{SALES_RUNS[0]}")'
    for path in (dags / "sales.py", dags / "visits.py"):
        path.write_text(path.read_text().replace("start_date=START", catchup))
