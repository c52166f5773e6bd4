"""Every section of the config. Each is optional."""

from datetime import timedelta
from functools import cached_property
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from lineage.timetables import Cron, Interval, Timetable
from monitors.alerts.channels.base import web_address
from monitors.alerts.routes import AlertsConfig
from monitors.checks.base import check_names
from monitors.checks.registry import AnyCheck
from monitors.config.access import AccessConfig
from monitors.config.contracts import ContractsConfig
from monitors.config.naming import AliasConfig, EnvironmentConfig
from monitors.emitting.config import OpenLineageConfig
from monitors.kafka.config import KafkaConfig
from monitors.retention.config import RetentionConfig
from monitors.slos.definitions import SloConfig
from monitors.validation.fields import Cadence, Duration, OneOrMore, Section, Text, ZoneName, as_list
from monitors.warehouses.registry import WarehouseConfig

USUAL_CADENCE = timedelta(minutes=15)

Names = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


class JobConfig(Section):
    namespace: Text
    name: Text
    schedule: OneOrMore | None = None
    max_gap: Cadence | None = None
    timezone: ZoneName = "UTC"
    grace: Duration | None = None
    owner: Text | None = None

    @cached_property
    def timetable(self) -> Timetable | None:
        if self.max_gap:
            return Interval(seconds=self.max_gap.total_seconds())
        return Cron(self.schedule, self.timezone) if self.schedule else None

    @model_validator(mode="after")
    def _has_one_schedule(self) -> Self:
        if self.schedule and self.max_gap:
            raise ValueError("give either schedule or max_gap, not both")
        if self.timetable is None and self.grace is None and self.owner is None:
            raise ValueError("give the job a schedule (a cron expression), a max_gap, a grace or an owner")
        return self


class DatasetConfig(Section):
    table: Text
    warehouse: Text | None = None
    owner: Text | None = None
    runbook: Text | None = None
    time_column: Text | None = None
    timezone: ZoneName = "UTC"
    every: Cadence = USUAL_CADENCE
    # Its checks also run whenever an event reports a write.
    on_write: bool = False
    tolerates: Cadence | None = None
    sample: bool = True
    sample_columns: Names = ()
    masked_columns: Names = ()
    checks: tuple[AnyCheck, ...] = ()
    slos: tuple[SloConfig, ...] = ()

    @cached_property
    def check_names(self) -> list[str]:
        return check_names(self.checks)


class Config(Section):
    public_url: Annotated[str, AfterValidator(web_address)] | None = None
    allowed_hosts: tuple[Text, ...] = ()
    access: AccessConfig = AccessConfig()
    sweep_every: Cadence = timedelta(seconds=15)
    kafka: KafkaConfig | None = None
    openlineage: OpenLineageConfig | None = None
    warehouses: dict[str, WarehouseConfig] = Field(default_factory=dict)
    aliases: tuple[AliasConfig, ...] = ()
    environments: tuple[EnvironmentConfig, ...] = ()
    edges_expire_after: Cadence = timedelta(days=100)
    jobs: tuple[JobConfig, ...] = ()
    datasets: tuple[DatasetConfig, ...] = ()
    contracts: ContractsConfig = ContractsConfig()
    alerts: AlertsConfig = AlertsConfig()
    retention: RetentionConfig = RetentionConfig()
