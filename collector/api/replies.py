"""Answers and errors as HTTP responses."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

import msgspec
from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError

from lineage.instants import parse_instant
from lineage.text import storable
from sql.errors import InputError, NotFoundError, StoreUnavailableError


@dataclass(frozen=True)
class Problem:
    detail: str


PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem}, 503: {"model": Problem}}


def reply(answer: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Encoded as `--json` encodes it, so that the two cannot differ."""
    return Response(msgspec.json.encode(answer), status, headers, "application/json")


def read_instant(
    at: Annotated[str | None, Query(description="ISO 8601. Default: now.")] = None,
) -> datetime | None:
    try:
        # An unescaped + in a URL arrives as a space.
        return parse_instant(re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", at)) if at else None
    except ValueError as error:
        raise InputError(f"at: {error}") from None


At = Annotated[datetime | None, Depends(read_instant)]


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> Response:
        return reply(Problem(storable(str(error))), 404 if isinstance(error, NotFoundError) else 400)

    @app.exception_handler(RequestValidationError)
    async def bad_parameters(_: Request, error: RequestValidationError) -> Response:
        faults = (
            f"{'.'.join(map(str, each['loc'][1:] or each['loc']))}: {each['msg']}" for each in error.errors()
        )
        return reply(Problem(storable("; ".join(faults))), 400)

    @app.exception_handler(StoreUnavailableError)
    async def unavailable(_: Request, error: StoreUnavailableError) -> Response:
        # The one answer that every OpenLineage client retries.
        return reply(Problem(str(error)), 503, {"Retry-After": "1"})
