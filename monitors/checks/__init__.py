"""Checks on warehouse tables: a file per kind, one engine that runs them all."""
