"""Remembers what producers sent, and derives runs, the graph, schedules and traces from it."""
