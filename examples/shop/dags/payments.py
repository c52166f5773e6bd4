"""A sensor: the books are closed only once another DAG has loaded the payments."""

from datetime import UTC, datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG

START = datetime(2025, 1, 1, tzinfo=UTC)
DEFAULTS = {"owner": "finance-team", "conn_id": "warehouse", "split_statements": True}

with DAG("load_payments", schedule="0 5 * * *", start_date=START, default_args=DEFAULTS):
    SQLExecuteQueryOperator(
        task_id="load",
        sql="""
            DELETE FROM raw.payments;
            INSERT INTO raw.payments SELECT payment_id, amount::int FROM shop.payments
        """,
    )

with DAG("close_books", schedule="0 5 * * *", start_date=START, default_args=DEFAULTS):
    wait = ExternalTaskSensor(
        task_id="wait_for_payments",
        external_dag_id="load_payments",
        external_task_id="load",
        failed_states=["failed"],
        mode="reschedule",
    )
    close = SQLExecuteQueryOperator(
        task_id="close", sql="INSERT INTO reports.balances SELECT '{{ ds }}', sum(amount) FROM raw.payments"
    )
    wait >> close
