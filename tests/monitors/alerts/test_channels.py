import hashlib
import hmac
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from apprise.plugins.custom_json import NotifyJSON

from lineage.attempts import Step
from lineage.names import Name
from monitors.alerts.channels import opsgenie, pagerduty
from monitors.alerts.channels.base import Destination
from monitors.alerts.channels.registry import CHANNELS, channel_for
from monitors.alerts.delivery import attempt, deliver, send_test_alerts
from monitors.alerts.messages import AlertEvent, Message
from monitors.alerts.outbox import deliveries_of, dispatch
from monitors.incidents.actions import act
from monitors.incidents.notifications import alert_of
from monitors.incidents.records import TimelineEntry, open_incidents
from tests.monitors.alerts.services import (
    KEY,
    AppriseJson,
    Jsm,
    Opsgenie,
    PagerDuty,
    Service,
    Slack,
    SlackWorkflow,
    Teams,
)
from tests.monitors.alerts.story import HOSTILE, PAGING, SECOND, configure, fail, stuck, tell
from tests.support.events import at, run

PAGERS = [PagerDuty, Opsgenie, Jsm]
READ_BY_PEOPLE = [Slack, SlackWorkflow, Teams, AppriseJson, *PAGERS]
PACES = {name: channel.pace for name, channel in CHANNELS.items()}


def page(deployment, service):
    configure(deployment, service.route, datasets=PAGING, public_url="https://hopwatch.test")
    fail(deployment)
    deployment.send(run(1.05, "build", ["raw"], ["mart"]))
    tell(deployment, 1.1)


@pytest.mark.parametrize("kind", READ_BY_PEOPLE)
def test_a_page_says_who_is_harmed_then_why_and_what_to_do(deployment, start, kind):
    page(deployment, service := start(kind))
    assert re.search(r"mart lineage b[^\"]* \[finance\]: partners are underpaid\. Cause: load", service.text)
    for text in ("disk full", "https://wiki.test/mart", "https://hopwatch.test/"):
        assert text in service.text
    assert re.search("# run load.*# run build", service.text)


@pytest.mark.parametrize("kind", READ_BY_PEOPLE)
@pytest.mark.parametrize(
    "command",
    ["dbt build --select " + " ".join(f"m{n}" for n in range(5000)), "a && " * 90 + "last"],
    ids=len,
)
def test_a_huge_incident_is_shortened_with_a_count_of_the_rest(deployment, start, kind, command):
    service = start(kind)
    configure(deployment, service.route, public_url="https://hopwatch.test")
    fail(deployment, job="j" * 900, error="<&>é" * 50_000)
    opened = msgspec.convert(deployment.sweep(1.1)[0], Message)
    tables = [Name("n", f"{'t' * 200}{n}") for n in range(500)]
    huge = replace(opened.incident, datasets=tables, rerun=[Step(tables[0], command)] * 20)
    assert attempt(deployment.config.alerts.routes[0], replace(opened, incident=huge), at(2)) is None
    for text in ("hopwatch incident show 1", "https://hopwatch.test/"):
        assert text in service.text
    assert f"and {500 - service.text.count('t' * 119 + '…')} more" in service.text
    assert "dbt build" not in service.text


def test_a_failure_above_500_tables_reaches_slack(deployment, start):
    configure(deployment, (slack := start(Slack)).route)
    fail(deployment, error="&" * 100_000)
    deployment.send(run(1.05, "build", ["raw"], [f"mart{n}" for n in range(499)]))
    tell(deployment, 1.1)
    assert "and 497 more" in slack.taken[0]["text"]


@pytest.mark.parametrize("kind", READ_BY_PEOPLE)
def test_event_text_is_no_mention_and_no_link(deployment, start, kind):
    configure(deployment, (service := start(kind)).route)
    fail(deployment, table=HOSTILE, error=HOSTILE)
    tell(deployment, 1.1)
    assert "evil" in service.text
    assert not re.findall(r"<!|<@|@here|@everyone|://evil|\]\(|WWW\.|mailto:a", service.text)


def test_slack_is_left_alone_for_as_long_as_it_asks(deployment, start):
    configure(deployment, (slack := start(Slack)).route)
    slack.refusals = [(429, {"Retry-After": "30"})]
    fail(deployment)
    fail(deployment, job="other", table="t")
    for seconds in (0, 5, 29):
        tell(deployment, 1.1 + seconds * SECOND)
    assert len(slack.requests) == 1
    tell(deployment, 1.1 + 31 * SECOND)
    assert len(slack.taken) == 2


@pytest.mark.parametrize("kind", PAGERS)
def test_a_pager_has_one_alert_from_trigger_to_resolve(deployment, start, kind):
    page(deployment, pager := start(kind))
    tell(deployment, 1.7)
    assert len(pager.requests) == 1
    act(deployment.store, deployment.config, 1, TimelineEntry(at(1.8), "acknowledge"))
    tell(deployment, 1.8)
    assert list(pager.alerts.values()) == [{"pages": True, "acknowledged": True}]
    deployment.send(run(1.9, "load", [], ["raw"]), run(1.95, "build", ["raw"], ["mart"]))
    tell(deployment, 2)
    assert (pager.alerts, stuck(deployment, 3)) == ({}, [])


@pytest.mark.parametrize("kind", PAGERS)
def test_a_warning_that_grows_into_a_page_rings(deployment, start, kind):
    configure(deployment, (pager := start(kind)).route, datasets=PAGING)
    fail(deployment)
    tell(deployment, 1.1)
    assert list(pager.alerts.values()) == [{"pages": False}]
    deployment.send(run(1.2, "build", ["raw"], ["mart"]))
    tell(deployment, 1.3)
    assert list(pager.alerts.values()) == [{"pages": True}]
    deployment.send(run(1.4, "load", [], ["raw"]), run(1.5, "build", ["raw"], ["mart"]))
    tell(deployment, 1.6)
    assert pager.alerts == {}


@pytest.mark.parametrize("kind", PAGERS)
def test_good_news_does_not_page_someone_who_closed_the_alert(deployment, start, kind):
    page(deployment, pager := start(kind))
    pager.alerts.clear()
    deployment.send(run(1.2, "load", [], ["raw"]))
    tell(deployment, 1.3)
    assert (pager.alerts, stuck(deployment, 3)) == ({}, [])


@pytest.mark.parametrize(("status", "tries"), [(400, 1), (429, 2), (503, 2)])
def test_pagerduty_is_tried_again_unless_it_calls_the_event_malformed(deployment, start, status, tries):
    pager = start(PagerDuty)
    pager.refusals = [(status, {})]
    page(deployment, pager)
    tell(deployment, 1.2)
    assert len(pager.requests) == tries
    assert stuck(deployment, 1.2) == [("opened", "failed", "it answered 400 Bad Request")] * (status == 400)


def refuse_an_update(deployment, pager):
    page(deployment, pager)
    pager.refusals = [(503, {})]
    with deployment.store.write() as connection:
        (incident,) = open_incidents(connection).values()
        dispatch(connection, deployment.config.alerts.routes, alert_of(incident), AlertEvent.UPDATED, at(1.2))
    deliver(deployment.store, deployment.config.alerts.routes[0], lambda: at(1.2))
    assert [delivery[:2] for delivery in stuck(deployment, 1.2)] == [("updated", "pending")]
    return incident


@pytest.mark.parametrize("kind", PAGERS)
def test_an_acknowledgement_and_a_resolve_overtake_a_waiting_update(deployment, start, kind):
    incident = refuse_an_update(deployment, pager := start(kind))
    (route,) = routes = deployment.config.alerts.routes
    for event, alerts in (
        (AlertEvent.ACKNOWLEDGED, [{"pages": True, "acknowledged": True}]),
        (AlertEvent.RESOLVED, []),
    ):
        with deployment.store.write() as connection:
            dispatch(connection, routes, alert_of(incident), event, at(1.2))
        deliver(deployment.store, route, lambda: at(1.2))
        assert list(pager.alerts.values()) == alerts
    deliver(deployment.store, route, lambda: at(2))
    assert (len(pager.requests), stuck(deployment, 2)) == (4, [])
    with deployment.store.read() as connection:
        states = [delivery.state for delivery in deliveries_of(connection, 1)]
    assert states == ["sent", "superseded", "sent", "sent"]


def test_a_chat_hears_an_update_before_the_resolve(deployment, start):
    incident = refuse_an_update(deployment, slack := start(Slack))
    with deployment.store.write() as connection:
        dispatch(
            connection, deployment.config.alerts.routes, alert_of(incident), AlertEvent.RESOLVED, at(1.2)
        )
    deliver(deployment.store, deployment.config.alerts.routes[0], lambda: at(2))
    assert [body["text"].split(":")[0] for body in slack.taken[1:]] == ["Update", "Resolved"]


@pytest.mark.parametrize("channel", ["jsm", "opsgenie"])
def test_jira_service_management_gets_an_update_as_a_note(deployment, start, channel):
    jsm = start(Jsm)
    jsm.route["type"] = channel
    page(deployment, jsm)
    deployment.send(run(1.2, "load", [], ["raw"]))
    tell(deployment, 1.3)
    assert jsm.taken[1]["note"].startswith("Update: ")


@pytest.mark.parametrize(("kind", "count"), [(Slack, 3), (Teams, 6)])
def test_a_backlog_keeps_to_the_rate_limit(deployment, start, monkeypatch, kind, count):
    service = start(kind)
    service.now = 0
    monkeypatch.setattr(type(CHANNELS[kind.type]), "pace", PACES[kind.type])
    clock = SimpleNamespace(sleep=lambda seconds: setattr(service, "now", service.now + seconds))
    monkeypatch.setattr("monitors.alerts.delivery.time", clock)
    configure(deployment, service.route)
    for number in range(count):
        fail(deployment, job=f"load{number}", table=f"raw{number}")
    tell(deployment, 1.1)
    assert len(service.taken) == count


def test_a_burst_past_a_slack_workflows_limit_is_delivered_after_the_pause(deployment, start):
    configure(deployment, (workflow := start(SlackWorkflow)).route)
    for number in range(12):
        fail(deployment, job=f"load{number}", table=f"raw{number}")
    for seconds, taken in ((0, 10), (20, 10), (61, 12)):
        workflow.now = seconds
        tell(deployment, 1.1 + workflow.now * SECOND)
        assert len(workflow.taken) == taken
    assert len(workflow.requests) == 13


@pytest.mark.parametrize("kind", [Slack, Teams, PagerDuty])
def test_the_pace_allows_no_more_than_any_rate_limit(kind):
    assert all(PACES[kind.type].total_seconds() * most >= span for most, span in kind.rates)


def test_a_teams_card_has_link_buttons_and_no_markdown(deployment, start):
    page(deployment, teams := start(Teams))
    card = teams.taken[0]["attachments"][0]["content"]
    assert {block["type"] for block in card["body"]} == {"RichTextBlock"}
    assert [(action["title"], action["url"]) for action in card["actions"]] == [
        ("Incident 1", "https://hopwatch.test/incidents/1"),
        ("Runbook", "https://wiki.test/mart"),
    ]


def test_a_refusal_that_teams_reports_as_a_success_is_tried_again(deployment, start):
    teams = start(Teams)
    teams.refusals, teams.reply = [(200, {})], b"Microsoft Teams endpoint returned HTTP error 429"
    page(deployment, teams)
    assert stuck(deployment, 1.1) == [("opened", "pending", "it answered 429")]


@pytest.mark.parametrize(
    ("address", "channel"),
    [
        ("https://a.1b.environment.api.powerplatform.com:443/powerautomate/automations/direct/x", "teams"),
        ("https://prod-1.westus.logic.azure.com/workflows/1/triggers/manual/paths/invoke", "teams"),
        ("https://acme.webhook.office.com/webhookb2/1", "teams"),
        ("https://acme.webhook.office.com.example.com/", "webhook"),
        ("https://hooks.slack.com/triggers/T1/1/x", "slack"),
    ],
)
def test_an_address_implies_its_channel(address, channel):
    assert channel_for(address) == channel


def test_a_webhook_can_verify_the_signature(deployment, start):
    page(deployment, hook := start())
    headers, body = hook.requests[0].headers, hook.requests[0].raw
    assert int(headers["X-Hopwatch-Timestamp"]) == at(1.1).timestamp()
    signed = headers["X-Hopwatch-Timestamp"].encode() + b"." + body
    assert (
        headers["X-Hopwatch-Signature"] == "sha256=" + hmac.digest(KEY.encode(), signed, hashlib.sha256).hex()
    )


@pytest.mark.parametrize(("title", "body"), [(250, 400), (0, 160)])
def test_apprise_keeps_to_the_limits_of_its_service(deployment, start, monkeypatch, title, body):
    monkeypatch.setattr(NotifyJSON, "title_maxlen", title)
    monkeypatch.setattr(NotifyJSON, "body_maxlen", body)
    configure(deployment, (service := start(AppriseJson)).route)
    fail(deployment, error="x" * 5000)
    tell(deployment, 1.1)
    assert "load failed" in service.text
    assert len(service.taken[0]["message"]) <= body


@pytest.mark.parametrize("kind", [Service, *READ_BY_PEOPLE])
def test_a_failure_is_visible_and_tells_no_secret(deployment, start, kind, caplog):
    service = start(kind)
    service.refusals = [(403, {})]
    page(deployment, service)
    assert [delivery[:2] for delivery in stuck(deployment, 1.1)] == [("opened", "pending")]
    assert "Could not notify" in caplog.text
    assert "s3cret" not in caplog.text + repr(deployment.config)
    with deployment.store.read() as connection:
        file = Path(connection.engine.url.database)
    assert not any(b"s3cret" in path.read_bytes() for path in file.parent.glob(f"{file.name}*"))


@pytest.mark.parametrize("kind", PAGERS)
def test_a_trial_pages_and_is_resolved(deployment, start, kind):
    pager = start(kind)
    configure(deployment, pager.route | {"key": f"{KEY}\n"})
    assert send_test_alerts(deployment.config.alerts.routes, None, at(1)).results[0].error is None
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
