"""How far each Airflow has been read, and what stands in the way."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec
from sqlalchemy import Connection, select

from lineage.doctor.advice import NAMES_LISTED, Advice
from lineage.text import listed
from lineage.timestamps import format_timestamp
from monitors.airflow.config import AirflowConfig
from sql.columns import to_json
from sql.schema import airflow_polls
from sql.upserts import replace_rows


class Reading(msgspec.Struct, omit_defaults=True):
    """One pass through Airflow's lists, over as many polls as it takes. A list that is read has no offset."""

    since: datetime
    began_at: datetime
    runs_offset: int | None = 0
    tasks_offset: int | None = 0


class Progress(msgspec.Struct, omit_defaults=True):
    """Its times are by Airflow's clock, apart from `failing_since`."""

    # Every change up to this time is in the store. None before the first contact.
    read_until: datetime | None = None
    changes: Reading | None = None
    history: Reading | None = None
    # From when it has been read without a hole.
    read_since: datetime | None = None
    problem: str | None = None
    failing_since: datetime | None = None
    # Trying again will not help.
    needs_person: bool = False
    # By file, the last line of the error.
    import_errors: dict[str, str] = {}
    # The DAGs that are paused, and have no run that we know of.
    never_run: list[str] = []


def progress_of(connection: Connection, namespace: str) -> Progress:
    body = connection.scalar(select(airflow_polls.c.body).where(airflow_polls.c.namespace == namespace))
    return msgspec.json.decode(body, type=Progress) if body else Progress()


def save_progress(connection: Connection, namespace: str, progress: Progress) -> None:
    replace_rows(connection, airflow_polls, [{"namespace": namespace, "body": to_json(progress)}])


def airflow_advice(connection: Connection, instances: Iterable[AirflowConfig]) -> Iterator[Advice]:
    for instance in instances:
        progress, name = progress_of(connection, instance.namespace), instance.namespace
        if progress.failing_since:
            message = f"{progress.problem} It has been so since {format_timestamp(progress.failing_since)}."
            fix = "Until then, lost events are not filled in, and a missed run comes without its reason."
            yield Advice("airflow_unreachable", message, f"Correct that. {fix}")
        for file, error in progress.import_errors.items():
            message = f"The Airflow of {name} cannot import {file}: {error}"
            yield Advice("import_error", message, "Fix the file. None of its DAGs runs meanwhile.")
        if progress.never_run:
            dags = listed(progress.never_run, NAMES_LISTED)
            message = f"These DAGs of {name} are paused, and no run is known: {dags}."
            yield Advice("paused_dags", message, "Unpause those that are meant to run.")
