"""Plays Airflow and dbt, and keeps its own account of bad data. It imports nothing of Hopwatch."""
