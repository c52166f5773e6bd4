import json

import pytest

from lineage.graph.identity import canonical
from lineage.names import Name, normal_name
from lineage.redaction import redact, without_credentials
from tests.support.events import dataset, run
from tests.support.exploring import datasets, edges, job_names
from tests.support.facets import named
from tests.support.recordings import SCENARIOS, recording

FAILED = ("broken", "failed load")
SAME = [
    ("postgresql://DB.example.com shop.raw.t", 'postgres://db.example.com:5432 "shop"."raw".T'),
    ("jdbc:postgresql://etl:pw@db:5432/ shop.raw.t", "postgres://db shop.raw.t"),
    ("postgres://etl:p/w@db:5432 shop.raw.t", "postgres://db shop.raw.t"),
    ("postgres://[::1]:5432 t", "postgres://[::1] t"),
    ("snowflake://XY123 db.s.t", 'snowflake://xy123.us-west-1.aws.snowflakecomputing.com DB."S".T'),
    ("snowflake://org-acct.eu-west-1 db.s.t", "snowflake://ORG-ACCT DB.S.T"),
    ("redshift://c.abc.eu-west-1.redshift.amazonaws.com:5439 d.s.T", "redshift://c.eu-west-1 d.s.t"),
    ("s3a://lake /raw/t/", "s3://lake raw/t"),
    ("bigquery `p.d.t`", "bigquery p.d.t"),
    ("mssql://db:1433 [d].[s].[T]", "sqlserver://db d.s.t"),
    ("duckdb://./shop.duckdb d.s.t", "duckdb://shop.duckdb d.s.t"),
    ("file:// /data/t/", "file /data/t"),
]
DIFFERENT = [
    ("s3://lake raw/T", "s3://lake raw/t"),
    ("postgres://db:5433 t", "postgres://db t"),
    ('postgres://db s."T"', "postgres://db s.t"),
    ('snowflake://a-b s."t"', "snowflake://a-b s.t"),
    ("bigquery p.d.T", "bigquery p.d.t"),
    ("abfss://one@acct.dfs.core.windows.net t", "abfss://two@acct.dfs.core.windows.net t"),
    ("s3://lake day=1/token=a/t", "s3://lake day=1/token=a/u"),
    ("s3://lake by/token=eth", "s3://lake by/token=btc"),
]


def spelt(text):
    namespace, name = text.split()
    return dataset(name, namespace)


def hand_over(written, read):
    return run(1, "load", [], [written], "FAIL"), run(2, "build", [read], ["mart"])


@pytest.mark.parametrize(("one", "two"), SAME)
def test_two_spellings_are_one_table(deployment, one, two):
    deployment.send(*hand_over(spelt(one), spelt(two)))
    assert (deployment.status("mart", 3), len(datasets(deployment))) == (FAILED, 2)
    for namespace, name in (one.split(), two.split()):
        assert deployment.trace(name, 3, namespace).status == "broken"


@pytest.mark.parametrize(("one", "two"), DIFFERENT)
def test_two_tables_stay_apart(deployment, one, two):
    deployment.send(*hand_over(spelt(one), spelt(two)))
    assert deployment.status("mart", 3) == ("healthy",)


def test_a_normal_name_is_its_own():
    for text in (name for pair in SAME + DIFFERENT for name in pair):
        normal = normal_name(Name(*map(without_credentials, text.split())))
        assert normal_name(normal) == normal


@pytest.mark.parametrize("step", [1, -1])
def test_a_symlink_joins_history_whichever_comes_first(deployment, step):
    link = {"identifiers": [named("db.t", "hive://meta") | {"type": "TABLE"}]}
    scan = run(5, "scan", [dataset("wh/t", "s3a://lake", symlinks=link)])
    for events in [*hand_over(dataset("wh/t", "s3://lake"), dataset("DB.T", "hive://meta")), scan][::step]:
        deployment.send(events)
    assert deployment.status("mart", 3) == FAILED
    assert len(datasets(deployment)) == 2


@pytest.mark.parametrize(
    "aliases",
    [
        [("postgres://pool:6432", "postgres://db")],
        [("postgresql://DB:5432", "postgres://pool:6432")],
        [("postgres://pool:6432", "other"), ("other", "postgres://db")],
        [("postgres://pool:6432", "postgres://db"), ("postgres://db", "postgres://pool:6432")],
        [(named("s.T", "postgres://pool:6432"), named("s.t", "postgres://db"))],
    ],
)
def test_an_alias_joins_history_and_can_be_taken_back(deployment, aliases):
    deployment.send(*hand_over(dataset("s.t", "postgres://db"), dataset("s.t", "postgres://pool:6432")))
    deployment.configure(aliases=[{"from": one, "to": two} for one, two in aliases])
    assert deployment.status("mart", 3) == deployment.status("s.t", 3) == FAILED
    assert edges(deployment, "mart") == {"load > s.t", "s.t > build", "build > mart"}
    assert len(datasets(deployment)) == 2
    deployment.configure()
    assert deployment.status("mart", 3) == ("healthy",)


@pytest.mark.parametrize(
    "text",
    [
        "postgres://etl:hunter2@db",
        "postgres://etl:p@hunter2@db",
        "postgres://etl:hunter2/x@db",
        "jdbc:oracle:thin:etl/hunter2@db:1521",
        "https://acct.blob.core.windows.net/c?sv=1&sig=hunter2",
        "s3://b/k?X-Amz-Signature=hunter2",
        "Driver=x;Pwd={a;hunter2};Server=db",
        "https://db/x?token=a/hunter2",
    ],
)
def test_credentials_are_hidden_in_names_and_in_prose(text):
    assert "hunter2" not in without_credentials(text) + redact(f"cannot reach {text} today")


def test_switching_dbts_mode_leaves_no_ghost(deployment):
    deployment.send(
        recording("airflow3/dbt_model_error"), recording("airflow3/dbt_model_error_structured_logs")
    )
    names = job_names(deployment, "2027-01-01T00:00:00Z")
    assert len([name for name in names if "stg_order_items" in name]) == 1
    assert len([name for name in names if "snap_customers" in name]) == 1
    assert len(deployment.trace("stg_order_items", "2026-12-25T13:00:00Z").causes) == 1


@pytest.mark.parametrize("modes", [("", "_structured_logs"), ("_structured_logs", "")])
@pytest.mark.parametrize("fault", ["dbt_model_error", "dbt_test_fails"])
def test_a_fault_in_one_of_dbts_modes_is_cleared_in_the_other(deployment, fault, modes):
    first, second = (f"airflow3/{fault}{mode}" for mode in modes)
    failing = next(checkpoint for checkpoint in SCENARIOS[first]["checkpoints"] if checkpoint["root_jobs"])
    deployment.send(recording(first)[: failing["after_events"]])
    assert deployment.trace(failing["dataset"]["name"], failing["at"]).status == "broken"
    sound = recording(second)[: SCENARIOS[second]["checkpoints"][0]["after_events"]]
    deployment.send(json.loads(json.dumps(sound).replace("2026-12-25T1", "2026-12-25T2")))
    assert deployment.status("fct_order_line", "2026-12-25T23:00:00Z") == ("healthy",)


TWINS = [
    ("trino://query:443", "trino://query"),
    ("clickhouse://db:8443", "clickhouse://db:8123"),
    ("snowflake://acme-aws_prod", "snowflake://acme.prod.aws"),
]


@pytest.mark.parametrize(("one", "two"), [*TWINS, *(pair[::-1] for pair in TWINS)])
def test_two_spellings_of_a_server_are_joined_without_changing_stored_keys(deployment, one, two):
    deployment.send(*hand_over(dataset("d.s.t", one), dataset("d.s.t", two)))
    assert deployment.status("mart", 3) == deployment.status("d.s.t", 3) == FAILED
    assert len(datasets(deployment)) == 2
    assert normal_name(Name(one, "d.s.t")).key != normal_name(Name(two, "d.s.t")).key


@pytest.mark.parametrize(("sent", "other"), [*TWINS, *(pair[::-1] for pair in TWINS)])
def test_a_table_with_one_spelling_keeps_it_and_is_found_by_the_other(deployment, sent, other):
    deployment.send(run(1, "load", [], [dataset("d.s.t", sent)]))
    with deployment.snapshot(2) as snapshot:
        found = {canonical(snapshot, Name(namespace, "d.s.t")) for namespace in (sent, other)}
    assert found == {normal_name(Name(sent, "d.s.t"))}


def test_another_port_is_another_server(deployment):
    deployment.send(*hand_over(dataset("d.s.t", "trino://query:8080"), dataset("d.s.t", "trino://query:443")))
    assert deployment.status("mart", 3) == ("healthy",)
