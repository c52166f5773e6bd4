"""Seeded histories with every kind of trouble in them, for the property tests."""

import json
import re
import uuid

from tests.support.airflow import DagRun, marked_success
from tests.support.dbt import Invocation
from tests.support.events import at, run

TABLES = ("a", "b", "c", "d", "e", "m", "v", "top", "feed")
SCHEDULES = [{"namespace": "n", "name": "j0", "schedule": "0 */2 * * *"}]
ORDER = {"load": ["prepare"], "prepare": ["dbt"], "dbt": ["publish"], "publish": []}
PLAIN_JOBS = {"j0": ([], ["b"]), "j1": (["a", "b"], ["c"]), "j2": (["c"], ["d"]), "j3": (["top", "d"], ["e"])}


def random_events(rng, hours=12, calm=0.75):
    """Times are coarse, so that many are equal. `calm` is the share of runs that go well."""

    def end():
        return "COMPLETE" if rng.random() < calm else rng.choice(("FAIL", "FAIL", "ABORT", None))

    events = []
    for _ in range(2 * hours):
        job = rng.choice(list(PLAIN_JOBS))
        inputs, outputs = PLAIN_JOBS[job]
        if rng.random() > calm:
            inputs, outputs = (rng.sample(TABLES[:5], rng.randint(0, 2)) for _ in range(2))
        lasts = at(rng.choice((0, 0.1, 0.1, 1))) - at(0)
        events += run(rng.randrange(2 * hours) / 2, job, inputs, outputs, end(), lasts)
    for hour in range(0, hours, 2):
        events += _dag_run(rng, hour, end, calm) if rng.random() < (1 + calm) / 2 else []
    # Every table is known from the outset.
    events = run(-1, "reader", TABLES) + [event for event in events if rng.random() < 1 - (1 - calm) / 5]
    return with_seeded_ids(rng, events)


def _dag_run(rng, hour, end, calm):
    is_usual = rng.random() < calm
    dag = DagRun(
        "d",
        hour,
        ORDER,
        kind="scheduled" if is_usual else rng.choice(("manual", "backfill", "scheduled")),
        due=hour if is_usual else hour - rng.choice((0, 4)),
        timetable={"expression": "0 */2 * * *", "timezone": "UTC"},
    )
    states, stopped = {}, None
    for step, task in enumerate(ORDER):
        time, ending = hour + step / 5, end()
        if stopped or rng.random() > 1 - (1 - calm) / 4:
            states[task] = stopped = stopped or "skipped"
            continue
        inputs, outputs = {"load": ([], ["a"]), "publish": (["top"], ["feed"])}.get(task, ([], []))
        index = rng.choice((-1, -1, -1, 0, 1)) if task == "load" else -1
        options = {"tries": (1, rng.randint(0, 1)), "index": index, "lasts": at(0.15) - at(0)}
        dag.task(task, time, inputs, outputs, ending, **options)
        if task == "dbt":
            dag.events += _invocation(rng, time, dag.last_task[0], end)
        states[task] = "success" if ending == "COMPLETE" else "failed"
        stopped = None if ending == "COMPLETE" else "upstream_failed"
        if ending == "FAIL" and rng.random() < 0.2:
            dag.events.append(marked_success(dag.last_task, hour + 1.5))
    return dag.end(hour + 1, **states)


def _invocation(rng, time, task, end):
    dbt, ending = Invocation(time, rng.choice((None, task, task))), end()
    dbt.model("m", ["a", "b"], ending)
    if ending == "COMPLETE":
        dbt.checks("m", unique="pass" if end() == "COMPLETE" else rng.choice(("fail", "skipped")))
        dbt.model("v", ["m"], materialized="view").model("top", ["v", "c"], end())
    return dbt.end()


def with_seeded_ids(rng, events):
    """Run ids settle ties in time."""
    ids = {}

    def seeded(match):
        return ids.setdefault(match[0], str(uuid.UUID(int=rng.getrandbits(128))))

    return json.loads(re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", seeded, json.dumps(events)))
