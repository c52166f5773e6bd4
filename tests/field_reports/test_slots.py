"""Which run fills which slot."""

import pytest

from tests.support.events import at, run


def declare(deployment, schedule, since=21.5):
    deployment.configure(since, jobs=[{"namespace": "n", "name": "load", "schedule": schedule}])


def nominal(start, end=None):
    times = {"nominalStartTime": at(start).isoformat()}
    return {"nominalTime": times | ({"nominalEndTime": at(end).isoformat()} if end else {})}


@pytest.mark.parametrize("facets", [nominal(21), nominal(21, 22), nominal(-2), None])
def test_a_run_fills_the_slot_at_which_it_fired(deployment, facets):
    declare(deployment, "0 22 * * *")
    deployment.send(run(22, "load", [], ["t"], run_facets=facets))
    assert deployment.missed(23) == {}


def test_an_hourly_run_whose_nominal_time_is_the_hour_before_fills_this_hour(deployment):
    declare(deployment, "0 * * * *")
    deployment.send(run(22, "load", [], ["t"], run_facets=nominal(21)))
    assert (deployment.missed(22.9), deployment.missed(23.5)["load"].due_at) == ({}, at(23))


def test_a_backfill_of_last_week_does_not_fill_todays_slot(deployment):
    declare(deployment, "0 22 * * *")
    deployment.send(run(22, "load", [], ["t"], run_facets=nominal(22 - 168)))
    assert deployment.missed(23)["load"].due_at == at(22)


def test_a_declared_job_may_have_several_crons(deployment):
    declare(deployment, ["0 12 * * *", "30 17 * * *"], since=0)
    deployment.send(run(12, "load"))
    assert (deployment.missed(17), deployment.missed(18)["load"].due_at) == ({}, at(17.5))
