"""A store with incidents and gates' results as the release wrote them."""

import json
from contextlib import closing

import pytest
from sqlalchemy import MetaData, insert, select

from lineage.status.faults import Subject, SubjectKind
from monitors.incidents.records import open_incidents, save
from sql.migrate import upgrade
from sql.schema import bookmarks, check_results, incidents
from sql.schema.gates import quarantined_rows
from sql.store import Store, open_store
from tests.support.events import at

TIME = "2026-10-01T00:00:00Z"
CAUSE = dict.fromkeys(("job", "run_id", "dataset", "owner", "log_url")) | {
    "kind": "failed",
    "since": TIME,
    "fixed": False,
    "message": "disk full",
    "path": [],
    "effect": "broken",
}
ROOTS = """job:1 missed:2 check:-3 skip:4 gate:5 slo:6 budget:6 silent:a:b error:7
warehouse:dw kafka: contract:8 reported:x"""


def report(**more):
    return {"cause": CAUSE, "datasets": [], "rerun": [], "symptoms": ["check:9"]} | more


def incident(number, root, merged_into=None, **more):
    body = {"id": None, "root": root, "title": "t", "severity": "warn", "opened_at": TIME, "harms": []}
    body |= {"announced": "gist", "told_at": TIME, "report": report(**more), "stopped_runs": []}
    row = {"id": number, "root": root, "open_root": None if merged_into else root, "merged_into": merged_into}
    return row | {"opened_at": 0, "body": json.dumps(body)}


def gate_result(number, group):
    keys = {"id": number, "gate_id": "g", "group_key": group, "series_key": 70 + number, "scope_key": 0}
    names = {"dataset": "t", "check_name": "ids", "status": "fail", "failing_rows": number}
    return keys | names | {"map_index": -1, "try_number": 1, "submitted_at": 0, "alerting": True}


@pytest.fixture
def upgraded(blank_url):
    gate = {"gate_ids": ["g"], "checks": ["lineage"], "table": "t", "stopped": True, "run": "d (r1)"}
    silence = {"namespace": "a:b", "since": TIME, "back_at": None, "members": {"missed:10": report()}}
    extras = {"silent:a:b": {"silence": silence}}
    result = {
        "check_key": 1,
        "dataset": "t",
        "check_name": "ids",
        "status": "pass",
        "message": "",
        "check_type": "x",
    }
    row = {
        "result_id": 1,
        "gate_id": "g",
        "dataset": "t",
        "check_name": "ids",
        "body": "{}",
        "quarantined_at": 0,
    }
    rows = [
        *(
            ("incidents", incident(n, root, **extras.get(root, {})))
            for n, root in enumerate(ROOTS.split(), 1)
        ),
        ("incidents", incident(20, "gate:-11", 1, gate=gate | {"latest_at": TIME, "causes": ["job:1"]})),
        ("bookmarks", {"name": "owed:12:acknowledged", "instant": 1}),
        ("check_results", result | {"evaluated_at": 0}),
        ("gate_results", gate_result(1, -11)),
        ("gate_results", gate_result(2, 12)),
        ("quarantined_rows", row),
    ]
    released = MetaData()
    with closing(Store(blank_url)) as old, old.write_any_format() as connection:
        upgrade(connection, to="0009")
        released.reflect(connection)
        for table, values in rows:
            connection.execute(insert(released.tables[table]), values)
    with closing(open_store(blank_url)) as store, store.write() as connection:
        yield connection


def test_incidents_of_every_kind_open_and_are_stored_under_the_same_names(upgraded):
    found = open_incidents(upgraded)
    assert [str(root) for root in found] == ROOTS.split()
    newer = {SubjectKind.LOAD, SubjectKind.SCHEDULER_API, SubjectKind.DEADLINE}
    assert {root.kind for root in found} == set(SubjectKind) - newer
    holder = found[Subject.parse("job:1")]
    assert (holder.notified, holder.stopped_runs) == ("gist", ["d (r1)"])
    assert list(found[Subject.parse("silent:a:b")].report.silence.members) == [Subject.parse("missed:10")]

    for stored in found.values():
        save(upgraded, stored)
    assert open_incidents(upgraded) == found
    body = json.loads(upgraded.scalar(select(incidents.c.body).where(incidents.c.id == 1)))
    assert (body["root"], body["announced"], body["report"]["symptoms"]) == ("job:1", "gist", ["check:9"])
    assert upgraded.scalars(select(incidents.c.id).where(incidents.c.closed_at.is_not(None))).all() == [12]
    assert upgraded.execute(select(bookmarks)).all() == []


def test_gates_results_keep_their_quarantined_rows_and_leave_room_for_more(upgraded):
    result = check_results.c
    moved = select(result.check_key, result.alerting, result.dismissed).where(result.gate_id == "g")
    assert upgraded.execute(moved.order_by(result.id)).all() == [(71, True, False), (72, True, True)]
    copied = select(result.check_key).join(quarantined_rows, quarantined_rows.c.result_id == result.id)
    assert upgraded.scalars(copied).all() == [71]
    texts = dict.fromkeys(("dataset", "check_name", "status", "message", "check_type"), "")
    new = insert(check_results).values(texts | {"check_key": 1, "evaluated_at": at(0)})
    assert upgraded.scalar(new.returning(result.id)) == 4
