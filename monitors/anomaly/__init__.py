"""Anomaly detection: checks and automatic monitors that learn what is normal for a table."""
