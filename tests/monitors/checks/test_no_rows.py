"""A check that finds no rows to judge neither vouches for its table nor ends a failure."""

import pytest

NOT_NULL = {"type": "not_null", "column": "x", "warn_rows": 0, "max_rows": 1}


def events(estate, time):
    estate.poll(time)
    return [each["event"] for each in estate.sweep(time)]


@pytest.mark.parametrize("check", [NOT_NULL, {"type": "distinct_count", "column": "x", "max": 5}])
def test_an_empty_table_is_not_called_healthy(estate, lite, check):
    lite.table("x INT", [])
    estate.configure(**lite.config(check))
    estate.poll(1)
    trace = estate.trace("t", 1)
    assert trace.status == "unknown"
    assert "no rows" in str(trace.gaps)


@pytest.mark.parametrize("refilled", [[1], [1, None]])
def test_emptying_a_failing_table_resolves_nothing_until_it_has_rows_again(estate, lite, refilled):
    lite.table("x INT", [None, None])
    estate.configure(**lite.config(NOT_NULL))
    assert events(estate, 1) == ["opened"]
    lite.execute("DELETE FROM t")
    assert (events(estate, 1.25), estate.trace("t", 1.25).status) == ([], "broken")
    lite.insert(refilled)
    assert (events(estate, 1.5), estate.trace("t", 1.5).status) == (["resolved"], "healthy")


@pytest.mark.parametrize("setting", [{"allow_empty": True}, {"severity": "warn"}])
def test_the_config_can_let_the_failure_of_an_emptied_table_go(estate, lite, setting):
    lite.table("x INT", [None, None])
    estate.configure(**lite.config(NOT_NULL))
    events(estate, 1)
    lite.execute("DELETE FROM t")
    events(estate, 1.25)
    estate.configure(**lite.config(NOT_NULL | setting))
    estate.poll(1.5)
    assert [each["event"] for each in estate.sweep(1.5, everything=True)] == ["resolved"]
