"""A sweep works out only what may have changed."""

import pytest

from lineage.snapshot import open_snapshot
from lineage.status.refresh import pending_statuses
from tests.support.dbt import Invocation
from tests.support.events import at, run

MARTS = [f"mart{index}" for index in range(20)]


def revisited(deployment, time):
    with open_snapshot(deployment.store, deployment.settings, at(time)) as snapshot:
        return sorted(table.dataset.name for table in pending_statuses(snapshot).datasets.values())


@pytest.fixture
def hub(deployment):
    deployment.send(
        run(0, "load", [], ["raw"]), *(run(1, f"build_{mart}", ["raw"], [mart]) for mart in MARTS)
    )
    deployment.sweep(1.5)
    return deployment


def test_nothing_is_revisited_while_nothing_happens(hub):
    assert revisited(hub, 2) == []


def test_a_routine_load_revisits_none_of_its_readers(hub):
    hub.send(run(2, "load", [], ["raw"]))
    assert revisited(hub, 2.1) == ["raw"]


def test_a_failure_revisits_all_that_is_downstream_once(hub):
    hub.send(run(2, "load", [], ["raw"], "FAIL"))
    assert revisited(hub, 2.1) == sorted([*MARTS, "raw"])
    hub.sweep(2.1)
    hub.send(run(3, "load", [], ["raw"], "FAIL"))
    assert revisited(hub, 3.1) == ["raw"]


def test_a_rebuild_during_an_outage_revisits_only_that_table(hub):
    hub.send(run(2, "load", [], ["raw"], "FAIL"))
    hub.sweep(2.1)
    hub.send(run(3, "build_mart3", ["raw"], ["mart3"]))
    assert revisited(hub, 3.1) == ["mart3", "raw"]


def test_a_late_failure_revisits_those_that_read_the_table_since(hub):
    hub.send(run(3, "build_mart3", ["raw"], ["mart3"]), run(4, "load", [], ["raw"]))
    hub.sweep(4.1)
    hub.send(run(2, "load", [], ["raw"], "FAIL"), arrived=5)
    assert revisited(hub, 5) == ["mart3", "raw"]
    (opened,) = hub.sweep(5)
    assert [table["name"] for table in opened["incident"]["datasets"]] == ["mart3"]


def test_a_small_selection_revisits_no_other_model(deployment):
    whole = Invocation(0)
    for mart in MARTS:
        whole.model(mart)
    deployment.send(whole.end())
    deployment.sweep(1)
    deployment.send(Invocation(2).model("mart3").end())
    assert revisited(deployment, 2.5) == ["mart3"]
