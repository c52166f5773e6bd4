import pytest

from monitors.config.source_filters import is_plain_condition


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("postgres", "loaded_at::date >= now() - interval '3 days' AND kind NOT IN ('a', 'it''s')"),
        ("postgres", "extract(year from loaded_at) > 2020 and (mail like '%@a.org' or \"Is Real\")"),
        ("postgres", "meta->'app'->>'env' = 'prod' and split_part(mail, '@', 2) <> 'test.example'"),
        ("postgres", "mail !~ '@test' and mail !~* '^qa' and mail ~ '@' and left(mail, 2) <> 'qa'"),
        ("snowflake", "datediff('day', _etl_loaded_at, current_timestamp) < 2"),
        ("bigquery", "_PARTITIONDATE >= date_sub(current_date(), interval 1 day)"),
        ("clickhouse", "day >= today() - 3"),
        ("sqlite", "loaded_at > datetime('now', '-2 days') and share > 0.5"),
        ("mysql", "not deleted"),
    ],
)
def test_usual_filters_may_run(dialect, sql):
    assert is_plain_condition(sql, dialect)


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("postgres", "id > (select max(id) from other)"),
        ("postgres", "own_function(id)"),
        ("postgres", "other.now() > ts"),
        ("postgres", '"own function"(id)'),
        ("postgres", "true) or (true"),
        ("postgres", "true; select 1"),
        ("postgres", "day = '{{ ds }}'"),
        ("postgres", "day = :start"),
        ("postgres", "token = '***'"),
        ("postgres", "date_trunc('day', ts, 'UTC', own_function(id)) > ts"),
        ("postgres", "meta->>own_function(id) ~ 'a'"),
        ("duckdb", "id = (from other)"),
        ("sqlite", "id in other"),
        ("clickhouse", "id in (other)"),
        ("mysql", "true /*! and own_function(id) */"),
        ("mysql", "kind = 'a\\'"),
    ],
)
def test_a_filter_that_could_read_more_than_its_row_may_not(dialect, sql):
    assert not is_plain_condition(sql, dialect)
