"""Catches up on three days, of which the second fails until a file appears."""

from datetime import UTC, datetime, timedelta

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator

MIDNIGHT = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
FIRST, BAD = (MIDNIGHT - timedelta(days=days) for days in (3, 2))

with DAG("daily", schedule="@daily", start_date=FIRST, max_active_runs=1, is_paused_upon_creation=False):
    command = f"test {{{{ ds }}}} != {BAD.date()} -o -e $AIRFLOW_HOME/mended"
    load = BashOperator(task_id="load", bash_command=command, retries=1, retry_delay=timedelta(seconds=1))
    load >> EmptyOperator(task_id="done")

with DAG("forgotten", schedule="@daily", start_date=FIRST):
    EmptyOperator(task_id="nothing")
