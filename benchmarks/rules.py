"""Twenty rules in one scan, beside one query per rule, on PostgreSQL: `python -m benchmarks.rules`."""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from statistics import median

import psycopg

from monitors.checks.base import CheckStatus, Verdict
from monitors.checks.monitor import Monitor
from monitors.checks.runner import judge_table
from monitors.config.loading import parse_config
from monitors.config.wiring import monitors_of
from monitors.warehouses.session import Sessions
from tests.support.postgres import Postgres, find_binaries

NOW = datetime(2026, 10, 2, 12, tzinfo=UTC)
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


def timed(sessions: Sessions, groups: Sequence[Sequence[Monitor]]) -> tuple[float, list[Verdict]]:
    started = time.perf_counter()
    verdicts = [each.verdict for group in groups for each in judge_table(sessions, group, NOW, {})]
    return time.perf_counter() - started, verdicts


def compare(url: str, rounds: int) -> None:
    dataset = {"table": "orders", "warehouse": "w", "time_column": "ordered_at", "checks": RULES}
    text = json.dumps({"warehouses": {"w": {"url": url}}, "datasets": [dataset]})
    config = parse_config(text.encode(), "benchmark", {})
    monitors, ratios = monitors_of(config), []
    with closing(Sessions(config.warehouses)) as sessions:
        # Neither side should pay for the connection, the catalog or a cold cache.
        timed(sessions, [monitors[:2]])
        for _ in range(rounds):
            fused, together = timed(sessions, [monitors])
            separate, alone = timed(sessions, [[each] for each in monitors])
            if together != alone or any(each.status is not CheckStatus.PASS for each in together):
                sys.exit(f"The verdicts differ, or do not all pass:\n{together}\n{alone}")
            ratios.append(separate / fused)
            print(
                f"one scan {fused:.2f} s, one query per rule {separate:.2f} s: {ratios[-1]:.1f}x", flush=True
            )
    print(f"{len(RULES)} rules, median of {rounds} rounds: {median(ratios):.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    server = Postgres(find_binaries() or sys.exit("PostgreSQL's initdb was not found; install PostgreSQL."))
    try:
        with psycopg.connect(server.url(), autocommit=True) as connection:
            connection.execute(TABLE.format(rows=options.rows))
            connection.execute("VACUUM ANALYZE orders")
        compare(server.url(), options.rounds)
    finally:
        server.remove()


if __name__ == "__main__":
    main()
