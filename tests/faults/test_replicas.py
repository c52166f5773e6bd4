import signal

import psycopg
import pytest

from tests.support.family import family_of, needs_proc, signal_all
from tests.support.ports import wait_for
from tests.support.traffic import Traffic

# Holds a sweep in its transaction, with the incident written and its message not yet.
TRAP = """
    CREATE FUNCTION trap() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END $$;
    CREATE TRIGGER trap BEFORE INSERT ON outbox FOR EACH ROW EXECUTE FUNCTION trap();
    SELECT pg_advisory_lock(1)
"""
TRAPPED = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()"


def holdings(server):
    """By port."""
    return {int(each["name"].split(":")[-1]): each["holds"] for each in server.get("servers")["servers"]}


@needs_proc
@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_one_of_two_replicas_is_lost_in_the_middle_of_a_sweep(serve, receiver, postgres, blow):
    url = postgres.new_database()
    replicas = serve(url), serve(url)
    wait_for(lambda: [len(each) for each in holdings(replicas[0]).values()] == [1, 1])
    survivor, victim = sorted(replicas, key=lambda each: "sweep" in holdings(each)[each.port])
    pids = family_of(victim)
    try:
        with Traffic(*replicas) as traffic:
            traffic.flow()
            with psycopg.connect(url, autocommit=True) as store:
                store.execute(TRAP)
                traffic.fail(victim, "in_the_sweep")
                wait_for(lambda: store.execute(TRAPPED).fetchone())
                signal_all(pids, blow)
            traffic.fail(survivor, "afterwards")
            wait_for(lambda: len(receiver.taken()) >= 2)
            assert len(holdings(survivor)[survivor.port]) == 2
            if blow == signal.SIGSTOP:
                signal_all(pids, signal.SIGCONT)
                wait_for(lambda: [len(each) for each in holdings(survivor).values()] == [1, 1])
                traffic.fail(victim, "after_the_thaw")
        traffic.assert_nothing_is_lost(url, receiver)
    finally:
        if blow == signal.SIGSTOP:
            signal_all(pids, signal.SIGCONT)
    assert len(survivor.get("incidents")["incidents"]) == len(traffic.failed_jobs)


def test_split_roles_make_one_collector(serve, receiver, postgres):
    url = postgres.new_database()
    ingest, monitors = serve(url, "--role", "ingest"), serve(url, "--role", "monitors")
    refusal = monitors.http.post("/api/v1/lineage", json={})
    assert (refusal.status_code, "role `monitors`" in refusal.text) == (503, True)
    traffic = Traffic(ingest, monitors)
    traffic.fail(ingest, "load")
    traffic.assert_nothing_is_lost(url, receiver)
    listed = {each["role"]: len(each["holds"]) for each in ingest.get("servers")["servers"]}
    assert listed == {"ingest": 0, "monitors": 2}
    assert monitors.get("trace", name="out_load")["status"] == "broken"
