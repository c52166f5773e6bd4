"""The connection to one Airflow: finding its version, logging in, and paging."""

import re
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote
from uuid import uuid4

import httpx
import msgspec

from lineage.producers.event import prose
from monitors.airflow.config import AirflowConfig

Answer = TypeVar("Answer")

# Airflow cuts a larger page down to its own limit without saying so.
PAGE = 100
ANSWER_SECONDS = 30
LARGEST_ANSWER = 64 * 2**20
# Airflow 2 pages through task instances in no fixed order, so one reading may skip some.
READINGS = 3
REFUSALS = (401, 403)
AUTH_BACKEND = " Airflow 2 also needs basic_auth among its [api] auth_backends."


class AirflowError(Exception):
    """The message names the cause and the fix, and holds no secret."""

    def __init__(self, message: str, status: int | None = None, retry_after: timedelta | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @property
    def may_pass(self) -> bool:
        """Whether the same request may work later."""
        return self.status is None or self.status == 429 or self.status >= 500


class Airflow:
    def __init__(self, config: AirflowConfig, transport: httpx.BaseTransport | None = None) -> None:
        self.config, self.calls = config, 0
        # By its own clock, when it last answered.
        self.answered_at: datetime | None = None
        self._transport, self._token = transport, config.token and config.token.get_secret_value()

    @cached_property
    def version(self) -> tuple[int, ...]:
        for api in ("v2", "v1"):
            try:
                answer = self._send("GET", f"/api/{api}/version", headers=self._bearer())
            except AirflowError as error:
                if error.status != 404:
                    raise
                continue
            if release := re.match(r"(\d+)\.(\d+)", str(isinstance(answer, dict) and answer.get("version"))):
                return int(release[1]), int(release[2])
        raise AirflowError(f"{self.config.url} has no Airflow API. Give the address of Airflow's pages.", 404)

    @property
    def is_airflow_3(self) -> bool:
        return self.version >= (3,)

    def call(self, method: str, path: str, answer: type[Answer], **options: Any) -> Answer:
        had_logged_in = bool(self._token and self.config.password)
        try:
            body = self._as_user(method, path, options)
        except AirflowError as error:
            if not (had_logged_in and error.status in REFUSALS):
                raise
            # The token has expired.
            self._token = None
            body = self._as_user(method, path, options)
        return _read(body, answer, path)

    def get(self, path: str, answer: type[Answer], **query: Any) -> Answer:
        return self.call("GET", path, answer, params=msgspec.to_builtins(query))

    def post(self, path: str, answer: type[Answer], **body: Any) -> Answer:
        return self.call("POST", path, answer, json=msgspec.to_builtins(body))

    def page(
        self, path: str, key: str, item: type[Answer], offset: int, **query: Any
    ) -> tuple[list[Answer], bool]:
        """The items from that offset, and whether more follow."""
        body = self.get(path, dict[str, Any], limit=PAGE, offset=offset, **query)
        items = _read(body.get(key), list[item], path)  # type: ignore[valid-type]
        total = body.get("total_entries")
        # Airflow may stop counting at a limit, and then only an empty page is the end.
        is_exact = isinstance(total, int) and total != body.get("total_entries_limit")
        return items, bool(items) and not (is_exact and offset + len(items) >= body["total_entries"])

    def whole(self, path: str, key: str, item: type[Answer]) -> list[Answer]:
        """For the lists that have no pages."""
        return _read(self.get(path, dict[str, Any]).get(key), list[item], path)  # type: ignore[valid-type]

    def listed(self, path: str, key: str, item: type[Answer], **query: Any) -> list[Answer]:
        items: list[Answer] = []
        has_more = True
        while has_more:
            page, has_more = self.page(path, key, item, len(items), **query)
            items += page
        return items

    def searched(
        self, path: str, key: str, item: type[Answer], identity: Callable[[Answer], Hashable], **body: Any
    ) -> list[Answer]:
        """For the lists that take their filters as a body."""
        found: dict[Hashable, Answer] = {}
        for _ in range(READINGS):
            offset, total = 0, 1
            while offset < total:
                answer = self.post(path, dict[str, Any], page_offset=offset, page_limit=PAGE, **body)
                page = _read(answer.get(key), list[item], path)  # type: ignore[valid-type]
                found |= {identity(entry): entry for entry in page}
                offset += len(page)
                total = _read(answer.get("total_entries"), int, path) if page else 0
            if len(found) >= offset:
                return list(found.values())
        raise AirflowError(f"Airflow gave other items each time for the pages of {path}.")

    def accepts(self, username: str, password: str) -> bool:
        """Whether that person can log in. What Airflow gives them is dropped."""
        if not self._lets_in(username, password):
            return False
        if self._lets_in(f"hopwatch-probe-{uuid4().hex}", uuid4().hex):
            raise AirflowError(f"Airflow at {self.config.url} accepts any login, so it vouches for nobody.")
        return True

    def _lets_in(self, username: str, password: str) -> bool:
        if self.is_airflow_3:
            return self._is_allowed("POST", "/auth/token", json={"username": username, "password": password})
        return self._is_allowed("GET", "/api/v1/dags", params={"limit": 1}, auth=(username, password))

    def close(self) -> None:
        if http := vars(self).pop("_http", None):
            http.close()

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(
            headers={"Accept": "application/json", "User-Agent": "hopwatch"},
            timeout=httpx.Timeout(ANSWER_SECONDS, connect=5),
            transport=self._transport,
        )

    def _is_allowed(self, method: str, path: str, **options: Any) -> bool:
        try:
            self._send(method, path, **options)
        except AirflowError as error:
            if error.status not in (400, 422, *REFUSALS):
                raise
            return False
        return True

    def _as_user(self, method: str, path: str, options: dict[str, Any]) -> Any:
        username, password = (
            self.config.username,
            self.config.password and self.config.password.get_secret_value(),
        )
        if not self.is_airflow_3:
            login = {"auth": (username, password)} if password else {"headers": self._bearer()}
            return self._send(method, f"/api/v1{path}", **login, **options)
        if not self._token:
            granted = self._send("POST", "/auth/token", json={"username": username, "password": password})
            self._token = _read(granted, dict[str, Any], "/auth/token").get("access_token")
        return self._send(method, f"/api/v2{path}", headers=self._bearer(), **options)

    def _bearer(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._token}"} if self._token else {}

    def _send(self, method: str, path: str, **options: Any) -> Any:
        self.calls += 1
        deadline, content = time.monotonic() + ANSWER_SECONDS, bytearray()
        try:
            with self._http.stream(method, self.config.url + path, **options) as reply:
                for chunk in reply.iter_bytes():
                    content += chunk
                    if time.monotonic() > deadline or len(content) > LARGEST_ANSWER:
                        raise httpx.ReadTimeout("the answer did not end")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            why = (
                error
                if isinstance(error, httpx.NetworkError | httpx.TimeoutException)
                else type(error).__name__
            )
            raise AirflowError(f"Cannot reach Airflow at {self.config.url}: {why}.") from None
        finally:
            # Airflow 2 would take one person's session for the next one's login.
            self._http.cookies.clear()
        with suppress(ValueError):
            self.answered_at = parsedate_to_datetime(reply.headers.get("Date", ""))
        body = None
        with suppress(ValueError):
            body = msgspec.json.decode(content)
        if not reply.is_success:
            raise self._refusal(path, reply, body)
        return body

    def _refusal(self, path: str, reply: httpx.Response, body: Any) -> AirflowError:
        status, where = reply.status_code, f"Airflow at {self.config.url}"
        if status == 401 or (status == 403 and path == "/auth/token"):
            backend = AUTH_BACKEND if path.startswith("/api/v1") and self.config.password else ""
            return AirflowError(f"{where} refused the login. Correct it in the config.{backend}", status)
        if status == 403:
            return AirflowError(
                f"{where} does not allow {path}. Check the login, and its role there.", status
            )
        if reply.is_redirect:
            return AirflowError(f"{where} redirects elsewhere. Give the address that serves its API.", status)
        detail = prose(body.get("detail"), 300) if isinstance(body, dict) and path != "/auth/token" else None
        pause = reply.headers.get("Retry-After", "")
        return AirflowError(
            f"{where} answered {status} for {path}" + (f": {detail.rstrip('.')}." if detail else "."),
            status,
            timedelta(seconds=int(pause[:4])) if pause.isdecimal() else None,
        )


def dag_path(dag_id: str, run_id: str | None = None) -> str:
    """Ids stay single steps of the path, whatever they hold."""
    steps = ("dags", dag_id, *(("dagRuns", run_id) if run_id else ()))
    return "".join(f"/{quote(step, safe='')}".replace("/..", "/.%2E") for step in steps)


def _read(body: Any, answer: type[Answer], path: str) -> Answer:
    try:
        return msgspec.convert(body, answer, strict=False)
    except ValueError as error:
        raise AirflowError(f"The answer for {path} is not Airflow's: {prose(error, 200)}.") from None
