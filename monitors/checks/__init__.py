"""Checks on warehouse tables: the one engine that runs them, and what their `kinds` share."""
