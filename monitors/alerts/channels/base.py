"""What a channel is, and the HTTP that most of them share."""

import logging
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import Any, ClassVar
from urllib.parse import parse_qs, urlsplit

import httpx
import msgspec

from lineage.text import shorten
from monitors.alerts.deadlines import watch
from monitors.alerts.messages import Message

DEADLINE = timedelta(seconds=15)
# For each of a host's addresses, so that a dead one leaves time for the next.
SECONDS_TO_CONNECT = 4
LONGEST_PAUSE = timedelta(hours=1)
# Many receivers refuse a body of 100 KB.
MOST_BYTES = 95_000

# It logs addresses, which hold secrets.
logging.getLogger("httpx").setLevel(logging.WARNING)


@dataclass(frozen=True)
class Destination:
    address: str
    key: str | None


class DeliveryError(Exception):
    """Its text never holds the address, which may be a secret."""

    def __init__(
        self,
        reason: str,
        *,
        permanent: bool = False,
        retry_after: timedelta | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(reason)
        self.permanent, self.retry_after, self.status = permanent, retry_after, status


class Channel:
    # A route that names no `type` has this channel if its address has one of these. A host may hold a *.
    schemes: ClassVar[tuple[str, ...]] = ()
    hosts: ClassVar[tuple[str, ...]] = ()
    # A pager keeps its own state per incident, and does its own reminding.
    is_pager: ClassVar[bool] = False
    # The least time between two messages.
    pace: ClassVar[timedelta] = timedelta()
    # For the whole of one `send`.
    deadline: ClassVar[timedelta] = DEADLINE

    def check(self, destination: Destination) -> None:
        """Raises ValueError if the route could never work."""
        web_address(destination.address)

    def identity(self, destination: Destination) -> str:
        """What tells two routes to one address apart."""
        return (destination.key or "") if self.is_pager else ""

    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        """Raises DeliveryError if the message was not taken."""
        raise NotImplementedError


def web_address(text: str) -> str:
    try:
        parts = urlsplit(text)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError("must be an address that starts with https:// or http://")
    return text


def region_of(destination: Destination) -> str:
    region = parse_qs(urlsplit(destination.address).query).get("region", ["us"])[0].lower()
    if region not in ("us", "eu"):
        raise ValueError("`region` must be us or eu")
    return region


def request(
    method: str,
    url: str,
    body: object,
    headers: Mapping[str, str] | None = None,
    *,
    hopeless: tuple[int, ...] = (400,),
    read: int = 0,
) -> bytes:
    """Returns the first `read` bytes of the answer. Its time limit is that of the `within` around it.

    Only the `hopeless` statuses end the retries: a wrong key or a missing receiver may be put right.
    """
    content = body if isinstance(body, bytes) or body is None else msgspec.json.encode(body)
    usual = {"Content-Type": "application/json", "User-Agent": "hopwatch", "Accept-Encoding": "identity"}
    try:
        with (
            httpx.Client(
                headers=usual, timeout=httpx.Timeout(None, connect=SECONDS_TO_CONNECT), verify=_authorities()
            ) as client,
            client.stream(
                method, url, content=content, headers=headers, extensions={"trace": _trace}
            ) as reply,
        ):
            if not reply.is_success:
                raise _refusal(reply, hopeless)
            return _start_of(reply, read) if read else b""
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        is_plain = isinstance(error, httpx.NetworkError | httpx.TimeoutException)
        raise DeliveryError(
            f"{type(error).__name__}: {error}" if is_plain else type(error).__name__
        ) from None


def _trace(step: str, details: Mapping[str, Any]) -> None:
    if step.endswith(".connect_tcp.complete"):
        watch(details["return_value"].get_extra_info("socket"))


def _start_of(reply: httpx.Response, size: int) -> bytes:
    """The status has said that the message was taken, so a body that breaks off is no failure."""
    with suppress(httpx.HTTPError):
        return next(reply.iter_raw(size), b"")
    return b""


def _refusal(reply: httpx.Response, hopeless: tuple[int, ...]) -> DeliveryError:
    pause, status = reply.headers.get("Retry-After", ""), reply.status_code
    return DeliveryError(
        f"it answered {status} {shorten(reply.reason_phrase, 100)}",
        permanent=status in hopeless,
        retry_after=min(timedelta(seconds=int(pause[:6])), LONGEST_PAUSE) if pause.isdecimal() else None,
        status=status,
    )


@cache
def _authorities() -> ssl.SSLContext:
    """Loading the certificates takes longer than sending most messages."""
    return httpx.create_ssl_context()
