"""A warehouse that stops answering, and work that would never end."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from monitors.warehouses import session
from monitors.warehouses.engine import Engine, UnreachableError, WarehouseError
from monitors.warehouses.outages import open_outages
from monitors.warehouses.postgres import Postgres
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Session
from tests.monitors.warehouses.proxy import proxy_to
from tests.monitors.warehouses.shop import NOW
from tests.support.ports import wait_for
from tests.support.warehouses import Warehouse

ASK_AND_EXIT = """
import sys
from monitors.warehouses.engine import WarehouseError
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Session

session = Session("w", WarehouseConfig(url=sys.argv[1]))
print(session.rows("SELECT 1")[0][0], flush=True)
sys.stdin.readline()
type(session.engine).connect_seconds = type(session.engine).answer_seconds = lambda *_: 1
try:
    session.rows("SELECT 2")
except WarehouseError as error:
    print(type(error).__name__)
session.close()
"""


@pytest.fixture
def proxy(postgres_url, monkeypatch):
    monkeypatch.setattr(Engine, "connect_seconds", lambda *_: 2)
    monkeypatch.setattr(Engine, "answer_seconds", lambda *_: 1.2)
    monkeypatch.setattr(session, "CLOSE_SECONDS", 0.3)
    Warehouse(postgres_url).table("id int", [1])
    with proxy_to(postgres_url) as opened:
        yield opened


def session_on(url, **options):
    return closing(Session("w", WarehouseConfig(url=url, **options)))


def driver_threads():
    return {thread for thread in threading.enumerate() if thread.name == "warehouse"}


def assert_exits_after(url, freeze):
    command = [sys.executable, "-c", ASK_AND_EXIT, url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "1\n"
            freeze()
            assert child.communicate("\n", timeout=30)[0] == "UnreachableError\n"
        finally:
            child.kill()
    assert child.returncode == 0


@pytest.mark.slow
def test_a_frozen_engine_is_an_outage_and_the_process_still_exits(testbed):
    if testbed.dialect in ("sqlite", "duckdb"):
        pytest.skip("a file has no server")
    with proxy_to(testbed.url) as proxy:
        assert_exits_after(proxy.url, lambda: setattr(proxy, "is_frozen", True))


@pytest.mark.parametrize(
    "moment",
    [b"application_name", b"statement_timeout", b"generate_series", b"row 40000", b"ROLLBACK"],
    ids=["login", "set-up", "query", "mid-result", "rollback"],
)
@pytest.mark.slow
def test_silence_at_any_step_is_an_outage(proxy, moment):
    proxy.freeze_at = moment
    with session_on(proxy.url) as opened, pytest.raises(UnreachableError, match="no answer"):
        opened.rows("SELECT 'row ' || n FROM generate_series(39000, 41000) AS n")


def test_a_dripping_answer_is_given_up_on(proxy):
    with session_on(proxy.url) as opened:
        opened.try_to_connect()
        proxy.drips = True
        with pytest.raises(UnreachableError):
            opened.rows("SELECT 1")


def test_one_lost_connection_is_no_outage_and_leaves_no_thread_or_socket(proxy):
    before, proxy.lose_at = driver_threads(), b"4242"
    with session_on(proxy.url) as opened:
        with pytest.raises(WarehouseError, match="no answer"):
            opened.rows("SELECT 4242")
        assert (opened.unreachable, opened.rows("SELECT id FROM t")) == (None, [(1,)])
    wait_for(lambda: driver_threads() <= before and not proxy.clients, 10)


def test_an_outage_stands_while_only_logins_work_and_ends_with_the_first_answer(deployment, proxy):
    def after_poll(hour):
        deployment.poll(hour)
        with deployment.store.read() as connection:
            return [outage.since for outage in open_outages(connection).values()]

    deployment.configure(**Warehouse(proxy.url).config({"type": "row_count", "equals": 1}))
    proxy.lose_at = b"statement_timeout"
    first = after_poll(1)
    assert (len(first), after_poll(2)) == (1, first)
    assert "is unreachable" in json.dumps(deployment.sweep(2))
    proxy.thaw()
    assert after_poll(3) == []


def test_callers_in_the_queue_do_not_each_wait_out_the_deadline(proxy, monkeypatch):
    asked, fetch = [], Postgres.fetch
    monkeypatch.setattr(Postgres, "fetch", lambda *given: asked.append(given[2]) or fetch(*given))
    proxy.lose_at, connected = b"statement_timeout", threading.Barrier(4)

    def ask(_):
        with session_on(proxy.url, concurrency=1) as opened, pytest.raises(UnreachableError):
            connected.wait()
            opened.rows("SELECT 2")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, range(4)))
    assert asked.count("SELECT 2") == 1


def test_calls_that_cannot_be_ended_do_not_pile_up(proxy, monkeypatch):
    monkeypatch.setattr(session, "MOST_STUCK", 2)
    monkeypatch.setattr(Postgres, "interrupt", lambda *_: None)
    before, proxy.lose_at = driver_threads(), b"statement_timeout"
    for _ in range(6):
        with session_on(proxy.url) as opened:
            opened.try_to_connect()
    assert len(driver_threads() - before) == 2
    assert "2 earlier connections" in str(opened.unreachable)


def test_closing_does_not_wait_for_a_driver_that_hangs(proxy, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr("psycopg.Connection.close", lambda _: released.wait())
    with session_on(proxy.url) as opened:
        opened.try_to_connect()
    wait_for(lambda: not proxy.clients, 10)
    released.set()


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("^(a|aa)+$", "past the warehouse's timeout in the pattern"),
        ("((a{1000}){1000}){1000}", "counted repeats"),
        (r"\p{Nonsense}", "cannot be used"),
    ],
)
def test_a_pattern_that_explodes_on_sqlite_is_an_error(tmp_path, pattern, words):
    file = Warehouse(f"sqlite:///{tmp_path}/w.db")
    file.table("name text", ["a" * 80 + "!"])
    check = {"type": "pattern", "column": "name", "pattern": pattern}
    result = file.evaluate(check, NOW, options={"timeout": "1s"})
    assert (result.status, words in result.message) == ("error", True), result.message


def test_other_threads_run_while_a_pattern_backtracks(tmp_path):
    file = Warehouse(f"sqlite:///{tmp_path}/w.db")
    file.table("name text", ["a" * 80 + "!"])
    frames = set()
    with ThreadPoolExecutor() as pool, session_on(file.url, timeout="1s") as opened:
        answer = pool.submit(opened.rows, "SELECT name REGEXP '^(a|aa)+$' FROM t")
        while not answer.done():
            frames |= {frame.f_code.co_qualname for frame in sys._current_frames().values()}
    assert "_PatternSearch.__call__" in frames
