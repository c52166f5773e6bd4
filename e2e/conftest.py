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
def first_events(idle_shop):
    """Starts Airflow, which all scenarios share. Returns the events of a first run of three DAGs."""
    idle_shop.hopwatch.start()
    idle_shop.airflow.start()
    for dag in ("load_fx", "load_orders", "dbt_shop"):
        assert idle_shop.airflow.run(dag) == "success", f"the first run of {dag} failed"
    idle_shop.wait_until_quiet()
    return idle_shop.sent.events()


@pytest.fixture
def running_shop(idle_shop, first_events):
    """For tests that break nothing and expect no alerts, and so can do with any Hopwatch."""
    return idle_shop


@pytest.fixture
def shop(idle_shop, first_events):
    """The deployment under a new Hopwatch, which knows nothing of other scenarios. Leave the tables sound."""
    idle_shop.wait_until_quiet()
    idle_shop.sent.keep_only(
        lambda event: event in first_events or event["job"]["name"].startswith("load_fx")
    )
    idle_shop.replace_hopwatch()
    idle_shop.assert_healthy()
    return idle_shop


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and SHOP in item.config.stash:
        report.sections.extend(evidence(item.config.stash[SHOP]))
    return report
