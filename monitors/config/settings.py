"""Derives from the config the monitors, the SLOs and the settings of lineage."""

from functools import partial
from importlib.metadata import version

from pydantic import SecretStr, ValidationError

from lineage.environments import Environments
from lineage.names import Name, key_of
from lineage.settings import DeclaredDataset, DeclaredJob, DeclaredSlo, Settings
from monitors.alerts.routes import AlertRoute
from monitors.anomaly.automatic import watched_datasets, watched_warehouses
from monitors.checks.history import StoredCheck
from monitors.checks.monitor import Monitor
from monitors.config.sections import Config, DatasetConfig
from monitors.slos.objectives import Objective, SloConfig
from sql.errors import InputError


def monitors_of(config: Config) -> list[Monitor]:
    return [monitor for dataset in config.datasets for monitor in _monitors(config, dataset)]


def lineage_settings(config: Config) -> Settings:
    return Settings(
        jobs={
            Name(job.namespace, job.name): DeclaredJob(
                job.timetable, job.grace, job.owner, job.inputs or (), job.outputs, job.partitioned
            )
            for job in config.jobs
        },
        datasets=[
            DeclaredDataset(
                table=dataset.table,
                name=_full_name(config, dataset),
                owner=dataset.owner,
                runbook=dataset.runbook,
                tolerates=dataset.tolerates,
                ready_by=dataset.deadlines,
                checks=[StoredCheck(monitor) for monitor in _monitors(config, dataset)],
                slos=[
                    DeclaredSlo(slo.indicator, slo.consumer, slo.consequence, slo.owner)
                    for slo in dataset.slos
                ],
            )
            for dataset in config.datasets
        ],
        dataset_aliases=dict(alias.datasets for alias in config.aliases if alias.datasets),
        namespace_aliases=dict(alias.namespaces for alias in config.aliases if alias.namespaces),
        environments=Environments(tuple(environment.rule for environment in config.environments)),
        edges_expire_after=config.edges_expire_after,
        polled_namespaces=frozenset(instance.namespace for instance in config.airflow),
        has_buffer=bool(config.kafka or config.spool),
        key=_settings_key(config),
        watched=partial(watched_datasets, watched_warehouses(config.warehouses, monitors_of(config)))
        if config.warehouses
        else None,
    )


def _settings_key(config: Config) -> int:
    """Without the warehouses' addresses, which hold secrets. The tables' full names stand in for them."""
    sections = config.model_dump_json(
        include={"jobs", "datasets", "aliases", "environments", "edges_expire_after"}, serialize_as_any=True
    )
    names = (str(_full_name(config, dataset)) for dataset in config.datasets)
    watching = (
        f"{name} {warehouse.namespace} {warehouse.watch.model_dump_json()}"
        for name, warehouse in config.warehouses.items()
    )
    return key_of(version("hopwatch"), sections, *names, *watching)


def objectives_of(config: Config, settings: Settings) -> list[Objective]:
    return [
        Objective(
            slo,
            dataset.table,
            dataset.cadence_of(slo),
            slo.owner or dataset.owner,
            declared,
            _measuring(config, dataset, slo),
        )
        for dataset, declared in zip(config.datasets, settings.datasets, strict=False)
        for slo in dataset.slos
    ]


def _measuring(config: Config, dataset: DatasetConfig, slo: SloConfig) -> list[Monitor]:
    """The dataset's own checks, or failing those, the ones that contracts put on its table."""
    place = dataset.warehouse, dataset.table
    for entries in (
        [dataset],
        (other for other in config.datasets if (other.warehouse, other.table) == place),
    ):
        found = [
            monitor
            for entry in entries
            for monitor in _monitors(config, entry)
            if (monitor.name == slo.check if slo.check else monitor.check.indicator == slo.indicator)
        ]
        if found:
            return found
    return []


def _full_name(config: Config, dataset: DatasetConfig) -> Name | None:
    return config.warehouses[dataset.warehouse].dataset_name(dataset.table) if dataset.warehouse else None


def _monitors(config: Config, dataset: DatasetConfig) -> list[Monitor]:
    full_name = _full_name(config, dataset) or Name("", dataset.table)
    classified = frozenset(column.lower() for column in dataset.masked_columns)
    masks = [
        classified | check.secret_columns(dataset.table, check.time_column or dataset.time_column)
        for check in dataset.checks
    ]
    alike = [other for other in config.datasets if other.table == dataset.table] if any(masks) else []
    limits = tuple(slo.limit for other in alike for slo in other.slos if slo.limit is not None)
    return [
        Monitor(
            warehouse=dataset.warehouse,
            table=dataset.table,
            dataset=full_name,
            name=name,
            check=check,
            time_column=check.time_column or dataset.time_column,
            timezone=dataset.timezone,
            every=check.every or dataset.every,
            on_write=dataset.on_write,
            samples=dataset.sample,
            sample_columns=dataset.sample_columns,
            masked=masked,
            slo_limits=limits,
        )
        for name, check, masked in zip(dataset.check_names, dataset.checks, masks, strict=True)
    ]


def with_defaults(config: Config, address: str, webhook: str | None) -> Config:
    """Adds what the server learns from its command line."""
    try:
        extra = (AlertRoute(to=SecretStr(webhook)),) if webhook else ()
    except ValidationError:
        raise InputError("--webhook must be an address that starts with https:// or http://.") from None
    alerts = config.alerts.model_copy(update={"routes": config.alerts.routes + extra})
    return config.model_copy(update={"alerts": alerts, "public_url": config.public_url or address})
