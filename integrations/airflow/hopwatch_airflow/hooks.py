"""The `hopwatch` connection type."""

from typing import Any

from hopwatch_airflow.client import Client, RefusedError, UnavailableError, address_of
from hopwatch_airflow.compat import BaseHook
from hopwatch_airflow.provider import HIDDEN_FIELDS, LABELS, PLACEHOLDERS

DEFAULT_CONNECTION = "hopwatch_default"


class HopwatchHook(BaseHook):
    conn_name_attr = "hopwatch_conn_id"
    default_conn_name = DEFAULT_CONNECTION
    conn_type = "hopwatch"
    hook_name = "Hopwatch"

    def __init__(self, hopwatch_conn_id: str = DEFAULT_CONNECTION, outage_timeout: float = 0) -> None:
        super().__init__()
        self.hopwatch_conn_id = hopwatch_conn_id
        self.outage_timeout = outage_timeout

    def get_conn(self) -> Client:
        connection = self.get_connection(self.hopwatch_conn_id)
        # A URI such as https://:token@host leaves its scheme in the connection's type.
        scheme = connection.schema or ("https" if connection.conn_type == "https" else None)
        return Client(
            address_of(connection.host, connection.port, scheme),
            connection.password,
            ca_file=connection.extra_dejson.get("ca_file"),
            outage_timeout=self.outage_timeout,
        )

    def test_connection(self) -> tuple[bool, str]:
        try:
            client = self.get_conn()
            client.ping()
        except (RefusedError, UnavailableError, OSError) as error:
            return False, str(error)
        return True, f"Hopwatch answers at {client.url}."

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        """For the releases that do not read the form from the provider's metadata."""
        return {"hidden_fields": HIDDEN_FIELDS, "relabeling": LABELS, "placeholders": PLACEHOLDERS}
