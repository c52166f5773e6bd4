"""A gate with one mapped task per check."""

from collections.abc import Sequence
from typing import Any

from hopwatch_airflow.compat import TaskGroup
from hopwatch_airflow.operators import (
    TASK_DEFAULTS,
    GateOperator,
    LineageGateOperator,
    ListChecksOperator,
    check_arguments,
)

LABEL = "{{ task.checks[0] if task.checks else 'all checks' }}"
WHICH_TABLE = ("warehouse", "table")
HOW_TO_CHECK = (
    "partition",
    "interval_column",
    "scope_to_interval",
    "parameters",
    "quarantine_limit",
    "allow_empty",
)


def gate_tasks(
    group_id: str = "gate",
    *,
    contract: str | None = None,
    dataset: str | None = None,
    mode: str = "fail",
    checks: Sequence[str] | None = None,
    lineage: bool = False,
    lineage_wait: float | None = None,
    **options: Any,
) -> TaskGroup:
    """A task group, to be placed as in `load >> gate_tasks(contract="orders") >> swap`.

    It takes the arguments of `GateOperator`. Hopwatch is not asked anything until the DAG runs.
    """
    check_arguments(contract, dataset, mode)
    if checks is not None and (isinstance(checks, str) or not checks):
        raise ValueError("`checks` must be a list of one or more names. Leave it out to run them all.")
    table, scope = (_take(options, keys) for keys in (WHICH_TABLE, HOW_TO_CHECK))
    place = _take(options, ("dag",))
    if parent := options.pop("task_group", None):
        place |= {"parent_group": parent, "dag": parent.dag}
    shared: dict[str, Any] = {**TASK_DEFAULTS, **options, "dataset": dataset, "mode": mode}

    with TaskGroup(group_id, **place) as group:
        shared |= {"dag": group.dag, "task_group": group}
        mapped = shared | table | scope
        if checks is None:
            # Airflow can map only over an XCom, so this one row cannot be turned off.
            pushing: dict[str, Any] = {"do_xcom_push": True}
            listing = ListChecksOperator(task_id="list", contract=contract, **shared | pushing)
            arguments = listing.output
            # The rule is for entering the gate. Under `all_done`, a failed listing would skip the checks.
            mapped["trigger_rule"] = "all_success"
        else:
            arguments = [{"checks": [name]} for name in checks]
            mapped["contract"] = contract
        GateOperator.partial(task_id="check", map_index_template=LABEL, **mapped).expand_kwargs(arguments)
        if lineage:
            LineageGateOperator(
                task_id="lineage", contract=contract, lineage_wait=lineage_wait, **shared | table
            )
    return group


def _take(options: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: options.pop(key) for key in keys if key in options}
