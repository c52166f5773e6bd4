"""Daily partitions with a dbt project on top, which `hopwatch dbt` reports."""

from datetime import UTC, datetime
from pathlib import Path

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

START = datetime(2025, 1, 1, tzinfo=UTC)
PROJECT = Path(__file__).parent.parent / "dbt_visits"
DAY = "'{{ macros.ds_add(ds, -1) }}'"

with DAG("load_visits", schedule="0 5 * * *", start_date=START, max_active_runs=1):
    SQLExecuteQueryOperator(
        task_id="load",
        conn_id="warehouse",
        split_statements=True,
        sql=f"""
            DELETE FROM raw.visits WHERE day = {DAY};
            INSERT INTO raw.visits SELECT day, visitors::int FROM shop.visits WHERE day = {DAY}
        """,
    )

with DAG("dbt_visits", schedule="30 5 * * *", start_date=datetime(2025, 1, 1, tzinfo=UTC)):
    BashOperator(task_id="build", bash_command="hopwatch dbt build", cwd=str(PROJECT))
