"""Stored check results, filtered and paged."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection, select

from lineage.text import storable
from monitors.checks.base import CheckStatus
from monitors.checks.results import CheckResult
from monitors.validation.fields import Timestamp
from sql.schema import check_results


class ResultFilter(BaseModel):
    # A misspelt filter would otherwise answer with everything.
    model_config = ConfigDict(extra="forbid")

    warehouse: str | None = None
    dataset: str | None = Field(None, description="The table as the config names it.")
    check: str | None = None
    type: str | None = None
    status: CheckStatus | None = None
    since: Timestamp | None = None
    until: Timestamp | None = None
    limit: int = Field(100, ge=1, le=1000)
    before: int | None = Field(None, ge=0, lt=2**63, description="The previous page's `next_before`.")


@dataclass(frozen=True)
class ResultPage:
    results: list[CheckResult]
    next_before: int | None


def stored_results(connection: Connection, wanted: ResultFilter) -> ResultPage:
    """Paged by id, so that results which arrive meanwhile shift nothing."""
    row = check_results.c
    equal = {
        row.warehouse: wanted.warehouse,
        row.dataset: wanted.dataset,
        row.check_name: wanted.check,
        row.check_type: wanted.type,
        row.status: wanted.status,
    }
    conditions = [column == storable(str(value)) for column, value in equal.items() if value is not None]
    conditions += [row.evaluated_at >= wanted.since] if wanted.since else []
    conditions += [row.evaluated_at <= wanted.until] if wanted.until else []
    conditions += [row.id < wanted.before] if wanted.before is not None else []
    rows = connection.execute(
        select(check_results).where(*conditions).order_by(row.id.desc()).limit(wanted.limit + 1)
    ).all()
    page = rows[: wanted.limit]
    return ResultPage([from_row(each) for each in page], page[-1].id if len(rows) > len(page) else None)


def from_row(row: Any) -> CheckResult:
    return CheckResult(
        row.dataset,
        row.check_name,
        CheckStatus(row.status),
        row.value,
        row.message,
        row.evaluated_at,
        row.failing_rows,
        json.loads(row.sample or "null"),
        row.warehouse,
        row.check_type,
        row.low,
        row.high,
    )
