import json
import logging
import sys
from datetime import timedelta

import pytest

from collector import clock
from collector.operations.client import Remote
from collector.operations.lineage import Tracer
from collector.server.logs import JsonFormatter, TextFormatter
from monitors.config.loader import parse_config
from sql.errors import InputError, StoreUnavailableError
from sql.store import open_store
from tests.support.events import run
from tests.support.ports import free_port, wait_for
from tests.support.postgres import Postgres
from tests.support.tokens import bearer, browser_of, issue

SECRET = "canary0123456789"
ANSWERS = ("doctor", "incidents", "alerts/undelivered", "check-results", "slos", "contracts")
PAGES = (
    "",
    "incidents",
    "incidents/1",
    "incidents/2",
    "setup",
    "doctor",
    "dataset?name=t",
    "metrics",
    "readyz",
)


@pytest.mark.slow
def test_no_secret_shows_while_everything_fails(hopwatch, receiver, postgres_binaries):
    database, nowhere = Postgres(postgres_binaries, throwaway=True), f"127.0.0.1:{free_port()}"
    receiver.status = 500
    hopwatch.environment |= {
        "HOPWATCH_DB": database.url().replace("@", f":{SECRET}@") + f"?sslpassword={SECRET}",
        "HOPWATCH_TOKEN": f"{SECRET}-shared",
        "HOPWATCH_LOG_FORMAT": "json",
    }
    routes = [
        {"to": f"{receiver.url}/{SECRET}", "key": SECRET},
        {"to": f"http://user:{SECRET}@{nowhere}/{SECRET}?{SECRET}", "type": "slack"},
        {"to": f"http://{nowhere}/v2/enqueue", "type": "pagerduty", "key": SECRET * 2},
        {"to": f"smtp://user:{SECRET}@{nowhere}?from=a@example.com&to=b@example.com"},
        {"to": f"json://user:{SECRET}@{nowhere}/{SECRET}"},
    ]
    hopwatch.configure(
        sweep_every="1s",
        access={"tokens": {"night": f"{SECRET}-night"}},
        alerts={"group_wait": "0s", "routes": routes, "heartbeat": f"http://{nowhere}/{SECRET}"},
        warehouses={"w": {"url": f"postgresql://user:{SECRET}@{nowhere}/db"}},
        datasets=[{"table": "t", "warehouse": "w", "checks": [{"type": "row_count", "min": 1}]}],
        openlineage={"url": f"http://{nowhere}/{SECRET}", "api_key": SECRET, "send": ["checks"]},
    )
    try:
        store = open_store(hopwatch.environment["HOPWATCH_DB"])
        sender = issue(store, "airflow", "ingest")
        store.close()
        hopwatch.uses_real_processes = True
        hopwatch.serve("--log-level", "debug").http.headers.update(bearer(f"{SECRET}-shared"))
        browser, failed = (
            browser_of(hopwatch),
            run(clock.now() - timedelta(seconds=9), "load", [], ["raw"], "FAIL"),
        )
        shown = [
            browser.post("/login", data={"token": f"{SECRET}-{suffix}"}) for suffix in ("wrong", "night")
        ]

        def look_everywhere():
            shown.extend(browser.get(f"/{page}") for page in PAGES)
            shown.extend(hopwatch.http.get(f"/api/v1/{route}") for route in ANSWERS)
            shown.extend(
                hopwatch.http.post(f"/api/v1/{route}", json={}) for route in ("check", "alerts/test")
            )

        def send(token):
            shown.append(hopwatch.http.post("/api/v1/lineage", json=failed[0], headers=bearer(token)))
            return shown[-1].status_code

        hopwatch.post(failed)
        assert (send(sender), send(f"hopwatch_{SECRET}")) == (201, 401)
        wait_for(
            lambda: hopwatch.log.count("Could not notify") >= len(routes) and "cannot measure" in hopwatch.log
        )
        look_everywhere()
        database.stop()
        try:
            # The second may have been created just before the store went away.
            assert (send(sender), send(f"hopwatch_{SECRET}")) == (503, 503)
            look_everywhere()
        finally:
            database.start()
    finally:
        hopwatch.kill()
        database.remove()
    for text in (hopwatch.log, *(f"{answer.headers} {answer.text}" for answer in shown)):
        assert SECRET not in text
        assert sender not in text
    assert 500 not in {answer.status_code for answer in shown}
    entries = [json.loads(line) for line in hopwatch.log.splitlines()]
    delivery = next(entry for entry in entries if entry["message"].startswith("Could not notify"))
    assert delivery["pid"] != hopwatch.process.pid
    assert (delivery["level"], delivery["attempt"], delivery["event"]) == ("warning", 1, "opened")


@pytest.mark.parametrize(
    "config",
    [
        "warehouses: {w: {url: 'postgresql://user:p@SECRET@127.0.0.1/db'}}",
        "warehouses: {w: {url: 'postgresql://user:p@SECRET/x@127.0.0.1/db'}}",
        "warehouses: {w: {url: 'postgresql://user:SECRET/db'}}",
        "warehouses: {w: {url: 'oracle://user:SECRET@127.0.0.1/db'}}",
        "warehouses: {w: 'postgresql://user:SECRET@127.0.0.1/db'}",
        "alerts: {routes: [{to: 'https://user:SECRET/x@127.0.0.1/'}]}",
        "alerts: {routes: [{to: 'smtp://user:SECRET/x@127.0.0.1/'}]}",
        "alerts: {routes: [{to: 'nothing://SECRET'}]}",
        "alerts: {routes: ['https://127.0.0.1/SECRET']}",
        "alerts: {heartbeat: SECRET}",
        "access: {tokens: {a: SECRET, b: SECRET}}",
        "access: {tokens: {a: SECRET, a: SECRET2}}",
        "access: {tokens: [SECRET]}",
        "access:\n  tokens:\n    a: *SECRET\n",
        "access:\n  tokens:\n    a: !SECRET!x y\n",
        "access:\n  tokens:\n    a: !!int SECRET\n",
    ],
)
def test_a_mistake_in_the_config_does_not_quote_a_secret(config):
    with pytest.raises(InputError) as raised:
        parse_config(config.replace("SECRET", SECRET).encode(), "config", {})
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:SECRET@NOWHERE/db",
        "postgresql://user@NOWHERE/db?password=SECRET",
        "postgresql://user:p@SECRET@NOWHERE/db",
        "postgresql://user:SECRET/db",
        "mysql://user:SECRET@NOWHERE/db",
        "host=127.0.0.1 password=SECRET",
    ],
)
def test_a_store_that_cannot_be_opened_does_not_quote_its_password(url):
    with pytest.raises((InputError, StoreUnavailableError)) as raised:
        open_store(url.replace("SECRET", SECRET).replace("NOWHERE", f"127.0.0.1:{free_port()}"))
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize("token", [f"{SECRET}\nx", f"{SECRET}é"])
def test_a_token_that_cannot_be_sent_is_not_quoted(receiver, token):
    with pytest.raises(InputError, match="HOPWATCH_TOKEN") as raised:
        Remote(receiver.url, token).call(Tracer.missed)
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize("formatter", [TextFormatter(), JsonFormatter()])
def test_an_entry_hides_passwords_and_cannot_be_split_into_two(formatter):
    try:
        raise ValueError(f"postgresql://user:{SECRET}@db/x")
    except ValueError:
        fields = {"msg": f"password={SECRET}\nERROR forged", "levelname": "INFO", "exc_info": sys.exc_info()}
    text = formatter.format(logging.makeLogRecord(fields))
    assert (SECRET in text, "\nERROR" in text, "ValueError" in text) == (False, False, True)
