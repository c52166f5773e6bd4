from collections import Counter
from datetime import timedelta

import pytest
from sqlalchemy import text, update

from sql.columns import store_time
from sql.errors import StoreUnavailableError
from sql.leases import LeaseLostError, Leases
from sql.schema.serving import members
from sql.store import Store, open_store

WORK = ["sweep", "poll a", "poll b", "poll c", "delivery x", "delivery y"]
OLD, NEW = 1, 2


@pytest.fixture
def shared(postgres):
    store = open_store(postgres.new_database())
    yield store
    store.close()


@pytest.fixture
def join():
    joined = []

    def add(store, name):
        own = Store(store.url.render_as_string(hide_password=False))
        joined.append((own, Leases(own, name)))
        return joined[-1][1]

    yield add
    for own, leases in joined:
        leases.release()
        own.close()


def settle(*replicas, key=OLD):
    for _ in range(3):
        for replica in replicas:
            replica.renew(key, WORK)
            held = Counter(name for holder in replicas for name in holder.usable())
            assert max(held.values()) == 1


def let_expire(store, name):
    with store.write() as connection:
        connection.execute(
            update(members).where(members.c.server == name).values(expires_at=store_time(connection))
        )


def test_work_is_spread_evenly_and_the_sweep_stays_put(shared, join):
    first, second, third = (join(shared, name) for name in "abc")
    settle(first)
    sweep = first.usable()["sweep"]
    settle(first, second, third)
    assert [len(replica.usable()) for replica in (first, second, third)] == [2, 2, 2]
    assert first.usable()["sweep"] is sweep
    first.release()
    settle(second, third)
    assert sorted([*second.usable(), *third.usable()]) == sorted(WORK)


def test_work_under_way_is_not_moved_to_even_out_the_load(shared, join):
    first, second = join(shared, "a"), join(shared, "b")
    settle(first)
    with first.use("delivery y") as store:
        settle(first, second)
        assert store.is_ending and "delivery y" not in second.usable()
        with store.write():
            pass
    settle(first, second)
    assert "delivery y" in second.usable()


def test_a_holder_that_was_cut_off_cannot_commit_even_if_the_lease_comes_back(shared, join):
    first, second = join(shared, "a"), join(shared, "b")
    first.renew(OLD, ["sweep"])
    stale = first.usable()["sweep"]
    second.renew(OLD, ["sweep"])
    assert second.usable() == {}
    let_expire(shared, "a")
    second.renew(OLD, ["sweep"])
    assert "sweep" in second.usable()
    second.release()
    first.renew(OLD, ["sweep"])
    with pytest.raises(LeaseLostError), stale.write():
        pytest.fail("the transaction was let in")
    with first.usable()["sweep"].write():
        pass


def test_a_lease_does_not_move_during_a_write_until_the_writer_is_thrown_out(shared, join, monkeypatch):
    first, second = join(shared, "a"), join(shared, "b")
    first.renew(OLD, ["sweep"])
    with pytest.raises(StoreUnavailableError), first.usable()["sweep"].write() as connection:
        let_expire(shared, "a")
        second.renew(OLD, ["sweep"])
        assert second.usable() == {}
        with monkeypatch.context() as patch:
            patch.setattr("sql.members.LASTS", timedelta(0))
            second._member.unblock()
        connection.execute(text("SELECT pg_sleep(5)"))
    settle(second)
    assert "sweep" in second.usable()


def test_the_newest_config_monitors_and_an_old_one_only_empties_its_own_routes(shared, join):
    old, new, restarted = (join(shared, name) for name in "abc")
    for replica in (old, new, old, restarted, new, old):
        if replica is new:
            replica.renew(NEW, ["sweep", "delivery x"], ["delivery x"])
        else:
            replica.renew(OLD, WORK, ["delivery x", "delivery y"])
    assert (set(new.usable()), new.is_superseded) == ({"sweep", "delivery x"}, False)
    assert [*old.usable(), *restarted.usable()] == ["delivery y"]


def test_replicas_that_dated_one_config_apart_by_starting_together_are_equals(shared, join):
    first, second = join(shared, "a"), join(shared, "b")
    settle(first, second)
    with shared.write() as connection:
        later = store_time(connection)
        connection.execute(update(members).where(members.c.server == "b").values(configured_at=later))
    first.renew(OLD, WORK)
    assert (first.is_superseded, len(first.usable())) == (False, 3)


def test_an_old_config_returns_only_when_the_newer_has_stayed_away(shared, join, monkeypatch):
    old, new = join(shared, "a"), join(shared, "b")
    for replica, key in ((old, OLD), (new, NEW), (old, OLD)):
        replica.renew(key, WORK)
    new.release()
    old.renew(OLD, WORK)
    assert old.usable() == {}
    monkeypatch.setattr(
        "sql.leases.store_time", lambda connection: store_time(connection) + timedelta(seconds=11)
    )
    old.renew(OLD, WORK)
    assert len(old.usable()) == len(WORK)


def test_a_restarted_server_on_sqlite_does_not_wait_for_its_own_old_lease(deployment, join):
    killed, restarted = join(deployment.store, "a"), join(deployment.store, "a")
    killed.renew(OLD, WORK)
    restarted.renew(OLD, WORK)
    assert len(restarted.usable()) == len(WORK)
    with pytest.raises(LeaseLostError), killed.usable()["sweep"].write():
        pytest.fail("the transaction was let in")
