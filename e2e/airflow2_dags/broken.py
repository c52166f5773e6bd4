"""Airflow cannot import this."""

from airflow import DAG
from no_such_module import schedule

DAG("broken", schedule=schedule)
