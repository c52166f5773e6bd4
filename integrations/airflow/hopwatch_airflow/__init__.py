"""Hopwatch's gates as Airflow tasks. Airflow imports this while it starts, so it imports nothing."""
