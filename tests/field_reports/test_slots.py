"""Which run fills which slot."""

import pytest

from tests.support.events import at, run


def declare(estate, schedule, since=21.5):
    estate.configure(since, jobs=[{"namespace": "n", "name": "load", "schedule": schedule}])


def nominal(start, end=None):
    times = {"nominalStartTime": at(start).isoformat()}
    return {"nominalTime": times | ({"nominalEndTime": at(end).isoformat()} if end else {})}


@pytest.mark.parametrize("facets", [nominal(21), nominal(21, 22), nominal(-2), None])
def test_a_run_fills_the_slot_at_which_it_fired(estate, facets):
    declare(estate, "0 22 * * *")
    estate.send(run(22, "load", [], ["t"], run_facets=facets))
    assert estate.missed(23) == {}


def test_an_hourly_run_whose_nominal_time_is_the_hour_before_fills_this_hour(estate):
    declare(estate, "0 * * * *")
    estate.send(run(22, "load", [], ["t"], run_facets=nominal(21)))
    assert (estate.missed(22.9), estate.missed(23.5)["load"].due_at) == ({}, at(23))


def test_a_backfill_of_last_week_does_not_fill_todays_slot(estate):
    declare(estate, "0 22 * * *")
    estate.send(run(22, "load", [], ["t"], run_facets=nominal(22 - 168)))
    assert estate.missed(23)["load"].due_at == at(22)


def test_a_declared_job_may_have_several_crons(estate):
    declare(estate, ["0 12 * * *", "30 17 * * *"], since=0)
    estate.send(run(12, "load"))
    assert (estate.missed(17), estate.missed(18)["load"].due_at) == ({}, at(17.5))
