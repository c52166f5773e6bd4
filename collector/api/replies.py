"""Answers and errors as HTTP responses."""

from dataclasses import dataclass
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from collector.operations.registry import ERROR_HEADER, UNKNOWN_CONTRACT, UnknownContractError
from lineage.text import storable
from sql.errors import BeyondHorizonError, ConflictError, InputError, NotFoundError, StoreUnavailableError


@dataclass(frozen=True)
class Problem:
    detail: str


PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem}, 503: {"model": Problem}}


def reply(answer: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Encoded as `--json` encodes it, so that the two cannot differ."""
    return Response(msgspec.json.encode(answer), status, headers, "application/json")


STATUSES = {NotFoundError: 404, ConflictError: 409, BeyondHorizonError: 410, StoreUnavailableError: 503}
EXPECTED_ERRORS = (InputError, StoreUnavailableError, HTTPException, RequestValidationError)


def status_for(error: Exception) -> int:
    return next((code for kind, code in STATUSES.items() if isinstance(error, kind)), 400)


async def explain(_: Request, error: Exception) -> Response:
    if isinstance(error, StoreUnavailableError):
        # The one answer that every OpenLineage client retries.
        return reply(Problem(str(error)), 503, {"Retry-After": "1"})
    if isinstance(error, HTTPException):
        return reply(Problem(error.detail), error.status_code, dict(error.headers or {}))
    if isinstance(error, RequestValidationError) and isinstance(error.body, bytes):
        return reply(Problem("Send the body as JSON, with Content-Type: application/json."), 400)
    if isinstance(error, RequestValidationError):
        problems = (
            f"{'.'.join(map(str, problem['loc'][1:] or problem['loc']))}: {problem['msg']}"
            for problem in error.errors()
        )
        return reply(Problem(storable("; ".join(problems))), 400)
    headers = {ERROR_HEADER: UNKNOWN_CONTRACT} if isinstance(error, UnknownContractError) else None
    return reply(Problem(storable(str(error))), status_for(error), headers)
