"""When a table will be ready, and which job is making it late."""
