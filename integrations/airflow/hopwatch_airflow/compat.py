"""The names that moved between Airflow 2, 3.0 and later releases."""

try:
    from airflow.sdk import BaseOperator, TaskGroup
except ImportError:
    from airflow.models import BaseOperator
    from airflow.utils.task_group import TaskGroup

try:
    from airflow.sdk import BaseHook
except ImportError:
    from airflow.hooks.base import BaseHook

try:
    from airflow.sdk.configuration import conf
except ImportError:
    from airflow.configuration import conf

__all__ = ["BaseHook", "BaseOperator", "TaskGroup", "conf"]
