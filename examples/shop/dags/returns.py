"""A mapped task that appends through a hook. Repeating a store that was loaded would double its rows."""

from datetime import UTC, datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, task

START = datetime(2025, 1, 1, tzinfo=UTC)
DEFAULTS = {"owner": "stores-team", "conn_id": "warehouse", "split_statements": True}

with DAG("load_returns", schedule="0 5 * * *", start_date=START, default_args=DEFAULTS):

    @task(map_index_template="{{ task.op_kwargs.store }}")
    def append(store, ds=None):
        PostgresHook("warehouse").run(
            f"INSERT INTO raw.returns SELECT '{ds}', return_id, sku FROM shop.{store}_returns"
        )

    count = SQLExecuteQueryOperator(
        task_id="count",
        sql="""
            DELETE FROM reports.returns_by_sku;
            INSERT INTO reports.returns_by_sku SELECT sku, count(*) FROM raw.returns GROUP BY sku
        """,
    )
    append.expand(store=["berlin", "lisbon", "oslo"]) >> count
