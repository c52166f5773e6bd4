"""Read-only access to the warehouses that checks run on: a file per engine."""
