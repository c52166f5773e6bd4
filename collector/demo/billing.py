"""A made-up billing pipeline: four weeks played through the real checks and sweeps, a contract and a gate."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from uuid import uuid4

from collector import clock
from collector.app import App
from collector.operations.contracts import Contracts
from collector.operations.gates import Gates
from lineage.ingest import log
from lineage.ingest.parse import Entry, entry_from_bytes
from lineage.names import Name
from monitors.checks.scheduling import poll
from monitors.gates.request import GateRequest, GateTask, Mode
from monitors.sweep import sweep

TABLE, EVERY_HOURS = "invoices", 6
EVERY = timedelta(hours=EVERY_HOURS)
RUNS, RUNS_OF_ROWS = 112, 220
# What goes wrong, by the number of scheduled runs before the last.
FAILS, MISSES, NULLS, NEW_COLUMN = (27, 26, 25), (12,), (70, 69), 35

STAGING = f"{TABLE}_staging"
# Enough for the last batch to stand out as an anomaly.
GOOD_BATCHES, BATCH_ROWS = 5, 60

FIRST_VERSION = f"""\
apiVersion: v3.1.0
kind: DataContract
id: invoices
name: Issued invoices
version: 1.0.0
status: active
customProperties:
  - property: owner
    value: billing-team
slaProperties:
  - property: latency
    value: 8
    unit: h
    element: {TABLE}.issued_at
schema:
  - name: {TABLE}
    quality:
      - name: matches_the_ledger
        type: text
        description: The month's total matches the ledger.
    properties:
      - name: issued_at
        logicalType: timestamp
        required: true
      - name: customer
        logicalType: string
        quality:
          - name: customer_is_numbered
            metric: invalidValues
            arguments:
              pattern: ^C-[0-9]+$
            mustBe: 0
      - name: amount
        logicalType: number
"""
SECOND_VERSION = f"""{FIRST_VERSION}\
        quality:
          # Credit notes have a table of their own.
          - name: amount_is_positive
            type: custom
            engine: airflow-dq
            severity: blocking
            implementation:
              rule: valueRange
              params:
                mustBeGreaterThan: 0
"""


def config(now: datetime) -> str:
    last = _last_due(now)
    return f"""\
  - table: {TABLE}
    warehouse: web
    owner: billing-team
    time_column: issued_at
    every: {EVERY_HOURS}h
    checks:
      - {{type: freshness, max_age: 8h}}
      - {{type: volume, bucket: 1d, missing_hours: false}}
      - {{type: not_null, column: amount}}
    slos:
      - indicator: freshness
        target: 0.95
        consumer: Finance
        consequence: The cash report lacks recent invoices.
      - indicator: validity
        check: not_null(amount)
        target: 0.95
        consumer: Collections
        consequence: Reminders go out without an amount.
jobs:
  - namespace: billing
    name: load_invoices
    owner: billing-team
    schedule: "{last.minute} {last.hour % EVERY_HOURS}-23/{EVERY_HOURS} * * *"
"""


def live_through(app: App, warehouse: Path, now: datetime) -> None:
    draw, last = random.Random(2), _last_due(now)
    monitors = [monitor for monitor in app.monitors if monitor.table == TABLE]
    table, loaded_until = monitors[0].dataset, last - RUNS_OF_ROWS * EVERY
    with closing(sqlite3.connect(warehouse, isolation_level=None)) as database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute(f"CREATE TABLE {TABLE} (issued_at TIMESTAMP, customer TEXT, amount REAL)")
        # Checks compare times in this form, and would otherwise scan the table at every run.
        database.execute(f"CREATE INDEX by_time ON {TABLE} (strftime('%Y-%m-%d %H:%M:%f', issued_at))")
        for back in range(RUNS, -1, -1):
            due_at = last - back * EVERY
            if back not in MISSES:
                log.append(app.store, _runs(table, due_at, back, draw))
            database.execute("BEGIN")
            database.execute(f"UPDATE {TABLE} SET amount = 100 WHERE amount IS NULL")
            if back not in FAILS + MISSES:
                database.executemany(
                    f"INSERT INTO {TABLE} VALUES (?, ?, ?)",
                    _rows(loaded_until, due_at, draw, has_nulls=back in NULLS),
                )
                loaded_until = due_at
            database.execute("COMMIT")
            then = due_at + timedelta(minutes=20)
            poll(app.store, app.settings, app.config.warehouses, monitors, partial(min, then, now))
            sweep(app.store, app.config, app.settings, then)
            if back in FAILS + NULLS:
                # A sweep weighs the observations that the one before it wrote.
                sweep(app.store, app.config, app.settings, then + app.config.sweep_every)
    # Or the server would take the time since the last run for its own downtime.
    sweep(app.store, app.config, app.settings, clock.now())


def _last_due(now: datetime) -> datetime:
    return now.replace(second=0, microsecond=0) - timedelta(minutes=30)


def _rows(
    start: datetime, end: datetime, draw: random.Random, *, has_nulls: bool
) -> list[tuple[str, str, float | None]]:
    rows = []
    while (start := start + timedelta(minutes=draw.uniform(2, 8) * (2 if start.weekday() >= 5 else 1))) < end:
        amount = None if has_nulls and draw.random() < 0.4 else round(draw.uniform(20, 900), 2)
        rows.append((f"{start:%Y-%m-%d %H:%M:%S}", f"C-{draw.randrange(1000, 9999)}", amount))
    return rows


def _runs(table: Name, due_at: datetime, back: int, draw: random.Random) -> list[Entry]:
    columns = {"issued_at": "timestamp", "customer": "text", "amount": "real"} | (
        {"currency": "text"} if back <= NEW_COLUMN else {}
    )
    place = {"namespace": table.namespace, "name": table.name}
    invoices = place | {
        "facets": {"schema": {"fields": [{"name": name, "type": kind} for name, kind in columns.items()]}}
    }
    revenue = {"namespace": table.namespace, "name": "daily_revenue"}
    error = "The billing API answered 503 Service Unavailable." if back in FAILS else None
    loaded_at = due_at + timedelta(seconds=20 if error else draw.uniform(90, 240))
    built_at = loaded_at + timedelta(seconds=draw.uniform(20, 50))
    events = _run("load_invoices", due_at, loaded_at, {"outputs": [invoices]}, error)
    if not error:
        events += _run(
            "sum_revenue",
            loaded_at + timedelta(seconds=1),
            built_at,
            {"inputs": [place], "outputs": [revenue]},
            None,
        )
    return events


def _run(
    job: str, start: datetime, end: datetime, datasets: dict[str, object], error: str | None
) -> list[Entry]:
    run_id = str(uuid4())

    def entry(kind: str, time: datetime, facets: object) -> Entry:
        event = datasets | {
            "eventType": kind,
            "eventTime": time.isoformat(),
            "producer": "hopwatch-demo",
            "job": {"namespace": "billing", "name": job},
            "run": {"runId": run_id, "facets": facets},
        }
        return entry_from_bytes(json.dumps(event).encode(), time)

    ending = entry("FAIL", end, {"errorMessage": {"message": error}}) if error else entry("COMPLETE", end, {})
    return [entry("START", start, {}), ending]


def gate_batches(app: App, warehouse: Path) -> App:
    """Returns the app with the contract in force."""
    Contracts(app).save(FIRST_VERSION, 0, by="billing-team")
    Contracts(app).save(SECOND_VERSION, 1, by="billing-team", note="Keep credit notes out.")
    app = App(app.store, app.declared)
    with closing(sqlite3.connect(warehouse, isolation_level=None)) as database:
        database.execute(f"CREATE TABLE {STAGING} (issued_at TIMESTAMP, customer TEXT, amount REAL)")
        for batch in range(1, GOOD_BATCHES + 2):
            database.execute(f"DELETE FROM {STAGING}")
            newest = f"SELECT * FROM {TABLE} ORDER BY issued_at DESC LIMIT {BATCH_ROWS}"
            database.execute(f"INSERT INTO {STAGING} {newest}")
            if batch > GOOD_BATCHES:
                database.execute(f"UPDATE {STAGING} SET amount = -amount WHERE rowid % 9 = 0")
                database.execute(f"UPDATE {STAGING} SET customer = 'unknown' WHERE rowid % 25 = 0")
            run = GateTask(namespace="billing", dag_id="billing", run_id=f"batch_{batch}", task_id="gate")
            Gates(app).run(GateRequest(contract="invoices", table=STAGING, mode=Mode.QUARANTINE, run=run))
    return app
