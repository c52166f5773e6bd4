"""The run ids that Airflow's provider gives. `instant` is the logical date, or without one `run_after`."""

from datetime import datetime


def dag_run_id(namespace: str, instant: datetime, dag: str, clear_number: int) -> str:
    return _run_id(instant, namespace, dag, clear_number)


def task_run_id(
    namespace: str, instant: datetime, dag: str, task: str, try_number: int, map_index: int
) -> str:
    return _run_id(instant, namespace, dag, task, try_number, map_index)


def _run_id(instant: datetime, *parts: object) -> str:
    # The client's package takes longer to import than most commands take to run.
    from openlineage.client.uuid import generate_static_uuid

    return str(generate_static_uuid(instant, ".".join(map(str, parts)).encode()))
