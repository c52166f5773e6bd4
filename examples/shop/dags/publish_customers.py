"""Quarantine: customers without an email address are kept for triage, and the rest are published."""

from datetime import UTC, datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

from hopwatch_airflow.operators import GateOperator

START = datetime(2025, 1, 1, tzinfo=UTC)
DEFAULTS = {"owner": "crm-team", "conn_id": "warehouse", "split_statements": True}

with DAG("publish_customers", schedule="0 4 * * *", start_date=START, default_args=DEFAULTS):
    load = SQLExecuteQueryOperator(
        task_id="load",
        sql="""
            DELETE FROM published.customers_next;
            INSERT INTO published.customers_next SELECT * FROM shop.customers
        """,
    )
    screen = GateOperator(
        task_id="screen", contract="customers", table="published.customers_next", mode="quarantine"
    )
    # Quarantine copies rows and removes none, so leaving them out is this task's job.
    publish = SQLExecuteQueryOperator(
        task_id="publish",
        sql="""
            DELETE FROM published.customers;
            INSERT INTO published.customers SELECT * FROM published.customers_next WHERE email IS NOT NULL
        """,
    )
    load >> screen >> publish
