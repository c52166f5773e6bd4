"""Describes the running task to Hopwatch."""

import os
import re
from typing import Any

from hopwatch_airflow.client import Json
from hopwatch_airflow.compat import conf

# A task in any other state sent no closing event, so there is none to wait for.
ENDED = ("success", "failed")


def run_of(context: Any, *, with_upstream: bool) -> Json:
    instance = context["ti"]
    namespace = conf.get("openlineage", "namespace", fallback="") or os.getenv("OPENLINEAGE_NAMESPACE")
    run = {
        "namespace": namespace or "default",
        "dag_id": instance.dag_id,
        "run_id": instance.run_id,
        "task_id": instance.task_id,
        "map_index": -1 if instance.map_index is None else instance.map_index,
        "try_number": instance.try_number,
        "log_url": getattr(instance, "log_url", None),
    }
    return run | {"upstream_task_ids": _upstream_that_ran(context)} if with_upstream else run


def dates_of(context: Any) -> Json:
    """On Airflow 3, a run that an asset or a person started may have none of these."""
    return {key: context.get(key) for key in ("logical_date", "data_interval_start", "data_interval_end")}


def _upstream_that_ran(context: Any) -> list[str]:
    wanted = _working_upstream(context["task"])
    return sorted({task for task, state in _states(context, wanted) if task in wanted and state in ENDED})


def _working_upstream(task: Any) -> set[str]:
    """Looks through empty tasks, which Airflow marks successful without running them."""
    working, seen, waiting = set(), set(), list(task.upstream_list)
    while waiting:
        if (upstream := waiting.pop()).task_id in seen:
            continue
        seen.add(upstream.task_id)
        if getattr(upstream, "inherits_from_empty_operator", False) or getattr(upstream, "_is_empty", False):
            waiting.extend(upstream.upstream_list)
        else:
            working.add(upstream.task_id)
    return working


def _states(context: Any, tasks: set[str]) -> list[tuple[str, str]]:
    instance = context["ti"]
    if not tasks:
        return []
    if hasattr(context["dag_run"], "get_task_instances"):
        return [(other.task_id, other.state) for other in context["dag_run"].get_task_instances()]
    by_run = instance.get_task_states(instance.dag_id, task_ids=sorted(tasks), run_ids=[instance.run_id])
    # A mapped task is listed once per index, as `load_0`.
    return [
        (key if key in tasks else re.sub(r"_\d+$", "", key), state)
        for key, state in by_run.get(instance.run_id, {}).items()
    ]
