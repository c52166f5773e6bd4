"""Deletes old events without changing a verdict."""
