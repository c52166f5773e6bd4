"""Answers and errors as HTTP responses."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

import msgspec
from fastapi import Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from lineage.instants import parse_instant
from lineage.text import storable
from sql.errors import BeyondHorizonError, ConflictError, InputError, NotFoundError, StoreUnavailableError


@dataclass(frozen=True)
class Problem:
    detail: str


PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem}, 503: {"model": Problem}}


def reply(answer: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Encoded as `--json` encodes it, so that the two cannot differ."""
    return Response(msgspec.json.encode(answer), status, headers, "application/json")


def with_plus(time: str) -> str:
    """An unescaped + in a URL arrives as a space."""
    return re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", time)


def read_instant(
    at: Annotated[str | None, Query(description="ISO 8601. Default: now.")] = None,
) -> datetime | None:
    try:
        return parse_instant(with_plus(at)) if at else None
    except ValueError as error:
        raise InputError(f"at: {error}") from None


At = Annotated[datetime | None, Depends(read_instant)]


STATUSES = {NotFoundError: 404, ConflictError: 409, BeyondHorizonError: 410}
EXPECTED_ERRORS = (InputError, StoreUnavailableError, HTTPException, RequestValidationError)


async def explain(_: Request, error: Exception) -> Response:
    if isinstance(error, StoreUnavailableError):
        # The one answer that every OpenLineage client retries.
        return reply(Problem(str(error)), 503, {"Retry-After": "1"})
    if isinstance(error, HTTPException):
        return reply(Problem(error.detail), error.status_code, dict(error.headers or {}))
    if isinstance(error, RequestValidationError) and isinstance(error.body, bytes):
        return reply(Problem("Send the body as JSON, with Content-Type: application/json."), 400)
    if isinstance(error, RequestValidationError):
        faults = (
            f"{'.'.join(map(str, each['loc'][1:] or each['loc']))}: {each['msg']}" for each in error.errors()
        )
        return reply(Problem(storable("; ".join(faults))), 400)
    status = next((code for kind, code in STATUSES.items() if isinstance(error, kind)), 400)
    return reply(Problem(storable(str(error))), status)
