"""Says in a line what a compiled rule checks."""

from datetime import timedelta

from lineage.text import shorten
from lineage.timestamps import format_duration
from monitors.contracts.rules.draft import Settings

UNTOLD = ("type", "name", "severity", "allow_empty", "one_value", "min_baseline", "parameters", "optional")


def described(settings: Settings) -> str:
    """In the config's own words, which docs/config.md explains."""
    told = {key: each for key, each in settings.items() if key not in UNTOLD and each not in (None, [])}
    if told.get("value_in") == "rows":
        del told["value_in"]
    if settings["type"] == "columns":
        told = {"columns": list(settings["columns"])}
    return f"{settings['type']} check: {_text(told)}"


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(
            key if each is True else f"{key} {_text(each)}"
            for key, each in value.items()
            if each is not False
        )
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value[:6]))}{', ...' * (len(value) > 6)}]"
    return (
        format_duration(value)
        if isinstance(value, timedelta)
        else shorten(" ".join(str(value).split()), 120) or "''"
    )
