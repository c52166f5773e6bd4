"""Whether a table's columns have changed."""

from monitors.checks.history import ResultFilter, stored_results

NOW = 36


def test_synonyms_and_letter_case_are_not_drift(warehouse):
    warehouse.table('"ID" INTEGER, "TS" TIMESTAMP WITHOUT TIME ZONE, note CHARACTER VARYING(9), extra INT')
    listed = [
        {"id": "int4", "ts": "timestamp", "NOTE": "varchar"},
        {"id": None},
        {"id": "text"},
        {"id": "int", "gone": None},
        ["id", "gone"],
    ]
    found = warehouse.evaluate_all([{"type": "schema", "columns": option} for option in listed], NOW)
    assert [result.status for result in found] == ["pass", "pass", "fail", "fail", "fail"]


def test_a_new_column_warns_once_and_a_lost_one_fails_until_accepted(deployment, warehouse):
    warehouse.table("a INT, b INT")
    deployment.configure(**warehouse.config({"type": "schema"}))
    deployment.poll(0)
    warehouse.execute("ALTER TABLE t ADD c INT")
    deployment.poll(1)
    deployment.poll(2)
    warehouse.execute("ALTER TABLE t DROP COLUMN b")
    deployment.poll(3)
    deployment.poll(4)
    deployment.accept("t", 4.5, check="schema")
    deployment.poll(5)
    with deployment.store.read() as connection:
        results = stored_results(connection, ResultFilter()).results[::-1]
    assert [result.status for result in results] == ["learning", "warn", "pass", "fail", "fail", "pass"]
    assert results[3].message == "The column b was removed."
