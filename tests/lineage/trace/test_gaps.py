from tests.support.airflow import DagRun
from tests.support.dbt import model
from tests.support.events import dataset, run


def gaps(deployment, name, time):
    return [(gap.dataset.name, gap.message) for gap in deployment.trace(name, time).gaps]


def test_a_table_that_is_only_read_is_unknown_and_harms_no_reader(deployment):
    deployment.send(run(1, "build", ["a"], ["b"]))
    assert (deployment.status("a", 2), deployment.status("b", 2)) == (("unknown",), ("healthy",))
    assert gaps(deployment, "a", 2) == [("a", "No job has reported writing it, and nothing has checked it.")]


def test_a_table_is_unknown_until_its_first_build_ends(deployment):
    deployment.send(run(1, "load", [], ["t"], None))
    assert deployment.status("t", 0) == deployment.status("t", 2) == ("unknown",)
    assert gaps(deployment, "t", 2) == [("t", "No run has finished writing it yet.")]


def test_an_ephemeral_input_without_sql_is_a_gap_for_all_below(deployment):
    deployment.send(model(1, "m", [dataset("e", dbt_model={"config": {"materialized": "ephemeral"}})]))
    deployment.send(model(2, "t", ["m"]))
    assert gaps(deployment, "t", 3) == [
        ("m", "It reads the ephemeral model e, whose own inputs were not sent.")
    ]


def test_a_model_without_inputs_or_sql_is_a_gap(deployment):
    deployment.send(model(1, "t"))
    assert gaps(deployment, "t", 2) == [
        ("t", "model.shop.t listed no inputs and sent no SQL, so nothing upstream of it can be seen.")
    ]


def test_sql_that_cannot_be_parsed_is_a_gap(deployment):
    deployment.send(model(1, "t", ["a"], sql="select from where ("))
    assert gaps(deployment, "t", 2)[0][1].startswith("The SQL of model.shop.t could not be parsed")


def test_a_custom_timetable_is_a_gap_until_the_schedule_is_declared(deployment):
    deployment.send(DagRun("d", 1, timetable={"workdays": True}).task("load", 1, [], ["t"]).events)
    assert gaps(deployment, "t", 2)[0][1].startswith("Missed runs of d may go unnoticed")
    deployment.configure(jobs=[{"namespace": "n", "name": "d", "schedule": "0 1 * * *"}])
    assert gaps(deployment, "t", 2) == []
