"""What a manifest says of its project: which nodes exist, who owns them, and how fresh sources must be."""

from msgspec import Struct

from lineage.producers.event import Event

FACET = "hopwatch_manifest"


class SourceFreshness(Struct, omit_defaults=True):
    # The column, or an expression. None where dbt asks the catalog, or runs a query.
    loaded_at: str | None = None
    warn_seconds: int | None = None
    error_seconds: int | None = None
    # The condition on the rows that count.
    filter: str | None = None


class ProjectSource(Struct, omit_defaults=True):
    table: str
    owner: str | None = None
    freshness: SourceFreshness | None = None


class Project(Struct, omit_defaults=True):
    """A facet of one table that the project builds, which shows the environment of the manifest."""

    # The name of the job of its invocations.
    job: str
    nodes: list[str]
    # The tables that it builds, each with its owner.
    tables: dict[str, str | None] = {}
    sources: list[ProjectSource] = []


def project_in(event: Event) -> Project | None:
    return event.dataset.facets.get(FACET, Project) if event.dataset else None
