"""Calls operations on a running server, as `--url` does."""

import inspect
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from collector.operations.background import in_background
from collector.operations.registry import (
    ERROR_HEADER,
    OPERATIONS,
    PLACEHOLDER,
    UNKNOWN_CONTRACT,
    UnknownContractError,
    query_name,
)
from lineage.redaction import redact
from sql.errors import BeyondHorizonError, InputError, StoreUnavailableError

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

ANSWER_SECONDS = 120.0
TIMEOUT = httpx.Timeout(ANSWER_SECONDS, connect=5)


class Remote:
    def __init__(self, url: str, token: str | None = None) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError("--url must start with http:// or https://, as in http://127.0.0.1:5000.")
        token = token or os.environ.get("HOPWATCH_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError("HOPWATCH_TOKEN holds a line break or a character beyond ASCII. Copy it again.")
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {token}"} if token else {}
        )
        self._base = url.rstrip("/").removesuffix("/api/v1/lineage")
        self._client = httpx.Client(headers=headers, timeout=TIMEOUT)
        # For one whole exchange.
        self.answer_seconds = ANSWER_SECONDS

    def call(
        self,
        function: Callable[Concatenate[Any, Arguments], Answer],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Answer:
        """Takes an operation and its arguments, as a call in this process would."""
        operation = OPERATIONS[function]
        arguments = inspect.signature(operation.function).bind(None, *args, **kwargs).arguments
        given = {name: arguments[name] for name in operation.parameters if arguments.get(name) is not None}
        path = PLACEHOLDER.sub(
            lambda name: quote(str(given.pop(name[1])), safe="", errors="replace"), operation.path
        )
        values = msgspec.to_builtins(
            given[operation.model_name] if operation.model_name else given,
            builtin_types=[timedelta],
            enc_hook=lambda model: model.model_dump(mode="json", exclude_defaults=True),
        )
        if operation.model_name is None:
            values = {
                query_name(name): f"{value.total_seconds():f}s" if isinstance(value, timedelta) else value
                for name, value in values.items()
            }
        options = {"content": msgspec.json.encode(values)} if operation.has_body else {"params": values}
        answer: Answer = self.request(operation.method, path, operation.answer, **options)
        return answer

    def request(self, method: str, path: str, answer: type[Answer], **options: Any) -> Answer:
        # In a thread, because httpx limits each read, and an answer that drips would never end.
        exchange = in_background(
            lambda: self._client.request(method, self._base + path, **options), "request"
        )
        try:
            response = exchange.result(self.answer_seconds)
        except (TimeoutError, httpx.ReadTimeout):
            raise StoreUnavailableError(
                f"{redact(self._base)} gave no whole answer within {self.answer_seconds:.0f} s."
            ) from None
        except httpx.InvalidURL as error:
            raise InputError(f"--url is not a usable address: {error}") from None
        except httpx.HTTPError as error:
            raise StoreUnavailableError(
                f"Cannot reach {redact(self._base)}: {error}. Check --url, and that it runs."
            ) from None
        if response.status_code == 401:
            problem = "refused the token" if "Authorization" in self._client.headers else "needs a token"
            raise InputError(f"The server {problem}. Set HOPWATCH_TOKEN to one that is in use there.")
        try:
            if response.is_success:
                return msgspec.json.decode(response.content, type=answer)
            reason = msgspec.json.decode(response.content)["detail"]
        except (ValueError, KeyError, TypeError):
            reason = f"The answer ({response.status_code}) is not Hopwatch's. Check --url."
        if response.headers.get(ERROR_HEADER) == UNKNOWN_CONTRACT:
            raise UnknownContractError(reason)
        if response.status_code == 410:
            raise BeyondHorizonError(reason)
        raise (StoreUnavailableError if response.is_server_error else InputError)(reason)
