"""Asks a running collector."""

import os
import threading
from concurrent.futures import Future
from datetime import datetime
from typing import Any, TypeVar

import httpx
import msgspec

from lineage.redaction import redact
from sql.errors import BeyondHorizonError, InputError, StoreUnavailableError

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

    def get(self, route: str, answer: type[Answer], **query: Any) -> Answer:
        given = {
            key: each.isoformat() if isinstance(each, datetime) else each
            for key, each in query.items()
            if each is not None
        }
        return self._request("GET", route, answer, params=given)

    def post(self, route: str, answer: type[Answer], body: object) -> Answer:
        return self._request(
            "POST", route, answer, content=body if isinstance(body, bytes) else msgspec.json.encode(body)
        )

    def _request(self, method: str, route: str, answer: type[Answer], **options: Any) -> Answer:
        try:
            response = self._exchange(method, f"{self._base}/api/v1/{route}", options)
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
        if response.status_code == 410:
            raise BeyondHorizonError(reason)
        raise (StoreUnavailableError if response.is_server_error else InputError)(reason)

    def _exchange(self, method: str, url: str, options: dict[str, Any]) -> httpx.Response:
        """In a thread, because httpx limits each read, and an answer that drips would never end."""
        response: Future[httpx.Response] = Future()

        def ask() -> None:
            try:
                response.set_result(self._client.request(method, url, **options))
            except Exception as error:
                response.set_exception(error)

        threading.Thread(target=ask, name="request", daemon=True).start()
        return response.result(self.answer_seconds)
