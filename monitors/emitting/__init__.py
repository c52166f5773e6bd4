"""Sends results onward to another OpenLineage consumer."""
