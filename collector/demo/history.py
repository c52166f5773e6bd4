"""A made-up billing pipeline. Its four weeks are played through the real checks and sweeps."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from uuid import uuid4

from collector import clock
from collector.installation import Installation
from lineage.ingest import log
from lineage.ingest.parse import Entry, entry_from_bytes
from lineage.names import Name
from monitors.polling import poll
from monitors.sweep import sweep

TABLE, EVERY_HOURS = "invoices", 6
EVERY = timedelta(hours=EVERY_HOURS)
SLOTS, SLOTS_OF_ROWS = 112, 220
# What goes wrong, by the number of slots before the last.
FAILS, MISSES, NULLS, NEW_COLUMN = (27, 26, 25), (12,), (70, 69), 35


def config(now: datetime) -> str:
    last = _last_slot(now)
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


def live_through(site: Installation, warehouse: Path, now: datetime) -> None:
    draw, last = random.Random(2), _last_slot(now)
    monitors = [each for each in site.monitors if each.table == TABLE]
    table, loaded_until = monitors[0].dataset, last - SLOTS_OF_ROWS * EVERY
    with closing(sqlite3.connect(warehouse, isolation_level=None)) as database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute(f"CREATE TABLE {TABLE} (issued_at TIMESTAMP, customer TEXT, amount REAL)")
        # Checks compare times in this form, and would otherwise scan the table at every slot.
        database.execute(f"CREATE INDEX by_time ON {TABLE} (strftime('%Y-%m-%d %H:%M:%f', issued_at))")
        for back in range(SLOTS, -1, -1):
            slot = last - back * EVERY
            if back not in MISSES:
                log.append(site.store, _runs(table, slot, back, draw))
            database.execute("BEGIN")
            database.execute(f"UPDATE {TABLE} SET amount = 100 WHERE amount IS NULL")
            if back not in FAILS + MISSES:
                database.executemany(
                    f"INSERT INTO {TABLE} VALUES (?, ?, ?)",
                    _rows(loaded_until, slot, draw, has_nulls=back in NULLS),
                )
                loaded_until = slot
            database.execute("COMMIT")
            then = slot + timedelta(minutes=20)
            poll(site.store, site.settings, site.config.warehouses, monitors, partial(min, then, now))
            sweep(site.store, site.config, site.settings, then)
            if back in FAILS + NULLS:
                # A sweep weighs the observations that the one before it wrote.
                sweep(site.store, site.config, site.settings, then + site.config.sweep_every)
    # Or the server would take the time since the last slot for its own downtime.
    sweep(site.store, site.config, site.settings, clock.now())


def _last_slot(now: datetime) -> datetime:
    return now.replace(second=0, microsecond=0) - timedelta(minutes=30)


def _rows(
    start: datetime, end: datetime, draw: random.Random, *, has_nulls: bool
) -> list[tuple[str, str, float | None]]:
    rows = []
    while (start := start + timedelta(minutes=draw.uniform(2, 8) * (2 if start.weekday() >= 5 else 1))) < end:
        amount = None if has_nulls and draw.random() < 0.4 else round(draw.uniform(20, 900), 2)
        rows.append((f"{start:%Y-%m-%d %H:%M:%S}", f"C-{draw.randrange(1000, 9999)}", amount))
    return rows


def _runs(table: Name, slot: datetime, back: int, draw: random.Random) -> list[Entry]:
    columns = {"issued_at": "timestamp", "customer": "text", "amount": "real"} | (
        {"currency": "text"} if back <= NEW_COLUMN else {}
    )
    place = {"namespace": table.namespace, "name": table.name}
    invoices = place | {
        "facets": {"schema": {"fields": [{"name": name, "type": kind} for name, kind in columns.items()]}}
    }
    revenue = {"namespace": table.namespace, "name": "daily_revenue"}
    error = "The billing API answered 503 Service Unavailable." if back in FAILS else None
    loaded_at = slot + timedelta(seconds=20 if error else draw.uniform(90, 240))
    built_at = loaded_at + timedelta(seconds=draw.uniform(20, 50))
    events = _run("load_invoices", slot, loaded_at, {"outputs": [invoices]}, error)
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
