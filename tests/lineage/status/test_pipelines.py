"""Ordinary Airflow and dbt set-ups, as recorded from the real tools."""

import re

import pytest

from tests.support.events import at
from tests.support.recordings import PIPELINES, recording


@pytest.mark.parametrize("name", PIPELINES)
def test_every_checkpoint(deployment, name):
    scenario = PIPELINES[name]
    deployment.configure(scenario["checkpoints"][0]["at"], **scenario.get("config", {}))
    deployment.send(recording(scenario["events"])[::-1])
    for point in scenario["checkpoints"]:
        trace = deployment.trace_job if "job" in point else deployment.trace
        answer = trace(point.get("job") or point["name"], point["at"])
        named = {cause.job.name for cause in answer.causes}
        standing = {cause.job.name for cause in answer.causes if not cause.fixed}
        commands = [step.command for step in answer.rerun if step.command]
        assert answer.status in point["status"], (point, named)
        if roots := set(point.get("roots", ())):
            assert named & roots, point
            assert standing <= roots, point
        assert standing or not point.get("standing"), point
        assert point.get("gap", "") in str(answer.gaps)
        assert len(set(commands)) == len(commands)
        assert re.search(".*".join(point.get("rerun", ())), " ".join(commands)), commands
        if withheld := point.get("withheld"):
            assert any(withheld in (step.note or "") and not step.command for step in answer.rerun)
        if "intervals" in point:
            starts = {interval.start for cause in answer.causes for interval in cause.intervals}
            assert starts == set(map(at, point["intervals"]))


@pytest.mark.parametrize("name", [name for name, scenario in PIPELINES.items() if "alerts" in scenario])
def test_one_alert_for_each_root_cause(deployment, name):
    scenario = PIPELINES[name]
    until, wanted = scenario["alerts"]["at"], scenario["alerts"]["opened"]
    deployment.configure(until, **scenario.get("config", {}))
    deployment.send([event for event in recording(scenario["events"]) if at(event["eventTime"]) <= at(until)])
    causes = [message["incident"]["cause"] for message in deployment.sweep(until)]
    opened = [cause["job"]["name"] for cause in causes if cause["kind"] != "missed"]
    assert len(opened) == len(wanted), opened
    assert all(set(opened) & set(names) for names in wanted), opened


def test_a_new_dag_that_is_catching_up_has_missed_nothing(deployment):
    now = at("2026-12-31T19:44:30Z")
    deployment.configure(now)
    deployment.send(
        [event for event in recording("repairs/new_dag_catches_up") if at(event["eventTime"]) <= now]
    )
    assert deployment.sweep(now) == []
    (message,) = deployment.sweep("2027-01-01T09:00:00Z")
    assert message["incident"]["cause"]["job"]["name"] == "pyl_daily"


@pytest.mark.parametrize(
    ("name", "table"), [("hook_stops_halfway", "wh.support.tickets"), ("hourly_to_daily", "wh.hou.t")]
)
def test_sql_that_only_stopped_early_or_names_another_hour_has_not_changed(deployment, name, table):
    deployment.send(recording(f"repairs/{name}"))
    (cause,) = deployment.trace(table, "2026-12-31T19:47:00Z").causes
    assert not cause.changes
