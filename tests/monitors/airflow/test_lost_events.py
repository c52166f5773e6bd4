"""Events that never arrived are filled in from Airflow's API."""

import random
from datetime import timedelta

import httpx
import pytest

from lineage.ingest import log
from lineage.names import Name
from lineage.runs.history import runs_before
from monitors.airflow.progress import airflow_advice
from tests.support.airflow import DAILY, RealDagRun
from tests.support.events import MINUTE, NAMESPACE, at
from tests.support.recordings import recording


def day(number, end="COMPLETE", time=None, tries=(1, 0), sql=None, outputs=("raw",), dag="d", **options):
    time = 24 * number if time is None else time
    run = RealDagRun(dag, time, {"load": ["build"], "build": []}, due=24 * number, timetable=DAILY, **options)
    run.task("load", time + 0.1, [], outputs, end, tries, sql=sql)
    if end == "FAIL":
        return run.end(time + 0.3, load="failed", build="upstream_failed")
    return run.task("build", time + 0.2, outputs, ["mart"], tries=tries).end(
        time + 0.3, load="success", build="success"
    )


def findings(airflow):
    with airflow.deployment.store.read() as connection:
        return list(airflow_advice(connection, airflow.deployment.config.airflow))


@pytest.fixture
def polled(airflow):
    airflow.happen(day(0))
    airflow.poll(1)
    return airflow


@pytest.mark.parametrize("major", [2, 3])
def test_a_failure_that_was_not_heard_breaks_its_tables(connect, major):
    airflow = connect(major=major)
    airflow.happen(day(0))
    airflow.poll(1)
    airflow.happen(day(1, "FAIL"), heard=False)
    airflow.poll(25)
    assert airflow.deployment.status("mart", 25) == ("broken", "failed d.load")
    (cause,) = airflow.deployment.trace("raw", 25).causes
    assert cause.log_url.startswith("http://airflow.test/dags/d/")
    assert not airflow.deployment.missed(25)


def test_a_fix_that_was_not_heard_mends_them(polled):
    polled.happen(day(1, "FAIL"))
    polled.happen(day(1, time=26, tries=(2, 0), cleared=1), heard=False)
    polled.poll(27)
    assert polled.deployment.status("mart", 27) == ("healthy",)
    assert polled.deployment.trace("raw", 27).built_at > at(26)


def test_nothing_is_added_for_runs_that_were_heard_or_are_about_to_be(polled):
    polled.happen(day(1, "FAIL"), day(2))
    polled.happen(day(3)[:1], heard=False)
    before = log.count_events(polled.deployment.store)
    polled.poll(72 + MINUTE / 10)
    assert log.count_events(polled.deployment.store) == before


@pytest.mark.parametrize("seed", range(4))
def test_real_events_that_come_after_all_take_the_place_of_polled_ones(connect, seed):
    days = [day(number, "FAIL" if number in (7, 11) else "COMPLETE") for number in range(1, 12)]
    chance = random.Random(seed)
    lost = [event for events in days for event in events if chance.random() < 0.6]
    late, prompt = connect(), connect()
    for airflow in (late, prompt):
        airflow.happen(day(0))
        airflow.poll(1)
        airflow.happen(*days, heard=lambda event, airflow=airflow: airflow is prompt or event not in lost)
        airflow.poll(270)
    assert late.deployment.status("mart", 270) == ("broken", "failed d.load")
    late.deployment.send(lost)

    def history(airflow):
        with airflow.deployment.snapshot(270) as snapshot:
            runs = (
                run
                for job in ("d", "d.load")
                for run in runs_before(snapshot, Name(NAMESPACE, job).key, snapshot.at)
            )
            return [[event.digest for event in run.events] for run in runs]

    assert history(late) == history(prompt)
    assert late.deployment.trace("mart", 270) == prompt.deployment.trace("mart", 270)


def test_a_try_that_was_retried_is_no_failure(polled):
    run = RealDagRun("d", 24, {"load": []}, timetable=DAILY).task("load", 24.1, [], ["raw"], "FAIL", (1, 1))
    events = run.task("load", 24.2, [], ["raw"], tries=(2, 1)).end(24.3, load="success")
    polled.happen(events, heard=lambda event: event is events[1])
    polled.poll(25)
    with polled.deployment.snapshot(25) as snapshot:
        runs = list(runs_before(snapshot, Name(NAMESPACE, "d.load").key, snapshot.at))
        assert [run.final_attempt.outcome for run in runs] == ["succeeded", "retrying", "succeeded"]


def test_a_task_that_was_marked_successful_unheard_has_loaded_nothing(polled):
    polled.happen(day(1, "FAIL"))
    run = polled.api.runs["d", f"scheduled__{at(24).isoformat()}"]
    polled.api.instance(run, "load", -1, at(25))["state"] = "success"
    polled.poll(26)
    assert polled.deployment.status("raw", 26)[1:] == ("marked_success d.load",)


def test_a_table_with_a_date_in_its_name_is_not_taken_to_be_written_again(airflow):
    airflow.happen(day(0, outputs=["raw_0"]), day(1, outputs=["raw_1"]))
    airflow.poll(25)
    airflow.happen(day(2, outputs=["raw_2"]), heard=False)
    airflow.poll(49)
    assert airflow.deployment.trace("raw_1", 49).built_at < at(25)
    assert airflow.deployment.trace("mart", 49).built_at > at(48)


def test_a_missing_partition_stays_open_through_days_that_were_only_polled(airflow):
    def dated(number, end="COMPLETE"):
        return day(number, end, sql=f"insert into raw select * from s where ds = '{at(24 * number).date()}'")

    airflow.happen(dated(0), dated(1), dated(2, "FAIL"))
    airflow.poll(49)
    airflow.happen(*map(dated, range(3, 9)), heard=False)
    airflow.poll(200)
    (cause,) = airflow.deployment.trace("raw", 200).causes
    assert [interval.start for interval in cause.intervals] == [at(48)]


def test_catchup_keeps_a_failed_interval_open(airflow):
    airflow.api.dag("d", catchup=True)
    airflow.happen(day(0))
    airflow.poll(1)
    airflow.happen(day(1, "FAIL"), day(2))
    assert airflow.deployment.status("raw", 49) == ("broken", "failed d.load")


@pytest.mark.parametrize("major", [2, 3])
def test_thirty_days_are_imported_within_the_budget_and_wake_nobody(connect, major):
    airflow = connect(major=major, max_calls=10)
    dags = [f"d{number}" for number in range(6)]
    airflow.happen(
        *(day(n, "FAIL" if n == 20 else "COMPLETE", dag=dag) for n in range(40) for dag in dags), heard=False
    )
    calls, alerts = [], []
    for step in range(12):
        airflow.api.requests.clear()
        alerts += airflow.alerts(24 * 39 + 1 + step * MINUTE)
        calls.append(len(airflow.api.requests))
    assert not alerts
    assert max(calls) < 35
    assert calls[-1] <= 7
    with airflow.deployment.snapshot(24 * 39 + 2) as snapshot:
        counts = {len(list(runs_before(snapshot, Name(NAMESPACE, dag).key, snapshot.at))) for dag in dags}
    assert counts == {30}
    assert airflow.deployment.missed(24 * 40 + 1).keys() == set(dags)


def test_a_restart_goes_on_from_the_watermark(polled):
    polled.happen(day(1, "FAIL"), heard=False)
    polled.configure()
    polled.poll(30)
    assert polled.deployment.status("raw", 30) == ("broken", "failed d.load")


def test_an_expired_token_is_renewed(polled):
    polled.api.token = "second"
    polled.poll(2)
    assert not findings(polled)


def test_a_refused_login_is_one_incident_and_is_tried_less_and_less(airflow):
    airflow.configure(password="not the password")
    alerts = [alert for step in range(90) for alert in airflow.alerts(step * MINUTE / 3)]
    assert [event for event, _ in alerts] == ["opened"]
    assert "refused the login" in alerts[0][1]
    assert "not the password" not in str((alerts, findings(airflow)))
    assert sum(request.url.path == "/auth/token" for request in airflow.api.requests) < 12
    airflow.configure()
    assert [event for event, _ in airflow.alerts(1)] == ["resolved"]


@pytest.mark.parametrize(
    "answer", [httpx.Response(503), httpx.Response(200, text="<html>"), httpx.Response(200, json={"dags": 7})]
)
def test_a_restart_of_airflow_alerts_nobody_and_a_lasting_outage_does(polled, answer):
    polled.api.interceptor = lambda request: answer
    assert not polled.alerts(2)
    assert [finding.kind for finding in findings(polled)] == ["airflow_unreachable"]
    assert [event for event, _ in polled.alerts(2.1)] == ["opened"]


def test_retry_after_is_heeded(polled):
    polled.api.interceptor = lambda request: httpx.Response(429, headers={"Retry-After": "120"})
    polled.poll(2)
    polled.api.requests.clear()
    polled.poll(2 + MINUTE)
    assert not polled.api.requests


def test_a_wrong_namespace_is_named_and_files_nothing_twice(connect):
    airflow = connect(namespace="default")
    airflow.happen(day(0))
    before = log.count_events(airflow.deployment.store)
    airflow.poll(1)
    assert f"have the namespace {NAMESPACE}, not default" in findings(airflow)[0].message
    assert log.count_events(airflow.deployment.store) == before


def test_dags_that_were_filed_under_a_wrong_namespace_are_not_awaited_there(connect):
    airflow = connect(namespace="default")
    airflow.happen(day(0), heard=False)
    airflow.poll(1)
    airflow.happen(day(1))
    airflow.poll(25)
    airflow.happen(day(2))
    assert not airflow.deployment.missed(49)


@pytest.mark.parametrize(
    "name",
    ["a_hook_extract_fails", "b_all_done_cleanup", "b_asset_producer_fails", "d_mapped_sql", "d_two_writers"],
)
def test_a_recording_gives_the_same_answers_without_its_last_runs_own_events(connect, name):
    events = sorted(recording(f"pipelines/{name}"), key=lambda event: at(event["eventTime"]))
    failure = next(event for event in events if event["eventType"] == "FAIL")
    cut, end = (
        at(failure["eventTime"]) - timedelta(seconds=1),
        at(events[-1]["eventTime"]) + timedelta(minutes=1),
    )
    whole, polled = (connect(namespace=failure["job"]["namespace"]) for _ in range(2))
    whole.happen(events)
    polled.happen(events, heard=lambda event: at(event["eventTime"]) < cut or "dbt" in event["producer"])
    polled.poll(end)
    tables = {
        table["name"]
        for event in events
        for table in event.get("outputs", ())
        if at(event["eventTime"]) < cut
    }
    assert tables
    for table in tables:
        assert polled.deployment.status(table, end) == whole.deployment.status(table, end)


def stores(number, started="ab", order=None):
    """Each map index loads a table, and ends alike whether it has loaded or has skipped itself."""
    run = RealDagRun("m", 24 * number, order or {"load": []}, timetable=DAILY)
    for table in started:
        run.task("load", 24 * number + 0.1, [], [table], index="ab".index(table))
    return run


def skip_first_index(airflow, number):
    run, time = airflow.api.runs["m", f"scheduled__{at(24 * number).isoformat()}"], at(24 * number + 0.12)
    index = airflow.api.instance(run, "load", 0, time)
    index.update(state="skipped", start_date=index["start_date"] or time, end_date=index["end_date"] or time)


@pytest.mark.parametrize(("started", "is_heard"), [("ab", True), ("ab", False), ("b", True)])
def test_a_skipped_map_index_has_loaded_nothing(airflow, started, is_heard):
    airflow.happen(stores(0).end(0.3, load="success"))
    airflow.poll(1)
    events = stores(1, started).end(24.3, load="success")
    airflow.happen(events, heard=is_heard)
    skip_first_index(airflow, 1)
    assert airflow.alerts(25) == []
    airflow.deployment.send(events)
    assert airflow.deployment.status("a", 25) == ("at_risk", "skipped m.load")
    assert airflow.deployment.status("b", 25) == ("healthy",)
    airflow.happen(stores(2).end(48.3, load="success"))
    assert airflow.deployment.status("a", 49) == ("healthy",)


def test_a_branch_that_one_map_index_did_not_take_is_no_skip(airflow):
    order = {"choose": ["load", "other"], "load": [], "other": []}
    airflow.happen(stores(0, "ab", order).end(0.3, load="success"))
    airflow.poll(1)
    airflow.happen(stores(1, "b", order).task("other", 24.1, index=0).end(24.3, load="success"))
    skip_first_index(airflow, 1)
    airflow.poll(25)
    assert airflow.deployment.status("a", 25) == ("healthy",)
