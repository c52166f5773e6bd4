"""Moves recorded events to the present."""

import gzip
import json
import re
from datetime import datetime, timedelta
from importlib.resources import files

from lineage.timestamps import parse_timestamp

# Log links hold times too, with their colons escaped.
_MINUTE = re.compile(r"(\d{4}-\d\d-\d\dT\d\d)(:|%3A)(\d\d)")


def recording_ending_by(name: str, end: datetime) -> list[bytes]:
    """Shifts by whole minutes, so that the runs stay on their cron slots."""
    text = gzip.decompress(
        files(__package__).joinpath("recordings", f"{name}.jsonl.gz").read_bytes()
    ).decode()
    last = max(parse_timestamp(json.loads(line)["eventTime"]) for line in text.splitlines())
    shift = timedelta(minutes=(end - last) // timedelta(minutes=1))

    def shifted(match: re.Match[str]) -> str:
        moved = parse_timestamp(f"{match[1]}:{match[3]}") + shift
        return f"{moved:%Y-%m-%dT%H}{match[2]}{moved:%M}"

    return _MINUTE.sub(shifted, text).encode().splitlines()
