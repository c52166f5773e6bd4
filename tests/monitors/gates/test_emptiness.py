from tests.support.gates import gate, open_incidents, task

IDS = {"type": "not_null", "column": "id"}


def test_no_rows_stop_a_gate_unless_that_is_allowed(estate, warehouse):
    warehouse.table("id int, ts timestamp", [(1, "2026-09-01 10:00:00")])
    warehouse.table("id int, ts timestamp", name="s")
    estate.configure(**warehouse.config(IDS))
    quiet_day = {
        "data_interval_start": "2026-09-02",
        "data_interval_end": "2026-09-03",
        "interval_column": "ts",
    }
    for scope in ({"table": "s"}, {"partition": {"id": 2}}, quiet_day):
        answer = gate(estate, 1, **scope)
        assert (answer.stop, answer.status, answer.results[-1].check) == (True, "fail", "gate_has_rows")
        assert not gate(estate, 2, allow_empty=True, **scope).stop
        assert open_incidents(estate) == []
    assert [each.check for each in gate(estate, 3).results] == ["not_null(id)"]
    estate.configure(**warehouse.config(IDS | {"allow_empty": True}))
    assert gate(estate, 4, table="s").status == "pass"


def test_mapped_tasks_report_an_empty_table_once_and_rows_end_it(estate, orders):
    def mapped(time, run):
        for index, check in enumerate(("ids", "amounts")):
            gate(estate, time, table="s", checks=[check], run=task(run, map_index=index))

    orders.table("id int, amount int", name="s")
    mapped(1, "r1")
    (incident,) = open_incidents(estate)
    assert len(incident.cause.message.splitlines()) == 1
    orders.insert([(1, 1)], "s")
    mapped(2, "r2")
    assert open_incidents(estate) == []
