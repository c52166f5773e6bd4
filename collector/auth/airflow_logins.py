"""Logins of people whom Airflow has vouched for. Their password is passed on once, and kept nowhere."""

import secrets
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime, timedelta
from hashlib import sha256

from sqlalchemy import delete, insert, select

from collector.auth.policy import Scope, with_implied
from monitors.airflow.client import Airflow
from monitors.airflow.config import AirflowConfig
from sql.schema.serving import airflow_logins
from sql.store import Store

PREFIX = "airflow_"
# Airflow is not asked again, so this is how long a closed account keeps its access.
LASTS = timedelta(hours=12)


def sign_in(store: Store, instance: AirflowConfig, username: str, password: str, now: datetime) -> str | None:
    """The cookie, or None if Airflow refuses."""
    with closing(Airflow(instance)) as airflow:
        if not airflow.accepts(username, password):
            return None
    login = PREFIX + secrets.token_hex(32)
    row = {
        "digest": id_of(login),
        "namespace": instance.namespace,
        "person": username,
        "expires_at": now + LASTS,
    }
    with store.write() as connection:
        connection.execute(delete(airflow_logins).where(airflow_logins.c.expires_at < now))
        connection.execute(insert(airflow_logins).values(row))
    return login


def holder_of(
    store: Store, instances: Sequence[AirflowConfig], login: str, now: datetime
) -> tuple[str, frozenset[Scope]] | None:
    """What they may do follows the config as it is now."""
    query = select(airflow_logins).where(
        airflow_logins.c.digest == id_of(login), airflow_logins.c.expires_at > now
    )
    with store.read() as connection:
        row = connection.execute(query).first()
    for instance in instances:
        if row and instance.sign_in and instance.namespace == row.namespace:
            return row.person, frozenset(
                with_implied([Scope.WRITE if row.person in instance.writers else Scope.READ])
            )
    return None


def id_of(login: str) -> str:
    return sha256(login.encode()).hexdigest()
