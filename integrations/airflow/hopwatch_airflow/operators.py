"""Gates as single tasks. The checks run in Hopwatch, so a worker needs no access to the warehouse."""

from collections.abc import Mapping, Sequence
from typing import Any

from hopwatch_airflow.client import Client, Json
from hopwatch_airflow.compat import BaseOperator
from hopwatch_airflow.gating import MODES, pass_gate, plan_tasks
from hopwatch_airflow.hooks import DEFAULT_CONNECTION, HopwatchHook
from hopwatch_airflow.runs import dates_of, run_of

# These outrank a DAG's default_args: retrying bad data only delays the news.
TASK_DEFAULTS: Json = {"retries": 0, "do_xcom_push": False}


class HopwatchOperator(BaseOperator):
    template_fields: Sequence[str] = ("contract", "dataset")
    ui_color = "#d7ece4"

    def __init__(
        self,
        *,
        contract: str | None = None,
        dataset: str | None = None,
        mode: str = "fail",
        hopwatch_conn_id: str = DEFAULT_CONNECTION,
        outage_timeout: float = 120,
        result_timeout: float = 3600,
        **kwargs: Any,
    ) -> None:
        super().__init__(**TASK_DEFAULTS | kwargs)
        check_arguments(contract, dataset, mode)
        self.contract = contract
        self.dataset = dataset
        self.mode = mode
        self.hopwatch_conn_id = hopwatch_conn_id
        self.outage_timeout = outage_timeout
        self.result_timeout = result_timeout

    def client(self) -> Client:
        return HopwatchHook(self.hopwatch_conn_id, self.outage_timeout).get_conn()

    def submit(self, context: Any, **options: Any) -> Json | None:
        run = run_of(context, with_upstream=options["lineage"])
        request = {"contract": self.contract, "dataset": self.dataset, "mode": self.mode, "run": run}
        gate = pass_gate(self.client(), request | dates_of(context) | options, self.result_timeout)
        return gate if self.do_xcom_push else None


class GateOperator(HopwatchOperator):
    """Runs the checks of a contract, or of a dataset in Hopwatch's config, in one task."""

    template_fields = (*HopwatchOperator.template_fields, "warehouse", "table", "partition", "parameters")

    def __init__(
        self,
        *,
        checks: Sequence[str] | None = None,
        warehouse: str | None = None,
        table: str | None = None,
        partition: Mapping[str, Any] | None = None,
        interval_column: str | None = None,
        scope_to_interval: bool = False,
        parameters: Mapping[str, Any] | None = None,
        quarantine_limit: int | None = None,
        allow_empty: bool = False,
        lineage: bool = False,
        lineage_wait: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.checks = [checks] if isinstance(checks, str) else checks
        self.warehouse = warehouse
        self.table = table
        self.partition = partition
        self.interval_column = interval_column
        self.scope_to_interval = scope_to_interval
        self.parameters = parameters
        self.quarantine_limit = quarantine_limit
        self.allow_empty = allow_empty
        self.lineage = lineage
        self.lineage_wait = lineage_wait

    def execute(self, context: Any) -> Json | None:
        return self.submit(
            context,
            checks=self.checks,
            warehouse=self.warehouse,
            table=self.table,
            partition=self.partition,
            interval_column=self.interval_column,
            scope_to_interval=self.scope_to_interval,
            parameters=self.parameters,
            quarantine_limit=self.quarantine_limit,
            allow_empty=self.allow_empty,
            lineage=self.lineage,
            lineage_wait=self.lineage_wait,
        )


class LineageGateOperator(HopwatchOperator):
    """Asks whether everything upstream of a dataset succeeded, in this DAG or any other. It runs no SQL."""

    template_fields = (*HopwatchOperator.template_fields, "dataset_namespace", "warehouse", "table")

    def __init__(
        self,
        *,
        dataset_namespace: str | None = None,
        warehouse: str | None = None,
        table: str | None = None,
        lineage_wait: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.dataset_namespace = dataset_namespace
        self.warehouse = warehouse
        self.table = table
        self.lineage_wait = lineage_wait

    def execute(self, context: Any) -> Json | None:
        return self.submit(
            context,
            checks=[],
            lineage=True,
            lineage_wait=self.lineage_wait,
            dataset_namespace=self.dataset_namespace,
            warehouse=self.warehouse,
            table=self.table,
        )


class ListChecksOperator(HopwatchOperator):
    """Gives `gate_tasks` its checks when the DAG runs, with the contract pinned to one version."""

    def execute(self, context: Any) -> list[Json]:
        return plan_tasks(self.client(), self.contract, self.dataset, self.mode)


def check_arguments(contract: str | None, dataset: str | None, mode: str) -> None:
    if (contract is None) == (dataset is None):
        raise ValueError("A gate needs either a contract or a dataset, and not both.")
    if mode not in MODES:
        raise ValueError(f"A gate's mode must be one of {', '.join(MODES)}, not {mode!r}.")
