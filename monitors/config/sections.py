"""The sections of the config, with the whole config last. Each section is optional."""

from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    SecretStr,
    field_validator,
    model_validator,
)

from lineage.environments import PRODUCTION, Rule
from lineage.names import Name
from lineage.producers.event import clean_name
from lineage.timetables import Cron, Interval, Timetable
from monitors.airflow.config import AirflowConfig
from monitors.alerts.channels.base import web_address
from monitors.alerts.routes import AlertsConfig
from monitors.checks.base import check_names
from monitors.checks.calendars import Calendar, DaysOff
from monitors.config.check_types import AnyCheck
from monitors.kafka.config import KafkaConfig
from monitors.slos.objectives import SloConfig
from monitors.validation import Cadence, Duration, Names, OneOrMore, Section, Text, ZoneName, as_list
from monitors.warehouses.registry import WarehouseConfig

SHORTEST_TOKEN = 16

USUAL_PATH = "/api/v1/lineage"

LONGEST_PAUSE = timedelta(hours=6)

USUAL_CADENCE = timedelta(minutes=15)


class AccessConfig(Section):
    tokens: dict[Text, SecretStr] = Field(default_factory=dict)
    proxy_header: Text | None = None
    trusted_proxies: tuple[IPvAnyNetwork, ...] = ()

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if bool(self.proxy_header) != bool(self.trusted_proxies):
            raise ValueError(
                "give proxy_header and trusted_proxies together, or anyone could send the header"
            )
        secrets = {token.get_secret_value() for token in self.tokens.values()}
        if len(secrets) < len(self.tokens) or any(len(secret) < SHORTEST_TOKEN for secret in secrets):
            raise ValueError(f"each name needs a token of its own, of at least {SHORTEST_TOKEN} characters")
        return self


def _not_an_option(name: str) -> str:
    if name.startswith("-"):
        raise ValueError("must not start with a dash")
    return name


GitName = Annotated[Text, AfterValidator(_not_an_option)]


class GitConfig(Section):
    # What proposals branch from.
    base: GitName | None = None
    # Where they are pushed. Without one they stay in the local repository.
    remote: GitName | None = None


class ContractsConfig(Section):
    folder: Path | None = None
    warehouse: Text | None = None
    every: Cadence = timedelta(minutes=15)
    on_write: bool = True
    git: GitConfig = GitConfig()


class AliasEnd(Section):
    namespace: Text
    name: Text | None = None


End = Annotated[
    AliasEnd, BeforeValidator(lambda value: {"namespace": value} if isinstance(value, str) else value)
]


class AliasConfig(Section):
    """Two namespaces, or two datasets, that are one. `to` is the name that is shown."""

    source: End = Field(alias="from")
    to: End

    @property
    def datasets(self) -> tuple[Name, Name] | None:
        if self.source.name is None or self.to.name is None:
            return None
        source = clean_name(self.source.namespace, self.source.name)
        return source, clean_name(self.to.namespace, self.to.name)

    @property
    def namespaces(self) -> tuple[str, str] | None:
        ends = clean_name(self.source.namespace, "").namespace, clean_name(self.to.namespace, "").namespace
        return None if self.datasets else ends

    @model_validator(mode="after")
    def _ends_are_alike(self) -> Self:
        if (self.source.name is None) != (self.to.name is None):
            raise ValueError("give `from` and `to` as two namespaces, or as two {namespace, name}")
        return self


class EnvironmentConfig(Section):
    name: Text
    namespace: OneOrMore | None = None
    database: OneOrMore | None = None
    schema_: OneOrMore | None = Field(None, alias="schema")
    job: OneOrMore | None = None
    ignore: bool = False

    @property
    def rule(self) -> Rule:
        patterns = self.namespace or (), self.database or (), self.schema_ or (), self.job or ()
        return Rule(self.name, *patterns, self.ignore)

    @model_validator(mode="after")
    def _matches_something(self) -> Self:
        if not (self.namespace or self.database or self.schema_ or self.job):
            raise ValueError("give a pattern for namespace, database, schema or job")
        if self.job and (self.database or self.schema_):
            raise ValueError("a job has no database or schema; make these two entries with one name")
        if self.ignore and self.name == PRODUCTION:
            raise ValueError("production cannot be ignored; give the entry another name")
        return self


class OpenLineageConfig(Section):
    url: SecretStr
    api_key: SecretStr | None = None
    # Of the jobs that stand for gates and checks. Tables keep their own.
    namespace: Text = "hopwatch"
    send: Annotated[tuple[Literal["gates", "checks"], ...], Field(min_length=1)] = ("gates",)
    timeout: Cadence = timedelta(seconds=5)

    @property
    def endpoint(self) -> str:
        """An address with a path is the whole endpoint, as in the Java client."""
        parts = urlsplit(self.url.get_secret_value().strip())
        return parts._replace(path=parts.path if parts.path.strip("/") else USUAL_PATH).geturl()

    @field_validator("url")
    @classmethod
    def _is_a_web_address(cls, url: SecretStr) -> SecretStr:
        web_address(url.get_secret_value().strip())
        return url


class RetentionConfig(Section):
    """Whatever has no limit is kept for good."""

    events: Cadence | None = None
    check_results: Cadence | None = None
    observations: Cadence | None = None
    incidents: Cadence | None = None

    @property
    def every(self) -> timedelta | None:
        """A pass works out every status, so it runs no more often than is useful."""
        limits = [limit for _, limit in self if limit]
        return min(LONGEST_PAUSE, min(limits) / 2) if limits else None


class JobConfig(Section):
    namespace: Text
    name: Text
    schedule: OneOrMore | None = None
    max_gap: Cadence | None = None
    timezone: ZoneName = "UTC"
    grace: Duration | None = None
    owner: Text | None = None
    inputs: Names | None = None
    outputs: Names | None = None
    partitioned: bool | None = None

    @cached_property
    def timetable(self) -> Timetable | None:
        if self.max_gap:
            return Interval(seconds=self.max_gap.total_seconds())
        return Cron(self.schedule, self.timezone) if self.schedule else None

    @model_validator(mode="after")
    def _has_one_schedule(self) -> Self:
        if self.schedule and self.max_gap:
            raise ValueError("give either schedule or max_gap, not both")
        said = (self.timetable, self.grace, self.owner, self.inputs, self.outputs, self.partitioned)
        if all(value is None for value in said):
            raise ValueError(
                "give the job a schedule (a cron expression), a max_gap, a grace, an owner, inputs, outputs "
                "or partitioned"
            )
        return self


class DatasetConfig(DaysOff):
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
    ready_by: Text | None = None
    sample: bool = True
    sample_columns: Names = ()
    masked_columns: Names = ()
    checks: tuple[AnyCheck, ...] = ()
    slos: tuple[SloConfig, ...] = ()

    @cached_property
    def check_names(self) -> list[str]:
        return check_names(self.checks)

    @cached_property
    def deadlines(self) -> Calendar | None:
        return self.calendar(self.ready_by, ZoneInfo(self.timezone)) if self.ready_by else None

    def cadence_of(self, slo: SloConfig) -> timedelta:
        is_by_deadline = slo.indicator == "timeliness" and slo.source != "external"
        return self.deadlines.mean_gap if self.deadlines and is_by_deadline else self.every

    @model_validator(mode="after")
    def _has_its_deadlines(self) -> Self:
        self.check_calendar("ready_by", self.ready_by)
        for slo in (slo for slo in self.slos if slo.indicator == "timeliness"):
            if slo.source != "external" and not self.ready_by:
                raise ValueError("a timeliness SLO counts deadlines; add a ready_by, such as '0 7 * * *'")
            if slo.window < self.cadence_of(slo):
                raise ValueError("the timeliness SLO's window is shorter than the time between deadlines")
        return self


class Config(Section):
    public_url: Annotated[str, AfterValidator(web_address)] | None = None
    allowed_hosts: tuple[Text, ...] = ()
    access: AccessConfig = AccessConfig()
    sweep_every: Cadence = timedelta(seconds=15)
    kafka: KafkaConfig | None = None
    spool: Path | None = None
    airflow: Annotated[tuple[AirflowConfig, ...], BeforeValidator(as_list)] = ()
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

    @field_validator("airflow")
    @classmethod
    def _have_own_namespaces(cls, instances: tuple[AirflowConfig, ...]) -> tuple[AirflowConfig, ...]:
        if len({instance.namespace for instance in instances}) < len(instances):
            raise ValueError("each Airflow needs a namespace of its own, or their DAGs cannot be told apart")
        return instances
