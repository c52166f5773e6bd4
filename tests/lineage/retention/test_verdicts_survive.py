"""A pruned store and its whole twin must answer alike."""

import random
from datetime import timedelta

import pytest

from lineage.graph.lookup import find_dataset
from lineage.ingest import log
from lineage.retention import prune_events
from lineage.trace.downstream import flows_into
from tests.support.airflow import DAILY, DagRun
from tests.support.dbt import Invocation
from tests.support.events import at, run
from tests.support.seeds import seeds

DAYS, KEEP = 75, 5
ORDER = {"raw": ["other"], "other": []}
TABLES = ("raw", "other", "stg", "mart", "monthly", "learned", "dead")


def day_of_events(day, chance):
    hour, events = 24 * day, []
    if chance.random() > 0.1:
        dag = DagRun("load", hour, ORDER, timetable=DAILY)
        fate = chance.choices(["ok", "fail", "retry", "skip", "kill"], [10, 3, 1, 1, 1])[0]
        if fate == "retry":
            dag.task("raw", hour + 0.1, outputs=["raw"], end="FAIL", tries=(1, 1))
        if fate != "skip":
            dag.task(
                "raw", hour + 0.2, outputs=["raw"], end={"fail": "FAIL", "kill": None}.get(fate, "COMPLETE")
            )
        if fate in ("ok", "retry"):
            dag.task("other", hour + 0.3, outputs=["other"])
        states = {"skip": ("skipped",) * 2, "ok": ("success",) * 2, "retry": ("success",) * 2}
        raw, other = states.get(fate, ("failed", "upstream_failed"))
        events += dag.end(hour + 0.4, raw=raw, other=other)
    if chance.random() < 0.2:
        # It lists both tasks: one that is left out counts as removed, and its history is not kept.
        kind = chance.choice(["backfill", "manual"])
        old = DagRun("load", hour + 1, ORDER, due=hour - 72, timetable=DAILY, kind=kind)
        events += old.task("raw", hour + 1.1, outputs=["raw"]).end(hour + 1.2, raw="success", other="skipped")
    dbt = Invocation(hour + 2)
    if chance.random() < 0.15:
        dbt.model("stg", ["raw"], end="FAIL")
    else:
        dbt.model("stg", ["raw"], sql=f"select {day}").checks(
            "stg", unique=chance.choice(["pass"] * 3 + ["fail"])
        )
        dbt.model("mart", ["stg", "other"])
    events += dbt.end()
    events += run(hour + 4, "monthly", ["mart", "learned"], ["monthly"]) if day % 30 == 10 else []
    events += run(hour + 5, "learned", [], ["learned"]) if chance.random() > 0.1 else []
    return events + (run(hour + 6, "dead", ["raw"], ["dead"]) if day < 20 else [])


def answers(deployment, time):
    with deployment.snapshot(time) as snapshot:
        graph = [flows_into(snapshot, find_dataset(snapshot, table)) for table in TABLES]
    return [deployment.trace(table, time) for table in TABLES], deployment.missed(time), graph


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.slow
def test_pruning_changes_no_answer_after_the_horizon(new_deployment, seed):
    chance, whole, pruned = random.Random(seed), new_deployment(), new_deployment()
    for first in range(0, DAYS, 25):
        events = [event for day in range(first, first + 25) for event in day_of_events(day, chance)]
        whole.send(events)
        pruned.send(events)
        now = 24 * (first + 25) - chance.uniform(0, 17)
        prune_events(pruned.store, pruned.settings, at(now), timedelta(days=KEEP))
        for time in (now, now + 30, now - 24 * KEEP + 0.01, now - chance.uniform(0, 24 * KEEP)):
            assert answers(pruned, time) == answers(whole, time)
    assert log.count_events(pruned.store) < 0.95 * log.count_events(whole.store)
    log.rebuild(pruned.store)
    assert answers(pruned, now) == answers(whole, now)
