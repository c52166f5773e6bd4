"""Which dates of a table a query reads."""

from datetime import UTC, datetime

import pytest

from lineage.graph.sql_dates import dates_in
from lineage.timestamps import EARLIEST, LATEST

DAY = datetime(2026, 10, 15, tzinfo=UTC)
WEEK = [(-6, 1)]


def days_read(sql, dialect="postgres"):
    spans = dates_in(sql.replace("DS", "'2026-10-15'"), dialect, DAY).read.get("t", [])
    return [
        tuple(None if at in (EARLIEST, LATEST) else (at - DAY).days for at in (span.start, span.end))
        for span in spans
    ]


@pytest.mark.parametrize(
    ("dialect", "start"),
    [
        ("postgres", "DS::date - 6"),
        ("postgres", "date DS - interval '6 days'"),
        ("postgres", "to_date(DS, 'YYYY-MM-DD') - interval '6' day"),
        ("postgres", "20261009"),
        ("bigquery", "date_sub(date(DS), interval 6 day)"),
        ("bigquery", "timestamp_sub(timestamp(DS), interval 144 hour)"),
        ("snowflake", "dateadd(day, -6, to_date(DS))"),
        ("spark", "date_sub(DS, 6)"),
        ("trino", "date_add('day', -6, date DS)"),
        ("mysql", "date_sub(DS, interval 6 day)"),
        ("sqlserver", "dateadd(dd, -6, DS)"),
    ],
)
def test_each_dialect_counts_back_in_its_own_way(dialect, start):
    assert days_read(f"select * from t where d between {start} and DS", dialect) == WEEK


@pytest.mark.parametrize(("dialect", "start"), [("postgres", -3), ("bigquery", -4)])
def test_and_starts_its_weeks_on_its_own_day(dialect, start):
    week = "date_trunc(date DS, week)" if dialect == "bigquery" else "date_trunc('week', date DS)"
    assert days_read(f"select * from t where d between {week} and DS", dialect) == [(start, 1)]


@pytest.mark.parametrize(
    ("where", "days"),
    [
        ("DS >= date(d) and '2026-10-08' < date(d)", WEEK),
        ("d = DS or d = date DS - 7", [(0, 1), (-7, -6)]),
        ("d = DS or (d >= '2026-10-01' and d < '2026-10-03')", [(0, 1), (-14, -12)]),
        ("date_trunc('week', d) = date_trunc('week', date DS)", [(-3, 4)]),
        ("d >= date DS - interval '1 month'", [(-30, None)]),
        ("d <= DS and d is not null", [(None, 1)]),
        ("d between '2026-10-09' and DS and valid_to = '2999-12-31'", WEEK),
        ("d = DS and created > '2020-01-01'", [(0, 1)]),
        ("d = DS or is_late", []),
        ("created > '2020-01-01'", []),
        ("created < '2099-01-01'", []),
        ("d <= DS and d >= start_of(DS)", []),
        ("d <= DS and datediff(DS, e) < 2", []),
        ("d = '2026-13-45'", []),
        ("d > date DS - interval '999999 years'", []),
        ("d = = DS", []),
        ("date() = DS", []),
    ],
)
def test_only_conditions_that_are_understood_count(where, days):
    assert days_read(f"select * from t where {where}") == days


@pytest.mark.parametrize(
    ("sql", "days"),
    [
        ("with a as (select * from t) select sum(x) from a where d between FIRST and DS", WEEK),
        ("with a as (select * from t where d <= DS) select * from a where d = DS", [(0, 1)]),
        ("select * from (select sum(x) over () from t where d between FIRST and DS) a where d = DS", WEEK),
        ("select * from t join u on t.d = u.d where u.d between FIRST and DS", WEEK),
        ("select * from t a join u b on a.id = b.id where a.d = DS and b.d between FIRST and DS", [(0, 1)]),
        (
            "merge into u using (select * from t where d between FIRST and DS) on x when matched then delete",
            WEEK,
        ),
        ("with recursive a as (select * from t union all select * from a) select * from a", []),
    ],
)
def test_a_table_is_followed_through_joins_and_subqueries(sql, days):
    assert days_read(sql.replace("FIRST", "'2026-10-09'")) == days
