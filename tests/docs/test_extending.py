"""Runs the example of docs/extending.md."""

from dataclasses import replace

from monitors.checks.runner import run_checks
from monitors.config.sections import Config
from monitors.config.settings import monitors_of
from tests.docs.pages import PAGES
from tests.support.events import at
from tests.support.warehouses import Warehouse


def test_the_check_counts_and_samples_bad_rows(tmp_path):
    (block,) = PAGES["docs/extending.md"].blocks
    exec(compile(block.text, block.place, "exec"), names := {"__name__": __name__})
    warehouse = Warehouse(f"sqlite:///{tmp_path}/w.db")
    warehouse.table("name TEXT", ["a", " b", None])
    config = Config.model_validate(warehouse.config({"type": "not_null", "column": "name"}))
    check = names["Trimmed"](type="trimmed", column="name")

    (judged,) = run_checks(config.warehouses, [replace(monitors_of(config)[0], check=check)], at(0))

    assert (judged.result.status, judged.result.sample) == ("fail", [{"name": " b"}])
    assert judged.result.message.endswith("have spaces around name.")
