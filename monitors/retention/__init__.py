"""Deletes what the config says need not be kept."""
