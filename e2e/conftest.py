import pytest

from e2e.support.evidence import evidence
from e2e.support.startup import assembled_shop

SHOP = pytest.StashKey()


@pytest.fixture(scope="session")
def idle_shop(pytestconfig):
    with assembled_shop() as shop:
        pytestconfig.stash[SHOP] = shop
        yield shop
        del pytestconfig.stash[SHOP]


@pytest.fixture(scope="session")
def running_shop(idle_shop):
    """One estate for all scenarios, after a first scheduled run of each DAG."""
    idle_shop.airflow.start()
    for dag in ("load_fx", "load_orders", "dbt_shop"):
        assert idle_shop.airflow.unpause(dag) == "success", f"the first run of {dag} failed"
    return idle_shop


@pytest.fixture
def shop(running_shop):
    """The estate, healthy and with no alerts. A scenario must leave it healthy."""
    running_shop.assert_healthy()
    assert running_shop.receiver.taken() == []
    yield running_shop
    running_shop.receiver.requests.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and SHOP in item.config.stash:
        report.sections.extend(evidence(item.config.stash[SHOP]))
    return report
