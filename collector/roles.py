"""Which part of the work a server does. Every role serves the pages and the rest of the API."""

from enum import StrEnum


class ServerRole(StrEnum):
    ALL = "all"
    INGEST = "ingest"
    MONITORS = "monitors"

    @property
    def ingests(self) -> bool:
        return self is not ServerRole.MONITORS

    @property
    def monitors(self) -> bool:
        return self is not ServerRole.INGEST
