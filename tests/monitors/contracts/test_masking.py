from datetime import date, timedelta
from unittest.mock import patch

import pytest
from sqlalchemy import select

from collector import clock
from collector.app import App
from collector.operations.checks import Checks
from collector.operations.contracts import Contracts
from collector.operations.gates import Gates
from monitors.checks.masking import masked_error
from monitors.contracts.lint import read_contract
from monitors.gates.request import GateRequest
from sql.schema import check_memories, check_results, incidents, observations, outbox
from sql.schema.gates import gate_runs, quarantined_rows
from tests.support.contracts import DuckWarehouse, contract_text, custom
from tests.support.events import at
from tests.support.gates import gate, quarantined
from tests.support.warehouses import Warehouse

NOW = "2026-10-02T12:00:00Z"
SECRET, SALARY = "078-05-1120", 731
NICK = {"name": "nick", "classification": "Restricted"}
PAY = {"name": "pay", "tags": ["PII"]}
ROWS = [(1, None, SECRET, SALARY), (2, "b", SECRET, SALARY)]
COLUMNS = "id INT, mail TEXT, nick TEXT, pay INT"
QUOTING = [
    {"type": "accepted_values", "column": "nick", "values": ["x"]},
    {"type": "unique", "column": "NICK"},
    {"type": "max", "column": "pay", "max": 5},
    {"type": "min", "column": "nick", "equals": "x"},
    {"type": "metric", "measure": "avg(pay)", "max": 5},
    {"type": "query", "query": "SELECT max(p) FROM (SELECT pay AS p FROM {table}) AS x", "max": 5},
    {"type": "query", "query": "SELECT * FROM t WHERE id = 2", "equals": "2"},
    {"type": "row_count", "min": {"query": "SELECT max(pay) FROM t"}},
    {"type": "consistency", "query": "SELECT max(pay) FROM t", "against": "SELECT 0"},
    {"type": "reconciliation", "measure": "max(pay)", "against": "t", "against_measure": "0 * count(*)"},
]


@pytest.fixture
def lite(tmp_path):
    return Warehouse(f"sqlite:///{tmp_path}/warehouse.db")


def site_of(deployment):
    return App(deployment.store, deployment.config)


def publish(deployment, *properties, **top):
    Contracts(site_of(deployment)).save(contract_text(*properties, **top))


def checked(deployment, table=None):
    with patch.object(clock, "now", lambda: at(NOW)):
        return {result.check: result for result in Checks(site_of(deployment)).check(table, None).results}


def leaks(text):
    return SECRET in text or str(SALARY) in text


def stored(deployment):
    columns = (
        *(check_results.c[name] for name in ("message", "value", "sample")),
        quarantined_rows.c.body,
    )
    with deployment.store.read() as connection:
        gates = [body.split('"summary"')[1] for body in connection.scalars(select(gate_runs.c.body))]
        return repr([gates, *(connection.scalars(select(column)).all() for column in columns)])


@pytest.mark.parametrize(
    ("marks", "is_masked"),
    [
        *[
            ({"classification": word}, True)
            for word in ("RESTRICTED", "Highly Confidential", "personal_data")
        ],
        *[({"tags": [tag]}, True) for tag in ("pii", "PII.Sensitive", "classification:secret", "pii:true")],
        ({"pii": True}, True),
        ({"x-pii": "yes"}, True),
        ({"customProperties": custom(containsPII=True)}, True),
        ({"customProperties": custom(dataClassification="confidential")}, True),
        ({"customProperties": custom(sensitivity="High")}, True),
        ({"logicalType": "object", "properties": [{"name": "street", "classification": "pii"}]}, True),
        ({"logicalType": "array", "items": {"logicalType": "string", "tags": ["pii"]}}, True),
        *[({"classification": word}, False) for word in ("public", "internal", "unrestricted", "non-PII")],
        *[({"tags": [tag]}, False) for tag in ("finance", "pii:false", "PII.NonSensitive", "PII.None")],
        ({"customProperties": custom(pii="false")}, False),
        ({"description": "Holds nothing personal, secret or restricted."}, False),
    ],
)
def test_the_ways_to_classify_a_column(marks, is_masked):
    text = contract_text({"name": "logical", "physicalName": "x"} | marks)
    assert read_contract(text, "c").plans[0].settings["masked_columns"] == ("x",) * is_masked


def test_config_checks_quote_nothing_that_a_contract_classifies(deployment, warehouse):
    warehouse.table(COLUMNS, ROWS)
    counting = {"type": "query", "name": "n", "query": "SELECT count(*) FROM t WHERE nick > ''", "max": 0}
    deployment.configure(**warehouse.config(*QUOTING, counting, sample_columns="*", time_column=None))
    publish(deployment, NICK, PAY)
    results = checked(deployment)
    assert [result.status for result in results.values()] == ["fail"] * 11 + ["pass"]
    assert not leaks(repr(results) + stored(deployment))
    assert results["unique(NICK)"].sample[0] == {"id": 1, "mail": None, "nick": "[masked]", "pay": "[masked]"}
    assert results["max(pay)"].message == "The max of pay is [masked]; it must be at most 5."
    assert results["n"].value == 2


def test_a_check_on_another_table_does_not_quote_it_either(deployment, lite):
    lite.table(COLUMNS, ROWS)
    lite.table("id INT", [1], name="other")
    check = {"type": "query", "query": "SELECT max(pay) FROM t", "max": 5}
    deployment.configure(**lite.config(check, table="other"))
    publish(deployment, PAY)
    assert (
        checked(deployment, "other")["query"].message
        == "The query's result is [masked]; it must be at most 5."
    )


def test_errors_do_not_quote_a_masked_value(postgres_url, tmp_path):
    checks = [
        {"type": "expression", "invalid_when": "CAST(nick AS INT) > 0"},
        {"type": "max", "column": "nick", "max": 5},
        {"type": "not_null", "column": "nick", "where": "nope > 0"},
    ]
    for warehouse in (Warehouse(postgres_url), DuckWarehouse(tmp_path / "w.duckdb")):
        warehouse.table(COLUMNS, ROWS)
        assert all(SECRET in verdict.message for verdict in warehouse.evaluate_all(checks[:2], NOW))
        cast, text, typo = warehouse.evaluate_all(checks, NOW, masked_columns="nick")
        assert (cast.status, "078" in cast.message, "[masked]" in cast.message) == ("error", False, True)
        assert text.message == "[masked] is not a number"
        assert '"nope"' in typo.message


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        ("Bad int64 value: Ann Lee, ann@example.org", "Bad int64 value: [masked]"),
        ("Numeric value 'no' is not recognized", "Numeric value [masked] is not recognized"),
        ("canceling statement due to statement timeout", "canceling statement due to statement timeout"),
    ],
)
def test_an_error_keeps_its_ordinary_words(error, shown):
    assert masked_error(error, "nick") == shown


def test_categories_and_segments_are_not_named(deployment, lite):
    days = [date(2026, 10, 1) - timedelta(days=back) for back in range(35)]
    rows = [
        (f"{day} 10:00:00", SECRET if day < days[0] and n % 2 else "x") for day in days for n in range(80)
    ]
    lite.table("ts TIMESTAMP, nick TEXT", rows)
    deployment.configure(
        **lite.config({"type": "categories", "column": "nick"}, {"type": "volume", "by": "nick"})
    )
    assert [SECRET in result.message for result in checked(deployment).values()] == [True, True]
    publish(deployment, NICK)
    results = checked(deployment)
    assert "[masked] went from 50%" in results["categories(nick)"].message
    assert "nick = [masked] has no rows" in results["volume"].message
    with deployment.store.read() as connection:
        assert SECRET not in repr(connection.scalars(select(check_memories.c.body)).all()) + stored(
            deployment
        )


def test_what_was_stored_is_masked_once_its_column_is_classified(deployment, lite):
    lite.table(COLUMNS, ROWS)
    deployment.configure(**lite.config(*QUOTING, {"type": "row_count", "name": "rows"}, time_column=None))
    checked(deployment)
    gate(deployment, NOW, mode="quarantine")
    assert leaks(stored(deployment))
    publish(deployment, NICK, PAY)
    assert not leaks(stored(deployment))
    assert "The row count is 2." in stored(deployment)
    assert {row.row["id"] for row in quarantined(deployment).rows} == {1, 2}


def test_a_draft_shows_no_more_than_the_contract_in_force(deployment, lite):
    lite.table(COLUMNS, ROWS)
    deployment.configure(**lite.config())
    publish(deployment, NICK)
    draft = contract_text({"name": "nick", "unique": True}, {"name": "id", "primaryKey": True}, PAY)
    preview = Contracts(site_of(deployment)).preview(draft).results
    answer = gate(deployment, NOW, contract_text=draft, mode="quarantine")
    for results in (preview, answer.results):
        assert results[-1].sample == [{"id": 1, "nick": "[masked]"}, {"id": 2, "nick": "[masked]"}]
    assert quarantined(deployment).rows[0].row == {
        "id": 2,
        "mail": "b",
        "nick": "[masked]",
        "pay": "[masked]",
    }


@pytest.mark.parametrize(
    ("settings", "sample"),
    [
        ({}, [{"id": 1, "mail": None}]),
        ({"sampleColumns": ["pay"]}, [{"id": 1, "mail": None, "pay": SALARY}]),
        ({"sample": False}, None),
    ],
)
def test_a_contract_decides_the_samples_of_all_checks_on_its_table(deployment, lite, settings, sample):
    lite.table(COLUMNS, ROWS)
    deployment.configure(**lite.config({"type": "not_null", "column": "mail"}, time_column=None))
    properties = {"name": "id", "primaryKey": True}, {"name": "mail", "required": True}
    publish(deployment, *properties, customProperties=custom(**settings))
    results = checked(deployment)
    assert results["not_null(mail)"].sample == results["t.mail.required"].sample == sample


@pytest.mark.parametrize("spelling", ["people", "PEOPLE", '"people"', "main.people"])
@pytest.mark.parametrize("is_late", [False, True])
def test_a_gate_applies_the_masks_of_its_staging_table(deployment, lite, spelling, is_late):
    lite.table(COLUMNS, ROWS)
    lite.table(COLUMNS, ROWS, name="people")
    deployment.configure(**lite.config(*QUOTING[:3], time_column=None))
    if is_late:
        gate(deployment, NOW, table=spelling, mode="quarantine")
        assert leaks(stored(deployment))
    publish(deployment, NICK, PAY, table="people")
    answer = gate(deployment, NOW, table=spelling, mode="quarantine")
    assert answer.results[0].sample[0]["nick"] == "[masked]"
    assert not leaks(stored(deployment))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT row_to_json(c)::text FROM t c",
        "SELECT json_agg(x)::text FROM (SELECT * FROM t) x",
        "SELECT c::text FROM {table} c",
        "SELECT t::text FROM {table}",
        "SELECT c.to_json::text FROM t c",
        "SELECT j FROM (SELECT to_json(t.*)::text AS j FROM t) x",
        "SELECT c FROM t AS x(a, b, c)",
        "SELECT query_to_xml('TABLE t', true, true, '')::text",
    ],
)
def test_a_query_that_reads_whole_rows_shows_nothing(postgres_url, query):
    warehouse = Warehouse(postgres_url)
    warehouse.table(COLUMNS, ROWS)
    checks = [{"type": "query", "query": query, **limit} for limit in ({"equals": "x"}, {"max": 0})]
    verdicts = warehouse.evaluate_all(checks, NOW, masked_columns=["nick", "pay"])
    assert [verdict.status for verdict in verdicts] == ["fail", "error"]
    assert all("[masked]" in verdict.message and not leaks(verdict.message) for verdict in verdicts)


def test_whole_rows_of_another_table_are_not_shown(deployment, lite):
    lite.table("pay INT", [SALARY])
    lite.table("id INT", [1], name="other")
    deployment.configure(
        **lite.config({"type": "query", "query": "SELECT * FROM t", "max": 5}, table="other")
    )
    publish(deployment, PAY)
    assert not leaks(repr(checked(deployment, "other")["query"]))


@pytest.mark.parametrize(
    "text",
    [
        contract_text(NICK | {"requierd": True}),
        contract_text({"name": "nick", "clasification": "restricted"}, PAY),
        contract_text(NICK)[:-5],
        "schema:\n- name: t\n  properties:\n  - nmae: nick\n   sensitivity: High\n",
        "# für\nschema: [{name: t, properties: [{name: nick, pii: true}]}]",
    ],
)
def test_a_contract_that_was_never_valid_masks(deployment, lite, tmp_path, text):
    lite.table(COLUMNS, ROWS)
    (folder := tmp_path / "contracts").mkdir()
    (folder / "c.yaml").write_text(text, "latin-1")
    deployment.configure(**lite.config(QUOTING[0], time_column=None), contracts={"folder": str(folder)})
    assert checked(deployment)["accepted_values(nick)"].sample[0]["nick"] == "[masked]"


def test_an_invalid_contract_masks_previews_but_erases_nothing_and_spares_other_tables(
    deployment, lite, tmp_path
):
    lite.table(COLUMNS, ROWS)
    (folder := tmp_path / "contracts").mkdir()
    deployment.configure(**lite.config(QUOTING[0], time_column=None), contracts={"folder": str(folder)})
    checked(deployment)
    (folder / "c.yaml").write_text(contract_text(NICK)[:-5])
    site = site_of(deployment)
    assert leaks(stored(deployment))
    assert not site.catalog.policies.masked_in("other")
    assert not leaks(repr(Contracts(site).preview(contract_text({"name": "nick", "unique": True})).results))


def test_an_invalid_contract_masks_queries_on_its_table_from_another(deployment, lite, tmp_path):
    lite.table(COLUMNS, ROWS)
    lite.table("id INT", [1], name="other")
    (folder := tmp_path / "contracts").mkdir()
    (folder / "c.yaml").write_text(contract_text(PAY)[:-5])
    check = {"type": "query", "query": "SELECT max(pay) FROM t", "max": 5}
    deployment.configure(**lite.config(check, table="other"), contracts={"folder": str(folder)})
    assert "[masked]" in checked(deployment, "other")["query"].message


@pytest.mark.parametrize(
    ("marks", "masks"),
    [({"clasification": "restricted"}, True), ({"pii": True}, True), ({"clasification": "public"}, False)],
)
def test_lint_says_whether_an_unknown_key_masks(marks, masks):
    contract = read_contract(contract_text({"name": "nick"} | marks), "c")
    [warning] = contract.warnings
    assert bool(contract.plans[0].settings["masked_columns"]) == masks
    assert ("are masked" in warning.message, "not read" in warning.message) == (masks, not masks)


def test_a_masked_measure_cannot_be_worked_out(lite):
    lite.table("ts TIMESTAMP, pay INT", [("2026-10-01 10:00:00", SALARY), ("2026-09-24 10:00:00", 1)])
    checks = [
        {"type": "consistency", "query": "SELECT max(pay) FROM t", "against": "SELECT 1"},
        {"type": "reconciliation", "measure": "max(pay)", "against": "t", "against_measure": "count(*) - 1"},
        {"type": "days_ago", "measure": "max(pay)", "max_ratio": 2},
        {"type": "freshness", "max_age": "1h"},
        {"type": "age", "unit": "hour", "less_than": 1},
    ]
    for verdict in lite.evaluate_all(checks, NOW, masked_columns=["pay", "ts"]):
        assert (verdict.status, verdict.value) == ("fail", None)
        assert not any(figure in verdict.message for figure in ("73", "1d 2h", "26 hours"))


@pytest.mark.parametrize(("max_age", "threshold", "passed"), [("1h", "3h", True), ("3h", "1h", False)])
def test_an_slo_keeps_its_threshold_on_a_masked_age(deployment, lite, max_age, threshold, passed):
    lite.table("ts TIMESTAMP", ["2026-10-02 10:00:00"])
    slo = {
        "indicator": "freshness",
        "threshold": threshold,
        "target": 0.99,
        "consumer": "a",
        "consequence": "b",
    }
    deployment.configure(
        **lite.config({"type": "freshness", "max_age": max_age}, masked_columns="ts", slos=[slo])
    )
    deployment.poll(NOW)
    deployment.sweep(NOW)
    with deployment.store.read() as connection:
        assert connection.execute(select(observations.c.passed, observations.c.value)).all() == [
            (passed, None)
        ]


def test_incidents_and_waiting_alerts_lose_a_value_once_it_is_classified(deployment, lite):
    lite.table(COLUMNS, ROWS)
    lite.table(COLUMNS, ROWS, name="staging")
    alerts = {"group_wait": "0s", "routes": [{"to": "http://127.0.0.1:6600/"}]}
    deployment.configure(**lite.config(QUOTING[3], time_column=None), alerts=alerts)
    deployment.poll(NOW)
    gate(deployment, NOW, table="staging")
    deployment.sweep(NOW)

    def texts():
        with deployment.store.read() as connection:
            return [
                connection.scalars(select(column)).all() for column in (incidents.c.body, outbox.c.payload)
            ]

    assert all(found and all(SECRET in text for text in found) for found in texts())
    publish(deployment, NICK)
    site_of(deployment)
    assert SECRET not in repr(texts())


def test_checks_that_began_before_a_classification_store_masked_results(deployment, lite):
    lite.table(COLUMNS, ROWS)
    deployment.configure(**lite.config(*QUOTING, time_column=None))
    earlier = site_of(deployment)
    publish(deployment, NICK, PAY)
    with patch.object(clock, "now", lambda: at(NOW)):
        Checks(earlier).check(None, None)
        Gates(earlier).run(GateRequest(dataset="t", mode="quarantine", lineage_wait=0))
    assert quarantined(deployment).rows
    assert not leaks(stored(deployment))


def test_no_message_quotes_a_column_that_is_named_like_a_secret(lite):
    lite.table('id INT, password TEXT, "API Key" INT', [(1, SECRET, SALARY)])
    lite.table("token TEXT", [SECRET], name="logins")
    checks = [
        {"type": "min", "column": "password", "equals": "x"},
        {"type": "max", "column": "password", "max": 5},
        {"type": "max", "column": "API Key", "max": 5},
        {"type": "metric", "measure": 'avg("API Key")', "max": 5},
        {"type": "query", "query": "SELECT * FROM t", "equals": "1"},
        {"type": "query", "query": "SELECT max(token) FROM logins", "equals": "x"},
        {"type": "query", "query": "SELECT * FROM logins", "max": 5},
    ]
    for result in lite.evaluate_all(checks, NOW):
        assert "[masked]" in result.message
        assert not leaks(repr(result))


def test_a_secret_column_hides_no_other_measure(lite):
    lite.table("id INT, password TEXT", [(7, SECRET)], name="credentials")
    checks = [
        {"type": "max", "column": "id", "max": 0},
        {"type": "query", "query": "SELECT max(credentials.id) FROM credentials", "max": 0},
        {"type": "query", "query": "SELECT count(*) FROM credentials WHERE password > ''", "max": 0},
    ]
    assert [result.value for result in lite.evaluate_all(checks, NOW, table="credentials")] == [7, 7, 1]


def test_categories_and_segments_that_are_named_like_a_secret_are_not_named(deployment, lite):
    days = [date(2026, 10, 1) - timedelta(days=back) for back in range(35)]
    rows = [
        (f"{day} 10:00:00", SECRET if day < days[0] and n % 2 else "x") for day in days for n in range(80)
    ]
    lite.table("ts TIMESTAMP, apiToken TEXT", rows)
    checks = {"type": "categories", "column": "apiToken"}, {"type": "volume", "by": "apiToken"}
    deployment.configure(**lite.config(*checks))
    messages = [result.message for result in checked(deployment).values()]
    assert [("[masked]" in message, leaks(message)) for message in messages] == [(True, False)] * 2
