"""Plain-text mail: smtp://user:password@host:587?from=a@example.com&to=b@example.com,c@example.com."""

import smtplib
import ssl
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
    def check(self, destination: Destination) -> None:
        parts, options = urlsplit(destination.address), _options(destination)
        addresses = [options.get("from", ""), *options.get("to", "").split(",")]
        if (
            not parts.hostname
            or parts.port == 0
            or not all("@" in each and each.isprintable() for each in addresses)
        ):
            raise ValueError(f"a mail route needs a host, `from` and `to`, as in {EXAMPLE}")

    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        parts = urlsplit(destination.address)
        try:
            with _connect(destination) as server:
                if parts.username:
                    server.login(unquote(parts.username), destination.key or unquote(parts.password or ""))
                server.send_message(_mail(destination, message, now))
        except smtplib.SMTPResponseException as error:
            is_refused = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
            raise DeliveryError(f"the mail server answered {error.smtp_code}", permanent=is_refused) from None
        except OSError as error:
            raise DeliveryError(f"{type(error).__name__}: {error}") from None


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
    mail["Subject"] = shorten(words.first_line.replace("=?", "= ?"), SUBJECT)
    mail["From"], mail["To"], mail["Date"] = options["from"], options["to"], format_datetime(now)
    thread = message.incident and f"<{message.incident.key}@hopwatch>"
    mail["Message-ID"] = thread if thread and message.event is Event.OPENED else f"<{message.id}@hopwatch>"
    if thread and message.event is not Event.OPENED:
        mail["In-Reply-To"] = mail["References"] = thread
    mail.set_content(f"{defused(words.first_line)}\n\n{words.body(BODY, inert=True)}", cte="quoted-printable")
    return mail


def _options(destination: Destination) -> dict[str, str]:
    """Not `parse_qs`, which would turn the + of oncall+data@example.com into a space."""
    pairs = (each.partition("=") for each in urlsplit(destination.address).query.split("&"))
    return {name: unquote(value) for name, _, value in pairs}
