"""Monitors that nobody wrote: freshness, volume and schema, learned from the catalog of a warehouse."""
