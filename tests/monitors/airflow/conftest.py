import pytest

from monitors.airflow.client import Airflow
from monitors.airflow.poller import Poller
from tests.support.airflow_api import LOGIN, AirflowApi
from tests.support.events import NAMESPACE, at


class Connected:
    """A deployment that polls the stand-in for Airflow."""

    def __init__(self, deployment, major=3, namespace=NAMESPACE, **settings):
        self.deployment, self.now = deployment, at(0)
        self.api = AirflowApi(lambda: self.now, major)
        self.configure(namespace=namespace, **settings)

    def configure(self, **settings):
        entry = {"url": "http://airflow.test", "namespace": NAMESPACE} | LOGIN | settings
        self.deployment.configure(airflow=[entry])
        self.poller = Poller(self.connect(self.deployment.config.airflow[0]))

    def connect(self, config):
        return Airflow(config, self.api.transport)

    def happen(self, *batches, heard=True):
        """`heard` may also be a function of the event."""
        events = [event for batch in batches for event in batch]
        self.api.observe(*events)
        self.deployment.send([event for event in events if (heard(event) if callable(heard) else heard)])

    def poll(self, time):
        self.now = at(time)
        self.poller.poll(self.deployment.store, self.deployment.settings, lambda: self.now)

    def alerts(self, time):
        self.poll(time)
        return [(message["event"], message["incident"]["title"]) for message in self.deployment.sweep(time)]


@pytest.fixture
def connect(new_deployment):
    return lambda **options: Connected(new_deployment(), **options)


@pytest.fixture
def airflow(connect):
    return connect()
