import pytest

from sql.errors import InputError
from tests.support.dbt import checks
from tests.support.slos import external, observe, reviewed, slo, status


@pytest.mark.parametrize(
    ("target", "hours", "marks", "level"),
    [
        (0.995, 0.25, "." * 30 + "x", "warn"),
        (0.995, 0.25, "." * 30 + "xx", "page"),
        (0.995, 0.25, "." * 30 + "xxxx..", "ok"),
        (0.995, 0.25, "x", "warn"),
        (0.99, 24, "." * 27 + "x", "warn"),
        (0.99, 24, "." * 26 + "xx", "page"),
        (0.99, 24, "." * 25 + "xx.", "ok"),
        (0.9, 0.25, "." * 30 + "xxx", "ok"),
        (0.9, 0.25, "." * 30 + "xxxx", "page"),
        (0.5, 24, "." * 9 + "xxxx", "page"),
        (1, 0.25, "." * 30, "ok"),
        (1, 0.25, "." * 30 + "x", "warn"),
        (1, 0.25, "." * 30 + "xx", "page"),
    ],
)
def test_the_level_holds_until_the_next_observation(deployment, target, hours, marks, level):
    deployment.configure(datasets=[external(every=f"{hours * 60:g}m", target=target)])
    observe(deployment, marks, 0, hours)
    assert {status(deployment, hours * share).level for share in (0, 0.9, 1.1)} == {level}
    assert status(deployment, hours * 3).level == "no_data"


def test_a_new_slo_has_no_data_and_a_gap_is_no_pass(deployment):
    deployment.configure(datasets=[external()])
    new = status(deployment, 0)
    assert (new.level, new.attainment, new.burn, new.spent) == ("no_data", None, None, False)
    observe(deployment, "x.    ..", 0)
    assert (status(deployment, 0).coverage, status(deployment, 0).attainment) == (0.5, 0.75)


def test_a_lowered_target_does_not_rewrite_the_past(deployment):
    for time, target in ((1, 0.99), (2, 0.9)):
        deployment.configure(datasets=[external(target=target)])
        deployment.sweep(time, everything=True)
    assert [status(deployment, time).target for time in (0, 1.5, 2)] == [0.99, 0.99, 0.9]
    assert [slo.target for slo in status(deployment, 2).targets] == [0.99, 0.9]


def test_the_review_has_the_least_budget_first(deployment):
    deployment.configure(datasets=[external(table, target=0.9) for table in "abc"])
    for table, failed in zip("abc", (1, 12, 5), strict=True):
        observe(deployment, ("x" * failed).ljust(100, "."), 0, table=table)
    found = [(slo.dataset, slo.budget_remaining, slo.spent) for slo in reviewed(deployment, 0).slos]
    assert found == [("b", -2, True), ("c", 5, False), ("a", 9, False)]


@pytest.mark.parametrize(
    ("datasets", "flag"),
    [
        ([external(reviewed="2026-06-01")], "not been confirmed since 2026-06-01"),
        ([external(every="1d", target=0.99, window="30d")], "allows no failure at all"),
        ([external(f"t{n}") for n in range(31)], "31 datasets have SLOs"),
        ([{"table": "t", "slos": [slo()]}], "Nothing measures the freshness of t"),
    ],
)
def test_the_review_flags(deployment, datasets, flag):
    deployment.configure(datasets=datasets)
    (found,) = reviewed(deployment, 0).flags
    assert flag in found


def test_the_review_flags_a_test_that_has_warned_for_weeks(deployment):
    deployment.send(
        *(checks(24 * day, "t", old="warn", new="warn" if day > 9 else "pass") for day in range(16))
    )
    (flag,) = reviewed(deployment, 24 * 15 + 1).flags
    assert "The test old on t" in flag


@pytest.mark.parametrize(
    "wrong",
    [
        {"consumer": None},
        {"consequence": ""},
        {"target": 99.5},
        {"threshold": -1},
        {"threshold": "soon"},
        {"page": {"long": "5m", "short": "1h"}},
        {"window": "5m"},
    ],
)
def test_an_invalid_slo_is_a_config_error(deployment, wrong):
    with pytest.raises(InputError):
        deployment.configure(datasets=[{"table": "t", "slos": [slo() | wrong]}])
