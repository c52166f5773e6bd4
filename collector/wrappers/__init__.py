"""Runs dbt or any other command, and reports the run."""
