"""What is stored beside the statuses, so that lists, the overview and `doctor` need not visit every job."""

from datetime import datetime

from lineage.doctor.jobs import job_checkup_rows
from lineage.explore.listing import dataset_listing_rows, job_listing_rows
from lineage.explore.similar_names import similar_name_rows
from lineage.graph.sql_inputs import link_parsed_inputs
from lineage.settings import Settings
from lineage.snapshot import Snapshot, open_snapshot
from lineage.status.overlay import Overlay
from lineage.status.refresh import pending_statuses
from lineage.status.table import StatusUpdate, save_statuses
from lineage.trace.missed import overdue_rows
from sql.store import Store

INDEXES = (dataset_listing_rows, job_listing_rows, overdue_rows, job_checkup_rows, similar_name_rows)


def pending_indexes(snapshot: Snapshot, update: StatusUpdate) -> list[Overlay]:
    """To be saved in the transaction that saves the update."""
    return [rows_of(snapshot, update) for rows_of in INDEXES]


def rebuild_statuses(store: Store, settings: Settings, now: datetime) -> None:
    link_parsed_inputs(store)
    with open_snapshot(store, settings, now) as snapshot:
        update = pending_statuses(snapshot, everything=True)
        indexes = pending_indexes(snapshot, update)
    with store.write() as connection:
        save_statuses(connection, update)
        for index in indexes:
            index.save(connection)
