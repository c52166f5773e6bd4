import asyncio
import email
import email.policy
from datetime import timedelta

import msgspec
import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from monitors.alerts.channels.smtp import Smtp
from monitors.alerts.delivery import attempt
from monitors.alerts.messages import AlertEvent, Message
from tests.monitors.alerts.story import HOSTILE, configure, fail, stuck, swollen, tell
from tests.support.events import at, run
from tests.support.ports import free_port

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


class Inbox(list):
    seconds_to_confirm, goodbye, busy, size = 0, "221 Bye", None, 0

    async def handle_QUIT(self, server, session, envelope):  # noqa: N802
        return self.goodbye

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("gone"):
            return "550 No such user"
        if address == self.busy:
            return "452 Try later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.append(
            (envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default))
        )
        self.size = len(envelope.content)
        await asyncio.sleep(self.seconds_to_confirm)
        return "250 OK"


@pytest.fixture
def serve(deployment):
    servers = []

    def create(start="smtp://", to="oncall+data@example.com", **options):
        servers.append(
            server := Controller(Inbox(), "127.0.0.1", free_port(), server_hostname="mail", **options)
        )
        server.start()
        configure(deployment, {"to": f"{start}127.0.0.1:{server.port}?from=hopwatch@example.com&to={to}"})
        return server.handler

    yield create
    for server in servers:
        server.stop()


def authenticator(server, session, envelope, mechanism, given):
    return AuthResult(success=(given.login, given.password) == (b"me", b"s3cret/"), handled=False)


def test_an_incident_is_one_thread_and_event_text_is_no_header(deployment, serve):
    inbox = serve()
    fail(deployment, job=f"lädt\r\nBcc: c@evil.test {HOSTILE}", error=HOSTILE + "x" * 100_000)
    tell(deployment, 1.1)
    deployment.send(run(1.2, f"lädt\r\nBcc: c@evil.test {HOSTILE}", [], ["raw"]))
    tell(deployment, 1.3)
    (recipients, opened), (_, resolved) = inbox
    assert (recipients, opened["Bcc"], opened.defects) == (["oncall+data@example.com"], None, [])
    assert opened["Subject"].startswith("lädt") and "\n" not in opened["Subject"]
    assert "://evil" not in opened["Subject"] + opened.get_content()
    assert resolved["In-Reply-To"] == opened["Message-ID"]


@pytest.mark.parametrize(
    ("password", "errors"), [("s3cret%2F", []), ("wrong", ["the mail server answered 535"])]
)
def test_it_logs_in_after_starttls(deployment, serve, tls, password, errors):
    options = {"require_starttls": True, "auth_required": True, "authenticator": authenticator}
    inbox = serve(f"smtp://me:{password}@", tls_context=tls, **options)
    fail(deployment)
    tell(deployment, 1.1)
    assert (len(inbox), [delivery[2] for delivery in stuck(deployment, 1.1)]) == (1 - len(errors), errors)


def test_smtps_is_tls_from_the_start(deployment, serve, tls):
    inbox = serve("smtps://", ssl_context=tls)
    fail(deployment)
    tell(deployment, 1.1)
    assert len(inbox) == 1


def test_a_password_is_not_sent_in_the_clear(deployment, serve):
    inbox = serve("smtp://me:s3cret%2F@", authenticator=authenticator, auth_require_tls=False)
    fail(deployment)
    tell(deployment, 1.1)
    assert not inbox and "STARTTLS" in stuck(deployment, 1.1)[0][2]


@pytest.mark.slow
def test_a_server_that_is_slow_to_confirm_gets_one_copy(deployment, serve):
    inbox = serve()
    inbox.seconds_to_confirm = 5.5
    fail(deployment)
    tell(deployment, 1.1)
    tell(deployment, 1.2)
    assert (len(inbox), stuck(deployment, 1.2)) == (1, [])


@pytest.mark.parametrize("is_tls", [False, True])
def test_a_server_that_never_confirms_gets_one_copy_and_then_the_resolve(
    deployment, serve, tls, monkeypatch, is_tls
):
    monkeypatch.setattr(Smtp, "deadline", timedelta(seconds=1.5))
    inbox = serve(tls_context=tls if is_tls else None)
    inbox.seconds_to_confirm = 60
    fail(deployment)
    tell(deployment, 1.1)
    inbox.seconds_to_confirm = 0
    deployment.send(run(1.2, "load", [], ["raw"]))
    tell(deployment, 1.3)
    assert [mail["Subject"].startswith("Resolved") for _, mail in inbox] == [False, True]
    ((event, state, error),) = stuck(deployment, 1.3)
    assert (event, state) == ("opened", "failed") and "may have arrived" in error


def test_a_bad_goodbye_is_no_reason_for_a_second_copy(deployment, serve):
    inbox = serve()
    inbox.goodbye = "421 Closing"
    fail(deployment)
    tell(deployment, 1.1)
    assert (len(inbox), stuck(deployment, 1.1)) == (1, [])


def test_a_busy_recipient_is_tried_again_alone(deployment, serve):
    inbox = serve(to="a@example.com,b@example.com")
    inbox.busy = "b@example.com"
    fail(deployment)
    tell(deployment, 1.1)
    tell(deployment, 1.2)
    inbox.busy = None
    tell(deployment, 1.3)
    assert [recipients for recipients, _ in inbox] == [["a@example.com"], ["b@example.com"]]
    assert stuck(deployment, 1.3) == []


def test_a_mail_stays_under_100_kb_once_encoded(deployment, serve):
    inbox = serve()
    fail(deployment)
    subject = swollen(msgspec.convert(deployment.sweep(1.1)[0], Message).incident, "😀")
    for message in (Message(AlertEvent.OPENED, subject), Message(AlertEvent.DIGEST, None, [subject] * 300)):
        assert attempt(deployment.config.alerts.routes[0], message, at(2)) is None
        assert inbox.size < 100_000
        assert " more" in inbox[-1][1].get_content()


def test_one_refused_recipient_is_visible_and_the_others_get_one_mail(deployment, serve):
    inbox = serve(to="a@example.com,gone@example.com&to=b@example.com")
    fail(deployment)
    tell(deployment, 1.1)
    tell(deployment, 1.2)
    assert [recipients for recipients, _ in inbox] == [["a@example.com", "b@example.com"]]
    assert stuck(deployment, 1.2) == [("opened", "failed", "the mail server refused gone@example.com (550)")]
