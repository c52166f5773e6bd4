"""An answer depends only on the set of events up to its instant."""

import random
from datetime import timedelta
from itertools import cycle

import pytest

from lineage.ingest import log
from tests.support.airflow import DagRun
from tests.support.dbt import Invocation
from tests.support.deployment import Deployment
from tests.support.events import at, run
from tests.support.recordings import SCENARIOS, recording
from tests.support.seeds import seeds
from tests.support.stores import slow_on_postgresql

TABLES = ("a", "b", "c", "m", "top")
JOBS = [{"namespace": "n", "name": "j0", "schedule": "0 */2 * * *"}]
ENDS = ("COMPLETE", "COMPLETE", "COMPLETE", "FAIL", "ABORT", None)
STATES = ("success", "success", "failed", "skipped", "upstream_failed")
RECORDINGS = ("airflow3/sigkill", "airflow3/dbt_test_fails", "airflow2/af2_load_fails_then_cleared")


def random_events(rng):
    """Times are coarse, so that many are equal."""
    events = []
    for _ in range(16):
        inputs, outputs = (rng.sample(TABLES[:3], rng.randint(0, 2)) for _ in range(2))
        lasts = at(rng.randint(0, 1)) - at(0)
        events += run(rng.randrange(8), f"j{rng.randrange(3)}", inputs, outputs, rng.choice(ENDS), lasts)
    for hour in rng.sample(range(8), 5):
        dag = DagRun(
            "d",
            hour,
            {"load": ["dbt"], "dbt": []},
            kind=rng.choice(("scheduled", "scheduled", "manual", "backfill")),
            due=hour - rng.choice((0, 0, 3)),
            timetable={"expression": rng.choice(("0 * * * *", "0 */2 * * *")), "timezone": "UTC"},
        )
        dag.task(
            "load", hour, [], ["a"], rng.choice(ENDS), tries=(1, rng.randint(0, 1)), index=rng.randint(-1, 1)
        )
        dag.task("dbt", hour, end=rng.choice(ENDS), lasts=at(0.25) - at(0))
        dbt = Invocation(hour, rng.choice((None, dag.last_task[0]))).model("m", ["a", "b"], rng.choice(ENDS))
        dbt.checks("m", unique=rng.choice(("pass", "fail", "skipped"))).model(
            "top", ["m", "c"], rng.choice(ENDS)
        )
        events += dbt.end() + dag.end(hour + 0.5, load=rng.choice(STATES), dbt=rng.choice(STATES))
    # Some events are lost, but every table is known from the outset.
    return run(-1, "reader", TABLES) + [event for event in events if rng.random() < 0.9]


def assert_same_answers(subject, new_deployment, events, questions, rng):
    """`subject` gets all events, jumbled. The reference never holds one from after the instant."""

    def answers(deployment, time):
        return [deployment.trace(name, time) for name in questions[time]], deployment.missed(time)

    reference, wanted, unsent = new_deployment(), {}, events
    for deployment in (subject, reference):
        deployment.configure(min(questions) - timedelta(hours=2), jobs=JOBS)
    for time in sorted(questions):
        reference.send([event for event in unsent if at(event["eventTime"]) <= time])
        unsent = [event for event in unsent if at(event["eventTime"]) > time]
        wanted[time] = answers(reference, time)
    jumbled = events + rng.sample(events, len(events) // 3)
    rng.shuffle(jumbled)
    for start in range(0, len(jumbled), 20):
        subject.send(jumbled[start : start + 20])
    assert {time: answers(subject, time) for time in questions} == wanted
    log.rebuild(subject.store)
    assert {time: answers(subject, time) for time in questions} == wanted


@pytest.mark.parametrize(
    ("seed", "store_url"), list(zip(seeds(2), cycle(["postgresql", "sqlite"]))), indirect=["store_url"]
)
def test_order_duplicates_later_events_and_a_rebuild_change_nothing(store, new_deployment, seed):
    rng = random.Random(seed)
    questions = {at(time): TABLES for time in (2, 4.3, 7, 40)}
    assert_same_answers(Deployment(store), new_deployment, random_events(rng), questions, rng)


@pytest.mark.parametrize("name", RECORDINGS)
@slow_on_postgresql
def test_the_same_holds_for_real_recordings(store, new_deployment, name):
    questions = {}
    for point in SCENARIOS[name]["checkpoints"]:
        questions.setdefault(at(point["at"]), []).append(point["dataset"]["name"])
    assert_same_answers(Deployment(store), new_deployment, recording(name), questions, random.Random(name))
