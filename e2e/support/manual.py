"""The settings that docs/connecting.md gives, read from the page so that the page is what is tested."""

import re
import shlex

from e2e.support.paths import ROOT

PAGE = (ROOT / "docs/connecting.md").read_text()
ADDRESS = "http://hopwatch:5000"
TOKEN = re.search(r"`HOPWATCH_TOKEN=(.+?)`", PAGE)[1]


def producer_settings(url):
    blocks = _block_setting("AIRFLOW__OPENLINEAGE__TRANSPORT") | _block_setting("OPENLINEAGE_URL")
    settings = {name: value.replace(ADDRESS, url) for name, value in blocks.items()}
    for name in ("AIRFLOW__OPENLINEAGE__TRANSPORT", "OPENLINEAGE_URL"):
        assert url in settings[name], f"the page's {name} no longer points at {ADDRESS}"
    return settings


def operator_settings():
    return _block_setting("OPENLINEAGE_PARENT_ID")


def _block_setting(name):
    """All the variables of the first shell block that sets this one."""
    for block in re.findall(r"^```sh\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE):
        if re.search(rf"^{name}=", block, re.MULTILINE):
            return dict(word.split("=", 1) for word in shlex.split(block, comments=True))
    raise AssertionError(f"docs/connecting.md no longer sets {name}")
