"""Hopwatch's gate routes. Nothing here needs Airflow."""

import json
import logging
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlsplit
from uuid import uuid4

import requests

Json = dict[str, Any]

DEFAULT_PORT = 5000
REQUEST_SECONDS = 30
FIRST_PAUSE, LONGEST_PAUSE = 0.2, 5.0

logger = logging.getLogger(__name__)


class RefusedError(Exception):
    """The DAG or the connection is wrong, and waiting will not mend it."""


class UnavailableError(Exception):
    """An infrastructure fault: no answer came, so nothing is known about the data."""


def address_of(host: str | None, port: int | None = None, scheme: str | None = None) -> str:
    """The base address that a connection's fields stand for."""
    host = (host or "").strip()
    is_bare = "://" not in host
    try:
        parts = urlsplit(f"{scheme or ('https' if port == 443 else 'http')}://{host}" if is_bare else host)
        port = parts.port or port or (DEFAULT_PORT if is_bare and parts.scheme == "http" else None)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        raise RefusedError(
            "The Hopwatch connection needs a host such as https://hopwatch.example.com, "
            "with http or https as its scheme, and the token as its password."
        )
    netloc = parts.netloc if parts.port or not port else f"{parts.netloc}:{port}"
    return f"{parts.scheme}://{netloc}{parts.path.rstrip('/')}"


class Client:
    def __init__(
        self, url: str, token: str | None = None, *, ca_file: str | None = None, outage_timeout: float = 120
    ) -> None:
        self.url, self._token = url, (token or "").strip()
        self._ca_file, self._outage_timeout = ca_file, outage_timeout
        if not (self._token.isascii() and self._token.isprintable()):
            raise RefusedError("The Hopwatch token has characters that a header cannot hold. Paste it again.")

    def ping(self) -> None:
        """Asks something that needs both the token and the store."""
        self._call("GET", "datasets", "datasets", params={"limit": 1})

    def list_checks(self, *, contract: str | None = None, dataset: str | None = None) -> Json:
        return self._call("GET", "gates/checks", "checks", params={"contract": contract, "dataset": dataset})

    def run_gate(self, request: Mapping[str, Any], result_timeout: float = 3600) -> Json:
        """Submits a gate and polls until it is done. Both steps outlast a restart of the server."""
        deadline, pause = time.monotonic() + result_timeout, FIRST_PAUSE
        body = {key: value for key, value in request.items() if value is not None}
        # With an id, a request whose answer was lost can be sent again without running twice.
        data = json.dumps({"request_id": str(uuid4())} | body, default=_as_text)
        gate = self._call("POST", "gates", "state", data=data)
        while gate["state"] != "done":
            if time.monotonic() >= deadline:
                raise UnavailableError(
                    f"Gate {gate['id']} was still {gate['state']} after {result_timeout:g} s. "
                    "If its checks are that slow, raise result_timeout."
                )
            time.sleep(pause)
            pause = min(pause * 1.5, LONGEST_PAUSE)
            try:
                gate = self._call("GET", f"gates/{quote(gate['id'], safe='')}", "state")
            except RefusedError as error:
                raise UnavailableError(f"The gate was accepted, and then lost. {error}") from None
        return gate

    def _call(self, method: str, route: str, expected_key: str, **options: Any) -> Json:
        deadline, pause = time.monotonic() + self._outage_timeout, FIRST_PAUSE
        while True:
            try:
                return self._call_once(method, route, expected_key, options)
            except UnavailableError as error:
                if (left := deadline - time.monotonic()) <= 0:
                    raise
                if pause == FIRST_PAUSE:
                    logger.warning("%s Trying for another %.0f s.", error, left)
            time.sleep(min(pause, left))
            pause = min(pause * 2, LONGEST_PAUSE)

    def _call_once(self, method: str, route: str, expected_key: str, options: Json) -> Json:
        try:
            response = requests.request(
                method,
                f"{self.url}/api/v1/{route}",
                headers={"Content-Type": "application/json"},
                auth=self._sign,
                timeout=min(REQUEST_SECONDS, max(self._outage_timeout, 10)),
                verify=self._ca_file or True,
                allow_redirects=False,
                **options,
            )
        except requests.RequestException as error:
            raise UnavailableError(f"Hopwatch at {self.url} cannot be reached: {_root_of(error)}.") from None
        status, answer = response.status_code, _json_of(response)
        if status < 300 and expected_key in answer:
            return answer
        if response.is_redirect:
            raise RefusedError(f"{self.url} redirects. Put Hopwatch's final address in the connection.")
        # A 4xx without Hopwatch's `detail` is a proxy's, and some say 404 while their backend restarts.
        if 400 <= status < 500 and status not in (408, 429) and "detail" in answer:
            raise RefusedError(f"Hopwatch answered {status}: {answer['detail']}")
        reason = answer.get("detail", "That is not an answer of Hopwatch's.")
        raise UnavailableError(f"{self.url} answered {status}. {reason}")

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Given as `auth`, or an entry in .netrc would replace the token."""
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def _json_of(response: requests.Response) -> Json:
    try:
        answer = response.json()
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}


def _as_text(value: Any) -> str:
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def _root_of(error: BaseException) -> BaseException:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error
