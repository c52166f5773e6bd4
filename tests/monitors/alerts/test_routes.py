from unittest.mock import Mock

import pytest

from sql.errors import InputError
from tests.monitors.alerts.services import Slack
from tests.monitors.alerts.story import PAGING, configure, fail, stuck, tell
from tests.support.deployment import ALERTS
from tests.support.events import run
from tests.support.ports import free_port

# These tests read the outbox, and send nothing to it.
(ROUTE,) = ALERTS["routes"]
MAIL = "127.0.0.1?from=a@example.com&to=b@example.com"


def events(messages):
    return [message["event"] for message in messages]


@pytest.mark.parametrize(
    ("wanted", "severity"),
    [
        ({"owner": "team:Ingest*"}, "warn"),
        ({"owner": "finance"}, None),
        ({"severity": "warn"}, "warn"),
        ({"severity": "page"}, None),
        ({"severity": "page", "escalate": True}, "page"),
        ({"dataset": ["other", "raw.*"]}, "warn"),
        ({"dataset": "marts.*"}, None),
        ({"status": "fail"}, "warn"),
        ({"status": "error"}, None),
    ],
    ids=str,
)
def test_a_route_gets_what_it_asks_for(deployment, wanted, severity):
    configure(deployment, ROUTE | wanted)
    fail(deployment, table="shop.raw.orders", job_facets={"ownership": {"owners": [{"name": "team:ingest"}]}})
    assert [message["incident"]["severity"] for message in deployment.sweep(1.1)] == [severity] * bool(
        severity
    )


@pytest.mark.parametrize(("status", "expected"), [("error", ["opened"]), ("fail", [])])
def test_what_cannot_be_measured_is_an_error(deployment, status, expected):
    warehouses = {"dwh": {"url": f"postgresql://127.0.0.1:{free_port()}/dwh"}}
    checks = [{"type": "freshness", "max_age": "1h"}]
    datasets = [{"table": "t", "warehouse": "dwh", "time_column": "at", "checks": checks}]
    configure(deployment, ROUTE | {"status": status}, warehouses=warehouses, datasets=datasets)
    for time in (1, 1.2, 1.4):
        deployment.poll(time)
        deployment.sweep(time)
    assert events(deployment.messages()) == expected


def test_a_route_hears_the_end_though_it_no_longer_matches(deployment):
    configure(deployment, ROUTE | {"severity": "warn"}, datasets=PAGING)
    fail(deployment)
    deployment.sweep(1.1)
    deployment.send(run(1.2, "build", ["raw"], ["mart"]))
    deployment.sweep(1.3)
    deployment.send(run(1.4, "load", [], ["raw"]), run(1.5, "build", ["raw"], ["mart"]))
    deployment.sweep(1.6)
    assert events(deployment.messages()) == ["opened", "updated", "resolved"]


def test_a_team_is_told_when_the_fault_spreads_to_its_table(deployment, caplog):
    configure(deployment, ROUTE | {"dataset": "mart"})
    fail(deployment)
    assert deployment.sweep(1.1) == []
    assert "matches no route" in caplog.text
    deployment.send(run(1.2, "build", ["raw"], ["mart"]))
    assert events(deployment.sweep(1.3) + deployment.sweep(1.35)) == ["opened"]
    deployment.send(run(1.4, "load", [], ["raw"]), run(1.5, "build", ["raw"], ["mart"]))
    assert events(deployment.sweep(1.6)) == ["resolved"]


def test_a_sweep_that_is_rolled_back_logs_no_incident(deployment, caplog, monkeypatch):
    configure(deployment, ROUTE | {"dataset": "mart"})
    fail(deployment)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr("monitors.sweep.publish", Mock(side_effect=OSError))
        deployment.sweep(1.1)
    assert "Incident" not in caplog.text
    deployment.sweep(1.2)
    assert caplog.text.count("Incident 1 opened") == caplog.text.count("matches no route") == 1


def test_a_new_route_hears_of_what_is_open(deployment):
    configure(deployment)
    fail(deployment)
    deployment.sweep(1.1)
    configure(deployment, ROUTE, ROUTE | {"dataset": "raw"})
    assert events(deployment.sweep(1.2)) == ["opened"]


def test_reminders_do_not_pile_up_behind_a_dead_receiver(deployment, start):
    configure(deployment, (hook := start()).route, datasets=PAGING)
    hook.refusals = [(503, {})] * 3
    fail(deployment, table="mart")
    for time in (1.1, 2, 3, 4, 5):
        tell(deployment, time)
    assert events(hook.taken) == ["opened", "reminder"]


def test_a_digest_holds_warnings_back_but_not_pages(deployment, start):
    configure(deployment, (slack := start(Slack)).route | {"digest": "0 9 * * *"}, datasets=PAGING)
    for n in range(45):
        fail(deployment, job=f"load{n}", table=f"raw{n}", error="&" * 500)
    fail(deployment, table="mart")
    tell(deployment, 1.1)
    deployment.send(run(1.2, "load0", [], ["raw0"]), run(1.2, "load", [], ["mart"]))
    for time in (1.3, 9, 9.1):
        tell(deployment, time)
    assert [message["text"][:12] for message in slack.taken] == [
        "mart lineage",
        "Resolved: ma",
        "Hopwatch: 45",
    ]
    assert f"and {45 - len(slack.taken[-1]['blocks'][1:-1])} more" in slack.text


def test_two_digests_may_share_an_address_and_a_failed_one_is_visible(deployment, start):
    route = (hook := start()).route | {"digest": "0 9 * * *"}
    configure(deployment, route | {"dataset": "other"}, route | {"dataset": "raw"})
    hook.refusals = [(404, {})]
    fail(deployment)
    tell(deployment, 1.1)
    tell(deployment, 9)
    assert stuck(deployment, 9) == [("digest", "pending", "it answered 404 Not Found")]


@pytest.mark.parametrize(
    "route",
    [
        {"to": f"smtp://me:s3cret/x@{MAIL}"},
        {"to": f"smtp://me:12/s3cret@{MAIL}"},
        {"to": f"smtp://me:[s3cret]@{MAIL}"},
        {"to": f"smtp://me:s3creté@{MAIL}"},
        {"to": f"smtp://{MAIL}&tsl=off"},
        {"to": "http://me:s3cret/x@127.0.0.1"},
        {"to": "http://[s3cret]/"},
        {"to": "nonesuch://s3cret"},
        ROUTE | {"type": "pagerduty"},
        ROUTE | {"escalate": True, "severity": "warn"},
        ROUTE | {"digest": "0 9 * * *", "severity": "page"},
    ],
    ids=str,
)
def test_a_route_that_cannot_work_is_refused_without_its_secret(deployment, route):
    with pytest.raises(InputError) as error:
        configure(deployment, route)
    assert "s3cret" not in str(error.value)


def test_routes_on_one_host_are_told_apart_without_their_secret_paths(deployment):
    configure(
        deployment, *({"to": f"https://{place}"} for place in ("a.test/s3cret", "b.test/x", "a.test/y"))
    )
    labels = [route.label for route in deployment.config.alerts.routes]
    assert labels == ["a.test (route 1)", "b.test", "a.test (route 3)"]
