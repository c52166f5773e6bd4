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
