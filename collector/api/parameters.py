"""The parameters that routes and pages share."""

import re
from datetime import datetime
from typing import Annotated

from fastapi import Depends, Path, Query

from lineage.timestamps import parse_timestamp
from sql.errors import InputError

Id = Annotated[int, Path(ge=0, lt=2**63)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=1_000_000, description="The previous page's `next_offset`.")]
Search = Annotated[str | None, Query(max_length=1000, description="Words that the name must all contain.")]
Required = Annotated[str, Query(min_length=1)]


def with_plus(time: str) -> str:
    """An unescaped + in a URL arrives as a space."""
    return re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", time)


def read_instant(
    at: Annotated[str | None, Query(description="ISO 8601. Default: now.")] = None,
) -> datetime | None:
    try:
        return parse_timestamp(with_plus(at)) if at else None
    except ValueError as error:
        raise InputError(f"at: {error}") from None


At = Annotated[datetime | None, Depends(read_instant)]
