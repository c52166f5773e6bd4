import pytest

from tests.support.dbt import Project
from tests.support.events import dataset, run


def load(time, rows, change="OVERWRITE", end="COMPLETE", **facets):
    table = dataset("t", lifecycleStateChange={"lifecycleStateChange": change} if change else None, **facets)
    return run(time, "load", [], [table | {"outputFacets": {"outputStatistics": {"rowCount": rows}}}], end)


@pytest.mark.parametrize(
    ("counts", "status"),
    [
        ([400, 0], "broken"),
        ([400, 0, 0, 0], "broken"),
        ([400, 400, 0, 400, 400, 0], "broken"),
        ([400, 0, 400], "healthy"),
        ([400, -1], "healthy"),
        ([0, 0], "healthy"),
        ([0, 5, 0, 5, 0], "healthy"),
        ([0, 5, 5, 5, 5, 0, 5, 5, 5, 5, 0], "healthy"),
    ],
)
def test_only_a_table_that_is_seldom_empty_is_broken_by_it(deployment, counts, status):
    deployment.send(*(load(hour, rows) for hour, rows in enumerate(counts)))
    assert deployment.status("t", len(counts))[0] == status


@pytest.mark.parametrize("options", [{"change": None}, {"datasetType": {"datasetType": "VIEW"}}])
def test_an_append_or_a_view_without_rows_is_no_fault(deployment, options):
    deployment.send(load(1, 400, **options), load(2, 0, **options))
    assert deployment.status("t", 3) == ("healthy",)


@pytest.mark.parametrize("mode", ["default", "artifacts"])
def test_only_the_first_empty_table_is_the_cause(deployment, tmp_path, mode):
    shop = Project(mode, tmp_path, stg=["orders"], mart=["stg"])
    deployment.send(shop.invoke(1), shop.invoke(2, {"stg": 0, "mart": 0}))
    answer = deployment.trace("mart", 3)
    assert (answer.status, [cause.dataset.name for cause in answer.causes]) == ("broken", ["db.marts.stg"])
    assert len(deployment.sweep(3)) == 1


@pytest.mark.parametrize("materialized", ["table", "incremental"])
def test_a_run_with_empty_repairs_no_failed_model(deployment, tmp_path, materialized):
    shop = Project("artifacts", tmp_path, stg=["orders"])
    dry_run = shop.invoke(2, {"stg": 0}, empty=True)
    for output in (output for event in dry_run for output in event.get("outputs", ())):
        output["facets"]["dbt_model"]["config"]["materialized"] = materialized
    deployment.send(shop.invoke(1, {"stg": "error"}), dry_run, shop.invoke(4))
    assert deployment.status("stg", 3) == ("broken", "failed model.shop.stg")
    assert deployment.status("stg", 5) == ("healthy",)


@pytest.mark.parametrize(("full_refresh", "status"), [(False, "healthy"), (True, "broken")])
def test_a_full_refresh_overwrites_an_incremental_model(deployment, tmp_path, full_refresh, status):
    shop = Project("artifacts", tmp_path, stg=["orders"])
    events = shop.invoke(1) + shop.invoke(2, {"stg": 0}, full_refresh=full_refresh)
    for output in (output for event in events for output in event.get("outputs", ())):
        output["facets"]["dbt_model"]["config"]["materialized"] = "incremental"
    deployment.send(events)
    assert deployment.status("stg", 3)[0] == status
