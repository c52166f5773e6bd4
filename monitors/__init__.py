"""Warehouse checks, incidents and alerts, driven by the config."""
