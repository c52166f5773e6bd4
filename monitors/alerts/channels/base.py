"""What a channel is, and the HTTP that most of them share."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import ClassVar
from urllib.parse import parse_qs, urlsplit

import httpx
import msgspec

from monitors.alerts.messages import Message

TIMEOUT = httpx.Timeout(5, connect=4)
LONGEST_PAUSE = timedelta(hours=1)


@dataclass(frozen=True)
class Destination:
    address: str
    key: str | None


class DeliveryError(Exception):
    """Its text never holds the address, which may be a secret."""

    def __init__(self, reason: str, *, permanent: bool = False, retry_after: timedelta | None = None) -> None:
        super().__init__(reason)
        self.permanent, self.retry_after = permanent, retry_after


class Channel:
    # A route that names no `type` has this channel if its address has one of these.
    schemes: ClassVar[tuple[str, ...]] = ()
    hosts: ClassVar[tuple[str, ...]] = ()
    # A pager keeps its own state per incident, and does its own reminding.
    is_pager: ClassVar[bool] = False
    # The least time between two messages.
    pace: ClassVar[timedelta] = timedelta()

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
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound:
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
) -> None:
    """Only the `hopeless` statuses end the retries: a wrong key or a missing receiver may be put right."""
    content = body if isinstance(body, bytes) or body is None else msgspec.json.encode(body)
    headers = {"Content-Type": "application/json", "User-Agent": "hopwatch", **(headers or {})}
    try:
        with httpx.stream(
            method, url, content=content, headers=headers, timeout=TIMEOUT, verify=_authorities()
        ) as reply:
            if not reply.is_success:
                pause = reply.headers.get("Retry-After", "")
                retry_after = (
                    min(timedelta(seconds=int(pause[:6])), LONGEST_PAUSE) if pause.isdecimal() else None
                )
                reason = f"it answered {reply.status_code} {reply.reason_phrase}"
                raise DeliveryError(reason, permanent=reply.status_code in hopeless, retry_after=retry_after)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        is_plain = isinstance(error, httpx.NetworkError | httpx.TimeoutException)
        raise DeliveryError(
            f"{type(error).__name__}: {error}" if is_plain else type(error).__name__
        ) from None


@cache
def _authorities() -> ssl.SSLContext:
    """Loading the certificates takes longer than sending most messages."""
    return httpx.create_ssl_context()
