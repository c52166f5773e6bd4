"""Finds what makes answers wrong, and says how to fix it."""
