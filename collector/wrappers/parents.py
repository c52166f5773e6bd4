"""The run inside which a command runs, by the variables that it was given."""

from collections.abc import Mapping
from typing import Any

from lineage.producers.airflow.run_ids import task_run_id
from lineage.producers.event import timestamp_or_none

PARENT = "OPENLINEAGE_PARENT_ID"


def parent_facet(environment: Mapping[str, str]) -> dict[str, Any] | None:
    """A namespace may hold slashes, so the variable is read from its end."""
    parts = environment.get(PARENT, "").strip().rsplit("/", 2)
    found = parts if len(parts) == 3 and all(parts) else _airflow_task(environment)
    return {"job": {"namespace": found[0], "name": found[1]}, "run": {"runId": found[2]}} if found else None


def _airflow_task(environment: Mapping[str, str]) -> list[str] | None:
    """Airflow gives these to every shell command, though without the index of a mapped task."""
    dag, task, number, logical, execution = (
        environment.get(f"AIRFLOW_CTX_{name}", "")
        for name in ("DAG_ID", "TASK_ID", "TRY_NUMBER", "LOGICAL_DATE", "EXECUTION_DATE")
    )
    namespace, instant = (
        environment.get("AIRFLOW__OPENLINEAGE__NAMESPACE"),
        timestamp_or_none(logical or execution),
    )
    if not (namespace and dag and task and instant and number.isdecimal()):
        return None
    return [namespace, f"{dag}.{task}", task_run_id(namespace, instant, dag, task, int(number), -1)]
