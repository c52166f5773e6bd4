import json
import random

import pytest
import sqlglot

from lineage.ingest.parse import entry_from_bytes
from lineage.producers.event import clean_name
from lineage.redaction import redact, redact_sql
from lineage.secrets import json_may_hold_secrets, may_hold_secrets
from tests.support.events import DAY, dataset, event
from tests.support.recordings import SCENARIOS, recording

PEM = "-----BEGIN RSA PRIVATE KEY-----\nMIIE\nhunter2+/=\n-----END RSA PRIVATE KEY-----"


def entry(value):
    return entry_from_bytes(json.dumps(value).encode(), DAY)


def with_facet(facet):
    return event("FAIL", 1, "load", "r", run_facets={"custom": facet})


@pytest.mark.parametrize(
    "facet",
    [
        "cannot reach postgres://etl:hunter2@db/x",
        "https://x-access-token:hunter2@git.example.com/a.git",
        f"https://hunter2{'a' * 33}@git.example.com/a.git",
        "redis://:hunter2@cache",
        "jdbc:sqlserver://db:1433;user=me@corp;password=p@hunter2",
        "PGPASSWORD=hunter2 psql",
        "load --db-password hunter2 --fast",
        "connect(password='it''s hunter2')",
        "cut off at password='hunter2",
        '{"api_key": "a \\" hunter2"}',
        json.dumps(json.dumps({"password": "a hunter2"})),
        "{'name': 'DB_PASSWORD', 'value': 'hunter2'}",
        "Authorization: Bearer hunter2",
        "Endpoint=sb://x/;SharedAccessKey=hunter2",
        "https://hooks.slack.com/services/T0/B0/hunter2",
        PEM,
        {"password": "hunter2"},
        {"password": 271828},
        {"API_KEY_PROD": "hunter2"},
        {"clientSecret": "hunter2"},
        {"spark.hadoop.fs.s3a.secret.key": "hunter2"},
        {"fs.azure.account.key.acct.dfs.core.windows.net": "hunter2"},
        {"headers": {"Authorization": "hunter2"}},
        {"credentials": {"first": ["hunter2"]}},
        {"fields": {"password": "hunter2"}},
        {"postgres://etl:hunter2@db": 1},
        [{"name": "DB_PASS", "value": "hunter2"}],
        [{"key": "token", "value": "hunter2"}],
        ["load", "--token", "hunter2"],
        [float("nan"), "\ud800 password=hunter2"],
    ],
)
def test_a_secret_is_removed_once_and_for_all(facet):
    first = entry(with_facet(facet))
    assert b"hunter2" not in first.body
    assert b"271828" not in first.body
    again = entry_from_bytes(first.body, DAY)
    assert (again.digest, again.original) == (first.digest, None)


def test_escapes_hide_no_secret():
    body = json.dumps(with_facet({"password": "hunter2"})).replace("password", "\\u0070assword")
    assert b"hunter2" not in entry_from_bytes(body.encode(), DAY).body


def test_lineage_that_only_reads_like_a_secret_is_stored_as_sent():
    source = {"namespace": "n", "name": "secret", "field": "token"}
    users = dataset(
        "users",
        "postgres://etl@db",
        schema={"fields": [{"name": "password", "type": "text"}]},
        columnLineage={"fields": {"password": {"inputFields": [source]}}},
        dataQualityMetrics={"columnMetrics": {"password": {"nullCount": 3}}},
    )
    folder = dataset("/chain/token=eth", "s3://b", dataSource={"uri": "s3://b/chain/token=eth"})
    facets = {
        "airflowState": {"tasksState": {"refresh_token": "failed"}},
        "custom": {"secret_name": "db", "max_tokens": 5, "columns": ["password", "email"], "log": "PASS=3"},
        "link": '{"url":"http://db:8080","owner":"kim@example.com"}',
    }
    inputs = [folder, dataset("x", "abfss://box@account.dfs.core.windows.net")]
    sent = event("COMPLETE", 1, "refresh_token:daily", "r", inputs, [users], facets)
    assert entry(sent).body == json.dumps(sent).encode()


@pytest.mark.parametrize("name", SCENARIOS)
def test_recorded_events_are_left_alone(name):
    assert {entry(sent).original for sent in recording(name)} == {None}


@pytest.mark.parametrize("namespace", ["postgres://etl:hunter2@db:5432", "jdbc:x://db;password=hunter2;a=b"])
def test_a_dataset_keeps_its_identity(namespace):
    stored = json.loads(entry(event("START", 1, "j", "r", [dataset("t", namespace)])).body)["inputs"][0]
    assert "hunter2" not in stored["namespace"]
    assert clean_name(stored["namespace"], "t") == clean_name(namespace, "t")


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("redshift", "COPY t FROM 's3://b' CREDENTIALS 'aws_secret_access_key=hunter2'"),
        ("snowflake", "COPY INTO t FROM 's3://b' CREDENTIALS = (AWS_SECRET_KEY = 'hunter2')"),
        ("postgres", "SELECT * FROM dblink('host=a password=''x hunter2''', 'select 1') AS t(a int)"),
        (
            "postgres",
            "SELECT a FROM t /* password=hunter2*/ WHERE password = 'it''s hunter2' -- pwd: hunter2",
        ),
        ("postgres", "SELECT a FROM t WHERE b LIKE 'x' ESCAPE '\\' AND token = 'hunter2'"),
        ("spark", 'CREATE TABLE t USING jdbc OPTIONS (url "jdbc:x://u:hunter2@h", password "hunter2")'),
        ("spark", "SET fs.s3a.secret.key=a/hunter2+b"),
        ("trino", "CREATE TABLE t WITH ('password' = 'hunter2') AS SELECT 1"),
        ("oracle", "CREATE USER etl IDENTIFIED BY hunter2"),
    ],
)
def test_sql_loses_its_secrets_and_still_parses(dialect, sql):
    stored = entry(event("START", 1, "j", "r", job_facets={"sql": {"query": sql}}))
    text = stored.facts.query.text
    assert b"hunter2" not in stored.body
    assert type(sqlglot.parse_one(text, dialect)) is type(sqlglot.parse_one(sql, dialect))
    assert redact_sql(text) == text


@pytest.mark.parametrize(
    "sql",
    [
        'SELECT password, token::text FROM a JOIN b ON a.token = b.token AND a.secret = "b"."secret"',
        'UPDATE credentials SET password = new_password, token = "fresh" WHERE secret = lower(x)',
        "SELECT CASE WHEN kind = 'password' THEN 'a' END FROM 's3://b/token=eth/x' ORDER BY token",
    ],
)
def test_sql_keeps_columns_with_a_secrets_name(sql):
    assert entry(event("START", 1, "j", "r", job_facets={"sql": {"query": sql}})).facts.query.text == sql


@pytest.mark.parametrize(
    "piece", ["://a:a", "://", "token=\\'", "pwd ", "oracle:thin:", "/*", "--", "pwd={", "Key ()=("]
)
def test_repetitive_text_does_not_hang(piece):
    text = f"{piece * 30_000} x://u:hunter2@h"
    assert "hunter2" not in redact(text) + redact_sql(f"'{text.replace(chr(39), '')}'")


def test_a_secret_is_found_wherever_it_lies_in_a_long_text():
    for offset in range(1970, 2010):
        assert redact(f"{' ' * offset}api_key={'hunter2' * 999} end") == f"{' ' * offset}api_key=*** end"


SECRET = "Zq7Sx041Kp9w"


@pytest.mark.parametrize(
    "facet",
    [
        *"""
        spark.read.option("password", "letmein")
        os.environ["DB_PASSWORD"] = "letmein"
        password: str = "letmein"
        val token: String = "letmein"
        os.getenv("API_TOKEN", "letmein")
        os.getenv("API_TOKEN", default="letmein")
        requests.get(url, auth=("etl", "letmein"))
        HTTPBasicAuth(user, 'letmein')
        ['--user', 'a', '--password', 'letmein']
        Command '['mysqldump', '-uroot', '-pletmein']' returned non-zero
        Map(url -> jdbc:x, password -> letmein)
        <property><name>fs.s3a.secret.key</name><value>letmein</value></property>
        <password>do letmein</password>
        <add key="ApiKey" value="letmein"/>
        mysql -h db -u etl -p'do letmein' shop
        curl -s -u etl:letmein https://api.example.com
        sshpass -p letmein sftp x
        sqlplus -s etl/letmein@db.example.com
        sqlcmd -S db -U sa -P letmein
        docker login -u a -p letmein r.example
        redis-cli -a letmein ping
        etl:letmein@tcp(db:3306)/x
        DB_PW=letmein
        token: letmein
        Cookie: theme=dark; session=letmein
        aws configure set aws_secret_access_key @@
        export OPENAI_KEY=@@
        Invalid token: @@ was refused
        {"private_key_content": "@@"}
        https://maps.example.com/api?address=x&key=@@
        https://f.example.net/api/x?code=@@
        https://@@@github.com/a/b.git
        Max retries exceeded with url: /services/T0123ABCD/B0123ABCD/@@
        https://acme.webhook.office.com/webhookb2/a@b/IncomingWebhook/@@/c
        https://api.telegram.org/bot12345:@@/sendMessage
        refused ghp_@@abcdefghijklmnopqrstuvwxyz
        refused xoxb-1234567890-@@
        refused sk_live_@@
        refused eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.@@
        """.strip().split("\n        "),
        "sqoop import --password \\\n  letmein",
        "profiles:\n  pass: @@\n",
        *({key: "letmein"} for key in ("DB_PW", "Cookie", "GITHUB_PAT", "es.net.http.auth.pass")),
        {"fs.azure.sas.box.account.blob.core.windows.net": "letmein"},
        {"basic.auth.user.info": "etl:letmein"},
        {"STRIPE_KEY": "@@"},
        [["spark.password", "@@"]],
        ["mysql", "-u", "etl", "-pletmein"],
        ["curl", "-u", "etl:letmein"],
    ],
    ids=str,
)
def test_everyday_shapes_of_secrets_are_removed(facet):
    first = entry(with_facet(json.loads(json.dumps(facet).replace("@@", SECRET))))
    assert b"letmein" not in first.body
    assert SECRET.encode() not in first.body
    assert entry_from_bytes(first.body, DAY).original is None


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM s3('https://b/k', 'AKIAEXAMPLE', 'letmein', 'CSV')",
        "SELECT * FROM postgresql('h:5432', 'db', 't', 'etl', 'letmein')",
        "SELECT pgp_sym_encrypt(lower(ssn), 'letmein') FROM t",
        "INSERT INTO t VALUES (1, 'a', NULL), (2, 'password=letmein', 'b')",
    ],
)
def test_a_secret_among_sql_arguments_is_removed(sql):
    assert redact_sql(sql) == sql.replace("letmein", "***")


@pytest.mark.parametrize(
    "text",
    [
        "Unexpected token: FROM at line 3",
        "Unexpected token: 'FROM'",
        "Unexpected token 'FROM'",
        "Database Error in model dim_token: relation missing",
        "Database Error in model dim_token: 002003 (42S02)",
        "stg_api_key: division by zero",
        "Invalid credentials: account is locked",
        'password authentication failed for user "etl"',
        "Done. PASS=12 WARN=0",
        "select * from t where token = 'ETH' and t.token='BTC'",
        "select * from s3('https://b/k', 'CSV', 'a Int32')",
        "insert into t values ('a', 'token', 'x'), ('b', 'password', 'y')",
        'df.select("token", "amount").drop("password", "address1")',
        'password = os.environ["DB_PASSWORD"]',
        "mysql -P3306 -p$MYSQL_PASSWORD; mkdir -p out",
        "load(s3_key='Exports2024/Orders', primary_key='id', max_tokens=5)",
    ],
)
def test_harmless_text_is_kept(text):
    assert (redact(text), redact_sql(text)) == (text, text)


def test_remembering_the_members_of_earlier_events_hides_no_hint():
    chance = random.Random(1)
    pieces = [*',"\\ @-=p', ',"', "key", "pass", "word", "ed", "a.com", "://", "u:", "tcp(", "auth", "sig"]
    for _ in range(5000):
        texts = ["".join(chance.choices(pieces, k=chance.randint(0, 3))) for _ in range(4)]
        content = json.dumps({texts[0]: texts[1:]}, separators=(",", ":")).encode()
        assert json_may_hold_secrets(content) == may_hold_secrets(content), content


@pytest.mark.parametrize(
    ("error", "kept"),
    [
        (
            'DETAIL:  Failing row contains (5, ann@x.org, {"a": "(b)"}\nann@x.org, t).\nHINT: no',
            "(***).\nHINT",
        ),
        ("DETAIL:  Key (email)=(ann@x.org) already exists.", "Key (email)=(***) already exists."),
        ("DETAIL:  Key (id, lower(email))=(1, ann@x.org) already exists.", "=(***) already exists."),
        ('DETAIL:  Key (email)=(ann@x.org) is not present in table "users".', 'in table "users".'),
        ('CONTEXT:  COPY accounts, line 3: "5,ann@x.org"\nmore', 'line 3: "***"\nmore'),
        ('CONTEXT:  COPY accounts, line 3, column age: "ann@x.org"', "column age"),
        ("1062 (23000): Duplicate entry 'ann@x.org' for key 'users.email'", "'***' for key 'users.email'"),
        ('Duplicate key "email: ann@x.org" violates unique constraint.', '"email: ***" violates'),
        ('CONTEXT:  COPY accounts, line 3: "5,"High St\nann@x.org",7"\nmore', 'line 3: "***"\nmore'),
        ('CONTEXT:  JSON data, line 1: {"email": "ann@x.org" x', "line 1: ***"),
        ("The duplicate key value is (ann@x.org).", "value is (***)."),
        ('Duplicate row detected during DML action\nRow Values: [1, "ann@x.org"]\nin orders', "]\nin orders"),
        ("[SQL: INSERT INTO t VALUES (?)]\n[parameters: ('ann@x.org',)]", "[parameters: ***]"),
    ],
)
def test_the_row_that_a_database_quotes_in_its_error_is_removed(error, kept):
    cleaned = redact(error)
    assert "ann@" not in cleaned and kept in cleaned and redact(cleaned) == cleaned
    assert b"ann@" not in entry(with_facet({"message": error})).body


@pytest.mark.parametrize(
    "error", ["Key (order_id, day)=(42, 2026-10-13) already exists.", 'Duplicate key "id: 1" violates it.']
)
def test_an_id_that_a_database_quotes_is_kept(error):
    assert redact(error) == error
