"""The kinds of value that the config uses throughout."""

from datetime import datetime, timedelta
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from lineage.timestamps import LONGEST_DURATION, parse_duration, parse_timestamp
from lineage.timetables import zone_named


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    duration = timedelta() if value in (0, "0") else parse_duration(str(value))
    if duration > LONGEST_DURATION:
        raise ValueError("must be ten years or less")
    return duration


def _not_zero(value: timedelta) -> timedelta:
    if not value:
        raise ValueError("must be longer than 0s")
    return value


def _zone(name: str) -> str:
    zone_named(name)
    return name


def as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Duration = Annotated[timedelta, BeforeValidator(_duration)]
Cadence = Annotated[Duration, AfterValidator(_not_zero)]
ZoneName = Annotated[str, AfterValidator(_zone)]
Text = Annotated[str, Field(min_length=1)]
OneOrMore = Annotated[tuple[Text, ...], BeforeValidator(as_list), Field(min_length=1)]
Timestamp = Annotated[
    datetime, BeforeValidator(lambda value: parse_timestamp(value) if isinstance(value, str) else value)
]
