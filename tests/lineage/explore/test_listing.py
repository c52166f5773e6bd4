from typing import get_args

import pytest

from collector.operations.statuses import DatasetStatus, RunStatus
from lineage.facts import Outcome
from lineage.status.faults import Status
from tests.support.events import run
from tests.support.exploring import explorer

EVERY = {"namespace": None, "at": None}


def pages(fetch, field, limit):
    found, offset = [], 0
    while offset is not None:
        page = fetch(limit=limit, offset=offset)
        assert len(getattr(page, field)) <= limit
        found, offset = found + getattr(page, field), page.next_offset
    return found


def datasets(deployment, limit=50, **query):
    ask = explorer(deployment, 9).datasets
    found = pages(lambda **paging: ask(**EVERY | {"q": None} | query, **paging), "datasets", limit)
    return [summary.dataset.name for summary in found]


def test_every_status_can_be_asked_for():
    assert (set(get_args(DatasetStatus)), set(get_args(RunStatus))) == (set(Status), set(Outcome))


@pytest.mark.parametrize("limit", [1, 2, 3, 50])
def test_a_filter_pages_through_its_matches(deployment, limit):
    deployment.send(*(run(1, f"load{n}", [], [f"t{n}"], "COMPLETE" if n % 3 else "FAIL") for n in range(8)))
    assert datasets(deployment, limit, status="broken") == ["t0", "t3", "t6"]
    assert datasets(deployment, limit, status="at_risk") == []


@pytest.mark.parametrize("limit", [1, 2, 3, 50])
def test_tables_that_only_the_config_names_are_listed_once(deployment, limit):
    deployment.configure(
        warehouses={"dwh": {"url": "sqlite://", "namespace": "dwh"}},
        datasets=[{"table": table, "warehouse": "dwh"} for table in ("z", "y", "both")],
    )
    event = run(1, "load")[-1] | {"outputs": [{"namespace": "dwh", "name": name} for name in ("a", "both")]}
    deployment.send(event)
    assert datasets(deployment, limit) == ["y", "z", "a", "both"]
    assert datasets(deployment, limit, q="Z") == ["z"]
    assert datasets(deployment, limit, namespace="other") == []


def test_a_job_whose_last_run_went_well_is_still_found_as_missed(deployment):
    deployment.configure(jobs=[{"namespace": "n", "name": "late", "schedule": "0 * * * *"}])
    deployment.send(run(0, "late"), run(0, "fine"), run(0, "bad", end="FAIL"))

    def jobs(status):
        page = explorer(deployment, 600).jobs(**EVERY, q=None, status=status, limit=9, offset=0)
        return [job.job.name for job in page.jobs]

    assert [jobs(status) for status in ("missed", "failed", "succeeded")] == [
        ["late"],
        ["bad"],
        ["fine", "late"],
    ]


def test_runs_are_narrowed_to_an_outcome(deployment):
    deployment.send(run(1, "load", end="FAIL"), run(2, "load"), run(3, "load", end="FAIL"))
    page = explorer(deployment, 9).runs(**EVERY, job="load", status="failed", limit=1, offset=1)
    assert ([summary.outcome for summary in page.runs], page.next_offset) == (["failed"], None)
