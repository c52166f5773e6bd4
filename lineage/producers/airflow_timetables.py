"""Reads Airflow's serialised timetables, which carry no class name: their keys tell them apart."""

import re
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from lineage.producers.event import timestamp_or_none
from lineage.text import storable
from lineage.timestamps import parse_timestamp
from lineage.timetables import CALENDAR_FIELDS, Assets, Cron, Dates, Dialect, Interval, Timetable, Unscheduled

ASSET_KEYS = {"asset_condition", "dataset_condition"}
UNSCHEDULED_PRESETS = ("@once", "@continuous")
DEEPEST_CONDITION = 20
_URI = re.compile(r"""['"]uri['"]: (?:'([^']+)'|"([^"]+)")""")


def read_timetable(raw: Any, schedule_interval: Any, starts_at: datetime | None) -> Timetable | None:
    """None if the event does not say. Raises ValueError for a timetable that cannot be followed."""
    if isinstance(raw, dict):
        try:
            return replace(_read(raw, starts_at), assets=_triggering_assets(raw))
        except (TypeError, KeyError, AttributeError, OverflowError):
            raise ValueError("the timetable has an unexpected form") from None
    if isinstance(schedule_interval, str) and schedule_interval not in UNSCHEDULED_PRESETS:
        if schedule_interval.endswith(" seconds"):
            return Interval(seconds=float(schedule_interval.removesuffix(" seconds")), starts_at=starts_at)
        if schedule_interval.startswith("@") or schedule_interval.count(" ") == 4:
            return Cron((schedule_interval,), dialect=Dialect.CRONITER, starts_at=starts_at)
    return None


def read_outlets(raw: Any) -> list[str]:
    """The provider prints a task's outlets as Python text."""
    return sorted({storable(single or double) for single, double in _URI.findall(str(raw))}) if raw else []


def _triggering_assets(raw: dict[str, Any]) -> Assets | None:
    condition = raw.get("asset_condition") or raw.get("dataset_condition")
    # With other keys, such as a partition mapper, an update alone may not be enough to start a run.
    is_plain = raw.keys() <= {*ASSET_KEYS, "timetable", "__type"} and "And" not in str(raw.get("__type"))
    return _assets(condition, DEEPEST_CONDITION) if condition and is_plain else None


def _assets(node: Any, depth: int) -> Assets:
    """What cannot be followed, such as an alias, becomes a condition that is never met."""
    if not isinstance(node, dict) or not depth:
        return Assets()
    kind = str(node.get("__type"))
    if isinstance(parts := node.get("objects"), list):
        return Assets(
            parts=tuple(_assets(part, depth - 1) for part in parts), needs_all=not kind.endswith("any")
        )
    uri = None if "alias" in kind else node.get("uri") or node.get("name")
    return Assets(storable(uri) if isinstance(uri, str) else None)


def _read(raw: dict[str, Any], starts_at: datetime | None) -> Timetable:
    if isinstance(nested := raw.get("timetable"), dict):
        # An asset-and-time schedule waits for its assets, so a due time without a run is no fault.
        if "And" in str(raw.get("__type", "")):
            return Unscheduled()
        return _read(nested.get("__var", nested), starts_at)
    if "expression" in raw or "expressions" in raw:
        expressions = tuple(" ".join(cron.split()) for cron in raw.get("expressions") or [raw["expression"]])
        # A data-interval timetable first fires when its first interval is over.
        at_interval_end = "interval" not in raw and "run_offset" not in raw
        return Cron(
            expressions, raw.get("timezone") or "UTC", at_interval_end, Dialect.CRONITER, starts_at=starts_at
        )
    if "delta" in raw:
        return _interval(raw["delta"], starts_at)
    if "event_dates" in raw:
        return Dates(tuple(sorted(filter(None, map(_event_date, _as_list(raw["event_dates"]))))))
    if raw.keys() - ASSET_KEYS and not raw.keys() & ASSET_KEYS:
        raise ValueError("this is a custom timetable; declare the DAG's schedule under jobs in the config")
    return Unscheduled()


def _interval(delta: Any, starts_at: datetime | None) -> Interval:
    if isinstance(delta, dict):
        weekday = tuple(delta.get("weekday") or ())
        calendar = tuple(sorted((key, int(value)) for key, value in delta.items() if key in CALENDAR_FIELDS))
        return Interval(calendar=calendar, weekday=weekday, starts_at=starts_at)
    return Interval(seconds=float(delta), starts_at=starts_at)


def _as_list(value: Any) -> list[Any]:
    """The provider prints some lists as Python text."""
    return value.strip("[]").replace("'", "").split(", ") if isinstance(value, str) else list(value)


def _event_date(value: Any) -> datetime | None:
    return parse_timestamp(value) if value and isinstance(value, str) else timestamp_or_none(value)
