import re
from dataclasses import replace

import msgspec
import pytest

from lineage.attempts import Step
from lineage.names import Name
from monitors.alerts.delivery import attempt
from monitors.alerts.messages import AlertEvent, Message
from monitors.alerts.routes import AlertRoute
from tests.monitors.alerts.services import (
    AppriseJson,
    Jsm,
    Opsgenie,
    PagerDuty,
    Service,
    Slack,
    SlackWorkflow,
    Teams,
)
from tests.monitors.alerts.story import configure, fail, swollen
from tests.support.events import at

CHATS = [Slack, SlackWorkflow, Teams, AppriseJson]
LETTERS = ["a", "😀", "&", '"\x01']


@pytest.fixture
def subject(deployment, start):
    configure(deployment, start().route, public_url="https://hopwatch.test")
    fail(deployment)
    return msgspec.convert(deployment.sweep(1.1)[0], Message).incident


def sent(service, message):
    assert attempt(AlertRoute(**service.route), message, at(2)) is None
    (request,) = service.requests
    assert len(request.raw) < 100_000
    return request.body


@pytest.mark.parametrize(
    ("kind", "letter"),
    [*((kind, letter) for kind in (Slack, SlackWorkflow, Teams) for letter in LETTERS)]
    + [(kind, "😀") for kind in (AppriseJson, PagerDuty, Opsgenie, Jsm)],
)
def test_people_get_a_count_of_the_rest_whatever_is_large(subject, start, kind, letter):
    sent(service := start(kind), Message(AlertEvent.OPENED, swollen(subject, letter)))
    assert re.search(r"Affected: [^:]* and (28[5-9]|29\d) more", service.text)
    for words in ("more characters", "hopwatch incident show 1", "https://hopwatch.test/incidents/1"):
        assert words in service.text


@pytest.mark.parametrize("letter", LETTERS)
def test_a_webhook_keeps_its_keys_and_counts_what_is_left_out(subject, start, letter):
    whole = swollen(subject, letter)
    body = sent(start(), Message(AlertEvent.OPENED, whole))
    msgspec.convert(body, Message)
    incident, omitted = body["incident"], body["incident"]["omitted"]
    assert incident.keys() == {*msgspec.to_builtins(subject), "omitted"} - {"headline"}
    for name in ("datasets", "slos", "owners", "rerun"):
        assert len(incident[name]) + omitted[name] == 300
    assert len(incident["cause"]["path"]) + omitted["cause.path"] == 300
    assert len(incident["cause"]["message"]) - 1 + omitted["cause.message"] == len(whole.cause.message)
    assert (incident["key"], incident["url"]) == (subject.key, subject.url)


def test_a_webhook_gets_all_of_a_message_that_fits(subject, start):
    wide = replace(subject, headline=None, datasets=[Name("n", f"t{number}") for number in range(2000)])
    message = Message(AlertEvent.OPENED, wide)
    body = sent(start(), message)
    assert (msgspec.convert(body, Message), body["omitted"], body["incident"]["omitted"]) == (message, {}, {})


def test_a_webhook_gets_no_part_of_a_command_or_link_and_no_plan_with_a_hole(subject, start):
    steps = [Step(Name("n", "j"), command) for command in ("first", "x" * 200_000, "third")]
    long = replace(subject, rerun=steps, runbook="https://wiki.test/" + "x" * 200_000)
    incident = sent(start(), Message(AlertEvent.OPENED, long))["incident"]
    assert [step["command"] for step in incident["rerun"]] == ["first"]
    assert (incident["runbook"], incident["omitted"]) == (None, {"rerun": 2, "runbook": 200_018})


def digest(subject):
    return Message(
        AlertEvent.DIGEST,
        None,
        [
            replace(subject, id=number, key=f"k{number}", title="Resolved: " * (number < 500) + "😀" * 400)
            for number in range(1, 1001)
        ],
    )


@pytest.mark.parametrize("kind", CHATS)
def test_a_long_digest_counts_the_rest(subject, start, kind):
    sent(service := start(kind), digest(subject))
    shown = len(re.findall(r"5\d\d: 😀", service.text))
    assert shown and f"and {1000 - shown} more" in service.text


def test_a_webhooks_long_digest_keeps_the_open_incidents(subject, start):
    body = sent(start(Service), digest(subject))
    assert len(body["incidents"]) + body["omitted"]["incidents"] == 1000
    assert body["incidents"][0]["id"] == 500


def test_one_wide_incident_does_not_push_the_others_out_of_a_digest(subject, start):
    body = sent(
        start(), Message(AlertEvent.DIGEST, None, [swollen(subject, "a"), replace(subject, key="other")])
    )
    assert [bool(incident["omitted"]) for incident in body["incidents"]] == [True, False]
