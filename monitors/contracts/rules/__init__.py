"""Turns each kind of promise in a contract into a check."""
