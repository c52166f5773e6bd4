"""Asks Airflow what happened, and has it carry out the steps of a repair."""
