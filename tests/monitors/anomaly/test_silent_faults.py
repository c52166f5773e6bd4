"""Four faults that leave every job green, text apart on PostgreSQL by one set of checks."""

import pytest

from tests.support.events import run

CHECKS = [
    {"type": "unique", "column": "order_id"},
    {"type": "null_rate", "column": "amount"},
    {"type": "hour_of_day"},
    {"type": "timestamps"},
]
HINTS = (
    "fanned out",
    "duplicate delivery",
    "coerced it to NULL",
    "time-zone shift",
    "read as seconds",
    "read as milliseconds",
)
BUILD = """
    INSERT INTO t (order_id, ts, amount, region, _batch)
    SELECT order_id, {ts}, {amount}, region, gen_random_uuid() FROM {source} JOIN {shops} USING (shop)
    WHERE epoch {when} extract(epoch FROM TIMESTAMPTZ '2026-10-01 00:00Z')
"""
HEALTHY = {"ts": "to_timestamp(epoch)", "amount": "amount::numeric", "source": "raw", "shops": "shops"}


@pytest.mark.parametrize(
    ("fault", "check", "hint"),
    [
        ({}, None, None),
        ({"shops": "(TABLE shops UNION SELECT 1, 'moved') AS s"}, "unique(order_id)", "fanned out"),
        ({"source": "(TABLE raw UNION ALL TABLE raw) AS r"}, "unique(order_id)", "duplicate delivery"),
        ({"amount": r"substring(amount FROM '^\d+$')::numeric"}, "null_rate(amount)", "coerced it to NULL"),
        ({"ts": "to_timestamp(epoch) AT TIME ZONE 'America/New_York'"}, "hour_of_day", "time-zone shift"),
        ({"ts": "to_timestamp(epoch * 1000)"}, "timestamps", "read as seconds"),
        ({"ts": "to_timestamp(epoch / 1000)"}, "timestamps", "read as milliseconds"),
    ],
)
def test_each_fault_is_named_and_breaks_what_was_built_from_it(deployment, pg, fault, check, hint):
    pg.table("shop INT, region TEXT", [(0, "north"), (1, "south")], name="shops")
    pg.table("id SERIAL, order_id INT, ts TIMESTAMPTZ, amount NUMERIC, region TEXT, _batch UUID")
    pg.execute(
        """CREATE TABLE raw AS SELECT d * 1000 + n AS order_id, mod(n, 2) AS shop, n || '.50' AS amount,
           extract(epoch FROM TIMESTAMPTZ '2026-10-01 08:00Z') - d * 86400 + n * 120 AS epoch
           FROM generate_series(0, 9) AS d, generate_series(0, 299) AS n""",
        BUILD.format(**HEALTHY, when="<"),
        BUILD.format(**HEALTHY | fault, when=">="),
    )
    deployment.configure(**pg.config(*CHECKS, options={"namespace": "n"}))
    table = deployment.settings.datasets[0].name.name
    deployment.send(run(26, "build", ["raw"], [table]), run(27, "publish", [table], ["report"]))
    deployment.poll(31)

    answer = deployment.trace("report", 32)
    assert answer.status == ("broken" if fault else "healthy")
    assert [cause.check for cause in answer.causes] == ([check] if fault else [])
    assert [hint for hint in HINTS for cause in answer.causes if hint in cause.message] == (
        [hint] if fault else []
    )
    assert [hint in message["incident"]["title"] for message in deployment.sweep(32)] == (
        [True] if fault else []
    )
