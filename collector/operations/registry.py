"""How an operation is declared. Its route, its local call and its call through `--url` all follow from that.

An operation is a method marked with `@operation`. Its signature gives the parameters and the type of the
answer, and its docstring is the API's description. Its class is a dataclass whose fields name what it works
on, which is usually `app`.
"""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar, get_origin

from pydantic import BaseModel, BeforeValidator, Field

from lineage.timestamps import parse_timestamp
from sql.errors import InputError, NotFoundError

Function = TypeVar("Function", bound=Callable[..., Any])
Method = Literal["GET", "POST"]
ScopeName = Literal["ingest", "gate", "read", "write"]

PREFIX = "/api/v1"
PLACEHOLDER = re.compile(r"\{(\w+)(?::path)?\}")
# Marks a parameter that only callers in this process may give, such as a path on this machine.
LOCAL_ONLY = object()
# Tells this error from the other 404s.
ERROR_HEADER, UNKNOWN_CONTRACT = "Hopwatch-Error", "unknown-contract"


class UnknownContractError(NotFoundError):
    """No contract has that id or name."""


@dataclass(frozen=True)
class Operation:
    function: Callable[..., Any]
    method: Method
    path: str
    # In OpenAPI's operation id, by which generated clients know it.
    name: str
    status: int
    # A token needs any one of them.
    scopes: tuple[ScopeName, ...]
    has_body: bool

    @property
    def owner(self) -> Any:
        """The class that it is a method of."""
        return self.function.__globals__[self.function.__qualname__.partition(".")[0]]

    @property
    def answer(self) -> Any:
        return inspect.signature(self.function).return_annotation

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """Those that a request can carry."""
        _, *parameters = inspect.signature(self.function).parameters.values()
        return {
            parameter.name: parameter
            for parameter in parameters
            if LOCAL_ONLY not in getattr(parameter.annotation, "__metadata__", ())
        }

    @property
    def path_names(self) -> list[str]:
        return PLACEHOLDER.findall(self.path)

    @property
    def model_name(self) -> str | None:
        """A parameter that is a model, or a list, stands for the whole query or body."""
        for name, parameter in self.parameters.items():
            kind = get_origin(parameter.annotation) or parameter.annotation
            if inspect.isclass(kind) and issubclass(kind, BaseModel | list):
                return name
        return None

    def run(self, context: object, /, *args: Any, **kwargs: Any) -> Any:
        """`context` has an attribute for each field of the owner. Only those are opened."""
        needs = (getattr(context, field.name) for field in fields(self.owner))
        return self.function(self.owner(*needs), *args, **kwargs)


OPERATIONS: dict[Callable[..., Any], Operation] = {}


def operation(
    method: Method,
    path: str,
    *,
    name: str | None = None,
    status: int = 200,
    scopes: tuple[ScopeName, ...] = (),
    has_body: bool = True,
) -> Callable[[Function], Function]:
    """By default a GET needs the read scope, and a POST needs the write scope and takes a JSON body."""

    def declare(function: Function) -> Function:
        is_post = method == "POST"
        OPERATIONS[function] = Operation(
            function,
            method,
            PREFIX + path,
            f"{method.lower()}_{name or function.__name__}",
            status,
            scopes or (("write",) if is_post else ("read",)),
            is_post and has_body,
        )
        return function

    return declare


def query_name(parameter: str) -> str:
    """`from_` is sent as `from`."""
    return parameter.removesuffix("_")


def with_plus(time: str) -> str:
    """An unescaped + in a URL arrives as a space."""
    return re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", time)


def parse_at(text: object) -> datetime | None:
    try:
        return None if text in (None, "") else parse_timestamp(with_plus(str(text)))
    except ValueError as error:
        raise InputError(f"at: {error}") from None


AT_DESCRIPTION = "ISO 8601. Default: now."
AsOf = Annotated[
    datetime | None,
    BeforeValidator(parse_at, json_schema_input_type=str | None),
    Field(description=AT_DESCRIPTION),
]
Id = Annotated[int, Field(ge=0, lt=2**63)]
Limit = Annotated[int, Field(ge=1, le=1000)]
Offset = Annotated[int, Field(ge=0, le=1_000_000, description="The previous page's `next_offset`.")]
Search = Annotated[str | None, Field(max_length=1000, description="Words that the name must all contain.")]
Required = Annotated[str, Field(min_length=1)]
LongText = Annotated[str, Field(max_length=10_000)]
