"""A DAG with a time limit. When that passes, Airflow fails the run and marks its tasks skipped."""

from datetime import UTC, datetime, timedelta

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

START = datetime(2025, 1, 1, tzinfo=UTC)
DEFAULTS = {"owner": "web-team", "conn_id": "warehouse", "split_statements": True}
LIMIT = timedelta(minutes=1)

with DAG(
    "rank_products", schedule="0 5 * * *", start_date=START, dagrun_timeout=LIMIT, default_args=DEFAULTS
):
    SQLExecuteQueryOperator(
        task_id="count_views",
        sql="""
            DELETE FROM reports.popular_products;
            INSERT INTO reports.popular_products SELECT sku, count(*) FROM shop.page_views GROUP BY sku
        """,
    )
