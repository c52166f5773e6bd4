import hashlib
import hmac
import re
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest
from apprise.plugins.custom_json import NotifyJSON

from lineage.names import Name
from lineage.tracing.answers import Step
from monitors.alerts.channels import opsgenie, pagerduty
from monitors.alerts.channels.base import Destination
from monitors.alerts.channels.registry import channel_for
from monitors.alerts.delivery import attempt
from monitors.alerts.messages import Message
from monitors.alerts.trial import send_trial
from monitors.incidents.actions import act
from monitors.incidents.timeline import TimelineEntry
from tests.monitors.alerts.services import KEY, AppriseJson, Jsm, Opsgenie, PagerDuty, Service, Slack
from tests.monitors.alerts.story import HOSTILE, PAGING, SECOND, configure, fail, stuck, tell
from tests.support.events import at, run

PAGERS = [PagerDuty, Opsgenie, Jsm]
READ_BY_PEOPLE = [Slack, AppriseJson, *PAGERS]


def page(estate, service):
    configure(estate, service.route, datasets=PAGING, public_url="https://hopwatch.test")
    fail(estate)
    estate.send(run(1.05, "build", ["raw"], ["mart"]))
    tell(estate, 1.1)


@pytest.mark.parametrize("kind", READ_BY_PEOPLE)
def test_a_page_says_who_is_harmed_then_why_and_what_to_do(estate, start, kind):
    page(estate, service := start(kind))
    assert re.search(r"mart lineage b[^\"]* \[finance\]: partners are underpaid\. Cause: load", service.text)
    for each in ("disk full", "# run load\\n# run build", "https://wiki.test/mart", "https://hopwatch.test/"):
        assert each in service.text


@pytest.mark.parametrize("kind", READ_BY_PEOPLE)
@pytest.mark.parametrize(
    "command", ["dbt build --select " + "model " * 5000 + "last", "a && " * 90 + "last"], ids=len
)
def test_a_huge_incident_is_shortened_with_a_count_of_the_rest(estate, start, kind, command):
    service = start(kind)
    configure(estate, service.route, public_url="https://hopwatch.test")
    fail(estate, job="j" * 900, error="<&>é" * 50_000)
    opened = msgspec.convert(estate.sweep(1.1)[0], Message)
    tables = [Name("n", f"{'t' * 200}{n}") for n in range(500)]
    huge = replace(opened.incident, datasets=tables, rerun=[Step(tables[0], command)] * 20)
    assert attempt(estate.config.alerts.routes[0], replace(opened, incident=huge), at(2)) is None
    for each in ("and 485 more", "hopwatch incident show 1", "https://hopwatch.test/"):
        assert each in service.text
    assert "dbt build" not in service.text


def test_a_failure_above_500_tables_reaches_slack(estate, start):
    configure(estate, (slack := start(Slack)).route)
    fail(estate, error="&" * 100_000)
    estate.send(run(1.05, "build", ["raw"], [f"mart{n}" for n in range(499)]))
    tell(estate, 1.1)
    assert "and 497 more" in slack.taken[0]["text"]


@pytest.mark.parametrize("kind", READ_BY_PEOPLE)
def test_event_text_is_no_mention_and_no_link(estate, start, kind):
    configure(estate, (service := start(kind)).route)
    fail(estate, table=HOSTILE, error=HOSTILE)
    tell(estate, 1.1)
    assert "evil" in service.text
    assert not re.findall(r"<!|<@|@here|@everyone|://evil|\]\(|WWW\.|mailto:a", service.text)


def test_slack_is_left_alone_for_as_long_as_it_asks(estate, start):
    configure(estate, (slack := start(Slack)).route)
    slack.refusals = [(429, {"Retry-After": "30"})]
    fail(estate)
    fail(estate, job="other", table="t")
    for seconds in (0, 5, 29):
        tell(estate, 1.1 + seconds * SECOND)
    assert len(slack.requests) == 1
    tell(estate, 1.1 + 31 * SECOND)
    assert len(slack.taken) == 2


@pytest.mark.parametrize("kind", PAGERS)
def test_a_pager_has_one_alert_from_trigger_to_resolve(estate, start, kind):
    page(estate, pager := start(kind))
    tell(estate, 1.7)
    assert len(pager.requests) == 1
    act(estate.store, estate.config, 1, TimelineEntry(at(1.8), "acknowledge"))
    tell(estate, 1.8)
    assert list(pager.alerts.values()) == [{"pages": True, "acknowledged": True}]
    estate.send(run(1.9, "load", [], ["raw"]), run(1.95, "build", ["raw"], ["mart"]))
    tell(estate, 2)
    assert (pager.alerts, stuck(estate, 3)) == ({}, [])


@pytest.mark.parametrize("kind", PAGERS)
def test_a_warning_that_grows_into_a_page_rings(estate, start, kind):
    configure(estate, (pager := start(kind)).route, datasets=PAGING)
    fail(estate)
    tell(estate, 1.1)
    assert list(pager.alerts.values()) == [{"pages": False}]
    estate.send(run(1.2, "build", ["raw"], ["mart"]))
    tell(estate, 1.3)
    assert list(pager.alerts.values()) == [{"pages": True}]
    estate.send(run(1.4, "load", [], ["raw"]), run(1.5, "build", ["raw"], ["mart"]))
    tell(estate, 1.6)
    assert pager.alerts == {}


@pytest.mark.parametrize("kind", PAGERS)
def test_good_news_does_not_page_someone_who_closed_the_alert(estate, start, kind):
    page(estate, pager := start(kind))
    pager.alerts.clear()
    estate.send(run(1.2, "load", [], ["raw"]))
    tell(estate, 1.3)
    assert (pager.alerts, stuck(estate, 3)) == ({}, [])


@pytest.mark.parametrize(("status", "tries"), [(400, 1), (429, 2), (503, 2)])
def test_pagerduty_is_tried_again_unless_it_calls_the_event_malformed(estate, start, status, tries):
    pager = start(PagerDuty)
    pager.refusals = [(status, {})]
    page(estate, pager)
    tell(estate, 1.2)
    assert len(pager.requests) == tries
    assert stuck(estate, 1.2) == [("opened", "failed", "it answered 400 Bad Request")] * (status == 400)


def test_a_webhook_can_verify_the_signature(estate, start):
    page(estate, hook := start())
    headers, body = hook.requests[0].headers, hook.requests[0].raw
    assert int(headers["X-Hopwatch-Timestamp"]) == at(1.1).timestamp()
    signed = headers["X-Hopwatch-Timestamp"].encode() + b"." + body
    assert (
        headers["X-Hopwatch-Signature"] == "sha256=" + hmac.digest(KEY.encode(), signed, hashlib.sha256).hex()
    )


@pytest.mark.parametrize(("title", "body"), [(250, 400), (0, 160)])
def test_apprise_keeps_to_the_limits_of_its_service(estate, start, monkeypatch, title, body):
    monkeypatch.setattr(NotifyJSON, "title_maxlen", title)
    monkeypatch.setattr(NotifyJSON, "body_maxlen", body)
    configure(estate, (service := start(AppriseJson)).route)
    fail(estate, error="x" * 5000)
    tell(estate, 1.1)
    assert "load failed" in service.text
    assert len(service.taken[0]["message"]) <= body


@pytest.mark.parametrize("kind", [Service, *READ_BY_PEOPLE])
def test_a_failure_is_visible_and_tells_no_secret(estate, start, kind, caplog):
    service = start(kind)
    service.refusals = [(403, {})]
    page(estate, service)
    assert [each[:2] for each in stuck(estate, 1.1)] == [("opened", "pending")]
    assert "Could not tell" in caplog.text
    assert "s3cret" not in caplog.text + repr(estate.config)
    with estate.store.read() as connection:
        file = Path(connection.engine.url.database)
    assert not any(b"s3cret" in each.read_bytes() for each in file.parent.glob(f"{file.name}*"))


@pytest.mark.parametrize("kind", PAGERS)
def test_a_trial_pages_and_is_resolved(estate, start, kind):
    pager = start(kind)
    configure(estate, pager.route | {"key": f"{KEY}\n"})
    assert send_trial(estate.config.alerts.routes, None, at(1)).results[0].error is None
    assert re.search("critical|P1", pager.text)
    assert "consumer" not in pager.text
    assert pager.alerts == {}


@pytest.mark.parametrize(
    ("address", "key", "endpoint"),
    [
        ("pagerduty://K", None, "events.pagerduty.com/v2/enqueue"),
        ("pagerduty://K?region=eu", None, "events.eu.pagerduty.com/v2/enqueue"),
        ("https://events.pagerduty.com", "K", "events.pagerduty.com/v2/enqueue"),
        ("https://events.pagerduty.com/integration/K/enqueue", None, "events.pagerduty.com/v2/enqueue"),
        ("opsgenie://K", None, "api.opsgenie.com/v2/alerts"),
        ("opsgenie://K?region=eu", None, "api.eu.opsgenie.com/v2/alerts"),
        ("https://api.eu.opsgenie.com/v2/", "K", "api.eu.opsgenie.com/v2/alerts"),
        ("jsm://K", None, "api.atlassian.com/jsm/ops/integration/v2/alerts"),
        ("https://api.atlassian.com", "K", "api.atlassian.com/jsm/ops/integration/v2/alerts"),
    ],
)
def test_an_address_implies_its_endpoint(address, key, endpoint):
    module = {"pagerduty": pagerduty, "opsgenie": opsgenie, "jsm": opsgenie}[channel_for(address)]
    assert module._endpoint_and_key(Destination(address, key)) == (f"https://{endpoint}", "K")
