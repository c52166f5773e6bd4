"""The latest definition of each project that builds production's tables."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache

import msgspec
from sqlalchemy import Connection, bindparam, func, select

from lineage.attempts import Run
from lineage.environments import PRODUCTION
from lineage.graph.identity import canonical, environment_of
from lineage.names import Name, key_of
from lineage.producers.projects import Project
from lineage.producers.registry import reconciler_of
from lineage.snapshot import Snapshot, cached
from sql.schema import projects

_row = projects.c
_NEWEST_FIRST = (
    select(_row.project_key, _row.job, _row.namespace, _row.name, _row.last_seen)
    .where(_row.first_seen <= bindparam("at"), _row.last_seen >= bindparam("since"))
    .order_by(_row.last_seen.desc(), _row.project_key)
)


@dataclass(frozen=True)
class Definition:
    project: Project

    @cached_property
    def nodes(self) -> frozenset[str]:
        return frozenset(self.project.nodes)

    @cached_property
    def owners(self) -> dict[str, str | None]:
        """By the table's name in lower case."""
        sources = {source.table: source.owner for source in self.project.sources}
        return {table.lower(): owner for table, owner in (sources | self.project.tables).items()}

    @cached_property
    def built(self) -> frozenset[str]:
        return frozenset(map(str.lower, self.project.tables))


@dataclass(frozen=True)
class DeployedProject:
    key: int
    job: str
    # One table that it builds.
    home: Name
    seen_at: datetime


def revision(connection: Connection) -> tuple[int, datetime | None]:
    """Changes whenever `deployed_projects` may."""
    count, last_seen = connection.execute(select(func.count(), func.max(_row.last_seen))).one()
    return count, last_seen


@cached
def deployed_projects(snapshot: Snapshot) -> list[DeployedProject]:
    """One project may be deployed to several databases."""
    asked = {"at": snapshot.at, "since": snapshot.now - snapshot.settings.edges_expire_after}
    found: dict[tuple[str, str, str], DeployedProject] = {}
    for row in snapshot.connection.execute(_NEWEST_FIRST, asked).all():
        home = canonical(snapshot, Name(row.namespace, row.name))
        place = (row.job, *_database_of(home))
        if place not in found and environment_of(snapshot, home) == PRODUCTION:
            found[place] = DeployedProject(row.project_key, row.job, home, min(row.last_seen, snapshot.at))
    return list(found.values())


def projects_key(snapshot: Snapshot) -> int:
    return key_of(*sorted(str(deployed.key) for deployed in deployed_projects(snapshot)))


@cached
def definition_of(snapshot: Snapshot, deployed: DeployedProject) -> Definition:
    return _decoded(snapshot.connection.scalar(select(_row.body).where(_row.project_key == deployed.key)))


def owner_by_project(snapshot: Snapshot, dataset: Name) -> str | None:
    owners = (
        definition_of(snapshot, deployed).owners.get(dataset.name.lower())
        for deployed in deployed_projects(snapshot)
        if deployed.home.namespace == dataset.namespace
    )
    return next(filter(None, owners), None)


def defined_at(snapshot: Snapshot, dataset: Name) -> datetime | None:
    """When the project that builds the table last described it."""
    times = (
        deployed.seen_at
        for deployed in deployed_projects(snapshot)
        if deployed.home.namespace == dataset.namespace
        and dataset.name.lower() in definition_of(snapshot, deployed).built
    )
    return max(times, default=None)


def has_left_definition(snapshot: Snapshot, run: Run) -> bool:
    """Whether every deployment of its project that it may belong to has since been defined without it."""
    project, node = run.parent_link and run.parent_link.detail.parent, reconciler_of(run).node_of(run)
    if not (project and node and deployed_projects(snapshot)):
        return False
    deployments = [deployed for deployed in deployed_projects(snapshot) if deployed.job == project.name]
    tables = [ref.dataset for ref in run.outputs] or filter(None, [run.spec.home])
    places = {_database_of(canonical(snapshot, table)) for table in tables}
    own = [deployed for deployed in deployments if _database_of(deployed.home) in places] or deployments
    return bool(own) and all(
        deployed.seen_at > run.events[-1].event_time and node not in definition_of(snapshot, deployed).nodes
        for deployed in own
    )


def _database_of(table: Name) -> tuple[str, str]:
    """A name of two parts has only a schema, and every developer has another."""
    parts = table.name.lower().split(".")
    return table.namespace, parts[0] if len(parts) > 2 else ""


@lru_cache(maxsize=16)
def _decoded(body: str) -> Definition:
    return Definition(msgspec.json.decode(body, type=Project))
