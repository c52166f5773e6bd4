import pytest

from lineage.graph.lookup import find_dataset
from lineage.snapshot import RUNS
from lineage.trace.report import trace
from tests.support.events import MINUTE, dataset, event, parent, run
from tests.support.exploring import edges, runs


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


def flink2(kind, time, run_id="r"):
    """Only its START has the job type and the datasets."""
    if kind == "START":
        return stream(kind, time, run_id)
    facets = {"checkpoints": {"completed": 1}} if kind == "CHECKPOINT" else {}
    return event("RUNNING" if facets else kind, time, "flink", run_id, run_facets=facets)


def connector(kind, time, inputs=(), outputs=(), run_id="r"):
    job_type = {"jobType": {"integration": "DEBEZIUM", "processingType": "STREAMING"}}
    return event(kind, time, "cdc", run_id, inputs, outputs, job_facets=job_type)


def runs_read(deployment, time):
    with deployment.snapshot(time) as snapshot:
        assert trace(snapshot, find_dataset(snapshot, "t", None)).status == "healthy"
        return len(snapshot.memo[RUNS])


@pytest.mark.parametrize("late", [stream("RUNNING", 3), flink2("CHECKPOINT", 3), stream("COMPLETE", 3)])
def test_late_checkpoint_does_not_clear_a_stream_failure(deployment, late):
    deployment.send(late, stream("START", 1), stream("RUNNING", 1.5), stream("FAIL", 2))
    assert deployment.status("t", 9) == ("broken", "failed flink")


@pytest.mark.parametrize("run_id", ["r", "new"])
@pytest.mark.parametrize("sign", ["RUNNING", "CHECKPOINT"])
def test_restarted_stream_recovers_when_only_start_has_facets(deployment, sign, run_id):
    deployment.send(flink2("START", 1), flink2(sign, 1.5), flink2("FAIL", 2))
    assert [alert["event"] for alert in deployment.sweep(2.1)] == ["opened"]
    deployment.send(flink2("START", 3, run_id), flink2(sign, 3.5, run_id))
    assert [alert["event"] for alert in deployment.sweep(4)] == ["resolved"]
    assert deployment.trace("t", 4).built_at.minute == (30 if sign == "CHECKPOINT" else 0)


def test_a_stream_that_crashes_in_a_loop_stays_broken(deployment):
    for turn in range(3):
        deployment.send(flink2("START", turn, f"r{turn}"), flink2("FAIL", turn + 2 * MINUTE, f"r{turn}"))
    assert {deployment.status("t", time)[0] for time in (1 + MINUTE, 1.5, 2 + MINUTE, 9)} == {"broken"}


def test_redeployed_stream_without_checkpoints_is_not_broken(deployment):
    deployment.send(flink2("START", 1), flink2("ABORT", 2))
    assert deployment.sweep(2.1) == []
    deployment.send(flink2("START", 2.2, "new"))
    assert (deployment.sweep(2.26), deployment.sweep(3), deployment.status("t", 200)) == (
        [],
        [],
        ("healthy",),
    )


def test_a_cancel_that_no_start_follows_is_a_failure(deployment):
    deployment.send(flink2("START", 1), flink2("ABORT", 2))
    assert (deployment.sweep(2.1), [alert["event"] for alert in deployment.sweep(2.3)]) == ([], ["opened"])


def test_a_stream_without_checkpoints_follows_its_input(deployment):
    deployment.send(run(0, "feed", [], ["topic"], "FAIL"), flink2("START", 1))
    assert (len(deployment.sweep(2)), deployment.status("t", 2)) == (1, ("broken", "failed feed"))
    deployment.send(run(3, "feed", [], ["topic"]))
    assert ([alert["event"] for alert in deployment.sweep(4)], deployment.status("t", 4)) == (
        ["resolved"],
        ("healthy",),
    )


def test_connector_joins_tables_and_topics_of_separate_events(deployment):
    deployment.send(
        connector("START", 1), connector("RUNNING", 2, ["table"]), connector("RUNNING", 3, [], ["topic"])
    )
    assert edges(deployment, "topic", 4) == {"table > cdc", "cdc > topic"}


def test_a_connector_feeds_each_topic_from_its_own_table(deployment):
    deployment.send(
        run(0, "app", [], ["s.b"], "FAIL"), connector("START", 1), connector("RUNNING", 2, ["s.a", "s.b"])
    )
    deployment.send(connector("RUNNING", 3, [], ["p.s.a"]), connector("RUNNING", 4, [], ["p.s.b"]))
    assert (deployment.status("p.s.a", 5), deployment.status("p.s.b", 5)) == (
        ("healthy",),
        ("broken", "failed app"),
    )


@pytest.mark.parametrize(
    "restart",
    [
        [connector("RUNNING", 6)],
        [connector("START", 6, run_id="new"), connector("RUNNING", 6.1, run_id="new")],
    ],
)
def test_a_connector_fails_and_recovers_with_all_its_topics(deployment, restart):
    deployment.send(
        connector("START", 1), *(connector("RUNNING", 2 + n / 10, [], [f"t{n}"]) for n in range(20))
    )
    deployment.send(connector("FAIL", 5), restart)
    assert (deployment.status("t0", 5.5), deployment.status("t0", 7)) == (
        ("broken", "failed cdc"),
        ("healthy",),
    )


def test_a_streams_state_is_read_from_its_last_checkpoints(deployment):
    deployment.send(flink2("START", 0), [flink2("CHECKPOINT", hour) for hour in range(1, 500)])
    assert runs_read(deployment, 500) < 50


def micro_batch(start, time, *kinds):
    facets = {"jobType": {"integration": "SPARK", "jobType": "SQL_JOB", "processingType": "STREAMING"}}
    return [
        event(kind, time + n / 1000, "app.write", f"batch{time}", ["a"], ["t"], parent(start), facets)
        for n, kind in enumerate(kinds)
    ]


def test_a_micro_batch_writes_only_when_it_completes(deployment):
    start = application(0)[0]
    deployment.send(
        start, micro_batch(start, 1, "START", "FAIL", "RUNNING"), micro_batch(start, 2, "START", "RUNNING")
    )
    assert deployment.status("t", 2.5) == ("broken", "failed app.write")
    deployment.send(micro_batch(start, 3, "START", "RUNNING", "COMPLETE"))
    assert deployment.status("t", 4) == ("healthy",)


def test_a_streaming_application_lives_by_its_last_micro_batch(deployment):
    start = application(0)[0]
    deployment.send(start, *(micro_batch(start, hour, "START", "COMPLETE") for hour in range(1, 300)))
    assert runs_read(deployment, 300) < 50
    assert [runs(deployment, "app", time)[0].outcome for time in (300, 330)] == ["running", "lost"]


@pytest.mark.parametrize(("end", "kind"), [(None, "lost"), ("FAIL", "failed")])
def test_the_table_of_a_stream_that_died_is_broken_until_it_is_written_again(deployment, end, kind):
    start, stop = application(0, end=end or "COMPLETE")
    batches = [micro_batch(start, time, "START", "COMPLETE") for time in (0.01, 0.02)]
    deployment.send(start, *batches, [stop] if end else [])
    assert deployment.status("t", 40) == ("broken", f"{kind} app")
    again = application(41)[0]
    deployment.send(again, micro_batch(again, 41.1, "START", "COMPLETE"))
    assert deployment.status("t", 41.2) == ("healthy",)
