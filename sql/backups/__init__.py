"""Copies a whole store into one portable file, and back."""
