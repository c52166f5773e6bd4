import pytest

from tests.support.events import run
from tests.support.ports import free_port
from tests.support.processes import Hopwatch
from tests.support.recordings import recording

AT = "2026-12-25T11:48:00Z"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    running = Hopwatch(tmp_path_factory.mktemp("shop")).serve()
    running.post(recording("airflow3/load_fails_mart_green"))
    yield running
    running.kill()


def test_a_trace_puts_the_cause_first_and_then_the_commands(shop):
    done = shop.run("trace", "marts.fct_order_line", "--at", AT)
    lines = done.stdout.splitlines()
    assert done.returncode == 1
    assert lines[0].startswith("BROKEN  analytics.marts.fct_order_line")
    assert lines[2] == "Cause: load_orders.load_raw_orders failed"
    assert "│ owner     ingest-team" in lines
    assert lines[lines.index("Cannot see") - 2].endswith(
        " dbt-ol build --select stg_order_items int_order_lines fct_order_line"
    )


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["trace", "dim_customer", "--at", AT], 0),
        (["trace", "shop.orders", "--at", AT], 3),
        (["trace", "orders"], 2),
        (["trace", "dim_customer", "--at", "noon"], 2),
        (["missed", "--at", AT], 0),
        (["missed", "--at", "2026-12-27T00:00:00Z"], 1),
        (["missed", "--url", "http://127.0.0.1:{closed}"], 3),
        (["check"], 2),
    ],
)
def test_exit_codes(shop, arguments, code):
    assert shop.run(*(argument.format(closed=free_port()) for argument in arguments)).returncode == code


def test_the_command_line_and_the_api_give_one_answer(shop):
    from_api = shop.get(
        "trace", namespace="postgres://warehouse:5432", name="analytics.marts.fct_order_line", at=AT
    )
    assert shop.json("trace", "fct_order_line", "--at", AT) == from_api
    assert shop.json("trace", "fct_order_line", "--at", AT, "--url", shop.url) == from_api


def test_a_producers_text_cannot_drive_the_terminal(shop):
    error = {"errorMessage": {"message": "\x1b]0;title\x07\x1b[31m[bold]red[/bold]"}}
    shop.post(run(1, "evil", [], ["escapes"], "FAIL", run_facets=error))
    printed = shop.run("trace", "escapes").stdout
    assert "[bold]red[/bold]" in printed
    assert not {"\x1b", "\x07"} & set(printed)


@pytest.mark.parametrize("over_http", [False, True])
def test_accept_and_retire(shop, over_http):
    job, table, where = f"load{over_http}", f"table{over_http}", ["--url", shop.url] * over_http
    shop.post(run(1, job, [], [table]), run(2, job, [], [table], "FAIL"))
    assert shop.json("accept", table, "--reason", "fine", *where)["job"] == {"namespace": "n", "name": job}
    assert shop.get("trace", name=table)["status"] == "healthy"
    assert shop.get("trace", name=table, at="2026-10-02T00:00:00Z")["status"] == "broken"
    assert shop.run("accept", job, "--reason", "again", *where).returncode == 2
    assert shop.run("retire", job, *where).returncode == 0
    assert shop.get("trace", name=table)["status"] == "unknown"
