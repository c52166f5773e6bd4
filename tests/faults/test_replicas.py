import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

import psycopg

from tests.support.family import family_of, needs_proc, signal_all
from tests.support.ports import wait_for
from tests.support.traffic import Traffic
from tests.support.warehouses import Warehouse

# Holds a sweep in its transaction, with the incident written and its message not yet.
TRAP = """
    CREATE FUNCTION trap() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END $$;
    CREATE TRIGGER trap BEFORE INSERT ON outbox FOR EACH ROW EXECUTE FUNCTION trap()
"""
TRAPPED = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()"
POLLED_IN = "SELECT evaluated_at / 1000000 FROM check_results WHERE check_type = 'freshness'"


def holdings(server):
    """By port."""
    return {
        int(replica["name"].split(":")[-1]): replica["holds"] for replica in server.get("servers")["servers"]
    }


def together(*starts):
    with ThreadPoolExecutor() as pool:
        return [future.result() for future in [pool.submit(start) for start in starts]]


@needs_proc
def test_one_of_two_replicas_freezes_and_then_one_is_killed_in_the_middle_of_a_sweep(
    serve, receiver, postgres_store_url, tmp_path
):
    def strike(blow):
        with traffic.eased():
            wait_for(lambda: [len(held) for held in holdings(replicas[0]).values()] == [2, 2])
        traffic.flow()
        held = holdings(replicas[0])
        survivor, victim = sorted(replicas, key=lambda replica: "sweep" in held[replica.port])
        store.execute("SELECT pg_advisory_lock(1)")
        traffic.fail(victim, f"before_{blow.name}")
        wait_for(lambda: store.execute(TRAPPED).fetchone())
        signal_all(family_of(victim), blow)
        store.execute("SELECT pg_advisory_unlock(1)")
        traffic.fail(survivor, f"after_{blow.name}")
        with traffic.eased():
            wait_for(
                lambda: len({message["id"] for message in receiver.taken()}) >= len(traffic.failed_jobs), 60
            )
            wait_for(lambda: len(holdings(survivor)[survivor.port]) == 4)
        return survivor

    url, warehouse = postgres_store_url, Warehouse(f"sqlite:///{tmp_path}/shop.db")
    warehouse.table("ts timestamp", [(datetime.now(UTC).isoformat(),)], name="orders")
    check = {"type": "freshness", "max_age": "1h", "time_column": "ts"}
    polled = {
        "warehouses": {"dwh": {"url": warehouse.url}},
        "datasets": [{"table": "orders", "warehouse": "dwh", "every": "1s", "checks": [check]}],
    }
    replicas = together(*[partial(serve, url, **polled)] * 2)
    with psycopg.connect(url, autocommit=True) as store, Traffic(*replicas) as traffic:
        store.execute(TRAP)
        try:
            strike(signal.SIGSTOP)
        finally:
            signal_all([pid for replica in replicas for pid in family_of(replica)], signal.SIGCONT)
        survivor = strike(signal.SIGKILL)
        seconds = [row[0] for row in store.execute(POLLED_IN)]
    traffic.assert_nothing_is_lost(url, receiver)
    assert len(survivor.get("incidents")["incidents"]) == len(traffic.failed_jobs)
    assert 1 < len(seconds) == len(set(seconds))


def test_split_roles_make_one_collector(serve, receiver, postgres):
    url = postgres.new_database()
    ingest, monitors = together(*(partial(serve, url, "--role", role) for role in ("ingest", "monitors")))
    refusal = monitors.http.post("/api/v1/lineage", json={})
    assert (refusal.status_code, "role `monitors`" in refusal.text) == (503, True)
    traffic = Traffic(ingest, monitors)
    traffic.fail(ingest, "load")
    traffic.assert_nothing_is_lost(url, receiver)
    listed = {replica["role"]: len(replica["holds"]) for replica in ingest.get("servers")["servers"]}
    assert listed == {"ingest": 0, "monitors": 2}
    assert monitors.get("trace", name="out_load")["status"] == "broken"
