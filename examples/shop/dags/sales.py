"""Daily partitions: each run replaces the day before its own, so no later run makes up for a failed one."""

from datetime import UTC, datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

START = datetime(2025, 1, 1, tzinfo=UTC)
DEFAULTS = {"owner": "sales-team", "conn_id": "warehouse", "split_statements": True}
DAY = "'{{ macros.ds_add(ds, -1) }}'"


def replace_day(task_id, table, query):
    return SQLExecuteQueryOperator(
        task_id=task_id, sql=f"DELETE FROM {table} WHERE day = {DAY}; INSERT INTO {table} {query}"
    )


with DAG("load_sales", schedule="0 5 * * *", start_date=START, max_active_runs=1, default_args=DEFAULTS):
    load = replace_day(
        "load", "raw.sales", f"SELECT day, store, amount::int FROM shop.sales WHERE day = {DAY}"
    )
    add_up = replace_day(
        "add_up",
        "reports.daily_sales",
        f"SELECT day, sum(amount) FROM raw.sales WHERE day = {DAY} GROUP BY day",
    )
    load >> add_up

# Runs half an hour later, whether or not the day was loaded.
with DAG("commissions", schedule="30 5 * * *", start_date=START, max_active_runs=1, default_args=DEFAULTS):
    replace_day(
        "work_out",
        "reports.commissions",
        f"SELECT day, store, sum(amount) / 10 FROM raw.sales WHERE day = {DAY} GROUP BY day, store",
    )
