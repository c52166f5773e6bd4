"""Builds the dbt project an hour after the nightly load, whether or not that succeeded."""

from datetime import UTC, datetime
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

START = datetime(2025, 1, 1, tzinfo=UTC)
PROJECT = Path(__file__).parent.parent / "dbt"

# Ties dbt's models to the task that ran them.
PARENT_RUN = {
    "OPENLINEAGE_PARENT_ID": "{{ macros.OpenLineageProviderPlugin.lineage_parent_id(task_instance) }}",
    "OPENLINEAGE_ROOT_PARENT_ID": (
        "{{ macros.OpenLineageProviderPlugin.lineage_root_parent_id(task_instance) }}"
    ),
}

with DAG("dbt_shop", schedule="0 3 * * *", start_date=START, default_args={"owner": "analytics-team"}):
    BashOperator(
        task_id="dbt_build", bash_command="dbt-ol build", cwd=str(PROJECT), env=PARENT_RUN, append_env=True
    )
