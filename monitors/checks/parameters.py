"""The values that `{{ name }}` stands for in a check's SQL."""

from collections.abc import Mapping
from datetime import date, datetime
from zoneinfo import ZoneInfo

from lineage.timestamps import DAY, as_datetime
from monitors.checks.periods import Period
from monitors.warehouses.engine import WarehouseError

Parameter = str | int | float | bool | date | datetime | None
Parameters = Mapping[str, Parameter]

INSTANTS = ("data_interval_start", "data_interval_end", "logical_date")
BUILT_IN = ("ds", "ds_nodash", *INSTANTS)


def with_defaults(given: Parameters, usual: Period, zone: ZoneInfo) -> dict[str, Parameter]:
    """Airflow's names that were not given follow from those that were, or else from the usual period."""
    known = {
        name: _instant(name, given[name], zone) for name in ("ds", *INSTANTS) if given.get(name) is not None
    }
    length, end = usual.end - usual.start, known.get("data_interval_end")
    start = known.get("data_interval_start") or known.get("logical_date") or known.get("ds")
    start = start or (end - length if end else usual.start)
    logical = known.get("logical_date", start)
    day = known.get("ds", logical).date()
    return {
        "ds_nodash": f"{day:%Y%m%d}",
        **given,
        "ds": day,
        "logical_date": logical,
        "data_interval_start": start,
        "data_interval_end": end or start + (DAY if set(known) == {"ds"} else length),
    }


def _instant(name: str, value: Parameter, zone: ZoneInfo) -> datetime:
    try:
        moment = as_datetime(value)
    except ValueError:
        raise WarehouseError(f"the parameter {name} must be a date or time such as 2026-03-01") from None
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
