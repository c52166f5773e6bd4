"""Plain-text mail: smtp://user:password@host:587?from=a@example.com&to=b@example.com,c@example.com."""

import io
import smtplib
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timedelta
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime
from typing import Any
from urllib.parse import unquote, urlsplit

from lineage.text import shorten
from monitors.alerts.channels.base import MOST_BYTES, SECONDS_TO_CONNECT, Channel, DeliveryError, Destination
from monitors.alerts.deadlines import DeadlineError, is_overdue, watch
from monitors.alerts.messages import AlertEvent, Message
from monitors.alerts.wording import Wording, defused, fitted

SECONDS_TO_QUIT = 1
MOST_REPLY_LINES = 1000
SUBJECT, BODY = 250, 100_000
EXAMPLE = "smtp://user:password@host:587?from=hopwatch@example.com&to=oncall@example.com"


class Smtp(Channel):
    schemes = ("smtp", "smtps")
    # Servers pause on purpose before they greet, and scan a mail before they confirm it.
    deadline = timedelta(seconds=45)

    def __init__(self) -> None:
        # By message, who still lacks it when others have it. A restart costs the others one more copy.
        self._owed: dict[str, list[str]] = {}

    def check(self, destination: Destination) -> None:
        parts, options = urlsplit(destination.address), _options(destination)
        try:
            has_host = parts.scheme in self.schemes and parts.hostname and parts.port != 0
        except ValueError:
            # Its text would quote a part of the password.
            has_host = False
        addresses = [options.get("from", ""), *options.get("to", "").split(",")]
        if (
            not has_host
            or parts.path.strip("/")
            or not all("@" in address and address.isprintable() for address in addresses)
        ):
            raise ValueError(
                f"a mail route needs a host, `from` and `to`, as in {EXAMPLE}; "
                "put a password with punctuation in `key`"
            )
        if options.keys() - {"from", "to", "tls"} or options.get("tls", "off") != "off":
            raise ValueError("a mail address takes only `from`, `to` and `tls=off`")
        if not (unquote(parts.netloc) + (destination.key or "")).isascii():
            raise ValueError("a mail server's name, user and password must be ASCII")

    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        parts = urlsplit(destination.address)
        words = fitted(
            message,
            lambda words: len(_mail(destination, message, words, now).as_bytes(policy=SMTP)) <= MOST_BYTES,
        )
        try:
            with _connect(destination) as server:
                if parts.username:
                    server.login(unquote(parts.username), destination.key or unquote(parts.password or ""))
                mail = _mail(destination, message, words, now)
                if refused := server.send_message(mail, to_addrs=self._owed.get(message.id)):
                    if not (permanent := all(code >= 500 for code, _ in refused.values())):
                        self._owed[message.id] = list(refused)
                    raise _refusal(refused, permanent=permanent)
                self._owed.pop(message.id, None)
        except smtplib.SMTPRecipientsRefused as error:
            raise _refusal(error.recipients, permanent=False) from None
        except smtplib.SMTPResponseException as error:
            is_refused = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
            raise DeliveryError(f"the mail server answered {error.smtp_code}", permanent=is_refused) from None
        except OSError as error:
            raise DeliveryError(f"{type(error).__name__}: {error}") from None


def _refusal(recipients: Mapping[str, tuple[int, bytes]], *, permanent: bool) -> DeliveryError:
    refused = ", ".join(f"{address} ({code})" for address, (code, _) in recipients.items())
    return DeliveryError(f"the mail server refused {refused}", permanent=permanent)


class _Replies(io.BufferedReader):
    """smtplib would collect an endless reply in memory."""

    lines = 0

    def readline(self, size: int | None = -1, /) -> bytes:
        self.lines += 1
        if self.lines > MOST_REPLY_LINES:
            raise OSError("the mail server's answer does not end")
        return super().readline(size)


class _Client(smtplib.SMTP):
    _has_sent_mail = False

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        connection = socket.create_connection((host, port), SECONDS_TO_CONNECT)
        watch(connection)
        connection.settimeout(None)
        return connection

    def send(self, s: Any) -> None:
        super().send(s)
        # Commands are text, and only the mail itself is bytes.
        self._has_sent_mail = isinstance(s, bytes)

    def getreply(self) -> tuple[int, bytes]:
        replies = self.file or (self.sock and _Replies(self.sock.makefile("rb", buffering=0)))
        if isinstance(replies, _Replies):
            self.file, replies.lines = replies, 0
        code = None
        try:
            code, text = super().getreply()
            return code, text
        finally:
            if self._has_sent_mail and is_overdue() and code != 250:
                # A server that has the whole mail usually delivers it, so each retry would be one more copy.
                raise DeadlineError(
                    "the mail server took the whole mail but did not confirm it in time; "
                    "it may have arrived, so it is not sent again",
                    may_have_arrived=True,
                )


class _TlsClient(smtplib.SMTP_SSL, _Client):
    """In this order, TLS starts on the socket that `_Client` has opened."""


@contextmanager
def _connect(destination: Destination) -> Iterator[smtplib.SMTP]:
    parts, context = urlsplit(destination.address), ssl.create_default_context()
    host, is_tls = parts.hostname or "", parts.scheme == "smtps"
    server = (
        _TlsClient(host, parts.port or 465, context=context) if is_tls else _Client(host, parts.port or 25)
    )
    with closing(server):
        server.ehlo()
        # With a password TLS is required, so that it never crosses the network in the clear.
        wants_tls = _options(destination).get("tls") != "off" and (
            parts.username or server.has_extn("starttls")
        )
        if wants_tls and not is_tls:
            server.starttls(context=context)
        yield server
        # The mail is delivered, however the goodbye goes.
        with suppress(OSError):
            if server.sock:
                server.sock.settimeout(SECONDS_TO_QUIT)
                server.quit()


def _mail(destination: Destination, message: Message, words: Wording, now: datetime) -> EmailMessage:
    options, mail = _options(destination), EmailMessage()
    # The mail library would decode an encoded word, and it could hold a line break.
    mail["Subject"] = shorten(defused(words.first_line).replace("=?", "= ?"), SUBJECT)
    mail["Auto-Submitted"] = "auto-generated"
    mail["From"], mail["To"], mail["Date"] = options["from"], options["to"], format_datetime(now)
    thread = message.incident and f"<{message.incident.key}@hopwatch>"
    mail["Message-ID"] = (
        thread if thread and message.event is AlertEvent.OPENED else f"<{message.id}@hopwatch>"
    )
    if thread and message.event is not AlertEvent.OPENED:
        mail["In-Reply-To"] = mail["References"] = thread
    mail.set_content(f"{defused(words.first_line)}\n\n{words.body(BODY, inert=True)}", cte="quoted-printable")
    return mail


def _options(destination: Destination) -> dict[str, str]:
    """Not `parse_qs`, which would turn the + of oncall+data@example.com into a space."""
    options: dict[str, str] = {}
    for address in filter(None, urlsplit(destination.address).query.split("&")):
        name, _, value = address.partition("=")
        options[name] = f"{options[name]},{unquote(value)}" if name in options else unquote(value)
    return options
