"""Lists, missed runs and doctor answer from stored rows just as they do without any."""

import random
from dataclasses import replace

import pytest
from sqlalchemy import event

from lineage.doctor.checkup import check_up
from lineage.explore.listing import NameSearch, Paging, list_datasets, list_jobs
from lineage.graph.sql_inputs import link_parsed_inputs
from lineage.indexes import rebuild_statuses
from lineage.ingest import log
from lineage.snapshot import open_snapshot
from lineage.status.faults import Status
from lineage.status.overlay import changes_since_sweep
from lineage.status.table import StatusUpdate
from lineage.trace.missed import missed_jobs
from tests.support.deployment import Deployment
from tests.support.events import at, dataset, run
from tests.support.recordings import SCENARIOS, recording

ALL = Paging(1000)
JOB_STATUSES = ("failed", "lost", "blocked", "running", "succeeded", "missed", "retired")


def answers(snapshot):
    return {
        **{status: list_datasets(snapshot, NameSearch.of(), ALL, status) for status in (None, *Status)},
        **{
            f"jobs {status}": list_jobs(snapshot, NameSearch.of(), ALL, status)
            for status in (None, *JOB_STATUSES)
        },
        "page": list_datasets(snapshot, NameSearch.of("T", "postgres://dwh:5432"), Paging(2, 1)),
        "missed": missed_jobs(snapshot),
        "doctor": check_up(snapshot),
    }


def present(deployment, time):
    link_parsed_inputs(deployment.store)
    return open_snapshot(deployment.store, deployment.settings, at(time))


def assert_agree(deployment, time):
    with present(deployment, time) as snapshot:
        assert changes_since_sweep(snapshot) is not None
        stored, fresh = answers(snapshot), answers(replace(snapshot, memo={}, lasting={StatusUpdate: None}))
    for question, answer in fresh.items():
        assert stored[question] == answer, (question, time)
    return stored


def random_run(chance, hour):
    def table():
        name = chance.choice(["db.s.t", "s.t", "db.s.T"]) + str(chance.randrange(4))
        return dataset(name, chance.choice(["postgres://dwh", "postgres://dwh", "postgres://dwh.internal"]))

    output = table()
    if chance.random() < 0.1:
        output["facets"] = {"symlinks": {"identifiers": [table() | {"type": "TABLE"}]}}
    end = chance.choice(["COMPLETE", "COMPLETE", "FAIL", None])
    return run(hour - chance.choice([0.5, 0.5, 9]), f"job{chance.randrange(6)}", [table()], [output], end)


@pytest.mark.parametrize("seed", [0, 1, 22])
def test_they_agree_between_sweeps_and_after_late_events_and_decisions(deployment, seed):
    chance = random.Random(seed)
    deployment.configure(
        jobs=[{"namespace": "n", "name": "job0", "schedule": "0 */6 * * *"}],
        warehouses={"dwh": {"url": "sqlite://", "namespace": "postgres://dwh"}},
        datasets=[{"table": "s.t1", "warehouse": "dwh"}],
    )
    deployment.send(run(1, "job1", [], ["first"]))
    deployment.sweep(2)
    for hour in (*range(10, 50, 4), 90, 200):
        if hour < 50:
            deployment.send(random_run(chance, hour), random_run(chance, hour + 0.1), arrived=hour)
        if hour == 30:
            deployment.retire("job1", hour)
        assert_agree(deployment, hour + 0.5)
        if chance.random() < 0.7:
            deployment.sweep(hour + 1)


@pytest.mark.parametrize("scenario", sorted(SCENARIOS)[::6])
def test_they_agree_while_a_recording_arrives(deployment, scenario):
    events = sorted(recording(scenario), key=lambda sent: at(sent["eventTime"]))
    deployment.sweep(events[0]["eventTime"])
    size = len(events) // 3 + 1
    for start in range(0, len(events), size):
        batch = events[start : start + size]
        deployment.send(batch)
        deployment.sweep(batch[-1]["eventTime"])
        assert_agree(deployment, batch[-1]["eventTime"])


def test_long_and_unusual_names_are_stored_sorted_found_and_rebuilt(store):
    deployment, chance = Deployment(store), random.Random(1)
    long = "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=3500))
    names = ["B", "a_%", f"m{long}", "z", "Ünï"]
    deployment.send(*(run(1, name, [], [name], "FAIL") for name in names[::2]))
    deployment.sweep(2)
    deployment.send(*(run(3, name, [], [name], "FAIL") for name in names[1::2]))
    for step in (lambda: None, lambda: deployment.sweep(4), lambda: log.rebuild(store, lambda _: None)):
        step()
        if not is_stored(deployment, 4):
            rebuild_statuses(store, deployment.settings, at(4))
        stored = assert_agree(deployment, 4)
        assert [summary.dataset.name for summary in stored["broken"].datasets] == names
        with present(deployment, 4) as snapshot:
            found = [list_jobs(snapshot, NameSearch.of(word), ALL).jobs for word in ("üNÏ", "_%")]
        assert [[summary.job.name for summary in jobs] for jobs in found] == [["Ünï"], ["a_%"]]


def test_rows_stored_under_another_config_are_not_used(deployment):
    deployment.send(run(1, "load", [], ["raw"], "FAIL"), run(2, "build", ["RAW_COPY"], ["mart"]))
    deployment.sweep(3)
    alias = {"from": {"namespace": "n", "name": "RAW_COPY"}, "to": {"namespace": "n", "name": "raw"}}
    deployment.configure(aliases=[alias])
    with present(deployment, 3) as snapshot:
        broken = list_datasets(snapshot, NameSearch.of(), ALL, "broken").datasets
    assert [summary.dataset.name for summary in broken] == ["mart", "raw"]


def test_a_filter_and_doctor_ask_no_more_of_a_larger_store(new_deployment):
    def statements(jobs):
        deployment, asked = new_deployment(), []
        deployment.send(*(run(1, f"job{n}", [], [f"t{n}"], "COMPLETE" if n else "FAIL") for n in range(jobs)))
        deployment.sweep(2)
        event.listen(deployment.store.engine, "before_cursor_execute", lambda *_: asked.append(1))
        with present(deployment, 2) as snapshot:
            assert len(list_datasets(snapshot, NameSearch.of(), ALL, "broken").datasets) == 1
            assert len(list_jobs(snapshot, NameSearch.of(), ALL, "failed").jobs) == 1
            assert [found.kind for found in check_up(snapshot).findings] == ["no_schedule"]
        return len(asked)

    assert statements(5) == statements(50) > 0


def is_stored(deployment, time):
    with present(deployment, time) as snapshot:
        return changes_since_sweep(snapshot) is not None


def test_a_list_does_not_do_the_work_of_a_sweep_that_is_far_behind(deployment, monkeypatch):
    monkeypatch.setattr("lineage.status.overlay.MOST_CHANGED_JOBS", 2)
    deployment.sweep(0)
    deployment.send(*(run(1, f"job{n}", [], [f"t{n}"], "FAIL") for n in range(3)))
    with present(deployment, 2) as snapshot:
        assert changes_since_sweep(snapshot) is None
        assert len(list_datasets(snapshot, NameSearch.of(), ALL, "broken").datasets) == 3
    deployment.sweep(2)
    assert is_stored(deployment, 2)
