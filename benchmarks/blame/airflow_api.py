"""Has Hopwatch poll a stand-in for the API of each simulated Airflow."""

from datetime import timedelta

from sqlalchemy import func, select

from benchmarks.blame.product import Hopwatch
from benchmarks.blame.simulator.calendar import instant
from benchmarks.blame.simulator.deployment import CRON
from benchmarks.blame.simulator.wire import Event
from benchmarks.blame.simulator.world import World
from monitors.airflow.client import Airflow
from monitors.airflow.config import AirflowConfig
from monitors.airflow.poller import Poller
from sql.schema import marks
from tests.support.airflow_api import LOGIN, AirflowApi

# A poll this long after the last change would find nothing, and a day has thousands of those.
QUIET = timedelta(seconds=90)


class SimulatedApi:
    def __init__(self, world: World, hopwatch: Hopwatch) -> None:
        self._world, self._hopwatch, self._now = world, hopwatch, 0
        self._dags = [dag for dag in world.deployment.dags if dag.scheduler != CRON]
        self._apis = {dag.scheduler: AirflowApi(lambda: instant(self._now)) for dag in self._dags}
        configs = (AirflowConfig(url="http://airflow.test", namespace=name, **LOGIN) for name in self._apis)
        self._pollers = {
            config.namespace: Poller(Airflow(config, self._apis[config.namespace].transport))
            for config in configs
        }
        self._polled_at = dict.fromkeys(self._apis, instant(0))
        world.wire.on_send = self._observe

    def poll(self, now: int) -> None:
        self._now, hopwatch = now, self._hopwatch
        for name, api in self._apis.items():
            self._note_holds(name, api)
            if api.changed_at and self._polled_at[name] < api.changed_at + QUIET:
                self._pollers[name].poll(hopwatch.store, hopwatch.settings, api.clock)
                self._polled_at[name] = api.clock()
                api.requests.clear()
                with hopwatch.store.read() as connection:
                    if connection.scalar(select(func.count()).select_from(marks)):
                        hopwatch.wake()

    def _observe(self, event: Event) -> None:
        if api := self._apis.get(event["job"]["namespace"]):
            api.observe(event)

    def _note_holds(self, name: str, api: AirflowApi) -> None:
        outage = self._world.hold_on(name)
        heartbeat_at = instant(outage.starts_at) if outage else None
        if heartbeat_at != api.heartbeat_at:
            api.heartbeat_at, api.changed_at = heartbeat_at, api.clock()
        for dag in (dag for dag in self._dags if dag.scheduler == name and dag.name in api.dags):
            if (is_paused := bool(self._world.hold_on(dag))) != api.dag(dag.name)["is_paused"]:
                api.dag(dag.name, is_paused=is_paused)
                api.changed_at = api.clock()
