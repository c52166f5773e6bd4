"""Builds events. Times are hours after the start of DAY, or ISO text."""

import uuid
from datetime import UTC, datetime, timedelta

from lineage.timestamps import parse_timestamp

DAY = datetime(2026, 10, 1, tzinfo=UTC)
NAMESPACE = "n"
MINUTE = 1 / 60


def at(time):
    if isinstance(time, datetime):
        return time
    return parse_timestamp(time) if isinstance(time, str) else DAY + timedelta(hours=time)


def dataset(name, namespace=NAMESPACE, **facets):
    return name if isinstance(name, dict) else {"namespace": namespace, "name": name, "facets": facets}


def event(
    kind, time, job, run_id, inputs=(), outputs=(), run_facets=None, job_facets=None, namespace=NAMESPACE
):
    return {
        "eventType": kind,
        "eventTime": at(time).isoformat(),
        "producer": "https://example.com/tests",
        "run": {"runId": run_id, "facets": run_facets or {}},
        "job": {"namespace": namespace, "name": job, "facets": job_facets or {}},
        "inputs": [dataset(name) for name in inputs],
        "outputs": [dataset(name) for name in outputs],
    }


def run(time, job, inputs=(), outputs=(), end="COMPLETE", lasts=timedelta(seconds=1), run_id=None, **options):
    """A START and, unless `end` is None, its closing event."""
    run_id = run_id or str(uuid.uuid4())
    events = [event("START", time, job, run_id, inputs, outputs, **options)]
    return events + ([event(end, at(time) + lasts, job, run_id, inputs, outputs, **options)] if end else [])


def parent(child_of):
    """The run facets of a child of the run that this event belongs to."""
    job = {key: child_of["job"][key] for key in ("namespace", "name")}
    return {"parent": {"run": {"runId": child_of["run"]["runId"]}, "job": job}}
