"""Validation against the published ODCS schema and model."""
