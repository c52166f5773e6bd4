"""A Python task without lineage: it writes through the database's driver, so Airflow reports no table."""

import csv
from datetime import UTC, datetime
from pathlib import Path

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, task

START = datetime(2025, 1, 1, tzinfo=UTC)
DEFAULTS = {"owner": "stock-team", "conn_id": "warehouse", "split_statements": True}
FEED = Path(__file__).parent.parent / "feeds/stock.csv"

with DAG("load_stock", schedule="0 5 * * *", start_date=START, default_args=DEFAULTS):

    @task
    def copy_feed():
        rows = list(csv.reader(FEED.read_text().splitlines()))
        with PostgresHook("warehouse").get_conn() as connection, connection.cursor() as cursor:
            cursor.execute("DELETE FROM raw.stock")
            cursor.executemany("INSERT INTO raw.stock VALUES (%s, %s)", rows)

    copy_feed()

with DAG("report_stock", schedule="30 5 * * *", start_date=START, default_args=DEFAULTS):
    SQLExecuteQueryOperator(
        task_id="find_low",
        sql="""
            DELETE FROM reports.low_stock;
            INSERT INTO reports.low_stock SELECT * FROM raw.stock WHERE units < 10
        """,
    )
