"""Every section of the config. Each is optional."""

from datetime import timedelta
from functools import cached_property
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from lineage.environments import PRODUCTION
from lineage.schedules.timetables import Cron, Interval, Timetable
from monitors.alerts.channels.base import web_address
from monitors.alerts.routes import AlertsConfig
from monitors.checks.registry import AnyCheck
from monitors.config.access import AccessConfig
from monitors.config.contracts import ContractsConfig
from monitors.config.fields import Cadence, Duration, OneOrMore, Section, Text, ZoneName
from monitors.config.naming import AliasConfig, EnvironmentConfig
from monitors.emitting.config import OpenLineageConfig
from monitors.kafka.config import KafkaConfig
from monitors.retention.config import RetentionConfig
from monitors.slos.definitions import SloConfig
from monitors.warehouses.registry import WarehouseConfig


class ReferenceProblem(ValueError):  # noqa: N818
    """A fault between sections, with the place to report it at."""

    def __init__(self, location: tuple[str | int, ...], message: str) -> None:
        super().__init__(message)
        self.location = location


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
    every: Cadence = timedelta(minutes=15)
    # Its checks also run whenever an event reports a write.
    on_write: bool = False
    tolerates: Cadence | None = None
    checks: tuple[AnyCheck, ...] = ()
    slos: tuple[SloConfig, ...] = ()

    @cached_property
    def check_names(self) -> list[str]:
        """A second check of one type is numbered, unless it has a name."""
        names: list[str] = []
        for check in self.checks:
            count = sum(each.label == check.label for each in self.checks[: len(names)])
            names.append(f"{check.label}_{count + 1}" if count else check.label)
        return names

    @model_validator(mode="after")
    def _checks_can_run(self) -> Self:
        if not self.warehouse and not all(check.can_use_events for check in self.checks):
            raise ValueError(
                "a dataset with checks needs a warehouse; name one from the warehouses section "
                "(only a volume check without measure, where or by can do without)"
            )
        for check in self.checks:
            if self.warehouse and check.needs_time and not (check.time_column or self.time_column):
                raise ValueError(f"a {check.type} check needs the dataset's time_column; add one")
        return self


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

    @model_validator(mode="after")
    def _contracts_have_their_warehouse(self) -> Self:
        if (name := self.contracts.warehouse) and name not in self.warehouses:
            known = ", ".join(self.warehouses) or "none; add a warehouses section"
            raise ReferenceProblem(
                ("contracts", "warehouse"), f"no warehouse is named {name!r} (known: {known})"
            )
        return self

    @model_validator(mode="after")
    def _references_hold(self) -> Self:
        seen: set[tuple[str | None, ...]] = set()
        for index, dataset in enumerate(self.datasets):
            if dataset.warehouse and dataset.warehouse not in self.warehouses:
                known = ", ".join(self.warehouses) or "none; add a warehouses section"
                problem = f"no warehouse is named {dataset.warehouse!r} (known: {known})"
                raise ReferenceProblem(("datasets", index, "warehouse"), problem)
            for number, check in enumerate(dataset.checks):
                if check.other_warehouse and check.other_warehouse not in self.warehouses:
                    problem = (
                        f"no warehouse is named {check.other_warehouse!r} (known: "
                        f"{', '.join(self.warehouses)})"
                    )
                    raise ReferenceProblem(("datasets", index, "checks", number), problem)
            if (key := ("dataset", dataset.warehouse, dataset.table)) in seen:
                raise ReferenceProblem(
                    ("datasets", index), f"{dataset.table} is listed twice; merge the entries"
                )
            seen.add(key)
        return self

    @model_validator(mode="after")
    def _slos_are_sound(self) -> Self:
        seen = set()
        for index, dataset in enumerate(self.datasets):
            for number, slo in enumerate(dataset.slos):
                where = ("datasets", index, "slos", number)
                if (dataset.table, slo.indicator) in seen:
                    raise ReferenceProblem(where, f"{dataset.table} has two {slo.indicator} SLOs; keep one")
                if slo.check and slo.check not in dataset.check_names:
                    raise ReferenceProblem(
                        where, f"no check is named {slo.check!r} (known: {', '.join(dataset.check_names)})"
                    )
                if slo.window < dataset.every:
                    raise ReferenceProblem(where, "the window is shorter than the dataset's `every`")
                seen.add((dataset.table, slo.indicator))
        return self

    @model_validator(mode="after")
    def _names_are_sound(self) -> Self:
        seen: set[tuple[str, ...]] = set()
        for name in set(self.alerts.environments) - {PRODUCTION, *(each.name for each in self.environments)}:
            raise ReferenceProblem(
                ("alerts", "environments"), f"no environment is named {name!r}; add it under environments"
            )
        for index, job in enumerate(self.jobs):
            if (key := ("job", job.namespace, job.name)) in seen:
                problem = f"{job.name} is listed twice; give one entry a list of schedules"
                raise ReferenceProblem(("jobs", index), problem)
            seen.add(key)
        return self
