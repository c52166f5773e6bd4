"""Engines that bill for a look at the catalog."""

import pytest

from monitors.anomaly.automatic import PollContext, TableState, evaluate_entry
from monitors.checks.base import AUTO_FRESHNESS
from monitors.config.loader import parse_config
from monitors.contracts.importers.table import Suggestion
from monitors.init import Inspection, starter_config, warehouse_at
from monitors.warehouses.engine import CatalogEntry, TableColumn
from monitors.warehouses.session import Session
from tests.support.events import at, dataset, run

METERED = [
    "snowflake://reader@acme-prod/shop",
    "bigquery://acme/shop",
    "databricks://token:secret@workspace.invalid/shop?http_path=/sql/1",
    "redshift://reader@group.123.eu-west-1.redshift-serverless.amazonaws.com/shop",
    "redshift://reader@dwh.invalid/shop?is_serverless=true",
]


@pytest.mark.parametrize(
    ("url", "entry", "reads"),
    [
        *((url, {}, 0) for url in METERED),
        *((url, {"watch": {"lineage": True}}, 1) for url in METERED),
        (METERED[0], {"watch": ["raw.*"]}, 1),
        ("redshift://reader@cluster.invalid/shop", {}, 1),
    ],
)
def test_the_catalog_is_read_only_where_that_is_free_or_asked_for(deployment, monkeypatch, url, entry, reads):
    asked = []
    monkeypatch.setattr(Session, "catalog", lambda session: asked.append(session) or [])
    deployment.configure(warehouses={"w": {"url": url, "namespace": "n"} | entry})
    deployment.send(run(1, "load", [], [dataset("shop.raw.t", "n")]))
    deployment.watch(2)
    assert len(asked) == reads


def test_validate_counts_catalog_queries(hopwatch):
    checks = [{"type": "not_null", "column": "id"}, {"type": "references", "column": "id", "parent": "p"}]
    hopwatch.configure(
        warehouses={"snow": {"url": METERED[0]}, "big": {"url": METERED[1], "watch": {"every": "6h"}}},
        datasets=[{"table": "t", "warehouse": "snow", "every": "1h", "checks": checks}],
    )
    said = " ".join(hopwatch.run("validate").stdout.split())
    assert "snow: also about 48 catalog queries a day for checks" in said
    assert "snow: no table is watched" in said
    assert "big: 8 catalog queries a day for watched tables" in said


def test_a_starter_config_watches_nothing_and_checks_daily():
    found = Inspection([], [Suggestion("raw.t", ["ts"], 2, "It has rows.")])
    text = starter_config(warehouse_at(METERED[0]), found, "URL", is_from_variable=False)
    config = parse_config(text.encode(), "config", {})
    assert (config.warehouses["dwh"].watch.is_on, config.datasets[0].every.days) == (False, 1)


def test_withheld_signals_neither_fail_a_table_nor_cure_one():
    def evaluate(hour, **signals):
        entry = CatalogEntry(("t",), [TableColumn("id", "int")], **signals)
        result = evaluate_entry(learned, entry, PollContext(at(hour), False, {}))[AUTO_FRESHNESS]
        learned.stored[AUTO_FRESHNESS] = result.status, result.message
        return result.status

    learned = TableState()
    for hour in range(400):
        evaluate(hour, write_signal=str(hour))
    assert evaluate(450, signals_error="refused") == "learning"
    assert evaluate(451, write_signal="399") == "fail"
    assert evaluate(452, signals_error="refused") == "fail"
