from tests.support.events import dataset, event, parent, run
from tests.support.exploring import edges


def spark(kind):
    return {"jobType": {"integration": "SPARK", "jobType": kind, "processingType": "BATCH"}}


def application(time, *queries, end="COMPLETE"):
    """Each query is its name, its run id and the one event that it sends."""
    start = event("START", time, "app", f"app{time}", job_facets=spark("APPLICATION"))
    events = [
        event(
            kind, time + n / 100, f"app.{name}", f"{key}{time}", ["a"], ["t"], parent(start), spark("SQL_JOB")
        )
        for n, (name, key, kind) in enumerate(queries, 1)
    ]
    return [start, *events, event(end, time + 0.1, "app", f"app{time}", job_facets=spark("APPLICATION"))]


def stream(kind, time, run_id="r", named=True):
    tables = (["topic"], ["t"]) if named else ([], [])
    return event(
        kind, time, "flink", run_id, *tables, job_facets={"jobType": {"processingType": "STREAMING"}}
    )


def test_a_complete_without_a_start_is_a_write(deployment):
    deployment.send(application(1, ("insert", "q", "COMPLETE")))
    assert (deployment.status("t", 2), edges(deployment, "t")) == (
        ("healthy",),
        {"a > app.insert", "app.insert > t"},
    )


def test_a_complete_after_a_fail_does_not_hide_it(deployment):
    deployment.send(application(1, ("insert", "q", "FAIL"), ("insert", "q", "COMPLETE")))
    assert deployment.status("t", 2) == ("broken", "failed app.insert")


def test_the_next_application_clears_a_failure_under_another_plans_name(deployment):
    deployment.send(application(1, ("insert", "q", "COMPLETE")), application(2, ("insert", "q", "FAIL")))
    deployment.send(application(3, ("adaptive_plan", "q", "COMPLETE")))
    assert deployment.status("t", 4) == ("healthy",)


def test_an_application_that_dies_before_its_query_is_the_cause(deployment):
    deployment.send(application(1, ("insert", "q", "COMPLETE")), application(2, end="FAIL"))
    assert deployment.status("t", 3) == ("broken", "failed app")


def test_a_query_left_open_is_lost_when_its_application_ends(deployment):
    deployment.send(application(1, ("insert", "q", "START"), end="FAIL"))
    assert deployment.status("t", 3) == ("broken", "lost app.insert")


def test_a_stream_writes_at_checkpoints_that_name_nothing_until_it_fails(deployment):
    deployment.send(stream("START", 1), stream("RUNNING", 2, named=False), stream("FAIL", 50, named=False))
    assert (deployment.status("t", 49), deployment.status("t", 51)) == (
        ("healthy",),
        ("broken", "failed flink"),
    )
    assert edges(deployment, "t", 49) == {"topic > flink", "flink > t"}


def test_a_stream_recovers_with_its_input(deployment):
    deployment.send(run(0, "feed", [], [dataset("topic")], "FAIL"), stream("START", 1), stream("RUNNING", 2))
    deployment.send(run(3, "feed", [], ["topic"]), stream("RUNNING", 4))
    assert (deployment.status("t", 2.5), deployment.status("t", 5)) == (
        ("broken", "failed feed"),
        ("healthy",),
    )
