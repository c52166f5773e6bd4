from datetime import timedelta

from lineage.trace.missed import missed_jobs
from tests.support.airflow import DagRun
from tests.support.deployment import Deployment
from tests.support.events import run

HOURS = (0, 3, 10, 14, 23)


def usual(hours=HOURS):
    return [sent for hour in hours for sent in run(hour, "load", [], ["t"], lasts=timedelta(minutes=30))]


def overrunning(deployment, time):
    with deployment.snapshot(time) as snapshot:
        return [job.job.name for job in missed_jobs(snapshot).overrunning]


def test_a_slow_run_is_a_risk_that_pages_nobody_until_it_is_lost(store):
    deployment = Deployment(store)
    deployment.send(usual(), run(24, "build", ["t"], ["mart"]), run(30, "load", [], ["t"], None))
    assert (deployment.status("t", 30.9), overrunning(deployment, 30.9)) == (("healthy",), [])
    assert (deployment.status("mart", 31.1), overrunning(deployment, 31.1)) == (("at_risk",), ["load"])
    assert (deployment.trace("mart", 31.1).overrunning[0].usual_seconds, deployment.sweep(31.1)) == (1800, [])
    assert (deployment.status("t", 32.1), overrunning(deployment, 32.1)) == (("broken", "lost load"), [])


def test_a_slow_run_that_has_ended_is_forgotten(deployment):
    deployment.send(usual(), run(30, "load", [], ["t"], lasts=timedelta(minutes=90)))
    assert (overrunning(deployment, 31.1), overrunning(deployment, 31.6)) == (["load"], [])


def test_a_few_runs_say_too_little_about_the_usual_duration(deployment):
    deployment.send(usual(HOURS[:4]), run(30, "load", [], ["t"], None))
    assert (deployment.status("t", 31.5), overrunning(deployment, 31.5)) == (("healthy",), [])


def test_the_slow_task_is_named_and_not_its_dag(deployment):
    deployment.send(*(DagRun("d", hour).task("load", hour, [], ["t"]).end(hour + 0.01) for hour in HOURS))
    deployment.send(DagRun("d", 30).task("load", 30, [], ["t"], None).events)
    assert (
        overrunning(deployment, 30.5)
        == [overrun.job.name for overrun in deployment.trace("t", 30.5).overrunning]
        == ["d.load"]
    )
