"""Copies the shop's tables into the raw schema."""

from datetime import UTC, datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

START = datetime(2025, 1, 1, tzinfo=UTC)


def load(table, columns, **options):
    return SQLExecuteQueryOperator(
        task_id=f"load_raw_{table}",
        conn_id="warehouse",
        split_statements=True,
        sql=f"""
            DELETE FROM raw.{table};
            INSERT INTO raw.{table} ({columns}, loaded_at) SELECT {columns}, now() FROM shop.{table}
        """,
        **options,
    )


with DAG("load_orders", schedule="0 2 * * *", start_date=START, default_args={"owner": "ingest-team"}):
    orders = load("orders", "order_id, customer_id, status, currency")
    items = load("order_items", "line_id, order_id, sku, quantity, ordered_at")
    load("customers", "customer_id, name, email", owner="crm-team")
    orders >> items

with DAG("load_fx", schedule="* * * * *", start_date=START, default_args={"owner": "finance-team"}):
    load("fx_rates", "currency, rate")
