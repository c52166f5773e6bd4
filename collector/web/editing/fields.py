"""The controls of the form, each of which shows one value and knows the edits that change it."""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from collector.web.editing.edits import Edit, Path, Put, Remove, value_at

# `value` is a number if it reads as one, and `values` has one such on each line.
Control = Literal["text", "prose", "sql", "value", "values", "flag", "choice", "limit"]


@dataclass(frozen=True)
class Field:
    key: str
    label: str
    control: Control
    shown: str
    change: Callable[[str], list[Edit]]
    choices: Sequence[str] = ()
    hint: str = ""


def key_of(path: Path) -> str:
    return ".".join(map(str, path))


def field_at(
    tree: Any, path: Path, label: str, control: Control = "text", choices: Sequence[str] = (), hint: str = ""
) -> Field:
    value = value_at(tree, path)

    def change(typed: str) -> list[Edit]:
        if control == "flag":
            return [Put(path, bool(typed))]
        if not typed:
            return [Remove(path)]
        if control == "values":
            return [Put(path, [read_value(line.strip()) for line in typed.splitlines() if line.strip()])]
        return [Put(path, read_value(typed) if control == "value" else typed)]

    shown = _shown(value, control)
    # Or the browser would send another choice back, and so change it.
    offered = list(dict.fromkeys([*choices, shown])) if control == "choice" else ()
    return Field(key_of(path), label, control, shown, change, offered, hint)


def read_value(typed: str) -> Any:
    with suppress(ValueError, RecursionError):
        value = json.loads(typed)
        if not isinstance(value, list | dict | float) or (isinstance(value, float) and math.isfinite(value)):
            return value
    return typed


def show_value(value: Any) -> str:
    """Text is quoted only where it would be read back as something else."""
    is_plain = isinstance(value, str) and value.isprintable() and read_value(value.strip()) == value != ""
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False, default=str)


def _shown(value: Any, control: Control) -> str:
    if control == "flag":
        return "on" if value else ""
    if value is None:
        return ""
    if control == "values":
        return "\n".join(map(show_value, value if isinstance(value, list) else [value]))
    return show_value(value) if control == "value" else str(value).replace("\r\n", "\n").strip()
