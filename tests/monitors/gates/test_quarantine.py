import pytest

from monitors.gates.answers import quarantine_of
from monitors.gates.quarantine import Resolution, reopen, resolve
from monitors.gates.queue import list_gates
from monitors.retention import Pruner
from sql.errors import NotFoundError
from tests.support.contracts import contract_text, custom
from tests.support.deployment import Deployment
from tests.support.events import at
from tests.support.gates import gate, quarantined, task


def test_a_thousand_rows_are_copied_by_default_and_paged(store, lite):
    deployment = Deployment(store)
    lite.table("n int, id int", [(n, None) for n in range(1100)])
    deployment.configure(**lite.config({"type": "not_null", "column": "id"}))
    for attempt in (1, 2):
        (result,) = gate(deployment, attempt, mode="quarantine", run=task(try_number=attempt)).results
    assert (result.failing_rows, result.quarantined) == (1100, 1000)
    assert quarantine_of([result]) == "1,000 of 1,100 failing rows quarantined"
    first = quarantined(deployment, limit=600)
    second = quarantined(deployment, limit=600, before=first.next)
    assert (first.total, second.next) == (1000, None)
    assert len({row.row["n"] for row in first.rows + second.rows}) == 1000
    assert lite.evaluate({"type": "row_count", "min": 1}, 3).value == 1100


def test_nothing_is_copied_within_tolerance_or_in_other_modes(deployment, orders):
    gate(deployment, 1, mode="warn")
    deployment.configure(**orders.config({"type": "not_null", "column": "id", "max_rows": 1}))
    assert gate(deployment, 2, mode="quarantine").status == "pass"
    assert quarantined(deployment).total == 0


def test_a_retry_replaces_open_copies_and_keeps_resolutions(deployment, orders):
    gate(deployment, 1, mode="quarantine", run=task())
    with deployment.store.write() as connection:
        resolve(connection, Resolution(dataset="t", check="ids", by="on call", note="known"), at(2))
    orders.execute("UPDATE t SET amount = -6 WHERE id = 2")
    gate(deployment, 3, mode="quarantine", run=task(try_number=2))
    assert [row.row["amount"] for row in quarantined(deployment).rows] == [-6]
    (done,) = quarantined(deployment, state="resolved").rows
    assert (done.check, done.resolved_by, done.resolved_at, done.note) == ("ids", "on call", at(2), "known")


def test_copies_outlast_a_retry_that_cannot_measure_and_a_later_run(deployment, orders):
    gate(deployment, 1, mode="quarantine", run=task())
    orders.execute("ALTER TABLE t RENAME TO away")
    gate(deployment, 2, mode="quarantine", run=task(try_number=2))
    orders.table("id int, amount int", [(1, 1)])
    gate(deployment, 3, mode="quarantine", run=task("r2"))
    assert quarantined(deployment).total == 2
    gate(deployment, 4, mode="quarantine", run=task(try_number=3))
    assert quarantined(deployment).total == 0


def test_an_unknown_id_changes_nothing_and_a_resolution_can_be_undone(deployment, orders):
    gate(deployment, 1, mode="quarantine")
    ids = [row.id for row in quarantined(deployment).rows]
    with deployment.store.write() as connection:
        with pytest.raises(NotFoundError, match="99"):
            resolve(connection, Resolution(ids=[*ids, 99]), at(2))
        assert resolve(connection, Resolution(ids=ids), at(2)).resolved == 2
        assert reopen(connection, Resolution(ids=ids[:1])).reopened == 1
    assert [row.id for row in quarantined(deployment).rows] == ids[:1]


def test_retention_keeps_open_rows_and_drops_resolved_ones(deployment, orders):
    orders.execute("CREATE TABLE s AS SELECT * FROM t")
    for check in ("ids", "amounts"):
        gate(deployment, 1, mode="quarantine", table="s", checks=[check], alert=False)
    with deployment.store.write() as connection:
        resolve(connection, Resolution(dataset="t", check="ids"), at(2))
    pruner = Pruner(deployment.store, lambda: None, dry_run=False)
    assert [pruner.check_results(at(hour)) for hour in (1.5, 3)] == [0, 1]
    assert [row.check for row in quarantined(deployment, state="all").rows] == ["amounts"]


def test_a_resolved_row_is_known_by_its_primary_key_after_a_reload(deployment, lite):
    lite.table("id int, amount int, loaded_at text", [(1, None, "first"), (2, None, "first")])
    deployment.configure(warehouses={"w": {"url": lite.url}})
    text = contract_text({"name": "id", "primaryKey": True}, {"name": "amount", "required": True})
    gate(deployment, 1, contract_text=text, mode="quarantine", run=task())
    with deployment.store.write() as connection:
        resolve(connection, Resolution(dataset="t"), at(2))
    lite.execute("UPDATE t SET loaded_at = 'second'", "INSERT INTO t VALUES (3, NULL, 'second')")
    gate(deployment, 3, contract_text=text, mode="quarantine", run=task(try_number=2))
    assert [row.row["id"] for row in quarantined(deployment).rows] == [3]


@pytest.mark.parametrize("change", ["rule removed", "table gone"])
def test_a_retry_replaces_the_whole_of_the_try_before_it(deployment, orders, change):
    gate(deployment, 1, mode="quarantine", run=task())
    if change == "table gone":
        orders.execute("DROP TABLE t")
    else:
        deployment.configure(**orders.config({"type": "row_count", "min": 1}, options={"namespace": "n"}))
    retry = gate(deployment, 2, mode="quarantine", run=task(try_number=2))
    with deployment.store.read() as connection:
        assert [listed.id for listed in list_gates(connection).gates] == [retry.id]


def test_secrets_that_nobody_classified_are_in_no_sample_and_no_copy(deployment, lite):
    row = (1, "hunter2", "k-123", "postgresql://app:hunter2@db/shop", 7)
    lite.table("id int, password text, apiKey text, source text, order_key int", [row])
    deployment.configure(**lite.config({"type": "length", "column": "password", "min": 12}))
    (result,) = gate(deployment, 1, mode="quarantine").results
    assert result.sample == [{"password": "[masked]"}]
    (copy,) = quarantined(deployment).rows
    assert copy.row.pop("source") == "postgresql://db/shop"
    assert copy.row == {"id": 1, "password": "[masked]", "apiKey": "[masked]", "order_key": 7}


@pytest.mark.parametrize(("is_published", "note"), [(True, "a"), (False, "[masked]")])
def test_a_column_that_only_the_staging_table_has_is_masked(deployment, lite, is_published, note):
    if is_published:
        lite.table("id int, NOTE text")
    lite.table("id int, note text, added int, raw_nick text", [(None, "a", 5, "078-05-1120")], name="s")
    deployment.configure(warehouses={"w": {"url": lite.url}})
    properties = {"name": "id", "required": True}, {"name": "added"}
    text = contract_text(*properties, customProperties=custom(sampleColumns="*"))
    answer = gate(deployment, 1, contract_text=text, table="s", mode="quarantine")
    row = {"id": None, "note": note, "added": 5, "raw_nick": "[masked]"}
    assert [copy.row for copy in quarantined(deployment).rows] == [row]
    assert [result.sample for result in answer.results if result.sample] == [[row]]


@pytest.mark.parametrize(
    ("query", "is_shown"),
    [
        ("SELECT count(*) FROM {object} WHERE kind = 'email'", False),
        ("SELECT count(*) FROM {object} WHERE kind IN (SELECT email FROM people)", False),
        ("SELECT count(*) FROM {object} o JOIN people p ON p.email = o.kind", False),
        ("SELECT count(*) FROM {object} -- by email", False),
        ("WITH q(a, b, c) AS (SELECT * FROM {object}) SELECT max(c) FROM q", False),
        ("SELECT count(*) FROM {object} o JOIN people p ON o.email = p.email", True),
        ("SELECT count(email) FROM t", True),
    ],
)
def test_a_staging_only_column_is_shown_only_if_a_check_reads_it_by_name(deployment, lite, query, is_shown):
    lite.table("id int, kind text")
    lite.table("email text", name="people")
    lite.table("id int, kind text, email text", [(1, "fax", "ada@example.org")], name="s")
    deployment.configure(warehouses={"w": {"url": lite.url}})
    known = {"metric": "invalidValues", "arguments": {"validValues": ["email", "sms"]}, "mustBe": 0}
    rule = {"type": "sql", "query": query, "mustBe": 0}
    text = contract_text({"name": "kind", "quality": [known]}, quality=[rule])
    answer = gate(deployment, 1, contract_text=text, table="s", mode="quarantine")
    (copy,) = quarantined(deployment).rows
    assert ("ada@" in repr((answer, copy))) == is_shown
