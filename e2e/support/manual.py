"""The settings that the manual gives, read from its pages so that they are what is tested."""

import re
import shlex

from e2e.support.paths import ROOT

PAGE = (ROOT / "docs/airflow-with-dbt.md").read_text()
GATES_PAGE = (ROOT / "docs/gates.md").read_text()
ADDRESS = "http://hopwatch:5000"
TOKEN = re.search(r"`HOPWATCH_TOKEN=(.+?)`", PAGE)[1]


def producer_settings(url):
    blocks = _block_setting("AIRFLOW__OPENLINEAGE__TRANSPORT") | _block_setting("OPENLINEAGE_URL")
    settings = {name: value.replace(ADDRESS, url) for name, value in blocks.items()}
    for name in ("AIRFLOW__OPENLINEAGE__TRANSPORT", "OPENLINEAGE_URL"):
        assert url in settings[name], f"the page's {name} no longer points at {ADDRESS}"
    return settings


def gate_settings(url):
    settings = _block_setting("AIRFLOW_CONN_HOPWATCH_DEFAULT")
    host, ours = ADDRESS.removeprefix("http://"), url.removeprefix("http://")
    assert all(host in value for value in settings.values()), f"the page no longer points at {host}"
    return {name: value.replace(host, ours) for name, value in settings.items()}


def operator_settings():
    return _block_setting("OPENLINEAGE_PARENT_ID")


def _block_setting(name):
    """All the variables of the first shell block that sets this one."""
    for block in re.findall(r"^```sh\n(.*?)^```", PAGE + GATES_PAGE, re.DOTALL | re.MULTILINE):
        if re.search(rf"^{name}=", block, re.MULTILINE):
            return dict(word.split("=", 1) for word in shlex.split(block, comments=True))
    raise AssertionError(f"the manual no longer sets {name}")
