"""Reads a form as it was typed, so that a page can refuse a value and show all of them again."""

from datetime import datetime, timedelta
from typing import Annotated

from fastapi import Depends, Request

from lineage.text import storable
from lineage.timestamps import LONGEST_DURATION, parse_duration, parse_timestamp
from sql.errors import InputError

LONGEST_TEXT = 10_000


async def _fields(request: Request) -> dict[str, str]:
    form = await request.form(max_files=0)
    fields = {key: storable(str(value)).replace("\r\n", "\n").strip() for key, value in form.multi_items()}
    if any(len(value) > LONGEST_TEXT for value in fields.values()):
        raise InputError(f"Nothing was saved: a field holds over {LONGEST_TEXT:,} characters. Shorten it.")
    return fields


Sent = Annotated[dict[str, str], Depends(_fields)]


def duration_in(sent: dict[str, str], field: str) -> timedelta:
    try:
        return min(parse_duration(sent.get(field, "")), LONGEST_DURATION)
    except ValueError as error:
        raise InputError(f"The {field} cannot be read: {error}.") from None


def timestamp_in(sent: dict[str, str], field: str) -> datetime | None:
    try:
        return parse_timestamp(sent[field]) if sent.get(field) else None
    except ValueError as error:
        raise InputError(f"The {field} cannot be read: {error}.") from None
