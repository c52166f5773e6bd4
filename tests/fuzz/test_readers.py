"""Whatever a reader is given, it takes it or refuses it with a message. `make fuzz` runs many more cases."""

import json
import re
import traceback
from collections import Counter
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from collector.app import App
from collector.operations.lineage import Explorer
from lineage.ingest import log
from lineage.ingest.parse import entry_from_bytes, split_batch
from lineage.schedules.sources import record_declarations
from lineage.snapshot import open_snapshot
from monitors.checks.scheduling import queries_per_day
from monitors.config.loader import parse_config
from monitors.config.sections import Config
from monitors.config.settings import lineage_settings, monitors_of, objectives_of
from monitors.contracts.binding import bind, unsaved
from monitors.contracts.lint import read_contract
from monitors.slos.review import review
from monitors.sweep import sweep
from sql.errors import InputError
from tests.fuzz.mutations import SEED, damaged
from tests.support.deployment import Deployment
from tests.support.events import at
from tests.support.recordings import recording

PROJECT = Path(__file__).parents[2]
RECORDINGS = (
    "airflow3/schedules_mapping_groups_checks",
    "airflow3/dbt_test_fails",
    "airflow3/dbt_model_error_structured_logs",
    "airflow2/af2_schedules",
)
parse_yaml = YAML(typ="safe").load


def examples(*, contracts):
    """Those in the manual, with values for their variables. Nothing here connects to them."""
    for page in sorted(PROJECT.glob("docs/*.md")):
        for text in re.findall(r"```ya?ml[^\n]*\n(.*?)```", page.read_text(), re.DOTALL):
            if ("apiVersion" in text) == contracts:
                with_urls = re.sub(r"(?<=url: )\$\{\w+\}", "sqlite:///w.db", text)
                yield re.sub(r"\$\{[A-Z_]+\}", "http://127.0.0.1/example-value", with_urls).encode()


def survives(read, inputs):
    outcomes, crashes = Counter(), {}
    for content in inputs:
        try:
            read(content)
            outcomes["taken"] += 1
        except InputError as error:
            outcomes["refused"] += 1
            assert str(error)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            crashes.setdefault((place.filename, place.lineno), f"{traceback.format_exc(-6)}{content[:1500]}")
    print(f"\nSeed {SEED}: {dict(outcomes)}, and {len(crashes)} distinct crashes")
    assert not crashes, "\n\n".join(crashes.values())
    assert outcomes["taken"] and outcomes["refused"]


def test_a_damaged_event_is_stored_and_evaluated_or_is_refused(store, caplog):
    events = [sent for name in RECORDINGS for sent in recording(name)]
    now = at(max(sent["eventTime"] for sent in events))

    def store_it(content):
        for event in split_batch(b"[" + content + b"]"):
            log.append(store, [entry_from_bytes(bytes(event), now)])

    survives(store_it, damaged([json.dumps(sent).encode() for sent in events], json.loads, (1, 4, 16)))
    assert not [record for record in caplog.records if record.exc_info], (
        "an event was stored without its facts"
    )
    Deployment(store).sweep(now, everything=True)
    Explorer(App(store, Config())).doctor(at=now)


def test_a_damaged_config_loads_or_is_refused(deployment):
    def load(content):
        config = parse_config(content, "config", {})
        settings = lineage_settings(config)
        queries_per_day(monitors_of(config))
        record_declarations(deployment.store, settings, at(0))
        sweep(deployment.store, config, settings, at(48), everything=True)
        with open_snapshot(deployment.store, settings, at(48), None) as snapshot:
            review(snapshot, objectives_of(config, settings), monitors_of(config))

    survives(load, damaged(list(examples(contracts=False)), parse_yaml))


def test_a_damaged_contract_compiles_or_is_refused():
    config = parse_config(b"warehouses: {dwh: {url: 'sqlite:///w.db'}}", "config", {})
    shop = [path.read_bytes() for path in sorted(PROJECT.glob("examples/shop/contracts/*.yaml"))]

    def compile_it(content):
        bind(unsaved(read_contract(content, "contract").text), config, "dwh")

    survives(compile_it, damaged([*shop, *examples(contracts=True)], parse_yaml))


@pytest.mark.parametrize("text", ["a: !!set x", "a: !!omap x", "a: !!int", "a: !!bool x", "a: !!float e"])
def test_a_value_that_does_not_fit_its_tag_is_refused(text):
    with pytest.raises(InputError, match="YAML"):
        parse_config(text.encode(), "config", {})
    with pytest.raises(InputError, match="YAML"):
        read_contract(text, "contract")
