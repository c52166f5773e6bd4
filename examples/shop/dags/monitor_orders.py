"""An asset-triggered monitor: checks the orders whenever any DAG publishes them, and stops nothing."""

from airflow.sdk import DAG, Asset

from hopwatch_airflow.operators import GateOperator

with DAG("monitor_orders", schedule=[Asset("published_orders")], default_args={"owner": "orders-team"}):
    GateOperator(task_id="check", contract="orders", mode="warn")
