"""On PostgreSQL, `pattern` skips the rows that hold a common value which is known to match."""

import uuid

import pytest

from tests.support.warehouses import Warehouse

NOW = "2026-10-02T12:00:00Z"
CODES = {"type": "pattern", "column": "x", "pattern": "^[A-Z]{2}$"}
ROWS = ["DE"] * 40 + ["de"] * 20 + ['{",\\'] * 10 + ["NULL"] * 5 + [None] * 5 + ["FR", "F"]


@pytest.mark.parametrize("kind", ["TEXT", "VARCHAR(9)", "CHAR(9)", 'TEXT COLLATE "C"'])
def test_statistics_never_change_the_verdict(pg, kind):
    pg.table(f"x {kind}", ROWS)
    before = pg.judge(CODES, NOW)
    assert before.failing_rows == 36
    pg.execute("ANALYZE t")
    assert pg.judge(CODES, NOW) == before
    assert pg.judge_all([CODES, {"type": "row_count"}], NOW)[0] == before
    pg.execute("UPDATE t SET x = 'D' WHERE x = 'DE'")
    assert pg.judge(CODES, NOW).failing_rows == 76


@pytest.mark.parametrize(("rows", "expected"), [(ROWS, 4), ([f"v{n % 50}" for n in range(200)], 0)])
def test_common_values_are_used_only_if_they_fill_most_rows(pg, queries, rows, expected):
    pg.table("x TEXT", rows)
    pg.execute("ANALYZE t")
    pg.judge(CODES, NOW)
    common = queries[0][1].partition("SELECT value FROM (")[2].partition(") AS common")[0]
    with pg.engine.connect() as connection:
        assert len(connection.exec_driver_sql(common).all()) == expected


def test_a_column_with_its_own_collation_takes_no_shortcut(pg, queries):
    pg.table('x TEXT COLLATE "C"', ROWS)
    pg.judge(CODES, NOW)
    assert "pg_stats" not in queries[0][1]


def test_a_user_who_may_not_read_statistics_gets_the_same_answer(postgres):
    owner, user = Warehouse(postgres.new_database()), f"reader_{uuid.uuid4().hex}"
    owner.table("x TEXT", ROWS)
    owner.execute(
        f"CREATE ROLE {user} LOGIN", f"GRANT SELECT ON t TO {user}", "REVOKE SELECT ON pg_stats FROM PUBLIC"
    )
    assert Warehouse(owner.url.replace("postgres@", f"{user}@")).judge(CODES, NOW).failing_rows == 36
