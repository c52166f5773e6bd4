"""A short or doubled bucket stays open. Day 0 is 2026-10-01, and its verdict is due on day 1."""

from datetime import timedelta

import pytest
from sqlalchemy import insert

from collector.app import App
from collector.operations.gates import Gates
from monitors.checks.history import latest_result
from monitors.config.settings import monitors_of, objectives_of
from monitors.gates.request import GateRequest
from monitors.slos.observations import sample
from sql.columns import to_json
from sql.schema import decisions
from tests.support.airflow import DAILY, DagRun
from tests.support.events import at, dataset, run

VOLUME = {"type": "volume", "measure": "sum(n)"}


def noon_after(day):
    return (day + 1) * 24 + 12


class Table:
    def __init__(self, deployment, warehouse):
        self.deployment, self.warehouse = deployment, warehouse
        warehouse.table("ts TIMESTAMP, n INTEGER")
        self.load(dict.fromkeys(range(-40, 0), 1000))
        self.configure()

    def configure(self, dataset=None, **options):
        self.deployment.configure(**self.warehouse.config(VOLUME | options, **dataset or {}))

    def load(self, amounts):
        self.warehouse.insert([(f"{at(day * 24 + 10):%F %T}", n) for day, n in amounts.items() if n])

    def live(self, first, *amounts):
        """Loads, polls and sweeps each day in turn. Returns the events of the alerts."""
        events = []
        for day, amount in enumerate(amounts, first):
            self.load({day: amount})
            events += self.look(noon_after(day))
        return events

    def look(self, time):
        self.deployment.poll(time)
        return [
            message["event"]
            for message in self.deployment.sweep(time)
            if message["event"] in ("opened", "resolved")
        ]

    def open_days(self, time):
        causes = self.deployment.trace("t", time).causes
        return [(interval.start - at(0)).days for cause in causes for interval in cause.intervals]

    def result(self, time):
        with self.deployment.store.read() as connection:
            return latest_result(connection, monitors_of(self.deployment.config)[0], at(time))

    def accept_day(self, day, time):
        subject = {"job": None, "dataset": None, "check": "volume", "interval": at(day * 24)}
        row = {"action": "accept", "subject": to_json(subject), "reason": "closed", "decided_at": at(time)}
        with self.deployment.store.write() as connection:
            key = monitors_of(self.deployment.config)[0].key
            connection.execute(insert(decisions).values(name_key=key, **row))


@pytest.fixture
def table(deployment, lite):
    return Table(deployment, lite)


@pytest.mark.parametrize("amount", [0, 400, 2000])
def test_a_wrong_day_stays_open_until_it_is_right(deployment, warehouse, amount):
    table = Table(deployment, warehouse)
    assert table.live(0, 1000, amount, *[1000] * 7) == ["opened"]
    assert (deployment.status("t", noon_after(8)), table.open_days(noon_after(8))) == (
        ("broken", "check_failed volume"),
        [1],
    )
    assert "Open until reloaded or accepted: Fri 2026-10-02." in table.result(noon_after(8)).message
    table.load({1: 1000 - amount})
    assert table.look(noon_after(8) + 1) == ["resolved"]
    assert (table.open_days(noon_after(8) + 1), table.open_days(noon_after(4))) == ([], [1])


def test_a_day_that_is_partly_filled_stays_open(table):
    table.live(0, 0, 1000)
    table.load({0: 700})
    assert (table.live(2, 1000), table.open_days(noon_after(2))) == ([], [0])


def test_one_incident_holds_the_days_and_each_closes_alone(table):
    assert table.live(0, 0, 1000, 2000, 1000, 300, 1000) == ["opened"]
    assert table.open_days(noon_after(5)) == [0, 2, 4]
    table.load({0: 1000})
    table.accept_day(4, noon_after(5) + 0.1)
    assert table.open_days(noon_after(5) + 0.2) == [0, 2]
    assert (table.live(6, 1000), table.open_days(noon_after(6))) == ([], [2])


def test_an_accepted_day_does_not_cover_the_next(table):
    table.live(0, 0)
    table.accept_day(0, noon_after(0) + 0.1)
    assert table.open_days(noon_after(0) + 0.2) == []
    table.live(1, 0)
    assert table.open_days(noon_after(1)) == [1]


def test_days_before_the_first_poll_are_only_history(table):
    table.load({0: 0, 1: 2000})
    assert table.live(2, 1000, 1000) == []


def test_days_between_two_polls_are_judged(table):
    table.live(0, 1000)
    table.load(dict.fromkeys(range(2, 8), 1000))
    assert (table.live(8, 1000), table.open_days(noon_after(8))) == (["opened"], [1])


def test_a_day_that_is_doubled_after_it_passed_opens(table):
    table.live(0, 1000, 1000)
    table.load({0: 1000})
    assert (table.live(2, 1000), table.open_days(noon_after(2))) == (["opened"], [0])


@pytest.mark.parametrize("amount", [500, 1400, 2000])
def test_a_new_level_is_learned_only_after_one_accept(table, deployment, amount):
    assert table.live(0, *[amount] * 12) == ["opened"]
    assert table.open_days(noon_after(11))[-11:] == list(range(1, 12))
    deployment.accept("t", noon_after(11) + 0.1, check="volume")
    assert table.live(12, *[amount] * 3) == ["resolved"]
    assert table.result(noon_after(14)).status == "pass"


def test_an_early_accept_covers_the_days_until_the_level_is_learned(table, deployment):
    table.live(0, 500)
    deployment.accept("t", noon_after(0) + 0.1, check="volume")
    assert table.live(1, *[500] * 9) == ["resolved"]
    assert table.result(noon_after(9)).status == "pass"


@pytest.mark.parametrize("days", [(500, 1000, 500), (500, 0), (500, 2000)])
def test_an_accept_does_not_cover_another_fault(table, deployment, days):
    table.live(0, *days[:-1])
    deployment.accept("t", noon_after(len(days) - 2) + 0.1, check="volume")
    table.live(len(days) - 1, days[-1])
    assert table.open_days(noon_after(len(days) - 1)) == [len(days) - 1]


def test_one_accept_ends_a_new_hourly_level_though_quiet_nights_pass(deployment, lite):
    lite.table("ts TIMESTAMP, n INTEGER")
    hours = range(-24 * 30, 24 * 6)
    amounts = [(hour, (400 if hour < 0 else 200) if hour % 24 > 7 else 0) for hour in hours]
    lite.insert([(f"{at(hour):%F %T}", n) for hour, n in amounts if n])
    deployment.configure(**lite.config(VOLUME | {"bucket": "1h", "history": "28d"}))
    deployment.poll(10.5)
    deployment.accept("t", 10.6, check="volume")
    for hour in range(16, 24 * 6, 6):
        deployment.poll(hour + 0.5)
        assert deployment.status("t", hour + 0.5) == ("healthy",)


def test_a_day_that_leaves_the_history_stays_open_and_says_so(table, deployment):
    table.configure(history="21d")
    table.live(0, 0)
    table.load(dict.fromkeys(range(1, 30), 1000))
    for day in (15, 29):
        assert (table.look(noon_after(day)), table.open_days(noon_after(day))) == ([], [0])
    assert "not read again" in table.result(noon_after(29)).message
    deployment.accept("t", noon_after(29) + 0.1, check="volume")
    assert table.live(30, 1000) == ["resolved"]


@pytest.mark.parametrize(("edit", "days"), [({"history": "30d"}, [0]), ({"exclude": "2026-10-01"}, [])])
def test_an_edit_closes_only_the_days_that_it_excludes(table, edit, days):
    table.live(0, 0, 1000)
    table.configure(**edit)
    table.live(2, 1000)
    assert table.open_days(noon_after(2)) == days


def test_an_error_closes_nothing(table):
    table.live(0, 0, 1000)
    table.warehouse.execute("ALTER TABLE t RENAME TO away")
    table.look(noon_after(1) + 1)
    table.warehouse.execute("ALTER TABLE away RENAME TO t")
    table.live(2, 1000)
    assert table.open_days(noon_after(2)) == [0]


def test_a_check_that_only_warns_keeps_nothing_open(table):
    table.configure(severity="warn")
    table.live(0, 0, 1000)
    assert table.result(noon_after(1)).status == "pass"


def test_an_slo_counts_only_the_latest_day(table, deployment):
    table.configure({"slos": [{"indicator": "volume", "target": 0.9, "consumer": "a", "consequence": "b"}]})
    passed = []
    for day, amount in enumerate((0, 1000)):
        table.load({day: amount})
        deployment.poll(noon_after(day))
        with deployment.snapshot(noon_after(day)) as snapshot:
            passed += [
                seen.passed
                for seen in sample(snapshot, objectives_of(deployment.config, deployment.settings))
            ]
    assert passed == [False, True]


def test_an_open_day_stops_no_gate_and_no_gate_closes_it(table, deployment, monkeypatch):
    table.live(0, 0, 1000)
    monkeypatch.setattr("collector.clock.now", lambda: at(noon_after(1) + 0.1))
    gate = Gates(App(deployment.store, deployment.config)).run(GateRequest(dataset="t", lineage=False))
    assert (gate.status, table.open_days(noon_after(1) + 0.2)) == ("pass", [0])


def test_daily_loads_neither_resolve_nor_reopen_the_incident(table, deployment):
    deployment.configure(**table.warehouse.config(VOLUME, options={"namespace": "n"}))
    events = []
    for day, amount in enumerate((1000, 300, 1000, 1000, 1000)):
        loaded = noon_after(day) - 9
        deployment.send(run(loaded, "load", [], ["t"]), run(loaded + 1, "build", ["t"], ["report"]))
        events += [message["event"] for message in deployment.sweep(loaded + 2)]
        events += table.live(day, amount)
    assert [event for event in events if event != "updated"] == ["opened"]
    assert deployment.status("report", noon_after(4)) == ("broken", "check_failed volume")


def test_the_day_that_a_failed_load_left_empty_outlasts_the_next_success(table, deployment):
    deployment.configure(**table.warehouse.config(VOLUME, options={"namespace": "n"}))
    statuses = []
    for day, amount in enumerate((1000, 0, 1000)):
        loaded = noon_after(day) - 9
        deployment.send(run(loaded, "load", [], ["t"], "COMPLETE" if amount else "FAIL"))
        table.live(day, amount)
        statuses.append(deployment.status("t", noon_after(day)))
    assert statuses == [("healthy",), ("broken", "failed load"), ("broken", "check_failed volume")]
    assert (deployment.status("t", noon_after(2) - 8)[0], table.open_days(noon_after(2))) == ("at_risk", [1])


def reported(deployment, days, *more, **facets):
    """Airflow loads at 03:00 each day. Returns the checks that fail at noon after the last."""

    def load(day, rows, time, cleared):
        counted = dataset("orders", **facets) | {"outputFacets": {"outputStatistics": {"rowCount": rows}}}
        dag_run = DagRun("shop", time, due=day * 24 + 3, cleared=cleared)
        return dag_run.task("load", time, outputs=[counted], lasts=timedelta(minutes=5)).end(time + 0.2)

    deployment.configure(datasets=[{"table": "orders", "checks": [{"type": "volume"}]}])
    deployment.send(*(load(day, 1000, day * 24 + 3, 0) for day in range(-20, 0)))
    deployment.send(*(load(day, rows, day * 24 + 3, 0) for day, rows in enumerate(days)))
    deployment.send(*(load(day, 1000, time, 1) for day, time in more))
    for day in range(len(days)):
        deployment.poll(noon_after(day))
    trace = deployment.trace("orders", noon_after(len(days) - 1))
    return [cause.check for cause in (*trace.causes, *trace.symptoms) if cause.check]


def test_a_short_load_that_events_report_stays_open(deployment):
    assert reported(deployment, [400, 1000, 1000]) == ["volume"]


@pytest.mark.parametrize("time", [25, 65])
def test_a_rerun_fills_the_day_that_it_was_due_on(deployment, time):
    assert reported(deployment, [400, 1000, 1000], (0, time)) == []


def test_a_table_that_is_rebuilt_whole_keeps_no_short_load(deployment):
    overwrite = {"lifecycleStateChange": {"lifecycleStateChange": "OVERWRITE"}}
    assert reported(deployment, [400, 1000], **overwrite) == []


def test_a_partition_that_was_built_on_a_short_day_needs_its_own_rebuild(deployment, table):
    def summed(day, time, **options):
        sql = f"delete from sums where d = '{at(24 * day):%F}'; insert into sums select * from t"
        dag = DagRun("d", time, due=24 * day, timetable=DAILY, **options)
        return dag.task("sum", time, ["t"], ["sums"], sql=sql).end(time + 0.2, sum="success")

    deployment.configure(**table.warehouse.config(VOLUME, options={"namespace": "n"}))
    for day, amount in enumerate([1000, 0, 1000, 1000]):
        deployment.send(run(24 * day + 24, "load", [], ["t"]), summed(day + 1, 24 * day + 25))
        table.live(day, amount)
    table.load({1: 1000})
    deployment.send(run(110, "load", [], ["t"]), summed(5, 121))
    table.look(111)
    answer = deployment.trace("sums", 122)
    assert [(cause.check, cause.fixed) for cause in answer.causes] == [("volume", True)]
    assert [step.command.split()[-2][:10] for step in answer.rerun] == [f"{at(48):%F}"]
    deployment.send(summed(2, 123, cleared=1))
    assert deployment.trace("sums", 124).causes == []
