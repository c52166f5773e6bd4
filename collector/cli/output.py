"""Writes to the terminal. Producers' text is never read as markup or as terminal control codes."""

import re
import sys
from collections.abc import Mapping
from datetime import datetime

from lineage.text import shorten
from lineage.timestamps import ago, format_timestamp

CHECK_STYLES = {
    "pass": "green",
    "warn": "yellow",
    "fail": "bold red",
    "error": "bold magenta",
    "learning": "dim",
}

_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub("", text)


def say(*parts: str | tuple[str, str]) -> None:
    """One line, of plain text and (text, style) pairs. Never wrapped, so commands and links can be copied."""
    from rich.console import Console
    from rich.text import Text

    styled = (part if isinstance(part, tuple) else (part, "") for part in parts)
    line = Text.assemble(*((printable(text).replace("\n", " "), style) for text, style in styled))
    Console(highlight=False, soft_wrap=True).print(line)


def print_json(answer: object) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(answer)) + b"\n")
    sys.stdout.flush()


def when(timestamp: datetime, now: datetime) -> str:
    return f"{format_timestamp(timestamp)} ({ago(timestamp, now)})"


def notes(*texts: str | None) -> tuple[str, str]:
    return "".join(f"  {text}" for text in texts if text), "dim"


def row_text(row: Mapping[str, object]) -> str:
    return shorten(
        ", ".join(f"{key}={'NULL' if value is None else value}" for key, value in row.items()), 200
    )
