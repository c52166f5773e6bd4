"""Load, check, swap: readers keep yesterday's orders unless today's meet the contract."""

from datetime import UTC, datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, Asset

from hopwatch_airflow.factory import gate_tasks

START = datetime(2025, 1, 1, tzinfo=UTC)
DEFAULTS = {"owner": "orders-team", "conn_id": "warehouse", "split_statements": True}

with DAG("publish_orders", schedule="0 4 * * *", start_date=START, default_args=DEFAULTS):
    load = SQLExecuteQueryOperator(
        task_id="load",
        sql="DELETE FROM published.orders_next; INSERT INTO published.orders_next SELECT * FROM shop.orders",
    )
    gate = gate_tasks(contract="orders", table="published.orders_next", lineage=True)
    # One transaction, so that no reader finds the table empty.
    swap = SQLExecuteQueryOperator(
        task_id="swap",
        sql="DELETE FROM published.orders; INSERT INTO published.orders SELECT * FROM published.orders_next",
        outlets=[Asset("published_orders")],
    )
    load >> gate >> swap
