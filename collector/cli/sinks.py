"""Where imported events go: into the store, or to a running collector."""

from collections.abc import Sequence
from typing import Any, Protocol

from collector.cli.remote import Remote
from collector.exploring import Explorer
from collector.installation import Installation
from collector.listing import JobList
from lineage.explore.catalog import DatasetPage
from lineage.ingest import log
from lineage.ingest.parse import Entry, Sieve
from lineage.names import Name
from lineage.producers.event import BadEventError

MATCHES_READ = 20


class Sink(Protocol):
    # Of the events taken, as far as the sink can tell.
    duplicates: int
    ignored: int

    def take(self, entries: Sequence[Entry]) -> None: ...

    def find_datasets(self, search: str) -> list[Name]: ...

    def find_jobs(self, search: str) -> list[Name]: ...


class LocalSink:
    def __init__(self, site: Installation) -> None:
        self._site, self._sieve = site, Sieve(site.settings.environments)
        self.duplicates = self.ignored = 0

    def take(self, entries: Sequence[Entry]) -> None:
        kept = self._sieve.kept(entries)
        self.ignored += len(entries) - len(kept)
        self.duplicates += len(kept) - log.append(self._site.store, kept)

    def find_datasets(self, search: str) -> list[Name]:
        page = Explorer(self._site).datasets(q=search, namespace=None, limit=MATCHES_READ, offset=0, at=None)
        return [each.dataset for each in page.datasets]

    def find_jobs(self, search: str) -> list[Name]:
        page = Explorer(self._site).jobs(q=search, namespace=None, limit=MATCHES_READ, offset=0, at=None)
        return [each.job for each in page.jobs]


class RemoteSink:
    def __init__(self, collector: Remote) -> None:
        self._collector = collector
        self.duplicates = self.ignored = 0

    def take(self, entries: Sequence[Entry]) -> None:
        # The collector removes the secrets itself, and needs them to know an event that it stored with them.
        body = b"[" + b",".join(entry.original or entry.body for entry in entries) + b"]"
        if failed := self._collector.post("lineage/batch", dict[str, Any], body).get("failed_events"):
            raise BadEventError(
                f"The collector refused an event that this release accepts: {failed[0]['reason']}"
            )

    def find_datasets(self, search: str) -> list[Name]:
        return [
            each.dataset
            for each in self._collector.get("datasets", DatasetPage, q=search, limit=MATCHES_READ).datasets
        ]

    def find_jobs(self, search: str) -> list[Name]:
        return [each.job for each in self._collector.get("jobs", JobList, q=search, limit=MATCHES_READ).jobs]
