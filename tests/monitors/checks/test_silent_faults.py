"""Four faults that leave every job green, told apart on PostgreSQL by one set of checks."""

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
SOUND = {"ts": "to_timestamp(epoch)", "amount": "amount::numeric", "source": "raw", "shops": "shops"}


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
def test_each_fault_is_named_and_breaks_what_was_built_from_it(estate, pg, fault, check, hint):
    pg.table("shop INT, region TEXT", [(0, "north"), (1, "south")], name="shops")
    pg.table("id SERIAL, order_id INT, ts TIMESTAMPTZ, amount NUMERIC, region TEXT, _batch UUID")
    pg.execute(
        """CREATE TABLE raw AS SELECT d * 1000 + n AS order_id, mod(n, 2) AS shop, n || '.50' AS amount,
           extract(epoch FROM TIMESTAMPTZ '2026-10-01 08:00Z') - d * 86400 + n * 120 AS epoch
           FROM generate_series(0, 9) AS d, generate_series(0, 299) AS n""",
        BUILD.format(**SOUND, when="<"),
        BUILD.format(**SOUND | fault, when=">="),
    )
    estate.configure(**pg.config(*CHECKS, options={"namespace": "n"}))
    table = estate.settings.datasets[0].name.name
    estate.send(run(26, "build", ["raw"], [table]), run(27, "publish", [table], ["report"]))
    estate.poll(31)

    answer = estate.trace("report", 32)
    assert answer.status == ("broken" if fault else "healthy")
    assert [each.check for each in answer.causes] == ([check] if fault else [])
    assert [each for each in HINTS for cause in answer.causes if each in cause.message] == (
        [hint] if fault else []
    )
    assert [hint in each["incident"]["title"] for each in estate.sweep(32)] == ([True] if fault else [])
