"""The process behind `hopwatch serve`: ingest, health, metrics and the child processes."""
