"""What Airflow's provider manager is told."""

from importlib.metadata import version
from typing import Any

DEFAULT_UI_URL = "http://localhost:5000"
HIDDEN_FIELDS = ["login"]
LABELS = {"host": "Address", "schema": "Scheme", "password": "Token"}
PLACEHOLDERS = {
    "host": "https://hopwatch.example.com",
    "schema": "http or https, if the address does not say",
    "extra": '{"ca_file": "/path/to/ca.pem"}',
}


def get_provider_info() -> dict[str, Any]:
    form = {"hidden-fields": HIDDEN_FIELDS, "relabeling": LABELS, "placeholders": PLACEHOLDERS}
    ui_url = {
        "description": "Where a browser finds Hopwatch. The navigation entry opens this address.",
        "version_added": "0.1.0",
        "type": "string",
        "example": "https://hopwatch.example.com",
        "default": DEFAULT_UI_URL,
    }
    return {
        "package-name": "hopwatch-airflow",
        "name": "Hopwatch",
        "description": "Gates that stop bad data before it is published.",
        "versions": [version("hopwatch-airflow")],
        "connection-types": [
            {
                "connection-type": "hopwatch",
                "hook-class-name": "hopwatch_airflow.hooks.HopwatchHook",
                "hook-name": "Hopwatch",
                "ui-field-behaviour": form,
            }
        ],
        "config": {"hopwatch": {"description": "Hopwatch's gates.", "options": {"ui_url": ui_url}}},
    }
