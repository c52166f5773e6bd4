"""A warehouse with one table that no pipeline reports on, and whose loader has stopped."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

TABLE = "web_sessions"
STOPPED_FOR = timedelta(hours=3)
HISTORY = timedelta(weeks=5)


def create_warehouse(folder: Path, now: datetime, more: str) -> Path:
    """Returns the config that monitors it. `more` is added to the end, which is the list of datasets."""
    path, draw = folder / "warehouse.db", random.Random(1)
    rows, moment = [], now - STOPPED_FOR
    while moment > now - HISTORY:
        rows.append((f"{moment:%Y-%m-%d %H:%M:%S}",))
        moment -= timedelta(minutes=draw.uniform(1, 3) * (2 if moment.weekday() >= 5 else 1))
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE {TABLE} (started_at TIMESTAMP)")
        connection.executemany(f"INSERT INTO {TABLE} VALUES (?)", rows)
    config = folder / "hopwatch.yaml"
    config.write_text(f"""\
sweep_every: 1s
alerts: {{group_wait: 0s}}
warehouses:
  web: {{url: {json.dumps(f"sqlite:///{path}")}, namespace: "sqlite://web"}}
datasets:
  - table: {TABLE}
    warehouse: web
    owner: web-team
    time_column: started_at
    every: 1m
    checks:
      - {{type: freshness, max_age: 45m}}
      - {{type: volume, bucket: 1d}}
{more}""")
    return config
