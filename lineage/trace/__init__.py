"""The answers about one dataset or job."""
