"""Twenty rules in one scan, beside one query per rule, on PostgreSQL: `python -m benchmarks.rules`."""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime

import psycopg

from benchmarks.servers import cpu_seconds, pid_of, running_postgres
from monitors.checks.base import CheckStatus, Result
from monitors.checks.monitor import Monitor
from monitors.checks.runner import evaluate_table
from monitors.config.loader import parse_config
from monitors.config.settings import monitors_of
from monitors.warehouses.session import Sessions
from tests.support.postgres import Postgres

NOW = datetime(2026, 10, 2, 12, tzinfo=UTC)
TURNS = 4
TABLE = """
    CREATE UNLOGGED TABLE orders AS SELECT
        n::bigint AS id,
        n * 31 % 200000 AS customer_id,
        TIMESTAMPTZ '2026-10-02 00:00Z' - n % 129600 * interval '1 minute' AS ordered_at,
        TIMESTAMPTZ '2026-10-02 06:00Z' - n % 129600 * interval '1 minute' AS shipped_at,
        (ARRAY['new', 'paid', 'shipped', 'returned'])[1 + n % 4] AS status,
        (ARRAY['EUR', 'USD', 'GBP'])[1 + n % 3] AS currency,
        (ARRAY['DE', 'FR', 'US', 'GB', 'NL'])[1 + n % 5] AS country,
        1 + n % 9 AS quantity,
        (n % 50000 / 100.0)::numeric(12, 2) AS amount,
        (n % 30 / 100.0)::float8 AS discount,
        'user' || n % 200000 || '@example.com' AS email,
        md5(n::text) AS reference
    FROM generate_series(1, {rows}) AS n
"""
RULES = [
    {"type": "row_count", "min": 1},
    {"type": "row_count", "window": "yesterday"},
    {"type": "not_null", "column": "id"},
    {"type": "not_null", "column": "customer_id"},
    {"type": "not_null", "column": "ordered_at"},
    {"type": "not_null", "column": "amount"},
    {"type": "not_null", "column": "email", "sentinels": ["", "N/A"]},
    {"type": "range", "column": "quantity", "min": 1, "max": 100},
    {"type": "range", "column": "amount", "min": 0},
    {"type": "range", "column": "discount", "min": 0, "less_than": 1},
    {"type": "accepted_values", "column": "status", "values": ["new", "paid", "shipped", "returned"]},
    {"type": "accepted_values", "column": "currency", "values": ["EUR", "USD", "GBP"]},
    {"type": "pattern", "column": "country", "pattern": "^[A-Z]{2}$"},
    {"type": "expression", "invalid_when": "shipped_at < ordered_at"},
    {"type": "expression", "valid_when": "email LIKE '%@%'"},
    {"type": "expression", "invalid_when": "shipped_at IS NULL", "where": "status = 'shipped'"},
    {"type": "validity", "invalid_when": "amount IS NULL OR quantity <= 0", "max_ratio": 0.001},
    {"type": "min", "column": "customer_id", "min": 0},
    {"type": "max", "column": "quantity", "max": 100},
    {"type": "timestamps"},
]


@dataclass
class Stopwatch:
    """Elapsed time, and the database server's processor time, which other load disturbs less."""

    postmaster: int
    wall: float = 0
    cpu: float = 0

    def evaluate(self, sessions: Sessions, groups: Sequence[Sequence[Monitor]]) -> list[Result]:
        cpu, started = cpu_seconds(self.postmaster), time.perf_counter()
        results = [
            evaluation.result for group in groups for evaluation in evaluate_table(sessions, group, NOW, {})
        ]
        self.wall += time.perf_counter() - started
        # Lets the postmaster reap its parallel workers, whose time then counts as its children's.
        time.sleep(0.1)
        self.cpu += cpu_seconds(self.postmaster) - cpu
        return results


def compare(server: Postgres, rounds: int) -> None:
    url, postmaster = server.url(), pid_of(server)
    dataset = {"table": "orders", "warehouse": "w", "time_column": "ordered_at", "checks": RULES}
    text = json.dumps({"warehouses": {"w": {"url": url}}, "datasets": [dataset]})
    config = parse_config(text.encode(), "benchmark", {})
    monitors, fused, separate = monitors_of(config), Stopwatch(postmaster), Stopwatch(postmaster)
    with closing(Sessions(config.warehouses)) as sessions:
        # Neither side should pay for the connection, the catalog or a cold cache.
        Stopwatch(postmaster).evaluate(sessions, [monitors[:2]])
        # The two sides take turns, so that both meet the same load on the machine.
        for turn in list(range(TURNS)) * rounds:
            together = fused.evaluate(sessions, [monitors])[turn::TURNS]
            alone = separate.evaluate(sessions, [[monitor] for monitor in monitors[turn::TURNS]])
            if together != alone or any(result.status is not CheckStatus.PASS for result in together):
                sys.exit(f"The results differ, or do not all pass:\n{together}\n{alone}")
    for name, one, many in (("elapsed", fused.wall, separate.wall), ("server CPU", fused.cpu, separate.cpu)):
        one, many = one / (rounds * TURNS), many / rounds
        if one:
            print(f"{name}: one scan {one:.2f} s, one query per rule {many:.2f} s: {many / one:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    with running_postgres() as server:
        with psycopg.connect(server.url(), autocommit=True) as connection:
            connection.execute(TABLE.format(rows=options.rows))
            connection.execute("VACUUM ANALYZE orders")
        compare(server, options.rounds)


if __name__ == "__main__":
    main()
