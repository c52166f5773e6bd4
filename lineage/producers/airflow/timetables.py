"""Reads Airflow's serialised timetables, which carry no class name: their keys tell them apart."""

import re
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from lineage.producers.event import prose, timestamp_or_none
from lineage.text import storable
from lineage.timestamps import parse_timestamp
from lineage.timetables import CALENDAR_FIELDS, Assets, Cron, Dates, Dialect, Interval, Timetable, Unscheduled

ASSET_KEYS = {"asset_condition", "dataset_condition"}
MAPPER_KEYS = {"default_partition_mapper", "partition_mapper_config", "partition_mapper"}
KNOWN_KEYS = {
    *ASSET_KEYS,
    *("__type", "timetable", "batch_asset_events"),
    *("expression", "expressions", "timezone", "interval", "run_immediately", "run_offset", "key_format"),
    *("delta", "event_dates", "restrict_to_events", "description", "_summary"),
}
UNSCHEDULED_PRESETS = ("@once", "@continuous")
# Of the timetables that may send no keys. A custom one that sends none has its class name there.
EMPTY_SUMMARIES = {*UNSCHEDULED_PRESETS, "None", "Asset", "Dataset", "PartitionedAtRuntime"}
CUSTOM = "this is a custom timetable"
DEEPEST_CONDITION = 20
_URI = re.compile(r"""['"]uri['"]: (?:'([^']+)'|"([^"]+)")""")


def read_timetable(
    raw: Any, schedule_interval: Any, starts_at: datetime | None, summary: Any = None
) -> Timetable | None:
    """None if the event does not say. Whatever cannot be followed is named in `unread`."""
    try:
        if isinstance(raw, dict):
            return _serialised(raw, summary or schedule_interval, starts_at)
        return _from_text(schedule_interval, starts_at) if isinstance(schedule_interval, str) else None
    except (TypeError, KeyError, AttributeError, OverflowError):
        return Unscheduled(unread="the timetable has an unexpected form")
    except ValueError as error:
        return Unscheduled(unread=prose(error, 200))


def read_outlets(raw: Any) -> list[str]:
    """The provider prints a task's outlets as Python text."""
    return sorted({storable(single or double) for single, double in _URI.findall(str(raw))}) if raw else []


def _from_text(text: str, starts_at: datetime | None) -> Timetable | None:
    if text in EMPTY_SUMMARIES:
        return None
    if text.endswith(" seconds"):
        return Interval(seconds=float(text.removesuffix(" seconds")), starts_at=starts_at)
    if text.startswith("@") or text.count(" ") == 4:
        return Cron((text,), dialect=Dialect.CRONITER, starts_at=starts_at)
    raise ValueError(CUSTOM)


def _serialised(raw: dict[str, Any], summary: Any, starts_at: datetime | None) -> Timetable:
    if not raw and isinstance(summary, str) and summary not in EMPTY_SUMMARIES:
        raise ValueError(CUSTOM)
    if raw.keys() & MAPPER_KEYS:
        raise ValueError("its timetable waits for partitions of assets, which events do not name")
    nested = raw.get("timetable")
    timed = nested.get("__var", nested) if isinstance(nested, dict) else raw
    condition = raw.get("asset_condition") or raw.get("dataset_condition")
    assets = _assets(condition, DEEPEST_CONDITION) if condition else None
    # The keys of asset-and-time are those of asset-or-time.
    waits = assets is not None and str(summary).startswith("Asset and")
    timetable, unread = _due_times(timed, starts_at), None
    if isinstance(timetable, Unscheduled) and (timed is not raw or (raw and assets is None)):
        unread = CUSTOM
    elif unknown := sorted((raw.keys() | timed.keys()) - KNOWN_KEYS):
        unread = prose(f"its timetable has settings that are not understood: {', '.join(unknown)}", 200)
    elif assets and assets.has_alias():
        unread = "it waits for an asset alias, whose updates send no event"
    if waits and isinstance(timetable, Unscheduled):
        assets = None
    return replace(timetable, assets=assets, waits_for_assets=waits, unread=unread)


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


def _due_times(raw: dict[str, Any], starts_at: datetime | None) -> Timetable:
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
