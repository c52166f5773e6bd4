"""The rows that break a rule, as values that JSON can hold."""

import json
from collections.abc import Callable
from contextlib import suppress
from math import isfinite
from typing import Any

from lineage.intake.facets import prose
from lineage.text import storable
from monitors.checks.target import Target
from monitors.warehouses.engine import WarehouseError

MOST_SAMPLED_COLUMNS = 100
MOST_SAMPLED_CHARACTERS = 200


def sample_rows(target: Target, condition: str, size: int, order: str = "") -> list[dict[str, Any]] | None:
    # A sample that cannot be had must not turn a failure into an error.
    with suppress(WarehouseError):
        if size:
            return _rows(target, condition, f"{order} LIMIT {size}", MOST_SAMPLED_COLUMNS, _short) or None
    return None


def whole_rows(target: Target, condition: str, limit: int) -> list[dict[str, Any]]:
    return _rows(target, condition, f"LIMIT {limit:d}", None, _whole)


def _rows(
    target: Target, condition: str, rest: str, most_columns: int | None, as_text: Callable[[Any], str]
) -> list[dict[str, Any]]:
    names = [each.name for each in target.table.columns[:most_columns]]
    columns = [target.session.quote(name) for name in names]
    try:
        rows = target.select(", ".join(columns), condition, rest=rest)
    except WarehouseError:
        # Drivers refuse some of the very values that rules find, such as the year 58,000.
        rows = target.select(", ".join(f"CAST({each} AS VARCHAR)" for each in columns), condition, rest=rest)
    return [
        {name: cell if _is_json(cell) else as_text(cell) for name, cell in zip(names, row, strict=True)}
        for row in rows
    ]


def _is_json(value: Any) -> bool:
    return value is None or isinstance(value, int) or (isinstance(value, float) and isfinite(value))


def _short(value: Any) -> str:
    return prose(value, MOST_SAMPLED_CHARACTERS) or ""


def _whole(value: Any) -> str:
    if isinstance(value, bytes | bytearray | memoryview):
        return f"\\x{value.hex()}"
    if isinstance(value, dict | list):
        with suppress(TypeError):
            value = json.dumps(value, default=str, ensure_ascii=False)
    return storable(str(value))
