"""Plain-text mail: smtp://user:password@host:587?from=a@example.com&to=b@example.com,c@example.com."""

import smtplib
import ssl
from collections.abc import Mapping
from datetime import datetime
from email.message import EmailMessage
from email.utils import format_datetime
from urllib.parse import unquote, urlsplit

from lineage.text import shorten
from monitors.alerts.channels.base import Channel, DeliveryError, Destination
from monitors.alerts.messages import Event, Message
from monitors.alerts.wording import defused, wording_of

TIMEOUT_SECONDS = 5
SUBJECT, BODY = 250, 100_000
EXAMPLE = "smtp://user:password@host:587?from=hopwatch@example.com&to=oncall@example.com"


class Smtp(Channel):
    schemes = ("smtp", "smtps")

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
            or not all("@" in each and each.isprintable() for each in addresses)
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
        try:
            with _connect(destination) as server:
                if parts.username:
                    server.login(unquote(parts.username), destination.key or unquote(parts.password or ""))
                if refused := server.send_message(_mail(destination, message, now)):
                    # Those who have it get it again only if the others may yet take it.
                    raise _refusal(refused, permanent=all(code >= 500 for code, _ in refused.values()))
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


def _connect(destination: Destination) -> smtplib.SMTP:
    parts, context = urlsplit(destination.address), ssl.create_default_context()
    if parts.scheme == "smtps":
        return smtplib.SMTP_SSL(
            parts.hostname or "", parts.port or 465, timeout=TIMEOUT_SECONDS, context=context
        )
    server = smtplib.SMTP(parts.hostname or "", parts.port or 25, timeout=TIMEOUT_SECONDS)
    try:
        server.ehlo()
        # With a password TLS is required, so that it never crosses the network in the clear.
        if _options(destination).get("tls") != "off" and (parts.username or server.has_extn("starttls")):
            server.starttls(context=context)
    except OSError:
        server.close()
        raise
    return server


def _mail(destination: Destination, message: Message, now: datetime) -> EmailMessage:
    words, options, mail = wording_of(message), _options(destination), EmailMessage()
    # The mail library would decode an encoded word, and it could hold a line break.
    mail["Subject"] = shorten(defused(words.first_line).replace("=?", "= ?"), SUBJECT)
    mail["Auto-Submitted"] = "auto-generated"
    mail["From"], mail["To"], mail["Date"] = options["from"], options["to"], format_datetime(now)
    thread = message.incident and f"<{message.incident.key}@hopwatch>"
    mail["Message-ID"] = thread if thread and message.event is Event.OPENED else f"<{message.id}@hopwatch>"
    if thread and message.event is not Event.OPENED:
        mail["In-Reply-To"] = mail["References"] = thread
    mail.set_content(f"{defused(words.first_line)}\n\n{words.body(BODY, inert=True)}", cte="quoted-printable")
    return mail


def _options(destination: Destination) -> dict[str, str]:
    """Not `parse_qs`, which would turn the + of oncall+data@example.com into a space."""
    options: dict[str, str] = {}
    for each in filter(None, urlsplit(destination.address).query.split("&")):
        name, _, value = each.partition("=")
        options[name] = f"{options[name]},{unquote(value)}" if name in options else unquote(value)
    return options
