"""Every example goes through the code that would read it. One of an unknown kind fails."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
from unittest import mock

import pytest
from openlineage.client import OpenLineageClient
from openlineage.client.transport import get_default_factory
from openlineage.client.transport.kafka import KafkaConfig
from pydantic import TypeAdapter

from collector.operations.checks import SentObservation
from monitors.config.loader import parse_config
from monitors.contracts.importers.dbt import draft_from_dbt
from monitors.contracts.lint import lint_contract
from monitors.gates.request import GateRequest
from tests.docs import commands
from tests.docs.pages import PAGES, PROJECT

BLOCKS = [block for page in PAGES.values() for block in page.blocks]
FILES = [
    path
    for path in sorted((PROJECT / "examples").rglob("*"))
    if path.suffix in (".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".env", ".properties")
    and not {"target", "logs"} & {*path.relative_to(PROJECT).parts}
]
# Only Airflow and dbt can read these, and `make e2e` gives them to both.
LIVE_FILES = {"dbt_project.yml", "profiles.yml"}
LIVE_VARIABLES = {
    "AIRFLOW__OPENLINEAGE__NAMESPACE",
    "AIRFLOW__HOPWATCH__UI_URL",
    "AIRFLOW_CONN_HOPWATCH_DEFAULT",
    "OPENLINEAGE_PARENT_ID",
    "OPENLINEAGE_ROOT_PARENT_ID",
}
CLIENT_VARIABLES = {
    "OPENLINEAGE_URL",
    "OPENLINEAGE_API_KEY",
    "OPENLINEAGE_NAMESPACE",
    "OPENLINEAGE__TRANSPORT",
}
OWN_VARIABLES = commands.VARIABLES | {"HOPWATCH_TOKEN", "WAREHOUSE_URL"}


def load_yaml(text, folder):
    if re.search(r"^apiVersion:", text, re.MULTILINE):
        lint = lint_contract(text, "example")
        assert lint.rules
        assert lint.problems == []
    elif re.search(r"^(scrape_configs|groups):", text, re.MULTILINE):
        load_in_prometheus(text, folder)
    else:
        values = {
            name: "postgresql://host/db" if name.startswith(("DWH", "WAREHOUSE")) else "https://example.com/x"
            for name in re.findall(r"\$\{(\w+)", text)
        }
        assert parse_config(text.encode(), "example", values).model_fields_set


def load_in_prometheus(text, folder):
    if not shutil.which("promtool"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("promtool was not found; install Prometheus")
    (file := folder / "example.yaml").write_text(text)
    kind = ["config", "--syntax-only"] if "scrape_configs:" in text else ["rules"]
    done = subprocess.run(["promtool", "check", *kind, file], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def load_json(text, _):
    if '"transports"' in text:
        assert {transport["type"] for transport in json.loads(text)["transports"]} == {"http", "file"}
        return
    TypeAdapter(GateRequest | list[SentObservation]).validate_json(text)


def load_shell(text, _):
    subprocess.run(["bash", "-n"], input=text, text=True, check=True)
    for line in re.findall(r"(?:^|[;|&] )hopwatch (.*?)(?= [|>] | &&|;|$)", text, re.MULTILINE):
        commands.parse(shlex.split(line, comments=True))
    lines = re.findall(r"^(?:export )?([A-Z_]+=.*)", text, re.MULTILINE)
    variables = dict(shlex.split(line)[0].split("=", 1) for line in lines)
    if transport := variables.pop("AIRFLOW__OPENLINEAGE__TRANSPORT", None):
        assert_reaches_hopwatch(get_default_factory().create(json.loads(transport)))
    assert variables.keys() <= LIVE_VARIABLES | CLIENT_VARIABLES | OWN_VARIABLES
    with mock.patch.dict(os.environ, variables, clear=True):
        if "OPENLINEAGE_URL" in variables:
            assert_reaches_hopwatch(OpenLineageClient().transport)
        elif "OPENLINEAGE__TRANSPORT" in variables:
            # Creating the transport could connect to the example's brokers.
            with mock.patch.object(OpenLineageClient, "_resolve_transport"):
                transport = OpenLineageClient().config.transport
            assert (transport["type"], KafkaConfig.from_dict(transport).topic) == ("kafka", "openlineage")


def assert_reaches_hopwatch(transport):
    sends_to = f"{transport.url}/{transport.endpoint}"
    assert sends_to == "http://hopwatch:5000/api/v1/lineage"
    assert transport.config.auth.get_bearer() == "Bearer change-me"


def load_session(text, folder):
    typed = re.findall(r"^\$ (.*)", text, re.MULTILINE)
    assert typed
    load_shell("\n".join(typed), folder)


def load_spark(text, _):
    """Spark's reader needs a JVM, so the transport goes to the Python client, which has the same keys."""
    transport = {}
    for key, value in re.findall(r"^spark\.openlineage\.transport\.(.+?)=(.*)", text, re.MULTILINE):
        section, _, name = key.rpartition(".")
        (transport.setdefault(section, {}) if section else transport)[name] = value
    assert_reaches_hopwatch(get_default_factory().create(transport))


def load_dag(text, _):
    """Airflow is not installed here, so the names and arguments are compared with the package's source."""
    package = PROJECT / "integrations/airflow"
    known = {"task_id"}
    for node in ast.walk(tree := ast.parse(text)):
        if isinstance(node, ast.ImportFrom):
            module = ast.parse((package / f"{node.module.replace('.', '/')}.py").read_text())
            assert {alias.name for alias in node.names} <= {
                getattr(statement, "name", "") for statement in module.body
            }
    for node in ast.walk(ast.parse((package / "hopwatch_airflow/operators.py").read_text())):
        known |= {argument.arg for argument in node.kwonlyargs} if isinstance(node, ast.arguments) else set()
    assert "hopwatch_airflow" in text
    assert {node.arg for node in ast.walk(tree) if isinstance(node, ast.keyword)} <= known


LOADERS = {
    "yaml": load_yaml,
    "json": load_json,
    "sh": load_shell,
    "console": load_session,
    "properties": load_spark,
    "python": load_dag,
}


def needs_loading(block):
    """`text` is output, `mermaid` is a picture, and test_extending.py runs its page's code."""
    return block.language not in ("text", "mermaid") and not block.place.startswith("docs/extending.md")


@pytest.mark.parametrize("block", list(filter(needs_loading, BLOCKS)), ids=lambda block: block.place)
def test_a_block_in_the_manual_loads(block, tmp_path):
    assert block.language in LOADERS, f"Fence it as `text` if it is output, or as one of {list(LOADERS)}"
    LOADERS[block.language](block.text, tmp_path)


@pytest.mark.parametrize(
    "path", [path for path in FILES if path.name not in LIVE_FILES], ids=lambda p: p.name
)
def test_a_file_in_examples_loads(path, tmp_path):
    if any(part.startswith("dbt") for part in path.relative_to(PROJECT).parts):
        assert draft_from_dbt({path.name: path.read_bytes()}, [], "analytics")
    else:
        LOADERS[path.suffix.removeprefix(".")](path.read_text(), tmp_path)


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_a_command_with_options_in_a_sentence_parses(page):
    for span in page.spans:
        if re.match(r"hopwatch [a-z].* --", span):
            commands.parse(shlex.split(span)[1:])
        elif named := re.match(r"hopwatch ([a-z]+)( [a-z]+)?", span):
            assert {named[1], named[1] + (named[2] or "")} & commands.COMMANDS.keys(), span


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("yaml", "sweep_evry: 1s"),
        ("yaml", "apiVersion: v3.1.0\nkind: DataContract"),
        ("json", '{"type": "http"}'),
        ("sh", "hopwatch trace orders --deep"),
        ("sh", "true && hopwatch incident close 7"),
        ("sh", "HOPWATCH_STORE=x"),
        ("sh", """AIRFLOW__OPENLINEAGE__TRANSPORT='{"type": "http", "uri": "http://hopwatch:5000"}'"""),
        ("python", "from hopwatch_airflow.factory import gate_tasks\ngate_tasks(contrct='orders')"),
    ],
)
def test_a_wrong_example_would_not_pass(language, text, tmp_path):
    with pytest.raises(Exception):  # noqa: B017 - each loader has errors of its own
        LOADERS[language](text, tmp_path)
