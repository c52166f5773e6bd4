"""A lineage gate: nobody is paid from a mart that was built on a failed load, however green dbt was."""

from datetime import UTC, datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

from hopwatch_airflow.operators import LineageGateOperator

START = datetime(2025, 1, 1, tzinfo=UTC)

with DAG("pay_partners", schedule="0 4 * * *", start_date=START, default_args={"owner": "finance-team"}):
    gate = LineageGateOperator(task_id="upstream_is_sound", dataset="marts.fct_order_line")
    pay = SQLExecuteQueryOperator(
        task_id="pay",
        conn_id="warehouse",
        sql="INSERT INTO published.payouts SELECT count(*), now() FROM marts.fct_order_line",
    )
    gate >> pay
