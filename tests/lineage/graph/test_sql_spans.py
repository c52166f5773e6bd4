"""Which dates of a table a query reads."""

from datetime import UTC, datetime

import pytest

from lineage.graph.sql_spans import dates_in
from lineage.timestamps import EARLIEST, LATEST

DAY = datetime(2026, 10, 15, tzinfo=UTC)
WEEK = [(-6, 1)]


def days_read(sql, dialect="postgres", column=None):
    filters = dates_in(sql.replace("DS", "'2026-10-15'"), dialect, DAY).read.get("t", [])
    spans = [span for found in filters for span in found.spans(column)]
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
        ("postgres", "DS::date - 6 * interval '1 day'"),
        ("postgres", "DS::date - (7 - 1)"),
        ("postgres", "DS::date - '6 days'::interval"),
        ("postgres", "'2026-10-09' || ' 00:00:00'"),
        ("spark", "date_format(date_sub(DS, 6), 'yyyy-MM-dd')"),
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


@pytest.mark.parametrize(
    ("dialect", "where", "days"),
    [
        ("postgres", "DS::date - d between 0 and 6", WEEK),
        ("postgres", "DS::date - d < 7 and d <= DS", WEEK),
        ("postgres", "DS between d and d + interval '6 days'", WEEK),
        ("postgres", "(d at time zone 'UTC')::date between '2026-10-09' and DS", WEEK),
        ("postgres", "to_char(d, 'YYYY-MM') = '2026-10' and d <= DS", [(-14, 1)]),
        ("postgres", "to_char(d, 'MM') = to_char(DS::date, 'MM')", []),
        ("postgres", "to_char(d, 'YYYYMMDD') = '20261015'", [(0, 1)]),
        ("snowflake", "datediff(day, d, DS) between 0 and 6", WEEK),
        ("snowflake", "datediff(month, d, DS) between 0 and 6", []),
        ("bigquery", "date_diff(d, date DS, day) between -6 and 0", WEEK),
        ("spark", "datediff(DS, d) between 0 and 6", WEEK),
        ("spark", "d between trunc(DS, 'MM') and DS", [(-14, 1)]),
        ("spark", "d between add_months(DS, -1) and DS", [(-30, 1)]),
    ],
)
def test_the_column_may_be_inside_an_expression(dialect, where, days):
    assert days_read(f"select * from t where {where}", dialect) == days


@pytest.mark.parametrize(("dialect", "start"), [("postgres", -3), ("bigquery", -4)])
def test_and_starts_its_weeks_on_its_own_day(dialect, start):
    week = "date_trunc(date DS, week)" if dialect == "bigquery" else "date_trunc('week', date DS)"
    assert days_read(f"select * from t where d between {week} and DS", dialect) == [(start, 1)]


@pytest.mark.parametrize(
    ("where", "days"),
    [
        ("DS >= date(d) and '2026-10-08' < date(d)", WEEK),
        ("d = DS or d = date DS - 7", [(-7, -6), (0, 1)]),
        ("d = DS or (d >= '2026-10-01' and d < '2026-10-03')", [(-14, -12), (0, 1)]),
        ("date_trunc('week', d) = date_trunc('week', date DS)", [(-3, 4)]),
        ("d >= date DS - interval '1 month'", [(-30, None)]),
        ("d <= DS and d is not null", [(None, 1)]),
        ("d between '2026-10-09' and DS and valid_to = '2999-12-31'", WEEK),
        ("d = DS and created > '2020-01-01'", [(0, 1)]),
        ("d = DS or is_late", []),
        ("created > '2020-01-01'", []),
        ("created < '2099-01-01'", []),
        ("d <= DS and d >= start_of(DS)", []),
        ("d <= DS and days_between(DS, e) < 2", []),
        ("day_of(d) = DS and joined between '2026-10-09' and DS", []),
        ("day_of(d) = day_of(DS) and d between '2026-10-09' and DS", WEEK),
        ("year = year(DS) and d between '2026-10-09' and DS", WEEK),
        ("(d - interval '5 hours')::date = DS", []),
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
        ("select * from t a join t b on b.d = a.d - 1 where a.d = DS", [(0, 1), (-1, 0)]),
        ("select * from t a join t b on a.d = b.d + 1 where a.d = DS", [(0, 1), (-1, 0)]),
        ("select * from days c join t on t.d between c.d - 6 and c.d where c.d = DS", WEEK),
        ("select (select sum(x) from t where t.d between u.d - 6 and u.d) from u where u.d = DS", WEEK),
        ("select (select sum(x) from t where e between d - 6 and d) from u where d = DS", []),
        ("with p as (select DS::date as ds) select * from t, p where d between ds - 6 and ds", WEEK),
        ("select * from t join u on DS between u.first and u.last where t.d <= DS", [(None, 1)]),
        ("select * from t join u on t.d between u.first and u.last where u.d = DS", []),
        ("select * from (select d, sum(x) from t where d <= DS group by d) a where d = DS", [(0, 1)]),
        ("select * from (select *, rank() over (order by x) from t) a where d between FIRST and DS", WEEK),
        ("with p as (select FIRST as lo) select * from t where d between (select lo from p) and DS", WEEK),
        ("with recursive a as (select * from t union all select * from a) select * from a", []),
    ],
)
def test_a_table_is_followed_through_joins_and_subqueries(sql, days):
    assert days_read(sql.replace("FIRST", "'2026-10-09'")) == days


@pytest.mark.parametrize(
    ("rest", "days"),
    [
        ("where d between '2026-10-09' and DS and joined = DS", WEEK),
        ("where d <= DS and joined between '2026-10-09' and DS", [(None, 1)]),
        ("join u on valid_from <= DS and valid_to > DS where d >= '2026-10-09'", [(-6, None)]),
        ("where d >= '2026-10-01' and sold_at::date = DS", [(0, 1)]),
        ("where d <= DS and day_of(sold_at) = DS", []),
        ("where sold_at::date between '2026-10-09' and DS", WEEK),
    ],
)
def test_a_filter_on_the_partition_column_counts_before_others(rest, days):
    assert days_read(f"select * from t {rest}", column="d") == days


def test_a_cte_may_have_the_name_of_its_table():
    sql = "with t as (select * from t) select * from t where d between '2026-10-09' and DS"
    assert set(days_read(sql)) == set(WEEK)


def test_paths_through_ctes_do_not_multiply():
    ctes = (f"c{n + 1} as (select a.* from c{n} a join c{n} b on a.k{n} = b.id)" for n in range(30))
    sql = f"with c0 as (select * from t), {', '.join(ctes)} select * from c30 where d = DS"
    assert days_read(sql) == [(0, 1)]


def test_nor_do_the_branches_of_conditions():
    where = " and ".join(["(d <= DS or d < DS)"] * 30)
    assert days_read(f"select * from t where {where}") == [(None, 1)]
