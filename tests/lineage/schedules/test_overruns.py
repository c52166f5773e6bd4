from datetime import timedelta

from lineage.trace.missed import missed_jobs
from tests.support.airflow import DagRun
from tests.support.estate import Estate
from tests.support.events import run

HOURS = (0, 3, 10, 14, 23)


def usual(hours=HOURS):
    return [each for hour in hours for each in run(hour, "load", [], ["t"], lasts=timedelta(minutes=30))]


def overrunning(estate, time):
    with estate.snapshot(time) as snapshot:
        return [each.job.name for each in missed_jobs(snapshot).overrunning]


def test_a_slow_run_is_a_risk_that_pages_nobody_until_it_is_lost(store):
    estate = Estate(store)
    estate.send(usual(), run(24, "build", ["t"], ["mart"]), run(30, "load", [], ["t"], None))
    assert (estate.verdict("t", 30.9), overrunning(estate, 30.9)) == (("healthy",), [])
    assert (estate.verdict("mart", 31.1), overrunning(estate, 31.1)) == (("at_risk",), ["load"])
    assert (estate.trace("mart", 31.1).overrunning[0].usual_seconds, estate.sweep(31.1)) == (1800, [])
    assert (estate.verdict("t", 32.1), overrunning(estate, 32.1)) == (("broken", "lost load"), [])


def test_a_slow_run_that_has_ended_is_forgotten(estate):
    estate.send(usual(), run(30, "load", [], ["t"], lasts=timedelta(minutes=90)))
    assert (overrunning(estate, 31.1), overrunning(estate, 31.6)) == (["load"], [])


def test_a_few_runs_say_too_little_about_the_usual_duration(estate):
    estate.send(usual(HOURS[:4]), run(30, "load", [], ["t"], None))
    assert (estate.verdict("t", 31.5), overrunning(estate, 31.5)) == (("healthy",), [])


def test_the_slow_task_is_named_and_not_its_dag(estate):
    estate.send(*(DagRun("d", hour).task("load", hour, [], ["t"]).end(hour + 0.01) for hour in HOURS))
    estate.send(DagRun("d", 30).task("load", 30, [], ["t"], None).events)
    assert (
        overrunning(estate, 30.5)
        == [each.job.name for each in estate.trace("t", 30.5).overrunning]
        == ["d.load"]
    )
