"""What happened to an incident and what people did about it, in order."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, insert, select

from lineage.text import storable
from sql.schema import incident_entries


@dataclass(frozen=True)
class TimelineEntry:
    at: datetime
    action: str
    by: str | None = None
    note: str | None = None


def add_entry(connection: Connection, incident_id: int | None, entry: TimelineEntry) -> None:
    by, note = (each and storable(each) for each in (entry.by, entry.note))
    connection.execute(
        insert(incident_entries).values(
            incident_id=incident_id, at=entry.at, action=entry.action, person=by, note=note
        )
    )


def timeline_of(connection: Connection, incident_id: int) -> list[TimelineEntry]:
    query = (
        select(incident_entries)
        .where(incident_entries.c.incident_id == incident_id)
        .order_by(incident_entries.c.id)
    )
    return [TimelineEntry(row.at, row.action, row.person, row.note) for row in connection.execute(query)]
