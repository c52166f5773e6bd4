import pytest

from sql.errors import NotFoundError
from tests.support.events import dataset, run


@pytest.fixture
def deployment(deployment):
    outputs = [
        "shop.raw.orders",
        "shop.marts.orders",
        "shop.marts.fct_orders",
        dataset("shop.raw.orders", "other"),
    ]
    deployment.send(run(1, "load", [], outputs))
    return deployment


@pytest.mark.parametrize(
    ("asked", "found"),
    [
        ("marts.orders", "shop.marts.orders"),
        ("FCT_ORDERS", "shop.marts.fct_orders"),
        ("t_orders", "shop.marts.fct_orders"),
    ],
)
def test_any_unambiguous_suffix_will_do(deployment, asked, found):
    assert deployment.trace(asked, 2).dataset.name == found


def test_an_ambiguous_name_lists_the_candidates(deployment):
    with pytest.raises(
        NotFoundError, match=r"(?s)matches 2 datasets.*raw.orders \(n\).*raw.orders \(other\)"
    ):
        deployment.trace("raw.orders", 2)
    assert deployment.trace("raw.orders", 2, "other").dataset.namespace == "other"


def test_an_unknown_name_suggests_the_nearest(deployment):
    with pytest.raises(NotFoundError, match=r"Did you mean:\n  shop.marts.fct_orders"):
        deployment.trace("marts.fct_ordrs", 2)
