"""Runs and their attempts, read from the store."""
