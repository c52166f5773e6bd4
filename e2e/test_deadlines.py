"""A load that runs slow on real Airflow is warned of before its table's deadline."""

from datetime import UTC, datetime

from e2e.support.waiting import wait_until

TABLE = "raw.fx_rates"


def test_a_slow_load_is_warned_of_before_its_deadline(shop):
    """`load_fx` starts each minute, and must be done by the next."""
    shop.hopwatch.reconfigure(datasets=[{"table": TABLE, "ready_by": "* * * * *"}])
    wait_until("six runs", lambda: shop.airflow.runs("load_fx").count("success") >= 6, seconds=600)
    shop.wait_until_quiet()
    assert shop.incidents() == []
    with shop.warehouse.locked(TABLE):
        (warning,) = wait_until("a warning", lambda: shop.told("opened"))
        (risk,) = warning["deadlines"]
        ahead = datetime.fromisoformat(risk["ready_by"]) - datetime.now(UTC)
        print(f"  warned {ahead.total_seconds():.0f} s ahead: {warning['title']}")
        assert ahead.total_seconds() > 0 and not risk["is_late"]
        assert warning["cause"]["job"]["name"].startswith("load_fx.")
        (update,) = wait_until("the update", lambda: shop.told("updated"))
        assert (update["id"], update["deadlines"][0]["is_late"]) == (warning["id"], True)
    wait_until("the incident to resolve", lambda: shop.told("resolved"))
    assert len(shop.told("opened")) == 1
    # Two loads waited for the lock and ran at once, which doubles the rates until the next.
    doubled = f"SELECT currency FROM {TABLE} GROUP BY currency HAVING count(*) > 1"
    wait_until("the next load", lambda: not shop.warehouse.rows(doubled))
