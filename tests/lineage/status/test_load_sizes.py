import sqlite3
from contextlib import closing
from random import Random

import pytest

from lineage.status.load_sizes import Load, LoadHistory
from monitors.anomaly.automatic import watched_warehouses
from monitors.anomaly.load_counts import count_loads
from tests.support.events import at, dataset, run

USUAL = [1000 + 20 * (day % 4) for day in range(15)]


def load(day, rows, job="load", table="t", inputs=()):
    output = dataset(table) | {"outputFacets": {"outputStatistics": {"rowCount": rows}}}
    return run(24 * day + 2, job, inputs, [output])


def status_after(deployment, counts):
    deployment.send(*(load(day, rows) for day, rows in enumerate(counts)))
    return deployment.status("t", 24 * len(counts) - 21)


@pytest.mark.parametrize("rows", [0, 510, 2050])
def test_an_empty_halved_or_doubled_load_is_named_with_its_run(deployment, rows):
    assert status_after(deployment, [*USUAL, rows]) == ("at_risk", "check_failed load")
    (message,) = deployment.sweep(24 * 15 + 3)
    cause = message["incident"]["cause"]
    assert (cause["check"], bool(cause["run_id"]), "usually writes about 1,0" in cause["message"]) == (
        "load_size",
        True,
        True,
    )
    deployment.accept("t", 24 * 15 + 4)
    assert deployment.status("t", 24 * 15 + 5) == ("healthy",)


@pytest.mark.parametrize(
    "counts",
    [
        [*USUAL, 800],
        [*USUAL, 0, 2050],
        [1] * 15 + [0],
        [1000, 1000, 1000, 0],
        ([1000] * 5 + [0, 0]) * 3,
        ([1000] * 6 + [2500]) * 3,
    ],
)
def test_a_catch_up_a_placeholder_and_a_weekly_shape_are_quiet(deployment, counts):
    assert status_after(deployment, counts) == ("healthy",)


def test_an_empty_load_explains_those_downstream(deployment):
    for day, rows in enumerate([*USUAL, 0]):
        deployment.send(load(day, rows), load(day + 0.02, rows, "copy", "u", ["t"]))
    (message,) = deployment.sweep(24 * 15 + 3)
    assert message["incident"]["cause"]["job"]["name"] == "load"


@pytest.mark.parametrize("spread", [0.05, 0.2, 0.5, 1])
def test_noise_is_almost_never_odd(spread):
    chance, odd = Random(spread), 0
    for _ in range(20):
        loads = [Load(at(24 * day), day, round(chance.lognormvariate(7, spread))) for day in range(40)]
        odd += len(LoadHistory(loads, grows_with_gap=True).outliers(loads[0].at))
    assert odd <= 2


@pytest.mark.parametrize(("rows", "status"), [(0, "at_risk"), (2000, "at_risk"), (1000, "healthy")])
@pytest.mark.parametrize("outputs", [["t"], []], ids=["reported", "in the config"])
def test_a_load_without_a_count_is_counted_in_a_watched_warehouse(
    deployment, tmp_path, rows, status, outputs
):
    path = tmp_path / "warehouse.db"
    warehouse = {"url": f"sqlite:///{path}", "namespace": "n", "watch": True}
    jobs = [] if outputs else [{"namespace": "n", "name": "load", "outputs": ["t"]}]
    deployment.configure(warehouses={"w": warehouse}, jobs=jobs)
    (watched,) = watched_warehouses(deployment.config.warehouses, []).values()
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("CREATE TABLE t (n)")
        deployment.watch(0)
        for day, added in enumerate([*USUAL, rows]):
            connection.execute("INSERT INTO t SELECT value FROM json_each(?)", [str([1] * added)])
            deployment.send(run(24 * day + 2, "load", [], outputs))
            count_loads(deployment.store, deployment.settings, watched, lambda day=day: at(24 * day + 2.01))
    answer = deployment.trace("t", 24 * 15 + 2.02)
    assert (answer.status, [cause.check for cause in answer.causes]) == (
        status,
        ["load_size"] * (rows != 1000),
    )


def test_the_plan_for_a_doubled_load_says_to_delete_first(deployment):
    status_after(deployment, [*USUAL, 2050])
    (step,) = deployment.trace("t", 24 * 15 + 3).rerun
    assert (step.command, "Delete those that the run added" in step.note) == (None, True)


def test_a_peak_at_each_months_end_is_quiet(deployment):
    assert status_after(deployment, [3000 if day in (30, 60) else 1000 for day in range(61)]) == ("healthy",)


@pytest.mark.parametrize(("rows", "status"), [(0, "at_risk"), (2100, "at_risk"), (580, "healthy")])
def test_a_run_in_between_excuses_a_smaller_load_but_no_empty_or_doubled_one(deployment, rows, status):
    deployment.send(*(load(day, count) for day, count in enumerate(USUAL)), load(14.4, 420), load(15, rows))
    assert deployment.status("t", 24 * 15 + 3)[0] == status


def test_a_rerun_that_added_nothing_does_not_excuse_the_next_empty_load(deployment):
    deployment.send(*(load(day, count) for day, count in enumerate(USUAL)), load(14.7, 0), load(15, 0))
    assert deployment.status("t", 24 * 15 + 3)[0] == "at_risk"
