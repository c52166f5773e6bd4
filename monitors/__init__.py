"""Judges: warehouse checks, incidents and alerts, driven by the config."""
